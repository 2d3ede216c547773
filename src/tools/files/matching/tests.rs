//! Edits as cases and as properties.
