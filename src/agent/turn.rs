//! The loop: ask the model, run its calls, and go round until there is an answer.

use std::sync::Arc;
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::criteria::Checks;
use super::guards::{Guards, Reading};
use super::parts::blocking;
use super::repeats::{Repeat, Repeats};
use super::request::{self, Said, Trouble};
use super::{Agent, Event, Outcome, TurnEnd, briefing, compaction, gate, hooks, intake};
use crate::deepseek::Failure;
use crate::session::catalog;

/// `Err` ends the turn, whether well or badly.
pub type Flow<T = ()> = Result<T, Outcome>;

struct Turn<'a> {
    agent: &'a Arc<Agent>,
    cancel: &'a CancellationToken,
    steps: u32,
    answer: String,
    guards: Guards,
    repeats: Repeats,
    checks: Checks,
    stop_hook_rounds: u32,
}

/// Works through what is in the agent's inbox.
pub async fn run(agent: &Arc<Agent>, cancel: &CancellationToken) -> TurnEnd {
    let span = Span::begin(agent);
    let mut turn = Turn {
        agent,
        cancel,
        steps: 0,
        answer: String::new(),
        guards: Guards::default(),
        repeats: Repeats::default(),
        checks: Checks::new(agent),
        stop_hook_rounds: 0,
    };
    let outcome = turn.work().await.err().unwrap_or(Outcome::Done);
    if outcome == Outcome::Interrupted && turn.steps > 0 {
        agent.note("The user interrupted you here.").unwrap_or_else(|error| agent.channel.warn(error));
    }
    let end = span.end(agent, outcome, turn.answer, turn.steps).await;
    hooks::turn_ended(agent, &end).await;
    agent.channel.emit(Event::TurnEnded(Box::new(end.clone())));
    end
}

/// A stretch in which the agent is busy, and what it adds up to.
pub struct Span {
    began: Instant,
    first_bill: usize,
    turn_before: u64,
}

impl Span {
    pub fn begin(agent: &Agent) -> Self {
        agent.inbox.take_halt();
        agent.channel.emit(Event::TurnStarted);
        let conversation = &agent.session().conversation;
        Self {
            began: Instant::now(),
            first_bill: conversation.ledger.bills.len(),
            turn_before: conversation.last_turn,
        }
    }

    pub async fn end(self, agent: &Agent, mut outcome: Outcome, answer: String, steps: u32) -> TurnEnd {
        agent.snapshots.settle(agent).await;
        if let Outcome::Failed(reason) = &mut outcome {
            *reason = agent.shared.secrets.mask(std::mem::take(reason));
        }
        let mut files = Vec::new();
        if agent.role.is_none() {
            catalog::touch(&agent.session()).unwrap_or_else(|error| agent.channel.warn(error));
            agent.report_status();
            let turns: Vec<u64> = (self.turn_before + 1..=agent.session().conversation.last_turn).collect();
            let undo = agent.shared.undo.clone();
            files = blocking(move || undo.changed(&turns)).await.unwrap_or_default();
        }
        let spend = agent.session().conversation.ledger.since(self.first_bill);
        TurnEnd { outcome, answer, steps, elapsed: self.began.elapsed(), spend, files }
    }
}

impl Turn<'_> {
    async fn work(&mut self) -> Flow {
        let agent = self.agent;
        let max_steps =
            agent.role.as_ref().map_or(agent.shared.options.max_steps, |role| Some(role.max_steps));
        loop {
            self.take_inbox().await?;
            if max_steps.is_some_and(|max| self.steps >= max) {
                return Err(Outcome::Limit(format!("stopped at the limit of {} steps", self.steps)));
            }
            agent.shared.budget.permit(agent, self.cancel).await?;
            compaction::if_due(agent, self.cancel).await?;
            briefing::step(agent)?;
            let said = self.ask_model().await?;
            self.steps += 1;
            if !said.calls.is_empty() {
                self.run_calls(&said).await?;
            } else if self.is_answer(&said)? && self.may_end().await? {
                return Ok(());
            }
            if self.cancel.is_cancelled() {
                return Err(Outcome::Interrupted);
            }
            agent.inbox.take_halt().map_or(Ok(()), Err)?;
        }
    }

    async fn take_inbox(&mut self) -> Flow {
        let agent = self.agent;
        let (notes, prompts) = agent.inbox.take();
        if !prompts.is_empty() {
            agent.channel.emit(Event::Queue(Vec::new()));
            self.repeats = Repeats::default();
        }
        if self.steps == 0 || !prompts.is_empty() {
            agent.model().require_key()?;
            briefing::full(agent)?;
        }
        for note in notes.into_iter().chain(agent.jobs.take_news()) {
            agent.note(&note)?;
        }
        // One bad prompt must not cost the user the others that were queued with it.
        let mut refusal = Ok(());
        for prompt in prompts {
            let admitted = match hooks::prompt_submitted(agent, &prompt.text, self.cancel).await {
                Ok(()) => intake::admit(agent, prompt, self.cancel).await.map_err(Outcome::from),
                blocked => blocked,
            };
            refusal = refusal.and(admitted);
        }
        refusal
    }

    async fn ask_model(&mut self) -> Flow<Said> {
        let (mut compacted, mut dropped) = (false, false);
        loop {
            match request::step(self.agent, self.cancel).await {
                Ok(said) => return Ok(said),
                Err(Trouble::Interrupted) => return Err(Outcome::Interrupted),
                Err(Trouble::Storage(error)) => return Err(error.into()),
                Err(Trouble::Service(Failure::ContextTooLong(_)))
                    if !std::mem::replace(&mut compacted, true) =>
                {
                    compaction::after_refusal(self.agent, self.cancel).await?;
                }
                Err(Trouble::Service(Failure::ContentRefused(cause)))
                    if !std::mem::replace(&mut dropped, true) =>
                {
                    compaction::drop_refused(self.agent, cause, self.cancel).await?;
                }
                Err(Trouble::Service(failure)) => return Err(Outcome::Failed(failure.to_string())),
            }
        }
    }

    async fn run_calls(&mut self, said: &Said) -> Flow {
        self.guards.reset();
        self.answer.clear();
        let finished = gate::run_all(self.agent, &said.calls, said.cut_off, self.cancel).await?;
        let mut repeat = None;
        for gate::Finished { call, output, elapsed, touched } in &finished {
            repeat = self.repeats.record(&call.name, &call.arguments, &output.text, *elapsed).or(repeat);
            for path in touched {
                briefing::entering(self.agent, path)?;
            }
        }
        match repeat {
            Some(Repeat::Stop(times)) => Err(Outcome::Failed(format!(
                "the model made the same calls {times} times; give it a hint and go on"
            ))),
            Some(Repeat::Remind(times)) => {
                self.agent.channel.emit(Event::Absorbed("repeated call"));
                Ok(self.agent.note(&format!(
                    "You have made the same calls {times} times. Use what they gave, try another way, or say what blocks you."
                ))?)
            }
            None => Ok(()),
        }
    }

    fn is_answer(&mut self, said: &Said) -> Flow<bool> {
        let reading = self.guards.read(said);
        if said.cut_off || reading == Reading::Answer {
            self.answer.push_str(&said.text);
        }
        match reading {
            Reading::Answer => Ok(true),
            Reading::GiveUp(reason) => Err(Outcome::Failed(reason.into())),
            Reading::Nudge(name, text) => {
                self.agent.channel.emit(Event::Absorbed(name));
                self.agent.note(text)?;
                Ok(false)
            }
        }
    }

    /// The model has answered. Whatever objects to ending here puts its reason in the inbox.
    async fn may_end(&mut self) -> Flow<bool> {
        let (agent, cancel) = (self.agent, self.cancel);
        if !agent.shared.options.interactive {
            agent.subagents.wait_for_one(agent, cancel).await;
        }
        if !agent.inbox.has_work() {
            hooks::stopping(agent, &self.answer, &mut self.stop_hook_rounds, cancel).await;
        }
        if !agent.inbox.has_work() && !agent.inbox.is_halted() && !cancel.is_cancelled() {
            self.checks.run(agent, cancel).await?;
        }
        if agent.inbox.has_work() && !agent.inbox.is_halted() {
            self.guards.reset();
            self.answer.clear();
            return Ok(false);
        }
        Ok(!cancel.is_cancelled())
    }
}
