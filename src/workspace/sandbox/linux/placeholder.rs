//! A protected path that does not exist has nothing to mount on, so an empty folder holds its place while
//! commands run. Git does not see empty folders.
//!
//! Removing one would lift its protection for every command, in any running copy of this program. So each
//! holds a shared lock on it, and the last removes it. The sticky bit tells it from a folder of the user's.

use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::workspace::sandbox::layout::{Access, Layout};

const STICKY: u32 = 0o1000;
/// Git fails if it finds a folder by one of these names.
const MUST_BE_FILES: [&str; 3] = ["commondir", "config.worktree", ".gitmodules"];

pub struct Placeholder {
    pub path: PathBuf,
    lock: File,
}

/// Moves each missing protected layer to a placeholder. Returns those, and the paths that could have none.
pub fn stand_in(layout: &mut Layout) -> (Vec<Placeholder>, Vec<PathBuf>) {
    let (mut placeholders, mut unguarded) = (Vec::new(), Vec::new());
    let with_vacancy = |path: &Path| {
        let within = path.ancestors().take_while(|part| layout.is_in_writable(part));
        Some((path.to_owned(), within.filter(|part| is_vacant(part)).last()?.to_owned()))
    };
    for (path, vacant) in layout.paths(Access::Protected).filter_map(with_vacancy).collect::<Vec<_>>() {
        layout.layers.remove(&path);
        if placeholders.iter().any(|held: &Placeholder| held.path == vacant) {
            continue;
        }
        let suits = !MUST_BE_FILES.iter().any(|name| vacant.ends_with(name));
        match suits.then(|| Placeholder::hold(&vacant)) {
            Some(Ok(placeholder)) => {
                layout.layers.insert(vacant, Access::Protected);
                placeholders.push(placeholder);
            }
            _ => unguarded.push(path),
        }
    }
    let covered = |path: &PathBuf| placeholders.iter().any(|held| path.starts_with(&held.path));
    layout.pinned.retain(|path| !covered(path));
    (placeholders, unguarded)
}

/// A line for the model if `output` seems to list placeholders, lest it take them for part of the project.
pub fn explain(placeholders: &[Placeholder], output: &[u8]) -> Option<String> {
    let names = placeholders.iter().filter_map(|held| held.path.file_name()?.to_str());
    let listed: Vec<_> =
        names.filter(|name| memchr::memmem::find(output, name.as_bytes()).is_some()).collect();
    // One or two names turn up by chance, as in a `.gitignore`.
    (listed.len() > 2)
        .then(|| format!("[not in the project, only placeholders of the sandbox: {}]", listed.join(" ")))
}

fn is_vacant(path: &Path) -> bool {
    path.symlink_metadata().map_or(true, |found| {
        found.is_dir()
            && found.mode() & STICKY != 0
            && path.read_dir().is_ok_and(|mut entries| entries.next().is_none())
    })
}

impl Placeholder {
    fn hold(path: &Path) -> io::Result<Self> {
        // Another holder may remove it at any point before we have the lock.
        for _ in 0..8 {
            match DirBuilder::new().mode(STICKY | 0o777).create(path) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
            let opened =
                File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(path);
            let Ok(lock) = opened else { continue };
            lock.lock_shared()?;
            if lock.metadata()?.nlink() > 0 {
                return Ok(Self { path: path.to_owned(), lock });
            }
        }
        Err(io::ErrorKind::ResourceBusy.into())
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        let _ = self.lock.unlock();
        let Ok(found) = self.lock.try_lock().map_err(io::Error::from).and_then(|()| self.lock.metadata())
        else {
            return;
        };
        if found.nlink() > 0 && std::fs::remove_dir(&self.path).is_err() {
            // Someone outside put something in it, so it is theirs now.
            let _ = self.lock.set_permissions(Permissions::from_mode(found.mode() & 0o777));
        }
        let _ = self.lock.unlock();
    }
}
