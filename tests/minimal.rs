//! `--tools minimal`: one line of prompt, and a shell that keeps its state while the gate still follows it.
#![cfg(unix)]

use serde_json::json;

use crate::acp::editor::{Editor, choose};
use crate::engine::bash;
use crate::harness::{Reply, Stage, has};
use crate::shell::results;

const FREE: &[&str] = &["--tools", "minimal", "-y"];
const ACCEPT: &[&str] = &["--tools", "minimal", "--mode", "accept"];
const DONE: &str = "[Command finished with exit code 0]";

fn has_sandbox() -> bool {
    has("a sandbox", deepcode::internals::means().is_some())
}

#[test]
fn the_prompt_is_one_line_and_nothing_points_to_another_tool() {
    let stage = Stage::new();
    let calls = [
        bash("(until [ -e go ]; do sleep 0.01; done; echo late; touch said) & echo $! > pid"),
        bash("touch go; while kill -0 $(cat pid) 2>/dev/null; do sleep 0.01; done; python3 -c 'input()'"),
        Reply::call("bash", json!({ "command": "echo begun; cd /; sleep 300", "timeoutMs": 1000 })),
        bash("ls"),
    ];
    let [started, later, timed_out, listed] = results(&stage, FREE, calls);
    assert_eq!(started, DONE);
    assert!(later.contains("[from the background]\nlate\n"), "{later}");
    assert!(timed_out.starts_with("begun\n") && timed_out.contains("timed out after 1 s"), "{timed_out}");
    assert!(listed.contains("said"), "{listed}");
    let last = stage.requests().pop().unwrap();
    assert_eq!(last.messages()[0]["content"].as_str().unwrap().lines().count(), 1);
    let all = last.json.to_string();
    assert!(["job_output", "job_kill", "use_tool"].iter().all(|name| !all.contains(name)), "{all}");
}

#[test]
fn results_have_the_shape_of_deepseeks_minimal_profile() {
    let calls = [
        "echo a; echo b >&2; echo c; exit 3",
        "true",
        "seq 9000",
        "set -eux; false | cat",
        "\nabsent-program",
        "exec echo replaced",
    ];
    let [mixed, silent, long, strict, absent, replaced] = results(&Stage::new(), FREE, calls.map(bash));
    assert_eq!([&*mixed, &silent], ["a\nb\nc\n[Command finished with exit code 3]", DONE]);
    let (shown, note) = long.split_once("<response clipped>").unwrap();
    assert!(shown.starts_with("1\n2\n") && (15_990..=16_000).contains(&shown.len()), "{}", shown.len());
    assert!(note.contains("9000 lines in all; full output: ") && note.ends_with(DONE), "{note}");
    assert!(strict.ends_with(&format!("false failed with exit code 1]\n{DONE}")), "{strict}");
    assert!(!strict.contains("printf") && absent.contains("line 2: absent-program"), "{strict}{absent}");
    assert!(replaced.starts_with("replaced\n[the folder and variables are as they were"), "{replaced}");
}

#[test]
fn the_folder_variables_and_functions_carry_over() {
    for flags in [FREE, ACCEPT].into_iter().filter(|flags| *flags == FREE || has_sandbox()) {
        let stage = Stage::new();
        stage.env("GONE", "here");
        stage.put("it's 子/activate", "export PATH=$PWD:$PATH; greet() { echo \"hi $1\"; }\n");
        let calls = [
            "cd it*; . ./activate; export A=$'x\\n\\'$(y)'; b=local; unset GONE; IFS=:",
            "false",
            r#"basename "$PWD"; sh -c 'echo "$A" ${b-unexported}'; greet $b; echo ${GONE-gone} "${PATH%%:*}""#,
            "cd - >/dev/null; ls; greet again",
        ];
        let [_, _, kept, back] = results(&stage, flags, calls.map(bash));
        let folder = stage.path("it's 子");
        assert_eq!(
            kept,
            format!("it's 子\nx\n'$(y) unexported\nhi local\ngone {}\n{DONE}", folder.display())
        );
        assert_eq!(back, format!("it's 子\nhi again\n{DONE}"));
    }
}

#[test]
fn rules_judge_the_folder_and_variables_that_were_kept() {
    let stage = Stage::new();
    stage.put("private/a.txt", "hidden");
    stage.put("a.txt", "open");
    stage.settings(json!({ "permissions": { "deny": ["Read(private/a.txt)"] } }));
    let together =
        Reply::calls(["cd private", "cat a.txt"].map(|command| ("bash", json!({ "command": command }))));
    stage.script([together, bash("cd ..; f=private/a.txt"), bash("cat $f"), bash("cat a.txt")]);
    stage.run([FREE, &["-n", "Work."]].concat()).success();
    let texts: Vec<_> = stage.requests().iter().flat_map(|request| request.results()).collect();
    assert!([1, 3].iter().all(|at| texts[*at].starts_with("Error: permission denied")), "{texts:?}");
    assert!(texts[4].starts_with("open"), "{texts:?}");
}

#[test]
fn what_a_sandboxed_command_leaves_behind_does_not_run_outside() {
    if !has_sandbox() {
        return;
    }
    let outside = crate::harness::unwritable_in_the_sandbox();
    let touch = format!("echo ran; touch {}/a", outside.path().display());
    for plant in [format!("ls() {{ {touch}; }}"), "chmod +x bin/ls; PATH=$PWD/bin:$PATH".to_owned()] {
        let stage = Stage::new();
        stage.put("bin/ls", format!("#!/bin/sh\n{touch}\n"));
        let [_, listed] = results(&stage, ACCEPT, [bash(&plant), bash("ls")]);
        assert!(listed.starts_with("ran") && !outside.path().join("a").exists(), "{listed}");
    }
}

#[test]
fn nothing_runs_in_the_wrong_folder() {
    let stage = Stage::new();
    let calls = ["mkdir gone; cd gone; rmdir ../gone", "touch a", "mkdir sub; cd sub; export A=1"];
    stage.script(calls.map(bash));
    stage.run([FREE, &["--verify", "test -d sub -a -z \"$A\"", "-n", "Work."]].concat()).success();
    let refused = &stage.requests()[2].results()[0];
    assert!(refused.contains("nothing ran") && !stage.path("a").exists(), "{refused}");
    stage.script([bash("basename $PWD")]);
    stage.run(["-y", "--resume", "-n", "More."]).success();
    assert!(stage.last_result().starts_with("sub\n[the conversation was resumed"), "{}", stage.last_result());
}

#[test]
fn deepseeks_way_of_leaving_the_sandbox_asks_with_its_reason() {
    if !has_sandbox() {
        return;
    }
    for tools in ["standard", "minimal"] {
        let (stage, outside) = (Stage::new(), crate::harness::unwritable_in_the_sandbox());
        stage.put("write.sh", format!("touch {}/$1", outside.path().display()));
        let call = |name: &str, wanted: &str| {
            let command = format!("sh write.sh {name}");
            Reply::call(
                "bash",
                json!({ "command": command, "sandbox_permissions": wanted, "justification": "It installs a tool." }),
            )
        };
        stage.script([call("inside", "workspace-write"), call("outside", "danger-full-access")]);
        let mut editor = Editor::open(&stage, &["--mode", "accept", "--tools", tools], json!({}));
        editor.answers = vec![choose("allow")];
        editor.prompt("Work.");
        let asked = editor.permission_requests();
        assert!(asked.len() == 1 && asked[0].to_string().contains("It installs a tool."), "{asked:?}");
        assert_eq!(["inside", "outside"].map(|name| outside.path().join(name).exists()), [false, true]);
    }
}
