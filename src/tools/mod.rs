//! The tools, and the repair of calls to them.

pub mod files;
pub mod read_image;
pub mod shell;
pub mod skill;
mod tool;

pub(crate) use tool::spec;
pub use tool::*;
