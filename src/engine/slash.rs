//! Carries out the slash commands that belong to the engine.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::driver::Driver;
use super::{
    attempts, conversations, cost, criteria, mcp, permissions, side_question, status, subcommands, switch,
    undo,
};
use crate::agent::state::Agent;
use crate::agent::turn::Work;
use crate::agent::{compaction, workflow};
use crate::conversation::export::{self, Format};
use crate::conversation::inbox::Stop;
use crate::extensions::{agents, memory, nearest};
use crate::protocol::error::{Result, bail, ensure};
use crate::protocol::{Event, Mode, Opening, Prompt, SLASH_COMMANDS, Slash, SlashCommand, Text, text};
use crate::settings::{prompt, typed_path};
use crate::tools::script::{NO_WORKFLOWS, workflows};
use crate::tools::subagents::status_line;

/// Returns whether the command gave the agent work.
pub async fn run(driver: &Driver, name: &str, arguments: &str) -> Result<bool> {
    let agent = driver.agent();
    let dirs = &agent.settings.dirs;
    let send = |prompt: Prompt| {
        agent.inbox.add_prompt(prompt);
        Ok(true)
    };
    let typed = |name: &str| format!("/{name} {arguments}").trim_end().to_owned();
    let Some(command) = SlashCommand::find(name) else {
        return require_skill(&agent, name).and_then(|()| send(typed(name).into()));
    };
    let report = match command.id {
        Slash::Continue => {
            ensure!(
                agent.log.lock().conversation.prompts().next().is_some(),
                "there is nothing to continue; /resume picks an earlier conversation",
                "没有可继续的内容；/resume 可选择之前的对话"
            );
            agent.inbox.add_urgent_note("Go on from where you stopped.");
            return Ok(true);
        }
        // The instructions are part of the prompt, so that they go with it if it is taken back or undone.
        Slash::Init => {
            return send(Prompt { text: typed("init"), ..Prompt::verbatim(prompt!(dirs, "init.md")?) });
        }
        Slash::Remember => {
            return send(Prompt {
                text: typed("remember"),
                ..Prompt::verbatim(prompt!(dirs, "remember.md")?)
            });
        }
        Slash::Plan => {
            match agent.policy.mode() {
                Mode::Plan if arguments.is_empty() => agent.policy.leave_plan_mode(),
                _ => agent.policy.set_mode(Mode::Plan).unwrap_or_else(|error| agent.channel.warn(error)),
            }
            agent.status.report();
            return if arguments.is_empty() { Ok(false) } else { send(arguments.into()) };
        }
        Slash::Permissions => permissions::mode(&agent, arguments)?,
        Slash::AddDir => permissions::add_folder(&agent, arguments)?,
        Slash::Cost => {
            agent.channel.emit(Event::Cost(Box::new(cost::report(&agent).await)));
            return Ok(false);
        }
        Slash::Status => status::report(&agent),
        Slash::Rename => conversations::rename(&agent, arguments)?,
        Slash::Btw => side_question::answer(&agent, arguments).await?,
        Slash::Config => subcommands::config(&agent, arguments).await?,
        Slash::Usage => subcommands::usage(&agent, arguments).await?,
        Slash::Doctor => subcommands::doctor(&agent).await?,
        Slash::Jobs => jobs(&agent, arguments).await?,
        Slash::Memory => memory::report(&agent.settings),
        Slash::Hooks => agent.services.hooks.report(),
        Slash::Mcp => mcp::command(&agent.resources.mcp, &agent.options, &agent.channel, arguments).await?,
        Slash::Agents if arguments.is_empty() => {
            let current = agents::current(&agent.settings)?;
            let line = |name: String| format!("{} {name}", if name == current { '»' } else { ' ' });
            Text::verbatim(agents::list(dirs).into_iter().map(line).collect::<Vec<_>>().join("\n"))
        }
        Slash::Export => export(&agent, arguments)?,
        Slash::Workflow if matches!(arguments, "" | "list") => {
            match Vec::from_iter(workflows(dirs).into_keys()) {
                names if names.is_empty() => {
                    text!("{NO_WORKFLOWS}", "没有工作流；/docs autonomy 说明如何编写。")
                }
                names => Text::verbatim(names.join("\n")),
            }
        }
        Slash::Workflow => {
            let work = Work::Workflow {
                typed: arguments.to_owned(),
                arguments: workflow::arguments(dirs, arguments)?,
            };
            agent.model().require_key()?;
            driver.run_turn(work).await;
            return Ok(true);
        }
        Slash::Attempts => return attempts::attempts(driver, arguments).await.map(|()| false),
        Slash::Worktree => return attempts::worktree(driver, arguments).await.map(|()| false),
        Slash::Verify => criteria::verify(driver, arguments)?,
        Slash::Rubric => criteria::rubric(driver, arguments)?,
        Slash::Goal if matches!(arguments, "" | "show" | "pause" | "clear") => {
            return criteria::goal(&agent, arguments, &CancellationToken::new()).await.map(|()| false);
        }
        id @ (Slash::Redo | Slash::Goal | Slash::Model | Slash::Effort | Slash::Compact | Slash::Agents) => {
            return between_turns(driver, id, arguments).await;
        }
        _ => bail!("/{name} works only in the terminal interface", "/{name} 只能在终端界面中使用"),
    };
    agent.channel.emit(Event::Report(report));
    Ok(false)
}

/// The commands that change the conversation itself wait for the turn to end.
async fn between_turns(driver: &Driver, id: Slash, arguments: &str) -> Result<bool> {
    let (_busy, agent, cancel) = driver.in_turn().await;
    match id {
        Slash::Redo => {
            let left = undo::redo(&agent).await?.left;
            let names = left.iter().map(|(path, _)| agent.place.show(path)).collect::<Vec<_>>().join(", ");
            ensure!(
                names.is_empty() || agent.options.interactive,
                "not redone: {names}",
                "未能重做：{names}"
            );
        }
        Slash::Goal => criteria::goal(&agent, arguments, &cancel).await?,
        Slash::Model => switch::model(driver, arguments, &cancel).await?,
        Slash::Effort => switch::effort(driver, arguments, &cancel).await?,
        Slash::Compact => {
            if let Err(Stop::Failed(reason) | Stop::Limit(reason)) =
                compaction::on_command(&agent, arguments, &cancel).await
            {
                bail!(reason);
            }
        }
        _ => {
            Arc::make_mut(&mut driver.launch.lock().0).agent = Some(agents::checked(arguments)?.to_owned());
            driver.open(Opening::New).await?;
        }
    }
    Ok(agent.inbox.has_work())
}

/// An MCP server's prompt will do too.
fn require_skill(agent: &Agent, name: &str) -> Result<()> {
    let skills = &agent.resources.skills;
    match name {
        _ if agent.resources.mcp.owner(name).is_some() => Ok(()),
        "install" => bail!(
            "there is nothing to install: every feature is in this one binary",
            "无需安装：所有功能都在这一个程序里"
        ),
        "scrollbar" => bail!(
            "the conversation is in your terminal's own scrollback, so its scrollbar works",
            "对话就在终端自己的回滚区里，终端的滚动条可以直接用"
        ),
        _ if name.starts_with("skill:") || !skills.named(name).is_empty() => {
            skills.find_for_user(name).map(drop)
        }
        _ => {
            let names = skills.list().into_iter().map(|(name, _)| name);
            let built_in = SLASH_COMMANDS.iter().flat_map(|it| it.aliases.iter().chain([&it.name]));
            let names = Vec::from_iter(built_in.map(|name| (*name).to_owned()).chain(names));
            let begun = names.iter().find(|known| name.len() > 2 && known.starts_with(&name.to_lowercase()));
            let hint = match begun.or_else(|| nearest(name, names.iter())) {
                Some(near) => text!("did you mean /{near}?", "是否想用 /{near}？"),
                None => text!("/help lists the commands", "/help 可列出命令"),
            };
            bail!("/{name} is neither a command nor a skill; {hint}", "/{name} 既不是命令也不是技能；{hint}")
        }
    }
}

async fn jobs(agent: &Agent, arguments: &str) -> Result<Text> {
    match arguments.split_whitespace().collect::<Vec<_>>()[..] {
        [] => {}
        ["kill", id] if agent.jobs.kill(id).await || agent.subagents.cancel(id).await.is_ok() => {}
        ["kill", id] => bail!("no job or subagent has the id {id}", "没有编号为 {id} 的任务或子代理"),
        _ => bail!("use /jobs, or /jobs kill ID", "请用 /jobs 或 /jobs kill 编号"),
    }
    let jobs = agent.jobs.list().into_iter().map(|job| {
        status_line(
            &job.id,
            job.running.then_some(job.elapsed),
            &[job.command.lines().next().unwrap_or_default().to_owned()]
                .into_iter()
                .chain(job.urls)
                .collect::<Vec<_>>()
                .join("  "),
        )
    });
    let lines = Text::join(&jobs.chain(agent.subagents.list()).collect::<Vec<_>>(), "\n");
    Ok(if lines.is_empty() {
        text!("Nothing runs in the background.", "后台没有任务在运行。")
    } else {
        lines
    })
}

fn export(agent: &Agent, file: &str) -> Result<Text> {
    ensure!(agent.log.lock().is_stored(), "there is nothing to export yet", "还没有可导出的内容");
    let (id, dirs) = (agent.log.lock().conversation.header.id.clone(), &agent.settings.dirs);
    let name = if file.is_empty() { format!("deepcode-{id:.8}.md") } else { file.to_owned() };
    // It is on this machine, even with a remote sandbox.
    let path = typed_path(&dirs.home, &dirs.cwd, name);
    let is_json = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
    let content = export::export(dirs, &id, if is_json { Format::Json } else { Format::Markdown })?;
    let shown = agent.place.show(&path);
    let written = std::fs::File::create_new(&path)
        .and_then(|mut file| std::io::Write::write_all(&mut file, content.as_bytes()));
    written.map_err(|error| {
        text!("cannot create {shown}: {error}; give another path", "无法创建 {shown}：{error}；请换个路径")
    })?;
    Ok(text!("Saved to {shown}.", "已保存到 {shown}。"))
}
