//! Absorbs the slips that DeepSeek makes in tool calls.
//!
//! Invariant: repair changes the shape of a call, never the text of a command or of a file's content,
//! and it never completes a call that was cut off.

mod aliases;
mod arguments;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod json;
pub mod markup;

pub use aliases::{canonical_name, fold, translate};
pub use arguments::{conform, unwrap};
pub use json::{CUT_OFF, parse};

/// The names of the repairs that a call needed.
pub type Repairs = Vec<&'static str>;
