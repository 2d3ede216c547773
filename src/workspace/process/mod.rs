//! Starts other programs, and sees to it that none outlives us.

mod capture;
mod environment;
#[cfg(unix)]
pub(super) mod keeper;
mod launch;
mod shell;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
mod watch;

pub use capture::{Captured, capture};
pub use environment::{Environment, command};
pub(super) use launch::UNATTENDED;
pub use launch::{Launch, Launcher, Local};
pub use shell::{shell_command, shell_path};
pub use system::{
    Tree, announce_unread_input, hangup, kill_descendants, spawn_detached, stdin_kind, suspend, termination,
};
pub use watch::{Event, Exit, Stream, connect, watch};

/// Whether a program's file cannot be replaced while it runs.
pub const LOCKS_RUNNING_PROGRAMS: bool = cfg!(windows);

/// What our own standard input is connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stdin {
    Terminal,
    /// A file, or a shell's pipe: wait for it.
    Pipeline,
    /// A socket or such that a parent merely left open.
    Inherited,
}
