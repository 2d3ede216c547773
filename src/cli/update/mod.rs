//! `deepcode update`: has the installer of this copy install it again, from the same source.

mod source;

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

pub use self::source::Source;
use super::console;
use super::envelope::Invocation;
use crate::settings::{self, Dirs, Settings, Trust, without_login};
use crate::workspace::process::{self, Environment};

const BETWEEN_UPDATES: Duration = Duration::from_secs(24 * 60 * 60);
/// Ends the log of an automatic update that went wrong.
const FAILED: &str = "The update failed.";

#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// Only print what would run
    #[arg(long)]
    dry_run: bool,
    /// How an automatic update is started: all output goes to its log.
    #[arg(long, hide = true)]
    unattended: bool,
}

pub async fn run(args: Args, invocation: &Invocation) -> Result<ExitCode> {
    let settings = own_settings()?;
    let source = Source::of(&program()?)?;
    let words = Source::command(source.as_ref())?;
    let line = shown(&words);
    let data = json!({ "version": env!("CARGO_PKG_VERSION"), "run": line, "dry_run": args.dry_run });
    if args.dry_run {
        invocation.print("update", &data, || line.clone())?;
    } else if args.unattended {
        let mut log = File::create(log_file(&settings.dirs))?;
        writeln!(log, "{line}")?;
        let (out, err) = (log.try_clone()?.into(), log.try_clone()?.into());
        if let Err(error) = install(&words, &settings, out, err).await {
            writeln!(log, "{error:#}\n{FAILED}")?;
        }
    } else {
        ensure!(
            !process::LOCKS_RUNNING_PROGRAMS,
            "this system cannot replace a program that is running. Leave deepcode, then run: {line}"
        );
        console::tell(&line);
        install(&words, &settings, std::io::stderr().into(), Stdio::inherit()).await?;
        let source = source.map(|source| source.to_string()).unwrap_or_default();
        invocation
            .print("update", &data, || format!("Up to date, as {source}. Start deepcode again to use it."))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// `--auto-update`.
pub fn toggle(invocation: &Invocation) -> Result<ExitCode> {
    let before = own_settings()?;
    let on = !before.auto_update;
    settings::save(&before.dirs, &["autoUpdate"], Some(on.into()))?;
    ensure!(
        own_settings()?.auto_update == on,
        "it was saved, but DEEPCODE_AUTO_UPDATE overrides it; unset that"
    );
    invocation.print("auto-update", &on, || match (on, updates_itself()) {
        (false, _) => "Automatic updates are off.".to_owned(),
        (true, Ok(())) => "Automatic updates are on.".to_owned(),
        (true, Err(why)) => format!("Automatic updates are on, but {why}."),
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Called when the interface has closed, so that the build never competes with a conversation.
pub fn start_if_due() -> Result<()> {
    let settings = own_settings()?;
    let log = log_file(&settings.dirs);
    let age = || log.metadata().ok()?.modified().ok()?.elapsed().ok();
    if !settings.auto_update || age().is_some_and(|age| age < BETWEEN_UPDATES) || updates_itself().is_err() {
        return Ok(());
    }
    settings.dirs.create_store()?;
    File::create(&log)?;
    let mut update = process::command(program()?, &Environment::new(&settings));
    update.args(["update", "--unattended"]).env("GIT_TERMINAL_PROMPT", "0");
    process::spawn_detached(update)?;
    console::tell("Looking for an update in the background.");
    Ok(())
}

/// A folder's content may be anyone's work in progress, the model's too, so it is never built unasked.
pub fn updates_itself() -> Result<()> {
    ensure!(!process::LOCKS_RUNNING_PROGRAMS, "this system cannot replace a program that is running");
    let source = Source::of(&program()?)?;
    ensure!(
        source.is_some_and(|source| source.is_repository()),
        "only a copy that follows a git repository updates itself"
    );
    Ok(())
}

/// The log of the last automatic update, if that failed.
pub fn last_failure(dirs: &Dirs) -> Option<PathBuf> {
    let log = log_file(dirs);
    settings::read_text(&log).ok()?.trim_end().ends_with(FAILED).then_some(log)
}

/// This program's file, with links resolved.
pub fn program() -> Result<PathBuf> {
    std::env::current_exe().and_then(|path| settings::real(&path)).context("cannot find this program's file")
}

async fn install(words: &[OsString], settings: &Settings, out: Stdio, err: Stdio) -> Result<()> {
    let (installer, arguments) = words.split_first().context("there is no command")?;
    let mut command = process::command(installer, &Environment::new(settings));
    // Installers take sources and programs from files in their working directory, such as `.cargo/config.toml`.
    command.args(arguments).current_dir(&settings.dirs.home).stdout(out).stderr(err);
    // In a folder that has built an earlier commit, cargo would install that build again and report success.
    let fresh = tempfile::tempdir().context("cannot make a folder to build in")?;
    command.env("CARGO_TARGET_DIR", fresh.path()).env("CARGO_BUILD_BUILD_DIR", fresh.path());
    let name = installer.display();
    let status = command.status().await.with_context(|| format!("cannot start {name}; is it on PATH?"))?;
    ensure!(status.success(), "{name} failed; mend what it says above, and try again");
    Ok(())
}

/// The user's alone: no project has a say in an update.
fn own_settings() -> Result<Settings> {
    let dirs = Dirs::find(None)?;
    Settings::load(
        Dirs { project: dirs.config.clone(), cwd: dirs.config.clone(), ..dirs },
        None,
        Trust::default(),
    )
}

fn log_file(dirs: &Dirs) -> PathBuf {
    dirs.store.join("update.log")
}

fn shown(words: &[OsString]) -> String {
    let quoted = |word: &OsString| {
        let word = without_login(&word.to_string_lossy());
        if word.contains(char::is_whitespace) { format!("\"{word}\"") } else { word }
    };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}
