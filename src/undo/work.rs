//! What was done in a private copy, as edits from what each path was to what the copy made of it.
//!
//! Invariant: where it is not known what a path was, that is never guessed, so the user's changes to it conflict.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::ignores::{IgnoreCache, holds_packages, is_cache};
use super::journal::{Edit, Journal, Record};
use super::node::{Key, Node};
use super::{JOURNAL, Project};
use crate::protocol::error::{Result, bail};
use crate::protocol::{Changed, FileDiff, NoCopy};
use crate::settings;
use crate::workspace::copy::{self, Change, PrivateCopy};
use crate::workspace::diff::unified;
use crate::workspace::parallel::map_in_parallel;
use crate::workspace::watch::Stamp;

const MOST_PACKAGE_PATHS: usize = 20_000;

#[derive(Default)]
pub struct Work {
    pub(super) files: Vec<Edit>,
    /// By the folder that they are installed in.
    pub(super) packages: BTreeMap<PathBuf, Vec<Edit>>,
    pub(super) git: Vec<Edit>,
    /// The user has committed, or changed branches, since the copy was made.
    pub git_moved: bool,
    /// What its calls changed outside the copy.
    pub(super) outside: Vec<Edit>,
    /// The folders of build output, and of packages that cannot be taken along.
    pub left_out: BTreeSet<PathBuf>,
    /// Of its files. A binary one or a link has no hunks.
    pub diffs: Vec<FileDiff>,
    /// The files that were not there before.
    pub created: BTreeSet<PathBuf>,
    /// For `git apply`. It leaves out what is not UTF-8.
    pub patch: String,
    /// The files that the patch leaves out.
    pub unpatched: Vec<PathBuf>,
}

impl Work {
    pub(super) fn of(project: &Project, copy: &PrivateCopy) -> Result<Self> {
        let (mut work, mut first) = (Self::default(), HashMap::<Key, Node>::new());
        let mut read = BTreeSet::new();
        for folder in copy.journals().into_iter().filter(|folder| read.insert(folder.clone())) {
            for Record { edit, .. } in Journal::open(&folder.join(JOURNAL))?.0.all_records() {
                match Path::new(&edit.path).is_absolute() {
                    true => work.outside.push(edit.clone()),
                    false => _ = first.entry(edit.path.clone()).or_insert_with(|| edit.before.clone()),
                }
            }
        }
        let (mut files, mut git, mut packages) = (Vec::new(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
        let (mut ignores, mut tagged) = (IgnoreCache::default(), Vec::<PathBuf>::new());
        for change in copy.changes()? {
            let key = key(copy, &change);
            if copy.is_git_data(&change.real) {
                git.extend((change.real.extension() != Some("lock".as_ref())).then_some(change));
                continue;
            }
            if change.own.as_deref().is_some_and(is_cache) && !ignores.is_tracked(&change.real) {
                tagged.push(change.real.clone());
            }
            let made = ignores.generated(&copy.project, &change.real);
            let made = made.or(tagged.iter().find(|top| change.real.starts_with(top)).map(|top| &**top));
            let was_named =
                first.contains_key(&key) && !tagged.iter().any(|top| change.real.starts_with(top));
            match made.filter(|_| !was_named).map(Path::to_owned) {
                None => files.push(change),
                Some(_) if copy::is_cache(key.as_ref()) => {}
                Some(top) if holds_packages(&top) => packages.entry(top).or_default().push(change),
                // A build tool could take the copy's output for that of the merged sources.
                Some(_) if change.own.as_ref().is_some_and(|own| own.is_dir()) => {}
                Some(top) => _ = work.left_out.insert(top),
            }
        }
        // Spelt as the system does, which is how copies are taken.
        let folder = settings::real(&copy.folder)?;
        let edits = |changes: &[Change]| {
            let edits = map_in_parallel(changes, |change| edit(project, copy, &folder, &first, change));
            edits.into_iter().flatten().collect::<Vec<_>>()
        };
        (work.files, work.git) = (edits(&files), edits(&git));
        for Edit { path, after, .. } in work.files.iter().chain(&work.git) {
            if let Node::Skipped(why) = after {
                bail!(
                    "{} cannot be taken from the copy: {}",
                    "无法从副本中取出 {}：{}",
                    path.display(),
                    why.reason()
                );
            }
        }
        for (top, changes) in packages {
            let bytes: u64 =
                changes.iter().filter_map(|it| Some(Stamp::at(it.own.as_ref()?).ok()?.size)).sum();
            // Python's scripts name the folder that they were installed in.
            let is_movable = copy.is_overlay || !top.to_string_lossy().ends_with("venv");
            let fits =
                is_movable && changes.len() <= MOST_PACKAGE_PATHS && bytes <= project.limits.written_bytes;
            match fits.then(|| edits(&changes)).filter(|all| all.iter().all(|edit| !edit.after.is_skipped()))
            {
                Some(edits) => _ = work.packages.insert(top, edits),
                None => _ = work.left_out.insert(top),
            }
        }
        let is_newer = |path: PathBuf| Stamp::at(&path).is_ok_and(|stamp| stamp.changed > copy.created);
        work.git_moved = settings::git_folder(&project.root)
            .is_some_and(|git| is_newer(git.join("HEAD")) || is_newer(git.join("logs/HEAD")));
        work.describe(project);
        Ok(work)
    }

    fn describe(&mut self, project: &Project) {
        for edit in self.files.iter().filter(|edit| !edit.is_of_folder()) {
            let path = project.shown(&edit.path);
            let mut edit = edit.clone();
            if edit.before.is_skipped() {
                edit.before = Node::at(&project.store, &project.root.join(&edit.path), &edit.after);
            }
            match patch(project, &edit) {
                Some(patch) => self.patch += &patch,
                None => self.unpatched.push(path.clone()),
            }
            self.created.extend(edit.before.is_absent().then(|| path.clone()));
            self.diffs.push(
                edit.diff(&project.store, path.clone()).unwrap_or(FileDiff { path, ..FileDiff::default() }),
            );
        }
        self.diffs.sort_by(|a, b| a.path.cmp(&b.path));
    }

    pub fn changed(&self) -> Vec<Changed> {
        let count =
            |diff: &FileDiff| Changed { path: diff.path.clone(), added: diff.added, removed: diff.removed };
        self.diffs.iter().map(count).collect()
    }

    /// Whether it committed, or moved a branch or tag in another way.
    pub fn moves_refs(&self) -> bool {
        self.git.iter().any(|edit| is_ref(&edit.path))
    }

    pub fn is_empty(&self) -> bool {
        self.diffs.is_empty() && self.packages.values().all(Vec::is_empty) && !self.moves_refs()
    }

    pub fn changed_outside(&self) -> BTreeSet<PathBuf> {
        self.outside.iter().filter(|edit| !edit.is_of_folder()).map(|edit| edit.path.clone().into()).collect()
    }
}

/// The names below the repository's data folder.
fn in_git(key: &Key) -> Vec<&std::ffi::OsStr> {
    let names: Vec<_> = Path::new(key).iter().collect();
    let start = names.iter().rposition(|name| name.as_encoded_bytes().ends_with(b".git"));
    names[start.map_or(0, |at| at + 1)..].to_vec()
}

pub(super) fn is_object(key: &Key) -> bool {
    in_git(key).iter().take_while(|name| **name != "refs").any(|name| *name == "objects")
}

pub(super) fn is_ref(key: &Key) -> bool {
    let mut names = in_git(key).into_iter().take_while(|name| *name != "logs");
    names.any(|name| ["HEAD", "refs", "packed-refs", "reftable"].iter().any(|it| name == *it))
}

fn key(copy: &PrivateCopy, change: &Change) -> Key {
    change.real.strip_prefix(&copy.project).unwrap_or(&change.real).into()
}

/// `None` if the copy left the path as it was.
fn edit(
    project: &Project,
    copy: &PrivateCopy,
    folder: &Path,
    first: &HashMap<Key, Node>,
    change: &Change,
) -> Option<Edit> {
    let (path, store) = (key(copy, change), &project.store);
    let own = change.own.as_ref().and_then(|own| Some(folder.join(own.strip_prefix(&copy.folder).ok()?)));
    let after = match own.map_or(Node::Absent, |own| Node::at(store, &own, &Node::Absent)) {
        Node::Skipped(NoCopy::Special) => return None,
        Node::Link(target) => Node::Link(copy.outside(target.as_ref()).into()),
        node => node,
    };
    let present = Node::at(store, &project.root.join(&path), &after);
    let is_untouched = Stamp::at(&change.real).is_ok_and(|stamp| stamp.changed <= copy.created);
    let before = match first.get(&path) {
        _ if is_untouched => present,
        Some(before) => before.clone(),
        None if present.is_absent() || present == after => present,
        None if present.is_folder() && after.is_folder() => return None,
        None if present.is_folder() => present,
        // The user has since put it in a folder that the copy removed.
        None if after.is_absent() && !copy.is_git_data(&change.real) => return None,
        None => Node::Skipped(NoCopy::Outside),
    };
    (before != after).then_some(Edit { path, before, after })
}

fn patch(project: &Project, Edit { path, before, after }: &Edit) -> Option<String> {
    // Each side's mode and text.
    let side = |node: &Node| match node {
        Node::Absent | Node::Folder { .. } => Some((None, String::new())),
        Node::Link(target) => Some((Some("120000"), target.to_str()?.to_owned())),
        Node::File { mode, .. } => {
            let text =
                String::from_utf8(project.store.get(&node.blob()?)?).ok().filter(|it| !it.contains('\0'))?;
            Some((Some(if mode & 0o100 == 0 { "100644" } else { "100755" }), text))
        }
        Node::Skipped(_) => None,
    };
    let ((old_mode, old), (new_mode, new)) = (side(before)?, side(after)?);
    let name = Path::new(path).iter().map(|part| part.to_str()).collect::<Option<Vec<_>>>()?.join("/");
    if name.contains(char::is_control)
        || (old_mode == Some("120000")) != (new_mode == Some("120000")) && old_mode.and(new_mode).is_some()
    {
        return None;
    }
    let quoted = |side: &str| match name.contains([' ', '"', '\\']) {
        true => format!("\"{side}/{}\"", name.replace('\\', r"\\").replace('"', "\\\"")),
        false => format!("{side}/{name}"),
    };
    let mut patch = format!("diff --git {} {}\n", quoted("a"), quoted("b"));
    patch += &match (old_mode, new_mode) {
        (None, Some(mode)) => format!("new file mode {mode}\n"),
        (Some(mode), None) => format!("deleted file mode {mode}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ if old == new => return None,
        _ => String::new(),
    };
    if old != new {
        let named = |mode: Option<&str>, side| mode.map_or_else(|| "/dev/null".into(), |_| quoted(side));
        patch +=
            &format!("--- {}\n+++ {}\n{}", named(old_mode, "a"), named(new_mode, "b"), unified(&old, &new));
    }
    Some(patch)
}
