//! Edits the user's `settings.json`: locked, atomic and private, with comments and unknown keys kept.

use std::fs::{self, File};
use std::io::Write;

use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::document::{Document, options};
use super::layer::{elsewhere, may_be_foreign};
use super::{Dirs, Kind, Secret, keys, persist};
use crate::protocol::error::{Context, Result, bail, ensure};
use crate::protocol::text;

/// Sets the value at `key_path`, or with `None` removes it.
pub fn save(dirs: &Dirs, key_path: &[&str], value: Option<Value>) -> Result<()> {
    update(dirs, key_path, |_| value)
}

/// Saves a provider's key, or with `None` the key of the default endpoint.
pub fn save_key(dirs: &Dirs, provider: Option<&str>, key: &Secret) -> Result<()> {
    save_key_at(dirs, &provider.map_or(["env", "API_KEY"], |name| ["keys", name]), key)
}

pub fn save_key_at(dirs: &Dirs, key_path: &[&str], key: &Secret) -> Result<()> {
    save(dirs, key_path, Some(parse_key(key.expose())?.expose().into()))
}

/// A key as it is pasted, which may be from a header, a `.env` file or JSON.
pub fn parse_key(pasted: &str) -> Result<Secret> {
    let key = pasted.split_once("API_KEY=").map_or(pasted, |(_, value)| value);
    let key = key.trim_start().trim_start_matches("Bearer ").trim().trim_matches(['"', '\'', ',']);
    ensure!(
        !key.contains("***"),
        "that key is partly hidden; copy the whole one",
        "这个密钥被部分隐藏了，请复制完整的密钥"
    );
    ensure!(!key.is_empty(), "the key is empty", "密钥是空的");
    Kind::Key.check(&key.into()).map_err(|why| text!("that {why}", "输入的内容{why}"))?;
    Ok(Secret::new(key))
}

/// Remembers rules for this project and its worktrees alone.
pub fn always_allow(dirs: &Dirs, rules: &[String]) -> Result<()> {
    update(dirs, &["projects", &dirs.repository_key(), "allow"], |old| {
        let mut list = old.and_then(Value::as_array).cloned().unwrap_or_default();
        for rule in rules.iter().map(|rule| Value::from(rule.as_str())) {
            if !list.contains(&rule) {
                list.push(rule);
            }
        }
        Some(list.into())
    })
}

pub(super) fn update(
    dirs: &Dirs,
    path: &[&str],
    change: impl FnOnce(Option<&Value>) -> Option<Value>,
) -> Result<()> {
    update_file(dirs, &dirs.settings_file(), path, change)
}

/// Also for other files of the same form, such as a `.mcp.json`.
pub fn update_file(
    dirs: &Dirs,
    file: &std::path::Path,
    path: &[&str],
    change: impl FnOnce(Option<&Value>) -> Option<Value>,
) -> Result<()> {
    let cannot = || text!("cannot save {}", "无法保存 {}", file.display());
    dirs.create_store().with_context(cannot)?;
    let lock = File::create(dirs.store.join("settings.lock")).with_context(cannot)?;
    lock.lock().with_context(cannot)?;

    let document = Document::read_settings(file).context(text!("nothing was saved", "未保存任何内容"))?;
    if document.as_ref().is_some_and(may_be_foreign) {
        bail!(
            "{}: it has keys such as apiKey or costWarnCNY, which are those of another program called deepcode; {}",
            "{}：其中的 apiKey、costWarnCNY 等键属于另一个也叫 deepcode 的程序；{}",
            cannot(),
            elsewhere()
        );
    }
    let old = document.as_ref().and_then(|document| document.get(path));
    let new = change(old);
    if new.as_ref() == old {
        return Ok(());
    }
    let text =
        edit(document.as_ref().map_or("", |document| &document.text), path, new).with_context(cannot)?;

    // A link to a dotfiles repository stays a link.
    let target = super::real(file).unwrap_or(file.to_owned());
    let read_only = target.metadata().is_ok_and(|about| about.permissions().readonly());
    ensure!(!read_only, "{}: it is read-only", "{}：文件是只读的", cannot());
    let crlf = fs::read(&target).is_ok_and(|bytes| bytes.contains(&b'\r'));
    let text = if crlf { text.replace('\n', "\r\n") } else { text };
    let replace = || {
        // Only its owner can read a temporary file.
        let mut fresh = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&dirs.config))?;
        fresh.write_all(text.as_bytes())?;
        fresh.as_file().sync_all()?;
        persist(fresh.into_temp_path(), &target)
    };
    replace().with_context(cannot)
}

fn edit(text: &str, path: &[&str], value: Option<Value>) -> Result<String> {
    let (name, parents) = path.split_last().context(text!("no setting was named", "未指定设置项"))?;
    let root = CstRootNode::parse(text, &options())?;
    let mut object = root.object_value_or_set();
    let mut walked = Vec::new();
    for parent in parents {
        let found = property(&object, &walked, parent);
        let found = found.unwrap_or_else(|| object.append(parent, CstInputValue::Object(Vec::new())));
        let holds_data = |node: jsonc_parser::cst::CstNode| node.as_null_keyword().is_none();
        if found.object_value().is_none() && found.value().is_some_and(holds_data) {
            bail!("{parent} is not an object", "{parent} 不是对象");
        }
        object = found.object_value_or_set();
        walked.push(parent.to_string());
    }
    match (property(&object, &walked, name), value) {
        (Some(found), Some(value)) => found.set_value(input(value)),
        (Some(found), None) => found.remove(),
        (None, Some(value)) => drop(object.append(name, input(value))),
        (None, None) => {}
    }
    Ok(root.to_string())
}

fn property(object: &CstObject, parent: &[String], name: &str) -> Option<CstObjectProp> {
    let is_named = |written: String| keys::spelling(parent, &written) == name;
    object.properties().into_iter().find(|property| property.decoded_name().is_some_and(is_named))
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(on) => CstInputValue::Bool(on),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(map) => CstInputValue::Object(map.into_iter().map(|(k, v)| (k, input(v))).collect()),
    }
}
