//! The slash commands.

use deepcode::SLASH_COMMANDS;
use serde_json::json;

use super::window::{DOWN, ESC, IDLE, RIGHT, Window, ctrl, news, saved};
use crate::engine::wait_until;
use crate::harness::{Reply, Stage};

#[test]
fn the_manual_lists_each_command_as_the_code_does() {
    let row = |command: &deepcode::SlashCommand| {
        let usage = format!("/{} {}", command.name, command.arguments.replace('|', "\\|"));
        let aliases: Vec<String> = command.aliases.iter().map(|alias| format!("`/{alias}`")).collect();
        format!("| `{}` | {} | {} |\n", usage.trim(), command.summary(), aliases.join(", "))
    };
    let table = format!("|---|---|---|\n{}\n", SLASH_COMMANDS.iter().map(row).collect::<String>());
    assert!(
        include_str!("../../docs/interface.md").contains(&table),
        "docs/interface.md must hold:\n{table}"
    );
}

#[test]
fn commands_that_report() {
    let stage = Stage::new();
    let mut window = Window::open(&stage, &[]);
    for (command, answer) in [
        ("/copy", "no answer to copy"),
        ("/undo", "nothing to undo"),
        ("/rewind", "nothing to undo"),
        ("/status", "Conversation  "),
        ("/redo", "no undo to reverse"),
        ("/fork", "has not begun"),
        ("/resume", "no other conversation"),
        ("/continue", "no other conversation"),
        ("/diff", "No file was changed."),
        ("/version", std::env::consts::ARCH),
        ("/ABOUT", std::env::consts::ARCH),
        ("/changelog", "Changelog"),
        ("/feedback", "What I expected:"),
        ("/trace", "Tracing is off."),
        ("/permissions", "Workspace:"),
        ("/docs interface", "This page lists the keys"),
        ("/docs contributing/attempts.md", "which flatters it"),
        ("/docs nothing", "has no page nothing"),
        ("/help", "copy the draft"),
    ] {
        window.send(command, answer).see(IDLE);
    }
    let history = window.history();
    assert!(SLASH_COMMANDS.iter().all(|command| history.contains(&format!("\n/{} ", command.name))));
    window.send("/docs", "Manual").send("interface", "This page lists the keys");
    window.send("/nonsense", "neither a command nor a skill").see("» /nonsense").press(&ctrl('c'));
    assert!(stage.requests().is_empty());
    window.turn("/etc/hosts is a path").send("/cost", "cached").send("/export out.md", "Saved to out.md");
    assert!(String::from_utf8(stage.get("out.md")).unwrap().contains("/etc/hosts is a path"));
    window.turn("/init");
    assert!(news(&stage).contains("AGENTS.md"));
    assert_eq!(window.press("/q\r").exit_code(), 0);
}

#[test]
fn choices_of_look_are_saved_and_take_effect() {
    let stage = Stage::new();
    stage.settings(json!({"themes": {"sea": {"base": "light", "colors": {"you": "#0080ff"}}}}));
    stage.script([Reply::text("**Bold** words.").reasoning("A quick thought.")]);
    let mut window = Window::open(&stage, &[]);
    window.send("/theme", "+added").send("sea", "Theme: sea").send("/theme lava", "no theme \"lava\"");
    assert!(window.wrote("38;2;0;128;255"));
    window.send("/timestamps", "Timestamps: on").send("/notifications", "The bell: off");
    window
        .send("/auto-update", "Automatic updates: on")
        .send("/raw", "reasoning is folded")
        .send(DOWN, "Showing: normal");
    let history = window.turn("go").see("think  A quick thought.").history();
    assert!(regex::Regex::new(r"» go\n  \d\d:\d\d:\d\d\n").unwrap().is_match(&history), "{history}");
    window.send("/raw raw-scrollback", "**Bold** words.").see("Esc leaves").press(ESC).see(IDLE);
    assert_eq!(
        saved(&stage)["ui"],
        json!({"theme": "sea", "timestamps": true, "notifications": false, "raw": "normal"})
    );
    assert_eq!(saved(&stage)["autoUpdate"], true);
}

#[test]
fn a_bad_look_is_a_warning() {
    let stage = Stage::new();
    stage.settings(json!({"ui": {"raw": "loud"}}));
    Window::open(&stage, &[]).see("settings.json:").see("loud").turn("go");
}

#[test]
fn model_and_effort_are_chosen_from_a_list() {
    let stage = Stage::new();
    let mut window = Window::open(&stage, &[]);
    window
        .send("/effort max", "flash max")
        .send("/model", "deepseek-v4-pro")
        .see("per 1M tokens")
        .answer("2")
        .see("for how long?")
        .answer("")
        .see("v4-pro max")
        .send("/new", "deepcode 0.")
        .turn("go");
    assert_eq!(stage.requests()[0].json["model"], "deepseek-v4-pro");
    assert!(saved(&stage)["model"].is_null() && saved(&stage)["reasoningEffort"].is_null());
    window.send("/new", "deepcode 0.").send("/model", "in use").answer("2").see("for how long?");
    window.answer("2").see("default in every project");
    assert_eq!(saved(&stage)["model"], "deepseek-v4-pro");
}

#[test]
fn new_fork_and_resume_move_between_conversations() {
    let stage = Stage::new();
    let last_prompt = || stage.requests().last().unwrap().prompt.clone();
    let mut window = Window::open(&stage, &[]);
    window.turn("apples").send("/clear", "deepcode 0.").turn("pears");
    assert!(!last_prompt().contains("apples"));
    window.send("/fork", "Forked: you are now in the copy").turn("plums");
    assert!(last_prompt().contains("pears"));
    window.send("/resume", "to go on").send("apples", "\"apples\"").turn("more");
    assert!(last_prompt().contains("apples") && !last_prompt().contains("pears"));
    window.leave();
    Window::open(&stage, &[]).see("Last here just now: \"apples\" (/resume)");
}

#[test]
fn the_resume_picker_searches_what_was_said() {
    let stage = Stage::new();
    stage.script([Reply::text("Try a quince.")]);
    let mut window = Window::open(&stage, &[]);
    window
        .send("/rename Orchard", "now \"Orchard\"")
        .turn("apples")
        .send("/new", "deepcode 0.")
        .turn("pears");
    window.send("/new", "deepcode 0.").send("/resume", "» pears").press("QUINCE").see("» Orchard");
    window.see("· Try a quince.").press("s").see("Nothing matches.").press(ESC).see(IDLE);
    window.send("/resume a quince", "» Orchard").send("", "\"Orchard\"");
}

#[test]
fn the_resume_picker_renames_and_deletes() {
    let stage = Stage::new();
    ["apples", "pears"].iter().for_each(|prompt| drop(stage.run(["-n", prompt]).success()));
    let mut window = Window::launch(&stage, &["-r"]);
    window.see("» pears").press("\x1b[3~").see("for good?").press(ESC).see("» pears");
    window.press("\x1b[3~").see("for good?").press("\r").see("» apples").lose("pears");
    window
        .press(&ctrl('r'))
        .see("Title » apples")
        .send(" and cream", "to go on")
        .press("\r")
        .see("Done.")
        .leave();
    let listed = stage.run(["threads", "list"]).out;
    assert!(listed.contains("apples and cream") && !listed.contains("pears"), "{listed}");
}

#[test]
fn undo_previews_restores_and_is_reversed_by_redo() {
    let stage = Stage::new();
    stage.put("old.txt", "precious\n");
    stage.put("cart.py", "one\n");
    stage.script([
        Reply::text("Hello."),
        Reply::call("bash", json!({"command": "rm old.txt; echo two > cart.py"})),
    ]);
    let mut window = Window::open(&stage, &["-y"]);
    window
        .turn("greet")
        .turn("tidy up")
        .see("changed cart.py, old.txt")
        .send("/diff", "1 + two")
        .press("q")
        .see(IDLE);
    window
        .press(ESC)
        .press(ESC)
        .see("» 2  tidy up")
        .see("[x] revert   cart.py  +1 -1")
        .see("deleted by: rm old.txt");
    window.see("1 + one").press("\r").see("  undo   1 turn · 2 files").see("» tidy up\n  flash");
    assert_eq!((stage.get("old.txt"), stage.get("cart.py")), (b"precious\n".into(), b"one\n".into()));
    window.send("/redo", "  redo ");
    assert!(!stage.path("old.txt").exists());

    // Only the code, and of that only one file.
    window.send("/undo", "[x] revert").press("\t").see("» [x] revert").press(" ").see("» [ ] revert");
    window.press(RIGHT).press(RIGHT).see("[Code only]").send("", "  undo ").see(IDLE);
    assert_eq!((stage.get("old.txt"), stage.get("cart.py")), (b"precious\n".into(), b"two\n".into()));
}

#[test]
fn undo_asks_once_about_files_in_doubt_before_anything_changes() {
    let stage = Stage::new();
    stage.put("cart.py", "one\n");
    stage.script([Reply::call("bash", json!({"command": "echo two > cart.py; echo new > new.py"}))]);
    let mut window = Window::open(&stage, &["-y"]);
    window.turn("change");
    stage.put("cart.py", "mine\n");
    window.send("/undo", "[x] remove").press("\r").see("cart.py  echo two > cart.py").see("» Change nothing");
    assert!(stage.path("new.py").exists());
    window.press(DOWN).see("» Leave these").send("", "  undo ").see("» change\n  flash");
    assert!(stage.get("cart.py") == b"mine\n" && !stage.path("new.py").exists());

    window.press(&ctrl('c')).send("/redo", "  redo ");
    window.send("/undo", "[x] remove").press("\r").see("» Change nothing").press(DOWN).press(DOWN);
    window.see("» Restore these too").press("\r").see("1 turn · 2 files");
    assert_eq!(stage.get("cart.py"), b"one\n");
}

#[test]
fn a_change_that_undo_cannot_copy_waits_for_an_answer() {
    let stage = Stage::new();
    stage.put("thesis.txt", "years of work");
    stage.put_home(".deepcode/store/undo/copies", "no folder can be made here");
    stage.script([Reply::call("bash", json!({"command": "rm thesis.txt"}))]);
    let mut window = Window::open(&stage, &["-y"]);
    window.send("go", "undo has no copy of").see("» 2 Refuse");
    assert!(stage.path("thesis.txt").exists());
    window.answer("1").see("  done ");
    assert!(!stage.path("thesis.txt").exists());
}

#[test]
fn skills_complete_attach_and_appear_after_a_reload() {
    let stage = Stage::new();
    let mut window = Window::open(&stage, &[]);
    stage.put(".agents/skills/bake/SKILL.md", "---\nname: bake\ndescription: Makes bread\n---\nKnead well.");
    window
        .send("/restart", "read again")
        .press("/bak")
        .see("/bake  Makes bread")
        .press("\t")
        .see("» /bake\n")
        .turn("rye");
    assert!(news(&stage).contains("Knead well.") && news(&stage).contains("rye"));
    window
        .send("/new", "deepcode 0.")
        .send("/skills", "Skill for")
        .send("bread", "[skill bake]")
        .turn("spelt");
    assert!(news(&stage).contains("Knead well.") && news(&stage).ends_with("spelt"));
}

#[test]
fn the_picker_names_a_broken_index_of_deep_codes() {
    let stage = Stage::new();
    let folder = stage.work().to_str().unwrap().replace('/', "-");
    stage.put_home(format!(".deepcode/projects/{folder}/sessions-index.json"), "{\"entries\": [");
    Window::open(&stage, &[]).send("/resume", "conversations are left out until");
}

#[test]
fn update_runs_the_program_that_has_replaced_this_one() {
    use std::os::unix::fs::PermissionsExt;
    let stage = Stage::new();
    let (built, program) = (env!("CARGO_BIN_EXE_deepcode"), stage.home().join("deepcode"));
    std::fs::hard_link(built, &program).or_else(|_| std::fs::copy(built, &program).map(drop)).unwrap();
    let mut window = Window::running(&stage, &[program.to_str().unwrap()]);
    window.see(IDLE);
    let newer = stage.put_home("newer", "#!/bin/sh\necho the newer one got $1\n");
    std::fs::set_permissions(&newer, std::fs::Permissions::from_mode(0o755)).unwrap();
    std::fs::rename(newer, &program).unwrap();
    window.send("/update", "the newer one got update");
}

#[test]
fn a_fork_keeps_the_title_and_names_the_jobs_that_it_stopped() {
    let stage = Stage::new();
    stage.script([Reply::call("bash", json!({"command": "sleep 600", "run_in_background": true}))]);
    let mut window = Window::open(&stage, &["-y"]);
    window.turn("serve").send("/rename Walrus", "Walrus");
    wait_until(|| stage.run(["threads", "list"]).out.contains("Walrus"));
    window.send("/fork", "were stopped: bash-1 (sleep 600)");
    window.turn("more").leave();
    assert!(news(&stage).contains("jobs were stopped: bash-1"));
    assert_eq!(stage.run(["threads", "list"]).out.matches("Walrus").count(), 2);
}

#[test]
fn a_question_shows_behind_an_open_dialog() {
    let stage = Stage::new();
    let release = stage.hold(crate::engine::bash("touch a"));
    let mut window = Window::open(&stage, &[]);
    window.press("go\r");
    stage.service().wait_for_request(1);
    window.send("/theme", "light");
    release();
    window.see("A question waits").press(ESC).see("Esc refuse");
}

#[test]
fn a_temporary_file_is_not_named_as_changed() {
    let stage = Stage::new();
    stage.put("real", "one\n");
    stage.put("same", "same\n");
    let script = "sed -i.tmp s/one/two/ real && rm real.tmp same && echo same >same";
    stage.script([crate::engine::bash(script)]);
    let mut window = Window::open(&stage, &["--mode", "accept"]);
    let history = window.turn("go").see("changed real").history();
    assert!(history.lines().any(|line| line.trim_end().ends_with("changed real")), "{history}");
}

#[test]
fn the_undo_list_counts_no_temporary_file() {
    let stage = Stage::new();
    stage.script([Reply::call("bash", json!({"command": "echo one > draft"}))]);
    stage.script([Reply::call("bash", json!({"command": "mv draft cart.py"}))]);
    let mut window = Window::open(&stage, &["-y"]);
    let shown = window.turn("change").send("/undo", "[x] remove").screen();
    assert!(shown.contains("1 file") && !shown.contains("2 files"), "{shown}");
}
