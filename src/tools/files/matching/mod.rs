//! Finds where an edit belongs, and words its replacement as the file would. Does no I/O.
//!
//! Invariant: an exact match wins, and a near miss counts only if it is the only one.

mod candidates;
mod fold;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod indent;
mod merge;
mod nearest;
mod slips;
#[cfg(test)]
mod tests;

use std::ops::Range;

use fold::{Folded, Leniency, is_word};
pub use merge::in_line_ends_of;
use slips::Reading;

use crate::workspace::diff::{Splice, line_feeds};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub old: &'a str,
    pub new: &'a str,
    pub all: bool,
}

#[derive(Debug)]
pub struct Matched {
    pub splices: Vec<Splice>,
    pub count: usize,
    /// What the model should know about how it matched.
    pub note: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Miss {
    #[error("old_string matches in several places (lines {0}); include more context, or set replace_all")]
    Ambiguous(String),
    #[error("old_string was not found{0}")]
    Absent(String),
    #[error("it already reads as new_string does, so nothing would change")]
    NoChange,
}

/// Ambiguity is reported for at most this many places.
const MAX_PLACES: usize = 10;

pub fn find(text: &str, request: Request) -> Result<Matched, Miss> {
    let matched = match exact(text, request)? {
        Some(matched) => matched,
        None => near(text, request)?,
    };
    let changes = matched.splices.iter().any(|splice| splice.changes(text));
    if changes { Ok(matched) } else { Err(Miss::NoChange) }
}

/// Exact but for line ends, which `read` does not show.
fn exact(text: &str, Request { old, new, all }: Request) -> Result<Option<Matched>, Miss> {
    // A model that spells out carriage returns means them.
    let literal = old.contains('\r') && text.contains(old);
    let new = &if old.contains('\r') && !literal { new.replace("\r\n", "\n") } else { new.to_owned() };
    let leniency = if literal { Leniency::None } else { Leniency::LineEnds };
    let file = Folded::parts(text, leniency, || candidates::parts(text, [old]));
    let old = Folded::new(old, leniency);
    let places: Vec<_> = match all {
        true => file.each(&old.text).collect(),
        false => file.overlapping(&old.text).take(MAX_PLACES + 1).collect(),
    };
    if places.len() > 1 && !all {
        return Err(Miss::Ambiguous(line_numbers(text, &places)));
    }
    let mut line_ends = merge::LineEnds::new(text);
    let splice = |range: Range<usize>| {
        let text = if literal { new.to_owned() } else { line_ends.fit(range.clone(), new) };
        Splice { range, text }
    };
    let splices: Vec<_> = places.into_iter().map(splice).collect();
    let mixes = new.contains("\n  ") && text.contains("\n\t") && !text.contains("\n  ");
    let note = mixes.then(|| "Note that the file indents with tabs, and new_string with spaces.".to_owned());
    Ok((!splices.is_empty()).then_some(Matched { count: splices.len(), splices, note }))
}

fn near(text: &str, request: Request) -> Result<Matched, Miss> {
    let readings = slips::readings(request.old, request.new);
    let parts = candidates::parts(text, readings.iter().map(|reading| &*reading.old));
    for leniency in [Leniency::LineEnds, Leniency::Typography, Leniency::Spacing] {
        let file = Folded::parts(text, leniency, || parts.clone());
        for reading in &readings {
            let old = Folded::new(&reading.old, leniency);
            let places =
                file.overlapping(&old.text).filter_map(|place| settle(text, place, reading, leniency));
            let places: Vec<_> = places.take(MAX_PLACES + 1).collect();
            match &places[..] {
                [] => {}
                [place] => {
                    let applied = apply(text, place.clone(), reading, leniency);
                    return applied.ok_or_else(|| Miss::Absent(nearest::describe(text, request)));
                }
                _ => {
                    let lines = line_numbers(text, &places);
                    let nearest = nearest::describe(text, request);
                    return Err(Miss::Absent(format!(", but nearly matches at lines {lines}{nearest}")));
                }
            }
        }
    }
    Err(Miss::Absent(nearest::describe(text, request)))
}

/// Checks the edges of a near match, and takes in the blanks around it that folding dropped.
fn settle(
    text: &str,
    mut place: Range<usize>,
    reading: &Reading,
    leniency: Leniency,
) -> Option<Range<usize>> {
    let (before, after) = (&text[..place.start], &text[place.end..]);
    let found = &text[place.clone()];
    let splits_word = |left: &str, right: &str| left.ends_with(is_word) && right.starts_with(is_word);
    if found.trim().is_empty() || splits_word(before, found) || splits_word(found, after) {
        return None;
    }
    let margin = before.trim_end_matches(fold::is_blank);
    let starts_line = margin.is_empty() || margin.ends_with('\n');
    let rest = after.trim_start_matches(fold::is_blank);
    let ends_line = rest.is_empty() || rest.starts_with(['\r', '\n']);
    if (reading.starts_line && !starts_line) || (reading.ends_line && !ends_line) {
        return None;
    }
    let starts_blank = reading.old.starts_with(fold::is_blank) && !found.starts_with(fold::is_blank);
    let is_first_line_blank = found.starts_with(['\r', '\n']);
    if starts_blank || (leniency == Leniency::Spacing && starts_line && !is_first_line_blank) {
        (starts_line || margin.len() < before.len()).then_some(())?;
        place.start = margin.len();
    }
    if reading.old.ends_with(fold::is_blank) && !found.ends_with(fold::is_blank) {
        (ends_line || rest.len() < after.len()).then_some(())?;
        place.end = text.len() - rest.len();
    }
    Some(place)
}

fn apply(text: &str, range: Range<usize>, reading: &Reading, leniency: Leniency) -> Option<Matched> {
    let merged = merge::three_way(text, range.clone(), reading, leniency)?;
    let ignored: Vec<_> = reading.slips.iter().copied().chain(leniency.ignores()).collect();
    let line = line_numbers(text, std::slice::from_ref(&range));
    let note = format!("old_string matched at line {line} only after ignoring {}.", ignored.join(" and "));
    let splice = Splice { text: merge::LineEnds::new(text).fit(range.clone(), &merged), range };
    Some(Matched { splices: vec![splice], count: 1, note: Some(note) })
}

fn line_numbers(text: &str, places: &[Range<usize>]) -> String {
    let line = |place: &Range<usize>| line_feeds(&text[..place.start]) + 1;
    let mut lines: Vec<_> = places.iter().take(MAX_PLACES).map(|place| line(place).to_string()).collect();
    lines.dedup();
    lines.join(", ") + if places.len() > MAX_PLACES { " and more" } else { "" }
}
