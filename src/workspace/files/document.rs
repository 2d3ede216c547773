//! A file's text, tied to its bytes.
//!
//! Invariant: text that a change leaves alone is copied from the old bytes and never encoded again.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::{detect, has_cr_line_ends};
use crate::workspace::diff::{self, Splice};

/// A file is decoded in pieces of about this size, so that a place in its bytes is found from the nearest.
const PIECE_BYTES: usize = 16 << 10;

pub struct Document(Form);

enum Form {
    /// Valid UTF-8 is its own text, after the byte-order mark of this length.
    Plain(String, usize),
    Decoded(Decoded),
}

struct Decoded {
    bytes: Vec<u8>,
    encoding: &'static Encoding,
    /// Lone carriage returns end the file's lines. In `text` they are line feeds.
    cr_line_ends: bool,
    text: String,
    /// Where each piece starts, in the text and in the bytes.
    pieces: Vec<(usize, usize)>,
}

/// A range of a file's bytes, and what takes its place.
type Patch<'a> = (Range<usize>, Cow<'a, [u8]>);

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
    pub fn new(mut bytes: Vec<u8>) -> Option<Self> {
        let encoding = detect(&bytes)?;
        let mark = Encoding::for_bom(&bytes).map_or(0, |(_, length)| length);
        if encoding == UTF_8 && !has_cr_line_ends(&bytes) {
            match String::from_utf8(bytes) {
                Ok(text) => return Some(Self(Form::Plain(text, mark))),
                Err(invalid) => bytes = invalid.into_bytes(),
            }
        }
        Some(Self(Form::Decoded(Decoded::new(bytes, encoding, mark))))
    }

    /// Bytes that are not valid in the encoding appear as U+FFFD.
    pub fn text(&self) -> &str {
        match &self.0 {
            Form::Plain(text, mark) => &text[*mark..],
            Form::Decoded(decoded) => &decoded.text,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Form::Plain(text, _) => text.as_bytes(),
            Form::Decoded(decoded) => &decoded.bytes,
        }
    }

    /// The file's bytes after `splices`, which are in order and do not overlap.
    pub fn into_bytes_after(self, splices: &[Splice]) -> Result<Vec<u8>, Unencodable> {
        let (patches, mut bytes): (Vec<Patch>, _) = match self.0 {
            Form::Plain(text, mark) => {
                let in_bytes = |range: &Range<usize>| mark + range.start..mark + range.end;
                let patches =
                    splices.iter().map(|splice| (in_bytes(&splice.range), splice.text.as_bytes().into()));
                (patches.collect(), text.into_bytes())
            }
            Form::Decoded(decoded) => (decoded.patches(splices)?, decoded.bytes),
        };
        // Only what lies between the first and the last is built anew, so a large file is not held twice.
        let start = patches.first().map_or(0, |(range, _)| range.start);
        let (mut middle, mut copied) = (Vec::new(), start);
        for (range, new) in patches {
            middle.extend_from_slice(&bytes[copied..range.start]);
            middle.extend_from_slice(&new);
            copied = range.end;
        }
        bytes.splice(start..copied, middle);
        Ok(bytes)
    }
}

impl Decoded {
    fn new(bytes: Vec<u8>, encoding: &'static Encoding, mark: usize) -> Self {
        let (mut text, mut pieces, mut start) = (String::new(), vec![(0, mark)], mark);
        while start < bytes.len() {
            let piece = first_piece(&bytes[start..], encoding);
            match encoding.decode_without_bom_handling_and_without_replacement(piece) {
                Some(valid) => text += &valid,
                None => text.extend(characters(piece, encoding).map(|(_, text)| text)),
            }
            start += piece.len();
            pieces.push((text.len(), start));
        }
        let cr_line_ends = has_cr_line_ends(text.as_bytes());
        let text = if cr_line_ends { text.replace('\r', "\n") } else { text };
        Self { bytes, encoding, cr_line_ends, text, pieces }
    }

    fn patches(&self, splices: &[Splice]) -> Result<Vec<Patch<'static>>, Unencodable> {
        let (mut patches, mut place) = (Vec::new(), self.pieces[0]);
        for splice in self.narrowed(splices) {
            let range =
                self.advance(&mut place, splice.range.start)..self.advance(&mut place, splice.range.end);
            let text = if self.cr_line_ends { splice.text.replace('\n', "\r") } else { splice.text };
            let mut bytes = Vec::new();
            self.encode(&text, &mut bytes)?;
            patches.push((range, bytes.into()));
        }
        Ok(patches)
    }

    /// Moves a place in the text and the bytes on to `offset` of the text, and gives that of the bytes.
    fn advance(&self, place: &mut (usize, usize), offset: usize) -> usize {
        let piece = self.pieces[self.pieces.partition_point(|piece| piece.0 <= offset) - 1];
        *place = piece.max(*place);
        let mut characters = characters(&self.bytes[place.1..], self.encoding);
        while place.0 < offset
            && let Some((length, text)) = characters.next()
        {
            *place = (place.0 + text.len(), place.1 + length);
        }
        place.1
    }

    /// The lines, and then the characters, that really differ.
    fn narrowed(&self, splices: &[Splice]) -> Vec<Splice> {
        let deadline = diff::in_millis(1_000);
        let narrow = |splice: &Splice, ends_piece: fn(char) -> bool| {
            let old: Vec<_> = self.text[splice.range.clone()].split_inclusive(ends_piece).collect();
            let new = if self.cr_line_ends { &splice.text.replace("\r\n", "\n") } else { &splice.text };
            let new: Vec<_> = new.split_inclusive(ends_piece).collect();
            Splice::between(splice.range.start, &old, &new, deadline)
        };
        let lines = splices.iter().flat_map(|splice| narrow(splice, |c| c == '\n'));
        lines.flat_map(|lines| narrow(&lines, |_| true)).collect()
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

/// About `PIECE_BYTES`, and whole characters.
fn first_piece<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> &'a [u8] {
    let beyond = bytes.get(PIECE_BYTES..).unwrap_or_default();
    let more = if encoding == UTF_16LE || encoding == UTF_16BE {
        let high = usize::from(encoding == UTF_16LE);
        beyond.as_chunks::<2>().0.iter().position(|unit| !matches!(unit[high], 0xdc..=0xdf)).map(|at| at * 2)
    } else {
        // No encoding uses these bytes inside a character.
        beyond.iter().position(|&byte| byte < b'0')
    };
    more.map_or(bytes, |more| &bytes[..PIECE_BYTES + more])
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

#[cfg(test)]
mod tests {
    use encoding_rs::GBK;

    use super::*;

    #[test]
    fn a_change_finds_its_bytes_in_any_piece() {
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let gbk = |text: &str| [&GBK.encode(text).0[..], b"\xff\n"].concat();
        let stray = |text: &str| [text.as_bytes(), b"\xff"].concat();
        type Encode = fn(&str) -> Vec<u8>;
        let forms: [(&str, Encode); 4] =
            [("\u{feff}😀", utf16), ("\u{feff}a😀", utf16), ("统计行数", gbk), ("\u{feff}统😀", stray)];
        for (word, encode) in forms {
            let run = word.trim_start_matches(['\u{feff}', 'a']).repeat(PIECE_BYTES / 3);
            let old = format!("{word}{run} x\n{run} x {run}x");
            let document = Document::new(encode(&old)).unwrap();
            assert!(document.text().starts_with(old.trim_start_matches('\u{feff}')));
            let splice = |(at, _): (usize, _)| Splice { range: at..at + 1, text: "结果".into() };
            let splices: Vec<_> = document.text().match_indices('x').map(splice).collect();
            assert!(
                document.into_bytes_after(&splices).unwrap() == encode(&old.replace('x', "结果")),
                "{word}"
            );
        }
    }
}
