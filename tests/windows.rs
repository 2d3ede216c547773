//! What only Windows can get wrong. The ignored tests need the build that `.ci/windows` runs under Wine, where the
//! drive `Z:` is this machine's root, and bash has its builtins but no pipes.
#![cfg(unix)]

mod paths;
mod programs;

use std::path::Path;

use serde_json::json;

use crate::engine::bash;
use crate::harness::{Reply, Stage, native};

fn in_git_bash(path: &Path) -> String {
    format!("/z{}", path.display())
}

fn read(path: &str) -> Reply {
    Reply::call("read", json!({ "file_path": path }))
}

fn write(path: &str, content: &str) -> Reply {
    Reply::call("write", json!({ "file_path": path, "content": content }))
}

/// What the model is told after one call, with nothing but the rules in its way.
fn result(stage: &Stage, call: Reply) -> String {
    stage.script([call]);
    stage.run(["-y", "-n", "go"]).success();
    stage.last_result()
}

#[test]
fn code_that_windows_runs_resolves_links_in_one_way() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let exempt = ["settings/paths.rs", "/tests", "/linux/", "/sandbox/", "/observe/", "/overlay"];
    for file in ignore::Walk::new(&source).flatten().filter(|file| file.path().is_file()) {
        let name = file.path().strip_prefix(&source).unwrap().to_string_lossy();
        let code = std::fs::read_to_string(file.path()).unwrap_or_default();
        let is_exempt = exempt.iter().any(|part| name.contains(part));
        assert!(is_exempt || !code.contains("canonicalize("), "src/{name} should call settings::real");
    }
}

#[test]
fn utf16_output_does_not_garble_what_follows() {
    let printed = result(
        &Stage::new(),
        bash(r"echo list:; printf '\x0a\x4e\x77\x6d\r\0\n\0o\0k\0\r\0\n\0'; echo done"),
    );
    assert_eq!(printed.lines().collect::<Vec<_>>(), ["list:", "上海", "ok", "done"]);
}

#[test]
fn a_task_is_undone_and_redone_whichever_way_it_changed_files() {
    let stage = Stage::new();
    stage.put("src/a.txt", "one\r\n");
    stage.put("b.txt", "mine\n");
    stage.script([
        read("src/a.txt"),
        Reply::call("edit", json!({"file_path": "src/a.txt", "old_string": "one", "new_string": "two"})),
        write("new/deep/中文.txt", "new"),
        bash("name=b; echo theirs > $name.txt; echo made > src/c.txt"),
    ]);
    stage.run(["-y", "-n", "change them"]).success();
    let state = || {
        ["src/a.txt", "b.txt", "new/deep/中文.txt", "src/c.txt"]
            .map(|name| std::fs::read_to_string(stage.path(name)).unwrap_or_default())
    };
    let changed = ["two\r\n", "theirs\n", "new", "made\n"];
    assert_eq!(state(), changed);

    stage.run(["undo"]).success();
    assert!(state() == ["one\r\n", "mine\n", "", ""] && !stage.path("new").exists(), "{:?}", state());
    stage.run(["redo"]).success();
    assert_eq!(state(), changed);
}
