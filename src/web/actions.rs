//! What the user can do in the page. HTML carries each as JSON, to which a form adds its fields.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::compose::{self, Draft, Start};
use super::guard::Paired;
use super::patch::Patch;
use super::view::Handle;
use super::{App, Server, overview, review};
use crate::live;
use crate::protocol::error::{Context, Result};
use crate::protocol::{Adjust, Answer, Comment, DiffScope, Hunk, Mode, Opening, UndoScope, text};

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "camelCase")]
pub enum Action {
    Search {
        words: String,
    },
    Start(Start),
    Complete {
        before: String,
        folder: String,
    },
    Pair,
    Revoke {
        browser: String,
    },

    Send(Draft),
    Unqueue,
    Stop,
    Background {
        call: String,
    },
    Mode {
        value: Mode,
    },
    Model {
        value: String,
    },
    Effort {
        value: String,
    },
    Resume,
    Fork,
    /// Stops the conversation's process.
    End,

    Earlier,
    /// `agent` is the subagent whose entry it is.
    Unfold {
        agent: Option<String>,
        entry: usize,
    },
    Watch {
        agent: String,
    },

    Answer {
        id: u64,
        answer: Answer,
    },
    Refuse {
        id: u64,
        text: String,
    },
    Reply {
        id: u64,
        text: String,
    },
    Choose {
        id: u64,
        chosen: Vec<usize>,
    },
    /// Chooses an option, with the question's body as the user left it.
    Edit {
        id: u64,
        option: usize,
        text: String,
    },

    /// `scope` is as `/diff` takes it. `file` shows that one alone.
    Review {
        scope: String,
        file: Option<PathBuf>,
    },
    Revert {
        scope: DiffScope,
        path: PathBuf,
        hunk: Hunk,
    },
    Unrevert {
        scope: DiffScope,
    },
    Comment {
        comments: Vec<Comment>,
    },
    /// With no turn, the latest.
    Preview {
        turn: Option<u64>,
    },
    /// `offered` are the files that the preview ticked, and `files` those that the user did.
    Undo {
        turn: u64,
        scope: UndoScope,
        files: Vec<PathBuf>,
        offered: Vec<PathBuf>,
        has_doubts: bool,
    },
    Redo,
}

impl maud::Render for Action {
    fn render(&self) -> maud::Markup {
        super::html::json(self).render()
    }
}

pub async fn act(server: &Server, browser: &Paired, view: &str, action: Action) -> Result<Vec<Patch>> {
    match action {
        Action::Pair => overview::invite(server),
        Action::Revoke { browser: other } => overview::revoke(server, browser, &other),
        action => perform(&server.app, view, action).await,
    }
}

pub async fn picture(app: &App, view: &str, number: usize) -> Result<Vec<u8>> {
    let file = Handle::find(app, view)?.with(move |view| view.transcript.picture(number)).await?;
    let gone = || text!("That picture is no longer stored.", "该图片已不再保存。");
    tokio::fs::read(file.with_context(gone)?).await.with_context(gone)
}

/// Any action that does not concern pairing.
pub async fn perform(app: &App, view: &str, action: Action) -> Result<Vec<Patch>> {
    let view = Handle::find(app, view);
    match action {
        Action::Search { words } => overview::search(app, &words).await,
        Action::Start(start) => compose::start(app, start).await,
        Action::Complete { before, folder } => compose::complete(app, view.ok(), &before, &folder).await,
        action => in_view(app, &view?, action).await,
    }
}

async fn in_view(app: &App, view: &Handle, action: Action) -> Result<Vec<Patch>> {
    match action {
        Action::Send(draft) => return compose::send(app, view, draft).await,
        Action::Unqueue => return Ok(Vec::from_iter(view.engine()?.unqueue().await?.map(compose::returned))),
        Action::Stop => view.engine()?.interrupt(),
        Action::Background { call } => view.engine()?.adjust(&call, Adjust::Background),
        Action::Mode { value } => view.engine()?.set_mode(value).await?,
        Action::Model { value } => return compose::slash(app, view, "model", &value).await,
        Action::Effort { value } => return compose::slash(app, view, "effort", &value).await,
        Action::Resume => return reopen(app, view, Opening::Resume).await,
        Action::Fork => return reopen(app, view, Opening::Fork).await,
        Action::End => view.engine()?.close().await,

        Action::Earlier => return view.with(|view| view.transcript.earlier()).await,
        Action::Unfold { agent, entry } => {
            return view.with(move |view| view.transcript.unfold(agent.as_deref(), entry)).await;
        }
        Action::Watch { agent } => return view.with(move |view| view.transcript.watch(agent)).await,

        Action::Answer { id, answer } => view.engine()?.answer(id, answer),
        Action::Refuse { id, text } => view.engine()?.answer(id, Answer::Refuse(text.trim().to_owned())),
        Action::Reply { id, text } => view.engine()?.answer(id, Answer::Text(text.trim().to_owned())),
        Action::Choose { id, chosen } => view.engine()?.answer(id, Answer::Chosen(chosen)),
        Action::Edit { id, option, text } => {
            let answer = view.with(move |view| match view.is_body_of(id, &text) {
                true => Answer::Chosen(vec![option]),
                false => Answer::Edited { option, body: text },
            });
            view.engine()?.answer(id, answer.await?);
        }

        Action::Review { scope, file } => {
            return review::changes(view, DiffScope::parse(&scope), file, false).await;
        }
        Action::Revert { scope, path, hunk } => {
            view.engine()?.revert(scope.clone(), path, hunk).await?;
            return review::changes(view, scope, None, true).await;
        }
        Action::Unrevert { scope } => {
            view.engine()?.unrevert().await?;
            return review::changes(view, scope, None, false).await;
        }
        Action::Comment { comments } => return review::comment(view, comments).await,
        Action::Preview { turn } => return review::preview(view, turn).await,
        Action::Undo { turn, scope, files, offered, has_doubts } => {
            return review::undo(view, turn, scope, review::selection(files, &offered, has_doubts)).await;
        }
        Action::Redo => return compose::slash(app, view, "redo", "").await,
        Action::Search { .. }
        | Action::Start(_)
        | Action::Complete { .. }
        | Action::Pair
        | Action::Revoke { .. } => {}
    }
    Ok(Vec::new())
}

/// Goes on with this conversation, or a copy, in a process of its own.
pub async fn reopen(app: &App, view: &Handle, opening: fn(Option<String>) -> Opening) -> Result<Vec<Patch>> {
    let id = view.with(|view| view.id.clone()).await?;
    Ok(vec![Patch::go_to(&live::start(&app.site.dirs, &view.cwd, opening(Some(id)), None, &[]).await?)])
}
