//! The same private copies, for `--worktree` and for subagents.

use super::*;

fn isolated(more: Value) -> Reply {
    let mut arguments = json!({"description": "a part", "prompt": "Work.", "isolation": "worktree"});
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Reply::call("subagent", arguments)
}

#[test]
fn a_run_in_a_worktree_is_kept_resumed_and_applied() {
    for stage in stages() {
        stage.put("a", "1\n2\n3\n4\n5\n");
        stage.put(".deepcode/settings.json", r#"{"permissions": {"allow": ["Bash(sed:*)", "Bash(cat:*)"]}}"#);
        stage.run(["trust", "--yes"]).success();
        assert!(
            !stage.run(["--worktree", "-n", "Hello."]).success().err.contains("is kept")
                && copies(&stage) == 0
        );

        stage.script([bash("sed -i s/1/one/ a"), Reply::text("Changed.")]);
        let said = stage.run(["--worktree", "fix", "-n", "Change it."]).success().err;
        assert!(
            said.contains("deepcode --worktree fix --last") && text(&stage, "a").starts_with('1'),
            "{said}"
        );
        stage.put("a", "1\n2\n3\n4\nfive\n");
        stage.run(["-n", "Something else."]).success();
        stage.script([bash("cat a")]);
        stage.run(["-w", "fix", "--last", "-n", "Show it."]).success();
        assert!(
            stage.last_result().starts_with("one\n2\n3\n4\n5")
                && stage.requests().pop().unwrap().prompt.contains("Changed.")
        );
        stage.run(["-n", "/worktree apply fix"]).success();
        assert_eq!((text(&stage, "a"), copies(&stage)), ("one\n2\n3\n4\nfive\n".into(), 0));
    }
}

#[test]
fn the_users_checkouts_and_builds_do_not_reach_a_worktree() {
    for stage in stages() {
        shell(
            &stage,
            "echo target > .gitignore; echo one > a; echo one > gone; mkdir target; seq 99999 > target/big",
        );
        stage.git_commit();
        stage.script([bash("echo mine > b; echo mine > target/big")]);
        stage.run(["-y", "--worktree", "fix", "-n", "Start."]).success();
        assert!(text(&stage, "target/big").ends_with("99999\n"));
        shell(
            &stage,
            "git checkout -qb other; echo two > a; echo two > new; git rm -q gone; git add -A; git commit -qm two",
        );
        shell(&stage, "git gc -q; echo built > target/later");
        stage.script([bash(
            "cat a gone; ls . target; git status --short; git log --oneline | wc -l; git branch --list other",
        )]);
        stage.run(["-y", "--worktree", "fix", "-n", "Look."]).success();
        let seen = Vec::from_iter(stage.last_result().split_whitespace().map(String::from)).join(" ");
        assert_eq!(seen, "one one .: a b gone target target: big ?? b 1");
        stage.run(["-n", "/worktree apply fix"]).success();
        assert_eq!([text(&stage, "a"), text(&stage, "b")], ["two\n", "mine\n"]);
    }
}

#[test]
fn a_worktrees_own_branch_arrives_under_its_name() {
    for (stage, has_moved) in stages().map(|it| (it, false)).chain(stages().map(|it| (it, true))) {
        stage.put("a", "start\n");
        stage.git_commit();
        shell(&stage, "git branch -M trunk");
        stage.script([bash("git checkout -qb feature; echo new > a; git commit -qam theirs")]);
        stage.run(["-y", "--worktree", "fix", "-n", "Start."]).success();
        if has_moved {
            shell(&stage, "git checkout -qb other; echo other > a; git commit -qam other");
            assert!(stage.run(["-n", "/worktree apply fix"]).err.contains("switch back first"));
            shell(&stage, "git checkout -q trunk");
        }
        let said = stage.run(["-n", "/worktree apply fix"]).success().err;
        assert!(said.contains("on the branch feature,"), "{said}");
        let state = shell(&stage, "git branch --show-current; git log -1 --format=%s feature; cat a");
        assert_eq!(state, format!("{}\ntheirs\nnew\n", if has_moved { "trunk" } else { "feature" }));
    }
}

#[test]
fn a_worktree_has_one_user_at_a_time_and_its_work_is_named_after_a_kill() {
    let stage = stage();
    stage.script([bash("touch a"), Reply::text("Never said.").stall_after(0)]);
    let mut first = stage.command(["-yq", "--worktree", "fix", "-n", "go"]).spawn().unwrap();
    stage.service().wait_for_request(2);
    for words in [&["--worktree", "fix", "-n", "go"][..], &["-n", "/worktree remove fix"]] {
        assert!(stage.run(words).err.contains("in use"), "{words:?}");
    }
    first.kill().and_then(|()| first.wait()).unwrap();
    assert!(stage.run(["--worktree", "../up", "-n", "go"]).err.contains("cannot name a copy"));
    crate::tui::window::Window::open(&stage, &[]).see("Work is kept in the private copy fix").leave();
    stage.run(["-n", "/worktree remove fix"]).success();
    assert!(copies(&stage) == 0 && !stage.path("a").exists());
}

#[test]
fn a_conversation_in_the_background_works_in_its_worktree() {
    for stage in stages() {
        stage.script([bash("echo new > a")]);
        let release = stage.hold(Reply::text("Done."));
        let id = stage.run(["-y", "--bg", "-p", "go", "--worktree"]).success().out;
        stage.service().wait_for_request(2);
        release();
        let listed = stage.run(["-n", "/worktree"]).success().out;
        let name = listed.strip_suffix("  a\n").expect(&listed);
        assert!(!stage.path("a").exists() && copies(&stage) == 1);
        stage.run(["stop", id.trim()]).success();
        stage.script([bash("echo more >> a")]);
        wait_until(|| stage.run(["-y", "--bg", "-r", id.trim(), "-p", "go on"]).code == 0);
        stage.service().wait_for_request(4);
        assert!(!stage.path("a").exists(), "it resumed outside its copy");
        stage.run(["stop", id.trim()]).success();
        wait_until(|| stage.run(["-n", &format!("/worktree apply {name}")]).code == 0);
        assert_eq!(text(&stage, "a"), "new\nmore\n");
    }
}

#[test]
fn attempts_race_inside_a_worktree() {
    for stage in stages() {
        script(&stage, [vec![run("echo won > a")], vec![stall()]]);
        assert_eq!(race(&stage, 2, &["--worktree", "outer"]).0, 0);
        assert!(!stage.path("a").exists() && copies(&stage) == 1);
        stage.run(["-n", "/worktree apply outer"]).success();
        assert_eq!(text(&stage, "a"), "won\n");
    }
}

#[test]
fn a_subagent_has_the_ignored_and_uncommitted_files_and_hands_back_a_patch() {
    for stage in stages() {
        shell(&stage, "echo node_modules > .gitignore; echo old > 'a b'; touch gone");
        stage.git_commit();
        shell(
            &stage,
            "mkdir -p node_modules/.bin; printf '#!/bin/sh\ncat a*' > node_modules/.bin/vitest; chmod +x node_modules/.bin/*; echo edited > 'a b'",
        );
        stage.script([
            isolated(json!({})),
            bash("node_modules/.bin/vitest > seen; echo more >> 'a b'; rm gone; chmod +x seen"),
        ]);
        let said = stage.run(["--mode", "accept", "-n", "go"]).success().err;
        let report = stage.last_result();
        assert!(
            said.contains("Work is kept in the private copy agent-") && !stage.path("seen").exists(),
            "{said}"
        );
        let command = report.lines().find_map(|line| Some(&line[line.find("git apply")?..])).expect(&report);
        assert_eq!(
            shell(&stage, &format!("{command}; test -x seen; cat *e* a* 2>/dev/null || :; ls")),
            "edited\nedited\nmore\na b\nnode_modules\nseen\n"
        );
    }
}

#[test]
fn a_subagent_in_a_copy_forks_takes_messages_and_is_billed() {
    let stage = stage();
    let (sent, delivered) = std::sync::mpsc::channel();
    let delivered = Mutex::new(delivered);
    stage.script([isolated(json!({"fork": true, "run_in_background": true}))]);
    stage.service().respond(move |request| match (crate::autonomy::is_subagent(request), request.steps()) {
        (true, _) if request.prompt.contains("says: turn left") => Reply::text("Turned."),
        (true, 1) => delivered.lock().unwrap().recv().map(|()| bash("sleep 0.1")).unwrap(),
        (true, _) => bash("sleep 0.1"),
        (false, 1) => {
            let id = &request.news()["Started subagent ".len()..][..12];
            Reply::call("subagent_control", json!({"action": "message", "id": id, "message": "turn left"}))
        }
        (false, _) => {
            let _ = sent.send(());
            Reply::text("Waiting.")
        }
    });
    let result: Value =
        serde_json::from_str(&stage.run(["-y", "--json", "-n", "The whole task."]).success().out).unwrap();
    let requests = stage.requests();
    assert!(requests.iter().all(|it| it.prompt.contains("The whole task.")));
    assert!(requests.last().unwrap().news().contains("Turned.") && copies(&stage) == 0);
    assert_eq!(result["usage"]["requests"], requests.len());
}
