//! Review: the changes of a scope, reverting one hunk, and comments made into a prompt.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::driver::Driver;
use super::undo::{names, turns_from};
use crate::agent::state::Agent;
use crate::gate::no_undo;
use crate::protocol::error::{Context, Result, ensure};
use crate::protocol::{Changes, Comment, DiffLine, DiffScope, FileDiff, Hunk, Prompt, Sides, Sign, text};
use crate::undo::{Change, Writer};
use crate::workspace::files::SaveLock;
use crate::workspace::git;
use crate::workspace::parallel::map_in_parallel;
use crate::workspace::tasks::blocking;
use crate::workspace::versions::{Version, Versions};

/// The most lines of a hunk or a comment that the model is shown.
const MAX_QUOTED_LINES: usize = 40;

pub async fn changes(agent: &Agent, scope: DiffScope) -> Result<Changes> {
    let mut files = versions(agent, &scope, None, |versions| versions.diff()).await?;
    files.sort_by_key(|file| is_lock_file(&file.path));
    let mut notes = Vec::new();
    if !matches!(scope, DiffScope::Ref(_)) {
        let (undo, turns) = (agent.gate.snapshots.undo.clone(), turns(agent, &scope));
        let unknown = names(agent, &blocking(move || Ok(undo.files(&turns, true))).await?);
        notes.extend((!unknown.is_empty()).then(|| {
            text!(
                "These files changed while a command ran, so their changes may be yours: {unknown}",
                "这些文件是在命令运行期间变的，改动可能是你自己的：{unknown}"
            )
        }));
    }
    let is_cut = |file: &&FileDiff| {
        let shown = file.hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| line.sign != Sign::Same);
        shown.count() < file.added + file.removed
    };
    let cut = names(agent, &Vec::from_iter(files.iter().filter(is_cut).map(|file| file.path.clone())));
    notes.extend((!cut.is_empty()).then(|| {
        text!("Only the first 5,000 lines of changes are shown for {cut}", "{cut} 只显示前 5,000 行改动")
    }));
    Ok(Changes { files, notes })
}

/// These are long, and nobody reads them first.
fn is_lock_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    [".lock", "-lock.json", "-lock.yaml", "go.sum"].iter().any(|end| name.ends_with(end))
}

pub async fn sides(agent: &Agent, scope: DiffScope, path: PathBuf) -> Result<Sides> {
    let shown = agent.place.show(&path);
    let sides = one_file(agent, &scope, path).await.and_then(|versions| versions.sides());
    sides.with_context(|| text!("cannot show {shown}", "无法显示 {shown}"))
}

pub async fn revert(driver: &Driver, scope: DiffScope, path: PathBuf, hunk: Hunk) -> Result<()> {
    let agent = driver.agent();
    let (shown, quoted) = (agent.place.show(&path), quoted(&hunk.lines));
    let revert = async {
        let versions = one_file(&agent, &scope, path).await?;
        let turn = turn_that_wrote(&agent, &versions.path, &hunk).await?;
        let change = blocking(move || versions.reverting(&hunk)).await?;
        anyhow::Ok((turn, apply(&agent, turn, change, format!("revert in {shown}")).await?))
    };
    let (turn, back) =
        revert.await.with_context(|| text!("nothing was reverted in {shown}", "{shown} 未被还原"))?;
    driver.reverts.lock().push((conversation_id(&agent), turn, back));
    tell(
        driver,
        format!(
            "The user reverted this change to {shown}. Do not make it again unless asked, and read the file again before editing it.\n{quoted}"
        ),
    );
    Ok(())
}

pub async fn unrevert(driver: &Driver) -> Result<()> {
    let agent = driver.agent();
    let newest = driver.reverts.lock().pop_if(|(id, ..)| *id == conversation_id(&agent));
    let (_, turn, change) = newest.context(text!("there is no revert to take back", "没有可取消的还原"))?;
    let shown = agent.place.show(&change.path);
    let applied = apply(&agent, turn, change, format!("take back a revert in {shown}")).await;
    applied.with_context(|| text!("the revert in {shown} stands", "{shown} 的还原未能取消"))?;
    tell(
        driver,
        format!("The user took back their last revert in {shown}, so that change is in the file again."),
    );
    Ok(())
}

/// The user's words are the prompt. The lines are attached, so that they are masked and stay data.
pub fn prompt(agent: &Agent, comments: &[Comment]) -> Result<Prompt> {
    let (mut text, mut embedded) = (String::new(), Vec::new());
    for Comment { path, lines, text: said } in comments.iter().filter(|it| !it.text.trim().is_empty()) {
        let place = format!("{}{}", agent.place.show(path), line_numbers(lines));
        text += &format!("\n- {place}: {}", said.trim().replace('\n', "\n  "));
        embedded.extend((!lines.is_empty()).then(|| (place, quoted(lines))));
    }
    ensure!(!text.is_empty(), "there is no comment to send", "没有可发送的评论");
    Ok(Prompt { embedded, ..format!("Address my review comments:{text}").into() })
}

fn line_numbers(lines: &[DiffLine]) -> String {
    let kept = Vec::from_iter(lines.iter().filter(|line| line.sign != Sign::Removed).cloned());
    let (lines, side) = if kept.is_empty() { (lines, " (removed)") } else { (&kept[..], "") };
    match lines {
        [] => String::new(),
        [only] => format!(":{}{side}", only.number),
        [first, .., last] => format!(":{}-{}{side}", first.number, last.number),
    }
}

fn quoted(lines: &[DiffLine]) -> String {
    let shown = lines.iter().take(MAX_QUOTED_LINES).map(|line| format!("{}{}", line.sign.mark(), line.text));
    let more =
        (lines.len() > MAX_QUOTED_LINES).then(|| format!("[{} more lines]", lines.len() - MAX_QUOTED_LINES));
    Vec::from_iter(shown.chain(more)).join("\n")
}

fn conversation_id(agent: &Agent) -> String {
    agent.log.lock().conversation.header.id.clone()
}

fn turns(agent: &Agent, scope: &DiffScope) -> Vec<u64> {
    let latest = agent.log.lock().conversation.prompts().next_back().map(|(turn, ..)| turn);
    turns_from(agent, latest.filter(|_| *scope == DiffScope::Turn).unwrap_or(1))
}

async fn versions<T: Send + 'static>(
    agent: &Agent,
    scope: &DiffScope,
    only: Option<PathBuf>,
    each: fn(&Versions) -> T,
) -> Result<Vec<T>> {
    ensure!(agent.services.remote.is_none(), no_undo());
    agent.gate.snapshots.settle().await;
    let (undo, turns, root) =
        (agent.gate.snapshots.undo.clone(), turns(agent, scope), agent.place.root.clone());
    let scope = scope.clone();
    blocking(move || match scope {
        DiffScope::Ref(name) => {
            Ok(map_in_parallel(&git::changes_since(&root, &name, only.as_deref())?, each))
        }
        _ => undo.versions(&turns, only.as_deref(), |versions| each(&versions)),
    })
    .await
}

/// Only a file among the changes can be read or written.
async fn one_file(agent: &Agent, scope: &DiffScope, path: PathBuf) -> Result<Versions> {
    let found = versions(agent, scope, Some(path), Versions::clone).await?.pop();
    found.context(text!("it is not among these changes", "它不在这些改动之中"))
}

/// A revert is recorded with it, so that undoing a later turn does not bring the hunk back. If the hunk is not
/// the agent's, that is the latest turn.
async fn turn_that_wrote(agent: &Agent, path: &Path, hunk: &Hunk) -> Result<u64> {
    let (undo, last) = (agent.gate.snapshots.undo.clone(), agent.log.lock().conversation.last_turn);
    let (path, hunk) = (path.to_owned(), hunk.clone());
    blocking(move || {
        let changed = hunk.lines.iter().filter(|line| line.sign != Sign::Same);
        let changed = Vec::from_iter(changed.map(|line| (line.sign, &line.text)));
        let holds_it = |versions: Versions| {
            let hunks = versions.diff().hunks;
            let lines =
                HashSet::<_>::from_iter(hunks.iter().flat_map(|it| &it.lines).map(|it| (it.sign, &it.text)));
            changed.iter().all(|line| lines.contains(line))
        };
        for turn in (1..=last).rev() {
            if undo.versions(&Vec::from_iter(turn..=last), Some(&path), holds_it)? == [true] {
                return Ok(turn);
            }
        }
        Ok(last)
    })
    .await
}

/// Undo records it with `turn`. Returns its reverse.
async fn apply(agent: &Agent, turn: u64, change: Versions, label: String) -> Result<Versions> {
    let (undo, files) = (agent.gate.snapshots.undo.clone(), Arc::clone(&agent.services.files));
    blocking(move || {
        let path: &Path = &change.path;
        files.save_unsaved(path)?;
        let _alone = SaveLock::take(path, &CancellationToken::new())?;
        let call =
            Change { turn, label, named: vec![path.into()], writer: Writer::FileTool, ..Change::default() };
        let recording = undo.before(call, Box::new(|_| false))?;
        let present = Version::at(&*files, path);
        let saved =
            change.applied_to(&present).and_then(|next| next.save(&*files, path, &present).map(|()| next));
        // A record that cannot be written now is made when undo next catches up.
        let _ = undo.after(recording);
        Ok(Versions { path: path.into(), old: saved?, new: present })
    })
    .await
}

/// Between turns the note is logged at once, so that it outlasts the program.
fn tell(driver: &Driver, note: String) {
    let agent = driver.agent();
    let note = agent.services.secrets.clean(note);
    if driver.is_busy()
        || agent.inbox.deliver_notes(|it| agent.note(it)).and_then(|()| agent.note(&note)).is_err()
    {
        agent.inbox.add_note(note);
    }
}
