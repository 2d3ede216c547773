//! The interface, driven through a pseudo-terminal and read back from a terminal emulator.
#![cfg(unix)]

mod commands;
mod composer;
mod ledger;
mod pictures;
mod questions;
mod terminal;
pub mod window;
