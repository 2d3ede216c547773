//! Plugins in Claude Code's format: commands, subagents, skills, hooks and MCP servers in one folder.
//!
//! Invariant: what starts is what the user agreed to. A plugin is copied and its manifest is read when it is
//! added, so a launch reads one index and nothing changes until `plugin update`.

mod files;
mod manifest;
mod marketplace;
mod source;
mod store;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Map, Value};

pub use self::source::{Candidate, Downloads, Offer, Source};
pub use self::store::{Record, install, records, remove};
use crate::settings::{Settings, with_slashes};

#[derive(Clone, Debug, Default)]
pub struct Plugin {
    pub name: String,
    pub root: PathBuf,
    /// Outlasts updates.
    pub data: PathBuf,
    /// Each is a folder or one file.
    pub commands: Vec<PathBuf>,
    pub agents: Vec<PathBuf>,
    /// Each is one skill's folder, or a folder of those.
    pub skills: Vec<PathBuf>,
    /// Each is an object by event.
    pub hooks: Vec<Value>,
    servers: Map<String, Value>,
    options: BTreeMap<String, Option<String>>,
}

/// Empty if the index is broken, which loading the hooks reports.
pub fn enabled(settings: &Settings) -> Vec<Plugin> {
    load(settings).unwrap_or_default()
}

pub fn load(settings: &Settings) -> Result<Vec<Plugin>> {
    let enabled = records(&settings.dirs)?.into_iter().filter(|record| is_enabled(settings, record));
    Ok(enabled.map(|record| record.into_plugin(&settings.dirs)).collect())
}

/// Claude Code's files need no trust, so they cannot switch off hooks, which may be the user's guards.
pub fn is_enabled(settings: &Settings, record: &Record) -> bool {
    let name = record.name.to_lowercase();
    let adopted = settings.claude_code.plugins.get(&name).filter(|_| record.parts.hooks.is_empty());
    settings.enabled_plugins.get(&name).or(adopted) != Some(&false)
}

impl Plugin {
    /// What its hooks and servers find in their environment.
    pub fn variables(&self, settings: &Settings) -> Vec<(String, String)> {
        let folders = [
            ("CLAUDE_PLUGIN_ROOT", &self.root),
            ("CLAUDE_PLUGIN_DATA", &self.data),
            ("PLUGIN_ROOT", &self.root),
            ("PLUGIN_DATA", &self.data),
        ];
        let folders = folders.map(|(name, folder)| (name.to_owned(), with_slashes(folder)));
        let options = self.options.iter().filter_map(|(key, default)| {
            let name = option_variable(key);
            let value = settings.variable(&name).or(default.clone())?;
            Some((name, value))
        });
        folders.into_iter().chain(options).collect()
    }

    /// With `${user_config.key}` written as the variable that holds it.
    pub fn with_options_as_variables(&self, text: &str) -> String {
        self.options.keys().fold(text.to_owned(), |text, key| {
            text.replace(&format!("${{user_config.{key}}}"), &format!("${{{}}}", option_variable(key)))
        })
    }

    /// As in `.mcp.json`, under the names that Claude Code gives them, which rules and matchers are written for.
    pub fn servers(&self, settings: &Settings) -> Map<String, Value> {
        let mut servers = Map::new();
        let variables = self.variables(settings);
        for (name, server) in &self.servers {
            let mut server = server.clone();
            self.fill(&mut server, &variables);
            if let Some(fields) = server.as_object_mut().filter(|fields| fields.contains_key("command"))
                && let Value::Object(env) = fields.entry("env").or_insert(Map::new().into())
            {
                let project = ("CLAUDE_PROJECT_DIR".to_owned(), settings.dirs.project.display().to_string());
                for (name, value) in variables.iter().cloned().chain([project]) {
                    env.entry(name).or_insert(value.into());
                }
            }
            servers.insert(format!("plugin_{}_{name}", self.name), server);
        }
        servers
    }

    fn fill(&self, value: &mut Value, variables: &[(String, String)]) {
        match value {
            Value::String(text) => *text = expand(&self.with_options_as_variables(text), variables),
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill(item, variables)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.fill(field, variables)),
            _ => {}
        }
    }
}

/// Replaces `${NAME}` for these names alone.
pub(super) fn expand(text: &str, variables: &[(String, String)]) -> String {
    variables.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("${{{name}}}"), value))
}

fn option_variable(key: &str) -> String {
    format!("CLAUDE_PLUGIN_OPTION_{}", key.to_uppercase())
}
