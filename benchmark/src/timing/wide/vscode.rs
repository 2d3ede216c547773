//! `deepcode --editor`, asked as the VS Code extension asks it. The times leave out VS Code's own drawing.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use anyhow::{Context, Result};
use deepcode_benchmark::Reply;
use serde_json::{Value, json};

use super::background::Running;
use super::case::{Case, Input, Interface, Trial, case, nothing};
use super::history::{ID, LONG};
use super::review::CHANGED;
use crate::process::Process;
use crate::timing::session::{PROMPT, THE_END};
use crate::timing::usage::{Sample, peak_megabytes};
use crate::timing::{PATIENCE, inputs, millis};

const VSCODE: &[Interface] = &[Interface::Vscode];

static LINES: Input = Input { unit: "lines", sizes: &[500, 5000], prepare: nothing };

pub static CASES: &[Case] = &[
    case("vscode-attach", VSCODE, &LONG, |trial| {
        let _running = Running::start(trial.stage, 1, &["-r", ID])?;
        Window::open(trial)?.time(follow(ID), THE_END)
    }),
    case("vscode-changes", VSCODE, &CHANGED, |trial| {
        let _running = Running::start(trial.stage, 0, &[])?;
        let changes = json!({"changes": {"thread": begin(trial), "scope": {"Ref": "HEAD"}}});
        Window::open(trial)?.time(json!({"type": "call", "id": 1, "call": changes}), "part0.py")
    }),
    case("vscode-proposal", VSCODE, &LINES, |trial| {
        let _running = Running::start(trial.stage, 0, &[])?;
        trial.stage.put("totals.py", inputs::lines_of_source(trial.size) + "last = 1\n");
        let edit = json!({"file_path": "totals.py", "old_string": "last = 1", "new_string": "last = 2"});
        trial.stage.script([Reply::call("edit", edit)]);
        Window::open(trial)?.time(follow(&begin(trial)), r#""type":"proposal""#)
    }),
];

fn follow(thread: &str) -> Value {
    json!({"type": "follow", "stream": 1, "page": format!("c/{thread}")})
}

/// Starts a conversation in the background, and gives its id.
fn begin(trial: &Trial) -> String {
    trial.stage.run(["--mode", "ask", "--bg", PROMPT]).success().out.trim().to_owned()
}

struct Window {
    process: Process,
    lines: Receiver<String>,
}

impl Window {
    fn open(trial: &Trial) -> Result<Self> {
        let mut command = trial.stage.command(["--editor"]);
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let output = BufReader::new(process.child.stdout.take().context("it has no output")?);
        let (sender, lines) = channel();
        std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|it| sender.send(it)));
        let window = Self { process, lines };
        window.time(json!({"folders": [trial.stage.work()], "language": "en"}), "welcome")?;
        Ok(window)
    }

    fn send(&self, message: Value) -> Result<()> {
        let mut input = self.process.child.stdin.as_ref().context("it has no input")?;
        Ok(input.write_all(format!("{message}\n").as_bytes())?)
    }

    /// From a message until an answer holds `expected`. No buffer has unsaved text.
    fn time(&self, message: Value, expected: &str) -> Result<Sample> {
        let sent = Instant::now();
        self.send(message)?;
        loop {
            let line = self.lines.recv_timeout(PATIENCE).with_context(|| format!("no {expected} came"))?;
            if line.contains(expected) {
                return Ok(Sample {
                    ms: millis(sent.elapsed()),
                    mb: peak_megabytes(self.process.child.id()),
                });
            }
            let message: Value = serde_json::from_str(&line)?;
            if message["type"] == "buffer" {
                self.send(json!({"type": "buffer", "id": message["id"], "reply": "clean"}))?;
            }
        }
    }
}
