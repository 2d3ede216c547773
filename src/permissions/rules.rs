//! The rules in force: the settings' lists, the flags and the mode.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::decide::list_name;
use super::disk::{Disk, Local, Remembering};
use super::loss::Uncopied;
use super::places::Places;
use super::rule::{Rule, Target};
use super::{Action, judge};
use crate::protocol::error::{Result, bail, ensure};
use crate::protocol::{Mode, Text, Verdict, text};
use crate::settings::{DefaultMode, RuleText, Settings};

const RECOMMENDED: &str = "ls dir cat head tail grep wc strings cut tr diff md5sum sha256sum pwd which uname \
                           hostname whoami id groups uptime nproc lscpu lsmem ps";
/// dcode's names for its file tools, and ours. Deleting goes through `bash`.
const FILE_TOOLS: [(&str, &[&str]); 8] = [
    ("ls", &["glob"]),
    ("read_file", &["read", "read_image"]),
    ("write_file", &["write"]),
    ("edit_file", &["edit"]),
    ("delete", &[]),
    ("glob", &["glob"]),
    ("grep", &["grep"]),
    ("execute", &["bash"]),
];

#[derive(Clone, Debug)]
pub struct Rules {
    pub mode: Mode,
    /// The project, or a private copy of it, with symlinks resolved.
    pub root: PathBuf,
    /// For an attempt: the user's own project.
    pub racing: Option<PathBuf>,
    /// Something can confine commands here.
    pub sandbox: bool,
    /// What git would start here that nothing confines and the user has not trusted.
    pub git_programs: Vec<String>,
    /// Edits in the workspace run although the mode would ask.
    pub edits_allowed: bool,
    /// Only commands that a rule allows run.
    pub no_shell: bool,
    /// Spilled output, pictures and skills.
    pub readable: Vec<PathBuf>,
    /// Folders of memory files.
    pub writable: Vec<PathBuf>,
    /// Looks at the disk for us, to tell what a deletion would lose.
    pub uncopied: Uncopied,
    pub git: super::GitQueries,
    pub(super) disk: Arc<dyn Disk>,
    pub(super) places: Arc<Places>,
    pub(super) listings: Arc<super::wildcards::Listings>,
    pub(super) allow: Arc<Vec<Rule>>,
    pub(super) ask: Arc<Vec<Rule>>,
    pub(super) deny: Arc<Vec<Rule>>,
    /// What `--allow-fs-tools` left out.
    pub(super) withheld: Vec<&'static str>,
    /// Deep Code's `askAll`: even reads ask unless they are allowed.
    pub(super) ask_all: bool,
    /// The settings, not `-y`, chose to run everything, so their `ask` list is meant to hold beside it.
    pub(super) yolo_asks: bool,
    /// A rule on files also covers a search of a folder that may hold them. A real deny rule need not,
    /// since the search skips those files.
    pub(super) searches_count: bool,
}

/// The mode that the settings choose, if they do.
pub fn starting_mode(settings: &Settings) -> Option<Mode> {
    let deep_codes = settings.permissions.default_mode.map(|default| match default {
        DefaultMode::AskAll => Mode::Default,
        DefaultMode::AllowAll => Mode::Yolo,
    });
    settings.permissions.mode.or(deep_codes).or(settings.claude_code.starts_planning.then_some(Mode::Plan))
}

impl Rules {
    pub fn new(settings: &Settings, mode: Mode) -> Result<Self> {
        let parse = |own: &[RuleText], adopted: &[RuleText]| {
            let own = own.iter().map(|rule| Rule::parse(&rule.text, &rule.source));
            own.chain(adopted.iter().filter_map(adopt).map(Ok)).collect::<Result<_>>().map(Arc::new)
        };
        let (permissions, claude_code) = (&settings.permissions, &settings.claude_code);
        if let (Mode::Yolo, Some(place)) = (mode, &claude_code.forbids_yolo) {
            bail!(
                "{place}: disableBypassPermissionsMode forbids running everything unasked; use --mode accept, \
                 or run `deepcode config set claudeSettings false`",
                "{place}：disableBypassPermissionsMode 禁止不经询问运行一切；请用 --mode accept，或运行 `deepcode config set claudeSettings false`"
            );
        }
        Ok(Self {
            mode,
            root: settings.dirs.project.clone(),
            racing: None,
            sandbox: false,
            git_programs: Vec::new(),
            edits_allowed: false,
            no_shell: false,
            readable: Vec::new(),
            writable: Vec::new(),
            uncopied: |_, _| Vec::new(),
            git: super::GitQueries::default(),
            disk: Arc::new(Local),
            places: Arc::new(Places::new(settings)),
            listings: Arc::default(),
            allow: parse(&permissions.allow, &[])?,
            ask: parse(&permissions.ask, &claude_code.ask)?,
            deny: parse(&permissions.deny, &claude_code.deny)?,
            withheld: Vec::new(),
            ask_all: permissions.default_mode == Some(DefaultMode::AskAll),
            yolo_asks: starting_mode(settings) == Some(Mode::Yolo),
            searches_count: false,
        })
    }

    /// Claude Code's rules that hold in a wider form.
    pub fn widened(settings: &Settings) -> Vec<Text> {
        let wider = |(rule, error)| {
            Some(text!(
                "{error} in deepcode, so {} holds in its place",
                "在 deepcode 中，{error}，因此改用 {}",
                adopt(rule)?.text
            ))
        };
        unreadable(settings).filter_map(wider).collect()
    }

    /// Claude Code's rules that cannot hold in any form.
    pub fn lost(settings: &Settings) -> Vec<Text> {
        let lost = unreadable(settings).filter(|(rule, _)| adopt(rule).is_none());
        lost.map(|(_, error)| text!("{error:#}; it has no effect", "{error:#}；它不起作用")).collect()
    }

    pub fn denies_anything(&self) -> bool {
        !self.deny.is_empty()
    }

    pub fn check(rule: &str) -> Result<()> {
        Rule::parse(rule, "").map(drop)
    }

    /// Whether `rule` would stop this call as a deny rule, for which doubt counts as yes, or fits a command as
    /// it is written, with its redirections.
    pub fn could_match(&self, rule: &str, tool: &str, action: &Action) -> Result<bool> {
        let deny = Arc::new(vec![Rule::parse(rule, "")?]);
        let rules = Self { deny, searches_count: true, ..self.without_rules() };
        let fits_as_written =
            match (action, rules.deny.first().map(|rule| &rule.target), rule.split_once('(')) {
                (Action::Shell { command, .. }, Some(Target::Command(_)), Some((_, pattern))) => {
                    let pattern = pattern.trim_end().strip_suffix(')').unwrap_or(pattern);
                    let texts = command.split(['\n', ';', '&', '|']);
                    texts.chain([&**command]).any(|text| super::rule::wildcard(pattern, text.trim()))
                }
                _ => false,
            };
        Ok(fits_as_written || judge(tool, action, &rules).verdict == Verdict::Deny)
    }

    /// Whether `rule` would pass this call, or a part of the command, as an allow rule.
    pub fn surely_matches(&self, rule: &str, tool: &str, action: &Action) -> bool {
        let allow = Arc::new(Vec::from_iter(Rule::parse(rule, "")));
        let rules = Self { allow, mode: Mode::Default, ask_all: true, ..self.without_rules() };
        judge(tool, action, &rules).parts.iter().any(|part| part.decided_by.starts_with("allow rule"))
    }

    fn without_rules(&self) -> Self {
        let (allow, ask, deny, withheld, sandbox, no_shell, edits_allowed) = Default::default();
        Self {
            mode: Mode::Yolo,
            allow,
            ask,
            deny,
            withheld,
            sandbox,
            no_shell,
            edits_allowed,
            ..self.clone()
        }
    }

    /// Commands now also find programs in the folders of this `PATH`.
    pub fn add_search_path(&mut self, path: &str) {
        Arc::make_mut(&mut self.places).programs.extend(std::env::split_paths(path));
    }

    /// `real` has its links resolved.
    pub fn add_folder(&mut self, real: PathBuf) {
        Arc::make_mut(&mut self.places).added.push(real);
    }

    /// The workspace's folders beside the project.
    pub fn added_folders(&self) -> &[PathBuf] {
        &self.places.added
    }

    /// Judges from now on by another machine's `disk`. Nothing confines a command there.
    pub fn move_to(&mut self, settings: &Settings, disk: Arc<dyn Disk>, root: &Path, home: &Path) {
        self.places = Arc::new(Places::remote(settings, &*disk, root, home));
        (self.disk, self.root, self.sandbox) = (disk, root.to_owned(), false);
        // Undo knows only this machine, and the user is told that it covers nothing there.
        self.uncopied = |_, _| Vec::new();
    }

    pub(super) fn disk(&self) -> &(dyn Disk + 'static) {
        &*self.disk
    }

    pub(super) fn for_one_judgement(&self) -> Self {
        let disk =
            if cfg!(windows) { Arc::new(super::shares::KnownShares::new(self)) } else { self.disk.clone() };
        Self { disk: Arc::new(Remembering::new(disk)), ..self.clone() }
    }

    pub fn allow(&mut self, rule: &str) -> Result<()> {
        self.allow_from(rule, "this conversation")
    }

    /// `-S`: commands separated by commas, `recommended`, or `all`.
    pub fn allow_shell_list(&mut self, list: &str) -> Result<()> {
        let entries = entries(list);
        ensure!(
            !entries.is_empty(),
            "--shell-allow-list is empty; give commands, `recommended` or `all`",
            "--shell-allow-list 是空的；请给出命令、`recommended` 或 `all`"
        );
        for entry in &entries {
            let commands = match &*entry.to_lowercase() {
                "all" if entries.len() == 1 => return self.allow_from("Bash", "--shell-allow-list"),
                "all" => bail!(
                    "--shell-allow-list: `all` allows every command, so it must stand alone",
                    "--shell-allow-list：`all` 允许所有命令，只能单独使用"
                ),
                "recommended" => RECOMMENDED.split(' ').collect(),
                _ => vec![*entry],
            };
            for command in commands {
                self.allow_from(&format!("Bash({command}:*)"), "--shell-allow-list")?;
            }
        }
        Ok(())
    }

    /// `--allow-fs-tools`: the file tools that may be used, by dcode's names or ours.
    pub fn limit_file_tools(&mut self, list: &str) -> Result<()> {
        let every = || FILE_TOOLS.iter().flat_map(|(_, ours)| ours.iter().copied());
        let mut kept = Vec::new();
        for entry in entries(&list.to_lowercase()) {
            let theirs = FILE_TOOLS.iter().find(|(name, _)| *name == entry);
            match theirs.or_else(|| FILE_TOOLS.iter().find(|(_, ours)| ours.contains(&entry))) {
                Some((_, ours)) => kept.extend(*ours),
                None if entry == "all" => kept.extend(every()),
                None => {
                    let names = FILE_TOOLS.map(|(name, _)| name).join(", ");
                    bail!(
                        "--allow-fs-tools: there is no tool `{entry}`; choose from {names}",
                        "--allow-fs-tools：没有工具 `{entry}`；请从 {names} 中选择"
                    )
                }
            }
        }
        self.withheld = every().filter(|tool| !kept.contains(tool)).collect();
        self.withheld.dedup();
        Ok(())
    }

    /// Whether a search may show this file's content. Called for every file, so it does not resolve links.
    pub fn may_search(&self, real: &Path) -> bool {
        let covers = |rule: &Rule| matches!(&rule.target, Target::Read(Some(pattern)) if pattern.matches(real, self, true));
        !self.deny.iter().chain(self.ask.iter()).any(covers)
            && (self.places.is_ordinary(real) || !real.starts_with(&self.places.private))
            && (!self.is_secret(real, false)
                || self.allow.iter().any(|rule| self.names_guarded(rule, real, false)))
    }

    /// The mode and the rules, for `/permissions`.
    pub fn describe(&self) -> Text {
        let sandboxed = if self.sandbox {
            text!("and sandboxed commands run", "和沙箱内的命令直接运行")
        } else {
            text!("run (no sandbox here)", "直接运行（这里没有沙箱）")
        };
        let meaning = match self.mode {
            Mode::Default if self.ask_all => text!("whatever no rule allows asks", "规则未允许的一律询问"),
            Mode::Default => {
                text!("reads in the workspace run; the rest asks", "工作区内的读取直接运行，其余询问")
            }
            Mode::Plan => text!(
                "reads run; the rest is refused until a plan is approved",
                "读取直接运行，其余在计划批准前一律拒绝"
            ),
            Mode::Accept => {
                text!("reads, edits {sandboxed}; the rest asks", "读取、编辑{sandboxed}，其余询问")
            }
            Mode::Auto => text!(
                "reads, edits {sandboxed}; a model judges the rest",
                "读取、编辑{sandboxed}，其余由模型判断"
            ),
            Mode::DontAsk => text!("reads run; the rest is refused", "读取直接运行，其余拒绝"),
            Mode::Yolo => text!("everything runs that no rule denies", "规则未拒绝的一律运行"),
        };
        let mut lines = vec![text!("Mode {}: {meaning}.\n", "{} 模式：{meaning}。\n", self.mode.label())];
        lines.extend(self.workspaces().map(|it| text!("Workspace: {}\n", "工作区：{}\n", it.display())));
        for (list, rules) in
            [(Verdict::Deny, &self.deny), (Verdict::Ask, &self.ask), (Verdict::Allow, &self.allow)]
        {
            let line = |Rule { text, source, .. }: &Rule| {
                text!("{:5}  {text}  ({source})\n", "{}  {text}  （{source}）\n", list_name(list))
            };
            lines.extend(rules.iter().map(line));
        }
        if !self.withheld.is_empty() {
            let tools = self.withheld.join(", ");
            lines.push(text!(
                "Left out by --allow-fs-tools: {tools}\n",
                "已被 --allow-fs-tools 排除：{tools}\n"
            ));
        }
        Text::join(&lines, "")
    }

    /// An allow rule reaches a secret or protected file only if it spells one out: `Read(.env)`, not `Read(**)`.
    pub(super) fn names_guarded(&self, rule: &Rule, real: &Path, changing: bool) -> bool {
        let ((Target::Read(Some(pattern)), false) | (Target::Edit(Some(pattern)), true)) =
            (&rule.target, changing)
        else {
            return false;
        };
        let spelt = |base: &Path| {
            let path =
                crate::settings::path_from(&self.root, base.join(pattern.text.trim_end_matches(['*', '.'])));
            self.is_secret(&path, changing) || (changing && self.is_protected(&path))
        };
        pattern.matches(real, self, false) && pattern.bases(self).into_iter().any(spelt)
    }

    fn allow_from(&mut self, rule: &str, source: &str) -> Result<()> {
        let rule = Rule::parse(rule, source)?;
        Arc::make_mut(&mut self.allow).push(rule);
        Ok(())
    }
}

/// Another program's file must neither stop the start nor lose a restriction.
fn adopt(RuleText { text, source }: &RuleText) -> Option<Rule> {
    Rule::parse(text, source).ok().or_else(|| Rule::widened(text, source))
}

fn unreadable(settings: &Settings) -> impl Iterator<Item = (&RuleText, anyhow::Error)> {
    let rules = settings.claude_code.deny.iter().chain(&settings.claude_code.ask);
    rules.filter_map(|rule| Some((rule, Rule::parse(&rule.text, &rule.source).err()?)))
}

fn entries(list: &str) -> Vec<&str> {
    list.split([',', '，']).map(str::trim).filter(|entry| !entry.is_empty()).collect()
}
