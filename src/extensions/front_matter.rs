//! Splits a Markdown file into its front matter and body.
//!
//! People write front matter that is only nearly YAML (`description: Use when: deploying`), so each
//! top-level entry is read by itself: as YAML where it is YAML, else as the text that was typed.

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::settings::{fold, typed};

/// Entries that are words whatever they look like: `name: 2048`, `description: Fixes #12`.
const WORDS: [&str; 2] = ["name", "description"];
/// Folded. Taken for more of a description, these would restrict nothing.
const RESTRICTIONS: [&str; 3] = ["allowedtools", "disallowedtools", "disablemodelinvocation"];

/// Top-level keys reach `T` in lower case, and empty ones not at all. No front matter is an empty one.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<(T, &str)> {
    let (header, body) = split(text)?;
    let mut fields = Map::new();
    for (key, written) in entries(header)? {
        let key = key.trim().trim_matches(['"', '\'']).to_lowercase();
        match value(&key, written) {
            Value::Null => {}
            value => drop(fields.insert(key, value)),
        }
    }
    Ok((typed(&Value::Object(fields)).context("its front matter")?, body))
}

fn split(text: &str) -> Result<(&str, &str)> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut start = text.trim_start().lines();
    if start.next().is_some_and(|line| line.starts_with("```")) && start.next().is_some_and(is_fence) {
        bail!("its front matter is inside a code block; remove the ``` lines around it");
    }
    let Some((_, rest)) = text.trim_start().split_once('\n').filter(|(first, _)| is_fence(first)) else {
        return Ok(("", text.trim()));
    };
    let mut end = 0;
    for line in rest.split_inclusive('\n') {
        if is_fence(line) || line.trim_end() == "..." {
            return Ok((&rest[..end], rest[end + line.len()..].trim()));
        }
        end += line.len();
    }
    bail!("its front matter never ends; close it with a line of ---")
}

/// Each key, with everything between its colon and the next key.
fn entries(header: &str) -> Result<Vec<(&str, &str)>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut spans: Vec<(&str, usize, usize)> = Vec::new();
    let (mut end, mut margin) = (0, None);
    for line in header.split_inclusive('\n') {
        let start = end;
        end += line.len();
        let content = line.trim();
        let comment = content.starts_with('#') && margin.is_none_or(|margin| indent(line) <= margin);
        if content.is_empty() || comment {
            continue;
        }
        let outermost = indent(line) <= *margin.get_or_insert(indent(line));
        let key = line.find([':', '：']).map(|colon| &line[..colon]);
        // A description may be wrapped by hand, and a list's items may stand at the margin.
        let goes_on =
            content.starts_with("- ") || spans.last().is_some_and(|last| fold(last.0) == "description");
        let is_prose =
            |key: &str| goes_on && key.trim().contains(' ') && !RESTRICTIONS.contains(&&*fold(key));
        match (key.filter(|key| outermost && !is_prose(key)), spans.last_mut()) {
            (Some(key), _) => spans.push((key, start + line.ceil_char_boundary(key.len() + 1), end)),
            (None, Some(last)) => last.2 = end,
            (None, None) => bail!("its front matter starts with `{content}`; write `key: value`"),
        }
    }
    Ok(spans.into_iter().map(|(key, from, to)| (key, &header[from..to])).collect())
}

fn value(key: &str, written: &str) -> Value {
    let typed = written.trim();
    let typed = typed.split_once(" #").filter(|_| key == "name").map_or(typed, |(name, _comment)| name);
    if typed.is_empty() {
        return Value::Null;
    }
    let words = WORDS.contains(&key);
    let as_typed = || Value::String(super::text::one_line(typed));
    if words && !typed.starts_with(['"', '\'', '|', '>']) {
        return as_typed();
    }
    match serde_saphyr::from_str::<Value>(&format!("value: {written}")) {
        Ok(mut entry) => entry.get_mut("value").map(Value::take).unwrap_or_default(),
        Err(_) => as_typed(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(header: &str, expected: Value) {
        let text = format!("---\n{header}\n---\nBody\n---\nmore\n");
        assert_eq!(parse::<Value>(&text).unwrap(), (expected, "Body\n---\nmore"));
    }

    #[test]
    fn k1_descriptions_are_read_as_people_write_them() {
        for (written, meant) in [
            ("Use when: deploying", "Use when: deploying"),
            (">\n  Folded\n  text", "Folded text\n"),
            ("|-\n  # One\n\n  Two: 2", "# One\n\nTwo: 2"),
            ("\"Quoted: \\\"yes\\\"\" # why", "Quoted: \"yes\""),
            ("\"Deploy\" means ship", "\"Deploy\" means ship"),
            ("[beta] Fixes #12", "[beta] Fixes #12"),
            ("\n  On the next line: yes\n  and more", "On the next line: yes and more"),
            ("Wrapped by hand\nwith no indent: at all", "Wrapped by hand with no indent: at all"),
        ] {
            check(
                &format!("description: {written}\nname: 2048"),
                json!({"description": meant, "name": "2048"}),
            );
        }
    }

    #[test]
    fn other_entries_are_yaml() {
        check("# note\nManual: True # why\nempty:", json!({"manual": true}));
        check("tools:\n- Read\n- 'Bash(a:b)'\nturns: 5", json!({"tools": ["Read", "Bash(a:b)"], "turns": 5}));
        check(
            "  metadata:\n    a: false\n  hint: [a] [b]",
            json!({"metadata": {"a": false}, "hint": "[a] [b]"}),
        );
        check("name: a # why\nAllowed tools: Read", json!({"name": "a", "allowed tools": "Read"}));
        check(
            "description: a\nUse when: b\nDisallowed tools: Bash",
            json!({"description": "a Use when: b", "disallowed tools": "Bash"}),
        );
        check("name：部署", json!({"name": "部署"}));
    }

    #[test]
    fn front_matter_is_optional_but_must_end() {
        assert_eq!(parse::<Value>("# Title\n").unwrap(), (json!({}), "# Title"));
        assert!(parse::<Value>("---\nname: a\n").unwrap_err().to_string().contains("never ends"));
        assert!(
            parse::<Value>("```md\n---\nname: a\n---\n```").unwrap_err().to_string().contains("code block")
        );
    }
}
