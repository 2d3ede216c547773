//! Brackets calls with comparisons and journals what they changed.
//!
//! Calls may overlap. Every opening and closing first accounts for all that differs since the last
//! one: it belongs to a call that was open meanwhile, or else to the user.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::Result;

use super::blame::{Until, blame};
use super::journal::{Baseline, Call, Event, Journal};
use super::manifest::Manifest;
use super::node::{Content, Difference, Entry, Key, Node, Skip, now};
use super::objects::Packs;
use super::tree::Tree;
use super::{Change, Site, Ticket};
use crate::workspace::watch::{Feed, Kind, Nanos, Stamp};

const MAX_LABEL_BYTES: usize = 200;

pub struct Recorder {
    pub site: Site,
    pub journal: Journal,
    /// Built for the first command.
    tree: Option<Tree>,
    tickets: HashMap<u64, Held>,
    said: HashSet<&'static str>,
    pub notes: Vec<String>,
}

struct Held {
    alive: Weak<()>,
    changed: Vec<Key>,
}

impl Recorder {
    pub fn open(site: Site, journal: &Path) -> Result<Self> {
        let (journal, baseline) = Journal::open(journal)?;
        Packs::clear_leftovers(&site.folder);
        let (tickets, said, notes) = Default::default();
        let mut recorder = Self { site, journal, tree: None, tickets, said, notes };
        if !recorder.journal.open.is_empty() {
            recorder.close_killed_calls(baseline)?;
        }
        Ok(recorder)
    }

    fn close_killed_calls(&mut self, baseline: Baseline) -> Result<()> {
        let mut lost = Vec::new();
        if self.command_is_open() && self.site.is_coverable {
            match Manifest::load(&self.site.store, &baseline.base) {
                Some(mut manifest) => {
                    baseline
                        .drift
                        .into_iter()
                        .for_each(|(path, entry)| drop(manifest.put(path.as_ref(), entry)));
                    self.tree = Some(Tree::new(manifest, None));
                }
                None => lost.extend(self.journal.open.values().filter(|call| call.anywhere).map(|call| {
                    Event::Stays(call.turn, format!("what was changed by the interrupted: {}", call.label))
                })),
            }
        }
        let differences = self.compare(self.tree.is_some());
        self.tree = None;
        let mut events = blame(&self.journal, &self.site, &differences, Until::Unknown);
        events.extend(lost.into_iter().chain(self.journal.open.keys().copied().map(Event::Closed)));
        self.journal.append(events)
    }

    fn command_is_open(&self) -> bool {
        self.journal.open.values().any(|call| call.anywhere)
    }

    /// Does now what the next command would have to wait for.
    pub fn warm(&mut self) -> Result<()> {
        if self.tree.as_ref().is_some_and(|tree| !tree.has_feed()) {
            return Ok(());
        }
        self.account(true, None, now())
    }

    /// Accounts for what open calls have changed so far.
    pub fn catch_up(&mut self) -> Result<()> {
        if self.journal.open.is_empty() { Ok(()) } else { self.account(false, None, now()) }
    }

    /// Takes what has just been restored as the starting point of the calls still open.
    pub fn rebase(&mut self) -> Result<()> {
        if self.journal.open.is_empty() {
            return Ok(());
        }
        let differences = self.compare(self.command_is_open());
        let events = self.state_events(&differences)?;
        self.journal.append(events)
    }

    pub fn before(&mut self, change: Change) -> Result<Ticket> {
        self.account(change.anywhere, None, now())?;
        let label = change.label.trim().lines().next().unwrap_or_default();
        let mut label = label[..label.floor_char_boundary(MAX_LABEL_BYTES)].to_owned();
        if label.len() < change.label.trim().len() {
            label.push('…');
        }
        let mut events: Vec<_> =
            change.irreversible.into_iter().map(|what| Event::Stays(change.turn, what)).collect();
        let mut named = BTreeSet::new();
        for path in change.named.iter().flat_map(|path| affected(&self.site.root.join(path))) {
            let key = self.site.key(&path);
            if key.is_empty() || named.contains(&key) {
                continue;
            }
            if Path::new(&key).components().any(|part| part.as_os_str() == ".git") {
                let what = format!("{} ({}), named by: {label}", key.display(), Skip::Repository.reason());
                events.push(Event::Stays(change.turn, what));
                continue;
            }
            events.extend(self.pin(&path, &key).map(|entry| Event::Pinned(key.clone(), entry)));
            named.insert(key);
        }
        let id = self.journal.labels.len() as u64;
        let Change { turn, anywhere, jobs_running, .. } = change;
        events.push(Event::Opened(id, Call { turn, label, named, anywhere, jobs_running, started: now() }));
        let alive = Arc::new(());
        self.tickets.insert(id, Held { alive: Arc::downgrade(&alive), changed: Vec::new() });
        self.journal.append(events)?;
        Ok(Ticket { id, _alive: alive })
    }

    /// The state of a named path, unless the tree already covers it as a folder.
    fn pin(&self, path: &Path, key: &Key) -> Option<Entry> {
        let known = self.tree.as_ref().and_then(|tree| tree.manifest.get(key.as_ref()));
        let earlier =
            Entry { node: known.map(|entry| entry.node.clone()).unwrap_or_default(), ..Entry::default() };
        let entry = Entry::look(&self.site.store, path, &earlier);
        match entry.node {
            Node::Skipped(Skip::Special) => None,
            Node::Folder { .. } if known.is_some() => None,
            Node::Folder { .. } => Some(Entry { node: Node::Skipped(Skip::Outside), ..entry }),
            _ => Some(entry),
        }
    }

    pub fn after(&mut self, ticket: Ticket, ended: Nanos) -> Result<Vec<PathBuf>> {
        let accounted = self.account(false, Some(ticket.id), ended);
        let mut changed = self.tickets.remove(&ticket.id).map(|held| held.changed).unwrap_or_default();
        changed.sort();
        changed.dedup();
        accounted.map(|()| changed.iter().map(|key| self.site.shown(key)).collect())
    }

    fn account(&mut self, for_command: bool, closing: Option<u64>, time: Nanos) -> Result<()> {
        if for_command && self.tree.is_none() {
            self.plant();
        }
        let differences = self.compare(for_command || self.command_is_open());
        let mut events = blame(&self.journal, &self.site, &differences, Until::Now(time));
        for event in &events {
            if let Event::Changed(record) = event
                && !record.edit.is_of_folder()
                && let Some(held) = self.tickets.get_mut(&record.call)
            {
                held.changed.push(record.edit.path.clone());
            }
        }
        let (state, saved) = match self.state_events(&differences) {
            Ok(state) => (state, Ok(())),
            Err(error) => (Vec::new(), Err(error)),
        };
        events.extend(state);
        let dropped = self.tickets.extract_if(|_, held| held.alive.strong_count() == 0).map(|(id, _)| id);
        events.extend(dropped.chain(closing).map(Event::Closed));
        self.site
            .store
            .prune(|| self.tree.as_ref().map(|tree| tree.manifest.files_in_use()).unwrap_or_default());
        self.journal.append(events).and(saved)
    }

    fn plant(&mut self) {
        if self.site.is_coverable {
            let feed = self.site.limits.use_feed.then(Feed::new).flatten();
            self.tree = Some(Tree::new(Manifest::latest(&self.site.store, &self.site.project), feed));
        } else if self.said.insert("home") {
            let root = self.site.shown_root.display();
            self.notes.push(format!(
                "In {root}, undo covers only the files that a call names. Start in a project folder to cover all that commands change."
            ));
        }
    }

    /// What a later process needs in order to compare from here.
    fn state_events(&mut self, differences: &[Difference]) -> Result<Vec<Event>> {
        let pinned = differences.iter().filter(|change| self.journal.pinned.contains_key(&change.path));
        let mut events: Vec<_> =
            pinned.map(|change| Event::Pinned(change.path.clone(), change.after.clone())).collect();
        if let Some(tree) = &mut self.tree {
            events.extend(tree.manifest.save(&self.site.store, &self.site.project)?);
        }
        Ok(events)
    }

    fn compare(&mut self, whole_tree: bool) -> Vec<Difference> {
        self.site.store.check_pack();
        let report = self.command_is_open();
        let mut differences = Vec::new();
        if let Some(tree) = self.tree.as_mut().filter(|_| whole_tree) {
            differences = tree.refresh(&self.site, report);
            differences.retain(|change| !self.journal.pinned.contains_key(&change.path));
            let skipped = std::mem::take(&mut tree.skipped);
            self.note_skipped(&skipped);
            self.call_in_loans(&mut differences);
        }
        for (key, before) in &self.journal.pinned {
            let after = Entry::look(&self.site.store, &self.site.root.join(key), before);
            differences.extend(Difference::between(key.as_ref(), before, &after));
        }
        differences
    }

    /// Copies out of git the earlier contents of changed files, while it still has them.
    fn call_in_loans(&mut self, differences: &mut Vec<Difference>) {
        let lent = |change: &Difference| match change.before.node {
            Node::File { content: Content::Lent(id), .. } => Some(id),
            _ => None,
        };
        let mut ids: Vec<_> = differences.iter().filter_map(lent).collect();
        let Some(tree) = self.tree.as_mut().filter(|_| !ids.is_empty()) else { return };
        let Site { store, folder, .. } = &self.site;
        let mut blobs =
            self.site.repository().map(|git| git.objects.fetch(ids.clone(), store)).unwrap_or_default();
        ids.retain(|id| !blobs.contains_key(id));
        tree.doubts_loans = !ids.is_empty();
        // What cannot be had is reported as missing when it is to be restored.
        blobs.extend(tree.packs.fetch(ids, store, folder).unwrap_or_default());
        differences.retain_mut(|change| {
            let blob = lent(change).and_then(|id| blobs.get(&id));
            let (Some(blob), Node::File { content, .. }) = (blob, &mut change.before.node) else {
                return true;
            };
            *content = Content::Stored(*blob);
            change.before.node != change.after.node
        });
    }

    fn note_skipped(&mut self, skipped: &[(PathBuf, Skip)]) {
        for (first, why) in skipped {
            if self.said.insert(why.reason()) {
                let more = match skipped.iter().filter(|(_, other)| other == why).count() - 1 {
                    0 => String::new(),
                    others => format!(" and {others} more"),
                };
                self.notes.push(format!("Undo does not cover {}{more}: {}.", first.display(), why.reason()));
            }
        }
    }
}

/// The real paths that a write to `path` may change: folders yet to be made, the path itself, and
/// what it links to.
fn affected(path: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let mut path = path.to_owned();
    // Bounded as the system bounds it, since links may loop.
    for _ in 0..40 {
        let found = path.ancestors().skip(1).find_map(|folder| Some((folder.canonicalize().ok()?, folder)));
        let Some((mut real, folder)) = found else { break };
        for part in path.strip_prefix(folder).into_iter().flat_map(Path::components) {
            if part == Component::ParentDir {
                real.pop();
            } else {
                real.push(part);
                paths.push(real.clone());
            }
        }
        if !Stamp::at(&real).is_ok_and(|stamp| stamp.kind == Kind::Link) {
            // Where letter case is ignored, this is the file's own spelling.
            paths.extend(real.canonicalize());
            break;
        }
        let Ok(target) = real.read_link() else { break };
        path = real.with_file_name("").join(target);
    }
    paths
}
