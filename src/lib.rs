//! A terminal coding agent shaped for DeepSeek, and its engine as a library.
//!
//! [`load_settings`], start an [`Engine`], send it a [`Prompt`], read its [`Event`]s, and give each
//! [`Question`] an [`Answer`]. [`tool`] adds a tool of your own. The engine never prints.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```

mod acp;
pub mod agent;
pub mod cli;
pub mod deepseek;
pub mod extensions;
pub mod headless;
pub mod images;
mod library;
pub mod permissions;
pub mod session;
pub mod settings;
pub mod tools;
mod trace;
pub mod tui;
pub mod undo;
pub mod workspace;

pub use agent::{
    Answer, Attachment, Call, Choice, Engine, Event, Level, McpServer, McpTransport, Opened, Opening,
    Options, Outcome, Prompt, Question, Status, TurnEnd, UndoPoint, UndoScope,
};
pub use deepseek::{Money, Spend, Usage};
pub use library::{load_settings, tool};
pub use settings::{Effort, Mode, Secret, Settings};
pub use tools::{Detail, Kind, Tool};
pub use undo::Selection;
pub use workspace::FileDiff;
pub use workspace::files::helper_main;
