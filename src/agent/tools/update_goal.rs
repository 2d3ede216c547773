//! The `update_goal` tool. Saying that a goal is complete does not make it so: the grader decides.

use std::sync::Arc;

use serde_json::Value;

use super::{Agent, Context, Output, Running, text};
use crate::agent::criteria;

pub fn run(agent: Arc<Agent>, arguments: Value, _: Context) -> Running {
    Box::pin(async move {
        anyhow::ensure!(criteria::active_goal(&agent.session().conversation).is_some(), "no goal is active");
        if text(&arguments, "status") == "blocked" {
            criteria::block_goal(&agent, text(&arguments, "note"))?;
            return Ok(Output::text("The goal is paused. Tell the user what you need."));
        }
        Ok(Output::text("Give your final answer now; it will then be graded."))
    })
}
