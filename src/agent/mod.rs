//! The engine: the turn loop and everything that steers it.

mod command;
mod event;
mod slash;

pub use command::*;
pub use event::*;
pub use slash::*;
