//! Reads users' own types of subagent from the folders of deepcode, dcode, Claude Code and plugins.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::definitions::{File, Source, Unused, crowding, listing};
use super::front_matter::{self, Fields, List};
use super::origin::Origin;
use super::{Note, agents, plugins};
use crate::protocol::error::{Context, Result};
use crate::protocol::{Mode, Text, text};
use crate::settings::{Settings, fold, with_slashes};
use crate::workspace::strings::one_line;

/// dcode keeps each subagent in a folder, in a file of this name.
const FILE: &str = "AGENTS.md";
const MAX_DESCRIPTION: usize = 500;
/// Those that must not be lost to a slip of the pen.
const KEYS: [&str; 9] = [
    "description",
    "model",
    "tools",
    "allowed-tools",
    "disallowedTools",
    "permissionMode",
    "isolation",
    "maxTurns",
    "hooks",
];

#[derive(Clone, Debug)]
pub struct Definition {
    /// With its plugin and folders, where they are part of it.
    pub name: String,
    pub bare_name: String,
    pub description: String,
    pub instructions: String,
    pub origin: Origin,
    pub path: PathBuf,
    pub model: Option<String>,
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub mode: Option<Mode>,
    pub in_worktree: bool,
    pub max_turns: Option<u32>,
    /// Loaded when it starts.
    pub skills: Vec<String>,
}

#[derive(Default)]
pub struct Definitions {
    pub all: Vec<Definition>,
    pub faults: Vec<Text>,
    pub unused: Unused,
    /// Folded.
    names: HashSet<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum PermissionMode {
    #[serde(alias = "manual")]
    Default,
    #[serde(alias = "accept")]
    AcceptEdits,
    Auto,
    DontAsk,
    #[serde(alias = "yolo")]
    BypassPermissions,
    Plan,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Isolation {
    Worktree,
    None,
}

impl Definitions {
    /// The first of a name wins: the project's, the named agent's, the user's, then plugins'.
    pub fn discover(settings: &Settings) -> Self {
        let mut found = Self::default();
        for source in sources(settings) {
            let (files, faults) = source.files(&settings.dirs);
            faults.into_iter().for_each(|(folder, error)| found.skip(&folder, error.into()));
            let own_folders = files.iter().filter(|file| is_folders_file(file));
            let own_folders: Vec<_> = own_folders.filter_map(|file| file.path.parent()).collect();
            for file in &files {
                if !is_folders_file(file) && own_folders.iter().any(|folder| file.path.starts_with(folder)) {
                    found.unused.add(format!("not a subagent, since its folder has an {FILE}"), &file.path);
                } else if let Err(error) = found.add(settings, &source, file) {
                    found.skip(&file.path, error);
                }
            }
        }
        found.faults.extend(found.note().and_then(|note| crowding(&note.text, text!("subagents", "子代理"))));
        found
    }

    /// Tells the main agent of them.
    pub fn note(&self) -> Option<Note> {
        let entries: Vec<_> = self.all.iter().map(|one| (&*one.name, &*one.description)).collect();
        let text = format!("More values for subagent_type:{}", listing(&entries, MAX_DESCRIPTION));
        (!entries.is_empty()).then(|| Note { key: "subagents".into(), text })
    }

    /// Those that `name` may mean: the one that has it in full, or else all that end with it.
    pub fn named(&self, name: &str) -> Vec<&Definition> {
        let name = fold(name);
        let in_full = self.all.iter().find(|one| fold(&one.name) == name);
        in_full.map_or_else(
            || self.all.iter().filter(|one| fold(&one.bare_name) == name).collect(),
            |one| vec![one],
        )
    }

    fn skip(&mut self, path: &Path, error: anyhow::Error) {
        self.faults.push(text!(
            "The subagent {} was skipped: {error:#}.",
            "已跳过子代理 {}：{error:#}。",
            path.display()
        ));
    }

    fn add(&mut self, settings: &Settings, source: &Source, file: &File) -> Result<()> {
        let File { path, folders, linked } = file;
        let (text, _) = source.read(settings, path, *linked)?;
        let (mut fields, body) = front_matter::parse(&text)?;
        let is_readme = path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("readme"));
        // Claude Code takes such a file for documentation, except in a plugin.
        if fields.is_empty() && (source.plugin.is_none() || is_readme) {
            self.unused.add("not a subagent, since it has no front matter", path);
            return Ok(());
        }
        let (stem, folders) = match folders.split_last().filter(|_| is_folders_file(file)) {
            Some((own, outer)) => (own.clone(), outer),
            None => (path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), &folders[..]),
        };
        let bare_name = fields.take("name")?.unwrap_or(stem);
        let in_full = source.qualified(folders, &bare_name);
        let mut one = describe(&mut fields, source, body, path)?;
        for name in ["CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA"] {
            let Some(folder) = source.variable(&settings.dirs, name) else { continue };
            let rules = one.tools.iter_mut().flatten().chain(&mut one.disallowed_tools);
            for text in rules.chain([&mut one.instructions]) {
                *text = text.replace(&format!("${{{name}}}"), &with_slashes(&folder));
            }
        }
        let ignored = fields.rest(&KEYS)?;
        // Folders become part of a name only in a plugin, or to tell two of one name apart.
        let names = source.plugin.is_none().then(|| bare_name.clone()).into_iter().chain([in_full]);
        match names.into_iter().find(|name| self.names.insert(fold(name))) {
            Some(name) => {
                self.unused.add_keys(&ignored, path);
                self.all.push(Definition { name, bare_name, ..one });
            }
            None => self.unused.add("hidden by another subagent of the same name", path),
        }
        Ok(())
    }
}

fn sources(settings: &Settings) -> Vec<Source> {
    let dirs = &settings.dirs;
    let project = [".deepcode/agents", ".deepagents/agents", ".claude/agents"];
    let mut sources: Vec<_> = project.iter().flat_map(|folder| Source::in_project(dirs, folder)).collect();
    let homes = agents::folders(settings).into_iter().chain([dirs.config.clone(), dirs.home.join(".claude")]);
    sources.extend(homes.map(|home| Source::new(Origin::User, home.join("agents"))));
    for plugin in plugins::enabled(settings) {
        sources.extend(Source::of_plugin(&plugin, &plugin.agents));
    }
    Source::distinct(sources)
}

fn is_folders_file(file: &File) -> bool {
    !file.folders.is_empty() && file.path.ends_with(FILE)
}

/// All but its names.
fn describe(fields: &mut Fields, source: &Source, body: &str, path: &Path) -> Result<Definition> {
    fields.refuse_guards()?;
    let first_line = || source.plugin.as_ref().and(front_matter::first_line(body));
    let description = fields.take("description")?.or_else(first_line);
    let tools = match fields.take::<List>("tools")? {
        None => fields.take("allowed-tools")?,
        tools => tools,
    };
    let mode = fields.take("permissionMode")?.map(|mode| match mode {
        PermissionMode::Default => Mode::Default,
        PermissionMode::AcceptEdits => Mode::Accept,
        PermissionMode::Auto => Mode::Auto,
        PermissionMode::DontAsk => Mode::DontAsk,
        PermissionMode::BypassPermissions => Mode::Yolo,
        PermissionMode::Plan => Mode::Plan,
    });
    Ok(Definition {
        name: String::new(),
        bare_name: String::new(),
        description: one_line(
            &description
                .context(text!("its front matter has no description", "其 front matter 没有 description"))?,
        ),
        instructions: body.to_owned(),
        origin: source.origin,
        path: path.to_owned(),
        model: fields.take("model")?,
        tools: tools.map(List::words),
        disallowed_tools: fields.take("disallowedTools")?.map(List::words).unwrap_or_default(),
        mode,
        in_worktree: matches!(fields.take("isolation")?, Some(Isolation::Worktree)),
        max_turns: fields.take("maxTurns")?,
        skills: fields.take("skills")?.map(List::words).unwrap_or_default(),
    })
}
