//! Private copies: making them, and applying their work.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use deepcode_benchmark::Reply;
use serde_json::json;

use super::case::{CONVERSING, Case, HEADLESS, SUBCOMMAND, Trial, case};
use super::repository::{CHANGED, REPOSITORY, changing_all};
use crate::timing::usage::{Sample, subcommand};
use crate::timing::{PATIENCE, millis};

const ATTEMPTS: usize = 5;
/// The last to be applied.
const ONE_OF_THEM: &str = "zeta/quarterly_rebates.py";
const MOST_DISK_BYTES: u64 = 10_000_000;

pub static CASES: &[Case] = &[
    case("attempts-start", CONVERSING, &REPOSITORY, start).within(100_000, Some(200.0), None),
    case("worktree-launch", HEADLESS, &REPOSITORY, |trial| trial.launch(&["--worktree"])),
    case("attempts-apply", CONVERSING, &CHANGED, |trial| {
        let mut session = trial.start(&["--mode", "accept", "--attempts", "2"])?;
        let _loser = session.take_turn()?;
        session.step(changing_all(trial), "changed")?;
        let (before, sample) = (trial.stage.get(ONE_OF_THEM), session.sample(0.0));
        let answered = Instant::now();
        session.finish()?;
        while trial.stage.get(ONE_OF_THEM) == before {
            ensure!(answered.elapsed() < PATIENCE, "the winner was not applied");
        }
        Ok(Sample { ms: millis(answered.elapsed()), ..sample })
    }),
    case("worktree-apply", SUBCOMMAND, &CHANGED, |trial| {
        trial.start(&["-y", "--worktree", "timed"])?.last_step(changing_all(trial), "changed")?;
        let before = trial.stage.get(ONE_OF_THEM);
        let sample = subcommand(trial.stage, &["-n", "/worktree apply timed"], "")?;
        ensure!(trial.stage.get(ONE_OF_THEM) != before, "the work was not applied");
        Ok(sample)
    }),
];

/// From the launch to the last of the first requests. It fails if they differ, or the copies take much disk.
fn start(trial: &Trial) -> Result<Sample> {
    let mut session = trial.start(&["--mode", "accept", "--attempts", &ATTEMPTS.to_string()])?;
    let mut turns = (0..ATTEMPTS).map(|_| session.take_turn()).collect::<Result<Vec<_>>>()?;
    ensure!(turns.iter().all(|it| it.request.json == turns[0].request.json), "the first requests differ");
    let bytes = disk_use(&trial.stage.home().join(".deepcode/store/copies"));
    ensure!(bytes < MOST_DISK_BYTES, "the copies take {bytes} bytes");
    let sample =
        session.sample(turns.iter().map(|it| session.since_launch(it.request.arrived)).fold(0.0, f64::max));
    // One wins, and the others are stopped while they wait.
    let write = json!({"file_path": format!("attempt-{}.txt", trial.fresh()), "content": "won"});
    turns.pop().into_iter().for_each(|turn| turn.answer(Reply::call("write", write.clone())));
    session.finish().map(|()| sample)
}

/// In whole blocks.
fn disk_use(folder: &Path) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => 4096 + disk_use(&entry.path()),
        found => found.map_or(0, |found| found.len().next_multiple_of(4096)),
    };
    folder.read_dir().into_iter().flatten().flatten().map(size).sum()
}
