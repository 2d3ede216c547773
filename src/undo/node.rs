//! What is at one path, and how it is captured.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::store::{Blob, Store};
use crate::protocol::NoCopy;
use crate::workspace::git::ObjectId;
use crate::workspace::watch::{self, Kind, Nanos, Stamp};

/// The largest file kept when a call names it or is seen to write it.
pub const MAX_NAMED_BYTES: u64 = 64 << 20;

/// A path as stored: relative if inside the project. Unlike `PathBuf`, it serialises any bytes.
pub type Key = OsString;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Node {
    #[default]
    Absent,
    File {
        mode: u32,
        content: Content,
    },
    Link(OsString),
    Folder {
        mode: u32,
    },
    /// Something is there, but we hold no copy.
    Skipped(NoCopy),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Stored(Blob),
    /// Git holds the same bytes. They are copied out when the file changes.
    InGit(ObjectId),
}

impl Node {
    /// Copies what is at `path` for a restore, even a file whose mode forbids us to read it.
    pub fn at(store: &Store, path: &Path, likely: &Self) -> Self {
        let known = store.looked.lock().get(path.as_os_str()).cloned();
        let likely = known.unwrap_or_else(|| FileState { node: likely.clone(), ..FileState::default() });
        let state = FileState::look(store, path, &likely);
        if state.settled && state.node.blob().is_some() && state != likely {
            store.looked.lock().insert(path.into(), state.clone());
        }
        let FileState { mut node, stamp, .. } = state;
        let is_locked = node == Self::Skipped(NoCopy::Unreadable) && stamp.kind == Kind::File;
        if is_locked && stamp.inode != 0 && watch::set_mode(path, stamp.mode | 0o400).is_ok() {
            node = FileState::look(store, path, &likely).node.with_mode(stamp.mode);
            let _ = watch::set_mode(path, stamp.mode);
        }
        node
    }

    fn with_mode(self, mode: u32) -> Self {
        if let Self::File { content, .. } = self { Self::File { mode, content } } else { self }
    }

    pub fn blob(&self) -> Option<Blob> {
        match self {
            Self::File { content: Content::Stored(blob), .. } => Some(*blob),
            _ => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn is_skipped(&self) -> bool {
        matches!(self, Self::Skipped(_))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileState {
    pub node: Node,
    pub stamp: Stamp,
    /// An equal stamp proves that `node` still holds.
    pub settled: bool,
}

impl FileState {
    pub fn new(node: Node, stamp: Stamp) -> Self {
        let settled = stamp.is_settled(now()) && node != Node::Skipped(NoCopy::NoRoom);
        Self { node, stamp, settled }
    }

    pub fn exists(&self) -> bool {
        !self.node.is_absent()
    }

    pub fn holds_for(&self, stamp: &Stamp) -> bool {
        self.settled && self.stamp == *stamp
    }

    /// Copies what is at `path`, whose `stamp` was taken at `seen`.
    pub fn capture(store: &Store, path: &Path, stamp: Stamp, seen: Nanos, earlier: Option<Blob>) -> Self {
        let node = match stamp.kind {
            Kind::Folder => Ok(Node::Folder { mode: stamp.mode }),
            Kind::Link => {
                fs::read_link(path).map(|target| Node::Link(target.into())).or(Err(NoCopy::Unreadable))
            }
            Kind::Special => Err(NoCopy::Special),
            Kind::File => read(path, stamp.size)
                .and_then(|bytes| store.put(&bytes, earlier).or(Err(NoCopy::NoRoom)))
                .map(|blob| Node::File { mode: stamp.mode, content: Content::Stored(blob) }),
        };
        let mut state = Self::new(node.unwrap_or_else(Node::Skipped), stamp);
        state.settled &= stamp.is_settled(seen);
        state
    }

    pub fn look(store: &Store, path: &Path, earlier: &Self) -> Self {
        Self::look_within(store, path, earlier, &u64::MAX.into())
    }

    /// What is at exactly this absolute path now. A file reached through a link, or under another
    /// letter case, is at some other path. The size of a copy is taken out of `room`.
    pub fn look_within(store: &Store, path: &Path, earlier: &Self, room: &AtomicU64) -> Self {
        let seen = now();
        let stamp = match Stamp::at(path) {
            Ok(stamp) => stamp,
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                return Self { node: Node::Skipped(NoCopy::Unreadable), ..Self::default() };
            }
            Err(_) => return Self::default(),
        };
        let direct = if stamp.kind == Kind::Link { path.parent().unwrap_or(path) } else { path };
        let size = if stamp.kind == Kind::File && stamp.size <= MAX_NAMED_BYTES { stamp.size } else { 0 };
        if !crate::workspace::watch::has_no_links(direct) {
            Self::default()
        } else if earlier.holds_for(&stamp) && earlier.node.blob().is_none_or(|blob| store.has(&blob)) {
            earlier.clone()
        } else if room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(size)).is_err() {
            Self { node: Node::Skipped(NoCopy::OverLimit), stamp, settled: false }
        } else {
            let state = Self::capture(store, path, stamp, seen, earlier.node.blob());
            let only_mode_differs = earlier.stamp.is_same_file(&Stamp { mode: earlier.stamp.mode, ..stamp });
            if state.node == Node::Skipped(NoCopy::Unreadable) && only_mode_differs {
                return Self { node: earlier.node.clone().with_mode(stamp.mode), ..state };
            }
            state
        }
    }
}

fn read(path: &Path, size: u64) -> Result<Vec<u8>, NoCopy> {
    if size > MAX_NAMED_BYTES {
        return Err(NoCopy::Large);
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    let file = watch::open_plain(path).or(Err(NoCopy::Unreadable))?;
    let length = file.take(MAX_NAMED_BYTES + 1).read_to_end(&mut bytes).or(Err(NoCopy::Unreadable))?;
    if length as u64 > MAX_NAMED_BYTES { Err(NoCopy::Large) } else { Ok(bytes) }
}

/// One path at two moments.
#[derive(Debug)]
pub struct Difference {
    pub path: Key,
    pub before: FileState,
    pub after: FileState,
}

impl Difference {
    pub fn between(path: &Path, before: &FileState, after: &FileState) -> Option<Self> {
        let written = |stamp: &Stamp| (stamp.kind == Kind::File).then_some((stamp.size, stamp.modified));
        let differs = match before.node {
            Node::Skipped(_) => after.node.is_absent() || written(&before.stamp) != written(&after.stamp),
            _ => before.node != after.node,
        };
        differs.then(|| Self { path: path.into(), before: before.clone(), after: after.clone() })
    }
}

pub fn now() -> Nanos {
    watch::nanos(SystemTime::now())
}
