//! Compares files with the versions that the model has seen.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::conversation::seen::Latest;
use crate::tools::files::MAX_SEEN_BYTES;
use crate::workspace::files::{Files, Local};
use crate::workspace::watch::{Nanos, Stamp};

/// What one look may read without leaving the runtime's thread.
const QUICK_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub struct Compared {
    by_path: Mutex<HashMap<String, Comparison>>,
    has_looked: AtomicBool,
}

#[derive(Default)]
struct Comparison {
    /// The version that the model knew, and the file's stamp then.
    of: (String, Option<Stamp>),
    /// The versions that have been dealt with.
    found: HashSet<String>,
}

pub struct Changed {
    pub path: PathBuf,
    pub is_deleted: bool,
    /// `None` if that is not known.
    pub at: Option<Nanos>,
}

impl Compared {
    /// True once.
    pub fn is_first_look(&self) -> bool {
        !self.has_looked.swap(true, Relaxed)
    }

    /// Those that may have changed. It reads little, so that the usual step need not wait for another thread.
    pub fn in_doubt(&self, mut seen: Vec<Latest>) -> Vec<Latest> {
        let (mut compared, mut room) = (self.by_path.lock(), QUICK_BYTES);
        seen.retain(|Latest { path, version, edited_unseen }| {
            let (stamp, last) = (Stamp::at(path.as_ref()).ok(), compared.get(path));
            if last.is_some_and(|last| (&last.of.0, last.of.1) == (version, stamp)) {
                return false;
            }
            let size = stamp.map(|stamp| stamp.size).filter(|size| *size <= room && edited_unseen.is_none());
            room -= size.unwrap_or(0);
            let bytes = size.and_then(|size| Local.read(path.as_ref(), size).ok());
            let is_as_seen = bytes.is_some_and(|bytes| blake3::hash(&bytes).to_hex().as_str() == version);
            if is_as_seen {
                compared.entry(path.clone()).or_default().of = (version.clone(), stamp);
            }
            !is_as_seen
        });
        seen
    }

    /// Of those in doubt. Blocks.
    pub fn changed(&self, seen: Vec<Latest>, files: &dyn Files) -> Vec<Changed> {
        let (mut compared, mut changed) = (self.by_path.lock(), Vec::new());
        for Latest { path, version, edited_unseen } in seen {
            let (last, path) = (compared.entry(path.clone()).or_default(), PathBuf::from(path));
            let (stamp, is_first) = (Stamp::at(&path).ok(), last.of.0.is_empty());
            let was_passed_over = edited_unseen.is_some_and(|unseen| last.found.insert(unseen)) && !is_first;
            let differs =
                match files.read(&path, MAX_SEEN_BYTES).map(|bytes| blake3::hash(&bytes).to_string()) {
                    Ok(present) => present != version && last.found.insert(present),
                    Err(error) => error.kind() == ErrorKind::NotFound,
                };
            if differs || was_passed_over {
                let at = stamp.filter(|_| differs).map(|stamp| stamp.changed);
                changed.push(Changed { path, is_deleted: stamp.is_none(), at });
            }
            last.of = (version, stamp);
        }
        changed
    }
}
