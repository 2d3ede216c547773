//! Visits a folder's files in parallel, as git sees them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;

use super::local::require_regular;
use super::{Found, IgnoreTree, LeftOut, Scope, Selector, Skip};
use crate::settings;
use crate::workspace::parallel::THREADS;

/// Gives each file in scope, with its path under `scope.root`, to one of the `visitor`s.
pub(super) fn walk<V>(scope: &Scope, visitor: impl Fn() -> V) -> Result<LeftOut>
where
    V: FnMut(&DirEntry, &Path) -> Result<(), Skip> + Send,
{
    let metadata = scope.root.metadata()?;
    if !metadata.is_dir() {
        require_regular(&metadata)?;
    }
    let real_root = settings::real(scope.root)?;
    let is_aliased = real_root != scope.root;
    let (selector, ignores) = (Selector::new(scope)?, IgnoreTree::new(&real_root));
    let mut builder = WalkBuilder::new(&real_root);
    builder.standard_filters(false).threads(*THREADS).max_depth(selector.depth);
    builder.filter_entry(|entry| entry.file_name() != ".git");

    let left_out = Mutex::new(LeftOut::default());
    builder.build_parallel().run(|| {
        let mut visit = visitor();
        let (selector, ignores, real_root, left_out) = (&selector, &ignores, &real_root, &left_out);
        Box::new(move |entry| {
            if scope.cancel.is_cancelled() {
                return WalkState::Quit;
            }
            let as_written = |real: &Path| {
                scope.root.iter().chain(real.strip_prefix(real_root).unwrap_or(real)).collect::<PathBuf>()
            };
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    match path_of(&error) {
                        Some(real) => {
                            left_out.lock().add(Skip::Unreadable, &as_written(real), real.is_dir(), scope)
                        }
                        None => left_out.lock().add_unreadable(1),
                    }
                    return WalkState::Continue;
                }
            };
            let alias = is_aliased.then(|| as_written(entry.path()));
            let path = alias.as_deref().unwrap_or(entry.path());
            let skip = |why, is_folder| {
                if selector.reaches(path, is_folder) {
                    left_out.lock().add(why, path, is_folder, scope);
                }
            };
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            if !ignores.admits(entry.path(), is_folder) {
                skip(Skip::Ignored, is_folder);
                return WalkState::Skip;
            }
            if entry.path_is_symlink() {
                skip(Skip::Link, entry.path().is_dir());
            }
            if is_folder || !selector.selects(path) {
                return WalkState::Continue;
            }
            if !(scope.allowed)(path) || (is_aliased && !(scope.allowed)(entry.path())) {
                skip(Skip::Withheld, false);
            } else if let Err(why) = visit(&entry, path) {
                skip(why, false);
            }
            WalkState::Continue
        })
    });
    ensure!(!scope.cancel.is_cancelled(), "the search was interrupted");
    Ok(left_out.into_inner())
}

fn path_of(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => path_of(err),
        _ => None,
    }
}

/// The `keep` files that changed last; files of the same age are in the order of their paths.
pub(super) fn newest(scope: &Scope, keep: usize) -> Result<Found<PathBuf>> {
    let shared = Mutex::new((BinaryHeap::<(Reverse<SystemTime>, PathBuf)>::new(), 0));
    let left_out = walk(scope, || {
        |entry: &DirEntry, path: &Path| {
            let modified = entry.metadata().map_err(|_| Skip::Unreadable)?.modified()?;
            let (kept, count) = &mut *shared.lock();
            *count += 1;
            if kept.len() < keep || kept.peek().is_some_and(|(oldest, _)| Reverse(modified) <= *oldest) {
                kept.push((Reverse(modified), path.to_owned()));
            }
            if kept.len() > keep {
                kept.pop();
            }
            Ok(())
        }
    })?;
    let (kept, files) = shared.into_inner();
    let first = kept.into_sorted_vec().into_iter().map(|(_, path)| path).collect();
    Ok(Found { first, files, matches: files, left_out })
}
