//! Undo and redo: the code through the snapshots, the conversation through the log.

use std::path::PathBuf;

use crate::agent::prompt::named_pictures;
use crate::agent::state::Agent;
use crate::conversation::Entry;
use crate::gate::no_undo;
use crate::protocol::error::{Context, Result, ensure};
use crate::protocol::{Event, Preview, Restored, Selection, UndoPoint, UndoScope, text};
use crate::workspace::tasks::blocking;

const MAX_NAMES: usize = 50;
/// Each takes a question to the editor.
const MAX_BUFFERS: usize = 1_000;

pub async fn points(agent: &Agent) -> Result<Vec<UndoPoint>> {
    agent.gate.snapshots.settle().await;
    let mut points: Vec<UndoPoint> = {
        let conversation = &agent.log.lock().conversation;
        let point = |entry: &Entry| {
            let Entry::Prompt { turn, at, typed, message, .. } = entry else { return None };
            let pictures = conversation.transcript.originals_of(message);
            Some(UndoPoint { turn: *turn, prompt: typed.clone(), pictures, at: *at, files: Vec::new() })
        };
        conversation.live().iter().filter_map(point).collect()
    };
    for point in points.iter_mut().filter(|point| !point.pictures.is_empty()) {
        // Those that the text names come last, and are read anew when it is sent again.
        let named = named_pictures(agent, &point.prompt).await?;
        point.pictures.truncate(point.pictures.len().saturating_sub(named));
    }
    let undo = agent.gate.snapshots.undo.clone();
    blocking(move || {
        Ok(points
            .into_iter()
            .map(|point| UndoPoint { files: undo.files(&[point.turn], false), ..point })
            .collect())
    })
    .await
}

pub async fn preview(agent: &Agent, turn: u64) -> Result<Preview> {
    ensure!(agent.services.remote.is_none(), no_undo());
    let (undo, turns) = (agent.gate.snapshots.undo.clone(), turns_from(agent, turn));
    save_buffers(agent, Some(turn)).await?;
    Ok(Preview { jobs: agent.running_jobs(), ..blocking(move || undo.preview(&turns)).await? })
}

/// Saves what the user has typed in the files of an undo from `turn`, or of a redo, so that it is merged.
async fn save_buffers(agent: &Agent, turn: Option<u64>) -> Result<()> {
    if agent.options.files.is_none() {
        return Ok(());
    }
    let (undo, files) = (agent.gate.snapshots.undo.clone(), agent.services.files.clone());
    let turns = turn.map(|turn| turns_from(agent, turn));
    blocking(move || {
        let paths = turns.map_or_else(|| undo.redone_files(), |turns| undo.files(&turns, false));
        Ok(paths.iter().take(MAX_BUFFERS).try_for_each(|path| files.save_if_edited(path))?)
    })
    .await
}

/// As a list for people or the model.
pub fn names(agent: &Agent, paths: &[PathBuf]) -> String {
    let shown = paths.iter().take(MAX_NAMES).map(|path| agent.place.show(path));
    Vec::from_iter(shown.chain((paths.len() > MAX_NAMES).then(|| "…".into()))).join(", ")
}

pub async fn undo(agent: &Agent, turn: u64, scope: UndoScope, selection: Selection) -> Result<Restored> {
    ensure!(scope == UndoScope::Conversation || agent.services.remote.is_none(), no_undo());
    let before = prompts(agent);
    ensure!(
        agent.log.lock().conversation.prompts().any(|(known, ..)| known == turn),
        "that prompt is no longer in the conversation",
        "那条消息已不在对话中"
    );
    if let Some(jobs) = agent.running_jobs() {
        agent.channel.warn(text!("Undo stops these jobs: {jobs}", "撤销会停止这些后台任务：{jobs}"));
    }
    agent.stop_background().await;
    let (conversation, code) = (scope != UndoScope::Code, scope != UndoScope::Conversation);
    let (undo, turns) = (agent.gate.snapshots.undo.clone(), turns_from(agent, turn));
    if code {
        save_buffers(agent, Some(turn)).await?;
    }
    let commit = logging(agent, Entry::Undone { turn, conversation, code });
    let files = match code {
        true => blocking(move || undo.restore(&turns, &selection, commit)).await?,
        false => commit().map(|()| Restored::default())?,
    };
    if conversation {
        // What waited for the next step belongs to the turns that are gone.
        agent.inbox.discard_notes();
        agent.return_prompts(agent.inbox.take_prompts());
        agent.jobs.take_ended();
    } else if !files.restored.is_empty() {
        let names = names(agent, &files.restored);
        let note = format!("The user undid your changes to {names}. Read them again before editing.");
        // The undo itself is done, so this must not look like its failure.
        agent.note(&note).unwrap_or_else(|error| agent.channel.warn(error));
    }
    announce(agent, Event::Undone { prompts: before - prompts(agent), files: files.clone() });
    Ok(files)
}

pub async fn redo(agent: &Agent) -> Result<Restored> {
    let before = prompts(agent);
    let code = agent
        .log
        .lock()
        .conversation
        .redoable()
        .context(text!("there is no undo to reverse", "没有可重做的撤销"))?;
    let undo = agent.gate.snapshots.undo.clone();
    if code {
        save_buffers(agent, None).await?;
    }
    let commit = logging(agent, Entry::Redone);
    let files = match code {
        true => blocking(move || undo.redo(commit)).await?,
        false => commit().map(|()| Restored::default())?,
    };
    announce(agent, Event::Redone { prompts: prompts(agent).saturating_sub(before), files: files.clone() });
    Ok(files)
}

/// The last step of a restore, which is rolled back if this fails.
fn logging(agent: &Agent, entry: Entry) -> impl FnOnce() -> Result<()> + use<> {
    let log = agent.log.clone();
    move || log.lock().append(entry)
}

fn announce(agent: &Agent, event: Event) {
    agent.channel.emit(event);
    agent.status.report();
    agent.update_catalog();
}

fn prompts(agent: &Agent) -> usize {
    agent.log.lock().conversation.prompts().count()
}

/// Turns whose messages alone were undone count too: their changes are still in the files.
pub fn turns_from(agent: &Agent, turn: u64) -> Vec<u64> {
    (turn..=agent.log.lock().conversation.last_turn).collect()
}
