//! The types of subagent: the built-in ones, and users' own from Markdown files.

use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::agent::Agent;
use crate::extensions::{Note, agents, front_matter, read_project_file};
use crate::settings::{Dirs, Settings, prompt, read_text};
use crate::tools::repair::{canonical_name, fold};

/// They act on the conversation as a whole, which is the main agent's.
const MAIN_ONLY: [&str; 6] =
    ["subagent", "subagent_control", "workflow", "update_goal", "exit_plan_mode", "ask_user_question"];

#[derive(Clone, Debug, Default)]
pub struct Role {
    /// Of the subagent that plays it.
    pub id: String,
    pub name: String,
    pub description: String,
    pub instructions: String,
    pub is_custom: bool,
    /// A project's file or a tool call chose its model, and neither may choose where requests go.
    pub keeps_host: bool,
    pub model: Option<String>,
    pub read_only: bool,
    /// If set, the only tools that it may use.
    pub tools: Option<Vec<String>>,
    pub barred_tools: Vec<String>,
    pub max_steps: u32,
}

/// The `subagents` section of the settings.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    pub max_parallel: NonZeroU16,
    max_steps: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_parallel: const { NonZeroU16::new(64).unwrap() }, max_steps: 100 }
    }
}

impl Limits {
    pub fn of(settings: &Settings) -> Result<Self> {
        Ok(settings.section("subagents")?.pop().map(|layer| layer.value).unwrap_or_default())
    }
}

#[derive(Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
    model: Option<String>,
    #[serde(alias = "allowed-tools")]
    tools: Option<Names>,
    disallowed_tools: Option<Names>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Names {
    List(Vec<String>),
    Text(String),
}

impl Names {
    fn canonical(self) -> Result<Vec<String>> {
        let text = match self {
            Self::List(names) => names.join(","),
            Self::Text(text) => text,
        };
        ensure!(
            !text.contains('('),
            "it takes whole tools, not `{text}`; put such a rule under \"permissions\" in the settings"
        );
        let names = text.split(|c: char| c.is_whitespace() || ",，、;[]".contains(c));
        Ok(names.filter(|name| !name.is_empty()).map(canonical_name).collect())
    }
}

impl Role {
    pub fn find(settings: &Settings, name: &str) -> Result<Self> {
        let max_steps = Limits::of(settings)?.max_steps;
        let (custom, faults) = custom(settings);
        let names: String = custom.iter().map(|role| format!(", {}", role.name)).collect();
        if let Some(role) = custom.into_iter().find(|role| fold(&role.name) == fold(name)) {
            return Ok(Self { max_steps, ..role });
        }
        let dirs = &settings.dirs;
        let (name, instructions) = match &*fold(name) {
            "" | "general" | "generalpurpose" => ("general", String::new()),
            "explore" => ("explore", prompt!(dirs, "subagents/explore.md")?),
            "plan" => ("plan", prompt!(dirs, "subagents/plan.md")?),
            "verify" | "verification" => ("verify", prompt!(dirs, "subagents/verify.md")?),
            _ => bail!(
                "no subagent type is called \"{name}\"; use general, explore, plan, verify{names}. {}",
                faults.join(" ")
            ),
        };
        Ok(Self {
            name: name.into(),
            instructions,
            model: (name == "explore").then(|| "fast".into()),
            read_only: matches!(name, "explore" | "plan"),
            barred_tools: if name == "verify" { vec!["write".into(), "edit".into()] } else { Vec::new() },
            max_steps,
            ..Self::default()
        })
    }

    pub fn permit(&self, tool: &str) -> Result<()> {
        ensure!(
            !MAIN_ONLY.contains(&tool),
            "only the main agent can use {tool}; do the work yourself, or say so in your report"
        );
        let named = |names: &[String]| {
            let covers = |name: &String| {
                name.strip_suffix('*').map_or(*name == fold(tool), |start| fold(tool).starts_with(start))
            };
            names.iter().any(covers)
        };
        let allowed = self.tools.as_deref().is_none_or(named) && !named(&self.barred_tools);
        ensure!(allowed, "the {} subagent may not use {tool}; do without it", self.name);
        Ok(())
    }

    pub fn briefing(&self, dirs: &Dirs, with_instructions: bool) -> Result<String> {
        let general = prompt!(dirs, "subagents/general.md")?;
        Ok(if with_instructions { format!("{general}\n\n{}", self.instructions) } else { general })
    }
}

/// Tells the main agent of the user's own types.
pub fn types_note(agent: &Agent) -> Option<Note> {
    if agent.role.is_some() {
        return None;
    }
    let (roles, faults) = custom(agent.settings());
    agent.warn_once(faults);
    let lines: String = roles.iter().map(|role| format!("\n- {}: {}", role.name, role.description)).collect();
    (!roles.is_empty())
        .then(|| Note { key: "subagents".into(), text: format!("More values for subagent_type:{lines}") })
}

/// What is wrong with the settings of subagents and with their files.
pub fn faults(settings: &Settings) -> Vec<String> {
    let limits = Limits::of(settings).err().map(|error| format!("{error:#}"));
    limits.into_iter().chain(custom(settings).1).collect()
}

/// The first of a name wins: the project's, then the named agent's, then the user's. Also says which files are unusable.
fn custom(settings: &Settings) -> (Vec<Role>, Vec<String>) {
    let dirs = &settings.dirs;
    let project = [".deepcode", ".deepagents", ".claude"].map(|folder| dirs.project.join(folder));
    let homes = project.iter().cloned().chain(agents::folders(settings)).chain([dirs.config.clone()]);
    let (mut roles, mut faults) = (Vec::<Role>::new(), Vec::new());
    for home in homes {
        let mut paths: Vec<PathBuf> = home
            .join("agents")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        paths.sort();
        for path in paths {
            let file = if path.is_dir() { path.join("AGENTS.md") } else { path.clone() };
            if !file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
                || file.symlink_metadata().is_err()
            {
                continue;
            }
            let from_project = project.contains(&home) && home != dirs.config;
            let text = if from_project { read_project_file(settings, &file) } else { read_text(&file) };
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            match text.map_err(Into::into).and_then(|text| parse(&text, &name)) {
                Ok(role) if roles.iter().all(|known| fold(&known.name) != fold(&role.name)) => {
                    roles.push(Role { keeps_host: from_project, ..role })
                }
                Ok(_) => {}
                Err(error) => faults.push(format!("The subagent {} was skipped: {error:#}.", file.display())),
            }
        }
    }
    (roles, faults)
}

fn parse(text: &str, default_name: &str) -> Result<Role> {
    let (matter, body) = front_matter::parse::<FrontMatter>(text)?;
    let description = matter.description.context("its front matter has no description")?;
    Ok(Role {
        name: matter.name.unwrap_or_else(|| default_name.to_owned()),
        description: description.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(500).collect(),
        instructions: body.trim().to_owned(),
        is_custom: true,
        model: matter.model,
        tools: matter.tools.map(Names::canonical).transpose()?,
        barred_tools: matter.disallowed_tools.map(Names::canonical).transpose()?.unwrap_or_default(),
        ..Role::default()
    })
}
