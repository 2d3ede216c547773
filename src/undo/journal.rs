//! One conversation's append-only record of what its calls changed and what was undone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::frames;
use super::node::{Entry, Key, Node};
use crate::workspace::watch::{Nanos, create_private_folder};

#[derive(Clone, Serialize, Deserialize)]
pub enum Event {
    /// The manifest is this file of the store, plus the drift that follows.
    Base(String),
    Drift(Key, Entry),
    Opened(u64, Call),
    /// The state of a path that an open call names.
    Pinned(Key, Entry),
    Closed(u64),
    Changed(Record),
    /// Something that a turn did and undo cannot reverse.
    Stays(u64, String),
    Restored(Restore),
    /// The restore with this id was reversed, but for the paths listed.
    Redone(u64, Vec<Key>),
    /// The restore just journalled was finished after a kill, so the conversation never heard of it.
    /// If it is asked for again, the two count as one.
    Unheard(Option<Direction>),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Direction {
    Undo,
    Redo,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub turn: u64,
    pub label: String,
    pub named: BTreeSet<Key>,
    pub anywhere: bool,
    pub jobs_running: bool,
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
    pub drift: Vec<(Key, Entry)>,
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
    pub pinned: HashMap<Key, Entry>,
    pub latest_turn: u64,
    records: Vec<(Record, bool)>,
    pub stays: Vec<(u64, String)>,
    /// Those not yet redone, oldest first.
    pub restores: Vec<Restore>,
    pub unheard: Option<Direction>,
}

impl Journal {
    pub fn open(path: &Path) -> Result<(Self, Baseline)> {
        let (frames, length) = frames::read::<Vec<Event>>(path)?;
        let mut journal = Self { path: path.to_owned(), length, ..Self::default() };
        let mut baseline = Baseline::default();
        for event in frames.into_iter().flatten() {
            match event {
                Event::Base(base) => baseline = Baseline { base, drift: Vec::new() },
                Event::Drift(path, entry) => baseline.drift.push((path, entry)),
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

    /// Takes effect in memory even if the write fails.
    pub fn append(&mut self, events: Vec<Event>) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        self.unsent.extend(frames::encode(&events)?);
        events.into_iter().for_each(|event| self.apply(event));
        self.flush().with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut file = match self.file.take() {
            Some(file) => file,
            None => {
                create_private_folder(self.path.parent().unwrap_or(&self.path))?;
                let mut file = File::options().write(true).create(true).truncate(false).open(&self.path)?;
                // Cuts off a torn frame.
                file.set_len(self.length)?;
                file.seek(SeekFrom::End(0))?;
                if self.length == 0 {
                    file.write_all(frames::HEADER)?;
                    self.length = frames::HEADER.len() as u64;
                }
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
        let unheard = self.unheard.take_if(|_| is_step);
        match event {
            Event::Base(_) | Event::Drift(..) => {}
            Event::Unheard(direction) => self.unheard = direction,
            Event::Opened(id, call) => {
                self.latest_turn = self.latest_turn.max(call.turn);
                self.labels.push(call.label.clone());
                self.open.insert(id, call);
            }
            Event::Pinned(path, entry) => drop(self.pinned.insert(path, entry)),
            Event::Closed(id) => {
                for path in self.open.remove(&id).into_iter().flat_map(|call| call.named) {
                    if !self.open.values().any(|call| call.named.contains(&path)) {
                        self.pinned.remove(&path);
                    }
                }
            }
            Event::Changed(record) => self.records.push((record, false)),
            Event::Stays(turn, what) => self.stays.push((turn, what)),
            // Recovery may journal a restore or a redo a second time.
            Event::Restored(restore) if self.restores.iter().any(|known| known.id == restore.id) => {}
            Event::Restored(restore) => {
                self.mark(&restore.records, &[], true);
                match self.restores.last_mut().filter(|_| unheard == Some(Direction::Undo)) {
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
