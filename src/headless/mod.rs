//! Runs one prompt with nobody watching. Standard output holds only the answer; progress goes to standard error.

mod json;
mod progress;

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc::UnboundedReceiver;

use self::progress::Progress;
use crate::agent::{Engine, Event, Observer, Outcome, Prompt};
use crate::workspace::{printable, process};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// One object, at the end.
    Json,
    /// One object for each event, as it happens.
    StreamJson,
    /// Deep Code's record of the final message.
    #[value(skip)]
    Record,
}

pub enum Task {
    Prompt(Prompt),
    Slash { name: String, arguments: String },
}

pub struct Run {
    pub task: Task,
    pub format: Format,
    pub quiet: bool,
    /// Stream the text as it comes, if standard output is a terminal.
    pub stream: bool,
    pub timeout: Option<Duration>,
    pub observe: Option<Observer>,
}

/// Returns the exit code.
pub async fn run(engine: Engine, mut events: UnboundedReceiver<Event>, run: Run) -> Result<u8> {
    let Run { task, format, quiet, stream, timeout, mut observe } = run;
    let is_terminal = std::io::stdout().is_terminal();
    let live = format == Format::Text && stream && is_terminal && !quiet;
    let mut output = Output {
        format,
        live,
        is_terminal,
        summary: json::Summary::default(),
        progress: Progress::new(quiet),
        ending: None,
    };

    let mut broken = Ok(());
    // A task of its own, so that it can wind down while the engine closes.
    let mut work = tokio::spawn(begin(engine.clone(), task));
    let mut deadline = std::pin::pin!(tokio::time::sleep(timeout.unwrap_or(Duration::MAX)));
    let mut signal = std::pin::pin!(process::termination());
    let (outcome, signal_code) = loop {
        tokio::select! {
            biased;
            code = &mut signal => break (Outcome::Interrupted, u8::try_from(code).ok()),
            () = &mut deadline => {
                break (Outcome::Limit(format!("stopped at the time limit of {:?}", timeout.unwrap_or_default())), None);
            }
            ended = &mut work => break (ended?, None),
            event = events.recv() => {
                let Some(event) = event.filter(|event| !matches!(event, Event::Closed)) else { break (Outcome::Failed("the engine stopped unexpectedly".into()), None) };
                observe.iter_mut().for_each(|observe| observe(&event));
                broken = output.take(&event);
                match event {
                    Event::TurnEnded(end) => break (end.outcome, None),
                    _ if broken.is_err() => break (Outcome::Interrupted, None),
                    _ => {}
                }
            }
        }
    };
    // The answer is not kept waiting for hooks and jobs to end.
    let early = output.ending.is_some().then(|| output.finish(&outcome));
    engine.close().await;
    while let Ok(event) = events.try_recv() {
        observe.iter_mut().for_each(|observe| observe(&event));
        if early.is_none() {
            broken = broken.and(output.take(&event));
        }
    }
    broken.and(early.unwrap_or_else(|| output.finish(&outcome)))?;
    Ok(signal_code.unwrap_or(exit_code(&outcome)))
}

/// Returns only if the task starts no turn.
async fn begin(engine: Engine, task: Task) -> Outcome {
    match task {
        Task::Prompt(prompt) => engine.send(prompt),
        Task::Slash { name, arguments } => match engine.run_slash(&name, &arguments).await {
            Ok(true) => {}
            Ok(false) => return Outcome::Done,
            Err(error) => return error.into(),
        },
    }
    std::future::pending().await
}

fn exit_code(outcome: &Outcome) -> u8 {
    match outcome {
        Outcome::Done => 0,
        Outcome::Failed(_) => 1,
        Outcome::Unmet(_) => 3,
        Outcome::Limit(_) => 124,
        Outcome::Interrupted => 130,
    }
}

struct Output {
    format: Format,
    live: bool,
    is_terminal: bool,
    summary: json::Summary,
    progress: Progress,
    ending: Option<crate::agent::TurnEnd>,
}

impl Output {
    fn take(&mut self, event: &Event) -> std::io::Result<()> {
        self.summary.take(event);
        if let Event::TurnEnded(end) = event {
            self.ending = Some((**end).clone());
        }
        match (self.format, event) {
            (Format::StreamJson, event) => {
                return json::event(event).map_or(Ok(()), |line| print(&format!("{line}\n")));
            }
            (Format::Text, Event::Report(text)) => print(&format!("{}\n", printable(text)))?,
            (_, Event::Text(text)) if self.live => print(&printable(text))?,
            (_, Event::Replied { text, .. }) if self.live && !text.is_empty() && !text.ends_with('\n') => {
                print("\n")?
            }
            _ => {}
        }
        self.progress.show(event, self.live);
        Ok(())
    }

    fn finish(&mut self, outcome: &Outcome) -> std::io::Result<()> {
        let answer = self.ending.as_ref().map_or("", |end| end.answer.trim_end());
        let printed = match self.format {
            Format::Text if self.live || answer.is_empty() => Ok(()),
            Format::Text if self.is_terminal => print(&format!("{}\n", printable(answer))),
            Format::Text => print(&format!("{answer}\n")),
            Format::Record if *outcome != Outcome::Done => Ok(()),
            Format::Record => print(&format!("{}\n", self.summary.record(answer))),
            Format::Json | Format::StreamJson => {
                print(&format!("{}\n", self.summary.result(outcome, self.ending.as_ref())))
            }
        };
        self.progress.finish(outcome, self.ending.as_ref(), &self.summary.session_id);
        printed
    }
}

fn print(text: &str) -> std::io::Result<()> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}
