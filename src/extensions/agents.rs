//! Named agents: each is a folder with its own instructions, memory and skills.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::settings::{Dirs, Settings};

/// The agent in use when none is named. dcode calls it the same, so its files apply.
pub const DEFAULT: &str = "agent";

/// The agent in use.
pub fn current(settings: &Settings) -> Result<&str> {
    checked(settings.agent.as_deref().unwrap_or(DEFAULT))
}

/// The name of an agent or skill, if it can only ever mean one folder.
pub fn checked(name: &str) -> Result<&str> {
    let fits = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | ' ');
    ensure!(
        name.starts_with(char::is_alphanumeric) && name.chars().all(fits) && name.chars().count() <= 64,
        "`{name}` cannot be a name; use up to 64 letters, digits, - and _"
    );
    Ok(name)
}

/// Ours and dcode's, sorted, with the default always among them.
pub fn list(dirs: &Dirs) -> Vec<String> {
    let holds_agent = |folder: &Path| {
        ["AGENTS.md", "memory", "memories", "skills", "agents"].iter().any(|part| folder.join(part).exists())
    };
    let entries =
        [dirs.store.join("agents"), dirs.deepagents.clone()].into_iter().flat_map(std::fs::read_dir);
    let names = entries.flatten().flatten().filter(|entry| holds_agent(&entry.path()));
    let names =
        names.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| checked(name).is_ok());
    names.chain([DEFAULT.to_owned()]).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The folders of the agent in use: ours, then dcode's. They may not exist.
pub fn folders(settings: &Settings) -> Vec<PathBuf> {
    let dirs = &settings.dirs;
    current(settings).map_or(Vec::new(), |name| vec![own_folder(dirs, name), dcode_folder(dirs, name)])
}

pub fn own_folder(dirs: &Dirs, name: &str) -> PathBuf {
    dirs.store.join("agents").join(name)
}

/// Only ever read.
pub fn dcode_folder(dirs: &Dirs, name: &str) -> PathBuf {
    dirs.deepagents.join(name)
}
