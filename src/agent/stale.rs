//! Finds the files that the model has seen, and that something else has changed since.

use std::sync::Arc;

use anyhow::Result;

use super::compared::Changed;
use super::state::Agent;
use crate::workspace::tasks::blocking;

/// Of those that the model saw last.
const WATCHED_FILES: usize = 200;
const NAMED_FILES: usize = 10;

/// Names each change once.
pub async fn note(agent: &Agent) -> Result<Option<String>> {
    // Taken first, so that whatever these calls changed is found below.
    let mut own = agent.gate.snapshots.take_changed_by_commands();
    let is_first_look = agent.compared.is_first_look();
    if agent.services.remote.is_some() {
        return Ok(None);
    }
    let seen = agent.log.lock().conversation.transcript.versions(WATCHED_FILES);
    let seen = agent.compared.in_doubt(seen);
    if seen.is_empty() {
        return Ok(None);
    }
    let (compared, files) = (Arc::clone(&agent.compared), agent.services.files.clone());
    let mut changed = blocking(move || Ok(compared.changed(seen, &*files))).await?;
    if changed.is_empty() {
        return Ok(None);
    }
    agent.gate.snapshots.wait().await;
    own.extend(agent.gate.snapshots.take_changed_by_commands());
    changed.retain(|Changed { path, at, .. }| {
        !own.iter().any(|(ended, paths)| at.is_none_or(|at| at <= *ended) && paths.contains(path))
    });
    if is_first_look {
        // What commands changed before the conversation was resumed is known only to undo.
        let turns = Vec::from_iter(agent.log.lock().conversation.prompts().map(|(turn, ..)| turn));
        let (undo, paths) =
            (agent.gate.snapshots.undo.clone(), changed.iter().map(|it| it.path.clone()).collect());
        let own = blocking(move || Ok(undo.unchanged_since(&turns, &paths))).await?;
        changed.retain(|file| !own.contains(&file.path));
    }
    let name = |file: &Changed| {
        format!("{:?}{}", agent.place.show(&file.path), if file.is_deleted { " (deleted)" } else { "" })
    };
    let mut names: Vec<String> = changed.iter().take(NAMED_FILES).map(name).collect();
    names.extend((changed.len() > NAMED_FILES).then(|| format!("{} more", changed.len() - NAMED_FILES)));
    Ok((!names.is_empty()).then(|| {
        let note = format!(
            "The user or another program has changed these since you saw them: {}. Read one again before you \
             edit it, and keep those changes.",
            names.join(", ")
        );
        agent.services.secrets.clean(note)
    }))
}
