//! `--bg`, `ps` and `stop`.

use serde_json::json;

use super::client::Client;
use super::{Desk, has_exited, signal};
use crate::engine::{bash, wait_until};
use crate::harness::Reply;

#[test]
fn a_question_waits_is_listed_and_fires_notify_with_its_link() {
    let desk = Desk::new();
    let script = desk.put_home(
        "notify.sh",
        "echo \"$STATUS $URL $BODY\" > \"$HOME/draft\"; mv \"$HOME/draft\" \"$HOME/told\"",
    );
    desk.settings(json!({"notify": script, "webUrl": "https://desk.example", "idleExitSeconds": 1}));
    desk.script([bash("touch made")]);
    let id = desk.start(&["make a file"]);

    let live = desk.until("waiting");
    assert_eq!(live["thread_id"], id);
    assert_eq!([&live["waiting_for"], &live["title"]], ["bash touch made", "make a file"]);
    assert_eq!(live["project"], json!(desk.work()));
    assert!(live["cost"][0]["amount"].as_f64().unwrap() > 0.0);
    let table = desk.run(["ps"]).success().out;
    assert!(table.contains(&format!("\n{id:.8}  waiting")), "{table}");
    assert!(table.ends_with("make a file\n          waits for: bash touch made\n"), "{table}");
    let narrow = format!("stty cols 30; {} ps", desk.binary().display());
    let mut window = crate::tui::window::Window::running(&desk, &["/bin/sh", "-c", &narrow]);
    window.see("\n          waits for: bash tou…");
    wait_until(|| desk.home().join("told").exists());
    let told = std::fs::read_to_string(desk.home().join("told")).unwrap();
    assert_eq!(told, format!("ask_permission https://desk.example/c/{id} bash touch made\n"));
}

#[test]
fn it_is_working_from_the_start_and_stop_ends_its_jobs_and_lets_it_be_resumed() {
    let desk = Desk::new();
    desk.script([bash("echo $$ > draft; mv draft pid; sleep 600")]);
    let id = desk.start(&["-y", "wait long"]);
    let live = desk.ps().remove(0);
    assert_eq!(live["state"], "working");
    wait_until(|| desk.path("pid").exists());
    let command = json!({"pid": String::from_utf8(desk.get("pid")).unwrap().trim().parse::<u32>().unwrap()});

    assert_eq!(desk.run(["stop", &id[..4]]).success().out, format!("Stopped {id:.8}.\n"));
    assert!(desk.files().is_empty());
    desk.run(["-r", &id, "-n", "go on"]).success();
    assert!(desk.requests().pop().unwrap().prompt.contains("wait long"));
    wait_until(|| has_exited(&live) && has_exited(&command));
}

#[test]
fn undo_and_redo_reach_an_idle_one_and_name_the_jobs_that_they_stop() {
    let desk = Desk::new();
    let job = json!({"command": "sleep 600", "run_in_background": true});
    desk.script([bash("touch made"), Reply::call("bash", job), Reply::text("Started.")]);
    desk.start(&["-y", "make a file"]);
    desk.until("idle");
    let preview = desk.run(["undo", "--dry-run"]).success().out;
    assert!(preview.contains("stops    bash-1 (sleep 600)") && desk.path("made").exists(), "{preview}");
    desk.run(["undo"]).success();
    assert!(!desk.path("made").exists());
    desk.run(["redo"]).success();
    assert!(desk.path("made").exists() && desk.ps().len() == 1);
}

#[test]
fn an_idle_one_exits_but_not_while_a_job_runs() {
    let desk = Desk::new();
    desk.settings(json!({"idleExitSeconds": 1}));
    let job = json!({"command": "until [ -e go ]; do sleep 0.05; done", "run_in_background": true});
    desk.script([Reply::call("bash", job), Reply::text("Started.")]);
    let with_job = desk.start(&["-y", "listen"]);
    let live = desk.until("idle");
    // Two that begin later and have nothing to wait for show that the time has passed.
    for _ in 0..2 {
        let other = desk.start(&["hello"]);
        wait_until(|| desk.ps().iter().all(|live| live["thread_id"] != other));
    }
    assert_eq!(desk.ps()[0]["thread_id"], with_job);
    desk.put("go", "");
    wait_until(|| has_exited(&live));
    assert!(desk.files().is_empty());
}

#[test]
fn a_crash_harms_no_other_and_leaves_nothing_behind() {
    let desk = Desk::new();
    let crashed = desk.start(&["first"]);
    let live = desk.until("idle");
    let other = desk.start(&["second"]);
    signal(&live, libc::SIGKILL);
    assert_eq!(desk.until("idle")["thread_id"], other);
    assert_eq!(desk.files().len(), 3);
    let run = desk.run(["attach", &crashed]);
    assert!(run.code == 1 && run.err.contains("is running; `deepcode ps`"), "{}", run.err);
    assert_eq!(desk.start(&["-r", &crashed, "again"]), crashed);
    assert!(desk.service().wait_for_request(3).prompt.contains("first"));
}

#[test]
fn resuming_a_live_one_sends_it_the_prompt_unless_a_flag_would_be_lost() {
    let desk = Desk::new();
    let id = desk.start(&["first"]);
    desk.until("idle");
    assert_eq!(desk.run(["--bg", "-l", "second"]).success().out.trim(), id);
    assert!(desk.service().wait_for_request(2).news().ends_with("second"));
    let run = desk.run(["--bg", "-l", "--mode", "plan", "third"]);
    assert!(run.code == 1 && run.err.contains("--mode cannot apply"), "{}", run.err);
    let run = desk.run(["-l", "-n", "third"]);
    assert!(run.code == 1 && run.err.contains("deepcode attach"), "{}", run.err);
    assert_eq!((desk.ps().len(), desk.requests().len()), (1, 2));
}

#[test]
fn what_keeps_it_from_starting_is_said_at_once() {
    let desk = Desk::new();
    for (flags, code, reason) in [
        (&["--bg"][..], 2, "needs a task"),
        (&["--bg", "-n", "task"], 2, "cannot be used with"),
        (&["--bg", "-r", "0123", "task"], 1, "no conversation 0123"),
        (&["--bg", "/theme"], 1, "needs the terminal"),
        (&["stop", ""], 1, "no conversation"),
        (&["attach"], 1, "no conversation is running"),
    ] {
        let run = desk.run(flags);
        assert!(run.code == code && run.err.contains(reason), "{flags:?}: {run:?}");
    }
    desk.settings(json!({"env": {"API_KEY": null, "BASE_URL": null}}));
    let run = desk.run(["--bg", "task"]);
    assert!(run.code == 1 && run.err.contains("key"), "{run:?}");
    assert_eq!(desk.run(["ps"]).out, "No conversation is running.\n");
}

#[test]
fn piped_input_is_the_task_and_a_failure_is_kept_for_whoever_joins() {
    let desk = Desk::new();
    desk.script([Reply::error(402, "Insufficient Balance")]);
    desk.run_with_input(["--bg"], "piped task").success();
    desk.until("idle");
    assert!(desk.requests()[0].news().contains("piped task"));
    assert!(Client::join(&desk).until("TurnEnded")["outcome"]["Failed"].is_object());
}

#[test]
#[cfg(target_os = "linux")]
fn a_home_too_long_for_a_sockets_address_works() {
    let desk = Desk::new();
    let settings = std::fs::read(desk.home().join(".deepcode/settings.json")).unwrap();
    let file = desk.put_home(format!("{}/settings.json", "目录 ".repeat(30)), settings);
    desk.env("DEEPCODE_HOME", file.parent().unwrap());
    let id = desk.start(&["hello"]);
    desk.until("idle");
    desk.run(["stop", &id]).success();
}
