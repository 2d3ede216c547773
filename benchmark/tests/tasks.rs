//! The task suite is sound, and its runner tells a solver from an agent that only claims success.

#![cfg(unix)]

use std::process::Command;

const SUITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tasks");
/// At the default prices, 0.006 + 0.03 + 0.012 = 0.048 USD.
const RESULT: &str = r#"echo '{"status": "done", "steps": 4, "absorbed": {"quoted scalar": 2}, "usage": {"tokens": {"cached": 1000000, "uncached": 100000, "output": 10000}}}'"#;

#[track_caller]
fn check(args: &[&str], succeeds: bool, expected: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_deepcode-benchmark"));
    let output = command.arg("tasks").args(args).env("SUITE", SUITE).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.success(), succeeds, "{text}");
    assert!(expected.iter().all(|part| text.contains(part)), "{text}");
    text
}

#[track_caller]
fn check_run(agent: &str, flags: &str, succeeds: bool, expected: &[&str]) {
    let args =
        ["run", "--only", "sh-backup-rotation", "--command", agent].into_iter().chain(flags.split(' '));
    check(&args.collect::<Vec<_>>(), succeeds, expected);
}

#[test]
fn every_task_fails_before_and_passes_with_its_solution() {
    assert!(check(&["verify"], true, &[]).matches("fails before, passes after").count() >= 12);
}

#[test]
fn a_solver_scores_in_a_fresh_copy_that_holds_no_tests() {
    let untouched = r#"test -z "$(git status --porcelain; find .. -name check.sh)" && test -n "$PROMPT""#;
    let solver = format!(r#"{untouched} && cp -R "$SUITE/sh-backup-rotation/solution/." . && {RESULT}"#);
    let expected =
        ["| all | 2 of 2 | 0.0960 | 90% | 4.0 |", "interval: 34% to 100%", "| quoted scalar | 4 |"];
    check_run(&solver, "--budget 1 --repeats 2", true, &expected);
}

#[test]
fn a_claim_of_success_scores_nothing() {
    check_run(RESULT, "--budget 1 --repeats 2", true, &["Solved 0 of 2", "interval: 0% to 66%"]);
}

#[test]
fn no_attempt_starts_that_could_pass_the_budget() {
    check_run(RESULT, "--budget 0.14 --allowance 0.05 --repeats 5", false, &["0 of 2", "3 attempts to go"]);
}

#[test]
fn an_agent_that_hangs_is_stopped_and_charged_its_allowance() {
    check_run("sleep 600", "--budget 0.25 --timeout 0", false, &["ran out of time", "2 attempts to go"]);
}
