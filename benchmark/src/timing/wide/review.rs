//! Finding a conversation by what was said in it, and reviewing changes.

use std::fs;

use anyhow::{Context, Result};
use deepcode_benchmark::{Reply, Stage};

use super::case::{Case, Input, SUBCOMMAND, TERMINAL, Trial, case};
use crate::timing::inputs;
use crate::timing::millis;
use crate::timing::session::{PROMPT, Session};
use crate::timing::usage::{Sample, subcommand};

const ID: &str = "5a1d0000-0000-4000-8000-000000000000";
const TURNS: usize = 8;
const ANSWER_BYTES: usize = 1_200;
/// Said in one conversation, at its end, so that all of every one is read.
const NEEDLE: &str = "Quokka";
const AFTER_NEEDLE: &str = "sighted";

static SPOKEN: Input = Input { unit: "conversations", sizes: &[500, 5000], prepare: store };
pub static CHANGED: Input = Input { unit: "changed files", sizes: &[50, 500], prepare: change };

pub static CASES: &[Case] = &[
    case("threads-search", SUBCOMMAND, &SPOKEN, |trial| search(trial.stage)).within(5000, Some(300.0), None),
    case("threads-search", TERMINAL, &SPOKEN, |trial| {
        let session = Session::in_terminal(trial.stage, trial.stage.command(["-r"]))?;
        session.terminal()?.see(PROMPT)?;
        Ok(session.sample(session.terminal()?.time("quokka", AFTER_NEEDLE)?))
    })
    .within(5000, Some(300.0), None),
    case("review-ref", TERMINAL, &CHANGED, review),
];

/// Copies one real conversation under other ids. The first search makes what a turn's end would have.
fn store(stage: &Stage, count: usize) -> Result<()> {
    for turn in 0..TURNS {
        stage.script([Reply::text(format!("{} LAST{turn}", inputs::prose(turn, ANSWER_BYTES)))]);
        stage.run([if turn == 0 { "--session-id" } else { "-r" }, ID, "-n", PROMPT]).success();
    }
    let mut projects = fs::read_dir(stage.home().join(".deepcode/store/conversations"))?;
    let store = projects.next().context("no conversation was stored")??.path();
    let log = fs::read_to_string(store.join(ID).join("log.jsonl"))?;
    for number in 1..count.max(2) {
        let id = format!("{number:08x}{}", &ID[8..]);
        let ending = if number == 1 { format!("{NEEDLE} {AFTER_NEEDLE}") } else { String::new() };
        let log = log.replace(ID, &id).replace(&format!("LAST{}", TURNS - 1), &ending);
        stage.put(store.join(id).join("log.jsonl"), log);
    }
    search(stage).map(drop)
}

fn search(stage: &Stage) -> Result<Sample> {
    subcommand(stage, &["threads", "list", "--search", "quokka"], AFTER_NEEDLE)
}

fn change(stage: &Stage, files: usize) -> Result<()> {
    let write = |ending: &str| {
        for number in 0..files {
            stage.put(format!("part{number}.py"), inputs::source(number, 10_000) + ending);
        }
    };
    write("");
    stage.git_commit();
    write("changed = True\n");
    Ok(())
}

fn review(trial: &Trial) -> Result<Sample> {
    let session = trial.open(&[])?;
    let entered = session.terminal()?.send("/diff HEAD")?;
    Ok(session.sample(millis(session.terminal()?.see("Tab scope")? - entered)))
}
