//! Opens and closes calls, and journals what they changed.
//!
//! Writes that the system reports are recorded one by one, in `writes`, as are those to
//! the paths that a call names. For the rest, calls are
//! bracketed with comparisons. Calls may overlap, so every opening and closing first accounts for all that
//! differs since the last one: it may belong to a call that was open meanwhile, and is else the user's.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::sync::atomic::AtomicU64;

use anyhow::Result;

use super::blame::{blame, record};
use super::ignores::IgnoreCache;
use super::journal::{Baseline, Call, Event, Journal};
use super::manifest::Manifest;
use super::node::{Difference, FileState, Key, Node, now};
use super::tree::Tree;
use super::writes::Writing;
use super::{Change, Loss, Project, Recording, Writer};
use crate::protocol::{NoCopy, Text, text};
use crate::workspace::git::Packs;
use crate::workspace::watch::{Stamp, Watcher, affected};

const MAX_LABEL_BYTES: usize = 200;

#[derive(Default)]
pub struct Recorder {
    pub project: Project,
    pub journal: Journal,
    /// Built for the first call that is not observed.
    tree: Option<Tree>,
    pub calls: HashMap<u64, OpenCall>,
    pub ignores: IgnoreCache,
    /// Among what tools make, the paths that are covered because a call destroyed an earlier file there.
    pub rescued: HashSet<PathBuf>,
    pub writing: HashMap<Key, Writing>,
    /// How observed writes left each path since the last comparison, and how often it was copied.
    pub written: HashMap<Key, (FileState, u32)>,
    /// The bytes that may still be copied before and after writes, until the next call.
    pub room_before: AtomicU64,
    pub room_after: AtomicU64,
    said: HashSet<NoCopy>,
    pub notices: Vec<Text>,
}

#[derive(Default)]
pub struct OpenCall {
    pub alive: Weak<Recording>,
    pub named: Vec<PathBuf>,
    pub deleted: Vec<PathBuf>,
    /// What it made itself, and so may destroy.
    pub created: HashSet<PathBuf>,
    /// The paths that count as written until it returns.
    pub claimed: Vec<PathBuf>,
    /// The tools' folders that it has made or destroyed something in, once the journal says so.
    pub mentioned: HashSet<PathBuf>,
    /// How many files it has had rescued, and their bytes.
    pub rescued: (usize, u64),
    pub writer: Writer,
    /// Each with what it was before the call.
    changed: BTreeMap<Key, Node>,
}

impl Recorder {
    pub fn open(project: Project, journal: &Path) -> Result<Self> {
        let (journal, baseline) = Journal::open(journal)?;
        Packs::clear_leftovers(&project.folder);
        let mut recorder = Self { project, journal, ..Self::default() };
        if !recorder.journal.open.is_empty() {
            recorder.close_killed_calls(baseline)?;
        }
        Ok(recorder)
    }

    /// Anything may have happened since the kill, so no writer is known.
    fn close_killed_calls(&mut self, baseline: Baseline) -> Result<()> {
        let mut events = Vec::new();
        if self.is_comparing() && self.project.is_coverable {
            match Manifest::load(&self.project.store, &baseline.base) {
                Some(mut manifest) => {
                    for (path, state) in baseline.updates {
                        manifest.put(path.as_ref(), state);
                    }
                    self.tree = Some(Tree::new(manifest, None));
                }
                None => {
                    let compared = self.journal.open.values().filter(|call| call.compared);
                    events.extend(compared.map(|call| Event::Irreversible(call.turn, call.label.clone())));
                }
            }
        }
        let differences = self.compare(self.tree.is_some());
        self.tree = None;
        events.extend(blame(self, &differences));
        for (key, (call, before)) in &self.journal.writing {
            let after = FileState::look(&self.project.store, &self.project.root.join(key), before);
            let change = Difference::between(key.as_ref(), before, &after);
            events.extend(change.and_then(|change| record(self, &change, *call, false)));
            events.push(Event::Writing(key.clone(), None));
        }
        events.extend(self.journal.open.keys().copied().map(Event::Closed));
        self.journal.append(events)
    }

    fn is_comparing(&self) -> bool {
        self.journal.open.values().any(|call| call.compared)
    }

    /// Does now what the next comparison would have to wait for.
    pub fn warm(&mut self) -> Result<()> {
        if self.tree.as_ref().is_some_and(|tree| !tree.has_watcher()) { Ok(()) } else { self.account(true) }
    }

    /// Accounts for all that open calls have changed so far.
    pub fn catch_up(&mut self) -> Result<()> {
        if self.journal.open.is_empty() {
            return Ok(());
        }
        self.finish_all_writes(&[], |_| true).and(self.account(false))
    }

    /// Takes what has just been restored as the starting point of the calls still open.
    pub fn rebase(&mut self) -> Result<()> {
        if self.journal.open.is_empty() {
            return Ok(());
        }
        self.compare(self.is_comparing());
        let mut events = self.save_manifest();
        events.extend(self.journal.writing.iter().map(|(key, (call, before))| {
            let now = FileState::look(&self.project.store, &self.project.root.join(key), before);
            Event::Writing(key.clone(), Some((*call, now)))
        }));
        self.journal.append(events)
    }

    pub fn next_id(&self) -> u64 {
        self.journal.labels.len() as u64
    }

    pub fn before(&mut self, change: Change, alive: Weak<Recording>) -> Result<()> {
        let room = self.project.limits.written_bytes;
        (self.room_before, self.room_after, self.ignores) =
            (room.into(), room.into(), IgnoreCache::default());
        self.project.store.check_pack();
        *self.project.store.looked.lock() = HashMap::new();
        self.account(false)?;
        let Change { turn, label: whole, named, mut deleted, irreversible, writer } = change;
        let label = whole.trim().lines().next().unwrap_or_default();
        let mut label = label[..label.floor_char_boundary(MAX_LABEL_BYTES)].to_owned();
        if label.len() < whole.trim().len() {
            label.push('…');
        }
        let mut events: Vec<_> =
            irreversible.into_iter().map(|what| Event::Irreversible(turn, what)).collect();
        deleted.retain(|path| !self.project.root.join(path).is_symlink());
        let real = |paths: Vec<PathBuf>| {
            paths.iter().flat_map(|path| affected(&self.project.root.join(path))).collect()
        };
        let (mut named, deleted): (Vec<PathBuf>, _) = (real(named), real(deleted));
        named.retain(|path| !self.project.root.starts_with(path));
        if writer != Writer::FileTool && !self.project.is_coverable && self.said.insert(NoCopy::Outside) {
            let root = self.project.shown_root.display();
            self.notices.push(text!(
                "In {root}, undo covers only the files that a call names. Start in a project folder to cover all that commands change.",
                "在 {root} 中，撤销只覆盖调用指名的文件。请在项目文件夹中启动，以覆盖命令改动的全部文件。"
            ));
        }
        let id = self.next_id();
        events.push(Event::Opened(id, Call { turn, label, started: now(), ..Call::default() }));
        self.calls.insert(id, OpenCall { alive, named, deleted, writer, ..OpenCall::default() });
        self.journal.append(events)
    }

    /// From now on the whole project is compared for the call. Returns what it may destroy without a copy.
    pub fn start_comparing(&mut self, id: u64) -> Result<Option<Loss>> {
        self.account(true)?;
        let loss = self.claim_named(id, false);
        let no_room = self.tree.as_ref().and_then(|tree| tree.no_room.as_ref());
        let loss = no_room.map(|key| Loss { path: self.project.shown(key), why: NoCopy::NoRoom }).or(loss);
        self.journal.append(vec![Event::Compared(id)]).map(|()| loss)
    }

    /// What the call has changed. It stays open, unattended, while a process of it lives on.
    pub fn after(&mut self, id: u64) -> Result<Vec<PathBuf>> {
        self.watch_claimed(id);
        let claimed = self.calls.get_mut(&id).map(|call| std::mem::take(&mut call.claimed));
        claimed.into_iter().flatten().for_each(|path| _ = self.release(id, &path));
        let ended = self.ended_calls();
        let accounted = self.finish_all_writes(&ended, |call| *call == id).and(self.compare_and_blame(false));
        let changed = self.calls.get_mut(&id).map(|call| std::mem::take(&mut call.changed));
        self.journal.open.entry(id).and_modify(|call| call.unattended = true);
        accounted.and(self.close(ended))?;
        Ok(changed.into_iter().flatten().map(|(key, _)| self.project.shown(key)).collect())
    }

    pub fn account(&mut self, everything: bool) -> Result<()> {
        let ended = self.ended_calls();
        let accounted = self.finish_all_writes(&ended, |_| false).and(self.compare_and_blame(everything));
        accounted.and(self.close(ended))
    }

    pub fn ended_calls(&self) -> Vec<u64> {
        self.calls.iter().filter(|(_, call)| call.alive.strong_count() == 0).map(|(id, _)| *id).collect()
    }

    fn close(&mut self, ended: Vec<u64>) -> Result<()> {
        self.calls.retain(|id, _| !ended.contains(id));
        self.journal.append(ended.into_iter().map(Event::Closed).collect())
    }

    fn compare_and_blame(&mut self, everything: bool) -> Result<()> {
        if everything && self.tree.is_none() && self.project.is_coverable {
            let watcher = self.project.limits.use_watcher.then(Watcher::new).flatten();
            self.tree = Some(Tree::new(Manifest::latest(&self.project.store, &self.project.name), watcher));
        }
        let differences = self.compare(everything || self.is_comparing());
        let mut events = blame(self, &differences);
        events.extend(self.save_manifest());
        self.append(events)
    }

    pub fn append(&mut self, mut events: Vec<Event>) -> Result<()> {
        let mut by_hooks = Vec::new();
        for event in &events {
            match event {
                Event::Changed(record) if !record.edit.is_of_folder() => {
                    let Some(call) = self.calls.get_mut(&record.call) else { continue };
                    let key = &record.edit.path;
                    // A temporary file, or one that was written again as it was, is no change.
                    if *call.changed.entry(key.clone()).or_insert_with(|| record.edit.before.clone())
                        == record.edit.after
                    {
                        call.changed.remove(key);
                    }
                    if call.writer == Writer::FileTool && !call.named.contains(&self.project.root.join(key)) {
                        by_hooks.push(Event::ByHook(record.call, key.clone()));
                    }
                }
                Event::Uncopied(change) if change.why.is_failure() && self.said.insert(change.why) => {
                    self.notices.push(uncovered(change.path.as_ref(), 0, change.why));
                }
                _ => {}
            }
        }
        events.extend(by_hooks);
        let in_use = || self.tree.as_ref().map(|tree| tree.manifest.files_in_use()).unwrap_or_default();
        self.project.store.prune(in_use);
        self.journal.append(events)
    }

    /// What a later process needs in order to compare from here. That matters only after a kill.
    fn save_manifest(&mut self) -> Vec<Event> {
        let Project { store, name, .. } = &self.project;
        self.tree.as_mut().and_then(|tree| tree.manifest.save(store, name).ok()).unwrap_or_default()
    }

    /// What the next comparison would take this path to have been, if it would look at it.
    pub fn compared_state(&self, key: &Key) -> Option<Stamp> {
        let (manifest, path) =
            (&self.tree.as_ref().filter(|_| self.is_comparing())?.manifest, Path::new(key));
        manifest.listing(path.parent()?)?;
        let written = self.written.get(key).map(|(state, _)| state);
        Some(written.or(manifest.get(path)).map(|state| state.stamp).unwrap_or_default())
    }

    /// The differences that no observed write explains.
    fn compare(&mut self, everything: bool) -> Vec<Difference> {
        self.project.store.check_pack();
        let (report, written) = (self.is_comparing(), std::mem::take(&mut self.written));
        let mut differences = Vec::new();
        if let Some(tree) = self.tree.as_mut().filter(|_| everything) {
            differences = tree.refresh(&self.project, report);
            differences.retain_mut(|change| match written.get(&change.path) {
                _ if self.journal.writing.contains_key(&change.path) => false,
                Some((state, _)) if !change.after.node.is_skipped() => {
                    change.before = state.clone();
                    state.node != change.after.node
                }
                Some((state, _)) => !state.stamp.is_same_file(&change.after.stamp),
                None => true,
            });
            tree.copy_from_git(&self.project, &mut differences);
            let skipped = std::mem::take(&mut tree.skipped);
            for (first, why) in skipped.iter().filter(|(_, why)| self.said.insert(*why)) {
                let more = skipped.iter().filter(|(_, other)| other == why).count() - 1;
                self.notices.push(uncovered(first, more, *why));
            }
        }
        differences
    }
}

fn uncovered(first: &Path, more: usize, why: NoCopy) -> Text {
    let more = if more == 0 { Text::default() } else { text!(" and {more} more", " 及另外 {more} 个") };
    text!("Undo does not cover {}{more}: {}.", "撤销不覆盖 {}{more}：{}。", first.display(), why.reason())
}
