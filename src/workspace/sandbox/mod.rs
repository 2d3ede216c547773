//! Confines a command with the means of the operating system.
//!
//! A `Policy` is resolved against the disk into a `Layout`, which each system then enforces in its own way.

mod caches;
pub mod git;
mod hint;
#[cfg(unix)]
mod layout;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", all(unix, test)))]
mod seatbelt;
mod serve;
mod variables;

use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::process::Command;
use tokio::sync::mpsc::Receiver;
use tokio_util::sync::CancellationToken;

pub use self::hint::{add_way_out, refusal_in};
#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(target_os = "macos")]
use self::seatbelt as system;
pub use self::serve::serve;
use super::process::{Environment, Event};

/// What a sandboxed command may do. Paths are absolute, and need not exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub network: bool,
    pub writable: Vec<PathBuf>,
    /// Inside `writable`, but read-only.
    pub protected: Vec<PathBuf>,
    /// What the user agreed to delete, with any nested repository in it.
    pub deletable: Vec<PathBuf>,
    pub unreadable: Vec<PathBuf>,
    /// Exceptions inside `unreadable`.
    pub readable: Vec<PathBuf>,
    /// Secrets among the inherited variables are withheld.
    pub hides_variables: bool,
    /// What the model is told after a refusal, if it cannot ask to leave the sandbox.
    pub advice: Option<&'static str>,
}

/// What confines commands here, in words for the user. Found on first use.
pub fn means() -> Option<&'static str> {
    system::describe()
}

pub fn available() -> bool {
    means().is_some()
}

pub(super) struct Sandbox {
    caches: caches::Caches,
}

impl Sandbox {
    pub fn new(environment: Environment, cache_folder: PathBuf) -> Self {
        Self { caches: caches::Caches::new(environment, cache_folder) }
    }

    /// Starts `command` under `policy`, or not at all.
    pub async fn run(
        &self,
        mut command: Command,
        input: Vec<u8>,
        mut policy: Policy,
        stop: CancellationToken,
    ) -> Result<Receiver<Event>> {
        let start = async {
            self.caches.provide(&mut command, &mut policy).await?;
            variables::adjust(command.as_std_mut(), &policy, &self.caches.folder);
            let workdir = command.as_std().get_current_dir().map(PathBuf::from).unwrap_or_default();
            hint::explaining(policy.clone(), workdir, system::run(command, input, policy, stop)).await
        };
        start
            .await
            .context("the sandbox could not start, so nothing ran (unsandboxed: true asks to go without)")
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod system {
    use super::*;

    pub fn describe() -> Option<&'static str> {
        None
    }

    pub async fn run(_: Command, _: Vec<u8>, _: Policy, _: CancellationToken) -> Result<Receiver<Event>> {
        anyhow::bail!("this system has none")
    }
}
