//! One command, from its start until its last process is gone, and what it printed that nobody has read.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::mpsc::Receiver;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::kept;
use super::lean::{decode, lean, whole_characters};
use super::pipeline::{MaskedExit, Pipeline};
use super::recording::{Recording, Shape};
use super::report::Report;
use super::spill::tail_of;
use super::terminal::Terminal;
use crate::protocol::Detail;
use crate::tools::{Context, Output};
use crate::workspace::network::Traffic;
use crate::workspace::process::{
    Event, Exit, Extras, Handover, Launch, Launcher, Processes, Stream, current_observer, observing,
};
use crate::workspace::sandbox::{add_way_out, refusal_in};
use crate::workspace::tasks::blocking;

/// Live output is shown at most this often, and at most this much each time.
const LIVE_INTERVAL: Duration = Duration::from_millis(50);
const LIVE_BYTES: usize = 8 * 1024;
const KILL_PATIENCE: Duration = Duration::from_secs(3);

pub struct Job {
    pub command: String,
    pub stop: CancellationToken,
    pub traffic: Arc<Traffic>,
    pub processes: Processes,
    pub terminal: Option<Arc<Terminal>>,
    keeps_state: bool,
    pipeline: Option<Pipeline>,
    started: Instant,
    asked_to_leave: bool,
    advice: Option<&'static str>,
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    out: Recording,
    err: Recording,
    /// The latest of both streams, not yet shown to the user.
    live: Vec<u8>,
    notes: Vec<String>,
    report: Report,
    /// On standard output, since the start.
    lines: usize,
    /// As last seen from outside. The sandbox knows those of its own commands.
    ports: Vec<u16>,
    exit: Option<Exit>,
    masked_exit: Option<i32>,
    /// The shell has exited, but left processes behind.
    lingered: bool,
    ended: Option<Instant>,
    /// How long it has waited for the user's answers.
    paused: Duration,
    killed: bool,
    end_is_known: bool,
}

/// The kind of shell that a command gets.
pub enum Session {
    Fresh,
    /// It starts with these statements, and reports the state that it ends in.
    Kept(String),
    Terminal,
}

/// What a command has printed since it was last read.
pub struct Printed {
    pub text: String,
    pub lines: usize,
    /// What the sandbox refused it meanwhile.
    pub refused: Vec<String>,
}

/// Why a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Done,
    OutOfTime,
    Cancelled,
}

impl Job {
    pub async fn start(
        launcher: &dyn Launcher,
        mut launch: Launch,
        session: Session,
        asked_to_leave: bool,
        shape: Shape,
        spill: &Path,
        stop: CancellationToken,
    ) -> Result<Arc<Self>> {
        let command = launch.script.clone();
        let advice = launch.sandbox.as_ref().and_then(|policy| policy.advice);
        let started = Instant::now();
        let traffic = Traffic::current();
        let (mut pipeline, report) = (Pipeline::ending(&command), Report::new());
        let (mut extras, mut observer, mut terminal) = (Extras::default(), current_observer(), None);
        match &session {
            Session::Fresh if pipeline.is_some() => launch.script = Pipeline::observed(&command, &report),
            Session::Fresh => {}
            Session::Kept(restore) => extras.prelude = kept::prelude(restore, &report.mark()),
            Session::Terminal => {
                let handover = Handover::of_current();
                let opened = Terminal::open(&launch, handover.as_ref())?;
                (extras.terminal, observer, pipeline) = (opened.pty(), handover.map(|it| it as _), None);
                terminal = Some(Arc::new(opened));
            }
        }
        let launching = observing(observer, launcher.launch_with(launch, extras, stop.clone()));
        let (processes, events) = Processes::of(launching).await;
        let events = events.inspect_err(|_| traffic.end())?;
        let state = Mutex::new(State {
            out: Recording::new(spill, "stdout", shape),
            err: Recording::new(spill, "stderr", Shape::Lean),
            live: Vec::new(),
            notes: Vec::new(),
            report,
            lines: 0,
            ports: Vec::new(),
            exit: None,
            masked_exit: None,
            lingered: false,
            ended: None,
            paused: Duration::ZERO,
            killed: false,
            end_is_known: false,
        });
        let job = Arc::new(Self {
            command,
            stop,
            traffic,
            processes,
            terminal,
            keeps_state: matches!(session, Session::Kept(_)),
            pipeline,
            started,
            asked_to_leave,
            advice,
            state,
            changed: Notify::new(),
        });
        tokio::spawn(job.clone().record(events));
        Ok(job)
    }

    async fn record(self: Arc<Self>, mut events: Receiver<Event>) {
        while let Some(event) = events.recv().await {
            let flooding = self.apply(event);
            self.changed.notify_waiters();
            if flooding {
                // The pipe then slows the command, and `yes` does not cost a core.
                sleep(Duration::from_millis(1)).await;
            }
        }
        self.traffic.end();
        let mut state = self.state.lock();
        if let Some(terminal) = &self.terminal {
            state.out.push(terminal.unread().as_bytes());
            terminal.close();
        }
        state.exit.get_or_insert(Exit::Signal(9));
        state.ended.get_or_insert_with(Instant::now);
        state.out.close();
        state.err.close();
        self.changed.notify_waiters();
    }

    /// Returns whether more is being printed than can be kept.
    fn apply(&self, event: Event) -> bool {
        let state = &mut *self.state.lock();
        match event {
            Event::Output(stream, mut bytes) => {
                if let Some(terminal) = &self.terminal {
                    bytes = terminal.print(&bytes).into_bytes();
                } else if stream == Stream::Out {
                    state.lines += memchr::memchr_iter(b'\n', &bytes).count();
                } else if state.exit.is_none() {
                    bytes = state.report.filter(&bytes);
                }
                state.live.extend(&bytes);
                let stale = state.live.len() - tail_of(&state.live, LIVE_BYTES).len();
                state.live.drain(..stale);
                let recording = if stream == Stream::Out { &mut state.out } else { &mut state.err };
                recording.push(&bytes);
                return recording.is_flooded();
            }
            Event::Note(note) => state.notes.push(note),
            Event::Exited { exit, lingering } => {
                state.err.push(&state.report.flush());
                let masked =
                    self.pipeline.as_ref().zip(state.report.whole()).and_then(|(pipeline, report)| {
                        let codes =
                            if self.keeps_state { kept::pipeline_codes(report)? } else { decode(report) };
                        pipeline.masked_exit(&codes, state.lines)
                    });
                if let Some(MaskedExit { code, program }) = masked.filter(|it| exit != Exit::Code(it.code)) {
                    state
                        .notes
                        .push(format!("[earlier in the pipeline, {program} failed with exit code {code}]"));
                    state.masked_exit = Some(code);
                }
                (state.exit, state.lingered) = (Some(exit), lingering);
                state.ended = (!lingering).then(Instant::now);
            }
        }
        false
    }

    pub fn exit(&self) -> Option<Exit> {
        self.state.lock().exit
    }

    pub fn masked_exit(&self) -> Option<i32> {
        self.state.lock().masked_exit
    }

    /// Where the user can reach it on loopback.
    pub fn ports(&self) -> BTreeSet<u16> {
        let mut ports = self.traffic.ports();
        ports.extend(&self.state.lock().ports);
        ports.retain(|_| self.is_running());
        ports
    }

    pub async fn look_for_ports(&self) {
        let processes = self.processes.clone();
        let ports = blocking(move || Ok(processes.ports())).await.unwrap_or_default();
        self.state.lock().ports = ports;
    }

    pub fn has_exited(&self) -> bool {
        self.exit().is_some()
    }

    pub fn is_running(&self) -> bool {
        self.state.lock().ended.is_none()
    }

    pub fn elapsed(&self) -> Duration {
        self.state.lock().ended.unwrap_or_else(Instant::now) - self.started
    }

    pub fn add_pause(&self, time: Duration) {
        self.state.lock().paused += time;
    }

    /// The time that counts towards a limit.
    pub fn worked(&self) -> Duration {
        let paused = self.state.lock().paused;
        self.elapsed().saturating_sub(paused)
    }

    /// True once, after the end, unless a result has told of it already.
    pub fn announce_end(&self) -> bool {
        let mut state = self.state.lock();
        state.ended.is_some() && !std::mem::replace(&mut state.end_is_known, true)
    }

    /// For a model that has no tool to read a job with.
    pub fn never_announce(&self) {
        self.state.lock().end_is_known = true;
    }

    /// What the shell said of itself as it exited.
    pub fn take_report(&self) -> Option<Vec<u8>> {
        self.state.lock().report.take()
    }

    pub fn status(&self) -> String {
        let state = self.state.lock();
        match state.exit {
            None if self.terminal.as_ref().is_some_and(|it| it.awaits_input()) => {
                "[status: waiting for input]".to_owned()
            }
            _ if state.ended.is_none() => "[status: running]".to_owned(),
            _ if state.killed => "[status: killed]".to_owned(),
            // The shell's code says nothing about how they ended.
            _ if state.lingered => "[status: completed]".to_owned(),
            Some(Exit::Code(code)) => format!("[status: completed, exit code: {code}]"),
            Some(Exit::Signal(number)) => format!("[status: killed, signal: {number}]"),
            None => "[status: killed]".to_owned(),
        }
    }

    pub async fn until(&self, done: impl Fn(&Self) -> bool) {
        loop {
            let changed = self.changed.notified();
            if done(self) {
                return;
            }
            changed.await;
        }
    }

    pub async fn kill(&self) {
        if self.is_running() {
            self.state.lock().killed = true;
            self.stop.cancel();
            let _ = timeout(KILL_PATIENCE, self.until(|job| !job.is_running())).await;
        }
    }

    /// Waits until `done`, showing the output as it comes.
    pub async fn wait_for(
        &self,
        context: &Context,
        mut deadline: watch::Receiver<Instant>,
        done: fn(&Self) -> bool,
    ) -> Wait {
        let out_of_time = async {
            loop {
                let at = *deadline.borrow_and_update();
                tokio::select! {
                    () = sleep_until(at) => return,
                    Ok(()) = deadline.changed() => {}
                }
            }
        };
        let show_live = async {
            loop {
                self.until(|job| !job.state.lock().live.is_empty()).await;
                self.show(context);
                sleep(LIVE_INTERVAL).await;
            }
        };
        let wait = tokio::select! {
            biased;
            () = self.until(done) => Wait::Done,
            () = context.cancel.cancelled() => Wait::Cancelled,
            () = out_of_time => Wait::OutOfTime,
            never = show_live => never,
        };
        self.show(context);
        wait
    }

    fn show(&self, context: &Context) {
        let bytes: Vec<u8> = {
            let live = &mut self.state.lock().live;
            live.drain(..whole_characters(live)).collect()
        };
        if !bytes.is_empty() {
            context.host.progress(&context.call_id, &lean(&decode(&bytes)));
        }
    }

    pub fn take(&self, if_silent: &str) -> Printed {
        let state = &mut *self.state.lock();
        let finished = state.ended.is_some();
        self.terminal.iter().for_each(|terminal| state.out.push(terminal.unread().as_bytes()));
        let ((mut text, out_lines), (err, err_lines)) = (state.out.take(finished), state.err.take(finished));
        if !err.is_empty() {
            add_line(&mut text, &format!("[stderr]\n{err}"));
        }
        state.live.clear();
        if text.is_empty() {
            text = if_silent.to_owned();
        }
        state.notes.extend(self.traffic.take_notes(state.exit.is_some_and(|exit| exit != Exit::Code(0))));
        let refused = state.notes.iter().filter_map(|note| refusal_in(note)).map(String::from).collect();
        if !self.asked_to_leave {
            add_way_out(&mut state.notes, self.advice);
        }
        state.notes.drain(..).for_each(|note| add_line(&mut text, &note));
        Printed { text, lines: out_lines + err_lines, refused }
    }

    /// The result of `job_output` and `job_kill`.
    pub fn news(&self, id: String) -> Output {
        self.announce_end();
        let Printed { mut text, lines, refused } = self.take("(no new output)");
        add_line(&mut text, &self.status());
        let exit = self.exit().and_then(Exit::code).filter(|_| !self.is_running());
        Output { refused, ..Output::text(text) }.with(Detail::Command {
            exit,
            lines,
            job: self.is_running().then_some(id),
            masked_exit: self.masked_exit(),
        })
    }
}

pub fn add_line(text: &mut String, line: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.push_str(line);
}
