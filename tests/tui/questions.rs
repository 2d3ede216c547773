//! Approvals, choices, trust and the first run.

use serde_json::json;

use super::window::{DOWN, ESC, IDLE, Window, ctrl, news, saved};
use crate::harness::{Reply, Stage};

fn write(name: &str) -> Reply {
    Reply::call("write", json!({"file_path": name, "content": "new text\n"}))
}

#[test]
fn an_edit_is_approved_on_its_diff() {
    let stage = Stage::new();
    stage.script([write("a.txt")]);
    let mut window = Window::open(&stage, &[]);
    window.send("go", "? edit   a.txt  +1 -0").see("1 + new text").see("» 1 Apply");
    window.see("  3 Always allow edits in this project\n");
    assert!(!stage.path("a.txt").exists());
    window.answer("").see("  done ");
    assert_eq!(stage.get("a.txt"), b"new text\n");
}

#[test]
fn always_saves_the_rule_that_it_showed() {
    let stage = Stage::new();
    let run = || Reply::call("bash", json!({"command": "make test"}));
    stage.script([run(), run()]);
    let mut window = Window::open(&stage, &[]);
    let screen = window.send("go", "Always allow").screen();
    window.answer("3").see("  done ");
    let projects = saved(&stage)["projects"].clone();
    let rule = projects.as_object().unwrap().values().next().unwrap()["allow"][0].as_str().unwrap();
    assert!(
        rule == "Bash(make test:*)" && screen.contains("Always allow \"make test …\" in this project"),
        "{rule}\n{screen}"
    );
}

#[test]
fn what_undo_cannot_mend_starts_on_refuse_and_the_reason_reaches_the_model() {
    let stage = Stage::new();
    stage.script([Reply::call("bash", json!({"command": "ls && git push"}))]);
    let mut window = Window::open(&stage, &[]);
    window
        .send("go", "? run    ls && git push")
        .see("ls        allowed")
        .see("uses the network")
        .see("cannot be undone");
    window.answer("").see("Enter send").send("not on Fridays", "  done ");
    assert!(news(&stage).contains("not on Fridays"));
}

#[test]
fn typing_never_answers() {
    let stage = Stage::new();
    let ask = stage.hold(Reply::call("bash", json!({"command": "touch made"})));
    let mut window = Window::open(&stage, &[]);
    window.send("go", "for the model").press("yes 1").see("» yes 1");
    ask();
    window.see("Tab to answer").rest(600);
    // The Enter that sends the draft, and one more right behind it.
    window.press("\r\r").see("next   yes 1").see("then Enter").rest(600);
    window
        .press("2")
        .rest(100)
        .press(" more things")
        .see("» 2 more things")
        .press("\r")
        .see("next   2 more things");
    assert!(!stage.path("made").exists());
    window.see("» 1 Run once").press(ESC).see("  done ");
    assert!(!stage.path("made").exists() && saved(&stage)["projects"].is_null());
}

#[test]
fn a_long_diff_opens_in_full() {
    let stage = Stage::new();
    let content: String = (0..80).map(|number| format!("row {number}\n")).collect();
    stage.script([Reply::call("write", json!({"file_path": "a.txt", "content": content}))]);
    let mut window = Window::open(&stage, &[]);
    window
        .send("go", "more lines · Ctrl+O")
        .see("? edit")
        .press(&ctrl('o'))
        .see("Transcript")
        .press("G")
        .see("+ row 79");
    window.press(ESC).see("» 1 Apply");
}

#[test]
fn the_model_gets_a_choice_several_or_free_text() {
    let stage = Stage::new();
    let options = json!([{"label": "Red", "description": "warm"}, {"label": "Green"}, {"label": "Blue"}]);
    let ask = |text, several| {
        let question = json!({"id": "q", "question": text, "options": options, "multi_select": several});
        Reply::call("ask_user_question", json!({"questions": [question]}))
    };
    stage.script([ask("Which one?", false), ask("Which ones?", true), ask("Any other?", false)]);
    let mut window = Window::open(&stage, &[]);
    window.send("go", "Which one?").see("Red  warm").answer(DOWN).see("Space tick");
    assert!(news(&stage).contains("Green"));
    window.answer(" 3 ").see("? Any other?");
    assert!(news(&stage).contains("Red") && news(&stage).contains("Blue") && !news(&stage).contains("Green"));
    window
        .answer("4")
        .see("Enter send")
        .send("mauve", "  done ")
        .see("  ask    Q: Any other?\n         A: mauve");
    assert!(news(&stage).contains("mauve"));
}

#[test]
fn a_plan_can_be_carried_out_in_a_fresh_conversation() {
    let stage = Stage::new();
    stage.script([Reply::call("exit_plan_mode", json!({"plan": "# Floor\n\n1. Clamp the total."}))]);
    let mut window = Window::open(&stage, &[]);
    window
        .send("/plan exploratory words", "1. Clamp the total.")
        .see("· plan ·")
        .answer("2")
        .lose("· plan ·");
    let fresh = stage.service().wait_for_request(2).prompt;
    assert!(fresh.contains("Clamp the total.") && !fresh.contains("exploratory words"));
}

#[test]
fn a_project_is_trusted_only_on_purpose() {
    let stage = Stage::new();
    stage.put(
        ".deepcode/settings.json",
        r#"{"statusline": {"command": "echo from-$((1+1)) | tee ran-$((1+1))"}}"#,
    );
    let mut window = Window::launch(&stage, &[]);
    window.see("ask for this:").see("echo from-").answer("1 fix the bug").see("Not trusted.").see(IDLE);
    window.turn("hello").leave();
    assert!(!stage.path("ran-2").exists());
    Window::launch(&stage, &[]).answer("1").see("from-2");
    Window::open(&stage, &[]).see("from-2");
}

#[test]
fn the_first_run_checks_a_key_saves_it_and_goes_on() {
    let stage = Stage::new();
    let key = "sk-0123456789abcdef0123456789ab3f9a";
    stage.settings(json!({"env": {"API_KEY": null}}));
    stage.service().require_key(key);
    let mut window = Window::launch(&stage, &[]);
    window.see("needs").press("\t").see("需要").press("\t").see("needs").send("sk-wrong", "refused this key");
    window.paste(&format!("{key}\n")).see("sk-********3f9a").press("\r").see(IDLE);
    assert!(stage.requests().is_empty() && !window.wrote("0123456789"));
    assert_eq!(saved(&stage)["env"]["API_KEY"], key);

    stage.service().require_key("sk-second");
    window.send("/auth", "key  »").send("sk-second", "The key is saved.").turn("hello");
    assert_eq!(stage.requests()[0].headers["authorization"], "Bearer sk-second");
}

#[test]
fn no_error_closes_the_key_form() {
    let stage = Stage::new();
    let settings = stage.home().join(".deepcode/settings.json");
    let mut window = Window::open(&stage, &[]);
    window.send("/auth", "key  »").send("sk-two words", "in ASCII without spaces").see("Paste it again.");
    let good = std::fs::read(&settings).unwrap();
    std::fs::write(&settings, "{ broken").unwrap();
    window.send("sk-first", "settings.json:").see("Paste it again.");
    std::fs::write(&settings, good).unwrap();
    window.send("Bearer sk-second", "The key is saved.");
    assert!(saved(&stage)["env"]["API_KEY"] == "sk-second" && stage.requests().is_empty());
}

#[test]
fn another_host_is_refused_while_a_variable_would_send_its_key_elsewhere() {
    let (stage, other) = (Stage::new(), crate::harness::Service::start());
    stage.env("DEEPCODE_BASE_URL", stage.service().url());
    let before = saved(&stage);
    let mut window = Window::open(&stage, &[]);
    window.send("/auth", "key  »").press(&ctrl('o')).see("host »").paste(&other.url()).press("\r");
    window.send("sk-other", "$DEEPCODE_BASE_URL overrides your settings");
    assert_eq!(saved(&stage), before);
}

#[test]
fn the_first_run_can_name_another_host() {
    let (stage, other) = (Stage::new(), crate::harness::Service::start());
    stage.settings(json!({"env": {"API_KEY": null}}));
    let mut window = Window::launch(&stage, &[]);
    window.see("needs").press(&ctrl('o')).see("host »").paste(&other.url()).press("\r").rest(100);
    window.send("sk-other", IDLE).turn("hello");
    assert_eq!(other.requests()[0].headers["authorization"], "Bearer sk-other");
    assert!(stage.service().visits().is_empty() && stage.requests().is_empty());
}
