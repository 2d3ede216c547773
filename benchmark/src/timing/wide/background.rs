//! Conversations in the background: starting, listing and attaching, and what they use at rest.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use deepcode_benchmark::{Reply, Stage};
use serde_json::Value;

use super::case::{Case, Input, SUBCOMMAND, TERMINAL, Trial, case, nothing};
use super::history::{ID, LONG};
use crate::timing::session::{PROMPT, Session, THE_END};
use crate::timing::usage::{self, Sample, subcommand};
use crate::timing::{PATIENCE, millis};

const REST: Duration = Duration::from_secs(2);

static ONE: Input = Input { unit: "conversation", sizes: &[1], prepare: nothing };
static SEVERAL: Input = Input { unit: "conversations", sizes: &[2, 20], prepare: nothing };

pub static CASES: &[Case] = &[
    case("background-start", SUBCOMMAND, &ONE, |trial| {
        let _running = Running::start(trial.stage, 0, &[])?;
        subcommand(trial.stage, &["--bg", PROMPT], "-")
    }),
    case("background-detach", TERMINAL, &ONE, |trial| {
        let _running = Running::start(trial.stage, 0, &[])?;
        let session = trial.open(&[])?;
        let entered = session.terminal()?.send("/detach")?;
        Ok(session.sample(millis(session.terminal()?.see("deepcode attach")? - entered)))
    }),
    case("background-attach", TERMINAL, &LONG, |trial| {
        let _running = Running::start(trial.stage, 1, &["-r", ID])?;
        let session = Session::in_terminal(trial.stage, trial.stage.command(["attach", ID]))?;
        Ok(session.sample(session.since_launch(session.terminal()?.see(THE_END)?)))
    })
    .within(500_000, Some(100.0), None),
    case("background-ps", SUBCOMMAND, &SEVERAL, |trial| {
        let _running = Running::start(trial.stage, trial.size, &[PROMPT])?;
        subcommand(trial.stage, &["ps"], PROMPT)
    }),
    case("background-idle", SUBCOMMAND, &SEVERAL, at_rest).within(20, Some(1.0), Some(15.0)),
];

/// For each conversation: its processor time while at rest, and its memory with shared pages counted once.
fn at_rest(trial: &Trial) -> Result<Sample> {
    let running = Running::start(trial.stage, trial.size, &[PROMPT])?;
    let pids: Vec<u32> =
        running.list()?.iter().filter_map(|live| live["pid"].as_u64()?.try_into().ok()).collect();
    ensure!(pids.len() == trial.size, "{} are running", pids.len());
    let each = |figure: fn(u32) -> f64| pids.iter().copied().map(figure).sum::<f64>() / pids.len() as f64;
    // The last turn's records are still being written.
    std::thread::sleep(REST / 4);
    let before = each(usage::live_cpu_ms);
    std::thread::sleep(REST);
    // A thread that ends meanwhile takes its time with it.
    Ok(Sample { ms: (each(usage::live_cpu_ms) - before).max(0.0), mb: each(usage::proportional_megabytes) })
}

/// Stops all of the stage's conversations when dropped.
pub struct Running<'a>(&'a Stage);

impl<'a> Running<'a> {
    /// Returns once all are idle.
    pub fn start(stage: &'a Stage, count: usize, arguments: &[&str]) -> Result<Self> {
        let (running, began) = (Self(stage), Instant::now());
        stage.service().respond(|_| Reply::text(THE_END));
        for _ in 0..count {
            let run = stage.run([&["--bg"], arguments].concat());
            ensure!(run.code == 0, "it did not start: {}", run.err);
        }
        while running.list()?.iter().any(|live| live["state"] != "idle") {
            ensure!(began.elapsed() < PATIENCE, "they never came to rest");
        }
        Ok(running)
    }

    fn list(&self) -> Result<Vec<Value>> {
        let printed: Value = serde_json::from_str(&self.0.run(["ps", "--json"]).out)?;
        printed["data"].as_array().cloned().context("ps gave no list")
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let running = self.list().unwrap_or_default();
        self.0.run(["stop"].into_iter().chain(running.iter().filter_map(|live| live["thread_id"].as_str())));
    }
}
