//! Measures deepcode: beside its peers, feature by feature, and on real tasks.

#[cfg(unix)]
mod process;
#[cfg(unix)]
mod table;
#[cfg(unix)]
mod tasks;
#[cfg(target_os = "linux")]
mod timing;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use deepcode_benchmark::{Reply, Service};

const SCRIPT_FORMAT: &str = r#"A script: [{"calls": [["bash", {"command": "ls"}]]}, {"reasoning": "Hm.", "text": "Done.", "pace": 20}]
A reply may also have: raw, cutOff, usage, delay, status, headers, fault (["reset" | "stall" | "end", EVENTS])."#;

/// Measures deepcode. Exits with 1 if anything failed, missed its target or grew faster than its input.
#[derive(Parser)]
enum Cli {
    /// Play a list of replies, and print the URL to use as BASE_URL
    #[command(after_help = SCRIPT_FORMAT)]
    Serve { script: PathBuf },
    /// Run deepcode and the installed peers through the same scripted work
    #[cfg(target_os = "linux")]
    Race(timing::race::Options),
    /// Time each feature through each interface, at a usual size and at ten times that
    #[cfg(target_os = "linux")]
    Wide(timing::wide::Options),
    /// The live task suite
    #[cfg(unix)]
    #[command(subcommand)]
    Tasks(tasks::Action),
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    Helper(timing::Helper),
}

fn main() -> ExitCode {
    let passed = match Cli::parse() {
        Cli::Serve { script } => serve(&script),
        #[cfg(target_os = "linux")]
        Cli::Race(options) => timing::race::run(&options),
        #[cfg(target_os = "linux")]
        Cli::Wide(options) => timing::wide::run(&options),
        #[cfg(unix)]
        Cli::Tasks(action) => action.run(),
        #[cfg(target_os = "linux")]
        Cli::Helper(helper) => helper.run(),
    };
    if let Err(error) = &passed {
        eprintln!("error: {error:#}");
    }
    if passed.unwrap_or(false) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn serve(script: &Path) -> Result<bool> {
    let read = || anyhow::Ok(serde_json::from_slice::<Vec<Reply>>(&std::fs::read(script)?)?);
    let service = Service::start();
    service.script(read().with_context(|| script.display().to_string())?);
    println!("{}", service.url());
    loop {
        std::thread::park();
    }
}
