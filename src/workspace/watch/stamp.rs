//! What `stat` says of a file, and the calls that put a file's kind and mode back.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Nanoseconds since 1970.
pub type Nanos = i64;
pub const SECOND: Nanos = 1_000_000_000;

/// Whether this absolute path exists, and leads through no symbolic link.
pub fn has_no_links(path: &Path) -> bool {
    crate::settings::real(path).is_ok_and(|real| real == path)
}

pub fn nanos(time: SystemTime) -> Nanos {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as Nanos)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    Link,
    /// A pipe, socket or device.
    #[default]
    Special,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub kind: Kind,
    pub mode: u32,
    pub size: u64,
    pub modified: Nanos,
    /// Unlike `modified`, programs cannot set this back.
    pub changed: Nanos,
    /// 0 where the system does not say.
    pub inode: u64,
    /// A file with other names, through which it can change unseen.
    pub linked: bool,
}

impl Stamp {
    /// Of the path itself, not of what it links to.
    pub fn at(path: &Path) -> io::Result<Self> {
        fs::symlink_metadata(path).map(|metadata| Self::of(&metadata))
    }

    pub fn of(metadata: &Metadata) -> Self {
        let kind = match metadata.file_type() {
            kind if kind.is_symlink() => Kind::Link,
            kind if kind.is_dir() => Kind::Folder,
            kind if kind.is_file() => Kind::File,
            _ => Kind::Special,
        };
        let modified = metadata.modified().map_or(0, nanos);
        #[cfg(unix)]
        let (mode, changed, inode, links) = {
            use std::os::unix::fs::MetadataExt;
            let changed = metadata.ctime().saturating_mul(SECOND).saturating_add(metadata.ctime_nsec());
            (metadata.mode() & 0o7777, changed, metadata.ino(), metadata.nlink())
        };
        #[cfg(not(unix))]
        let (mode, changed, inode, links) =
            (if metadata.permissions().readonly() { 0o555 } else { 0o755 }, modified, 0, 1);
        let linked = kind == Kind::File && links > 1;
        Self { kind, mode, size: metadata.len(), modified, changed, inode, linked }
    }

    /// Whether nothing was written between the two. What is in a folder does not count.
    pub fn is_same_file(&self, other: &Self) -> bool {
        let content = |it: &Self| (it.kind != Kind::Folder).then_some((it.inode, it.size, it.modified));
        (self.kind, self.mode, content(self)) == (other.kind, other.mode, content(other))
    }

    /// Whether any write after `now` must give another stamp. File clocks tick coarsely, so a second
    /// write within the same tick does not.
    pub fn is_settled(&self, now: Nanos) -> bool {
        now.saturating_sub(self.changed) > tick(self.changed)
    }
}

/// How far a file's time may trail the clock. Whole seconds betray a coarse file system.
pub fn tick(time: Nanos) -> Nanos {
    if time % SECOND == 0 { 2 * SECOND } else { SECOND / 50 }
}

/// Opens for reading, without following a link or waiting on a pipe that took the file's place.
pub fn open_plain(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options.read(true).open(path)
}

/// A user and a group.
pub type Owner = (u32, u32);

pub fn owner(path: &Path) -> Option<Owner> {
    let found = path.symlink_metadata().ok()?;
    #[cfg(unix)]
    return Some((std::os::unix::fs::MetadataExt::uid(&found), std::os::unix::fs::MetadataExt::gid(&found)));
    #[cfg(not(unix))]
    Some(found).and(None)
}

/// As far as we are allowed to.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn set_owner(path: &Path, owner: Option<Owner>) {
    #[cfg(unix)]
    let _ = owner.map(|(user, group)| std::os::unix::fs::lchown(path, Some(user), Some(group)));
}

/// Creates a file that only we can read until it is given its mode.
pub fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

/// Creates a folder and its parents so that only we can enter them.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    #[cfg(unix)]
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(mode);
    #[cfg(not(unix))]
    let permissions = {
        let mut permissions = fs::metadata(path)?.permissions();
        permissions.set_readonly(mode & 0o200 == 0);
        permissions
    };
    fs::set_permissions(path, permissions)
}

pub fn create_link(target: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    if link.parent().is_some_and(|folder| folder.join(target).is_dir()) {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_is_trusted_only_once_its_clock_has_moved_on() {
        let settled = |changed, now| Stamp { changed, ..Stamp::default() }.is_settled(now);
        assert!(!settled(5 * SECOND + 1, 5 * SECOND + 1_000_000));
        assert!(settled(5 * SECOND + 1, 6 * SECOND));
        assert!(!settled(5 * SECOND, 6 * SECOND));
        assert!(settled(5 * SECOND, 8 * SECOND));
        assert!(!settled(9 * SECOND + 1, 6 * SECOND));
    }
}
