//! The `subagent_control` tool, for subagents that run in the background.

use std::sync::Arc;

use serde_json::Value;

use super::{Agent, Context, Output, Running, text};

pub fn run(agent: Arc<Agent>, arguments: Value, context: Context) -> Running {
    Box::pin(async move {
        let (subagents, id) = (&agent.subagents, text(&arguments, "id"));
        match text(&arguments, "action") {
            "list" => {
                let lines = subagents.list();
                return Ok(Output::text(if lines.is_empty() {
                    "No subagent runs in the background.".into()
                } else {
                    lines.join("\n")
                }));
            }
            "message" => subagents.message(id, text(&arguments, "message"))?,
            "cancel" => subagents.cancel(id).await?,
            "wait" => context.cancel.run_until_cancelled(subagents.wait(id)).await.transpose().map(drop)?,
            _ => {}
        }
        subagents.check(id).map(Output::text)
    })
}
