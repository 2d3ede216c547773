//! Flags, subcommands and exit codes. Builds the engine and picks a front end.

pub mod agents;
pub mod auth;
pub mod config;
pub mod envelope;
pub mod permissions;
pub mod skills;
pub mod threads;
pub mod trust;
pub mod undo;
