//! One file has many spellings, and each must meet the same rules.

use std::path::Path;

use serde_json::json;

use super::{in_git_bash, native, read, result, write};
use crate::engine::bash;
use crate::harness::{Reply, Stage};

#[track_caller]
fn verdict(stage: &Stage, command: &str) -> String {
    let data = crate::extensions::data(stage, &["permissions", "check", "--mode", "ask", command]);
    data["verdict"].as_str().unwrap_or_else(|| panic!("{data}")).to_owned()
}

#[test]
#[ignore = "needs Wine"]
fn a_deny_rule_meets_every_spelling_of_a_path() {
    let stage = Stage::new();
    let file = stage.put_home("private/notes.txt", "the plans");
    stage.settings(json!({"permissions": {"deny": ["Read(~/private/*.txt)"]}}));
    for path in [
        native(&file),
        native(&file).replace('\\', "/"),
        native(&file).to_uppercase(),
        format!(r"\\?\{}", native(&file)),
        native(&file) + ".",
        native(&file) + "::$DATA",
        in_git_bash(&file),
        format!("/usr/..{}", in_git_bash(&file)),
        format!("/proc/cygdrive{}", in_git_bash(&file)),
        r"..\home\private\notes.txt".into(),
    ] {
        assert_eq!(verdict(&stage, &format!("cat '{path}'")), "deny", "{path}");
        let told = result(&stage, read(&path));
        assert!(told.contains("Read(~/private/*.txt)"), "{path}: {told}");
    }
    let home = in_git_bash(&stage.home());
    for command in
        [format!("cat {home}/pri*/n*"), format!("cd {home}/private && cat notes.txt"), "cat ~/p*/*".into()]
    {
        assert_eq!(verdict(&stage, &command), "deny", "{command}");
    }
}

#[test]
#[ignore = "needs Wine"]
fn an_absolute_rule_may_name_its_drive_in_any_way() {
    let stage = Stage::new();
    let folder = stage.home().join("docs");
    let command = format!("cat '{}'", native(&stage.put_home("docs/a.txt", "text")));
    let other_drive = native(&folder).replace("Z:", "C:");
    assert_eq!(verdict(&stage, &command), "ask");
    for (pattern, matches) in [
        (native(&folder), true),
        (native(&folder) + r"\*.txt", true),
        (format!("z:{}/**", folder.display()), true),
        (format!("//Z:{}/*.txt", folder.display()), true),
        (format!("/{}/*.txt", in_git_bash(&folder)), true),
        (in_git_bash(&folder), true),
        ("//**/docs/*.txt".into(), true),
        (other_drive, false),
    ] {
        for list in ["allow", "deny"] {
            stage.settings(json!({"permissions": null}));
            stage.settings(json!({"permissions": {list: [format!("Read({pattern})")]}}));
            assert_eq!(verdict(&stage, &command), if matches { list } else { "ask" }, "{pattern}");
        }
    }
}

#[test]
#[ignore = "needs Wine"]
fn the_workspace_is_the_workspace_as_git_bash_prints_it() {
    let stage = Stage::new();
    stage.put("a.txt", "text");
    let work = result(&stage, bash("pwd"));
    assert_eq!(verdict(&stage, &format!("cd {} && cat a.txt", work.trim())), "allow");
    assert!(result(&stage, read(&format!("{}/a.txt", work.trim()))).contains("text"));
}

#[test]
#[ignore = "needs Wine"]
fn tmp_is_one_folder_for_commands_and_file_tools() {
    let stage = Stage::new();
    let file = format!("/tmp/{}.txt", uuid::Uuid::new_v4());
    result(&stage, write(&file, "shared\n"));
    assert_eq!(result(&stage, bash(&format!("read line < {file}; echo $line"))).trim(), "shared");
}

#[test]
#[ignore = "needs Wine"]
fn keys_and_start_up_files_are_guarded_where_windows_keeps_them() {
    let stage = Stage::new();
    stage.settings(json!({"permissions": {"allow": ["Read(~/**)", "Edit(~/**)"]}}));
    for (command, expected) in [
        ("cat ~/AppData/Roaming/other/hosts.yml", "allow"),
        ("cat ~/AppData/Roaming/'GitHub CLI'/hosts.yml", "ask"),
        ("echo x > ~/Documents/notes.ps1", "allow"),
        ("echo x > ~/Documents/PowerShell/profile.ps1", "ask"),
    ] {
        assert_eq!(verdict(&stage, command), expected, "{command}");
    }
}

#[test]
#[ignore = "needs Wine"]
fn nested_instructions_load_and_no_verbatim_path_is_shown() {
    let stage = Stage::new();
    stage.put("app/AGENTS.md", "Use tabs here.");
    stage.put("app/a.txt", "needle");
    stage.script([
        read(r"app\a.txt"),
        Reply::call("grep", json!({"pattern": "needle"})),
        Reply::call("glob", json!({"pattern": r"app\*.txt"})),
    ]);
    let run = stage.run(["-n", "go"]).success();
    let request = stage.requests().pop().unwrap();
    assert!(request.prompt.contains("Use tabs here."), "{}", request.prompt);
    assert!(!(request.prompt + &run.err).contains(r"\\?\"));
    assert!(stage.requests()[2..].iter().all(|it| it.results().pop().unwrap().contains("a.txt")));
}

#[test]
#[ignore = "needs Wine"]
fn a_device_or_a_share_outside_the_workspace_is_refused() {
    let stage = Stage::new();
    stage.put_home("shared/a.txt", "from the share");
    // Wine's shares are links in this folder.
    let server = Path::new(&std::env::var_os("WINEPREFIX").unwrap()).join("dosdevices/unc/office");
    std::fs::create_dir_all(&server).unwrap();
    let _ = std::fs::remove_file(server.join("files"));
    std::os::unix::fs::symlink(stage.home().join("shared"), server.join("files")).unwrap();

    for path in
        [r"\\office\files\a.txt", "//office/files/a.txt", r"\\?\UNC\office\files\a.txt", r"\\.\pipe\none"]
    {
        let told = result(&stage, read(path));
        assert!(told.contains("network share"), "{path}: {told}");
    }
    assert_eq!(verdict(&stage, "cat //office/files/a.txt"), "deny");
    assert_eq!(verdict(&stage, "ls 2>nul"), "allow");
}

#[test]
fn bash_can_use_the_folders_that_a_plugin_names() {
    let stage = Stage::new();
    stage.put_home("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    stage.put_home("kit/say.sh", "echo said-$1");
    stage
        .put_home("kit/skills/ship/SKILL.md", "Ships\n\n<run>. ${CLAUDE_SKILL_DIR}/../../say.sh skill</run>");
    let hook = json!({"type": "command", "command": ". '${CLAUDE_PLUGIN_ROOT}/say.sh' hook"});
    stage.put_home(
        "kit/hooks/hooks.json",
        json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string(),
    );
    stage.run(["plugin", "add", "--yes", &native(&stage.home().join("kit"))]).success();
    stage.run(["-n", "/ship"]).success();

    let prompt = stage.requests().pop().unwrap().prompt;
    assert!(prompt.contains("said-hook"), "{prompt}");
    let command = prompt.split_once("<run>").unwrap().1.split_once("</run>").unwrap().0;
    assert_eq!(result(&stage, bash(command)).trim(), "said-skill");
}
