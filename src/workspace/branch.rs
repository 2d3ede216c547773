//! Git's state, read from its files, since starting git would double the time to launch.

use std::path::Path;

use crate::settings::{git_folder, read_text};

const OPERATIONS: [(&str, &str); 6] = [
    ("rebase-merge", "a rebase is in progress"),
    ("rebase-apply", "a rebase or am is in progress"),
    ("MERGE_HEAD", "a merge is in progress"),
    ("CHERRY_PICK_HEAD", "a cherry-pick is in progress"),
    ("REVERT_HEAD", "a revert is in progress"),
    ("BISECT_LOG", "a bisect is in progress"),
];

pub fn branch(project: &Path) -> Option<String> {
    let head = read_text(&git_folder(project)?.join("HEAD")).ok()?;
    // A repository that keeps its references in a reftable has only this stand-in there.
    let name = head.strip_prefix("ref: refs/heads/")?.lines().next().filter(|name| *name != ".invalid")?;
    Some(name.chars().take(100).collect())
}

/// What is unusual in the repository, for the model.
pub fn git_operation(project: &Path) -> Option<&'static str> {
    let git = git_folder(project)?;
    let is_detached = !read_text(&git.join("HEAD")).ok()?.starts_with("ref:");
    let running = OPERATIONS.into_iter().find(|(file, _)| git.join(file).exists());
    running.map(|(_, words)| words).or(is_detached.then_some("HEAD is detached"))
}
