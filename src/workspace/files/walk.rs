//! Visits a folder's files in parallel, as git sees them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, anyhow, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ignore::types::{Types, TypesBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::local::require_regular;

/// Which files a search covers.
pub struct Scope<'a> {
    /// A folder or one file. It is searched even if it is ignored.
    pub root: &'a Path,
    /// What `globs` are relative to: `root` or a folder above it.
    pub base: &'a Path,
    /// A file must match one of these, if there are any, and none that starts with `!`.
    pub globs: &'a [String],
    /// One of ripgrep's file types.
    pub file_type: Option<&'a str>,
    /// Asked before a file is opened, so that no result depends on a withheld file's content.
    pub allowed: &'a (dyn Fn(&Path) -> bool + Sync),
    pub cancel: &'a CancellationToken,
}

/// The first results of a search, and counts of everything.
#[derive(Debug)]
pub struct Found<T> {
    pub first: Vec<T>,
    pub files: usize,
    pub matches: usize,
    /// Files that `Scope::allowed` refused.
    pub withheld: usize,
    pub unreadable: usize,
}

/// Which paths a scope's globs and file type take in.
pub struct Selector<'a> {
    base: &'a Path,
    /// The wanted and the unwanted.
    globs: Option<(GlobSet, GlobSet)>,
    types: Option<Types>,
    pub depth: Option<usize>,
}

impl<'a> Selector<'a> {
    pub fn new(scope: &Scope<'a>) -> Result<Self> {
        Ok(Self {
            base: scope.base,
            globs: Some(glob_sets(scope.globs)?).filter(|_| !scope.globs.is_empty()),
            types: scope.file_type.map(file_types).transpose()?,
            depth: depth(scope.globs),
        })
    }

    pub fn selects(&self, path: &Path) -> bool {
        let by_glob = |(wanted, unwanted): &(GlobSet, GlobSet)| {
            let relative = path.strip_prefix(self.base).unwrap_or(path);
            (wanted.is_empty() || wanted.is_match(relative)) && !unwanted.is_match(relative)
        };
        self.globs.as_ref().is_none_or(by_glob)
            && self.types.as_ref().is_none_or(|types| types.matched(path, false).is_whitelist())
    }
}

static THREADS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from).min(8));

/// Gives each file in scope, with its path under `scope.root`, to one of the `visitor`s. The result holds
/// only the counts of what was passed over.
pub(super) fn walk<T, V>(scope: &Scope, visitor: impl Fn() -> V) -> Result<Found<T>>
where
    V: FnMut(&DirEntry, &Path) -> io::Result<()> + Send,
{
    let metadata = scope.root.metadata()?;
    if !metadata.is_dir() {
        require_regular(&metadata)?;
    }
    let real_root = scope.root.canonicalize()?;
    let is_aliased = real_root != scope.root;
    let selector = Selector::new(scope)?;
    // Outside a repository `.gitignore` still counts, but not one in a folder above, which may be anyone's.
    let in_repository = real_root.ancestors().any(|folder| folder.join(".git").exists());
    let mut builder = WalkBuilder::new(&real_root);
    builder.hidden(false).require_git(in_repository).parents(in_repository).threads(*THREADS);
    builder.current_dir(&real_root).max_depth(selector.depth);
    builder.filter_entry(|entry| entry.file_name() != ".git");

    let (withheld, unreadable) = (AtomicUsize::new(0), AtomicUsize::new(0));
    builder.build_parallel().run(|| {
        let mut visit = visitor();
        let (selector, real_root, withheld, unreadable) = (&selector, &real_root, &withheld, &unreadable);
        Box::new(move |entry| {
            if scope.cancel.is_cancelled() {
                return WalkState::Quit;
            }
            let entry = match entry {
                Ok(entry) if entry.file_type().is_some_and(|kind| !kind.is_dir()) => entry,
                other => {
                    unreadable.fetch_add(usize::from(other.is_err_and(|error| error.is_io())), Relaxed);
                    return WalkState::Continue;
                }
            };
            let alias = is_aliased.then(|| {
                let inside = entry.path().strip_prefix(real_root).unwrap_or(entry.path());
                scope.root.iter().chain(inside).collect::<PathBuf>()
            });
            let path = alias.as_deref().unwrap_or(entry.path());
            if !selector.selects(path) {
                return WalkState::Continue;
            }
            if !(scope.allowed)(path) || (is_aliased && !(scope.allowed)(entry.path())) {
                withheld.fetch_add(1, Relaxed);
            } else if visit(&entry, path).is_err() {
                unreadable.fetch_add(1, Relaxed);
            }
            WalkState::Continue
        })
    });
    ensure!(!scope.cancel.is_cancelled(), "the search was interrupted");
    let (withheld, unreadable) = (withheld.into_inner(), unreadable.into_inner());
    Ok(Found { first: Vec::new(), files: 0, matches: 0, withheld, unreadable })
}

/// The `keep` files that changed last; files of the same age are in the order of their paths.
pub(super) fn newest(scope: &Scope, keep: usize) -> Result<Found<PathBuf>> {
    let shared = Mutex::new((BinaryHeap::new(), 0));
    let passed_over = walk(scope, || {
        |entry: &DirEntry, path: &Path| {
            let modified = entry.metadata().map_err(io::Error::other)?.modified()?;
            let (kept, count) = &mut *shared.lock();
            *count += 1;
            kept.push((Reverse(modified), path.to_owned()));
            if kept.len() > keep {
                kept.pop();
            }
            Ok(())
        }
    })?;
    let (kept, files) = shared.into_inner();
    let first = kept.into_sorted_vec().into_iter().map(|(_, path)| path).collect();
    Ok(Found { first, files, matches: files, ..passed_over })
}

/// How deep the globs can reach.
fn depth(globs: &[String]) -> Option<usize> {
    let is_bounded = globs.iter().all(|glob| !glob.contains("**") && !glob.starts_with('!'));
    globs.iter().map(|glob| glob.split('/').count()).max().filter(|_| is_bounded)
}

fn glob_sets(globs: &[String]) -> Result<(GlobSet, GlobSet)> {
    let (mut wanted, mut unwanted) = (GlobSetBuilder::new(), GlobSetBuilder::new());
    for glob in globs {
        let (set, glob) = match glob.strip_prefix('!') {
            Some(glob) => (&mut unwanted, glob),
            None => (&mut wanted, glob.as_str()),
        };
        let build =
            |glob: &str| GlobBuilder::new(glob).literal_separator(true).empty_alternates(true).build();
        set.add(build(glob)?);
        // Brackets are also part of real names, such as `[id].tsx`.
        if glob.contains('[')
            && let Ok(literal) = build(&glob.replace('[', "[[]"))
        {
            set.add(literal);
        }
    }
    Ok((wanted.build()?, unwanted.build()?))
}

fn file_types(name: &str) -> Result<Types> {
    let types = TypesBuilder::new().add_defaults().select(name).build();
    types.map_err(|_| anyhow!("there is no file type {name:?}; use include, such as \"*.{name}\""))
}
