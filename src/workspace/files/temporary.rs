//! New content on its way to a file's name, which a killed process does not leave behind for good.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::{Builder, TempPath};

use super::local::open_without_waiting;
use crate::settings::persist;

pub(super) const PREFIX: &str = ".deepcode-saving-";
/// How much of a folder is looked through for leftovers.
const MAX_ENTRIES: usize = 2_000;

pub struct Temporary {
    /// It is locked, which tells it from a leftover.
    pub file: File,
    /// On Linux it gets one only when it is complete.
    name: Option<TempPath>,
}

impl Temporary {
    /// The umask applies to `mode`.
    pub fn new(folder: &Path, mode: u32) -> io::Result<Self> {
        remove_leftovers(folder);
        let temporary = Self::unnamed(folder, mode).or_else(|_| Self::named(folder, mode))?;
        let _ = temporary.file.try_lock();
        Ok(temporary)
    }

    /// Renames it over `target`, which is in `folder`.
    pub fn persist(self, folder: &Path, target: &Path) -> io::Result<()> {
        let name = match self.name {
            Some(name) => name,
            None => {
                Builder::new().prefix(PREFIX).make_in(folder, |it| link(&self.file, it))?.into_temp_path()
            }
        };
        let renamed = persist(name, target);
        let _ = self.file.unlock();
        renamed
    }

    #[cfg_attr(not(unix), allow(unused_variables))]
    fn named(folder: &Path, mode: u32) -> io::Result<Self> {
        let builder = &mut Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
        let (file, name) = builder.prefix(PREFIX).tempfile_in(folder)?.into_parts();
        Ok(Self { file, name: Some(name) })
    }

    #[cfg(target_os = "linux")]
    fn unnamed(folder: &Path, mode: u32) -> io::Result<Self> {
        use std::os::unix::fs::OpenOptionsExt;

        fs::metadata(DESCRIPTORS)?;
        let file = File::options().write(true).mode(mode).custom_flags(libc::O_TMPFILE).open(folder)?;
        Ok(Self { file, name: None })
    }

    #[cfg(not(target_os = "linux"))]
    fn unnamed(_: &Path, _: u32) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// The only way to name an unnamed file without privileges.
#[cfg(target_os = "linux")]
const DESCRIPTORS: &str = "/proc/self/fd";

#[cfg(target_os = "linux")]
fn link(file: &File, name: &Path) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, linkat};

    Ok(linkat(CWD, format!("{DESCRIPTORS}/{}", file.as_raw_fd()), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn link(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

fn remove_leftovers(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().take(MAX_ENTRIES).flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && open_without_waiting(&entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
