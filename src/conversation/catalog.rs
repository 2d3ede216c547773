//! Lists, finds, renames and deletes conversations, Deep Code's among them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use super::import::unreadable;
use super::log::Log;
use super::{
    Conversation, ConversationLog, Folder, Spent, bills_in, import, index, read_entries, search, title_of,
};
use crate::protocol::error::{Context, Result, bail, ensure};
use crate::protocol::text;
use crate::settings::Dirs;
use crate::workspace::parallel::map_in_parallel;

/// In the store: an empty file for each of Deep Code's conversations that was deleted here, dated then.
const HIDDEN: &str = "hidden";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoredConversation {
    /// First, so that the index can tell whose a line is without parsing it.
    pub id: String,
    pub title: String,
    pub project: PathBuf,
    pub cwd: PathBuf,
    pub branch: Option<String>,
    pub agent: Option<String>,
    pub created: Timestamp,
    pub updated: Timestamp,
    /// 0 while it is only Deep Code's, whose index does not say.
    pub prompts: u32,
    pub messages: u32,
    pub context_tokens: u64,
    pub model: String,
    /// Deep Code's file, until it is first resumed here.
    #[serde(skip)]
    pub source: Option<PathBuf>,
    /// Its folder, if it was looked up from another project because its own is gone.
    #[serde(skip)]
    pub stranded_in: Option<Folder>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", text!("this project has no conversation {0}; `deepcode threads list` shows them", "此项目没有对话 {0}；`deepcode threads list` 可列出全部对话", self.0))]
pub struct NotFound(pub String);

impl StoredConversation {
    fn of(conversation: &Conversation, folder: &Folder, updated: Timestamp) -> Self {
        let header = conversation.header.clone();
        Self {
            id: header.id,
            title: folder.given_title().unwrap_or_else(|| conversation.title()),
            project: header.project.into(),
            cwd: header.cwd.into(),
            branch: header.branch,
            agent: header.agent,
            created: header.created,
            updated,
            prompts: conversation.prompts().count() as u32,
            messages: conversation.transcript.history.messages().len() as u32,
            context_tokens: conversation.context_tokens(),
            model: conversation.setup.model.clone(),
            source: None,
            stranded_in: None,
        }
    }

    pub fn folder(&self, dirs: &Dirs) -> Folder {
        self.stranded_in.clone().unwrap_or_else(|| Folder::new(dirs, &self.id))
    }

    /// One of Deep Code's becomes ours, or gains what was said there since it did.
    pub fn import(&self, dirs: &Dirs) -> Result<()> {
        match &self.source {
            Some(source) => import::copy(dirs, self, source),
            None => catch_up(dirs, &self.folder(dirs), &self.id),
        }
    }

    /// Reads it without taking its lock or importing it.
    pub fn read(&self, dirs: &Dirs) -> Result<Conversation> {
        let folder = self.folder(dirs);
        let entries = match &self.source {
            Some(source) => import::entries(self, source, None)?,
            None => {
                let mut entries = read_entries(&folder.log())?;
                if let Some(source) = import::source_of(dirs, &self.id) {
                    entries.extend(import::news(&entries, &source, None)?);
                }
                entries
            }
        };
        Ok(Conversation::of(entries, folder.pictures()))
    }
}

fn catch_up(dirs: &Dirs, folder: &Folder, id: &str) -> Result<()> {
    import::source_of(dirs, id).map_or(Ok(()), |source| import::catch_up(folder, &source))
}

/// Notes that this conversation has just been used.
pub fn touch(session: &ConversationLog) -> Result<()> {
    if !session.is_stored() {
        return Ok(());
    }
    // It was named before it had a folder.
    if let Some(title) = session.given_title.as_ref().filter(|_| !session.folder.title().exists()) {
        save_title(&session.folder, title)?;
    }
    let stored = StoredConversation::of(&session.conversation, &session.folder, Timestamp::now());
    // A search reads from the log whatever this could not add.
    let _ = search::catch_up(&session.folder);
    index::add(session.folder.of_its_project(), &[stored])
}

/// Newest first. With no project, those of every project.
pub fn list(dirs: &Dirs, project: Option<&Path>) -> Result<Vec<StoredConversation>> {
    let mut conversations: Vec<_> =
        project_folders(dirs, project).iter().flat_map(|folder| in_folder(folder)).collect();
    for theirs in import::list(dirs, project) {
        if Folder(Folder::of_project(dirs, &theirs.project).join(&theirs.id)).log().exists() {
            let ours = conversations.iter_mut().filter(|ours| ours.id == theirs.id);
            ours.for_each(|ours| ours.updated = ours.updated.max(theirs.updated));
        } else if !is_hidden(dirs, &theirs) {
            conversations.push(theirs);
        }
    }
    conversations.sort_unstable_by_key(|stored| std::cmp::Reverse(stored.updated));
    Ok(conversations)
}

/// Whether it was deleted here, and has not gone on in Deep Code since.
fn is_hidden(dirs: &Dirs, theirs: &StoredConversation) -> bool {
    let deleted = dirs.store.join(HIDDEN).join(&theirs.id).metadata().and_then(|mark| mark.modified());
    deleted.is_ok_and(|at| Timestamp::try_from(at).is_ok_and(|at| at >= theirs.updated))
}

/// Every conversation of ours, with its folder.
pub fn everything(dirs: &Dirs) -> Vec<(StoredConversation, Folder)> {
    let within = |project: PathBuf| {
        in_folder(&project).into_iter().map(move |stored| {
            let folder = Folder(project.join(&stored.id));
            (stored, folder)
        })
    };
    project_folders(dirs, None).into_iter().flat_map(within).collect()
}

/// This project's conversation whose id starts with `wanted`, or its latest. An id also finds one whose
/// project was moved or deleted, or is no longer this folder's, which nothing else could reach.
pub fn look_up(dirs: &Dirs, wanted: Option<&str>) -> Result<StoredConversation> {
    let mut conversations = list(dirs, Some(&dirs.project))?.into_iter();
    let faults = || unreadable(dirs, Some(&dirs.project)).into_iter();
    let explained = |error: anyhow::Error| faults().fold(error, anyhow::Error::context);
    let Some(wanted) = wanted.map(|id| id.trim().to_ascii_lowercase()) else {
        return conversations
            .next()
            .context(text!("this project has no conversation yet", "此项目还没有对话"))
            .map_err(explained);
    };
    ensure!(
        !wanted.is_empty(),
        "the id is empty; `deepcode threads list` shows the ids",
        "ID 是空的；`deepcode threads list` 可列出 ID"
    );
    let is_wanted = |stored: &StoredConversation| stored.id.starts_with(&wanted);
    let mut matching: Vec<_> = conversations.filter(is_wanted).collect();
    if matching.is_empty() {
        let is_stranded = |stored: &StoredConversation| !stored.project.exists() || stored.cwd == dirs.cwd;
        let stranded =
            everything(dirs).into_iter().filter(|(stored, _)| is_wanted(stored) && is_stranded(stored));
        matching.extend(
            stranded.map(|(stored, folder)| StoredConversation { stranded_in: Some(folder), ..stored }),
        );
    }
    match (matching.pop(), matching.pop()) {
        (Some(stored), None) => Ok(stored),
        (Some(_), Some(_)) => bail!(
            "several conversations start with {wanted}; give more of the id",
            "有多个对话以 {wanted} 开头；请给出更长的 ID"
        ),
        _ => Err(explained(NotFound(wanted).into())),
    }
}

/// The id of what [`look_up`] finds, ready to resume: one of Deep Code's is imported first.
pub fn find(dirs: &Dirs, wanted: Option<&str>) -> Result<String> {
    // A whole id needs no list, however many conversations there are.
    let whole = wanted.and_then(|id| id.parse::<uuid::Uuid>().ok()).map(|id| id.to_string());
    if let Some(id) = whole.filter(|id| Folder::new(dirs, id).log().is_file()) {
        catch_up(dirs, &Folder::new(dirs, &id), &id)?;
        return Ok(id);
    }
    let stored = look_up(dirs, wanted)?;
    ensure!(
        stored.stranded_in.is_none(),
        "that conversation belongs to {}, which is gone or is no longer this folder's project; carry it on here with -f {}",
        "该对话属于 {}，它已不存在或不再是此目录的项目；可用 -f {} 在这里继续",
        stored.project.display(),
        stored.id
    );
    stored.import(dirs)?;
    Ok(stored.id)
}

/// An empty title brings back the one made from the first prompt.
pub fn rename(dirs: &Dirs, id: &str, title: &str) -> Result<()> {
    let stored = look_up(dirs, Some(id))?;
    stored.import(dirs)?;
    let folder = stored.folder(dirs);
    save_title(&folder, title)?;
    index::add(
        folder.of_its_project(),
        &[StoredConversation::of(&stored.read(dirs)?, &folder, stored.updated)],
    )
}

pub fn rename_open(session: &mut ConversationLog, title: &str) -> Result<()> {
    if session.is_stored() {
        save_title(&session.folder, title)?;
    }
    session.given_title = Some(title_of(title));
    touch(session)
}

fn save_title(folder: &Folder, title: &str) -> Result<()> {
    fs::write(folder.title(), title).context(text!("cannot save the title", "无法保存标题"))
}

/// Deep Code's own file is never touched: its conversation only leaves our list.
pub fn delete(dirs: &Dirs, id: &str) -> Result<()> {
    let stored = look_up(dirs, Some(id))?;
    let (folder, StoredConversation { id, source, updated, project, .. }) = (stored.folder(dirs), stored);
    let lock = source.is_none().then(|| Log::open(&folder.log())).transpose()?;
    let remove = || {
        if import::list(dirs, Some(&dirs.project)).iter().any(|stored| stored.id == id) {
            dirs.create_store()?;
            fs::create_dir_all(dirs.store.join(HIDDEN))?;
            let mark = fs::File::create(dirs.store.join(HIDDEN).join(&id))?;
            mark.set_modified(UNIX_EPOCH + updated.max(Timestamp::now()).as_duration().unsigned_abs())?;
        }
        let Some(lock) = lock else { return Ok(()) };
        let spent = Spent::new(project, bills_in(&folder.log())?);
        fs::remove_file(folder.log())?;
        drop(lock);
        // Only now, since a full disk is a reason to delete.
        let removed = fs::remove_dir_all(&folder.0);
        spent.keep(dirs)?;
        removed?;
        index::forget_deleted(folder.of_its_project())
    };
    remove().with_context(|| text!("cannot delete conversation {id}", "无法删除对话 {id}"))
}

fn project_folders(dirs: &Dirs, project: Option<&Path>) -> Vec<PathBuf> {
    let all = || fs::read_dir(dirs.store.join("conversations")).into_iter().flatten().flatten();
    project.map_or_else(
        || all().map(|entry| entry.path()).collect(),
        |path| vec![Folder::of_project(dirs, path)],
    )
}

/// The folders decide what exists, so a crash or a lost index hides nothing.
fn in_folder(project_folder: &Path) -> Vec<StoredConversation> {
    let mut unindexed = index::stored_ids(project_folder);
    let mut conversations = index::read(project_folder);
    conversations.retain(|stored| unindexed.remove(&stored.id));
    let from_log = |id: &String| {
        let folder = Folder(project_folder.join(id));
        let updated = folder.log().metadata().ok()?.modified().ok()?.try_into().ok()?;
        let conversation = Conversation::of(read_entries(&folder.log()).ok()?, folder.pictures());
        (conversation.last_turn > 0).then(|| StoredConversation {
            id: id.clone(),
            ..StoredConversation::of(&conversation, &folder, updated)
        })
    };
    let found: Vec<_> = map_in_parallel(&Vec::from_iter(unindexed), from_log).into_iter().flatten().collect();
    // Listing must work on a full disk too.
    let _ = index::add(project_folder, &found);
    conversations.extend(found);
    conversations
}
