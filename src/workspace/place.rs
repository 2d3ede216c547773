//! Where an agent works.

use std::path::{Component, Path, PathBuf};

use crate::settings::{typed_path, with_slashes};

#[derive(Clone, Debug)]
pub struct Place {
    /// The project, or a private copy of it.
    pub root: PathBuf,
    /// What relative paths start from.
    pub cwd: PathBuf,
    pub home: PathBuf,
    /// This conversation's folder for output too large to send. It may not exist yet.
    pub spill: PathBuf,
}

impl Place {
    /// An absolute path for what the model wrote. `..` stays, since only the OS knows where it leads.
    pub fn resolve(&self, written: &str) -> PathBuf {
        let joined = typed_path(&self.home, &self.cwd, written);
        joined.components().filter(|part| *part != Component::CurDir).collect()
    }

    /// The short form for people and the model: relative, if under the working directory.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.cwd) {
            Ok(relative) if relative.as_os_str().is_empty() => ".".to_owned(),
            relative => with_slashes(relative.unwrap_or(path)),
        }
    }
}
