//! Jobs on a terminal, with real programs: what the model sees, and what the gate makes of its typing.
#![cfg(target_os = "linux")]

use serde_json::{Value, json};

use crate::acp::editor::{Editor, choose};
use crate::engine::bash;
use crate::harness::{Reply, Stage, has};
use crate::shell::results;

const ACCEPT: &[&str] = &["--mode", "accept"];
const WAITING: &str = "[status: waiting for input]";

fn through(name: &str, arguments: Value) -> Reply {
    Reply::call("use_tool", json!({ "name": name, "arguments": arguments }))
}

fn start(command: &str) -> Reply {
    through("terminal", json!({ "command": command }))
}

fn enter(text: &str) -> Reply {
    through("terminal_input", json!({ "job_id": "bash-1", "text": text }))
}

fn press(text: &str, keys: &str) -> Reply {
    through("terminal_input", json!({ "job_id": "bash-1", "text": text, "keys": keys }))
}

fn has_sandbox() -> bool {
    has("a sandbox", deepcode::internals::means().is_some())
}

#[test]
fn a_program_is_debugged_in_pdb() {
    for flags in [&["-y"], ACCEPT].into_iter().filter(|flags| *flags != ACCEPT || has_sandbox()) {
        let stage = Stage::new();
        stage.put(
            "mean.py",
            "def mean(xs):\n    n = len(xs) - 1\n    return sum(xs) / n\n\nprint(mean([2, 4]))\n",
        );
        let calls = [
            bash("python3 -m pdb mean.py"),
            start("python3 -m pdb mean.py"),
            enter("break 3\ncontinue"),
            enter("p n, xs"),
            enter("!n = 2"),
            enter("continue"),
            enter("quit"),
        ];
        let [plain, started, stopped, printed, _, finished, quit] = results(&stage, flags, calls);
        assert!(plain.contains(r#"use_tool with name "terminal""#), "{plain}");
        assert!(
            started.contains(&format!("-> def mean(xs):\n(Pdb)\n{WAITING}\n[terminal job bash-1")),
            "{started}"
        );
        assert!(stopped.contains("-> return sum(xs) / n"), "{stopped}");
        assert_eq!(printed, format!("(Pdb) p n, xs\n(1, [2, 4])\n(Pdb)\n{WAITING}"));
        assert!(finished.contains("\n3.0\n"), "{finished}");
        assert!(quit.ends_with("[status: completed, exit code: 0]"), "{quit}");
    }
}

#[test]
fn a_repl_is_waited_for_while_it_works_and_can_be_interrupted() {
    let endless = json!({ "job_id": "bash-1", "text": "while True: pass\n\n", "timeout_ms": 300 });
    let calls = [
        start("python3 -q"),
        enter("import time; time.sleep(1); print('晚' * 2)"),
        enter("for n in range(500):\n    print(n, 'x' * 9)\n\n"),
        through("terminal_input", endless),
        press("", "Ctrl+C"),
        press("pass", "Enter Ctrl+D"),
        enter("1"),
    ];
    let [_, slow, long, busy, interrupted, ended, late] = results(&Stage::new(), &["-y"], calls);
    assert!(slow.ends_with(&format!("\n晚晚\n>>>\n{WAITING}")), "{slow}");
    let lines: String = (0..500).map(|number| format!("{number} xxxxxxxxx\n")).collect();
    assert!(long.contains(&lines) && !long.contains('晚'), "{long}");
    assert!(busy.ends_with("[status: running]"), "{busy}");
    assert!(interrupted.contains("KeyboardInterrupt") && interrupted.ends_with(WAITING), "{interrupted}");
    assert!(
        ended.ends_with("exit code: 0]") && late.starts_with("Error: job bash-1 has ended"),
        "{ended}{late}"
    );
}

#[test]
fn an_installer_is_answered_and_its_secrets_stay_masked() {
    let stage = Stage::new();
    let secret = "ghp_R8sKq2mZx7Lw4Tn9Vb3Yc6Hd1Fg5Jp0AeUiO";
    stage.put(".env", format!("GITHUB_TOKEN={secret}\n"));
    stage.put(
        "install.py",
        "import getpass\nif input('Install? [y/N] ') == 'y':\n    print(len(getpass.getpass()))\n    \
         print('.' * 140 + open('.env').read().split('=')[1], 'line\\n' * int(input('Lines: ')))\n",
    );
    let calls =
        [bash("python3 install.py"), start("python3 install.py"), enter("y"), enter("hunter2"), enter("39")];
    let [plain, asked, _, password, done] = results(&stage, &["-y"], calls);
    assert!(plain.contains("want a terminal") && asked.starts_with("Install? [y/N]\n"), "{plain}{asked}");
    assert!(password.starts_with("7\n"), "{password}");
    assert!(done.contains(".[masked:GITHUB_TOKEN]\n") && !done.contains(&secret[30..]), "{done}");
}

#[test]
fn a_full_screen_program_is_shown_whole_and_takes_keys() {
    let stage = Stage::new();
    let menu = "import curses\ndef main(screen):\n    at = 0\n    while True:\n        \
        for row, name in enumerate(['red', 'green', 'blue']):\n            \
        screen.addstr(row, 2, name, curses.A_REVERSE if row == at else 0)\n        \
        key = screen.getch()\n        if key == 10: return at\n        at += key == curses.KEY_DOWN\n\
        print('chose', curses.wrapper(main))\n";
    stage.put("menu.py", menu);
    let listed = through("terminal_input", json!({ "job_id": "1", "keys": ["Down", "enter"] }));
    let calls = [start("python3 menu.py"), press("", "Down"), press("", "Sideways"), listed];
    let [first, moved, unknown, chosen] = results(&stage, &["-y"], calls);
    assert!(first.starts_with("  red\n  green\n  blue\n[highlighted rows: 1]\n[full screen"), "{first}");
    assert!(moved.starts_with("  red\n  green\n  blue\n[highlighted rows: 2]"), "{moved}");
    assert!(unknown.starts_with("Error: no key is called"), "{unknown}");
    assert_eq!(chosen, "chose 2\n[status: completed, exit code: 0]");
}

#[test]
fn a_terminal_is_sandboxed_and_ends_with_us() {
    if !has_sandbox() {
        return;
    }
    let stage = Stage::new();
    let outside = crate::harness::unwritable_in_the_sandbox();
    let calls = [
        start("python3 -q"),
        enter(&format!("open({:?}, 'w')", outside.path().join("a"))),
        enter("import fcntl; lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)"),
        bash("flock -n lock echo free || echo held"),
    ];
    let [_, refused, _, held] = results(&stage, ACCEPT, calls);
    assert!(refused.contains("Error: [Errno") && !outside.path().join("a").exists(), "{refused}");
    assert_eq!(held, "held");
    std::fs::File::open(stage.path("lock")).unwrap().try_lock().unwrap();
}

#[test]
fn undo_takes_back_what_was_typed() {
    let stage = Stage::new();
    stage.put("a.txt", "kept\n");
    let calls = [start("bash --norc"), enter("echo changed > a.txt; touch b.txt"), enter("cat a.txt")];
    assert!(results(&stage, &["-y"], calls)[2].contains("changed"));
    stage.run(["undo"]).success();
    assert!(stage.get("a.txt") == b"kept\n" && !stage.path("b.txt").exists());
}

#[test]
fn a_deny_rule_holds_however_a_command_is_typed() {
    let stage = Stage::new();
    stage.settings(json!({ "permissions": { "deny": ["Bash(touch:*)"] } }));
    stage.put("shell.sh", "exec bash --norc");
    let calls = [
        start("sh shell.sh"),
        enter("touch whole"),
        press("tou", "c"),
        enter("h pieces"),
        press("", "Ctrl+C"),
        enter("tou\\"),
        press("", "Ctrl+C"),
        press("ouch edited", "Home t Enter"),
        press("touch abandoned", "Ctrl+J Ctrl+C"),
        enter("!!:s/a/b/"),
        enter("echo $((6 * 7))"),
    ];
    let [_, whole, _, pieces, _, continued, _, edited, abandoned, recalled, allowed] =
        results(&stage, &["-y"], calls);
    for text in [whole, pieces, continued, edited, abandoned, recalled] {
        assert!(text.starts_with("Error: permission denied"), "{text}");
    }
    assert!(allowed.contains("\n42\n"), "{allowed}");
    assert_eq!(std::fs::read_dir(stage.work()).unwrap().count(), 1);
}

#[test]
fn deny_rules_leave_a_repl_usable_but_see_a_shell_that_it_starts() {
    let stage = Stage::new();
    stage.settings(json!({ "permissions": { "deny": ["Bash(touch:*)"] } }));
    let calls = [
        start("python3 -q"),
        enter("print(len('sh'))"),
        enter("!touch a"),
        enter("import os; os.system('bash --norc')"),
        enter("touch a"),
    ];
    let [_, code, escape, _, inner] = results(&stage, &["-y"], calls);
    assert!(code.contains("\n2\n"), "{code}");
    assert!([&escape, &inner].iter().all(|it| it.contains("permission denied")), "{escape}{inner}");
}

#[test]
fn rules_and_hooks_on_bash_cover_the_terminal() {
    for rule in ["Bash", "terminal"] {
        let stage = Stage::new();
        stage.settings(json!({ "permissions": { "deny": [rule] } }));
        assert!(results(&stage, &["-y"], [start("true")])[0].contains("permission denied"), "{rule}");
    }
    let stage = Stage::new();
    let guard = json!({ "type": "command", "command": r#"grep -q '"command":"rm a"' && exit 2; exit 0"# });
    stage.settings(json!({ "hooks": { "PreToolUse": [{ "matcher": "Bash", "hooks": [guard] }] } }));
    let [.., refused] = results(&stage, &["-y"], [start("bash --norc"), press("r", "m"), enter(" a")]);
    assert!(refused.contains("a hook refused"), "{refused}");
}

#[test]
fn outside_the_sandbox_every_input_asks() {
    let stage = Stage::new();
    stage.put("a.txt", "a");
    // Through `bash`, this would run unasked.
    stage.script([start("cat a.txt -"), enter("first"), enter("second")]);
    let mut editor = Editor::open(&stage, &[], json!({}));
    editor.answers = vec![choose("allow"); 3];
    editor.prompt("Work.");
    let questions: Vec<_> = editor.permission_requests().into_iter().map(Value::to_string).collect();
    assert_eq!(questions.len(), 3, "{questions:?}");
    assert!(questions[2].contains("second") && !questions[2].contains("allow_always"), "{questions:?}");
    assert!(stage.last_result().starts_with("second\nsecond\n"), "{}", stage.last_result());
}

#[test]
fn only_a_command_that_wanted_a_terminal_is_pointed_to_one() {
    let stage = Stage::new();
    stage.put("notes.txt", "stdin is not a tty\n(Pdb)");
    stage.put("a.py", "breakpoint()\nprint(1)\n");
    let calls = [
        "env printf 'Name: '; false",
        "python3 a.py",
        "python3",
        "stty size",
        "cat notes.txt",
        "echo c | python3 a.py",
        "false",
    ];
    let pointed = results(&stage, &["-y"], calls.map(bash)).map(|text| text.contains("want a terminal"));
    assert_eq!(pointed, [true, true, true, true, false, false, false]);
}

#[test]
fn a_change_belongs_to_the_prompt_that_typed_it() {
    let stage = Stage::new();
    stage.script([
        start("bash --norc"),
        enter("echo 1 > a.txt"),
        Reply::text("Done."),
        enter("echo 2 > a.txt"),
    ]);
    let mut editor = Editor::open(&stage, &["-y"], json!({}));
    editor.prompt("First.");
    editor.prompt("Second.");
    editor.quit();
    assert_eq!(stage.get("a.txt"), b"2\n");
    stage.run(["undo"]).success();
    assert_eq!(stage.get("a.txt"), b"1\n");
}

#[test]
fn plan_mode_types_into_no_terminal_that_can_write() {
    if !has_sandbox() {
        return;
    }
    let stage = Stage::new();
    stage.script([start("python3 -q"), Reply::text("Done."), enter("open('a', 'w')")]);
    let mut editor = Editor::open(&stage, ACCEPT, json!({}));
    editor.prompt("First.");
    editor.call("session/set_mode", json!({ "modeId": "plan" }));
    editor.prompt("Second.");
    assert!(
        stage.last_result().contains("looser limits") && !stage.path("a").exists(),
        "{}",
        stage.last_result()
    );
}
