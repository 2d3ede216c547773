//! Works out which encoding a source file is in.

use std::io::{self, BufRead, BufReader, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, Encoding, GBK, UTF_8, UTF_16BE, UTF_16LE};

/// As for git, a NUL this early makes a file binary.
const SNIFF_BYTES: usize = 8_000;
/// How much of the lines outside ASCII is counted, and how much of that the detector sees.
const SAMPLE_BYTES: usize = 256 << 10;
const DETECTOR_BYTES: usize = 8_000;
/// With fewer bytes outside ASCII than this, statistics cannot tell the East Asian encodings apart.
const FEW_BYTES: usize = 24;

/// Source text in any encoding, without its byte-order mark. `None` if the bytes are not text.
pub fn decode(bytes: &[u8]) -> Option<String> {
    Some(detect(bytes)?.decode_with_bom_removal(bytes).0.into_owned())
}

/// The encoding of a file that starts with `bytes`. `None` if it is not text.
pub fn detect(bytes: &[u8]) -> Option<&'static Encoding> {
    match sniff(bytes)? {
        Sniffed::Certain(encoding) => Some(encoding),
        Sniffed::AsciiCompatible if Encoding::utf8_valid_up_to(bytes) == bytes.len() => Some(UTF_8),
        Sniffed::AsciiCompatible => Some(guess(&sample(bytes))),
    }
}

/// The start of a longer file, less a character that was cut in two and would pass for stray bytes.
pub fn whole_characters(head: &[u8]) -> &[u8] {
    let cut = head.iter().rev().take(3).take_while(|byte| !byte.is_ascii()).count();
    &head[..head.len() - cut]
}

pub(super) enum Sniffed {
    Certain(&'static Encoding),
    AsciiCompatible,
}

/// What the first bytes alone tell. `None` if they are not text.
pub(super) fn sniff(bytes: &[u8]) -> Option<Sniffed> {
    let head = &bytes[..bytes.len().min(SNIFF_BYTES)];
    if let Some((encoding, _)) = Encoding::for_bom(head) {
        let is_utf32 = head.starts_with(b"\xff\xfe\0\0");
        return (!is_utf32).then_some(Sniffed::Certain(encoding));
    }
    if memchr::memchr(0, head).is_none() {
        return Some(Sniffed::AsciiCompatible);
    }
    let pairs = head[..head.len().min(512)].as_chunks::<2>().0;
    let is_text = |unit: fn([u8; 2]) -> u16| {
        let units = || pairs.iter().map(|&pair| unit(pair));
        units().all(|unit| unit >= 0x20 || matches!(unit, 9..=13))
            && units().filter(|&unit| unit < 0x7f).count() * 2 > pairs.len()
    };
    if is_text(u16::from_le_bytes) {
        Some(Sniffed::Certain(UTF_16LE))
    } else {
        is_text(u16::from_be_bytes).then_some(Sniffed::Certain(UTF_16BE))
    }
}

/// The first lines that are not ASCII, each from a little before where it stops being so.
fn sample(mut bytes: &[u8]) -> Vec<u8> {
    let mut sample = Vec::new();
    while sample.len() < SAMPLE_BYTES
        && let first = Encoding::ascii_valid_up_to(bytes)
        && first < bytes.len()
    {
        let start =
            memchr::memrchr(b'\n', &bytes[..first]).map_or(0, |at| at + 1).max(first.saturating_sub(20));
        let rest = &bytes[first..bytes.len().min(first + SAMPLE_BYTES)];
        let end = first + memchr::memchr(b'\n', rest).map_or(rest.len(), |at| at + 1);
        sample.extend_from_slice(&bytes[start..end]);
        bytes = &bytes[end..];
    }
    sample
}

/// Chooses between UTF-8 with stray bytes and a legacy encoding.
fn guess(bytes: &[u8]) -> &'static Encoding {
    let outside_ascii = |bytes: &[u8]| bytes.iter().filter(|byte| !byte.is_ascii()).count();
    let stray: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    let high = outside_ascii(bytes);
    let chinese = everyday_gbk_bytes(bytes) * 10 >= high * 9;
    // Accented letters in UTF-8 look like GBK too, but then few bytes are stray.
    if chinese && high < FEW_BYTES && stray * 4 > high {
        return GBK;
    }
    if stray * 2 < high {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[..bytes.len().min(DETECTOR_BYTES)], false);
    // One damaged character makes the detector rule GBK out.
    match detector.guess(None, Utf8Detection::Deny) {
        guessed if chinese && guessed.is_single_byte() => GBK,
        guessed => guessed,
    }
}

/// How many bytes pair up into GBK's punctuation and its 3,755 most common characters.
fn everyday_gbk_bytes(mut bytes: &[u8]) -> usize {
    let mut count = 0;
    loop {
        bytes = match bytes {
            [0xa1..=0xa3 | 0xb0..=0xd7, 0xa1..=0xfe, rest @ ..] => {
                count += 2;
                rest
            }
            [0x81..=0xfe, 0x40..=0xfe, rest @ ..] | [_, rest @ ..] => rest,
            [] => return count,
        };
    }
}

/// Whether carriage returns alone end the lines, as on the classic Mac.
pub fn has_cr_line_ends(text: &[u8]) -> bool {
    memchr::memchr(b'\n', text).is_none() && text.contains(&b'\r')
}

/// Reads `head` and then `rest` as UTF-8 whose lines end in a line feed, in bounded memory.
pub fn transcode(head: &[u8], rest: impl Read, encoding: &'static Encoding) -> impl Read {
    let (source, cr_line_ends) = (head.chain(rest), has_cr_line_ends(head));
    let decoder = Some(encoding.new_decoder_with_bom_removal());
    Transcoded { source: BufReader::new(source), decoder, cr_line_ends, ready: io::Cursor::default() }
}

struct Transcoded<R> {
    source: BufReader<R>,
    /// `None` once the source has ended.
    decoder: Option<Decoder>,
    cr_line_ends: bool,
    ready: io::Cursor<String>,
}

impl<R: Read> Read for Transcoded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let input = self.source.fill_buf()?;
            let ended = input.is_empty();
            let mut text = String::with_capacity(input.len() * 3 + 16);
            let (_, used, _) = decoder.decode_to_string(input, &mut text, ended);
            self.source.consume(used);
            self.ready = io::Cursor::new(if self.cr_line_ends { text.replace('\r', "\n") } else { text });
            if ended {
                self.decoder = None;
            }
        }
        self.ready.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use encoding_rs::{BIG5, EUC_KR, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};

    use super::*;

    #[test]
    fn legacy_text_reads_as_it_was_written() {
        for (encoding, text) in [
            (GBK, "// 计数\nn=1\n"),
            (GBK, "# 模块\n"),
            (GBK, "# 统计文件中的行数，并返回结果\nn = 1\n"),
            (BIG5, "# 統計檔案中的行數，並傳回結果\n"),
            (SHIFT_JIS, "// ファイルの行数を数えて、結果を返します\n"),
            (EUC_KR, "// 파일의 줄 수를 세어서 결과를 돌려줍니다\n"),
            (WINDOWS_1251, "// Эта функция считает строки в файле и возвращает результат\n"),
            (WINDOWS_1252, "# Müller's café\n"),
        ] {
            assert_eq!(decode(&encoding.encode(text).0).as_deref(), Some(text), "{}", encoding.name());
        }
    }

    #[test]
    fn a_stray_byte_does_not_change_the_encoding() {
        let chinese = "# 统计文件中的行数，并返回结果\n";
        for (encoding, text) in [(UTF_8, chinese), (GBK, chinese), (UTF_8, "été, éléphant, fée\n")] {
            assert_eq!(detect(&[&encoding.encode(text).0[..], b"\xff\n"].concat()), Some(encoding));
        }
    }

    #[test]
    fn nul_bytes_mean_utf16_or_binary() {
        assert_eq!(decode(b"h\0i\0\n\0").as_deref(), Some("hi\n"));
        assert_eq!(decode(b"\0h\0i\0\n").as_deref(), Some("hi\n"));
        for binary in [&b"\x7fELF\x02\x01\x01\0\0\0"[..], b"\0", b"\xff\xfe\0\0h\0\0\0", b"a\0bc\0d"] {
            assert_eq!(decode(binary), None, "{binary:?}");
        }
    }
}
