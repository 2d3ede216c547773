//! A file's text, tied to its bytes.
//!
//! Invariant: text that a change leaves alone is copied from the old bytes and never encoded again.

use std::borrow::Cow;
use std::ops::Range;
use std::time::{Duration, Instant};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::{detect, has_cr_line_ends};

pub struct Document {
    bytes: Vec<u8>,
    encoding: &'static Encoding,
    /// The length of the byte-order mark.
    mark: usize,
    /// Lone carriage returns end the file's lines. In `text` they are line feeds.
    cr_line_ends: bool,
    text: String,
}

/// Puts `text` in place of a range of a document's text.
#[derive(Clone, Debug, PartialEq)]
pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "it is in {encoding}, which cannot hold {character:?}; use an escape or other text, or convert it first"
)]
pub struct Unencodable {
    encoding: &'static str,
    character: char,
}

impl Document {
    /// `None` if the bytes are not text.
    pub fn new(bytes: Vec<u8>) -> Option<Self> {
        let encoding = detect(&bytes)?;
        let mark = Encoding::for_bom(&bytes).map_or(0, |(_, length)| length);
        let text: String = match encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])
        {
            Some(text) => text.into_owned(),
            None => characters(&bytes[mark..], encoding).map(|(_, text)| text).collect(),
        };
        let cr_line_ends = has_cr_line_ends(text.as_bytes());
        let text = if cr_line_ends { text.replace('\r', "\n") } else { text };
        Some(Self { bytes, encoding, mark, cr_line_ends, text })
    }

    /// Bytes that are not valid in the encoding appear as U+FFFD.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The file's bytes after `splices`, which are in order and do not overlap.
    pub fn bytes_after(&self, splices: &[Splice]) -> Result<Vec<u8>, Unencodable> {
        if self.bytes[self.mark..] == *self.text.as_bytes() && self.encoding == UTF_8 {
            return Ok([&self.bytes[..self.mark], Splice::apply(&self.text, splices).as_bytes()].concat());
        }
        let mut characters = characters(&self.bytes[self.mark..], self.encoding);
        let (mut in_text, mut in_bytes) = (0, self.mark);
        let mut byte_at = |offset: usize| {
            while in_text < offset
                && let Some((length, text)) = characters.next()
            {
                in_bytes += length;
                in_text += text.len();
            }
            in_bytes
        };
        let deadline = Instant::now() + Duration::from_secs(1);
        let (mut bytes, mut copied) = (Vec::with_capacity(self.bytes.len()), 0);
        let splices = splices.iter().flat_map(|splice| self.narrow(splice, |c| c == '\n', deadline));
        for splice in splices.flat_map(|lines| self.narrow(&lines, |_| true, deadline)) {
            bytes.extend(&self.bytes[copied..byte_at(splice.range.start)]);
            let text = if self.cr_line_ends { splice.text.replace('\n', "\r") } else { splice.text };
            self.encode(&text, &mut bytes)?;
            copied = byte_at(splice.range.end);
        }
        bytes.extend(&self.bytes[copied..]);
        Ok(bytes)
    }

    /// Splits a splice into the pieces that really differ.
    fn narrow(&self, splice: &Splice, ends_piece: fn(char) -> bool, deadline: Instant) -> Vec<Splice> {
        let old: Vec<_> = self.text[splice.range.clone()].split_inclusive(ends_piece).collect();
        let new = if self.cr_line_ends { &splice.text.replace("\r\n", "\n") } else { &splice.text };
        let new: Vec<_> = new.split_inclusive(ends_piece).collect();
        let mut end = splice.range.start;
        let mut pieces = Vec::new();
        for change in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline)) {
            let start = end;
            end += old[change.old_range()].iter().map(|piece| piece.len()).sum::<usize>();
            if change.tag() != DiffTag::Equal {
                pieces.push(Splice { range: start..end, text: new[change.new_range()].concat() });
            }
        }
        pieces
    }

    fn encode(&self, text: &str, bytes: &mut Vec<u8>) -> Result<(), Unencodable> {
        if self.encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            for character in text.chars() {
                let mut buffer = [0; 4];
                let text = &*character.encode_utf8(&mut buffer);
                let encoded = self.encoding.encode(text).0;
                // Reading it back also catches look-alikes, as when Shift_JIS stores ¥ as a backslash.
                if self.encoding.decode_without_bom_handling(&encoded).0 != text {
                    return Err(Unencodable { encoding: self.encoding.name(), character });
                }
                bytes.extend(&*encoded);
            }
        }
        Ok(())
    }
}

impl Splice {
    /// `text` after `splices`, which are in order and do not overlap.
    pub fn apply(text: &str, splices: &[Self]) -> String {
        let (mut result, mut copied) = (String::with_capacity(text.len()), 0);
        for splice in splices {
            result.extend([&text[copied..splice.range.start], &splice.text]);
            copied = splice.range.end;
        }
        result + &text[copied..]
    }
}

/// Each character, with the number of bytes that store it.
fn characters<'a>(
    mut bytes: &'a [u8],
    encoding: &'static Encoding,
) -> impl Iterator<Item = (usize, Cow<'a, str>)> {
    let unit = if encoding == UTF_16LE || encoding == UTF_16BE { 2 } else { 1 };
    std::iter::from_fn(move || {
        let rest = bytes;
        let decode = |length| {
            Some((length, encoding.decode_without_bom_handling_and_without_replacement(rest.get(..length)?)?))
        };
        let stray = || match encoding == UTF_8 {
            true => rest.utf8_chunks().next().map_or(0, |chunk| chunk.invalid().len()),
            false => unit.min(rest.len()),
        };
        let character = (unit..=4).step_by(unit).find_map(decode);
        let (length, text) = character.unwrap_or_else(|| (stray(), Cow::Borrowed("\u{fffd}")));
        bytes = &rest[length..];
        (length > 0).then_some((length, text))
    })
}
