use serde_json::json;

use super::{assert_holds, briefing, data};
use crate::harness::{Reply, Stage};

const MEMORY: &str = ".deepcode/store/agents/agent/memory";

#[test]
fn what_the_model_saves_comes_back_in_that_project_only() {
    let stage = Stage::new();
    let (prompt, _) = briefing(&stage, &[]);
    let key = prompt.split_whitespace().find(|word| word.starts_with("work-")).expect(&prompt);
    let write =
        |path: &str, text| ("write", json!({"file_path": format!("~/{MEMORY}/{path}"), "content": text}));
    stage.script([Reply::calls([
        write("user/MEMORY.md", "- likes tabs"),
        write(key, "- port 81"),
        write(&key.replace("MEMORY", "deploy"), "long details"),
    ])]);
    let (_, run) = briefing(&stage, &["--mode", "default"]);
    assert_holds(&run.err, &["Saved to memory"], &[]);
    assert_holds(&briefing(&stage, &[]).0, &["- likes tabs", "- port 81", "deploy.md"], &["long details"]);
    assert_holds(
        &stage.run(["-n", "/memory"]).success().out,
        &["user/MEMORY.md  (lines: 1)", "deploy.md"],
        &[],
    );

    let mut elsewhere = stage.command(["-n", "task"]);
    elsewhere.current_dir(stage.put_home("other/work/a.txt", "").parent().unwrap());
    stage.finish(elsewhere).success();
    assert_holds(&stage.requests().pop().unwrap().prompt, &["- likes tabs"], &["- port 81"]);
    stage.expect_prefix_breaks(4);
}

#[test]
fn saving_can_be_left_to_the_user() {
    let stage = Stage::new();
    stage.settings(json!({"memory": {"autoSave": false}}));
    stage.run(["-n", "/remember we deploy on Fridays"]).success();
    assert_holds(&stage.requests()[0].prompt, &["only when asked", "Save to memory", "on Fridays"], &[]);
}

#[test]
fn a_named_agent_has_its_own_instructions_memory_and_skills() {
    let stage = Stage::new();
    stage.env("DEEPAGENTS_HOME", stage.home().join("moved"));
    stage.put_home("moved/ops/AGENTS.md", "ops-rule");
    stage.put_home("moved/ops/skills/page/SKILL.md", "ops-skill");
    let topic = stage.put_home("moved/ops/memories/hosts.md", "ops-topic");
    stage.put_home(format!("{MEMORY}/user/MEMORY.md"), "default-memory");
    stage.script([Reply::call("read", json!({"file_path": topic}))]);
    let (prompt, _) = briefing(&stage, &["-a", "ops"]);
    assert_holds(&prompt, &["ops-rule", "ops-skill", "memories: hosts.md", "ops-topic"], &["default-memory"]);

    let listed = data(&stage, &["agents", "ls"]);
    assert_eq!([&listed[0]["name"], &listed[1]["name"]], ["agent", "ops"]);
    assert_holds(&stage.run(["-a", "../x", "-n", "task"]).err, &["cannot be a name"], &[]);
}

#[test]
fn a_reset_clears_or_copies_and_loses_nothing() {
    let stage = Stage::new();
    let dcode = stage.put_home(".deepagents/agent/AGENTS.md", "dcode-rule");
    let index = stage.put_home(format!("{MEMORY}/user/MEMORY.md"), "a-fact");
    assert_eq!(data(&stage, &["agents", "reset", "--agent", "agent", "--dry-run"])["dry_run"], true);
    assert!(index.exists());
    assert_holds(&stage.run(["agents", "reset", "--agent", "agnet"]).err, &["no agent named agnet"], &[]);

    data(&stage, &["agents", "reset", "--agent", "twin", "--target", "agent"]);
    let reset = data(&stage, &["agents", "reset", "--agent", "agent"]);
    assert_holds(&briefing(&stage, &[]).0, &[], &["dcode-rule", "a-fact"]);
    assert_holds(&briefing(&stage, &["-a", "twin"]).0, &["dcode-rule", "a-fact"], &[]);
    assert_eq!(stage.get(format!("{}/memory/user/MEMORY.md", reset["backup"].as_str().unwrap())), b"a-fact");
    assert_eq!(stage.get(dcode), b"dcode-rule");
    stage.expect_prefix_breaks(1);
}
