//! A feed of changed paths.
