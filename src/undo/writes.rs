//! Records the writes that we know of, because the system reports them or a call names their paths. A path
//! is copied before it changes, and again once the write is over.
//! What happens to it at any other time is someone else's doing.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::blame::{moved_in, record};
use super::ignores::{holds_packages, may_be_own_work};
use super::journal::{Event, Uncopied};
use super::node::{Difference, FileState, Key, Node};
use super::recorder::{OpenCall, Recorder};
use super::{Loss, Writer};
use crate::protocol::NoCopy;
use crate::workspace::parallel::map_in_parallel;
use crate::workspace::process::Write;
use crate::workspace::watch::{self, Kind, Stamp, descendants};

/// A call's first small files are copied as soon as they are written. The others wait for a pause.
const COPIES_AT_ONCE: usize = 32;
/// Few, since a write that comes meanwhile has to wait.
const COPIES_WHILE_IDLE: usize = 4;

/// What one call may have copied from among tools' output, so that cleaning a large build stays quick.
const MAX_RESCUED_FILES: usize = 500;
const MAX_RESCUED_BYTES: u64 = 32 << 20;

/// Unobserved changes of one file have one writer if the call ends this soon after the first.
const MOMENT: Duration = Duration::from_millis(250);

/// A path whose earlier state is in the journal, and whose later state is not yet.
#[derive(Default)]
pub struct Writing {
    /// A call for each write that is not over.
    writers: Vec<u64>,
    /// How the last write left it, and when to copy that.
    left: Option<(Stamp, Instant)>,
    /// The inode that a call has open, or 0 until a new file is seen. No call has since replaced it.
    opened: Option<u64>,
    /// During a compared call: how it was last seen, when it first changed, and whether it did again.
    noticed: Option<(Stamp, Instant, bool)>,
    /// Someone else may have saved it too.
    is_shared: bool,
}

impl Writing {
    fn notice(&mut self, before: Stamp, now: Stamp) {
        // A file is often emptied or removed before it is written.
        if now.size > 0 && !self.noticed.map_or(before, |(last, ..)| last).is_same_file(&now) {
            let first = self.noticed.map(|(_, first, _)| first);
            self.noticed = Some((now, first.unwrap_or_else(Instant::now), first.is_some()));
        }
        self.is_shared |= self.noticed.is_some_and(|(_, first, again)| again && first.elapsed() > MOMENT);
    }

    fn check_inode(&mut self, now: &Stamp) {
        self.opened = self.opened.map(|inode| if inode == 0 { now.inode } else { inode });
        self.is_shared |= self.opened.is_some_and(|inode| inode != now.inode);
    }
}

impl Recorder {
    /// Copies what `write` may change. Returns the paths, and what it would destroy without a copy.
    pub fn before_write(&mut self, call: u64, write: &Write) -> (Vec<PathBuf>, Option<Loss>) {
        let (mut paths, mut loss) = (Vec::new(), None);
        let mut begin = |this: &mut Self, path: &Path, destroys: bool| {
            let opens = matches!(write, Write::Amend(_) | Write::Content(_));
            if destroys {
                this.rescue(call, path);
            }
            let Some(why) = this.begin(call, path, opens) else {
                this.note_passed_over(call, path, write, destroys);
                return None;
            };
            paths.push(path.to_owned());
            let is_own = this.calls.get(&call).is_some_and(|call| call.created.contains(path));
            let lost = why.filter(|why| destroys && !is_own && why.is_failure());
            loss = loss.take().or(lost.map(|why| Loss { path: path.to_owned(), why }));
            Some(why.is_none() || is_own)
        };
        match write {
            // It will fail, as `mkdir -p` expects.
            Write::Create(path) if Stamp::at(path).is_ok_and(|it| it.kind == Kind::Folder) => {}
            Write::Create(path) => _ = begin(self, path, false),
            Write::Amend(path) | Write::Content(path) => {
                _ = begin(self, path, matches!(write, Write::Content(_)));
            }
            // We do not see a pipe being made, and one that came and went is no loss.
            Write::Remove(path)
                if Stamp::at(path).is_ok_and(|it| it.kind == Kind::Special) && !self.predates(call, path) => {
            }
            Write::Remove(path) => {
                if begin(self, path, true).is_none() && !path.starts_with(&self.project.root) {
                    self.note_uncovered_source(call, path);
                }
            }
            Write::Rename { from, to, swaps } => {
                for (from, to) in [(from, to), (to, from)].into_iter().take(1 + usize::from(*swaps)) {
                    let is_covered = [from, to].map(|path| self.coverage(call, path) == Some(Ok(())));
                    let inside = if is_covered.contains(&true) { descendants(from) } else { Vec::new() };
                    for source in [from.clone()].into_iter().chain(inside) {
                        let target: PathBuf =
                            to.join(source.strip_prefix(from).unwrap_or(to)).iter().collect();
                        let is_copied = begin(self, &source, false) == Some(true);
                        if begin(self, &target, !swaps).is_some() && !is_copied {
                            self.note_uncovered_source(call, &source);
                            self.calls.entry(call).or_default().created.remove(&target);
                        }
                    }
                }
            }
        }
        (paths, loss)
    }

    /// Takes the call to be writing the paths that it names, and all in those that it deletes, until it
    /// returns. Gives the first that it may destroy without a copy, which is any if it `overwrites`.
    pub fn claim_named(&mut self, id: u64, overwrites: bool) -> Option<Loss> {
        let call = self.calls.get(&id)?;
        let mut deleted = call.deleted.clone();
        let mut paths: Vec<_> =
            call.named.iter().map(|path| (path.clone(), overwrites || call.deleted.contains(path))).collect();
        deleted.retain(|folder| !matches!(self.coverage(id, folder), Some(Err(_))));
        paths.extend(deleted.iter().flat_map(|folder| descendants(folder)).map(|path| (path, true)));
        let mut loss = None;
        for (path, destroys) in paths {
            let Some(why) = self.begin(id, &path, false) else { continue };
            let lost = why.filter(|why| why.is_failure() && (destroys || *why == NoCopy::NoRoom));
            loss = loss.or(lost.map(|why| Loss { path: path.clone(), why }));
            self.calls.entry(id).or_default().claimed.push(path);
        }
        loss
    }

    /// Looks at the project's files that a compared call names. Returns whether to look again.
    pub fn watch_claimed(&mut self, id: u64) -> bool {
        let Some(call) = self.calls.get(&id).filter(|call| !call.claimed.is_empty()) else { return false };
        let is_compared = self.journal.open.get(&id).is_some_and(|call| call.compared);
        let mut any = false;
        for path in call.named.iter().filter(|path| is_compared && path.starts_with(&self.project.root)) {
            let key = self.project.key(path);
            if let Some(((_, before), writing)) =
                self.journal.writing.get(&key).zip(self.writing.get_mut(&key))
                && call.writer != Writer::FileTool
                && before.node.blob().is_some()
            {
                writing.notice(before.stamp, Stamp::at(path).unwrap_or_default());
                any = true;
            }
        }
        any && call.alive.strong_count() > 0
    }

    /// Covers an earlier file that lies among tools' output, but that no tool may be able to make again.
    fn rescue(&mut self, call: u64, path: &Path) -> Option<()> {
        let root = &self.project.root;
        path.strip_prefix(root).ok().filter(|key| self.project.covers(key))?;
        let top = self.ignores.generated(root, path)?;
        let file = Stamp::at(path).ok().filter(|it| it.kind == Kind::File)?;
        if self.rescued.contains(path) && file.size <= MAX_RESCUED_BYTES {
            return None;
        }
        self.rescued.remove(path);
        let (files, bytes) = self.calls.get(&call)?.rescued;
        let fits = files < MAX_RESCUED_FILES && bytes + file.size <= MAX_RESCUED_BYTES;
        (fits && self.predates(call, path) && may_be_own_work(root, path)).then_some(())?;
        // A program that came back would look newer than its sources.
        (file.mode & 0o111 == 0 || watch::open_plain(path).is_ok_and(is_script)).then_some(())?;
        self.calls.get_mut(&call)?.rescued = (files + 1, bytes + file.size);
        self.rescued.extend(path.ancestors().take_while(|above| above.starts_with(top)).map(PathBuf::from));
        Some(())
    }

    fn predates(&self, call: u64, path: &Path) -> bool {
        let started = self.journal.open.get(&call).map_or(0, |call| call.started);
        Stamp::at(path).is_ok_and(|stamp| stamp.changed < started)
    }

    /// Mentions a new repository or folder of packages, and a tool's folder in which an earlier file is destroyed.
    fn note_passed_over(&mut self, call: u64, path: &Path, write: &Write, destroys: bool) -> Option<()> {
        let root = &self.project.root;
        path.strip_prefix(root).ok().filter(|key| self.project.covers(key))?;
        let folder = Some(Stamp { kind: Kind::Folder, ..Stamp::default() });
        let (path, why, before) = match self.ignores.generated(root, path) {
            None if path.ends_with(".git") && matches!(write, Write::Create(_)) => {
                (path, NoCopy::Repository, None)
            }
            // A rule for folders matches only once the folder is there, so the first write may be inside it.
            Some(top)
                if holds_packages(top)
                    && (matches!(write, Write::Create(_)) && !top.exists()
                        || self.calls.get(&call)?.created.contains(top)) =>
            {
                self.calls.get_mut(&call)?.mentioned.insert(top.to_owned()).then_some((
                    top,
                    NoCopy::Ignored,
                    None,
                ))?
            }
            Some(top) if destroys && !top.ends_with("__pycache__") => {
                (!self.calls.get(&call)?.mentioned.contains(top) && self.predates(call, path))
                    .then_some(())?;
                self.calls.get_mut(&call)?.mentioned.insert(top.to_owned());
                (top, NoCopy::Ignored, folder)
            }
            _ => return None,
        };
        let (turn, path) = (self.journal.latest_turn, self.project.key(path));
        self.journal
            .append(vec![Event::Uncopied(Uncopied { turn, call, path, why, before, after: folder })])
            .ok()
    }

    /// `None` for a path that is passed over, and a reason for one whose change is only mentioned.
    fn coverage(&mut self, call: u64, path: &Path) -> Option<Result<(), NoCopy>> {
        let OpenCall { named, created, .. } = self.calls.get(&call)?;
        let root = &self.project.root;
        let inside = path.strip_prefix(root).ok().filter(|key| self.project.covers(key));
        if inside.is_none() && !named.iter().any(|named| path.starts_with(named)) {
            return None;
        }
        let is_named = named.iter().any(|named| named == path);
        let left_out = match path.ancestors().filter(|above| above.ends_with(".git")).last() {
            Some(_) if is_named => return Some(Err(NoCopy::Repository)),
            Some(git) => Some((git == path, NoCopy::Repository)),
            None if (is_named && !path.is_dir()) || self.rescued.contains(path) => None,
            // It has been recorded, and only since then has its folder been marked as a cache.
            None if created.contains(path) => None,
            None => inside.and_then(|_| Some((self.ignores.generated(root, path)? == path, NoCopy::Ignored))),
        };
        let was_there = || path.is_dir() || self.predates(call, path);
        left_out.map_or(Some(Ok(())), |(is_top, why)| (is_top && was_there()).then_some(Err(why)))
    }

    /// `None` if the path is not covered, and else why we have no copy of it, if we have none.
    fn begin(&mut self, call: u64, path: &Path, opens: bool) -> Option<Option<NoCopy>> {
        let coverage = self.coverage(call, path)?;
        let (key, stamp) = (self.project.key(path), Stamp::at(path).unwrap_or_default());
        if self.writing.get(&key).and_then(|it| it.left).is_some_and(|(left, _)| !left.is_same_file(&stamp)) {
            let _ = self.finish_writes(vec![key.clone()]);
        }
        let mut saved = Ok(());
        if !self.writing.contains_key(&key) {
            if self.compared_state(&key).is_some_and(|known| !known.is_same_file(&stamp)) {
                let _ = self.account(false);
            }
            let earlier = self.written.get(&key).map(|(state, _)| state.clone()).unwrap_or_default();
            let before = match coverage {
                Ok(()) => FileState::look_within(&self.project.store, path, &earlier, &self.room_before),
                Err(_) if stamp == Stamp::default() => FileState::default(),
                Err(why) => FileState::new(Node::Skipped(why), stamp),
            };
            let mut events = Vec::new();
            match before.exists() {
                true => events.extend(watch::owner(path).map(|owner| Event::Owned(key.clone(), owner))),
                false => _ = self.calls.entry(call).or_default().created.insert(path.to_owned()),
            }
            events.push(Event::Writing(key.clone(), Some((call, before))));
            saved = self.journal.append(events);
        }
        let why = match self.journal.writing.get(&key) {
            Some((_, FileState { node: Node::Skipped(why), .. })) => Some(*why),
            _ => saved.err().filter(|_| stamp.kind == Kind::File).map(|_| NoCopy::NoRoom),
        };
        let writing = self.writing.entry(key).or_default();
        writing.check_inode(&stamp);
        writing.opened =
            if writing.writers.is_empty() { Some(stamp.inode) } else { writing.opened }.filter(|_| opens);
        writing.writers.push(call);
        writing.left = None;
        Some(why)
    }

    fn note_uncovered_source(&mut self, call: u64, path: &Path) {
        let _ = self.journal.append(Vec::from_iter(moved_in(&self.journal, call, path)));
    }

    /// Ends one write of the call. Returns the path's key if no other goes on.
    pub fn release(&mut self, call: u64, path: &Path) -> Option<Key> {
        let key = self.project.key(path);
        let writers = &mut self.writing.get_mut(&key)?.writers;
        writers.swap_remove(writers.iter().position(|writer| *writer == call)?);
        writers.is_empty().then_some(key)
    }

    pub fn after_write(&mut self, call: u64, path: &Path) {
        let Some(key) = self.release(call, path) else { return };
        // A file that is written again and again, as a log is, is copied less and less often.
        let copies = self.written.get(&key).map_or(0, |(_, copies)| *copies);
        let due = Instant::now() + Duration::from_millis((1 << copies.min(16)) - 1);
        let stamp = Stamp::at(path).unwrap_or_default();
        let writing = self.writing.entry(key.clone()).or_default();
        writing.check_inode(&stamp);
        (writing.left, writing.opened) = (Some((stamp, due)), None);
        if copies == 0 && self.written.len() < COPIES_AT_ONCE && stamp.size < 1 << 20 {
            let _ = self.finish_writes(vec![key]);
        }
    }

    /// Copies a few files whose writes are over. Returns when the next is due.
    pub fn idle(&mut self) -> Option<Duration> {
        for (key, writing) in self.writing.iter_mut().filter(|(_, writing)| writing.opened == Some(0)) {
            writing.check_inode(&Stamp::at(&self.project.root.join(key)).unwrap_or_default());
        }
        let now = Instant::now();
        let due = self.writing.iter().filter(|(_, writing)| writing.left.is_some_and(|(_, due)| due <= now));
        let due: Vec<_> = due.take(COPIES_WHILE_IDLE).map(|(key, _)| key.clone()).collect();
        if due.is_empty() {
            return self.writing.values().filter_map(|writing| Some(writing.left?.1 - now)).min();
        }
        let _ = self.finish_writes(due);
        Some(Duration::ZERO)
    }

    /// Journals the writes that are over or whose calls have `ended`, and those of `unfinished` calls as they stand.
    pub fn finish_all_writes(&mut self, ended: &[u64], unfinished: impl Fn(&u64) -> bool) -> Result<()> {
        self.writing.values_mut().for_each(|writing| writing.writers.retain(|call| !ended.contains(call)));
        let due = self
            .writing
            .iter()
            .filter(|(_, writing)| writing.writers.is_empty() || writing.writers.iter().any(&unfinished));
        self.finish_writes(due.map(|(key, _)| key.clone()).collect())
    }

    fn finish_writes(&mut self, mut keys: Vec<Key>) -> Result<()> {
        keys.sort_unstable();
        let (project, room) = (&self.project, &self.room_after);
        let started = keys.into_iter().filter_map(|key| Some((self.journal.writing.get(&key)?.clone(), key)));
        let started: Vec<_> = started.collect();
        let states = map_in_parallel(&started, |((_, before), key)| {
            FileState::look_within(&project.store, &project.root.join(key), before, room)
        });
        let copied: HashSet<_> = started.iter().map(|((_, before), _)| before.stamp.inode).collect();
        let mut events = Vec::new();
        for (((call, before), key), mut after) in started.into_iter().zip(states) {
            let Some(mut writing) = self.writing.remove(&key) else { continue };
            writing.check_inode(&after.stamp);
            let call = writing.writers.last().copied().unwrap_or(call);
            let mut certain = writing.left.is_none_or(|(left, _)| left.is_same_file(&after.stamp));
            if writing.left.is_some_and(|(left, _)| left == Stamp::default()) {
                (after, certain) = (FileState::default(), true);
            }
            if writing.left.is_none() && !copied.contains(&after.stamp.inode) {
                events.extend(moved_in(&self.journal, call, &self.project.root.join(&key)));
            }
            let change = Difference::between(key.as_ref(), &before, &after);
            events
                .extend(change.and_then(|change| record(self, &change, call, certain && !writing.is_shared)));
            let goes_on = !writing.writers.is_empty();
            events.push(Event::Writing(key.clone(), goes_on.then(|| (call, after.clone()))));
            self.writing.extend(goes_on.then(|| (key.clone(), writing)));
            let written = self.written.entry(key).or_default();
            *written = (after, written.1 + 1);
        }
        self.append(events)
    }
}

fn is_script(mut file: File) -> bool {
    let mut start = [0; 2];
    file.read_exact(&mut start).is_ok() && start == *b"#!"
}
