//! Several clients of one conversation's socket.

use std::time::Duration;

use serde_json::json;

use super::Desk;
use super::client::Client;
use crate::engine::bash;
use crate::harness::Reply;

#[test]
fn all_see_the_same_events_and_the_first_answer_wins() {
    let desk = Desk::new();
    desk.script([bash("echo once >> made"), Reply::text("Made.")]);
    desk.start(&["make it"]);
    let [mut first, mut second] = [(); 2].map(|()| Client::join(&desk));
    let id = first.until("Asked")["id"].clone();
    assert_eq!(second.until("Asked")["id"], id);
    (first.events, second.events) = Default::default();

    first.tell(json!({"Answer": {"id": id, "answer": "Allow"}}));
    assert_eq!(second.until("Withdrawn")["id"], id);
    second.tell(json!({"Answer": {"id": id, "answer": {"Refuse": "too late"}}}));
    for client in [&mut first, &mut second] {
        assert_eq!(client.until("TurnEnded")["answer"], "Made.");
    }
    assert_eq!(first.events, second.events);
    assert_eq!(desk.get("made"), b"once\n");

    second.send("and now this");
    assert_eq!(first.until("Prompted")["text"], "and now this");
}

#[test]
fn a_client_that_keeps_reconnecting_misses_nothing_and_sees_nothing_twice() {
    let desk = Desk::new();
    desk.start(&["hello"]);
    let [mut steady, mut shaky] = [(); 2].map(|()| Client::join(&desk));
    for client in [&mut steady, &mut shaky] {
        client.until("TurnEnded");
        client.call(json!("IsIdle"));
        client.events.clear();
    }
    let answer: String = (0..100).map(|number| format!("word{number} ")).collect();
    desk.script([Reply::text(&answer).pace(Duration::from_millis(1))]);
    steady.send("count");
    let mut pieced = Vec::new();
    while shaky.all("TurnEnded").is_empty() {
        shaky = Client::after(&desk, &shaky.cursor);
        shaky.frame();
        pieced.extend(shaky.events.clone());
    }
    steady.until("TurnEnded");
    assert_eq!(steady.streamed(), answer);
    assert_eq!(pieced, steady.events);
}

#[test]
fn a_late_client_gets_the_history_the_reply_so_far_and_the_queue() {
    let desk = Desk::new();
    desk.script([Reply::text("One."), Reply::text("word ".repeat(50)).stall_after(30)]);
    desk.start(&["first"]);
    let mut early = Client::join(&desk);
    early.until("TurnEnded");
    early.events.clear();
    early.send("second");
    early.until("Text");
    early.send("third");
    early.until("Queue");

    let mut late = Client::join(&desk);
    assert_eq!(late.until("Queue"), json!(["third"]));
    assert_eq!(late.earlier_prompts(), ["first"]);
    assert!(late.events.contains(&json!("TurnStarted")) && late.all("Prompted")[0]["text"] == "second");
    assert_eq!(late.all("Text").len(), 1);
    late.tell(json!("Interrupt"));
    assert_eq!(late.until("Replied"), early.until("Replied"));
    assert_eq!(late.streamed(), early.streamed());
}

#[test]
fn a_late_client_gets_a_running_commands_output_and_no_undone_prompt() {
    let desk = Desk::new();
    desk.expect_prefix_breaks(1);
    desk.start(&["-y", "kept"]);
    let mut early = Client::join(&desk);
    early.until("TurnEnded");
    early.send("regretted");
    early.until("TurnEnded");
    let history = || {
        let mut late = Client::join(&desk);
        late.until("Opened");
        late.earlier_prompts().join(" ")
    };
    let undo = json!({"Undo": {"turn": 2, "scope": deepcode::UndoScope::Conversation, "selection": deepcode::Selection::Only(Vec::new())}});
    assert!(early.call(undo.clone())["Ok"].is_object());
    assert_eq!(history(), "kept");
    early.call(json!("Redo"));
    assert_eq!(history(), "kept regretted");

    desk.script([bash("echo so far; sleep 600")]);
    early.send("build");
    early.until("ToolOutput");
    assert_eq!(Client::join(&desk).until("ToolOutput")["text"], "so far\n");
}

#[test]
fn undoing_an_applied_copy_hides_no_other_prompt_from_a_late_client() {
    let desk = Desk::new();
    desk.script([bash("touch made"), Reply::text("Made.")]);
    desk.run(["-y", "--worktree", "fix", "-n", "make it"]).success();
    desk.start(&["-y", "kept"]);
    let mut early = Client::join(&desk);
    early.until("TurnEnded");
    early.call(json!({"Slash": {"name": "worktree", "arguments": "apply fix"}}));
    assert!(desk.path("made").exists());
    let (scope, selection) = (deepcode::UndoScope::Both, deepcode::Selection::Whole);
    assert!(
        early.call(json!({"Undo": {"turn": 2, "scope": scope, "selection": selection}}))["Ok"].is_object()
    );
    let mut late = Client::join(&desk);
    late.until("Opened");
    assert_eq!(late.earlier_prompts(), ["kept"]);
}

#[test]
fn a_client_that_reads_nothing_holds_nobody_up_and_is_brought_up_to_date() {
    let desk = Desk::new();
    desk.start(&["-y", "hello"]);
    let mut stalled = Client::join(&desk);
    stalled.until("TurnEnded");
    // Each step is several times what the socket holds, and together they outrun the backlog.
    let step = |number: u64| {
        let mut random = fastrand::Rng::with_seed(number);
        let text: String = (0..400_000).map(|_| random.alphabetic()).collect();
        let call = json!({"index": 0, "id": format!("call{number}"), "type": "function", "function": {"name": "glob", "arguments": format!(r#"{{"pattern": "{number}"}}"#)}});
        Reply::deltas(
            [json!({"reasoning_content": "."}), json!({"content": text}), json!({"tool_calls": [call]})],
            "tool_calls",
        )
    };
    desk.script((0..4).map(step).chain([Reply::text("The end.")]));
    stalled.send("talk");
    desk.service().wait_for_request(6);
    desk.until("idle");

    assert_eq!(stalled.until("TurnEnded")["answer"], "The end.");
    assert_eq!(stalled.all("Opened").len(), 2);
    assert_eq!(stalled.earlier_prompts(), ["hello"]);
}

#[test]
fn a_file_name_that_is_not_utf8_loses_no_event() {
    let desk = Desk::new();
    desk.script([bash(r"touch $'\xb6\xa9\xb5\xa5.txt'; true"), Reply::text("Made.")]);
    desk.start(&["-y", "make it"]);
    let mut client = Client::join(&desk);
    assert_eq!(client.until("TurnEnded")["answer"], "Made.");
    assert!(!format!("{:?}", client.events).contains("could not be sent"), "{:?}", client.events);
}

#[test]
fn what_cannot_be_understood_is_refused_and_harms_nothing() {
    let desk = Desk::new();
    desk.start(&["hello"]);
    for (line, reason) in [(r#"{"version": 2}"#, "another version"), ("hello?", "cannot read")] {
        let mut client = Client::connect(&desk);
        client.write(line);
        assert!(client.frame()["refused"]["english"].as_str().unwrap().contains(reason));
    }
    let mut client = Client::after(&desk, &json!("00000000-99"));
    client.until("Opened");
    assert!(client.call(json!("Levitate"))["Err"]["english"].as_str().unwrap().contains("does not know"));
    assert!(client.call(json!("UndoPoints"))["Ok"].is_object());
}

#[test]
fn the_client_past_the_limit_is_told_so() {
    let desk = Desk::new();
    let id = desk.start(&["hello"]);
    let _others: Vec<_> = (0..64).map(|_| Client::join(&desk)).collect();
    let mut client = Client::connect(&desk);
    client.write(json!({"version": 1}));
    assert!(client.frame()["refused"]["english"].as_str().unwrap().contains("64 clients"));
    desk.run(["stop", &id]).success();
}

#[tokio::test]
async fn a_watch_hears_of_a_start_a_question_and_a_crash() {
    let desk = Desk::new();
    let mut dirs = deepcode::internals::Dirs::find(Some(&desk.work())).unwrap();
    dirs.store = desk.home().join(".deepcode/store");
    let mut watch = deepcode::internals::Watch::new(&dirs);
    assert!(watch.changed().await.is_empty());
    desk.script([bash("touch made")]);
    let id = desk.start(&["make it"]);
    while watch.changed().await[0].waiting_for.is_none() {}

    // A relay's commands are answered although nobody reads its feed.
    let (engine, mut feed) = deepcode::internals::follow(&dirs, &id, None).await.unwrap();
    assert!(!engine.is_idle().await.unwrap());
    assert!(matches!(feed.next().await, Some((_, deepcode::Event::Opened(opened))) if opened.id == id));

    super::signal(&desk.ps()[0], libc::SIGKILL);
    while !watch.changed().await.is_empty() {}
}
