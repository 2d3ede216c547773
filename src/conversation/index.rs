//! A project's list of conversations: one small file, so that listing opens no log.
//!
//! It is only a cache. A conversation that it lacks is read from its log.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::catalog::StoredConversation;
use crate::protocol::error::{Context, Result};
use crate::protocol::text;
use crate::settings;

const INDEX: &str = "index.jsonl";
/// Superseded lines are dropped each time the file grows by this much.
const TIDY_BYTES: u64 = 256 << 10;

pub fn read(project_folder: &Path) -> Vec<StoredConversation> {
    latest(&fs::read(project_folder.join(INDEX)).unwrap_or_default()).map(|(stored, _)| stored).collect()
}

/// The last sound line about each conversation. Earlier ones are passed over without being parsed.
fn latest(bytes: &[u8]) -> impl Iterator<Item = (StoredConversation, &[u8])> {
    let (mut seen, mut end) = (HashSet::new(), bytes.len());
    memchr::memrchr_iter(b'\n', bytes).filter_map(move |start| {
        let line = &bytes[start..std::mem::replace(&mut end, start)];
        let id = line.strip_prefix(b"\n{\"id\":\"")?.split(|byte| *byte == b'"').next()?;
        let stored = (!seen.contains(id)).then(|| serde_json::from_slice(line).ok())??;
        seen.insert(id);
        Some((stored, line))
    })
}

pub fn add(project_folder: &Path, conversations: &[StoredConversation]) -> Result<()> {
    if conversations.is_empty() {
        return Ok(());
    }
    let mut lines = Vec::new();
    for stored in conversations {
        // The line feed comes first, so a line torn by a crash never joins the next.
        lines.push(b'\n');
        serde_json::to_writer(&mut lines, stored)?;
    }
    let path = project_folder.join(INDEX);
    let append = || {
        let _lock = lock(project_folder)?;
        let mut file = File::options().append(true).create(true).open(&path)?;
        file.write_all(&lines)?;
        let length = file.metadata()?.len();
        // Not every Windows drive can replace a file that is open.
        drop(file);
        // Several at once were missing, and so supersede nothing.
        if conversations.len() == 1 && length % TIDY_BYTES < lines.len() as u64 {
            tidy(project_folder)
        } else {
            Ok(())
        }
    };
    append().with_context(|| text!("cannot write {}", "无法写入 {}", path.display()))
}

/// Drops what the index says of conversations that are gone.
pub fn forget_deleted(project_folder: &Path) -> io::Result<()> {
    let _lock = lock(project_folder)?;
    tidy(project_folder)
}

pub fn stored_ids(project_folder: &Path) -> HashSet<String> {
    let entries = fs::read_dir(project_folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

fn tidy(project_folder: &Path) -> io::Result<()> {
    let (path, ids) = (project_folder.join(INDEX), stored_ids(project_folder));
    let bytes = fs::read(&path).unwrap_or_default();
    let lines: Vec<_> =
        latest(&bytes).filter(|(stored, _)| ids.contains(&stored.id)).map(|(_, line)| line).collect();
    let temporary = path.with_extension("new");
    fs::write(&temporary, lines.concat())?;
    settings::rename(&temporary, &path)
}

fn lock(project_folder: &Path) -> io::Result<File> {
    let file = File::create(project_folder.join("index.lock"))?;
    file.lock()?;
    Ok(file)
}
