//! `deepcode config`: the settings in force with their sources, and edits to the user's file.

use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::envelope::Invocation;
use crate::protocol::Text;
use crate::settings::keys::{self, SETTINGS, Setting};
use crate::settings::{self, Dirs, Kind, Settings};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show the settings in force and where each comes from, with secrets masked
    Show,
    /// List every setting, with its values and default
    #[command(alias = "ls")]
    List,
    /// Print one setting
    Get { key: String },
    /// Save one setting in your settings.json
    Set {
        /// Such as model, ui.theme or env.NAME
        key: String,
        /// Text, or JSON for a list or an object
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove one setting from your settings.json
    Unset { key: String },
    /// Print the path of your settings.json
    Path,
    /// Print the JSON Schema of settings.json
    Schema,
}

#[derive(Serialize)]
struct Row {
    key: String,
    value: Value,
    source: String,
}

pub fn run(args: Args, invocation: &Invocation) -> Result<ExitCode> {
    let dirs = Dirs::find(None)?;
    match args.command.unwrap_or(Command::Show) {
        Command::Show => {
            let rows = rows(&invocation.settings()?);
            invocation.print("config show", &rows, || table(&rows))?;
        }
        Command::List => list(invocation)?,
        Command::Get { key } => return get(&invocation.settings()?, &key, invocation),
        Command::Set { key, value } => set(&dirs, &key, Some(&value), invocation)?,
        Command::Unset { key } => set(&dirs, &key, None, invocation)?,
        Command::Path => print_path("config path", &dirs, invocation)?,
        Command::Schema => {
            let schema = settings::reference::schema();
            invocation.print("config schema", &schema, || format!("{schema:#}"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn print_path(command: &str, dirs: &Dirs, invocation: &Invocation) -> Result<()> {
    let path = dirs.settings_file();
    invocation.print(command, &json!({ "path": path.to_string_lossy(), "exists": path.exists() }), || {
        path.display().to_string()
    })
}

fn rows(settings: &Settings) -> Vec<Row> {
    let in_force = settings.sources.in_force();
    let mut rows = Vec::new();
    for setting in SETTINGS {
        let (before, key) = (rows.len(), setting.name.to_owned());
        for entry in in_force.iter().filter(|entry| entry.setting.name == setting.name) {
            rows.push(Row {
                key: entry.name(),
                value: entry.masked(&settings.secrets),
                source: entry.source.clone(),
            });
        }
        match (setting.default_value(), settings.sources.api_key()) {
            _ if rows.len() > before => {}
            (Some(value), _) => rows.push(Row { key, value, source: "default".into() }),
            (_, Some((secret, source))) if key == "env.API_KEY" => {
                rows.push(Row {
                    key,
                    value: settings::Secret::new(secret).hint().into(),
                    source: source.into(),
                });
            }
            _ => {}
        }
    }
    rows
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn table(rows: &[Row]) -> String {
    let width = rows.iter().map(|row| row.key.len()).max().unwrap_or(0);
    let line = |row: &Row| format!("{:width$}  {:24}  {}\n", row.key, plain(&row.value), row.source);
    rows.iter().map(line).collect()
}

fn list(invocation: &Invocation) -> Result<()> {
    let describe = |setting: &Setting| {
        json!({
            "key": setting.name,
            "values": *setting.kind.expected(),
            "default": setting.default_value(),
            "variable": setting.variable.map(|name| format!("DEEPCODE_{name}")),
            "description": setting.about,
        })
    };
    let line = |setting: &Setting| {
        let default = setting.default_value().map(|value| format!("; default {}", plain(&value)));
        let (name, values) = (setting.name, setting.kind.expected());
        format!("{name} ({values}{})\n    {}\n", default.unwrap_or_default(), setting.about)
    };
    let data: Vec<_> = SETTINGS.iter().map(describe).collect();
    invocation.print("config list", &data, || SETTINGS.iter().map(line).collect())
}

/// Ends with 1 if the setting has no value.
fn get(settings: &Settings, key: &str, invocation: &Invocation) -> Result<ExitCode> {
    let key = if key == "permissions" { key.to_owned() } else { locate(key, false)?.1.join(".") };
    let mut found = Vec::new();
    for row in rows(settings) {
        if row.key == key || row.key.starts_with(&format!("{key}.")) {
            found.push(row);
        } else if let Some(inner) = key.strip_prefix(&format!("{}.", row.key)) {
            let value = inner.split('.').try_fold(&row.value, |value, name| value.get(name)).cloned();
            found.extend(value.map(|value| Row { key: key.clone(), value, source: row.source }));
        }
    }
    invocation.print("config get", &found, || match found.as_slice() {
        [] => format!("{key} is not set"),
        [row] if row.key == key => plain(&row.value),
        rows => table(rows),
    })?;
    Ok(if found.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// The settings are not loaded first, so that this can mend a bad value.
fn set(dirs: &Dirs, key: &str, text: Option<&str>, invocation: &Invocation) -> Result<()> {
    ensure!(invocation.settings_file.is_none(), "only your own settings.json can be changed; leave out -s");
    let (kind, path) = locate(key, text.is_some())?;
    let key = path.join(".");
    let value = text.map(|text| parse(kind, text).map_err(|why| anyhow!("{key} {why}"))).transpose()?;
    settings::save(dirs, &path, value)?;

    let file = dirs.settings_file().display().to_string();
    let settings = invocation.settings().map_err(|error| error.context(format!("saved {key}, but")))?;
    let in_force = settings.sources.in_force();
    let single = |entry: &&settings::Assignment| !matches!(entry.setting.kind, Kind::List | Kind::Section);
    let winner = in_force.into_iter().filter(single).find(|entry| entry.name() == key);
    let overridden_by = winner.map(|entry| &entry.source).filter(|source| !dirs.is_settings_file(source));
    let (command, done) = if text.is_some() { ("config set", "Saved") } else { ("config unset", "Removed") };
    invocation.print(command, &json!({ "key": key, "path": file, "overridden_by": overridden_by }), || {
        let note = overridden_by.map(|source| format!(" Here {source} overrides it.")).unwrap_or_default();
        format!("{done} {key} in {file}.{note}")
    })
}

/// `None` is a place inside a section, which takes any JSON.
fn parse(kind: Option<Kind>, text: &str) -> Result<Value, Text> {
    let json = serde_json::from_str::<Value>(text);
    match kind {
        None | Some(Kind::List) if text.starts_with(['[', '{']) && json.is_err() => {
            Err(Text::verbatim("is not valid JSON"))
        }
        None => Ok(json.unwrap_or_else(|_| text.into())),
        Some(kind @ (Kind::List | Kind::Map(_) | Kind::Section)) => {
            kind.check(&json.unwrap_or_else(|_| text.into()))
        }
        Some(kind) => kind.check(&text.into()),
    }
}

/// What a dotted key takes, and its path in the file. A mistyped one inside a section can still be removed.
fn locate(key: &str, must_exist: bool) -> Result<(Option<Kind>, Vec<&str>)> {
    if let Some(setting) = keys::find(key) {
        return Ok((Some(setting.kind), setting.path()));
    }
    let (head, rest) = key.split_once('.').unwrap_or((key, ""));
    match keys::find(head).filter(|_| !rest.is_empty() && !rest.contains('=')) {
        Some(Setting { name, kind: Kind::Map(kind), .. }) => Ok((Some(**kind), vec![name, rest])),
        Some(Setting { name, kind: Kind::Section, .. }) => {
            let section = &settings::reference::schema()["properties"][name];
            let inner = rest.split('.').next().unwrap_or(rest);
            if let Some(known) =
                section["properties"].as_object().filter(|_| section["additionalProperties"] == false)
                && !known.contains_key(inner)
                && must_exist
            {
                let known = Vec::from_iter(known.keys().map(String::as_str)).join(", ");
                bail!("there is no setting \"{key}\"; {name} has {known}");
            }
            Ok((None, [*name].into_iter().chain(rest.split('.')).collect()))
        }
        _ => match keys::nearest(key) {
            Some(meant) => bail!("there is no setting \"{key}\"; did you mean \"{meant}\"?"),
            None => bail!("there is no setting \"{key}\"; `deepcode config list` names them all"),
        },
    }
}
