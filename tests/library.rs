//! The crate as a library, through its root names alone.

#[path = "../examples/embed.rs"]
mod example;

use deepcode::{Engine, Event, Mode, Options, Outcome};
use serde_json::json;

use crate::harness::{Reply, Request, Run, Stage};

const STAGED: &str = "RUN_AS_EMBEDDING_PROGRAM";

/// Settings come from the home folder and the environment, so an embedding program needs its own process.
fn embedded(stage: &Stage, test: &str) -> Run {
    let mut command = stage.program(std::env::current_exe().unwrap());
    command.args(["--exact", test, "--ignored", "--nocapture"]).env(STAGED, "1");
    stage.finish(command).success()
}

#[test]
fn the_example_adds_a_tool_and_answers_approvals() {
    let stage = Stage::new();
    let write = Reply::call("write", json!({"file_path": "a.txt", "content": "a"}));
    stage.script([Reply::call("ticket", json!({"id": "7"})), write, Reply::text("In cart.rs.")]);
    assert!(embedded(&stage, "library::the_example").out.contains("In cart.rs."));
    let results: Vec<_> = stage.requests().iter().flat_map(Request::results).collect();
    assert!(stage.requests()[0].tool_names().contains(&"ticket"));
    assert_eq!(results[0], "Ticket 7: the total ignores discounts.");
    assert!(results[1].contains("only read") && !stage.path("a.txt").exists());
}

#[test]
#[ignore = "the test above runs it on a stage"]
fn the_example() {
    if std::env::var_os(STAGED).is_some() {
        example::main().unwrap();
    }
}

#[test]
fn a_tool_may_fail_or_be_interrupted_and_no_pdf_restarts_the_program() {
    let stage = Stage::new();
    stage.put("a.pdf", "%PDF-1.4\n");
    let read = Reply::call("read", json!({"file_path": "a.pdf"}));
    stage.script([read, Reply::call("fails", json!({})), Reply::call("hangs", json!({}))]);
    embedded(&stage, "library::a_program_without_the_helper");
    let results: Vec<_> = stage.requests().iter().flat_map(Request::results).collect();
    assert!(results[0].contains("no PDF reader"), "{results:?}");
    assert_eq!(results[1], "Error: the database is down");
}

#[tokio::test]
#[ignore = "the test above runs it on a stage"]
async fn a_program_without_the_helper() {
    if std::env::var_os(STAGED).is_none() {
        return;
    }
    let tools = vec![
        deepcode::tool("fails", "Fails.", json!({"type": "object"}), |_| async {
            anyhow::bail!("the database is down")
        }),
        deepcode::tool("hangs", "Hangs.", json!({"type": "object"}), |_| std::future::pending()),
    ];
    let options = Options { mode: Some(Mode::Yolo), tools, ..Options::default() };
    let (engine, mut events) = Engine::start(deepcode::load_settings(".").unwrap(), options).await.unwrap();
    engine.send("go");
    loop {
        match events.recv().await.unwrap() {
            Event::ToolStarted(call) if call.name == "hangs" => engine.interrupt(),
            Event::TurnEnded(end) => break assert_eq!(end.outcome, Outcome::Interrupted),
            _ => {}
        }
    }
    engine.close().await;
}

#[tokio::test]
async fn a_tool_whose_name_the_service_would_refuse_is_named_at_the_start() {
    let stage = Stage::new();
    for (name, cause) in
        [("look up", "cannot name a tool"), ("bash", "another tool"), ("use_tool", "another tool")]
    {
        let tool = deepcode::tool(name, "Does.", json!({"type": "object"}), |_| std::future::pending());
        let options = Options { tools: vec![tool], ..Options::default() };
        let error = Engine::start(crate::steering::settings(&stage), options).await.err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
