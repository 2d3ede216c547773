//! Opens and closes each change for undo. It is closed while the next request is in flight.
//!
//! Invariant: an agent's change is recorded before its next one begins.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::config::{AgentConfig, Services};
use super::diagnostics::Diagnostics;
use super::hooks::HookRunner;
use super::judge::JudgedCall;
use super::policy::Audience;
use crate::permissions::Action;
use crate::protocol::error::{Context, Result};
use crate::protocol::{Answer, Call, Channel, Event, Kind, Mode, NoCopy, Part, Question, Verdict, text};
use crate::undo::{Change, Confirm, Loss, Recording, Undo, Writer};
use crate::workspace::process::can_observe;
use crate::workspace::tasks::{blocking, detach};
use crate::workspace::watch::{Nanos, nanos};

/// When a command's record was closed, and the files in it.
pub type CommandChanges = (Nanos, Vec<PathBuf>);

pub struct Snapshots {
    pub undo: Undo,
    services: Arc<Services>,
    hooks: HookRunner,
    by_commands: Arc<Mutex<Vec<CommandChanges>>>,
    channel: Channel,
    closing: TaskTracker,
    ahead: AtomicBool,
}

impl Snapshots {
    pub fn new(services: &Arc<Services>, config: &AgentConfig) -> Self {
        Self {
            undo: services.undo.clone(),
            services: services.clone(),
            hooks: HookRunner::new(services, config),
            by_commands: Arc::default(),
            channel: config.channel.clone(),
            closing: TaskTracker::new(),
            ahead: AtomicBool::new(false),
        }
    }

    /// For calls that prepare a prompt which is not logged yet.
    pub fn count_as_next_turn(&self, on: bool) {
        self.ahead.store(on, Relaxed);
    }

    /// Builds the manifest early, if the next command is unlikely to be observed.
    pub fn warm(&self) {
        if self.services.remote.is_none() {
            let (undo, mode) = (self.undo.clone(), self.services.policy.mode());
            detach(move || {
                if !can_observe(matches!(mode, Mode::Accept | Mode::Auto | Mode::Plan)) {
                    undo.warm();
                }
            });
        }
    }

    pub(super) async fn before(
        &self,
        judged: &JudgedCall,
        cancel: &CancellationToken,
    ) -> Result<Option<Arc<Recording>>> {
        let JudgedCall { call, action, judgement, .. } = judged;
        let writer = match action {
            _ if judgement.read_only || self.services.remote.is_some() => return Ok(None),
            Action::Shell { .. } => Writer::Program,
            Action::External => Writer::External,
            Action::Write(_) => Writer::FileTool,
            _ => return Ok(None),
        };
        // The judgement does not count on a copy of a folder outside the project. One that is plainly
        // named is copied, and undo itself reports what it then misses.
        let (deletions, project) = (&judgement.deletions, &self.services.settings.dirs.project);
        let only_outside = !deletions.is_empty()
            && deletions.iter().all(|path| !path.starts_with(project) && !project.starts_with(path));
        let is_copied = |command: &str| {
            only_outside
                && matches!(command.split(' ').next(), Some("mv" | "rm"))
                && !command.contains(['$', '`'])
        };
        let change = Change {
            turn: self.services.main_log.lock().conversation.last_turn + u64::from(self.ahead.load(Relaxed)),
            label: match call.kind {
                Kind::Run => call.subject.clone(),
                _ => format!("{} {}", call.name, call.subject),
            },
            named: judgement.changes.clone(),
            deleted: judgement.deletions.clone(),
            writer,
            irreversible: judgement
                .parts
                .iter()
                .filter(|it| !it.undoable && !is_copied(&it.text))
                .map(|it| match ["git mv ", "git rm "].iter().any(|start| it.text.starts_with(start)) {
                    true => format!("{} (in git's index only)", it.text),
                    false => it.text.clone(),
                })
                .collect(),
        };
        let (undo, files, confirm) =
            (self.undo.clone(), self.services.files.clone(), self.confirm(judged, cancel));
        self.wait().await;
        let recording = blocking(move || {
            change.named.iter().try_for_each(|path| files.save_unsaved(path))?;
            undo.before(change, confirm)
        });
        recording.await.map(Some).with_context(|| {
            text!(
                "the call was not run, because no snapshot could be saved to undo it",
                "调用未执行，因为无法保存用于撤销的快照"
            )
        })
    }

    /// Decides on a loss that comes up while the call runs. The user is asked once for all of them.
    fn confirm(&self, judged: &JudgedCall, cancel: &CancellationToken) -> Confirm {
        let JudgedCall { call, judgement, .. } = judged;
        // The judgement foresees the deletion of a large file, and it was let through.
        let is_foreseen = judgement.parts.iter().any(|part| !part.undoable);
        let foreseen = if is_foreseen { judgement.deletions.clone() } else { Vec::new() };
        let (services, hooks, channel) = (self.services.clone(), self.hooks.clone(), self.channel.clone());
        let (call, cancel, runtime) = (call.clone(), cancel.clone(), tokio::runtime::Handle::current());
        let answer = OnceLock::new();
        Box::new(move |loss: &Loss| {
            let ask = || {
                let (reasons, decided_by) = (vec![loss.text()], text!("undo", "撤销"));
                let part = Part {
                    text: call.subject.clone(),
                    verdict: Verdict::Ask,
                    reasons,
                    decided_by,
                    undoable: false,
                };
                let question = Question::Approval {
                    call: Box::new(call.clone()),
                    parts: vec![part],
                    diff: None,
                    always: Vec::new(),
                };
                let (hooks, cancel, (sender, answer)) =
                    (hooks.clone(), cancel.clone(), std::sync::mpsc::channel());
                runtime.spawn(async move { sender.send(hooks.ask(question, &cancel).await) });
                answer.recv() == Ok(Some(Answer::Allow))
            };
            let decide = || {
                let is_allowed = services.audience == Audience::Person && ask();
                if !is_allowed {
                    channel.warn(text!(
                        "A change was refused, because {}.",
                        "已拒绝一处改动，因为{}。",
                        loss.text()
                    ));
                }
                is_allowed
            };
            loss.why != NoCopy::NoRoom && services.policy.mode() == Mode::Yolo
                || loss.why == NoCopy::Large && foreseen.iter().any(|folder| loss.path.starts_with(folder))
                || *answer.get_or_init(decide)
        })
    }

    pub(super) fn after(
        &self,
        call: &Call,
        recording: Option<Arc<Recording>>,
        diagnostics: Option<Arc<Diagnostics>>,
    ) {
        let Some(recording) = recording else { return };
        let (undo, channel, id) = (self.undo.clone(), self.channel.clone(), call.id.clone());
        let by_commands = (call.kind != Kind::Edit).then(|| self.by_commands.clone());
        self.closing.spawn_blocking(move || {
            let call = recording.call();
            match undo.after(recording) {
                Ok(paths) if paths.is_empty() => {}
                Ok(paths) => {
                    diagnostics.inspect(|diagnostics| diagnostics.record(call, &paths));
                    by_commands.inspect(|all| all.lock().push((nanos(SystemTime::now()), paths.clone())));
                    channel.emit(Event::FilesChanged { id, paths });
                }
                Err(error) => channel
                    .warn(error.context(text!("this change may not be undoable", "这次改动可能无法撤销"))),
            }
            undo.notices().into_iter().for_each(|notice| channel.warn(notice));
        });
    }

    /// Waits until every finished call is recorded, and every job that has ended.
    pub async fn settle(&self) {
        let undo = self.undo.clone();
        self.wait().await;
        if undo.is_in_use() {
            let _ = blocking(move || undo.settle()).await;
        }
    }

    /// Those recorded since the last time.
    pub fn take_changed_by_commands(&self) -> Vec<CommandChanges> {
        std::mem::take(&mut self.by_commands.lock())
    }

    /// Several may wait at once, and one may give up, without hiding a change from the others.
    pub fn wait(&self) -> impl Future<Output = ()> + use<> {
        let closing = self.closing.clone();
        closing.close();
        async move { closing.wait().await }
    }
}
