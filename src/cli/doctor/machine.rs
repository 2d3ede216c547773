//! The checks of this machine: the installed program, shell, sandbox, clipboard, terminal and store.

use std::env::consts::{ARCH, OS};
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

use super::Check;
use crate::cli::update::{self, Source};
use crate::settings::{self, Dirs, Settings};
use crate::workspace::process::{self, Environment};
use crate::workspace::{clipboard, sandbox};

const SHELL_PATIENCE: Duration = Duration::from_secs(20);

pub async fn checks(settings: &Settings) -> Vec<Check> {
    let mut checks =
        vec![shell(settings).await, git(), sandbox(), clipboard(), terminal(), store(&settings.dirs)];
    match update::program() {
        Ok(program) => checks.extend([install(&program), path(&program), updates(settings)]),
        Err(error) => checks.push(Check::fail("install", error, "Install deepcode again.")),
    }
    checks
}

async fn shell(settings: &Settings) -> Check {
    let shell = process::shell_path().display();
    let remedy = "Install bash (on Windows, Git for Windows) and put it on PATH.";
    let command = process::shell_command(r#"printf %s "$BASH_VERSION""#, &Environment::new(settings));
    match process::capture(command, b"", SHELL_PATIENCE, 200).await {
        Err(error) => Check::fail("shell", format!("cannot start {shell}: {error}"), remedy),
        Ok(ran) if ran.exit != Some(0) => Check::fail(
            "shell",
            format!("{shell} did not run a command. {}", ran.stderr),
            "Check that it works, and any file that BASH_ENV names.",
        ),
        Ok(ran) if ran.stdout.is_empty() => {
            Check::warn("shell", format!("{shell} is not bash, which the model writes for"), remedy)
        }
        Ok(ran) => Check::pass("shell", format!("{shell}, version {}", ran.stdout)),
    }
}

fn git() -> Check {
    match which::which_global("git") {
        Ok(git) => Check::pass("git", git.display().to_string()),
        Err(_) => Check::warn("git", "not on PATH", "Install git."),
    }
}

fn sandbox() -> Check {
    match sandbox::means() {
        Some(means) => Check::pass("sandbox", means),
        None => Check::warn(
            "sandbox",
            "nothing can confine commands here, so the modes accept and auto ask about them",
            "`/docs sandbox` says what each system needs. On Windows, WSL 2 has one.",
        ),
    }
}

fn clipboard() -> Check {
    match clipboard::probe() {
        Ok(Some(means)) => Check::pass("clipboard", means),
        Ok(None) => {
            Check::skip("clipboard", "no display: copying goes through the terminal, pictures through @path")
        }
        Err((error, remedy)) => {
            Check::warn("clipboard", format!("{error:#}"), format!("To paste, {remedy}."))
        }
    }
}

fn terminal() -> Check {
    if ![std::io::stdin().is_terminal(), std::io::stdout().is_terminal()].contains(&true) {
        return Check::skip("terminal", "not started from one");
    }
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    if variable("TERM").is_some_and(|name| name == "dumb") {
        let remedy = "Use another terminal, or `deepcode -n PROMPT`.";
        return Check::warn("terminal", "TERM=dumb cannot show the interface", remedy);
    }
    let size = crossterm::terminal::size().ok().map(|(columns, rows)| format!("{columns}x{rows}"));
    let names = ["TERM", "TERM_PROGRAM"].into_iter().filter_map(variable);
    Check::pass("terminal", names.chain(size).collect::<Vec<_>>().join(", "))
}

fn store(dirs: &Dirs) -> Check {
    let write = || {
        dirs.create_store()?;
        let mut file = tempfile::tempfile_in(&dirs.store)?;
        file.write_all(&[0; 4096])?;
        file.sync_all()
    };
    let store = dirs.store.display();
    match write() {
        Ok(()) => Check::pass("store", store.to_string()),
        Err(error) => Check::fail(
            "store",
            format!("cannot write in {store}: {error}"),
            "Free some space or make it yours, or set DEEPCODE_HOME to another folder.",
        ),
    }
}

fn install(program: &Path) -> Check {
    let this = format!("{} ({OS} {ARCH}) at {}", env!("CARGO_PKG_VERSION"), program.display());
    match Source::of(program) {
        Ok(Some(source)) => Check::pass("install", format!("{this}\n{source}")),
        Ok(None) => Check::pass("install", this),
        Err(error) => Check::warn("install", format!("{this}\n{error:#}"), "Install deepcode again."),
    }
}

/// Deep Code and an unrelated program install a command of the same name. Neither is ever run here.
fn path(program: &Path) -> Check {
    let folder = program.parent().unwrap_or(program).display();
    let Ok(first) = which::which_global("deepcode") else {
        return Check::warn("PATH", "no deepcode is on it", format!("Add {folder} to PATH."));
    };
    // Some installers copy the program where others link it.
    let size = |path: &Path| path.metadata().map(|about| about.len()).ok();
    let is_copy =
        || size(&first) == size(program) && std::fs::read(&first).ok() == std::fs::read(program).ok();
    if settings::real(&first).is_ok_and(|first| first == program) || is_copy() {
        return Check::pass("PATH", first.display().to_string());
    }
    Check::warn(
        "PATH",
        format!("`deepcode` starts another program, {}", first.display()),
        format!("Uninstall that one, or put {folder} before it on PATH."),
    )
}

fn updates(settings: &Settings) -> Check {
    if !settings.auto_update {
        return Check::pass("updates", "when you run `deepcode update`");
    }
    let remedy = "Run `deepcode update`.";
    match (update::updates_itself(), update::last_failure(&settings.dirs)) {
        (Err(why), _) => Check::warn("updates", format!("autoUpdate is on, but {why}"), remedy),
        (_, Some(log)) => {
            Check::warn("updates", format!("the last one failed; see {}", log.display()), remedy)
        }
        _ => Check::pass("updates", "automatic, at most once a day"),
    }
}
