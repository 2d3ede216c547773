//! Turns a tool's result into text and pictures. Encoded data never goes to the model as text.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde_json::Value;

use crate::images::{self, Prepared};

const MOST_PICTURES: usize = 10;

#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub pictures: Vec<Prepared>,
    pub failed: bool,
}

impl Reply {
    /// Blocks while it scales pictures.
    pub(super) fn of(result: &Value) -> Self {
        let mut reply = Self { failed: result["isError"] == true, ..Self::default() };
        let parts = result["content"].as_array().map_or(&[][..], Vec::as_slice);
        let mut texts: Vec<String> = parts.iter().map(|part| reply.add(part)).collect();
        // Where there is text, the protocol has it repeat the structured result.
        if !result["structuredContent"].is_null() && parts.iter().all(|part| part["type"] != "text") {
            texts.push(result["structuredContent"].to_string());
        }
        reply.text =
            Some(texts.join("\n")).filter(|text| !text.trim().is_empty()).unwrap_or("(no output)".into());
        reply
    }

    fn add(&mut self, part: &Value) -> String {
        let kind = part["type"].as_str().unwrap_or("content");
        let part = if kind == "resource" { &part["resource"] } else { part };
        let field = |name: &str| part[name].as_str();
        let (name, mime) = (field("uri").filter(|uri| !uri.starts_with("data:")), field("mimeType"));
        let (name, mime) = (name.unwrap_or(kind), mime.unwrap_or("unknown type"));
        match (kind, field("text"), field("data").or(field("blob"))) {
            ("resource", Some(text), _) => format!("[{name}]\n{text}"),
            (_, Some(text), _) => text.to_owned(),
            ("resource_link", ..) => {
                format!("[link to {name}] {}", field("description").or(field("name")).unwrap_or_default())
            }
            (_, _, Some(data)) => self
                .add_data(data, name, kind == "image" || mime.starts_with("image/"))
                .unwrap_or_else(|error| format!("[{name} ({mime}) is not shown: {error:#}]")),
            _ => format!("[{name} is not shown]"),
        }
    }

    fn add_data(&mut self, data: &str, name: &str, is_picture: bool) -> Result<String> {
        // Some servers send a whole data URL, or wrap its lines.
        let digits = data.rsplit(',').next().unwrap_or(data).bytes();
        let digits: Vec<u8> = digits.filter(|byte| *byte != b'=' && !byte.is_ascii_whitespace()).collect();
        let bytes = BASE64_STANDARD_NO_PAD.decode(digits).ok().context("its base64 is damaged")?;
        if !is_picture {
            let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
            return Ok(format!(
                "[{name}]\n{}",
                text.with_context(|| format!("{} bytes of binary data", bytes.len()))?
            ));
        }
        ensure!(self.pictures.len() < MOST_PICTURES, "a result may have {MOST_PICTURES} pictures");
        let picture = images::prepare(&bytes, name, None)?;
        let text = format!("[{name}: {}×{}]", picture.width, picture.height);
        self.pictures.push(picture);
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_content_becomes_text() {
        let one = |part: Value| json!({"content": [part]});
        for (result, expected) in [
            (json!({}), "(no output)"),
            (json!({"content": [], "structuredContent": {"a": 1}}), r#"{"a":1}"#),
            (
                json!({"content": [{"type": "text", "text": "a is 1"}], "structuredContent": {"a": 1}}),
                "a is 1",
            ),
            (one(json!({"type": "resource", "resource": {"uri": "x://a", "text": "hi"}})), "[x://a]\nhi"),
            (one(json!({"type": "resource", "resource": {"uri": "x://a", "blob": "aGk="}})), "[x://a]\nhi"),
            (one(json!({"type": "resource_link", "uri": "x://a", "name": "A"})), "[link to x://a] A"),
            (
                one(json!({"type": "audio", "mimeType": "audio/wav", "data": "AAEC"})),
                "[audio (audio/wav) is not shown: 3 bytes of binary data]",
            ),
            (
                one(json!({"type": "image", "mimeType": "image/png", "data": "!"})),
                "[image (image/png) is not shown: its base64 is damaged]",
            ),
            (one(json!({"type": "hologram"})), "[hologram is not shown]"),
        ] {
            assert_eq!(Reply::of(&result).text, expected);
        }
    }
}
