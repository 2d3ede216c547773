//! What a turn looks like.

use serde_json::json;

use super::window::{ESC, IDLE, RIGHT, Window, ctrl, news};
use crate::harness::{Reply, Stage};

#[test]
fn steps_stand_apart_and_failure_shows_its_evidence() {
    let stage = Stage::new();
    stage.put("cart.py", "def total(s, discount):\n    return s - discount\n");
    stage.put("tax.py", "RATE = 1\n");
    let read = |name| ("read", json!({"file_path": name}));
    stage.script([
        Reply::calls([("grep", json!({"pattern": "discount"})), read("cart.py"), read("tax.py")]),
        Reply::call("bash", json!({"command": "seq 30; echo AssertionError; exit 3"})),
        Reply::call(
            "edit",
            json!({"file_path": "cart.py", "old_string": "s - discount", "new_string": "max(0, s)"}),
        ),
        Reply::text("It has a **floor** now."),
    ]);
    let mut window = Window::open(&stage, &["-y"]);
    let history = window.turn("Fix it.").history();
    for expected in [
        "\n\n» Fix it.\n\n  look   \"discount\" 2 matches · cart.py, tax.py\n\n  run    seq 30;",
        "✗ exit 3",
        "         30\n         AssertionError\n\n  edit   cart.py  +1 -1\n",
        "  2   -     return s - discount\n    2 +     return max(0, s)\n\nIt has a floor now.\n\n  done ",
        " · 1 file +1 -1 · $0.0",
    ] {
        assert!(history.contains(expected), "{expected}\n{history}");
    }
    window.leave();
    assert!(window.screen().contains(" · 1 file changed · resume with: deepcode -r "), "{}", window.screen());
}

#[test]
fn reasoning_and_output_are_live_and_esc_keeps_what_came() {
    let stage = Stage::new();
    let stalled = |delta| Reply::deltas([delta, json!({"content": "never"})], "stop").stall_after(1);
    stage.script([
        stalled(json!({"reasoning_content": "one\ntwo\nthree\nfour"})),
        stalled(json!({"content": "Half an answ"})),
        Reply::call("bash", json!({"command": "seq 100; sleep 60"})),
    ]);
    let mut window = Window::open(&stage, &["-y"]);
    window.send("a", "tokens · Esc stop\n         two\n         three\n         four\n").press(ESC).see(IDLE);
    window.send("b", "Half an answ").press(ESC).see(IDLE).see("Half an answ\n\n  stop ");
    window
        .send("c", "Ctrl+O watch\n         96\n")
        .press(&ctrl('c'))
        .see(IDLE)
        .see("✗ stopped")
        .see("         100\n");
}

#[test]
fn a_retry_is_named_and_a_broken_reply_is_not_kept() {
    let stage = Stage::new();
    stage.script([Reply::error(503, "Server overloaded"), Reply::text("Fine.")]);
    Window::open(&stage, &[]).turn("go").see("went through on try 2");

    let broken = Reply::deltas([json!({"content": "Printed.\nUnfinished"}), json!({"content": "."})], "stop");
    stage.script([broken.end_after(1), Reply::text("Whole.")]);
    let screen = Window::open(&stage, &[]).turn("go").see("Printed.\n\n! The reply above broke off").screen();
    assert!(screen.contains("Whole.") && !screen.contains("Unfinished"), "{screen}");

    stage.script([Reply::error(402, "Insufficient Balance")]);
    Window::open(&stage, &[]).send("go", "  failed ").see("✗ ").see("/continue").turn("/continue");
}

#[test]
fn the_todo_list_is_in_view_while_work_goes_on() {
    let stage = Stage::new();
    let todo = |content, status| json!({"content": content, "status": status});
    let todos = [todo("Read", "completed"), todo("Mend", "in_progress"), todo("Test", "pending")];
    stage.script([Reply::call("todo_write", json!({"todos": todos})), Reply::text("…").stall_after(0)]);
    Window::open(&stage, &[])
        .send("go", "todo   1 of 3 done\n         [x] Read\n         [>] Mend\n         [ ] Test");
}

#[test]
fn the_transcript_shows_everything_and_finds_it() {
    let stage = Stage::new();
    stage.env("SSH_TTY", "/dev/pts/9");
    stage.script([Reply::call("bash", json!({"command": "seq 1000 1200"})).reasoning("A hidden thought.")]);
    let mut window = Window::open(&stage, &["-y"]);
    let before = window.turn("go").history();
    assert!(!before.contains("1100"));
    window.press(&ctrl('o')).see("Transcript").see("1200").press("/1100\r").see("1100").lose("1200");
    window.press("/HIDDEN\r").see("A hidden thought.").press("n").see("No more matches.");
    window.press("\t").rest(50).press("\r").see("[+201]").press(ESC).see(IDLE);
    assert_eq!(window.history(), before);
}

#[test]
fn a_watched_command_can_be_sent_to_the_background() {
    let stage = Stage::new();
    stage.script([Reply::call("bash", json!({"command": "seq 15; sleep 60"}))]);
    let mut window = Window::open(&stage, &["-y"]);
    window.send("go", "Ctrl+O watch").press(&ctrl('o')).see("b background").see("  1\n").press("b");
    window
        .see("goes on in the background")
        .press(ESC)
        .see("goes on as job")
        .see(IDLE)
        .send("/jobs", "sleep 60");
}

#[test]
fn a_subagent_has_a_live_line_and_a_transcript() {
    let stage = Stage::new();
    stage.script([
        Reply::call("subagent", json!({"description": "find the tax", "prompt": "Find it."})),
        Reply::call("bash", json!({"command": "echo sub$((1+1)); until [ -e go ]; do sleep 0.05; done"})),
    ]);
    let mut window = Window::open(&stage, &["-y"]);
    window.send("go", "calls: 1 · run echo").press(&ctrl('o')).see("1/2").press(RIGHT).see("2/2").see("sub2");
    stage.put("go", "");
    window.press(ESC).see("  done ").lose("calls: 1");
}

#[test]
fn the_footer_shows_cost_and_the_users_status_line() {
    let stage = Stage::new();
    stage.settings(json!({"statusline": {"providers": [{"type": "command", "command": "echo on-call"}]}}));
    stage.script([Reply::text("Hi.").usage(96_000, 4_000, 1_000, 0)]);
    Window::open(&stage, &[]).see("cache - · $0\n  on-call").turn("go").see("cache 96% · $0.00");
}

#[test]
fn flags_give_the_first_command_and_prompt() {
    let stage = Stage::new();
    Window::launch(&stage, &["--startup-cmd", "echo ready$((1+1))", "-p", "begin"])
        .see("» begin")
        .see("  done ");
    assert!(news(&stage).contains("ready2") && news(&stage).ends_with("begin"));
}
