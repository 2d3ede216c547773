//! Fills a type from JSON as people type it. Every section, hooks file and front matter is read this way.
//!
//! Names and choices match in any letter case and with any separators. A quoted number or flag counts, as
//! does one item for a list. Nulls and remarks are passed over, and a near miss of a field is a fault.

use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Error, Visitor};
use serde_json::{Map, Value};

use super::keys::is_remark;
use super::kind::{flag, fold};
use crate::protocol::{Text, text};

pub fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, TypeError> {
    T::deserialize(Typed(value))
}

/// A value that does not fit its type.
#[derive(Debug, thiserror::Error)]
#[error("{}{}{problem}", path.join("."), if path.is_empty() { "" } else { ": " })]
pub struct TypeError {
    /// The names and indexes that lead to it.
    pub path: Vec<String>,
    problem: Text,
}

impl TypeError {
    pub(super) fn under(mut self, name: &str) -> Self {
        self.path.insert(0, name.to_owned());
        self
    }
}

impl Error for TypeError {
    fn custom<T: fmt::Display>(problem: T) -> Self {
        Self { path: Vec::new(), problem: Text::of(problem) }
    }

    /// Text is not quoted, since it may be a key.
    fn invalid_type(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "a boolean" => text!("true or false", "布尔值 true 或 false"),
            "a string" => text!("text, in quotes", "带引号的文本"),
            "a sequence" => text!("a list, in [ ]", "写在 [ ] 中的列表"),
            "f32" | "f64" => text!("a number", "数字"),
            name if name == "a map" || name.starts_with("struct ") => {
                text!("an object, in {{ }}", "写在 {{ }} 中的对象")
            }
            name if name.starts_with(['u', 'i']) || name.starts_with("a nonzero") => {
                text!("a whole number", "整数")
            }
            other => Text::verbatim(other),
        };
        match found {
            de::Unexpected::Str(_) => {
                Self::custom(text!("must be {expected}, not text", "必须是{expected}，而不是文本"))
            }
            _ => Self::custom(text!("must be {expected}", "必须是{expected}")),
        }
    }
}

#[derive(Clone, Copy)]
struct Typed<'a>(&'a Value);

impl Typed<'_> {
    /// `"5"` and `5.0` as `5`.
    fn number(self) -> Option<Value> {
        let number = match self.0 {
            Value::String(text) => text.trim().parse::<f64>().ok().filter(|number| number.is_finite())?,
            Value::Number(number) if number.is_f64() => number.as_f64()?,
            _ => return None,
        };
        Some(if number as i64 as f64 == number { (number as i64).into() } else { number.into() })
    }
}

macro_rules! numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeError> {
            Typed(self.number().as_ref().unwrap_or(self.0)).deserialize_any(visitor)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Typed<'_> {
    type Error = TypeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeError> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(on) => visitor.visit_bool(*on),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(whole)) => visitor.visit_i64(whole),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            Value::Object(members) => visitor.visit_map(Members::of_map(members, |_| true)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeError> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeError> {
        match flag(self.0) {
            Some(on) => visitor.visit_bool(on),
            None => Err(mismatch(self.0, &visitor)),
        }
    }

    numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i8 deserialize_i16
        deserialize_i32 deserialize_i64 deserialize_f32 deserialize_f64);

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeError> {
        match self.0 {
            Value::String(text) => visitor.visit_str(text),
            Value::Number(number) => visitor.visit_str(&number.to_string()),
            other => Err(mismatch(other, &visitor)),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeError> {
        let items = match self.0 {
            Value::Array(items) => items,
            // Words with spaces or commas between them may be one item or several.
            Value::String(one) if !one.contains([' ', ',']) => std::slice::from_ref(self.0),
            Value::Object(_) => std::slice::from_ref(self.0),
            other => return Err(mismatch(other, &visitor)),
        };
        visitor.visit_seq(Items(items.iter().enumerate()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeError> {
        // These names are the user's own, so only the plainest remarks are known as such.
        let is_data = |name: &str| !name.starts_with("//") && !matches!(name, "_comment" | "$comment");
        let members = self.0.as_object().ok_or_else(|| mismatch(self.0, &visitor))?;
        visitor.visit_map(Members::of_map(members, is_data))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, TypeError> {
        let members = self.0.as_object().ok_or_else(|| mismatch(self.0, &visitor))?;
        visitor.visit_map(Members::of_struct(members, fields)?)
    }

    /// Only for choices that hold no data.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, TypeError> {
        let choice = self.0.as_str().and_then(|written| spelling(written, choices));
        let unknown = || {
            TypeError::custom(text!(
                "must be one of {}, not {}",
                "必须是 {} 之一，而不是 {}",
                choices.join(", "),
                self.0
            ))
        };
        visitor.visit_enum(StrDeserializer::new(choice.ok_or_else(unknown)?))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, TypeError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeError> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any!(char str bytes byte_buf unit unit_struct tuple tuple_struct identifier);
}

fn mismatch(value: &Value, expected: &dyn de::Expected) -> TypeError {
    TypeError::invalid_type(value.as_str().map_or(de::Unexpected::Other(""), de::Unexpected::Str), expected)
}

fn spelling(written: &str, known: &[&'static str]) -> Option<&'static str> {
    let exact = known.iter().find(|name| **name == written);
    exact.or_else(|| known.iter().find(|name| fold(name) == fold(written))).copied()
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Value>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = TypeError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, TypeError> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Typed(item)).map(Some).map_err(|mismatch| mismatch.under(&index.to_string()))
    }
}

/// The last comes first.
struct Members<'a>(Vec<Member<'a>>);

struct Member<'a> {
    written: &'a str,
    name: &'a str,
    value: &'a Value,
}

impl<'a> Members<'a> {
    fn of_map(members: &'a Map<String, Value>, is_data: fn(&str) -> bool) -> Self {
        let data = members.iter().rev().filter(|(name, _)| is_data(name));
        Self(data.map(|(name, value)| Member { written: name, name, value }).collect())
    }

    fn of_struct(members: &'a Map<String, Value>, fields: &[&'static str]) -> Result<Self, TypeError> {
        let mut found = Vec::new();
        for (written, value) in members.iter().filter(|(name, value)| !is_remark(name) && !value.is_null()) {
            let name = spelling(written, fields);
            // Other programs' keys pass, but a hook with a misspelt `matcher` would match every call.
            let is_near = |field: &&&str| {
                field.len().min(written.len()) > 4
                    && written.len() < 64
                    && strsim::osa_distance(&fold(field), &fold(written)) == 1
            };
            if name.is_none()
                && let Some(meant) = fields.iter().find(is_near)
            {
                let problem = text!(
                    "there is no such key; did you mean \"{meant}\"?",
                    "没有这个键；是否想写“{meant}”？"
                );
                return Err(TypeError::custom(problem).under(written));
            }
            found.push(Member { written, name: name.unwrap_or(written), value });
        }
        found.reverse();
        Ok(Self(found))
    }
}

impl<'de> de::MapAccess<'de> for Members<'_> {
    type Error = TypeError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, TypeError> {
        let Some(member) = self.0.last() else { return Ok(None) };
        let key = seed.deserialize(StrDeserializer::<TypeError>::new(member.name));
        key.map(Some).map_err(|mismatch| mismatch.under(member.written))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, TypeError> {
        let member = self.0.pop().ok_or_else(|| TypeError::custom("a value has no name"))?;
        seed.deserialize(Typed(member.value)).map_err(|mismatch| mismatch.under(member.written))
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Section {
        refresh_ms: u64,
        enabled: bool,
        hosts: Vec<String>,
        mode: crate::protocol::Mode,
    }

    #[test]
    fn a_section_is_the_same_however_it_was_typed() {
        let clean = json!({"refreshMs": 5, "enabled": true, "hosts": ["80"], "mode": "dontAsk"});
        for loose in [
            json!({"refresh_ms": "5", "Enabled": "TRUE", "hosts": "80", "MODE": "dont-ask", "//": "why"}),
            json!({"RefreshMS": 5.0, "enabled": 1, "hosts": [80], "mode": "DontAsk", "theirs": [], "x": null}),
        ] {
            assert_eq!(typed::<Section>(&loose).unwrap(), serde_json::from_value(clean.clone()).unwrap());
        }
    }

    #[test]
    fn a_misfit_is_named_and_its_text_is_not_repeated() {
        for (written, expected) in [
            (json!({"refreshMs": "sk-private"}), "refreshMs: must be a whole number, not text"),
            (json!({"refreshMs": 0.5}), "refreshMs: must be a whole number"),
            (json!({"hosts": "a, b"}), "hosts: must be a list, in [ ], not text"),
            (json!({"hosts": ["a", []]}), "hosts.1: must be text, in quotes"),
            (json!({"enabeld": false}), "enabeld: there is no such key; did you mean \"enabled\"?"),
            (json!({"enabled": true, "Enabled": false}), "duplicate field `enabled`"),
            (json!([]), "must be an object, in { }"),
        ] {
            assert_eq!(typed::<Section>(&written).unwrap_err().to_string(), expected);
        }
    }
}
