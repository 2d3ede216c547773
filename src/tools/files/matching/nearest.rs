//! Shows the model the lines that it most likely meant.

use std::cmp::Reverse;

use super::fold::{Folded, Leniency};
use super::{Request, candidates};
use crate::workspace::diff::line_feeds;

/// The longest lines of `old_string` vote on where it starts.
const VOTERS: usize = 6;
const PAIRS: usize = 4096;
const MIN_LIKENESS: f32 = 0.4;
const MAX_LINES: usize = 40;
const MAX_LINE_BYTES: usize = 400;

/// The rest of the sentence "old_string was not found".
pub fn describe(text: &str, Request { old, new, .. }: Request) -> String {
    let is_done = new.trim().len() >= 20 && !old.contains(new) && holds(text, new);
    let done = if is_done { " (new_string is there, so the edit may be done already)" } else { "" };
    let old: Vec<_> = old.lines().collect();
    let Some(start) = likeliest_start(text, &old) else {
        return format!("{done}; read the file, then copy the text exactly");
    };
    let above = start.saturating_sub(1);
    let offset = memchr::memchr_iter(b'\n', text.as_bytes()).take(above).last().map_or(0, |at| at + 1);
    let lines = (above..=start + old.len()).zip(text[offset..].lines());
    // In a long passage, begin where it first differs.
    let same =
        old.iter().zip(lines.clone().skip(start - above)).take_while(|(old, (_, real))| *old == real).count();
    let first = (start + if old.len() + 2 > MAX_LINES { same } else { 0 }).saturating_sub(1);
    let mut shown = format!("{done}; copy it exactly. The nearest lines are:");
    for (index, line) in lines.skip(first - above).take(MAX_LINES) {
        let end = line.floor_char_boundary(MAX_LINE_BYTES);
        shown += &format!("\n{}: {}{}", index + 1, &line[..end], if end < line.len() { "..." } else { "" });
    }
    shown
}

fn holds(text: &str, passage: &str) -> bool {
    let text = Folded::parts(text, Leniency::LineEnds, || candidates::parts(text, [passage]));
    text.each(passage.as_bytes()).next().is_some()
}

fn likeliest_start(text: &str, old: &[&str]) -> Option<usize> {
    let mut voters: Vec<_> =
        old.iter().map(|line| line.trim()).enumerate().filter(|it| !it.1.is_empty()).collect();
    voters.sort_by_key(|(_, line)| Reverse(line.len()));
    voters.truncate(VOTERS);
    // A byte for each voter, so that one sum counts the pairs that a line shares with each of them.
    let mut has = vec![0_u64; PAIRS];
    for (lane, (_, voter)) in voters.iter().enumerate() {
        pairs(voter.as_bytes()).for_each(|pair| has[pair] |= 1 << (8 * lane));
    }
    let mut votes = vec![0.0_f32; line_feeds(text) + 1];
    let mut start = 0;
    for (index, end) in memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]).enumerate() {
        let line = text.as_bytes()[std::mem::replace(&mut start, end + 1)..end].trim_ascii();
        let mut shared = [0; VOTERS];
        for chunk in line.chunks(256) {
            let lanes = pairs(chunk).map(|pair| has[pair]).sum::<u64>().to_le_bytes();
            shared.iter_mut().zip(lanes).for_each(|(count, lane)| *count += usize::from(lane));
        }
        for (&(offset, voter), shared) in voters.iter().zip(shared) {
            let likeness = 2.0 * shared.min(voter.len()) as f32 / (line.len() + voter.len()) as f32;
            if likeness >= MIN_LIKENESS && offset <= index {
                votes[index - offset] += likeness * likeness;
            }
        }
    }
    let best = votes.into_iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (best.1 > 0.0).then_some(best.0)
}

/// A hash of each pair of neighbouring bytes.
fn pairs(line: &[u8]) -> impl Iterator<Item = usize> {
    line.windows(2).map(|pair| (usize::from(pair[0]) * 67 + usize::from(pair[1])) % PAIRS)
}
