//! `--bg`, and the process that it starts.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::CommandFactory;
use clap::parser::ValueSource;
use serde_json::json;

use super::flags::Flags;
use super::{Misuse, console, launch};
use crate::agent::options::Options;
use crate::conversation::catalog;
use crate::headless::Task;
use crate::live::editors::Editors;
use crate::live::{self, Host, Live, Order};
use crate::protocol::error::bail;
use crate::protocol::{Command, Connection, Events, Opening, Prompt, Runner, SlashCommand, Text};
use crate::settings::{Dirs, Load, Settings};
use crate::trace::Tracing;
use crate::workspace::copy;
use crate::workspace::files::Buffers;

/// The arguments that mean the same to a conversation that is running already.
const FIT_A_LIVE_ONE: [&str; 12] = [
    "resume",
    "last",
    "words",
    "prompt",
    "goal",
    "stdin",
    "image",
    "skill",
    "bg",
    "background_host",
    "json",
    "quiet",
];

pub async fn start(flags: &Flags, prompt: Option<Prompt>) -> Result<ExitCode> {
    let opening = launch::opening(flags, false);
    ensure!(
        prompt.is_some() || matches!(opening, Opening::Resume(_) | Opening::Fork(_)),
        Misuse("--bg needs a task, as in deepcode --bg \"fix the tests\"".into())
    );
    let Settings { dirs, warnings, .. } = launch::settings(flags)?;
    console::warn(&warnings);
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let id = live::start(&dirs, &dirs.cwd, opening, prompt, &arguments).await?;
    flags.invocation().print("bg", &json!({ "thread_id": id }), || id.clone())?;
    if !flags.json && !flags.quiet {
        console::tell(&format!("It runs in the background. Join it with: deepcode attach {id:.8}"));
    }
    Ok(ExitCode::SUCCESS)
}

/// The conversation with this id, or else the project's latest, if it is running.
pub fn running(dirs: &Dirs, wanted: Option<&str>) -> Option<Live> {
    live::list(dirs).first()?;
    let id = catalog::look_up(dirs, wanted).map(|stored| stored.id).ok().or(wanted.map(String::from))?;
    live::find(dirs, &id)
}

/// The running conversation that `opening` would resume.
pub fn already_live(opening: &Opening) -> Result<Option<Live>> {
    let Opening::Resume(wanted) = opening else { return Ok(None) };
    let Some(live) = running(&Dirs::find(None)?, wanted.as_deref()) else { return Ok(None) };
    let (definition, given) = (Flags::command(), Flags::command().get_matches());
    let unfit = definition.get_arguments().find(|argument| {
        let name = argument.get_id().as_str();
        !FIT_A_LIVE_ONE.contains(&name) && given.value_source(name) == Some(ValueSource::CommandLine)
    });
    if let Some(flag) = unfit.and_then(clap::Arg::get_long) {
        bail!(
            "this conversation is open in another deepcode, so --{flag} cannot apply; join it with `deepcode attach {0:.8}`, or end it first with `deepcode stop {0:.8}`",
            "此对话已在另一个 deepcode 中运行，--{flag} 无法生效；可用 `deepcode attach {0:.8}` 加入，或先用 `deepcode stop {0:.8}` 结束它",
            live.thread_id
        );
    }
    Ok(Some(live))
}

/// Starts an engine whose conversation others can join.
pub fn connect(
    host: &Host,
    tracing: &Tracing,
    settings: Settings,
    load: Load,
    options: Options,
) -> (Connection, Events) {
    let (dirs, observers) = (settings.dirs.clone(), tracing.observer().into_iter().chain([host.observer()]));
    // A private copy can lie at the project's own path, but an editor shows the project.
    let buffers = || Arc::new(Buffers::new(Editors::new(&dirs))) as _;
    let options = Options { files: copy::current().is_none().then(buffers), ..options };
    let (engine, events) = crate::engine::connect_observed(settings, load, options, observers.collect());
    host.serve(&dirs, &engine);
    (engine, events)
}

/// The life of a process in the background.
pub async fn host(flags: Flags) -> Result<ExitCode> {
    let ran = run(flags, Order::receive().await?).await;
    if let Err(error) = &ran {
        Order::answer(Err(Text::of(error))).await;
    }
    ran.map(|()| ExitCode::SUCCESS)
}

async fn run(flags: Flags, Order { opening, prompt }: Order) -> Result<()> {
    let settings = launch::settings(&flags)?;
    let first = prompt.map(|prompt| first_command(&settings, prompt)).transpose()?;
    if let Some(Live { thread_id, .. }) = already_live(&opening)? {
        let (engine, _events) = live::join(&settings.dirs, &thread_id).await?;
        send(&engine, first).await?;
        Order::answer(Ok(thread_id)).await;
        return Ok(());
    }
    let (options, startup) = (launch::options(&flags, false)?, flags.startup_cmd.clone());
    let (host, idle_time) = (Host::new(&settings.dirs), settings.idle_exit);
    let tracing = launch::start_tracing(&flags, &settings);
    let (engine, _) = connect(&host, &tracing, settings, Arc::new(move || launch::settings(&flags)), options);
    let begin = async {
        if let Some(missing) = engine.key_status().await?.missing {
            bail!(missing);
        }
        if matches!(first, Some(Command::Send(_))) {
            host.expect_turn();
        }
        engine.open(opening).await?;
        let id = host.listed().await?;
        startup.into_iter().for_each(|command| engine.shell(command));
        send(&engine, first).await.map(|()| id)
    };
    let begun = begin.await;
    if let Ok(id) = &begun {
        Order::answer(Ok(id.clone())).await;
        host.run_unattended(&engine, idle_time).await;
    }
    engine.close().await;
    host.finish().await;
    tracing.finish().await;
    begun.map(drop)
}

fn first_command(settings: &Settings, prompt: Prompt) -> Result<Command> {
    match launch::task(settings, prompt, false) {
        Task::Prompt(prompt) => Ok(Command::Send(prompt)),
        Task::Slash { name, .. }
            if SlashCommand::find(&name).is_some_and(|it| it.runner == Runner::Interface) =>
        {
            bail!("/{name} needs the terminal interface", "/{name} 需要终端界面")
        }
        Task::Slash { name, arguments } => Ok(Command::Slash { name, arguments }),
    }
}

/// Returns once the engine has the command, which may take long to carry out.
async fn send(engine: &Connection, command: Option<Command>) -> Result<()> {
    command.into_iter().for_each(|command| engine.tell(command));
    engine.is_idle().await.map(drop)
}
