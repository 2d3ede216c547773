//! Snapshots of what the agent changed, and their restore.
//!
//! Invariant: only what a call is known to have changed is taken back unasked, and
//! the present is copied before it is replaced.

mod apply;
mod blame;
mod earlier;
mod frames;
mod ignores;
mod journal;
mod manifest;
mod node;
mod packages;
mod plan;
mod project;
mod recorder;
mod recording;
mod restore;
mod steps;
mod store;
#[cfg(all(test, unix))]
mod tests;
mod tree;
mod uncopied;
mod versions;
mod work;
mod writes;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::apply::{Application, Applied, Conflicts};
use self::journal::{Direction, Edit, Event, Journal, Record, Uncopied};
use self::node::Node;
use self::packages::{Packages, is_package};
use self::plan::Planned;
use self::project::Project;
use self::recorder::Recorder;
pub use self::recording::{Confirm, Loss, Recording};
use self::restore::{Purpose, RestorePlan};
pub use self::uncopied::uncopied;
pub use self::work::Work;
use crate::protocol::error::{Context, Result, bail};
use crate::protocol::{Changed, Doubt, FileDiff, FilePreview, Preview, Restored, Selection, Text, text};
use crate::workspace::copy;
use crate::workspace::parallel::map_in_parallel;
use crate::workspace::process::{Observer, is_asked_to};
use crate::workspace::watch::Kind;

const JOURNAL: &str = "undo.journal";
const MAX_UNCOPIED_LINES: usize = 20;

/// Whether undo reaches what a command does in a project that starts at `root`.
pub fn can_cover(root: &Path) -> bool {
    Project::can_cover(root)
}

/// A call that is about to run.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// Rising and never reused, except that a file tool's change may be added to an earlier turn.
    pub turn: u64,
    pub label: String,
    /// Covered even if ignored or outside the project.
    pub named: Vec<PathBuf>,
    /// Those of them that it deletes or moves, with all that is in them.
    pub deleted: Vec<PathBuf>,
    pub writer: Writer,
    /// Effects that no restore reverses, in words.
    pub irreversible: Vec<String>,
}

/// What makes a call's changes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Writer {
    /// We do, to the named files.
    FileTool,
    /// Programs that start with the call's [`Recording`] as their observer.
    #[default]
    Program,
    /// Something that we cannot observe, such as an MCP server.
    External,
}

/// One conversation's undo, shared with its subagents. All methods but `open` and `notices` block.
#[derive(Clone)]
pub struct Undo(Arc<State>);

struct State {
    store: PathBuf,
    root: PathBuf,
    journal: PathBuf,
    recorder: Mutex<Option<Recorder>>,
    notices: Mutex<Vec<Text>>,
}

impl Undo {
    /// Does no I/O. `journal_folder` is the conversation's own.
    pub fn open(store: &Path, root: &Path, journal_folder: &Path) -> Self {
        let (recorder, notices) = Default::default();
        let journal = journal_folder.join(JOURNAL);
        Self(Arc::new(State { store: store.to_owned(), root: root.to_owned(), journal, recorder, notices }))
    }

    /// Finishes a restore that was killed, and says so.
    pub fn recover(store: &Path, root: &Path) -> Result<Option<Text>> {
        if !restore::plan_path(&project::undo_folder(store), &project::project_name(root)).exists() {
            return Ok(None);
        }
        let finished = restore::recover(&Project::new(store, root))
            .context(text!("cannot finish an interrupted restore", "无法完成被中断的恢复"))?;
        Ok(finished.map(|(direction, Restored { left, .. })| {
            let left: Vec<_> = left.iter().map(|(path, why)| text!(" Left {}: {why}.", "保留了 {}：{why}。", path.display())).collect();
            let left = Text::join(&left, "");
            let verb = match direction {
                Some(Direction::Undo) => text!("undo", "撤销"),
                Some(Direction::Redo) => text!("redo", "重做"),
                None => return text!(
                    "Finished applying the work of a private copy, which was interrupted. Undo takes it back.{left}",
                    "已应用完被中断的私有副本改动。可用撤销收回。{left}"
                ),
            };
            text!(
                "Finished restoring the files of an interrupted {verb}. The conversation is as it was until you {verb} again.{left}",
                "已恢复完被中断的{verb}所涉及的文件。再次{verb}之前，对话保持原样。{left}"
            )
        }))
    }

    /// In a process that `restore` started: waits for the restore to end, and finishes it if it was killed.
    pub fn helper_main() -> Option<ExitCode> {
        let mut paths = std::env::args_os().skip(2).map(PathBuf::from);
        let (store, root) = is_asked_to(restore::FINISH_FLAG).then(|| paths.next().zip(paths.next()))??;
        let has_failed = store.exists() && restore::recover(&Project::new(&store, &root)).is_err();
        Some(u8::from(has_failed).into())
    }

    fn with<T>(&self, work: impl FnOnce(&mut Recorder) -> Result<T>) -> Result<T> {
        let mut slot = self.0.recorder.lock();
        let recorder = match &mut *slot {
            Some(recorder) => recorder,
            None => slot.insert(Recorder::open(Project::new(&self.0.store, &self.0.root), &self.0.journal)?),
        };
        let result = work(recorder);
        recorder.project.store.close_pack();
        self.0.notices.lock().append(&mut recorder.notices);
        result
    }

    /// Prepares for a command that cannot be observed, while the model still writes it. A failure shows later.
    pub fn warm(&self) {
        let _ = self.with(Recorder::warm);
    }

    /// The call is open until the last holder of its recording drops it.
    pub fn before(&self, change: Change, confirm: Confirm) -> Result<Arc<Recording>> {
        let writer = change.writer;
        let recording = self.with(|recorder| {
            let recording = Arc::new(Recording::new(self.clone(), recorder.next_id(), confirm));
            recorder.before(change, Arc::downgrade(&recording)).map(|()| recording)
        })?;
        match writer {
            Writer::FileTool => recording.check(self.with(|it| Ok(it.claim_named(recording.id, true)))?)?,
            Writer::External => recording.unobserved()?,
            Writer::Program => {}
        }
        Ok(recording)
    }

    /// The files that the call has changed.
    pub fn after(&self, recording: Arc<Recording>) -> Result<Vec<PathBuf>> {
        let id = recording.id;
        self.with(|recorder| {
            drop(recording);
            recorder.after(id)
        })
    }

    /// Whether anything has been recorded or read. It does not block.
    pub fn is_in_use(&self) -> bool {
        self.0.recorder.try_lock().is_none_or(|recorder| recorder.is_some())
    }

    /// Closes the calls whose jobs have ended.
    pub fn settle(&self) -> Result<()> {
        let has_ended = self.0.recorder.lock().as_ref().is_some_and(|it| !it.ended_calls().is_empty());
        if has_ended { self.with(|recorder| recorder.account(false)) } else { Ok(()) }
    }

    pub fn notices(&self) -> Vec<Text> {
        std::mem::take(&mut self.0.notices.lock())
    }

    pub fn changed(&self, turns: &[u64]) -> Result<Vec<Changed>> {
        let count = |diff: FileDiff| Changed { path: diff.path, added: diff.added, removed: diff.removed };
        Ok(self.diffs(turns)?.into_iter().map(count).collect())
    }

    /// The files that a redo would change.
    pub fn redone_files(&self) -> Vec<PathBuf> {
        let files = self.with(|recorder| {
            let edits = recorder.journal.restores.last().into_iter().flat_map(|restore| &restore.edits);
            Ok(edits
                .filter(|edit| !edit.is_of_folder())
                .map(|edit| recorder.project.shown(&edit.path))
                .collect())
        });
        files.unwrap_or_default()
    }

    /// The files that these turns changed, or only those whose changes may be someone else's.
    pub fn files(&self, turns: &[u64], only_unknown_writers: bool) -> Vec<PathBuf> {
        let files = self.with(|recorder| {
            recorder.catch_up()?;
            let records = listed(recorder, turns).filter(|it| !(it.certain && only_unknown_writers));
            let edits = records.map(|record| &record.edit).filter(|edit| !edit.is_of_folder());
            let mut histories = plan::histories(edits);
            // Not a temporary file, such as that of `sed -i`.
            histories.retain(|_, edits| {
                edits.first().is_some_and(|edit| !edit.before.is_absent())
                    || edits.last().is_some_and(|edit| !edit.after.is_absent())
            });
            Ok(histories.into_keys().map(|path| recorder.project.shown(path)).collect())
        });
        files.unwrap_or_default()
    }

    /// Those of `paths` that the agent changed in these turns, and that are still as it left them.
    pub fn unchanged_since(&self, turns: &[u64], paths: &HashSet<PathBuf>) -> HashSet<PathBuf> {
        let files = self.with(|recorder| {
            recorder.catch_up()?;
            let Recorder { project, journal, .. } = recorder;
            let histories = plan::histories(journal.records(turns).map(|(_, record)| &record.edit));
            let unchanged = |(path, edits): (&Path, Vec<&Edit>)| {
                let (shown, left) = (project.shown(path), &edits.last()?.after);
                (paths.contains(&shown) && Node::at(&project.store, &project.root.join(path), left) == *left)
                    .then_some(shown)
            };
            Ok(histories.into_iter().filter_map(unchanged).collect())
        });
        files.unwrap_or_default()
    }

    /// What the agent changed in these turns, without the user's edits in between. A binary file or
    /// a link has no hunks.
    pub fn diffs(&self, turns: &[u64]) -> Result<Vec<FileDiff>> {
        self.with(|recorder| {
            recorder.catch_up()?;
            let project = &recorder.project;
            let histories = plan::histories(listed(recorder, turns).map(|record| &record.edit));
            let diff = |(path, edits): &(&Path, Vec<&Edit>)| {
                let back = plan::rewind(&project.store, path, edits.last()?.after.clone(), edits).edit;
                let edit = Edit { before: back.after, after: back.before, ..back };
                let path = project.shown(path);
                (edit.before != edit.after && !edit.is_of_folder()).then(|| {
                    edit.diff(&project.store, path.clone())
                        .unwrap_or(FileDiff { path, ..FileDiff::default() })
                })
            };
            Ok(map_in_parallel(&Vec::from_iter(histories), diff).into_iter().flatten().collect())
        })
    }

    pub fn preview(&self, turns: &[u64]) -> Result<Preview> {
        self.with(|recorder| {
            let (plan, packages) = (plan_undo(recorder, turns)?, Packages::of(recorder));
            let Recorder { project, journal, .. } = recorder;
            let causes: HashMap<_, _> =
                journal.records(turns).map(|(_, record)| (&record.edit.path, record.call)).collect();
            let describe = |planned: &Planned| {
                let path = project.shown(&planned.edit.path);
                let cause =
                    causes.get(&planned.edit.path).map(|call| journal.cause(*call, &planned.edit.path));
                let (cause, diff) =
                    (cause.unwrap_or_default(), planned.edit.diff(&project.store, path.clone()));
                FilePreview { path, step: planned.step(), doubt: planned.doubt, cause, diff }
            };
            Ok(Preview {
                files: packages.fold_preview(map_in_parallel(&plan, describe)),
                jobs: None,
                irreversible: irreversible(project, journal, turns),
            })
        })
    }

    /// Takes back what these turns changed. Files that are left can be restored by a later call.
    ///
    /// `commit` runs once the files are back. If it or the restore fails, no file stays changed.
    pub fn restore(
        &self,
        turns: &[u64],
        selection: &Selection,
        commit: impl FnOnce() -> Result<()>,
    ) -> Result<Restored> {
        self.with(|recorder| {
            let plan = plan_undo(recorder, turns)?;
            let (edits, left) = choose(recorder, plan, selection);
            let may_leave = matches!(selection, Selection::Certain | Selection::Only(_));
            if let Some(Planned { edit, doubt: Some(doubt), .. }) = left.first().filter(|_| !may_leave) {
                bail!(
                    "nothing was changed, because of {}: {}",
                    "没有做任何改动，原因是 {}：{}",
                    edit.path.display(),
                    doubt.reason()
                );
            }
            // A folder cannot go while a file in it is left, so it waits for a later restore too.
            let kept: HashSet<_> =
                left.iter().flat_map(|planned| Path::new(&planned.edit.path).ancestors()).collect();
            let records = recorder
                .journal
                .records(turns)
                .filter(|(_, record)| !kept.contains(Path::new(&record.edit.path)));
            let records = records.map(|(index, record)| (record.edit.path.clone(), index)).collect();
            let purpose = Purpose::Undo { id: fastrand::u64(..), records };
            carry_out(recorder, edits, &left, purpose, may_leave, commit)
        })
    }

    /// Reverses the latest restore not yet redone, sparing what the user changed since.
    pub fn redo(&self, commit: impl FnOnce() -> Result<()>) -> Result<Restored> {
        self.with(|recorder| {
            recorder.catch_up()?;
            let Recorder { project, journal, .. } = recorder;
            if journal.recovered == Some(Direction::Redo) {
                return journal
                    .append_with(vec![Event::Recovered(None)], commit)
                    .map(|()| Restored::default());
            }
            let restore =
                journal.restores.last().context(text!("there is nothing to redo", "没有可重做的内容"))?;
            let plan = plan::plan(project, &plan::histories(restore.edits.iter()));
            let id = restore.id;
            let (edits, left) = choose(recorder, plan, &Selection::Certain);
            let purpose =
                Purpose::Redo { id, left: left.iter().map(|planned| planned.edit.path.clone()).collect() };
            carry_out(recorder, edits, &left, purpose, true, commit)
        })
    }
}

/// The records of these turns that people are shown as changes.
fn listed<'a>(recorder: &'a Recorder, turns: &'a [u64]) -> impl Iterator<Item = &'a Record> {
    let Recorder { project, journal, .. } = recorder;
    // A tool fills its cache before it marks it as one.
    let is_cached = |record: &Record| {
        let path = Path::new(&record.edit.path);
        copy::is_cache(path) && path.ancestors().any(|above| ignores::is_cache(&project.root.join(above)))
    };
    journal
        .records(turns)
        .map(|(_, record)| record)
        .filter(move |record| !is_package(journal, record) && !is_cached(record))
}

fn plan_undo(recorder: &mut Recorder, turns: &[u64]) -> Result<Vec<Planned>> {
    recorder.catch_up()?;
    Ok(plan::plan_records(&recorder.project, &recorder.journal, turns))
}

/// What these turns did that no restore reverses, in words.
fn irreversible(project: &Project, journal: &Journal, turns: &[u64]) -> Vec<Text> {
    let describe = |Uncopied { path, why, call, before, after, .. }: Uncopied| {
        let slash = if before.or(after).is_some_and(|stamp| stamp.kind == Kind::Folder) { "/" } else { "" };
        let (label, path, why) = (journal.cause(call, &path), path.display(), why.reason());
        let verb = match (before, after) {
            (None, _) => text!("created", "创建"),
            (_, None) => text!("deleted", "删除"),
            _ => text!("changed", "改动"),
        };
        text!("{path}{slash} ({why}), {verb} by: {label}", "{path}{slash}（{why}），{verb}者：{label}")
    };
    // One line a path, from its first state to its last. What came and went leaves nothing.
    let mut paths = BTreeMap::new();
    for change in journal.uncopied.iter().filter(|change| turns.contains(&change.turn)) {
        let before = paths.get(&change.path).map_or(change.before, |first: &Uncopied| first.before);
        paths.insert(&change.path, Uncopied { before, ..change.clone() });
    }
    let is_there = |it: &Uncopied| project.root.join(&it.path).symlink_metadata().is_ok();
    let mut uncopied = paths.into_values().filter(|it| it.before.is_some() || is_there(it));
    let effects = journal.irreversible.iter().filter(|(turn, _)| turns.contains(turn));
    let mut lines: Vec<_> = effects.map(|(_, what)| Text::verbatim(what)).collect();
    lines.extend(uncopied.by_ref().take(MAX_UNCOPIED_LINES).map(describe));
    let more = uncopied.count();
    if more > 0 {
        lines.push(text!("{more} more paths of which there is no copy", "另有 {more} 个路径没有副本"));
    }
    let mut said = HashSet::new();
    lines.retain(|line| said.insert(line.clone()));
    lines
}

/// Splits a plan into the edits to make and the paths to leave.
fn choose(recorder: &Recorder, plan: Vec<Planned>, selection: &Selection) -> (Vec<Edit>, Vec<Planned>) {
    let packages = Packages::of(recorder);
    let only: HashSet<_> =
        if let Selection::Only(paths) = selection { paths.iter().collect() } else { HashSet::new() };
    let (chosen, left): (Vec<_>, _) = plan.into_iter().partition(|planned| match selection {
        _ if planned.doubt.is_some_and(Doubt::is_final) => false,
        Selection::Whole | Selection::Certain => planned.doubt.is_none(),
        Selection::All => true,
        Selection::Only(_) => {
            let path = recorder.project.shown(&planned.edit.path);
            only.contains(packages.folder(&path).filter(|_| planned.doubt.is_none()).unwrap_or(&path))
        }
    });
    (chosen.into_iter().map(|planned| planned.edit).collect(), left)
}

fn carry_out(
    recorder: &mut Recorder,
    edits: Vec<Edit>,
    left: &[Planned],
    purpose: Purpose,
    may_leave: bool,
    commit: impl FnOnce() -> Result<()>,
) -> Result<Restored> {
    let plan = RestorePlan { journal: recorder.journal.path.clone().into(), edits, purpose };
    let restored = restore::run(&recorder.project, &mut recorder.journal, plan, may_leave, commit);
    *recorder.project.store.looked.lock() = HashMap::new();
    // The restore stands even if this cannot be journalled yet.
    let _ = recorder.rebase();
    let mut restored = restored?;
    let packages = Packages::of(recorder);
    restored.restored = packages.fold_paths(restored.restored);
    for Planned { edit, doubt, .. } in left {
        let path = recorder.project.shown(&edit.path);
        restored.left.push(match doubt {
            Some(doubt) => (path, doubt.reason()),
            None => (packages.folder(&path).cloned().unwrap_or(path), text!("not selected", "未选中")),
        });
    }
    restored.left.dedup();
    Ok(restored)
}
