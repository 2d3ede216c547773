//! Attempts in the terminal.

use super::*;
use crate::tui::window::{ESC, IDLE, Window};

#[test]
fn the_user_picks_one_switches_to_another_and_undoes_both() {
    for stage in stages() {
        stage.put("a.txt", "start\n");
        stage.git_commit();
        let one =
            vec![run("echo one > a.txt; touch one; git add .; git commit -qm one"), answer("The first way.")];
        script(&stage, [one, vec![run("echo two > a.txt"), answer("The second way.")]]);
        let mut window = Window::open(&stage, &["-y"]);
        window.see(IDLE).send("/attempts 2 me", "you pick the winner").see("roughly $");
        let shown = window.send("go", "Which attempt do you want?").history();
        assert!(shown.contains("+one") && shown.contains("+two") && shown.contains("+1 -1"), "{shown}");
        let (first, second) = if shown.find("+one") < shown.find("+two") { ("1", "2") } else { ("2", "1") };
        window.answer(first).see("\n  done ").see(IDLE);
        let shown = window.history();
        assert!(shown.rfind("echo one") < shown.rfind("The first way."), "{shown}");
        let state = || shell(&stage, "echo $(ls; cat a.txt; git log --format=%s; git status -s)");
        assert_eq!(state(), "a.txt one one one Start\n");
        window.send(&format!("/attempts use {second}"), "The second way.");
        assert_eq!(state(), "a.txt two Start M a.txt\n");

        window.send("/attempts 1", "one attempt").turn("next");
        let prompt = stage.requests().pop().unwrap().prompt;
        assert!(prompt.contains("The second way.") && !prompt.contains("The first way."));
        window.send(&format!("/attempts use {first}"), "no other finished attempt").leave();
        assert_eq!(copies(&stage), 0);
        stage.run(["undo", "--steps", "2"]).success();
        assert_eq!(state(), "a.txt start Start\n");
    }
}

#[test]
fn a_switch_never_overwrites_what_the_user_has_since_written() {
    let stage = stage();
    script(&stage, [vec![run("echo one > a"), answer("One.")], vec![run("echo two > a"), answer("Two.")]]);
    let mut window = Window::open(&stage, &["-y", "--attempts", "2", "--pick", "me"]);
    window.see(IDLE).send("go", "Which attempt do you want?").answer("1").see("\n  done ").see(IDLE);
    window.send("/attempts use", "Stay with attempt 1").answer("3").see(IDLE);
    stage.put("a", "precious\n");
    window.send("/attempts use 2", "was applied, because of a");
    assert_eq!(text(&stage, "a"), "precious\n");
}

#[test]
fn each_has_a_line_and_esc_stops_them_all() {
    let stage = stage();
    script(&stage, [vec![run("sleep 600")], vec![run("touch a"), stall()]]);
    let mut window = Window::open(&stage, &["-y", "--attempts", "2"]);
    window
        .see(IDLE)
        .send("go", "Starting 2 attempts")
        .see("try 1")
        .see("try 2")
        .see("bash sleep 600")
        .see("step 1 · $");
    wait_until(|| stage.requests().len() == 3);
    window.press(ESC).see("Kept for 7 days: attempt-").see(IDLE).leave();
    assert!(!stage.path("a").exists() && copies(&stage) == 1);
}
