//! The packages that came with a private copy. They are too many to list, so their folder stands for them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::ignores::holds_packages;
use super::journal::{Journal, Record};
use super::recorder::Recorder;
use crate::protocol::{FilePreview, Step};

/// Of the call that brings them.
pub const LABEL: &str = "installed packages";

pub fn is_package(journal: &Journal, record: &Record) -> bool {
    journal.labels.get(record.call as usize).is_some_and(|label| label == LABEL)
}

/// The folder of each installed path, both as they are shown.
pub struct Packages(HashMap<PathBuf, PathBuf>);

impl Packages {
    pub fn of(Recorder { project, journal, .. }: &Recorder) -> Self {
        let entry = |record: &Record| {
            let path = Path::new(&record.edit.path);
            let folder = path.ancestors().filter(|above| holds_packages(above)).last()?;
            Some((project.shown(path), project.shown(folder)))
        };
        Self(journal.all_records().filter(|record| is_package(journal, record)).filter_map(entry).collect())
    }

    pub fn folder(&self, path: &Path) -> Option<&PathBuf> {
        self.0.get(path)
    }

    /// Their folders come last. A file in doubt keeps its own row.
    pub fn fold_preview(&self, files: Vec<FilePreview>) -> Vec<FilePreview> {
        let (mut rows, mut folders) = (Vec::new(), Vec::<FilePreview>::new());
        for file in files {
            match self.folder(&file.path).filter(|_| file.doubt.is_none()) {
                None => rows.push(file),
                Some(folder) if folders.iter().any(|row| row.path == *folder) => {}
                Some(folder) => {
                    let step = if file.path == *folder { file.step } else { Step::Revert };
                    folders.push(FilePreview { path: folder.clone(), step, diff: None, ..file });
                }
            }
        }
        rows.extend(folders);
        rows
    }

    pub fn fold_paths(&self, paths: Vec<PathBuf>) -> Vec<PathBuf> {
        let folders: BTreeSet<_> = paths.iter().filter_map(|path| self.folder(path).cloned()).collect();
        paths.into_iter().filter(|path| self.folder(path).is_none()).chain(folders).collect()
    }
}
