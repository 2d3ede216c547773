//! A turn's life cycle, and the loop: ask the model, run its calls, and go round until there is an answer.

use std::io::ErrorKind;
use std::time::Instant;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::countdown::{self, Countdown};
use super::criteria::{Checker, Rounds};
use super::guards::{Guards, Reading};
use super::repeats::{FinishedCall, Repeat, Repeats};
use super::request::{AssistantReply, RequestError};
use super::state::Agent;
use super::{answer_schema, attempts, compaction, context, prompt, stale, worker, workflow};
use crate::conversation::excerpt::ends;
use crate::conversation::inbox::Stop;
use crate::deepseek::Failure;
use crate::gate::{Finished, Origin};
use crate::protocol::{Event, Outcome, Text, TurnEnd, text};
use crate::tools::Context;
use crate::workspace::tasks::{blocking, detach};

const LAST_REPLY: &str = "The budget is used up, and no further call will run. Reply now, briefly: what is done, \
                          what you checked, and what is left.";

pub enum Work {
    /// The prompts and notes that wait for the model.
    Inbox,
    /// The user's own command.
    Shell(String),
    Workflow {
        typed: String,
        arguments: Value,
    },
}

struct Turn<'a> {
    agent: &'a Agent,
    context: &'a Context,
    steps: u32,
    answer: String,
    guards: Guards,
    repeats: Repeats,
    rounds: Rounds,
    stop_hook_rounds: u32,
}

pub async fn run(agent: &Agent, work: Work, context: &Context) -> TurnEnd {
    let (began, is_main, is_shell) = (Instant::now(), agent.role.is_none(), matches!(work, Work::Shell(_)));
    agent.inbox.take_halt();
    agent.channel.emit(Event::TurnStarted);
    let (bills, turn_before) = {
        let conversation = &agent.log.lock().conversation;
        (conversation.ledger.bills.len(), conversation.last_turn)
    };
    // A headless run's first turn also reports what came before it, such as the drafting of a goal.
    let first_bill =
        (is_main && !agent.options.interactive).then(|| agent.budget.take_first_bill()).flatten();

    let rounds = agent.checker.as_ref().map(Checker::begin_turn).unwrap_or_default();
    let (steps, answer, guards, repeats, stop_hook_rounds) = Default::default();
    let mut turn = Turn { agent, context, steps, answer, guards, repeats, rounds, stop_hook_rounds };
    // The parts of a turn are boxed, since a subagent's turn runs on its parent's stack.
    let stopped = match work {
        Work::Inbox => Box::pin(turn.converse()).await,
        Work::Shell(command) => Box::pin(turn.run_shell(command)).await,
        Work::Workflow { typed, arguments } => Box::pin(turn.run_workflow(&typed, arguments)).await,
    };
    let Turn { steps, answer, .. } = turn;
    let outcome = stopped.err().map_or(Outcome::Done, |stop| outcome(agent, stop));

    if outcome == Outcome::Interrupted && steps > 0 {
        agent.note("The user interrupted you here.").unwrap_or_else(|error| agent.channel.warn(error));
    }
    agent.gate.snapshots.settle().await;
    let mut files = Vec::new();
    if is_main {
        agent.update_catalog();
        sync_log(agent);
        agent.status.report();
        let (last, undo) = (agent.log.lock().conversation.last_turn, agent.gate.snapshots.undo.clone());
        // Work with no prompt of its own, as after `/continue`, belongs to the prompt before it.
        let first = if steps > 0 { last.min(turn_before + 1) } else { turn_before + 1 };
        files = blocking(move || undo.changed(&Vec::from_iter(first..=last))).await.unwrap_or_default();
    }
    let spend = agent.log.lock().conversation.ledger.since(first_bill.unwrap_or(bills));
    let end = TurnEnd { outcome, answer, steps, elapsed: began.elapsed(), spend, files };
    if !is_shell && agent.options.parent.is_none() {
        agent.gate.hooks.turn_ended(&end, &context.cancel).await;
    }
    agent.channel.emit(Event::TurnEnded(Box::new(end.clone())));
    end
}

fn outcome(agent: &Agent, stop: Stop) -> Outcome {
    match stop {
        Stop::Requested if agent.options.interactive && agent.role.is_none() => Outcome::Done,
        // To a script or a parent agent, "done" promises an answer.
        Stop::Requested => Outcome::Failed(text!(
            "a hook stopped the work before there was an answer",
            "钩子在得出回答前停止了工作"
        )),
        Stop::Interrupted => Outcome::Interrupted,
        Stop::Limit(reason) => Outcome::Limit(reason),
        Stop::Unmet(reason) => Outcome::Unmet(reason),
        Stop::Failed(reason) => Outcome::Failed(reason.map(|text| agent.services.secrets.mask(text))),
    }
}

/// No process can exit while it syncs, so a run that ends with its turn leaves this to the system.
fn sync_log(agent: &Agent) {
    if agent.options.interactive {
        let (sync, channel) = (agent.log.lock().syncing(), agent.channel.clone());
        detach(move || match sync() {
            Err(error) if !matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::NotFound) => {
                channel.warn(text!(
                    "The conversation may not have reached the disk: {error}",
                    "对话可能没有写入磁盘：{error}"
                ));
            }
            _ => {}
        });
    }
}

impl Turn<'_> {
    async fn converse(&mut self) -> Result<(), Stop> {
        let agent = self.agent;
        let mut countdown = Countdown::start(agent, &self.context.cancel);
        let work = Context { cancel: countdown.work.clone(), ..self.context.clone() };
        loop {
            Box::pin(self.take_inbox()).await?;
            if self.steps == 0 {
                Box::pin(countdown::offer_more(agent, &self.context.cancel)).await?;
            }
            if let Some(limit) = Countdown::reached(agent, self.steps) {
                Box::pin(self.last_reply()).await?;
                return Err(Stop::Limit(limit));
            }
            countdown.note(agent, self.steps).map_or(Ok(()), |note| agent.note(&note))?;
            if self.steps == 0 && attempts::begin(agent).await {
                Box::pin(self.prepare(&work)).await?;
                self.answer = Box::pin(attempts::run(agent, &mut self.steps, self.context)).await?;
                return Ok(());
            }
            match Box::pin(self.step(&work)).await {
                Ok(true) if Box::pin(self.may_end()).await? => return Ok(()),
                Err(Stop::Interrupted) if work.cancel.is_cancelled() => {}
                result => drop(result?),
            }
            if self.context.cancel.is_cancelled() {
                return Err(Stop::Interrupted);
            }
            agent.inbox.take_halt().map_or(Ok(()), Err)?;
        }
    }

    /// All that comes before a request.
    async fn prepare(&self, work: &Context) -> Result<(), Stop> {
        let agent = self.agent;
        compaction::if_due(agent, &work.cancel).await?;
        agent.budget.permit(&agent.model(), &agent.channel, &work.cancel).await?;
        worker::permit(agent, &work.cancel).await?;
        context::step(agent)?;
        Ok(stale::note(agent).await?.map_or(Ok(()), |note| agent.note(&note))?)
    }

    /// One request and its calls. Returns whether the reply is an answer.
    async fn step(&mut self, work: &Context) -> Result<bool, Stop> {
        self.prepare(work).await?;
        let reply = self.ask_model(&work.cancel).await?;
        self.steps += 1;
        if reply.calls.is_empty() {
            self.is_answer(&reply)
        } else {
            self.run_calls(&reply, work).await.map(|()| false)
        }
    }

    /// Has the model say where the work stands, unless not even that is allowed.
    async fn last_reply(&mut self) -> Result<(), Stop> {
        let (agent, cancel) = (self.agent, &self.context.cancel);
        if agent.max_steps().is_some_and(|most| self.steps >= most) {
            return Ok(());
        }
        agent.budget.permit(&agent.model(), &agent.channel, cancel).await?;
        worker::permit(agent, cancel).await?;
        agent.note(LAST_REPLY)?;
        let reply = self.ask_model(cancel).await?;
        self.steps += 1;
        agent.inbox.halt(Stop::Requested);
        agent.gate.run_all(&reply.calls, reply.cut_off, self.context).await?;
        self.answer = reply.text;
        Ok(())
    }

    async fn take_inbox(&mut self) -> Result<(), Stop> {
        let agent = self.agent;
        agent.inbox.clear_wakeup();
        let prompts = agent.inbox.take_prompts();
        if !prompts.is_empty() {
            agent.channel.emit(Event::Queue(Vec::new()));
            (self.repeats, self.guards) = Default::default();
        }
        // A skill's restrictions last until the user starts another turn.
        if self.steps == 0 && !prompts.is_empty() && agent.role.is_none() {
            agent.gate.judge.restrictions.clear();
        }
        let prepare = || {
            if self.steps == 0 || !prompts.is_empty() {
                agent.model().require_key()?;
                context::full(agent)?;
            }
            agent.jobs.take_ended().into_iter().for_each(|news| agent.inbox.add_note(news));
            agent.gate.report_errors();
            agent.inbox.deliver_notes(|note| agent.note(note))
        };
        if let Err(error) = prepare() {
            agent.return_prompts(prompts);
            return Err(error.into());
        }
        // One bad prompt must not cost the user the work in hand, nor the prompts that were queued with it.
        let mut has_work = self.steps > 0 && !agent.log.lock().conversation.transcript.ends_with_a_reply();
        let (mut refusals, mut refused) = (Vec::new(), Vec::new());
        for prompt in prompts {
            let admitted = match agent.gate.hooks.prompt_submitted(&prompt.text, &self.context.cancel).await {
                Ok(()) => prompt::admit(agent, prompt.clone(), self.context).await.map_err(Stop::from),
                blocked => blocked,
            };
            has_work |= admitted.is_ok();
            refused.extend(admitted.is_err().then_some(prompt));
            refusals.extend(admitted.err());
        }
        agent.return_prompts(refused);
        let ends_turn = |refusal: &Stop| !has_work || !matches!(refusal, Stop::Failed(_));
        let ending = refusals.iter().position(ends_turn).map(|index| refusals.remove(index));
        for refusal in refusals {
            outcome(agent, refusal).reason().into_iter().for_each(|reason| agent.channel.error(reason));
        }
        ending.map_or(Ok(()), Err)
    }

    async fn ask_model(&mut self, cancel: &CancellationToken) -> Result<AssistantReply, Stop> {
        let mut compacted = false;
        loop {
            match self.agent.client.step(|| self.agent.gate.snapshots.warm(), cancel).await {
                Ok(reply) => return Ok(reply),
                Err(RequestError::Interrupted) => return Err(Stop::Interrupted),
                Err(RequestError::Storage(error)) => return Err(error.into()),
                Err(RequestError::Service(Failure::ContextTooLong(cause)))
                    if !std::mem::replace(&mut compacted, true) =>
                {
                    compaction::after_refusal(self.agent, cause, cancel).await?;
                }
                // It goes on only if there were results to drop, and so at most once.
                Err(RequestError::Service(Failure::ContentRefused(cause))) => {
                    compaction::drop_refused(self.agent, cause, cancel).await?;
                }
                Err(RequestError::Service(failure)) => return Err(Stop::Failed(Text::of(failure))),
            }
        }
    }

    async fn run_calls(&mut self, reply: &AssistantReply, work: &Context) -> Result<(), Stop> {
        self.guards.reset();
        self.answer.clear();
        let finished = self.agent.gate.run_all(&reply.calls, reply.cut_off, work).await?;
        for path in finished.iter().flat_map(|finished| &finished.touched) {
            context::entering(self.agent, path)?;
        }
        let made = finished.iter().map(|Finished { call, output, elapsed, .. }| FinishedCall {
            name: &call.name,
            arguments: &call.arguments,
            result: &output.text,
            elapsed: *elapsed,
        });
        match self.repeats.record(made) {
            Some(Repeat::Stop(times)) => Err(Stop::Failed(text!(
                "the model made the same calls {times} times; give it a hint and go on",
                "模型把同样的调用重复了 {times} 次；请给它一点提示再继续"
            ))),
            Some(Repeat::Remind(times)) => {
                self.agent.channel.emit(Event::Absorbed("repeated call".into()));
                Ok(self.agent.note(&format!(
                    "You have made the same calls {times} times. Use what they gave, try another way, or say what blocks you."
                ))?)
            }
            None => Ok(()),
        }
    }

    fn is_answer(&mut self, reply: &AssistantReply) -> Result<bool, Stop> {
        let reading = self.guards.read(reply);
        if reply.cut_off || reading == Reading::Answer {
            self.answer.push_str(&reply.text);
        }
        match reading {
            Reading::Answer => Ok(true),
            Reading::GiveUp(reason) if reply.cut_off || reply.text.trim().is_empty() => {
                Err(Stop::Failed(reason))
            }
            Reading::GiveUp(reason) => Err(Stop::Failed(text!(
                "{reason}. Its last words: {}",
                "{reason}。它最后说：{}",
                ends(reply.text.trim(), 600)
            ))),
            Reading::Nudge(name, text) => {
                self.agent.channel.emit(Event::Absorbed(name.into()));
                self.agent.note(text)?;
                Ok(false)
            }
        }
    }

    /// The model has answered. Whatever objects to ending here puts its reason in the inbox.
    async fn may_end(&mut self) -> Result<bool, Stop> {
        let (agent, cancel) = (self.agent, &self.context.cancel);
        if Countdown::reached(agent, self.steps).is_none() {
            agent.gate.report_late_errors(cancel).await;
        }
        // Work that a subagent still has in hand can be neither reported nor checked.
        let must_wait = !agent.options.interactive || agent.checker.as_ref().is_some_and(Checker::has_any);
        if let Some(report) = agent.subagents.next_report().filter(|_| must_wait && !agent.inbox.has_work()) {
            let _waiting = agent.channel.waiting(text!("waiting for subagents", "等待子代理"));
            tokio::select! {
                _ = report => {}
                () = agent.inbox.wait_for_work() => {}
                () = cancel.cancelled() => {}
            }
        }
        if !agent.inbox.has_work() && !agent.inbox.is_halted() {
            agent.gate.hooks.stopping(&self.answer, &mut self.stop_hook_rounds, cancel).await;
        }
        match agent.inbox.take_halt() {
            _ if cancel.is_cancelled() => return Err(Stop::Interrupted),
            Some(Stop::Requested) => return self.check_for_good().await.map(|()| true),
            Some(stop) => return Err(stop),
            None if agent.inbox.has_work() => {}
            None => self.check().await?.into_iter().for_each(|lack| agent.inbox.add_urgent_note(lack)),
        }
        if agent.inbox.has_work() {
            self.guards.reset();
            self.answer.clear();
            return Ok(false);
        }
        Ok(!cancel.is_cancelled())
    }

    /// What the answer lacks, for the model.
    async fn check(&mut self) -> Result<Option<String>, Stop> {
        let Some(checker) = &self.agent.checker else { return Ok(None) };
        if let Some(schema) = &self.agent.options.answer_schema
            && let Some(fault) =
                answer_schema::check(schema, &mut self.answer, &mut self.rounds.schema_misses)?
        {
            return Ok(Some(fault));
        }
        let lack = checker.check(&mut self.rounds, &self.agent.gate, self.context).await?;
        // A race weighs its attempts' changes itself.
        let is_final = lack.is_none() && self.agent.options.parent.is_none();
        if let Some(command) = checker.in_force().verify.filter(|_| is_final) {
            super::changed_tests::announce_pass(self.agent, &command).await;
        }
        Ok(lack)
    }

    /// For work that cannot be sent back.
    async fn check_for_good(&mut self) -> Result<(), Stop> {
        self.check().await?.map_or(Ok(()), |lack| Err(Stop::Unmet(Text::verbatim(lack))))
    }

    /// The model sees the command and its output with the next prompt.
    async fn run_shell(&self, command: String) -> Result<(), Stop> {
        let agent = self.agent;
        let output = agent
            .gate
            .call(Origin::User, "bash", json!({ "command": command, "fresh": true }), self.context)
            .await;
        agent.inbox.add_note(format!(
            "The user ran `{}`:\n{}",
            agent.services.secrets.mask(command),
            output.text
        ));
        if self.context.cancel.is_cancelled() { Err(Stop::Interrupted) } else { Ok(()) }
    }

    async fn run_workflow(&mut self, typed: &str, arguments: Value) -> Result<(), Stop> {
        self.answer = workflow::run(self.agent, typed, arguments, self.context).await?;
        let (text, channel) = (self.answer.clone(), &self.agent.channel);
        channel.emit(Event::Text(text.clone()));
        channel.emit(Event::Replied { text, reasoning: String::new(), has_calls: false });
        if self.agent.options.interactive { Ok(()) } else { self.check_for_good().await }
    }
}
