//! Starting, steering and answering from the page.

use serde_json::json;

use super::{in_browser, inspect, send};
use crate::harness::Reply;
use crate::tui::window::Window;

/// As a paste from the clipboard arrives.
const PASTE_A_PICTURE: &str = "(async () => {
    const canvas = new OffscreenCanvas(240, 120);
    Object.assign(canvas.getContext('2d'), {fillStyle: 'teal'}).fillRect(0, 0, 240, 120);
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([await canvas.convertToBlob()], 'teal.png', {type: 'image/png'}));
    draft.dispatchEvent(new ClipboardEvent('paste', {clipboardData, bubbles: true}));
})()";

#[test]
fn the_composer_completes_attaches_queues_and_stops_by_keyboard() {
    in_browser(|stage, _, browser| {
        stage.put("my notes.txt", "the needle");
        let release = stage.hold(Reply::text("Too late."));
        browser.click("#draft", "").write("Read @not").see("#completions", "my notes.txt").press("Tab");
        browser.evaluate(PASTE_A_PICTURE);
        browser.press("Enter").see("#entries", "Read @\"my notes.txt\"");
        let request = stage.service().wait_for_request(1);
        assert!(request.prompt.contains("the needle") && request.pictures().len() == 1);
        browser.until("document.querySelector('.pictures img')?.naturalWidth === 240");

        browser.click("#draft", "").write("Then tidy").press("Enter").see("#queue", "Then tidy");
        inspect(browser, "queue");
        browser.press("ArrowUp").lose("#queue", "Then tidy").until("draft.value === 'Then tidy'");
        browser.press("Escape").see("#entries", "/continue");
        release();
        browser.evaluate("draft.value = ''");
        inspect(browser.write("/co").see("#completions", "/compact"), "completions");
        browser.write("s").lose("#completions", "/compact").see("#completions", "/cost").press("Enter");
        browser.until("draft.value === '/cost '");
        browser.press("Enter").see("#entries", "last turn");
        send(browser, "!echo $((6 * 7))").see(".evidence", "42");
        browser.click("#draft", "").write("/theme ").press("Enter").see("#toast", "only in a terminal");
        assert_eq!(browser.evaluate("draft.value"), "/theme ");

        stage.expect_prefix_breaks(1);
        browser.evaluate("draft.value = ''; effort.focus()");
        browser.press("ArrowDown").until("document.querySelector('#effort [selected]').text === 'max'");
        send(browser, "Go on").see("#entries", "Done.");
        assert_eq!(stage.requests().last().unwrap().json["reasoning_effort"], "max");
        browser.call("Page.reload", json!({}));
        browser.until("document.querySelector('.pictures img')?.naturalWidth === 240");
    });
}

#[test]
fn undo_gives_a_prompt_back_with_its_picture_until_a_command_replaces_it() {
    in_browser(|_, _, browser| {
        let attached = |count| format!("document.querySelectorAll('#attached img').length === {count}");
        browser.click("#draft", "").write("Look").evaluate(PASTE_A_PICTURE);
        browser.press("Enter").see("#entries", "Done.").lose("#composer", "Stop").until(&attached(0));
        browser.click("#head button", "Undo").see("#panel", "No file was changed.");
        browser.click("#panel footer button", "Undo").until("draft.value === 'Look'");
        browser.until(&attached(1));
        browser.click("#draft", "").write("/redo").until("draft.value === '/redo'");
        browser.until(&attached(0));
    });
}

#[test]
fn questions_plans_and_refusals_reach_the_model() {
    in_browser(|stage, _, browser| {
        let options = json!([{"label": "SQLite", "description": "One file"}, {"label": "Postgres"}, {"label": "Redis"}]);
        stage.script([
            Reply::call("ask_user_question", json!({"questions": [{"question": "Which stores?", "options": options, "multi_select": true}]})),
            Reply::call("exit_plan_mode", json!({"plan": "# Plan\n\n1. Add a table.\n2. Move the data."})),
            Reply::call("bash", json!({"command": "git push origin main", "unsandboxed": true})),
        ]);
        send(browser, "/plan Store the orders")
            .click(".question label", "SQLite")
            .click(".question label", "Redis");
        inspect(browser, "question");
        browser.click(".question button", "Confirm").see(".question ol", "Move the data.");
        assert!(stage.last_result().contains("Redis") && !stage.last_result().contains("Postgres"));
        inspect(browser, "plan");
        browser.click(".question summary", "Edit").press("Tab").write("Back up first.\n");
        browser.click(".question button", "Implement").see(".question", "cannot be undone");
        assert!(stage.requests()[2].news().contains("Back up first."));
        assert_eq!(browser.text(".question .primary"), "", "what cannot be undone is not the easy choice");
        browser.click(".question input", "").write("Not to main").press("Enter").see("#entries", "Done.");
        assert!(stage.last_result().contains("Not to main"));
    });
}

#[test]
fn stored_conversations_are_found_resumed_forked_and_added_up() {
    in_browser(|stage, server, browser| {
        stage.script([Reply::text("The cause is a stale lockfile.")]);
        stage.run(["-n", "Why does the build fail?"]).success();
        stage.run(["-n", "Something else"]).success();
        browser
            .click("#side input", "")
            .write("LOCKFILE")
            .see("#found", "Why does the build")
            .lose("#lists", "Something");
        browser.click("#found a", "Why does").see("#entries", "stale lockfile").see("#dock", "not running");
        assert_eq!(server.live(), [""; 0], "reading starts nothing");
        let address = browser.evaluate("location.href");
        send(browser.click("#dock button", "Resume"), "Mend it").see("#entries", "Done.");
        assert!(stage.requests()[2].prompt.contains("stale lockfile"));
        browser.click("#head button", "Fork").until(&format!("location.href !== {address}"));
        browser.see("#entries", "Mend it");
        assert_eq!(server.live().len(), 2);
        browser.click("#head summary", "End").click("#head button", "End the").see("#dock", "not running");
        assert_eq!(server.live().len(), 1);

        let total = stage.run(["usage"]).success().out.split_whitespace().last().unwrap().to_owned();
        inspect(browser.click("#side a", "Cost").see(".figures", &total), "cost");
        assert_eq!(browser.evaluate("document.querySelectorAll('.chart rect').length"), 1);
        browser.visit(&server.url("c/0000")).see("main", "0000");
    });
}

#[test]
fn web_starts_a_server_and_opens_the_conversation_without_a_code_in_any_arguments() {
    in_browser(|stage, _, browser| {
        stage.run(["serve", "stop"]).success();
        let opener = stage.put_home(
            "opener",
            "#!/bin/sh\necho \"$1\" > \"$HOME/new\"; mv \"$HOME/new\" \"$HOME/opened\"\n",
        );
        std::fs::set_permissions(&opener, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        stage.env("BROWSER", opener);
        let mut window = Window::open(stage, &[]);
        window.turn("Begun in the terminal").send("/web", "#pair=");
        window.until("the browser", |_| stage.home().join("opened").exists());
        let opened = String::from_utf8(stage.get(stage.home().join("opened"))).unwrap();
        assert!(opened.starts_with("file://") && !opened.contains("pair"), "{opened}");
        browser.visit(opened.trim()).see("#entries", "Begun in the terminal");
        assert_eq!(stage.run(["serve", "stop"]).success().out, "Stopped.\n");
        browser.see("#offline", "Connecting again");
    });
}
