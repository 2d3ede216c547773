//! Confines a command with the means of the operating system.

mod hint;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use tokio::process::Command;
use tokio::sync::mpsc::Receiver;
use tokio_util::sync::CancellationToken;

pub use self::hint::blocked_hint;
use super::process::{Environment, Event};

/// What a sandboxed command may do. Paths are absolute, and need not exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub network: bool,
    pub writable: Vec<PathBuf>,
    /// Inside `writable`, but read-only.
    pub protected: Vec<PathBuf>,
    pub unreadable: Vec<PathBuf>,
    /// Exceptions inside `unreadable`.
    pub readable: Vec<PathBuf>,
}

/// Whether anything can confine commands here.
pub fn available() -> bool {
    false
}

/// The sandbox is set up between fork and exec, so there is no helper process.
pub fn helper_main() -> Option<ExitCode> {
    None
}

pub(super) struct Sandbox;

impl Sandbox {
    pub fn new(_: Environment, _: PathBuf) -> Self {
        Self
    }

    pub async fn run(
        &self,
        _: Command,
        _: Vec<u8>,
        _: Policy,
        _: CancellationToken,
    ) -> Result<Receiver<Event>> {
        anyhow::bail!("there is no sandbox on this machine; ask with unsandboxed: true")
    }
}
