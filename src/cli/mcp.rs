//! `deepcode mcp`.

use std::io::{BufRead, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::console;
use super::envelope::Invocation;
use crate::extensions::mcp::{self, Server, Servers, Sources};
use crate::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Also read servers from this file; may be repeated
    #[arg(long, alias = "config", value_name = "FILE", global = true)]
    mcp_config: Vec<PathBuf>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Start each server, and show its state and tools
    #[command(visible_alias = "ls")]
    List,
    /// Show where servers are looked for, and which were found; starts nothing
    Config,
    /// Log in to a server with your browser
    Login { name: String },
    /// Forget a server's tokens
    Logout { name: String },
}

pub async fn run(args: Args, invocation: &Invocation) -> Result<ExitCode> {
    let settings = invocation.settings()?;
    let servers = Servers::load_quietly(&settings, &Sources { files: &args.mcp_config, servers: &[] })?;
    console::warn(&servers.faults);
    let is_sound = match args.action.unwrap_or(Action::List) {
        Action::List => list(&servers, invocation).await? && servers.faults.is_empty(),
        Action::Config => config(&settings, &servers, invocation).map(|()| servers.faults.is_empty())?,
        Action::Login { name } => login(servers.named(&name)?, invocation).await.map(|()| true)?,
        Action::Logout { name } => {
            let removed = servers.named(&name)?.log_out()?;
            let text = if removed { "Logged out of" } else { "You were not logged in to" };
            invocation.print("mcp logout", &json!({"name": name, "removed": removed}), || {
                format!("{text} {name}.")
            })?;
            true
        }
    };
    servers.close().await;
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns whether every server works.
async fn list(servers: &Servers, invocation: &Invocation) -> Result<bool> {
    let statuses = servers.check().await;
    invocation.print("mcp list", &statuses, || match statuses.is_empty() {
        true => "No MCP server is configured; `deepcode mcp config` shows where they are looked for.".into(),
        false => statuses.iter().map(|status| format!("{status}\n")).collect(),
    })?;
    Ok(statuses.iter().all(|status| status.failure.is_none()))
}

fn config(settings: &Settings, servers: &Servers, invocation: &Invocation) -> Result<()> {
    let dirs = &settings.dirs;
    let [mut user, mut project] = mcp::files(dirs);
    user.push(dirs.settings_file());
    project.extend(dirs.project_files(".deepcode/settings.json"));
    let (mut text, mut files, mut found) = ("Files, lowest first:\n".to_owned(), Vec::new(), Vec::new());
    for (paths, trusted) in [(user, true), (project, settings.trust.mcp)] {
        for path in paths {
            let state = match path.is_file() {
                true if trusted => "found",
                true => "untrusted",
                false => "absent",
            };
            text += &format!("  {state:<9}  {}\n", path.display());
            files.push(json!({"path": path.to_string_lossy(), "state": state}));
        }
    }
    text += if servers.all().is_empty() { "No servers.\n" } else { "Servers:\n" };
    for server in servers.all().iter().map(|server| server.status()) {
        text += &format!("  {} ({}, from {})\n", server.name, server.target, server.source);
        found.push(json!({"name": server.name, "target": server.target, "source": server.source}));
    }
    invocation.print("mcp config", &json!({"files": files, "servers": found}), || text)
}

async fn login(server: &Server, invocation: &Invocation) -> Result<()> {
    let login = server.begin_login().await?;
    writeln!(
        std::io::stderr(),
        "Log in with your browser:\n{}\nIf it is on another machine, paste the address where it ends up:",
        login.url
    )?;
    login.finish(pasted()).await?;
    let tools = server.reconnect().await?.tools.len();
    let name = server.name();
    invocation.print("mcp login", &json!({"name": name, "tools": tools}), || {
        format!("Logged in to {name}: {tools} tools.")
    })
}

/// Never resolves if there is no input.
async fn pasted() -> String {
    let read = || {
        let lines = std::io::stdin().lock().take(64 << 10).lines();
        lines.map_while(Result::ok).find(|line| !line.trim().is_empty())
    };
    match tokio::task::spawn_blocking(read).await {
        Ok(Some(line)) => line,
        _ => std::future::pending().await,
    }
}
