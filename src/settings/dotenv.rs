//! Reads `.env` files, without touching the process's own environment.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};

use super::{is_absent, read_text};

pub(super) const PREFIX: &str = "DEEPCODE_";

#[derive(Clone, Debug)]
pub(super) struct Variable {
    pub value: String,
    /// A file, or `$NAME`.
    pub source: String,
}

pub(super) type Variables = BTreeMap<String, Variable>;

pub(super) fn from_shell() -> Variables {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        let (name, value) = (name.into_string().ok()?, value.into_string().ok()?);
        Some((name.clone(), Variable { value, source: format!("${name}") }))
    };
    std::env::vars_os().filter_map(text).filter(|(_, variable)| !variable.value.is_empty()).collect()
}

pub(super) fn from_user_file(path: &Path, warnings: &mut Vec<String>) -> Result<Variables> {
    match read_text(path) {
        Ok(text) => parse(path, &text, warnings),
        Err(error) if is_absent(&error) => Ok(Variables::new()),
        Err(error) => bail!("cannot read {}: {error}", path.display()),
    }
}

/// Only the `DEEPCODE_*` lines: the rest belong to the project, in whatever dialect it likes.
pub(super) fn from_project_file(path: &Path, warnings: &mut Vec<String>) -> Result<Variables> {
    // Python projects often have a folder of this name.
    if !path.is_file() {
        return Ok(Variables::new());
    }
    let text = read_text(path).unwrap_or_else(|error| {
        warnings.push(format!("{} was not read: {error}", path.display()));
        String::new()
    });
    let ours = |line: &str| line.trim_start().trim_start_matches("export").trim_start().starts_with(PREFIX);
    let lines: Vec<_> = text.lines().map(|line| if ours(line) { line } else { "" }).collect();
    parse(path, &lines.join("\n"), warnings)
}

fn parse(path: &Path, text: &str, warnings: &mut Vec<String>) -> Result<Variables> {
    let mut variables = Variables::new();
    for item in dotenvy::from_read_iter(text.as_bytes()) {
        match item {
            Ok((name, value)) if value.is_empty() => drop(variables.remove(&name)),
            Ok((name, value)) => {
                variables.insert(name, Variable { value, source: path.display().to_string() });
            }
            // The line may hold a key, so it is located and not quoted.
            Err(dotenvy::Error::LineParse(part, _)) => {
                let before = &text[..text.find(part.trim()).unwrap_or(0)];
                let problem = format!(
                    "{}:{}: expected NAME=value, with single quotes around a value that has spaces or backslashes",
                    path.display(),
                    before.matches('\n').count() + 1
                );
                let line = before.rsplit('\n').next().unwrap_or_default();
                if line.contains(PREFIX) || part.contains(PREFIX) || warnings.len() > 20 {
                    bail!(problem);
                }
                warnings.push(problem);
            }
            Err(error) => bail!("cannot read {}: {error}", path.display()),
        }
    }
    Ok(variables)
}
