//! Where no mount can guard a protected path, a change to it is noticed and taken back.
//!
//! Nothing tells who made the change, so what is found is moved aside and never deleted.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// For all that is recorded; each entry counts for a little besides its content.
const MOST_BYTES: u64 = 64 << 20;
const ENTRY_BYTES: u64 = 1024;

#[derive(Default)]
pub struct Originals(Vec<(PathBuf, Entry)>);

#[derive(PartialEq)]
enum Entry {
    Absent,
    File { mode: u32, content: Vec<u8> },
    Link(PathBuf),
    Folder(BTreeMap<OsString, Entry>),
    Special,
}

impl Originals {
    /// The folders above `paths` are real ones, not links.
    pub fn record(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let mut room = MOST_BYTES;
        let record = |path: PathBuf| {
            let entry =
                read(&path, &mut room).with_context(|| format!("cannot record {}", path.display()))?;
            Ok((path, entry))
        };
        paths.into_iter().flat_map(without_git_data).map(record).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns a note for the model about each path that had changed.
    pub fn restore(&self) -> Vec<String> {
        let changed = self.0.iter().filter(|(path, original)| {
            let mut room = MOST_BYTES;
            !read(path, &mut room).is_ok_and(|now| now == *original)
        });
        let note = |(path, original): &(PathBuf, Entry)| {
            let outcome = match put_back(path, original) {
                Ok(Some(aside)) => format!("the change was moved to {}", aside.display()),
                Ok(None) => "it was put back".to_owned(),
                Err(error) => format!("it changed and could not be put back ({error}), so tell the user"),
            };
            format!("[{} is protected: {outcome}. To change it, use unsandboxed: true]", path.display())
        };
        changed.map(note).collect()
    }
}

/// Submodules keep their whole history in `.git/modules`, and even `git status` writes there.
fn without_git_data(path: PathBuf) -> Vec<PathBuf> {
    let in_modules = path.ancestors().any(|folder| folder.ends_with(".git/modules"));
    if !in_modules || !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return vec![path];
    }
    if path.join("HEAD").is_file() {
        let run_later = ["config", "config.worktree", "commondir", "hooks"].map(|name| path.join(name));
        return run_later.into_iter().chain(without_git_data(path.join("modules"))).collect();
    }
    path.read_dir().into_iter().flatten().flatten().flat_map(|entry| without_git_data(entry.path())).collect()
}

fn read(path: &Path, room: &mut u64) -> io::Result<Entry> {
    let found = match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(Entry::Absent);
        }
        found => found?,
    };
    *room = room.checked_sub(ENTRY_BYTES + found.len()).ok_or(io::ErrorKind::FileTooLarge)?;
    Ok(if found.is_symlink() {
        Entry::Link(path.read_link()?)
    } else if found.is_dir() {
        let child = |entry: io::Result<fs::DirEntry>| {
            entry.and_then(|entry| Ok((entry.file_name(), read(&entry.path(), room)?)))
        };
        Entry::Folder(path.read_dir()?.map(child).collect::<io::Result<_>>()?)
    } else if found.is_file() {
        // It may have become a FIFO since.
        let file =
            fs::File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path)?;
        let mut content = Vec::new();
        file.take(found.len()).read_to_end(&mut content)?;
        Entry::File { mode: found.permissions().mode() & 0o777, content }
    } else {
        Entry::Special
    })
}

/// Returns where the changed version went, if there was one.
fn put_back(path: &Path, original: &Entry) -> io::Result<Option<PathBuf>> {
    // We are outside the sandbox, so we must not write through a link that the command put on the way.
    let in_the_way = |folder: &&Path| folder.symlink_metadata().is_ok_and(|found| !found.is_dir());
    let culprit = path.ancestors().skip(1).filter(in_the_way).last().unwrap_or(path);
    let aside = culprit.with_added_extension(format!("blocked-{:06x}", fastrand::u32(..1 << 24)));
    let moved = match fs::rename(culprit, &aside) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        moved => moved.map(|()| Some(aside))?,
    };
    if *original != Entry::Absent {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
    }
    write(path, original).map(|()| moved)
}

fn write(path: &Path, entry: &Entry) -> io::Result<()> {
    match entry {
        Entry::Absent | Entry::Special => Ok(()),
        Entry::Link(target) => std::os::unix::fs::symlink(target, path),
        Entry::File { mode, content } => {
            let mut file = fs::File::create_new(path)?;
            file.set_permissions(Permissions::from_mode(*mode))?;
            file.write_all(content)
        }
        Entry::Folder(entries) => {
            fs::create_dir(path)?;
            entries.iter().try_for_each(|(name, entry)| write(&path.join(name), entry))
        }
    }
}
