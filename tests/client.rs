//! The model client, through the real binary.

mod faults;
mod hosts;
mod network;
mod pictures;
mod streams;

use serde_json::json;

use crate::harness::{Reply, Run, Stage};

fn ask(stage: &Stage, more: &[&str]) -> Run {
    stage.run(["-y", "-n", "Do the task."].iter().chain(more))
}

fn look_around() -> Reply {
    Reply::call("glob", json!({"pattern": "*"}))
}

/// Makes the service a host that no provider describes.
fn as_unknown_host(stage: &Stage) {
    stage.settings(
        json!({"providers": {"deepseek": {"baseUrl": format!("{}/elsewhere", stage.service().url())}}}),
    );
}

#[track_caller]
fn assert_fails(run: &Run, phrases: &[&str]) {
    assert_eq!((run.code, run.out.as_str()), (1, ""), "{}", run.err);
    for phrase in phrases {
        assert!(run.err.contains(phrase), "{phrase:?} is not in: {}", run.err);
    }
}
