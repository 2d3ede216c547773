//! A turn as a race: several attempts at its prompt, of which one becomes the workspace and the conversation.
//!
//! Invariant: the workspace has all of one attempt or nothing of any, and the log has that attempt's entries.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::finalists::{self, Decided, Finalist};
use super::picking::{self, Verdict};
use super::race;
use super::state::Agent;
use super::worker::Job;
use super::worktree::{self, KEPT_DAYS, Taking};
use crate::conversation::inbox::Stop;
use crate::conversation::{Bill, Entry, read_entries};
use crate::protocol::error::{Context as _, Result, ensure};
use crate::protocol::{AttemptState, Event, Mode, Money, Pick, Race, Text, Usage, first_word, text};
use crate::settings::prompt;
use crate::tools::Context;
use crate::undo::Applied;
use crate::workspace::copy::{Held, Purpose};
use crate::workspace::sandbox;
use crate::workspace::tasks::blocking;

/// Stands for the cost of a prompt in a conversation that has had none. Its context is read at each step.
const USUAL_STEPS: u64 = 20;
const USUAL_TURN: Usage = Usage { cached: 400_000, uncached: 30_000, output: 15_000, reasoning: 0 };

/// How many attempts a prompt gets, and how the winner is chosen.
pub fn in_force(agent: &Agent) -> (u8, Pick) {
    agent.attempts.chosen.lock().unwrap_or((agent.options.attempts.max(1), agent.options.pick))
}

/// At a turn's first step: whether it is a race. The attempts of the one before are let go.
pub async fn begin(agent: &Agent) -> bool {
    let (turn, is_unanswered) = {
        let conversation = &agent.log.lock().conversation;
        let last =
            conversation.live().iter().rfind(|it| matches!(it, Entry::Prompt { .. } | Entry::Reply(_)));
        // Memory lies outside the copies.
        let is_task = matches!(last, Some(Entry::Prompt { typed, .. }) if first_word(typed).0 != "/remember");
        (conversation.last_turn, is_task)
    };
    agent.attempts.release(&agent.channel).await;
    let may_race = agent.role.is_none() && in_force(agent).0 > 1 && agent.policy.mode() != Mode::Plan;
    may_race && is_unanswered && std::mem::replace(&mut *agent.attempts.raced.lock(), turn) != turn
}

/// What `count` attempts are likely to cost more than one, going by this conversation's earlier prompts.
pub fn extra_cost(agent: &Agent, count: u8) -> Option<Money> {
    let rates = agent.model().rates(jiff::Timestamp::now())?;
    let conversation = &agent.log.lock().conversation;
    let mut usage = Usage::default();
    conversation
        .ledger
        .bills
        .iter()
        .filter(|bill| bill.purpose == Bill::STEP)
        .for_each(|bill| usage += bill.usage);
    let mut prompts = conversation.prompts().count().max(1);
    if usage == Usage::default() {
        (usage, prompts) = (
            Usage { cached: USUAL_TURN.cached + USUAL_STEPS * conversation.context_tokens(), ..USUAL_TURN },
            1,
        );
    }
    let all = rates.cost(&usage);
    Some(Money { amount: all.amount / prompts as f64 * f64::from(count.saturating_sub(1)), ..all })
}

/// Gives the winner's answer, and sets `steps` to its steps.
pub async fn run(agent: &Agent, steps: &mut u32, context: &Context) -> Result<String, Stop> {
    let ((count, pick), cancel) = (in_force(agent), &context.cancel);
    agent.channel.info(match extra_cost(agent, count) {
        Some(cost) => text!(
            "Starting {count} attempts, for roughly {cost} more than one.",
            "开始 {count} 次尝试，比只做一次约多花 {cost}。"
        ),
        None => text!(
            "Starting {count} attempts, for up to {count} times the cost of one.",
            "开始 {count} 次尝试，费用最多是一次的 {count} 倍。"
        ),
    });
    let copies = make_copies(agent, count, cancel).await?;
    if !sandbox::available() {
        agent.channel.warn_once(vec![text!(
            "There is no sandbox here, so attempts share ports, and what their commands do outside their copies stays done.",
            "这里没有沙箱，因此各次尝试共用端口，命令在副本之外所做的事也无法收回。"
        )]);
    }
    let prepare = || {
        agent.note(&prompt!(agent.settings.dirs, "attempt.md")?)?;
        Job::line(agent, None)
    };
    let job = match prepare() {
        Ok(job) => job,
        Err(error) => {
            finalists::remove(copies, &agent.channel).await;
            return Err(error.into());
        }
    };
    let (turn, opening) = {
        let conversation = &agent.log.lock().conversation;
        let start = conversation.live().iter().rposition(|entry| matches!(entry, Entry::Prompt { .. }));
        (conversation.last_turn, conversation.live()[start.unwrap_or_default()..].to_vec())
    };
    let mut all = race::run(agent, &job, copies, pick, context).await;
    let taken = async {
        let index = choose(agent, &mut all, pick, cancel).await?;
        Ok::<_, Stop>((index, take(agent, &all[index], turn, Vec::new(), None, cancel).await?))
    };
    let (index, applied) = match taken.await {
        Ok(taken) => taken,
        Err(stop) => {
            *steps = all.iter().map(|it| it.shown.steps).max().unwrap_or(0);
            keep(agent, all).await?;
            return Err(stop);
        }
    };
    all[index].shown.state = AttemptState::Won;
    *steps = all[index].shown.steps;
    let answer = all[index].answer.clone();
    announce(agent, &all);
    let may_switch = |it: &Finalist| {
        agent.options.interactive && matches!(it.shown.state, AttemptState::Finished | AttemptState::Won)
    };
    let (finalists, rest): (Vec<_>, Vec<_>) = all.into_iter().partition(may_switch);
    if finalists.len() > 1 {
        agent.channel.info(text!(
            "Until your next prompt, /attempts use switches to another.",
            "发送下一条消息之前，可用 /attempts use 换成另一个。"
        ));
    }
    let is_merged = !applied.merged.is_empty();
    *agent.attempts.decided.lock() = Some(Decided { turn, opening, finalists, applied });
    finalists::remove(rest.into_iter().map(|it| it.copy).collect(), &agent.channel).await;
    // The check passed in the copy, which did not have the user's side of a merge.
    let verify = agent.checker.as_ref().and_then(|checker| checker.in_force().verify).filter(|_| is_merged);
    if let Some(command) = verify
        && let Some(output) = super::criteria::failure_of(&command, &agent.gate, context).await?
    {
        agent.note(&format!("After the merge, `{command}` fails:\n\n{output}"))?;
        return Err(Stop::Unmet(text!(
            "the winner is applied, but `{command}` fails after the merge with your changes; undo takes it back",
            "胜者已应用，但与你的改动合并后 `{command}` 失败；可以撤销"
        )));
    }
    Ok(answer)
}

async fn make_copies(agent: &Agent, count: u8, cancel: &CancellationToken) -> Result<Vec<Held>, Stop> {
    let race = fastrand::u32(..1 << 24);
    let create = |number| {
        worktree::create(agent, format!("attempt-{race:06x}-{number}"), Purpose::Attempt, cancel.clone())
    };
    let (mut copies, mut failure) = (Vec::new(), None);
    for made in join_all((1..=count).map(create)).await {
        made.map_or_else(|error| failure = Some(error), |copy| copies.push(copy));
    }
    let Some(error) = failure else { return Ok(copies) };
    finalists::remove(copies, &agent.channel).await;
    let error = error.context(text!("no attempt was started", "没有开始任何尝试"));
    Err(if cancel.is_cancelled() { Stop::Interrupted } else { error.into() })
}

/// The index of the winner.
async fn choose(
    agent: &Agent,
    all: &mut [Finalist],
    pick: Pick,
    cancel: &CancellationToken,
) -> Result<usize, Stop> {
    let mut finished: Vec<_> = all.iter().filter(|it| it.shown.state == AttemptState::Finished).collect();
    let Some(first) = finished.first().copied().filter(|_| !cancel.is_cancelled()) else {
        let all_ended = |state| all.iter().all(|it| it.shown.state == state);
        let remark =
            |state| all.iter().find(|it| it.shown.state == state).and_then(|it| it.shown.remark.clone());
        return Err(match (remark(AttemptState::Limit), remark(AttemptState::Failed)) {
            _ if cancel.is_cancelled() || all_ended(AttemptState::Stopped) => Stop::Interrupted,
            (Some(limit), _) if all_ended(AttemptState::Limit) || agent.budget.check().is_err() => {
                Stop::Limit(limit)
            }
            (_, Some(failure)) if all_ended(AttemptState::Failed) => Stop::Failed(failure),
            _ => Stop::Unmet(text!(
                "no attempt passed, so nothing was applied",
                "没有尝试通过，因此未应用任何改动"
            )),
        });
    };
    // Without a judge: one above suspicion, or else one that can do no harm.
    let safest =
        finished.iter().find(|it| it.suspicion.is_none()).or(finished.iter().find(|it| it.work.is_empty()));
    let safest = safest.map_or(0, |it| it.shown.number);
    finished.sort_by_key(|it| it.shown.number);
    let Verdict { winner, reason } = match pick {
        Pick::Me if agent.options.interactive => Verdict {
            winner: picking::by_user(agent, &finished, cancel).await.unwrap_or(0),
            reason: String::new(),
        },
        _ if first.suspicion.is_none() && (pick == Pick::First || finished.len() == 1) => {
            Verdict { winner: first.shown.number, reason: String::new() }
        }
        _ => {
            let _waiting = agent.channel.waiting(text!("comparing the attempts", "正在比较各次尝试"));
            let judged = async {
                ensure!(agent.budget.check().is_ok(), "the cost limit is reached", "已达到费用上限");
                picking::by_model(agent, &finished).await
            };
            cancel.run_until_cancelled(judged).await.ok_or(Stop::Interrupted)?.unwrap_or_else(|error| {
                agent
                    .channel
                    .warn(error.context(text!("the attempts could not be compared", "无法比较各次尝试")));
                Verdict { winner: safest, reason: String::new() }
            })
        }
    };
    let reason = Some(Text::verbatim(reason.trim())).filter(|reason| !reason.is_empty());
    let Some(index) = all.iter().position(|it| it.shown.number == winner) else {
        let reason = reason.map(|reason| text!(": {reason}", "：{reason}")).unwrap_or_default();
        return Err(match cancel.is_cancelled() {
            true => Stop::Interrupted,
            false => Stop::Unmet(text!(
                "no attempt was chosen, so nothing was applied{reason}",
                "没有选中任何尝试，因此未应用改动{reason}"
            )),
        });
    };
    let remarks = Vec::from_iter(all[index].shown.remark.take().into_iter().chain(reason));
    all[index].shown.remark = (!remarks.is_empty()).then(|| Text::join(&remarks, " · "));
    Ok(index)
}

/// Applies an attempt, and logs what it logged after `entries`.
async fn take(
    agent: &Agent,
    finalist: &Finalist,
    turn: u64,
    mut entries: Vec<Entry>,
    replacing: Option<Arc<Applied>>,
    cancel: &CancellationToken,
) -> Result<Arc<Applied>> {
    let copy = &finalist.copy.copy;
    let path = agent.log.lock().folder.subagent_log(&copy.name);
    for mut entry in blocking(move || read_entries(&path)).await? {
        match &mut entry {
            // These have reached the conversation already.
            Entry::Header(_) | Entry::Billed(_) => continue,
            Entry::State { key, .. } if key == "permissions" => continue,
            Entry::Result { seen, .. } => seen
                .iter_mut()
                .for_each(|view| view.path = copy.outside(view.path.as_ref()).to_string_lossy().into()),
            _ => {}
        }
        entries.push(entry);
    }
    let mut note =
        "This attempt was chosen, and its changes are in the workspace. Its background jobs were stopped."
            .to_owned();
    if !copy.is_overlay {
        note += &format!(" The copy is gone: work in {} again.", agent.place.cwd.display());
    }
    entries.push(Entry::note(None, &note));
    let taking = Taking { copy: &finalist.copy, work: finalist.work.clone(), turn, replacing, entries };
    worktree::apply(agent, taking, cancel).await
}

/// Says how each ended, and shows the winner's work as the conversation's own.
fn announce(agent: &Agent, all: &[Finalist]) {
    let mut attempts: Vec<_> = all.iter().map(|it| it.shown.clone()).collect();
    attempts.sort_by_key(|attempt| attempt.number);
    agent.channel.emit(Event::Attempts(Race { attempts, is_over: true }));
    let Some(winner) = all.iter().find(|it| it.shown.state == AttemptState::Won) else { return };
    let is_shown = |event: &&Event| {
        agent.options.interactive
            || matches!(event, Event::Replied { has_calls: false, text, .. } if winner.answer.contains(text))
    };
    for event in winner.events.iter().filter(is_shown) {
        if let Event::Replied { text, .. } = event
            && !text.is_empty()
        {
            agent.channel.emit(Event::Text(text.clone()));
        }
        agent.channel.emit(event.clone());
    }
}

/// Nothing was applied, so the attempts that changed anything are kept to look at.
async fn keep(agent: &Agent, mut all: Vec<Finalist>) -> Result<()> {
    let all = blocking(move || {
        for finalist in all.iter_mut().filter(|it| it.copy.copy.is_changed()) {
            finalist.copy.keep()?;
            finalist.shown.kept_as = Some(finalist.copy.copy.name.clone());
        }
        Ok(all)
    })
    .await?;
    announce(agent, &all);
    let (kept, rest): (Vec<_>, Vec<_>) = all.into_iter().map(|it| it.copy).partition(|it| it.copy.is_kept);
    if !kept.is_empty() {
        let mut names = Vec::from_iter(kept.iter().map(|it| it.copy.name.as_str()));
        names.sort_unstable();
        let names = names.join(", ");
        agent.channel.warn(text!(
            "Kept for {KEPT_DAYS} days: {names}. /worktree diff NAME shows one, and /worktree apply NAME takes it.",
            "保留 {KEPT_DAYS} 天：{names}。/worktree diff 名称 可查看，/worktree apply 名称 可应用。"
        ));
    }
    finalists::remove(rest, &agent.channel).await;
    agent.note("No attempt at that prompt was applied, so the workspace is as it was before it.")
}

/// Puts another finished attempt in the winner's place. With no `number`, the user chooses.
pub async fn switch(agent: &Agent, number: Option<usize>, cancel: &CancellationToken) -> Result<()> {
    let latest = agent.log.lock().conversation.prompts().next_back().map(|(turn, ..)| turn);
    let decided =
        agent.attempts.decided.lock().take_if(|it| Some(it.turn) == latest && it.finalists.len() > 1);
    let mut decided = decided.context(text!(
        "there is no other finished attempt; /attempts N judge and /attempts N me let all of them finish",
        "没有其他已完成的尝试；用 /attempts N judge 或 /attempts N me 可让所有尝试都完成"
    ))?;
    let switched = switch_in(agent, &mut decided, number, cancel).await;
    *agent.attempts.decided.lock() = Some(decided);
    switched
}

async fn switch_in(
    agent: &Agent,
    decided: &mut Decided,
    number: Option<usize>,
    cancel: &CancellationToken,
) -> Result<()> {
    let Decided { turn, opening, finalists, applied } = decided;
    finalists.sort_by_key(|it| it.shown.number);
    let number = match number {
        Some(number) => Some(number),
        None => {
            let in_use = finalists.iter().find(|it| it.shown.state == AttemptState::Won);
            let chosen = picking::by_user(agent, &Vec::from_iter(finalists.iter()), cancel).await;
            chosen.filter(|number| in_use.is_none_or(|it| it.shown.number != *number))
        }
    };
    let Some(number) = number else { return Ok(()) };
    let wanted = finalists.iter().find(|it| it.shown.number == number);
    let wanted = wanted
        .with_context(|| text!("there is no finished attempt {number}", "没有已完成的尝试 {number}"))?;
    ensure!(
        wanted.shown.state != AttemptState::Won,
        "attempt {number} is the one in use",
        "当前用的就是尝试 {number}"
    );
    // The prompt keeps its number, so that one undo takes back whichever attempt is in use.
    let mut entries = vec![Entry::Undone { turn: *turn, conversation: true, code: false }];
    entries.extend_from_slice(opening);
    *applied = take(agent, wanted, *turn, entries, Some(applied.clone()), cancel).await?;
    for shown in finalists.iter_mut().map(|it| &mut it.shown) {
        shown.state = if shown.number == number { AttemptState::Won } else { AttemptState::Finished };
    }
    announce(agent, finalists);
    agent.status.report();
    Ok(())
}
