//! One source of settings, checked against the table and flattened into entries.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::document::Document;
use super::dotenv::{PREFIX, Variables};
use super::keys::{self, SETTINGS, Setting};
use super::kind::{Kind, fold};

/// One value. Lists and maps give an entry for each member.
#[derive(Clone)]
pub struct Entry {
    pub setting: &'static Setting,
    /// The member's name, in a map.
    pub member: Option<String>,
    pub value: Value,
    /// `file:line:column`, or the variable that set it.
    pub source: String,
}

impl Entry {
    pub fn name(&self) -> String {
        let name = self.setting.name;
        self.member.as_ref().map_or_else(|| name.to_owned(), |member| format!("{name}.{member}"))
    }

    pub(super) fn text(&self) -> &str {
        self.value.as_str().unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    User,
    Project,
    /// The file that `-s` names: in the project's place, but the user's own choice.
    Chosen,
    Variables,
}

#[derive(Clone)]
pub(super) struct Layer {
    pub origin: Origin,
    pub document: Option<Arc<Document>>,
    pub entries: Vec<Entry>,
}

impl Layer {
    pub fn from_file(path: &Path, origin: Origin, warnings: &mut Vec<String>) -> Result<Option<Self>> {
        let Some(document) = Document::read_settings(path)? else { return Ok(None) };
        let mut entries = Vec::new();
        if is_foreign(&document) {
            let advice = if origin == Origin::User { format!("; {ELSEWHERE}") } else { String::new() };
            let file = path.display();
            warnings
                .push(format!("{file} belongs to another program called deepcode and is not used{advice}"));
        } else {
            check_provider_keys(&document)?;
            check_names(&document, warnings)?;
            for setting in SETTINGS {
                collect(&document, setting, &mut entries)?;
            }
        }
        Ok(Some(Self { origin, document: Some(Arc::new(document)), entries }))
    }

    /// Each `DEEPCODE_X` is the setting that `X` stands for, else the variable `X`.
    pub fn from_variables(variables: &Variables) -> Result<Self> {
        let mut entries = Vec::new();
        for (full_name, variable) in variables {
            // `DEEPCODE_HOME` is ours alone: as `HOME` it would move every command's home.
            let Some(name) = full_name.strip_prefix(PREFIX).filter(|name| !matches!(*name, "" | "HOME"))
            else {
                continue;
            };
            let (text, source) = (Value::from(variable.value.as_str()), variable.source.clone());
            let known = keys::of_variable(name);
            let Some(setting) = known.or_else(|| keys::find("env")) else { continue };
            entries.push(match known {
                None => Entry { setting, member: Some(name.to_owned()), value: text, source },
                Some(_) => {
                    let file = if source.starts_with('$') { String::new() } else { format!("{source}: ") };
                    let value =
                        setting.kind.check(&text).map_err(|why| anyhow!("{file}{full_name} {why}"))?;
                    Entry { setting, member: None, value, source }
                }
            });
        }
        Ok(Self { origin: Origin::Variables, document: None, entries })
    }

    pub fn find(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.setting.name == name)
    }
}

fn collect(document: &Document, setting: &'static Setting, entries: &mut Vec<Entry>) -> Result<()> {
    let mut add = |path: &[&str], member: Option<&str>, kind: Kind, value: &Value| -> Result<()> {
        let source = document.place(path);
        let value = kind.check(value).map_err(|why| anyhow!("{source}: {} {why}", path.join(".")))?;
        entries.push(Entry { setting, member: member.map(str::to_owned), value, source });
        Ok(())
    };
    let set = |path: &[&str]| {
        document.get(path).filter(|value| value.as_str().is_none_or(|s| !s.trim().is_empty()))
    };
    let own = setting.path();
    let path = match setting.variable {
        Some(variable) if set(&own).is_none() && ALSO_IN_ENV.contains(&variable) => vec!["env", variable],
        _ => own,
    };
    match (setting.kind, set(&path)) {
        (_, None) => {}
        (Kind::Map(kind), Some(Value::Object(members))) => {
            for (name, value) in members.iter().filter(|(_, value)| !value.is_null()) {
                let path = [setting.name, name];
                if name.is_empty() || name.contains(['=', '\0']) {
                    bail!("{}: {name:?} cannot be a name in {}", document.place(&path), setting.name);
                }
                let has_own_entry = SETTINGS.iter().any(|other| other.path() == path)
                    || setting.name == "env" && ALSO_IN_ENV.contains(&name.as_str());
                if !has_own_entry {
                    add(&path, Some(name), *kind, value)?;
                }
            }
        }
        (Kind::List, Some(Value::Array(items))) => {
            for (index, item) in items.iter().enumerate() {
                add(&[&path[..], &[index.to_string().as_str()]].concat(), None, Kind::Text, item)?;
            }
        }
        (Kind::List, Some(item @ Value::String(_))) => add(&path, None, Kind::Text, item)?,
        (kind, Some(value)) => add(&path, None, kind, value)?,
    }
    Ok(())
}

/// The settings that Deep Code also reads from the `env` block.
const ALSO_IN_ENV: &[&str] =
    &["MODEL", "THINKING_ENABLED", "REASONING_EFFORT", "TEMPERATURE", "MULTIMODAL", "DEBUG_LOG_ENABLED"];

/// Warns of unknown keys. Where ignoring one would drop a rule or send the key elsewhere, it is an error.
fn check_names(document: &Document, warnings: &mut Vec<String>) -> Result<()> {
    if document.get(&["permissions"]).is_some_and(|value| !value.is_object()) {
        bail!("{}: permissions must be an object", document.place(&["permissions"]));
    }
    for parent in [None, Some("permissions"), Some("env")] {
        let group = document.get(parent.as_slice()).and_then(Value::as_object);
        for name in group.into_iter().flat_map(|group| group.keys()) {
            if keys::names_under(parent).chain(keys::INERT.iter().copied()).any(|known| known == name)
                || keys::is_remark(name)
            {
                continue;
            }
            let path = [parent.as_slice(), &[name.as_str()]].concat();
            let meant = match parent {
                Some("env") => match keys::names_under(parent).find(|known| fold(known) == fold(name)) {
                    Some(known) if document.get(&["env", known]).is_none() => keys::nearest(known),
                    _ => continue,
                },
                _ => keys::nearest(name),
            };
            let problem = format!("{}: unknown setting \"{}\"", document.place(&path), path.join("."));
            match meant {
                Some(meant) if meant.starts_with("env.") && may_be_foreign(document) => bail!(
                    "{problem}; did you mean \"{meant}\"? If the file belongs to another program called \
                     deepcode, {ELSEWHERE}"
                ),
                Some(meant) if meant.starts_with("permissions") || meant.starts_with("env.") => {
                    bail!("{problem}; did you mean \"{meant}\"?")
                }
                _ if parent.is_some() => {
                    bail!("{problem}; use one of {}", Vec::from_iter(keys::names_under(parent)).join(", "))
                }
                Some(meant) => warnings.push(format!("{problem}; did you mean \"{meant}\"?")),
                None => warnings.push(problem),
            }
            if warnings.len() > 20 {
                bail!("{} has over 20 unknown keys; is it a settings file?", document.path.display());
            }
        }
    }
    Ok(())
}

/// Here a provider never holds its key.
fn check_provider_keys(document: &Document) -> Result<()> {
    match provider_with_key(document) {
        Some(name) => bail!(
            "{}: a provider has no apiKey; remove it and run `deepcode auth set {name}`. If the file belongs \
             to another program called deepcode, {ELSEWHERE}",
            document.place(&["providers", name, "apiKey"])
        ),
        None => Ok(()),
    }
}

fn provider_with_key(document: &Document) -> Option<&str> {
    let providers = document.get(&["providers"])?.as_object()?;
    providers.iter().find(|(_, provider)| provider.get("apiKey").is_some()).map(|(name, _)| name.as_str())
}

/// Another program is also called deepcode, and keeps settings of its own shape at the same paths.
/// It writes these keys whenever it saves.
pub(super) fn is_foreign(document: &Document) -> bool {
    const THEIRS: &[&str] = &["costWarnCNY", "costWarnUSD", "compactTokens", "maxToolResultChars"];
    THEIRS.iter().any(|name| document.get(&[name]).is_some())
}

/// Keys that are either that program's or a slip for ours.
pub(super) fn may_be_foreign(document: &Document) -> bool {
    let at_top = ["apiKey", "baseURL"].iter().any(|name| document.get(&[name]).is_some());
    is_foreign(document) || at_top || provider_with_key(document).is_some()
}

pub(super) const ELSEWHERE: &str = "set DEEPCODE_HOME to give this one a folder of its own";
