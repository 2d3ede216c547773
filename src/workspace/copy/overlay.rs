//! Linux: the copy's own files lie over the project, at the project's path, in a mount namespace.

use std::collections::HashSet;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::process::{Pid, WaitOptions, getegid, geteuid, waitpid};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::{Change, Layer, PrivateCopy, Purpose, snapshot};
use crate::workspace::process::keeper;
use crate::workspace::watch::{self, Stamp, descendants};

/// Set, it rules out overlays.
const NO_OVERLAY: &str = "DEEPCODE_NO_OVERLAY";

/// All is worked out beforehand, so that entering takes only system calls.
pub struct View {
    /// For `uid_map` and `gid_map`.
    maps: [String; 2],
    /// Each target, with its options.
    mounts: Vec<(CString, CString)>,
    /// An attempt's own `/tmp`, where it can be had.
    temp: Option<(CString, CString)>,
    cwd: CString,
}

/// Whether the copy can be an overlay, which only a trial tells.
pub fn prepare(copy: &PrivateCopy) -> bool {
    let ours = (geteuid().as_raw(), getegid().as_raw());
    // Files of another user or group could not be changed, and a mount inside would be hidden.
    let fits = |layer: &Layer| {
        (ours.0 == 0 || watch::owner(&layer.real) == Some(ours)) && !holds_a_mount(&layer.real)
    };
    let trial = || {
        let view = View { temp: None, ..View::plan(copy, &copy.project).ok()? };
        // The child makes only system calls.
        let Some(child) = keeper::fork().ok()? else {
            // SAFETY: ends the child without running anything that it inherited.
            unsafe { libc::_exit(view.enter().is_err().into()) }
        };
        let waited = rustix::io::retry_on_intr(|| waitpid(Pid::from_raw(child), WaitOptions::empty()));
        waited.ok()??.1.exit_status()
    };
    std::env::var_os(NO_OVERLAY).is_none_or(|value| value.is_empty())
        && copy.layers().iter().all(fits)
        && trial() == Some(0)
}

fn holds_a_mount(folder: &Path) -> bool {
    let inside = format!("{}/", folder.to_string_lossy().replace('\\', r"\134").replace(' ', r"\040"));
    let mounts = fs::read("/proc/self/mountinfo").unwrap_or_default();
    String::from_utf8_lossy(&mounts)
        .lines()
        .any(|line| line.split(' ').nth(4).is_some_and(|it| it.starts_with(&inside)))
}

impl View {
    pub fn plan(copy: &PrivateCopy, cwd: &Path) -> io::Result<Self> {
        // A mount leaves its work folder marked as used, and so may one that is still ending.
        let work = copy.folder.join("work");
        let _ = super::held::remove_tree(&work);
        let work = work.join(format!("{:x}", fastrand::u32(..)));
        let plan = |(index, Layer { real, own }): (usize, Layer)| {
            let work = work.join(index.to_string());
            fs::create_dir_all(&work)?;
            if !own.exists() {
                fs::create_dir_all(&own)?;
                watch::set_owner(&own, watch::owner(&real));
                watch::set_mode(&own, Stamp::at(&real)?.mode)?;
            }
            let lower = snapshot::under(copy, index).unwrap_or(real.clone());
            // Without `volatile`, unmounting waits for the whole disk to be written.
            let mut options = b"userxattr,volatile,index=off".to_vec();
            for (name, path) in [(",lowerdir=", &lower), (",upperdir=", &own), (",workdir=", &work)] {
                options.extend(name.bytes());
                for byte in path.as_os_str().as_bytes() {
                    options.extend(br",:\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
                }
            }
            io::Result::Ok((text(&real)?, CString::new(options)?))
        };
        let (layers, temp) = (copy.layers(), Layer { real: "/tmp".into(), own: copy.folder.join("tmp") });
        let has_temp = copy.purpose == Purpose::Attempt
            && !layers.iter().any(|it| it.real.starts_with(&temp.real) || it.own.starts_with(&temp.real))
            && !holds_a_mount(&temp.real);
        Ok(Self {
            maps: [geteuid().as_raw(), getegid().as_raw()].map(|id| format!("{id} {id} 1")),
            temp: has_temp.then(|| plan((layers.len(), temp)).ok()).flatten(),
            mounts: layers.into_iter().enumerate().map(plan).collect::<io::Result<_>>()?,
            cwd: text(cwd)?,
        })
    }

    /// For a process with one thread. It neither allocates nor locks.
    pub fn enter(&self) -> io::Result<()> {
        // SAFETY: a plain system call.
        let unshare = |kinds| {
            if unsafe { libc::unshare(kinds) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        // Root needs no user namespace, in which it could not work on other people's files.
        let as_user = unshare(libc::CLONE_NEWNS).is_err();
        if as_user {
            unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)?;
            write(c"/proc/self/setgroups", "deny")?;
            write(c"/proc/self/uid_map", &self.maps[0])?;
            write(c"/proc/self/gid_map", &self.maps[1])?;
        }
        mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
        let lay = |(target, options): &(CString, CString)| {
            mount(c"overlay", &**target, c"overlay", MountFlags::empty(), &**options)
        };
        self.mounts.iter().try_for_each(lay)?;
        let _ = self.temp.as_ref().map(lay);
        if as_user && !geteuid().is_root() {
            let none = CapabilitySet::empty();
            rustix::thread::set_capabilities(
                None,
                CapabilitySets { effective: none, permitted: none, inheritable: none },
            )?;
        }
        // The old working directory lies under the overlay.
        Ok(rustix::process::chdir(&*self.cwd)?)
    }
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    Ok(rustix::io::write(file, text.as_bytes()).map(drop)?)
}

fn text(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

pub fn changes(copy: &PrivateCopy) -> io::Result<Vec<Change>> {
    let mut found = Vec::new();
    // With whether the folder hides the user's, as one does that was removed and made again.
    let mut folders: Vec<_> = copy.layers().into_iter().map(|layer| (layer, false)).collect();
    let deleted = |real: PathBuf| Change { real, own: None };
    while let Some((Layer { real, own }, hides)) = folders.pop() {
        // Behind a link are other files than those that the folder replaced.
        let is_plain = real.canonicalize().is_ok_and(|it| it == real);
        let below = |real: &Path| if is_plain { descendants(real) } else { Vec::new() };
        let mut names = HashSet::new();
        for entry in fs::read_dir(&own)? {
            let entry = entry?;
            let (metadata, real, own) = (entry.metadata()?, real.join(entry.file_name()), entry.path());
            let is_whiteout = metadata.file_type().is_char_device() && metadata.rdev() == 0;
            found.push(Change { real: real.clone(), own: (!is_whiteout).then(|| own.clone()) });
            if metadata.is_dir() {
                let mut mark = [0];
                let is_opaque =
                    rustix::fs::lgetxattr(&own, "user.overlay.opaque", &mut mark).is_ok() && mark == *b"y";
                folders.push((Layer { real, own }, hides || is_opaque));
            } else {
                found.extend(below(&real).into_iter().map(deleted));
            }
            names.insert(entry.file_name());
        }
        if hides && is_plain {
            for (name, _) in watch::list(&real, None)?.into_iter().filter(|(name, _)| !names.contains(name)) {
                found.extend([real.join(&name)].into_iter().chain(below(&real.join(name))).map(deleted));
            }
        }
    }
    Ok(found)
}
