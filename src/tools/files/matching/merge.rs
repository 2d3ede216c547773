//! Words a replacement as the file would: what the model did not mean to change keeps its form.

use std::ops::Range;

use memchr::memmem;

use super::fold::{Leniency, fold, is_blank, is_word, without_line_end};
use super::indent::{self, Indentation};
use super::slips::Reading;
use crate::workspace::diff::{self, DiffOp, DiffTag};

fn diff(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    diff::changes(old, new, diff::in_millis(500))
}

/// `new` as the whole of a file that held `old`.
pub fn in_line_ends_of(old: &str, new: &str) -> String {
    LineEnds::new(old).fit(0..old.len(), new)
}

/// Gives new text the line ends of the place where it goes.
pub struct LineEnds<'a> {
    text: &'a str,
    has_crlf: bool,
    /// The line feed that was found last, so that many matches in one long line cost one scan.
    line_feed: usize,
    last_line_feed: usize,
}

impl<'a> LineEnds<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            has_crlf: memmem::find(text.as_bytes(), b"\r\n").is_some(),
            line_feed: 0,
            last_line_feed: text.rfind('\n').unwrap_or(0),
        }
    }

    /// A line that stays keeps its end, and a new one takes that of the line it replaces or follows.
    /// Ranges must come in order.
    pub fn fit(&mut self, range: Range<usize>, new: &str) -> String {
        if !self.has_crlf || !new.contains('\n') || new.contains('\r') {
            return new.to_owned();
        }
        let after = self.end_of_line_at(range.end);
        let old: Vec<_> = self.text[range].split_inclusive('\n').collect();
        let old_bodies: Vec<_> = old.iter().map(|line| without_line_end(line)).collect();
        let new_bodies: Vec<_> = new.lines().collect();
        let end_of = |index: usize| {
            let end = old.get(index).map(|line| &line[old_bodies[index].len()..]);
            end.filter(|end| !end.is_empty()).unwrap_or(after)
        };
        let mut ends = vec![after; new_bodies.len()];
        let mut first_old = 0;
        for change in diff(&old_bodies, &new_bodies) {
            let after_old = first_old + change.old_range().len();
            for (index, end) in ends[change.new_range()].iter_mut().enumerate() {
                *end = end_of((first_old + index).min(after_old.saturating_sub(1)));
            }
            first_old = after_old;
        }
        if let Some(last) = ends.last_mut().filter(|_| !new.ends_with('\n')) {
            *last = "";
        }
        new_bodies.into_iter().zip(ends).flat_map(|(body, end)| [body, end]).collect()
    }

    /// A last line that has no end takes that of the line before it.
    fn end_of_line_at(&mut self, offset: usize) -> &'static str {
        let offset = offset.min(self.last_line_feed);
        if self.line_feed <= offset {
            self.line_feed = offset + self.text[offset..].find('\n').unwrap_or(0);
        }
        if self.text[..self.line_feed].ends_with('\r') { "\r\n" } else { "\n" }
    }
}

/// Carries the change from `reading.old` to `reading.new` over to what the file really has at `range`.
/// Lines end in `\n`. `None` if the indentation cannot be translated.
pub fn three_way(text: &str, range: Range<usize>, reading: &Reading, leniency: Leniency) -> Option<String> {
    let starts_line = range.start == 0 || text[..range.start].ends_with('\n');
    let real = text[range].replace("\r\n", "\n");
    let [real, old, mut new] =
        [&real, &reading.old, &reading.new].map(|it| it.split('\n').collect::<Vec<_>>());
    let changes = diff(&old, &new);
    let reindented;
    if leniency == Leniency::Spacing {
        reindented = reindent(&real, &old, &new, starts_line, text.contains("\n\t"))?;
        new = reindented.iter().map(String::as_str).collect();
    }
    let mut lines = Vec::new();
    for change in changes {
        let (tag, was, is) = change.as_tag_tuple();
        match tag {
            DiffTag::Equal => lines.push(real.get(was)?.join("\n")),
            DiffTag::Delete => {}
            DiffTag::Insert => lines.push(new[is].join("\n")),
            DiffTag::Replace => {
                let [real, old, new] = [real.get(was.clone())?, &old[was], &new[is]].map(|it| it.join("\n"));
                lines.push(keep_punctuation(&real, &old, &new, leniency));
            }
        }
    }
    Some(lines.join("\n"))
}

fn reindent(real: &[&str], old: &[&str], new: &[&str], starts_line: bool, tabs: bool) -> Option<Vec<String>> {
    let has_text = |line: &&str| !line.chars().all(is_blank);
    let begins_at_word = starts_line && has_text(&old[0]) && indent::split(old[0]).0.is_empty();
    let first = begins_at_word.then(|| ("", indent::split(real[0]).0));
    let skip = usize::from(begins_at_word || !starts_line);
    let pairs = old.iter().zip(real).skip(skip).filter(|(old, _)| has_text(old));
    let known: Vec<_> = pairs.map(|(old, real)| (indent::split(old).0, indent::split(real).0)).collect();
    let wanted: Vec<_> =
        new.iter().copied().skip(skip).filter(has_text).map(|it| indent::split(it).0).collect();
    let rule = Indentation::learn(first, &known, &wanted, tabs)?;
    let translate = |(index, line): (usize, &&str)| match (indent::split(line), first) {
        ((_, ""), _) => (*line).to_owned(),
        (("", body), Some((_, margin))) if index == 0 => format!("{margin}{body}"),
        _ if index == 0 && !starts_line => (*line).to_owned(),
        ((typed, body), _) => rule.translate(typed) + body,
    };
    Some(new.iter().enumerate().map(translate).collect())
}

/// A text as its words and signs, and what folding drops around them.
#[derive(Clone)]
struct Tokens<'a> {
    words: Vec<&'a str>,
    /// One before each word, and one after the last.
    gaps: Vec<&'a str>,
}

impl<'a> Tokens<'a> {
    fn new(text: &'a str, leniency: Leniency) -> Self {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        let mut in_word = false;
        fold(text, leniency, |key, source| {
            match ranges.last_mut() {
                Some(word) if in_word && is_word(key) => word.end = source.end,
                _ => ranges.push(source),
            }
            in_word = is_word(key);
        });
        let ends = [0].into_iter().chain(ranges.iter().map(|word| word.end));
        let starts = ranges.iter().map(|word| word.start).chain([text.len()]);
        let gaps = ends.zip(starts).map(|(from, to)| &text[from..to]).collect();
        Self { words: ranges.into_iter().map(|word| &text[word]).collect(), gaps }
    }

    /// The gap, unless it is indentation or trails a line.
    fn inner_gap(&self, index: usize) -> Option<&'a str> {
        let around = self.words.get(index.checked_sub(1)?..=index)?;
        (!around.contains(&"\n")).then(|| self.gaps[index])
    }
}

/// Within changed lines, stretches that the model left as they were take the file's form.
fn keep_punctuation(real: &str, old: &str, new: &str, leniency: Leniency) -> String {
    let [real, old, new] = [real, old, new].map(|text| Tokens::new(text, leniency));
    let mut merged = new.clone();
    for change in diff(&old.words, &new.words) {
        let (tag, was, is) = change.as_tag_tuple();
        if tag != DiffTag::Equal || real.words.len() != old.words.len() {
            continue;
        }
        // Signs alone, in the middle, may be equal by chance: a comma of code and one of prose.
        let at_edge = was.start + is.start == 0 || (was.end, is.end) == (old.words.len(), new.words.len());
        if !at_edge && !old.words[was.clone()].iter().any(|word| word.contains(char::is_alphanumeric)) {
            continue;
        }
        merged.words[is.clone()].copy_from_slice(&real.words[was.clone()]);
        for (was, is) in (was.start..=was.end).zip(is.start..=is.end) {
            if old.inner_gap(was).is_some_and(|gap| Some(gap) == new.inner_gap(is)) {
                merged.gaps[is] = real.gaps[was];
            }
        }
    }
    let words = merged.words.into_iter().chain([""]);
    merged.gaps.into_iter().zip(words).flat_map(|(gap, word)| [gap, word]).collect()
}
