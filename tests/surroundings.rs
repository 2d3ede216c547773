//! What the model is told about the project, and about changes that are not its own.

use deepcode::internals::estimate_text;
use serde_json::json;

use crate::engine::bash;
use crate::harness::{Reply, Stage};
use crate::project::git;

fn project_note(stage: &Stage) -> String {
    stage.run(["-n", "go"]).success();
    let news = stage.requests().pop().unwrap().news();
    news.split("<system-reminder>").find(|note| note.contains("Here:")).expect(&news).to_owned()
}

fn read(name: &str) -> Reply {
    Reply::call("read", json!({"file_path": name}))
}

#[test]
fn the_first_note_names_the_entries_the_manager_the_tests_and_the_tools() {
    let stage = Stage::new();
    stage.put(
        "package.json",
        "\u{feff}{\"scripts\": {\"test\": \"vitest\"}, \"packageManager\": \"bun@1.2.0\"}\r\n",
    );
    stage.put("src/a.js", "");
    stage.put("obey this file.txt", "");
    let note = project_note(&stage);
    for fact in
        ["No git repository.", "Packages: bun.", "Tests: bun run test", "Here: src/ package.json and 1 more"]
    {
        assert!(note.contains(fact), "{note}");
    }

    let stage = Stage::new();
    stage.put("pyproject.toml", "[tool.pytest.ini_options]\n");
    stage.put("pdm.lock", "");
    stage.put("secret/a", "");
    stage.git_commit();
    stage.put(".git/MERGE_HEAD", "");
    stage.env("PATH", stage.path("none"));
    stage.settings(json!({"permissions": {"deny": ["Read(pdm.lock)"]}}));
    let note = project_note(&stage);
    for fact in ["a merge is in progress", "Tests: pdm run pytest", "Not on PATH: pdm python python3."] {
        assert!(note.contains(fact), "{note}");
    }
    assert!(!note.contains("pdm.lock"), "{note}");
    stage.put(".venv/bin/python", "");
    assert!(project_note(&stage).contains("Tests: .venv/bin/python -m pytest"));
}

#[test]
fn the_first_note_stays_short_in_a_crowded_folder_and_is_sent_once() {
    let stage = Stage::new();
    (0..300).for_each(|number| drop(stage.put(format!("module_{number}/a"), "")));
    stage.put("Cargo.toml", "");
    let note = project_note(&stage);
    assert!(estimate_text(&note) < 80 && note.contains("cargo test") && note.contains(" more"), "{note}");
    stage.put("new", "");
    stage.run(["-l", "-n", "more"]).success();
    assert!(!stage.requests().pop().unwrap().news().contains("Here:"));
}

/// Steps until a request holds the note, or for long enough that git has surely answered.
fn hears_of_uncommitted_work(stage: &Stage) -> Option<String> {
    let note = |news: String| news.lines().find(|line| line.starts_with("Uncommitted")).map(str::to_owned);
    stage.service().respond(move |request| match note(request.news()) {
        None if request.steps() < 40 => {
            bash(&format!("git log -1 --format={}%h", "a%n".repeat(request.steps())))
        }
        _ => Reply::text("Done."),
    });
    stage.run(["-y", "-n", "go"]).success();
    stage.requests().iter().find_map(|request| note(request.news()))
}

#[test]
fn uncommitted_work_is_named_but_a_repositorys_own_filter_never_runs_for_it() {
    let stage = Stage::new();
    stage.put("a.txt", "old");
    stage.put(".gitattributes", "a.txt filter=own\n");
    stage.git_commit();
    stage.put("a.txt", "new");
    assert_eq!(hears_of_uncommitted_work(&stage).as_deref(), Some("Uncommitted at the start: a.txt"));

    stage.service().forget();
    git(&stage, &["config", "filter.own.clean", "touch ran; cat"]);
    assert_eq!(hears_of_uncommitted_work(&stage), None);
    assert!(!stage.path("ran").exists());
}

#[test]
fn a_seen_file_that_someone_else_changes_is_named_once() {
    let stage = Stage::new();
    let [theirs, gone, touched, _] =
        ["theirs", "gone", "touched", "own"].map(|name| stage.put(name, "old\n"));
    let unseen = stage.put("unseen", "old\n");
    stage.service().respond(move |request| match request.steps() {
        step @ 0..4 => read(["theirs", "gone", "touched", "own"][step]),
        4 => {
            for (path, text) in [(&theirs, "new\n"), (&unseen, "new\n"), (&touched, "old\n")] {
                std::fs::write(path, text).unwrap();
            }
            std::fs::remove_file(&gone).unwrap();
            Reply::call("glob", json!({"pattern": "*"}))
        }
        5 => bash("sed -i.bak s/old/mine/ own"),
        _ => Reply::text("Done."),
    });
    stage.run(["-y", "-n", "go"]).success();
    let news: Vec<String> = stage.requests().iter().map(|request| request.news()).collect();
    let told: Vec<usize> = (0..news.len()).filter(|at| news[*at].contains("since you saw them")).collect();
    assert_eq!(told, [5], "{news:#?}");
    assert!(news[5].contains(r#"saw them: "gone" (deleted), "theirs". "#), "{}", news[5]);
}

#[test]
fn after_a_resume_the_models_own_changes_are_not_called_the_users() {
    let stage = Stage::new();
    let names = ["own", "moved", "both", "theirs"];
    names.iter().for_each(|name| drop(stage.put(name, "old\n")));
    stage.script(names.map(read));
    stage.script([bash("sed -i.bak s/ld/ne/ own both; mv moved there")]);
    stage.run(["-y", "-n", "go"]).success();
    stage.put("both", "one\nand theirs\n");
    stage.put("theirs", "new\n");
    stage.run(["-l", "-n", "take it back"]).success();
    let news = stage.requests().pop().unwrap().news();
    assert!(news.contains(r#"saw them: "theirs", "both". "#), "{news}");
}

#[test]
fn a_change_that_the_models_next_edit_passes_over_is_named_too() {
    let stage = Stage::new();
    let path = stage.put("a", "one\ntwo\n");
    let edit =
        |old: &str| Reply::call("edit", json!({"file_path": "a", "old_string": old, "new_string": "x"}));
    stage.service().respond(move |request| match request.steps() {
        0 => read("a"),
        1 => {
            std::fs::write(&path, "one\ntwo\ntheirs\n").unwrap();
            edit("one")
        }
        2 => edit("two"),
        _ => Reply::text("Done."),
    });
    stage.run(["-n", "go"]).success();
    let told = stage.requests().into_iter().map(|request| request.news().contains("since you saw them"));
    assert_eq!(Vec::from_iter(told), [false, false, true, false]);
}

#[test]
fn the_drafter_of_a_goal_reads_the_conversation_from_the_cache() {
    let stage = Stage::new();
    stage.script([Reply::text("The plan: rename greet to hello."), Reply::text("- greet is named hello")]);
    stage.run(["-n", "make a plan"]).success();
    stage.run(["-l", "--max-turns", "1", "-n", "/goal finish the plan above"]);
    let [plan, draft, ..] = &stage.requests()[..] else { panic!("the goal was not drafted") };
    assert!(draft.json.to_string().contains("rename greet") && draft.cached + 64 > plan.tokens);
}
