//! The private copies of an agent's workspace: making one, taking its work, and clearing up after a kill.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio_util::sync::CancellationToken;

use super::state::Agent;
use crate::conversation::Entry;
use crate::protocol::error::{Context, Result, bail, ensure};
use crate::protocol::{Choice, Doubt, Question, Text, text};
use crate::settings::{Dirs, git_program};
use crate::undo::{Application, Applied, Conflicts, Work};
use crate::workspace::copy::{self, Held, PrivateCopy, Purpose};
use crate::workspace::tasks::{blocking, detach};
use crate::workspace::{self, process, watch};

/// How long the attempts of a race that nobody won are kept.
pub const KEPT_DAYS: i64 = 7;
/// The state key of the copy that a conversation was last open in.
const STATE: &str = "worktree";
const MOST_NAMED: usize = 10;

pub fn require_local(agent: &Agent) -> Result<()> {
    ensure!(
        agent.services.remote.is_none(),
        "there are no worktrees in a remote sandbox",
        "远程沙箱中没有工作树"
    );
    Ok(())
}

pub async fn create(
    agent: &Agent,
    name: String,
    purpose: Purpose,
    cancel: CancellationToken,
) -> Result<Held> {
    require_local(agent)?;
    let (settings, root, channel) = (agent.settings.clone(), agent.place.root.clone(), agent.channel.clone());
    agent.gate.snapshots.settle().await;
    blocking(move || {
        PrivateCopy::create(
            &settings.dirs,
            &root,
            &name,
            purpose,
            &|size| channel.warn_once(vec![size]),
            &cancel,
        )
    })
    .await
}

pub async fn capture(agent: &Agent, copy: &PrivateCopy) -> Result<Arc<Work>> {
    let (undo, copy) = (agent.services.undo.clone(), copy.clone());
    blocking(move || undo.capture(&copy).map(Arc::new)).await
}

/// What is needed to bring a copy's work into the workspace and the conversation.
pub struct Taking<'a> {
    pub copy: &'a Held,
    pub work: Arc<Work>,
    pub turn: u64,
    pub replacing: Option<Arc<Applied>>,
    /// Logged in the same step.
    pub entries: Vec<Entry>,
}

/// All of it or nothing. The user decides on changes of theirs that do not merge, if they are there.
pub async fn apply(agent: &Agent, taking: Taking<'_>, cancel: &CancellationToken) -> Result<Arc<Applied>> {
    let Taking { copy, work, turn, replacing, entries } = taking;
    let name = &copy.copy.name;
    let attempt = |overwrites| {
        let (undo, log, entries) = (agent.services.undo.clone(), agent.log.clone(), entries.clone());
        let (label, work, replacing) = (format!("apply {name}"), work.clone(), replacing.clone());
        blocking(move || {
            let application =
                Application { turn, label, work: &work, replacing: replacing.as_deref(), overwrites };
            undo.apply(application, || log.lock().append_all(entries))
        })
    };
    agent.gate.snapshots.settle().await;
    let (files, mut overwrites) = (agent.services.files.clone(), false);
    let paths: Vec<_> = work.diffs.iter().map(|diff| diff.path.clone()).collect();
    blocking(move || Ok(paths.iter().try_for_each(|path| files.save_unsaved(path))?)).await?;
    let was_on = workspace::branch(&agent.place.root);
    let applied = loop {
        let Conflicts(conflicts) = match attempt(overwrites).await? {
            Ok(applied) => break applied,
            Err(conflicts) => conflicts,
        };
        let describe = |(path, doubt): &(PathBuf, Doubt)| {
            text!("{} ({})", "{}（{}）", agent.place.show(path), doubt.reason())
        };
        let files = Text::join(&conflicts.iter().take(MOST_NAMED).map(describe).collect::<Vec<_>>(), ", ");
        // Undo goes back to before the attempt that is replaced, so it could not return an edit made to that.
        let may_ask = agent.options.interactive
            && replacing.is_none()
            && conflicts.iter().all(|(_, doubt)| !doubt.is_final());
        overwrites = may_ask && ask_to_overwrite(agent, name, &files, cancel).await;
        if !overwrites {
            let advice = work.git_moved.then(|| {
                text!("; if you have switched branches, switch back first", "；如果你切换过分支，请先切回去")
            });
            let advice = advice.unwrap_or_default();
            bail!(
                "nothing of {name} was applied, because of {files}{advice}",
                "{name} 的改动均未应用，原因是 {files}{advice}"
            );
        }
    };
    let mut notes = Vec::new();
    let names = |paths: &[PathBuf]| {
        Vec::from_iter(paths.iter().take(MOST_NAMED).map(|it| agent.place.show(it))).join(", ")
    };
    if !applied.merged.is_empty() {
        let files = names(&applied.merged);
        notes
            .push(text!("Merged with changes made meanwhile: {files}.", "已与期间的其他改动合并：{files}。"));
    }
    if !applied.left_out.is_empty() {
        let folders = names(&applied.left_out);
        notes.push(text!(
            "Not taken from the copy, so build or install again: {folders}.",
            "以下内容未从副本取出，请重新构建或安装：{folders}。"
        ));
    }
    if applied.has_loose_commits {
        notes.push(match branch(agent, copy).await {
            Ok(branch) => text!(
                "You committed or switched branches meanwhile, so the copy's commits are on the branch {branch}, and its changes are not committed here.",
                "你在此期间提交过或切换过分支，因此副本的提交放在 {branch} 上，其改动在这里尚未提交。"
            ),
            Err(error) => error.into(),
        });
    }
    if let Some(branch) = workspace::branch(&agent.place.root).filter(|now| was_on.as_ref() != Some(now)) {
        notes.push(text!(
            "Your checkout is now on the branch {branch}, as the copy was. Undo does not switch back.",
            "你的检出目录现在位于分支 {branch}，与副本一致。撤销不会切回去。"
        ));
    }
    for note in notes {
        agent.note(&note)?;
        agent.channel.info(note);
    }
    Ok(Arc::new(applied))
}

async fn ask_to_overwrite(agent: &Agent, name: &str, files: &Text, cancel: &CancellationToken) -> bool {
    let options = [
        text!("Apply nothing", "不应用").into(),
        Choice {
            description: text!("/undo brings yours back", "/undo 可找回你的版本"),
            ..text!("Take the copy's version of these files", "这些文件采用副本的版本").into()
        },
    ];
    let title = text!("{name} conflicts with your changes", "{name} 与你的改动冲突");
    let answer = agent.gate.hooks.ask(Question::choice(title, files.clone(), options), cancel).await;
    answer.is_some_and(|answer| answer.index() == Some(1))
}

/// Makes a branch of the user's repository at the copy's `HEAD`, whose objects must be there already. It has
/// the name of the copy's branch if that is free.
pub async fn branch(agent: &Agent, copy: &Held) -> Result<String> {
    let (root, branch) = (&agent.place.root, format!("deepcode/{}", copy.copy.name));
    let git = async |inside: bool, arguments: &[&str]| {
        let mut command = process::command(git_program(), &agent.services.environment);
        command
            .current_dir(root)
            .args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"])
            .args(arguments);
        inside.then(|| copy.enclose(&mut command, root)).transpose()?;
        let ran = process::capture(command, b"", Duration::from_secs(60), 1 << 20).await?;
        ensure!(ran.exit == Some(0), Text::verbatim(ran.stderr.trim()));
        anyhow::Ok(ran.stdout.trim().to_owned())
    };
    let made = async {
        let head = git(true, &["rev-parse", "--verify", "HEAD"]).await?;
        let own = git(true, &["symbolic-ref", "HEAD"]).await.unwrap_or_default();
        // The empty old value has git refuse a branch that exists.
        if let Some(name) = own.strip_prefix("refs/heads/")
            && git(false, &["update-ref", &own, &head, ""]).await.is_ok()
        {
            return Ok(name.to_owned());
        }
        git(false, &["update-ref", &format!("refs/heads/{branch}"), &head]).await.map(|_| branch.clone())
    };
    made.await.with_context(|| text!("cannot make the branch {branch}", "无法创建分支 {branch}"))
}

/// When a conversation opens: says where it works, and clears up after runs that were killed.
pub fn announce(agent: &Agent) {
    let here = copy::at(&agent.place.root).map(|copy| copy.name);
    let before = agent.log.lock().conversation.state::<String>(STATE);
    if here != before {
        agent
            .append(Entry::state(STATE, here.clone().into()))
            .unwrap_or_else(|error| agent.channel.warn(error));
        let is_there =
            |name: &String| copy::stored(&agent.settings.dirs).0.iter().any(|copy| copy.name == *name);
        before.filter(is_there).inspect(|name| {
            agent.channel.warn(text!(
                "This conversation's work so far is in the private copy {name}. Resume it with --worktree {name}, or take the work with /worktree apply {name}.",
                "本对话此前的改动在私有副本 {name} 中。请加上 --worktree {name} 恢复，或用 /worktree apply {name} 应用。"
            ))
        });
    }
    here.inspect(|name| {
        agent.channel.info(text!("Working in the private copy {name}.", "正在私有副本 {name} 中工作。"))
    });
    if agent.settings.dirs.store.join("copies").read_dir().is_ok_and(|mut all| all.next().is_some()) {
        let (settings, root, channel) =
            (agent.settings.clone(), agent.place.root.clone(), agent.channel.clone());
        detach(move || sweep(&settings.dirs, &root).into_iter().for_each(|notice| channel.warn(notice)));
    }
}

/// Removes the copies that killed runs left, unless they hold work, which it names. Blocks.
fn sweep(dirs: &Dirs, root: &Path) -> Vec<Text> {
    let (copies, broken) = copy::stored(dirs);
    broken.iter().for_each(|folder| copy::clear(folder));
    let (oldest, mut notices) =
        (watch::nanos(SystemTime::now()) - KEPT_DAYS * 86_400 * watch::SECOND, Vec::new());
    let is_orphan = |copy: &PrivateCopy| copy.outer.as_ref().is_some_and(|outer| !outer.exists());
    let is_due = |copy: &PrivateCopy| match copy.purpose {
        _ if is_orphan(copy) => true,
        Purpose::Attempt => !copy.is_kept || copy.created < oldest,
        _ => !copy.is_kept && copy.is_of(root),
    };
    for mut held in
        copies.into_iter().filter(is_due).filter_map(|copy| copy.hold().ok()).filter(|it| is_due(&it.copy))
    {
        let swept =
            match held.copy.purpose != Purpose::Attempt && !is_orphan(&held.copy) && held.copy.holds_work() {
                true => held.keep().map(|()| notices.push(kept(&held.copy.name))),
                false => held.remove(),
            };
        notices.extend(swept.err().map(Text::from));
    }
    notices
}

pub fn kept(name: &str) -> Text {
    text!(
        "Work is kept in the private copy {name}. /worktree shows, applies or removes it, and `deepcode --worktree {name}` opens it.",
        "改动保留在私有副本 {name} 中。/worktree 可查看、应用或删除它，`deepcode --worktree {name}` 可进入它。"
    )
}
