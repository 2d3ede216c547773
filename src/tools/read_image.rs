//! The read_image tool.
