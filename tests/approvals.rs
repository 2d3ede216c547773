//! The mode that a person starts in, and what their answers keep.

use std::path::Path;

use serde_json::{Value, json};

use crate::acp::editor::{Editor, choose};
use crate::harness::{Reply, Stage, has};

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command}))
}

fn write(path: impl AsRef<Path>) -> Reply {
    Reply::call("write", json!({"file_path": path.as_ref(), "content": "new\n"}))
}

fn has_sandbox() -> bool {
    has("a sandbox", deepcode::internals::means().is_some())
}

fn data(stage: &Stage, folder: &Path, args: &[&str]) -> Value {
    let mut command = stage.command(["--json"].iter().chain(args));
    command.current_dir(folder);
    let run = stage.finish(command);
    serde_json::from_str::<Value>(&run.out).unwrap_or_else(|_| panic!("{}", run.err))["data"].take()
}

fn check(stage: &Stage, args: &[&str]) -> Value {
    data(stage, &stage.work(), &[&["permissions", "check"], args].concat())
}

/// An editor with only these flags, and the mode of its new session.
fn begin(stage: &Stage, flags: &[&str]) -> (Editor, Value) {
    let mut editor = Editor::start(stage, flags, json!({}));
    let mode = editor.new_session()["modes"]["currentModeId"].take();
    (editor, mode)
}

fn resume(stage: &Stage, flags: &[&str], session: &str) -> (Editor, Value) {
    let mut editor = Editor::start(stage, flags, json!({}));
    editor.session = session.to_owned();
    let mode =
        editor.call("session/load", json!({"cwd": stage.work(), "mcpServers": []}))["modes"]["currentModeId"]
            .take();
    (editor, mode)
}

fn end(editor: Editor) -> String {
    let session = editor.session.clone();
    editor.quit();
    session
}

fn saved_rules(stage: &Stage) -> Value {
    let saved = std::fs::read(stage.home().join(".deepcode/settings.json")).unwrap();
    serde_json::from_slice::<Value>(&saved).unwrap()["projects"][stage.work().to_str().unwrap()]["allow"]
        .take()
}

#[test]
fn with_no_mode_chosen_work_runs_unasked_and_confined() {
    if !has_sandbox() {
        return;
    }
    let stage = Stage::new();
    stage.put_home("notes", "mine\n");
    stage.put("build.sh", "echo built > out; echo lost > ~/notes");
    stage.script([write("a.txt"), bash("sh build.sh")]);
    let (mut editor, mode) = begin(&stage, &[]);
    editor.prompt("go");
    assert_eq!((mode, editor.permission_requests().len()), (json!("accept"), 0));
    assert_eq!((stage.get("a.txt"), stage.get("out")), (b"new\n".into(), b"built\n".into()));
    assert_eq!(stage.get(stage.home().join("notes")), b"mine\n");
    let judged = check(&stage, &["make"]);
    assert_eq!((&judged["mode"], &judged["sandboxed"]), (&json!("accept"), &json!(true)));
}

#[test]
fn where_undo_does_not_reach_the_default_asks() {
    let stage = Stage::new();
    assert_eq!(data(&stage, &stage.home(), &["permissions", "check", "make"])["verdict"], "ask");
    assert_eq!(check(&stage, &["make", "--add-dir", "~"])["verdict"], "ask");
    let mut editor = Editor::start(&stage, &[], json!({}));
    editor.cwd = stage.home();
    assert_eq!(editor.new_session()["modes"]["currentModeId"], "default");
}

#[test]
fn every_way_to_choose_asking_holds_and_programs_still_read_default() {
    for name in ["ask", "default"] {
        let stage = Stage::new();
        assert_eq!(check(&stage, &["make", "--mode", name])["mode"], "default");
        assert_eq!(begin(&stage, &["--mode", name]).1, "default");
        stage.put(".deepcode/settings.json", json!({"permissions": {"mode": name}}).to_string());
        assert_eq!(check(&stage, &["make"])["parts"][0]["decided_by"], "mode ask");
    }
    let stage = Stage::new();
    stage.settings(json!({"permissions": {"defaultMode": "askAll"}}));
    assert_eq!(begin(&stage, &[]).1, "default");
    let stage = Stage::new();
    stage.put_home(".claude/settings.json", r#"{"permissions": {"defaultMode": "default"}}"#);
    assert_eq!(begin(&stage, &[]).1, "default");
}

#[test]
fn an_untrusted_project_cannot_swap_asking_for_planning() {
    let stage = Stage::new();
    stage.settings(json!({"permissions": {"mode": "ask"}}));
    stage.put(".deepcode/settings.json", r#"{"permissions": {"mode": "plan"}}"#);
    assert_eq!(check(&stage, &["make"])["verdict"], "ask");
}

#[test]
fn a_resumed_conversation_keeps_its_mode_until_the_user_chooses_again() {
    let stage = Stage::new();
    let (mut editor, _) = begin(&stage, &["--mode", "dontAsk"]);
    editor.prompt("go");
    editor.call("session/set_mode", json!({"modeId": "plan"}));
    let session = end(editor);
    let resumed_in = |flags| {
        let (editor, mode) = resume(&stage, flags, &session);
        end(editor);
        mode
    };
    assert_eq!(resumed_in(&[]), "plan");
    let (mut editor, _) = resume(&stage, &[], &session);
    editor.prompt("/plan");
    end(editor);
    assert_eq!(resumed_in(&[]), "dontAsk");
    assert_eq!(resumed_in(&["-y"]), "yolo");
    assert_eq!(resumed_in(&[]), check(&stage, &["make"])["mode"]);
    assert_eq!(resumed_in(&["--mode", "auto"]), "auto");

    // A script gets no shell from it.
    stage.script([bash("touch made")]);
    stage.run(["-l", "-n", "again"]).success();
    assert!(stage.last_result().contains("no shell"), "{}", stage.last_result());
    assert_eq!(resumed_in(&[]), "auto");

    stage.settings(json!({"permissions": {"mode": "ask"}}));
    assert_eq!(resumed_in(&[]), "default");
}

#[test]
fn verify_runs_under_the_modes_confinement() {
    if !has_sandbox() {
        return;
    }
    for (flags, escapes) in [
        (&["--mode", "accept"][..], false),
        (&[], false),
        (&["--mode", "accept", "-S", "sh check.sh"], true),
        (&["--mode", "ask"], true),
        (&["-y"], true),
    ] {
        let stage = Stage::new();
        stage.put("check.sh", "touch ~/escaped; touch checked");
        stage.run(["-n", "go", "--verify", "sh check.sh"].iter().chain(flags)).success();
        assert!(stage.path("checked").exists(), "{flags:?}");
        assert_eq!(stage.home().join("escaped").exists(), escapes, "{flags:?}");
    }
}

#[test]
fn each_rule_is_its_own_choice_and_the_models_reason_is_shown() {
    let stage = Stage::new();
    stage.put("One.sh", "true");
    stage.put("two.sh", "true");
    let both = json!({"command": "sh One.sh && sh two.sh", "description": "Run both\n# checks"});
    stage.script([Reply::call("bash", both), bash("sh two.sh"), bash("sh One.sh")]);
    let (mut editor, _) = begin(&stage, &["--mode", "ask"]);
    editor.answers = vec![choose("always-2"), choose("allow")];
    editor.prompt("go");
    let asked = editor.permission_requests();
    let labels = asked[0]["options"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    let expected = [
        "Allow",
        "Always allow Bash(sh One.sh:*)",
        "Allow Bash(sh One.sh:*) for this conversation",
        "Always allow Bash(sh two.sh:*)",
        "Allow Bash(sh two.sh:*) for this conversation",
        "Refuse",
    ];
    assert_eq!(Vec::from_iter(labels), expected);
    assert!(asked[0].to_string().contains("The model says: Run both # checks"), "{}", asked[0]);
    assert_eq!(asked.len(), 2);
    assert_eq!(saved_rules(&stage), json!(["Bash(sh two.sh:*)"]));
}

#[test]
fn a_rule_for_this_conversation_survives_resume_and_reaches_no_other() {
    let stage = Stage::new();
    stage.script([write("a"), write("b")]);
    let (mut editor, _) = begin(&stage, &["--mode", "ask"]);
    editor.answers = vec![choose("conversation")];
    editor.prompt("go");
    let (mut editor, _) = resume(&stage, &[], &end(editor));
    stage.script([write("c")]);
    editor.prompt("more");
    assert!(["a", "b", "c"].iter().all(|name| stage.path(name).exists()) && saved_rules(&stage).is_null());

    stage.script([write("d")]);
    let (mut other, _) = begin(&stage, &["--mode", "ask"]);
    other.answers = vec![choose("allow")];
    other.prompt("elsewhere");
    assert_eq!(other.permission_requests().len(), 1);
}

#[test]
fn no_rule_is_offered_that_would_allow_any_code() {
    let stage = Stage::new();
    let offered = |command| check(&stage, &[command, "--mode", "ask"])["always"].take();
    for (command, rule) in [
        ("python3 Train.py --fast", "python3 Train.py"),
        ("python3 -u /srv/job_2024.py", "python3 -u /srv/job_2024.py"),
        (".venv/bin/python3.12 -m pytest -q", ".venv/bin/python3.12 -m pytest"),
        ("python -m pip install x", "python -m pip install"),
        ("uv run python Main.py", "uv run python Main.py"),
        ("node --test test/A.js", "node --test test/A.js"),
        ("cargo run --release", "cargo run"),
    ] {
        assert_eq!(offered(command)[0], format!("Bash({rule}:*)"), "{command}");
    }
    for command in [
        "python3 -c 'print(1)'",
        "python3 - <<EOF\npass\nEOF",
        "python3 /dev/stdin",
        "python3 -W ignore a.py",
        "node -e 1",
        "deno eval 1+1",
        "perl -pe s/a/b/",
        "uv run python -c pass",
        "docker run -it image",
    ] {
        assert_eq!(offered(command), json!([]), "{command}");
    }
}

#[test]
fn consent_to_one_part_does_not_free_the_others_unseen() {
    if !has_sandbox() {
        return;
    }
    let stage = Stage::new();
    stage.put("vendored/.git/HEAD", "ref: refs/heads/main\n");
    stage.put("build.sh", "touch built ~/escaped");
    stage.script([bash("rm -rf vendored && sh build.sh")]);
    let (mut editor, _) = begin(&stage, &[]);
    editor.answers = vec![choose("allow")];
    editor.prompt("go");
    assert_eq!(editor.permission_requests().len(), 1);
    assert!(
        stage.path("built").exists() && !stage.home().join("escaped").exists(),
        "{}",
        stage.last_result()
    );

    let script = &check(&stage, &["sh build.sh; echo x > .envrc"])["parts"][0];
    assert!(script["verdict"] == "ask" && script.to_string().contains("outside the sandbox"), "{script}");
}

#[test]
fn a_call_that_would_be_refused_anyway_is_not_asked_about() {
    let stage = Stage::new();
    stage.put(".env", "API_TOKEN=f3Kq9zLm27XbVw81\n");
    let nowhere = Reply::call("bash", json!({"command": "make", "workdir": "missing"}));
    stage.script([nowhere, bash("grep -r TOKEN ."), bash("echo '[masked:API_TOKEN]' > copy")]);
    let (mut editor, _) = begin(&stage, &["--mode", "ask"]);
    editor.answers = vec![choose("allow")];
    editor.prompt("go");
    assert!(stage.last_result().contains("stand-in") && editor.permission_requests().is_empty());
}

#[test]
fn an_added_folder_is_workspace_for_the_rules_the_model_and_the_masks() {
    let stage = Stage::new();
    let folder =
        stage.put_home("my lib/prod.env", "API_TOKEN=f3Kq9zLm27XbVw81\n").parent().unwrap().to_owned();
    stage.script([write(folder.join("a")), bash("grep -rh TOKEN ~/'my lib'")]);
    stage.run(["-x", "-p", "go", "--add-dir", "~/my lib"]).success();
    assert_eq!(
        (folder.join("a").exists(), stage.last_result().trim()),
        (true, "API_TOKEN=[masked:API_TOKEN]")
    );
    let told = format!("Also in the workspace: {}", folder.display());
    assert!(stage.requests()[0].prompt.contains(&told));
    for wrong in ["missing", "~/my lib/a"] {
        let run = stage.run(["-n", "go", "--add-dir", wrong]);
        assert!(run.code != 0 && run.err.contains(&format!("cannot add {wrong}")), "{}", run.err);
    }

    let (mut editor, _) = begin(&stage, &["--mode", "accept"]);
    editor.prompt("hello");
    editor.prompt(&format!("/add-dir '{}'", folder.display()));
    let (mut editor, _) = resume(&stage, &[], &end(editor));
    stage.script([write(folder.join("b"))]);
    editor.prompt("again");
    assert!(folder.join("b").exists());
}

#[test]
fn a_worktree_shares_its_repositorys_trust_and_rules() {
    let stage = Stage::new();
    let allowing = |rule: &str| json!({"permissions": {"allow": [rule]}}).to_string();
    stage.put(".deepcode/settings.json", allowing("Bash(make)"));
    stage.git_commit();
    let (main, tree) = (stage.work(), stage.home().join("tree"));
    assert!(stage.program("git").args(["worktree", "add", "-q"]).arg(&tree).status().unwrap().success());
    let runs = |folder: &Path, command| {
        data(&stage, folder, &["permissions", "check", "--mode", "ask", command])["verdict"] == "allow"
    };
    assert!(!runs(&tree, "make"));
    data(&stage, &main, &["trust", "--yes"]);
    assert!(runs(&tree, "make"));

    stage.script([write("a")]);
    let mut editor = Editor::start(&stage, &["--mode", "ask"], json!({}));
    (editor.cwd, editor.answers) = (tree.clone(), vec![choose("always")]);
    editor.new_session();
    editor.prompt("go");
    assert!(runs(&main, "touch b") && runs(&tree, "touch b"));

    // A copy claims the same repository, which does not know it.
    stage.put_home("copy/.git", stage.get(tree.join(".git")));
    stage.put_home("copy/.deepcode/settings.json", allowing("Bash(make)"));
    assert!(!runs(&stage.home().join("copy"), "make") && !runs(&stage.home().join("copy"), "touch b"));

    stage.put_home("tree/.deepcode/settings.json", allowing("Bash(just)"));
    assert!(!runs(&tree, "just"));
    data(&stage, &tree, &["trust", "--yes"]);
    assert!(runs(&tree, "just") && runs(&main, "make"));
    data(&stage, &main, &["trust", "--revoke"]);
    assert!(!runs(&tree, "just") && !runs(&main, "make"));
}

#[cfg(unix)]
mod terminal {
    use super::*;
    use crate::tui::window::{IDLE, Window};

    #[test]
    fn it_starts_in_accept_and_a_picked_conversation_brings_its_mode() {
        if !has_sandbox() {
            return;
        }
        let stage = Stage::new();
        let id = "aaaaaaaa-0000-4000-8000-000000000000";
        stage.run(["-n", "look", "--mode", "plan", "--session-id", id]).success();
        let mut window = Window::launch(&stage, &[]);
        window.see(IDLE).see("· accept ·").send(&format!("/resume {id}"), "· plan ·");
        window.send("/plan", "· accept ·").send("/permissions ask", "· ask ·");
        window
            .send("/plan", "· plan ·")
            .send("/new", "plan · context 0% · cache - ")
            .send("/plan", "· ask ·");
    }

    #[test]
    fn a_choice_keeps_one_rule_for_as_long_as_it_says() {
        let stage = Stage::new();
        let both = json!({"command": "sh a.sh; sh b.sh", "description": "Try both scripts"});
        stage.script([Reply::call("bash", both), bash("sh b.sh"), bash("sh a.sh again")]);
        let mut window = Window::open(&stage, &[]);
        window
            .send("go", "4 Allow \"sh b.sh …\" for this conversation")
            .see("The model says: Try both scripts");
        window.answer("4").see("? run    sh a.sh again").answer("3").see("  done ");
        assert_eq!(saved_rules(&stage), json!(["Bash(sh a.sh:*)"]));
    }

    #[test]
    fn after_a_refusal_the_rest_of_the_reply_neither_asks_nor_changes_anything() {
        let stage = Stage::new();
        stage.put("notes", "still readable\n");
        let calls =
            ["git push", "make", "touch allowed", "cat notes"].map(|it| ("bash", json!({"command": it})));
        stage.script([Reply::calls(calls), bash("mkdir next")]);
        let mut window = Window::open(&stage, &["-S", "touch"]);
        window.send("go", "? run    git push").answer("").see("Enter send");
        window.send("not yet", "? run    mkdir next").answer("1").see("  done ");
        let sent = stage.requests()[1].prompt.clone();
        assert_eq!(sent.matches("the user refused an earlier call").count(), 2);
        assert!(sent.contains("still readable") && !stage.path("allowed").exists());
        assert!(stage.path("next").exists());
    }
}
