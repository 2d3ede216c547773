//! Reads Deep Code's stored conversations. Its files are only ever read.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use super::catalog::Thread;
use super::conversation::title_of;
use super::{Entry, FORMAT_VERSION, Folder, Header};
use crate::deepseek::{Message, ToolCall};
use crate::settings::Dirs;
use crate::workspace::files::{Files, Local};

const INDEX: &str = "sessions-index.json";
/// Pictures are inline, so a conversation can be far larger than a file that users write.
const MAX_BYTES: u64 = 512 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Index {
    original_path: PathBuf,
    /// Parsed one by one, so that a bad entry costs only itself.
    entries: Vec<Box<serde_json::value::RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    id: String,
    summary: Option<String>,
    create_time: Timestamp,
    update_time: Timestamp,
    active_tokens: Option<u64>,
    usage_per_model: Option<BTreeMap<String, serde::de::IgnoredAny>>,
}

/// The conversations that Deep Code had in `project`, or in any.
pub(super) fn list(dirs: &Dirs, project: Option<&Path>) -> Vec<Thread> {
    let threads = folders(dirs, project).filter_map(|folder| listed_in(&folder)).flatten();
    threads.filter(|thread| project.is_none_or(|path| thread.project == path)).collect()
}

/// A line for each index that cannot be read. Only an index says whose conversations lie beside it.
pub fn unreadable(dirs: &Dirs, project: Option<&Path>) -> Vec<String> {
    let fault = |folder: PathBuf| {
        let (path, error) = (folder.join(INDEX), index_of(&folder).err()?);
        path.exists().then(|| {
            format!("Deep Code's conversations are left out until {} is mended: {error:#}", path.display())
        })
    };
    folders(dirs, project).filter_map(fault).collect()
}

fn folders(dirs: &Dirs, project: Option<&Path>) -> impl Iterator<Item = PathBuf> {
    let folders = fs::read_dir(dirs.config.join("projects")).into_iter().flatten().flatten();
    let may_belong = move |folder: &fs::DirEntry| {
        project.is_none_or(|path| may_hold(&folder.file_name().to_string_lossy(), path))
    };
    folders.filter(may_belong).map(|folder| folder.path())
}

fn index_of(folder: &Path) -> Result<Index> {
    Ok(serde_json::from_str(&read(&folder.join(INDEX))?)?)
}

/// Whether a folder of this name can be that of `project` or of a folder in it. Deep Code names it
/// after the path or, if that is long, ends it with a hash.
fn may_hold(name: &str, project: &Path) -> bool {
    let code =
        project.to_string_lossy().trim_start_matches(r"\\?\").replace(['/', '\\'], "-").replace(':', "");
    let is_hash = |end: &str| end.len() == 16 && end.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.to_lowercase().starts_with(&code.to_lowercase()) || name.rsplit('-').next().is_some_and(is_hash)
}

fn listed_in(folder: &Path) -> Option<Vec<Thread>> {
    let index = index_of(folder).ok()?;
    // Deep Code's project is the folder that it started in; ours is the repository around that.
    let project =
        Dirs::find(Some(&index.original_path)).map_or(index.original_path.clone(), |dirs| dirs.project);
    let thread = |entry: Listed| {
        let id = entry.id.parse::<uuid::Uuid>().ok()?.to_string();
        Some(Thread {
            source: Some(Some(folder.join(format!("{}.jsonl", entry.id))).filter(|file| file.is_file())?),
            id,
            title: title_of(&entry.summary.unwrap_or_default()),
            project: project.clone(),
            cwd: index.original_path.clone(),
            created: entry.create_time,
            updated: entry.update_time,
            context_tokens: entry.active_tokens.unwrap_or(0),
            model: entry.usage_per_model.and_then(|models| models.into_keys().next()).unwrap_or_default(),
            ..Thread::default()
        })
    };
    Some(index.entries.iter().filter_map(|entry| thread(serde_json::from_str(entry.get()).ok()?)).collect())
}

fn read(path: &Path) -> Result<String> {
    Ok(without_half_characters(encoding_rs::UTF_8.decode(&Local.read(path, MAX_BYTES)?).0.into_owned()))
}

/// JavaScript cuts text between the halves of an emoji and writes the half as an escape, which would cost
/// the whole message or conversation.
fn without_half_characters(json: String) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)").expect("the pattern is valid")
    });
    if !json.contains(r"\ud") {
        return json;
    }
    let whole = |found: &Captures| if found.get(1).is_some() { "\u{fffd}" } else { &found[0] }.to_owned();
    ESCAPE.replace_all(&json, whole).into_owned()
}

/// A conversation as our log would hold it. The projection answers any call that has no result.
pub(super) fn entries(thread: &Thread, source: &Path) -> Result<Vec<Entry>> {
    let text = read(source).with_context(|| format!("cannot read {}", source.display()))?;
    let mut entries = vec![Entry::Header(Header {
        version: FORMAT_VERSION,
        id: thread.id.clone(),
        created: thread.created,
        project: thread.project.to_string_lossy().into_owned(),
        cwd: thread.cwd.to_string_lossy().into_owned(),
        ..Header::default()
    })];
    let mut turn = 0;
    let lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    entries.extend(
        lines.filter(|line| line["compacted"] != true).filter_map(|line| entry(&line, thread, &mut turn)),
    );
    ensure!(entries.len() > 1, "{} holds no readable message", source.display());
    let note = "The conversation so far took place in another program. Use only the tools that you have now.";
    entries.push(Entry::note(None, note));
    Ok(entries)
}

fn entry(line: &Value, thread: &Thread, turn: &mut u64) -> Option<Entry> {
    let string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (text, params) = (string(&line["content"]), &line["messageParams"]);
    Some(match line["role"].as_str()? {
        "system" if line["meta"]["isSummary"] == true => Entry::note(None, &text),
        "user" => {
            *turn += 1;
            let pictures = line["contentParams"].as_array().map_or(0, Vec::len);
            let sent = text.clone()
                + &"\n[A picture was attached here; it is no longer available.]".repeat(pictures);
            let at = string(&line["createTime"]).parse().unwrap_or(thread.created);
            Entry::Prompt {
                turn: *turn,
                at,
                typed: text,
                message: Arc::new(Message::User { text: sent, pictures: Vec::new() }),
            }
        }
        "assistant" => {
            let call = |call: &Value| {
                let (id, name) =
                    (call["id"].as_str()?.to_owned(), call["function"]["name"].as_str()?.to_owned());
                Some(ToolCall {
                    id,
                    name,
                    arguments: call["function"]["arguments"].as_str().unwrap_or("{}").to_owned(),
                })
            };
            let calls: Vec<_> =
                params["tool_calls"].as_array().into_iter().flatten().filter_map(call).collect();
            (!text.is_empty() || !calls.is_empty()).then_some(())?;
            Entry::Reply(Arc::new(Message::Assistant {
                text,
                reasoning: string(&params["reasoning_content"]),
                calls,
            }))
        }
        "tool" => {
            let message = Message::Tool {
                call_id: params["tool_call_id"].as_str()?.to_owned(),
                text,
                pictures: Vec::new(),
            };
            Entry::Result { message: Arc::new(message), shown: Value::Null }
        }
        _ => return None,
    })
}

/// Makes it a conversation of ours, whole or not at all.
pub(super) fn copy(dirs: &Dirs, thread: &Thread, source: &Path) -> Result<()> {
    let mut lines = Vec::new();
    for entry in entries(thread, source)? {
        // Deep Code does not record which calls had begun, so each may have.
        let calls = match &entry {
            Entry::Reply(message) if let Message::Assistant { calls, .. } = &**message => calls.clone(),
            _ => Vec::new(),
        };
        for entry in
            std::iter::once(entry).chain(calls.into_iter().map(|call| Entry::Started { call_id: call.id }))
        {
            serde_json::to_writer(&mut lines, &entry)?;
            lines.push(b'\n');
        }
    }
    let folder = Folder::new(dirs, &thread.id);
    let write = || {
        dirs.create_store()?;
        fs::create_dir_all(&folder.0)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder.0)?;
        file.write_all(&lines)?;
        anyhow::Ok(file.persist_noclobber(folder.log())?)
    };
    write().map(drop).with_context(|| format!("cannot import {}", source.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_a_character_is_replaced_and_nothing_else() {
        let json = without_half_characters(r#""a\ud83d \ud83d\ude00 \\ud83d \ude00""#.into());
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), "a\u{fffd} 😀 \\ud83d \u{fffd}");
    }

    #[test]
    fn folders_are_narrowed_by_name() {
        for (name, project, expected) in [
            ("-srv-app", "/srv/app", true),
            ("-srv-app-src", "/srv/app", true),
            ("c-Users-me-app", r"\\?\C:\Users\me\app", true),
            ("app-0123456789abcdef", "/a/very/long/path/app", true),
            ("-srv-other", "/srv/app", false),
        ] {
            assert_eq!(may_hold(name, project.as_ref()), expected, "{name}");
        }
    }
}
