//! Reduces text to what must match, and remembers the way back. Folding never joins or splits lines.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;

/// Each level ignores what those before it do.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Leniency {
    None,
    LineEnds,
    /// Trailing blanks, invisible characters, and typographic or full-width punctuation.
    Typography,
    /// Indentation, the width of gaps, and gaps beside punctuation that has a full-width form.
    Spacing,
}

impl Leniency {
    pub fn ignores(self) -> Option<&'static str> {
        match self {
            Self::None | Self::LineEnds => None,
            Self::Typography => Some("trailing spaces or the style of punctuation"),
            Self::Spacing => Some("indentation or spacing; the file's own was kept"),
        }
    }
}

pub struct Folded<'a> {
    pub text: Cow<'a, str>,
    /// Offsets in the folded and the original text, from which both run in step.
    anchors: Vec<(usize, usize)>,
    /// Where a folded character ends in each text, if something was dropped or shortened there.
    ends: Vec<(usize, usize)>,
}

impl<'a> Folded<'a> {
    pub fn new(original: &'a str, leniency: Leniency) -> Self {
        let (mut anchors, mut ends) = (vec![(0, 0)], vec![(0, 0)]);
        if leniency == Leniency::None || (leniency == Leniency::LineEnds && !original.contains('\r')) {
            return Self { text: original.into(), anchors, ends };
        }
        let mut text = String::with_capacity(original.len());
        let note = |list: &mut Vec<(usize, usize)>, folded: usize, original: usize| {
            if list.last().is_none_or(|&(f, o)| o + (folded - f) != original) {
                list.push((folded, original));
            }
        };
        fold(original, leniency, |key, source| {
            note(&mut anchors, text.len(), source.start);
            text.push(key);
            note(&mut ends, text.len(), source.end);
        });
        Self { text: text.into(), anchors, ends }
    }

    /// The original range of each occurrence of `needle`, without overlaps.
    pub fn each<'b>(&'b self, needle: &'b str) -> impl Iterator<Item = Range<usize>> + 'b {
        let starts = memmem::find_iter(self.text.as_bytes(), needle).take_while(|_| !needle.is_empty());
        starts.map(|start| self.original(start..start + needle.len()))
    }

    /// With overlaps: `aa` is in `aaa` twice.
    pub fn overlapping<'b>(&'b self, needle: &'b str) -> impl Iterator<Item = Range<usize>> + 'b {
        let (finder, mut from) = (memmem::Finder::new(needle), 0);
        std::iter::from_fn(move || {
            let start = from + finder.find(&self.text.as_bytes()[from..]).filter(|_| !needle.is_empty())?;
            from = start + 1;
            Some(self.original(start..start + needle.len()))
        })
    }

    fn original(&self, folded: Range<usize>) -> Range<usize> {
        let map = |list: &[(usize, usize)], offset: usize| {
            let (folded, original) = list[list.partition_point(|&(folded, _)| folded <= offset) - 1];
            original + (offset - folded)
        };
        map(&self.anchors, folded.start)..map(&self.ends, folded.end)
    }
}

/// Gives `emit` each character that must match, and the part of `text` that it stands for.
pub fn fold(text: &str, leniency: Leniency, mut emit: impl FnMut(char, Range<usize>)) {
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let body = without_line_end(line);
        let kept = if leniency >= Leniency::Typography { body.trim_end_matches(is_blank) } else { body };
        let (mut previous, mut gap) = (None, None);
        for (offset, character) in kept.char_indices() {
            let source = start + offset..start + offset + character.len_utf8();
            if leniency < Leniency::Typography {
                emit(character, source);
            } else if leniency == Leniency::Spacing && is_blank(character) {
                gap.get_or_insert(source.start);
            } else if let Some(key) = plain(character) {
                let is_tight = |c: char| ",.;:!?()".contains(c);
                if let Some(gap) = gap.take()
                    && previous.is_some_and(|previous| !is_tight(previous) && !is_tight(key))
                {
                    emit(' ', gap..source.start);
                }
                emit(key, source);
                previous = Some(key);
            }
        }
        if body.len() < line.len() {
            emit('\n', start + body.len()..start + line.len());
        }
        start += line.len();
    }
}

pub fn without_line_end(line: &str) -> &str {
    line.strip_suffix('\n').map_or(line, |line| line.strip_suffix('\r').unwrap_or(line))
}

pub fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub fn is_blank(c: char) -> bool {
    c.is_whitespace() && c != '\n' && c != '\r'
}

/// The ASCII character that a model may type instead. `None` for one that cannot be seen.
fn plain(c: char) -> Option<char> {
    Some(match c {
        c if c.is_ascii() => c,
        '“' | '”' | '„' | '「' | '」' | '『' | '』' | '«' | '»' => '"',
        '‘' | '’' | '‚' => '\'',
        '‐'..='―' | '−' => '-',
        '、' => ',',
        '。' => '.',
        '【' => '[',
        '】' => ']',
        '《' | '〈' => '<',
        '》' | '〉' => '>',
        '！'..='～' if !c.is_alphanumeric() => char::from_u32(c as u32 - 0xfee0)?,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}' => return None,
        c if c.is_whitespace() => ' ',
        c => c,
    })
}
