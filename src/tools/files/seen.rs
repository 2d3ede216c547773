//! Which version of each file an agent has read, so that it never overwrites one that it has not.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use blake3::Hash;
use parking_lot::Mutex;

use super::MAX_FILE_BYTES;
use crate::workspace::files::Files;

/// Versions are told apart by content, since a clock misses quick changes and a `touch` is none.
#[derive(Default)]
pub struct Seen(Mutex<HashMap<PathBuf, Hash>>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Knowledge {
    Unread,
    Stale,
    Current,
}

impl Seen {
    /// Notes that the agent knows the file as it is now, other than through `read`. Blocks.
    pub fn saw(&self, files: &dyn Files, path: &Path) {
        if let Ok(bytes) = files.read(path, MAX_FILE_BYTES) {
            self.record(files, path, blake3::hash(&bytes));
        }
    }

    pub(super) fn record(&self, files: &dyn Files, path: &Path, version: Hash) {
        let path = files.real_path(path);
        self.0.lock().insert(path, version);
    }

    pub(super) fn knowledge(&self, files: &dyn Files, path: &Path, bytes: &[u8]) -> Knowledge {
        let path = files.real_path(path);
        let version = self.0.lock().get(&path).copied();
        match version {
            None => Knowledge::Unread,
            Some(version) if version == blake3::hash(bytes) => Knowledge::Current,
            Some(_) => Knowledge::Stale,
        }
    }
}
