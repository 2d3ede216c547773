//! Judges one agent's calls: by the conversation's rules, in its own worktree if it has one, and then
//! narrowed by its restrictions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::config::{AgentConfig, Services};
use super::policy::Policy;
use super::remote::RemoteWorkspace;
use crate::permissions::{self, Action, Judgement, Restrictions, Rules};
use crate::protocol::{Call, Mode, Verdict, text};
use crate::settings::{Settings, trust};
use crate::tools::Tool;
use crate::workspace::sandbox;
use crate::workspace::tasks::blocking;

/// A program that nothing is known of. It stands for whatever a terminal's program does with its input.
const TYPED_CODE: &str = "terminal";

/// A call that was repaired, understood and judged.
pub struct JudgedCall {
    pub tool: Arc<dyn Tool>,
    pub call: Call,
    pub action: Action,
    pub repairs: Vec<&'static str>,
    pub judgement: Judgement,
    /// Those that the judgement rests on.
    pub rules: Arc<Rules>,
    pub kept: Option<Arc<crate::tools::KeptHunks>>,
}

#[derive(Clone)]
pub struct Judge {
    pub policy: Arc<Policy>,
    pub restrictions: Arc<Restrictions>,
    settings: Arc<Settings>,
    root: PathBuf,
    remote: Option<Arc<RemoteWorkspace>>,
}

impl Judge {
    pub fn new(services: &Services, config: &AgentConfig) -> Self {
        Self {
            policy: services.policy.clone(),
            restrictions: config.restrictions.clone(),
            settings: services.settings.clone(),
            root: config.place.root.clone(),
            remote: services.remote.clone(),
        }
    }

    pub async fn judge(&self, tool: &str, action: &Action) -> Result<Judgement> {
        if let Some(remote) = self.remote.as_ref().filter(|remote| remote.covers(action)) {
            let (judge, tool, action) = (self.clone(), tool.to_owned(), action.clone());
            return remote.judge(move || judge.by_rules(&tool, &action)).await;
        }
        let may_confine = self.policy.mode() != Mode::Yolo
            || self.policy.rules().denies_anything()
            || self.restrictions.may_confine();
        if matches!(action, Action::Shell { .. })
            && may_confine
            && !self.policy.rules().sandbox
            && sandbox::available()
        {
            self.policy.change(|rules| rules.sandbox = true);
        }
        let judgement = self.by_rules(tool, action);
        if !judgement.runs_git || self.policy.mode() == Mode::Yolo || sandbox::available() {
            return Ok(judgement);
        }
        // No sandbox holds git, so find out afresh what the repository would make it start.
        let settings = self.settings.clone();
        let programs = blocking(move || Ok(trust::untrusted_git_programs(&settings))).await?;
        if programs == self.policy.rules().git_programs {
            return Ok(judgement);
        }
        self.policy.change(|rules| rules.git_programs = programs);
        Ok(self.by_rules(tool, action))
    }

    /// Judges it again if the mode or the rules have changed meanwhile.
    pub async fn refresh(&self, judged: &mut JudgedCall) -> Result<()> {
        if !Arc::ptr_eq(&judged.rules, &self.policy.rules()) {
            judged.rules = self.policy.rules();
            judged.judgement = self.judge(&judged.call.name, &judged.action).await?;
        }
        Ok(())
    }

    /// The user's own words answer whatever the mode would ask or refuse, but not a rule.
    pub async fn denies_user(&self, tool: &str, action: Action) -> Result<bool> {
        if self.judge(tool, &action).await?.verdict != Verdict::Deny {
            return Ok(false);
        }
        let mut rules = (*self.rules()).clone();
        rules.mode = Mode::Default;
        Ok(permissions::judge(tool, &action, &rules).verdict == Verdict::Deny)
    }

    pub fn may_search(&self, path: &Path) -> bool {
        let mut rules = self.policy.rules();
        // To the conversation's rules, a private copy is a part of our own secret store.
        if rules.root != self.root && path.starts_with(&self.root) {
            rules = self.rules();
        }
        self.restrictions.may_search(path, &self.root, &rules)
    }

    pub fn may_visit(&self, host: &str) -> bool {
        self.by_rules("web_fetch", &Action::Network { host: Some(host.to_owned()), port: None }).verdict
            == Verdict::Allow
    }

    /// With paths that start at this agent's root.
    pub fn rules(&self) -> Arc<Rules> {
        let mut rules = self.policy.rules();
        if rules.root != self.root {
            Arc::make_mut(&mut rules).root.clone_from(&self.root);
        }
        rules
    }

    fn by_rules(&self, tool: &str, action: &Action) -> Judgement {
        let judge =
            |tool, action: &Action| self.restrictions.judge(tool, action, self.rules(), permissions::judge);
        let ("terminal" | "terminal_input", Action::Shell { command, workdir, unsandboxed }) = (tool, action)
        else {
            return judge(tool, action);
        };
        // Even `less` runs what is typed into it, so nothing on a terminal is proven to only read.
        let command = format!("{TYPED_CODE}\n{command}");
        let mut judgement =
            judge("bash", &Action::Shell { command, workdir: workdir.clone(), unsandboxed: *unsandboxed });
        let typed = judgement.parts.iter_mut().find(|part| part.text == TYPED_CODE);
        if let Some(reason) = typed.and_then(|part| part.reasons.first_mut()) {
            *reason =
                text!("a program may run what is typed into it as code", "程序可能把输入的内容当作代码运行");
        }
        // One answer should not allow all later code.
        judgement.always.clear();
        let by_name = judge(tool, &Action::Inert);
        if by_name.verdict != Verdict::Allow && by_name.verdict >= judgement.verdict {
            judgement.parts.extend(by_name.parts);
            (judgement.verdict, judgement.left_open) = (by_name.verdict, false);
            judgement.if_approved = judgement.confinement.clone();
        }
        judgement
    }
}
