//! Works out the steps of a shell command.
//!
//! Invariant: whatever is not understood becomes an effect that asks. tree-sitter gives the structure, but it
//! is more lenient than bash, so words, gaps and heredocs are read again here, and any disagreement asks.

mod builtins;
mod expand;
mod find;
mod flags;
mod git;
mod program;
mod redirect;
mod scripts;
mod special;
mod state;
mod statement;
mod table;
mod word;

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::Rules;
use super::effect::{Effect, Step, Sweep};
use crate::protocol::{Text, text};
pub use git::GitQueries;
use state::State;
use word::Word;

const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 48;
/// Loops and globs may multiply the work only this far: so much for each byte, and so much besides.
const FUEL_PER_BYTE: usize = 16;
const SPARE_FUEL: usize = 400_000;
/// Error recovery on hostile input is the one part of parsing that is not linear.
const PARSE_TIME: Duration = Duration::from_secs(2);
const MAX_SHOWN: usize = 200;

pub fn analyse(command: &str, workdir: &Path, rules: &Rules) -> Vec<Step> {
    let mut shell = Shell {
        rules,
        steps: Vec::new(),
        state: State::new(workdir),
        stdin: Word::Many,
        found: None,
        listed: None,
        text: shown(command),
        depth: 0,
        fuel: SPARE_FUEL + FUEL_PER_BYTE * command.len(),
        changed: false,
        names_secret: false,
        deadline: Instant::now() + PARSE_TIME,
    };
    shell.script(command);
    if shell.fuel == 0 {
        shell.steps.push(Step::new(
            shown(command),
            vec![Effect::Hidden(text!("is too complex to check", "过于复杂，无法分析"))],
        ));
    }
    if shell.steps.is_empty() {
        shell.steps.push(Step::new(shown(command), Vec::new()));
    }
    shell.steps
}

/// Whether later words choose what the program does, as with `git` or `sudo`.
pub fn dispatches(program: &str) -> bool {
    table::Program::find(program).is_some_and(|program| program.is("sub") || program.is("wraps"))
}

struct Shell<'r> {
    rules: &'r Rules,
    steps: Vec<Step>,
    state: State,
    /// What the command in hand reads from its input.
    stdin: Word,
    /// What the latest `find` selects, which any later deletion of unnamed files may be given.
    found: Option<Sweep>,
    /// What the latest [`Word::Listed`] or [`Word::Found`] stands for.
    listed: Option<Sweep>,
    /// The command in hand, as a person is shown it.
    text: String,
    depth: usize,
    fuel: usize,
    /// An earlier step may have changed the files that we look at.
    changed: bool,
    /// The command in hand expands a variable that holds a secret, or is named like one.
    names_secret: bool,
    deadline: Instant,
}

impl Shell<'_> {
    /// Returns what the script prints.
    fn script(&mut self, source: &str) -> Word {
        if source.len() > MAX_BYTES {
            return self.hidden(text!("is longer than 1 MiB; put it in a file", "超过 1 MiB；请写入文件"));
        }
        let Some(tree) = self.parse(source) else {
            return self.hidden(text!("is too complex to check", "过于复杂，无法分析"));
        };
        let root = tree.root_node();
        let margins = [source.get(..root.start_byte()), source.get(root.end_byte()..)];
        if root.has_error() || !margins.into_iter().all(|margin| margin.is_some_and(is_blank)) {
            self.unreadable();
        }
        self.statement(source, root)
    }

    fn parse(&self, source: &str) -> Option<Tree> {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
        let mut in_time = |_: &ParseState| {
            if Instant::now() < self.deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        // The grammar loses the dash of `python - <<EOF`. Words are read from the source, so any letter will do.
        let source = source.replace(" - <", " x <").replace(" - 2>", " x 2>");
        let mut read = |at: usize, _| source.as_bytes().get(at..).unwrap_or_default();
        parser.parse_with_options(&mut read, None, Some(ParseOptions::new().progress_callback(&mut in_time)))
    }

    /// Runs `inner` one level down, unless that is too deep or the fuel is spent.
    fn nested(&mut self, inner: impl FnOnce(&mut Self) -> Word) -> Word {
        if self.depth >= MAX_DEPTH {
            return self.hidden(text!("is nested too deeply to check", "嵌套过深，无法分析"));
        }
        if !self.spend(1) {
            return Word::Many;
        }
        self.depth += 1;
        let output = inner(self);
        self.depth -= 1;
        output
    }

    /// As `nested`, for code whose `cd` and variables do not outlast it.
    fn subshell(&mut self, inner: impl FnOnce(&mut Self) -> Word) -> Word {
        let outer = (self.state.clone(), self.text.clone(), self.names_secret);
        let output = self.nested(inner);
        (self.state, self.text, self.names_secret) = outer;
        output
    }

    fn spend(&mut self, amount: usize) -> bool {
        self.fuel = self.fuel.saturating_sub(amount);
        self.fuel > 0
    }

    fn push(&mut self, step: Step) {
        self.changed |= !step.effects.iter().all(Effect::only_reads);
        self.steps.push(step);
    }

    /// A step that is no command, so that no `Bash(…)` rule allows it.
    fn note(&mut self, effect: Effect) {
        let said = |step: &Step| step.text == self.text && step.effects.first() == Some(&effect);
        if !self.steps.last().is_some_and(said) {
            self.push(Step::new(&self.text, vec![effect]));
        }
    }

    fn hidden(&mut self, reason: Text) -> Word {
        self.note(Effect::Hidden(reason));
        Word::Many
    }

    fn unreadable(&mut self) -> Word {
        self.hidden(text!("has shell syntax that could not be checked", "含有无法分析的 shell 语法"))
    }

    /// The node's children without comments, checked to be all that bash would see there.
    fn children<'t>(&mut self, source: &str, node: Node<'t>) -> Vec<Node<'t>> {
        let (mut children, mut done, mut agrees) = (Vec::new(), node.start_byte(), true);
        for child in node.children(&mut node.walk()) {
            agrees &= source.get(done..child.start_byte()).is_some_and(is_blank);
            done = child.end_byte();
            if child.kind() == "comment" {
                // Bash starts a comment only at the start of a word.
                let before = source.get(..child.start_byte()).unwrap_or_default().trim_end_matches("\\\n");
                agrees &= before.is_empty() || before.ends_with([' ', '\t', '\n', ';', '&', '|', '(']);
            } else {
                children.push(child);
            }
        }
        if !agrees || !source.get(done..node.end_byte()).is_some_and(is_blank) {
            self.unreadable();
        }
        children
    }
}

fn node_text<'s>(source: &'s str, node: Node) -> &'s str {
    source.get(node.byte_range()).unwrap_or_default()
}

fn is_blank(gap: &str) -> bool {
    gap.split("\\\n").all(|piece| piece.bytes().all(|byte| matches!(byte, b' ' | b'\t' | b'\n')))
}

/// The start of the first line.
fn shown(command: &str) -> String {
    let command = command.trim();
    let start: String = command.chars().take(MAX_SHOWN).take_while(|&c| c != '\n').collect();
    if start.len() < command.len() { start + " …" } else { start }
}
