//! Diffs, their review, and the preview of an undo.

use std::path::Path;

use maud::{Markup, html};
use serde_json::json;

use super::{coloured, json, spans};
use crate::present::feed::relative;
use crate::present::language::{local, t};
use crate::present::text::diff::{self, Row};
use crate::present::text::{age, clean, count_files, count_lines, start};
use crate::present::undo as wording;
use crate::protocol::{Changes, DiffScope, FileDiff, Hunk, Preview, Sign, UndoPoint, UndoScope};
use crate::web::actions::Action;

/// Past this many lines in a panel, a file is shown only when it is asked for.
const PANEL_LINES: usize = 1_500;
const UNDO_LINES: usize = 60;

pub fn file(change: &FileDiff, cwd: &Path) -> Markup {
    html! {
        h3.file.mono {
            span.strong data-path=(change.path.display()) { (clean(&relative(&change.path, cwd))) }
            span { (spans(&diff::counts(change.added, change.removed))) }
        }
    }
}

/// Its first `limit` lines.
pub fn diff(change: &FileDiff, limit: usize) -> Markup {
    let rows = (0..change.hunks.len())
        .flat_map(|hunk| diff::rows(change, hunk).enumerate().map(move |row| (hunk, row)));
    let hidden = length(change).saturating_sub(limit);
    html! {
        div.diff data-path=(change.path.display()) {
            @for (hunk, (index, line)) in rows.take(limit) {
                @if hunk > 0 && index == 0 { small aria-hidden="true" { "⋮" } }
                (row(&line))
            }
            @if hidden > 0 { small { "… " (count_lines(hidden)) } }
            (unkept(change))
        }
    }
}

fn length(change: &FileDiff) -> usize {
    change.hunks.iter().map(|hunk| hunk.lines.len()).sum()
}

fn unkept(change: &FileDiff) -> Markup {
    let kept =
        change.hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| line.sign != Sign::Same).count();
    let unkept = (change.added + change.removed).saturating_sub(kept);
    html! {
        @if unkept > 0 {
            small { (t!("… and {} more changed lines, too many to show", "… 另有 {} 行改动，过多未显示", unkept)) }
        } @else if change.hunks.is_empty() {
            small { (t!("There is no text to show.", "没有可显示的文本。")) }
        }
    }
}

fn row(Row { old, new, sign, pieces }: &Row) -> Markup {
    let cells = |mark: &str| {
        html! {
            @for number in [old, new] { i aria-hidden="true" { @if let Some(number) = number { (number) } } }
            i { (mark) }
            span {
                @for piece in pieces {
                    @let text = coloured(piece.role, &piece.text);
                    @if piece.emphasised { mark { (text) } } @else { (text) }
                }
            }
        }
    };
    match sign {
        Sign::Same => html! { div data-line=[new] { (cells("")) } },
        Sign::Added => html! { ins data-line=[new] { (cells("+")) } },
        Sign::Removed => html! { del { (cells("-")) } },
    }
}

/// Whether each of these files is drawn, by its lines.
fn fitting() -> impl FnMut(usize) -> bool {
    let mut used = 0;
    move |lines| {
        let fits = used == 0 || used + lines <= PANEL_LINES;
        used += if fits { lines } else { 0 };
        fits
    }
}

pub fn review(
    Changes { files, notes }: &Changes,
    scope: &DiffScope,
    cwd: &Path,
    has_reverted: bool,
) -> Markup {
    let typed = |scope: &DiffScope| match scope {
        DiffScope::Turn => "turn".to_owned(),
        DiffScope::Conversation => String::new(),
        DiffScope::Ref(name) => name.clone(),
    };
    let (against, mut fits) = (t!("Against a git ref", "对比 git 引用"), fitting());
    html! {
        (super::panel_head(&t!("Changes", "改动")))
        div.buttons.options {
            @for other in [DiffScope::Conversation, DiffScope::Turn] {
                button.quiet type="button" aria-pressed=(other == *scope) data-do=(Action::Review { scope: typed(&other), file: None }) {
                    (local(&other.title()))
                }
            }
            form.spread data-do=(Action::Review { scope: String::new(), file: None }) {
                input #against name="scope" value=[matches!(scope, DiffScope::Ref(_)).then(|| typed(scope))] placeholder=(against)
                    aria-label=(against) required autocapitalize="off" spellcheck="false";
            }
        }
        form #review .body data-scope=(json(scope)) data-do=(Action::Comment { comments: Vec::new() }) {
            @for note in notes { p.notice.attention { (clean(&local(note))) } }
            @if files.is_empty() { p.detail { (t!("No file was changed.", "没有文件被改动。")) } }
            @for change in files {
                (file(change, cwd))
                @if fits(length(change)) {
                    @for (index, it) in change.hunks.iter().enumerate() { (hunk(change, index, it, scope)) }
                    (unkept(change))
                } @else {
                    button type="button" data-do=(Action::Review { scope: typed(scope), file: Some(change.path.clone()) }) {
                        (t!("Show {}", "显示 {}", count_lines(length(change))))
                    }
                }
            }
        }
        footer.buttons {
            @if has_reverted {
                button type="button" data-do=(Action::Unrevert { scope: scope.clone() }) { (t!("Take the revert back", "取消还原")) }
            }
            button.primary form="review" { (t!("Send comments", "发送评论")) }
        }
    }
}

fn hunk(change: &FileDiff, index: usize, hunk: &Hunk, scope: &DiffScope) -> Markup {
    let revert = Action::Revert { scope: scope.clone(), path: change.path.clone(), hunk: hunk.clone() };
    let about = json!({"path": change.path.to_string_lossy(), "lines": hunk.lines});
    // By content, since reverting another hunk changes this one's numbers.
    let key = blake3::hash(
        json(&(change.path.to_string_lossy(), Vec::from_iter(hunk.lines.iter().map(|it| &it.text))))
            .as_bytes(),
    );
    let comment = t!("Comment", "评论");
    html! {
        div.hunk {
            div.diff data-path=(change.path.display()) { @for line in diff::rows(change, index) { (row(&line)) } }
            div.buttons {
                button.quiet type="button" data-do=(revert) { (t!("Revert", "还原")) }
                details.spread {
                    summary.button.quiet { (comment) }
                    textarea name="comments" data-with=(about) data-keep=(key) aria-label=(comment) {}
                }
            }
        }
    }
}

/// `points` come oldest first.
pub fn undo(points: &[UndoPoint], turn: u64, preview: &anyhow::Result<Preview>, cwd: &Path) -> Markup {
    let files = preview.as_ref().map_or(&[][..], |preview| &preview.files);
    let offered = files.iter().filter(|file| file.doubt.is_none()).map(|file| file.path.clone()).collect();
    let has_doubts = files.iter().any(|file| file.doubt.is_some());
    // Files are restored only as a preview showed them.
    let scopes =
        wording::SCOPES.into_iter().filter(|scope| preview.is_ok() || *scope == UndoScope::Conversation);
    let mut fits = fitting();
    html! {
        (super::panel_head(&t!("Go back to before", "回到哪条消息之前")))
        form.buttons.options data-instant data-do=(Action::Preview { turn: None }) {
            select #turn name="turn" aria-labelledby="panel-title" {
                @for (index, point) in points.iter().enumerate().rev() {
                    option value=(point.turn) selected[point.turn == turn] {
                        (index + 1) ". " (clean(start(&point.prompt, 80))) " · " (age(point.at)) " · " (count_files(point.files.len()))
                    }
                }
            }
        }
        form #undo .body data-do=(Action::Undo { turn, scope: UndoScope::Conversation, files: Vec::new(), offered, has_doubts }) {
            fieldset.where aria-label=(t!("What to undo", "撤销范围")) {
                @for (index, scope) in scopes.enumerate() {
                    label.tick { input type="radio" name="scope" value=(json(&scope)) checked[index == 0]; (wording::scope_name(scope)) }
                }
            }
            @match preview {
                Err(error) => { (super::error(error)) }
                Ok(preview) => {
                    @for what in &preview.irreversible { p.notice.attention { (t!("stays", "不可撤销")) ": " (clean(&local(what))) } }
                    @if let Some(jobs) = &preview.jobs { p.notice.attention { (t!("stops", "将停止")) ": " (clean(jobs)) } }
                    @if files.is_empty() { p.detail { (t!("No file was changed.", "没有文件被改动。")) } }
                }
            }
            @for file in files {
                div.restored {
                    label.tick.mono {
                        input type="checkbox" name="files" value=(json(&file.path)) checked[file.doubt.is_none()]
                            disabled[!wording::can_restore(file)];
                        span { (wording::verb(file)) " " span.strong { (clean(&relative(&file.path, cwd))) } " " (spans(&wording::note(file))) }
                    }
                    @if let Some(change) = file.diff.as_ref().filter(|it| fits(length(it).min(UNDO_LINES))) { (diff(change, UNDO_LINES)) }
                }
            }
        }
        footer.buttons { button.primary form="undo" { (t!("Undo", "撤销")) } }
    }
}
