//! Asks the model for a reply, and asks again while that can help.
//!
//! Invariant: a failed attempt is thrown away whole, and the number of attempts is bounded.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder};
use tokio::sync::{OnceCell, mpsc};
use url::Url;

use super::body::{self, MIN_OUTPUT, Tuning};
use super::draft::Draft;
use super::failure::{Fault, Refusal, backoff};
use super::http::Pools;
use super::model::Host;
use super::pictures::{MAX_INLINE_BYTES, stand_in};
use super::stream::Attempt;
use super::uploads::{self, Uploads};
use super::wire::Wire;
use super::{Failure, History, Model, ToolCall, ToolSpec, Usage};
use crate::settings::{Effort, FilesApi, Settings};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub model: &'a Model,
    pub effort: Effort,
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub history: &'a History,
    /// The size of the input, to fit `max_tokens` into the rest of the window.
    pub context_tokens: u64,
}

#[derive(Debug)]
pub enum Progress {
    Reasoning(String),
    Text(String),
    /// A call is being written; `bytes` of its arguments have come.
    Calling {
        name: String,
        bytes: usize,
    },
    /// The reply has not grown for this long.
    Silent(Duration),
    /// What was reported of the reply so far is void. `attempt` counts the retries, from 1.
    Retrying {
        cause: String,
        attempt: u32,
        of: u32,
        delay: Duration,
    },
    /// A discarded attempt was billed.
    Wasted(Usage),
    /// For the user; each is said once.
    Note(String),
}

/// The calls have valid names, and ids that are unique in the conversation.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    /// It reached the limit on output.
    pub cut_off: bool,
    pub usage: Option<Usage>,
}

type Report<'a> = &'a mut (dyn FnMut(Progress) + Send);

/// Clones share their connections.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    pools: Pools,
    wire: OnceCell<Wire>,
    tuning: Tuning,
    max_retries: u32,
    idle_limit: Duration,
    files_api: Option<FilesApi>,
    /// Once pictures go inline they stay so, because each switch loses the cache.
    uploads_failed: AtomicBool,
    notes: Mutex<HashSet<String>>,
}

/// The content part of every picture in the history.
#[derive(Default)]
struct Parts {
    each: Vec<Bytes>,
    left_out: usize,
    uploaded: bool,
}

/// What has been tried for one request.
#[derive(Default)]
struct Tried {
    retries: u32,
    looped: bool,
    reuploaded: bool,
    room: Option<u64>,
}

impl Client {
    pub fn new(settings: &Settings) -> Client {
        Client(Arc::new(Shared {
            pools: Pools::default(),
            wire: OnceCell::new(),
            tuning: Tuning {
                temperature: settings.temperature,
                max_tokens: settings.max_tokens,
                params: settings.model_params.clone(),
            },
            max_retries: settings.max_retries,
            idle_limit: Some(settings.stream_idle_timeout)
                .filter(|limit| !limit.is_zero())
                .unwrap_or(Duration::MAX),
            files_api: settings.files_api,
            uploads_failed: AtomicBool::new(false),
            notes: Mutex::default(),
        }))
    }

    pub(super) fn pools(&self) -> &Pools {
        &self.0.pools
    }

    /// Cancel it by dropping the future.
    pub async fn complete(&self, request: Request<'_>, progress: Report<'_>) -> Result<Reply, Failure> {
        let host = &*request.model.host;
        let url = host.url("chat/completions");
        let mut tried = Tried::default();
        loop {
            let parts = self.picture_parts(&request, progress).await;
            let body = body::build(&request, &self.0.tuning, tried.room, &parts.each);
            let post = self.0.pools.request(host, Method::POST, &url).await?;
            let post = post.header("content-type", "application/json").body(reqwest::Body::wrap(body));
            tracing::debug!(
                model = request.model.name,
                messages = request.history.messages().len(),
                "request"
            );
            let (draft, outcome) = self
                .attempt(&request.model.host, &url, post, progress)
                .await
                .map_err(|error| Failure::Other(format!("cannot read the reply: {error}. Try again.")))?;
            tracing::debug!(finish = draft.finish_reason, usage = ?draft.usage, ok = outcome.is_ok(), "reply");
            let Err(mut fault) = outcome else { return Ok(draft.into_reply(request.history)) };
            if let Some(usage) = draft.usage {
                progress(Progress::Wasted(usage));
            }
            if let Fault::Refused(refusal) = fault {
                if draft.size == 0 && self.amend(&request, &refusal, &parts, &mut tried, progress) {
                    continue;
                }
                if let Some(window) = refusal.window().filter(|window| *window < request.model.context_window)
                {
                    let name = &request.model.name;
                    let advice = "set contextWindow to that, so that compaction starts in time";
                    self.note(
                        format!("The host gives {name} a window of {window} tokens: {advice}."),
                        progress,
                    );
                }
                fault = refusal.judge(host);
            }
            let of = self.0.max_retries;
            let (cause, wait) = match fault {
                Fault::Passing { cause, wait } if tried.retries < of => (cause, wait),
                Fault::Looping if tried.retries < of && !std::mem::replace(&mut tried.looped, true) => {
                    ("the model kept repeating itself".to_owned(), Some(Duration::ZERO))
                }
                Fault::Passing { cause, .. } if of > 0 => {
                    return Err(Failure::Other(format!(
                        "{cause}. Gave up after {} attempts; try again later.",
                        of + 1
                    )));
                }
                fault => return Err(fault.give_up(host)),
            };
            tried.retries += 1;
            let delay = wait.unwrap_or_else(|| backoff(tried.retries));
            tracing::warn!(cause, ?delay, "retrying");
            progress(Progress::Retrying { cause, attempt: tried.retries, of, delay });
            tokio::time::sleep(delay).await;
        }
    }

    async fn attempt(
        &self,
        host: &Arc<Host>,
        url: &Url,
        post: RequestBuilder,
        progress: Report<'_>,
    ) -> std::io::Result<(Draft, Result<(), Fault>)> {
        let wire = self.0.wire.get_or_try_init(async || Wire::start()).await?;
        let (host, url, idle_limit) = (host.clone(), url.clone(), self.0.idle_limit);
        let (news, mut heard) = mpsc::unbounded_channel();
        let reading = wire.spawn(async move |rest| {
            let mut attempt = Attempt { host, url, idle_limit, news, rest, draft: Draft::default() };
            let outcome = attempt.run(post).await;
            (attempt.draft, outcome)
        });
        while let Some(news) = heard.recv().await {
            progress(news);
        }
        Ok(reading.await?)
    }

    /// Changes what the host objected to, if we can. Each change can be made only so often.
    fn amend(
        &self,
        request: &Request<'_>,
        refusal: &Refusal,
        parts: &Parts,
        tried: &mut Tried,
        progress: Report<'_>,
    ) -> bool {
        let album = &request.history.album;
        let sent = parts.each.len() - parts.left_out;
        let is_about = |words: &[&str]| {
            sent > 0
                && matches!(refusal.status, 400 | 404 | 415 | 422 | 500)
                && !refusal.is_too_long()
                && refusal.mentions(words)
        };
        if tried.room.is_none()
            && let Some(room) = refusal.room().filter(|room| *room >= MIN_OUTPUT)
        {
            tried.room = Some(room);
        } else if parts.uploaded && is_about(&["file"]) {
            if std::mem::replace(&mut tried.reuploaded, true) {
                self.stop_uploading("the host refuses their ids", progress);
            }
            uploads::forget(&album.folder, &request.history.pictures());
        } else if refusal.status == 413 && sent > 0 {
            album.refuse(request.model, parts.left_out + sent.div_ceil(2));
        } else if is_about(&["image", "multimodal", "vision"]) {
            self.note(refusal.summary(), progress);
            album.refuse(request.model, parts.each.len());
        } else {
            return false;
        }
        true
    }

    async fn picture_parts(&self, request: &Request<'_>, progress: Report<'_>) -> Parts {
        let (model, album) = (request.model, &request.history.album);
        let pictures = request.history.pictures();
        if pictures.is_empty() {
            return Parts::default();
        }
        let mut parts = Parts::default();
        let may_upload = model.host.is_deepseek() && !self.0.uploads_failed.load(Ordering::Relaxed);
        if let Some(options) = self.0.files_api.filter(|_| may_upload) {
            let left_out = album.left_out(&pictures, model, options.max_request_bytes);
            let uploads = Uploads { pools: &self.0.pools, host: &model.host, options, folder: &album.folder };
            match uploads.parts(&pictures[left_out..]).await {
                Ok(each) => parts = Parts { each, left_out, uploaded: true },
                Err(error) => self.stop_uploading(&error.to_string(), progress),
            }
        }
        if !parts.uploaded {
            parts.left_out = album.left_out(&pictures, model, MAX_INLINE_BYTES);
            parts.each = album.inline_parts(&pictures[parts.left_out..]).await;
        }
        if parts.left_out > 0 {
            let count =
                if parts.left_out == 1 { "1 picture".into() } else { format!("{} pictures", parts.left_out) };
            let (reason, note) = if model.vision {
                (
                    "it did not fit the host's limits",
                    format!("Left out {count}, oldest first, that {} would not take.", model.name),
                )
            } else {
                (
                    "this model cannot see pictures",
                    format!("{} cannot see pictures, so it gets text in place of {count}.", model.name),
                )
            };
            parts
                .each
                .splice(..0, pictures[..parts.left_out].iter().map(|picture| stand_in(picture, reason)));
            self.note(note, progress);
        }
        parts
    }

    fn stop_uploading(&self, cause: &str, progress: Report<'_>) {
        self.0.uploads_failed.store(true, Ordering::Relaxed);
        self.note(format!("Pictures now go inline, not through the Files API: {cause}"), progress);
    }

    fn note(&self, text: String, progress: Report<'_>) {
        let is_new = self.0.notes.lock().insert(text.clone());
        if is_new {
            progress(Progress::Note(text));
        }
    }
}
