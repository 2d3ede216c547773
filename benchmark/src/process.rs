//! A child that leads its own process group, and never outlives its owner.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// One child runs at a time. Being in another group, it would miss a Ctrl+C.
static CURRENT_GROUP: AtomicI32 = AtomicI32::new(0);

pub struct Process {
    pub child: Child,
    pub started: Instant,
    code: Option<i32>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Process> {
        Self::spawn_leader(command.process_group(0))
    }

    /// For a program that makes itself the leader of a group.
    pub fn spawn_leader(command: &mut Command) -> Result<Process> {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            // SAFETY: the handler makes only calls that are safe in one.
            unsafe { libc::signal(signal, leave as *const () as libc::sighandler_t) };
        }
        let started = Instant::now();
        let child = command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?;
        CURRENT_GROUP.store(child.id() as i32, Ordering::Relaxed);
        Ok(Process { child, started, code: None })
    }

    /// The exit code, or -1 after a signal. `None` if it still runs at the limit.
    pub fn wait(&mut self, limit: Duration) -> Option<i32> {
        let began = Instant::now();
        while self.code.is_none() {
            if let Ok(Some(status)) = self.child.try_wait() {
                self.code = Some(status.code().unwrap_or(-1));
                self.signal(libc::SIGKILL);
                CURRENT_GROUP.store(0, Ordering::Relaxed);
            } else if began.elapsed() >= limit {
                break;
            } else {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        self.code
    }

    fn signal(&self, signal: i32) {
        // SAFETY: it takes no pointer.
        unsafe { libc::killpg(self.child.id() as i32, signal) };
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Asked first, since an agent's commands have groups of their own, which only it can end.
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            if self.code.is_none() {
                self.signal(signal);
                self.wait(Duration::from_secs(2));
            }
        }
    }
}

extern "C" fn leave(signal: i32) {
    // SAFETY: neither takes a pointer, and both may be called in a handler.
    unsafe {
        if let group @ 1.. = CURRENT_GROUP.load(Ordering::Relaxed) {
            libc::killpg(group, libc::SIGTERM);
        }
        libc::_exit(128 + signal);
    }
}

/// A child's output. A file, since a pipe would stay open in whatever the child leaves behind.
pub struct Log(NamedTempFile);

impl Log {
    pub fn new() -> Result<Log> {
        Ok(Log(NamedTempFile::new()?))
    }

    pub fn writer(&self) -> Result<fs::File> {
        Ok(fs::File::options().append(true).open(&self.0)?)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.0).unwrap_or_default()).into_owned()
    }
}

/// The end of some output, on one line, for a message.
pub fn tail(text: &str) -> String {
    let end =
        &text.trim_end()[text.trim_end().floor_char_boundary(text.trim_end().len().saturating_sub(500))..];
    end.split(|c: char| c.is_control() || c == ' ')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// A name on `PATH`, or a path, made absolute.
pub fn locate(program: &Path) -> Result<PathBuf> {
    let found = which::which(program)
        .with_context(|| format!("{} is not a program; build or install it first", program.display()))?;
    Ok(std::path::absolute(found)?)
}
