//! The slash commands: one table for completion, help, the docs and editors.

/// Who carries a command out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    /// Pass it to [`Engine::slash`](super::Engine::slash).
    Engine,
    Interface,
}

#[derive(Debug)]
pub struct SlashCommand {
    pub id: Slash,
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub arguments: &'static str,
    pub summary: &'static str,
    pub runner: Runner,
}

macro_rules! commands {
    ($($id:ident $runner:ident $name:literal $(| $alias:literal)*, $arguments:literal, $summary:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Slash { $($id),* }

        pub const SLASH_COMMANDS: &[SlashCommand] = &[$(SlashCommand {
            id: Slash::$id,
            name: $name,
            aliases: &[$($alias),*],
            arguments: $arguments,
            summary: $summary,
            runner: Runner::$runner,
        }),*];
    };
}

commands! {
    New Interface "new" | "clear" | "force-clear", "", "Start a new conversation";
    Resume Interface "resume" | "threads", "[ID]", "Pick an earlier conversation";
    Fork Interface "fork", "", "Carry on in a copy of this conversation";
    Continue Engine "continue", "", "Carry on with no new message";
    Undo Interface "undo", "", "Go back to before a prompt: code, conversation or both";
    Redo Engine "redo", "", "Reverse the last undo";
    Model Engine "model", "[NAME]", "Choose the model";
    Effort Engine "effort", "[off|low|high|max]", "Choose how hard the model thinks";
    Plan Engine "plan", "[TEXT]", "Plan first, and change nothing until the plan is approved";
    Permissions Engine "permissions", "[MODE]", "Show the rules in force, or change the mode";
    Compact Engine "compact" | "offload", "[FOCUS]", "Summarise the conversation to free its context";
    Cost Engine "cost" | "tokens" | "context", "", "Show cost, balance, cache and context";
    Diff Interface "diff", "", "Show what this conversation changed";
    Jobs Engine "jobs", "[kill ID]", "List or stop background commands and subagents";
    Init Engine "init", "", "Write or update AGENTS.md";
    Remember Engine "remember", "[TEXT]", "Save something to memory";
    Memory Engine "memory", "", "Show the memory and instruction files";
    Agents Engine "agents", "[NAME]", "List named agents, or switch to one";
    Skills Interface "skills", "", "Pick a skill for the next prompt";
    Hooks Engine "hooks", "", "Show the hooks and how each last ran";
    Mcp Engine "mcp", "[login|logout|reconnect NAME]", "Show MCP servers and their tools";
    Goal Engine "goal", "[OBJECTIVE|amend|pause|resume|show|clear]", "Work until reviewed criteria are met";
    Rubric Engine "rubric", "[set|next|file|show|clear|model|max-iterations]", "Have a grader check each answer";
    Verify Engine "verify", "[COMMAND|clear]", "Accept an answer only when a command passes";
    Workflow Engine "workflow", "[NAME [ARGS]|resume [ID]]", "List, run or resume workflows";
    Loop Engine "loop", "[INTERVAL PROMPT|stop]", "Repeat a prompt";
    Raw Interface "raw", "[lite|normal|raw-scrollback]", "Choose how much is shown";
    Copy Interface "copy", "", "Copy the last answer";
    Export Engine "export", "[FILE]", "Save the conversation as Markdown or JSON";
    Editor Interface "editor", "", "Write the prompt in your editor";
    Auth Interface "auth", "", "Enter an API key";
    Reload Interface "reload" | "restart", "", "Read settings, skills and hooks again";
    Theme Interface "theme", "[NAME]", "Choose the colours";
    Timestamps Interface "timestamps", "", "Show or hide the time of each prompt";
    Notifications Interface "notifications", "", "Turn the bell on or off";
    Trace Interface "trace", "", "Show where traces go";
    Update Interface "update", "", "Update deepcode";
    AutoUpdate Interface "auto-update", "", "Turn automatic updates on or off";
    Help Interface "help", "", "List commands and keys";
    Version Interface "version" | "about", "", "Show the version";
    Docs Interface "docs", "[PAGE]", "Read the manual";
    Changelog Interface "changelog", "", "Show what is new";
    Feedback Interface "feedback", "", "Prepare a bug report";
    Exit Interface "exit" | "quit" | "q", "", "Leave";
}

impl SlashCommand {
    /// By name or alias, without the slash, in any letter case.
    pub fn find(name: &str) -> Option<&'static Self> {
        let named = |known: &str| known.eq_ignore_ascii_case(name);
        SLASH_COMMANDS.iter().find(|command| named(command.name) || command.aliases.iter().any(|a| named(a)))
    }
}

/// A command's name or first argument, and the rest.
pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}
