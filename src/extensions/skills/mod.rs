//! Skills: instructions of which the model sees only a name and a description until it loads them.

mod bundled;
mod discover;
mod header;
mod template;

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use self::template::Piece;
use self::template::Template;
use super::definitions::{Source, Unused, listing, nearest};
pub use super::origin::Origin;
use super::path_filter::PathFilter;
use super::{Note, agents, front_matter};
use crate::protocol::error::{Context, Result, bail, ensure};
use crate::protocol::{Text, text};
use crate::settings::{Dirs, Settings, with_slashes};
use crate::workspace::strings::clip;

const MAX_DESCRIPTION: usize = 1024;
const MAX_FILES_NAMED: usize = 80;

#[derive(Clone, Debug, Serialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    #[serde(rename = "source")]
    pub origin: Origin,
    /// Its `SKILL.md`, or the one file of a Claude Code command. A bundled one is written there on first use.
    #[serde(serialize_with = "crate::protocol::lossy_path")]
    pub path: PathBuf,
    /// False where `enabledSkills` turns it off.
    pub enabled: bool,
    /// Only the user may load it.
    pub manual: bool,
    /// False where only the model may load it.
    pub user_invocable: bool,
    pub argument_hint: Option<String>,
    /// Forbidden from when it loads until the user's next turn.
    pub disallowed_tools: Vec<String>,
    /// The type of subagent that carries it out, if one does.
    pub subagent: Option<String>,
    /// Shorter or other names, each of which holds unless another skill has it too.
    #[serde(skip)]
    aliases: Vec<String>,
    #[serde(skip)]
    argument_names: Vec<String>,
    /// The model hears of it only once it works on such a file.
    #[serde(skip)]
    paths: Option<PathFilter>,
    #[serde(skip)]
    found_in: Source,
    /// The keys of its front matter that have no effect.
    #[serde(skip)]
    ignored: Vec<String>,
}

impl Skill {
    /// The description, short enough for a table.
    pub fn summary(&self) -> String {
        clip(&self.description, 80)
    }

    /// Its name, and the others that it answers to.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter().chain(&self.aliases)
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
    warnings: Vec<Text>,
    unused: Unused,
}

impl Skills {
    /// The names and descriptions that the model chooses from.
    pub fn note(&self) -> Option<Note> {
        let offered = self.for_model().filter(|skill| skill.paths.is_none());
        let entries: Vec<_> = offered.map(|skill| (&*skill.name, &*skill.description)).collect();
        let text = format!("Skills:{}", listing(&entries, MAX_DESCRIPTION));
        (!entries.is_empty()).then(|| Note { key: "skills".to_owned(), text })
    }

    /// Introduces each skill whose `paths` cover a file that the model has worked on.
    pub fn notes_for(&self, touched: &Path) -> Vec<Note> {
        let project = &self.settings.dirs.project;
        let covers = |skill: &&Skill| skill.paths.as_ref().is_some_and(|it| it.matches(project, touched));
        let note = |Skill { name, description, .. }: &Skill| Note {
            key: format!("skills:{name}"),
            text: format!("A skill for these files:{}", listing(&[(name, description)], MAX_DESCRIPTION)),
        };
        self.for_model().filter(covers).map(note).collect()
    }

    fn for_model(&self) -> impl Iterator<Item = &Skill> {
        self.skills.iter().filter(|skill| skill.enabled && !skill.manual)
    }

    /// The name and description of each skill that the user can call.
    pub fn list(&self) -> Vec<(String, String)> {
        let entry = |Skill { name, description, argument_hint, .. }: &Skill| match argument_hint {
            Some(hint) => (name.clone(), format!("{hint}  {description}")),
            None => (name.clone(), description.clone()),
        };
        self.skills.iter().filter(|skill| skill.enabled && skill.user_invocable).map(entry).collect()
    }

    /// Every skill that no other hides, enabled or not.
    pub fn all(&self) -> &[Skill] {
        &self.skills
    }

    /// Those that `name` may mean: the one that has it in full, or else all that have it as an alias.
    /// It may be written as `/NAME` or `skill:NAME` too, in any letter case.
    pub fn named(&self, name: &str) -> Vec<&Skill> {
        let name = identity(name.trim().trim_start_matches('/'));
        let names = [&*name, name.strip_prefix("skill:").unwrap_or(&name)];
        let is_meant = |name: &String| names.contains(&&*identity(name));
        match self.skills.iter().find(|skill| is_meant(&skill.name)) {
            Some(skill) => vec![skill],
            None => self.skills.iter().filter(|skill| skill.aliases.iter().any(is_meant)).collect(),
        }
    }

    pub fn find(&self, name: &str) -> Result<&Skill> {
        match self.named(name)[..] {
            [skill] => Ok(skill),
            [] => {
                let names = self.skills.iter().filter(|skill| skill.enabled).map(|skill| &skill.name);
                let name = name.trim().trim_start_matches('/').trim_start_matches("skill:");
                let hint = nearest(name, names)
                    .map(|name| text!("; did you mean {name}?", "；是否想用 {name}？"))
                    .unwrap_or_default();
                bail!("there is no skill named {name}{hint}", "没有名为 {name} 的技能{hint}")
            }
            ref several => {
                let names: Vec<_> = several.iter().map(|skill| &*skill.name).collect();
                bail!(
                    "several skills are called {name}; use one of {}",
                    "有多个技能叫 {name}；请从 {} 中选择",
                    names.join(", ")
                )
            }
        }
    }

    /// The skill, if the user may start it.
    pub fn find_for_user(&self, name: &str) -> Result<&Skill> {
        let skill = self.find_enabled(name)?;
        ensure!(
            skill.user_invocable,
            "only the model can load {}, whose file says user-invocable: false",
            "只有模型能加载 {}，其文件写着 user-invocable: false",
            skill.name
        );
        Ok(skill)
    }

    /// The skill, if the model may load it.
    pub fn find_for_model(&self, name: &str) -> Result<&Skill> {
        let skill = self.find_enabled(name)?;
        ensure!(
            !skill.manual,
            "only the user can start this skill; suggest /{} if it would help",
            "只有用户能启动此技能；如有帮助，可建议使用 /{}",
            skill.name
        );
        Ok(skill)
    }

    fn find_enabled(&self, name: &str) -> Result<&Skill> {
        let skill = self.find(name)?;
        ensure!(
            skill.enabled,
            "the skill {} is turned off by enabledSkills in the settings, or by Claude Code's skillOverrides",
            "技能 {} 已被设置中的 enabledSkills 或 Claude Code 的 skillOverrides 关闭",
            skill.name
        );
        Ok(skill)
    }

    /// The skill as the model is given it, read afresh, but with its commands still to be run.
    pub fn load(&self, skill: &Skill, arguments: &str, variables: &[(&str, String)]) -> Result<Vec<Piece>> {
        let (dirs, body) = (&self.settings.dirs, self.body(skill)?);
        let mut opening = format!("<skill name=\"{}\">\n", skill.name);
        if let Some(folder) = skill.folder() {
            if skill.origin == Origin::Bundled {
                bundled::unpack(dirs, &skill.name)
                    .context(text!("cannot unpack the skill's files", "无法解压技能的文件"))?;
            }
            let files = files_in(folder);
            if !files.is_empty() {
                opening += &format!("Its files, in {}: {}\n\n", folder.display(), files.join(", "));
            }
        }
        let variable = |name: &str| {
            let folder = match name {
                "CLAUDE_SKILL_DIR" => skill.path.parent().map(Path::to_owned),
                _ => skill.found_in.variable(dirs, name),
            };
            let given = variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone());
            given.or_else(|| Some(with_slashes(&folder?)))
        };
        let is_command = skill.folder().is_none();
        let template =
            Template { body: &body, names: &skill.argument_names, is_command, variable: &variable };
        let mut pieces = vec![Piece::Text(opening)];
        pieces.extend(template.fill(arguments.trim()));
        pieces.push(Piece::Text("\n</skill>".to_owned()));
        Ok(pieces)
    }

    /// The instructions, without their front matter.
    pub fn body(&self, skill: &Skill) -> Result<String> {
        let read = || -> Result<String> {
            let text = match skill.origin {
                Origin::Bundled => bundled::text(&skill.name).unwrap_or_default().to_owned(),
                _ => skill.found_in.read(&self.settings, &skill.path, true)?.0,
            };
            Ok(front_matter::parse(&text)?.1.to_owned())
        };
        read().with_context(|| text!("cannot read the skill {}", "无法读取技能 {}", skill.path.display()))
    }

    pub fn unused(&self) -> Unused {
        self.unused.clone()
    }

    /// The folders outside the project that the model may read without asking.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.readable.clone()
    }

    /// One for each skill that could not be read, and one if their list is long.
    pub fn warnings(&self) -> Vec<Text> {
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
    ensure!(!path.exists(), "{} exists already", "{} 已存在", path.display());
    let text = format!(
        "---\nname: {name}\ndescription: What it does, and when to use it.\n---\n\n\
         The steps to follow, in order, and how to check the result.\n"
    );
    std::fs::create_dir_all(home.join(name))
        .and_then(|()| std::fs::File::create_new(&path)?.write_all(text.as_bytes()))
        .with_context(|| text!("cannot create {}", "无法创建 {}", path.display()))?;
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
