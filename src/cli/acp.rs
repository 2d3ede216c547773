//! Serves an editor.

use std::process::ExitCode;

use super::flags::Flags;
use super::launch;
use crate::acp::{self, Launch};

pub async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let launch = Launch {
        options: launch::options(&flags, false)?,
        may_trace: !flags.no_tracing,
        load: Box::new(move |folder| launch::settings_in(&flags, Some(folder))),
    };
    acp::serve(launch).await.map(ExitCode::from)
}
