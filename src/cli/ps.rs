//! `ps`, `attach` and `stop`.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Result, bail};
use futures_util::future::join_all;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::envelope::Invocation;
use super::flags::Flags;
use super::{console, interactive};
use crate::live::{self, Live, State};
use crate::present::text::{cut, pad};
use crate::settings::Dirs;
use crate::workspace::strings::{clip, one_line, with_tilde};
use crate::workspace::{age, printable};

const PROJECT_CHARS: usize = 20;
const TITLE_CHARS: usize = 40;

#[derive(Debug, clap::Args)]
pub struct AttachArgs {
    /// Its id, or the start of it [default: the first that ps lists for this project, or the only one]
    id: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct StopArgs {
    /// Their ids, or the start of each
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
}

pub fn list(invocation: &Invocation) -> Result<ExitCode> {
    let dirs = Dirs::find(None)?;
    let running = live::list(&dirs);
    let record = |live: &Live| {
        json!({
            "thread_id": live.thread_id,
            "title": live.title,
            "state": live.state,
            "project": live.project,
            "cwd": live.cwd,
            "cost": live.spend.cost,
            "waiting_for": live.waiting_for.as_deref(),
            "pid": live.pid,
            "updated": live.updated,
        })
    };
    invocation.print("ps", &Vec::from_iter(running.iter().map(record)), || match running.is_empty() {
        true => "No conversation is running.".to_owned(),
        false => table(&dirs, &running),
    })?;
    Ok(ExitCode::SUCCESS)
}

pub async fn attach(args: AttachArgs, flags: Flags) -> Result<ExitCode> {
    let dirs = Dirs::find(None)?;
    let live = match args.id {
        Some(id) => live::locate(&dirs, &id)?.1,
        None => likeliest(&dirs)?,
    };
    interactive::require_terminal()?;
    interactive::attach(flags, live, None).await
}

pub async fn stop(args: StopArgs, invocation: &Invocation) -> Result<ExitCode> {
    let dirs = Dirs::find(None)?;
    let stop = async |id: &String| {
        let id = live::locate(&dirs, id)?.1.thread_id;
        live::stop(&dirs, &id).await.map(|()| id)
    };
    let mut stopped = Vec::new();
    for result in join_all(args.ids.iter().map(stop)).await {
        match result {
            Ok(id) => stopped.push(id),
            Err(error) => console::tell(&format!("deepcode: {error:#}")),
        }
    }
    if !stopped.is_empty() {
        let lines = || stopped.iter().map(|id| format!("Stopped {id:.8}.\n")).collect();
        invocation.print("stop", &json!({ "stopped": stopped }), lines)?;
    }
    Ok(if stopped.len() == args.ids.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn likeliest(dirs: &Dirs) -> Result<Live> {
    let running = live::list(dirs);
    match (running.iter().find(|live| live.project == dirs.project), &running[..]) {
        (Some(live), _) | (None, [live]) => Ok(live.clone()),
        (None, []) => bail!("no conversation is running; `deepcode -r` resumes an earlier one"),
        (None, _) => bail!(
            "none is running in this project; give the id of one:\n{}",
            table(dirs, &running).trim_end()
        ),
    }
}

fn table(dirs: &Dirs, running: &[Live]) -> String {
    let row = |live: &Live| {
        let state = match live.state {
            State::Waiting => "waiting",
            State::Working => "working",
            State::Idle => "idle",
        };
        [
            format!("{:.8}", live.thread_id),
            state.to_owned(),
            age(live.updated).to_string(),
            if live.spend.requests == 0 { "-".to_owned() } else { live.spend.to_string() },
            clip_start(&with_tilde(dirs, &live.project), PROJECT_CHARS),
            clip(&live.title, TITLE_CHARS),
        ]
        .map(|cell| one_line(&printable(&cell)))
    };
    let headings = ["ID", "STATE", "UPDATED", "COST", "PROJECT", "TITLE"].map(String::from);
    let rows: Vec<_> = std::iter::once(headings).chain(running.iter().map(row)).collect();
    let padded = |(column, cell): (usize, &String)| {
        let width = rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        pad(cell, width + 2)
    };
    let size = std::io::stdout().is_terminal().then(crossterm::terminal::size).and_then(Result::ok);
    let columns = size.map(|size| usize::from(size.0)).filter(|it| *it > 0).unwrap_or(usize::MAX);
    let fitted = |text: &str| format!("{}\n", cut(text.trim_end().to_owned().into(), columns));
    let mut lines = rows.iter().map(|row| fitted(&String::from_iter(row.iter().enumerate().map(padded))));
    let mut table = lines.next().unwrap_or_default();
    for (line, live) in lines.zip(running) {
        let waits = |what: &str| fitted(&format!("{:10}waits for: {}", "", one_line(&printable(what))));
        table.extend([line].into_iter().chain(live.waiting_for.as_deref().map(waits)));
    }
    table
}

/// The end of a path tells most.
fn clip_start(path: &str, limit: usize) -> String {
    clip(&path.chars().rev().collect::<String>(), limit).chars().rev().collect()
}
