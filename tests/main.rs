//! Tests that drive the real binary against the stand-in service.

mod autonomy;
mod client;
mod compaction;
mod cost;
mod doctor;
mod engine;
mod extensions;
mod files;
mod harness;
mod headless;
mod images;
mod manual;
mod mcp;
mod permissions;
mod sandbox;
mod scripts;
mod settings;
mod shell;
mod slips;
mod steering;
mod threads;
mod tui;
mod undo;
mod update;
mod web;
