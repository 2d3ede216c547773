//! Turns what hooks printed, and how they exited, into verdicts.

use serde::Deserialize;
use serde_json::Value;

use super::{HookEvent, tool_names};
use crate::extensions::text::clip;
use crate::permissions::Verdict;
use crate::workspace::process::Captured;

/// What all the hooks of one event came to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdicts {
    /// Do not go ahead, for this reason. It beats `permission`.
    pub block: Option<String>,
    /// Before a call: `Allow` spares the user the question, but never lifts a refusal; `Ask` forces one.
    pub permission: Option<Verdict>,
    /// Why a hook wants the user asked.
    pub ask_reason: Option<String>,
    /// Before a call: run it with these instead, once they are validated and judged.
    pub arguments: Option<Value>,
    /// For the model.
    pub context: Vec<String>,
    /// For the user: hooks' messages, and hooks that failed.
    pub notices: Vec<String>,
    /// End the turn, for this reason.
    pub stop: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    #[serde(rename = "continue")]
    go_on: Option<bool>,
    stop_reason: Option<String>,
    system_message: Option<String>,
    decision: Option<String>,
    reason: Option<String>,
    hook_specific_output: Option<Specific>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Specific {
    additional_context: Option<String>,
    permission_decision: Option<String>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Value>,
    decision: Option<Decision>,
}

/// `PermissionRequest`'s answer.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Decision {
    behavior: Option<String>,
    message: Option<String>,
    interrupt: Option<bool>,
    updated_input: Option<Value>,
}

pub fn ending(ran: &Captured) -> String {
    ran.exit.map_or("ended by a signal".to_owned(), |code| format!("exit {code}"))
}

impl Verdicts {
    /// Adds one hook's result. The error completes "The hook …".
    pub(super) fn absorb(&mut self, event: &HookEvent, ran: &Captured) -> Result<(), String> {
        let (stdout, stderr) = (ran.stdout.trim_start_matches('\u{feff}').trim(), ran.stderr.trim());
        // Linters often report on stdout alone.
        let said = if stderr.is_empty() { stdout } else { stderr };
        match ran.exit {
            Some(0) => {}
            Some(2) => {
                self.object(event, Some(said.to_owned()));
                return Ok(());
            }
            _ => return Err(format!("failed ({}) {}", ending(ran), clip(said, 500)).trim_end().to_owned()),
        }
        // A shell profile or a tool may print before the reply does.
        let last_line = stdout.lines().next_back().unwrap_or_default();
        let json = [stdout, last_line].into_iter().find_map(as_reply);
        let takes_text = matches!(event, HookEvent::SessionStart { .. } | HookEvent::UserPromptSubmit { .. });
        match json.map(Reply::deserialize) {
            Some(Ok(reply)) => return self.obey(event, reply),
            Some(Err(error)) => return Err(format!("gave a reply with a bad value: {error}")),
            None if takes_text && !stdout.is_empty() => self.context.push(stdout.to_owned()),
            None if stdout.starts_with('{') && serde_json::from_str::<Value>(stdout).is_err() => {
                return Err("printed JSON that does not parse, so it was ignored".to_owned());
            }
            None => {}
        }
        Ok(())
    }

    fn obey(&mut self, event: &HookEvent, reply: Reply) -> Result<(), String> {
        let specific = reply.hook_specific_output.unwrap_or_default();
        let request = specific.decision.unwrap_or_default();
        let reason = specific.permission_decision_reason.or(request.message).or(reply.reason);
        self.notices.extend(reply.system_message);
        self.context.extend(specific.additional_context.filter(|text| !text.trim().is_empty()));
        if reply.go_on == Some(false) || request.interrupt == Some(true) {
            let why = reply.stop_reason.or(reason.clone());
            self.stop
                .get_or_insert(why.unwrap_or_else(|| format!("A {} hook ended the turn.", event.name())));
        }
        let before_call = matches!(event, HookEvent::PreToolUse { .. } | HookEvent::PermissionRequest { .. });
        if let Some(tool) = event.tool().filter(|_| before_call)
            && let Some(input) = specific.updated_input.or(request.updated_input)
        {
            self.arguments.get_or_insert(tool_names::arguments(tool.name, input));
        }
        let decision = specific.permission_decision.or(request.behavior).or(reply.decision);
        match decision.unwrap_or_default().to_lowercase().as_str() {
            "block" | "deny" => self.object(event, reason),
            "ask" if before_call => {
                self.permission = Some(Verdict::Ask);
                self.ask_reason = self.ask_reason.take().or(reason);
            }
            "allow" | "approve" if before_call => self.permission = self.permission.or(Some(Verdict::Allow)),
            "" | "ask" | "allow" | "approve" | "defer" => {}
            other => {
                return Err(format!("gave the unknown decision `{other}`; use allow, ask, deny or block"));
            }
        }
        Ok(())
    }

    /// Exit code 2, or a decision to block.
    fn object(&mut self, event: &HookEvent, reason: Option<String>) {
        let reason = reason.filter(|reason| !reason.is_empty());
        let reason =
            reason.unwrap_or_else(|| format!("A {} hook objected and gave no reason.", event.name()));
        match event {
            HookEvent::UserPromptSubmit { .. }
            | HookEvent::PreToolUse { .. }
            | HookEvent::PermissionRequest { .. }
            | HookEvent::PreCompact { .. }
            | HookEvent::Stop { .. } => {
                self.block =
                    Some(self.block.take().map_or(reason.clone(), |earlier| format!("{earlier}\n{reason}")));
            }
            HookEvent::PostToolUse { .. }
            | HookEvent::PostToolUseFailure { .. }
            | HookEvent::SubagentStop { .. } => {
                self.context.push(reason);
            }
            _ => self.notices.push(reason),
        }
    }
}

/// JSON that speaks to us, as opposed to data that a hook happens to print.
fn as_reply(text: &str) -> Option<Value> {
    let keys =
        ["continue", "systemMessage", "suppressOutput", "terminalSequence", "decision", "hookSpecificOutput"];
    let fields: serde_json::Map<String, Value> = serde_json::from_str(text).ok()?;
    (fields.is_empty() || keys.iter().any(|key| fields.contains_key(*key))).then_some(Value::Object(fields))
}
