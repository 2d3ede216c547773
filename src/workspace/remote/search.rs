//! `glob` and `grep` in a sandbox. It only lists and sends files: choosing and matching happen here, with
//! the local code, so the results are the same and a withheld file never leaves it.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;

use super::Remote;
use super::files::Download;
use super::listing::{Entry, MAX_ENTRIES, SMALL_FILE, batches};
use crate::workspace::files::{FileHits, Found, Query, Scope, Search, Selector, not_regular};

const MAX_FETCHED: u64 = 256 << 20;
const MAX_CACHED: u64 = 64 << 20;
/// In rising order of precedence.
const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];

/// The files of earlier searches, so that the next one fetches only what has changed.
#[derive(Default)]
pub struct Cache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    files: HashMap<PathBuf, (Entry, Arc<[u8]>)>,
    bytes: u64,
}

impl Cache {
    fn get(&self, file: &Entry) -> Option<Arc<[u8]>> {
        self.0
            .lock()
            .files
            .get(&file.path)
            .filter(|(known, _)| known == file)
            .map(|(_, content)| content.clone())
    }

    fn add(&self, file: &Entry, content: Vec<u8>) {
        let mut cached = self.0.lock();
        cached.bytes -= cached.files.remove(&file.path).map_or(0, |(old, _)| old.bytes);
        if file.has_fine_times() && content.len() as u64 == file.bytes && cached.bytes < MAX_CACHED {
            cached.bytes += file.bytes;
            cached.files.insert(file.path.clone(), (file.clone(), content.into()));
        }
    }
}

pub fn glob(remote: &Remote, scope: &Scope, keep: usize) -> Result<Found<PathBuf>> {
    let mut walk = Walk::run(remote, scope)?;
    walk.files.sort_by(|a, b| b.modified.total_cmp(&a.modified).then_with(|| a.path.cmp(&b.path)));
    let first = walk.files.iter().take(keep).map(|file| walk.shown(file)).collect();
    let (files, Walk { withheld, unreadable, .. }) = (walk.files.len(), walk);
    Ok(Found { first, files, matches: files, withheld, unreadable })
}

pub fn grep(remote: &Arc<Remote>, cache: &Cache, scope: &Scope, query: &Query) -> Result<Found<FileHits>> {
    let walk = Walk::run(remote, scope)?;
    let (mut search, mut unreadable) = (Search::new(query, scope.cancel), walk.unreadable);
    let mut search_in = |file: &Entry, source: Option<&mut dyn Read>| {
        ensure!(!scope.cancel.is_cancelled(), "the search was interrupted");
        match source.map(|source| search.file(&walk.shown(file), source, file.path == walk.real_root)) {
            Some(Ok(())) => {}
            Some(Err(error))
                if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::NotConnected) =>
            {
                return Err(error.into());
            }
            _ => unreadable += 1,
        }
        Ok(())
    };
    let (mut small, mut large) = (Vec::new(), Vec::new());
    // A link could lead out of the folder that may be searched.
    for file in walk.files.iter().filter(|file| file.is_file()) {
        match cache.get(file) {
            Some(content) => search_in(file, Some(&mut &*content))?,
            None if file.bytes <= SMALL_FILE => small.push(file.clone()),
            None => large.push(file),
        }
    }
    ensure!(
        small.iter().map(|file| file.bytes).sum::<u64>() <= MAX_FETCHED,
        "it holds more than {} MiB to fetch from the sandbox; narrow the search, or use grep in bash",
        MAX_FETCHED >> 20
    );
    for batch in batches(&small) {
        for (file, content) in batch.iter().zip(remote.contents_of(batch)?) {
            if content.is_empty() && file.bytes > 0 {
                search_in(file, None)?;
            } else {
                search_in(file, Some(&mut &*content))?;
                cache.add(file, content);
            }
        }
    }
    for file in large {
        search_in(file, Some(&mut Download::new(remote.clone(), file.clone())))?;
    }
    Ok(search.found(walk.withheld, unreadable))
}

/// The files in a scope, found one level of folders at a time.
struct Walk<'a> {
    root: &'a Path,
    real_root: PathBuf,
    files: Vec<Entry>,
    withheld: usize,
    unreadable: usize,
}

impl<'a> Walk<'a> {
    fn run(remote: &Remote, scope: &Scope<'a>) -> Result<Self> {
        let (top, selector) = (remote.describe(scope.root)?, Selector::new(scope)?);
        let real_root = remote.real_path(scope.root)?;
        let mut walk = Self {
            root: scope.root,
            real_root: real_root.clone(),
            files: Vec::new(),
            withheld: 0,
            unreadable: 0,
        };
        if top.is_file() {
            walk.offer(Entry { path: real_root, ..top }, scope, &selector);
            return Ok(walk);
        }
        ensure!(top.is_folder(), not_regular(false));

        let mut ignores = Ignores::above(remote, &real_root)?;
        let (mut folders, mut met) = (vec![real_root], 0);
        for _ in 0..selector.depth.unwrap_or(usize::MAX) {
            ensure!(!scope.cancel.is_cancelled(), "the search was interrupted");
            let (children, unreadable) = remote.children(&std::mem::take(&mut folders))?;
            met += children.len();
            ensure!(
                met <= MAX_ENTRIES,
                "it holds more than {MAX_ENTRIES} files; narrow the path, or use bash"
            );
            walk.unreadable += unreadable;
            ignores.learn(remote, &children)?;
            for child in
                children.into_iter().filter(|child| !child.is_named(".git") && !ignores.covers(child))
            {
                if child.is_folder() { folders.push(child.path) } else { walk.offer(child, scope, &selector) }
            }
            if folders.is_empty() {
                break;
            }
        }
        Ok(walk)
    }

    fn offer(&mut self, file: Entry, scope: &Scope, selector: &Selector) {
        let shown = self.shown(&file);
        if !selector.selects(&shown) {
            return;
        }
        if (scope.allowed)(&shown) && (scope.allowed)(&file.path) {
            self.files.push(file);
        } else {
            self.withheld += 1;
        }
    }

    /// Its path under the root as that was written.
    fn shown(&self, file: &Entry) -> PathBuf {
        self.root.iter().chain(file.path.strip_prefix(&self.real_root).unwrap_or(&file.path)).collect()
    }
}

/// The ignore rules of each folder, and whether it is the top of a repository.
#[derive(Default)]
struct Ignores(HashMap<PathBuf, (Gitignore, bool)>);

impl Ignores {
    /// Outside a repository, a `.gitignore` in a folder above may be anyone's.
    fn above(remote: &Remote, root: &Path) -> io::Result<Self> {
        let names = |folder: &Path| [".git", IGNORE_FILES[0], IGNORE_FILES[1]].map(|name| folder.join(name));
        let mut found = remote.describe_all(&Vec::from_iter(root.ancestors().flat_map(names)))?;
        let top = found.iter().find(|entry| entry.is_named(".git")).map(|git| git.path.with_file_name(""));
        found.retain(|entry| {
            top.as_ref().is_some_and(|top| entry.path.starts_with(top)) && entry.path.parent() != Some(root)
        });
        let mut ignores = Self::default();
        ignores.learn(remote, &found)?;
        Ok(ignores)
    }

    fn learn(&mut self, remote: &Remote, entries: &[Entry]) -> io::Result<()> {
        let repositories = entries.iter().filter(|entry| entry.is_named(".git"));
        let mut sources: Vec<_> = repositories.map(|git| (git, git.path.join("info/exclude"))).collect();
        for name in IGNORE_FILES {
            let files =
                entries.iter().filter(|it| it.is_named(name) && it.is_file() && it.bytes <= SMALL_FILE);
            sources.extend(files.map(|file| (file, file.path.clone())));
        }
        let contents = remote.contents(&Vec::from_iter(sources.iter().map(|(_, path)| &**path)))?;
        let mut builders = HashMap::new();
        for ((entry, _), content) in sources.iter().zip(contents) {
            let folder = entry.path.parent().unwrap_or(&entry.path);
            let (builder, _) = builders
                .entry(folder)
                .or_insert_with(|| (GitignoreBuilder::new(folder), entry.is_named(".git")));
            for line in encoding_rs::UTF_8.decode(&content).0.lines() {
                // Git, too, passes over a pattern that it cannot read.
                let _ = builder.add_line(None, line);
            }
        }
        for (folder, (builder, is_top)) in builders {
            self.0
                .insert(folder.to_owned(), (builder.build().unwrap_or_else(|_| Gitignore::empty()), is_top));
        }
        Ok(())
    }

    fn covers(&self, entry: &Entry) -> bool {
        for (rules, is_top) in entry.path.ancestors().skip(1).filter_map(|folder| self.0.get(folder)) {
            let matched = rules.matched(&entry.path, entry.is_folder());
            if !matched.is_none() || *is_top {
                return matched.is_ignore();
            }
        }
        false
    }
}
