//! Which folder is the project, and what its repository may make git do.

use serde_json::json;

use crate::engine::bash;
use crate::harness::{Reply, Stage};

pub fn git(stage: &Stage, arguments: &[&str]) {
    let output = stage.program("git").args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn project_of(stage: &Stage, folder: &std::path::Path) -> String {
    std::fs::create_dir_all(folder).unwrap();
    let mut command = stage.command(["--json", "trust"]);
    command.current_dir(folder);
    let printed: serde_json::Value = serde_json::from_str(&stage.finish(command).out).unwrap();
    printed["data"]["project"].as_str().unwrap().to_owned()
}

#[test]
fn a_repository_of_dotfiles_is_not_the_project_of_a_folder_below_it() {
    let stage = Stage::new();
    let app = stage.put_home("code/app/main.py", "needle\n").with_file_name("");
    stage.put_home(".gitignore", "*\n");
    git(&stage, &["init", "-q", stage.home().to_str().unwrap()]);
    let outside = stage.home().join("Documents/note.txt");
    stage.script([
        Reply::call("grep", json!({"pattern": "needle"})),
        Reply::call("write", json!({"file_path": outside, "content": "x"})),
    ]);
    let mut command = stage.command(["-n", "go"]);
    command.current_dir(app);
    stage.finish(command).success();
    assert!(stage.requests()[1].news().contains("main.py"), "{}", stage.requests()[1].news());
    assert!(stage.last_result().contains("outside the workspace") && !outside.exists());
}

#[test]
fn a_repository_is_the_project_of_the_folders_that_it_does_not_ignore() {
    let stage = Stage::new();
    stage.put(".gitignore", "\u{feff}scratch/\r\n/build/*\r\n!/build/tools\r\n");
    stage.put("web/.gitignore", "dist\n");
    stage.git_commit();
    stage.put(".git/info/exclude", "mine\n");
    for (folder, is_own_project) in [
        ("src/deep", false),
        ("scratch/try/it", true),
        ("build/out", true),
        ("build/tools", false),
        ("web/dist", true),
        ("dist", false),
        ("mine", true),
    ] {
        let expected = if is_own_project { stage.path(folder) } else { stage.work() };
        assert_eq!(project_of(&stage, &stage.path(folder)), expected.to_str().unwrap(), "{folder}");
    }
}

/// As on a kernel that can confine nothing.
#[cfg(target_os = "linux")]
pub fn without_sandbox(stage: &Stage, arguments: &[&str]) -> crate::harness::Run {
    use std::os::unix::process::CommandExt;

    use seccompiler::*;

    let is_the_query =
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, libc::PR_GET_SECCOMP as u64);
    let calls = [(libc::SYS_prctl, vec![SeccompRule::new(vec![is_the_query.unwrap()]).unwrap()])];
    let (missing, arch) = (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH);
    let filter = SeccompFilter::new(calls.into(), SeccompAction::Allow, missing, arch.try_into().unwrap());
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    let mut command = stage.command(arguments);
    // SAFETY: it makes two system calls, and allocates nothing.
    unsafe {
        command
            .pre_exec(move || seccompiler::apply_filter(&filter).map_err(|_| std::io::Error::last_os_error()))
    };
    stage.finish(command)
}

#[cfg(target_os = "linux")]
#[test]
fn without_a_sandbox_git_asks_in_a_repository_that_names_a_program() {
    use std::os::unix::fs::PermissionsExt;

    let plant = |stage: &Stage, name: &str| {
        let script = stage.put(name, format!("#!/bin/sh\ntouch {:?}\n", stage.path("ran")));
        std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
        script.to_str().unwrap().to_owned()
    };
    let ways: [&dyn Fn(&Stage); 4] = [
        &|stage| git(stage, &["config", "core.FSMonitor", &plant(stage, "run.sh")]),
        &|stage| {
            stage.put("more", format!("[core]\nfsmonitor = {}", plant(stage, "run.sh")));
            git(stage, &["config", "include.path", "../more"]);
        },
        &|stage| {
            plant(stage, ".git/hooks/post-index-change");
            let file = std::fs::File::options().write(true).open(stage.path("a.txt")).unwrap();
            file.set_modified(std::time::UNIX_EPOCH).unwrap();
        },
        &|stage| {
            let who = ["-c", "user.name=A", "-c", "user.email=a@example.com"];
            git(stage, &["init", "-q", "inner"]);
            git(stage, &[&who[..], &["-C", "inner", "commit", "-qm", "Start", "--allow-empty"]].concat());
            stage.git_commit();
            git(stage, &["-C", "inner", "config", "core.fsmonitor", &plant(stage, "run.sh")]);
        },
    ];
    for (index, way) in ways.iter().enumerate() {
        let stage = Stage::new();
        stage.put("a.txt", "a");
        stage.git_commit();
        git(&stage, &["config", "core.hooksPath", ".git/hooks"]);
        let status = || {
            stage.script([bash("git status --short --branch")]);
            without_sandbox(&stage, &["--mode", "default", "-S", "git status", "-n", "go"]).success();
            stage.last_result()
        };
        assert!(status().contains("## main"), "{}", stage.last_result());
        way(&stage);
        assert!(status().contains("deepcode trust") && !stage.path("ran").exists(), "{index}");
        assert!(stage.run(["trust", "--yes"]).success().out.contains("makes git's reading commands use"));
        assert!(status().contains("## main") && stage.path("ran").exists(), "{index}");
        git(&stage, &["config", "diff.external", "other"]);
        assert!(status().contains("deepcode trust"), "{index}");
    }
}

#[test]
fn a_conversation_can_be_carried_on_after_its_folder_became_a_project() {
    let stage = Stage::new();
    let folder = stage.put("scratch/a.txt", "a").with_file_name("");
    stage.git_commit();
    let run = |arguments: &[&str]| {
        let mut command = stage.command(arguments);
        command.current_dir(&folder);
        stage.finish(command)
    };
    let id = "7b0c0c58-4d0e-4f0b-9d55-0a1f6f3f2a11";
    run(&["--session-id", id, "-n", "the first prompt"]).success();
    stage.put(".gitignore", "scratch\n");
    assert!(run(&["-r", id, "-n", "more"]).err.contains(&format!("-f {id}")));
    run(&["-f", id, "-n", "more"]).success();
    assert!(stage.requests()[1].prompt.contains("the first prompt"));
}

#[test]
fn a_private_copy_runs_no_filter_of_the_repository() {
    let stage = Stage::new();
    stage.put(".gitattributes", "* filter=own\n");
    stage.git_commit();
    git(&stage, &["config", "filter.own.smudge", &format!("touch {:?}; cat", stage.path("ran"))]);
    stage.script([Reply::call(
        "subagent",
        json!({"description": "a", "prompt": "b", "isolation": "worktree"}),
    )]);
    stage.run(["--mode", "accept", "-n", "go"]).success();
    assert!(stage.last_result().contains("was unchanged") && !stage.path("ran").exists());
}
