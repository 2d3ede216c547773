//! The steps of a call: repair, judge, hooks, approval, snapshot, run, mask, log.
//!
//! Invariant: a call of the agent's is logged as started before it runs, and runs at most once.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::approval::Approver;
use super::config::{AgentConfig, Services, SharedLog};
use super::diagnostics::Diagnostics;
use super::display::{ToolDisplay, refused};
use super::hooks::{HookRunner, interrupted};
use super::judge::{Judge, JudgedCall};
use super::network::HostApprover;
use super::remote::RemoteWorkspace;
use super::snapshots::Snapshots;
use crate::conversation::Entry;
use crate::conversation::inbox::Inbox;
use crate::deepseek::{Message, ToolCall};
use crate::extensions::memory;
use crate::permissions::Action;
use crate::protocol::error::{Result, ensure};
use crate::protocol::{Call, Channel, Detail, Event, Kind, Text, text};
use crate::settings::Settings;
use crate::tools::tool_lists::MAIN_ONLY;
use crate::tools::{Context, Output, Resolved, Toolbox, files, shell};
use crate::undo::Recording;
use crate::workspace::Place;
use crate::workspace::files::Files;
use crate::workspace::network::Traffic;
use crate::workspace::process::observing;
use crate::workspace::secrets::Secrets;
use crate::workspace::tasks::blocking;

/// How long a read may take to notice an interrupt before it is abandoned.
const STOPPING_TIME: Duration = Duration::from_millis(200);

/// Who made a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Model,
    /// A workflow, a skill or the interpreter. It has the model's rights and no more.
    Script,
    /// With `!` or `@`. It needs no approval, fires no hook, is not logged, and undo leaves it alone.
    User,
    /// The user's `--verify` command, which is treated as theirs but for the mode's sandbox.
    Check,
}

pub struct Finished {
    pub call: Call,
    pub output: Output,
    pub elapsed: Duration,
    /// The files and folders that it named, in a command too.
    pub touched: Vec<PathBuf>,
}

/// A call that is ready, or that could not be understood.
pub(super) type PreparedCall = Result<JudgedCall, (Box<Call>, anyhow::Error)>;

pub struct Gate {
    pub toolbox: Toolbox,
    pub judge: Judge,
    pub hooks: HookRunner,
    pub snapshots: Snapshots,
    pub(super) diagnostics: Option<Arc<Diagnostics>>,
    pub(super) approver: Approver,
    hosts: Arc<HostApprover>,
    is_subagent: bool,
    pub(super) inbox: Arc<Inbox>,
    settings: Arc<Settings>,
    secrets: Arc<Secrets>,
    files: Arc<dyn Files>,
    remote: Option<Arc<RemoteWorkspace>>,
    place: Arc<Place>,
    log: SharedLog,
    channel: Channel,
}

impl Gate {
    pub fn new(services: &Arc<Services>, config: &AgentConfig, toolbox: Toolbox) -> Self {
        Self {
            toolbox,
            judge: Judge::new(services, config),
            hooks: HookRunner::new(services, config),
            snapshots: Snapshots::new(services, config),
            diagnostics: Diagnostics::new(services, config),
            approver: Approver::new(services, config),
            hosts: HostApprover::new(services, config),
            is_subagent: config.subagent.is_some(),
            inbox: config.inbox.clone(),
            settings: services.settings.clone(),
            secrets: services.secrets.clone(),
            files: services.files.clone(),
            remote: services.remote.clone(),
            place: config.place.clone(),
            log: config.log.clone(),
            channel: config.channel.clone(),
        }
    }

    /// Runs a call that the model did not write.
    pub async fn call(&self, origin: Origin, name: &str, arguments: Value, context: &Context) -> Output {
        let id = format!("own_{}", uuid::Uuid::new_v4().simple());
        let written = ToolCall { id, name: name.into(), arguments: arguments.to_string() };
        let finished = self.run(origin, self.prepare(&written, context).await, context).await;
        finished.map_or_else(Output::error, |finished| finished.output)
    }

    /// Puts the errors that language servers have found since the last step in the inbox.
    pub fn report_errors(&self) {
        self.diagnostics.iter().filter_map(|it| it.take()).for_each(|note| self.inbox.add_note(note));
    }

    /// The model has answered. Errors that it has not heard of give it another step.
    pub async fn report_late_errors(&self, cancel: &CancellationToken) {
        if let Some(diagnostics) = &self.diagnostics {
            diagnostics.take_last(cancel).await.into_iter().for_each(|note| self.inbox.add_urgent_note(note));
        }
    }

    /// For when the changes that brought them are taken back.
    pub fn forget_errors(&self) {
        self.diagnostics.iter().for_each(|diagnostics| diagnostics.forget());
    }

    pub(super) async fn prepare(&self, written: &ToolCall, context: &Context) -> PreparedCall {
        let judged = async {
            let Resolved { tool, arguments, repairs } =
                self.toolbox.resolve(&written.name, &written.arguments).await?;
            let arguments = tool.locate(arguments).await;
            let (name, intent) = (tool.spec().name.clone(), tool.intent(&arguments)?);
            anyhow::ensure!(
                !(self.is_subagent && MAIN_ONLY.contains(&&*name)),
                "only the main agent can use {name}; do the work yourself, or say so in your report"
            );
            let rules = self.judge.policy.rules();
            let judgement = self.judge.judge(&name, &intent.action).await?;
            let path = match &intent.action {
                Action::Read(path) | Action::Write(path) => Some(path.clone()),
                _ => None,
            };
            let call = Call {
                id: written.id.clone(),
                name,
                kind: intent.kind,
                subject: intent.subject,
                arguments,
                path,
            };
            Ok(JudgedCall { tool, call, action: intent.action, repairs, judgement, rules, kept: None })
        };
        let judged = context.cancel.run_until_cancelled(judged).await;
        judged.unwrap_or_else(|| Err(interrupted().into())).or_else(|error| unprepared(written, error))
    }

    /// `Err` only if the log cannot be written. Any other failure is a result for the model.
    pub(super) async fn run(
        &self,
        origin: Origin,
        prepared: PreparedCall,
        context: &Context,
    ) -> Result<Finished> {
        let mut judged = match prepared {
            Ok(judged) => judged,
            Err((call, error)) => return self.refuse(origin, *call, error),
        };
        let recording = match self.admit(origin, &mut judged, context).await {
            Ok(recording) => recording,
            Err(error) => return self.refuse(origin, judged.call, error),
        };
        if let (Some(diagnostics), Some(_)) = (&self.diagnostics, &recording) {
            diagnostics.expect(&judged);
        }
        let began = Instant::now();
        let observer = recording.clone().map(|recording| recording as _);
        let mut output = observing(observer, self.execute(origin, &judged, context)).await;
        if let (Ok(output), Some(loss)) = (&mut output, recording.as_ref().and_then(|it| it.refused())) {
            let loss = loss.text();
            output.text += &format!(
                "\n[a change was refused, because {loss}; do not try it another way, and tell the user]"
            );
        }
        let JudgedCall { call, judgement, .. } = judged;
        self.snapshots.after(&call, recording, self.diagnostics.clone());
        let output = output?;
        let named = call.path.clone().filter(|_| !output.failed);
        let touched = named.into_iter().chain(judgement.reads).chain(judgement.changes).collect();
        Ok(Finished { touched, ..self.finish(origin, call, output, began.elapsed())? })
    }

    /// Hooks, approval and the snapshot. The error tells the model why the call does not run.
    async fn admit(
        &self,
        origin: Origin,
        judged: &mut JudgedCall,
        context: &Context,
    ) -> Result<Option<Arc<Recording>>> {
        if origin.is_users() {
            let is_check = origin == Origin::Check;
            judged.judgement.confinement =
                is_check.then(|| self.judge.policy.confine_check(&judged.action)).flatten();
            self.snapshots.settle().await;
            return Ok(None);
        }
        judged.repairs.iter().for_each(|repair| self.channel.emit(Event::Absorbed((*repair).into())));
        let hooked = self.hooks.tool_will_run(judged, &context.cancel).await;
        let hooked = hooked.inspect_err(|why| self.report_refusal(&judged.call, why, context))?;
        if let Some(arguments) = hooked.arguments {
            let (id, name, arguments) =
                (judged.call.id.clone(), judged.call.name.clone(), arguments.to_string());
            *judged =
                self.prepare(&ToolCall { id, name, arguments }, context).await.map_err(|(_, error)| error)?;
        }
        // Writing a mask would overwrite the secret that it stands for.
        let writes = matches!(judged.call.kind, Kind::Edit | Kind::Run) && !judged.judgement.read_only;
        let mut values = judged.call.arguments.as_object().into_iter().flat_map(|object| object.values());
        ensure!(
            !(writes && values.any(|value| value.as_str().is_some_and(|text| self.secrets.holds_mask(text)))),
            "the call holds a stand-in for a secret or a control sequence, not the real text; leave those lines as they are and edit around them",
            "调用中含有密钥或控制序列的占位符，而非真实文本；请保留那些行，只改周围的内容"
        );
        let approved = self.approver.approve(judged, hooked.permission, context).await;
        approved.inspect_err(|why| self.report_refusal(&judged.call, why, context))?;
        context
            .cancel
            .run_until_cancelled(self.snapshots.before(judged, &context.cancel))
            .await
            .ok_or_else(interrupted)?
    }

    async fn execute(&self, origin: Origin, judged: &JudgedCall, context: &Context) -> Result<Output> {
        let JudgedCall { tool, call, judgement, .. } = judged;
        tracing::debug!(tool = call.name, subject = call.subject, "running");
        if !origin.is_users() {
            self.log.lock().append(Entry::Started { call_id: call.id.clone() })?;
        }
        self.channel.emit(Event::ToolStarted(call.clone()));
        let (confinement, shows_content) = (judgement.confinement.clone(), judgement.shows_content);
        let kept = judged.kept.clone();
        let context =
            &Context { call_id: call.id.clone(), confinement, shows_content, kept, ..context.clone() };
        let began = Instant::now();
        let abandoned = async {
            context.cancel.cancelled().await;
            tokio::time::sleep(STOPPING_TIME).await;
        };
        let running = Traffic::scope(self.hosts.permits(call), tool.run(call.arguments.clone(), context));
        let mut output = tokio::select! {
            biased;
            output = running => output.unwrap_or_else(Output::error),
            () = abandoned, if matches!(call.kind, Kind::Read | Kind::Search | Kind::Web) => {
                Output::error("the user interrupted this call")
            }
        };
        self.secrets.trace(&output.text).await;
        if judgement.runs_git {
            self.secrets.trace_history(&output.text).await;
        }
        if let Some(remote) = &self.remote {
            remote.after_call(&self.place, call, &judgement.reads, &output.text).await;
        }
        if origin.is_users() {
            return Ok(output);
        }
        if !output.refused.is_empty() {
            self.report_refusal(call, output.refused.join("; "), context);
        }
        // What a command's output shows, once it is masked, of the files that the command prints.
        if !judgement.reads.is_empty() {
            let (disk, paths) = (self.files.clone(), judgement.reads.clone());
            let text = self.secrets.clean(output.text.clone());
            let look =
                move || Ok(Vec::from_iter(paths.iter().filter_map(|it| files::printed(&*disk, it, &text))));
            output.seen.extend(blocking(look).await.unwrap_or_default());
        }
        if let Some(command) = call.arguments["command"].as_str().filter(|_| !judgement.changes.is_empty()) {
            let (disk, paths, command) = (self.files.clone(), judgement.changes.clone(), command.to_owned());
            let look = move || Ok(files::spelt_out(&*disk, &paths, &command));
            output.seen.extend(blocking(look).await.unwrap_or_default());
        }
        if let Some(path) = call.path.as_ref().filter(|_| call.kind == Kind::Edit && !output.failed)
            && memory::folders(&self.settings).iter().any(|folder| path.starts_with(folder))
        {
            self.channel
                .info(text!("Saved to memory; /memory shows where.", "已存入记忆；/memory 可查看位置。"));
        }
        // Inside the snapshot, so that undo also takes back what a formatter hook did.
        self.hooks.tool_ran(judged, &mut output, began.elapsed(), &context.cancel).await;
        Ok(output)
    }

    fn report_refusal(&self, call: &Call, why: impl std::fmt::Display, context: &Context) {
        if !context.cancel.is_cancelled() {
            let reason = Text::of(format_args!("{why:#}")).map(|text| self.secrets.clean(text));
            self.channel.emit(Event::Refused { call: Box::new(call.clone()), reason });
        }
    }

    fn refuse(&self, origin: Origin, call: Call, error: anyhow::Error) -> Result<Finished> {
        self.channel.emit(Event::ToolStarted(call.clone()));
        self.finish(origin, call, refused(error), Duration::ZERO)
    }

    fn finish(&self, origin: Origin, call: Call, mut output: Output, elapsed: Duration) -> Result<Finished> {
        output.alter(|text| shell::bound(self.secrets.clean(text), &self.place, &call.name));
        if let Detail::Error(error) = &mut output.detail {
            *error = error.clone().map(|text| self.secrets.clean(text));
        }
        if let Detail::Diff(diff) = &mut output.detail {
            for line in diff.hunks.iter_mut().flat_map(|hunk| &mut hunk.lines) {
                line.text = self.secrets.mask(std::mem::take(&mut line.text));
            }
        }
        let display = ToolDisplay::of(&call, &output, elapsed);
        let mut files = None;
        if !origin.is_users() {
            let pictures = output
                .pictures
                .drain(..)
                .map(|it| self.log.lock().keep_picture(&it))
                .collect::<Result<_>>()?;
            let message =
                Arc::new(Message::Tool { call_id: call.id.clone(), text: output.text.clone(), pictures });
            let (shown, seen) = (serde_json::to_value(&display)?, output.seen.clone());
            files = self.log.lock().conversation.transcript.pictures_of(&message);
            self.log.lock().append(Entry::Result { message, shown, seen })?;
        }
        self.channel.emit(display.finished(&call.id, &output.text));
        files.into_iter().for_each(|event| self.channel.emit(event));
        tracing::debug!(tool = call.name, failed = output.failed, ?elapsed, "finished");
        Ok(Finished { call, output, elapsed, touched: Vec::new() })
    }
}

impl Origin {
    fn is_users(self) -> bool {
        matches!(self, Self::User | Self::Check)
    }
}

pub(super) fn unprepared(written: &ToolCall, error: anyhow::Error) -> PreparedCall {
    let (id, name, arguments) = (written.id.clone(), written.name.clone(), written.arguments.clone().into());
    Err((
        Box::new(Call { id, name, kind: Kind::Other, subject: String::new(), arguments, path: None }),
        error,
    ))
}
