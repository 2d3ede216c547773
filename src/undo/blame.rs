//! Decides which open call made each difference, and how sure that is.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

use super::Site;
use super::journal::{Call, Edit, Event, Journal, Record};
use super::node::{Difference, Key, Node, Skip};
use crate::workspace::watch::{self, Kind, Nanos, SECOND};

/// A file that a job names is taken for its own only this long.
const NAMED_FOR: Nanos = 120 * SECOND;
const MAX_STAYS: usize = 20;

/// When the open calls were last known to be running.
#[derive(Clone, Copy)]
pub enum Until {
    Now(Nanos),
    /// The program was killed, and anything may have happened since.
    Unknown,
}

pub fn blame(journal: &Journal, site: &Site, differences: &[Difference], until: Until) -> Vec<Event> {
    let whole: HashSet<&OsStr> = differences
        .iter()
        .filter(|change| change.before.node.is_absent() || change.after.node.is_absent())
        .map(|change| &*change.path)
        .collect();
    let kept: HashSet<u64> = differences
        .iter()
        .filter(|change| !change.before.node.is_skipped())
        .map(|change| change.before.stamp.inode)
        .collect();
    let arrivals: HashMap<u64, &Key> = differences
        .iter()
        .filter(|change| change.before.node.is_absent() && change.after.stamp.inode != 0)
        .map(|change| (change.after.stamp.inode, &change.path))
        .collect();
    let (mut events, mut stays) = (Vec::new(), Vec::new());
    for change in differences {
        let Difference { path, before, after } = change;
        // Naming a folder names what is in it only if the folder itself came or went.
        let names = |call: &Call| {
            let mut above = Path::new(path).ancestors().map(Path::as_os_str);
            call.named.contains(path)
                || above.any(|folder| call.named.contains(folder) && whole.contains(folder))
        };
        let newest = |test: &dyn Fn(&Call) -> bool| journal.open.iter().rev().find(|(_, call)| test(call));
        let namer = newest(&names);
        let Some((&id, call)) = namer.or_else(|| newest(&|call| call.anywhere)) else { continue };
        // A job outlives its turn, and what it does later is undone with the later turn.
        let turn = journal.latest_turn;
        let is_older = |path: &Key| was_born_before(&site.root.join(path), call.started);
        let mut stay = |why: Skip, verb: &str| {
            let slash =
                if [before, after].iter().any(|entry| entry.stamp.kind == Kind::Folder) { "/" } else { "" };
            stays.push(format!("{}{slash} ({}), {verb} by: {}", path.display(), why.reason(), call.label));
        };
        match (&before.node, &after.node) {
            (Node::Skipped(Skip::Special), _) => {}
            (Node::Skipped(why), Node::Absent) => {
                match arrivals.get(&before.stamp.inode).filter(|to| is_older(to)) {
                    Some(to) => stay(*why, &format!("moved to {}", to.display())),
                    None => stay(*why, "deleted"),
                }
            }
            (Node::Skipped(why), _) => stay(*why, "changed"),
            (Node::Absent, Node::Skipped(Skip::Ignored | Skip::Special)) => {}
            (Node::Absent, Node::Skipped(why)) => stay(*why, "created"),
            _ => {
                // Moved in from where we hold no copy, so removing it would lose the only one.
                let moved_in = before.stamp.inode != after.stamp.inode
                    && !(after.node.is_absent() || after.node.is_folder())
                    && !kept.contains(&after.stamp.inode)
                    && is_older(path);
                let certain = !moved_in
                    && is_certain(call, namer.is_some(), after.stamp.changed, until, site.limits.brief);
                let edit =
                    Edit { path: path.clone(), before: before.node.clone(), after: after.node.clone() };
                events.push(Event::Changed(Record { edit, call: id, turn, certain }));
            }
        }
    }
    stays.sort();
    if stays.len() > MAX_STAYS {
        let more = stays.split_off(MAX_STAYS).len();
        stays.push(format!("{more} more paths of which there is no copy"));
    }
    events.extend(stays.into_iter().map(|what| Event::Stays(journal.latest_turn, what)));
    events
}

fn is_certain(call: &Call, named: bool, changed: Nanos, until: Until, brief: Nanos) -> bool {
    match until {
        Until::Now(_) if named => changed - call.started <= NAMED_FOR,
        Until::Now(now) => !call.jobs_running && now - call.started <= brief,
        Until::Unknown => named && changed - call.started <= brief,
    }
}

fn was_born_before(path: &Path, time: Nanos) -> bool {
    let born = path.symlink_metadata().and_then(|metadata| metadata.created()).map(watch::nanos);
    born.is_ok_and(|born| born > 0 && born + watch::tick(born) < time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn certainty_needs_a_name_or_a_brief_quiet_command() {
        let now = |seconds| Until::Now(seconds * SECOND);
        for (named, jobs_running, changed, until, expected) in [
            (false, false, 1, now(1), true),
            (false, false, 1, now(3), false),
            (false, true, 1, now(1), false),
            (true, true, 50, now(60), true),
            (true, false, 3600, now(3600), false),
            (true, false, 1, Until::Unknown, true),
            (true, false, 60, Until::Unknown, false),
            (false, false, 1, Until::Unknown, false),
        ] {
            let call = Call {
                turn: 1,
                label: String::new(),
                named: Default::default(),
                anywhere: true,
                jobs_running,
                started: 0,
            };
            assert_eq!(
                is_certain(&call, named, changed * SECOND, until, 2 * SECOND),
                expected,
                "{named} {changed}"
            );
        }
    }
}
