//! What the scripted model says, or how the service fails instead.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

/// Built with its constructors, or read from a script file, where times are in milliseconds.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Reply {
    pub(crate) text: String,
    pub(crate) reasoning: String,
    pub(crate) calls: Vec<(String, Value)>,
    pub(crate) raw: Option<String>,
    pub(crate) cut_off: bool,
    pub(crate) usage: Option<Value>,
    pub(crate) pace: u64,
    pub(crate) delay: u64,
    pub(crate) status: u16,
    pub(crate) headers: BTreeMap<String, String>,
    /// The whole body, in packets, in place of the model's output.
    #[serde(skip)]
    pub(crate) packets: Option<Vec<Vec<u8>>>,
    pub(crate) fault: Option<(Fault, usize)>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Fault {
    Reset,
    Stall,
    End,
}

impl Default for Reply {
    fn default() -> Self {
        Self {
            text: String::new(),
            reasoning: "Next step.".into(),
            calls: Vec::new(),
            raw: None,
            cut_off: false,
            usage: None,
            pace: 0,
            delay: 0,
            status: 200,
            headers: BTreeMap::new(),
            packets: None,
            fault: None,
        }
    }
}

/// Replies that pass through DeepSeek's output parser.
impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().saying(text)
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::calls([(name, arguments)])
    }

    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self {
            calls: calls.into_iter().map(|(name, arguments)| (name.to_owned(), arguments)).collect(),
            ..Self::default()
        }
    }

    /// The model's output as it is: reasoning, `</think>`, text and markup.
    pub fn raw(output: impl Into<String>) -> Self {
        Self { raw: Some(output.into()), ..Self::default() }
    }

    /// No reasoning, text or call.
    pub fn empty() -> Self {
        Self::default().reasoning("")
    }

    /// Text before the calls.
    pub fn saying(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    pub fn reasoning(self, reasoning: impl Into<String>) -> Self {
        Self { reasoning: reasoning.into(), ..self }
    }

    /// Ends with `length`, three quarters of the way through the last call if there is one.
    pub fn cut_off(self) -> Self {
        Self { cut_off: true, ..self }
    }

    /// Reports these tokens in place of the modelled ones. `output` includes `reasoning`.
    pub fn usage(self, cached: u64, uncached: u64, output: u64, reasoning: u64) -> Self {
        let usage = json!({
            "prompt_tokens": cached + uncached,
            "prompt_cache_hit_tokens": cached,
            "prompt_cache_miss_tokens": uncached,
            "completion_tokens": output,
            "completion_tokens_details": {"reasoning_tokens": reasoning},
        });
        Self { usage: Some(usage), ..self }
    }

    /// What the model writes, in its native markup.
    pub(crate) fn output(&self, thinking: bool, pro: bool) -> String {
        if let Some(raw) = &self.raw {
            return raw.clone();
        }
        let (tag, block) = if pro { ("｜DSML｜", "tool_calls") } else { ("｜DSML｜ ", "calls") };
        let mut output =
            if thinking { format!("{}</think>{}", self.reasoning, self.text) } else { self.text.clone() };
        if self.calls.is_empty() {
            return output;
        }
        output += &format!("\n\n<{tag}{block}>\n");
        let mut cut = output.len();
        for (name, arguments) in &self.calls {
            output += &format!("<{tag}invoke name=\"{name}\">\n");
            for (key, value) in arguments.as_object().into_iter().flatten() {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                output += &format!("<{tag}parameter name=\"{key}\" string=\"{}\">", value.is_string());
                cut = output.len() + text.floor_char_boundary(text.len() * 3 / 4);
                output += &format!("{text}</{tag}parameter>\n");
            }
            output += &format!("</{tag}invoke>\n");
        }
        output += &format!("</{tag}{block}>");
        if self.cut_off {
            output.truncate(cut);
        }
        output
    }
}

/// Replies that bypass the parser, as another host's would.
impl Reply {
    /// Content that reaches the client as it is, markup included, five characters at a time.
    pub fn leaked(content: &str) -> Self {
        Self::deltas(pieces(content, 5).map(|piece| json!({"content": piece})), "stop")
    }

    /// A call whose arguments are this text, which need not be JSON.
    pub fn call_text(name: &str, arguments: &str) -> Self {
        let call = json!({"index": 0, "id": "call_0", "function": {"name": name, "arguments": arguments}});
        Self::deltas([json!({"tool_calls": [call]})], "tool_calls")
    }

    /// One event for each `delta` object, then the finish reason and `[DONE]`.
    pub fn deltas(deltas: impl IntoIterator<Item = Value>, finish_reason: &str) -> Self {
        let choices = deltas.into_iter().map(|delta| json!({"delta": delta}));
        let choices = choices.chain([json!({"delta": {}, "finish_reason": finish_reason})]);
        let events = choices.map(|choice| format!("data: {}\n\n", json!({"choices": [choice]})));
        Self::packets(events.chain(["data: [DONE]\n\n".to_owned()]))
    }

    /// The body's bytes. With a `pace`, each item travels alone.
    pub fn packets(packets: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { packets: Some(packets.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    pub fn json(body: Value) -> Self {
        Self::packets([body.to_string()]).header("content-type", "application/json")
    }

    /// An error in DeepSeek's form.
    pub fn error(status: u16, message: &str) -> Self {
        Self::json(json!({"error": {"message": message, "type": "invalid_request_error"}})).status(status)
    }
}

/// How any reply travels.
impl Reply {
    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_lowercase(), value.to_owned());
        self
    }

    /// The pause after each event. An event holds four characters.
    pub fn pace(self, pace: Duration) -> Self {
        Self { pace: pace.as_millis() as u64, ..self }
    }

    /// The pause before the first byte.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay: delay.as_millis() as u64, ..self }
    }

    /// Drops the connection after so many events.
    pub fn reset_after(self, events: usize) -> Self {
        Self { fault: Some((Fault::Reset, events)), ..self }
    }

    /// Falls silent after so many events, until the client hangs up.
    pub fn stall_after(self, events: usize) -> Self {
        Self { fault: Some((Fault::Stall, events)), ..self }
    }

    /// Ends the body in good order after so many events.
    pub fn end_after(self, events: usize) -> Self {
        Self { fault: Some((Fault::End, events)), ..self }
    }
}

pub(crate) fn pieces(mut text: &str, characters: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at);
        let piece;
        (piece, text) = text.split_at(end);
        (!piece.is_empty()).then_some(piece)
    })
}
