//! Starts the terminal interface.

use std::process::ExitCode;

use parking_lot::Mutex;

use super::flags::Flags;
use super::{console, launch, update};
use crate::agent::{Options, Prompt};
use crate::tui::{self, Launch};

pub async fn run(flags: Flags, options: Options, prompt: Option<Prompt>) -> anyhow::Result<ExitCode> {
    let settings = launch::settings(&flags)?;
    let tracing = launch::start_tracing(&flags, &settings);
    let loaded = Mutex::new(Some(settings));
    let code = tui::run(Launch {
        options,
        prompt,
        pick_thread: flags.resume == Some(None),
        startup_command: flags.startup_cmd.clone(),
        trace: tracing.describe(),
        observe: tracing.observer(),
        load: Box::new(move || loaded.lock().take().map_or_else(|| launch::settings(&flags), Ok)),
    })
    .await;
    tracing.finish().await.iter().for_each(|line| console::tell(line));
    let code = code?;
    if let Err(error) = update::start_if_due() {
        tracing::debug!("no automatic update: {error:#}");
    }
    Ok(code)
}
