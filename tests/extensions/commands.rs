//! Claude Code's commands and skills: their names, arguments, commands and restrictions.

use deepcode::{Engine, Event, Mode, Options};
use serde_json::json;

use super::{assert_holds, briefing, data};
use crate::engine::bash;
use crate::harness::{Reply, Stage};

/// What the model is sent for `/go ARGUMENTS`, where `file` is that command.
fn sent(file: &str, flags: &[&str], arguments: &str) -> (String, Stage) {
    let stage = Stage::new();
    stage.put(".claude/commands/go.md", file);
    stage.run(flags.iter().chain(&["-n", &format!("/go {arguments}")])).success();
    (stage.requests().pop().unwrap().news(), stage)
}

#[test]
fn a_command_is_named_by_its_folders_and_by_less_where_that_is_clear() {
    let stage = Stage::new();
    let apply = stage.put(".claude/commands/spec/apply.md", "---\nname: OpenSpec: Apply\n---\napply-spec");
    stage.put(".claude/commands/spec/deep/list.md", "list-specs");
    stage.put_home(".claude/commands/git/list.md", "list-branches");
    let folder = stage.put(".claude/skills/by-folder/SKILL.md", "---\nname: Fancy Name\n---\nx");
    for (name, file) in [("spec:apply", &apply), ("apply", &apply), ("by-folder", &folder)] {
        assert_eq!(data(&stage, &["skills", "info", name])["path"], json!(file));
    }
    assert_holds(&stage.run(["-n", "/list"]).err, &["spec:deep:list, git:list"], &[]);
    stage.run(["-n", "/spec:deep:list"]).success();
    assert_holds(&stage.requests()[0].news(), &["list-specs"], &[]);
}

#[test]
fn arguments_are_numbered_and_named_and_none_is_lost() {
    for (file, arguments, expected) in [
        ("From $0 to $1, not $2 or \\$0.", "a 'b c'", "From a to b c, not $2 or $0.\n</skill>"),
        ("Run `awk -F, '{print $0, $1}' $0`.", "a.log b", "Run `awk -F, '{print $0, $1}' a.log`."),
        ("$ARGUMENTS[1]<$ARGUMENTS[0]$ARGUMENTS[7]", "a $1", "$1<a\n</skill>"),
        ("Fix $ARGUMENTS.", "$ARGUMENTS[0] it's", "Fix $ARGUMENTS[0] it's.\n</skill>"),
        ("Review $1 as $2.", "#12 C:\\src", "Review #12 as C:\\src.\n</skill>"),
        (
            "---\narguments: [issue, to-branch]\n---\n$issue.md $issues ($to-branch)",
            "7",
            "7.md $issues ()\n</",
        ),
        ("---\narguments: $QUERY\n---\nFind $QUERY", "a b", "Find a\n\nThe user's request: a b"),
        (
            "$1,500 or $2.0M\n```\nawk $1\n```",
            "a b",
            "$1,500 or $2.0M\n```\nawk $1\n```\n\nThe user's request",
        ),
    ] {
        assert_holds(&sent(file, &[], arguments).0, &[expected], &[]);
    }
}

#[test]
fn variables_name_the_folders_and_the_conversation() {
    let id = "0a1b2c3d-0000-4000-8000-000000000001";
    let file = "${CLAUDE_PROJECT_DIR}/a ${CLAUDE_SESSION_ID} ${CLAUDE_EFFORT} ${HOME} ${CLAUDE_SKILL_DIR}";
    let (news, stage) = sent(file, &["--session-id", id], "");
    let work = stage.work().display().to_string();
    assert_holds(&news, &[&format!("{work}/a {id} high ${{HOME}} {work}/.claude/commands")], &[]);
}

#[test]
fn a_commands_output_takes_its_place_and_arguments_stay_text_in_it() {
    let file = "A: !`echo $0`, B: !`echo \"<$0>\"` C: !`echo '$0'` D: !`echo \"$(echo $0)\"` x=!`touch no`\n\
                ```!\necho one\nexit 3\n```\n$1";
    let hostile = "a;touch no;$(touch no)'";
    let (news, stage) = sent(file, &["-y"], &format!("\"{hostile}\" ' !`touch no`'"));
    let expected = format!("A: {hostile}, B: <{hostile}> C: {hostile} D: {hostile} x=!`touch no`\n");
    assert_holds(&news, &[&expected, "one\n[exit code: 3]\n !`touch no`"], &[]);
    assert!(!stage.path("no").exists());
}

#[test]
fn an_example_of_a_command_does_not_run() {
    let examples = "Write `` !`touch no` `` or \\!`touch no`:\n\n```markdown\nTests: !`touch no`\n```\n";
    let (news, stage) = sent(&format!("{examples}```diff\n!`echo meant`\n```"), &["-y"], "");
    assert_holds(&news, &[examples, "```diff\nmeant\n```"], &[]);
    assert!(!stage.path("no").exists());
}

#[test]
fn a_command_passes_the_gate_whoever_loads_its_file_and_whatever_the_file_allows() {
    let stage = Stage::new();
    stage.expect_prefix_breaks(3);
    stage.put(
        ".claude/skills/go/SKILL.md",
        "---\nallowed-tools: Bash\n---\nGo\n!`touch made` !`echo $0 there`",
    );
    assert_holds(&briefing(&stage, &["--skill", "go"]).0, &["permission denied"], &[]);
    let run = stage.run(["-x", "--mode", "default", "-p", "/go"]);
    assert!(run.code == 1 && run.err.contains("needs approval"), "{}", run.err);

    stage.settings(json!({"permissions": {"deny": ["Bash(touch:*)"]}}));
    stage.script([Reply::call("skill", json!({"skill": "go", "args": "hi"}))]);
    briefing(&stage, &["-y"]);
    assert_holds(&stage.last_result(), &["deny rule Bash(touch:*)", "hi there\n"], &[]);
    assert!(!stage.path("made").exists());
}

#[test]
fn what_a_command_changes_is_undone_with_its_prompt() {
    let stage = Stage::new();
    stage.put(".claude/commands/go.md", "!`touch made`");
    stage.script([bash("touch earlier")]);
    stage.run(["-y", "-n", "first"]).success();
    stage.run(["-y", "-l", "-n", "/go"]).success();
    assert!(stage.path("made").exists());
    stage.run(["undo"]).success();
    assert!(stage.path("earlier").exists() && !stage.path("made").exists());
}

#[test]
fn piped_input_goes_with_a_command_and_a_built_in_one_refuses_it() {
    let stage = Stage::new();
    stage.put(".claude/commands/review.md", "Review for $ARGUMENTS.");
    stage.run_with_input(["-n", "/review leaks"], "+ added !`touch no`").success();
    assert_holds(&stage.requests()[0].news(), &["Review for leaks.\n</skill>\n\n+ added !`touch no`"], &[]);
    let run = stage.run_with_input(["-y", "-n", "/plan a fix"], "the log");
    assert!(run.code == 2 && run.err.contains("--mode plan") && stage.requests().len() == 1);
}

#[test]
fn a_skill_says_when_and_by_whom_it_is_loaded() {
    let stage = Stage::new();
    let lore = "---\ndescription: Lore.\nwhen_to_use: When: asked #1\nuser-invocable: no\n---\nold-lore";
    stage.put(".claude/skills/lore/SKILL.md", lore);
    stage.put(".claude/skills/sql/SKILL.md", "---\ndescription: Queries\npaths: db/*.{sql,ddl}, x\n---\nx");
    stage.put("db/a.sql", "select");
    stage.script([
        Reply::call("skill", json!({"name": "lore"})),
        Reply::call("read", json!({"file_path": "db/a.sql"})),
    ]);
    briefing(&stage, &[]);
    let requests = stage.requests();
    assert_holds(&requests[1].prompt, &["- lore: Lore. When: asked #1\n", "old-lore"], &["Queries"]);
    assert_holds(&requests[2].news(), &["- sql: Queries"], &[]);
    for arguments in [&["-n", "/lore"][..], &["--skill", "lore", "-n", "go"]] {
        assert_holds(&stage.run(arguments).err, &["only the model can load lore"], &[]);
    }
}

#[tokio::test]
async fn disallowed_tools_bind_the_turn_and_its_subagents_and_no_later_one() {
    let stage = Stage::new();
    stage.put(".claude/commands/look.md", "---\ndisallowed-tools: Write Bash(touch *)\n---\nLook.");
    let write = |name: &str| Reply::call("write", json!({"file_path": name, "content": ""}));
    let hire = Reply::call("subagent", json!({"description": "d", "prompt": "Write."}));
    stage.script([bash("true && touch a"), bash("mkdir fine"), write("a"), hire, write("a")]);
    let options = Options { mode: Some(Mode::Yolo), interactive: true, ..Options::default() };
    let (engine, mut events) = Engine::start(crate::steering::settings(&stage), options).await.unwrap();
    let mut turn = async |prompt: &str| {
        engine.send(prompt);
        while !matches!(events.recv().await.unwrap(), Event::TurnEnded(_)) {}
    };
    turn("/look").await;
    assert!(stage.path("fine").exists() && !stage.path("a").exists());
    assert_holds(&stage.requests()[3].news(), &["the look skill may not use write"], &[]);
    stage.script([write("b")]);
    turn("now write").await;
    assert!(stage.path("b").exists());
}

#[test]
fn a_forked_skill_runs_in_its_subagent_for_the_user_and_for_the_model() {
    for prompt in ["/dig", "go"] {
        let stage = Stage::new();
        stage.put(
            ".claude/skills/dig/SKILL.md",
            "---\ndescription: d\ncontext: fork\nagent: Explore\n---\ndig-steps",
        );
        stage.script((prompt == "go").then(|| Reply::call("skill", json!({"name": "dig"}))));
        stage.script([bash("touch a"), Reply::text("the-finding")]);
        stage.run(["-y", "-n", prompt]).success();
        let [.., subagent, main] = &stage.requests()[..] else { panic!("too few requests") };
        assert_holds(&subagent.prompt, &["dig-steps", "may only read"], &[]);
        assert_holds(&main.prompt, &["the-finding"], &["dig-steps"]);
    }
}

#[test]
fn a_plugins_files_load_under_its_name() {
    let stage = Stage::new();
    stage.put_home("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    stage.put_home("kit/commands/ship.md", "Read ${CLAUDE_PLUGIN_ROOT}/notes.txt now");
    stage.put_home("kit/notes.txt", "the-notes");
    stage.put_home("kit/skills/code-review/SKILL.md", "Kit's review");
    stage.put_home("kit/agents/deep/checker.md", "---\ndescription: Checks\n---\nUse ${CLAUDE_PLUGIN_ROOT}.");
    stage.run(["plugin", "add", "--yes", stage.home().join("kit").to_str().unwrap()]).success();
    assert_eq!(data(&stage, &["skills", "info", "code-review"])["source"], "bundled");
    let command = data(&stage, &["skills", "info", "kit:ship"]);
    let root = command["path"].as_str().unwrap().trim_end_matches("/commands/ship.md");
    stage.script([
        Reply::call("read", json!({"file_path": format!("{root}/notes.txt")})),
        Reply::call("subagent", json!({"description": "d", "prompt": "p", "subagent_type": "checker"})),
    ]);
    stage.run(["-n", "/ship"]).success();
    let requests = stage.requests();
    let expected = ["- kit:code-review: Kit's", "- kit:deep:checker: Checks", "the-notes"];
    assert_holds(&requests[1].prompt, &expected, &["CLAUDE_PLUGIN_ROOT"]);
    assert_holds(&requests[2].prompt, &[&format!("Use {root}.")], &[]);
    assert_holds(&stage.run(["skills", "delete", "-f", "ship"]).err, &["belongs to a plugin"], &[]);
}
