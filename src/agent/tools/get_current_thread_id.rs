//! The `get_current_thread_id` tool.

use std::sync::Arc;

use serde_json::Value;

use super::{Agent, Context, Output, Running};

pub fn run(agent: Arc<Agent>, _: Value, _: Context) -> Running {
    Box::pin(async move { Ok(Output::text(agent.session().conversation.header.id.clone())) })
}
