//! Starts the user's `notify` script, with Deep Code's variables. It outlives us.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result};

use super::text::{clip, typed_path};
use crate::settings::Settings;
use crate::workspace::process::{self, Environment};

/// Under every system's limit for one variable, past which the script would not start at all.
const MAX_CHARACTERS: usize = 32_000;

#[derive(Clone, Debug, Default)]
pub struct Notification {
    pub status: Status,
    /// Of this turn.
    pub duration: Duration,
    /// The last reply, or the question that waits.
    pub body: String,
    pub title: String,
    pub session_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Completed,
    /// With the reason.
    Failed(String),
    WaitingForUser,
    AskPermission,
}

/// Does nothing unless `notify` is set. An error means that the script could not start.
pub fn send(settings: &Settings, notification: Notification) -> Result<()> {
    let Some(typed) = settings.notify.as_deref().map(str::trim).filter(|typed| !typed.is_empty()) else {
        return Ok(());
    };
    let dirs = &settings.dirs;
    // A bare name is looked up on PATH.
    let bare = !typed.contains(std::path::is_separator);
    let script = if bare { typed.into() } else { typed_path(&dirs.home, &dirs.cwd, typed) };
    let (status, reason) = match &notification.status {
        Status::Completed => ("completed", ""),
        Status::Failed(reason) => ("failed", reason.as_str()),
        Status::WaitingForUser => ("waiting_for_user", ""),
        Status::AskPermission => ("ask_permission", ""),
    };
    let start = |mut command: tokio::process::Command| {
        for (name, value) in [
            ("DURATION", notification.duration.as_secs().to_string().as_str()),
            ("STATUS", status),
            ("FAIL_REASON", reason),
            ("BODY", &notification.body),
            ("TITLE", &notification.title),
            ("SESSION_ID", &notification.session_id),
        ] {
            match value {
                "" => command.env_remove(name),
                value => command.env(name, clip(value, MAX_CHARACTERS).replace('\0', "")),
            };
        }
        command.current_dir(&dirs.cwd);
        process::spawn_detached(command)
    };
    let environment = Environment::new(settings);
    start(process::command(&script, &environment))
        .or_else(|error| {
            if error.kind() == ErrorKind::NotFound {
                return Err(error);
            }
            // It is not executable, or has no `#!` line.
            let mut shell = process::command("sh", &environment);
            shell.arg(&script);
            start(shell)
        })
        .with_context(|| format!("cannot start the notify script {}", script.display()))
}
