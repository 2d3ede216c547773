//! The question about a host, as an editor gets it.

use serde_json::json;

use super::{ACCEPT, BY_PROXY, each_way, rules, script, site};
use crate::acp::editor::{Editor, choose};
use crate::harness::Stage;

const ONCE: &str = "0";
const CONVERSATION: &str = "1";
const ALWAYS: &str = "2";
const REFUSE: &str = "3";

/// The command's result, and how many questions it brought.
fn run(stage: &Stage, editor: &mut Editor, command: &str, answer: &str) -> (String, usize) {
    let before = editor.permission_requests().len();
    editor.answers = vec![choose(answer); 5];
    stage.script([script(stage, command)]);
    editor.prompt("go");
    (stage.last_result(), editor.permission_requests().len() - before)
}

#[test]
fn an_answer_lasts_as_long_as_it_says_and_the_command_goes_on() {
    each_way(|| {
        let (stage, (_site, port)) = (Stage::new(), site());
        let twice = format!("{BY_PROXY} localhost:{port} & {BY_PROXY} localhost:{port}; wait");
        let served = |questions| ("hellohello".to_owned(), questions);
        let mut editor = Editor::open(&stage, ACCEPT, json!({}));
        assert_eq!(run(&stage, &mut editor, &twice, ONCE), served(1));
        assert_eq!(run(&stage, &mut editor, &twice, CONVERSATION), served(1));
        assert_eq!(run(&stage, &mut editor, &twice, REFUSE), served(0));
        let mut editor = Editor::open(&stage, ACCEPT, json!({}));
        assert_eq!(run(&stage, &mut editor, &twice, ALWAYS), served(1));
        let mut editor = Editor::open(&stage, ACCEPT, json!({}));
        assert_eq!(run(&stage, &mut editor, &twice, REFUSE), served(0));
    });
}

#[test]
fn a_direct_connection_asks_once_and_a_closed_port_does_not() {
    each_way(|| {
        let (stage, (site, port)) = (Stage::new(), site());
        let mut editor = Editor::open(&stage, ACCEPT, json!({}));
        let retrying =
            format!("for try in 1 2; do curl -s 127.0.0.1:{port} || curl -s localhost:{port}; done");
        let (text, questions) = run(&stage, &mut editor, &retrying, REFUSE);
        assert!(text.contains("the user refused it") && questions == 1 && site.visits().is_empty(), "{text}");
        assert_eq!(run(&stage, &mut editor, &retrying, ONCE), ("hellohello".to_owned(), 1));

        let closed = super::servers::free_port();
        let (text, questions) = run(&stage, &mut editor, &format!(": > /dev/tcp/127.0.0.1/{closed}"), ONCE);
        assert!(text.contains("Connection refused") && questions == 0, "{text}");
    });
}

#[test]
fn the_question_shows_the_command_as_code_whatever_it_holds() {
    let (stage, (_site, port)) = (Stage::new(), site());
    let mut editor = Editor::open(&stage, ACCEPT, json!({}));
    stage.script([crate::engine::bash(&format!("# ```\ncurl -s localhost:{port}"))]);
    editor.answers = vec![choose(REFUSE); 2];
    editor.prompt("go");
    let asked = editor.permission_requests().last().unwrap().to_string();
    assert!(asked.contains(r"````sh\n# ```\ncurl"), "{asked}");
}

#[test]
fn an_ask_rule_beats_an_allow_rule_and_offers_no_lasting_answer() {
    each_way(|| {
        let (stage, (site, port)) = (Stage::new(), site());
        rules(
            &stage,
            json!({"allow": ["Network(localhost)"], "ask": [format!("Network(localhost:{port})")]}),
        );
        let mut editor = Editor::open(&stage, ACCEPT, json!({}));
        let (text, questions) = run(&stage, &mut editor, &format!("curl -s localhost:{port}"), "1");
        assert!(text.contains("the user refused it") && questions == 1 && site.visits().is_empty(), "{text}");
        assert!(!editor.permission_requests()[0].to_string().contains("Always"));
    });
}

#[test]
fn a_question_ends_with_its_command() {
    each_way(|| {
        let (stage, (site, port)) = (Stage::new(), site());
        let mut editor = Editor::open(&stage, ACCEPT, json!({}));
        let impatient =
            format!("{BY_PROXY} localhost:{port} & until [ -e asked ]; do sleep 0.01; done; kill $!; wait");
        stage.script([script(&stage, &impatient)]);
        let turn = editor.begin("go");
        editor.until(|editor| !editor.permission_requests().is_empty());
        stage.put("asked", "");
        editor.response(turn);
        assert!(
            stage.last_result().contains("answer") && site.visits().is_empty(),
            "{}",
            stage.last_result()
        );
        assert_eq!(
            run(&stage, &mut editor, &format!("curl -s localhost:{port}"), ONCE),
            ("hello".to_owned(), 1)
        );
    });
}

#[test]
fn always_given_in_the_terminal_holds_in_the_next_conversation() {
    each_way(|| {
        let (stage, (visited, port)) = (Stage::new(), site());
        let fetch = || script(&stage, &format!("{BY_PROXY} localhost:{port}"));
        stage.script([fetch()]);
        let mut window = crate::tui::window::Window::open(&stage, ACCEPT);
        window.send("go", "Let the command reach").answer("3").see("  done ");
        window.press("/new\r").see("context 0% · cache -");
        stage.script([fetch()]);
        window.turn("again");
        assert_eq!(visited.visits().len(), 2);
    });
}

#[test]
fn a_commands_time_limit_does_not_run_while_its_question_is_open() {
    let (stage, (_site, port)) = (Stage::new(), site());
    stage.put("fetch.sh", format!("curl -s localhost:{port}"));
    stage
        .script([crate::harness::Reply::call("bash", json!({"command": "sh fetch.sh", "timeoutMs": 2_000}))]);
    let mut window = crate::tui::window::Window::open(&stage, ACCEPT);
    window.send("go", "Let the command reach");
    std::thread::sleep(std::time::Duration::from_millis(2_500));
    window.answer("1").see("  done ");
    assert_eq!(stage.last_result(), "hello");
}
