//! Settings: layers, trust and credentials.
//!
//! Invariant: until the user trusts what a project's files say, they can only narrow.

mod claude_code;
mod dirs;
mod document;
mod dotenv;
mod generated;
mod git_program;
pub mod keys;
mod kind;
mod layer;
mod load;
pub mod manual;
mod mask;
mod paths;
mod project;
mod prompts;
pub mod reference;
mod rename;
mod resolve;
mod secret_files;
mod sources;
mod store;
#[cfg(test)]
mod tests;
mod text;
pub mod trust;
mod typed;
mod values;

pub use document::read_json;
pub use generated::{is_build_product, is_generated_name, is_tool_folder};
pub use git_program::{SYSTEM_PATH, git_program};
pub use kind::Kind;
pub(crate) use kind::{flag, fold};
pub use layer::Assignment;
pub use mask::without_login;
pub use paths::{path_from, posix_path, real, typed_path, with_slashes};
pub use project::{common_git_folder, git_folder, repository_of};
pub(crate) use prompts::prompt;
pub(crate) use rename::{persist, rename};
pub use secret_files::{is_env_file, is_secret_file};
pub use sources::{Layered, Sources};
pub use store::{always_allow, parse_key, save, save_key, save_key_at, update_file};
pub use text::{is_absent, metadata, read_text};
pub use typed::typed;
pub use values::*;

/// Reads the settings afresh.
pub type Load = std::sync::Arc<dyn Fn() -> anyhow::Result<Settings> + Send + Sync>;
