//! Keeps the manifest equal to the project's files, and reports what differs.
//!
//! The watcher only says where to look. Without one, or when it lost events, every path is compared.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Project;
use super::ignores::IgnoreCache;
use super::manifest::Manifest;
use super::node::{Content, Difference, FileState, Node, now};
use super::store::pack_name;
use crate::protocol::NoCopy;
use crate::workspace::git::Packs;
use crate::workspace::parallel::map_in_parallel;
use crate::workspace::watch::{Kind, Nanos, Stamp, Watcher, list};

const RULES: &str = ".gitignore";

#[derive(Default)]
pub struct Tree {
    pub manifest: Manifest,
    /// Where the contents that are left to git lie.
    packs: Packs,
    /// Git has lost one object, so the others must be checked.
    git_lost_objects: bool,
    watcher: Option<Watcher>,
    ignores: IgnoreCache,
    /// Left out for as long as git does not track them.
    ignored: HashSet<PathBuf>,
    index: Option<Stamp>,
    /// Files with hard links, which the watcher can miss.
    linked: HashSet<PathBuf>,
    /// Whether the store and the repository were as they are now when last checked.
    sources: Option<(Option<Stamp>, bool)>,
    /// A covered file whose copy could not be written.
    pub no_room: Option<PathBuf>,
    /// Files newly left out for another reason than being ignored.
    pub skipped: Vec<(PathBuf, NoCopy)>,
}

/// A folder to compare: some names in it, or all that is under it.
#[derive(Default)]
struct Visit {
    names: Option<Vec<OsString>>,
    /// It was there before without being covered, so nothing in it is new.
    adopted: bool,
}

struct Unread {
    path: PathBuf,
    stamp: Stamp,
    adopted: bool,
}

/// One comparison.
struct Pass<'a> {
    tree: &'a mut Tree,
    project: &'a Project,
    started: Nanos,
    /// Ignore rules apply to covered paths too. Otherwise a path stays covered, whatever a command
    /// does to the rules.
    rejudge: bool,
    max_paths: usize,
    /// By depth, so that a folder is settled before what is in it.
    visits: BTreeMap<usize, HashMap<PathBuf, Visit>>,
    unread: Vec<Unread>,
    found: Option<Vec<Difference>>,
}

impl Tree {
    pub fn new(manifest: Manifest, watcher: Option<Watcher>) -> Self {
        Self { manifest, watcher, ..Self::default() }
    }

    pub fn has_watcher(&self) -> bool {
        self.watcher.is_some()
    }

    /// Copies out of git the earlier contents of changed files, while it still has them.
    pub fn copy_from_git(&mut self, project: &Project, differences: &mut Vec<Difference>) {
        let in_git = |change: &Difference| match change.before.node {
            Node::File { content: Content::InGit(id), .. } => Some(id),
            _ => None,
        };
        let mut ids: Vec<_> = differences.iter().filter_map(in_git).collect();
        if ids.is_empty() {
            return;
        }
        let keep = |bytes: &[u8]| project.store.put(bytes, None);
        let mut blobs =
            project.repository().map(|git| git.objects.fetch(ids.clone(), keep)).unwrap_or_default();
        ids.retain(|id| !blobs.contains_key(id));
        self.git_lost_objects = !ids.is_empty();
        // What cannot be had is reported as missing when it is to be restored.
        blobs.extend(self.packs.fetch(ids, keep, &project.folder).unwrap_or_default());
        differences.retain_mut(|change| {
            let blob = in_git(change).and_then(|id| blobs.get(&id));
            if let (Some(blob), Node::File { content, .. }) = (blob, &mut change.before.node) {
                *content = Content::Stored(*blob);
            }
            blob.is_none() || change.before.node != change.after.node
        });
    }

    /// Catches up with the disk. Returns the differences if asked to `report`.
    pub fn refresh(&mut self, project: &Project, report: bool) -> Vec<Difference> {
        let first = self.sources.is_none();
        let in_repository = project.root.join(".git").exists();
        let lost_copies = self.check_sources(project, in_repository);
        let lacked_room = self.no_room.take().is_some();
        let touched =
            self.watcher.as_mut().and_then(Watcher::drain).filter(|_| !first && !lost_copies && !lacked_room);
        let limits = &project.limits;
        let mut pass = Pass {
            tree: self,
            project,
            started: now(),
            rejudge: first && !report,
            max_paths: if in_repository { limits.paths_in_repository } else { limits.paths_elsewhere },
            visits: BTreeMap::new(),
            unread: Vec::new(),
            found: report.then(Vec::new),
        };
        let index = Stamp::at(&project.root.join(".git/index")).ok();
        if std::mem::replace(&mut pass.tree.index, index) != index {
            let Tree { ignores, ignored, .. } = &mut *pass.tree;
            ignores.tracked.clear();
            let added: Vec<_> =
                ignored.extract_if(|path| ignores.is_tracked(&project.root.join(path))).collect();
            added.iter().for_each(|path| pass.visit_name(path));
        }
        let linked = pass.tree.linked.len();
        if let Some(touched) = &touched {
            touched.union(&pass.tree.linked.clone()).for_each(|path| pass.visit_name(path));
            pass.run();
        }
        // A new hard link may have been used to write a file that had only one name so far.
        if touched.is_none() || pass.tree.linked.len() > linked {
            pass.visit_all(Path::new(""), false);
            pass.run();
        }
        pass.found.unwrap_or_default()
    }

    /// Marks for copying again what was pruned, or left to a repository whose index no longer has it.
    fn check_sources(&mut self, project: &Project, in_repository: bool) -> bool {
        let store = Stamp::at(&project.store.folder).ok();
        let earlier = self.sources.replace((store, in_repository));
        let git_lost_objects = std::mem::take(&mut self.git_lost_objects);
        if earlier == self.sources && !git_lost_objects {
            return false;
        }
        let names = project.store.names();
        self.manifest.check_base(&names);
        let check_git = git_lost_objects
            || earlier.is_none_or(|(_, was_in_repository)| was_in_repository != in_repository);
        let (mut packs, mut kept) = (HashMap::new(), None);
        self.manifest.unsettle(|state| match state.node {
            Node::File { content: Content::Stored(blob), .. } => {
                !*packs.entry(blob.pack).or_insert_with(|| names.contains(&pack_name(blob.pack)))
            }
            Node::File { content: Content::InGit(id), .. } if check_git => {
                let ask_git = || {
                    let Some(git) = project.repository() else { return HashSet::new() };
                    if earlier.is_none() {
                        self.packs = git.objects.hold_packs();
                    }
                    git.unfiltered_files().into_values().map(|file| file.id).collect()
                };
                !kept.get_or_insert_with(ask_git).contains(&id)
            }
            _ => false,
        })
    }
}

impl Pass<'_> {
    fn visit_all(&mut self, folder: &Path, adopted: bool) {
        let level = self.visits.entry(folder.components().count()).or_default();
        level.insert(folder.to_owned(), Visit { names: None, adopted });
    }

    fn visit_name(&mut self, path: &Path) {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return };
        if name == RULES {
            return self.visit_all(folder, false);
        }
        let level = self.visits.entry(folder.components().count()).or_default();
        let visit =
            level.entry(folder.to_owned()).or_insert(Visit { names: Some(Vec::new()), adopted: false });
        if let Some(names) = &mut visit.names {
            names.push(name.to_owned());
        }
    }

    fn run(&mut self) {
        let root = &self.project.root;
        while let Some((depth, level)) = self.visits.pop_first() {
            let is_folder =
                |path: &Path| self.tree.manifest.get(path).is_some_and(|state| state.node.is_folder());
            let mut level: Vec<_> =
                level.into_iter().filter(|(path, _)| depth == 0 || is_folder(path)).collect();
            level.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
            for batch in level.chunks(256) {
                if self.tree.manifest.len + self.unread.len() > self.max_paths {
                    batch.iter().for_each(|(folder, _)| self.give_up(folder, NoCopy::OverLimit));
                }
                let is_open =
                    |path: &Path| self.tree.manifest.get(path).is_none_or(|state| state.node.is_folder());
                let batch: Vec<_> = batch.iter().filter(|(folder, _)| is_open(folder)).collect();
                // Watched before it is listed, so that no change falls between the two.
                for (folder, _) in batch.iter().filter(|(_, visit)| visit.names.is_none()) {
                    self.tree.watcher.take_if(|watcher| !watcher.watch(root, folder));
                }
                let listings = map_in_parallel(&batch, |(folder, visit)| {
                    list(&root.join(folder), visit.names.as_deref())
                });
                for ((folder, visit), listing) in batch.into_iter().zip(listings) {
                    match listing {
                        Ok(listing) => self.compare_folder(folder, visit, &listing),
                        Err(_) => self.give_up(folder, NoCopy::Unreadable),
                    }
                }
            }
        }
        self.read_files();
    }

    /// Leaves out a folder of which nothing is known yet.
    fn give_up(&mut self, folder: &Path, why: NoCopy) {
        let manifest = &self.tree.manifest;
        if let Some(state) = manifest.get(folder).filter(|_| manifest.listing(folder).is_none()) {
            self.set(folder, FileState::new(Node::Skipped(why), state.stamp), true);
        }
    }

    fn compare_folder(&mut self, folder: &Path, visit: &Visit, listing: &[(OsString, Stamp)]) {
        let (known, real) = (self.tree.manifest.listing(folder), self.project.root.join(folder));
        let was = |name: &OsStr| known.and_then(|known| known.get(name));
        let same_rules = match (was(RULES.as_ref()), listing.iter().find(|(name, _)| name == RULES)) {
            (Some(rules), Some((_, stamp))) => rules.holds_for(stamp),
            (rules, stamp) => rules.is_none() && stamp.is_none(),
        };
        if visit.names.is_none() && !same_rules {
            self.tree.ignores.forget(&real);
        }
        let rules = self.tree.ignores.inside(&self.project.root, &real);
        let in_ignored = self.tree.ignores.is_ignored(&self.project.root, &real, true);
        let is_ignored = |name: &OsStr, is_folder| in_ignored || rules.covers(&real.join(name), is_folder);
        let (mut open, mut met) = (Vec::new(), 0);
        for (name, stamp) in listing {
            let old = was(name);
            met += usize::from(old.is_some());
            let is_same =
                old.is_some_and(|old| matches!(old.node, Node::File { .. }) && old.holds_for(stamp));
            let now_left_out = || stamp.size > self.project.limits.file_bytes || is_ignored(name, false);
            if !is_same || stamp.linked || self.rejudge && now_left_out() {
                open.push((name, *stamp, old.cloned().unwrap_or_default()));
            }
        }
        let mut gone: HashSet<_> = match (&visit.names, known) {
            (Some(names), _) => names.iter().cloned().collect(),
            (None, Some(known)) if met < known.len() => known.keys().cloned().collect(),
            (None, _) => HashSet::new(),
        };
        for (name, _) in listing {
            gone.remove(name);
        }
        for name in gone {
            self.set(&folder.join(name), FileState::default(), false);
        }
        for (name, stamp, old) in open {
            self.compare(
                (folder, name),
                stamp,
                &old,
                || is_ignored(name, stamp.kind == Kind::Folder),
                visit.adopted,
            );
        }
    }

    fn compare(
        &mut self,
        (folder, name): (&Path, &OsStr),
        stamp: Stamp,
        old: &FileState,
        is_ignored: impl Fn() -> bool,
        adopted: bool,
    ) {
        let path = folder.join(name);
        let covered = !old.node.is_absent() && !old.node.is_skipped() && old.stamp.kind == stamp.kind;
        let is_folder = stamp.kind == Kind::Folder;
        let skip = if name == ".git" {
            Some(NoCopy::Repository)
        } else if is_folder && self.project.own_data.as_ref() == Some(&path) {
            Some(NoCopy::Ignored)
        } else if (self.rejudge || !covered)
            && is_ignored()
            && !self.tree.ignores.is_tracked(&self.project.root.join(&path))
        {
            self.tree.ignored.insert(path.clone());
            Some(NoCopy::Ignored)
        } else {
            (stamp.kind == Kind::File && stamp.size > self.project.limits.file_bytes).then_some(NoCopy::Large)
        };
        if stamp.linked && skip.is_none() {
            self.tree.linked.insert(path.clone());
        }
        if let Some(why) = skip {
            self.set(&path, FileState::new(Node::Skipped(why), stamp), adopted);
        } else if is_folder {
            self.set(&path, FileState::new(Node::Folder { mode: stamp.mode }, stamp), adopted);
            self.visit_all(&path, adopted || old.node.is_skipped());
        } else if !old.holds_for(&stamp) || old.node == Node::Skipped(NoCopy::Ignored) {
            if old.node.is_folder() {
                self.forget_children(&path, adopted);
                self.visits
                    .values_mut()
                    .for_each(|level| level.retain(|folder, _| !folder.starts_with(&path)));
            }
            self.unread.push(Unread { path, stamp, adopted });
        }
    }

    fn read_files(&mut self) {
        let (project, started) = (self.project, self.started);
        let mut unread = std::mem::take(&mut self.unread);
        let bytes: u64 = unread.iter().map(|file| file.stamp.size).sum();
        // What a command changed is always copied, since redo needs it whatever becomes of git's objects.
        let is_large = unread.len() > project.limits.own_files || bytes > project.limits.own_bytes;
        let may_use_git = self.found.is_none() && is_large;
        if let Some(git) = may_use_git.then(|| project.repository()).flatten() {
            self.tree.packs = git.objects.hold_packs();
            let files: Vec<_> = unread.iter().map(|file| (&*file.path, &file.stamp)).collect();
            let ids = git.blob_ids(&files, project.limits.copied_bytes / 2);
            for (file, id) in std::mem::take(&mut unread).into_iter().zip(ids) {
                let Some(id) = id else {
                    unread.push(file);
                    continue;
                };
                let node = Node::File { mode: file.stamp.mode, content: Content::InGit(id) };
                self.set(&file.path, FileState::new(node, file.stamp), file.adopted);
            }
        }
        unread.sort_by_key(|file| file.stamp.size);
        let mut total = 0;
        let fits = unread.iter().take_while(|file| {
            total += file.stamp.size;
            total <= project.limits.copied_bytes
        });
        let mut entries = map_in_parallel(&unread[..fits.count()], |file| {
            let earlier = self.tree.manifest.get(&file.path).and_then(|state| state.node.blob());
            FileState::capture(&project.store, &project.root.join(&file.path), file.stamp, started, earlier)
        })
        .into_iter();
        for file in unread {
            let state = entries
                .next()
                .unwrap_or_else(|| FileState::new(Node::Skipped(NoCopy::OverLimit), file.stamp));
            self.set(&file.path, state, file.adopted);
        }
    }

    fn forget_children(&mut self, folder: &Path, adopted: bool) {
        let children = self.tree.manifest.listing(folder).into_iter().flat_map(HashMap::keys);
        for child in children.map(|name| folder.join(name)).collect::<Vec<_>>() {
            self.set(&child, FileState::default(), adopted);
        }
    }

    fn set(&mut self, path: &Path, state: FileState, adopted: bool) {
        let absent = FileState::default();
        let old = self.tree.manifest.get(path).unwrap_or(&absent);
        if let Node::Skipped(why @ (NoCopy::Large | NoCopy::OverLimit | NoCopy::NoRoom)) = state.node
            && (self.rejudge || old.node != state.node)
        {
            self.tree.skipped.push((path.to_owned(), why));
        }
        if state.node == Node::Skipped(NoCopy::NoRoom) {
            self.tree.no_room = Some(path.to_owned());
        }
        // A folder's stamp moves with every file made in it, which is no news.
        let same_folder =
            old.node == state.node && old.stamp.kind == Kind::Folder && old.stamp.inode == state.stamp.inode;
        if same_folder || *old == state {
            return;
        }
        if old.node.is_folder() && !state.node.is_folder() {
            self.forget_children(path, adopted);
            self.tree.ignores.forget(&self.project.root.join(path));
        }
        let old = self.tree.manifest.put(path, state.clone());
        if let Some(found) = self.found.as_mut().filter(|_| !adopted) {
            found.extend(Difference::between(path, &old, &state));
        }
    }
}
