//! Weighs an effect: its scope, how much consent it takes, and the reason that a person reads.

use std::path::{Path, PathBuf};

use super::effect::{Depth, Effect};
use super::places::{has_secret_name, runs_later};
use super::{Rules, git_config};
use crate::protocol::{Text, text};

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
    pub reason: Text,
    /// The path as it was written, and where it leads.
    pub path: Option<(&'a Path, PathBuf)>,
    pub undoable: bool,
}

impl<'a> Need<'a> {
    pub fn of(effect: &'a Effect, rules: &Rules) -> Self {
        let plain =
            |scope, weight, reason, undoable| Self { effect, scope, weight, reason, path: None, undoable };
        match effect {
            Effect::Read(depth, Some(path)) => Self::read(effect, *depth, path, rules),
            Effect::Write(Some(path)) | Effect::Delete(Some(path)) => Self::change(effect, path, rules),
            Effect::Read(_, None) => plain(
                None,
                Weight::Open,
                text!("reads files that are named only when it runs", "读取运行时才能确定的文件"),
                true,
            ),
            Effect::Write(None) => plain(
                None,
                Weight::Open,
                text!("writes files that are named only when it runs", "写入运行时才能确定的文件"),
                true,
            ),
            Effect::Delete(None) => plain(
                None,
                Weight::Open,
                text!("deletes files that are named only when it runs", "删除运行时才能确定的文件"),
                true,
            ),
            // Only a sandbox keeps a link among them from leading to a credential.
            Effect::ReadListed if !rules.sandbox => plain(
                None,
                Weight::Open,
                text!(
                    "reads listed files, which may be links to anywhere",
                    "读取列出的文件，它们可能链接到任何位置"
                ),
                true,
            ),
            Effect::ReadListed => plain(
                Some("read-in-cwd"),
                Weight::Free,
                text!("reads the listed files", "读取列出的文件"),
                true,
            ),
            Effect::QueryGit => plain(
                Some("query-git-log"),
                Weight::Free,
                text!("reads git's history", "读取 git 历史"),
                true,
            ),
            Effect::MutateGit => plain(
                Some("mutate-git-log"),
                Weight::Open,
                text!("changes git's history or index", "修改 git 历史或暂存区"),
                false,
            ),
            Effect::Discards(reason) => plain(Some("mutate-git-log"), Weight::Loss, reason.clone(), false),
            Effect::Network(_) => {
                plain(Some("network"), Weight::Open, text!("uses the network", "访问网络"), false)
            }
            Effect::External => {
                plain(Some("mcp"), Weight::Open, text!("calls an external tool", "调用外部工具"), false)
            }
            Effect::Runs(reason) | Effect::Hidden(reason) => plain(None, Weight::Open, reason.clone(), true),
            Effect::Dangerous(reason) => plain(None, Weight::Guarded, reason.clone(), false),
        }
    }

    fn read(effect: &'a Effect, depth: Depth, path: &'a Path, rules: &Rules) -> Self {
        let real = rules.disk().resolve(path);
        let zone = rules.zone(&real, false);
        let shown = rules.show(&real);
        let (scope, weight, reason) = match zone {
            Zone::Granted => (None, Weight::Free, text!("reads {shown}", "读取 {shown}")),
            Zone::Workspace => (Some("read-in-cwd"), Weight::Free, text!("reads {shown}", "读取 {shown}")),
            Zone::Temp => (
                Some("read-in-tmp"),
                Weight::Edit,
                text!("reads {shown}, in the temp folder", "读取临时目录中的 {shown}"),
            ),
            Zone::Outside => (
                Some("read-out-cwd"),
                Weight::Open,
                text!("reads {shown}, outside the workspace", "读取工作区之外的 {shown}"),
            ),
        };
        let holds_credentials = || {
            rules.places.home.starts_with(&real)
                || real == rules.places.home.join(".config")
                || real == Path::new("/proc")
        };
        let (weight, reason) = if depth != Depth::Names
            && (rules.is_secret(&real, false) || has_secret_name(path, rules.disk()))
        {
            (Weight::Guarded, text!("reads {shown}, which holds secrets", "读取含有机密的 {shown}"))
        } else if depth == Depth::Tree && holds_credentials() {
            (Weight::Guarded, text!("searches {shown}, which holds credentials", "搜索含有凭据的 {shown}"))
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
            (Zone::Granted, false) => (None, Weight::Free, Text::default()),
            (Zone::Workspace, false) => (Some("write-in-cwd"), Weight::Edit, Text::default()),
            (Zone::Workspace, true) => (Some("delete-in-cwd"), Weight::Edit, Text::default()),
            (Zone::Temp, false) => {
                (Some("write-in-tmp"), Weight::Edit, text!(", in the temp folder", "，位于临时目录"))
            }
            (Zone::Outside, false) => {
                (Some("write-out-cwd"), Weight::Open, text!(", outside the workspace", "，位于工作区之外"))
            }
            (_, true) => {
                (Some("delete-out-cwd"), Weight::Open, text!(", outside the workspace", "，位于工作区之外"))
            }
        };
        let guard = if deletes && rules.workspaces().any(|folder| folder.starts_with(&real)) {
            Some(text!(", and with it the whole workspace", "，连同整个工作区"))
        } else if rules.is_secret(&real, true) || has_secret_name(path, rules.disk()) {
            Some(text!(", which holds secrets", "，其中含有机密"))
        } else if zone != Zone::Granted
            && (rules.is_protected(&real) || path != real && rules.is_protected(path))
        {
            Some(text!(", which can make code run later", "，可能使代码在之后被执行"))
        } else {
            None
        };
        let verb = if deletes { text!("deletes", "删除") } else { text!("writes", "写入") };
        Self {
            effect,
            scope,
            weight: if guard.is_some() { Weight::Guarded } else { weight },
            reason: text!("{verb} {}{}", "{verb} {}{}", rules.show(&real), guard.as_ref().unwrap_or(&place)),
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

    /// Whether plan mode refuses it. Its sandbox keeps the workspace read-only, so only what is sure to fail
    /// there is refused beforehand.
    pub fn ends_planning(&self, is_confined: bool) -> bool {
        let may_be_scratch = matches!(self.scope, None | Some("write-in-tmp" | "delete-out-cwd"));
        self.effect.is_change() && self.weight > Weight::Free && !(is_confined && may_be_scratch)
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
        if self.places.is_ordinary(real) {
            return has_secret_name(real, self.disk());
        }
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
            || self.places.runs_later_in_home(path)
            || self.places.scripts.iter().any(|script| script == path)
            || self.places.ours.iter().any(|folder| self.is_in(path, folder))
            || self
                .workspaces()
                .flat_map(|top| git_config::named_by(top, self))
                .any(|it| path.starts_with(it))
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
