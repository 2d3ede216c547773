//! One agent's commands: those that a call is waiting for, and the background jobs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::bash::Arguments;
use super::job::{Job, Session, Wait};
use super::recording::Shape;
use crate::permissions::Confinement;
use crate::protocol::{Channel, Event, RunningJob};
use crate::tools::Context;
use crate::workspace::Place;
use crate::workspace::network::Server;
use crate::workspace::process::{Environment, Launch, Launcher, Local};
use crate::workspace::sandbox::Policy;

/// How long a call waits for a job, unless it says otherwise.
pub(super) const JOB_WAIT: Duration = Duration::from_secs(30);
/// After a cancel, how long the command's last words are waited for.
const LAST_WORDS: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// What the user's `+` and `-` add to and take from a wait.
const TIME_STEP: Duration = Duration::from_secs(60);
/// How often a wait looks whether its command has a question open.
const PAUSE_STEP: Duration = Duration::from_millis(250);
/// A job's ports are looked for after the first of these, and then ever less often, up to the second.
const PORT_CHECKS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));

pub struct Jobs {
    pub(super) place: Arc<Place>,
    launcher: Arc<dyn Launcher>,
    /// Job `bash-1` is the first.
    background: Mutex<Vec<Arc<Job>>>,
    /// Also those that a call is waiting for, or has just cancelled.
    started: Mutex<Vec<Weak<Job>>>,
    /// When each waiting call gives up, by call id.
    deadlines: Mutex<HashMap<String, watch::Sender<Instant>>>,
    /// The parent of every command's stop token.
    dropped: CancellationToken,
    channel: OnceLock<Channel>,
    /// What the front end was last told.
    reported: Mutex<Vec<RunningJob>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobInfo {
    pub id: String,
    pub command: String,
    pub running: bool,
    pub elapsed: Duration,
    /// Where the user can open what it serves.
    pub urls: Vec<String>,
}

impl Jobs {
    /// Commands run on this machine. Sandboxed ones keep their tools' caches in `cache_folder`.
    pub fn new(place: Arc<Place>, environment: Environment, cache_folder: PathBuf) -> Arc<Self> {
        Self::on(place, Arc::new(Local::new(environment, cache_folder)))
    }

    /// Commands run wherever `launcher` starts them.
    pub fn on(place: Arc<Place>, launcher: Arc<dyn Launcher>) -> Arc<Self> {
        let (background, started, deadlines, dropped, channel, reported) = Default::default();
        Arc::new(Self { place, launcher, background, started, deadlines, dropped, channel, reported })
    }

    /// Has `channel` told whenever the running jobs or their ports change.
    pub fn report_to(&self, channel: Channel) {
        let _ = self.channel.set(channel);
    }

    fn report(&self) {
        let running = self.all().into_iter().filter(|(_, job)| job.is_running());
        let running: Vec<_> = running
            .map(|(id, job)| RunningJob {
                id,
                command: job.command.clone(),
                ports: Vec::from_iter(job.ports()),
            })
            .collect();
        let mut reported = self.reported.lock();
        if let Some(channel) = self.channel.get().filter(|_| *reported != running) {
            reported.clone_from(&running);
            channel.emit(Event::Jobs(running));
        }
    }

    /// Reports on a job for as long as it runs.
    async fn follow(jobs: Weak<Self>, job: Arc<Job>) {
        let mut pause = PORT_CHECKS.0;
        loop {
            let has_ended = tokio::time::timeout(pause, job.until(|job| !job.is_running())).await.is_ok();
            if !has_ended {
                job.look_for_ports().await;
            }
            jobs.upgrade().inspect(|jobs| jobs.report());
            if has_ended {
                return;
            }
            pause = PORT_CHECKS.1.min(pause * 3 / 2);
        }
    }

    pub fn list(&self) -> Vec<JobInfo> {
        let info = |(id, job): (String, Arc<Job>)| JobInfo {
            id,
            command: job.command.clone(),
            running: job.is_running(),
            elapsed: job.elapsed(),
            urls: job.ports().into_iter().map(|port| Server { port, is_reachable: true }.url()).collect(),
        };
        self.all().into_iter().map(info).collect()
    }

    pub fn any_running(&self) -> bool {
        self.background.lock().iter().any(|job| job.is_running())
    }

    /// A line for the model about each job that has ended without its knowing.
    pub fn take_ended(&self) -> Vec<String> {
        let line = |(id, job): (String, Arc<Job>)| {
            let command: String = job.command.lines().next().unwrap_or_default().chars().take(80).collect();
            format!("background job {id} ({command}) finished {}. Read it with job_output.", job.status())
        };
        self.all().into_iter().filter(|(_, job)| job.announce_end()).map(line).collect()
    }

    /// False if no such job is running.
    pub async fn kill(&self, id: &str) -> bool {
        let Some((_, job)) = self.find(id).ok().filter(|(_, job)| job.is_running()) else { return false };
        job.kill().await;
        true
    }

    pub async fn stop_all(&self) {
        let jobs: Vec<_> = self.started.lock().iter().filter_map(Weak::upgrade).collect();
        futures_util::future::join_all(jobs.iter().map(|job| job.kill())).await;
        self.report();
    }

    pub fn more_time(&self, call_id: &str) {
        self.move_deadline(call_id, |deadline| deadline + TIME_STEP);
    }

    pub fn less_time(&self, call_id: &str) {
        self.move_deadline(call_id, |deadline| deadline.checked_sub(TIME_STEP).unwrap_or_else(Instant::now));
    }

    /// Ends the call now, and lets its command go on as a job.
    pub fn background(&self, call_id: &str) {
        self.move_deadline(call_id, |_| Instant::now());
    }

    fn move_deadline(&self, call_id: &str, to: impl FnOnce(Instant) -> Instant) {
        if let Some(deadline) = self.deadlines.lock().get(call_id) {
            deadline.send_modify(|deadline| *deadline = to(*deadline));
        }
    }

    /// `None` if the call was cancelled first: the start may wait for the user's start-up files.
    pub(super) async fn start(
        &self,
        arguments: &Arguments,
        workdir: PathBuf,
        session: Session,
        context: &Context,
    ) -> Result<Option<Arc<Job>>> {
        let launch = Launch {
            script: arguments.command.clone(),
            workdir,
            sandbox: context.confinement.clone().map(policy),
        };
        let shape = match session {
            Session::Kept(_) => Shape::Clipped { is_exact: context.shows_content },
            Session::Fresh if context.shows_content => Shape::Verbatim,
            _ => Shape::Lean,
        };
        let (spill, stop) = (&self.place.spill, self.dropped.child_token());
        let start = Job::start(&*self.launcher, launch, session, arguments.unsandboxed, shape, spill, stop);
        let Some(job) = context.cancel.run_until_cancelled(start).await.transpose()? else { return Ok(None) };
        let mut started = self.started.lock();
        started.retain(|job| job.strong_count() > 0);
        started.push(Arc::downgrade(&job));
        Ok(Some(job))
    }

    /// Makes a command a background job, and returns its id.
    pub(super) fn adopt(self: &Arc<Self>, job: Arc<Job>) -> String {
        let number = {
            let mut background = self.background.lock();
            background.push(job.clone());
            background.len()
        };
        self.report();
        tokio::spawn(Self::follow(Arc::downgrade(self), job));
        id(number)
    }

    /// Waits for a command's shell to exit. A cancel ends the command.
    pub(super) async fn wait_for_exit(&self, job: &Job, context: &Context, limit: Duration) -> Wait {
        let abandoned = job.stop.clone().drop_guard();
        let wait = self.wait_for(job, context, limit, Job::has_exited).await;
        if wait == Wait::Cancelled {
            job.stop.cancel();
            let _ = tokio::time::timeout(LAST_WORDS, job.until(Job::has_exited)).await;
        }
        abandoned.disarm();
        wait
    }

    /// Waits until a job ends or, on a terminal, wants input. If `with_news`, it must also have printed something.
    pub(super) async fn wait_for_job(&self, job: &Job, context: &Context, limit: Duration, with_news: bool) {
        let wants_input = async {
            job.terminal.as_ref()?.until_input_is_wanted(&job.processes, with_news).await;
            Some(())
        };
        tokio::select! {
            _ = self.wait_for(job, context, limit, |job| !job.is_running()) => {}
            Some(()) = wants_input => {}
        }
    }

    /// Waits on behalf of a call, whose time the user can change meanwhile.
    async fn wait_for(&self, job: &Job, context: &Context, limit: Duration, done: fn(&Job) -> bool) -> Wait {
        let (sender, deadline) = watch::channel(Instant::now() + limit);
        {
            let mut deadlines = self.deadlines.lock();
            deadlines.retain(|_, deadline| !deadline.is_closed());
            deadlines.insert(context.call_id.clone(), sender);
        }
        // Otherwise the turn would end without the command, while a user who is away still has the question.
        let pause_for_questions = async {
            let mut steps = tokio::time::interval_at(Instant::now() + PAUSE_STEP, PAUSE_STEP);
            loop {
                steps.tick().await;
                if job.traffic.is_asking() {
                    job.add_pause(PAUSE_STEP);
                    self.move_deadline(&context.call_id, |deadline| deadline + PAUSE_STEP);
                }
            }
        };
        tokio::select! {
            biased;
            wait = job.wait_for(context, deadline, done) => wait,
            never = pause_for_questions => never,
        }
    }

    /// A bare number will do for an id.
    pub(super) fn find(&self, wanted: &str) -> Result<(String, Arc<Job>)> {
        let wanted = wanted.trim();
        let full = wanted.parse().map_or_else(|_| wanted.to_lowercase(), id);
        let all = self.all();
        match all.iter().find(|(id, _)| *id == full) {
            Some(found) => Ok(found.clone()),
            None if all.is_empty() => bail!("no job \"{wanted}\"; none has started since deepcode did"),
            None => bail!("no job \"{wanted}\"; the latest is {}", id(all.len())),
        }
    }

    fn all(&self) -> Vec<(String, Arc<Job>)> {
        (1..).map(id).zip(self.background.lock().iter().cloned()).collect()
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}

fn policy(confinement: Confinement) -> Policy {
    let Confinement {
        network,
        writable,
        protected,
        deletable,
        unreadable,
        readable,
        hides_variables,
        advice,
    } = confinement;
    Policy { network, writable, protected, deletable, unreadable, readable, hides_variables, advice }
}

fn id(number: usize) -> String {
    format!("bash-{number}")
}

/// The wait that the model asked for, within what is allowed.
pub(super) fn time_limit(milliseconds: Option<f64>, default: Duration) -> Duration {
    let asked = milliseconds.filter(|milliseconds| *milliseconds > 0.0);
    asked.map_or(default, |milliseconds| Duration::from_millis(milliseconds as u64).min(LONGEST_WAIT))
}
