//! The shell tools.
