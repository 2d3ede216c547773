//! What is made from the command definitions: shell completions and man pages.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap_complete::Shell;

use super::definition;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Which shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(Debug, clap::Args)]
pub struct ManArgs {
    /// Write a page for each subcommand too, into this folder
    folder: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut definition(), "deepcode", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn man(args: ManArgs) -> Result<ExitCode> {
    match args.folder {
        None => clap_mangen::Man::new(definition()).render(&mut std::io::stdout().lock())?,
        Some(folder) => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(definition(), &folder))
            .with_context(|| format!("cannot write the pages into {}", folder.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}
