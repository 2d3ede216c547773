//! Finds the project's scripts that a setting names, so that trust can cover their content.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::settings::Dirs;

const EXTENSIONS: &[&str] = &[
    "sh", "bash", "zsh", "fish", "py", "js", "mjs", "cjs", "ts", "mts", "cts", "tsx", "rb", "pl", "php",
    "lua", "go", "jar", "awk", "mk", "ps1", "bat", "cmd", "exe", "so", "dylib", "wasm",
];

/// Each script with a digest of its content.
pub(super) fn named_in(dirs: &Dirs, value: &Value) -> BTreeMap<PathBuf, String> {
    let mut texts = Vec::new();
    strings(value, &mut texts);
    let mut folders = vec![dirs.project.clone(), dirs.cwd.clone()];
    let mut scripts = BTreeMap::new();
    let words: Vec<_> = texts.iter().flat_map(|text| words(text)).collect();
    // A `cwd` field or a `cd` may say where the other names start from.
    folders.extend(words.iter().map(|word| dirs.project.join(word)).filter(|path| path.is_dir()).take(8));
    for word in &words {
        for folder in &folders {
            let path: PathBuf = folder.join(word).components().collect();
            if path.starts_with(&dirs.project) && !scripts.contains_key(&path) {
                scripts.extend(digest(&path).map(|digest| (path, digest)));
            }
        }
    }
    scripts
}

fn strings<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => found.push(text),
        Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Value::Object(members) => members.values().for_each(|member| strings(member, found)),
        _ => {}
    }
}

/// Whatever in a command might be a path: the whole of it, its words, and the words within quoted ones.
fn words(text: &str) -> Vec<String> {
    let unquoted = text.replace(['"', '\''], "");
    let pieces = unquoted.split(|c: char| c.is_whitespace() || ";&|()<>=`".contains(c)).map(str::to_owned);
    let all = [text.to_owned()].into_iter().chain(shlex::split(text).unwrap_or_default()).chain(pieces);
    // `$CLAUDE_PROJECT_DIR/x` and `$(git rev-parse --show-toplevel)/x` both mean the project's `x`.
    let from_root = |word: &str| {
        let rest = word.split_once('/').filter(|_| word.starts_with(['$', '/']));
        rest.map(|(_, rest)| rest.to_owned())
    };
    all.flat_map(|word| [from_root(&word), Some(word)]).flatten().filter(|word| !word.is_empty()).collect()
}

/// `None` for data, such as a log or a database that the command itself keeps changing.
fn digest(path: &Path) -> Option<String> {
    let length = path.metadata().ok().filter(|about| about.is_file())?.len();
    let mut file = File::open(path).ok()?;
    let mut start = Vec::new();
    file.by_ref().take(4).read_to_end(&mut start).ok()?;
    let is_known =
        |extension: &std::ffi::OsStr| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
    if !(path.extension().is_none_or(is_known) || start.starts_with(b"#!") || start == b"\x7fELF") {
        return None;
    }
    let hash = blake3::Hasher::new().update(&start).update_reader(file).ok()?.finalize();
    Some(format!("{length} {hash}"))
}
