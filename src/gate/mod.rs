//! The one path of every tool call. It knows the agent only as a `Host`.

mod approval;
mod batch;
mod config;
mod diagnostics;
mod display;
mod hooks;
mod judge;
mod network;
mod policy;
mod remote;
mod run;
mod snapshots;

pub use config::{AgentConfig, Services, SharedLog, cache_folder};
pub use display::ToolDisplay;
pub use judge::Judge;
pub use policy::{Audience, Grants, Limits, Policy, default_mode, kept_mode};
pub use remote::{RemoteWorkspace, no_undo};
pub use run::{Finished, Gate, Origin};
