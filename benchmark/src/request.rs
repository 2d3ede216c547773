//! A chat request that the service accepted, and what tests ask of it.

use std::collections::BTreeMap;
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::cache::shared_length;

#[derive(Clone, Debug)]
pub struct Request {
    /// Its place among the service's requests.
    pub index: usize,
    pub path: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub json: Value,
    /// As the model would see it.
    pub prompt: String,
    /// The parameters of each declared tool, whatever the protocol.
    pub schemas: BTreeMap<String, Value>,
    pub picture_count: usize,
    /// Of input, and how many of them the cache served.
    pub tokens: u64,
    pub cached: u64,
    pub arrived: Instant,
    /// When the end of the reply was sent.
    pub answered: Option<Instant>,
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.json["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The text of the messages after the model's last one.
    pub fn news(&self) -> String {
        self.newest()
            .iter()
            .filter(|message| message["role"] != "system")
            .map(text_of)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The result of each call of the model's last message.
    pub fn results(&self) -> Vec<String> {
        self.newest().iter().filter(|message| message["role"] == "tool").map(text_of).collect()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        let tools = self.json["tools"].as_array().into_iter().flatten();
        tools.filter_map(|tool| tool["function"]["name"].as_str()).collect()
    }

    /// The file of every inline picture, oldest first.
    pub fn pictures(&self) -> Vec<Vec<u8>> {
        let parts = self.messages().iter().filter_map(|message| message["content"].as_array()).flatten();
        let urls = parts.filter_map(|part| part["image_url"]["url"].as_str()?.split_once(";base64,"));
        urls.map(|(_, data)| BASE64_STANDARD.decode(data).expect("a picture is in base64")).collect()
    }

    /// How many replies of the model it holds.
    pub fn steps(&self) -> usize {
        self.messages().iter().filter(|message| message["role"] == "assistant").count()
    }

    fn newest(&self) -> &[Value] {
        let last = self.messages().iter().rposition(|message| message["role"] == "assistant");
        &self.messages()[last.map_or(0, |last| last + 1)..]
    }

    /// Where it departs from the `earlier` requests, unless it opens a conversation or extends the step before it.
    pub(crate) fn prefix_break(&self, earlier: &[Request]) -> Option<String> {
        let steps = self.steps().checked_sub(1)?;
        // More user text may join the last turn, so the cue for the model's turn does not count.
        let extends = |other: &Request| {
            let input =
                other.prompt.rsplit_once("<｜Assistant｜>").map_or(&*other.prompt, |(input, _)| input);
            other.steps() >= steps
                && other.json["model"] == self.json["model"]
                && self.prompt.starts_with(input)
        };
        if earlier.iter().rev().any(extends) {
            return None;
        }
        let (at, nearest) =
            earlier.iter().map(|other| (shared_length(&other.prompt, &self.prompt), &other.prompt)).max()?;
        let around = |text: &str| {
            text[text.floor_char_boundary(at.saturating_sub(60))..text.floor_char_boundary(at + 120)]
                .to_owned()
        };
        Some(format!(
            "request {} has {:?} where an earlier one had {:?}",
            earlier.len(),
            around(&self.prompt),
            around(nearest)
        ))
    }
}

fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::Array(parts) => {
            parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")
        }
        content => content.as_str().unwrap_or_default().to_owned(),
    }
}
