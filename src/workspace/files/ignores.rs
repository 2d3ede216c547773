//! Which paths the ignore files leave out of a search, here or in a sandbox, and out of undo.
//!
//! The `ignore` crate's walker could do this itself, but it waits for ever on a FIFO and does not tell
//! what it left out.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use parking_lot::RwLock;

use super::{Files, Local};
use crate::settings;

const MAX_RULE_BYTES: u64 = 1 << 20;

/// The text of an ignore file, if it is a plain file of a sane size.
fn rule_text(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    let length = Local.open(path).ok()?.take(MAX_RULE_BYTES + 1).read_to_end(&mut bytes).ok()?;
    (length as u64 <= MAX_RULE_BYTES).then(|| encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Like git, it passes over a line that it cannot read.
fn patterns_in<'a>(folder: &Path, lines: impl Iterator<Item = &'a str>) -> Gitignore {
    let mut lines = lines.peekable();
    if lines.peek().is_none() {
        return Gitignore::empty();
    }
    let mut builder = GitignoreBuilder::new(folder);
    for line in lines {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// The text of the user's own excludes file for git.
pub fn global_rules() -> String {
    gitconfig_excludes_path().and_then(|path| rule_text(&path)).unwrap_or_default()
}

/// The text of one folder's ignore files.
#[derive(Default)]
pub struct RuleFiles {
    /// Set at the top of a repository.
    pub exclude: Option<String>,
    pub gitignore: String,
    pub ignore: String,
}

impl RuleFiles {
    pub fn read(folder: &Path, global: &str) -> Self {
        let text = |path: PathBuf| rule_text(&path).unwrap_or_default();
        let exclude = folder.join(".git").exists().then(|| {
            let own = crate::settings::common_git_folder(folder).map(|git| text(git.join("info/exclude")));
            format!("{global}\n{}", own.unwrap_or_default())
        });
        Self { exclude, gitignore: text(folder.join(".gitignore")), ignore: text(folder.join(".ignore")) }
    }
}

/// The rules in force in one folder, outermost first.
#[derive(Clone, Default)]
pub struct Ignores {
    git: Vec<Arc<Gitignore>>,
    /// Those of `.ignore`, which overrule git's.
    own: Vec<Arc<Gitignore>>,
}

impl Ignores {
    /// What is in force around `root`, from the top of its `repository` down. A repository that ignores
    /// `root` has no say inside it, and neither has one that is the `home` folder.
    pub fn above(
        root: &Path,
        repository: Option<&Path>,
        home: Option<&Path>,
        mut read: impl FnMut(&Path) -> RuleFiles,
    ) -> Option<Self> {
        let top = repository.filter(|top| Some(*top) != home)?;
        let folders: Vec<_> = root.ancestors().take_while(|folder| folder.starts_with(top)).collect();
        let mut ignores = Self::default();
        for pair in folders.windows(2).rev() {
            ignores = ignores.inside(pair[1], &read(pair[1]));
            if ignores.covers(pair[0], true) {
                ignores = Self::default();
            }
        }
        Some(ignores)
    }

    /// These rules, and those of a `folder` that they reach.
    pub fn inside(&self, folder: &Path, files: &RuleFiles) -> Self {
        let mut inner = self.clone();
        if files.exclude.is_some() {
            inner.git.clear();
        }
        let layer = |rules: Gitignore| (!rules.is_empty()).then(|| Arc::new(rules));
        let git = files.exclude.iter().chain([&files.gitignore]).flat_map(|text| text.lines());
        inner.git.extend(layer(patterns_in(folder, git)));
        inner.own.extend(layer(patterns_in(folder, files.ignore.lines())));
        inner
    }

    pub fn covers(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.git.iter().chain(&self.own).rev().map(|rules| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// The rules of the folders of this machine that one walk has entered.
pub struct IgnoreTree {
    global: String,
    folders: RwLock<HashMap<OsString, Arc<Ignores>>>,
}

impl IgnoreTree {
    pub fn new(root: &Path) -> Self {
        let global = global_rules();
        let repository = root.ancestors().find(|folder| folder.join(".git").exists());
        let home = std::env::home_dir().and_then(|home| settings::real(&home).ok());
        let read = |folder: &Path| RuleFiles::read(folder, &global);
        // Outside a repository `.gitignore` still counts, but not one in a folder above, which may be anyone's.
        let outer = Ignores::above(root, repository, home.as_deref(), read).unwrap_or_else(|| {
            Ignores::default().inside(root, &RuleFiles { gitignore: global.clone(), ..RuleFiles::default() })
        });
        let top = (root.into(), Arc::new(outer.inside(root, &read(root))));
        Self { global, folders: RwLock::new([top].into()) }
    }

    /// Whether the walk takes this path in. Ask of a folder before what is in it.
    pub fn admits(&self, path: &Path, is_folder: bool) -> bool {
        let outer = path.parent().and_then(|parent| self.folders.read().get(parent.as_os_str()).cloned());
        let Some(outer) = outer else { return true };
        let is_ignored = outer.covers(path, is_folder);
        if is_folder && !is_ignored {
            let inner = outer.inside(path, &RuleFiles::read(path, &self.global));
            self.folders.write().insert(path.into(), Arc::new(inner));
        }
        !is_ignored
    }
}
