//! Which conversations are live. A process keeps three files of one name in the private folder: its socket,
//! its entry, and a lock, which the system lets go if it crashes.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::protocol::error::{Context, Result, bail};
use crate::protocol::{Spend, Text, text};
use crate::settings::{Dirs, rename};
use crate::workspace::folder_watch::FolderWatch;
use crate::workspace::socket;

const FORMAT_VERSION: u32 = 1;
const SOCKET: &str = "sock";
const ENTRY: &str = "json";
const DRAFT: &str = "draft";
const LOCK: &str = "lock";
/// A lock with no entry beside it may be about to be taken, until it is this old.
const STARTING_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Live {
    pub thread_id: String,
    pub title: String,
    pub state: State,
    pub project: PathBuf,
    pub cwd: PathBuf,
    pub spend: Spend,
    /// The oldest open question, on one line.
    pub waiting_for: Option<Text>,
    pub pid: u32,
    pub updated: jiff::Timestamp,
}

/// What needs the user most comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Waiting,
    Working,
    #[default]
    Idle,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    live: Live,
}

/// Creates the folder that only the user can enter, and that no sandboxed command or file tool can reach.
pub fn private_folder(dirs: &Dirs) -> Result<PathBuf> {
    let folder = dirs.private();
    let made = dirs.create_store().and_then(|()| socket::make_private(&folder));
    made.with_context(|| text!("cannot use {}", "无法使用 {}", folder.display()))?;
    Ok(folder)
}

/// This process's files, which go when it is dropped.
pub struct Registration {
    stem: PathBuf,
    _lock: File,
}

impl Registration {
    pub fn new(folder: &Path, host: u32) -> io::Result<Self> {
        let stem = folder.join(format!("{host:08x}"));
        let lock = File::create_new(stem.with_extension(LOCK))?;
        lock.lock()?;
        Ok(Self { stem, _lock: lock })
    }

    pub fn socket(&self) -> PathBuf {
        self.stem.with_extension(SOCKET)
    }

    pub fn publish(&self, live: Live) -> io::Result<()> {
        let draft = self.stem.with_extension(DRAFT);
        fs::write(&draft, serde_json::to_vec(&Entry { version: FORMAT_VERSION, live })?)?;
        rename(&draft, &self.stem.with_extension(ENTRY))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        remove(&self.stem);
    }
}

fn remove(stem: &Path) {
    for extension in [DRAFT, SOCKET, ENTRY, LOCK] {
        let _ = fs::remove_file(stem.with_extension(extension));
    }
}

/// Of every project: those that wait first, then the newest.
pub fn list(dirs: &Dirs) -> Vec<Live> {
    entries(dirs).into_iter().map(|(_, live)| live).collect()
}

/// By its id, or a prefix that only it has.
pub fn find(dirs: &Dirs, id: &str) -> Option<Live> {
    locate(dirs, id).ok().map(|(_, live)| live)
}

/// The same with its socket, or why there is none.
pub fn locate(dirs: &Dirs, id: &str) -> Result<(PathBuf, Live)> {
    let wanted = id.trim().to_ascii_lowercase();
    let mut matching = entries(dirs);
    matching.retain(|(_, live)| !wanted.is_empty() && live.thread_id.starts_with(&wanted));
    match (matching.pop(), matching.pop()) {
        (Some(found), None) => Ok(found),
        (Some(_), Some(_)) => bail!(
            "several conversations start with {wanted}; give more of the id",
            "有多个对话以 {wanted} 开头；请给出更长的 ID"
        ),
        _ => bail!(
            "no conversation {wanted} is running; `deepcode ps` shows those that are, and `deepcode -r` resumes the others",
            "没有正在运行的对话 {wanted}；`deepcode ps` 可列出运行中的对话，其余的可用 `deepcode -r` 恢复"
        ),
    }
}

pub fn is_running(socket: &Path) -> bool {
    let lock = File::open(socket.with_extension(LOCK));
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Each with its socket. Clears away what a crash has left.
fn entries(dirs: &Dirs) -> Vec<(PathBuf, Live)> {
    let files = fs::read_dir(dirs.private()).into_iter().flatten().flatten().map(|file| file.path());
    let read = |lock: PathBuf| {
        let (socket, entry) = (lock.with_extension(SOCKET), fs::read(lock.with_extension(ENTRY)));
        if !is_running(&socket) {
            let age = || lock.metadata().ok()?.modified().ok()?.elapsed().ok();
            if entry.is_ok() || age() > Some(STARTING_TIME) {
                remove(&lock);
            }
            return None;
        }
        Some((socket, serde_json::from_slice::<Entry>(&entry.ok()?).ok()?.live))
    };
    let mut found: Vec<_> =
        files.filter(|file| file.extension() == Some(LOCK.as_ref())).filter_map(read).collect();
    found.sort_by_key(|(_, live)| (live.state != State::Waiting, std::cmp::Reverse(live.updated)));
    found
}

/// Follows [`list`]. Use it inside a tokio runtime.
pub struct Watch {
    dirs: Dirs,
    folder: FolderWatch,
    last: Option<Vec<Live>>,
}

impl Watch {
    pub fn new(dirs: &Dirs) -> Self {
        let _ = private_folder(dirs);
        Self { dirs: dirs.clone(), folder: FolderWatch::new(&dirs.private()), last: None }
    }

    /// Returns at once the first time, and then when the list has changed. Cancel safe.
    pub async fn changed(&mut self) -> Vec<Live> {
        loop {
            let now = list(&self.dirs);
            if self.last.as_ref() != Some(&now) {
                return self.last.insert(now).clone();
            }
            self.folder.changed().await;
        }
    }
}
