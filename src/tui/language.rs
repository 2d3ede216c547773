//! English and Simplified Chinese. The catalogue is keyed by the English text; `{}` stands for a value.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    English,
    Chinese,
}

thread_local!(static CURRENT: Cell<Language> = const { Cell::new(Language::English) });

#[derive(Deserialize)]
struct Catalogue {
    /// What `t!` is called with.
    interface: HashMap<String, String>,
    /// Phrases that arrive in events, already filled in.
    engine: HashMap<String, String>,
}

static CHINESE: LazyLock<Catalogue> = LazyLock::new(|| {
    serde_json::from_str(include_str!("zh-CN.json")).expect("the bundled catalogue is valid")
});

impl Language {
    /// From a tag such as `zh-CN` or `en_GB.UTF-8`.
    pub fn of(tag: &str) -> Option<Self> {
        match tag.trim().to_lowercase().split(['-', '_', '.']).next()? {
            "zh" | "chinese" | "中文" | "简体中文" => Some(Self::Chinese),
            "en" | "english" => Some(Self::English),
            _ => None,
        }
    }

    pub fn of_locale() -> Self {
        let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_MESSAGES", "LANG"].into_iter().find_map(set);
        locale.and_then(|tag| Self::of(&tag)).unwrap_or(Self::English)
    }

    pub fn current() -> Self {
        CURRENT.get()
    }

    pub fn apply(self) {
        CURRENT.set(self);
    }
}

/// `t!("{} lines", 3)`, in the user's language.
macro_rules! t {
    ($english:literal $(, $value:expr)* $(,)?) => {
        $crate::tui::language::translate($english, &[$(&$value),*])
    };
}
pub(crate) use t;

pub fn translate(english: &str, values: &[&dyn Display]) -> String {
    let translated = (CURRENT.get() == Language::Chinese).then(|| CHINESE.interface.get(english)).flatten();
    fill(translated.map_or(english, String::as_str), values)
}

/// One of the engine's phrases in the user's language; any other text as it is.
pub fn phrase(text: &str) -> String {
    if CURRENT.get() == Language::English {
        return text.to_owned();
    }
    if let Some(translated) = CHINESE.engine.get(text) {
        return translated.clone();
    }
    let fitting = CHINESE
        .engine
        .iter()
        .filter_map(|(english, chinese)| Some((english, chinese, holes(english, text)?)));
    match fitting.max_by_key(|(english, ..)| (english.len(), *english)) {
        Some((_, chinese, values)) => {
            fill(chinese, &values.iter().map(|v| v as &dyn Display).collect::<Vec<_>>())
        }
        None => text.to_owned(),
    }
}

fn fill(template: &str, values: &[&dyn Display]) -> String {
    let mut text = String::new();
    let mut values = values.iter();
    for piece in template.split("{}") {
        text.push_str(piece);
        if let Some(value) = values.next() {
            let _ = write!(text, "{value}");
        }
    }
    text
}

/// What was filled into `template` to make `text`.
fn holes<'a>(template: &str, text: &'a str) -> Option<Vec<&'a str>> {
    let (first, others) = template.split_once("{}")?;
    let mut pieces: Vec<&str> = others.split("{}").collect();
    let mut rest = text.strip_prefix(first)?.strip_suffix(pieces.pop()?)?;
    let mut values = Vec::new();
    for piece in pieces {
        let (value, after) = rest.split_once(piece)?;
        values.push(value);
        rest = after;
    }
    values.push(rest);
    Some(values)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;

    use super::*;
    use crate::agent::SLASH_COMMANDS;

    fn source(folder: &str) -> String {
        let files = ignore::Walk::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).flatten();
        let code = files.filter(|file| file.path().extension().is_some_and(|end| end == "rs"));
        code.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect()
    }

    #[test]
    fn the_catalogue_has_no_missing_or_stale_entry() {
        let call = regex::Regex::new(r#"\bt!\(\s*("(?:[^"\\]|\\.)*")"#).unwrap();
        let code = source("src/tui");
        let used: BTreeSet<String> =
            call.captures_iter(&code).map(|c| serde_json::from_str(&c[1]).unwrap()).collect();
        let known: BTreeSet<String> = CHINESE.interface.keys().cloned().collect();
        assert_eq!(used.symmetric_difference(&known).collect::<Vec<_>>(), Vec::<&String>::new());
        for command in SLASH_COMMANDS {
            assert!(CHINESE.engine.contains_key(command.summary), "{}", command.summary);
        }
        for (english, chinese) in CHINESE.interface.iter().chain(&CHINESE.engine) {
            assert_eq!(english.matches("{}").count(), chinese.matches("{}").count(), "{english}");
        }
    }

    #[test]
    fn filled_phrases_are_recognised() {
        assert_eq!(holes("{} hits in {} files", "2 hits in 1 files"), Some(vec!["2", "1"]));
        assert_eq!(holes("{} hits", "2 misses"), None);
        Language::Chinese.apply();
        assert_eq!(phrase("Leave"), "退出");
        assert_eq!(phrase("what a model wrote"), "what a model wrote");
    }
}
