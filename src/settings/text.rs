//! Reads the text files that people write for us.

use std::fs::Metadata;
use std::io::{self, Read};
use std::path::Path;

use crate::protocol::text;

const MAX_BYTES: u64 = 4 << 20;

/// The file's text with `\n` line ends. A byte-order mark selects UTF-8 or UTF-16.
pub fn read_text(path: &Path) -> io::Result<String> {
    // Opening a FIFO would block, so look first.
    let found = metadata(path)?;
    if !found.is_file() {
        if is_placeholder(path) {
            return Err(io::Error::new(
                io::ErrorKind::NotFound,
                text!("it is an empty folder", "它是空目录"),
            ));
        }
        return Err(io::Error::other(text!("it is not a regular file", "它不是普通文件")));
    }
    let mut bytes = Vec::with_capacity(found.len().min(MAX_BYTES) as usize + 1);
    std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other(text!("it is larger than 4 MiB; shorten it", "它超过 4 MiB；请缩短")));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(io::Error::other(text!(
            "it is not UTF-8 text; save it as UTF-8",
            "它不是 UTF-8 文本；请另存为 UTF-8"
        )));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A link whose target has moved is a fault: taken for an absent file, it would drop rules and guards unnoticed.
pub fn metadata(path: &Path) -> io::Result<Metadata> {
    let own = path.symlink_metadata()?;
    if !own.is_symlink() {
        return Ok(own);
    }
    path.metadata().map_err(|error| match path.read_link() {
        Ok(target) if is_absent(&error) => io::Error::other(text!(
            "it is a link to {}, which does not exist",
            "它链接到不存在的 {}",
            target.display()
        )),
        _ => error,
    })
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// When it was killed, the sandbox of version 0.1 left an empty folder where a protected file was absent.
pub(super) fn is_placeholder(path: &Path) -> bool {
    path.is_dir() && path.read_dir().is_ok_and(|mut names| names.next().is_none())
}
