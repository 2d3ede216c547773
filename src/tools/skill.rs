//! The skill tool.
