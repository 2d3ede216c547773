//! What every subcommand is given, and how it prints.

use std::io::Write;
use std::path::PathBuf;

use crate::settings::Trust;

/// The flags that apply to every subcommand.
#[derive(Debug, Default)]
pub struct Invocation {
    pub json: bool,
    pub settings_file: Option<PathBuf>,
    pub granted: Trust,
}

impl Invocation {
    /// Prints `data` in dcode's envelope under `--json`, else `text`.
    pub fn print(
        &self,
        command: &str,
        data: &impl serde::Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        let output = if self.json {
            serde_json::json!({ "schema_version": 1, "command": command, "data": data }).to_string()
        } else {
            crate::workspace::printable(text().trim_end()).into_owned()
        };
        Ok(writeln!(std::io::stdout().lock(), "{output}")?)
    }
}
