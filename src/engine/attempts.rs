//! `/attempts` and `/worktree`.

use std::sync::Arc;

use clap::ValueEnum;

use super::driver::Driver;
use crate::agent::attempts;
use crate::agent::state::Agent;
use crate::agent::worktree::{self, Taking};
use crate::conversation::Entry;
use crate::deepseek::Message;
use crate::protocol::error::{Context, Result, bail, ensure};
use crate::protocol::{Event, MOST_ATTEMPTS, Pick, Text, text};
use crate::workspace::copy::{self, PrivateCopy, Purpose};
use crate::workspace::tasks::blocking;

pub async fn attempts(driver: &Driver, arguments: &str) -> Result<()> {
    let usage = || {
        text!(
            "use /attempts N [first|judge|me] with N from 1 to {MOST_ATTEMPTS}, or /attempts use [NUMBER]",
            "请用 /attempts N [first|judge|me]（N 为 1 到 {MOST_ATTEMPTS}），或 /attempts use [编号]"
        )
    };
    let agent = driver.agent();
    match arguments.split_whitespace().collect::<Vec<_>>()[..] {
        [] => {}
        ["use", ref number @ ..] if number.len() < 2 => {
            let number = number.first().map(|it| it.parse().ok().with_context(usage)).transpose()?;
            let (_busy, agent, cancel) = driver.in_turn().await;
            return attempts::switch(&agent, number, &cancel).await;
        }
        [count, ref pick @ ..] if pick.len() < 2 => {
            let count =
                count.parse().ok().filter(|it| (1..=MOST_ATTEMPTS).contains(it)).with_context(usage)?;
            let pick =
                pick.first().map(|it| Pick::from_str(it, true).ok().with_context(usage)).transpose()?;
            let pick = pick.unwrap_or(attempts::in_force(&agent).1);
            ensure!(
                count == 1 || agent.services.remote.is_none(),
                "there are no attempts in a remote sandbox",
                "远程沙箱中不能多次尝试"
            );
            *agent.attempts.chosen.lock() = Some((count, pick));
            let options = &mut driver.launch.lock().1;
            (options.attempts, options.pick) = (count, pick);
        }
        _ => bail!(usage()),
    }
    let (count, pick) = attempts::in_force(&agent);
    let rule = match pick {
        Pick::First => text!("the first to pass wins", "最先通过的胜出"),
        Pick::Judge => text!("a model picks the winner", "由模型挑选胜者"),
        Pick::Me => text!("you pick the winner", "由你挑选胜者"),
    };
    let cost = attempts::extra_cost(&agent, count)
        .map(|it| text!(" That costs roughly {it} more for each prompt.", "每条消息约多花 {it}。"));
    agent.channel.emit(Event::Report(match (count, cost.unwrap_or_default()) {
        (1, _) => text!(
            "Each prompt gets one attempt. /attempts 3 races three.",
            "每条消息只尝试一次。/attempts 3 可同时尝试三次。"
        ),
        (_, cost) => text!(
            "Each prompt gets {count} attempts, and {rule}.{cost} /attempts 1 ends it.",
            "每条消息尝试 {count} 次，{rule}。{cost}/attempts 1 可关闭。"
        ),
    }));
    Ok(())
}

pub async fn worktree(driver: &Driver, arguments: &str) -> Result<()> {
    let agent = driver.agent();
    let mut copies = copy::stored(&agent.settings.dirs).0;
    copies.retain(|copy| copy.is_of(&agent.place.root));
    let here = copy::at(&agent.place.root).map(|copy| {
        text!(
            "This conversation works in the private copy {}. To apply it, leave and run deepcode without --worktree.",
            "本对话在私有副本 {} 中工作。要应用它，请退出后不带 --worktree 运行 deepcode。",
            copy.name
        )
    });
    let find = |name: &str| {
        let missing = || {
            text!(
                "this project has no private copy {name}; /worktree lists them",
                "本项目没有私有副本 {name}；/worktree 可列出"
            )
        };
        copies
            .iter()
            .find(|copy| copy.name == name)
            .cloned()
            .with_context(|| here.clone().unwrap_or_else(missing))
    };
    let report = match arguments.split_whitespace().collect::<Vec<_>>()[..] {
        [] | ["list"] => {
            let mut lines = Vec::from_iter(here.clone());
            // The attempts of a killed race are being cleared away.
            for copy in copies.iter().filter(|copy| copy.purpose != Purpose::Attempt || copy.is_changed()) {
                lines.push(describe(&agent, copy).await);
            }
            lines.extend(
                lines
                    .is_empty()
                    .then(|| text!("This project has no private copies.", "本项目没有私有副本。")),
            );
            Text::join(&lines, "\n")
        }
        ["diff", name] => {
            let work = worktree::capture(&agent, &find(name)?).await?;
            let others =
                work.unpatched.iter().map(|path| format!("Binary file {} differs\n", agent.place.show(path)));
            let diff = agent.services.secrets.mask(work.patch.clone() + &String::from_iter(others));
            if diff.is_empty() {
                text!("{name} changes no file.", "{name} 没有改动文件。")
            } else {
                Text::verbatim(diff.strip_suffix('\n').unwrap_or(&diff))
            }
        }
        ["apply", name] => apply(driver, find(name)?).await?,
        ["remove", name] => {
            let held = find(name)?.hold()?;
            blocking(move || held.remove()).await?;
            text!("Removed {name}.", "已删除 {name}。")
        }
        _ => bail!(
            "use /worktree, or /worktree diff|apply|remove NAME",
            "请用 /worktree，或 /worktree diff|apply|remove 名称"
        ),
    };
    agent.channel.emit(Event::Report(report));
    Ok(())
}

async fn describe(agent: &Agent, copy: &PrivateCopy) -> Text {
    let changes = worktree::capture(agent, copy).await.map_or_else(Text::from, |work| {
        let names =
            Vec::from_iter(work.diffs.iter().take(4).map(|diff| agent.place.show(&diff.path))).join(", ");
        match work.diffs.len() {
            0 => text!("no file changed", "没有改动文件"),
            1..=4 => Text::verbatim(names),
            count => text!("{names} and {} more", "{names} 及另外 {} 个", count - 4),
        }
    });
    text!("{}  {changes}", "{}  {changes}", copy.name)
}

/// As a turn of its own, for undo to take back.
async fn apply(driver: &Driver, copy: PrivateCopy) -> Result<Text> {
    let ((_busy, agent, cancel), held) = (driver.in_turn().await, copy.hold()?);
    let (name, work) = (held.copy.name.clone(), worktree::capture(&agent, &held.copy).await?);
    let (turn, typed) = (agent.log.lock().conversation.last_turn + 1, format!("/worktree apply {name}"));
    let names =
        Vec::from_iter(work.diffs.iter().take(40).map(|diff| agent.place.show(&diff.path))).join(", ");
    let text = format!("I have applied the changes of the private copy {name}: {names}");
    let message = Arc::new(Message::User { text, pictures: Vec::new() });
    let entries = vec![Entry::Prompt {
        turn,
        at: jiff::Timestamp::now(),
        typed: typed.clone(),
        message,
        seen: Vec::new(),
    }];
    let count = work.diffs.len();
    let applied =
        worktree::apply(&agent, Taking { copy: &held, work, turn, replacing: None, entries }, &cancel)
            .await?;
    agent.update_catalog();
    agent.status.report();
    agent.channel.emit(Event::Prompted { text: typed, pictures: 0 });
    let done = text!("Applied {name}; files changed: {count}.", "已应用 {name}，改动了 {count} 个文件。");
    if !applied.left_out.is_empty() {
        return Ok(text!(
            "{done} Undo takes it back. The copy stays until /worktree remove {name}.",
            "{done}可用撤销收回。副本会保留，直到 /worktree remove {name}。"
        ));
    }
    blocking(move || held.remove()).await?;
    Ok(text!(
        "{done} The copy is removed, so an undo discards this work.",
        "{done}副本已删除，因此撤销会丢弃这些改动。"
    ))
}
