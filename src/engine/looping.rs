//! `/loop`. The interval runs from the end of each turn, so prompts never pile up.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::driver::Driver;
use super::slash;
use crate::protocol::error::{Context, Result, ensure};
use crate::protocol::{Slash, SlashCommand, first_word, text};
use crate::workspace::tasks::spawn;

/// Carries out any slash command, since `/loop` repeats the others. Returns whether it gave the agent work.
pub async fn run(driver: &Arc<Driver>, name: &str, arguments: &str) -> Result<bool> {
    if !is_loop(name) {
        return slash::run(driver, name, arguments).await;
    }
    let agent = driver.agent();
    ensure!(
        agent.options.interactive,
        "a headless run ends after one turn; repeat it from the shell, with -l",
        "无界面运行一轮即结束；请在 shell 中用 -l 重复"
    );
    if arguments == "stop" {
        agent.channel.info(match driver.repeating.lock().take() {
            Some(_) => text!("The loop is stopped.", "循环已停止。"),
            None => text!("No loop is running.", "没有正在运行的循环。"),
        });
        return Ok(false);
    }
    let (interval, typed) = first_word(arguments);
    let pause =
        interval.parse::<jiff::SignedDuration>().ok().and_then(|pause| Duration::try_from(pause).ok());
    let pause =
        pause.filter(|pause| *pause >= Duration::from_secs(1) && !typed.is_empty()).context(text!(
            "use /loop INTERVAL PROMPT, as in /loop 10m check the build; or /loop stop",
            "请用 /loop 间隔 消息，如 /loop 10m 检查构建；或 /loop stop"
        ))?;
    ensure!(
        !as_command(typed).is_some_and(|(name, _)| is_loop(name)),
        "a loop cannot repeat /loop",
        "循环不能重复 /loop"
    );

    let stop = CancellationToken::new();
    *driver.repeating.lock() = Some(stop.clone().drop_guard());
    let has_work = round(driver, typed).await.inspect_err(|_| drop(driver.repeating.lock().take()))?;
    if !stop.is_cancelled() {
        agent.channel.info(text!(
            "Repeating every {interval}; /loop stop ends it.",
            "每 {interval} 重复一次；/loop stop 可结束。"
        ));
    }
    let (driver, typed) = (driver.clone(), typed.to_owned());
    spawn(agent.channel.clone().guard(async move {
        // Only the wait is given up on a stop: a round that has begun runs to its end.
        while stop.run_until_cancelled(rest(&driver, pause)).await.is_some() {
            if driver.agent().budget.is_refused() {
                driver.repeating.lock().take();
                return driver.agent().channel.info(text!("The loop is stopped.", "循环已停止。"));
            }
            if let Err(error) = round(&driver, &typed).await {
                driver.agent().channel.error(error);
            }
        }
    }));
    Ok(has_work)
}

async fn rest(driver: &Driver, pause: Duration) {
    while driver.in_turn().await.1.inbox.has_work() {
        tokio::task::yield_now().await;
    }
    tokio::time::sleep(pause).await;
}

async fn round(driver: &Driver, typed: &str) -> Result<bool> {
    let Some((name, arguments)) = as_command(typed) else {
        driver.agent().inbox.add_prompt(typed.into());
        return Ok(true);
    };
    slash::run(driver, name, arguments).await
}

fn is_loop(name: &str) -> bool {
    SlashCommand::find(name).is_some_and(|command| command.id == Slash::Loop)
}

/// A prompt may well start with a path.
fn as_command(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('/').map(first_word).filter(|(name, _)| !name.contains('/'))
}
