//! Starts the terminal interface.

use std::process::ExitCode;

use super::flags::Flags;
use super::launch;
use crate::agent::{Options, Prompt};
use crate::tui::{self, Launch};

pub async fn run(flags: Flags, options: Options, prompt: Option<Prompt>) -> anyhow::Result<ExitCode> {
    tui::run(Launch {
        options,
        prompt,
        pick_thread: flags.resume == Some(None),
        startup_command: flags.startup_cmd.clone(),
        trace: None,
        observe: None,
        load: Box::new(move || launch::settings(&flags)),
    })
    .await
}
