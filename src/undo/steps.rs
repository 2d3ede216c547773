//! The changes that a restore makes to the project. Each looks first, so it can be repeated.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};

use super::Project;
use super::journal::Edit;
use super::node::{Key, Node};
use crate::protocol::error::{Context, Result, bail, ensure};
use crate::protocol::{Doubt, Text, text};
use crate::settings;
use crate::workspace::parallel::map_in_parallel;
use crate::workspace::watch::{self, Owner};

/// Always the same name, so that finishing a killed restore also clears it away.
const TEMPORARY: &str = ".deepcode-undo.tmp";
/// From this many files on, a folder that goes is moved away in one piece.
const MOVED_TOGETHER: usize = 32;
/// Systems refuse a much longer path, so such a file is kept under a hash of its own.
const LONGEST_KEPT_PATH: usize = 1_000;

pub struct Steps<'a> {
    pub project: &'a Project,
    /// Where the files that are replaced or removed stay. The user may miss one only when redo is no
    /// longer possible.
    pub replaced: Option<PathBuf>,
    pub owners: HashMap<Key, Owner>,
}

type Step<'a> = fn(&Steps<'a>, &Path, &Edit) -> Result<()>;
pub type Failures = BTreeMap<Key, anyhow::Error>;

fn changed() -> Text {
    text!("it changed during the restore", "它在恢复期间变了")
}

fn folder_of(edit: &Edit) -> Option<&Path> {
    Path::new(&edit.path).parent()
}

impl<'a> Steps<'a> {
    /// `edits` come parents first. Returns the paths that could not be changed, each with the reason.
    pub fn apply(&self, edits: &[Edit]) -> Failures {
        let (mut others, mut files) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for edit in edits {
            match edit.after {
                Node::File { .. } => files.entry(folder_of(edit)).or_default().push(edit),
                _ => others.push(edit),
            }
        }
        let mut failed = self.each(&mut edits.iter(), Self::open_folder, &Failures::new());
        let (folders, leaves): (Vec<_>, Vec<_>) = edits.iter().partition(|edit| edit.before.is_folder());
        let gone = folders.iter().filter(|edit| edit.after.is_absent());
        let gone: HashSet<_> = gone.map(|edit| Path::new(&edit.path)).collect();
        let clear = |all: &&[&Edit]| match folder_of(all[0]).filter(|it| gone.contains(it)) {
            Some(folder) if self.move_away(folder, all).is_some() => Failures::new(),
            _ => self.each(&mut all.iter().copied(), Self::clear, &failed),
        };
        // Neighbours go to one thread, since a folder takes one change at a time.
        let neighbours = Vec::from_iter(leaves.chunk_by(|a, b| folder_of(a) == folder_of(b)));
        let uncleared = map_in_parallel(&neighbours, clear);
        failed.extend(uncleared.into_iter().flatten());
        failed.extend(self.each(&mut folders.into_iter().rev(), Self::clear, &failed));
        failed.extend(self.each(&mut others.into_iter(), Self::create, &failed));
        // A folder's files share one temporary name, so they take turns.
        let write = |files: &Vec<&Edit>| self.each(&mut files.iter().copied(), Self::create, &failed);
        let unwritten = map_in_parallel(&Vec::from_iter(files.into_values()), write);
        failed.extend(unwritten.into_iter().flatten());
        failed.extend(self.each(&mut edits.iter().rev(), Self::close_folder, &failed));
        failed
    }

    /// Puts back what `apply` changed. Returns the paths that could not be.
    pub fn roll_back(&self, edits: &[Edit], owners: HashMap<Key, Owner>) -> Failures {
        let reverse = |edit: &Edit| {
            let back =
                Edit { path: edit.path.clone(), before: edit.after.clone(), after: edit.before.clone() };
            let now = self.present(&self.project.root.join(&edit.path), &back);
            let is_ours = now == edit.after || now.is_absent() || now.is_folder() && edit.before.is_folder();
            (is_ours && now != edit.before).then_some(Edit { before: now, ..back })
        };
        let reversed: Vec<_> = edits.iter().filter_map(reverse).collect();
        // The store has these files too, and a full disk needs their room.
        for folder in
            self.replaced.iter().flat_map(|folder| [folder.clone(), folder.with_extension("outside")])
        {
            let _ = fs::remove_dir_all(folder);
        }
        let steps = Steps { project: self.project, replaced: None, owners };
        // So may one file need the room that a later one frees.
        if steps.apply(&reversed).is_empty() { Failures::new() } else { steps.apply(&reversed) }
    }

    /// Returns the new failures.
    fn each(&self, edits: &mut dyn Iterator<Item = &Edit>, step: Step<'a>, failed: &Failures) -> Failures {
        let failure = |edit: &Edit| {
            let error = step(self, &self.project.root.join(&edit.path), edit).err()?;
            Some((edit.path.clone(), error))
        };
        edits.filter(|edit| !failed.contains_key(&edit.path)).filter_map(failure).collect()
    }

    /// Where the file that this edit replaces or removes is kept, if anywhere.
    fn kept(&self, edit: &Edit) -> Option<PathBuf> {
        let folder = self.replaced.as_ref().filter(|_| matches!(edit.before, Node::File { .. }))?;
        let key = Path::new(&edit.path);
        // `/etc/hosts` must not take the place of the project's `etc/hosts`.
        let mut kept = if key.is_absolute() { folder.with_extension("outside") } else { folder.clone() };
        kept.extend(key.components().filter(|part| matches!(part, Component::Normal(_))));
        if kept.as_os_str().len() > LONGEST_KEPT_PATH {
            kept = folder.join(blake3::hash(key.as_os_str().as_encoded_bytes()).to_string());
        }
        Some(kept)
    }

    /// Keeps and removes a folder at once, if it holds just these files, as they were planned for.
    fn move_away(&self, folder: &Path, files: &[&Edit]) -> Option<()> {
        let (root, first) = (&self.project.root, files.first().filter(|_| files.len() >= MOVED_TOGETHER)?);
        let kept = self.kept(first).filter(|kept| kept.ends_with(&first.path))?;
        let kept = kept.parent()?;
        let is_as_planned = |edit: &&Edit| {
            edit.after.is_absent() && self.present(&root.join(&edit.path), edit) == edit.before
        };
        let holds_no_more = || root.join(folder).read_dir().is_ok_and(|all| all.count() == files.len());
        (files.iter().all(is_as_planned) && holds_no_more()).then_some(())?;
        watch::create_private_folder(kept.parent()?).ok()?;
        fs::rename(root.join(folder), kept).ok()
    }

    /// Keeps the file at `path`, and then has it replaced or removed.
    fn replace(&self, path: &Path, edit: &Edit, change: impl FnOnce() -> io::Result<()>) -> Result<()> {
        let Some(kept) = self.kept(edit) else { return Ok(change()?) };
        let keep = || {
            watch::create_private_folder(kept.parent().unwrap_or(&kept))?;
            match fs::hard_link(path, &kept) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => fs::copy(path, &kept).map(drop),
                _ => Ok(()),
            }
        };
        keep().context(text!("its present content cannot be kept", "无法保留它现在的内容"))?;
        Ok(change().inspect_err(|_| drop(fs::remove_file(&kept)))?)
    }

    pub fn present(&self, path: &Path, edit: &Edit) -> Node {
        Node::at(&self.project.store, path, &edit.before)
    }

    /// A command may have made a folder read-only after changing what is in it.
    fn open_folder(&self, path: &Path, edit: &Edit) -> Result<()> {
        if let Node::Folder { mode } = edit.before
            && mode & 0o700 != 0o700
            && self.present(path, edit).is_folder()
        {
            watch::set_mode(path, mode | 0o700)?;
        }
        Ok(())
    }

    /// Removes what a rename cannot replace.
    fn clear(&self, path: &Path, edit: &Edit) -> Result<()> {
        if edit.before == edit.after
            || !edit.after.is_absent() && edit.before.is_folder() == edit.after.is_folder()
        {
            return Ok(());
        }
        match self.present(path, edit) {
            Node::Absent => {}
            Node::Folder { .. } if edit.before.is_folder() => match fs::remove_dir(path) {
                // It holds something that was left, and that is reported on its own.
                Err(error) if edit.after.is_absent() && error.kind() == ErrorKind::DirectoryNotEmpty => {}
                other => other?,
            },
            node if node == edit.before => {
                // One call does both, once the folder is there and on the same file system.
                if self.kept(edit).is_none_or(|kept| fs::rename(path, kept).is_err()) {
                    self.replace(path, edit, || fs::remove_file(path))?;
                }
            }
            node => ensure!(!edit.after.is_absent() || node == edit.after, changed()),
        }
        Ok(())
    }

    fn create(&self, path: &Path, edit: &Edit) -> Result<()> {
        if edit.after.is_absent() {
            return Ok(());
        }
        let present = self.present(path, edit);
        if present == edit.after || present.is_folder() && edit.after.is_folder() {
            return Ok(());
        }
        let folder = path.parent().unwrap_or(path);
        let temporary = folder.join(TEMPORARY);
        let existing = folder.ancestors().find(|folder| folder.symlink_metadata().is_ok()).unwrap_or(folder);
        ensure!(watch::has_no_links(existing), "{} is now a link", "{} 现在是一个链接", existing.display());
        let _ = fs::remove_file(&temporary);
        ensure!(present == edit.before || present.is_absent(), changed());
        let owner = self.owners.get(&edit.path).copied();
        let owner = owner.or_else(|| watch::owner(path)).or_else(|| watch::owner(folder));
        let write = || {
            match &edit.after {
                Node::Folder { .. } => {
                    return Ok(fs::create_dir(path).map(|()| watch::set_owner(path, owner))?);
                }
                Node::File { mode, .. }
                    if present.blob().is_some() && present.blob() == edit.after.blob() =>
                {
                    return Ok(watch::set_mode(path, *mode)?);
                }
                Node::File { mode, .. } => {
                    let bytes = edit
                        .after
                        .blob()
                        .and_then(|blob| self.project.store.get(&blob))
                        .context(Doubt::Missing.reason())?;
                    watch::create_private(&temporary)?.write_all(&bytes)?;
                    watch::set_owner(&temporary, owner);
                    watch::set_mode(&temporary, *mode)?;
                }
                Node::Link(target) => {
                    watch::create_link(target.as_ref(), &temporary)?;
                    watch::set_owner(&temporary, owner);
                }
                Node::Absent | Node::Skipped(_) => bail!(Doubt::Missing.reason()),
            }
            let rename = || settings::rename(&temporary, path);
            if present.is_absent() { Ok(rename()?) } else { self.replace(path, edit, rename) }
        };
        write().inspect_err(|_: &anyhow::Error| drop(fs::remove_file(&temporary)))
    }

    fn close_folder(&self, path: &Path, edit: &Edit) -> Result<()> {
        if let Node::Folder { mode } = edit.after
            && matches!(self.present(path, edit), Node::Folder { mode: now } if now != mode)
        {
            watch::set_mode(path, mode)?;
        }
        Ok(())
    }
}
