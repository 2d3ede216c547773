//! The invariants of repair, for any input.

use std::sync::{Arc, LazyLock};

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures_util::FutureExt;
use serde_json::{Map, Value, json};

use super::markup::{Filter, Leak, has_markup};
use super::parse;
use crate::deepseek::ToolSpec;
use crate::tools::{Context, Output, Resolved, Tool, Toolbox, spec};

/// A tool's schema, with nothing behind it.
struct Declared(&'static ToolSpec);

#[async_trait]
impl Tool for Declared {
    fn spec(&self) -> &ToolSpec {
        self.0
    }

    async fn run(&self, _: Value, _: &Context) -> Result<Output> {
        bail!("it is only declared")
    }
}

fn resolve(name: &str, written: &str) -> Option<Resolved> {
    static TOOLBOX: LazyLock<Toolbox> = LazyLock::new(|| {
        let files = [spec!("read"), spec!("write"), spec!("edit"), spec!("grep")];
        let others = [spec!("bash"), spec!("todo_write"), spec!("web_search"), spec!("ask_user_question")];
        let tools = files.into_iter().chain(others).map(|spec| Arc::new(Declared(spec)) as _).collect();
        Toolbox { tools, ..Toolbox::default() }
    });
    TOOLBOX.resolve(name, written).now_or_never().expect("no tool arrives late").ok()
}

/// The input is a tool's name, a space, and its arguments as the model wrote them.
pub fn arguments(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (name, written) = input.split_once(' ').unwrap_or(("bash", &input));
    text_survives_a_slip(written);
    let valid = serde_json::from_str::<Value>(written).ok();
    if let Some(valid) = &valid {
        let mut repairs = Vec::new();
        assert_eq!(
            (&parse(written, &mut repairs).unwrap(), repairs.len()),
            (valid, 0),
            "valid JSON was changed"
        );
    }
    let Some(Resolved { tool, arguments, repairs }) = resolve(name, written) else { return };
    assert!(fits(&arguments, &tool.spec().parameters), "{arguments} does not fit the schema");
    let Some(valid @ Value::Object(_)) = &valid else { return };
    if tool.spec().name == name && !repairs.contains(&"wrapped arguments") {
        for field in ["command", "content", "old_string", "new_string", "pattern"] {
            assert!(!valid[field].is_string() || valid[field] == arguments[field], "{field} was changed");
        }
    }
    let whole = written.trim();
    for end in [1, whole.len() / 3, whole.len() / 2, whole.len() - 1] {
        let cut = &whole[..whole.floor_char_boundary(end.max(1))];
        assert!(resolve(name, cut).is_none(), "{cut:?} was completed");
    }
}

/// Whatever the slip, `text` comes out as the command.
fn text_survives_a_slip(text: &str) {
    let (quoted, call) = (Value::from(text), json!({ "command": text }));
    let raw = text.replace('\\', "\\\\").replace('"', "\\\"");
    let slips = [
        format!("{{\"command\":\"{raw}\",}}"),
        format!("｛\"cmd\"：{quoted}，\"workdir\":None｝"),
        format!("```json\n{call}\n```"),
        format!("{{}}{call}{call}"),
        json!({ "arguments": call.to_string() }).to_string(),
    ];
    let written = &slips[text.len() % slips.len()];
    assert_eq!(resolve("bash", written).map(|it| it.arguments), Some(call), "{written:?}");
}

/// The part of JSON Schema that our tools use.
fn fits(value: &Value, schema: &Value) -> bool {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    match (schema["type"].as_str(), value) {
        (None, _) | (Some("boolean"), Value::Bool(_)) | (Some("number"), Value::Number(_)) => true,
        (Some("integer"), Value::Number(number)) => !number.is_f64(),
        (Some("string"), Value::String(_)) => schema["enum"].is_null() || list("enum").any(|it| it == value),
        (Some("array"), Value::Array(items)) => items.iter().all(|item| fits(item, &schema["items"])),
        (Some("object"), Value::Object(members)) => {
            list("required").filter_map(Value::as_str).all(|name| members.contains_key(name))
                && members.iter().all(|(name, member)| fits(member, &schema["properties"][name]))
        }
        _ => false,
    }
}

/// The input is a reply's text.
pub fn markup(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    let (shown, leak) = stream(text, usize::MAX);
    for step in [1, 2 + text.len() % 7] {
        let (in_steps, leak_in_steps) = stream(text, step);
        assert_eq!((&in_steps, &leak_in_steps), (&shown, &leak), "chunks of {step} differ");
    }
    assert!(!has_markup(&shown), "markup was shown");
    assert!(leak.is_some() || text.len() - shown.len() < 16, "ordinary text was held back");
    if let Some(Leak::Calls(calls)) = leak {
        for (_, arguments) in calls {
            assert!(serde_json::from_str::<Map<_, _>>(&arguments).is_ok(), "{arguments:?} is no object");
        }
        let end = text.trim_end().trim_end_matches("<｜end▁of▁sentence｜>").trim_end().len();
        for broken in [&text[..end - 1], &format!("{text} and so on")] {
            assert_eq!(stream(broken, usize::MAX).1, Some(Leak::Broken), "{broken:?}");
        }
    }
    let fenced = format!("{}\n{text}", "~".repeat(text.len() + 3));
    assert_eq!(stream(&fenced, usize::MAX).1, None, "quoted markup counts");
    if !text.contains("DSML") {
        let block = format!(
            "<|DSML|calls><|DSML|invoke name=\"bash\"><|DSML|parameter name=\"command\" string=\"true\">{text}\
             </|DSML|parameter></|DSML|invoke></|DSML|calls>"
        );
        let call = ("bash".to_owned(), format!("{{\"command\": {}}}", Value::from(text)));
        assert_eq!(stream(&block, usize::MAX).1, Some(Leak::Calls(vec![call])), "a value was changed");
    }
}

/// What is shown of `text` when it comes `step` characters at a time, and what the rest is.
pub(super) fn stream(text: &str, step: usize) -> (String, Option<Leak>) {
    let mut filter = Filter::default();
    let characters: Vec<char> = text.chars().collect();
    let shown: String =
        characters.chunks(step).map(|chunk| filter.push(&String::from_iter(chunk)).to_owned()).collect();
    assert_eq!(format!("{shown}{}", filter.held()), text, "text was lost");
    (shown, filter.leak())
}
