//! What must hold before an answer is accepted: a command that passes, a rubric, a goal.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::budget::Budget;
use super::goal::Goal;
use super::grader;
use super::options::Options;
use crate::conversation::Entry;
use crate::conversation::inbox::Stop;
use crate::extensions::Note;
use crate::gate::{Gate, Origin, SharedLog};
use crate::permissions::CHECK_ADVICE;
use crate::protocol::{Channel, Detail, Text, text};
use crate::tools::Context;

const STATE: &str = "criteria";
const VERIFY_ROUNDS: u32 = 5;
const RUBRIC_ROUNDS: u32 = 3;
const GOAL_ROUNDS: u32 = 10;

/// Kept in the log, so it survives compaction and resume.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Criteria {
    /// Stored apart, since undo takes it back.
    #[serde(skip)]
    pub goal: Option<Goal>,
    pub rubric: Option<String>,
    /// For one turn.
    pub next_rubric: Option<String>,
    pub verify: Option<String>,
    pub model: Option<String>,
    pub max_iterations: Option<u32>,
}

impl Criteria {
    /// Everything that a grader is to judge.
    fn to_grade(&self) -> Option<String> {
        let goal = self.goal.as_ref().map(|goal| format!("Goal: {}\n{}", goal.objective, goal.criteria));
        let parts: Vec<String> =
            [goal, self.rubric.clone(), self.next_rubric.clone()].into_iter().flatten().collect();
        (!parts.is_empty()).then(|| parts.join("\n"))
    }
}

/// How often one turn's answer has been sent back.
#[derive(Default)]
pub struct Rounds {
    verifications: u32,
    gradings: u32,
    pub schema_misses: u32,
    had_goal: bool,
}

/// Holds the main agent's answers to the criteria. A subagent answers only to its parent, and has none.
pub struct Checker {
    /// This run's, less the flags that a slash command has replaced.
    pub options: Mutex<Options>,
    pub budget: Arc<Budget>,
    pub log: SharedLog,
    pub channel: Channel,
}

impl Checker {
    pub fn stored(&self) -> Criteria {
        self.log.lock().conversation.state(STATE).unwrap_or_default()
    }

    /// The flags of this run lie over what is stored.
    pub fn in_force(&self) -> Criteria {
        let (stored, options) = (self.stored(), self.options.lock());
        Criteria {
            verify: options.verify.clone().or(stored.verify),
            rubric: options.rubric.clone().or(stored.rubric),
            model: options.rubric_model.clone().or(stored.model),
            max_iterations: options.rubric_max_iterations.or(stored.max_iterations),
            goal: Goal::active(&self.log.lock().conversation),
            next_rubric: stored.next_rubric,
        }
    }

    pub fn store(&self, criteria: Criteria) -> Result<()> {
        self.log.lock().append(Entry::state(STATE, serde_json::to_value(criteria)?))
    }

    /// Whether an answer will be checked at all.
    pub fn has_any(&self) -> bool {
        let criteria = self.in_force();
        criteria.verify.is_some() || criteria.to_grade().is_some()
    }

    /// Tells the model what it will be held to.
    pub fn note(&self) -> Option<Note> {
        let criteria = self.in_force();
        let must_pass =
            |command| format!("Your answer is accepted only if this command then passes: {command}");
        let mut parts = Vec::from_iter(criteria.verify.as_ref().map(must_pass));
        parts.extend(
            criteria.to_grade().map(|text| format!("Your answer is graded against these criteria:\n{text}")),
        );
        if criteria.goal.is_some() {
            parts.push(
                "Work until they are met. If you cannot go on, call update_goal through use_tool.".into(),
            );
        }
        if parts.is_empty() && self.log.lock().conversation.transcript.has_note_under(STATE) {
            parts.push("No goal or criteria are in force any more.".into());
        }
        (!parts.is_empty()).then(|| Note { key: STATE.into(), text: parts.join("\n") })
    }

    pub fn begin_turn(&self) -> Rounds {
        Rounds { had_goal: self.in_force().goal.is_some(), ..Rounds::default() }
    }

    /// What is lacking, for the model.
    pub async fn check(
        &self,
        rounds: &mut Rounds,
        gate: &Gate,
        context: &Context,
    ) -> Result<Option<String>, Stop> {
        let criteria = self.in_force();
        let goal = Goal::of(&self.log.lock().conversation);
        if let Some(reason) = goal.and_then(|goal| goal.paused).filter(|_| rounds.had_goal) {
            return Err(Stop::Unmet(text!("the goal is not met ({reason})", "目标未达成（{reason}）")));
        }
        if let Some(command) = &criteria.verify
            && let Some(output) = failure_of(command, gate, context).await?
        {
            rounds.verifications += 1;
            if rounds.verifications >= VERIFY_ROUNDS {
                let cause = match output.contains(CHECK_ADVICE) {
                    true => text!(
                        "; the sandbox refused it something. To run it outside, allow it with -S or an allow rule",
                        "；沙箱拒绝了它的某项操作。要在沙箱之外运行，请用 -S 或允许规则放行"
                    ),
                    false => Text::default(),
                };
                return Err(Stop::Unmet(text!(
                    "`{command}` still fails after {VERIFY_ROUNDS} answers{cause}",
                    "回答 {VERIFY_ROUNDS} 次后，`{command}` 仍然失败{cause}"
                )));
            }
            return Ok(Some(format!(
                "The work is not done: `{command}` fails. Fix the cause, not the check.\n\n{output}"
            )));
        }
        let Some(rubric) = criteria.to_grade() else { return Ok(None) };
        let history = self.log.lock().conversation.transcript.history.clone();
        let gaps = grader::gaps(history.messages(), &rubric, criteria.model, &self.budget, context).await?;
        rounds.gradings += 1;
        let usual = if criteria.goal.is_some() { GOAL_ROUNDS } else { RUBRIC_ROUNDS };
        let most = criteria.max_iterations.unwrap_or(usual);
        if !gaps.is_empty() && rounds.gradings < most {
            self.channel.warn(text!("Not met yet:\n{gaps}", "尚未达成：\n{gaps}"));
            return Ok(Some(format!("A grader found these criteria unmet. Close the gaps.\n{gaps}")));
        }
        if criteria.next_rubric.is_some() {
            self.store(Criteria { next_rubric: None, ..self.stored() })?;
        }
        Goal::conclude(&mut self.log.lock(), (!gaps.is_empty()).then(|| "out of rounds".into()))?;
        if !gaps.is_empty() {
            return Err(Stop::Unmet(text!(
                "criteria are unmet after {most} gradings:\n{gaps}",
                "评分 {most} 次后仍未达成标准：\n{gaps}"
            )));
        }
        self.channel.info(match criteria.goal {
            Some(_) => text!("The goal is met.", "目标已达成。"),
            None => text!("The criteria are met.", "标准已达成。"),
        });
        Ok(None)
    }
}

/// The command's output, unless it passes.
pub async fn failure_of(command: &str, gate: &Gate, context: &Context) -> Result<Option<String>, Stop> {
    let mut last = gate
        .call(
            Origin::Check,
            "bash",
            json!({ "command": command, "timeoutMs": 600_000, "fresh": true }),
            context,
        )
        .await;
    // A long suite goes on as a job, and its end decides.
    while let Detail::Command { exit: None, job: Some(job), .. } = &last.detail
        && !context.cancel.is_cancelled()
    {
        let wait = json!({ "job_id": job, "wait": true, "timeout_ms": 600_000 });
        last = gate.call(Origin::Check, "job_output", wait, context).await;
    }
    if context.cancel.is_cancelled() {
        return Err(Stop::Interrupted);
    }
    Ok((!matches!(last.detail, Detail::Command { exit: Some(0), .. })).then_some(last.text))
}
