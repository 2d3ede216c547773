//! Stored conversations: crashes, resume and fork, `deepcode threads`, and Deep Code's.
#![cfg(unix)]

mod deep_code;
mod search;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use crate::engine::{bash, wait_until};
use crate::harness::{Reply, Run, Stage, native};
use crate::undo::{kill, picture, start};

const THEIRS: &str = "0b5e7c1a-3f2d-4c8e-9a61-5d4f0e2b7c93";

fn data(run: Run) -> Value {
    serde_json::from_str::<Value>(&run.success().out).unwrap()["data"].take()
}

fn field(stage: &Stage, name: &str, flags: &[&str]) -> Vec<String> {
    let threads = data(stage.run(["threads", "list", "--json"].iter().chain(flags)));
    threads.as_array().unwrap().iter().map(|thread| thread[name].as_str().unwrap().to_owned()).collect()
}

fn titles(stage: &Stage, flags: &[&str]) -> Vec<String> {
    field(stage, "initial_prompt", flags)
}

fn stored(stage: &Stage, name: &str) -> PathBuf {
    picture(&stage.home().join(".deepcode/store")).into_keys().find(|path| path.ends_with(name)).unwrap()
}

fn run_in(stage: &Stage, folder: &str, args: &[&str]) -> Run {
    fs::create_dir_all(stage.path(folder)).unwrap();
    let mut command = stage.command(args);
    command.current_dir(stage.path(folder));
    stage.finish(command)
}

fn resumed(stage: &Stage) -> String {
    stage.run(["-y", "-l", "-n", "go on"]).success();
    stage.requests().pop().unwrap().prompt
}

#[test]
fn a_conversation_has_one_writer_and_can_be_forked_meanwhile() {
    let stage = Stage::new();
    stage.script([Reply::text("never finished").stall_after(0)]);
    let first = start(&stage, &["-n", "first"]);
    stage.service().wait_for_request(1);
    let id = &field(&stage, "thread_id", &[])[0];

    for args in [&["-l", "-n", "second"][..], &["undo"], &["threads", "delete", id]] {
        let run = stage.run(args);
        assert!(run.code == 1 && run.err.contains("open in another deepcode"), "{args:?}: {}", run.err);
    }
    stage.run(["-f", "-n", "aside"]).success();
    kill(first);
    stage.run(["-r", id, "-n", "second"]).success();
    let prompt = stage.requests().pop().unwrap().prompt;
    assert!(prompt.contains("first") && !prompt.contains("aside"));
}

#[test]
fn a_kill_after_20_calls_loses_nothing() {
    let stage = Stage::new();
    let calls = (0..20).map(|number| bash(&format!("echo result-$(({number} + 100))")));
    stage.script(calls.chain([Reply::text("never finished").stall_after(0)]));
    let child = start(&stage, &["-y", "-n", "the long task"]);
    stage.service().wait_for_request(21);
    kill(child);
    let prompt = resumed(&stage);
    assert!(
        prompt.contains("the long task")
            && (100..120).all(|number| prompt.contains(&format!("result-{number}")))
    );
}

#[test]
fn kills_at_random_points_always_resume_and_undo() {
    let stage = Stage::new();
    stage.put("count", "");
    stage.service().respond(|request| match request.news().contains("go on") {
        true => Reply::text("Done."),
        false => bash(&format!("echo {} >> count", request.messages().len())).saying("Counting."),
    });
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..12 {
        let (seen, prompt) = (stage.requests().len(), format!("round {round}"));
        let child = start(&stage, &["-y", "-n", &prompt, "-l"][..if round == 0 { 3 } else { 4 }]);
        let steps = random.usize(usize::from(round == 0)..4);
        wait_until(|| stage.requests().len() >= seen + steps);
        std::thread::sleep(Duration::from_micros(random.u64(..25_000)));
        kill(child);
    }
    // The stage checks that every request was valid and extended the one before.
    assert!(resumed(&stage).contains("round 0"));
    let count = String::from_utf8(stage.get("count")).unwrap();
    let distinct: std::collections::HashSet<_> = count.lines().collect();
    assert!(!distinct.is_empty() && distinct.len() == count.lines().count(), "a call ran twice: {count}");

    let shown = data(stage.run(["threads", "show", "--json"]));
    let prompts =
        shown["messages"].as_array().unwrap().iter().filter(|message| message["kind"] == "prompt").count();
    stage.run(["undo", "--force", "--steps", &prompts.to_string()]).success();
    assert_eq!(stage.get("count"), b"");
}

#[test]
fn a_torn_line_and_a_lost_index_cost_nothing() {
    let stage = Stage::new();
    stage.script([Reply::text("the answer")]);
    stage.run(["-n", "the question"]).success();
    for name in ["log.jsonl", "index.jsonl"] {
        fs::File::options()
            .append(true)
            .open(stored(&stage, name))
            .unwrap()
            .write_all(b"{\"reply\":{\"ro\xe4")
            .unwrap();
    }
    assert!(resumed(&stage).contains("the answer"));
    fs::remove_file(stored(&stage, "index.jsonl")).unwrap();
    assert_eq!(titles(&stage, &[]), ["the question"]);
    assert_eq!(resumed(&stage).matches("go on").count(), 2);
}

#[test]
fn a_full_disk_stops_the_run_and_loses_nothing() {
    let stage = Stage::new();
    stage.run(["-y", "-n", "the question"]).success();
    // A limit on file size fails writes part-way, as a full disk does.
    let blocks = stored(&stage, "log.jsonl").metadata().unwrap().len() / 1024 + 3;
    stage.script([bash("echo kept-$((1 + 1))"), bash(&format!("touch ran # {}", "x".repeat(8000)))]);
    let mut limited = stage.program("bash");
    limited
        .args(["-c", &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" -y -l -n more")])
        .arg(stage.binary());
    let run = stage.finish(limited);
    assert!(run.code == 1 && run.err.contains("cannot save the conversation"), "{}", run.err);
    assert!(!stage.path("ran").exists());
    assert!(resumed(&stage).contains("kept-2"));
}

#[test]
fn projects_never_see_each_others_conversations() {
    let stage = Stage::new();
    let long = "x".repeat(200);
    let folders = [
        "a/b-c",
        "a-b/c",
        "a/b/c",
        "a/b c",
        "a/b:c",
        "项目",
        "工程",
        &format!("{long}/1"),
        &format!("{long}/2"),
    ];
    for folder in folders {
        assert_eq!(run_in(&stage, folder, &["-l", "-n", "go on"]).code, 1, "{folder}");
        run_in(&stage, folder, &["-n", "hello"]).success();
    }
    for folder in folders {
        let threads = data(run_in(&stage, folder, &["threads", "list", "--json"]));
        assert_eq!((threads.as_array().unwrap().len(), &threads[0]["cwd"]), (1, &json!(stage.path(folder))));
    }
    let ids = field(&stage, "thread_id", &["--all"]);
    assert_eq!((ids.len(), stage.run(["-r", &ids[0], "-n", "go on"]).code), (folders.len(), 1));
}

#[test]
fn a_fork_keeps_the_prefix_and_leaves_its_source_alone() {
    let stage = Stage::new();
    stage.script([bash("echo hi").reasoning("thinking")]);
    stage.run(["-y", "-n", "first"]).success();
    let (log, earlier) = (stored(&stage, "log.jsonl"), stage.requests().pop().unwrap().prompt);
    let bytes = fs::read(&log).unwrap();
    stage.run(["-y", "-f", "-n", "aside"]).success();
    assert!(stage.requests().pop().unwrap().prompt.starts_with(&earlier));
    assert_eq!((fs::read(&log).unwrap(), titles(&stage, &[]).len()), (bytes, 2));
}

#[test]
fn the_list_filters_and_sorts() {
    let stage = Stage::new();
    assert_eq!(
        stage.run(["threads", "--json", "ls"]).out,
        "{\"schema_version\":1,\"command\":\"threads list\",\"data\":[]}\n"
    );
    stage.git_commit();
    stage.run(["-n", "one\nand more"]).success();
    stage.put(".git/HEAD", "ref: refs/heads/topic\n");
    stage.run(["-a", "docs", "-n", "two"]).success();
    run_in(&stage, "sub", &["-n", "three \x1b[2J"]).success();
    stage.run(["-r", &field(&stage, "thread_id", &[])[2][..8].to_uppercase(), "-n", "go on"]).success();

    let three = "three \x1b[2J";
    for (flags, expected) in [
        (&[][..], &["one", three, "two"][..]),
        (&["--sort", "created", "-n", "2"], &[three, "two"]),
        (&["--agent", "docs"], &["two"]),
        (&["--branch", "main"], &["one"]),
        (&["--cwd"], &["one", "two"]),
        (&["--cwd", "sub"], &[three]),
    ] {
        assert_eq!(titles(&stage, flags), expected, "{flags:?}");
    }
    stage.put(".git/HEAD", "ref: refs/heads/.invalid\n");
    stage.run(["-n", "in a reftable"]).success();
    assert!(!stage.requests().pop().unwrap().news().contains("git branch"));
    let table = stage.run(["threads", "list", "-v", "-r"]).success().out;
    assert!(
        table.contains("topic")
            && (table.contains("just now") || table.contains("m ago"))
            && !table.contains('\x1b')
    );
}

#[test]
fn the_index_stays_small_and_keeps_titles() {
    let stage = Stage::new();
    stage.run(["-n", "first"]).success();
    let id = &field(&stage, "thread_id", &[])[0];
    stage.run(["threads", "rename", id, "Better"]).success();
    let index = stored(&stage, "index.jsonl");
    let lines = fs::read(&index).unwrap();
    let mut long = lines.repeat((256 << 10) / lines.len() - 1);
    long.resize((256 << 10) - 10, b'\n');
    fs::write(&index, long).unwrap();
    resumed(&stage);
    assert!(index.metadata().unwrap().len() < 2000);
    assert_eq!(titles(&stage, &[]), ["Better"]);
}

#[test]
fn delete_removes_every_trace() {
    let stage = Stage::new();
    stage.run(["-n", "a private matter"]).success();
    let id = &field(&stage, "thread_id", &[])[0];
    assert_eq!(stage.run(["threads", "delete", ""]).code, 1);
    assert_eq!(data(stage.run(["threads", "delete", id, "--dry-run", "--json"]))["dry_run"], true);
    for deleted in [true, false] {
        assert_eq!(
            data(stage.run(["threads", "delete", id, "--json"])),
            json!({ "thread_id": id, "deleted": deleted })
        );
    }
    assert_eq!(stage.run(["threads", "delete", id]).code, 1);
    assert!(
        picture(&stage.home())
            .values()
            .all(|file| !String::from_utf8_lossy(&file.1).contains("private matter"))
    );
}

#[test]
fn exports_hold_the_whole_conversation() {
    let stage = Stage::new();
    stage.script([bash("echo '```'").reasoning("let me see"), Reply::text("It printed a fence.")]);
    stage.run(["-y", "-n", "print a fence"]).success();

    let markdown = stage.run(["threads", "export"]).success().out;
    for part in [
        "# print a fence\n",
        "## User\n\nprint a fence",
        "let me see",
        "````text\n```\n",
        "It printed a fence.\n",
    ] {
        assert!(markdown.contains(part), "{part} is not in {markdown}");
    }
    assert!(!stage.run(["threads", "show"]).success().out.contains("let me see"));

    stage.run(["threads", "export", "-o", "out.JSON"]).success();
    let document: Value = serde_json::from_slice(&stage.get("out.JSON")).unwrap();
    let kinds =
        document["messages"].as_array().unwrap().iter().map(|message| message["kind"].as_str().unwrap());
    assert_eq!(
        kinds.filter(|kind| *kind != "note").collect::<Vec<_>>(),
        ["prompt", "reply", "result", "reply"]
    );
}

fn deep_code_folder(started_in: &Path) -> PathBuf {
    Path::new(".deepcode/projects").join(native(started_in).replace(['/', '\\'], "-").replace(':', ""))
}

fn deep_code_conversation(stage: &Stage, started_in: &Path, id: &str) {
    let folder = deep_code_folder(started_in);
    let at = "2026-08-01T10:00:00.000Z";
    let entry = json!({ "id": id, "summary": "Fix the cart", "createTime": at, "updateTime": at, "usagePerModel": null });
    let index = json!({ "version": 1, "originalPath": native(started_in), "entries": [{ "id": "../broken" }, entry] });
    stage.put_home(folder.join("sessions-index.json"), format!("\u{feff}{index:#}"));
    let call = |id: &str| json!({ "id": id, "type": "function", "function": { "name": "bash", "arguments": "{\"command\":\"ls\"}" } });
    let lines = [
        json!({ "role": "system", "content": "their system prompt" }),
        json!({ "role": "user", "content": "compacted away", "compacted": true }),
        json!({ "role": "system", "content": "the summary", "meta": { "isSummary": true } }),
        json!({ "role": "tool", "content": "an orphan", "messageParams": { "tool_call_id": "z" } }),
        json!({ "role": "user", "content": "Fix the cart", "contentParams": [{ "type": "image_url" }], "createTime": at }),
        json!({ "role": "assistant", "content": null, "messageParams": { "tool_calls": [call("a"), call("b")] } }),
        json!({ "role": "tool", "content": "cart.py", "messageParams": { "tool_call_id": "a" } }),
    ];
    stage.put_home(
        folder.join(format!("{id}.jsonl")),
        lines.map(|line| line.to_string()).join("\r\n") + "\n{\"role\":\"assi",
    );
}

#[test]
fn deep_codes_conversations_list_resume_and_stay_untouched() {
    let stage = Stage::new();
    stage.put("sub/file", "");
    stage.git_commit();
    let sibling = stage.work().with_file_name("work-other");
    deep_code_conversation(&stage, &stage.path("sub"), THEIRS);
    deep_code_conversation(&stage, &sibling, "7d2c9e40-1b6a-4f35-8c07-e3a9b5d16f28");
    let theirs = picture(&stage.home().join(".deepcode/projects"));

    assert_eq!(field(&stage, "source", &[]), ["deep-code"]);
    assert_eq!(titles(&stage, &["--all"]), ["Fix the cart"; 2]);
    assert!(stage.run(["threads", "export", THEIRS]).success().out.contains("cart.py"));

    let prompt = resumed(&stage);
    for part in ["the summary", "Fix the cart", "picture was attached", "cart.py", "may have taken effect"] {
        assert!(prompt.contains(part), "{part} is not in {prompt}");
    }
    assert!(["their system prompt", "compacted away", "an orphan"].iter().all(|part| !prompt.contains(part)));
    assert_eq!(resumed(&stage).matches("go on").count(), 2);
    assert_eq!(field(&stage, "source", &[]), ["deepcode"]);

    stage.run(["threads", "delete", THEIRS]).success();
    assert!(titles(&stage, &[]).is_empty());
    assert_eq!(picture(&stage.home().join(".deepcode/projects")), theirs);
}

#[test]
fn a_broken_index_of_deep_codes_is_named() {
    let stage = Stage::new();
    let folder = deep_code_folder(&stage.work());
    let index = stage.put_home(folder.join("sessions-index.json"), "{\"entries\": [");
    assert!(stage.run(["threads", "list"]).success().err.contains("sessions-index.json"));
    assert!(stage.run(["-l", "-n", "go on"]).err.contains("sessions-index.json"));

    fs::File::create(&index).unwrap().set_len(1 << 30).unwrap();
    assert!(stage.run(["threads", "list"]).success().err.contains("512 MiB"));
    fs::remove_file(&index).unwrap();
    assert!(stage.program("mkfifo").arg(index).status().unwrap().success());
    assert!(stage.run(["threads", "list"]).success().err.contains("not a regular file"));
}

#[test]
fn a_moved_projects_conversation_can_be_read_carried_on_and_deleted() {
    let stage = Stage::new();
    stage.script([Reply::call("write", json!({"file_path": "a", "content": "kept"}))]);
    run_in(&stage, "old", &["-n", "the question"]).success();
    fs::rename(stage.path("old"), stage.path("new")).unwrap();
    let id = &field(&stage, "thread_id", &["--all"])[0];

    assert!(run_in(&stage, "new", &["threads", "show", id]).success().out.contains("the question"));
    assert!(run_in(&stage, "new", &["-r", id, "-n", "go on"]).err.contains(&format!("with -f {id}")));
    run_in(&stage, "new", &["-f", id, "-n", "go on"]).success();
    assert!(stage.requests().pop().unwrap().prompt.contains("the question"));
    run_in(&stage, "new", &["undo", "--steps", "2"]).success();
    assert!(stage.get("new/a") == b"kept" && !stage.path("old").exists());
    run_in(&stage, "new", &["threads", "delete", id]).success();
    assert!(!field(&stage, "thread_id", &["--all"]).contains(id));
}
