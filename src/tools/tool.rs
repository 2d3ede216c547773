//! What a tool is, and what it may ask of the agent that runs it.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::conversation::seen::View;
use crate::deepseek::{Model, ToolSpec};
use crate::permissions::{Action, Confinement};
use crate::protocol::{Answer, Detail, FileDiff, Kind, Language, Mode, Prepared, Question, Text, text};

/// `spec!("read")` is `tool-schemas/read.json`, parsed once.
macro_rules! spec {
    ($name:literal) => {{
        static SPEC: std::sync::LazyLock<$crate::deepseek::ToolSpec> = std::sync::LazyLock::new(|| {
            let text = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/tool-schemas/", $name, ".json"));
            serde_json::from_str(text).expect("bundled schemas are valid")
        });
        &*SPEC
    }};
}
pub(crate) use spec;

/// Arguments have been repaired and checked against the schema before any method sees them.
/// An error becomes a result for the model, so word it as the cause, then the remedy.
#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    /// Whether someone else wrote the schema, so that our aliases do not apply to it.
    fn is_foreign(&self) -> bool {
        self.spec().name.starts_with("mcp__")
    }

    /// Whether what a call does depends on the call before it, which must then end before this one is judged.
    fn keeps_state(&self) -> bool {
        false
    }

    /// The arguments, with each path spelt as its file is stored, so that the call is judged by what it opens.
    async fn locate(&self, arguments: Value) -> Value {
        arguments
    }

    /// What this call would do. Has no effects.
    fn intent(&self, _arguments: &Value) -> anyhow::Result<Intent> {
        Ok(Intent { action: Action::External, kind: Kind::Other, subject: String::new() })
    }

    /// The change to show when asking for approval. An error means that the call would fail anyway.
    async fn preview(&self, _arguments: &Value) -> anyhow::Result<Option<FileDiff>> {
        Ok(None)
    }

    /// Must return within about 50 ms of `context.cancel`, with whatever output it has.
    async fn run(&self, arguments: Value, context: &Context) -> anyhow::Result<Output>;

    /// Lets attempts use it. It allows nothing: the call is judged like any other.
    fn claims_to_only_read(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
pub struct Intent {
    pub action: Action,
    pub kind: Kind,
    /// What the call is about, for people: a relative path, a command, a pattern.
    pub subject: String,
}

impl Intent {
    /// For a call that touches nothing outside the conversation.
    pub fn inert(kind: Kind, subject: impl Into<String>) -> Self {
        Self { action: Action::Inert, kind, subject: subject.into() }
    }
}

/// One call's surroundings.
#[derive(Clone)]
pub struct Context {
    pub call_id: String,
    pub cancel: CancellationToken,
    /// The sandbox that a command must run in.
    pub confinement: Option<Confinement>,
    /// The command shows what files hold, so its output must stay exact.
    pub shows_content: bool,
    /// The user approved only part of this edit.
    pub kept: Option<Arc<KeptHunks>>,
    pub host: Arc<dyn Host>,
}

/// The diff that the user was shown, and the indices of the hunks that they approved.
pub struct KeptHunks {
    pub shown: crate::protocol::FileDiff,
    pub indices: Vec<usize>,
}

impl Context {
    /// For work that has yet to make a call.
    pub fn new(host: Arc<dyn Host>, cancel: CancellationToken) -> Self {
        Self { call_id: String::new(), cancel, confinement: None, shows_content: false, kept: None, host }
    }
}

/// The agent, as its tools and its gate see it.
#[async_trait]
pub trait Host: Send + Sync {
    /// Shows more of a running call's output.
    fn progress(&self, call_id: &str, text: &str);

    /// Whether a search may show this file's content. Secret and denied files are left out.
    fn may_search(&self, path: &std::path::Path) -> bool;

    /// Whether the rules allow a web host without asking.
    fn may_visit(&self, host: &str) -> bool;

    /// Runs another tool through the gate.
    async fn call(&self, name: &str, arguments: Value, context: &Context) -> Output;

    /// `None` if the wait was cancelled.
    async fn ask(&self, question: Question, cancel: &CancellationToken) -> Option<Answer>;

    /// Puts a question to the fast model, which knows nothing else. `None` if there is no whole reply.
    async fn consult(&self, system: &str, question: String) -> Option<String>;

    /// Gives its report or, if it runs in the background, its id.
    async fn run_subagent(
        &self,
        assignment: Assignment,
        cancel: &CancellationToken,
    ) -> anyhow::Result<Output>;

    /// The model in use, whose host may have a search of its own. Fails if no more may be spent.
    fn search_model(&self) -> anyhow::Result<Arc<Model>>;

    fn bill_search(&self, model: &Model) -> anyhow::Result<()>;

    fn mode(&self) -> Mode;

    fn leave_plan_mode(&self);

    /// Ends the turn once this reply's calls have run. With a prompt, a new conversation begins with it.
    fn end_turn(&self, next_prompt: Option<String>);

    fn conversation_id(&self) -> String;

    /// Has the conversation compacted before the next step. False if it is too small for that to pay.
    fn request_compaction(&self, focus: &str) -> bool;

    /// Fails if no goal is active. With a reason, the goal is paused as blocked.
    fn update_goal(&self, blocked_by: Option<&str>) -> anyhow::Result<()>;
}

/// The work of a subagent.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Assignment {
    /// Its type, by name. `None` is the grader, which the model cannot ask for.
    pub kind: Option<String>,
    pub model: Option<String>,
    pub description: String,
    pub prompt: String,
    /// It starts from the parent's messages, and so from its cached prefix.
    pub fork: bool,
    pub worktree: bool,
    pub background: bool,
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Output {
    /// For the model. It sees no error flag, so the text must explain itself.
    pub text: String,
    pub failed: bool,
    pub pictures: Vec<Prepared>,
    pub detail: Detail,
    /// What it tells the model of files.
    pub seen: Vec<View>,
    /// What the sandbox refused the command.
    #[serde(skip)]
    pub refused: Vec<String>,
}

impl Output {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn error(cause: impl std::fmt::Display) -> Self {
        let cause = Text::of(cause);
        let is_translated = cause.get(Language::Chinese) != &*cause;
        let error = text!("Error: {cause}", "错误：{cause}");
        let text = error.to_string();
        let detail = if is_translated { Detail::Error(error) } else { Detail::None };
        Self { text, failed: true, detail, ..Self::default() }
    }

    pub fn with(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }
}

/// An argument that is text, or nothing.
pub fn string<'a>(arguments: &'a Value, name: &str) -> &'a str {
    arguments[name].as_str().unwrap_or_default()
}
