//! The `compact_conversation` tool. Compaction itself waits until every call of the reply has its result.

use std::sync::Arc;

use serde_json::Value;

use super::{Agent, Context, Output, Running, text};

pub fn run(agent: Arc<Agent>, arguments: Value, _: Context) -> Running {
    Box::pin(async move {
        const WORTH_IT: u64 = 20_000;
        if agent.session().conversation.context_tokens() < WORTH_IT.min(agent.model().context_window / 4) {
            return Ok(Output::text("The context is still small, so nothing was compacted."));
        }
        *agent.compaction.asked_for.lock() = Some(text(&arguments, "focus").to_owned());
        Ok(Output::text("The conversation will be compacted before your next step."))
    })
}
