//! `--worktree`: the whole run, whatever its front end, takes place in a private copy.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::console::tell;
use super::flags::Flags;
use crate::conversation::Folder;
use crate::settings::{Dirs, real};
use crate::workspace::copy::{self, Held, PrivateCopy, Purpose};

/// Moves this process into the copy, if the flags ask for one.
///
/// # Safety
/// The process has only one thread.
pub unsafe fn enter(flags: &mut Flags) -> Result<Option<Held>> {
    let Some(name) = flags.worktree.clone() else { return Ok(None) };
    let dirs = Dirs::find(None)?;
    let held = match copy::at(&dirs.project).filter(|it| name.as_ref().is_none_or(|name| *name == it.name)) {
        // As when a run goes on in the background.
        Some(current) => Held::share(&current)?,
        None => {
            let held = open(&dirs, name.unwrap_or_else(|| format!("work-{:06x}", fastrand::u32(..1 << 24))))?;
            // SAFETY: the caller's promise. The threads that made a plain copy have ended.
            unsafe { held.enter(&dirs.cwd) }?;
            held
        }
    };
    // The project's latest conversation may be another copy's.
    let conversations = held.copy.journals().into_iter().filter_map(|it| Some(Folder(it.parent()?.into())));
    if let Some(Folder(latest)) = conversations.rev().find(|it| flags.last && it.log().exists()) {
        (flags.last, flags.resume) = (false, Some(latest.file_name().map(|id| id.to_string_lossy().into())));
    }
    Ok(Some(held))
}

fn open(dirs: &Dirs, name: String) -> Result<Held> {
    let is_it = |copy: &PrivateCopy| copy.name == name && copy.is_of(&dirs.project);
    let Some(copy) = copy::stored(dirs).0.into_iter().find(is_it) else {
        return PrivateCopy::create(
            dirs,
            &dirs.project,
            &name,
            Purpose::User,
            &|size| tell(&size),
            &Default::default(),
        );
    };
    let mut held = copy.hold()?;
    held.take_over(&|size| tell(&size)).map(|()| held)
}

/// Removes the copy if nothing in it changed, and else says how to go on with it.
pub fn leave(mut held: Held) -> Result<()> {
    let is_last = held.is_last();
    if !held.copy.holds_work() {
        // Windows does not remove a folder that a process is in.
        let _ = std::env::set_current_dir(&held.copy.project);
        return if is_last { held.remove() } else { Ok(()) };
    }
    let name = &held.copy.name;
    tell(&format!(
        "The work is kept in the private copy {name}.\n  Go on:  deepcode --worktree {name} --last\n  Apply:  deepcode -n \"/worktree apply {name}\""
    ));
    if is_last { held.keep() } else { Ok(()) }
}

/// A folder that an editor names, as the copy has it.
pub fn inside(flags: &Flags, folder: Option<&Path>) -> Result<Option<PathBuf>> {
    let (Some(folder), Some(copy)) = (folder, copy::current().filter(|_| flags.worktree.is_some())) else {
        return Ok(folder.map(Path::to_owned));
    };
    let inside = copy.inside(&real(folder)?);
    ensure!(
        inside.starts_with(copy.root()),
        "--worktree copied {}, and {} is not in it",
        copy.project.display(),
        folder.display()
    );
    Ok(Some(inside))
}
