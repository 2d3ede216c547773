//! Reads Deep Code's stored conversations.
