//! What the engine tells a front end.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::*;

/// Text in events comes from models, tools and files: clean it before it reaches a terminal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// A conversation was started, resumed or forked. Always the first event.
    Opened(Box<Opened>),
    Status(Status),
    /// The commands that run in the background, whenever they or their ports change.
    Jobs(Vec<RunningJob>),
    /// The prompts and resources of the MCP servers have changed. Only an interactive engine sends it.
    McpMenu(McpMenu),

    /// A turn began, by a prompt or by itself (a goal, a loop, `/continue`).
    TurnStarted,
    /// A prompt entered the conversation; for a queued one, this is when it leaves the queue.
    Prompted {
        text: String,
        pictures: usize,
    },
    /// The stored files of the pictures that came with the prompt or the result just before.
    Pictures(Vec<PathBuf>),
    /// The prompts that wait for the next step.
    Queue(Vec<String>),
    /// Prompts that did not enter the conversation, oldest first, for the user to send again.
    Returned(Vec<Prompt>),

    Requested {
        model: String,
    },
    Reasoning(String),
    Text(String),
    /// The text since `Requested` was reasoning, and comes again as that.
    Retracted,
    /// The model is writing a call.
    Calling {
        name: String,
        bytes: usize,
    },
    /// The service has been silent this long.
    Silent(Duration),
    /// What was streamed since `Requested` is void; the request is sent again after `delay`.
    Retrying {
        cause: Text,
        attempt: u32,
        of: u32,
        delay: Duration,
    },
    /// The reply is complete, or was interrupted. It repeats what was streamed.
    Replied {
        text: String,
        reasoning: String,
        has_calls: bool,
    },
    /// A request was paid for. `purpose` is "step", or names a side request.
    Billed {
        model: String,
        purpose: String,
        usage: Usage,
        rates: Option<Rates>,
    },
    /// Something without tokens was paid for. `purpose` is "search".
    Charged {
        model: String,
        purpose: String,
        cost: Money,
    },

    ToolStarted(Call),
    ToolOutput {
        id: String,
        text: String,
    },
    /// Also follows a call that was refused; every `ToolFinished` has a `ToolStarted`.
    ToolFinished {
        id: String,
        text: String,
        failed: bool,
        detail: Detail,
        elapsed: Duration,
    },
    /// A rule, a hook or the user did not allow this call, or nobody was there to, and its `ToolStarted`
    /// follows. Or the sandbox has refused a part of what it did.
    Refused {
        call: Box<Call>,
        reason: Text,
    },
    /// The files that a command turned out to change. It may come after the next step has begun.
    FilesChanged {
        id: String,
        paths: Vec<PathBuf>,
    },
    /// A slip of the model's was absorbed, by the repair or guard of this name. For statistics.
    Absorbed(String),

    /// Answer with [`Connection::answer`]. Several may be open at once.
    Asked {
        id: u64,
        asker: Option<String>,
        question: Question,
    },
    /// The question was answered, by any client, or no longer needs to be.
    Withdrawn {
        id: u64,
    },

    Notice {
        level: Level,
        text: Text,
    },
    /// What a slash command has to say.
    Report(Text),
    Cost(Box<CostReport>),
    /// The engine waits for something that is neither the model nor a tool; `None` when that is over.
    Waiting(Option<Text>),

    SubagentStarted {
        id: String,
        name: String,
        description: String,
        background: bool,
    },
    /// Something happened in a subagent. Its questions arrive unwrapped, with its name.
    Subagent {
        id: String,
        event: Box<Event>,
    },
    SubagentEnded {
        id: String,
        failed: bool,
    },
    /// How the attempts at a prompt stand, whenever that changes. Their own events come as subagents'.
    Attempts(Race),

    Undone {
        prompts: usize,
        files: Restored,
    },
    Redone {
        prompts: usize,
        files: Restored,
    },
    TurnEnded(Box<TurnEnd>),
    /// The engine has shut down. Always the last event.
    Closed,
}

/// Sees every event that a front end does.
pub type Observer = Box<dyn FnMut(&Event) + Send>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opened {
    pub id: String,
    pub title: String,
    pub branch: Option<String>,
    /// This and `history` are empty unless the engine is interactive.
    pub instruction_files: Vec<PathBuf>,
    /// Name and description.
    pub skills: Vec<(String, String)>,
    /// Those that `/model` offers.
    pub models: Vec<String>,
    /// The conversation so far: `Prompted`, `Replied`, `ToolStarted`, `ToolFinished`, `Pictures` and `Notice`.
    pub history: Vec<Event>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub model: String,
    pub vision: bool,
    pub effort: Effort,
    pub mode: Mode,
    pub context_tokens: u64,
    pub context_window: u64,
    /// This conversation's, subagents and side requests included.
    pub spend: Spend,
    /// The price of the next request if the cache has expired.
    pub cold_price: Option<Money>,
    pub title: String,
    pub goal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningJob {
    pub id: String,
    pub command: String,
    /// Where the user can reach it on loopback.
    pub ports: Vec<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Info,
    Warning,
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnEnd {
    pub outcome: Outcome,
    /// The last reply's text, if it had no calls.
    pub answer: String,
    pub steps: u32,
    pub elapsed: Duration,
    pub spend: Spend,
    pub files: Vec<Changed>,
}

/// How a turn ended. The texts say what happened and what to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Interrupted,
    /// A limit on steps, time or cost.
    Limit(Text),
    /// A rubric, goal or `--verify` command is not met.
    Unmet(Text),
    Failed(Text),
}

impl Outcome {
    /// As JSON output and traces give it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Interrupted => "interrupted",
            Self::Limit(_) => "limit",
            Self::Unmet(_) => "unmet",
            Self::Failed(_) => "failed",
        }
    }

    /// Why the work is not done; `None` if it is.
    pub fn reason(&self) -> Option<Text> {
        match self {
            Self::Done => None,
            Self::Interrupted => Some(text!("interrupted", "已中断")),
            Self::Limit(reason) | Self::Unmet(reason) | Self::Failed(reason) => Some(reason.clone()),
        }
    }
}
