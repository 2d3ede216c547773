//! Steps in a remote sandbox. Its far end is a local shell, so the times leave out the network.

use anyhow::Result;
use deepcode_benchmark::{Reply, Stage};
use serde_json::{Value, json};

use super::case::{Case, HEADLESS, Input, Trial, case};
use crate::timing::inputs::{self, NEEDLE};
use crate::timing::usage::Sample;

const FLAGS: [&str; 5] = ["-y", "--sandbox", "nearby", "--sandbox-id", "bench"];

static REMOTE: Input = Input { unit: "KB", sizes: &[200, 2000], prepare: define_sandbox };

pub static CASES: &[Case] = &[
    case("remote-launch", HEADLESS, &REMOTE, |trial| trial.launch(&FLAGS)),
    case("remote-command", HEADLESS, &REMOTE, |trial| {
        call(trial, "bash", json!({"command": "cat far.py"}), NEEDLE)
    }),
    case("remote-read", HEADLESS, &REMOTE, |trial| {
        call(trial, "read", json!({"file_path": "far.py", "offset": -100}), NEEDLE)
    }),
    case("remote-grep", HEADLESS, &REMOTE, |trial| call(trial, "grep", json!({"pattern": NEEDLE}), "far.py")),
    case("remote-edit", HEADLESS, &REMOTE, |trial| {
        call(
            trial,
            "edit",
            json!({"file_path": "far.py", "old_string": "# last", "new_string": "+ 1 # last"}),
            "updated",
        )
    }),
];

/// The file is outside the local workspace, so a step that stayed local would fail.
fn define_sandbox(stage: &Stage, kilobytes: usize) -> Result<()> {
    stage.put_home(
        "far/far.py",
        format!("{}def {NEEDLE}():\n    return 0  # last\n", inputs::source(5, kilobytes * 1000)),
    );
    stage.settings(json!({"sandboxes": {"nearby": {"run": "sh", "workdir": stage.home().join("far")}}}));
    Ok(())
}

fn call(trial: &Trial, tool: &str, arguments: Value, expected: &str) -> Result<Sample> {
    trial.start(&FLAGS)?.last_step(Reply::call(tool, arguments), expected)
}
