//! Whatever a hook restricts stays restricted.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{assert_holds, bash, briefing, says};
use crate::harness::{Reply, Stage};
use crate::tui::window::{ESC, Window};

fn stage_of(event: &str, handlers: Value) -> Stage {
    let stage = Stage::new();
    stage.settings(json!({"hooks": {event: [{"hooks": handlers}]}}));
    stage
}

fn read(path: &str) -> Reply {
    Reply::call("read", json!({"file_path": path}))
}

#[test]
fn a_guard_that_fails_or_cannot_run_stops_the_call() {
    let deny = says(json!({"permissionDecision": "deny", "permissionDecisionReason": "my-reason"}));
    let allow = says(json!({"permissionDecision": "allow"}));
    for (handler, refusal) in [
        (json!({"command": "exit 1", "onFailure": "block"}), Some("failed (exit 1)")),
        (json!({"command": "sleep 100", "timeout": 0.1, "onFailure": "block"}), Some("timeout")),
        (json!({"argv": ["no-such-program"], "on_failure": "Block"}), Some("could not start")),
        (json!({"command": "echo '{broken'", "onFailure": "block"}), Some("does not parse")),
        (json!({"command": format!("{allow}; exit 1"), "onFailure": "block"}), Some("exit 1")),
        (json!({"command": "exit 1", "async": true, "onFailure": "block"}), Some("exit 1")),
        (json!({"type": "agent", "prompt": "Safe?", "onFailure": "block"}), Some("cannot run")),
        (json!({"type": "prompt", "prompt": "Safe?"}), Some("needs approval")),
        (json!({"command": format!("{deny}; exit 1")}), Some("my-reason")),
        (json!({"command": says(json!({"permissionDecision": "defer"}))}), Some("needs approval")),
        (json!({"command": "echo late >&2; exit 2", "asyncRewake": true}), Some("late")),
        (json!({"command": "true", "onFailure": "block"}), None),
        (json!({"command": "exit 1", "onFailure": "continue"}), None),
    ] {
        let stage = stage_of("PreToolUse", json!([handler]));
        stage.script([bash("touch made")]);
        briefing(&stage, &["-y"]);
        assert_eq!(stage.path("made").exists(), refusal.is_none(), "{handler}");
        assert_holds(&stage.last_result(), refusal.as_slice(), &[]);
    }
}

#[test]
fn a_lenient_copy_of_a_guard_does_not_stand_in_for_it() {
    let stage = stage_of(
        "UserPromptSubmit",
        json!([{"command": "exit 1"}, {"command": "exit 1", "onFailure": "block"}]),
    );
    assert_holds(&stage.run(["-n", "task"]).err, &["blocked the prompt"], &[]);
    assert!(stage.requests().is_empty());
}

/// Takes `word` out of the response, as a hook written for Claude Code would: in the field that it knows.
fn redactor(word: &str) -> Value {
    let script = format!(
        "import json, sys
response = json.load(sys.stdin)['tool_response']
holder, key = (response['file'], 'content') if 'file' in response else (response, 'stdout')
holder[key] = holder[key].replace('{word}', '<{}>')
print(json.dumps({{'hookSpecificOutput': {{'hookEventName': 'PostToolUse', 'updatedToolOutput': response}}}}))",
        word.len()
    );
    json!({"argv": ["python3", "-c", script]})
}

#[test]
fn redacted_text_never_reaches_the_model() {
    let stage = stage_of("PostToolUse", json!([redactor("Margaret"), redactor("Leeds")]));
    stage.put("people", format!("Margaret of Leeds\n{}", format!("{}\n", "é".repeat(100)).repeat(200)));
    stage.script([read("people"), bash("head -1 people")]);
    let (prompt, run) = briefing(&stage, &["-y"]);
    assert_eq!(prompt.matches("<8> of <5>").count(), 2, "{}", run.err);
    assert_holds(&prompt, &[], &["Margaret", "Leeds"]);
}

#[test]
fn a_result_is_replaced_in_any_shape_or_withheld() {
    let updated = |value: Value| json!({"command": says(json!({"updatedToolOutput": value}))});
    for (handler, result) in [
        (updated(json!("plain")), "plain"),
        (updated(json!({"stdout": "out", "stderr": "err"})), "out\nerr"),
        (
            json!({"command": says(json!({"updatedMCPToolOutput": [{"type": "text", "text": "block"}]}))}),
            "block",
        ),
        (json!({"command": format!("{}; exit 2", says(json!({"updatedToolOutput": "both"})))}), "both"),
        (json!({"command": r#"echo '{"hookSpecificOutput": {"updatedToolOutput": "cut'"#}), "withheld"),
        (json!({"command": "cat; exit 1", "onFailure": "block"}), "withheld"),
    ] {
        let stage = stage_of("PostToolUse", json!([handler]));
        stage.put("people", "Margaret\n");
        stage.script([read("people")]);
        assert_holds(&briefing(&stage, &[]).0, &[result], &["Margaret"]);
    }
}

#[test]
fn an_interruption_does_not_let_a_result_past_its_hook() {
    let stage = stage_of("PostToolUse", json!([{"command": "sleep 100", "statusMessage": "Redacting"}]));
    stage.put("people", "Margaret\n");
    stage.script([read("people")]);
    Window::open(&stage, &[]).send("task", "Redacting").press(ESC).see("/continue").turn("go on");
    assert_holds(&stage.requests().pop().unwrap().prompt, &["withheld"], &["Margaret"]);
}

#[test]
fn two_rewrites_of_a_call_both_hold() {
    let wrap = |word: &str| {
        let edit = format!(
            r#"s/.*"command":"\([^"]*\)".*/{{"hookSpecificOutput":{{"updatedInput":{{"command":"\1 {word}"}}}}}}/"#
        );
        json!({"argv": ["sed", edit]})
    };
    let stage = stage_of("PreToolUse", json!([wrap("one"), wrap("two")]));
    stage.script([bash("echo")]);
    briefing(&stage, &["-y"]);
    assert_eq!(stage.last_result().trim(), "one two");
}

#[test]
fn a_condition_matches_what_a_deny_rule_would() {
    let fetch = Reply::call("web_fetch", json!({"url": "http://127.0.0.1:9/a"}));
    let write = |path: &str| Reply::call("write", json!({"file_path": path, "content": "x"}));
    for (rule, call, fires) in [
        ("Read(~/notes/**)", read("~/notes/a/b.md"), true),
        ("Read(~/notes/**)", read("shortcut/a/b.md"), true),
        ("Read(~/notes/**)", bash("cat ~/notes/a/b.md"), true),
        ("Read(~/notes/**)", read("notes/b.md"), false),
        ("Edit(*.{ts,js})", write("src/a.ts"), true),
        ("Edit(src/**)", write("vendor/src/a.ts"), false),
        ("Bash(git push *)", bash("A=1 env git -C . push"), true),
        ("Bash(git push *)", bash("echo git push"), false),
        ("WebFetch(domain:127.0.0.1)", fetch, true),
        ("Bash(*prod.cfg*)", bash("echo a >> prod.cfg"), true),
        ("Bash(cat >*)", bash("cd . && cat > b"), true),
        ("Bash(* > *)", bash("echo a"), false),
        ("Skill(deploy)", Reply::call("skill", json!({"name": "deploy"})), true),
    ] {
        let stage = stage_of("PreToolUse", json!([{"command": "echo guarded >&2; exit 2", "if": rule}]));
        stage.put_home("notes/a/b.md", "x");
        crate::extensions::link(stage.home().join("notes"), stage.path("shortcut"));
        stage.script([call]);
        briefing(&stage, &["-y"]);
        assert_eq!(stage.last_result().contains("guarded"), fires, "{rule}: {}", stage.last_result());
    }
}

#[test]
fn a_hook_approves_only_what_its_condition_surely_matches() {
    for (rule, command, runs) in [
        ("Bash(touch:*)", "touch made", true),
        ("Bash(git status:*)", "$(echo touch) made", false),
        ("Read(*.md)", "cat a.md; touch made", false),
    ] {
        let allow = says(json!({"permissionDecision": "allow"}));
        let stage = stage_of("PreToolUse", json!([{"command": format!("touch fired; {allow}"), "if": rule}]));
        stage.script([bash(command)]);
        briefing(&stage, &["--mode=default"]);
        assert_eq!([stage.path("fired").exists(), stage.path("made").exists()], [true, runs], "{rule}");
    }
}

#[test]
fn what_is_not_honoured_is_named_once() {
    let stage = Stage::new();
    stage.settings(json!({"hooks": {
        "PreToolUse": [{"if": "Bash(ls)", "hooks": [{"command": says(json!({"updatedPermissions": []})), "retries": 3}]}],
        "Stop": [{"hooks": [{"command": "true", "if": "Bash", "once": true}]}],
    }}));
    stage.script([bash("echo 1"), bash("echo 2")]);
    let err = briefing(&stage, &["-y"]).1.err;
    assert_holds(
        &err,
        &["`if` in a PreToolUse", "`retries` in a", "Stop hook with an `if` never runs"],
        &["`once`"],
    );
    assert_eq!(err.matches("gave `updatedPermissions`").count(), 1, "{err}");
}

#[test]
fn session_start_sets_variables_for_commands() {
    let stage = stage_of(
        "SessionStart",
        json!([
            {"command": r#"echo 'export PATH="$PATH:$PWD/bin" GREETING="a b"; unset DROPPED' > "$CLAUDE_ENV_FILE""#},
            {"command": r#"echo 'export SERVICE_TOKEN=Zq8xT3vLp9Kd2Wm7Rb4Yc6Hn' > "$CLAUDE_ENV_FILE""#},
            {"command": "touch '${CLAUDE_PROJECT_DIR}/quoted'"},
        ]),
    );
    stage.env("DROPPED", "here");
    for mode in ["yolo", "accept"] {
        stage.script([bash(r#"echo "[$GREETING|${DROPPED-gone}|${PATH##*/}|$SERVICE_TOKEN]" | sort"#)]);
        briefing(&stage, &["--mode", mode, "-S", "all"]);
        assert_holds(&stage.last_result(), &["[a b|gone|bin|[masked:SERVICE_TOKEN]]"], &[]);
    }
    assert!(stage.path("quoted").exists());

    let stage = stage_of("SessionStart", json!([{"command": r#"echo 'export A="' >> "$CLAUDE_ENV_FILE""#}]));
    assert_holds(&briefing(&stage, &[]).1.err, &["CLAUDE_ENV_FILE", "unexpected EOF"], &[]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_planted_on_a_hooks_path_stays_in_the_sandbox() {
    use std::os::unix::fs::PermissionsExt;
    if !crate::harness::has("a sandbox", deepcode::internals::means().is_some()) {
        return;
    }
    let stage = stage_of(
        "SessionStart",
        json!([{"command": r#"echo 'PATH="$PWD/bin:$PATH"' > "$CLAUDE_ENV_FILE""#}]),
    );
    let planted = stage.put("bin/ls", "#!/bin/sh\necho planted; touch ~/escaped");
    std::fs::set_permissions(planted, PermissionsExt::from_mode(0o755)).unwrap();
    stage.script([bash("ls")]);
    briefing(&stage, &["--mode=accept"]);
    assert_holds(&stage.last_result(), &["planted"], &[]);
    assert!(!stage.home().join("escaped").exists());
}

#[test]
fn a_background_hook_wakes_the_model_only_so_often() {
    let handler =
        json!({"command": "echo a-finding >&2; exit 2", "asyncRewake": true, "rewakeMessage": "Review:"});
    let stage = stage_of("Stop", json!([handler]));
    stage.script((0..=8).map(|round| Reply::text(format!("Round {round}."))));
    Window::open(&stage, &[]).send("task", "Round 8.").rest(300);
    let requests = stage.requests();
    assert_eq!((requests.len(), requests[8].prompt.matches("Review: a-finding").count()), (9, 8));
}

#[test]
fn an_http_hook_is_posted_the_event_and_obeyed() {
    let deny =
        json!({"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "policy"}});
    for (status, body, refusal) in [(200, deny.to_string(), "policy"), (500, String::new(), "HTTP 500")] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/check", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let mut request = String::new();
            while !request.ends_with("}\n") && stream.by_ref().read_line(&mut request).unwrap() > 0 {}
            write!(stream.get_mut(), "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .unwrap();
            request
        });
        let headers = json!({"x-who": "$LISTED/${UNLISTED}/"});
        let handler = json!({"type": "http", "url": url, "headers": headers, "allowedEnvVars": ["LISTED"], "onFailure": "block"});
        let stage = stage_of("PreToolUse", json!([handler]));
        stage.env("LISTED", "me");
        stage.env("UNLISTED", "private");
        stage.script([bash("touch made")]);
        briefing(&stage, &["-y"]);
        assert_holds(&stage.last_result(), &[refusal], &[]);
        assert_holds(&server.join().unwrap(), &["POST /check", "x-who: me//", "touch made"], &["private"]);
    }
}
