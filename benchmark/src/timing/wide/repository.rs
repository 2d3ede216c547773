//! What grows with the repository: launch, search, snapshots and `@`. Then undo, which grows with the change.

use std::fs;

use anyhow::{Result, ensure};
use deepcode_benchmark::{Reply, Stage};
use serde_json::json;

use super::case::{CONVERSING, Case, HEADLESS, Input, SUBCOMMAND, TERMINAL, Trial, case, nothing};
use crate::table::median;
use crate::timing::inputs::{self, NEEDLE};
use crate::timing::millis;
use crate::timing::session::Session;
use crate::timing::usage::{Sample, subcommand};

pub static REPOSITORY: Input = Input { unit: "files", sizes: &[10_000, 100_000], prepare: generate };
pub static CHANGED: Input = Input { unit: "changed files", sizes: &[100, 1000], prepare: generate };
static NEW_FILES: Input = Input { unit: "new files", sizes: &[10_000, 100_000], prepare: nothing };
static DEPTH: Input = Input { unit: "levels", sizes: &[200, 2_000], prepare: nothing };
static SEEN: Input = Input {
    unit: "files read",
    sizes: &[20, 200],
    prepare: |stage, files| {
        (0..files).for_each(|n| drop(stage.put(format!("{n}.txt"), "seen\n")));
        Ok(())
    },
};

const MANY_FILES: &str = "for n in range(N): os.makedirs(f'made/{n // 200}', exist_ok=True); open(f'made/{n // 200}/{n}', 'w').write(str(n))";
const DEEP_TREE: &str =
    "for name in ['made'] + ['d'] * N: os.mkdir(name); os.chdir(name); open('f', 'w').write(name)";

pub static CASES: &[Case] = &[
    case("repo-launch", CONVERSING, &REPOSITORY, |trial| trial.launch(&[])),
    case("repo-grep", CONVERSING, &REPOSITORY, |trial| {
        trial.call("grep", json!({"pattern": NEEDLE}), "quarterly_rebates.py")
    }),
    case("repo-grep-common", HEADLESS, &REPOSITORY, |trial| {
        trial.call("grep", json!({"pattern": r"return \w+"}), "return")
    }),
    case("repo-glob", HEADLESS, &REPOSITORY, |trial| {
        trial.call("glob", json!({"pattern": "**/*.py"}), ".py")
    }),
    case("repo-completion", TERMINAL, &REPOSITORY, |trial| {
        let session = trial.open(&[])?;
        Ok(session.sample(session.terminal()?.time("@zetaqrtrlyreb", "zeta/quarterly_rebates.py")?))
    }),
    case("repo-first-write", HEADLESS, &REPOSITORY, |trial| {
        forget_snapshot(trial)?;
        trial.start(&["--mode", observed_mode()])?.last_step(writing_command(trial), "written")
    })
    .within(100_000, Some(100.0), None),
    case("repo-first-snapshot", HEADLESS, &REPOSITORY, |trial| {
        forget_snapshot(trial)?;
        trial.start(&["-y"])?.last_step(compared_command(trial)?, "written")
    }),
    case("repo-saved-snapshot", HEADLESS, &REPOSITORY, |trial| {
        if trial.counter.get() == 0 {
            trial.start(&["-y"])?.last_step(compared_command(trial)?, "written")?;
        }
        trial.start(&["-y"])?.last_step(compared_command(trial)?, "written")
    }),
    // The whole step is counted, of which undo's work is a part.
    case("repo-writing-command", HEADLESS, &REPOSITORY, |trial| later_commands(trial, &["-y"])).within(
        100_000,
        Some(100.0),
        None,
    ),
    case("repo-deny-rules", CONVERSING, &REPOSITORY, |trial| {
        let deny = ["Read(**/*.csv)", "Read(secrets/**)", "Read(**/.env.*)", "Edit(**/*.lock)"];
        trial.stage.settings(json!({"permissions": {"deny": deny}}));
        let sample = later_commands(trial, &["--mode", "accept"]);
        trial.stage.settings(json!({"permissions": null}));
        sample
    }),
    case("repo-undo", SUBCOMMAND, &REPOSITORY, |trial| {
        trial.start(&["--mode", observed_mode()])?.last_step(writing_command(trial), "written")?;
        subcommand(trial.stage, &["undo"], "stamp.txt")
    }),
    case("undo-record", CONVERSING, &CHANGED, |trial| {
        change_all(trial).and_then(|(session, ms)| session.conclude(ms))
    }),
    case("undo-preview", SUBCOMMAND, &CHANGED, |trial| {
        change_all(trial)?.0.finish()?;
        subcommand(trial.stage, &["undo", "--dry-run"], ".py")
    }),
    case("undo-preview", TERMINAL, &CHANGED, |trial| show_after_change(trial, "/undo", "[x] revert")),
    case("undo-diff", TERMINAL, &CHANGED, |trial| show_after_change(trial, "/diff", "+ #")),
    case("undo-restore", SUBCOMMAND, &CHANGED, |trial| {
        let before = trial.stage.get("zeta/quarterly_rebates.py");
        change_all(trial)?.0.finish()?;
        let sample = subcommand(trial.stage, &["undo"], ".py")?;
        ensure!(trial.stage.get("zeta/quarterly_rebates.py") == before, "a file was not restored");
        Ok(sample)
    }),
    case("undo-new-files", HEADLESS, &NEW_FILES, |trial| Ok(make_and_undo(trial, MANY_FILES)?.0)),
    case("undo-new-files", SUBCOMMAND, &NEW_FILES, |trial| Ok(make_and_undo(trial, MANY_FILES)?.1)),
    case("undo-deep-tree", HEADLESS, &DEPTH, |trial| Ok(make_and_undo(trial, DEEP_TREE)?.0)),
    case("undo-deep-tree", SUBCOMMAND, &DEPTH, |trial| Ok(make_and_undo(trial, DEEP_TREE)?.1)),
    case("notes-seen-files", CONVERSING, &SEEN, |trial| {
        let mut session = trial.start(&["-y"])?;
        let read = |n| Reply::call("read", json!({"file_path": format!("{n}.txt")}));
        let times = (0..trial.size).map(|n| session.step(read(n), "seen")).collect::<Result<Vec<_>>>()?;
        session.conclude(median(times.into_iter().rev().take(10)))
    }),
];

/// The median of five writing commands that follow a first.
fn later_commands(trial: &Trial, flags: &[&str]) -> Result<Sample> {
    let mut session = trial.start(flags)?;
    let times =
        (0..6).map(|_| session.step(writing_command(trial), "written")).collect::<Result<Vec<_>>>()?;
    session.conclude(median(times.into_iter().skip(1)))
}

/// The step that runs a line of Python which makes the folder `made`, and then its undo.
fn make_and_undo(trial: &Trial, line: &str) -> Result<(Sample, Sample)> {
    trial.stage.put("make.py", format!("import os\nN = {}\n{line}\nprint('made')\n", trial.size));
    let make = Reply::call("bash", json!({"command": "python3 make.py"}));
    let made = trial.start(&["--mode", observed_mode()])?.last_step(make, "made")?;
    let undone = subcommand(trial.stage, &["undo"], "made")?;
    ensure!(!trial.stage.path("made").exists(), "the new folder is still there");
    Ok((made, undone))
}

fn generate(stage: &Stage, files: usize) -> Result<()> {
    inputs::generate_repository(stage, files);
    Ok(())
}

/// An ordinary user's commands are observed only in the sandbox.
pub fn observed_mode() -> &'static str {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    if status.contains("\nUid:\t0\t") { "yolo" } else { "accept" }
}

fn forget_snapshot(trial: &Trial) -> Result<()> {
    let store = trial.stage.home().join(".deepcode/store/undo");
    if store.exists() {
        fs::remove_dir_all(store)?;
    }
    Ok(())
}

/// It writes through a hard link, which has undo compare the whole project even where it observes.
fn compared_command(trial: &Trial) -> Result<Reply> {
    let link = trial.stage.home().join("stamp.txt");
    if !link.exists() {
        fs::hard_link(trial.stage.put("zeta/linked.txt", ""), link)?;
    }
    trial.stage.put("linked.sh", "echo $1 > zeta/linked.txt && echo written\n");
    Ok(Reply::call("bash", json!({"command": format!("sh linked.sh {}", trial.fresh())})))
}

/// It names no file, so undo has to find out what it changed.
fn writing_command(trial: &Trial) -> Reply {
    trial.stage.put("stamp.sh", "echo $1 > zeta/stamp.txt && echo written\n");
    Reply::call("bash", json!({"command": format!("sh stamp.sh {}", trial.fresh())}))
}

/// It adds a line to every file.
pub fn changing_all(trial: &Trial) -> Reply {
    let command =
        format!("for f in $(git ls-files); do echo '# {}' >> $f; done; echo changed", trial.fresh());
    Reply::call("bash", json!({"command": command}))
}

fn change_all<'a>(trial: &Trial<'a>) -> Result<(Session<'a>, f64)> {
    let mut session = trial.start(&["--mode", observed_mode()])?;
    let ms = session.step(changing_all(trial), "changed")?;
    Ok((session, ms))
}

fn show_after_change(trial: &Trial, command: &str, shown: &str) -> Result<Sample> {
    let mut session = change_all(trial)?.0;
    session.finish()?;
    let terminal = session.terminal()?;
    terminal.see("  done ")?;
    let entered = terminal.send(command)?;
    Ok(session.sample(millis(terminal.see(shown)? - entered)))
}
