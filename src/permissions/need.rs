//! Weighs an effect: its scope, how much consent it takes, and the reason that a person reads.

use std::path::{Path, PathBuf};

use super::Rules;
use super::effect::{Depth, Effect};
use super::places::{RUN_LATER_IN_HOME, has_secret_name, runs_later};

/// Deep Code's scopes.
pub const SCOPES: [&str; 12] = [
    "read-in-cwd",
    "read-in-tmp",
    "read-out-cwd",
    "write-in-cwd",
    "write-in-tmp",
    "write-out-cwd",
    "delete-in-cwd",
    "delete-out-cwd",
    "query-git-log",
    "mutate-git-log",
    "network",
    "mcp",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// Runs in every mode.
    Free,
    /// Runs where edits are accepted.
    Edit,
    /// Left to the rules, the sandbox or whoever is asked.
    Open,
    /// The same, but the sandbox is no answer: it lets the workspace's only copy of something go.
    Loss,
    /// Takes a person, or a rule that names the file.
    Guarded,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone {
    /// This conversation's own files, skills and memory.
    Granted,
    Workspace,
    Temp,
    Outside,
}

#[derive(Debug)]
pub struct Need<'a> {
    pub effect: &'a Effect,
    pub scope: Option<&'static str>,
    pub weight: Weight,
    pub reason: String,
    /// The path as it was written, and where it leads.
    pub path: Option<(&'a Path, PathBuf)>,
    pub undoable: bool,
}

impl<'a> Need<'a> {
    pub fn of(effect: &'a Effect, rules: &Rules) -> Self {
        let plain = |scope, weight, reason: &str, undoable| Self {
            effect,
            scope,
            weight,
            reason: reason.to_owned(),
            path: None,
            undoable,
        };
        match effect {
            Effect::Read(depth, Some(path)) => Self::read(effect, *depth, path, rules),
            Effect::Write(Some(path)) | Effect::Delete(Some(path)) => Self::change(effect, path, rules),
            Effect::Read(_, None) => {
                plain(None, Weight::Open, "reads files that are named only when it runs", true)
            }
            Effect::Write(None) => {
                plain(None, Weight::Open, "writes files that are named only when it runs", true)
            }
            Effect::Delete(None) => {
                plain(None, Weight::Open, "deletes files that are named only when it runs", true)
            }
            // Only a sandbox keeps a link among them from leading to a credential.
            Effect::ReadListed if !rules.sandbox => {
                plain(None, Weight::Open, "reads listed files, which may be links to anywhere", true)
            }
            Effect::ReadListed => plain(Some("read-in-cwd"), Weight::Free, "reads the listed files", true),
            Effect::QueryGit => plain(Some("query-git-log"), Weight::Free, "reads git's history", true),
            Effect::MutateGit => {
                plain(Some("mutate-git-log"), Weight::Open, "changes git's history or index", false)
            }
            Effect::Network(_) => plain(Some("network"), Weight::Open, "uses the network", false),
            Effect::External => plain(Some("mcp"), Weight::Open, "calls an external tool", false),
            Effect::Runs(reason) | Effect::Hidden(reason) => plain(None, Weight::Open, reason, true),
            Effect::Grave(reason) => plain(None, Weight::Guarded, reason, false),
        }
    }

    fn read(effect: &'a Effect, depth: Depth, path: &'a Path, rules: &Rules) -> Self {
        let real = rules.disk().resolve(path);
        let zone = rules.zone(&real, false);
        let shown = rules.show(&real);
        let (scope, weight, reason) = match zone {
            Zone::Granted => (None, Weight::Free, format!("reads {shown}")),
            Zone::Workspace => (Some("read-in-cwd"), Weight::Free, format!("reads {shown}")),
            Zone::Temp => (Some("read-in-tmp"), Weight::Edit, format!("reads {shown}, in the temp folder")),
            Zone::Outside => {
                (Some("read-out-cwd"), Weight::Open, format!("reads {shown}, outside the workspace"))
            }
        };
        let holds_credentials = || {
            rules.places.home.starts_with(&real)
                || real == rules.places.home.join(".config")
                || real == Path::new("/proc")
        };
        let (weight, reason) = if depth != Depth::Names
            && (rules.is_secret(&real, false) || has_secret_name(path, rules.disk()))
        {
            (Weight::Guarded, format!("reads {shown}, which holds secrets"))
        } else if depth == Depth::Tree && holds_credentials() {
            (Weight::Guarded, format!("searches {shown}, which holds credentials"))
        } else {
            (weight, reason)
        };
        Self { effect, scope, weight, reason, path: Some((path, real)), undoable: true }
    }

    fn change(effect: &'a Effect, path: &'a Path, rules: &Rules) -> Self {
        let real = rules.disk().resolve(path);
        let zone = rules.zone(&real, true);
        let deletes = matches!(effect, Effect::Delete(_));
        let (scope, weight, place) = match (zone, deletes) {
            (Zone::Granted, false) => (None, Weight::Free, ""),
            (Zone::Workspace, false) => (Some("write-in-cwd"), Weight::Edit, ""),
            (Zone::Workspace, true) => (Some("delete-in-cwd"), Weight::Edit, ""),
            (Zone::Temp, false) => (Some("write-in-tmp"), Weight::Edit, ", in the temp folder"),
            (Zone::Outside, false) => (Some("write-out-cwd"), Weight::Open, ", outside the workspace"),
            (_, true) => (Some("delete-out-cwd"), Weight::Open, ", outside the workspace"),
        };
        let guard = if deletes && rules.workspaces().any(|folder| folder.starts_with(&real)) {
            Some(", and with it the whole workspace")
        } else if rules.is_secret(&real, true) || has_secret_name(path, rules.disk()) {
            Some(", which holds secrets")
        } else if zone != Zone::Granted && (rules.is_protected(&real) || rules.is_protected(path)) {
            Some(", which can make code run later")
        } else {
            None
        };
        let verb = if deletes { "deletes" } else { "writes" };
        Self {
            effect,
            scope,
            weight: if guard.is_some() { Weight::Guarded } else { weight },
            reason: format!("{verb} {}{}", rules.show(&real), guard.unwrap_or(place)),
            // Undo covers a named file anywhere, but a folder only in the project.
            undoable: !real.iter().any(|name| name == ".git")
                && (real.starts_with(&rules.root)
                    || rules.disk().is_file(&real)
                    || !rules.disk().exists(&real)),
            path: Some((path, real)),
        }
    }

    pub fn real(&self) -> Option<&Path> {
        self.path.as_ref().map(|(_, real)| &**real)
    }

    /// Whether it falls in the scope or, where its path is not known, could.
    pub fn may_be_in(&self, scope: &str) -> bool {
        match self.effect {
            Effect::Read(_, None) => scope.starts_with("read-"),
            Effect::Write(None) => scope.starts_with("write-"),
            Effect::Delete(None) => scope.starts_with("delete-"),
            _ => self.scope == Some(scope),
        }
    }
}

impl Rules {
    pub(super) fn workspaces(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.root).chain(&self.places.added)
    }

    pub(super) fn zone(&self, real: &Path, changing: bool) -> Zone {
        let within = |folder: &PathBuf| real.starts_with(folder);
        // A project could ship its skill folder as a link to anywhere, so only the user's own links count.
        let granted = |folder: &PathBuf| {
            within(folder)
                || (!folder.starts_with(&self.root)
                    && !within(&self.root)
                    && within(&self.disk().resolve(folder)))
        };
        let is_granted = if changing {
            real.extension().is_some_and(|it| it == "md") && self.writable.iter().any(granted)
        } else {
            self.readable.iter().chain(&self.writable).any(granted)
        };
        if is_granted {
            Zone::Granted
        } else if self.workspaces().any(within) {
            Zone::Workspace
        } else if self.places.temp.iter().any(|temp| within(temp) && !self.is_home_within(temp, real)) {
            Zone::Temp
        } else {
            Zone::Outside
        }
    }

    /// Containers sometimes keep the home folder under the temp folder; it is no scratch space.
    fn is_home_within(&self, temp: &Path, real: &Path) -> bool {
        let home = &self.places.home;
        real.starts_with(home) && home != temp && home.starts_with(temp)
    }

    pub(super) fn is_secret(&self, real: &Path, changing: bool) -> bool {
        let [config, deepagents] = &self.places.ours;
        let is_ours = || {
            self.is_in(real, config)
                || (real.starts_with(deepagents) && real.starts_with(deepagents.join(".state")))
        };
        has_secret_name(real, self.disk())
            || self.places.is_users_credential(real)
            || (is_ours() && (real.ends_with("settings.json") || self.zone(real, changing) != Zone::Granted))
    }

    pub(super) fn is_protected(&self, path: &Path) -> bool {
        runs_later(path.strip_prefix(&self.root).unwrap_or(path), self.disk())
            || self.places.in_home(path, &RUN_LATER_IN_HOME)
            || self.places.scripts.iter().any(|script| script == path)
            || self.places.ours.iter().any(|folder| self.is_in(path, folder))
    }

    /// In one of our folders, but not in a worktree that we keep there.
    fn is_in(&self, path: &Path, ours: &Path) -> bool {
        path.starts_with(ours) && !(self.root.starts_with(ours) && path.starts_with(&self.root))
    }

    pub(super) fn show(&self, real: &Path) -> String {
        match (real.strip_prefix(&self.root), real.strip_prefix(&self.places.home)) {
            (Ok(inside), _) if inside.as_os_str().is_empty() => ".".to_owned(),
            (Ok(inside), _) => inside.display().to_string(),
            (_, Ok(inside)) => Path::new("~").join(inside).display().to_string(),
            _ => real.display().to_string(),
        }
    }
}
