//! Decides whether a call runs, asks or is refused. No I/O beyond resolving paths.

mod verdict;

pub use verdict::*;
