//! The stand-in service and the measurements built on it.
