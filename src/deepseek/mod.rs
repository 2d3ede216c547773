//! The model service: wire types, the streaming client, hosts, models and prices.

mod message;
mod usage;

pub use message::*;
pub use usage::*;
