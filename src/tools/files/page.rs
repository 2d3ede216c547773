//! Cuts one page of numbered lines out of a stream of any size, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use encoding_rs::UTF_8;
use tokio_util::sync::CancellationToken;

use super::{MAX_RESULT_BYTES, counted};
use crate::workspace::files::{detect, has_cr_line_ends, transcode, whole_characters};

pub const MAX_LINES: usize = 2_000;
const MAX_LINE_CHARS: usize = 2_000;
/// Enough for one character more than that, in any encoding.
const MAX_LINE_BYTES: usize = 4 * MAX_LINE_CHARS + 8;
const HEAD_BYTES: u64 = 256 << 10;
/// This far past the page, the total is not worth the wait.
const MAX_COUNTED_BYTES: usize = 256 << 20;

#[derive(Clone, Copy)]
pub struct Window {
    /// From 1.
    pub first: usize,
    pub limit: usize,
}

pub struct Page {
    first: usize,
    pub shown: usize,
    /// `None` if the rest was too long to count.
    pub total: Option<usize>,
    text: String,
}

impl Page {
    pub fn cut(mut source: impl Read, window: Window, cancel: &CancellationToken) -> Result<Self> {
        let mut head = Vec::with_capacity(16 << 10);
        source.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let sample = if head.len() as u64 == HEAD_BYTES { whole_characters(&head) } else { &head };
        let encoding = detect(sample).context("it is a binary file; inspect it with bash")?;
        // Where the start is plain ASCII, it says nothing about the page.
        let (lines, total) = match sample.is_ascii() && encoding == UTF_8 && !has_cr_line_ends(&head) {
            true => scan(head.as_slice().chain(source), window, cancel)?,
            false => scan(transcode(&head, source, encoding), window, cancel)?,
        };
        let lines = detect(&lines).unwrap_or(UTF_8).decode_without_bom_handling(&lines).0;
        let mut page = Self { first: window.first, shown: 0, total, text: String::new() };
        for (number, line) in (window.first..).zip(lines.lines()) {
            let line = match line.char_indices().nth(MAX_LINE_CHARS) {
                Some((end, _)) => {
                    format!("{number}: {}... (line truncated to {MAX_LINE_CHARS} chars)\n", &line[..end])
                }
                None => format!("{number}: {line}\n"),
            };
            if page.text.len() + line.len() > MAX_RESULT_BYTES {
                break;
            }
            page.text += &line;
            page.shown += 1;
        }
        let total = counted(total.unwrap_or(0), "line", "lines");
        ensure!(
            page.shown > 0 || window.first == 1,
            "offset {} is past its end; it has {total}",
            window.first
        );
        Ok(page)
    }

    pub fn render(&self, path: &str, kind: &str) -> String {
        let (first, next) = (self.first, self.first + self.shown);
        let footer = match self.total {
            Some(total) if next > total => {
                format!("End of {kind} - total {}", counted(total, "line", "lines"))
            }
            total => {
                let total = total.map(|total| format!(" of {total}")).unwrap_or_default();
                format!("Showing lines {first}-{}{total}. Use offset={next} to continue.", next - 1)
            }
        };
        format!("<path>{path}</path>\n<type>{kind}</type>\n<content>\n{}\n({footer})\n</content>", self.text)
    }
}

/// The window's lines, each cut to a bounded length, and the number of all lines.
fn scan(
    source: impl Read,
    window: Window,
    cancel: &CancellationToken,
) -> io::Result<(Vec<u8>, Option<usize>)> {
    let mut source = BufReader::with_capacity(32 << 10, source);
    let end = window.first.saturating_add(window.limit);
    let mut kept = Vec::new();
    let (mut number, mut line_start, mut past_page, mut is_open) = (1, 0, 0, false);
    loop {
        let chunk = source.fill_buf()?;
        if chunk.is_empty() {
            return Ok((kept, Some(number - 1 + usize::from(is_open))));
        } else if cancel.is_cancelled() {
            return Err(io::Error::other("interrupted"));
        } else if past_page > MAX_COUNTED_BYTES {
            return Ok((kept, None));
        }
        let line_feeds = memchr::memchr_iter(b'\n', chunk).count();
        if number >= end || line_start > MAX_RESULT_BYTES {
            past_page += chunk.len();
            number += line_feeds;
        } else if number + line_feeds < window.first {
            number += line_feeds;
        } else {
            for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
                let body = piece.strip_suffix(b"\n");
                if (window.first..end).contains(&number) {
                    let (text, room) = (body.unwrap_or(piece), MAX_LINE_BYTES - (kept.len() - line_start));
                    kept.extend(&text[..text.len().min(room)]);
                    if body.is_some() {
                        kept.push(b'\n');
                        line_start = kept.len();
                    }
                }
                number += usize::from(body.is_some());
            }
        }
        is_open = !chunk.ends_with(b"\n");
        let length = chunk.len();
        source.consume(length);
        if line_start > MAX_RESULT_BYTES {
            kept.truncate(line_start);
        }
    }
}
