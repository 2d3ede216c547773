//! The `subagent` tool.

use std::sync::Arc;

use serde_json::Value;

use super::{Agent, Context, Output, Running, text};
use crate::agent::subagents::{self, Assignment, Role};

pub fn run(agent: Arc<Agent>, arguments: Value, context: Context) -> Running {
    Box::pin(async move {
        let mut role = Role::find(agent.settings(), text(&arguments, "subagent_type"))?;
        if let Some(model) = arguments["model"].as_str() {
            (role.model, role.keeps_host) = (Some(model.to_owned()), true);
        }
        let assignment = Assignment {
            role,
            description: text(&arguments, "description").to_owned(),
            prompt: text(&arguments, "prompt").to_owned(),
            fork: arguments["fork"] == true,
            worktree: arguments["isolation"] == "worktree",
        };
        if arguments["run_in_background"] == true {
            let id = subagents::start_in_background(&agent, assignment).await?;
            return Ok(Output::text(format!(
                "Started subagent {id}. Its report will be sent to you when it ends. \
                 To check on it, wait for, message or cancel it, call subagent_control through use_tool."
            )));
        }
        subagents::run(&agent, assignment, &context.cancel).await
    })
}
