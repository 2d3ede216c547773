//! The difference between two versions of a text, for people to read.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};

/// Lines past this are counted but not kept, which bounds the log.
const MAX_LINES: usize = 5_000;
const MAX_LINE_BYTES: usize = 2_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileDiff {
    #[serde(serialize_with = "super::lossy_path")]
    pub path: PathBuf,
    pub added: usize,
    pub removed: usize,
    pub hunks: Vec<Hunk>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hunk {
    pub lines: Vec<DiffLine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiffLine {
    pub sign: Sign,
    /// From 1: in the old text for a removed line, else in the new.
    pub number: usize,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sign {
    Same,
    Added,
    Removed,
}

impl FileDiff {
    pub fn between(path: PathBuf, old: &str, new: &str) -> Self {
        let changes = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(old, new);
        let mut diff = Self { path, ..Self::default() };
        let mut kept = 0;
        for group in changes.grouped_ops(2) {
            let mut lines = Vec::new();
            for change in group.iter().flat_map(|op| changes.iter_changes(op)) {
                let sign = match change.tag() {
                    ChangeTag::Equal => Sign::Same,
                    ChangeTag::Insert => Sign::Added,
                    ChangeTag::Delete => Sign::Removed,
                };
                diff.added += usize::from(sign == Sign::Added);
                diff.removed += usize::from(sign == Sign::Removed);
                if kept < MAX_LINES {
                    kept += 1;
                    let text = change.value().trim_end_matches(['\r', '\n']);
                    let number = change.new_index().or(change.old_index()).unwrap_or(0) + 1;
                    let text = text[..text.floor_char_boundary(MAX_LINE_BYTES)].to_owned();
                    lines.push(DiffLine { sign, number, text });
                }
            }
            if !lines.is_empty() {
                diff.hunks.push(Hunk { lines });
            }
        }
        diff
    }
}
