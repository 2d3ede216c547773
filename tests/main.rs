//! Tests that drive the real binary against the stand-in service.

mod client;
mod engine;
mod extensions;
mod files;
mod harness;
mod images;
mod permissions;
mod sandbox;
mod settings;
mod shell;
mod threads;
mod tui;
mod undo;
