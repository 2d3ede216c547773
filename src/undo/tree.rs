//! Keeps the manifest equal to the project's files, and reports what differs.
//!
//! The change feed only says where to look. Without one, or when it lost events, every path is compared.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Site;
use super::ignores::{Ignores, InForce};
use super::manifest::Manifest;
use super::node::{Content, Difference, Entry, Node, Skip, now};
use super::objects::Packs;
use super::scan::{in_parallel, list};
use super::store::pack_name;
use crate::workspace::watch::{Feed, Kind, Nanos, Stamp};

const RULES: &str = ".gitignore";

pub struct Tree {
    pub manifest: Manifest,
    /// Where what is lent lies.
    pub packs: Packs,
    /// Git has lost one loan, so the others must be checked.
    pub doubts_loans: bool,
    feed: Option<Feed>,
    ignores: Ignores,
    /// Files with hard links, which the feed can miss.
    linked: HashSet<PathBuf>,
    /// Whether the store and the repository were as they are now when last checked.
    sources: Option<(Option<Stamp>, bool)>,
    /// Files newly left out for another reason than being ignored.
    pub skipped: Vec<(PathBuf, Skip)>,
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
    site: &'a Site,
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
    pub fn new(manifest: Manifest, feed: Option<Feed>) -> Self {
        let (packs, ignores, linked) = Default::default();
        Self {
            manifest,
            packs,
            doubts_loans: false,
            feed,
            ignores,
            linked,
            sources: None,
            skipped: Vec::new(),
        }
    }

    pub fn has_feed(&self) -> bool {
        self.feed.is_some()
    }

    /// Catches up with the disk. Returns the differences if asked to `report`.
    pub fn refresh(&mut self, site: &Site, report: bool) -> Vec<Difference> {
        let first = self.sources.is_none();
        let in_repository = site.root.join(".git").exists();
        let lost_copies = self.check_sources(site, in_repository);
        let touched = self.feed.as_mut().and_then(Feed::drain).filter(|_| !first && !lost_copies);
        let limits = &site.limits;
        let mut pass = Pass {
            tree: self,
            site,
            started: now(),
            rejudge: first && !report,
            max_paths: if in_repository { limits.paths_in_repository } else { limits.paths_elsewhere },
            visits: BTreeMap::new(),
            unread: Vec::new(),
            found: report.then(Vec::new),
        };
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

    /// Marks for copying again what was pruned, or lent by a repository that no longer vouches for it.
    fn check_sources(&mut self, site: &Site, in_repository: bool) -> bool {
        let store = Stamp::at(&site.store.folder).ok();
        let earlier = self.sources.replace((store, in_repository));
        let doubts_loans = std::mem::take(&mut self.doubts_loans);
        if earlier == self.sources && !doubts_loans {
            return false;
        }
        let names = site.store.names();
        self.manifest.check_base(&names);
        let check_loans =
            doubts_loans || earlier.is_none_or(|(_, was_in_repository)| was_in_repository != in_repository);
        let (mut packs, mut kept) = (HashMap::new(), None);
        self.manifest.unsettle(|entry| match entry.node {
            Node::File { content: Content::Stored(blob), .. } => {
                !*packs.entry(blob.pack).or_insert_with(|| names.contains(&pack_name(blob.pack)))
            }
            Node::File { content: Content::Lent(id), .. } if check_loans => {
                let ask_git = || {
                    let Some(git) = site.repository() else { return HashSet::new() };
                    if earlier.is_none() {
                        self.packs = git.objects.hold_packs();
                    }
                    git.kept()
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
        let root = &self.site.root;
        while let Some((depth, level)) = self.visits.pop_first() {
            let is_folder =
                |path: &Path| self.tree.manifest.get(path).is_some_and(|entry| entry.node.is_folder());
            let mut level: Vec<_> =
                level.into_iter().filter(|(path, _)| depth == 0 || is_folder(path)).collect();
            level.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
            for batch in level.chunks(256) {
                if self.tree.manifest.len + self.unread.len() > self.max_paths {
                    batch.iter().for_each(|(folder, _)| self.give_up(folder, Skip::Crowded));
                }
                let is_open =
                    |path: &Path| self.tree.manifest.get(path).is_none_or(|entry| entry.node.is_folder());
                let batch: Vec<_> = batch.iter().filter(|(folder, _)| is_open(folder)).collect();
                // Watched before it is listed, so that no change falls between the two.
                for (folder, _) in batch.iter().filter(|(_, visit)| visit.names.is_none()) {
                    self.tree.feed.take_if(|feed| !feed.watch(root, folder));
                }
                let listings =
                    in_parallel(&batch, |(folder, visit)| list(&root.join(folder), visit.names.as_deref()));
                for ((folder, visit), listing) in batch.into_iter().zip(listings) {
                    match listing {
                        Ok(listing) => self.compare_folder(folder, visit, &listing),
                        Err(_) => self.give_up(folder, Skip::Unreadable),
                    }
                }
            }
        }
        self.read_files();
    }

    /// Leaves out a folder of which nothing is known yet.
    fn give_up(&mut self, folder: &Path, why: Skip) {
        let manifest = &self.tree.manifest;
        if let Some(entry) = manifest.get(folder).filter(|_| manifest.listing(folder).is_none()) {
            self.set(folder, Entry::new(Node::Skipped(why), entry.stamp), true);
        }
    }

    fn compare_folder(&mut self, folder: &Path, visit: &Visit, listing: &[(OsString, Stamp)]) {
        let known = self.tree.manifest.listing(folder);
        let was = |name: &OsStr| known.and_then(|known| known.get(name));
        let same_rules = match (was(RULES.as_ref()), listing.iter().find(|(name, _)| name == RULES)) {
            (Some(rules), Some((_, stamp))) => rules.holds_for(stamp),
            (rules, stamp) => rules.is_none() && stamp.is_none(),
        };
        if visit.names.is_none() && !same_rules {
            self.tree.ignores.forget(folder);
        }
        let rules = self.tree.ignores.inside(&self.site.root, folder);
        let (mut open, mut met) = (Vec::new(), 0);
        for (name, stamp) in listing {
            let old = was(name);
            met += usize::from(old.is_some());
            let is_same =
                old.is_some_and(|old| matches!(old.node, Node::File { .. }) && old.holds_for(stamp));
            let now_left_out = || stamp.size > self.site.limits.file_bytes || rules.ignores(name, false);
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
            self.set(&folder.join(name), Entry::default(), false);
        }
        for (name, stamp, old) in open {
            self.compare((folder, name), stamp, &old, &rules, visit.adopted);
        }
    }

    fn compare(
        &mut self,
        (folder, name): (&Path, &OsStr),
        stamp: Stamp,
        old: &Entry,
        rules: &InForce,
        adopted: bool,
    ) {
        let path = folder.join(name);
        let covered = !old.node.is_absent() && !old.node.is_skipped() && old.stamp.kind == stamp.kind;
        let is_folder = stamp.kind == Kind::Folder;
        let skip = if name == ".git" {
            Some(Skip::Repository)
        } else if is_folder && self.site.own_data.as_ref() == Some(&path)
            || (self.rejudge || !covered) && rules.ignores(name, is_folder)
        {
            Some(Skip::Ignored)
        } else {
            (stamp.kind == Kind::File && stamp.size > self.site.limits.file_bytes).then_some(Skip::Large)
        };
        if stamp.linked && skip.is_none() {
            self.tree.linked.insert(path.clone());
        }
        if let Some(why) = skip {
            self.set(&path, Entry::new(Node::Skipped(why), stamp), adopted);
        } else if is_folder {
            self.set(&path, Entry::new(Node::Folder { mode: stamp.mode }, stamp), adopted);
            self.visit_all(&path, adopted || old.node.is_skipped());
        } else if !old.holds_for(&stamp) || old.node == Node::Skipped(Skip::Ignored) {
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
        let (site, started) = (self.site, self.started);
        let mut unread = std::mem::take(&mut self.unread);
        let bytes: u64 = unread.iter().map(|file| file.stamp.size).sum();
        // What a command changed is always copied, since redo needs it whatever becomes of git's objects.
        let may_borrow = self.found.is_none() && !site.limits.copies_anyway(unread.len(), bytes);
        if let Some(git) = may_borrow.then(|| site.repository()).flatten() {
            self.tree.packs = git.objects.hold_packs();
            let files: Vec<_> = unread.iter().map(|file| (&*file.path, &file.stamp)).collect();
            let loans = git.lend(&files, &site.limits);
            for (file, loan) in std::mem::take(&mut unread).into_iter().zip(loans) {
                let Some(id) = loan else {
                    unread.push(file);
                    continue;
                };
                let node = Node::File { mode: file.stamp.mode, content: Content::Lent(id) };
                self.set(&file.path, Entry::new(node, file.stamp), file.adopted);
            }
        }
        unread.sort_by_key(|file| file.stamp.size);
        let mut total = 0;
        let fits = unread.iter().take_while(|file| {
            total += file.stamp.size;
            total <= site.limits.copied_bytes
        });
        let mut entries = in_parallel(&unread[..fits.count()], |file| {
            let earlier = self.tree.manifest.get(&file.path).and_then(|entry| entry.node.blob());
            Entry::capture(&site.store, &site.root.join(&file.path), file.stamp, started, earlier)
        })
        .into_iter();
        for file in unread {
            let entry =
                entries.next().unwrap_or_else(|| Entry::new(Node::Skipped(Skip::Crowded), file.stamp));
            self.set(&file.path, entry, file.adopted);
        }
    }

    fn forget_children(&mut self, folder: &Path, adopted: bool) {
        let children = self.tree.manifest.listing(folder).into_iter().flat_map(HashMap::keys);
        for child in children.map(|name| folder.join(name)).collect::<Vec<_>>() {
            self.set(&child, Entry::default(), adopted);
        }
    }

    fn set(&mut self, path: &Path, entry: Entry, adopted: bool) {
        let absent = Entry::default();
        let old = self.tree.manifest.get(path).unwrap_or(&absent);
        if let Node::Skipped(why @ (Skip::Large | Skip::Crowded | Skip::NoRoom)) = entry.node
            && (self.rejudge || old.node != entry.node)
        {
            self.tree.skipped.push((path.to_owned(), why));
        }
        // A folder's stamp moves with every file made in it, which is no news.
        let same_folder =
            old.node == entry.node && old.stamp.kind == Kind::Folder && old.stamp.inode == entry.stamp.inode;
        if same_folder || *old == entry {
            return;
        }
        if old.node.is_folder() && !entry.node.is_folder() {
            self.forget_children(path, adopted);
            self.tree.ignores.forget(path);
        }
        let old = self.tree.manifest.put(path, entry.clone());
        if let Some(found) = self.found.as_mut().filter(|_| !adopted) {
            found.extend(Difference::between(path, &old, &entry));
        }
    }
}
