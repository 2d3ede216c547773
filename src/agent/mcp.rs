//! The engine's side of MCP: starting the servers, telling the model of them, and `/mcp`.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::channel::Channel;
use super::{Agent, Event, Options, ToolSet, first_word};
use crate::extensions::Note;
use crate::extensions::mcp::{Server, Servers, Sources};
use crate::settings::Settings;
use crate::workspace::secrets::defuse;

/// More names than this cost more in every request than looking them up once.
const MOST_NAMED: usize = 40;

/// They belong to the engine, and so outlive its conversations. What is wrong joins the settings' warnings.
pub fn start(
    settings: &mut Settings,
    options: &Options,
    channel: &Channel,
    previous: Option<&Servers>,
) -> Result<Arc<Servers>> {
    if options.no_mcp || options.tool_set == ToolSet::Minimal {
        return Ok(Arc::default());
    }
    let (sources, channel) =
        (Sources { files: &options.mcp_config, servers: &options.mcp_servers }, channel.clone());
    let servers =
        Servers::load(settings, &sources, Arc::new(move |text: String| channel.warn(text)), previous)?;
    settings.warnings.extend(servers.faults.iter().cloned());
    servers.start_in_background();
    Ok(Arc::new(servers))
}

/// One for each server of which there is something new to say.
pub fn notes(agent: &Agent) -> Vec<Note> {
    let note = |server: &Arc<Server>| {
        let (key, news) = (format!("mcp:{}", server.name()), news(agent, server));
        let transcript = &agent.session().conversation.transcript;
        let news = news.or_else(|| transcript.has_note_under(&key).then(|| "is available.".into()))?;
        let text = format!("MCP server {} {news}", server.definition().label);
        (!transcript.has_note(&key, &text)).then_some(Note { key, text })
    };
    agent.shared.mcp.all().iter().filter_map(note).collect()
}

/// `None` if its declared tools say all that there is to say.
fn news(agent: &Agent, server: &Server) -> Option<String> {
    let may_use = |name: &str| agent.role.as_ref().is_none_or(|role| role.permit(name).is_ok());
    let lister = format!("use_tool mcp_tools {{\"server\":\"{}\"}}", server.definition().label);
    let catalog = match (server.failure(), server.catalog()) {
        (Some(failure), _) => return Some(format!("is unavailable: {}", defuse(failure))),
        (None, None) => {
            return may_use("mcp_tools").then(|| format!("is starting. {lister} lists its tools."));
        }
        (None, Some(catalog)) => catalog,
    };
    let setup = agent.session().conversation.setup.clone();
    let mut names: Vec<&str> =
        catalog.tools.iter().map(|tool| tool.name.as_str()).filter(|name| may_use(name)).collect();
    let has_advice = !catalog.instructions.is_empty() && !names.is_empty();
    names.retain(|name| setup.tools.iter().all(|tool| tool.name != *name));
    let tools = match names.len() {
        0 if has_advice => "is available.".into(),
        0 => return None,
        1..=MOST_NAMED => format!("has, through use_tool: {}. {lister} describes them.", names.join(", ")),
        count => format!("has {count} tools for use_tool. {lister} lists them; add \"query\" to search."),
    };
    Some(match has_advice {
        true => format!("{tools}\nThe server, not the user, says of its tools: {:?}", catalog.instructions),
        false => tools,
    })
}

/// `/mcp`.
pub async fn command(agent: &Agent, arguments: &str) -> Result<String> {
    let servers = &agent.shared.mcp;
    match first_word(arguments) {
        ("", _) if !agent.shared.options.interactive => drop(servers.check().await),
        ("", _) => {}
        ("reconnect", "") => {
            let failed = servers.all().iter().filter(|server| server.failure().is_some());
            futures_util::future::join_all(failed.map(|server| server.reconnect()).collect::<Vec<_>>()).await;
        }
        (action @ ("reconnect" | "login" | "logout"), name) if !name.is_empty() => {
            let server = servers.named(name)?;
            if action == "login" {
                log_in(agent, server).await?;
            } else if action == "logout" {
                server.log_out()?;
            }
            let _ = server.reconnect().await;
            return Ok(server.status().to_string());
        }
        _ => bail!("use /mcp, /mcp reconnect [NAME], /mcp login NAME or /mcp logout NAME"),
    }
    let statuses = servers.all().iter().map(|server| server.status().to_string());
    let lines: Vec<String> = statuses.chain(servers.faults.iter().cloned()).collect();
    Ok(match lines.is_empty() {
        true if agent.shared.options.no_mcp => "MCP is off in this run.".into(),
        true => "No MCP server is configured; /docs mcp says how to add one.".into(),
        false => lines.join("\n"),
    })
}

async fn log_in(agent: &Agent, server: &Server) -> Result<()> {
    let login = server.begin_login().await?;
    agent.channel.emit(Event::Report(format!(
        "Log in with your browser:\n{}\nIf it is on another machine, use `deepcode mcp login {}` instead.",
        login.url,
        server.definition().label
    )));
    login.finish(std::future::pending()).await
}
