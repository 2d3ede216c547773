//! One conversation's append-only record of what its calls changed and what was undone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::frames;
use super::node::{FileState, Key, Node};
use crate::protocol::error::{Context, Result};
use crate::protocol::{NoCopy, Text, text};
use crate::workspace::watch::{Nanos, Owner, Stamp, create_private_folder};

#[derive(Clone, Serialize, Deserialize)]
pub enum Event {
    /// The manifest is this file of the store, plus the updates that follow.
    Base(String),
    Update(Key, FileState),
    Opened(u64, Call),
    /// Version 1's `Writing`, for the next call to open.
    Pinned(Key, FileState),
    Closed(u64),
    Changed(Record),
    /// Something that a turn did and undo cannot reverse.
    Irreversible(u64, String),
    Restored(Restore),
    /// The restore with this id was reversed, but for the paths listed.
    Redone(u64, Vec<Key>),
    /// The restore just journalled was finished after a kill, so the conversation never heard of it.
    /// If it is asked for again, the two count as one.
    Recovered(Option<Direction>),
    // Version 2 begins here.
    /// An open call's writes go unseen, so the project is compared.
    Compared(u64),
    /// A call is about to write this path, which is in this state; or the write has been recorded.
    Writing(Key, Option<(u64, FileState)>),
    Uncopied(Uncopied),
    /// The call deleted or moved a file of this size from a place of which we hold no copy.
    Lost {
        call: u64,
        size: u64,
    },
    /// Who owned this path before its next change.
    Owned(Key, Owner),
    /// A hook changed this path after a file tool's call.
    ByHook(u64, Key),
}

/// A change to a path of which there is no copy. A side is `None` if nothing was there.
#[derive(Clone, Serialize, Deserialize)]
pub struct Uncopied {
    pub turn: u64,
    pub call: u64,
    pub path: Key,
    pub why: NoCopy,
    pub before: Option<Stamp>,
    pub after: Option<Stamp>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Direction {
    Undo,
    Redo,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Call {
    pub turn: u64,
    pub label: String,
    /// Only in version 1.
    pub pinned: BTreeSet<Key>,
    /// The whole project is compared for it.
    pub compared: bool,
    /// It goes on as a job, or was killed.
    pub unattended: bool,
    pub started: Nanos,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub path: Key,
    pub before: Node,
    pub after: Node,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub edit: Edit,
    pub call: u64,
    pub turn: u64,
    pub certain: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Restore {
    pub id: u64,
    pub edits: Vec<Edit>,
    /// Indices of the records that it undid.
    pub records: Vec<usize>,
}

/// What the manifest was when the journal was last written.
#[derive(Default)]
pub struct Baseline {
    pub base: String,
    pub updates: Vec<(Key, FileState)>,
}

#[derive(Default)]
pub struct Journal {
    pub path: PathBuf,
    file: Option<File>,
    length: u64,
    /// Frames that a full disk refused; they go out with the next.
    unsent: Vec<u8>,
    /// By call id.
    pub labels: Vec<String>,
    pub open: BTreeMap<u64, Call>,
    pub latest_turn: u64,
    records: Vec<(Record, bool)>,
    pub irreversible: Vec<(u64, String)>,
    pub uncopied: Vec<Uncopied>,
    pub writing: HashMap<Key, (u64, FileState)>,
    /// Calls and sizes.
    pub lost: HashSet<(u64, u64)>,
    /// Each with the number of records at the time.
    owners: HashMap<Key, Vec<(usize, Owner)>>,
    by_hooks: HashSet<(u64, Key)>,
    /// Those not yet redone, oldest first.
    pub restores: Vec<Restore>,
    pub recovered: Option<Direction>,
}

impl Journal {
    pub fn open(path: &Path) -> Result<(Self, Baseline)> {
        let (frames, length) = frames::read::<Vec<Event>>(path)?;
        let mut journal = Self { path: path.to_owned(), length, ..Self::default() };
        let mut baseline = Baseline::default();
        for event in frames.into_iter().flatten() {
            match event {
                Event::Base(base) => baseline = Baseline { base, updates: Vec::new() },
                Event::Update(path, state) => baseline.updates.push((path, state)),
                event => journal.apply(event),
            }
        }
        Ok((journal, baseline))
    }

    /// The records of these turns that are still in force, oldest first, with their indices.
    pub fn records<'a>(&'a self, turns: &'a [u64]) -> impl Iterator<Item = (usize, &'a Record)> {
        let records = self.records.iter().enumerate();
        records
            .filter(|(_, (record, undone))| !undone && turns.contains(&record.turn))
            .map(|(at, both)| (at, &both.0))
    }

    /// Oldest first, whether they were undone or not.
    pub fn all_records(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().map(|(record, _)| record)
    }

    /// Who owned the path before the record with this index.
    pub fn owner(&self, path: &Key, record: usize) -> Option<Owner> {
        self.owners.get(path)?.iter().rfind(|(at, _)| *at <= record).map(|(_, owner)| *owner)
    }

    /// What changed the path during the call, in words.
    pub fn cause(&self, call: u64, path: &Key) -> Text {
        let label = self.labels.get(call as usize).map_or("", String::as_str);
        match self.by_hooks.contains(&(call, path.clone())) {
            true => text!("a hook after {label}", "{label} 之后的钩子"),
            false => Text::verbatim(label),
        }
    }

    /// Takes effect in memory even if the write fails.
    pub fn append(&mut self, events: Vec<Event>) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        self.unsent.extend(frames::encode(&events)?);
        events.into_iter().for_each(|event| self.apply(event));
        self.flush()
    }

    /// Takes effect only if both the write and `then` succeed.
    pub fn append_with(&mut self, events: Vec<Event>, then: impl FnOnce() -> Result<()>) -> Result<()> {
        self.flush()?;
        let length = self.length;
        self.unsent = frames::encode(&events)?;
        let done = self.flush().and_then(|()| then());
        if done.is_ok() {
            events.into_iter().for_each(|event| self.apply(event));
        } else {
            (self.file, self.length, self.unsent) = (None, length, Vec::new());
            self.flush()?;
        }
        done
    }

    fn flush(&mut self) -> Result<()> {
        self.write().with_context(|| text!("cannot write {}", "无法写入 {}", self.path.display()))
    }

    fn write(&mut self) -> io::Result<()> {
        let mut file = match self.file.take() {
            Some(file) => file,
            None => {
                create_private_folder(self.path.parent().unwrap_or(&self.path))?;
                let mut file = File::options().write(true).create(true).truncate(false).open(&self.path)?;
                // Cuts off a torn frame.
                file.set_len(self.length)?;
                file.write_all(frames::HEADER)?;
                self.length = file.seek(SeekFrom::End(0))?;
                file
            }
        };
        file.write_all(&self.unsent)?;
        self.length += std::mem::take(&mut self.unsent).len() as u64;
        self.file = Some(file);
        Ok(())
    }

    fn apply(&mut self, event: Event) {
        let is_step = matches!(event, Event::Opened(..) | Event::Restored(_) | Event::Redone(..));
        let recovered = self.recovered.take_if(|_| is_step);
        match event {
            Event::Base(_) | Event::Update(..) => {}
            Event::Recovered(direction) => self.recovered = direction,
            Event::Opened(id, call) => {
                self.latest_turn = self.latest_turn.max(call.turn);
                self.labels.push(call.label.clone());
                self.open.insert(id, call);
            }
            Event::Pinned(path, state) => {
                let call = self.writing.get(&path).map_or(self.labels.len() as u64, |(call, _)| *call);
                self.writing.insert(path, (call, state));
            }
            Event::Closed(id) => {
                self.open
                    .remove(&id)
                    .iter()
                    .flat_map(|call| &call.pinned)
                    .for_each(|path| _ = self.writing.remove(path));
            }
            Event::Changed(record) => self.records.push((record, false)),
            Event::Irreversible(turn, what) => self.irreversible.push((turn, what)),
            Event::Compared(id) => _ = self.open.entry(id).and_modify(|call| call.compared = true),
            Event::Writing(path, Some(before)) => drop(self.writing.insert(path, before)),
            Event::Writing(path, None) => drop(self.writing.remove(&path)),
            Event::Uncopied(change) => {
                let deleted = change.before.filter(|_| change.after.is_none() && change.why.is_failure());
                self.lost.extend(deleted.map(|stamp| (change.call, stamp.size)));
                self.uncopied.push(change);
            }
            Event::Lost { call, size } => drop(self.lost.insert((call, size))),
            Event::Owned(path, owner) => {
                self.owners.entry(path).or_default().push((self.records.len(), owner))
            }
            Event::ByHook(call, path) => drop(self.by_hooks.insert((call, path))),
            // Recovery may journal a restore or a redo a second time.
            Event::Restored(restore) if self.restores.iter().any(|known| known.id == restore.id) => {}
            Event::Restored(restore) => {
                self.mark(&restore.records, &[], true);
                match self.restores.last_mut().filter(|_| recovered == Some(Direction::Undo)) {
                    Some(first) => {
                        first.id = restore.id;
                        first.edits.extend(restore.edits);
                        first.records.extend(restore.records);
                    }
                    None => self.restores.push(restore),
                }
            }
            Event::Redone(id, left) => {
                if let Some(restore) = self.restores.pop_if(|restore| restore.id == id) {
                    self.mark(&restore.records, &left, false);
                }
            }
        }
    }

    fn mark(&mut self, records: &[usize], except: &[Key], undone: bool) {
        let except: HashSet<_> = except.iter().collect();
        for index in records {
            if let Some(both) =
                self.records.get_mut(*index).filter(|both| !except.contains(&both.0.edit.path))
            {
                both.1 = undone;
            }
        }
    }
}
