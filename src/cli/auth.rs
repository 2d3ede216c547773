//! `deepcode auth`: which keys are set and where, and saving or removing one. No key is ever printed.

use std::io::{IsTerminal, Read};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal;
use serde::Serialize;
use serde_json::json;

use super::config::print_path;
use super::envelope::Invocation;
use crate::deepseek::{Client, Model, Provider, providers};
use crate::settings::{self, Dirs, Secret, Settings};

const MAX_KEY_BYTES: u64 = 16 << 10;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

/// Without a provider, each is about the one that your model uses. `default` is DeepSeek, or BASE_URL.
#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the providers and where each one's key comes from
    #[command(alias = "ls")]
    List,
    /// Say where a key comes from; ends with 1 if there is none
    Status {
        provider: Option<String>,
        /// Also ask the provider whether it accepts the key (free)
        #[arg(long)]
        check: bool,
    },
    /// Save a key, typed unseen or piped in
    Set {
        provider: Option<String>,
        /// Take it from this variable, or from the provider's usual one
        #[arg(long, value_name = "VARIABLE")]
        from_env: Option<Option<String>>,
    },
    /// Remove a saved key
    #[command(aliases = ["rm", "delete"])]
    Remove { provider: Option<String> },
    /// Print the path of the file that holds saved keys
    Path,
}

#[derive(Serialize)]
struct Status {
    provider: String,
    /// The key's last characters.
    key: Option<String>,
    source: Option<String>,
    variable: Option<String>,
}

pub async fn run(args: Args, invocation: &Invocation) -> Result<ExitCode> {
    let dirs = Dirs::find(None)?;
    let command = args.command.unwrap_or(Command::List);
    if let Command::Path = command {
        return print_path("auth path", &dirs, invocation).map(|()| ExitCode::SUCCESS);
    }
    let settings = invocation.settings()?;
    let known = providers(&settings)?;
    let provider = match &command {
        Command::Status { provider, .. } | Command::Set { provider, .. } | Command::Remove { provider } => {
            let prefix = settings.model.split_once(':').map(|(prefix, _)| prefix);
            match provider {
                Some(name) => find(&known, name)?,
                None => prefix.and_then(|prefix| find(&known, prefix).ok()?),
            }
        }
        Command::List | Command::Path => None,
    };
    let name = provider.map(|provider| provider.name.as_str());
    match command {
        Command::List | Command::Path => {
            let all: Vec<_> =
                [None].into_iter().chain(known.iter().map(Some)).map(|p| Status::of(&settings, p)).collect();
            invocation.print("auth list", &all, || all.iter().map(Status::line).collect())?;
        }
        Command::Status { check, .. } => {
            let status = Status::of(&settings, provider);
            if check {
                let model = Model::resolve(&settings, &any_model(provider))?;
                model.require_key()?;
                Client::new(&settings).check_key(&model).await?;
            }
            let verdict = if check { "The provider accepts it." } else { "" };
            invocation.print("auth status", &status, || status.line() + verdict)?;
            if status.key.is_none() && status.variable.is_some() {
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Set { from_env, .. } => {
            let key = match from_env {
                Some(variable) => {
                    from_variable(&settings, variable.or(Status::of(&settings, provider).variable))?
                }
                None => read_key()?,
            };
            settings::save_key(&settings.dirs, name, &key)?;
            report("auth set", "Saved the key", provider, invocation)?;
        }
        Command::Remove { .. } => {
            settings::save(&settings.dirs, &name.map_or(["env", "API_KEY"], |name| ["keys", name]), None)?;
            report("auth remove", "No such key is saved now", provider, invocation)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Deep Code's `--plus`.
pub(super) fn save_plus_key(invocation: &Invocation) -> Result<ExitCode> {
    let (dirs, key) = (Dirs::find(None)?, read_key()?);
    settings::save_key_at(&dirs, &["env", "PLUS_API_KEY"], &key)?;
    let file = dirs.settings_file();
    let text = || format!("Saved the Plus key in {}, for the image and video skills.", file.display());
    invocation.print("plus", &json!({ "path": file.to_string_lossy() }), text).map(|()| ExitCode::SUCCESS)
}

fn find<'a>(known: &'a [Provider], name: &str) -> Result<Option<&'a Provider>> {
    if name == "default" {
        return Ok(None);
    }
    // What was typed is not repeated, since it may be the key itself.
    known.iter().find(|provider| provider.name.eq_ignore_ascii_case(name)).map(Some).with_context(|| {
        let names: Vec<_> = known.iter().map(|provider| provider.name.as_str()).collect();
        format!(
            "that is not a provider; use one of {}. A key is asked for, never given as an argument",
            names.join(", ")
        )
    })
}

/// Says what was done, and whether another key wins over the file.
fn report(command: &str, done: &str, provider: Option<&Provider>, invocation: &Invocation) -> Result<()> {
    let settings = &invocation.settings_quietly()?;
    let (status, file) =
        (Status::of(settings, provider), settings.dirs.settings_file().display().to_string());
    let other = status.source.as_ref().filter(|source| !settings.dirs.is_settings_file(source));
    let data = json!({ "provider": status.provider, "path": file, "overridden_by": other });
    let note = other.map(|source| format!(" The key in use comes from {source}.")).unwrap_or_default();
    invocation.print(command, &data, || format!("{done} in {file}.{note}"))
}

impl Status {
    /// The client says which key it would send; this only finds where that key was set.
    fn of(settings: &Settings, provider: Option<&Provider>) -> Self {
        let model = Model::resolve(settings, &any_model(provider)).ok();
        let key = model.as_ref().and_then(Model::key);
        Self {
            provider: provider.map_or("default", |provider| &provider.name).to_owned(),
            key: key.map(Secret::hint),
            source: key.and_then(|key| source_of(settings, provider, key)),
            variable: provider
                .map_or(Some("DEEPSEEK_API_KEY".into()), |provider| provider.key_variable.clone()),
        }
    }

    fn line(&self) -> String {
        let state = match (&self.key, &self.source, &self.variable) {
            (Some(key), Some(source), _) => format!("{key:8}  {source}"),
            (_, _, Some(variable)) => format!("not set   ({variable})"),
            _ => "needs no key".to_owned(),
        };
        format!("{:20}  {state}\n", self.provider)
    }
}

/// Where `key` was set, looking at `provider`'s places first.
pub(super) fn source_of(settings: &Settings, provider: Option<&Provider>, key: &Secret) -> Option<String> {
    let sources = &settings.sources;
    let known = providers(settings).unwrap_or_default();
    let places = provider.into_iter().map(Some).chain([None]).chain(known.iter().map(Some));
    let mut candidates = places
        .flat_map(|place| match place {
            None => [sources.api_key(), None],
            Some(Provider { name, key_variable, .. }) => {
                [key_variable.as_ref().and_then(|name| sources.variable(name)), sources.saved_key(name)]
            }
        })
        .flatten();
    candidates.find(|(value, _)| value.trim() == key.expose()).map(|(_, source)| source.to_owned())
}

/// Keys belong to hosts, so any model's name will do to reach one.
fn any_model(provider: Option<&Provider>) -> String {
    provider.map(|provider| format!("{}:", provider.name)).unwrap_or_default() + "deepseek-flash"
}

fn from_variable(settings: &Settings, variable: Option<String>) -> Result<Secret> {
    let variable = variable.context("this provider has no usual variable; name one after --from-env")?;
    // `--from-env $KEY` is an easy slip, and must not print the key.
    let is_name = variable.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    let shown = if is_name { variable.as_str() } else { "that variable (give its name, without $)" };
    settings.variable(&variable).map(Secret::new).with_context(|| format!("{shown} is not set"))
}

fn read_key() -> Result<Secret> {
    if !std::io::stdin().is_terminal() {
        let mut bytes = Vec::new();
        std::io::stdin().take(MAX_KEY_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_KEY_BYTES, "the input is too long to be a key");
        return Ok(Secret::new(encoding_rs::UTF_8.decode(&bytes).0));
    }
    terminal::enable_raw_mode()?;
    eprint!("Paste the key, then press Enter (it stays hidden): ");
    let key = read_unseen();
    terminal::disable_raw_mode()?;
    eprintln!();
    key
}

fn read_unseen() -> Result<Secret> {
    let mut key = String::new();
    loop {
        let Event::Key(press) = event::read()? else { continue };
        match (press.code, press.modifiers.contains(KeyModifiers::CONTROL)) {
            _ if press.is_release() => {}
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => return Ok(Secret::new(key)),
            (KeyCode::Esc, _) | (KeyCode::Char('c' | 'd'), true) => bail!("cancelled; nothing was saved"),
            (KeyCode::Char('u'), true) => key.clear(),
            (KeyCode::Backspace, _) => drop(key.pop()),
            (KeyCode::Char(typed), false) => key.push(typed),
            _ => {}
        }
    }
}
