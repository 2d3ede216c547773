//! `deepcode undo` and `deepcode redo`.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::background::running;
use super::console;
use super::envelope::Invocation;
use crate::agent::options::Options;
use crate::conversation::title_of;
use crate::live::{self, State};
use crate::protocol::{
    Connection, Doubt, Event, FilePreview, Opening, Preview, Restored, Selection, Step, UndoScope,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many prompts to go back
    #[arg(long, default_value = "1", value_name = "N")]
    steps: NonZeroUsize,
    /// Restore files and keep the messages
    #[arg(long, conflicts_with = "conversation_only")]
    code_only: bool,
    /// Drop the messages and keep the files
    #[arg(long)]
    conversation_only: bool,
    /// Only say what would happen
    #[arg(long)]
    dry_run: bool,
    /// Also restore the files that are in doubt; redo brings yours back
    #[arg(long)]
    force: bool,
    /// Leave the files that are in doubt as they are, and restore the others
    #[arg(long)]
    skip_doubtful: bool,
    #[command(flatten)]
    target: RedoArgs,
}

#[derive(Debug, clap::Args)]
pub struct RedoArgs {
    /// The start of a conversation's id [default: this project's latest]
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
}

pub async fn run(args: Args, invocation: &Invocation) -> Result<ExitCode> {
    with_engine(&args.target, invocation, async |engine, cwd| undo(engine, &args, cwd, invocation).await)
        .await
}

pub async fn redo(args: RedoArgs, invocation: &Invocation) -> Result<ExitCode> {
    with_engine(&args, invocation, async |engine, cwd| {
        let done = engine.redo().await?;
        invocation.print("redo", &outcome(&done), || {
            let restored = done.restored.iter().map(|path| row("redone", path, cwd, ""));
            ["Reversed the latest undo.\n".to_owned()]
                .into_iter()
                .chain(restored)
                .chain(left_rows(&done, cwd))
                .collect()
        })?;
        Ok(done.left.is_empty())
    })
    .await
}

async fn with_engine(
    target: &RedoArgs,
    invocation: &Invocation,
    work: impl AsyncFnOnce(&Connection, &Path) -> Result<bool>,
) -> Result<ExitCode> {
    let settings = invocation.settings_quietly()?;
    let cwd = settings.dirs.cwd.clone();
    if let Some(live) =
        running(&settings.dirs, target.thread.as_deref()).filter(|it| it.project == settings.dirs.project)
    {
        ensure!(
            live.state == State::Idle,
            "this conversation is open in another deepcode, and at work; stop its turn after `deepcode attach {0:.8}`, or end it with `deepcode stop {0:.8}`",
            live.thread_id
        );
        let engine = live::connect(&settings.dirs, &live.thread_id).await?;
        return work(&engine, &cwd).await.map(exit_code);
    }
    let options = Options {
        opening: Opening::Resume(target.thread.clone()),
        only_undo: true,
        no_mcp: true,
        ..Options::default()
    };
    let (engine, mut events) = Connection::start(settings, options).await?;
    let done = work(&engine, &cwd).await;
    engine.close().await;
    while let Ok(event) = events.try_recv() {
        if let Event::Notice { text, .. } = event {
            console::tell(&text);
        }
    }
    done.map(exit_code)
}

fn exit_code(is_done: bool) -> ExitCode {
    if is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Returns whether all was done that was asked for.
async fn undo(engine: &Connection, args: &Args, cwd: &Path, invocation: &Invocation) -> Result<bool> {
    let points = engine.undo_points().await?;
    let point = points.iter().rev().nth(args.steps.get() - 1).with_context(|| match points.len() {
        0 => "there is nothing to undo".to_owned(),
        count => format!("cannot go back {} prompts: the conversation has {count}", args.steps),
    })?;
    let (scope, what) = match (args.code_only, args.conversation_only) {
        (true, _) => (UndoScope::Code, "code"),
        (_, true) => (UndoScope::Conversation, "conversation"),
        _ => (UndoScope::Both, "code and conversation"),
    };
    let preview =
        if args.conversation_only { Preview::default() } else { engine.undo_preview(point.turn).await? };
    let overrules = |doubt: Doubt| args.force && !doubt.is_final();
    let (chosen, left): (Vec<_>, Vec<_>) =
        preview.files.iter().partition(|file| file.doubt.is_none_or(overrules));
    let is_refused = !left.is_empty() && !args.skip_doubtful;
    let paths = chosen.iter().map(|file| file.path.clone()).collect();
    let done = if args.dry_run || is_refused {
        let left = left.iter().filter_map(|file| Some((file.path.clone(), file.doubt?.reason()))).collect();
        Restored { restored: if args.dry_run { paths } else { Vec::new() }, left }
    } else {
        let selection = match (args.force, args.skip_doubtful) {
            (false, false) => Selection::Whole,
            (false, true) => Selection::Certain,
            (true, false) => Selection::All,
            (true, true) => Selection::Only(paths),
        };
        engine.undo(point.turn, scope, selection).await?
    };
    let irreversible: Vec<&str> = preview.irreversible.iter().map(|what| &**what).collect();
    let mut data = outcome(&done);
    (data["prompt"], data["scope"], data["stays"]) = (json!(point.prompt), json!(what), json!(irreversible));
    data["undone"] = (!args.dry_run && !is_refused).into();
    if args.dry_run {
        data["dry_run"] = true.into();
    }
    invocation.print("undo", &data, || {
        let prompt = title_of(&point.prompt);
        let mut text = match (args.dry_run, is_refused) {
            (true, _) => format!("Would take {what} back to before: {prompt}\n"),
            (_, true) => format!("Nothing was changed. These files are in the way of undoing: {prompt}\n"),
            _ => format!("Took {what} back to before: {prompt}\n"),
        };
        let restored: HashSet<_> = done.restored.iter().collect();
        text.extend(
            preview.files.iter().filter(|file| restored.contains(&file.path)).map(|file| describe(file, cwd)),
        );
        if is_refused {
            text.extend(left.iter().map(|file| describe_doubt(file, cwd)));
        } else {
            text.extend(left_rows(&done, cwd));
        }
        if !is_refused || args.dry_run {
            text.extend(irreversible.iter().map(|what| format!("  {:<8} {what}\n", "stays")));
            text.extend(preview.jobs.iter().map(|jobs| format!("  {:<8} {jobs}\n", "stops")));
        }
        if is_refused {
            let can_force = left.iter().any(|file| file.doubt.is_some_and(|doubt| !doubt.is_final()));
            let force = if can_force { "--force to restore them too, or " } else { "" };
            text += &format!("Add {force}--skip-doubtful to leave them and undo the rest.");
            text.extend(
                left.iter().find_map(|file| file.doubt?.advice()).map(|advice| format!("\n{advice}")),
            );
        }
        text
    })?;
    Ok(!is_refused && done.left.len() <= left.len())
}

fn describe_doubt(file: &FilePreview, cwd: &Path) -> String {
    let reason = file.doubt.map(Doubt::reason).unwrap_or_default();
    row("in doubt", &file.path, cwd, &format!("{reason} ({})", title_of(&file.cause)))
}

fn describe(file: &FilePreview, cwd: &Path) -> String {
    let lines =
        file.diff.as_ref().map(|diff| format!("+{} -{}", diff.added, diff.removed)).unwrap_or_default();
    match file.step {
        Step::Revert => row("revert", &file.path, cwd, &lines),
        Step::Merge => row("merge", &file.path, cwd, &format!("{lines}, keeping your edits")),
        Step::Restore => row("restore", &file.path, cwd, &format!("deleted by: {}", title_of(&file.cause))),
        Step::Remove => row("remove", &file.path, cwd, &format!("created by: {}", title_of(&file.cause))),
    }
}

fn left_rows<'a>(done: &'a Restored, cwd: &'a Path) -> impl Iterator<Item = String> + 'a {
    done.left.iter().map(move |(path, why)| row("left", path, cwd, why))
}

fn row(verb: &str, path: &Path, cwd: &Path, remark: &str) -> String {
    let name = path.strip_prefix(cwd).unwrap_or(path).display().to_string();
    format!("  {verb:<8} {name:<24}  {remark}").trim_end().to_owned() + "\n"
}

fn outcome(done: &Restored) -> Value {
    let text = |path: &PathBuf| path.to_string_lossy().into_owned();
    let left: Vec<_> =
        done.left.iter().map(|(path, why)| json!({ "path": text(path), "reason": &**why })).collect();
    json!({ "restored": done.restored.iter().map(text).collect::<Vec<_>>(), "left": left })
}
