//! `js_eval` and workflows.

use serde_json::{Value, json};

use crate::autonomy::is_subagent;
use crate::engine::wait_until;
use crate::harness::{Reply, Stage};

/// Runs each script in turn, and expects the text in its result.
#[track_caller]
fn check(stage: &Stage, flags: &[&str], cases: &[(&str, &str)]) {
    stage.script([Reply::calls(
        cases.iter().map(|(code, _)| ("use_tool", json!({"name": "js_eval", "code": code}))),
    )]);
    stage.run(flags.iter().chain(&["-n", "go"])).success();
    let results = stage.requests().pop().unwrap().results();
    assert_eq!(results.len(), cases.len());
    for ((code, expected), result) in cases.iter().zip(results) {
        assert!(result.contains(expected), "{code}: {result}");
    }
}

#[test]
fn state_lasts_and_await_works_at_top_level() {
    let stage = Stage::new();
    stage.put("a.txt", "forty");
    check(
        &stage,
        &[],
        &[
            (
                "const text = await tools.read({file_path: 'a.txt'}); console.log('read', {n: 1n}); 6 * 7",
                "<stdout>read {\"n\":\"1\"}</stdout>\n<result>42</result>",
            ),
            ("text.includes('forty')", "<result>true</result>"),
            ("\nnull.x", "(line 2)"),
            ("let = = 1", "<error>SyntaxError"),
            ("await new Promise(go => { globalThis.go = go }); 'earlier'", "nothing will settle"),
            ("go(); await tools.glob({pattern: 'x'}); 'later'", "<result>later</result>"),
            (
                "[typeof require, typeof fetch, typeof std, typeof process].join()",
                "undefined,undefined,undefined,undefined",
            ),
            ("await import('fs')", "<error>"),
            ("await tools.js_eval({code: '1'})", "cannot call"),
            ("await task({description: 'Say hi.'})", "<result>Done.</result>"),
        ],
    );
}

#[test]
fn time_memory_depth_calls_and_output_are_bounded() {
    check(
        &Stage::new(),
        &[],
        &[
            ("const f = () => f() + 1; f()", "<error>RangeError"),
            ("'x'.repeat(1e6)", "print less"),
            ("'x'.repeat(1e8).split('').length", "memory"),
            ("for (let i = 0; i < 300; i++) tools.glob({pattern: 'x'})", "over 256 calls"),
            ("while (true) await 0", "computed for over 5s"),
            ("1 + 1", "<result>2</result>"),
        ],
    );
}

#[test]
fn a_call_denied_to_the_parent_is_denied_from_a_script_and_a_workflow() {
    let stage = Stage::new();
    stage.settings(json!({"permissions": {"deny": ["Bash(touch:*)"]}}));
    let touch = "await tools.bash({command: 'touch a'})";
    check(&stage, &["-y"], &[(touch, "permission denied")]);
    check(
        &stage,
        &["-y", "--interpreter-tools", "safe"],
        &[("await tools.bash({command: 'ls'})", "may not call")],
    );
    check(&stage, &["-y", "--no-interpreter"], &[("1", "no tool named")]);
    stage.put(".deepcode/workflows/touch.js", touch);
    let run = stage.run(["workflow", "run", "touch", "-y"]);
    assert!(run.code == 1 && run.err.contains("permission denied") && !stage.path("a").exists(), "{run:?}");
}

#[test]
fn edits_that_a_script_starts_together_all_land() {
    let stage = Stage::new();
    stage.put("a.txt", "a b c d");
    let code = "await Promise.all([...'abcd'].map(c => tools.edit({file_path: 'a.txt', old_string: c, new_string: c.toUpperCase()})))";
    check(&stage, &[], &[(code, "<result>")]);
    assert_eq!(stage.get("a.txt"), b"A B C D");
}

#[test]
fn the_documented_review_merges_each_files_findings() {
    let stage = Stage::new();
    stage.put(
        ".deepcode/workflows/review.js",
        format!("\u{feff}{}", include_str!("../docs/examples/review.js").replace('\n', "\r\n")),
    );
    let change = |text| ["a.py", "b.py"].map(|name| stage.put(name, text));
    change("old");
    stage.git_commit();
    change("new");
    stage.service().respond(|request| match request.news() {
        news if news.contains("change to a.py") => {
            Reply::text("Here:\n```json\n{\"findings\": [\"off by one\"]}\n```")
        }
        news if news.contains("change to b.py") => Reply::text(r#"{"findings": "a leak"}"#),
        news if news.contains("Restate") => Reply::text(r#"{"findings": ["a leak"]}"#),
        news => Reply::text(news.split_once("worst first:\n").unwrap().1),
    });
    assert_eq!(
        stage.run(["workflow", "run", "review", "--mode", "default"]).success().out,
        "a.py: off by one\nb.py: a leak\n"
    );
}

#[test]
fn a_killed_workflow_resumes_and_repeats_no_finished_step() {
    let stage = Stage::new();
    stage.put(".deepcode/workflows/steps.js", "await tools.bash({command: 'echo once >> log'});\nreturn [await agent('count'), await agent('count'), await agent('count'), args.n];");
    stage.script([
        Reply::text("one"),
        Reply::text("two"),
        Reply::text("lost").stall_after(1),
        Reply::text("three"),
    ]);
    let mut child = stage.command(["-q", "workflow", "run", "steps", "{\"n\": 4}", "-y"]).spawn().unwrap();
    wait_until(|| stage.requests().len() == 3);
    child.kill().unwrap();
    child.wait().unwrap();

    let listed: Value = serde_json::from_str(&stage.run(["workflow", "ls", "--json"]).success().out).unwrap();
    assert_eq!(
        (&listed["data"]["runs"][0]["steps"], &listed["data"]["runs"][0]["finished"]),
        (&json!(3), &json!(false))
    );
    assert_eq!(stage.run(["workflow", "resume", "-y"]).success().out, "[\"one\",\"two\",\"three\",4]\n");
    assert!(stage.requests().len() == 4 && stage.requests().iter().all(is_subagent));
    assert_eq!(stage.get("log"), b"once\n");
}

#[test]
fn the_model_can_run_a_workflow_which_has_no_clock() {
    let stage = Stage::new();
    let workflow = |script| ("workflow", json!({ "script": script, "args": [1, 2] }));
    stage.script([Reply::calls([
        workflow("return parallel(args.map(n => () => n * 2))"),
        workflow("return new Date()"),
    ])]);
    stage.run(["-n", "go"]).success();
    let results = stage.requests()[1].results();
    assert!(results[0] == "[2,4]" && results[1].contains("no clock"), "{results:?}");
}

#[cfg(unix)]
#[test]
fn a_command_that_was_interrupted_runs_again_on_resume() {
    let stage = Stage::new();
    stage.put(
        ".deepcode/workflows/slow.js",
        "return tools.bash({command: 'test -e started || { touch started; sleep 300; }; echo built'})",
    );
    let mut child = stage.command(["-q", "workflow", "run", "slow", "-y"]).spawn().unwrap();
    wait_until(|| stage.path("started").exists());
    assert!(stage.program("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(stage.run(["workflow", "resume", "-y"]).success().out, "built\n");
}

#[test]
fn a_workflow_that_is_empty_or_fails_verify_does_not_exit_0() {
    let stage = Stage::new();
    stage.put(".deepcode/workflows/empty.js", "\n");
    stage.put(".deepcode/workflows/one.js", "return 1");
    assert_eq!(stage.run(["workflow", "run", "empty"]).code, 1);
    assert_eq!(stage.run(["--verify", "false", "-n", "/workflow one"]).code, 3);
}
