//! The model service: wire types, the streaming client, hosts, models and prices.

mod account;
mod body;
mod chunk;
mod client;
mod draft;
mod events;
mod failure;
mod history;
mod http;
mod message;
mod model;
mod pictures;
mod prices;
mod providers;
mod stream;
mod tokens;
mod uploads;
mod usage;
mod wire;

pub use account::SearchHit;
pub use client::{Client, Progress, Reply, Request};
pub use failure::Failure;
pub use history::History;
pub(crate) use http::read_some;
pub use http::{http_builder, proxy_variables};
pub use message::*;
pub use model::Model;
pub use providers::{Provider, providers};
pub use tokens::{estimate_text, estimate_tokens};
pub use usage::*;
