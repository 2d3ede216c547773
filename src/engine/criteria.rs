//! `/goal`, `/rubric` and `/verify`.

use tokio_util::sync::CancellationToken;

use super::driver::Driver;
use crate::agent::criteria::{Checker, Criteria};
use crate::agent::goal::Goal;
use crate::agent::options::Options;
use crate::agent::side_question;
use crate::agent::state::Agent;
use crate::conversation::reminder;
use crate::deepseek::Model;
use crate::protocol::error::{Context, Result, ensure};
use crate::protocol::{Answer, Event, Question, Text, first_word, text};
use crate::settings::{prompt, read_text, typed_path};

const LONGEST_RUBRIC: usize = 12_000;

fn checker(agent: &Agent) -> Result<&Checker> {
    agent.checker.as_ref().context(text!("a subagent has no criteria", "子代理没有验收标准"))
}

/// What the user types now holds over the flag that they started with.
fn drop_flag(driver: &Driver, checker: &Checker, clear: fn(&mut Options)) {
    clear(&mut checker.options.lock());
    clear(&mut driver.launch.lock().1);
}

pub fn verify(driver: &Driver, command: &str) -> Result<Text> {
    let agent = driver.agent();
    let checker = checker(&agent)?;
    if !matches!(command, "" | "show") {
        drop_flag(driver, checker, |options| options.verify = None);
        checker.store(Criteria {
            verify: (command != "clear").then(|| command.to_owned()),
            ..checker.stored()
        })?;
    }
    Ok(match checker.in_force().verify {
        Some(command) => text!(
            "An answer is accepted only if this passes: {command}",
            "只有这条命令通过，才接受回答：{command}"
        ),
        None => text!(
            "No command checks answers. Set one: /verify COMMAND",
            "没有用于检查回答的命令。设置：/verify 命令"
        ),
    })
}

/// The text as it is graded, if it can be a rubric.
pub fn checked_rubric(text: &str) -> Result<String> {
    let count = text.trim().chars().count();
    ensure!(
        (1..=LONGEST_RUBRIC).contains(&count),
        "a rubric has 1 to {LONGEST_RUBRIC} characters, not {count}",
        "评分标准应为 1 到 {LONGEST_RUBRIC} 个字符，而不是 {count} 个"
    );
    Ok(text.trim().to_owned())
}

pub fn rubric(driver: &Driver, arguments: &str) -> Result<Text> {
    let agent = driver.agent();
    let (checker, dirs) = (checker(&agent)?, &agent.settings.dirs);
    let (checked, mut criteria) = (|text: &str| checked_rubric(text).map(Some), checker.stored());
    match first_word(arguments) {
        ("" | "show", "") => {}
        ("clear", "") => (criteria.rubric, criteria.next_rubric) = (None, None),
        ("set", text) => criteria.rubric = checked(text)?,
        ("next", text) => criteria.next_rubric = checked(text)?,
        ("file", path) => {
            let read = read_text(&typed_path(&dirs.home, &dirs.cwd, path));
            criteria.rubric = checked(&read.context(text!("cannot read {path}", "无法读取 {path}"))?)?;
        }
        ("model", "" | "clear") => criteria.model = None,
        ("model", name) => criteria.model = Some(Model::resolve(&agent.settings, name)?.name),
        ("max-iterations", count) => {
            let count = count.parse().ok().filter(|count| *count > 0);
            criteria.max_iterations =
                Some(count.context(text!("give a number from 1 up", "请给出不小于 1 的整数"))?);
        }
        _ => criteria.rubric = checked(arguments)?,
    }
    checker.store(criteria)?;
    match first_word(arguments) {
        ("" | "show", "") | ("next", _) => {}
        ("model", _) => drop_flag(driver, checker, |options| options.rubric_model = None),
        ("max-iterations", _) => drop_flag(driver, checker, |options| options.rubric_max_iterations = None),
        _ => drop_flag(driver, checker, |options| options.rubric = None),
    }
    let Criteria { rubric, next_rubric, model, max_iterations, .. } = checker.in_force();
    let mut lines = vec![match rubric {
        Some(rubric) => text!("Rubric:\n{rubric}", "评分标准：\n{rubric}"),
        None => {
            text!("No standing rubric. Set one: /rubric set TEXT", "没有设置评分标准。设置：/rubric set 文本")
        }
    }];
    lines.extend(next_rubric.map(|rubric| text!("For the next turn:\n{rubric}", "仅用于下一轮：\n{rubric}")));
    lines.extend(model.map(|model| text!("Graded by {model}.", "由 {model} 评分。")));
    lines.extend(
        max_iterations.map(|count| text!("At most {count} gradings a turn.", "每轮最多评分 {count} 次。")),
    );
    Ok(Text::join(&lines, "\n"))
}

pub async fn goal(agent: &Agent, arguments: &str, cancel: &CancellationToken) -> Result<()> {
    let stored = || Goal::of(&agent.log.lock().conversation);
    let current = stored().context(text!(
        "no goal is set; set one with /goal OBJECTIVE",
        "没有设定目标；请用 /goal 目标 来设定"
    ));
    match first_word(arguments) {
        ("" | "show", "") => drop(current?),
        ("clear", "") => save(agent, None)?,
        ("pause", "") => save(agent, Some(Goal { paused: Some("paused".into()), ..current? }))?,
        ("resume", "") => {
            save(agent, Some(Goal { paused: None, ..current? }))?;
            agent.inbox.add_urgent_note("Take up the goal again.");
            return Ok(());
        }
        ("amend", change) => {
            let Goal { objective, criteria, .. } = current?;
            return agree(agent, objective, Some((criteria, change.to_owned())), cancel).await;
        }
        _ => return agree(agent, arguments.to_owned(), None, cancel).await,
    }
    agent.channel.emit(Event::Report(match stored() {
        Some(Goal { objective, criteria, paused, .. }) => {
            let state =
                paused.map_or_else(|| text!("active", "进行中"), |why| text!("{why}", "已暂停：{why}"));
            text!("Goal ({state}): {objective}\n{criteria}", "目标（{state}）：{objective}\n{criteria}")
        }
        None => text!("The goal is cleared.", "目标已清除。"),
    }));
    Ok(())
}

fn save(agent: &Agent, goal: Option<Goal>) -> Result<()> {
    Goal::save(goal.as_ref(), &mut agent.log.lock())?;
    agent.status.report();
    Ok(())
}

/// Drafts criteria until the user accepts them, then starts the work. `revision` is a draft and the change to make.
async fn agree(
    agent: &Agent,
    objective: String,
    mut revision: Option<(String, String)>,
    cancel: &CancellationToken,
) -> Result<()> {
    let instructions = reminder(&prompt!(agent.settings.dirs, "draft-goal.md")?);
    let criteria = loop {
        let mut question = format!("{instructions}\n\nObjective: {objective}");
        question.extend(revision.map(|(draft, change)| {
            format!("\n\nEarlier criteria:\n{draft}\n\nThe user wants them changed: {change}")
        }));
        let waiting = agent.channel.waiting(text!("drafting criteria", "正在起草标准"));
        let drafting = side_question::ask(agent, "goal", question);
        let Some(reply) = cancel.run_until_cancelled(drafting).await.transpose()? else { return Ok(()) };
        drop(waiting);
        let reply = reply.filter(|reply| !reply.cut_off);
        let reply =
            reply.context(text!("the model drafted no criteria; try again", "模型没有起草出标准；请重试"))?;
        let draft = reply.text.trim().to_owned();
        if !agent.options.interactive {
            break draft;
        }
        let (title, options) = (
            text!("Criteria for the goal", "目标的验收标准"),
            [text!("Start", "开始"), text!("Cancel", "取消")],
        );
        match agent
            .channel
            .ask(Question::choice(title, Text::verbatim(&draft), options).or_free_text(), cancel)
            .await
        {
            Some(Answer::Text(change)) => revision = Some((draft, change)),
            Some(answer) if answer.index() == Some(0) => break draft,
            _ => return Ok(()),
        }
    };
    let turn = agent.log.lock().conversation.last_turn + 1;
    save(agent, Some(Goal { objective: objective.clone(), criteria, paused: None, turn }))?;
    agent.inbox.add_prompt(objective.into());
    Ok(())
}
