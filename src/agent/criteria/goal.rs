//! The goal, as the log keeps it.
//!
//! Invariant: undoing a turn takes back a goal that was set in it, and its being met or blocked there, but
//! never the user's own pause or clear.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::session::{Conversation, Entry};

const STATE: &str = "goal";

#[derive(Serialize, Deserialize)]
pub struct Goal {
    pub objective: String,
    pub criteria: String,
    /// With the reason.
    pub paused: Option<String>,
    /// The turn whose prompt set it.
    pub turn: u64,
}

impl Goal {
    pub fn of(agent: &Agent) -> Option<Self> {
        agent.session().conversation.state(STATE)
    }

    /// What the user says of it lasts as long as the goal itself.
    pub fn save(&self, agent: &Agent) -> Result<()> {
        log(agent, Some(self), Some(self.turn))
    }

    pub fn clear(agent: &Agent) -> Result<()> {
        log(agent, None, None)
    }

    /// Ends the work on an active goal: it is met, or else paused for this reason.
    pub fn conclude(agent: &Agent, unmet: Option<String>) -> Result<()> {
        let Some(goal) = Self::of(agent).filter(|goal| goal.paused.is_none()) else { return Ok(()) };
        let turn = agent.session().conversation.prompts().next_back().map(|(turn, ..)| turn);
        log(agent, unmet.map(|reason| Self { paused: Some(reason), ..goal }).as_ref(), turn)
    }
}

fn log(agent: &Agent, goal: Option<&Goal>, turn: Option<u64>) -> Result<()> {
    agent.log(Entry::State { key: STATE.into(), value: serde_json::to_value(goal)?, turn })?;
    agent.report_status();
    Ok(())
}

pub fn active_goal(conversation: &Conversation) -> Option<String> {
    conversation.state::<Goal>(STATE).filter(|goal| goal.paused.is_none()).map(|goal| goal.objective)
}

pub fn block_goal(agent: &Agent, reason: &str) -> Result<()> {
    agent.channel.warn(format!("The goal is blocked: {reason}. /goal resume takes it up again."));
    Goal::conclude(agent, Some(format!("blocked: {reason}")))
}
