//! Finds skills in the folders of Deep Code, dcode and Claude Code. The first of a name wins.

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{Skill, Skills, bundled, identity};
use crate::extensions::origin::{Origin, is_document};
use crate::extensions::text::{clip, one_line, with_tilde};
use crate::extensions::{agents, front_matter};
use crate::settings::{Settings, is_absent, read_text, typed};

const FILE: &str = "SKILL.md";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Header {
    name: Option<String>,
    description: Option<String>,
    disable_model_invocation: Option<bool>,
    /// Other programs keep anything here.
    #[serde(default)]
    metadata: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Metadata {
    allow_implicit_invocation: Option<bool>,
}

impl Skills {
    pub fn discover(settings: &Settings) -> Skills {
        let dirs = &settings.dirs;
        let mut skills = Skills { settings: settings.clone(), ..Skills::default() };
        for (origin, root) in roots(settings) {
            skills.search(origin, &root);
        }
        let root = bundled::root(dirs);
        for name in bundled::names() {
            let text = bundled::text(name).unwrap_or_default();
            skills.skills.extend(describe(Origin::Bundled, root.join(name).join(FILE), text));
        }
        skills.readable.push(root);

        let mut seen = HashSet::new();
        skills.skills.retain(|skill| seen.insert(identity(&skill.name)));
        let off = settings.enabled_skills.iter().filter(|(_, enabled)| !**enabled);
        let off: HashSet<_> = off.map(|(name, _)| identity(name)).collect();
        for skill in &mut skills.skills {
            skill.enabled = !off.contains(&identity(&skill.name));
        }
        skills
    }

    fn search(&mut self, origin: Origin, root: &Path) {
        let mut entries: Vec<DirEntry> = match fs::read_dir(root) {
            Ok(entries) => entries.flatten().collect(),
            Err(error) if is_absent(&error) => return,
            Err(error) => return self.warn(root, &error.into()),
        };
        entries.sort_by_cached_key(DirEntry::file_name);
        let real_root = root.canonicalize().unwrap_or_default();
        if origin == Origin::User {
            self.readable.push(real_root.clone());
        }
        for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let found = if root.ends_with("commands") { command_file(entry) } else { skill_file(entry) };
            let Some((path, linked)) = found else { continue };
            // Resolving every path would double the time that hundreds of skills take.
            let real = if linked || (origin == Origin::Project && real_root != root) {
                origin.admit(&self.settings, &path)
            } else {
                Ok(path.clone())
            };
            let read = real.and_then(|real| Ok((read_text(&real)?, real))).map_err(anyhow::Error::from);
            match read.and_then(|(text, real)| Ok((describe(origin, path.clone(), &text)?, real))) {
                Ok((skill, real)) => {
                    if linked && origin == Origin::User && is_skill_file(&real) {
                        self.readable.extend(real.parent().map(Path::to_owned));
                    }
                    self.skills.push(skill);
                }
                Err(error) => self.warn(&path, &error),
            }
        }
    }

    fn warn(&mut self, path: &Path, error: &anyhow::Error) {
        self.warnings
            .push(format!("the skill {} is left out: {error:#}", with_tilde(&self.settings.dirs, path)));
    }
}

fn roots(settings: &Settings) -> Vec<(Origin, PathBuf)> {
    let dirs = &settings.dirs;
    let project = |folder: &str| [&dirs.cwd, &dirs.project].map(|base| (Origin::Project, base.join(folder)));
    let user = |base: &Path, folder: &str| [(Origin::User, base.join(folder))];
    let mut roots = Vec::new();
    roots.extend(project(".deepcode/skills"));
    roots.extend(project(".agents/skills"));
    roots.extend(user(&dirs.config, "skills"));
    roots.extend(user(&dirs.home, ".agents/skills"));
    roots.extend(project(".deepagents/skills"));
    roots.extend(agents::folders(settings).iter().flat_map(|folder| user(folder, "skills")));
    for folder in [".claude/skills", ".claude/commands"] {
        roots.extend(project(folder));
        roots.extend(user(&dirs.home, folder));
    }
    // Run from the home folder, the project's folders are the user's own.
    let users: Vec<_> =
        roots.iter().filter(|root| root.0 == Origin::User).map(|root| root.1.clone()).collect();
    let mut seen = HashSet::new();
    roots.retain(|(origin, root)| {
        (*origin == Origin::User || !users.contains(root)) && seen.insert(root.clone())
    });
    roots
}

pub fn is_skill_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(FILE))
}

fn is_link(entry: &DirEntry) -> bool {
    !entry.file_type().is_ok_and(|kind| !kind.is_symlink())
}

/// A folder's `SKILL.md` in any letter case, and whether a link leads to it.
fn skill_file(folder: &DirEntry) -> Option<(PathBuf, bool)> {
    let usual = folder.path().join(FILE);
    if let Ok(metadata) = usual.symlink_metadata() {
        return Some((usual, is_link(folder) || metadata.is_symlink()));
    }
    let file = fs::read_dir(folder.path()).ok()?.flatten().find(|file| is_skill_file(&file.path()))?;
    Some((file.path(), is_link(folder) || is_link(&file)))
}

fn command_file(file: &DirEntry) -> Option<(PathBuf, bool)> {
    let path = file.path();
    (is_document(Path::new(&file.file_name())) && !is_skill_file(&path)).then(|| (path, is_link(file)))
}

fn describe(origin: Origin, path: PathBuf, text: &str) -> Result<Skill> {
    let (header, body) = front_matter::parse::<Header>(text)?;
    let command = !is_skill_file(&path);
    let place = if command { path.file_stem() } else { path.parent().and_then(Path::file_name) };
    let name = header.name.filter(|name| !name.trim().is_empty());
    let name = name.unwrap_or_else(|| place.unwrap_or_default().to_string_lossy().replace('_', "-"));
    let first_line = || body.lines().next().unwrap_or_default().trim_start_matches('#').to_owned();
    let description = one_line(&header.description.unwrap_or_else(first_line));
    ensure!(!description.is_empty() || !body.is_empty(), "it is empty");
    let metadata: Metadata =
        if header.metadata.is_object() { typed(&header.metadata)? } else { Metadata::default() };
    let manual = command
        || header.disable_model_invocation == Some(true)
        || metadata.allow_implicit_invocation == Some(false);
    let name = clip(&one_line(&name).replace(' ', "-"), 128);
    Ok(Skill { name, description, origin, path, enabled: true, manual })
}
