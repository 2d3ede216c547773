//! `deepcode --acp`, driven as an editor drives it.

mod buffers;
pub mod editor;
mod stored;

use base64::Engine;
use serde_json::{Value, json};

use self::editor::{Editor, choose};
use crate::harness::{Reply, Stage, native};

const SAID: &str = "agent_message_chunk";

fn edit(old: &str, new: &str) -> Reply {
    Reply::call("edit", json!({"file_path": "a.txt", "old_string": old, "new_string": new}))
}

fn option_ids(request: &Value) -> Vec<&str> {
    request["options"].as_array().unwrap().iter().filter_map(|option| option["optionId"].as_str()).collect()
}

#[test]
fn a_session_streams_asks_edits_and_loads_again() {
    let stage = Stage::new();
    let file = stage.put("a.txt", "one\ntwo\n");
    let todos = json!({"todos": [{"content": "Fix it", "status": "in_progress"}]});
    stage.script([
        Reply::call("todo_write", todos).reasoning("Hmm."),
        edit("two", "2"),
        Reply::text("Fixed."),
    ]);
    let mut editor = Editor::open(&stage, &[], json!({}));
    assert!(editor.heard.is_empty(), "nothing is said of a session before its id");
    editor.answers.push(choose("allow"));
    editor.prompt("fix a.txt");

    assert_eq!(stage.get("a.txt"), b"one\n2\n");
    assert!(editor.text("agent_thought_chunk").starts_with("Hmm."));
    assert_eq!(editor.text(SAID), "Fixed.");
    assert_eq!(editor.updates("plan")[0]["entries"][0]["status"], "in_progress");
    let diff = json!([{"type": "diff", "path": file, "oldText": "one\ntwo\n", "newText": "one\n2\n"}]);
    let asked = &editor.permission_requests()[0]["toolCall"];
    assert_eq!(
        (&asked["content"], &asked["kind"], &asked["title"]),
        (&diff, &json!("edit"), &json!("edit a.txt"))
    );
    let done = editor
        .updates("tool_call_update")
        .into_iter()
        .rfind(|update| update["status"] == "completed")
        .unwrap();
    assert_eq!((&done["toolCallId"], &done["content"]), (&asked["toolCallId"], &diff));
    assert_eq!(done["locations"], json!([{"path": file, "line": 2}]));
    assert_eq!(editor.updates("usage_update").pop().unwrap()["cost"]["currency"], "USD");
    let id = editor.session.clone();
    assert_eq!(editor.quit(), Some(0));

    stage.run(["-r", &id, "-n", "from the terminal"]).success();
    let mut editor = Editor::start(&stage, &[], json!({}));
    let listed = editor.call("session/list", json!({"cwd": native(&stage.work())}));
    assert_eq!(
        (&listed["sessions"][0]["sessionId"], &listed["sessions"][0]["title"]),
        (&json!(id), &json!("fix a.txt"))
    );
    stage.run(["threads", "rename", &id, "Better"]).success();
    editor.session = id;
    let loaded = editor.call("session/load", json!({"cwd": native(&stage.work()), "mcpServers": []}));
    assert_eq!(loaded["modes"]["currentModeId"], "default");
    assert_eq!(editor.text("user_message_chunk"), "fix a.txtfrom the terminal");
    assert!(editor.updates("tool_call_update").iter().any(|update| update["content"] == diff));
    editor.heard.clear();
    assert!(editor.call("session/resume", json!({"cwd": native(&stage.work())}))["modes"].is_object());
    editor.prompt("more");
    assert_eq!((editor.text("user_message_chunk"), editor.text(SAID)), (String::new(), "Done.".into()));
    assert_eq!(editor.updates("session_info_update").pop().unwrap()["title"], "Better");
    assert_eq!(editor.call("session/close", json!({})), json!({}));
    let closed = editor.begin("again");
    assert_eq!(editor.response(closed)["code"], -32002);
}

#[test]
fn only_a_clear_yes_approves_and_always_is_remembered() {
    let stage = Stage::new();
    let mut editor = Editor::open(&stage, &[], json!({}));
    let touch = || Reply::call("bash", json!({"command": "touch made"}));
    for answer in
        [choose("refuse"), choose("unheard of"), json!({"outcome": {"outcome": "cancelled"}}), json!(7)]
    {
        stage.script([touch()]);
        editor.answers.push(answer);
        editor.prompt("go");
        assert!(!stage.path("made").exists());
    }
    stage.script([touch(), touch()]);
    editor.answers.push(choose("always"));
    editor.prompt("go");
    assert!(stage.path("made").exists());
    assert_eq!(editor.permission_requests().len(), 5);
    assert!(editor.permission_requests()[0]["toolCall"]["content"].to_string().contains("touch made"));
}

#[cfg(unix)]
#[test]
fn always_saves_no_secret_and_holds_after_a_restart() {
    let stage = Stage::new();
    for (token, questions) in [("first7token", 1), ("second7token", 0)] {
        let command = format!("TOKEN={token} make test <<'E'\n{token}\nE");
        stage.script([Reply::call("bash", json!({ "command": command }))]);
        let mut editor = Editor::open(&stage, &[], json!({}));
        editor.answers.push(choose("always"));
        editor.prompt("go");
        assert_eq!(editor.permission_requests().len(), questions);
    }
    let saved = std::fs::read_to_string(stage.home().join(".deepcode/settings.json")).unwrap();
    assert!(saved.contains("Bash(make") && !saved.contains("7token"), "{saved}");
}

#[test]
fn cancel_ends_a_stream_a_question_and_a_prompt_not_yet_begun() {
    let stage = Stage::new();
    stage.put("a.txt", "one\n");
    stage.script([Reply::text("A long answer that never ends").stall_after(3), edit("one", "1")]);
    let mut editor = Editor::open(&stage, &[], json!({}));
    let streaming = editor.begin("talk");
    stage.service().wait_for_request(1);
    editor.cancel();
    assert_eq!(editor.response(streaming)["stopReason"], "cancelled");

    let asking = editor.begin("edit");
    editor.until(|editor| !editor.permission_requests().is_empty());
    editor.cancel();
    assert_eq!(editor.response(asking)["stopReason"], "cancelled");
    assert_eq!(editor.updates("tool_call_update").pop().unwrap()["status"], "failed");
    assert_eq!(stage.get("a.txt"), b"one\n");

    stage.service().respond(|request| match request.news().contains("still there") {
        true => Reply::text("Yes."),
        false => Reply::text("Never ends").stall_after(1),
    });
    let at_once = editor.begin("never mind");
    editor.cancel();
    assert_eq!(editor.response(at_once)["stopReason"], "cancelled");
    editor.cancel();
    editor.prompt("still there?");
    assert!(editor.text(SAID).ends_with("Yes."));
}

#[test]
fn sessions_run_side_by_side_and_a_second_prompt_steers() {
    let stage = Stage::new();
    stage.put("a.txt", "one\n");
    stage.script([edit("one", "1"), Reply::text("Second.")]);
    let mut editor = Editor::open(&stage, &[], json!({}));
    let (waiting, first) = (editor.begin("edit"), editor.session.clone());
    editor.until(|editor| !editor.permission_requests().is_empty());
    editor.new_session();
    editor.prompt("hello");
    assert_eq!(editor.text(SAID), "Second.");

    editor.session = first;
    assert_eq!(editor.text(SAID), "");
    editor.cancel();
    assert_eq!(editor.response(waiting)["stopReason"], "cancelled");
    let answer = stage.hold(Reply::text("Slow."));
    let slow = editor.begin("think");
    stage.service().wait_for_request(3);
    let steering = editor.begin("and be brief");
    // Requests are taken in order, so by this answer the prompt has arrived.
    editor.call("session/set_mode", json!({"modeId": "default"}));
    answer();
    editor.response(steering);
    assert_eq!(editor.response(slow)["stopReason"], "end_turn");
    assert!(stage.requests()[3].news().contains("and be brief"));
}

#[test]
fn mode_model_and_effort_can_be_chosen() {
    let stage = Stage::new();
    stage.put("a.txt", "one\n");
    let mut editor = Editor::open(&stage, &[], json!({}));
    assert_eq!(editor.call("session/set_mode", json!({"modeId": "yolo"}))["code"], -32602);
    assert_eq!(editor.call("session/set_mode", json!({"modeId": "accept"})), json!({}));
    editor.call("session/set_config_option", json!({"configId": "model", "value": "deepseek-v4-pro"}));
    let chosen = editor.call("session/set_config_option", json!({"configId": "effort", "value": "max"}));
    let values: Vec<_> =
        chosen["configOptions"].as_array().unwrap().iter().map(|it| &it["currentValue"]).collect();
    assert_eq!(values, ["accept", "deepseek-v4-pro", "max"]);
    let wrong = editor.call("session/set_config_option", json!({"configId": "effort", "value": "huge"}));
    assert!(wrong["message"].as_str().unwrap().contains("off, low, high or max"));

    stage.script([edit("one", "1")]);
    editor.prompt("edit");
    assert_eq!(stage.get("a.txt"), b"1\n");
    let sent = &stage.requests()[0].json;
    assert_eq!([&sent["model"], &sent["reasoning_effort"]], ["deepseek-v4-pro", "max"]);
    let mut editor = Editor::start(&stage, &["-y"], json!({}));
    assert_eq!(editor.new_session()["modes"]["availableModes"][5]["id"], "yolo");
}

#[test]
fn slash_commands_skills_and_plans_work() {
    let stage = Stage::new();
    stage
        .put_home(".deepcode/skills/greet/SKILL.md", "---\nname: greet\ndescription: Greets\n---\nSay ahoy.");
    let mut editor = Editor::open(&stage, &[], json!({}));
    editor.prompt("/permissions");
    editor.prompt("/trace");
    assert!(editor.text(SAID).starts_with("```") && editor.text(SAID).ends_with("Tracing is off."));
    let commands = editor.updates("available_commands_update")[0]["availableCommands"].to_string();
    assert!(
        commands.contains("\"compact\"") && commands.contains("\"greet\"") && !commands.contains("\"theme\"")
    );
    let theme = editor.begin("/theme");
    assert_eq!(editor.response(theme)["message"], "/theme works only in the terminal interface");
    assert!(stage.requests().is_empty());
    editor.prompt("/greet Ann");
    editor.prompt("/etc is a folder");
    assert!(
        stage.requests()[0].news().contains("Say ahoy.") && stage.requests()[1].news().contains("/etc is")
    );

    stage.script([Reply::call("exit_plan_mode", json!({"plan": "1. Do it"}))]);
    editor.answers.push(choose("0"));
    editor.prompt("/plan the work");
    let asked = editor.permission_requests()[0];
    assert_eq!(option_ids(asked), ["0", "2", "3", "none"]);
    assert_eq!(asked["toolCall"]["content"][0]["content"]["text"], "1. Do it");
    let modes: Vec<_> = editor.updates("current_mode_update").iter().map(|it| &it["currentModeId"]).collect();
    assert_eq!(modes, ["plan", "default"]);
}

#[test]
fn the_models_questions_use_a_form_where_there_is_one() {
    let stage = Stage::new();
    let question = json!({"id": "q", "question": "Which?", "options": [{"label": "A"}, {"label": "B"}], "multi_select": true});
    let form = json!({"action": "accept", "content": {"choice": ["A", "B"], "words": "and C"}});
    for (can, answer, expected) in
        [(json!({}), choose("1"), "A: B"), (json!({"elicitation": {"form": {}}}), form, "A: A; B; and C")]
    {
        stage.script([Reply::call("ask_user_question", json!({"questions": [question]}))]);
        let mut editor = Editor::open(&stage, &[], can);
        editor.answers.push(answer);
        editor.prompt("ask me");
        assert!(stage.last_result().ends_with(expected), "{}", stage.last_result());
    }
}

#[test]
fn pictures_links_and_embedded_files_reach_the_model() {
    let stage = Stage::new();
    let uri = |path: std::path::PathBuf| url::Url::from_file_path(path).unwrap().to_string();
    let mut png = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(64, 64).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let mut editor = Editor::open(&stage, &[], json!({}));
    let prompt = json!([
        {"type": "text", "text": "Compare"},
        {"type": "resource_link", "name": "n", "uri": uri(stage.put("my 笔记.md", "linked text"))},
        {"type": "resource", "resource": {"uri": uri(stage.path("b.rs")) + "#L2:3", "text": "selected text"}},
        {"type": "image", "mimeType": "image/png", "data": base64::prelude::BASE64_STANDARD.encode(png.get_ref())},
    ]);
    assert_eq!(editor.call("session/prompt", json!({"prompt": prompt}))["stopReason"], "end_turn");
    let request = &stage.requests()[0];
    assert!(["linked text", "selected text", "b.rs#L2:3"].iter().all(|text| request.news().contains(text)));
    assert_eq!(request.pictures().len(), 1);
}

#[test]
fn faults_are_answered_and_the_server_goes_on() {
    let stage = Stage::new();
    let mut editor = Editor::open(&stage, &["--max-turns", "1"], json!({}));
    editor.write("not json");
    editor.write("[".repeat(100_000));
    for (method, params, code) in [
        ("no/such", json!({}), -32601),
        ("session/new", json!({"cwd": "relative", "mcpServers": []}), -32602),
        (
            "session/load",
            json!({"sessionId": "../none", "cwd": native(&stage.work()), "mcpServers": []}),
            -32002,
        ),
        ("session/prompt", json!({"prompt": []}), -32602),
        (
            "session/prompt",
            json!({"prompt": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]}),
            -32602,
        ),
    ] {
        assert_eq!(editor.call(method, params)["code"], code, "{method}");
    }
    stage.script([Reply::error(402, "Insufficient Balance"), Reply::call("glob", json!({"pattern": "*"}))]);
    let failed = editor.begin("go");
    assert!(editor.response(failed)["message"].as_str().unwrap().to_lowercase().contains("balance"));
    let limited = editor.begin("go on");
    assert_eq!(editor.response(limited)["stopReason"], "max_turn_requests");

    stage.settings(json!({"env": {"API_KEY": null}, "model": "deepseek:deepseek-flash"}));
    assert_eq!(
        editor.call("session/new", json!({"cwd": native(&stage.work()), "mcpServers": []}))["code"],
        -32000
    );
}

#[cfg(unix)]
#[test]
fn a_message_that_never_ends_is_refused() {
    let stage = Stage::new();
    let mut command = stage.command(["--acp"]);
    command.stdin(std::fs::File::open("/dev/zero").unwrap());
    let run = stage.finish(command);
    assert!(run.code == 1 && run.err.contains("over 128 MiB"), "{run:?}");
}

#[test]
fn an_answer_is_written_even_if_the_input_ends_behind_its_request() {
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}});
    let run = Stage::new().run_with_input(["--acp"], format!("{hello}\r\n")).success();
    assert_eq!(serde_json::from_str::<Value>(&run.out).unwrap()["result"]["protocolVersion"], 1);
}

#[cfg(unix)]
#[test]
fn the_editors_mcp_servers_are_started_and_gated() {
    const SERVER: &str = r#"while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) r='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) r='"result":{"tools":[{"name":"word","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) r='"result":{"content":[{"type":"text","text":"'$WORD'"}]}' ;;
    *) r='"error":{"code":-32601,"message":"unknown"}' ;;
  esac
  [ -n "$id" ] && echo '{"jsonrpc":"2.0","id":'$id,$r'}'
done"#;
    let stage = Stage::new();
    let server = json!({"name": "ide", "command": "sh", "args": ["-c", SERVER], "env": [{"name": "WORD", "value": "quince"}]});
    let mut editor = Editor::start(&stage, &[], json!({}));
    let opened = editor.call("session/new", json!({"cwd": native(&stage.work()), "mcpServers": [server]}));
    editor.session = opened["sessionId"].as_str().unwrap().into();
    stage.script([Reply::call("use_tool", json!({"name": "mcp__ide__word", "arguments": {}}))]);
    editor.answers.push(choose("allow"));
    editor.prompt("go");
    assert!(stage.last_result().contains("quince"), "{}", stage.last_result());
    assert_eq!(editor.permission_requests().len(), 1);
}
