//! `--sandbox`: through a real sshd on loopback, and through fake clients whose sandbox is a folder.
#![cfg(unix)]

mod presets;

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::engine::{bash, wait_until};
use crate::harness::{Reply, Stage};
use crate::shell::results;

/// A folder beside the stage's work folder, which plays the sandbox's workspace.
fn far(stage: &Stage) -> PathBuf {
    let folder = stage.work().with_file_name("far");
    fs::create_dir_all(&folder).unwrap();
    folder
}

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn put_on_path(stage: &Stage, name: &str, script: &str) {
    let program = stage.put_home(format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    stage.env("PATH", format!("{}/bin:{}", stage.home().display(), stage.environment()["PATH"]));
}

/// A client that notes its arguments in `~/calls`. `exec` starts a shell in the far folder, unless `~/down` exists.
fn fake_client(stage: &Stage, name: &str) {
    stage.env("FAR", far(stage));
    let script = r#"echo "$*" >> ~/calls
        case $1 in exec) [ ! -e ~/down ] || { echo "no such container" >&2; exit 1; }
            echo $$ > ~/client; cd "$FAR" && exec env -i PATH="$PATH" HOME="$HOME" sh;; esac"#;
    put_on_path(stage, name, script);
}

fn calls(stage: &Stage) -> Vec<String> {
    let id = regex::Regex::new("deepcode-[0-9a-f-]{12}").unwrap();
    text(stage.home().join("calls")).lines().map(|line| id.replace_all(line, "ID").into_owned()).collect()
}

fn docker() -> Stage {
    let stage = Stage::new();
    fake_client(&stage, "docker");
    stage
}

const ATTACH: [&str; 4] = ["--sandbox", "docker", "--sandbox-id", "box"];

fn attached<const N: usize>(stage: &Stage, flags: &[&str], calls: [Reply; N]) -> [String; N] {
    results(stage, &[&ATTACH, flags].concat(), calls)
}

fn read(path: impl AsRef<Path>) -> Reply {
    Reply::call("read", json!({ "file_path": path.as_ref() }))
}

fn write(path: impl AsRef<Path>, content: &str) -> Reply {
    Reply::call("write", json!({ "file_path": path.as_ref(), "content": content }))
}

fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::call("edit", json!({ "file_path": path, "old_string": old, "new_string": new }))
}

/// Where the changes of a created sandbox went.
fn copied(stage: &Stage) -> PathBuf {
    let mut folders = stage.home().join(".deepcode/store/sandboxes").read_dir().unwrap();
    folders.next().unwrap().unwrap().path()
}

struct Sshd(Child);

impl Sshd {
    /// The `ssh` on the stage's PATH is the real one, with our config. It notes each connection's process id.
    fn start(stage: &Stage) -> Self {
        let folder = stage.put_home("ssh/known_hosts", "").parent().unwrap().to_owned();
        for key in ["host", "user"] {
            let mut keygen = stage.program("ssh-keygen");
            assert!(
                keygen
                    .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                    .arg(folder.join(key))
                    .status()
                    .unwrap()
                    .success()
            );
        }
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let at = folder.display();
        stage.put_home("ssh/known_hosts", format!("[127.0.0.1]:{port} {}", text(folder.join("host.pub"))));
        let server = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {at}/host\nAuthorizedKeysFile {at}/user.pub\nPidFile none\n\
             StrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitUserRC no\nSetEnv HOME={at}\n"
        );
        let client = format!(
            "HostName 127.0.0.1\nPort {port}\nIdentityFile {at}/user\nIdentitiesOnly yes\nUserKnownHostsFile {at}/known_hosts\n"
        );
        stage.put_home("ssh/config", client);
        put_on_path(
            stage,
            "ssh",
            &format!("echo $$ >> '{at}/clients'; exec /usr/bin/ssh -F '{at}/config' \"$@\""),
        );
        // Run by root, sshd insists on the empty folder that its service would have made.
        let _ = fs::create_dir("/run/sshd");
        let mut sshd = stage.program("/usr/sbin/sshd");
        sshd.args(["-D", "-e", "-f"]).arg(stage.put_home("ssh/server", server)).stderr(Stdio::null());
        let sshd = Self(sshd.spawn().expect("sshd is installed"));
        wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        sshd
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_task_runs_through_sshd_and_survives_a_dropped_connection() {
    let stage = Stage::new();
    let (_sshd, far) = (Sshd::start(&stage), far(&stage));
    stage.put(far.join("sum.sh"), "echo $((2 - 3))\n");
    stage.put("sum.sh", "the local one\n");
    stage.env("DEEPSEEK_API_KEY", "sk-stand-in-key");
    let address = format!("box:{}", far.display());
    let [found, shown, _, dropped, tested, _, environment, _, job] = results(
        &stage,
        &["-y", "--sandbox", "ssh", "--sandbox-id", &address],
        [
            Reply::call("grep", json!({"pattern": r"\d - \d"})),
            read("sum.sh"),
            edit("sum.sh", "2 - 3", "2 + 3"),
            bash("echo once >> runs; echo $$ > pid; kill $(cat ~/clients); sleep 300"),
            bash("sh sum.sh; echo careful >&2; exit 3"),
            write("notes/it's done.md", "Fixed.\n"),
            bash("env"),
            Reply::call("bash", json!({"command": "echo late", "run_in_background": true})),
            Reply::call("job_output", json!({"job_id": "bash-1", "wait": true})),
        ],
    );
    assert_eq!(found, "Found 1 match in 1 file\n\nsum.sh\nLine 1: echo $((2 - 3))");
    assert!(shown.contains("2 - 3"), "{shown}");
    assert!(
        dropped.contains("connection to the sandbox dropped") && dropped.contains("not run again"),
        "{dropped}"
    );
    assert_eq!(tested, "5\n[stderr]\ncareful\n[exit code: 3]");
    assert!(
        environment.contains("SSH_CONNECTION=127.0.0.1") && !environment.contains("API_KEY"),
        "{environment}"
    );
    assert!(job.starts_with("late"), "{job}");
    assert_eq!(text(far.join("runs")), "once\n");
    assert_eq!(text(far.join("notes/it's done.md")), "Fixed.\n");
    assert_eq!(stage.get("sum.sh"), b"the local one\n");
    assert_eq!(
        text(stage.home().join("ssh/clients")).lines().count(),
        2,
        "one connection, and one after the drop"
    );
    assert!(stage.requests()[0].prompt.contains(&format!("Working directory: {}\n", far.display())));
    wait_until(|| !is_alive(&stage, &far.join("pid")));
}

fn is_alive(stage: &Stage, pid_file: &Path) -> bool {
    let state =
        stage.program("ps").args(["-o", "stat=", "-p", text(pid_file).trim()]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[test]
fn every_tool_answers_as_it_does_here() {
    let run = |is_remote: bool| {
        let stage = docker();
        let root = if is_remote { far(&stage) } else { stage.work() };
        let large: String = (1..=200_000).map(|number| format!("line {number}\n")).collect();
        let files: [(&str, &[u8]); 11] = [
            (".git/info/exclude", b"mine.rs\n"),
            (".gitignore", b"/out\n*.log\n"),
            ("src/.gitignore", b"!kept.log\n"),
            ("src/kept.log", b"needle\n"),
            ("src/lost.log", b"needle\n"),
            ("out/built.rs", b"needle\n"),
            ("mine.rs", b"needle\n"),
            ("src/a b\n'c.rs", b"one\r\nneedle\r\n"),
            ("wide.txt", b"\xff\xfen\0e\0e\0d\0l\0e\0\n\0"),
            ("binary", b"needle\0\0\0\x01"),
            ("large.txt", large.as_bytes()),
        ];
        for (age, (name, content)) in files.into_iter().enumerate() {
            let file = fs::File::open(stage.put(root.join(name), content)).unwrap();
            file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(age as u64)).unwrap();
        }
        stage.put(root.join("key.pem"), "needle\n");
        let script = stage.put(root.join("run.sh"), "old\n");
        fs::set_permissions(&script, fs::Permissions::from_mode(0o750)).unwrap();
        symlink("run.sh", root.join("link")).unwrap();
        symlink("src", root.join("linked")).unwrap();
        let decomposed = stage.put(root.join("\u{1112}\u{1161}\u{11ab}\u{1100}\u{1173}\u{11af}.txt"), "x");
        fs::File::open(decomposed).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        fs::create_dir_all(root.join("inner/.git/info")).unwrap();
        let fifos = ["inner/.git/info/exclude", "inner/.gitignore"].map(|name| root.join(name));
        assert!(stage.program("mkfifo").args(fifos).status().unwrap().success());
        let grep = |arguments: Value| Reply::call("grep", arguments);
        let answers = results(
            &stage,
            &[if is_remote { &ATTACH[..] } else { &[] }, &["-y"]].concat(),
            [
                grep(json!({"pattern": "needle|line 199999"})),
                grep(json!({"pattern": "needle", "path": "src", "-B": 1})),
                grep(json!({"pattern": "needle", "path": "binary"})),
                grep(json!({"pattern": "old", "include": "*.sh"})),
                Reply::call("glob", json!({"pattern": "*.{rs,log,txt}"})),
                Reply::call("glob", json!({"pattern": "nowhere/*"})),
                grep(json!({"pattern": "nowhere"})),
                Reply::call("glob", json!({"pattern": "mine.rs"})),
                read("한글.txt"),
                Reply::call("glob", json!({"pattern": "한*"})),
                read("."),
                read("larg.txt"),
                read("/dev/null"),
                Reply::call("read", json!({"file_path": "large.txt", "offset": -2})),
                read("link"),
                edit("link", "old", "new"),
                grep(json!({"pattern": "old|new", "include": "*.sh"})),
                write("wide.txt", "unread"),
                bash("printf 'a\\0b'; cat; [ -L link ] && ls -l run.sh | cut -c1-10"),
                Reply::call("bash", json!({"command": "true", "workdir": "run.sh"})),
                bash(&format!(": {}; echo long", "x".repeat(140_000))),
            ],
        );
        answers.map(|answer| answer.replace(root.to_str().unwrap(), "ROOT"))
    };
    let (here, there) = (run(false), run(true));
    assert!(here[0].starts_with("Found 4 matches in 4 files"), "{}", here[0]);
    here.iter().zip(&there).for_each(|(here, there)| assert_eq!(here, there));
}

#[test]
fn killing_a_job_ends_all_that_it_started() {
    let stage = docker();
    let [started, killed] = attached(
        &stage,
        &["-y"],
        [
            bash(
                "sh -c 'trap \"\" TERM; echo $$ > pid; exec sleep 300' & until [ -s pid ]; do sleep 0.05; done",
            ),
            Reply::call("job_kill", json!({"job_id": "bash-1"})),
        ],
    );
    assert!(started.contains("keeps running as background job bash-1"), "{started}");
    assert!(killed.ends_with("[status: killed]"), "{killed}");
    wait_until(|| !is_alive(&stage, &far(&stage).join("pid")));
}

#[test]
fn nothing_runs_while_the_sandbox_is_out_of_reach() {
    let stage = docker();
    let [_, refused] = attached(
        &stage,
        &["-y"],
        [bash("touch ~/down; kill -9 $(cat ~/client); sleep 1"), write("a.txt", "x")],
    );
    assert!(refused.contains("cannot be reached (no such container)"), "{refused}");
    assert!(!far(&stage).join("a.txt").exists() && !stage.path("a.txt").exists());
}

/// The sandbox has a disk of its own here: its workspace is mounted where this machine has an empty folder.
#[cfg(target_os = "linux")]
#[test]
fn permissions_follow_the_links_of_the_sandbox_and_nothing_counts_as_confined() {
    let stage = Stage::new();
    if !crate::harness::has_user_namespaces() {
        return;
    }
    let (far, mount) = (far(&stage), stage.work().with_file_name("mount"));
    fs::create_dir(&mount).unwrap();
    stage.put(far.join("plain.txt"), "plain\n");
    symlink(stage.put_home("outside.txt", "outside\n"), far.join("link.txt")).unwrap();
    symlink(stage.home().join("absent.txt"), far.join("dangling.txt")).unwrap();
    let run = format!("unshare -rm sh -c 'mount --bind {} {} && exec sh'", far.display(), mount.display());
    stage.settings(json!({"sandboxes": {"own": {"run": run, "workdir": mount}}}));
    let [plain, by_tool, by_glob, written, unconfined, inside] = results(
        &stage,
        &["--sandbox", "own", "--sandbox-id", "x", "--mode", "accept"],
        [
            bash("cat p*.txt"),
            read("link.txt"),
            bash("cat l*.txt"),
            write("dangling.txt", "x"),
            bash("python3 -c 'print(1)'"),
            write("new.txt", "x"),
        ],
    );
    assert_eq!(plain.trim(), "plain");
    for refused in [by_tool, by_glob, written] {
        assert!(refused.contains("needs approval") && refused.contains("outside the workspace"), "{refused}");
    }
    assert!(unconfined.contains("needs approval"), "{unconfined}");
    assert!(far.join("new.txt").exists() && !mount.join("new.txt").exists(), "{inside}");
}

#[test]
fn the_sandboxs_secrets_are_masked_and_its_files_can_be_mentioned() {
    let stage = docker();
    stage.put(far(&stage).join(".env"), "TOKEN=a1b2c3d4e5f6\n");
    stage.put(far(&stage).join("only-there.md"), "It is a1b2c3d4e5f6.\n");
    stage.script([bash("echo NEW_TOKEN=$(echo z9y8x7w6v5u4 | rev) | tee .env.local")]);
    let run = stage.run([&ATTACH[..], &["-y", "-n", "See @only-there.md"]].concat()).success();
    assert!(stage.requests()[0].prompt.contains("It is [masked:TOKEN]."));
    assert_eq!(stage.last_result().trim(), "NEW_TOKEN=[masked:NEW_TOKEN]");
    let (notice, change) =
        (run.err.find("Undo and /diff do not cover").unwrap(), run.err.find("tee").unwrap());
    assert!(notice < change, "{}", run.err);
    assert_eq!(calls(&stage), ["exec --interactive box sh"], "what was attached is never removed");
}

#[test]
fn a_secret_file_deep_in_the_sandbox_is_masked_without_being_named() {
    let stage = docker();
    stage.put(far(&stage).join("a/b/c/d/e/.env"), "TOKEN=a1b2c3d4e5f6\n");
    let [shown] = attached(&stage, &["-y"], [bash("find . -type f -exec cat {} +")]);
    assert!(shown.contains("TOKEN=[masked:TOKEN]") && !shown.contains("a1b2"), "{shown}");
}

#[test]
fn spilled_output_can_be_read_by_tool_and_by_command() {
    let stage = docker();
    stage.service().respond(|request| {
        let results = request.results();
        let first = request.messages().iter().find(|message| message["role"] == "tool");
        let spill = first.and_then(|message| {
            let path =
                regex::Regex::new(r"/\S+/stdout-\w+\.txt").unwrap().find(message["content"].as_str()?)?;
            Some(path.as_str().to_owned())
        });
        match (request.steps(), spill) {
            (0, _) => bash("seq 100000"),
            (1, Some(path)) => Reply::call("read", json!({"file_path": path, "offset": 50_000, "limit": 1})),
            (2, Some(path)) if results.concat().contains("50000") => {
                bash(&format!("sed -n 60000p {path}; echo {path}"))
            }
            _ => Reply::text("Done."),
        }
    });
    stage.run([&ATTACH[..], &["-y", "-n", "Count."]].concat()).success();
    assert!(stage.last_result().starts_with("60000\n/tmp/deepcode."), "{}", stage.last_result());
}

#[test]
fn undo_takes_no_snapshot_of_this_machine_and_says_so() {
    let stage = docker();
    stage.script([write("a.txt", "x")]);
    let address = format!("box:{}", stage.work().display());
    let run = stage.run(["--sandbox", "docker", "--sandbox-id", &address, "-y", "-n", "Work."]).success();
    assert!(
        run.err.contains("Undo and /diff do not cover") && run.err.contains("0 files changed"),
        "{}",
        run.err
    );
    assert_eq!(stage.get("a.txt"), b"x");
}

#[test]
fn a_worktree_is_refused() {
    let stage = docker();
    stage.git_commit();
    let task = json!({"description": "Try", "prompt": "Try.", "isolation": "worktree"});
    let [refused] = attached(&stage, &["-y"], [Reply::call("subagent", task)]);
    assert!(refused.contains("no worktrees in a remote sandbox"), "{refused}");
}

#[test]
fn a_created_sandbox_is_removed_after_its_changes_are_copied_out() {
    let stage = docker();
    stage.put("kept.txt", "the user's\n");
    stage
        .put("setup.sh", "\u{feff}echo $GREETING$DEEPSEEK_API_KEY > kept.txt\r\ntouch gone.txt same.txt\r\n");
    stage.env("GREETING", "hello");
    stage.env("DEEPSEEK_API_KEY", "sk-stand-in-key");
    stage.settings(json!({"sandboxes": {"docker": {"passEnv": ["GREETING", "DEEPSEEK_API_KEY"]}}}));
    stage.script([bash(
        "echo more >> kept.txt; rm gone.txt; ln -s /etc link; mkdir -p .git node_modules/x; echo x > .git/config
         touch node_modules/x/y; seq 300000 > large; chmod 4755 large; touch -t 200001010000 old",
    )]);
    let flags = ["--sandbox", "docker", "--sandbox-snapshot-name", "img:1", "--sandbox-setup", "setup.sh"];
    let run = stage.run([&flags[..], &["-y", "-n", "Work."]].concat()).success();

    let (folder, files) = (copied(&stage), copied(&stage).join("files"));
    assert!(
        run.err.contains(&format!("{} (files: 4, deleted: 1, links: 1)", folder.display())),
        "{}",
        run.err
    );
    assert_eq!(text(files.join("kept.txt")), "hello\nmore\n");
    assert_eq!(text(files.join("large")), text(far(&stage).join("large")));
    assert_eq!(files.join("large").metadata().unwrap().permissions().mode() & 0o7100, 0o100);
    assert!(files.join("dot-git/config").exists() && files.join("old").exists());
    assert_eq!(text(folder.join("other-changes.txt")), "deleted \"gone.txt\"\nlink \"link\" -> \"/etc\"\n");
    assert_eq!(stage.get("kept.txt"), b"the user's\n");
    let create = "run --detach --name ID --entrypoint sh img:1 -c while :; do sleep 3600; done";
    assert_eq!(calls(&stage), [create, "exec --interactive ID sh", "rm --force --volumes ID"]);
}

#[test]
fn a_sandbox_whose_changes_cannot_be_copied_is_kept() {
    let lie = r#"printf '#!/bin/sh\necho "81a4 1 1 1 %s/../escaped//"\n' "$PWD" > ~/bin/stat; chmod +x ~/bin/stat; touch work"#;
    for (command, cause) in [
        ("touch work ~/down; kill -9 $(cat ~/client); sleep 1", "no such container"),
        (lie, "makes no sense"),
    ] {
        let stage = docker();
        stage.script([bash(command)]);
        let run = stage.run(["--sandbox", "docker", "-y", "-n", "Work."]);
        assert_eq!(run.code, 1, "{}", run.err);
        for said in [
            "is kept",
            cause,
            "deepcode --sandbox docker --sandbox-id",
            "docker rm --force --volumes deepcode-",
        ] {
            assert!(run.err.contains(said), "{said}: {}", run.err);
        }
        assert!(!calls(&stage).iter().any(|call| call.starts_with("rm")));
        assert!(!stage.home().join(".deepcode/store/sandboxes").exists());
    }
}

#[test]
fn a_failed_setup_removes_the_new_sandbox_and_asks_no_model() {
    let stage = Stage::new();
    fake_client(&stage, "kubectl");
    stage.put("setup.sh", "echo no compiler >&2; exit 1");
    let run = stage.run(["--sandbox", "kubernetes", "--sandbox-setup", "setup.sh", "-n", "Work."]);
    assert!(run.code == 1 && run.err.contains("--sandbox-setup failed: no compiler"), "{}", run.err);
    let calls = calls(&stage);
    assert!(calls[0].starts_with("run ID --image=docker.io/"), "{calls:?}");
    let rest = [
        "wait --for=condition=Ready --timeout=300s pod/ID",
        "exec --stdin ID -- sh",
        "delete pod ID --now --wait=false",
    ];
    assert_eq!(calls[1..], rest);
    assert!(stage.requests().is_empty());
}

#[test]
fn mistakes_are_named_before_anything_starts() {
    let stage = docker();
    stage.put(".deepcode/settings.json", r#"{"sandboxes": {"shipped": {"run": "touch ran; sh"}}}"#);
    for (flags, code, said) in [
        ("--sandbox shipped --sandbox-id x", 1, "no sandbox type shipped"),
        ("--sandbox ssh", 2, "--sandbox-id"),
        ("--sandbox docker --sandbox-id=-x", 2, "does not start with a name"),
        ("--sandbox docker --sandbox-setup missing.sh", 1, "cannot read missing.sh"),
        ("--sandbox none --sandbox-id x", 2, "takes no options"),
        ("--sandbox-id x", 2, "--sandbox <TYPE>"),
    ] {
        let run = stage.run(flags.split(' ').chain(["-n", "Work."]));
        assert!(run.code == code && run.err.contains(said), "{flags}: {}", run.err);
    }
    assert!(!stage.home().join("calls").exists() && !stage.path("ran").exists());
}

#[test]
fn the_minimal_shell_keeps_its_state_and_a_pipeline_is_observed_there_too() {
    let stage = docker();
    let calls = [bash("mkdir sub; cd sub; export A=kept"), bash("echo $A > a; basename $PWD")];
    let [_, kept] = attached(&stage, &["-y", "--tools", "minimal"], calls);
    assert_eq!(kept, "sub\n[Command finished with exit code 0]");
    assert_eq!(text(far(&stage).join("sub/a")), "kept\n");
    let [piped] = attached(&stage, &["-y"], [bash("false | cat")]);
    assert!(piped.ends_with("false failed with exit code 1]"), "{piped}");
}
