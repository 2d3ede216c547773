//! The scripts that `notify` and `webSearchTool` name.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use tokio::process::Command;

use crate::settings::{Settings, typed_path};
use crate::workspace::process::{self, Environment};

pub struct Script<'a> {
    pub path: PathBuf,
    settings: &'a Settings,
}

impl<'a> Script<'a> {
    /// A relative path starts in the working directory, else at the project's root.
    pub fn named(settings: &'a Settings, typed: &str) -> Self {
        let dirs = &settings.dirs;
        let [here, at_root] = [&dirs.cwd, &dirs.project].map(|folder| typed_path(&dirs.home, folder, typed));
        let path = match typed.contains(std::path::is_separator) {
            // It is looked up on PATH, so that no file of a project can stand in for it.
            false => typed.into(),
            true if here.is_file() || !at_root.is_file() => here,
            true => at_root,
        };
        Self { path, settings }
    }

    pub fn exists(&self) -> bool {
        if self.path.is_absolute() { self.path.is_file() } else { which::which_global(&self.path).is_ok() }
    }

    pub(super) fn command(&self) -> Command {
        let mut command = process::command(&self.path, &Environment::new(self.settings));
        command.current_dir(&self.settings.dirs.cwd);
        command
    }

    /// What to try when it did not start: `sh` runs a file that is not executable, or has no `#!` line.
    pub(super) fn through_shell(&self, failure: io::Error) -> io::Result<Command> {
        if failure.kind() == ErrorKind::NotFound {
            return Err(failure);
        }
        let mut shell = process::command("sh", &Environment::new(self.settings));
        shell.arg(&self.path).current_dir(&self.settings.dirs.cwd);
        Ok(shell)
    }
}
