//! Skills: instructions of which the model sees only a name and a description until it loads them.

mod bundled;
mod discover;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

pub use super::origin::Origin;
use super::text::clip;
use super::{Note, agents, front_matter};
use crate::settings::{Dirs, Settings, read_text};

const MAX_DESCRIPTION: usize = 1024;
/// Characters of description that all skills share, so that hundreds do not crowd out the work.
const LIST_BUDGET: usize = 40_000;
const MIN_DESCRIPTION: usize = 80;
const MAX_FILES_NAMED: usize = 40;

#[derive(Clone, Debug, Serialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    #[serde(rename = "source")]
    pub origin: Origin,
    /// Its `SKILL.md`, or the one file of a Claude Code command. A bundled one is written there on first use.
    #[serde(serialize_with = "crate::workspace::lossy_path")]
    pub path: PathBuf,
    /// False where `enabledSkills` turns it off.
    pub enabled: bool,
    /// Only the user may load it.
    pub manual: bool,
}

impl Skill {
    /// The description, short enough for a table.
    pub fn summary(&self) -> String {
        clip(&self.description, MIN_DESCRIPTION)
    }

    /// The folder that is all its own, which a command lacks.
    pub fn folder(&self) -> Option<&Path> {
        self.path.parent().filter(|_| discover::is_skill_file(&self.path))
    }
}

#[derive(Debug, Default)]
pub struct Skills {
    settings: Settings,
    skills: Vec<Skill>,
    readable: Vec<PathBuf>,
    warnings: Vec<String>,
}

impl Skills {
    /// The names and descriptions that the model chooses from.
    pub fn note(&self) -> Option<Note> {
        let offered: Vec<_> = self.skills.iter().filter(|skill| skill.enabled && !skill.manual).collect();
        let total: usize =
            offered.iter().map(|skill| skill.description.chars().count().min(MAX_DESCRIPTION)).sum();
        let share = LIST_BUDGET.checked_div(offered.len())?.clamp(MIN_DESCRIPTION, MAX_DESCRIPTION);
        let limit = if total > LIST_BUDGET { share } else { MAX_DESCRIPTION };
        let lines =
            offered.iter().map(|skill| format!("\n- {}: {}", skill.name, clip(&skill.description, limit)));
        Some(Note { key: "skills".to_owned(), text: format!("Skills:{}", lines.collect::<String>()) })
    }

    /// The name and description of each skill that the user can call.
    pub fn list(&self) -> Vec<(String, String)> {
        let enabled = self.skills.iter().filter(|skill| skill.enabled);
        enabled.map(|skill| (skill.name.clone(), skill.description.clone())).collect()
    }

    /// Every skill that no other hides, enabled or not.
    pub fn all(&self) -> &[Skill] {
        &self.skills
    }

    /// By name, as `/NAME` or `skill:NAME` too, in any letter case.
    pub fn find(&self, name: &str) -> Result<&Skill> {
        let name = name.trim().trim_start_matches('/');
        let wanted = identity(name.strip_prefix("skill:").unwrap_or(name));
        self.skills.iter().find(|skill| identity(&skill.name) == wanted).with_context(|| {
            let names = self.skills.iter().filter(|skill| skill.enabled).map(|skill| &skill.name);
            let scored = names.map(|name| (strsim::jaro_winkler(&identity(name), &wanted), name));
            let nearest = scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0));
            let hint = nearest.map(|(_, name)| format!("; did you mean {name}?")).unwrap_or_default();
            format!("there is no skill named {name}{hint}")
        })
    }

    /// The skill as the model is given it, read afresh.
    pub fn load(&self, name: &str, arguments: &str) -> Result<String> {
        let skill = self.find(name)?;
        if !skill.enabled {
            bail!("the skill {} is turned off by enabledSkills in the settings", skill.name);
        }
        let mut body = self.body(skill)?;
        let mut text = format!("<skill name=\"{}\">\n", skill.name);
        if let Some(folder) = skill.folder() {
            if skill.origin == Origin::Bundled {
                bundled::unpack(&self.settings.dirs, &skill.name)
                    .context("cannot unpack the skill's files")?;
            }
            body = body.replace("${CLAUDE_SKILL_DIR}", &folder.to_string_lossy());
            let files = files_in(folder);
            if !files.is_empty() {
                text += &format!("Its files, in {}: {}\n\n", folder.display(), files.join(", "));
            }
        }
        Ok(format!("{text}{}\n</skill>", with_arguments(&body, arguments.trim())))
    }

    /// The instructions, without their front matter.
    pub fn body(&self, skill: &Skill) -> Result<String> {
        let read = || -> Result<String> {
            let text = match skill.origin {
                Origin::Bundled => bundled::text(&skill.name).unwrap_or_default().to_owned(),
                origin => read_text(&origin.admit(&self.settings, &skill.path)?)?,
            };
            Ok(front_matter::parse::<serde::de::IgnoredAny>(&text)?.1.to_owned())
        };
        read().with_context(|| format!("cannot read the skill {}", skill.path.display()))
    }

    /// The folders outside the project that the model may read without asking.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.readable.clone()
    }

    /// One for each skill that could not be read.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }
}

/// Where `skills create` puts a new skill.
pub fn home_for_new(dirs: &Dirs, in_project: bool, agent: Option<&str>) -> Result<PathBuf> {
    let base = match agent {
        _ if in_project => dirs.project.join(".deepcode"),
        Some(agent) => {
            dirs.create_store()?;
            agents::own_folder(dirs, agents::checked(agent)?)
        }
        None => dirs.config.clone(),
    };
    Ok(base.join("skills"))
}

/// Writes a `SKILL.md` to fill in, and never over another.
pub fn create(home: &Path, name: &str) -> Result<PathBuf> {
    let path = home.join(agents::checked(name)?).join("SKILL.md");
    ensure!(!path.exists(), "{} exists already", path.display());
    let text = format!(
        "---\nname: {name}\ndescription: What it does, and when to use it.\n---\n\n\
         The steps to follow, in order, and how to check the result.\n"
    );
    std::fs::create_dir_all(home.join(name))
        .and_then(|()| std::fs::File::create_new(&path)?.write_all(text.as_bytes()))
        .with_context(|| format!("cannot create {}", path.display()))?;
    Ok(path)
}

/// Names that differ only in case, `_` or spaces are one name.
fn identity(name: &str) -> String {
    name.to_lowercase().replace(['_', ' '], "-")
}

fn files_in(folder: &Path) -> Vec<String> {
    let walk = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .hidden(true)
        .max_depth(Some(3))
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != "node_modules" && entry.file_name() != "__pycache__")
        .build();
    let files =
        walk.flatten().filter(|entry| entry.path().is_file() && !discover::is_skill_file(entry.path()));
    let names = files.filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.display().to_string()));
    names.take(MAX_FILES_NAMED).collect()
}

/// Fills in `$ARGUMENTS` and `$ARGUMENTS[N]`; a skill with neither gets its arguments at the end.
fn with_arguments(body: &str, arguments: &str) -> String {
    let mut pieces = body.split("$ARGUMENTS");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    if text.len() == body.len() && !arguments.is_empty() {
        return format!("{body}\n\nThe user's request: {arguments}");
    }
    let words =
        shlex::split(arguments).unwrap_or_else(|| arguments.split_whitespace().map(Into::into).collect());
    for piece in pieces {
        let indexed = piece.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        match indexed.and_then(|(index, rest)| Some((index.parse::<usize>().ok()?, rest))) {
            Some((index, rest)) => text.extend([words.get(index).map_or("", String::as_str), rest]),
            None => text.extend([arguments, piece]),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::with_arguments;

    #[test]
    fn arguments_are_filled_in_once() {
        assert_eq!(with_arguments("Fix $ARGUMENTS.", "$ARGUMENTS[0] it's"), "Fix $ARGUMENTS[0] it's.");
        assert_eq!(with_arguments("$ARGUMENTS[1]<$ARGUMENTS[0]$ARGUMENTS[7]", "a 'b c'"), "b c<a");
        assert_eq!(with_arguments("awk $1", "x"), "awk $1\n\nThe user's request: x");
        assert_eq!(with_arguments("Plain", ""), "Plain");
    }
}
