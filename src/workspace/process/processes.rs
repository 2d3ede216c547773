//! What can be seen from outside of a command's processes. Only Linux shows it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Pty;

tokio::task_local! {
    static CURRENT: Processes;
}

/// Holds the id of the first of them, or 0 if the command runs elsewhere.
#[derive(Clone, Default)]
pub struct Processes(Arc<AtomicU32>);

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux lists them"))]
pub struct Program {
    pub words: Vec<String>,
    pub folder: Option<PathBuf>,
}

/// Whether a command waits for what is typed at its terminal.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Yes,
    No,
    /// It cannot be seen, or the command also works meanwhile.
    Perhaps,
}

impl Processes {
    /// Those of the last command that `start` starts.
    pub async fn of<T>(start: impl Future<Output = T>) -> (Self, T) {
        let processes = Self::default();
        (processes.clone(), CURRENT.scope(processes, start).await)
    }

    #[cfg(unix)]
    pub(super) fn started(first: u32) {
        let _ = CURRENT.try_with(|processes| processes.0.store(first, Relaxed));
    }

    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux lists them"))]
    fn first(&self) -> Option<i32> {
        Some(self.0.load(Relaxed) as i32).filter(|first| *first > 0)
    }
}

#[cfg(target_os = "linux")]
impl Processes {
    fn all(&self) -> Vec<i32> {
        self.first().map(super::system::descendants_of).unwrap_or_default()
    }

    /// Parents come before their children.
    pub fn programs(&self) -> Vec<Program> {
        let program = |pid| {
            let line = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
            let words = String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect();
            Some(Program { words, folder: std::fs::read_link(format!("/proc/{pid}/cwd")).ok() })
        };
        self.all().into_iter().filter_map(program).collect()
    }

    /// It blocks.
    pub fn reading(&self, pty: &Pty) -> Reading {
        use super::reading::{Thread, state};
        let threads = |pid| std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let threads = self.all().into_iter().flat_map(threads);
        let states: Vec<_> = threads.map(|thread| state(&thread.path(), pty.device).ok()).collect();
        let any = |state| states.contains(&state);
        match (any(Some(Thread::Reading)), any(Some(Thread::Running))) {
            (true, false) => Reading::Yes,
            (false, _) if !any(None) && !states.is_empty() => Reading::No,
            _ => Reading::Perhaps,
        }
    }

    /// The TCP ports that they listen on, in our own network. It blocks.
    pub fn ports(&self) -> Vec<u16> {
        let open = |pid| std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        let inode = |file: std::fs::DirEntry| -> Option<u64> {
            file.path().read_link().ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
        };
        let sockets: Vec<u64> = self.all().into_iter().flat_map(open).filter_map(inode).collect();
        if sockets.is_empty() {
            return Vec::new();
        }
        let listeners = crate::workspace::network::linux::listeners::of("self").unwrap_or_default();
        listeners.iter().filter(|it| sockets.contains(&it.inode)).map(|it| it.address.port()).collect()
    }
}

#[cfg(not(target_os = "linux"))]
impl Processes {
    pub fn programs(&self) -> Vec<Program> {
        Vec::new()
    }

    pub fn reading(&self, _: &Pty) -> Reading {
        Reading::Perhaps
    }

    pub fn ports(&self) -> Vec<u16> {
        Vec::new()
    }
}
