//! `bash`: runs a command in a fresh shell. One that outlasts its call goes on as a job.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::job::{Job, Printed, Session, Wait, add_line};
use super::jobs::{Jobs, time_limit};
use super::terminal::hint;
use crate::deepseek::ToolSpec;
use crate::permissions::Action;
use crate::protocol::{Detail, Kind};
use crate::tools::{Context, Intent, Output, Tool, spec};
use crate::workspace::Place;
use crate::workspace::process::Exit;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Bash {
    pub jobs: Arc<Jobs>,
    pub has_terminals: bool,
}

/// Those of every tool that starts a command.
#[derive(Deserialize)]
pub(super) struct Arguments {
    pub command: String,
    workdir: Option<String>,
    #[serde(rename = "timeoutMs")]
    pub timeout_ms: Option<f64>,
    #[serde(default)]
    run_in_background: bool,
    #[serde(default)]
    pub unsandboxed: bool,
    /// The user's own command, which shares no state with the model's.
    #[serde(default)]
    pub fresh: bool,
}

impl Arguments {
    pub fn workdir(&self, place: &Place) -> PathBuf {
        place.resolve(self.workdir.as_deref().unwrap_or("."))
    }

    /// The statements in `before` are judged with the command.
    pub fn intent(&self, before: &str, workdir: PathBuf) -> Result<Intent> {
        ensure!(!self.command.trim().is_empty(), "the command is empty; say what to run");
        let (command, unsandboxed) = (format!("{before}{}", self.command), self.unsandboxed);
        Ok(Intent {
            action: Action::Shell { command, workdir, unsandboxed },
            kind: Kind::Run,
            subject: self.command.clone(),
        })
    }
}

pub(super) fn interrupted() -> Output {
    Output { failed: true, ..Output::text("[interrupted]") }
}

impl Bash {
    fn report(&self, job: Arc<Job>, wait: Wait, context: &Context) -> Output {
        let Printed { mut text, lines, refused } = job.take("(no output)");
        let exit = job.exit().filter(|_| wait != Wait::Cancelled);
        let id = (wait != Wait::Cancelled && job.is_running()).then(|| self.jobs.adopt(job.clone()));
        let handover = id.as_ref().map(|id| match exit {
            Some(_) => format!("[what it started keeps running as background job {id}]"),
            None => format!(
                "[still running after {}ms; moved to background job {id}. Use job_output or job_kill]",
                job.elapsed().as_millis()
            ),
        });
        let failure = match exit {
            _ if wait == Wait::Cancelled => Some("[interrupted]".to_owned()),
            None | Some(Exit::Code(0)) => None,
            Some(Exit::Code(code)) => Some(format!("[exit code: {code}]")),
            Some(Exit::Signal(number)) => Some(format!("[killed by signal: {number}]")),
        };
        // A file that is printed may hold any words.
        let has_failed = failure.is_some() || job.masked_exit().is_some() || wait == Wait::OutOfTime;
        let may_hint =
            self.has_terminals && wait != Wait::Cancelled && (has_failed || !context.shows_content);
        if may_hint && hint::wants_a_terminal(&job.command, &text, has_failed) {
            add_line(&mut text, hint::ADVICE);
        }
        handover.iter().chain(&failure).for_each(|line| add_line(&mut text, line));
        let detail = Detail::Command {
            exit: exit.and_then(Exit::code),
            lines,
            job: id,
            masked_exit: job.masked_exit(),
        };
        Output { failed: failure.is_some(), detail, refused, ..Output::text(text) }
    }
}

#[async_trait]
impl Tool for Bash {
    fn spec(&self) -> &ToolSpec {
        spec!("bash")
    }

    fn intent(&self, arguments: &Value) -> Result<Intent> {
        let arguments = Arguments::deserialize(arguments)?;
        arguments.intent("", arguments.workdir(&self.jobs.place))
    }

    async fn run(&self, arguments: Value, context: &Context) -> Result<Output> {
        let arguments = Arguments::deserialize(arguments)?;
        let start = self.jobs.start(&arguments, arguments.workdir(&self.jobs.place), Session::Fresh, context);
        let Some(job) = start.await? else { return Ok(interrupted()) };
        if arguments.run_in_background {
            let id = self.jobs.adopt(job);
            let text = format!("started background job {id}");
            return Ok(Output::text(text).with(Detail::Command {
                exit: None,
                lines: 0,
                job: Some(id),
                masked_exit: None,
            }));
        }
        let limit = time_limit(arguments.timeout_ms, DEFAULT_TIMEOUT);
        let wait = self.jobs.wait_for_exit(&job, context, limit).await;
        Ok(self.report(job, wait, context))
    }
}
