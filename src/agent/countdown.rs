//! Tells the model how much of its time, steps and money is left, and keeps enough for a last reply.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::state::Agent;
use crate::conversation::inbox::Stop;
use crate::protocol::{Money, Question, Text, Usage, text};
use crate::workspace::tasks::spawn;

/// The last reply gets a fifth of the time, and at most this.
const LAST_REPLY_TIME: Duration = Duration::from_secs(60);
/// A subagent stops this much earlier than its parent, which must still read its report.
const SUBAGENT_MARGIN: f64 = 1.5;
/// So many steps are a guard against a runaway, and not worth mentioning at the start.
const PLENTY_OF_STEPS: u32 = 500;
const ANSWER_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Start,
    Half,
    Late,
}

/// One of the limits, as it stands.
struct Limit {
    /// The share of it that is gone.
    used: f64,
    /// `None` if it is not worth mentioning at the start.
    whole: Option<String>,
    left: String,
    /// Set once only a last reply fits.
    reached: Option<Text>,
}

/// For one turn.
pub struct Countdown {
    /// Ends requests and calls, when the turn is interrupted or only the last reply's time is left.
    pub work: CancellationToken,
    told: Option<Stage>,
    _alarm: Option<AbortOnDropHandle<()>>,
}

impl Countdown {
    pub fn start(agent: &Agent, cancel: &CancellationToken) -> Self {
        let work = cancel.child_token();
        let alarm = time_for_work(agent).map(|time| {
            let (work, is_answering) = (work.clone(), Arc::clone(&agent.client.is_answering));
            AbortOnDropHandle::new(spawn(async move {
                tokio::time::sleep(time).await;
                // An answer that has begun is worth more than a report on being stopped.
                while is_answering.load(Relaxed) {
                    tokio::time::sleep(ANSWER_POLL).await;
                }
                work.cancel();
            }))
        });
        // An attempt goes on from a conversation that was told.
        let told = (agent.options.parent.is_some() && agent.role.is_none()).then_some(Stage::Start);
        Self { work, told, _alarm: alarm }
    }

    /// Why the next reply must be the last, if it must.
    pub fn reached(agent: &Agent, steps: u32) -> Option<Text> {
        limits(agent, steps).find_map(|limit| limit.reached)
    }

    /// The budget at the start, and what is left of it at half and near the end.
    pub fn note(&mut self, agent: &Agent, steps: u32) -> Option<String> {
        let limits: Vec<Limit> = limits(agent, steps).collect();
        let stage = match limits.iter().map(|limit| limit.used).reduce(f64::max)? {
            ..0.5 => Stage::Start,
            ..0.85 => Stage::Half,
            _ => Stage::Late,
        };
        if self.told >= Some(stage) {
            return None;
        }
        self.told = Some(stage);
        let amounts = limits.into_iter().filter_map(|limit| match stage {
            Stage::Start => limit.whole,
            _ => (limit.whole.is_some() || limit.used >= 0.5).then_some(limit.left),
        });
        let amounts = amounts.reduce(|all, one| format!("{all}, {one}"))?;
        Some(match stage {
            Stage::Start => format!("Budget: {amounts}. Plan to have answered well within it."),
            Stage::Half => format!("Half of the budget is gone. Left: {amounts}. Finish what matters most."),
            Stage::Late => {
                format!(
                    "The budget is nearly gone. Left: {amounts}. Start nothing new: make the work whole, then answer."
                )
            }
        })
    }
}

/// Before a turn for which too little of the cost limit is left, asks the user whether to spend as much again.
pub async fn offer_more(agent: &Agent, cancel: &CancellationToken) -> Result<(), Stop> {
    let may_ask = agent.options.interactive && agent.role.is_none() && agent.options.parent.is_none();
    let reached = cost(agent, 1).and_then(|limit| limit.reached);
    let Some(reached) = reached.filter(|_| may_ask && agent.budget.used() > 0.0) else { return Ok(()) };
    let question = Question::choice(
        text!("The cost limit is reached", "已达到费用上限"),
        text!("This run has cost {}.", "本次运行已花费 {}。", agent.budget.spent()),
        [text!("Allow the same limit again", "再给一份同样的额度"), text!("Stop", "停止")],
    );
    let answer = agent.gate.hooks.ask(question, cancel).await.ok_or(Stop::Interrupted)?;
    let is_granted = answer.index() == Some(0);
    agent.budget.renew(is_granted);
    if is_granted { Ok(()) } else { Err(Stop::Limit(reached)) }
}

fn limits(agent: &Agent, steps: u32) -> impl Iterator<Item = Limit> {
    [time(agent), step_count(agent, steps), cost(agent, steps)].into_iter().flatten()
}

fn margin(agent: &Agent) -> f64 {
    if agent.role.is_some() { SUBAGENT_MARGIN } else { 1.0 }
}

fn time_for_work(agent: &Agent) -> Option<Duration> {
    let (launched, limit) = agent.options.time_limit?;
    let kept = (limit / 5).min(LAST_REPLY_TIME).mul_f64(margin(agent));
    Some((limit - kept).saturating_sub(launched.elapsed()))
}

fn time(agent: &Agent) -> Option<Limit> {
    let ((launched, limit), left) = (agent.options.time_limit?, time_for_work(agent)?);
    let gone = launched.elapsed();
    let words = |time: Duration| match time.as_secs() {
        seconds @ ..120 => format!("{seconds} seconds"),
        seconds => format!("{} minutes", seconds / 60),
    };
    Some(Limit {
        used: gone.div_duration_f64(gone.saturating_add(left)),
        // The limit itself, so that runs which start together send the same request.
        whole: Some(words(if gone < limit / 10 { limit } else { left })),
        left: words(left),
        reached: left
            .is_zero()
            .then(|| text!("stopped at the time limit of {limit:?}", "达到 {limit:?} 的时间上限而停止")),
    })
}

fn step_count(agent: &Agent, steps: u32) -> Option<Limit> {
    let most = agent.max_steps()?;
    let words = |count: u32| if count == 1 { "1 reply".to_owned() } else { format!("{count} replies") };
    Some(Limit {
        used: f64::from(steps) / f64::from(most),
        whole: (most < PLENTY_OF_STEPS && agent.role.is_none()).then(|| words(most)),
        left: words(most.saturating_sub(steps)),
        reached: (steps > 0 && steps + 1 >= most)
            .then(|| text!("stopped at the limit of {most} steps", "达到 {most} 步的上限而停止")),
    })
}

fn cost(agent: &Agent, steps: u32) -> Option<Limit> {
    let (most, rates) = (agent.options.max_cost?, agent.model().rates(Timestamp::now())?);
    let spent = agent.budget.used();
    let money = |amount| Money { amount, currency: rates.currency };
    // The next step and the last reply, each taken to be like the latest step with its input cached.
    let latest = agent.log.lock().conversation.ledger.last_usage();
    let step =
        rates.cost(&Usage { cached: agent.context_tokens(), output: latest.output, ..Usage::default() });
    let (limit, left) = (money(most), (most - spent).max(0.0));
    Some(Limit {
        used: spent / most,
        whole: Some(money(left).to_string()),
        left: money(left).to_string(),
        reached: (steps > 0 && left <= 2.0 * step.amount * margin(agent))
            .then(|| text!("stopped at the cost limit of {limit}", "达到 {limit} 的费用上限而停止")),
    })
}
