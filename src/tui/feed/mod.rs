//! Follows one agent's events: what is finished becomes entries, and the rest is live.

pub mod agents;
mod ending;
mod entry;
mod live;
mod printer;
mod step;

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub use entry::{Entry, Fold, Look, relative};
pub use live::spinner;
pub use printer::{Printer, Unprinted};
pub use step::{MARGIN, Step, head, verb};

use super::language::{phrase, t};
use super::text;
use super::theme::Role;
use crate::agent::{Call, Event, Level, TurnEnd};
use crate::tools::{Detail, Kind, Todo};

/// Of a running command's output.
const KEPT_OUTPUT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Feed {
    entries: VecDeque<Rc<Entry>>,
    /// How many of the oldest entries were let go to stay within `max_bytes`.
    forgotten: usize,
    bytes: usize,
    max_bytes: usize,
    unprinted: Vec<Unprinted>,
    turn: Option<Turn>,
    reply: Reply,
    running: Vec<Running>,
    /// Something that the engine waits for, which is neither the model nor a tool.
    waiting: Option<String>,
    todos: Vec<Todo>,
    queue: Vec<String>,
}

struct Turn {
    /// When the present wait began.
    since: Instant,
    /// Until the model is asked, a command is the user's own.
    asked_model: bool,
    retries: Option<(u32, String)>,
    /// The files that a prompt names are read before it enters, but shown after it.
    attached: Vec<Entry>,
}

#[derive(Default)]
struct Reply {
    phase: Phase,
    reasoning: String,
    text: String,
    /// Whether any of it came as a stream; a resumed conversation's does not.
    streamed: bool,
}

#[derive(Default)]
enum Phase {
    #[default]
    Between,
    Requested,
    Thinking,
    Answering,
    Calling {
        name: String,
        bytes: usize,
    },
    Silent(Instant),
    Retrying {
        cause: String,
        attempt: u32,
        of: u32,
        at: Instant,
    },
}

struct Running {
    call: Call,
    since: Instant,
    output: String,
}

impl Feed {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, ..Self::default() }
    }

    pub fn is_busy(&self) -> bool {
        self.turn.is_some() || self.waiting.is_some()
    }

    /// The numbers of the entries that are still kept.
    pub fn range(&self) -> std::ops::Range<usize> {
        self.forgotten..self.forgotten + self.entries.len()
    }

    pub fn entry(&self, number: usize) -> Option<&Rc<Entry>> {
        self.entries.get(number.checked_sub(self.forgotten)?)
    }

    pub fn last_answer(&self) -> Option<&str> {
        self.entries.iter().rev().find_map(|entry| match &**entry {
            Entry::Answer(text) => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn running_command(&self) -> Option<&str> {
        self.running
            .iter()
            .rev()
            .find(|running| running.call.kind == Kind::Run)
            .map(|running| &*running.call.id)
    }

    pub fn take_unprinted(&mut self) -> Vec<Unprinted> {
        std::mem::take(&mut self.unprinted)
    }

    /// Begins another conversation, and has the last `turns` of its history printed.
    pub fn start_over(&mut self, history: Vec<Event>, turns: usize) {
        let mut unprinted = self.take_unprinted();
        *self = Self::new(self.max_bytes);
        history.into_iter().for_each(|event| self.follow(event));
        let prompts =
            self.entries.iter().enumerate().filter(|(_, entry)| matches!(***entry, Entry::Prompt { .. }));
        let starts: Vec<usize> = prompts.map(|(index, _)| index).collect();
        let start = if starts.len() > turns { starts[starts.len() - turns] } else { 0 };
        if start > 0 {
            unprinted.push(Unprinted::Entry(
                Entry::Notice(Level::Info, t!("Ctrl+O shows the earlier turns.")).into(),
            ));
        }
        unprinted.extend(self.entries.range(start..).cloned().map(Unprinted::Entry).chain([Unprinted::End]));
        (self.unprinted, self.running) = (unprinted, Vec::new());
    }

    /// Has the prompts and answers printed again.
    pub fn reprint(&mut self) {
        let talk =
            self.entries.iter().filter(|entry| matches!(***entry, Entry::Prompt { .. } | Entry::Answer(_)));
        self.unprinted.extend(talk.cloned().map(Unprinted::Entry));
    }

    pub fn push(&mut self, entry: Entry) {
        let entry = self.keep(entry);
        self.unprinted.push(Unprinted::Entry(entry));
    }

    pub fn extend(&mut self, entries: impl IntoIterator<Item = Entry>) {
        entries.into_iter().for_each(|entry| self.push(entry));
    }

    pub fn say(&mut self, text: String) {
        self.push(Entry::Notice(Level::Info, text));
    }

    pub fn complain(&mut self, error: impl std::fmt::Display) {
        self.push(Entry::Notice(Level::Error, phrase(&format!("{error:#}"))));
    }

    fn keep(&mut self, entry: Entry) -> Rc<Entry> {
        while self.bytes > self.max_bytes
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.bytes();
            self.forgotten += 1;
        }
        self.bytes += entry.bytes();
        let entry = Rc::new(entry);
        self.entries.push_back(entry.clone());
        entry
    }

    pub fn follow(&mut self, event: Event) {
        match event {
            Event::TurnStarted => {
                self.turn = Some(Turn {
                    since: Instant::now(),
                    asked_model: false,
                    retries: None,
                    attached: Vec::new(),
                })
            }
            Event::Prompted { text, pictures } => {
                self.push(Entry::Prompt {
                    text,
                    pictures,
                    at: self.turn.as_ref().map(|_| jiff::Timestamp::now()),
                });
                let attached = self.turn.as_mut().map(|turn| std::mem::take(&mut turn.attached));
                self.extend(attached.unwrap_or_default());
            }
            Event::Queue(queue) => self.queue = queue,
            Event::Requested { .. } => {
                self.turn.iter_mut().for_each(|turn| turn.asked_model = true);
                self.enter(Phase::Requested);
            }
            Event::Reasoning(text) => {
                if self.reply.reasoning.is_empty() {
                    self.note_retries();
                }
                (self.reply.phase, self.reply.streamed) = (Phase::Thinking, true);
                self.reply.reasoning += &text;
            }
            Event::Text(text) => {
                self.end_thought();
                (self.reply.phase, self.reply.streamed) = (Phase::Answering, true);
                self.reply.text += &text;
                self.unprinted.push(Unprinted::Text(text));
            }
            Event::Calling { name, bytes } => {
                self.end_thought();
                self.reply.phase = Phase::Calling { name, bytes };
            }
            Event::Silent(time) => {
                self.reply.phase =
                    Phase::Silent(Instant::now().checked_sub(time).unwrap_or_else(Instant::now));
            }
            Event::Retrying { cause, attempt, of, delay } => self.retry(phrase(&cause), attempt, of, delay),
            Event::Replied { text, reasoning, .. } => self.end_reply(text, reasoning),
            Event::ToolStarted(call) => {
                self.running.push(Running { call, since: Instant::now(), output: String::new() })
            }
            Event::ToolOutput { id, text } => {
                if let Some(Running { output, .. }) =
                    self.running.iter_mut().find(|running| running.call.id == id)
                {
                    *output += &text;
                    if output.len() > 2 * KEPT_OUTPUT_BYTES {
                        *output = text::tail(output, KEPT_OUTPUT_BYTES).to_owned();
                    }
                }
            }
            Event::ToolFinished { id, text, failed, detail, elapsed } => {
                let Some(index) = self.running.iter().position(|running| running.call.id == id) else {
                    return;
                };
                let Call { kind, name, subject, .. } = self.running.remove(index).call;
                if let Detail::Todos(todos) = &detail {
                    self.todos.clone_from(todos);
                }
                let by_user = self.turn.as_ref().is_some_and(|turn| !turn.asked_model);
                let step = Step {
                    kind,
                    name,
                    subject,
                    text,
                    failed,
                    detail,
                    elapsed,
                    by_user: by_user && kind == Kind::Run,
                };
                match &mut self.turn {
                    Some(turn) if by_user && step.is_look() => turn.attached.push(Entry::Step(step)),
                    _ => self.push(Entry::Step(step)),
                }
                self.enter(Phase::Between);
            }
            Event::FilesChanged { paths, .. } if !paths.is_empty() => self.push(Entry::Changed(paths)),
            Event::Notice { level, text } => self.push(Entry::Notice(level, phrase(&text))),
            Event::Report(text) => {
                self.push(Entry::Report(text.lines().map(phrase).collect::<Vec<_>>().join("\n")))
            }
            Event::Waiting(cause) => self.waiting = cause.as_deref().map(phrase),
            Event::Undone { prompts, files } => {
                self.extend(ending::of_undo(t!("undo"), prompts, files, "/redo"))
            }
            Event::Redone { prompts, files } => {
                self.extend(ending::of_undo(t!("redo"), prompts, files, "/undo"))
            }
            Event::TurnEnded(end) => self.end_turn(*end),
            _ => {}
        }
    }

    fn enter(&mut self, phase: Phase) {
        self.reply.phase = phase;
        self.turn.iter_mut().for_each(|turn| turn.since = Instant::now());
    }

    fn retry(&mut self, cause: String, attempt: u32, of: u32, delay: Duration) {
        if !std::mem::take(&mut self.reply).text.is_empty() {
            self.unprinted.push(Unprinted::Void);
        }
        if let Some(turn) = &mut self.turn {
            turn.retries = Some((attempt, cause.clone()));
        }
        self.enter(Phase::Retrying { cause, attempt, of, at: Instant::now() + delay });
    }

    fn note_retries(&mut self) {
        if let Some((attempt, cause)) = self.turn.as_mut().and_then(|turn| turn.retries.take()) {
            let text = t!("{} · went through on try {}", cause, attempt);
            self.push(Entry::Mark(t!("retry"), Role::Detail, vec![Role::Detail.span(text)]));
        }
    }

    fn end_thought(&mut self) {
        self.note_retries();
        let text = std::mem::take(&mut self.reply.reasoning);
        if !text.trim().is_empty() {
            let elapsed = self.turn.as_ref().map(|turn| turn.since.elapsed()).unwrap_or_default();
            self.push(Entry::Thought { text, elapsed });
        }
    }

    fn end_reply(&mut self, text: String, reasoning: String) {
        if !self.reply.streamed {
            self.reply.reasoning = reasoning;
        }
        if !self.reply.reasoning.is_empty() {
            self.end_thought();
        }
        let shown = std::mem::take(&mut self.reply).text;
        if !shown.is_empty() {
            self.unprinted.push(Unprinted::End);
        }
        match (text.trim().is_empty(), shown.is_empty()) {
            (true, _) => {}
            (false, true) => self.push(Entry::Answer(text)),
            (false, false) => drop(self.keep(Entry::Answer(text))),
        }
    }

    fn end_turn(&mut self, end: TurnEnd) {
        self.end_reply(self.reply.text.clone(), String::new());
        self.unprinted.push(Unprinted::End);
        self.running.clear();
        let asked_model = self.turn.take().is_some_and(|turn| turn.asked_model);
        self.extend(ending::of_turn(end, asked_model));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn t8_memory_levels_off() {
        let mut feed = Feed::new(100_000);
        for number in 0..5_000 {
            feed.follow(Event::Replied {
                text: format!("{number:1000}"),
                reasoning: String::new(),
                has_calls: false,
            });
            feed.take_unprinted();
        }
        assert!(feed.range().len() <= 101);
        assert_eq!(feed.range().end, 5_000);
        assert_eq!(feed.last_answer().unwrap().trim(), "4999");
    }
}
