//! The last known state of every path in the project.
//!
//! On disk it is a base file, shared with later conversations, plus the drift since, which goes to
//! the journal. Together they say what a killed command started from.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::Path;

use super::frames;
use super::journal::Event;
use super::node::{Entry, Key};
use super::store::{Store, pack_name};
use crate::workspace::watch::create_private_folder;

/// Past this many changed paths, a new base is cheaper than journalling them.
const MAX_DRIFT: usize = 1_000;

pub type Listing = HashMap<OsString, Entry>;

#[derive(Default)]
pub struct Manifest {
    folders: HashMap<Key, Listing>,
    pub len: usize,
    /// `None` until saved, and again once the drift is too large.
    base: Option<String>,
    journalled: bool,
    drift: Vec<(Key, Entry)>,
}

impl Manifest {
    pub fn load(store: &Store, base: &str) -> Option<Self> {
        let folders: HashMap<Key, Listing> = frames::load(&store.folder.join(base))?;
        let len = folders.values().map(HashMap::len).sum();
        Some(Self { folders, len, base: Some(base.to_owned()), ..Self::default() })
    }

    /// The newest base of this project, whose files are then last in line for pruning.
    pub fn latest(store: &Store, project: &str) -> Self {
        let prefix = format!("{project}-");
        let bases: BTreeSet<_> = store.names().into_iter().filter(|name| name.starts_with(&prefix)).collect();
        // The newest may be torn, or still being written.
        let manifest = bases.iter().rev().find_map(|base| Self::load(store, base)).unwrap_or_default();
        manifest.files_in_use().iter().for_each(|name| store.touch(name));
        manifest
    }

    /// The names of the store's files that this relies on.
    pub fn files_in_use(&self) -> HashSet<String> {
        let entries = self.folders.values().flat_map(HashMap::values);
        let packs: HashSet<_> = entries.filter_map(|entry| Some(entry.node.blob()?.pack)).collect();
        packs.into_iter().map(pack_name).chain(self.base.clone()).collect()
    }

    pub fn listing(&self, folder: &Path) -> Option<&Listing> {
        self.folders.get(folder.as_os_str())
    }

    pub fn get(&self, path: &Path) -> Option<&Entry> {
        self.listing(path.parent()?)?.get(path.file_name()?)
    }

    /// Returns what was there. The children of a folder must be removed before it is.
    pub fn put(&mut self, path: &Path, entry: Entry) -> Entry {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Entry::default() };
        if self.drift.len() >= MAX_DRIFT {
            self.outgrow_base();
        }
        if self.base.is_some() {
            self.drift.push((path.into(), entry.clone()));
        }
        let (is_folder, is_absent) = (entry.node.is_folder(), entry.node.is_absent());
        let old = if is_absent {
            self.folders.get_mut(folder.as_os_str()).and_then(|listing| listing.remove(name))
        } else if let Some(listing) = self.folders.get_mut(folder.as_os_str()) {
            listing.insert(name.to_owned(), entry)
        } else {
            self.folders.insert(folder.into(), Listing::from([(name.to_owned(), entry)]));
            None
        };
        if !is_folder && old.as_ref().is_some_and(|old| old.node.is_folder()) {
            self.folders.remove(path.as_os_str());
        }
        self.len = self.len + usize::from(!is_absent) - usize::from(old.is_some());
        old.unwrap_or_default()
    }

    /// Makes the next comparison read again the entries that are `stale`. Returns whether any is.
    pub fn unsettle(&mut self, mut stale: impl FnMut(&Entry) -> bool) -> bool {
        let mut any = false;
        for entry in self.folders.values_mut().flat_map(HashMap::values_mut).filter(|entry| stale(entry)) {
            entry.settled = false;
            any = true;
        }
        any
    }

    /// Notices that the base is not among the store's `names`.
    pub fn check_base(&mut self, names: &HashSet<String>) {
        if self.base.as_ref().is_some_and(|base| !names.contains(base)) {
            self.outgrow_base();
        }
    }

    fn outgrow_base(&mut self) {
        (self.base, self.journalled, self.drift) = (None, false, Vec::new());
    }

    /// What the journal needs in order to rebuild this.
    pub fn save(&mut self, store: &Store, project: &str) -> io::Result<Vec<Event>> {
        if self.base.is_none() {
            let base = format!("{project}-{:016x}.manifest", super::node::now());
            create_private_folder(&store.folder)?;
            frames::save(&store.folder.join(&base), &self.folders)?;
            self.base = Some(base);
        }
        let announce = !std::mem::replace(&mut self.journalled, true);
        let base = self.base.clone().filter(|_| announce).map(Event::Base);
        Ok(base
            .into_iter()
            .chain(self.drift.drain(..).map(|(path, entry)| Event::Drift(path, entry)))
            .collect())
    }
}
