//! The restrictions and the hooks in Claude Code's settings.
//!
//! Restrictions only narrow, so those of every file hold until the user declines. Hooks run only once the
//! user accepts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::document::Document;
use super::keys::is_remark;
use super::{Dirs, RuleText, Trust, real, typed_path};
use crate::protocol::{Text, text};

/// The keys that are honoured, here or by the loader of MCP servers.
const READ: &str = "permissions.deny permissions.ask permissions.disableBypassPermissionsMode hooks disableAllHooks \
                    allowedHttpHookUrls httpHookAllowedEnvVars sandbox.filesystem.denyRead \
                    sandbox.filesystem.denyWrite sandbox.network.deniedDomains skillOverrides claudeMdExcludes \
                    autoMemoryEnabled enabledPlugins disabledMcpServers disabledMcpjsonServers deniedMcpServers \
                    allowedMcpServers";
/// Any other key under `permissions` or `sandbox` may be a restriction.
const WIDENING: &str = "permissions.allow permissions.additionalDirectories permissions.defaultMode";

/// Empty once the user has declined.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct ClaudeCode {
    /// The `claudeSettings` setting.
    pub answer: Option<bool>,
    pub deny: Vec<RuleText>,
    pub ask: Vec<RuleText>,
    pub starts_planning: bool,
    /// A file chooses a mode in which edits do not run unasked.
    pub starts_asking: bool,
    /// Where running everything unasked is forbidden.
    pub forbids_yolo: Option<String>,
    /// `skillOverrides` and `enabledPlugins`, by name. The last file to give a name decides.
    pub skills: BTreeMap<String, String>,
    pub plugins: BTreeMap<String, bool>,
    /// Patterns for the absolute paths of instruction files.
    pub excluded: Vec<String>,
    pub stops_memory: bool,
    /// Names the restrictions that cannot hold here.
    pub lost: Vec<Text>,
    /// The user's first.
    pub files: Vec<ClaudeFile>,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct ClaudeFile {
    pub path: PathBuf,
    pub from_project: bool,
    pub rules: usize,
    /// By event.
    pub hooks: Option<Value>,
    /// It, or the user's file, says where HTTP hooks may post or what they may send.
    pub limits_http: bool,
    /// The keys that have no effect here.
    pub unread: Vec<String>,
}

impl ClaudeCode {
    pub(super) fn read(dirs: &Dirs, answer: Option<bool>, warnings: &mut Vec<Text>) -> Result<Self> {
        let mut found = Self { answer, ..Self::default() };
        if answer == Some(false) {
            return Ok(found);
        }
        let folder = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty());
        let users =
            typed_path(&dirs.home, &dirs.home, folder.unwrap_or(".claude".into())).join("settings.json");
        let names = [".claude/settings.json", ".claude/settings.local.json"];
        let projects = names.into_iter().flat_map(|name| dirs.project_files(name));
        let projects =
            projects.filter(|file| real(file).ok().is_none_or(|file| Some(file) != real(&users).ok()));
        let mut hooks_are_off = false;
        for (path, from_project) in
            [(users.clone(), false)].into_iter().chain(projects.map(|file| (file, true)))
        {
            found.add(dirs, &path, from_project, &mut hooks_are_off).map_err(|error| {
                text!(
                    "{error:#}. This file of Claude Code's may hold deny rules: mend it, or run \
                     `deepcode config set claudeSettings false`",
                    "{error:#}。Claude Code 的这个文件可能含有拒绝规则：请修复它，或运行 `deepcode config set claudeSettings false`"
                )
            })?;
        }
        // No project switches off the user's own guards.
        for file in found.files.iter_mut().filter(|file| file.from_project && hooks_are_off) {
            file.hooks = None;
        }
        warnings.extend(found.until_answered());
        Ok(found)
    }

    fn add(&mut self, dirs: &Dirs, path: &Path, from_project: bool, hooks_are_off: &mut bool) -> Result<()> {
        let Some(document) = Document::read_settings(path)? else { return Ok(()) };
        let list = |key: &str, (open, close): (&str, &str)| {
            let key = Vec::from_iter(key.split('.'));
            let texts: Option<Vec<String>> = document.typed(&key)?;
            let rules = texts.into_iter().flatten().enumerate().map(|(index, text)| RuleText {
                text: format!("{open}{text}{close}"),
                source: document.place(&[&key[..], &[index.to_string().as_str()]].concat()),
            });
            anyhow::Ok(Vec::from_iter(rules))
        };
        let (mut deny, ask) = (list("permissions.deny", ("", ""))?, list("permissions.ask", ("", ""))?);
        let (mut unread, mut lost) = (Vec::new(), Vec::new());
        unread_keys(&document.root, "", &mut unread);
        for RuleText { text, source } in list("sandbox.filesystem.denyRead", ("", ""))? {
            // There `allowRead` opens the project again, but nothing outranks a deny rule of ours.
            match dirs.project.starts_with(typed_path(&dirs.home, &dirs.project, text.trim_end_matches('*')))
            {
                true => lost.push(format!("sandbox.filesystem.denyRead {text:?}")),
                false => deny.push(RuleText { text: format!("Read({text})"), source }),
            }
        }
        deny.extend(list("sandbox.filesystem.denyWrite", ("Edit(", ")"))?);
        deny.extend(list("sandbox.network.deniedDomains", ("Network(", ")"))?);

        match document.get(&["permissions", "defaultMode"]).and_then(Value::as_str) {
            Some("plan") => {
                self.starts_planning = true;
                unread.retain(|key| key != "permissions.defaultMode");
            }
            Some("default") => {
                self.starts_asking = true;
                unread.retain(|key| key != "permissions.defaultMode");
            }
            // It relies on the allow rules, which are not taken over.
            Some("dontAsk") => {
                self.starts_asking = true;
                lost.push("permissions.defaultMode".to_owned());
            }
            _ => {}
        }
        let bypass = ["permissions", "disableBypassPermissionsMode"];
        if document.get(&bypass).is_some_and(|value| *value != false) {
            self.forbids_yolo = Some(document.place(&bypass));
        }
        self.skills
            .extend(document.typed::<Option<BTreeMap<_, _>>>(&["skillOverrides"])?.unwrap_or_default());
        let plugins = document.get(&["enabledPlugins"]).and_then(Value::as_object).into_iter().flatten();
        self.plugins.extend(plugins.map(|(name, is_on)| (plugin_name(name), *is_on != false)));
        self.excluded.extend(document.typed::<Option<Vec<_>>>(&["claudeMdExcludes"])?.unwrap_or_default());
        self.stops_memory |= document.typed::<Option<bool>>(&["autoMemoryEnabled"])? == Some(false);

        let may_narrow = |key: &&String| {
            ["permissions.", "sandbox."].iter().any(|group| key.starts_with(group))
                && !WIDENING.split(' ').any(|known| known == *key)
                && document
                    .get(&Vec::from_iter(key.split('.')))
                    .is_some_and(|value| *value != false || key.ends_with("allowUnsandboxedCommands"))
        };
        lost.extend(unread.iter().filter(may_narrow).cloned());
        let (file, keys) = (path.display(), lost.join(", "));
        self.lost.extend((!lost.is_empty()).then(|| {
            text!(
                "this of Claude Code's {file} does not hold here: {keys}; see `/docs moving`",
                "Claude Code 的 {file} 中，以下各项在此不生效：{keys}；见 `/docs moving`"
            )
        }));

        *hooks_are_off = document.typed::<Option<bool>>(&["disableAllHooks"])?.unwrap_or(*hooks_are_off);
        let is_empty = |hooks: &Value| hooks.as_object().is_some_and(|events| events.is_empty());
        let hooks =
            document.get(&["hooks"]).filter(|hooks| !is_empty(hooks) && (from_project || !*hooks_are_off));
        let limits_http = self.files.iter().any(|file| file.limits_http)
            || ["allowedHttpHookUrls", "httpHookAllowedEnvVars"]
                .iter()
                .any(|key| document.get(&[key]).is_some());
        let (path, rules, hooks) = (path.to_owned(), deny.len() + ask.len(), hooks.cloned());
        self.files.push(ClaudeFile { path, from_project, rules, hooks, limits_http, unread });
        self.deny.extend(deny);
        self.ask.extend(ask);
        Ok(())
    }

    pub fn awaits_answer(&self) -> bool {
        let has_any = |file: &ClaudeFile| file.rules > 0 || file.hooks.is_some();
        self.answer.is_none() && (self.files.iter().any(has_any) || !self.lost.is_empty())
    }

    /// The warnings of each start until the user answers.
    fn until_answered(&self) -> impl Iterator<Item = Text> {
        let waiting = self.files.iter().filter(|file| file.hooks.is_some()).map(|file| {
            text!(
                "the hooks in {} are Claude Code's, and do not run here until you choose: \
                 `deepcode config set claudeSettings true`, or `false`",
                "{} 中的钩子属于 Claude Code，选择后才会运行：`deepcode config set claudeSettings true` 或 `false`",
                file.path.display()
            )
        });
        waiting.chain(self.lost.iter().cloned()).filter(|_| self.answer.is_none())
    }

    fn accepted_hooks(&self) -> impl Iterator<Item = (&ClaudeFile, &Value)> {
        let files = self.files.iter().filter(|_| self.answer == Some(true));
        files.filter_map(|file| Some((file, file.hooks.as_ref()?)))
    }

    pub(super) fn hooks_needing_trust(&self) -> impl Iterator<Item = (&Path, &Value)> {
        self.accepted_hooks().filter(|(file, _)| file.from_project).map(|(file, hooks)| (&*file.path, hooks))
    }

    pub fn hooks_in_force(&self, trust: Trust) -> impl Iterator<Item = (&ClaudeFile, &Value)> {
        self.accepted_hooks().filter(move |(file, _)| trust.hooks || !file.from_project)
    }
}

/// Claude Code writes `NAME@MARKETPLACE`.
pub(super) fn plugin_name(written: &str) -> String {
    written.split('@').next().unwrap_or_default().to_lowercase()
}

fn unread_keys(group: &Value, prefix: &str, unread: &mut Vec<String>) {
    for (name, value) in group.as_object().into_iter().flatten().filter(|(name, _)| !is_remark(name)) {
        let (key, inner) = (format!("{prefix}{name}"), format!("{prefix}{name}."));
        if READ.split(' ').any(|known| known.starts_with(&inner)) {
            unread_keys(value, &inner, unread);
        } else if !READ.split(' ').any(|known| known == key) {
            unread.push(key);
        }
    }
}
