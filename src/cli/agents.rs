//! `deepcode agents`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::envelope::Invocation;
use crate::extensions::agents::{self, Reset};
use crate::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the named agents
    #[command(visible_alias = "ls")]
    List,
    /// Clear an agent's instructions and memory, or replace them with another's
    Reset {
        /// The agent to reset
        #[arg(short, long, value_name = "NAME")]
        agent: String,
        /// The agent to copy from
        #[arg(long, value_name = "NAME")]
        target: Option<String>,
        /// Only say what would happen
        #[arg(long)]
        dry_run: bool,
    },
}

pub fn run(args: Args, invocation: &Invocation) -> Result<ExitCode> {
    let settings = invocation.settings_quietly()?;
    match args.action.unwrap_or(Action::List) {
        Action::List => list(&settings, invocation)?,
        Action::Reset { agent, target, dry_run } => {
            let reset = Reset::plan(&settings.dirs, &agent, target.as_deref())?;
            if !dry_run {
                reset.apply()?;
            }
            let data = json!({"agent": agent, "target": target, "backup": reset.backup().map(|path| path.to_string_lossy()), "dry_run": dry_run});
            invocation.print("agents reset", &data, || {
                let verb = if dry_run { "Would reset" } else { "Reset" };
                let copy =
                    target.as_ref().map(|target| format!(" to a copy of {target}")).unwrap_or_default();
                let kept = reset.backup().map(|path| format!(", keeping what it knew in {}", path.display()));
                format!("{verb} {agent}{copy}{}", kept.unwrap_or_default())
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(settings: &Settings, invocation: &Invocation) -> Result<()> {
    let (names, current) = (agents::list(&settings.dirs), agents::current(settings)?);
    let folder = |name: &str| agents::own_folder(&settings.dirs, name);
    let data: Vec<_> = names
        .iter()
        .map(|name| json!({"name": name, "path": folder(name).to_string_lossy(), "is_default": name == current}))
        .collect();
    invocation.print("agents list", &data, || {
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or_default();
        let mark = |name: &str| if name == current { '*' } else { ' ' };
        names
            .iter()
            .map(|name| format!("{} {name:width$}  {}\n", mark(name), folder(name).display()))
            .collect()
    })
}
