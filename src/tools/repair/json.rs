//! Reads a call's arguments, mending only what has one possible meaning.

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use super::Repairs;

pub const CUT_OFF: &str = "the call was cut off before its arguments ended, so it was not run; \
                           send it again in smaller pieces";

pub fn parse(text: &str, repairs: &mut Repairs) -> Result<Value> {
    if text.trim().is_empty() {
        return Ok(Value::Object(Map::new()));
    }
    if let Ok(value) = serde_json::from_str(text) {
        return Ok(value);
    }
    let mended = mend(unfenced(text));
    // Some hosts send `{}` first, or the whole object twice.
    let values: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(&mended).into_iter().collect();
    let mut values = match values {
        Ok(values) => values,
        Err(error) if error.is_eof() => bail!(CUT_OFF),
        Err(error) => bail!("the arguments are not valid JSON ({error}); send the call again"),
    };
    values.retain(|value| value.as_object().is_none_or(|object| !object.is_empty()));
    values.dedup();
    if values.len() > 1 {
        bail!("the arguments hold several JSON values; send one call for each");
    }
    repairs.push("broken JSON");
    Ok(values.pop().unwrap_or_else(|| Value::Object(Map::new())))
}

fn unfenced(text: &str) -> &str {
    let inner = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inner.map_or(text, |inner| inner.strip_prefix("json").unwrap_or(inner))
}

/// Inside strings, escapes what must be escaped. Outside them, drops trailing commas and
/// rewrites Chinese punctuation and Python's constants.
fn mend(text: &str) -> String {
    const SPELLINGS: [(&str, &str); 9] = [
        ("，", ","),
        ("：", ":"),
        ("｛", "{"),
        ("｝", "}"),
        ("【", "["),
        ("】", "]"),
        ("True", "true"),
        ("False", "false"),
        ("None", "null"),
    ];
    let (mut mended, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(next) = rest.chars().next() {
        if let Some(inside) = rest.strip_prefix('"') {
            rest = mend_string(inside, &mut mended);
            continue;
        }
        let spelling = SPELLINGS.iter().find(|(wrong, _)| rest.starts_with(wrong));
        let (wrong, right) =
            spelling.copied().unwrap_or((&rest[..next.len_utf8()], &rest[..next.len_utf8()]));
        if matches!(right, "}" | "]") && mended.trim_end().ends_with(',') {
            mended.truncate(mended.trim_end().len() - 1);
        }
        mended.push_str(right);
        rest = &rest[wrong.len()..];
    }
    mended
}

/// Copies one string, whose opening quote has been read, and returns what follows it.
fn mend_string<'a>(inside: &'a str, mended: &mut String) -> &'a str {
    mended.push('"');
    let (mut chars, mut has_bare_backslash, mut controls) = (inside.chars(), false, Vec::new());
    let start = mended.len();
    while let Some(next) = chars.next() {
        match next {
            '"' => {
                mended.push('"');
                break;
            }
            '\\' if starts_escape(chars.as_str()) => {
                controls.extend(chars.as_str().starts_with(['b', 'f']).then_some(mended.len() - start));
                mended.extend(std::iter::once('\\').chain(chars.next()));
            }
            '\\' => {
                has_bare_backslash = true;
                mended.push_str("\\\\");
            }
            '\0'..' ' => mended.push_str(&format!("\\u{:04x}", next as u32)),
            _ => mended.push(next),
        }
    }
    // Beside `\d`, a `\b` is a word's edge and no backspace.
    if has_bare_backslash {
        let (string, mut copied) = (mended.split_off(start), 0);
        for at in controls {
            mended.extend([&string[std::mem::replace(&mut copied, at)..at], "\\"]);
        }
        mended.push_str(&string[copied..]);
    }
    chars.as_str()
}

fn starts_escape(after_backslash: &str) -> bool {
    match after_backslash.as_bytes() {
        [b'u', rest @ ..] => rest.iter().take(4).all(u8::is_ascii_hexdigit),
        [next, ..] => b"\"\\/bfnrt".contains(next),
        [] => true,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn mends_what_has_one_meaning() {
        for (text, expected) in [
            (r#"{"queries":["a",],}"#, json!({"queries": ["a"]})),
            ("{\"content\":\"a,]\n\tb\"}", json!({"content": "a,]\n\tb"})),
            (r#"{"pattern":"\d+\.rs C:\users"}"#, json!({"pattern": r"\d+\.rs C:\users"})),
            (r#"{"pattern":"\b\d+\b\n","a":"\b"}"#, json!({"pattern": "\\b\\d+\\b\n", "a": "\u{8}"})),
            (r#"{"a"："好，True"，"b":True}"#, json!({"a": "好，True", "b": true})),
            ("```json\n{\"a\":1}\n```", json!({"a": 1})),
            (r#"{}{"a":1}{"a":1}"#, json!({"a": 1})),
            ("", json!({})),
        ] {
            assert_eq!(parse(text, &mut Vec::new()).unwrap(), expected, "{text}");
        }
        for refused in [r#"{"a":1}{"a":2}"#, &("[".repeat(100_000) + &"]".repeat(100_000))] {
            assert!(parse(refused, &mut Vec::new()).is_err());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

        #[test]
        fn a_cut_off_call_is_never_completed(content in r#"[a-z{}\[\],:"\\\n好，]{0,24}"#) {
            let whole = json!({"content": content, "list": [content]}).to_string();
            for (end, _) in whole.char_indices().skip(1) {
                prop_assert_eq!(parse(&whole[..end], &mut Vec::new()).unwrap_err().to_string(), CUT_OFF);
            }
        }

        #[test]
        fn mending_keeps_valid_json(content in ".{0,24}") {
            let whole = json!({"content": content}).to_string();
            prop_assert_eq!(mend(&whole), whole);
        }
    }
}
