//! Which paths the project's ignore files leave out, with or without git, and which of them tools made.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::settings::{is_build_product, is_generated_name, is_tool_folder};
use crate::workspace::files::{Ignores, RuleFiles, global_rules};
use crate::workspace::git::Tracked;

/// Left out unless an ignore file says otherwise: they are large and can be made again.
const ALWAYS_IGNORED: &str = "node_modules/\n.venv/\n__pycache__/\n";

/// Of the folders that tools fill, these hold what was installed.
const PACKAGES: [&str; 6] = ["node_modules", ".venv", "venv", "vendor", "Pods", "deps"];

/// Paths are absolute, and under `root`.
#[derive(Default)]
pub struct IgnoreCache {
    folders: HashMap<PathBuf, Ignores>,
    global: Option<String>,
    generated: HashSet<PathBuf>,
    /// Folders on the way to which no name is a tool's. Most writes are in one.
    plain: HashSet<OsString>,
    /// By repository.
    pub tracked: HashMap<PathBuf, Tracked>,
}

impl IgnoreCache {
    pub fn forget(&mut self, folder: &Path) {
        if self.folders.contains_key(folder) {
            self.folders.retain(|known, _| !known.starts_with(folder));
        }
    }

    pub fn inside(&mut self, root: &Path, folder: &Path) -> Ignores {
        if let Some(known) = self.folders.get(folder) {
            return known.clone();
        }
        let outer = folder.parent().filter(|_| folder != root).map(|parent| self.inside(root, parent));
        let global = self.global.get_or_insert_with(|| format!("{ALWAYS_IGNORED}{}", global_rules()));
        let mut files = RuleFiles { ignore: String::new(), ..RuleFiles::read(folder, global) };
        files.exclude = files.exclude.or_else(|| outer.is_none().then(|| global.clone()));
        let rules = outer.unwrap_or_default().inside(folder, &files);
        self.folders.entry(folder.to_owned()).or_insert(rules).clone()
    }

    /// Whether git tracks the path, or something in it.
    pub fn is_tracked(&mut self, path: &Path) -> bool {
        path.ancestors().skip(1).find(|above| above.join(".git").exists()).is_some_and(|repository| {
            let tracked = self.tracked.entry(repository.to_owned());
            let name = path.strip_prefix(repository).unwrap_or(path);
            tracked.or_insert_with(|| Tracked::read(repository)).holds(name)
        })
    }

    /// Whether the rules match the path or a folder above it.
    pub fn is_ignored(&mut self, root: &Path, path: &Path, is_folder: bool) -> bool {
        path.ancestors().take_while(|above| *above != root).any(|above| {
            self.inside(root, above.parent().unwrap_or(root)).covers(above, is_folder || above != path)
        })
    }

    /// The outermost path at or above `path` that a tool made: its name or its folder's says so, it is
    /// ignored or tagged as a cache, and git tracks nothing in it.
    pub fn generated<'a>(&mut self, root: &Path, path: &'a Path) -> Option<&'a Path> {
        let folder = path.parent()?;
        let is_plain = self.plain.contains(folder.as_os_str())
            || !folder.strip_prefix(root).ok()?.iter().any(is_generated_name)
                && self.plain.insert(folder.into());
        if is_plain && !is_generated_name(path.file_name()?) {
            return None;
        }
        let inside: Vec<_> = path.ancestors().take(path.strip_prefix(root).ok()?.iter().count()).collect();
        if let Some(known) = inside.iter().rev().find(|above| self.generated.contains(**above)) {
            return Some(known);
        }
        let mut named = inside.iter().rev().filter(|above| above.file_name().is_some_and(is_generated_name));
        let top = *named.find(|above| {
            let rules = self.inside(root, above.parent().unwrap_or(root));
            rules.covers(above, **above != path || path.is_dir()) || is_cache(above)
        })?;
        let found =
            inside.into_iter().rev().find(|above| above.starts_with(top) && !self.is_tracked(above))?;
        self.generated.insert(found.to_owned());
        Some(found)
    }
}

/// Whether a person may have put this file among what tools make, as with `run.log` or `build/notes.txt`.
pub fn may_be_own_work(root: &Path, file: &Path) -> bool {
    let mut folders = file.ancestors().skip(1).take_while(|above| *above != root);
    !file.file_name().is_some_and(is_build_product)
        && !folders.any(|above| above.file_name().is_some_and(is_tool_folder) || is_cache(above))
}

pub fn is_cache(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").exists()
}

pub fn holds_packages(folder: &Path) -> bool {
    PACKAGES.iter().any(|name| folder.ends_with(name))
}
