//! Brings the work of a private copy into the project: merged around the user's changes, whole or not at
//! all, and as a change that undo takes back.

use std::path::{Path, PathBuf};

use super::journal::{Call, Edit, Event, Record};
use super::node::now;
use super::plan::{self, Planned};
use super::restore::{Purpose, RestorePlan};
use super::work::{Work, is_object, is_ref};
use super::{Project, Undo, carry_out};
use crate::protocol::Doubt;
use crate::protocol::error::Result;
use crate::workspace::copy::PrivateCopy;

pub struct Application<'a> {
    pub turn: u64,
    pub label: String,
    pub work: &'a Work,
    /// It is taken out in the same step.
    pub replacing: Option<&'a Applied>,
    /// The copy's version of a file wins over changes that do not merge.
    pub overwrites: bool,
}

#[derive(Default)]
pub struct Applied {
    /// Each from the state before the work, and before any that it replaced.
    files: Vec<Edit>,
    packages: Vec<Edit>,
    git: Vec<Edit>,
    /// The files that hold the user's changes too.
    pub merged: Vec<PathBuf>,
    /// Its commits are in the repository, but no branch has them, since the user's have moved.
    pub has_loose_commits: bool,
    pub left_out: Vec<PathBuf>,
}

/// The files because of which nothing was changed.
pub struct Conflicts(pub Vec<(PathBuf, Doubt)>);

impl Undo {
    pub fn capture(&self, copy: &PrivateCopy) -> Result<Work> {
        Work::of(&Project::new(&self.0.store, &self.0.root), copy)
    }

    /// `commit` runs once the files are changed. If it fails, no file stays changed.
    pub fn apply(
        &self,
        Application { turn, label, work, replacing, overwrites }: Application,
        commit: impl FnOnce() -> Result<()>,
    ) -> Result<Result<Applied, Conflicts>> {
        self.with(|recorder| {
            recorder.catch_up()?;
            let (project, none) = (&recorder.project, Applied::default());
            let old = replacing.unwrap_or(&none);
            let files = forward(project, &work.files, &old.files);
            let stops = |planned: &Planned| {
                let doubt = planned.doubt.filter(|doubt| !overwrites || doubt.is_final())?;
                Some((project.shown(&planned.edit.path), doubt))
            };
            let conflicts: Vec<_> = files.iter().filter_map(stops).collect();
            if !conflicts.is_empty() {
                return Ok(Err(Conflicts(conflicts)));
            }
            let merged = files.iter().filter(|it| it.merged).map(|it| project.shown(&it.edit.path)).collect();
            let mut applied =
                Applied { merged, left_out: Vec::from_iter(work.left_out.clone()), ..Applied::default() };

            // A folder of packages that the user changed too stays as they have it.
            let mut packages = forward(project, work.packages.values().flatten(), &old.packages);
            for top in work.packages.keys() {
                let is_inside = |planned: &Planned| project.shown(&planned.edit.path).starts_with(top);
                if packages.iter().any(|planned| is_inside(planned) && planned.doubt.is_some()) {
                    packages.retain(|planned| !is_inside(planned));
                    applied.left_out.push(top.clone());
                }
            }
            packages.retain(|planned| planned.doubt.is_none());

            let moves_refs = work.moves_refs() || old.git.iter().any(|edit| is_ref(&edit.path));
            let mut git = forward(project, &work.git, &old.git);
            git.retain(|Planned { edit, .. }| !is_object(&edit.path) || edit.before.is_absent());
            if work.git_moved || git.iter().any(|it| it.doubt.is_some() && is_ref(&it.edit.path)) {
                git.retain(|planned| is_object(&planned.edit.path));
                applied.has_loose_commits = work.moves_refs();
            }
            // The index must match the commit, and any `git status` of the user's rewrites it.
            let is_needed = |it: &Planned| moves_refs && Path::new(&it.edit.path).ends_with("index");
            git.retain(|it| it.doubt.is_none_or(|doubt| !doubt.is_final() && is_needed(it)));

            let edits = |plan: Vec<Planned>| plan.into_iter().map(|planned| planned.edit).collect::<Vec<_>>();
            let (files, packages, git) = (edits(files), edits(packages), edits(git));
            applied.files = [&old.files[..], &files].concat();
            applied.packages = [&old.packages[..], &packages].concat();
            applied.git = old.git.iter().chain(&git).filter(|it| !is_object(&it.path)).cloned().collect();
            let keys = |edits: &[Edit]| edits.iter().map(|edit| edit.path.clone()).collect();
            let purpose = Purpose::Apply { turn, label, packages: keys(&packages), git: keys(&git) };
            carry_out(recorder, [files, packages, git].concat(), &[], purpose, false, commit)?;
            Ok(Ok(applied))
        })
    }

    /// Brings only the commits, for a branch to be made of them. Undo leaves them alone.
    pub fn fetch(&self, work: &Work) -> Result<()> {
        self.with(|recorder| {
            let objects = work.git.iter().filter(|edit| is_object(&edit.path) && edit.before.is_absent());
            let edits: Vec<_> =
                forward(&recorder.project, objects, &[]).into_iter().map(|it| it.edit).collect();
            let git = edits.iter().map(|edit| edit.path.clone()).collect();
            let purpose = Purpose::Apply { turn: 0, label: String::new(), packages: Vec::new(), git };
            carry_out(recorder, edits, &[], purpose, false, || Ok(())).map(drop)
        })
    }

    /// Has undo take back, with this turn, what a copy's calls changed outside it.
    pub fn adopt_outside(&self, work: &Work, turn: u64, label: &str) -> Result<()> {
        self.with(|recorder| {
            let key = |edit: &Edit| Edit { path: recorder.project.key(edit.path.as_ref()), ..edit.clone() };
            let events = call(recorder.next_id(), turn, label, work.outside.iter().map(key).collect());
            recorder.journal.append(events)
        })
    }
}

/// Plans to take `old` out, and then to make `edits`. A plan reverses what it is given.
fn forward<'a>(project: &Project, edits: impl IntoIterator<Item = &'a Edit>, old: &[Edit]) -> Vec<Planned> {
    let reversed =
        |it: &Edit| Edit { path: it.path.clone(), before: it.after.clone(), after: it.before.clone() };
    let reversed: Vec<_> = edits.into_iter().map(reversed).collect();
    plan::plan(project, &plan::histories(reversed.iter().chain(old)))
}

/// What the journal is to say of a plan that was applied. As in any turn, git's own data is not in it.
pub(super) fn events(first_id: u64, plan: &RestorePlan, edits: Vec<Edit>) -> Vec<Event> {
    let Purpose::Apply { turn, label, packages, git } = &plan.purpose else { return Vec::new() };
    let [packages, git] = [packages, git].map(std::collections::HashSet::<_>::from_iter);
    let edits = edits.into_iter().filter(|edit| !git.contains(&edit.path));
    let (packages, files): (Vec<_>, _) = edits.partition(|edit| packages.contains(&edit.path));
    let mut events = call(first_id, *turn, label, files);
    events.extend(call(first_id + u64::from(!events.is_empty()), *turn, super::packages::LABEL, packages));
    events
}

fn call(id: u64, turn: u64, label: &str, edits: Vec<Edit>) -> Vec<Event> {
    if edits.is_empty() {
        return Vec::new();
    }
    let opened = Event::Opened(id, Call { turn, label: label.to_owned(), started: now(), ..Call::default() });
    let changed =
        edits.into_iter().map(|edit| Event::Changed(Record { edit, call: id, turn, certain: true }));
    [opened].into_iter().chain(changed).chain([Event::Closed(id)]).collect()
}
