//! One run of an agent, with the caller playing its model.
//!
//! A step's time is the agent's alone: from the last byte of a reply to the last byte of the next request.

use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use deepcode_benchmark::{Reply, Request, Stage};

use super::editor::Editor;
use super::terminal::Terminal;
use super::usage::{self, Sample};
use super::{PATIENCE, millis};
use crate::process::{Log, Process, locate, tail};

pub const PROMPT: &str = "Do the task.";
/// The last word of a conversation, to look for on a screen.
pub const THE_END: &str = "THE-END";
/// 500 deltas a second. An agent may use the time that a real model spends writing.
pub const PACE: Duration = Duration::from_millis(2);

pub struct Session<'a> {
    stage: &'a Stage,
    turns: Receiver<Turn>,
    turn: Option<Turn>,
    front: Front,
    process: Process,
    log: Log,
}

/// A request that waits for its reply.
pub struct Turn {
    pub request: Request,
    reply: Sender<Reply>,
}

enum Front {
    Headless,
    Terminal(Terminal),
    Editor(Editor),
}

impl Turn {
    pub fn answer(self, reply: Reply) {
        // An agent that hung up is noticed when its next request fails to come.
        let _ = self.reply.send(reply);
    }
}

impl<'a> Session<'a> {
    pub fn headless(stage: &'a Stage, mut command: Command) -> Result<Self> {
        let (turns, log) = (take_over(stage), Log::new()?);
        let process = Process::spawn(command.stdout(log.writer()?).stderr(log.writer()?))?;
        Ok(Session { stage, turns, turn: None, front: Front::Headless, process, log })
    }

    pub fn in_terminal(stage: &'a Stage, program: Command) -> Result<Self> {
        let (turns, log, (terminal, line)) = (take_over(stage), Log::new()?, Terminal::open()?);
        // Doing its work ourselves would take a fork, whose cost grows with our own memory. So would a bare name.
        let mut command = stage.program(locate("setsid".as_ref())?);
        command.arg("--ctty").arg(program.get_program()).args(program.get_args());
        let process =
            Process::spawn_leader(command.stdin(line.try_clone()?).stdout(line.try_clone()?).stderr(line))?;
        Ok(Session { stage, turns, turn: None, front: Front::Terminal(terminal), process, log })
    }

    pub fn in_editor(stage: &'a Stage, mut command: Command, resumed: Option<&str>) -> Result<Self> {
        let (turns, log) = (take_over(stage), Log::new()?);
        let mut process =
            Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.writer()?))?;
        let mut editor = Editor::connect(&mut process.child, &stage.work(), resumed)
            .map_err(|error| anyhow!("{error}: {}", tail(&log.text())))?;
        editor.prompt(PROMPT)?;
        Ok(Session { stage, turns, turn: None, front: Front::Editor(editor), process, log })
    }

    pub fn terminal(&self) -> Result<&Terminal> {
        let Front::Terminal(terminal) = &self.front else { bail!("it is not in a terminal") };
        Ok(terminal)
    }

    pub fn pid(&self) -> u32 {
        self.process.child.id()
    }

    pub fn since_launch(&self, moment: Instant) -> f64 {
        millis(moment - self.process.started)
    }

    /// A time, with the peak of memory so far.
    pub fn sample(&self, ms: f64) -> Sample {
        Sample { ms, mb: usage::peak_megabytes(self.pid()) }
    }

    /// The request that the model has yet to answer, once there is one.
    pub fn request(&mut self) -> Result<&Request> {
        let turn = self.take_turn()?;
        Ok(&self.turn.insert(turn).request)
    }

    pub fn take_turn(&mut self) -> Result<Turn> {
        let began = Instant::now();
        loop {
            if let Some(turn) =
                self.turn.take().or_else(|| self.turns.recv_timeout(Duration::from_millis(100)).ok())
            {
                return Ok(turn);
            }
            let ended = self.process.wait(Duration::ZERO).is_some();
            ensure!(!ended && began.elapsed() < PATIENCE, "no request came: {}", self.last_words());
        }
    }

    /// Milliseconds from launch to the first request.
    pub fn launch(&mut self) -> Result<f64> {
        let arrived = self.request()?.arrived;
        Ok(self.since_launch(arrived))
    }

    /// Replies, and gives the milliseconds until the next request, whose results must hold `expected`.
    pub fn step(&mut self, reply: Reply, expected: &str) -> Result<f64> {
        let index = self.reply(reply)?;
        let request = self.request()?;
        let news = request.prompt.rsplit("<｜end▁of▁sentence｜>").next().unwrap_or_default();
        ensure!(news.contains(expected), "the result lacks {expected:?}: {}", tail(news));
        let arrived = request.arrived;
        Ok(millis(arrived - self.answered(index)?))
    }

    /// Gives the index of the request that it answers.
    pub fn reply(&mut self, reply: Reply) -> Result<usize> {
        let turn = self.take_turn()?;
        let index = turn.request.index;
        turn.answer(reply);
        Ok(index)
    }

    /// When a reply had been sent in full.
    pub fn answered(&self, index: usize) -> Result<Instant> {
        self.stage.service().answered(index).context("the agent went on before the reply had ended")
    }

    /// Stops the turn as a user would, and gives the milliseconds until that is confirmed.
    pub fn interrupt(&self) -> Result<f64> {
        let Front::Editor(editor) = &self.front else { return self.terminal()?.time("\x1b", "  stop  ") };
        let asked = Instant::now();
        editor.cancel()?;
        ensure!(editor.response()?["stopReason"] == "cancelled", "the turn was not cancelled");
        Ok(millis(asked.elapsed()))
    }

    /// Ends the turn with an answer, and gives the milliseconds from its last byte until the user has it all.
    pub fn finish_with(&mut self, answer: Reply) -> Result<f64> {
        let index = self.reply(answer)?;
        let shown = match &self.front {
            Front::Terminal(terminal) => terminal.see(THE_END)?,
            Front::Editor(editor) => editor.response().map(|_| Instant::now())?,
            Front::Headless => {
                let code = self.process.wait(PATIENCE);
                ensure!(code == Some(0), "it ended with {code:?}: {}", self.last_words());
                Instant::now()
            }
        };
        // A paced reply shows its last word before its closing events are sent.
        Ok(self.answered(index).map_or(0.0, |answered| millis(shown - answered)))
    }

    pub fn finish(&mut self) -> Result<()> {
        self.finish_with(Reply::text(THE_END)).map(drop)
    }

    /// One step that ends a run.
    pub fn last_step(mut self, reply: Reply, expected: &str) -> Result<Sample> {
        let ms = self.step(reply, expected)?;
        self.conclude(ms)
    }

    /// Ends a run in which `ms` was measured.
    pub fn conclude(mut self, ms: f64) -> Result<Sample> {
        let sample = self.sample(ms);
        self.finish().map(|()| sample)
    }

    fn last_words(&self) -> String {
        let rejection = self.stage.service().rejections().pop();
        tail(&rejection.unwrap_or_else(|| {
            self.terminal().map_or_else(|_| self.log.text(), |terminal| terminal.text().replace("  ", ""))
        }))
    }
}

/// Makes the stage's service, with a cold cache, hand each step of the task to the receiver.
fn take_over(stage: &Stage) -> Receiver<Turn> {
    let (turns, receiver) = channel();
    stage.service().forget();
    stage.service().respond(move |request| {
        // With no tools, it asks for a title or the like.
        if request.schemas.len() < 2 {
            return Reply::text("{}");
        }
        let (reply, replied) = channel();
        let _ = turns.send(Turn { request: request.clone(), reply });
        replied.recv().unwrap_or_else(|_| Reply::error(400, "the measurement is over"))
    });
    receiver
}
