//! What of the winner reaches the workspace, and that it is all of it or nothing.

use super::*;

/// Each path's kind, mode, link and content.
const LISTING: &str = "find . -name .git -prune -o -print | sort | while read -r p; do
    echo \"$(ls -ld \"$p\" | cut -c1-10) $p $(readlink \"$p\") $(test -f \"$p\" && cat \"$p\")\"; done";

/// The winner runs `command`, and the user then runs theirs.
fn with_user(stage: &Stage, command: &str, users: &str) -> (i32, Value) {
    script_user(stage, command, users);
    race(stage, 2, &[])
}

fn script_user(stage: &Stage, command: &str, users: &str) {
    let mut user = stage.program("bash");
    user.args(["-ec", users]);
    let meanwhile: Step = Box::new(move || {
        assert!(user.status().unwrap().success());
        Reply::text("Done.")
    });
    script(stage, [vec![run(command), meanwhile], vec![stall()]]);
}

#[test]
fn every_kind_of_change_arrives_as_if_it_had_been_made_here() {
    let setup = "mkdir -p gone/deep remade/old to-file moved; touch gone/deep/a remade/old/b remade/kept to-file/c to-folder
        echo m > moved/m; echo x > tool; echo s > 'a, b: c'; ln -s tool link; ln -s moved to-real; echo .env > .gitignore; echo A=1 > .env";
    let work = "rm -r gone remade to-file to-folder to-real; mkdir remade to-folder to-real empty; touch remade/kept to-folder/d to-real/e
        echo f > to-file; mv moved elsewhere; chmod +x tool; ln -sfn to-file link; printf '\\377' >> 'a, b: c'; echo B=2 >> .env
        touch $(printf 'caf\\351') || true";
    let direct = stage();
    let expected = shell(&direct, &format!("{setup}\n{work}\n{LISTING}"));
    for stage in stages() {
        let before = shell(&stage, &format!("{setup}\n{LISTING}"));
        assert_eq!(with_user(&stage, work, "true").0, 0);
        assert_eq!(shell(&stage, LISTING), expected);
        stage.run(["undo"]).success();
        assert_eq!(shell(&stage, LISTING), before);
    }
}

#[test]
fn it_is_merged_around_what_the_user_changed_meanwhile() {
    for stage in stages() {
        shell(&stage, "seq 9 > a; echo b > b; mkdir old; touch old/x");
        let users = "sed -i.bak s/9/nine/ a; rm a.bak; echo mine > b; echo mine > old/y";
        assert_eq!(with_user(&stage, "sed s/1/one/ a > t; mv t a; rm -r old", users).0, 0);
        assert_eq!(shell(&stage, "echo $(cat a b) old/*"), "one 2 3 4 5 6 7 8 nine mine old/y\n");
        stage.run(["undo"]).success();
        assert_eq!(shell(&stage, "echo $(cat a b) old/*"), "1 2 3 4 5 6 7 8 nine mine old/x old/y\n");
    }
}

#[test]
fn the_check_runs_again_after_a_merge() {
    let stage = stage();
    shell(&stage, "seq 9 > a");
    script_user(&stage, "sed s/1/one/ a > t; mv t a", "echo broken >> a");
    let (code, result) = race(&stage, 2, &["--verify", "! grep broken a"]);
    assert!(code == 3 && result["error"].as_str().unwrap().contains("after the merge"), "{result}");
}

#[test]
fn a_conflict_applies_nothing_and_keeps_the_work() {
    for stage in stages() {
        stage.put("a", "start\n");
        let (code, result) = with_user(&stage, "echo theirs > a; touch b", "echo mine > a");
        assert!(code == 1 && result["error"].as_str().unwrap().contains("because of a ("), "{result}");
        assert_eq!((shell(&stage, "ls; cat a"), copies(&stage)), ("a\nmine\n".into(), 1));
    }
}

#[test]
fn installed_packages_come_along_and_build_output_is_named() {
    for stage in stages() {
        shell(
            &stage,
            "mkdir -p node_modules/old; echo old > node_modules/old/i.js; printf 'dist\nnode_modules\n' > .gitignore",
        );
        let work = "mkdir -p dist node_modules/lru-cache node_modules/.cache __pycache__; cat node_modules/old/i.js > a.js
            touch dist/a.js node_modules/lru-cache/i.js node_modules/.cache/x __pycache__/a.pyc";
        stage.put_home("work.sh", work);
        script(&stage, [vec![run("sh ~/work.sh")], vec![stall()]]);
        let ran = stage.run(["-y", "--attempts", "2", "-n", "go"]).success();
        assert!(
            ran.err.contains("build or install again: dist.") && ran.err.contains("1 file changed"),
            "{}",
            ran.err
        );
        let files = || shell(&stage, "echo $(find . -type f | LC_ALL=C sort)");
        assert_eq!(files(), "./.gitignore ./a.js ./node_modules/lru-cache/i.js ./node_modules/old/i.js\n");
        let undone = stage.run(["undo"]).success().out;
        let rows = undone.lines().skip(1).map(|row| row.split_whitespace().nth(1).unwrap());
        assert_eq!(Vec::from_iter(rows), ["a.js", "node_modules"], "{undone}");
        assert_eq!(files(), "./.gitignore ./node_modules/old/i.js\n");
    }
}

#[test]
fn the_winners_commits_arrive_and_the_losers_do_not_even_in_a_linked_worktree() {
    for (stage, is_linked) in stages().map(|it| (it, false)).chain(stages().map(|it| (it, true))) {
        stage.put("a", "start\n");
        stage.git_commit();
        if is_linked {
            shell(&stage, "cd ..; mv work main; git -C main worktree add -qb side ../work");
        }
        let (meet, mut status) = (together(2), stage.program("git"));
        status.args(["update-index", "--force-write-index"]);
        let refresh: Step = Box::new(move || status.status().map(|_| Reply::text("Done.")).unwrap());
        let commit = |word: &str| run(&format!("echo {word} > a; git commit -qam {word}; git tag {word}"));
        script(&stage, [vec![commit("won"), meet(refresh)], vec![commit("lost"), meet(stall())]]);
        assert_eq!(race(&stage, 2, &[]).0, 0);
        assert_eq!(
            shell(&stage, "git fsck; git status -s; git log --all --topo-order --format=%s; git tag; cat a"),
            "won\nStart\nwon\nwon\n"
        );
    }
}

#[test]
fn commits_go_to_a_branch_if_the_user_committed_meanwhile() {
    for stage in stages() {
        stage.put("a", "start\n");
        stage.git_commit();
        assert_eq!(
            with_user(&stage, "echo new > a; git commit -qam theirs", "git commit -qm mine --allow-empty").0,
            0
        );
        let state = shell(
            &stage,
            "git fsck; git status -s; git log --format=%s; git log -1 --format=%s --branches='deepcode/*'",
        );
        assert_eq!(state, " M a\nmine\nStart\ntheirs\n");
    }
}

#[test]
fn after_a_kill_the_workspace_is_as_before_or_has_the_whole_winner() {
    const FILES: usize = 150;
    let mut random = fastrand::Rng::with_seed(1);
    for stage in stages() {
        let files = Vec::from_iter((0..FILES).map(|at| stage.put(format!("d{}/f{at}", at % 9), "0\n")));
        let count = |word: &str| {
            files.iter().filter(|it| std::fs::read_to_string(it).is_ok_and(|it| it == word)).count()
        };
        for (round, moment) in
            ["attempts", "tool_call", "tool_result", "finished", "", ""].into_iter().enumerate()
        {
            let (before, after) = (std::fs::read_to_string(&files[0]).unwrap(), format!("{}\n", round + 1));
            let work = format!("for f in d*/f*; do echo {} > $f; done", round + 1);
            script(&stage, [vec![run(&work)], vec![run("rm -r d*; sleep 600")]]);
            let (mut child, watched) = (start(&stage, 2, &[]), &files[random.usize(..FILES / 2)]);
            let has_come = || match moment {
                // In the midst of applying.
                "" => std::fs::read_to_string(watched).is_ok_and(|it| it == after),
                _ => std::fs::read_to_string(events_file(&stage)).unwrap().contains(moment),
            };
            while !has_come() && child.try_wait().unwrap().is_none() {
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
            child.kill().and_then(|()| child.wait()).unwrap();
            // With no further start of the program.
            let undo = stage.home().join(".deepcode/store/undo");
            let is_plan = |it: std::fs::DirEntry| it.path().extension().is_some_and(|it| it == "restore");
            wait_until(|| !undo.read_dir().into_iter().flatten().flatten().any(is_plan));
            assert!(
                count(&after) == FILES || count(&before) == FILES && !moment.is_empty(),
                "after {moment:?}"
            );
            assert_eq!(shell(&stage, "find . -type f | wc -l").trim(), FILES.to_string());
        }
        stage.run(["undo"]).success();
        assert_eq!(count("5\n"), FILES);
        // A later start clears the copies away, once the killed run's workers have let go of them.
        wait_until(|| {
            stage.service().respond(|_| Reply::text("Hello."));
            stage.run(["-q", "-n", "Hello."]).success();
            copies(&stage) == 0
        });
    }
}
