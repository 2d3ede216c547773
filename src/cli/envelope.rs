//! What every subcommand is given, and how it prints.

use std::io::Write;
use std::path::PathBuf;

use super::console;
use crate::settings::{Dirs, Settings, Trust};

/// The flags that apply to every subcommand.
#[derive(Debug, Default)]
pub struct Invocation {
    pub json: bool,
    pub settings_file: Option<PathBuf>,
    pub granted: Trust,
}

impl Invocation {
    /// Loads the settings, and prints their warnings.
    pub fn settings(&self) -> anyhow::Result<Settings> {
        self.settings_quietly().inspect(|settings| console::warn(&settings.warnings))
    }

    pub fn settings_quietly(&self) -> anyhow::Result<Settings> {
        Settings::load(Dirs::find(None)?, self.settings_file.as_deref(), self.granted)
    }

    /// Prints `data` in dcode's envelope under `--json`, else `text`.
    pub fn print(
        &self,
        command: &str,
        data: &impl serde::Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        if self.json { print_json(command, serde_json::to_value(data)?) } else { print_text(&text()) }
    }
}

fn print_json(command: &str, data: serde_json::Value) -> anyhow::Result<()> {
    let mut envelope = serde_json::json!({ "schema_version": 1, "command": command });
    envelope["data"] = data;
    Ok(writeln!(std::io::stdout().lock(), "{envelope}")?)
}

fn print_text(text: &str) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout().lock(), "{}", crate::workspace::printable(text.trim_end()))?)
}
