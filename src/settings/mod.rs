//! Settings: layers, trust and credentials.

mod prompts;
mod text;
mod values;

pub(crate) use prompts::prompt;
pub use text::read_text;
pub use values::*;
