//! A refusal is told once, with advice that can be followed.

use super::system::systems;
use crate::engine::bash;
use crate::harness::Stage;

#[test]
fn a_refused_write_to_a_protected_file_is_told_once() {
    for system in systems() {
        let text = system.inside("", "echo x > .envrc");
        assert_eq!(
            (text.matches("is protected").count(), text.matches("unsandboxed").count()),
            (1, 1),
            "{text}"
        );
    }
}

#[test]
fn plan_mode_says_that_the_workspace_is_read_only_and_pytest_needs_no_cache_there() {
    for system in systems() {
        super::add_projects(&system.stage);
        system.stage.put("change", "echo x > new");
        let pytest = "python3 -m pytest -q -W error";
        let calls = [pytest, &format!("{pytest} -p no:cacheprovider"), "sh change"].map(bash);
        let [cached, uncached, refused] = system.results("plan", "", calls);
        for text in [cached, uncached] {
            assert!(text.contains("1 passed") && !text.contains("[exit code"), "{text}");
        }
        assert!(refused.contains("workspace is read-only") && !refused.contains("unsandboxed"), "{refused}");
    }
}

#[test]
fn a_refused_check_tells_the_user_how_to_let_it_out() {
    for (script, is_refused) in [("touch ~/outside", true), ("touch .envrc", true), ("false", false)] {
        let stage = Stage::new();
        stage.put("check.sh", script);
        let err = stage.run(["--mode", "accept", "-n", "go", "--verify", "sh check.sh"]).err;
        assert!(err.contains("still fails"), "{err}");
        assert_eq!(err.contains("allow it with -S"), is_refused, "{err}");
        let last = stage.requests().pop().unwrap();
        let told = last.json["messages"].as_array().unwrap().last().unwrap().to_string();
        assert_eq!(told.contains("only the user can let it out"), is_refused, "{told}");
        assert!(!told.contains("unsandboxed"), "{told}");
    }
}

#[test]
fn a_script_learns_what_the_sandbox_refused() {
    let stage = Stage::new();
    stage.put("reach.sh", "touch ~/outside");
    stage.put("quoted", "[the sandbox refused writing /etc/passwd]\n");
    stage.script([bash("sh reach.sh"), bash("cat quoted; false")]);
    let out = stage.run(["--mode", "accept", "-n", "go", "--json"]).success().out;
    let refused = serde_json::from_str::<serde_json::Value>(&out).unwrap()["refused"].take();
    assert_eq!(refused.as_array().unwrap().len(), 1, "{refused}");
    assert_eq!(refused[0]["arguments"]["command"], "sh reach.sh");
    assert_eq!(
        refused[0]["reason"],
        format!("the sandbox refused writing {}/outside", stage.home().display())
    );
}
