//! Holds the open conversation, and runs a turn whenever it has work.
//!
//! Invariant: one piece of work at a time (a turn, an undo, a change of conversation) holds `busy`.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::MutexGuard;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{conversations, mcp, open};
use crate::agent::options::Options;
use crate::agent::state::Agent;
use crate::agent::turn::Work;
use crate::agent::{host, turn};
use crate::gate::kept_mode;
use crate::protocol::{Channel, Event, Opening, Prompt, text};
use crate::settings::Settings;
use crate::workspace::tasks::spawn;
use crate::workspace::versions::Versions;

pub struct Driver {
    agent: Mutex<Arc<Agent>>,
    /// What the next conversation starts from.
    pub launch: Mutex<(Arc<Settings>, Options)>,
    busy: tokio::sync::Mutex<()>,
    /// Of the work in hand. A child of `closing`.
    cancel: Mutex<CancellationToken>,
    /// The `SessionStart` hooks have run, so work may begin.
    pub started: CancellationToken,
    pub closing: CancellationToken,
    pub closed: CancellationToken,
    /// Stops `/loop` when dropped.
    pub repeating: Mutex<Option<DropGuard>>,
    /// The changes that take back the reverts of review, oldest first, each with its conversation's id and
    /// its turn.
    pub reverts: Mutex<Vec<(String, u64, Versions)>>,
}

impl Driver {
    pub fn start(
        mut settings: Settings,
        options: Options,
        opening: &Opening,
        channel: &Channel,
    ) -> Result<Arc<Self>> {
        open::hide_provider_keys(&mut settings, &options)?;
        let servers = mcp::start(&mut settings, &options, channel, None)?;
        let (log, settings) = (open::log(&settings, opening)?, Arc::new(settings));
        let agent =
            open::agent(settings.clone(), options.clone(), log, channel.clone(), Arc::default(), servers)?;
        open::announce(&agent);
        settings.warnings.iter().for_each(|warning| channel.warn(warning.clone()));
        let closing = CancellationToken::new();
        let driver = Arc::new(Self {
            agent: Mutex::new(agent),
            launch: Mutex::new((settings, options)),
            busy: tokio::sync::Mutex::new(()),
            cancel: Mutex::new(closing.child_token()),
            started: CancellationToken::new(),
            closing,
            closed: CancellationToken::new(),
            repeating: Mutex::default(),
            reverts: Mutex::default(),
        });
        let source = if carries_on(opening) { "resume" } else { "startup" };
        spawn(channel.clone().guard(driver.clone().drive(source)));
        Ok(driver)
    }

    pub fn agent(&self) -> Arc<Agent> {
        self.agent.lock().clone()
    }

    pub fn is_busy(&self) -> bool {
        self.busy.try_lock().is_err()
    }

    pub fn is_idle(&self) -> bool {
        let agent = self.agent();
        let has_work = self.is_busy() || agent.inbox.has_work() || self.repeating.lock().is_some();
        !(has_work || agent.jobs.any_running() || agent.subagents.next_report().is_some())
    }

    /// Starts a turn or, during one, queues the prompt.
    pub fn send(&self, prompt: Prompt) {
        let agent = self.agent();
        agent.inbox.add_prompt(prompt);
        if self.is_busy() {
            agent.channel.emit(Event::Queue(agent.inbox.queued()));
        }
    }

    pub fn interrupt(&self) {
        std::mem::replace(&mut *self.cancel.lock(), self.closing.child_token()).cancel();
    }

    /// Waits for the work in hand to end.
    pub async fn in_turn(&self) -> (MutexGuard<'_, ()>, Arc<Agent>, CancellationToken) {
        self.started.cancelled().await;
        let busy = self.busy.lock().await;
        (busy, self.agent(), self.cancel.lock().clone())
    }

    /// Ends the work in hand.
    pub async fn at_once(&self) -> MutexGuard<'_, ()> {
        self.interrupt();
        self.busy.lock().await
    }

    pub async fn run_turn(&self, work: Work) {
        let (_busy, agent, cancel) = self.in_turn().await;
        if self.closing.is_cancelled() || (matches!(work, Work::Inbox) && !agent.inbox.has_work()) {
            return;
        }
        turn::run(&agent, work, &host::context(&agent, &cancel)).await;
        if let Some(prompt) = agent.inbox.take_handover() {
            match self.open(Opening::New).await {
                Ok(()) => agent.inbox.add_prompt(Prompt::verbatim(prompt)),
                Err(error) => agent.channel.error(error),
            }
        }
    }

    async fn drive(self: Arc<Self>, source: &'static str) {
        let inbox = self.agent().inbox.clone();
        self.run_start_hooks(source).await;
        self.started.cancel();
        while self.closing.run_until_cancelled(inbox.wait_for_work()).await.is_some() {
            self.run_turn(Work::Inbox).await;
        }
        let (_busy, agent, _) = self.in_turn().await;
        self.leave(&agent, if agent.options.interactive { "prompt_input_exit" } else { "other" }).await;
        agent.resources.mcp.close().await;
        self.closed.cancel();
    }

    /// The caller holds `busy`. If the other conversation cannot be opened, this one stays.
    pub async fn open(&self, opening: Opening) -> Result<()> {
        let (old, settings) = (self.agent(), self.launch.lock().0.clone());
        let log = match &opening {
            Opening::Resume(id) if open::is_current(&old, id.as_deref()) => old.log.clone(),
            opening => open::log(&settings, opening)?,
        };
        let (servers, mut options) = (old.resources.mcp.clone(), self.next_options());
        // Another conversation keeps its own mode, unless the mode of a flag still holds.
        if options.mode != self.launch.lock().1.mode
            && options.remote.is_none()
            && !Arc::ptr_eq(&log, &old.log)
        {
            options.mode = kept_mode(&settings, &log).or(options.mode);
        }
        let agent = open::agent(settings, options, log, old.channel.clone(), old.inbox.clone(), servers)?;
        agent.policy.take_over(&old.policy)?;
        agent.policy.keep_saved_rules(&old.policy)?;
        let source = if carries_on(&opening) { "resume" } else { "clear" };
        let stopped = old.running_jobs();
        self.leave(&old, source).await;
        agent.budget.take_over(&old.budget);
        *self.agent.lock() = agent.clone();
        open::announce(&agent);
        if matches!(opening, Opening::Fork(_)) {
            conversations::announce_fork(&agent);
        }
        if let Some(stopped) = stopped {
            agent.channel.warn(text!(
                "The jobs of the conversation that you left were stopped: {stopped}",
                "离开的对话中的后台任务已停止：{stopped}"
            ));
            if matches!(opening, Opening::Fork(_)) {
                agent.inbox.add_note(format!("These background jobs were stopped: {stopped}"));
            }
        }
        self.run_start_hooks(source).await;
        Ok(())
    }

    /// The caller holds `busy`. Goes on with this conversation under new settings.
    pub async fn reload(&self, mut settings: Settings) -> Result<()> {
        let (old, options) = (self.agent(), self.next_options());
        open::hide_provider_keys(&mut settings, &options)?;
        let servers = mcp::start(&mut settings, &options, &old.channel, Some(&old.resources.mcp))?;
        let (settings, channel) = (Arc::new(settings), old.channel.clone());
        let agent =
            open::agent(settings.clone(), options, old.log.clone(), channel, old.inbox.clone(), servers)?;
        agent.policy.take_over(&old.policy)?;
        old.stop_background().await;
        agent.budget.take_over(&old.budget);
        settings.warnings.iter().for_each(|warning| agent.channel.warn(warning.clone()));
        agent.status.report();
        (self.launch.lock().0, *self.agent.lock()) = (settings, agent);
        Ok(())
    }

    async fn run_start_hooks(&self, source: &str) {
        let agent = self.agent();
        agent.gate.hooks.conversation_started(source, &agent.model().name, &self.closing).await;
    }

    async fn leave(&self, agent: &Agent, reason: &str) {
        self.repeating.lock().take();
        agent.stop_background().await;
        agent.gate.hooks.conversation_ended(reason).await;
        agent.inbox.discard_notes();
        agent.return_prompts(agent.inbox.take_prompts());
    }

    /// The mode that the user is in carries over.
    fn next_options(&self) -> Options {
        let options = self.launch.lock().1.clone();
        let mode = if options.interactive { Some(self.agent().policy.mode()) } else { options.mode };
        Options { mode, ..options }
    }
}

fn carries_on(opening: &Opening) -> bool {
    matches!(opening, Opening::Resume(_) | Opening::Fork(_))
}
