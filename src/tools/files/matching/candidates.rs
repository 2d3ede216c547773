//! Narrows a text to the lines where a passage could match, so that the rest need not be folded.
//!
//! Invariant: folding keeps letters and digits, so a match holds each word of the passage as it is.

use std::cmp::Reverse;
use std::ops::Range;

use memchr::memmem::{self, Finder};

use super::fold::plain;
use crate::workspace::diff::{line_feeds, lines_around};

/// Of this many long words the rarest is used, or the first that occurs only a few times.
const WORDS_TRIED: usize = 4;
const FEW: usize = 64;

/// Whole lines, in order, that hold every match of one of `passages` at any leniency.
pub fn parts<'a>(text: &str, passages: impl IntoIterator<Item = &'a str>) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let words_are_whole = !hides_in_a_word(text);
    for passage in passages {
        match rare_word(text, passage).filter(|_| words_are_whole) {
            Some(word) => around_each(text, word, line_feeds(passage), &mut parts),
            None => parts.push(0..text.len()),
        }
    }
    parts.sort_by_key(|part| part.start);
    parts.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    parts
}

/// Whether a letter is followed by a character that folding drops.
fn hides_in_a_word(text: &str) -> bool {
    // The first bytes of all such characters.
    memchr::memchr3_iter(0xc2, 0xe2, 0xef, text.as_bytes()).any(|at| {
        text[at..].starts_with(|c| plain(c).is_none()) && text[..at].ends_with(char::is_alphanumeric)
    })
}

fn rare_word<'a>(text: &str, passage: &'a str) -> Option<&'a str> {
    let mut words: Vec<_> =
        passage.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.sort_unstable_by_key(|word| (Reverse(word.len()), *word));
    words.dedup();
    let (mut rarest, mut least) = (None, usize::MAX);
    for word in words.into_iter().take(WORDS_TRIED) {
        let count = memmem::find_iter(text.as_bytes(), word).take(least).count();
        if count < least {
            (rarest, least) = (Some(word), count);
        }
        if least <= FEW {
            break;
        }
    }
    rarest
}

/// At least `reach` lines on each side of each `word`, in time that does not grow with `reach`.
fn around_each(text: &str, word: &str, reach: usize, parts: &mut Vec<Range<usize>>) {
    let (finder, mut from) = (Finder::new(word), 0);
    while let Some(found) = finder.find(&text.as_bytes()[from..]) {
        let near = lines_around(text, from + found..from + found, reach);
        // The word is not sought again in these lines, so the part reaches as far beyond them.
        let beyond = memchr::memchr_iter(b'\n', &text.as_bytes()[near.end..]).nth(reach);
        parts.push(near.start..beyond.map_or(text.len(), |at| near.end + at + 1));
        from = near.end;
    }
}

#[cfg(test)]
mod tests {
    use super::super::fold::{Folded, Leniency};
    use super::*;

    #[test]
    fn no_match_lies_outside_the_parts() {
        let pieces = ["a", "bc", "好", "_", "＿", " ", "\t", "\n", "\n", "\n", "\r\n", "，", ",", "\u{200b}"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3_000 {
            let mut text = |most| -> String {
                (0..random.usize(..most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
            };
            let (text, passage) = (text(60), text(5));
            for leniency in [Leniency::LineEnds, Leniency::Typography, Leniency::Spacing] {
                let needle = Folded::new(&passage, leniency).text;
                let [whole, narrowed] = [
                    Folded::new(&text, leniency),
                    Folded::parts(&text, leniency, || parts(&text, [&*passage])),
                ]
                .map(|folded| folded.overlapping(&needle).collect::<Vec<_>>());
                assert_eq!(narrowed, whole, "{text:?} {passage:?}");
            }
        }
    }

    #[test]
    fn each_dropped_character_is_noticed() {
        let mut dropped = ('\0'..='\u{ffff}').filter(|&c| plain(c).is_none());
        assert!(dropped.all(|c| hides_in_a_word(&format!("a{c}b"))));
    }
}
