//! What a case declares, and what it is given to run with.

use std::cell::Cell;

use anyhow::Result;
use deepcode_benchmark::{Reply, Stage};
use serde::Serialize;
use serde_json::Value;

use crate::timing::session::{PROMPT, Session};
use crate::timing::usage::Sample;

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Interface {
    Headless,
    Terminal,
    Editor,
    Subcommand,
    Page,
    /// The binary's side of the VS Code extension.
    Vscode,
}

/// The interfaces that hold a conversation.
pub const CONVERSING: &[Interface] = &[Interface::Headless, Interface::Terminal, Interface::Editor];
/// Those with a person in front of them.
pub const ATTENDED: &[Interface] = &[Interface::Terminal, Interface::Editor];
pub const HEADLESS: &[Interface] = &[Interface::Headless];
pub const TERMINAL: &[Interface] = &[Interface::Terminal];
pub const SUBCOMMAND: &[Interface] = &[Interface::Subcommand];

pub struct Case {
    pub name: &'static str,
    pub interfaces: &'static [Interface],
    pub input: &'static Input,
    pub target: Option<Target>,
    pub run: fn(&Trial) -> Result<Sample>,
}

/// What a stage is given before any timing. Neighbouring cases with the same input share the stage.
pub struct Input {
    pub unit: &'static str,
    /// The usual size and ten times that, or just one where size is not the question.
    pub sizes: &'static [usize],
    pub prepare: fn(&Stage, usize) -> Result<()>,
}

/// The most that a case may take at the size `at`.
#[derive(Clone, Copy, Serialize)]
pub struct Target {
    pub at: usize,
    pub ms: Option<f64>,
    pub mb: Option<f64>,
}

pub const fn case(
    name: &'static str,
    interfaces: &'static [Interface],
    input: &'static Input,
    run: fn(&Trial) -> Result<Sample>,
) -> Case {
    Case { name, interfaces, input, target: None, run }
}

impl Case {
    pub const fn within(self, at: usize, ms: Option<f64>, mb: Option<f64>) -> Case {
        Case { target: Some(Target { at, ms, mb }), ..self }
    }
}

pub fn nothing(_: &Stage, _: usize) -> Result<()> {
    Ok(())
}

/// One measurement. A stage serves many, so each must leave it fit for the next.
pub struct Trial<'a> {
    pub stage: &'a Stage,
    pub size: usize,
    pub interface: Interface,
    pub counter: &'a Cell<usize>,
}

impl<'a> Trial<'a> {
    /// A number that this stage has not seen, for making a change that is always a change.
    pub fn fresh(&self) -> usize {
        self.counter.replace(self.counter.get() + 1)
    }

    /// Launches deepcode with these flags and a prompt.
    pub fn start(&self, flags: &[&str]) -> Result<Session<'a>> {
        let command = |more: &[&str]| self.stage.command([flags, more].concat());
        match (self.interface, flags) {
            (Interface::Terminal, _) => Session::in_terminal(self.stage, command(&["-p", PROMPT])),
            (Interface::Editor, ["-r", id]) => {
                Session::in_editor(self.stage, self.stage.command(["--acp"]), Some(id))
            }
            (Interface::Editor, _) => Session::in_editor(self.stage, command(&["--acp"]), None),
            _ => Session::headless(self.stage, command(&["-n", PROMPT])),
        }
    }

    /// Opens the terminal interface with no prompt, and waits until it takes keys.
    pub fn open(&self, flags: &[&str]) -> Result<Session<'a>> {
        let session = Session::in_terminal(self.stage, self.stage.command(flags))?;
        session.terminal()?.first_key()?;
        Ok(session)
    }

    /// The time from launch to the first request.
    pub fn launch(&self, flags: &[&str]) -> Result<Sample> {
        let mut session = self.start(flags)?;
        let ms = session.launch()?;
        session.conclude(ms)
    }

    /// The time of a run's only call.
    pub fn call(&self, tool: &str, arguments: Value, expected: &str) -> Result<Sample> {
        self.start(&["-y"])?.last_step(Reply::call(tool, arguments), expected)
    }
}
