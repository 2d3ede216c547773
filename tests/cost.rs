//! What a conversation costs, and the limits on that.

use serde_json::{Value, json};

use crate::engine::bash;
use crate::harness::{Reply, Stage};

/// One, ten and a hundred dollars a million, at every hour.
fn priced() -> Stage {
    let stage = Stage::new();
    stage.settings(
        json!({"prices": {"deepseek-flash": {"usd": {"cached": 1, "uncached": 10, "output": 100}}}}),
    );
    stage
}

#[test]
fn only_new_tokens_miss_the_cache_in_200_steps_with_mode_changes_a_resume_and_a_fork() {
    let stage = Stage::new();
    stage.put("a.txt", "line\n".repeat(200));
    for (part, flags) in
        [&["-y"][..], &["-l", "--mode", "plan"], &["-f", "--mode", "dontAsk"], &["-l"]].iter().enumerate()
    {
        let read =
            |step| Reply::call("read", json!({"file_path": "a.txt", "offset": part * 50 + step, "limit": 1}));
        stage.script((1..50).map(read));
        stage.run(flags.iter().chain(&["-q", "-n", "go on"])).success();
    }
    let requests = stage.requests();
    assert_eq!(requests.len(), 200);
    // The cache stores whole blocks of 64 tokens.
    assert!(requests.windows(2).all(|pair| pair[1].cached + 64 > pair[0].tokens));
}

#[test]
fn max_cost_stops_the_run_and_needs_a_known_price() {
    let stage = priced();
    stage.script((0..9).map(|step| bash(&format!("echo {step}")).usage(0, 10_000, 1_000, 0)));
    let run = stage.run(["-y", "--max-cost", "0.5", "-n", "go"]);
    assert_eq!((run.code, stage.requests().len()), (124, 3));
    assert!(run.err.contains("$0.600"), "{}", run.err);
    let run = stage.run(["-M", "unheard-of", "--max-cost", "1", "-n", "go"]);
    assert!(run.code == 1 && run.err.contains("unknown"), "{run:?}");
}

#[test]
fn c3_the_report_counts_reasoning_once_and_names_a_lost_cache() {
    let stage = priced();
    stage.expect_prefix_breaks(1);
    stage.script([
        Reply::text("A.").usage(9_000, 1_000, 500, 400),
        Reply::text("B.").usage(0, 11_000, 100, 0),
    ]);
    stage.run(["-n", "one"]).success();
    stage.run(["-l", "--effort", "max", "-n", "two"]).success();
    let report = stage.run(["-l", "-n", "/cost"]).success().out;
    for expected in [
        "Conversation $0.189 · last turn $0.120 · balance",
        "400 of it reasoning",
        "Cache hit 43%; without it, $0.270.",
        "lost at prompt 2: effort high to max; 10k read again, $0.100",
        "Context 11k of",
    ] {
        assert!(report.contains(expected), "{expected}\n{report}");
    }
}

#[test]
fn usage_adds_up_side_requests_and_counts_a_fork_once() {
    let stage = priced();
    let subagent = Reply::call("subagent", json!({"description": "look", "prompt": "Look."}));
    stage.script(
        [subagent, Reply::text("Seen."), Reply::text("Done."), Reply::text("Forked.")]
            .map(|reply| reply.usage(0, 1_000, 100, 0)),
    );
    stage.run(["-n", "go"]).success();
    stage.run(["-f", "-n", "again"]).success();
    let report: Value = serde_json::from_str(&stage.run(["usage", "--json"]).success().out).unwrap();
    assert_eq!(report["data"]["model"]["deepseek-flash"]["requests"], 4);
    assert_eq!(report["data"]["project"][stage.work().to_str().unwrap()], report["data"]["total"]);
    assert!(stage.run(["usage", "--by", "day"]).success().out.ends_with("$0.080\n"));
}
