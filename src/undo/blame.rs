//! Decides which open call a comparison's difference belongs to, and what to journal for a change.

use std::collections::HashSet;
use std::path::Path;

use super::Writer;
use super::journal::{Edit, Event, Journal, Record, Uncopied};
use super::node::{Difference, Node};
use super::recorder::{OpenCall, Recorder};
use crate::protocol::NoCopy;
use crate::workspace::watch;

/// A difference is surely a call's only if it lies in a folder that the call names and that it made.
pub fn blame(recorder: &Recorder, differences: &[Difference]) -> Vec<Event> {
    let Recorder { journal, project, calls, .. } = recorder;
    let copied = differences.iter().filter(|change| !change.before.node.is_skipped());
    let copied: HashSet<u64> = copied.map(|change| change.before.stamp.inode).collect();
    let mut events = Vec::new();
    for change in differences {
        let (path, after) = (project.root.join(&change.path), &change.after);
        let made =
            |call: &OpenCall| call.named.iter().any(|it| path.starts_with(it) && call.created.contains(it));
        let compared = || journal.open.iter().rev().filter(|(_, call)| call.compared);
        let maker = compared().find(|(id, call)| !call.unattended && calls.get(id).is_some_and(made));
        let Some((&id, _)) = maker.or_else(|| compared().next()) else { continue };
        if after.stamp.inode != change.before.stamp.inode && !copied.contains(&after.stamp.inode) {
            events.extend(moved_in(journal, id, &path));
        }
        events.extend(record(recorder, change, id, maker.is_some()));
    }
    events
}

pub fn record(recorder: &Recorder, change: &Difference, call: u64, certain: bool) -> Option<Event> {
    let Difference { path, before, after } = change;
    let Recorder { journal, calls, .. } = recorder;
    // A job outlives its turn, and what it does later is undone with the later turn.
    let is_instant = calls.get(&call).is_some_and(|it| it.writer == Writer::FileTool);
    let turn = journal.open.get(&call).filter(|_| is_instant).map_or(journal.latest_turn, |it| it.turn);
    match (&before.node, &after.node) {
        (Node::Absent, Node::Skipped(NoCopy::Ignored)) => None,
        (Node::Skipped(why), _) | (Node::Absent, Node::Skipped(why)) => {
            let (before, after) =
                (before.exists().then_some(before.stamp), after.exists().then_some(after.stamp));
            Some(Event::Uncopied(Uncopied { turn, call, path: path.clone(), why: *why, before, after }))
        }
        _ => {
            let edit = Edit { path: path.clone(), before: before.node.clone(), after: after.node.clone() };
            Some(Event::Changed(Record { edit, call, turn, certain }))
        }
    }
}

/// For a file that the call moves from where we hold no copy. One that it made itself is no loss.
pub fn moved_in(journal: &Journal, call: u64, path: &Path) -> Option<Event> {
    let file = path
        .symlink_metadata()
        .ok()
        .filter(|it| it.is_file() && !journal.lost.contains(&(call, it.len())))?;
    let born = file.created().map(watch::nanos).ok().filter(|born| *born > 0)?;
    (born + watch::tick(born) < journal.open.get(&call)?.started)
        .then_some(Event::Lost { call, size: file.len() })
}
