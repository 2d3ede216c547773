//! Finds the files that a deny rule with wildcards covers, since a sandbox knows only paths.
//!
//! It is asked for every command, so a folder is listed again only if it has changed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;

use super::Rules;
use super::rule::{PathPattern, Target};
use crate::settings::is_tool_folder;
use crate::workspace::parallel::map_in_parallel;
use crate::workspace::watch::{Stamp, nanos};

/// For each rule, shallow paths first.
const MAX_ENTRIES: usize = 500_000;
/// In all. Each takes a descriptor while the sandbox starts.
const MAX_MATCHES: usize = 500;

#[derive(Default)]
pub struct Denied {
    pub reading: Vec<PathBuf>,
    pub editing: Vec<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Listings(Mutex<Known>);

#[derive(Debug, Default)]
struct Known {
    /// What the listings depend on: the workspace's folders, and the rules as they are written.
    of: (Vec<PathBuf>, Vec<String>),
    folders: HashMap<OsString, Listing>,
}

#[derive(Debug)]
struct Listing {
    /// `None` while a further change could leave the stamp as it is.
    stamp: Option<Stamp>,
    entries: usize,
    /// For each rule.
    matches: Vec<Vec<PathBuf>>,
    folders: Vec<PathBuf>,
}

/// Installed packages are left out: programs need their files, such as a `cacert.pem`.
pub fn denied(rules: &Rules) -> Denied {
    let (mut patterns, mut texts) = (Vec::new(), Vec::new());
    for rule in rules.deny.iter().filter(|_| rules.sandbox) {
        if let Target::Read(Some(pattern)) | Target::Edit(Some(pattern)) = &rule.target {
            patterns.push((pattern, matches!(rule.target, Target::Edit(_))));
            texts.push(rule.text.clone());
        }
    }
    let (known, of) = (&mut *rules.listings.0.lock(), (rules.workspaces().cloned().collect(), texts));
    if known.of != of {
        *known = Known { of, folders: HashMap::new() };
    }
    let mut earlier = std::mem::take(&mut known.folders);
    let (mut denied, mut room) = (Denied::default(), MAX_MATCHES);
    for (index, (pattern, is_for_edits)) in patterns.iter().enumerate() {
        let (mut level, mut entries) = (pattern.search(rules), 0);
        while !level.is_empty() && entries < MAX_ENTRIES {
            let new = level
                .iter()
                .map(|(folder, _)| folder)
                .filter(|it| !known.folders.contains_key(it.as_os_str()));
            let new = Vec::from_iter(new);
            let look = |folder: &&PathBuf| {
                let stamp = folder.metadata().ok().map(|it| Stamp::of(&it));
                let holds =
                    earlier.get(folder.as_os_str()).is_some_and(|it| it.stamp.is_some() && it.stamp == stamp);
                (!holds).then(|| Listing::of(folder, stamp, &patterns, rules))
            };
            for (folder, fresh) in new.iter().zip(map_in_parallel(&new, look)) {
                let listing = fresh.or_else(|| earlier.remove(folder.as_os_str()));
                known.folders.extend(listing.map(|listing| (folder.into(), listing)));
            }
            for (folder, depth) in std::mem::take(&mut level) {
                let Some(listing) = known.folders.get(folder.as_os_str()) else { continue };
                let matches = &listing.matches[index];
                let found = if *is_for_edits { &mut denied.editing } else { &mut denied.reading };
                found.extend(matches.iter().take(room).cloned());
                (room, entries) = (room.saturating_sub(matches.len()), entries + listing.entries);
                let inner =
                    listing.folders.iter().filter(|it| depth > 1 && matches.binary_search(it).is_err());
                level.extend(inner.map(|inner| (inner.clone(), depth - 1)));
            }
        }
    }
    denied
}

impl Listing {
    /// `stamp` was taken just now.
    fn of(folder: &Path, stamp: Option<Stamp>, patterns: &[(&PathPattern, bool)], rules: &Rules) -> Self {
        let stamp = stamp.filter(|stamp| stamp.is_settled(nanos(SystemTime::now())));
        let mut listing =
            Self { stamp, entries: 0, matches: vec![Vec::new(); patterns.len()], folders: Vec::new() };
        for entry in folder.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES) {
            let path = entry.path();
            for ((pattern, _), matches) in patterns.iter().zip(&mut listing.matches) {
                matches.extend(pattern.matches(&path, rules, true).then(|| path.clone()));
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_tool_folder(&entry.file_name()) {
                listing.folders.push(path);
            }
            listing.entries += 1;
        }
        listing.matches.iter_mut().for_each(|matches| matches.sort_unstable());
        listing
    }
}
