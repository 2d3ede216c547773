//! Reading folders, and sharing such work among threads.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::workspace::watch::Stamp;

/// Fewer items than this are not worth a thread.
pub const FEW: usize = 16;

/// The stamps of the `names` that exist in `folder`, or of all that is in it.
pub fn list(folder: &Path, names: Option<&[OsString]>) -> io::Result<Vec<(OsString, Stamp)>> {
    let is_gone = |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    let mut listing = Vec::new();
    let mut add = |name: OsString, metadata: io::Result<fs::Metadata>| {
        match metadata {
            Ok(metadata) => listing.push((name, Stamp::of(&metadata))),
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
    if items.len() < FEW {
        return items.iter().map(work).collect();
    }
    let results: Vec<_> = items.iter().map(|_| Mutex::new(None)).collect();
    share_out(items.len(), &|index| *results[index].lock() = Some(work(&items[index])));
    results.into_iter().filter_map(Mutex::into_inner).collect()
}

fn share_out(count: usize, work: &(dyn Fn(usize) + Sync)) {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8)));
    let next = AtomicUsize::new(0);
    let share = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.take_while(|index| *index < count).for_each(work);
    };
    std::thread::scope(|scope| {
        // Where no thread can be had, this one does it all.
        (1..*THREADS).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, share)));
        share();
    });
}
