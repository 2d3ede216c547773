//! Starts the terminal interface.

use std::process::ExitCode;

use super::flags::Flags;
use crate::agent::{Options, Prompt};

pub async fn run(_: Flags, _: Options, _: Option<Prompt>) -> anyhow::Result<ExitCode> {
    anyhow::bail!("give a prompt with -n")
}
