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

/// Stands between two parts of a text. It is not UTF-8, so no match spans it.
const SEAM: u8 = 0xff;

pub struct Folded<'a> {
    pub text: Cow<'a, [u8]>,
    /// Offsets in the folded and the original text, from which both run in step.
    anchors: Vec<(usize, usize)>,
    /// Where a folded character ends in each text, if something was dropped or shortened there.
    ends: Vec<(usize, usize)>,
}

impl<'a> Folded<'a> {
    pub fn new(original: &'a str, leniency: Leniency) -> Self {
        Self::parts(original, leniency, || std::iter::once(0..original.len()))
    }

    /// Folds only `parts`, which are whole lines, in order. They are not asked for if nothing would be folded.
    pub fn parts<P>(original: &'a str, leniency: Leniency, parts: impl FnOnce() -> P) -> Self
    where
        P: IntoIterator<Item = Range<usize>>,
    {
        let (mut anchors, mut ends) = (vec![(0, 0)], vec![(0, 0)]);
        let has_return = || memchr::memchr(b'\r', original.as_bytes()).is_some();
        if leniency == Leniency::None || (leniency == Leniency::LineEnds && !has_return()) {
            return Self { text: original.as_bytes().into(), anchors, ends };
        }
        let mut text = Vec::new();
        let note = |list: &mut Vec<(usize, usize)>, folded: usize, original: usize| {
            if list.last().is_none_or(|&(f, o)| o + (folded - f) != original) {
                list.push((folded, original));
            }
        };
        for (index, part) in parts().into_iter().enumerate() {
            text.extend((index > 0).then_some(SEAM));
            fold(&original[part.clone()], leniency, |key, source| {
                note(&mut anchors, text.len(), part.start + source.start);
                match key.is_ascii() {
                    true => text.push(key as u8),
                    false => text.extend_from_slice(key.encode_utf8(&mut [0; 4]).as_bytes()),
                }
                note(&mut ends, text.len(), part.start + source.end);
            });
        }
        Self { text: text.into(), anchors, ends }
    }

    /// The original range of each occurrence of `needle`, without overlaps.
    pub fn each<'b>(&'b self, needle: &'b [u8]) -> impl Iterator<Item = Range<usize>> + 'b {
        let starts = memmem::find_iter(&self.text, needle).take_while(|_| !needle.is_empty());
        starts.map(|start| self.original(start..start + needle.len()))
    }

    /// With overlaps: `aa` is in `aaa` twice.
    pub fn overlapping<'b>(&'b self, needle: &'b [u8]) -> impl Iterator<Item = Range<usize>> + 'b {
        let (finder, mut from) = (memmem::Finder::new(needle), 0);
        std::iter::from_fn(move || {
            let start = from + finder.find(&self.text[from..]).filter(|_| !needle.is_empty())?;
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
pub fn plain(c: char) -> Option<char> {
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
