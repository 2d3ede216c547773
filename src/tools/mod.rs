//! The tools, and the repair of calls to them.

pub mod files;
pub mod read_image;
pub mod repair;
pub mod script;
pub mod shell;
pub mod skill;
pub mod todo_write;
mod tool;
mod toolbox;

pub(crate) use tool::spec;
pub use tool::*;
pub use toolbox::{LateTools, Resolved, Toolbox};
