//! Where one project's files and their copies are.

use std::path::{Path, PathBuf};

use super::node::Key;
use super::store::{CAP_BYTES, Store};
use crate::settings;
use crate::workspace::copy;
use crate::workspace::git::Repository;

#[derive(Clone, Copy)]
pub struct Limits {
    pub file_bytes: u64,
    /// Copied in one comparison, smallest files first.
    pub copied_bytes: u64,
    pub paths_in_repository: usize,
    pub paths_elsewhere: usize,
    /// Up to this much is copied even if git has it, so that it does not depend on `.git`.
    pub own_files: usize,
    pub own_bytes: u64,
    /// Copied for one call before its writes, and as much again after them.
    pub written_bytes: u64,
    pub use_watcher: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            file_bytes: 16 << 20,
            copied_bytes: 256 << 20,
            paths_in_repository: 500_000,
            paths_elsewhere: 50_000,
            own_files: 5_000,
            own_bytes: 64 << 20,
            written_bytes: 400 << 20,
            use_watcher: true,
        }
    }
}

#[derive(Default)]
pub struct Project {
    /// With links resolved.
    pub root: PathBuf,
    /// As the caller spells it.
    pub shown_root: PathBuf,
    /// Names this project's files in the store.
    pub name: String,
    /// All that undo keeps outside conversations.
    pub folder: PathBuf,
    pub store: Store,
    /// The program's own data, if it lies inside the project.
    pub own_data: Option<PathBuf>,
    /// False for a home folder and above, which are too large and too busy to compare.
    pub is_coverable: bool,
    pub limits: Limits,
}

pub fn undo_folder(store: &Path) -> PathBuf {
    store.join("undo")
}

/// A private copy is a project of its own, even at the same path.
pub fn project_name(root: &Path) -> String {
    let root = copy::at(root).map_or_else(|| root.to_owned(), |copy| copy.folder);
    blake3::hash(root.as_os_str().as_encoded_bytes()).to_hex()[..32].to_owned()
}

fn real(path: &Path) -> PathBuf {
    settings::real(path).unwrap_or_else(|_| path.to_owned())
}

impl Project {
    pub fn new(store: &Path, shown_root: &Path) -> Self {
        let root = real(shown_root);
        let folder = undo_folder(store);
        Self {
            shown_root: shown_root.to_owned(),
            name: project_name(shown_root),
            store: Store::new(folder.join("copies"), CAP_BYTES, &project_name(shown_root)),
            folder,
            own_data: real(store).strip_prefix(&root).ok().map(Path::to_owned),
            is_coverable: Self::can_cover(&root),
            limits: Limits::default(),
            root,
        }
    }

    pub fn can_cover(root: &Path) -> bool {
        root.parent().is_some() && !std::env::home_dir().is_some_and(|home| real(&home).starts_with(root))
    }

    /// Whether a path inside the project counts although no call names it.
    pub fn covers(&self, key: &Path) -> bool {
        let is_own = self.own_data.as_ref().is_some_and(|own| key.starts_with(own));
        self.is_coverable && !is_own && !key.as_os_str().is_empty()
    }

    pub fn key(&self, real: &Path) -> Key {
        real.strip_prefix(&self.root).unwrap_or(real).into()
    }

    pub fn shown(&self, key: impl AsRef<Path>) -> PathBuf {
        self.shown_root.join(key)
    }

    pub fn repository(&self) -> Option<Repository> {
        Repository::at(&self.shown_root, &self.folder)
    }
}
