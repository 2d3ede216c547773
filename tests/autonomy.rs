//! Subagents, worktrees, and criteria that an answer must meet.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::engine::bash;
use crate::harness::{Reply, Request, Service, Stage};

fn subagent(prompt: &str, more: Value) -> (&'static str, Value) {
    let mut arguments = json!({ "description": "a part", "prompt": prompt });
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    ("subagent", arguments)
}

pub fn is_subagent(request: &Request) -> bool {
    request.prompt.contains("You are a subagent")
}

fn write(name: &str, content: &str) -> Reply {
    Reply::call("write", json!({ "file_path": name, "content": content }))
}

pub fn grade(passed: bool) -> Reply {
    Reply::text(format!(
        "```json\n{}\n```",
        json!({"criteria": [{"name": "docs", "passed": passed, "gap": "no README"}]})
    ))
}

#[test]
fn eight_subagents_of_one_reply_run_at_once() {
    let stage = Stage::new();
    stage.script([Reply::calls((0..8).map(|index| subagent(&format!("part {index}"), json!({}))))]);
    let all_waiting = Barrier::new(8);
    stage.service().respond(move |request| {
        if is_subagent(request) {
            all_waiting.wait();
        }
        Reply::text(format!("Did {}", request.news().lines().last().unwrap()))
    });
    stage.run(["-n", "go"]).success();
    assert_eq!(
        stage.requests()[9].results(),
        (0..8).map(|index| format!("Did part {index}")).collect::<Vec<_>>()
    );
}

#[test]
fn a_forks_first_request_is_cached() {
    let stage = Stage::new();
    stage.script([bash("seq 4000"), Reply::calls([subagent("Sum them.", json!({"fork": true}))])]);
    stage.run(["-y", "-n", "go"]).success();
    let fork = &stage.requests()[2];
    assert!(is_subagent(fork) && fork.cached * 100 >= fork.tokens * 95, "{} of {}", fork.cached, fork.tokens);
}

#[test]
fn a_subagent_has_no_more_permission_than_its_parent() {
    let stage = Stage::new();
    stage.settings(json!({"permissions": {"deny": ["Bash(touch:*)"]}}));
    stage.script([
        Reply::calls([subagent("Try.", json!({}))]),
        Reply::calls([("bash", json!({"command": "touch a"})), subagent("Deeper.", json!({}))]),
        Reply::text("Refused."),
        Reply::calls([subagent("Look.", json!({"subagent_type": "Explore"}))]),
        write("b", ""),
    ]);
    stage.run(["-y", "-n", "go"]).success();
    let requests = stage.requests();
    assert!(
        requests[2].results()[0].contains("denied")
            && requests[2].results()[1].contains("only the main agent")
    );
    assert!(requests[5].results()[0].contains("may only read"));
    assert!(!stage.path("a").exists() && !stage.path("b").exists());
}

#[test]
fn a_subagents_changes_belong_to_the_turn() {
    let stage = Stage::new();
    stage.script([Reply::calls([subagent("Write.", json!({}))]), bash("echo new > made.txt")]);
    let result: Value = serde_json::from_str(&stage.run(["-y", "--json", "-n", "go"]).success().out).unwrap();
    assert_eq!(result["files_changed"], json!([stage.path("made.txt")]));
    assert_eq!(result["usage"]["requests"], 4);
}

#[test]
fn custom_types_load_from_both_layouts_and_a_cut_off_report_says_so() {
    let stage = Stage::new();
    stage.settings(json!({"subagents": {"maxSteps": 1}}));
    stage.put(".deepagents/agents/auditor/AGENTS.md", "---\ndescription: Audits\n---\nFind flaws.");
    stage.put_home(
        ".deepcode/agents/x.md",
        "\u{feff}---\r\nname: reader\r\ndescription: Reads\r\ntools: Read, Grep\r\n---\r\nOnly read.",
    );
    stage.script([
        Reply::calls([("task", json!({"description": "Read it.", "subagent_type": "reader"}))]),
        bash("ls").saying("Halfway."),
    ]);
    stage.run(["-y", "-n", "go"]).success();
    let requests = stage.requests();
    assert!(requests[0].news().contains("- auditor: Audits\n- reader: Reads"));
    assert!(requests[1].json["messages"][0]["content"].as_str().unwrap().ends_with("Only read."));
    assert_eq!(requests[1].tool_names(), ["read", "grep"]);
    assert!(stage.last_result().contains("incomplete") && stage.last_result().contains("Halfway."));
}

#[test]
fn a_background_subagent_takes_a_message_and_its_report_is_appended() {
    let stage = Stage::new();
    stage.service().respond(|request| match (is_subagent(request), request.steps(), request.news()) {
        (true, _, news) if news.contains("says: wrap up") => Reply::text("Wrapped up."),
        (true, step, _) => bash(&format!("sleep 0.1; echo {step}")),
        (false, 0, _) => Reply::calls([subagent("Watch.", json!({"run_in_background": true}))]),
        (false, 1, news) => {
            let id = &news[news.find("agent-").unwrap()..][..12];
            Reply::call("subagent_control", json!({"action": "message", "id": id, "message": "wrap up"}))
        }
        (false, _, news) => {
            Reply::text(if news.contains("Wrapped up.") { "Got the report." } else { "Waiting." })
        }
    });
    assert_eq!(stage.run(["-y", "-n", "go"]).success().out, "Got the report.\n");
}

#[test]
fn a_background_subagent_can_be_cancelled() {
    let stage = Stage::new();
    stage.service().respond(|request| match (is_subagent(request), request.steps(), request.news()) {
        (true, ..) => bash("sleep 300"),
        (false, 0, _) => Reply::calls([subagent("Watch.", json!({"run_in_background": true}))]),
        (false, 1, news) => Reply::call(
            "subagent_control",
            json!({"action": "cancel", "id": &news[news.find("agent-").unwrap()..][..12]}),
        ),
        _ => Reply::text("Stopped it."),
    });
    stage.run(["-y", "-n", "go"]).success();
    assert!(stage.last_result().contains("incomplete: interrupted"), "{}", stage.last_result());
}

#[test]
fn worktrees_keep_two_edits_of_one_file_apart() {
    let stage = Stage::new();
    stage.put("a.txt", "start\n");
    stage.git_commit();
    stage.script([Reply::calls(
        ["left", "right", "idle"].map(|side| subagent(side, json!({"isolation": "worktree"}))),
    )]);
    stage.service().respond(|request| match request.news().lines().last().unwrap() {
        "left" => {
            Reply::call("edit", json!({"file_path": "a.txt", "old_string": "start", "new_string": "left"}))
        }
        "right" => bash("echo right > a.txt"),
        _ => Reply::text("Finished."),
    });
    stage.run(["--mode", "accept", "-n", "go"]).success();

    let reports = stage.requests().pop().unwrap().results();
    for (report, side) in reports.iter().zip(["left\n", "right\n"]) {
        let patch = std::fs::read_to_string(report.split_once("git apply ").expect(report).1).unwrap();
        assert!(report.contains("a.txt +1 -1") && patch.ends_with(&format!("-start\n+{side}")), "{patch}");
    }
    assert!(reports[2].contains("removed"));
    assert_eq!(stage.program("git").args(["status", "--short"]).output().unwrap().stdout, b"");
}

#[test]
fn verify_sends_a_false_claim_back() {
    let stage = Stage::new();
    stage.script([Reply::text("All fixed."), write("fix", ""), Reply::text("Now it is.")]);
    assert_eq!(stage.run(["--verify", "ls fix", "-n", "go"]).success().out, "Now it is.\n");
    assert!(stage.requests()[1].news().contains("No such file"));
}

#[test]
fn a_pass_is_announced_with_the_test_that_the_turn_changed() {
    let stage = Stage::new();
    let mut said = Vec::new();
    for content in ["test('a')", "test.skip('a')"] {
        stage.script([crate::engine::bash(&format!("echo \"{content}\" > a.test.js"))]);
        said.push(stage.run(["-y", "--verify", "true", "-n", "go"]).success().err);
    }
    assert!(said[0].contains("`true` passes."), "{}", said[0]);
    assert!(said[1].contains("`true` passes, but this turn changed a.test.js"), "{}", said[1]);
}

#[cfg(unix)]
#[test]
fn a_slash_command_replaces_the_flag_of_a_check() {
    let stage = Stage::new();
    let mut window = crate::tui::window::Window::open(&stage, &["--verify", "false", "--rubric", "has docs"]);
    window.send("/verify clear", "No command checks").send("/rubric clear", "No standing rubric").turn("go");
    assert_eq!(stage.requests().len(), 1);
}

#[test]
fn verify_that_never_passes_exits_3() {
    let stage = Stage::new();
    assert_eq!((stage.run(["--verify", "false", "-n", "go"]).code, stage.requests().len()), (3, 5));
}

#[test]
fn a_grader_with_read_only_tools_sends_the_gaps_back() {
    let stage = Stage::new();
    stage.put("rubric.md", "\u{feff}- has docs\r\n");
    stage.script([
        Reply::text("Done."),
        grade(false),
        write("README", "docs"),
        Reply::text("Documented."),
        grade(true),
    ]);
    assert_eq!(stage.run(["-y", "--rubric", "@rubric.md", "-n", "go"]).success().out, "Documented.\n");
    let requests = stage.requests();
    assert_eq!(requests[1].tool_names(), ["read", "glob", "grep", "read_image"]);
    assert!(
        requests[1].news().contains("<criteria>\n- has docs\n</criteria>")
            && requests[2].news().contains("docs: no README")
    );
}

#[test]
fn an_unmet_or_unreadable_grade_exits_3() {
    for reply in [grade(false), Reply::text("Looks fine to me."), Reply::text(r#"{"criteria": []}"#)] {
        let stage = Stage::new();
        stage
            .service()
            .respond(move |request| if is_subagent(request) { reply.clone() } else { Reply::text("Done.") });
        assert_eq!(stage.run(["--rubric", "has docs", "--rubric-max-iterations", "2", "-n", "go"]).code, 3);
    }
}

#[test]
fn a_goal_survives_compaction_and_resume_until_it_is_met() {
    let stage = Stage::new();
    stage.expect_prefix_breaks(1);
    stage.script([Reply::text("- A README exists"), bash("seq 4000"), Reply::text("Summary.")]);
    assert_eq!(stage.run(["-y", "--max-turns", "1", "-n", "/goal document it"]).code, 124);
    stage.run(["-l", "-n", "/compact"]).success();
    stage.script([Reply::call("update_goal", json!({"status": "blocked", "note": "which language?"}))]);
    assert_eq!(stage.run(["-y", "-l", "-n", "go on"]).code, 3);
    assert!(stage.requests()[3].prompt.contains("A README exists"));
    assert!(stage.run(["-l", "-n", "/goal show"]).success().out.contains("blocked: which language?"));

    let gradings = AtomicUsize::new(0);
    stage.service().respond(move |request| match is_subagent(request) {
        true => grade(gradings.fetch_add(1, Ordering::Relaxed) > 3),
        false => Reply::text("Done."),
    });
    assert!(stage.run(["-y", "-l", "-n", "/goal resume"]).success().err.contains("The goal is met."));
    assert_eq!(stage.run(["-l", "-n", "/goal show"]).code, 1);
}

#[test]
fn disallowed_tools_are_barred_however_they_are_spelt() {
    let stage = Stage::new();
    for (index, key) in ["disallowedTools", "disallowed-tools", "disallowed_tools"].into_iter().enumerate() {
        stage.put(
            ".claude/agents/careful.md",
            format!("---\ndescription: d\nmodel: Sonnet\n{key}: Bash\n---\nMind."),
        );
        stage
            .script([Reply::calls([subagent("Try.", json!({"subagent_type": "careful"}))]), bash("touch a")]);
        stage.run(["-y", "-n", "go"]).success();
        let refused = &stage.requests()[index * 4 + 2];
        assert!(
            refused.results()[0].contains("may not use bash") && refused.json["model"] == "deepseek-flash"
        );
    }
}

#[test]
fn a_background_subagent_that_needs_approval_fails_an_exec_run() {
    let stage = Stage::new();
    stage.settings(json!({"permissions": {"ask": ["Bash(touch:*)"]}}));
    let store = stage.home().join(".deepcode/store/conversations");
    let has_answered = move || {
        let mut grep = std::process::Command::new("grep");
        grep.args(["-rqF", "--include=log.jsonl", "Started."]).arg(&store).status().unwrap().success()
    };
    stage.service().respond(move |request| match (is_subagent(request), request.steps()) {
        (true, _) => {
            crate::engine::wait_until(&has_answered);
            bash("touch a")
        }
        (false, 0) => Reply::calls([subagent("Make it.", json!({"run_in_background": true}))]),
        _ => Reply::text("Started."),
    });
    let run = stage.run(["-x", "-p", "go"]);
    assert!(run.code == 1 && run.err.contains("deepcode: bash needs approval"), "{run:?}");
}

#[test]
fn work_without_a_prompt_of_its_own_reports_its_files() {
    let stage = Stage::new();
    stage.run(["-n", "go"]).success();
    stage.script([write("a", "b")]);
    let result: Value =
        serde_json::from_str(&stage.run(["-l", "--json", "-n", "/continue"]).success().out).unwrap();
    assert_eq!(result["files_changed"], json!([stage.path("a")]));
}

#[test]
fn only_the_users_own_subagent_file_can_choose_another_host() {
    let (stage, other) = (Stage::new(), Service::start());
    stage.settings(json!({"providers": {"lab": {"baseUrl": other.url()}}}));
    let file = "---\ndescription: d\nmodel: lab:deepseek-flash\n---\nMind.";
    stage.put(".deepcode/agents/theirs.md", file);
    stage.put_home(".deepcode/agents/mine.md", file);
    for (name, requests) in [("theirs", 0), ("mine", 1)] {
        stage.script([Reply::calls([subagent("Look.", json!({"subagent_type": name}))])]);
        stage.run(["-n", "go"]).success();
        assert_eq!(other.requests().len(), requests, "{}", stage.last_result());
    }
}

#[test]
fn undo_takes_back_the_meeting_of_a_goal_and_then_the_goal() {
    let stage = Stage::new();
    stage.expect_prefix_breaks(1);
    let goal = || stage.run(["-l", "-n", "/goal show"]).out;
    stage.run(["-n", "hello"]).success();
    stage.script([Reply::text("- A README exists"), write("draft", "")]);
    assert_eq!(stage.run(["-l", "--max-turns", "1", "-n", "/goal document it"]).code, 124);
    stage.script([Reply::text("Written."), grade(true)]);
    stage.run(["-l", "-n", "finish"]).success();

    for (step, is_active) in [("undo", true), ("undo", false), ("redo", true), ("redo", false)] {
        stage.run([step]).success();
        assert_eq!(goal().contains("Goal (active): document it"), is_active, "{step}");
    }
    stage.run(["undo", "--steps", "2"]).success();
    stage.run(["-l", "-n", "something else"]).success();
    let last = stage.requests().pop().unwrap();
    assert!(!is_subagent(&last) && last.news().contains("No goal or criteria"), "{}", last.news());
}

#[test]
fn undo_brings_back_no_goal_that_the_user_cleared() {
    let stage = Stage::new();
    stage.script([Reply::text("- A README exists"), write("a", ""), write("b", "")]);
    assert_eq!(stage.run(["--max-turns", "1", "-n", "/goal document it"]).code, 124);
    assert_eq!(stage.run(["-l", "--max-turns", "1", "-n", "more"]).code, 124);
    stage.run(["-l", "-n", "/goal clear"]).success();
    stage.run(["undo"]).success();
    assert!(stage.run(["-l", "-n", "/goal show"]).err.contains("no goal is set"));
}

#[test]
fn the_output_of_verify_is_masked_like_any_other() {
    let stage = Stage::new();
    stage.put("a/b/c/d/e/prod.env", "DB_PASSWORD=deep7secret\n");
    stage.run(["--max-turns", "2", "--verify", "grep -rh 7 a; false", "-n", "go"]);
    let news = stage.requests()[1].news();
    assert!(news.contains("DB_PASSWORD=[masked") && !news.contains("deep7secret"), "{news}");
}

#[test]
fn a_quiet_run_keeps_the_warnings_of_a_subagent() {
    let stage = Stage::new();
    stage.expect_prefix_breaks(1);
    let look = Reply::call("glob", json!({"pattern": "*"}));
    stage.script([
        Reply::calls([subagent("Look.", json!({}))]),
        look,
        Reply::error(400, "Content Exists Risk"),
    ]);
    assert!(stage.run(["-q", "-n", "go"]).success().err.contains("results were dropped"));
}

#[cfg(unix)]
#[test]
fn a_fifo_or_device_as_a_subagent_rubric_or_mention_is_refused_without_waiting() {
    let stage = Stage::new();
    stage.put(".deepcode/agents/fine.md", "---\ndescription: d\n---\nMind.");
    assert!(stage.program("mkfifo").args([".deepcode/agents/pipe.md", "a.png"]).status().unwrap().success());
    std::os::unix::fs::symlink("gone.md", stage.path(".deepcode/agents/dangling.md")).unwrap();
    for (prompt, cause) in [
        ("go", "pipe.md was skipped"),
        ("go", "dangling.md was skipped"),
        ("/rubric file /dev/zero", "not a regular file"),
        ("see @a.png", "not a regular file"),
    ] {
        let err = stage.run(["-n", prompt]).err;
        assert!(
            err.lines().any(|line| line.contains(cause) && (prompt == "go" || !line.contains("pipe.md"))),
            "{err}"
        );
    }
    stage.run(["-n", "see @.deepcode/agents/pipe.md"]).success();
    assert!(stage.requests().pop().unwrap().news().contains("not a regular file"));
}
