//! The `bash` of the minimal profile, as DeepSeek's own: it keeps its folder and variables, gives both streams
//! in one, always says its exit code, and has no jobs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::bash::{Arguments, interrupted};
use super::job::{Job, Printed, Session, Wait, add_line};
use super::jobs::{Jobs, time_limit};
use super::kept::Kept;
use crate::conversation::{ConversationLog, Entry};
use crate::deepseek::ToolSpec;
use crate::protocol::Detail;
use crate::tools::{Context, Intent, Output, Tool, spec};
use crate::workspace::Place;
use crate::workspace::process::Exit;

const TIME_LIMIT: Duration = Duration::from_secs(300);
/// The state key of the folder. Variables may hold secrets, so they are not stored.
const FOLDER: &str = "shell_folder";
const NOT_KEPT: &str = "[the folder and variables are as they were before this command]";
const UNSEEN_JOBS: &str =
    "[an earlier command still runs in the background, where wait and jobs do not see it]";

pub struct MinimalBash {
    jobs: Arc<Jobs>,
    log: Arc<Mutex<ConversationLog>>,
    is_local: bool,
    kept: Mutex<Kept>,
    /// The conversation was resumed, and the model has yet to hear what that lost.
    is_restarted: Mutex<bool>,
    /// What commands left running.
    background: Mutex<Vec<Arc<Job>>>,
}

impl MinimalBash {
    pub fn new(jobs: Arc<Jobs>, log: Arc<Mutex<ConversationLog>>, is_local: bool) -> Self {
        let folder: Option<PathBuf> = log.lock().conversation.state(FOLDER);
        let (is_restarted, mut kept) = (Mutex::new(folder.is_some()), Kept::default());
        kept.folder = folder.map(|folder| jobs.place.root.join(folder));
        Self { jobs, log, is_local, kept: kept.into(), is_restarted, background: Mutex::default() }
    }

    /// The state that a command starts from, and its folder. The user's own commands share neither.
    fn start_of(&self, arguments: &Arguments) -> Result<(Kept, PathBuf)> {
        let place = &self.jobs.place;
        let kept = if arguments.fresh { Kept::default() } else { self.kept.lock().clone() };
        let folder = kept.folder.clone().unwrap_or_else(|| place.cwd.clone());
        if self.is_local && !folder.is_dir() && kept.folder.is_some() {
            self.kept.lock().folder = None;
            bail!(
                "nothing ran, since the shell's folder {} is gone; it is now in {}",
                folder.display(),
                place.cwd.display()
            );
        }
        let here = Place { cwd: folder, ..(**place).clone() };
        Ok((kept, arguments.workdir(&here)))
    }

    fn keep(&self, arguments: &Arguments, job: &Job, is_sandboxed: bool) -> Result<bool> {
        let mut kept = self.kept.lock();
        let before = kept.folder.clone();
        let is_whole =
            job.take_report().is_some_and(|report| kept.update(&arguments.command, is_sandboxed, &report));
        if let Some(folder) = kept.folder.as_ref().filter(|_| kept.folder != before) {
            // The conversation may go on in a copy of the project.
            let folder = folder.strip_prefix(&self.jobs.place.root).unwrap_or(folder);
            self.log.lock().append(Entry::state(FOLDER, folder.to_string_lossy().into()))?;
        }
        Ok(is_whole)
    }

    /// What earlier commands' processes have printed since the last result.
    fn background_output(&self) -> String {
        let mut text = String::new();
        self.background.lock().retain(|job| {
            let (is_running, printed) = (job.is_running(), job.take("").text);
            if !printed.is_empty() {
                add_line(&mut text, &format!("[from the background]\n{}", printed.trim_end_matches('\n')));
            }
            is_running
        });
        text
    }
}

#[async_trait]
impl Tool for MinimalBash {
    fn spec(&self) -> &ToolSpec {
        spec!("bash_minimal")
    }

    fn keeps_state(&self) -> bool {
        true
    }

    fn intent(&self, arguments: &Value) -> Result<Intent> {
        let arguments = Arguments::deserialize(arguments)?;
        let (kept, folder) = self.start_of(&arguments)?;
        arguments.intent(&kept.judged(&arguments.command), folder)
    }

    async fn run(&self, arguments: Value, context: &Context) -> Result<Output> {
        let arguments = Arguments::deserialize(arguments)?;
        let (kept, folder) = self.start_of(&arguments)?;
        let is_sandboxed = context.confinement.as_ref().is_some_and(|it| it.hides_variables);
        let session = Session::Kept(kept.restore(&arguments.command, is_sandboxed));
        let job = match self.jobs.start(&arguments, folder, session, context).await {
            Ok(Some(job)) => job,
            Ok(None) => return Ok(interrupted()),
            // A remote folder may be gone.
            Err(error) if !self.is_local && kept.folder.is_some() => {
                self.kept.lock().folder = None;
                bail!("{error}; the shell is now in {}", self.jobs.place.cwd.display())
            }
            Err(error) => return Err(error),
        };
        let limit = time_limit(arguments.timeout_ms, TIME_LIMIT);
        let wait = self.jobs.wait_for_exit(&job, context, limit).await;
        // The user can end the wait sooner, and the command then goes on.
        let is_timed_out = wait == Wait::OutOfTime && job.worked() >= limit;
        if is_timed_out {
            job.kill().await;
        }
        let Printed { text, lines, refused } = job.take("");
        let mut text = text.trim_end_matches('\n').to_owned();
        let exit = job.exit().filter(|_| wait == Wait::Done);
        let mut notes = Vec::new();
        if !arguments.fresh {
            notes.push(self.background_output());
            let asks_of_jobs =
                arguments.command.split([' ', ';', '\n']).any(|it| matches!(it, "wait" | "jobs"));
            if asks_of_jobs && !self.background.lock().is_empty() {
                notes.push(UNSEEN_JOBS.to_owned());
            }
            if std::mem::take(&mut *self.is_restarted.lock()) {
                notes.push("[the conversation was resumed, so the shell kept only its folder]".to_owned());
            }
            if !(exit.is_some() && self.keep(&arguments, &job, is_sandboxed)?) {
                notes.push(NOT_KEPT.to_owned());
            }
        }
        let id = (wait != Wait::Cancelled && job.is_running()).then(|| {
            job.never_announce();
            self.background.lock().push(job.clone());
            self.jobs.adopt(job.clone())
        });
        notes.push(match exit {
            Some(Exit::Code(code)) => format!("[Command finished with exit code {code}]"),
            Some(Exit::Signal(number)) => format!("[Command finished with exit code {}]", 128 + number),
            None if wait == Wait::Cancelled => "[interrupted]".to_owned(),
            None if is_timed_out => {
                format!("[Command timed out after {} s and was ended; run long work with &]", limit.as_secs())
            }
            None => "[Command goes on in the background; later results show what it prints]".to_owned(),
        });
        notes.iter().filter(|note| !note.is_empty()).for_each(|note| add_line(&mut text, note));
        let failed = exit.map_or(id.is_none(), |exit| exit != Exit::Code(0));
        let detail = Detail::Command {
            exit: exit.and_then(Exit::code),
            lines,
            job: id,
            masked_exit: job.masked_exit(),
        };
        Ok(Output { failed, detail, refused, ..Output::text(text) })
    }
}
