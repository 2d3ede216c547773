//! One attempt: sends a request and follows its reply to the end, within limits of silence and size.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use eventsource_stream::Event;
use futures_util::StreamExt;
use reqwest::{RequestBuilder, Response};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::chunk::Chunk;
use super::draft::Draft;
use super::events::events;
use super::failure::{Fault, Refusal, shown};
use super::model::Host;
use super::wire::Rest;
use super::{Failure, Progress};

/// Deltas that come faster than this are reported together.
const FRAME: Duration = Duration::from_millis(12);
/// Prose that trickles in is read only this often, as the screen is drawn no oftener.
const REST: Duration = Duration::from_millis(60);
/// Long enough to read all that came during a rest.
const CATCH_UP: Duration = Duration::from_millis(1);
/// After this long without an event, none is waiting to be read.
const LULL: Duration = Duration::from_micros(400);
/// More than this between two reports is no trickle: resting would only hold it up.
const TRICKLE_BYTES: usize = 512;
/// A short remark is not worth the delay that a rest may add to its end.
const SHORT_BYTES: usize = 256;
const SECOND: Duration = Duration::from_secs(1);
const NOTICEABLE: Duration = Duration::from_secs(5);
/// DeepSeek queues a request for up to ten minutes, sending only keep-alives.
const LONGEST_QUEUE: Duration = Duration::from_secs(660);
/// Several times the longest reply of any model.
const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_STREAM_BYTES: u64 = 512 << 20;
const MAX_CALLS: usize = 512;
const LOOP_CHECK_BYTES: usize = 4096;

pub(super) struct Attempt {
    pub host: Arc<Host>,
    pub url: Url,
    pub idle_limit: Duration,
    pub news: UnboundedSender<Progress>,
    pub rest: Rest,
    pub draft: Draft,
}

impl Attempt {
    pub async fn run(&mut self, request: RequestBuilder) -> Result<(), Fault> {
        let response = self.send(request).await?;
        if !response.status().is_success() {
            return Err(Fault::Refused(Refusal::read(response, &self.host).await));
        }
        let kind = response.headers().get("content-type");
        let is_page = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        match self.follow(response).await {
            Err(_) if is_page && self.draft.size == 0 => {
                let advice = "Check the base URL, which on many hosts ends in /v1.";
                Err(Failure::Other(format!("{} answered with a web page. {advice}", shown(&self.url))).into())
            }
            // The reply is whole; at most its usage is lost.
            Err(Fault::Passing { .. }) if self.draft.finish_reason.is_some() => self.conclude(),
            outcome => outcome.and_then(|()| self.conclude()),
        }
    }

    async fn send(&mut self, request: RequestBuilder) -> Result<Response, Fault> {
        let started = Instant::now();
        let mut sending = pin!(request.send());
        loop {
            match timeout(SECOND.min(self.idle_limit), &mut sending).await {
                Ok(response) => return response.map_err(|error| Fault::unreachable(&self.url, &error)),
                Err(_) => self.bear_silence(started, started)?,
            }
        }
    }

    async fn follow(&mut self, response: Response) -> Result<(), Fault> {
        let received = AtomicU64::new(0);
        let mut events = pin!(events(response, &received));
        let pause = SECOND.min(self.idle_limit / 2);
        let mut tick = pin!(sleep(pause));
        let (mut bytes, mut heard) = (0, Instant::now());
        let (mut size, mut grew) = (0, heard);
        let (mut flowing, mut last_event) = (false, heard);
        loop {
            tokio::select! {
                biased;
                event = events.next() => {
                    let event = event.unwrap_or_else(|| Err("it ended early".into()));
                    let event = event.map_err(|cause| Fault::passing(format!("the reply broke off: {cause}")))?;
                    if self.absorb(&event)? {
                        // Reading to the end frees the connection for the next request.
                        let _ = timeout(FRAME, events.next()).await;
                        return Ok(());
                    }
                    last_event = Instant::now();
                    if flowing || self.draft.size == size {
                        continue;
                    }
                }
                () = &mut tick => {}
            }
            let now = Instant::now();
            let growth = self.draft.size - std::mem::replace(&mut size, self.draft.size);
            flowing = growth > 0;
            if flowing {
                grew = now;
                self.show();
            }
            if std::mem::replace(&mut bytes, received.load(Ordering::Relaxed)) != bytes {
                heard = now;
            }
            if bytes > MAX_STREAM_BYTES {
                return Err(endless());
            }
            if self.draft.finish_reason.is_some() && now - heard > 2 * SECOND {
                return Ok(());
            }
            self.bear_silence(heard, grew)?;
            let wait = if !flowing {
                pause
            } else if now - last_event > LULL && self.is_trickling(growth) && self.rest.take(REST) {
                CATCH_UP
            } else {
                FRAME
            };
            tick.as_mut().reset(Instant::now() + wait);
        }
    }

    /// Calls never count: a tool must start the moment its reply ends.
    fn is_trickling(&self, growth: usize) -> bool {
        let is_prose = self.draft.call_count() == 0 && self.draft.finish_reason.is_none();
        is_prose && growth < TRICKLE_BYTES && self.draft.size > SHORT_BYTES
    }

    fn show(&mut self) {
        self.draft.show(|progress| drop(self.news.send(progress)));
    }

    /// `heard` is the time of the last byte, and `grew` that of the last piece of the reply.
    fn bear_silence(&mut self, heard: Instant, grew: Instant) -> Result<(), Fault> {
        let waited = grew.elapsed();
        if heard.elapsed() >= self.idle_limit || waited >= LONGEST_QUEUE.max(self.idle_limit) {
            return Err(Fault::passing(format!("{} was silent for {:.0?}", shown(&self.url), waited)));
        }
        if waited >= NOTICEABLE.min(self.idle_limit / 2) {
            let _ = self.news.send(Progress::Silent(waited));
        }
        Ok(())
    }

    /// Returns whether the event ends the stream.
    fn absorb(&mut self, event: &Event) -> Result<bool, Fault> {
        let data = event.data.trim();
        let (data, done) = data.strip_suffix("[DONE]").map_or((data, false), |rest| (rest, true));
        if event.event == "error" {
            let error = serde_json::from_str(data).unwrap_or_else(|_| data.into());
            return Err(Fault::Refused(Refusal::in_stream(&error, &self.url, &self.host)));
        }
        if !data.starts_with('{') {
            return Ok(done);
        }
        let before = self.draft.size;
        // Several chunks share an event when a host leaves out the blank lines.
        for chunk in serde_json::Deserializer::from_str(data).into_iter() {
            // Skipping it could drop a piece of a file that is being written.
            self.add(
                chunk.map_err(|error| Fault::passing(format!("the reply holds broken JSON: {error}")))?,
            )?;
        }
        if self.draft.size > MAX_REPLY_BYTES || self.draft.call_count() > MAX_CALLS {
            return Err(endless());
        }
        if before / LOOP_CHECK_BYTES != self.draft.size / LOOP_CHECK_BYTES && self.draft.is_looping() {
            return Err(Fault::Looping);
        }
        Ok(done)
    }

    fn add(&mut self, chunk: Chunk<'_>) -> Result<(), Fault> {
        self.draft.usage = chunk.usage.and_then(|usage| usage.read()).or(self.draft.usage);
        if let Some(error) = chunk.error {
            return Err(Fault::Refused(Refusal::in_stream(&error, &self.url, &self.host)));
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        let before = self.draft.size;
        match (choice.delta, choice.message) {
            (Some(delta), _) => self.draft.add(delta),
            (None, Some(whole)) if before == 0 => self.draft.add(*whole),
            _ => {}
        }
        if !matches!(&*choice.finish_reason, "" | "null") {
            self.draft.finish_reason = Some(choice.finish_reason.to_lowercase());
        } else if self.draft.size > before {
            self.draft.finish_reason = None;
        }
        Ok(())
    }

    fn conclude(&mut self) -> Result<(), Fault> {
        self.draft.release();
        match self.draft.finish_reason.as_deref() {
            Some(reason @ ("insufficient_system_resource" | "aborted" | "abort" | "error")) => {
                return Err(Fault::passing(format!("the host gave up on the reply ({reason})")));
            }
            Some("content_filter") => {
                let text = "the host's content filter stopped the reply. Reword the request, or drop the text that led to it.";
                return Err(Failure::ContentRefused(text.into()).into());
            }
            Some("length" | "max_tokens") => {}
            _ if self.draft.is_blank() => {
                return Err(Fault::Passing {
                    cause: "the model's reply was empty".into(),
                    wait: Some(Duration::ZERO),
                });
            }
            _ => {}
        }
        self.show();
        Ok(())
    }
}

fn endless() -> Fault {
    Failure::Other(
        "the reply did not end, so it was stopped. Ask for less at a time, or set maxTokens.".into(),
    )
    .into()
}
