//! What someone meets who brings their settings, plugins and hosts along.
#![cfg(unix)]

use serde_json::{Value, json};

use crate::extensions::assert_holds;
use crate::harness::{Reply, Run, Stage};

fn claude(stage: &Stage, settings: Value) {
    stage.put(".claude/settings.json", settings.to_string());
}

fn definition(name: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}\n---\nSteps of {name}.")
}

fn result_of(stage: &Stage, flags: &[&str], tool: &str, arguments: Value) -> String {
    stage.script([Reply::call(tool, arguments)]);
    stage.run(flags.iter().chain(&["-n", "task"])).success();
    stage.last_result()
}

fn opening(stage: &Stage, flags: &[&str]) -> (String, Run) {
    let run = stage.run(flags.iter().chain(&["-n", "task"])).success();
    (stage.requests().pop().unwrap().prompt, run)
}

#[test]
fn the_sandboxs_deny_lists_hold_as_rules() {
    let stage = Stage::new();
    stage.put("vault/a.txt", "the-inner-text");
    stage.put("open.txt", "the-open-text");
    let filesystem = json!({"denyRead": ["./vault", stage.work()], "denyWrite": ["open.txt"]});
    claude(&stage, json!({"sandbox": {"enabled": true, "filesystem": filesystem}}));
    let read = |file| result_of(&stage, &["-y"], "read", json!({"file_path": file}));
    assert_holds(&read("vault/a.txt"), &["Read(./vault)"], &["the-inner-text"]);
    assert_holds(&read("open.txt"), &["the-open-text"], &[]);
    let bash = |command| result_of(&stage, &["-y"], "bash", json!({"command": command}));
    assert_holds(&bash("echo x > open.txt"), &["Edit(open.txt)"], &[]);
    assert_holds(&bash("grep -r inner ."), &[], &["the-inner-text"]);

    assert_holds(
        &opening(&stage, &[]).1.err,
        &["does not hold here", "denyRead", "sandbox.enabled"],
        &["denyWrite"],
    );
    stage.settings(json!({"claudeSettings": true}));
    assert_holds(&opening(&stage, &[]).1.err, &[], &["does not hold"]);
    assert_holds(&stage.run(["doctor"]).out, &["does not hold here"], &[]);
}

#[test]
fn a_denied_domain_is_closed_to_scripts_even_under_yes() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (denied, expected) in [(json!([]), "reached"), (json!(["localhost"]), "refused")] {
        let stage = Stage::new();
        let port = listener.local_addr().unwrap().port();
        stage.put("dial.sh", format!("exec 3<>/dev/tcp/127.0.0.1/{port} && echo reached"));
        claude(&stage, json!({"sandbox": {"network": {"deniedDomains": denied}}}));
        assert_holds(
            &result_of(&stage, &["-y"], "bash", json!({"command": "bash dial.sh"})),
            &[expected],
            &[],
        );
    }
}

#[test]
fn the_mode_is_narrowed_as_claude_codes_settings_say() {
    let stage = Stage::new();
    claude(
        &stage,
        json!({"permissions": {"defaultMode": "plan", "disableBypassPermissionsMode": "disable"}}),
    );
    let write = |flags| result_of(&stage, flags, "write", json!({"file_path": "a", "content": "b"}));
    assert_holds(&write(&[]), &["plan mode only reads"], &[]);
    let run = stage.run(["-y", "-n", "task"]);
    assert!(run.code == 1 && run.err.contains("disableBypassPermissionsMode"), "{}", run.err);
    write(&["--mode", "accept"]);
    assert!(stage.path("a").exists());
}

#[test]
fn switched_off_skills_instructions_and_memory_stay_off_and_doctor_names_the_rest() {
    let stage = Stage::new();
    for name in ["gone", "typed", "kept"] {
        stage.put(format!(".claude/skills/{name}/SKILL.md"), definition(name));
    }
    stage.put("CLAUDE.md", "excluded-words");
    stage.put(".claude/rules/style.md", "included-words");
    claude(
        &stage,
        json!({"skillOverrides": {"gone": "off", "typed": "user-invocable-only"}, "autoMemoryEnabled": false,
            "claudeMdExcludes": ["**/CLAUDE.md"], "nextYearsKey": 1, "permissions": {"allow": ["Bash"]}}),
    );
    let (sent, absent) = (
        ["About kept", "included-words", "only when asked"],
        ["About gone", "About typed", "excluded-words"],
    );
    assert_holds(&opening(&stage, &[]).0, &sent, &absent);
    assert_eq!(["/typed", "/gone"].map(|prompt| stage.run(["-n", prompt]).code), [0, 1]);
    assert_holds(&stage.run(["doctor"]).out, &["nextYearsKey, permissions.allow"], &["skillOverrides"]);
}

#[test]
fn an_adopted_ask_rule_asks_as_ones_own_does() {
    for file in [".claude/settings.json", ".deepcode/settings.json"] {
        let stage = Stage::new();
        stage.put(file, json!({"permissions": {"ask": ["Bash(echo:*)"]}}).to_string());
        let run = |flags| result_of(&stage, flags, "bash", json!({"command": "echo $((6*7))"}));
        assert_holds(&run(&["--mode", "accept"]), &["ask rule"], &[]);
        assert_holds(&run(&["-y"]), &["42"], &["ask rule"]);
    }
}

#[test]
fn a_rule_on_one_subagent_or_skill_covers_that_one_by_any_name() {
    let stage = Stage::new();
    stage.put(".claude/skills/folder-name/SKILL.md", definition("deploy"));
    stage.put(".claude/skills/lint/SKILL.md", definition("lint"));
    stage.put("kit/agents/audit.md", definition("audit"));
    stage.run(["plugin", "add", "kit", "--yes"]).success();
    claude(
        &stage,
        json!({"permissions": {"deny": ["Agent(general-purpose)", "Task(kit:audit)", "Skill(deploy *)"]}}),
    );
    for (tool, arguments, is_denied) in [
        ("skill", json!({"name": "Deploy"}), true),
        ("skill", json!({"name": "folder-name"}), true),
        ("skill", json!({"name": "lint"}), false),
        ("subagent", json!({"description": "d", "prompt": "p"}), true),
        ("subagent", json!({"description": "d", "prompt": "p", "subagent_type": "audit"}), true),
        ("subagent", json!({"description": "d", "prompt": "p", "subagent_type": "explore"}), false),
    ] {
        let result = result_of(&stage, &["-y"], tool, arguments.clone());
        assert_eq!(result.contains("deny rule"), is_denied, "{arguments}: {result}");
    }
}

#[test]
fn a_hook_on_files_sees_a_search_that_could_reach_them() {
    let stage = Stage::new();
    stage.put_home("notes/a.md", "needle");
    stage.put("src/a.md", "needle");
    for rule in ["Read(~/notes/**)", "Read(~/notes/*.md)"] {
        let hook = json!({"command": "echo hook-says-no; exit 2", "if": rule});
        stage.settings(json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}));
        for (folder, fires) in [(stage.home(), true), (stage.path("src"), false)] {
            let result = result_of(&stage, &["-y"], "grep", json!({"pattern": "needle", "path": folder}));
            assert_eq!(result.contains("hook-says-no"), fires, "{rule}: {result}");
        }
    }
}

#[test]
fn long_lists_keep_to_their_limit_and_the_user_is_told_their_cost() {
    let stage = Stage::new();
    let (without, _) = opening(&stage, &[]);
    for number in 0..500 {
        let text = format!("---\ndescription: {}\n---\nSteps.", "Many words. ".repeat(20));
        stage.put(format!("kit/skills/a-skill-with-a-long-name-{number}/SKILL.md"), &text);
        stage.put(format!("kit/agents/an-agent-with-a-long-name-{number}.md"), &text);
    }
    stage.run(["plugin", "add", "kit", "--yes"]).success();
    let (with, run) = opening(&stage, &[]);
    assert!(with.chars().count() - without.chars().count() < 2 * 40_000 + 100);
    assert_eq!(with.matches("with-a-long-name-").count(), 1000);
    assert_holds(&run.err, &["skills adds about", "500 subagents adds about", "plugin disable"], &[]);
}

#[test]
fn a_plugin_is_switched_off_by_the_user_or_a_trusted_project() {
    let stage = Stage::new();
    stage.put("kit/skills/ship/SKILL.md", definition("ship"));
    stage.put(
        "guard/hooks/hooks.json",
        r#"{"hooks": {"SessionStart": [{"hooks": [{"command": "echo on-guard"}]}]}}"#,
    );
    ["kit", "guard"].iter().for_each(|name| drop(stage.run(["plugin", "add", name, "--yes"]).success()));
    let on = |flags| {
        let (sent, _) = opening(&stage, flags);
        [sent.contains("About ship"), sent.contains("on-guard")]
    };
    let off = json!({"enabledPlugins": {"kit@market": false, "guard": false}});
    claude(&stage, off.clone());
    assert_eq!(on(&[]), [false, true]);
    assert_holds(&opening(&stage, &[]).1.err, &["plugin disable guard"], &[]);
    claude(&stage, json!({}));
    stage.put(".deepcode/settings.json", off.to_string());
    assert_eq!([on(&[]), on(&["--trust-project"])], [[true, true], [false, false]]);

    stage.run(["plugin", "disable", "kit", "guard"]).success();
    stage.run(["plugin", "enable", "kit", "--project"]).success();
    assert_eq!(on(&[]), [true, false]);
    assert_eq!(stage.run(["plugin", "list"]).out.matches("switched off").count(), 1);
}

#[test]
fn a_mistyped_command_fails_and_a_path_is_a_prompt() {
    let stage = Stage::new();
    stage.put(".claude/commands/review.md", "Review it.");
    stage.put(".claude/commands/README.md", "About this folder.");
    stage.put(".claude/commands/release-notes.md", "Write them.");
    for (prompt, hint) in
        [("/reveiw now", "/review?"), ("/compcat", "/compact?"), ("/revolutionary", ""), ("/README", "")]
    {
        let run = stage.run(["-n", prompt]);
        assert_eq!((run.code, run.err.contains("did you mean")), (1, !hint.is_empty()), "{}", run.err);
        assert_holds(&run.err, &["neither a command nor a skill", hint], &[]);
    }
    assert!(stage.requests().is_empty());
    for prompt in
        ["/tmp is full", "/api/users fails", "/health.json is wrong", " /login is slow", "/* why */"]
    {
        stage.run(["-n", prompt]).success();
    }
    stage.run(["-x", "-p", "/login is slow"]).success();
}

#[test]
fn an_error_is_judged_by_what_it_says() {
    let minimax = |code, message| {
        Reply::json(json!({"choices": null, "base_resp": {"status_code": code, "status_msg": message}}))
    };
    let over = "Request too large on tokens per min (TPM): Limit 2000, Requested 2400. Reduce it.";
    for (reply, said) in [
        (minimax(1008, "insufficient balance"), ["answered 1008: insufficient balance", "top it up"]),
        (minimax(1004, "not authorized"), ["answered 1004", "API key"]),
        (minimax(2013, "参数错误。"), ["answered 2013", "参数错误. If"]),
        (
            Reply::json(json!({"error": {"message": "Incorrect API key"}})),
            ["answered with an error", "refused"],
        ),
        (Reply::error(400, "gemma:2b does not support tools"), ["400", "needs tool calls"]),
        (Reply::error(404, "No endpoints found that support tool use."), ["404", "needs tool calls"]),
        (Reply::error(429, over), ["429", "your account's tokens per minute"]),
    ] {
        let stage = Stage::new();
        stage.service().respond(move |_| reply.clone());
        let run = stage.run(["-n", "task"]);
        assert_holds(&run.err, &said, &["answered 500", "try 1", "window of", "too long for this model"]);
        assert_eq!(run.code, 1);
    }
    let within = "Request too large: tokens per min limit 9000, used 8000, requested 2400. Try again in 5ms.";
    for reply in [minimax(1024, "internal error"), Reply::error(429, within)] {
        let stage = Stage::new();
        stage.script([reply]);
        assert_holds(&stage.run(["-n", "task"]).success().err, &["try 1"], &[]);
    }
}

#[test]
fn claude_codes_commands_work_or_name_ours() {
    let stage = Stage::new();
    stage.put("empty/.claude-plugin/plugin.json", r#"{"name": "empty"}"#);
    let run = stage.run(["plugin", "add", "empty", "--yes"]);
    assert!(run.code == 1 && run.err.contains("it has no command"), "{}", run.err);
    let run = stage.run(["plugin", "marketplace", "add", "owner/kit"]);
    assert!(run.code == 2 && run.err.contains("deepcode plugin add"), "{}", run.err);
    for name in ["first", "second"] {
        stage.run(["mcp", "add", name, "--", "false"]).success();
    }
    assert_holds(&stage.run(["mcp", "get", "first"]).out, &["first"], &["second"]);
}

#[test]
fn a_scripts_error_names_its_own_line() {
    let result = result_of(
        &Stage::new(),
        &["-y"],
        "js_eval",
        json!({"code": "await tools.read({file_path: 'none'})"}),
    );
    assert_holds(&result, &["<error>"], &["(line"]);
    let result = result_of(&Stage::new(), &["-y"], "js_eval", json!({"code": "1;\nawait parallel(7)"}));
    assert_holds(&result, &["(line 2)"], &[]);
}
