//! Who wrote each file: known where Linux reports a command's writes, and asked where it cannot.

use std::fs;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixListener;

use serde_json::json;

use super::{kill, picture, script, start, turn};
use crate::engine::{bash, wait_until};
use crate::harness::{Reply, Stage};

/// Outside the sandbox, an ordinary user is observed only after giving up setuid programs. That binds
/// this test's thread and what it starts.
fn observed() -> Stage {
    rustix::thread::set_no_new_privs(true).unwrap();
    Stage::new()
}

/// Takes the one listener that a process can have, as a deepcode that runs deepcode does.
fn unobserved() -> (Stage, OwnedFd) {
    let stage = observed();
    let mut allow =
        libc::sock_filter { code: libc::BPF_RET as u16, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
    let program = libc::sock_fprog { len: 1, filter: &mut allow };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    // SAFETY: the kernel reads the program, and returns a new descriptor.
    unsafe {
        let listener = libc::syscall(libc::SYS_seccomp, mode, flags, &program);
        assert!(listener >= 0);
        (stage, OwnedFd::from_raw_fd(listener as i32))
    }
}

/// One prompt whose last command runs `text`, and then waits while the user saves `mine.txt`.
fn turn_with_a_save(stage: &Stage, mode: &str, first: Vec<Reply>, text: &str) {
    let waits = format!("{text}; touch waiting; until [ -e mine.txt ]; do sleep 0.02; done; rm waiting");
    stage.script(first.into_iter().chain([script(stage, &waits)]));
    let mut child = start(stage, &["--mode", mode, "-n", "go"]);
    wait_until(|| stage.path("waiting").exists());
    stage.put("mine.txt", "mine\n");
    assert!(child.wait().unwrap().success());
}

fn rename_and_format(stage: &Stage, mode: &str) {
    let edit =
        |name| Reply::call("edit", json!({ "file_path": name, "old_string": "old", "new_string": "new" }));
    let read = |name| Reply::call("read", json!({ "file_path": name }));
    let steps = vec![read("a.rs"), read("b.rs"), edit("a.rs"), edit("b.rs")];
    turn_with_a_save(stage, mode, steps, "sed -i 's/  */ /g' b.rs; rm -r data");
}

fn project(stage: &Stage) {
    for (name, text) in
        [("a.rs", "fn old() {}\n"), ("b.rs", "use   old;\n"), (".gitignore", "data\n"), ("data/1", "1")]
    {
        stage.put(name, text);
    }
}

#[test]
fn a_formatter_and_ignored_files_are_undone_and_a_save_meanwhile_is_not() {
    for mode in ["accept", "yolo"] {
        let stage = if mode == "yolo" { observed() } else { Stage::new() };
        project(&stage);
        let before = picture(&stage.work());
        rename_and_format(&stage, mode);
        assert!(!stage.path("data").exists());
        assert!(!stage.run(["undo"]).success().out.contains("mine.txt"));
        fs::remove_file(stage.path("mine.txt")).unwrap();
        assert_eq!(picture(&stage.work()), before, "{mode}");
    }
}

#[test]
fn where_writes_cannot_be_observed_undo_names_the_files_and_changes_nothing() {
    let (stage, _listener) = unobserved();
    project(&stage);
    rename_and_format(&stage, "yolo");
    let end = picture(&stage.work());
    let run = stage.run(["undo"]);
    let says = ["in doubt b.rs", "in doubt mine.txt", "script.sh", "--force", "--skip-doubtful"];
    assert!(run.code == 1 && says.iter().all(|words| run.out.contains(words)), "{}", run.out);
    assert_eq!(picture(&stage.work()), end);
    stage.run(["undo", "--force"]).success();
    assert_eq!([stage.get("a.rs"), stage.get("b.rs")], [&b"fn old() {}\n"[..], b"use   old;\n"]);
}

/// A job that writes `late` between calls, as the user saves `mine.txt`, beside a quick command.
fn turn_with_a_job(stage: &Stage) {
    let (mine, late) = (stage.path("mine.txt"), stage.path("late"));
    let job = "until [ -e mine.txt ]; do sleep 0.02; done; exec > late; echo serving; sleep 60";
    let command = format!("sh '{}'", stage.put_home("job.sh", job).display());
    stage.service().respond(move |request| match request.steps() {
        0 => Reply::call("bash", json!({ "command": command, "run_in_background": true })),
        1 => bash("touch early"),
        _ => {
            fs::write(&mine, "").unwrap();
            wait_until(|| fs::read(&late).is_ok_and(|text| !text.is_empty()));
            Reply::text("Done.")
        }
    });
    turn(stage, "start a job", []);
}

#[test]
fn a_job_and_the_commands_beside_it_are_undone() {
    let stage = observed();
    turn_with_a_job(&stage);
    stage.run(["undo"]).success();
    assert_eq!(Vec::from_iter(picture(&stage.work()).into_keys()), [stage.path("mine.txt")]);
}

#[test]
fn beside_a_job_that_is_not_observed_only_named_files_are_sure() {
    let (stage, _listener) = unobserved();
    turn_with_a_job(&stage);
    let out = stage.run(["undo", "--skip-doubtful"]).success().out;
    assert!(
        out.contains("left     late") && out.contains("left     mine") && out.contains("remove   early"),
        "{out}"
    );
}

#[test]
fn what_hooks_write_is_undone() {
    let stage = observed();
    let hook = |name: &str| json!([{ "hooks": [{ "type": "command", "command": format!("touch {name}") }] }]);
    stage.settings(
        json!({ "hooks": { "PreToolUse": hook("pre"), "PostToolUse": hook("post"), "Stop": hook("stop") } }),
    );
    turn(&stage, "go", [Reply::call("write", json!({ "file_path": "a", "content": "a" }))]);
    assert_eq!(picture(&stage.work()).len(), 4);
    stage.run(["undo"]).success();
    assert_eq!(picture(&stage.work()).len(), 0);
}

#[test]
fn what_a_daemon_writes_for_a_command_is_found_by_comparing() {
    let (stage, folder) = (observed(), tempfile::tempdir().unwrap());
    let (socket, built) = (folder.path().join("daemon"), stage.path("built"));
    let daemon = UnixListener::bind(&socket).unwrap();
    std::thread::spawn(move || daemon.accept().map(|_client| fs::write(built, "by the daemon")));
    let client = "use IO::Socket::UNIX; IO::Socket::UNIX->new(shift)->getline";
    turn(&stage, "build", [script(&stage, &format!("perl -e '{client}' {}", socket.display()))]);
    assert!(stage.run(["undo"]).out.contains("in doubt built"));
}

#[test]
fn outside_the_sandbox_a_command_keeps_the_use_of_setuid_programs() {
    let stage = Stage::new();
    let ours = u8::from(rustix::thread::no_new_privs().unwrap());
    let may_administer = rustix::thread::capabilities(None)
        .unwrap()
        .effective
        .contains(rustix::thread::CapabilitySet::SYS_ADMIN);
    // Root without that capability needs no setuid program to be root.
    if may_administer || !rustix::process::geteuid().is_root() {
        turn(&stage, "go", [script(&stage, "grep NoNewPrivs /proc/self/status")]);
        assert_eq!(stage.last_result().trim(), format!("NoNewPrivs:\t{ours}"));
    }
}

#[test]
fn a_command_can_still_clean_up_after_we_are_killed() {
    let stage = observed();
    stage.script([script(&stage, "trap 'rm lock; exit' TERM; touch lock; while :; do sleep 1 & wait; done")]);
    let child = start(&stage, &["-y", "-n", "go"]);
    wait_until(|| stage.path("lock").exists());
    kill(child);
    wait_until(|| !stage.path("lock").exists());
}

#[test]
fn a_script_is_refused_a_deletion_that_could_not_be_undone() {
    let stage = Stage::new();
    fs::File::create(stage.path("disk.img")).unwrap().set_len(20 << 30).unwrap();
    stage.script([script(&stage, "rm disk.img")]);
    stage.run(["--mode", "accept", "-n", "go"]).success();
    assert!(stage.path("disk.img").exists() && stage.last_result().contains("too large to copy"));
}

#[test]
fn what_git_tracks_is_covered_whatever_its_folder_is_called() {
    for is_observed in [true, false] {
        let (stage, _listener) = match is_observed {
            true => (observed(), None),
            false => Some(unobserved()).map(|(stage, listener)| (stage, Some(listener))).unwrap(),
        };
        stage.put("src/build/x.py", "a\n");
        stage.git_commit();
        for name in ["src/build/x.py", "src/build/out/y", "a.log", "target/a.o"] {
            stage.put(name, "mine\n");
        }
        stage.put(".gitignore", "build/\n*.log\ntarget\n");
        turn(&stage, "go", [script(&stage, "sed -i s/mine/zz/ src/build/x.py; rm a.log target/a.o")]);
        let out = stage.run(["undo", "--force"]).success().out;
        assert_eq!(stage.get("src/build/x.py"), b"mine\n", "{out}");
        assert_eq!(out.contains("stays    a.log (ignored), deleted by"), !is_observed, "{out}");
        assert!(!is_observed || out.contains("stays    target/ (ignored), changed by"), "{out}");
    }
}

/// Runs `command`, during which the user replaces `name` with a longer file. Undo must then ask.
fn assert_a_save_is_in_doubt(stage: &Stage, command: &str, name: &str) -> String {
    let waits = "touch waiting; until [ -e ../saved ]; do sleep 0.02; done; rm waiting ../saved";
    stage.script([bash(&format!("{command}; sh '{}'", stage.put_home("wait.sh", waits).display()))]);
    let mut child = start(stage, &["-y", "-n", "go"]);
    wait_until(|| stage.path("waiting").exists());
    let saved = [stage.get(name), b"mine\n".to_vec()].concat();
    fs::write(stage.path("../saving"), &saved).unwrap();
    fs::rename(stage.path("../saving"), stage.path(name)).unwrap();
    fs::write(stage.path("../saved"), "").unwrap();
    assert!(child.wait().unwrap().success());
    let run = stage.run(["undo"]);
    assert!(run.code == 1 && run.out.contains(&format!("in doubt {name}")), "{}", run.out);
    assert_eq!(stage.get(name), saved);
    run.out
}

#[test]
fn a_save_of_a_file_that_a_command_holds_open_is_not_taken_back_unasked() {
    for name in ["old", "new"] {
        let stage = observed();
        stage.put("old", "1\n");
        assert_a_save_is_in_doubt(&stage, &format!("exec 3>> {name}; echo 2 >&3; sleep 0.3"), name);
    }
}

#[test]
fn a_second_change_of_a_file_that_an_unobserved_command_names_is_in_doubt() {
    let (stage, _listener) = unobserved();
    stage.put("a", "1\n");
    let out = assert_a_save_is_in_doubt(&stage, "sed -i s/1/2/ a; sleep 0.5", "a");
    assert!(out.contains("not observed") && out.contains("setpriv --no-new-privs"), "{out}");
}

#[test]
fn what_a_hook_changes_is_laid_to_the_hook() {
    let (stage, _listener) = unobserved();
    let hook = json!([{ "hooks": [{ "type": "command", "command": "touch formatted" }] }]);
    stage.settings(json!({ "hooks": { "PostToolUse": hook } }));
    turn(&stage, "go", [Reply::call("write", json!({ "file_path": "a", "content": "a" }))]);
    let out = stage.run(["undo"]).out;
    assert!(out.contains("in doubt formatted") && out.contains("(a hook after write a)"), "{out}");
}

#[test]
fn a_cache_stays_whole_and_repositories_and_pipes_are_named() {
    let stage = observed();
    assert!(std::process::Command::new("mkfifo").arg(stage.path("pipe")).status().unwrap().success());
    let text = "mkdir .ruff_cache; cd .ruff_cache; touch .gitignore CACHEDIR.TAG entry; cd ..
        git init -q sub; git init -q gone; rm -rf gone pipe; mkfifo own; rm own";
    turn(&stage, "go", [script(&stage, text)]);
    let out = stage.run(["undo"]).success().out;
    assert_eq!(picture(&stage.path(".ruff_cache")).len(), 3);
    let says =
        ["stays    sub/.git/ (git's own data), created", "stays    pipe (not a regular file), deleted"];
    assert!(says.iter().all(|words| out.contains(words)) && out.matches("stays").count() == 2, "{out}");
}

#[test]
fn owners_and_modes_come_back() {
    use std::os::unix::fs::{MetadataExt, lchown};
    let stage = observed();
    stage.put("d/a", "a");
    stage.put("locked", "b");
    // Only root can give a file away, and only others can be locked out of one.
    let owners =
        || ["d", "d/a"].map(|name| stage.path(name).metadata().map(|it| (it.uid(), it.gid())).unwrap());
    let _ = [("d", 1001), ("d/a", 1002)].map(|(name, id)| lchown(stage.path(name), Some(id), Some(id)));
    let before = (picture(&stage.work()), owners());
    turn(&stage, "go", [script(&stage, "rm -r d; chmod 000 locked")]);
    stage.run(["undo"]).success();
    assert_eq!((picture(&stage.work()), owners()), before);
}

#[test]
fn a_moved_file_goes_back_with_the_users_edit() {
    let stage = observed();
    stage.put("docs/api.md", "one\n");
    turn(&stage, "go", [bash("mv docs d2")]);
    stage.put("d2/api.md", "one\nmine\n");
    let end = picture(&stage.work());
    stage.run(["undo"]).success();
    assert!(stage.get("docs/api.md") == b"one\nmine\n" && !stage.path("d2").exists());
    stage.run(["redo"]).success();
    assert_eq!(picture(&stage.work()), end);
}

#[test]
fn new_packages_are_said_to_stay_and_a_cache_is_no_change() {
    let stage = observed();
    stage.put("test_a.py", "def test_a(): pass\n");
    stage.script([script(&stage, "python3 -m venv --without-pip .venv; python3 -m pytest -q; touch made")]);
    let out = stage.run(["-y", "-n", "go", "--json"]).success().out;
    let changed = serde_json::from_str::<serde_json::Value>(&out).unwrap()["files_changed"].take();
    assert!(stage.path(".pytest_cache").exists());
    assert_eq!(changed, json!([stage.path("made")]));
    let said = stage.run(["undo"]).success().out;
    assert!(
        said.lines().any(|line| line.trim_start().starts_with("stays") && line.contains(".venv/")),
        "{said}"
    );
}

#[test]
fn a_new_folder_of_many_files_goes_unless_the_user_has_worked_in_it() {
    let stage = observed();
    let fill = "for d in plain added edited; do mkdir $d; for i in $(seq 40); do echo $i >$d/$i; done; done";
    turn(&stage, "go", [script(&stage, fill)]);
    stage.put("added/mine", "mine\n");
    stage.put("edited/7", "mine\n");
    let end = picture(&stage.work());
    stage.run(["undo", "--skip-doubtful"]).success();
    let left: Vec<_> = picture(&stage.work()).into_keys().collect();
    assert_eq!(left, ["added", "added/mine", "edited", "edited/7"].map(|name| stage.path(name)));
    stage.run(["redo"]).success();
    assert_eq!(picture(&stage.work()), end);
}
