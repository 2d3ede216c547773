//! Working in a copy, keeping it and removing it, all under its lock.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tokio::process::Command;

use super::{INSIDE, PrivateCopy, Purpose, RECORD};
#[cfg(target_os = "linux")]
use super::{overlay, snapshot};
use crate::protocol::error::{Context, Result};
use crate::protocol::{Text, text};
use crate::workspace::watch::{self, Kind, Stamp};

/// A copy that no other process can use or remove.
pub struct Held {
    pub copy: PrivateCopy,
    pub(super) lock: File,
}

impl Held {
    /// Has `command` start in the copy. Only one may run there at a time, with all that it starts.
    pub fn enclose(&self, command: &mut Command, cwd: &Path) -> Result<()> {
        let (copy, cwd) = (&self.copy, self.copy.cwd(cwd));
        command.env(INSIDE, &copy.folder).env("PWD", &cwd).current_dir(&cwd);
        if let Some(temp) = copy.temp() {
            watch::create_private_folder(&temp)?;
            command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, &temp)));
        }
        #[cfg(target_os = "linux")]
        if copy.is_overlay {
            let view = overlay::View::plan(copy, &cwd)?;
            // SAFETY: it neither allocates nor locks.
            unsafe { command.pre_exec(move || view.enter()) };
        }
        Ok(())
    }

    /// Moves this process into the copy, and with it all that it starts.
    ///
    /// # Safety
    /// The process has only one thread.
    pub unsafe fn enter(&self, cwd: &Path) -> Result<()> {
        let (copy, cwd) = (&self.copy, self.copy.cwd(cwd));
        #[cfg(target_os = "linux")]
        if copy.is_overlay {
            overlay::View::plan(copy, &cwd)?.enter()?;
        }
        std::env::set_current_dir(&cwd)?;
        // SAFETY: the caller's promise.
        unsafe {
            std::env::set_var(INSIDE, &copy.folder);
            std::env::set_var("PWD", cwd);
        }
        // Wine reports a failure although it has unlocked.
        let _ = self.lock.unlock();
        Ok(self.lock.lock_shared()?)
    }

    /// For a process that was started inside `copy`, and may outlive the one that entered it.
    pub fn share(copy: &PrivateCopy) -> Result<Self> {
        let lock = File::open(copy.folder.join("lock"))?;
        lock.lock_shared()?;
        Ok(Self { copy: copy.clone(), lock })
    }

    /// After [`enter`](Self::enter) or [`share`](Self::share): whether no other process works in it.
    pub fn is_last(&self) -> bool {
        let _ = self.lock.unlock();
        self.lock.try_lock().is_ok()
    }

    /// From now on it is the user's own, whatever it was made for.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn take_over(&mut self, say: &dyn Fn(Text)) -> Result<()> {
        #[cfg(target_os = "linux")]
        if self.copy.is_overlay && snapshot::under(&self.copy, 0).is_none() {
            snapshot::take(&self.copy, say, &Default::default())?;
        }
        self.copy.purpose = Purpose::User;
        self.copy.save()
    }

    pub fn keep(&mut self) -> Result<()> {
        self.copy.is_kept = true;
        self.copy.save()
    }

    /// For when nothing runs in it any more.
    pub fn remove_temp(&self) -> impl FnOnce() + use<> {
        let folders = self.copy.temp().into_iter().chain([self.copy.folder.join("tmp")]);
        move || folders.for_each(|folder| drop(remove_tree(&folder)))
    }

    pub fn remove(self) -> Result<()> {
        let folder = &self.copy.folder.clone();
        self.remove_temp()();
        // From here on a kill leaves what `clear` takes.
        let _ = fs::remove_file(folder.join(RECORD));
        let removed = remove_tree(folder);
        // On Windows, the deleted lock may stay in its folder until it is closed.
        drop(self);
        removed
            .or_else(|error| fs::remove_dir(folder).map_err(|_| error))
            .with_context(|| text!("cannot remove {}", "无法删除 {}", folder.display()))
    }
}

impl Drop for Held {
    // A child between fork and exec shares the lock, and would otherwise keep it past our close.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

/// Also through folders that were made read-only.
pub(super) fn remove_tree(folder: &Path) -> io::Result<()> {
    let mut unopened = vec![folder.to_owned()];
    if fs::remove_dir_all(folder).is_ok() || !folder.exists() {
        return Ok(());
    }
    while let Some(folder) = unopened.pop() {
        let _ = watch::set_mode(&folder, 0o700);
        let inner = watch::list(&folder, None)?.into_iter().filter(|(_, it)| it.kind == Kind::Folder);
        unopened.extend(inner.map(|(name, _)| folder.join(name)));
    }
    fs::remove_dir_all(folder)
}

/// Removes a folder that [`stored`](super::stored) found broken, unless it is still being made.
pub fn clear(folder: &Path) {
    let is_new = Stamp::at(folder)
        .is_ok_and(|it| watch::nanos(std::time::SystemTime::now()) < it.changed + watch::SECOND);
    if (folder.join("lock").exists() || !is_new) && lock(folder).is_ok() {
        let _ = remove_tree(folder);
    }
}

pub(super) fn lock(folder: &Path) -> io::Result<File> {
    let file = File::options().create(true).truncate(false).write(true).open(folder.join("lock"))?;
    file.try_lock()?;
    Ok(file)
}
