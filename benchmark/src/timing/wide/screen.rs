//! Long things to take in and to show: pastes, piped input, answers, tables and diffs.

use std::fs::File;

use anyhow::{Result, ensure};
use deepcode_benchmark::Reply;
use serde_json::json;

use super::case::{ATTENDED, Case, HEADLESS, Input, TERMINAL, Trial, case, nothing};
use crate::timing::session::{PROMPT, Session, THE_END};
use crate::timing::usage::Sample;
use crate::timing::{inputs, millis};

static LINES: Input = Input { unit: "lines", sizes: &[500, 5000], prepare: nothing };

pub static CASES: &[Case] = &[
    case("show-paste", TERMINAL, &LINES, |trial| {
        let (session, paste) =
            (trial.open(&[])?, format!("\x1b[200~{}\x1b[201~{THE_END}", code(trial).replace('\n', "\r")));
        Ok(session.sample(session.terminal()?.time(&paste, THE_END)?))
    }),
    case("show-unmarked-paste", TERMINAL, &LINES, |trial| {
        let (session, line) = (trial.open(&[])?, code(trial).replace('\n', " "));
        Ok(session.sample(session.terminal()?.time(&line, " characters: ")?))
    }),
    case("show-piped", HEADLESS, &LINES, |trial| {
        let mut command = trial.stage.command(["-n", PROMPT]);
        command.stdin(File::open(trial.stage.put("input.py", code(trial)))?);
        let mut session = Session::headless(trial.stage, command)?;
        let ms = session.launch()?;
        ensure!(session.request()?.prompt.contains(code(trial).trim()), "the input was not sent");
        session.conclude(ms)
    }),
    case("show-answer", HEADLESS, &LINES, |trial| {
        // A call follows, or the run would end before its memory was read.
        let reply = Reply::call("glob", json!({"pattern": "*.none"})).saying(inputs::markdown(trial.size));
        trial.start(&[])?.last_step(reply, "")
    }),
    case("show-answer", ATTENDED, &LINES, |trial| show(trial, inputs::markdown(trial.size))),
    case("show-code", TERMINAL, &LINES, |trial| show(trial, format!("```python\n{}```\n", code(trial)))),
    case("show-paragraph", TERMINAL, &LINES, |trial| show(trial, inputs::prose(1, trial.size * 50))),
    case("show-table", TERMINAL, &LINES, |trial| {
        let rows =
            (0..trial.size).map(|row| format!("| {row} | `订单{row}` | {} |\n", inputs::prose(row, 1)));
        show(trial, format!("| Number | Order | Note |\n|--:|---|---|\n{}", rows.collect::<String>()))
    }),
    case("show-diff", TERMINAL, &LINES, |trial| {
        trial.stage.put("totals.py", code(trial));
        let edit = json!({"file_path": "totals.py", "old_string": "item", "new_string": "entry", "replace_all": true});
        let mut session = trial.start(&["--mode", "ask"])?;
        let index = session.reply(Reply::call("edit", edit))?;
        let shown = session.terminal()?.see("1 Apply")?;
        Ok(session.sample(millis(shown - session.answered(index)?)))
    }),
];

fn code(trial: &Trial) -> String {
    inputs::lines_of_source(trial.size)
}

/// From the sending of a whole answer until the user has its last word.
fn show(trial: &Trial, answer: String) -> Result<Sample> {
    let mut session = trial.start(&[])?;
    let ms = session.finish_with(Reply::text(format!("{answer}\n{THE_END}")))?;
    Ok(session.sample(ms))
}
