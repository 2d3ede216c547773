//! A terminal coding agent shaped for DeepSeek.

pub mod agent;
pub mod cli;
pub mod deepseek;
pub mod extensions;
pub mod headless;
pub mod images;
pub mod permissions;
pub mod session;
pub mod settings;
pub mod tools;
pub mod tui;
pub mod undo;
pub mod workspace;
