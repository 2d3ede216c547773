//! Fits arguments to a tool's schema. What already fits is left as it is.

use std::collections::HashMap;

use anyhow::{Result, anyhow, bail};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::aliases::{is_enum_value, is_parameter};
use super::{Repairs, parse};

const WRAPPERS: [&str; 7] = ["arguments", "input", "parameters", "params", "args", "tool_input", "参数"];
const PATHS: [&str; 3] = ["file_path", "path", "workdir"];

/// The object of arguments, out of any strings and wrappers around it.
pub fn unwrap(mut value: Value, schema: &Value, repairs: &mut Repairs) -> Result<Map<String, Value>> {
    let declared = |key: &str| schema["properties"].get(key).is_some();
    loop {
        value = match value {
            Value::Null => return Ok(Map::new()),
            Value::String(text) if text.trim_start().starts_with(['{', '"']) => parse(&text, repairs)?,
            Value::Array(mut items) if items.len() == 1 && items[0].is_object() => items.remove(0),
            Value::Object(mut object) => {
                let holds_object =
                    |v: &Value| v.is_object() || v.as_str().is_some_and(|s| s.trim_start().starts_with('{'));
                let wrapper = WRAPPERS
                    .into_iter()
                    .find(|key| !declared(key) && object.get(*key).is_some_and(holds_object));
                let Some(inner) = wrapper.and_then(|key| object.shift_remove(key)) else { return Ok(object) };
                repairs.push("wrapped arguments");
                // What stands beside the wrapper counts too, unless the wrapper says otherwise.
                object.extend(unwrap(inner, schema, repairs)?);
                return Ok(object);
            }
            _ => bail!("the arguments must be a JSON object"),
        };
    }
}

/// `source` is the JSON that `arguments` came from. `ours` is false for a tool whose schema we did
/// not write, where an empty string or another name may mean something.
pub fn conform(
    arguments: Map<String, Value>,
    schema: &Value,
    source: &str,
    ours: bool,
    repairs: &mut Repairs,
) -> Result<Value> {
    Fitter { source, ours, repairs }.object(arguments, schema, "")
}

struct Fitter<'a> {
    source: &'a str,
    ours: bool,
    repairs: &'a mut Repairs,
}

impl Fitter<'_> {
    fn object(&mut self, mut object: Map<String, Value>, schema: &Value, at: &str) -> Result<Value> {
        let Some(properties) = schema["properties"].as_object() else { return Ok(Value::Object(object)) };
        for (name, property) in properties {
            let required = schema["required"].as_array().is_some_and(|names| names.iter().any(|n| n == name));
            let field = if at.is_empty() { name.clone() } else { format!("{at}.{name}") };
            if object.get(name).is_some_and(|value| self.is_placeholder(value, property, required)) {
                self.repairs.push("placeholder");
                object.shift_remove(name);
            }
            if self.ours && !object.contains_key(name) {
                let is_alias = |key: &String| !properties.contains_key(key) && is_parameter(name, key);
                let alias = object
                    .iter()
                    .find(|(key, value)| is_alias(key) && !self.is_placeholder(value, property, required));
                if let Some(value) =
                    alias.map(|(key, _)| key.clone()).and_then(|key| object.shift_remove(&key))
                {
                    self.repairs.push("parameter alias");
                    object.insert(name.clone(), value);
                }
            }
            match object.get_mut(name) {
                Some(value) => *value = self.value(value.take(), property, &field)?,
                None if required => bail!("missing \"{field}\"; the parameters are {}", names(properties)),
                None => {}
            }
        }
        Ok(Value::Object(object))
    }

    fn is_placeholder(&self, value: &Value, property: &Value, required: bool) -> bool {
        // With no single type, null may be a value.
        let Some(kind) = property["type"].as_str() else { return false };
        match value.as_str().map(str::trim) {
            Some("" | "null" | "None" | "undefined") if kind != "string" => !required,
            Some("") => !required && self.ours,
            _ => value.is_null(),
        }
    }

    fn value(&mut self, value: Value, schema: &Value, field: &str) -> Result<Value> {
        let kind = schema["type"].as_str().unwrap_or_default();
        let wrong = |value: &Value| anyhow!("\"{field}\" must be of type {kind}, not {}", excerpt(value));
        match (kind, value) {
            ("string", Value::String(text)) => self.string(text, schema, field),
            ("string", other) if field == "command" && other.is_array() => Err(wrong(&other)),
            // Text sent with the wrong flag: take it as written, since parsing loses its layout.
            ("string", other) => {
                let written: HashMap<String, &RawValue> =
                    serde_json::from_str(self.source).unwrap_or_default();
                let same =
                    |raw: &&RawValue| serde_json::from_str::<Value>(raw.get()).is_ok_and(|v| v == other);
                let text =
                    written.get(field).copied().filter(same).or_else(|| written.values().copied().find(same));
                self.repairs.push("unquoted string");
                match text {
                    Some(raw) => Ok(raw.get().into()),
                    None if other.is_number() || other.is_boolean() => Ok(other.to_string().into()),
                    None => Err(wrong(&other)),
                }
            }
            ("integer" | "number" | "boolean", value) => {
                let fitted = scalar(&value, kind).ok_or_else(|| wrong(&value))?;
                self.repairs.extend((fitted != value).then_some("quoted scalar"));
                Ok(fitted)
            }
            ("array", Value::Array(items)) => {
                let fit = |(index, item)| self.value(item, &schema["items"], &format!("{field}[{index}]"));
                items.into_iter().enumerate().map(fit).collect()
            }
            ("object", Value::Object(object)) => self.object(object, schema, field),
            ("array" | "object", value) => {
                let text = value.as_str().filter(|text| text.trim_start().starts_with(['[', '{']));
                let parsed = text.and_then(|text| parse(text, self.repairs).ok());
                self.repairs.push(if parsed.is_some() { "JSON in a string" } else { "bare item" });
                let whole = match (parsed, schema["required"].as_array().map(Vec::as_slice)) {
                    (Some(parsed), _) => parsed,
                    (None, _) if kind == "array" => Value::Array(vec![value]),
                    (None, Some([Value::String(only)])) if value.is_string() => {
                        serde_json::json!({ only: value })
                    }
                    (None, _) => return Err(wrong(&value)),
                };
                self.value(whole, schema, field)
            }
            (_, value) => Ok(value),
        }
    }

    fn string(&mut self, text: String, schema: &Value, field: &str) -> Result<Value> {
        if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.iter().any(|v| *v == text))
        {
            self.repairs.push("value alias");
            let meant =
                allowed.iter().find(|value| value.as_str().is_some_and(|ours| is_enum_value(ours, &text)));
            return meant.cloned().ok_or_else(|| anyhow!("\"{field}\" must be one of {}", schema["enum"]));
        }
        let unlinked =
            (self.ours && PATHS.contains(&field)).then(|| unlink(&text)).filter(|path| *path != text);
        self.repairs.extend(unlinked.as_ref().map(|_| "link in a path"));
        Ok(unlinked.unwrap_or(text).into())
    }
}

fn scalar(value: &Value, kind: &str) -> Option<Value> {
    let value = match value.as_str().map(|text| text.trim().to_lowercase()).as_deref() {
        Some("yes" | "是") => Value::Bool(true),
        Some("no" | "否") => Value::Bool(false),
        Some(text) => serde_json::from_str(&text.chars().map(half_width).collect::<String>()).ok()?,
        None => value.clone(),
    };
    match (kind, &value) {
        ("boolean", Value::Bool(_)) | ("number", Value::Number(_)) if !value.is_f64() => Some(value),
        ("boolean", _) => value.as_u64().filter(|bit| *bit <= 1).map(|bit| Value::Bool(bit == 1)),
        (_, Value::Number(number)) if !number.is_f64() => Some(value),
        (_, Value::Number(number)) => match number.as_f64()? {
            whole if whole.fract() == 0.0 && whole.abs() < 9e15 => Some((whole as i64).into()),
            _ => (kind == "number").then_some(value),
        },
        _ => None,
    }
}

fn half_width(c: char) -> char {
    if ('！'..='～').contains(&c) { char::from_u32(c as u32 - 0xfee0).unwrap_or(c) } else { c }
}

/// `src/[a.md](http://a.md)` is `src/a.md`. `[id].tsx` and `[id](group)` are real names.
fn unlink(path: &str) -> String {
    let (mut plain, mut rest) = (String::new(), path);
    while let Some((before, after)) = rest.split_once("](") {
        let link = before.rsplit_once('[').zip(after.split_once(')'));
        let Some(((prefix, text), (target, suffix))) = link else { break };
        let bare = target.split_once("://").map_or(target, |(_, bare)| bare);
        if !bare.trim_end_matches('/').eq_ignore_ascii_case(text) {
            break;
        }
        plain.extend([prefix, text]);
        rest = suffix;
    }
    plain + rest
}

fn names(properties: &Map<String, Value>) -> String {
    properties.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
}

fn excerpt(value: &Value) -> String {
    value.to_string().chars().take(60).collect()
}
