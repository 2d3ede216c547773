//! The OS sandbox.
