//! Shows the model the lines that it most likely meant.

use std::cmp::Reverse;

use super::Request;

/// The longest lines of `old_string` vote on where it starts.
const VOTERS: usize = 6;
const MIN_LIKENESS: f32 = 0.4;
const MAX_LINES: usize = 40;
const MAX_LINE_BYTES: usize = 400;

/// The rest of the sentence "old_string was not found".
pub fn describe(text: &str, Request { old, new, .. }: Request) -> String {
    let is_done = new.trim().len() >= 20 && !old.contains(new) && text.replace("\r\n", "\n").contains(new);
    let done = if is_done { " (new_string is there, so the edit may be done already)" } else { "" };
    let lines: Vec<_> = text.lines().collect();
    let old: Vec<_> = old.lines().collect();
    let Some(start) = likeliest_start(&lines, &old) else {
        return format!("{done}; read the file, then copy the text exactly");
    };
    // In a long passage, begin where it first differs.
    let same = old.iter().zip(&lines[start..]).take_while(|(old, real)| old == real).count();
    let first = (start + if old.len() + 2 > MAX_LINES { same } else { 0 }).saturating_sub(1);
    let mut shown = format!("{done}; copy it exactly. The nearest lines are:");
    for (index, line) in lines.iter().enumerate().take(start + old.len() + 1).skip(first).take(MAX_LINES) {
        let end = line.floor_char_boundary(MAX_LINE_BYTES);
        shown += &format!("\n{}: {}{}", index + 1, &line[..end], if end < line.len() { "..." } else { "" });
    }
    shown
}

fn likeliest_start(lines: &[&str], old: &[&str]) -> Option<usize> {
    let mut voters: Vec<_> =
        old.iter().map(|line| line.trim()).enumerate().filter(|it| !it.1.is_empty()).collect();
    voters.sort_by_key(|(_, line)| Reverse(line.len()));
    voters.truncate(VOTERS);
    let mut votes = vec![0.0_f32; lines.len()];
    for (offset, voter) in voters {
        let mut has = [false; 4096];
        pairs(voter).for_each(|pair| has[pair] = true);
        for (vote, line) in votes.iter_mut().zip(lines.iter().skip(offset)) {
            let line = line.trim();
            let shared = pairs(line).filter(|&pair| has[pair]).count().min(voter.len());
            let likeness = 2.0 * shared as f32 / (line.len() + voter.len()) as f32;
            *vote += if likeness >= MIN_LIKENESS { likeness * likeness } else { 0.0 };
        }
    }
    let best = votes.into_iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (best.1 > 0.0).then_some(best.0)
}

/// A hash of each pair of neighbouring bytes.
fn pairs(line: &str) -> impl Iterator<Item = usize> {
    line.as_bytes().windows(2).map(|pair| (usize::from(pair[0]) * 67 + usize::from(pair[1])) % 4096)
}
