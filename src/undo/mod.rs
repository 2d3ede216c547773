//! Snapshots of what the agent changed, and their restore.

mod preview;

pub use preview::*;
