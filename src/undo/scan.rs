//! Reading folders, several at a time.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::workspace::watch::Stamp;

/// The stamps of the `names` that exist in `folder`, or of all that is in it.
pub fn list(folder: &Path, names: Option<&[OsString]>) -> io::Result<HashMap<OsString, Stamp>> {
    let is_gone = |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    let mut listing = HashMap::new();
    let mut add = |name: OsString, metadata: io::Result<fs::Metadata>| {
        match metadata {
            Ok(metadata) => drop(listing.insert(name, Stamp::of(&metadata))),
            Err(error) if is_gone(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    };
    match names {
        Some(names) => {
            names.iter().try_for_each(|name| add(name.clone(), folder.join(name).symlink_metadata()))?
        }
        None => match fs::read_dir(folder) {
            Ok(mut entries) => entries
                .try_for_each(|entry| entry.and_then(|entry| add(entry.file_name(), entry.metadata())))?,
            Err(error) if is_gone(&error) => {}
            Err(error) => return Err(error),
        },
    }
    Ok(listing)
}

/// Maps in order, on several threads when there is enough to do.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if items.len() < 16 {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let share = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, work(items.get(index)?)))).collect::<Vec<_>>()
    };
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    let mut results = std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads)
            .filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, share).ok())
            .collect();
        let mut results = share();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
