//! The little that judging asks of the machine on which a call would run.

use std::ffi::OsString;
use std::fmt;
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: u32 = 40;

pub trait Disk: Send + Sync {
    /// The target, if `path` is a symlink.
    fn link(&self, path: &Path) -> Option<PathBuf>;
    /// Follows symlinks, as does `is_dir`.
    fn exists(&self, path: &Path) -> bool;
    fn is_dir(&self, path: &Path) -> bool;
    fn names(&self, folder: &Path) -> Vec<OsString>;
    /// Each folder on the way to `path` is about to be asked for.
    fn look_ahead(&self, _path: &Path) {}
}

/// This machine.
pub struct Local;

impl Disk for Local {
    fn link(&self, path: &Path) -> Option<PathBuf> {
        path.read_link().ok()
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn is_dir(&self, path: &Path) -> bool {
        path.is_dir()
    }

    fn names(&self, folder: &Path) -> Vec<OsString> {
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
    }
}

impl dyn Disk {
    /// A dangling link counts.
    pub(super) fn has_entry(&self, path: &Path) -> bool {
        self.exists(path) || self.link(path).is_some()
    }

    /// Follows symlinks as the OS would, also where the end of the path, or a link's target, does not exist yet.
    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        let (mut real, mut links) = (PathBuf::new(), 0);
        self.look_ahead(path);
        self.follow(&mut real, path, &mut links);
        real
    }

    fn follow(&self, real: &mut PathBuf, path: &Path, links: &mut u32) {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => {
                    real.pop();
                }
                Component::Prefix(_) | Component::RootDir => real.push(part),
                Component::Normal(name) => {
                    real.push(name);
                    // What `/proc` links to depends on who asks, and it will not be us.
                    if *links < MAX_LINKS
                        && !real.starts_with("/proc")
                        && let Some(target) = self.link(real)
                    {
                        *links += 1;
                        real.pop();
                        self.follow(real, &target, links);
                    }
                }
            }
        }
    }
}

impl fmt::Debug for dyn Disk {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Disk")
    }
}
