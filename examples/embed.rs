// Runs one prompt with a tool of its own, and approves only that tool.

use std::process::ExitCode;

use deepcode::{Answer, Engine, Event, Options, Outcome, Question};
use serde_json::json;

#[tokio::main]
pub async fn main() -> anyhow::Result<ExitCode> {
    if let Some(code) = deepcode::helper_main() {
        return Ok(code);
    }
    let schema = json!({"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]});
    let ticket = deepcode::tool("ticket", "Looks up a ticket.", schema, |arguments| async move {
        Ok(format!("Ticket {}: the total ignores discounts.", arguments["id"]))
    });
    let options = Options { interactive: true, tools: vec![ticket], ..Options::default() };
    let (engine, mut events) = Engine::start(deepcode::load_settings(".")?, options).await?;

    engine.send("Where would you fix ticket 7?");
    let outcome = loop {
        match events.recv().await {
            Some(Event::Text(text)) => print!("{text}"),
            Some(Event::Asked { id, question, .. }) => match question {
                Question::Approval { call, .. } if call.name == "ticket" => engine.answer(id, Answer::Allow),
                _ => engine.answer(id, Answer::Refuse("only read".into())),
            },
            Some(Event::TurnEnded(end)) => break end.outcome,
            Some(_) => {}
            None => break Outcome::Interrupted,
        }
    };
    engine.close().await;
    outcome.reason().map_or(Ok(ExitCode::SUCCESS), |reason| anyhow::bail!("{reason}"))
}
