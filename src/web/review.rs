//! Reviewing changes, and undoing them.

use std::path::PathBuf;

use super::html;
use super::patch::Patch;
use super::view::Handle;
use crate::protocol::error::{Context, Result, ensure};
use crate::protocol::{Attachment, Comment, DiffScope, Prompt, Selection, UndoPoint, UndoScope, text};
use crate::workspace::tasks::blocking;

pub async fn changes(
    view: &Handle,
    scope: DiffScope,
    file: Option<PathBuf>,
    has_reverted: bool,
) -> Result<Vec<Patch>> {
    let mut changes = view.engine()?.changes_in(scope.clone()).await?;
    changes.files.retain(|change| file.as_ref().is_none_or(|file| *file == change.path));
    Ok(vec![Patch::panel(html::changes::review(&changes, &scope, &view.cwd, has_reverted))])
}

pub async fn comment(view: &Handle, mut comments: Vec<Comment>) -> Result<Vec<Patch>> {
    comments.retain(|comment| !comment.text.trim().is_empty());
    ensure!(!comments.is_empty(), "Write a comment under a change first.", "请先在某处改动下写评论。");
    view.engine()?.comment(comments).await?;
    Ok(vec![Patch::panel(Default::default())])
}

pub async fn preview(view: &Handle, turn: Option<u64>) -> Result<Vec<Patch>> {
    let points = view.engine()?.undo_points().await?;
    let latest = points.last().context(text!("There is nothing to undo.", "没有可撤销的内容。"))?;
    let turn = turn.unwrap_or(latest.turn);
    let preview = view.engine()?.undo_preview(turn).await;
    Ok(vec![Patch::panel(html::changes::undo(&points, turn, &preview, &view.cwd))])
}

/// Left as offered, a file that the user edits while the preview is open is still spared.
pub fn selection(files: Vec<PathBuf>, offered: &[PathBuf], has_doubts: bool) -> Selection {
    match files == offered {
        true if has_doubts => Selection::Certain,
        true => Selection::Whole,
        false => Selection::Only(files),
    }
}

pub async fn undo(view: &Handle, turn: u64, scope: UndoScope, selection: Selection) -> Result<Vec<Patch>> {
    let is_busy = view.with(|view| view.transcript.is_busy()).await?;
    ensure!(!is_busy, "Stop the turn first.", "请先停止本轮。");
    let point = view.engine()?.undo_points().await?.into_iter().find(|point| point.turn == turn);
    view.engine()?.undo(turn, scope, selection).await?;
    let given_back = |point: UndoPoint| {
        // The undo is done, so a picture that is gone must not look like its failure.
        let pictures = point.pictures.iter().filter_map(|path| Attachment::from_file(path).ok()).collect();
        super::compose::returned(Prompt { pictures, ..point.prompt.into() })
    };
    let draft = blocking(move || Ok(point.filter(|_| scope != UndoScope::Code).map(given_back))).await?;
    Ok([Patch::panel(Default::default())].into_iter().chain(draft).collect())
}
