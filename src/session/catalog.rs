//! Lists conversations from a small index in each project's folder, without opening their logs.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::log::Log;
use super::{Conversation, Folder, Session};
use crate::settings::Dirs;

const INDEX: &str = "index.jsonl";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    pub id: String,
    pub title: String,
    pub project: PathBuf,
    pub cwd: PathBuf,
    pub branch: Option<String>,
    pub agent: Option<String>,
    pub created: Timestamp,
    pub updated: Timestamp,
    pub prompts: u32,
    pub context_tokens: u64,
    pub model: String,
}

/// The latest line about a conversation wins.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Thread(Box<Thread>),
    Renamed { id: String, title: String },
    Deleted { id: String },
}

impl Thread {
    pub fn of(conversation: &Conversation, updated: Timestamp) -> Self {
        let header = conversation.header.clone();
        Self {
            id: header.id,
            title: conversation.title(),
            project: header.project.into(),
            cwd: header.cwd.into(),
            branch: header.branch,
            agent: header.agent,
            created: header.created,
            updated,
            prompts: conversation.prompts().count() as u32,
            context_tokens: conversation.context_tokens(),
            model: conversation.setup.model.clone(),
        }
    }
}

/// Notes that this conversation has just been used.
pub fn touch(session: &Session) -> Result<()> {
    let Some(project_folder) = session.folder.0.parent().filter(|_| session.is_stored()) else {
        return Ok(());
    };
    append(project_folder, &Line::Thread(Box::new(Thread::of(&session.conversation, Timestamp::now()))))
}

/// Newest first. With no project, those of every project.
pub fn list(dirs: &Dirs, project: Option<&Path>) -> Result<Vec<Thread>> {
    let mut threads: Vec<Thread> =
        project_folders(dirs, project).iter().flat_map(|f| read_index(f)).collect();
    threads.sort_by_key(|thread| std::cmp::Reverse(thread.updated));
    Ok(threads)
}

/// Every stored conversation, with its folder.
pub fn everything(dirs: &Dirs) -> Vec<(Thread, Folder)> {
    let within = |project: PathBuf| {
        read_index(&project).into_iter().map(move |thread| {
            let folder = Folder(project.join(&thread.id));
            (thread, folder)
        })
    };
    project_folders(dirs, None).into_iter().flat_map(within).collect()
}

/// The id of this project's conversation that starts with `wanted`, or of its latest.
pub fn find(dirs: &Dirs, wanted: Option<&str>) -> Result<String> {
    let threads = list(dirs, Some(&dirs.project))?;
    let Some(wanted) = wanted.map(str::to_ascii_lowercase) else {
        return Ok(threads.into_iter().next().context("this project has no conversation yet")?.id);
    };
    let mut matching = threads.into_iter().filter(|thread| thread.id.starts_with(&wanted));
    match (matching.next(), matching.next()) {
        (Some(thread), None) => Ok(thread.id),
        (Some(_), Some(_)) => bail!("several conversations start with {wanted}; give more of the id"),
        _ => bail!("this project has no conversation {wanted}; `deepcode threads list` shows them"),
    }
}

pub fn rename(dirs: &Dirs, id: &str, title: &str) -> Result<()> {
    let line = Line::Renamed { id: find(dirs, Some(id))?, title: title.to_owned() };
    append(&Folder::of_project(dirs, &dirs.project), &line)
}

pub fn delete(dirs: &Dirs, id: &str) -> Result<()> {
    let id = find(dirs, Some(id))?;
    let folder = Folder::new(dirs, &id);
    drop(Log::open(&folder.log())?);
    fs::remove_dir_all(&folder.0).with_context(|| format!("cannot delete {}", folder.0.display()))?;
    append(&Folder::of_project(dirs, &dirs.project), &Line::Deleted { id })
}

fn project_folders(dirs: &Dirs, project: Option<&Path>) -> Vec<PathBuf> {
    match project {
        Some(project) => vec![Folder::of_project(dirs, project)],
        None => fs::read_dir(dirs.store.join("conversations"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|e| e.path())
            .collect(),
    }
}

fn read_index(project_folder: &Path) -> Vec<Thread> {
    let bytes = fs::read(project_folder.join(INDEX)).unwrap_or_default();
    let (mut threads, mut titles) = (HashMap::new(), HashMap::new());
    for line in bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
        match line {
            Line::Thread(thread) => drop(threads.insert(thread.id.clone(), *thread)),
            Line::Renamed { id, title } => drop(titles.insert(id, title)),
            Line::Deleted { id } => drop((threads.remove(&id), titles.remove(&id))),
        }
    }
    threads.into_values().map(|t| Thread { title: titles.remove(&t.id).unwrap_or(t.title), ..t }).collect()
}

fn append(project_folder: &Path, line: &Line) -> Result<()> {
    let path = project_folder.join(INDEX);
    // The line feed comes first, so a line torn by a crash never joins the next.
    let text = format!("\n{}", serde_json::to_string(line)?);
    let write = |mut file: File| file.write_all(text.as_bytes());
    OpenOptions::new()
        .append(true)
        .create(true)
        .open(&path)
        .and_then(write)
        .with_context(|| format!("cannot write {}", path.display()))
}
