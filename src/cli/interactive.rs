//! Starts the terminal interface.

use std::process::ExitCode;

use super::flags::Flags;
use super::{launch, update};
use crate::agent::{Options, Prompt};
use crate::tui::{self, Launch};

pub async fn run(flags: Flags, options: Options, prompt: Option<Prompt>) -> anyhow::Result<ExitCode> {
    let code = tui::run(Launch {
        options,
        prompt,
        pick_thread: flags.resume == Some(None),
        startup_command: flags.startup_cmd.clone(),
        trace: None,
        observe: None,
        load: Box::new(move || launch::settings(&flags)),
    })
    .await?;
    if let Err(error) = update::start_if_due() {
        tracing::debug!("no automatic update: {error:#}");
    }
    Ok(code)
}
