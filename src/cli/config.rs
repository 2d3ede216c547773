//! `deepcode config`.

use std::process::ExitCode;

use super::envelope::Invocation;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub async fn run(_: Args, _: &Invocation) -> anyhow::Result<ExitCode> {
    anyhow::bail!("not built yet")
}
