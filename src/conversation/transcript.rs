//! Projects entries into the messages of the next request. Does no I/O.
//!
//! Invariant: whatever the log holds, every call is followed by exactly one result, in call order,
//! so no crash or damaged line can make the service refuse the conversation.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::seen::{Latest, Seen, View, Views};
use super::{Entry, reminder, text_of};
use crate::deepseek::{History, Message, Picture, estimate_tokens};
use crate::protocol::Event;

const INTERRUPTED: &str = "Error: the call was interrupted and its result is lost; it may have taken effect, \
                           so check before repeating it";
const NEVER_RAN: &str = "Error: the run was interrupted before this call started";
const REFUSED: &str = "[Removed: the service refused this content. Do not fetch it again.]";

/// The keys of the notes that list files. Like results, they hold text that neither we nor the user wrote.
pub const PROJECT_NOTE: &str = "project";
pub const UNCOMMITTED_NOTE: &str = "uncommitted";

#[derive(Clone)]
pub struct Transcript {
    pub history: History,
    /// Measured at the last step, and estimated since.
    pub tokens: u64,
    pictures: PathBuf,
    notes: HashMap<String, Arc<Message>>,
    open: Vec<OpenCall>,
    dropped: Vec<Arc<Message>>,
    views: Views,
}

#[derive(Clone)]
struct OpenCall {
    id: String,
    started: bool,
    result: Option<Arc<Message>>,
}

impl Transcript {
    pub fn new(pictures: PathBuf) -> Self {
        let history = History::new(pictures.clone());
        let (notes, open, dropped, views) = Default::default();
        Self { history, tokens: 0, pictures, notes, open, dropped, views }
    }

    pub fn cleared(&self) -> Self {
        Self::new(self.pictures.clone())
    }

    /// What tells a front end of the message's pictures, if it has any.
    pub fn pictures_of(&self, message: &Message) -> Option<Event> {
        let (Message::User { pictures, .. } | Message::Tool { pictures, .. }) = message else { return None };
        let files = pictures.iter().map(|picture| self.pictures.join(&picture.file));
        (!pictures.is_empty()).then(|| Event::Pictures(files.collect()))
    }

    /// A prompt's pictures at full size, or as they were sent if that is all that is kept.
    pub fn originals_of(&self, message: &Message) -> Vec<PathBuf> {
        let Message::User { text, pictures } = message else { return Vec::new() };
        // The text ends with a paragraph for each, which starts with the original's path.
        let mut named = text.rsplit("\n\n").map(|it| Path::new(it.rsplit_once(": ")?.0).file_name());
        let original = |picture: &Picture| {
            let original = named.next().flatten().map(|name| self.pictures.join(name));
            original.filter(|path| path.is_file()).unwrap_or_else(|| self.pictures.join(&picture.file))
        };
        let mut originals = Vec::from_iter(pictures.iter().rev().map(original));
        originals.reverse();
        originals
    }

    pub fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Prompt { message, seen, .. } => {
                self.follow(message);
                self.views.add(Some(message), seen);
            }
            Entry::Reply(message) => self.follow(message),
            Entry::Note { key, message } => {
                self.follow(message);
                self.notes.extend(key.clone().map(|key| (key, message.clone())));
            }
            Entry::Started { call_id } => {
                self.open.iter_mut().filter(|call| call.id == *call_id).for_each(|call| call.started = true);
            }
            Entry::Result { message, seen, .. } => self.answer(message, seen),
            Entry::Compacted { summary, keep, .. } => {
                self.close_calls();
                let messages = self.history.messages();
                let tail = messages[messages.len().saturating_sub(*keep)..].iter();
                let tail = tail.skip_while(|message| matches!(***message, Message::Tool { .. }));
                self.replace(std::iter::once(summary).chain(tail).cloned().collect());
            }
            Entry::Dropped { .. } => {
                self.close_calls();
                let (start, only_results) = (self.since_last_reply(), self.has_results_to_drop());
                let mut messages = self.history.messages().to_vec();
                for message in &mut messages[start..] {
                    match **message {
                        Message::Tool { .. } => *message = stand_in(message),
                        _ if let Some(key) = self.listing_key(message) => {
                            *message = stand_in(message);
                            // Its key stays taken, so that it is not sent again.
                            self.notes.insert(key.into(), message.clone());
                        }
                        _ if only_results => {}
                        _ => {
                            let stand_in = stand_in(message);
                            self.dropped.push(std::mem::replace(message, stand_in));
                        }
                    }
                }
                self.replace(messages);
            }
            _ => {}
        }
    }

    /// What the model had seen of a file when it wrote its last reply, and what it has changed since.
    pub fn seen(&self, real_path: &Path) -> Option<Seen> {
        self.views.seen(real_path, &Vec::from_iter(self.open.iter().filter_map(|call| call.result.as_ref())))
    }

    pub fn versions(&self, most: usize) -> Vec<Latest> {
        self.views.versions(most)
    }

    /// Whether the model still has this text as the latest under `key`.
    pub fn has_note(&self, key: &str, text: &str) -> bool {
        self.notes.get(key).is_some_and(|message| text_of(message) == reminder(text))
    }

    pub fn has_note_under(&self, key: &str) -> bool {
        self.notes.contains_key(key)
    }

    /// The index of the first message after the model's last one.
    pub fn since_last_reply(&self) -> usize {
        let last = self.history.messages().iter().rposition(|m| matches!(**m, Message::Assistant { .. }));
        last.map_or(0, |index| index + 1)
    }

    /// Results are dropped first, so that the user's words go only if they are what the service refuses.
    pub fn has_results_to_drop(&self) -> bool {
        let latest = &self.history.messages()[self.since_last_reply()..];
        let is_result = |message: &Arc<Message>| {
            matches!(**message, Message::Tool { .. }) || self.listing_key(message).is_some()
        };
        latest.iter().any(|message| is_result(message) && text_of(message) != REFUSED)
    }

    fn listing_key(&self, message: &Arc<Message>) -> Option<&'static str> {
        let holds = |key: &&str| self.notes.get(*key).is_some_and(|note| Arc::ptr_eq(note, message));
        [PROJECT_NOTE, UNCOMMITTED_NOTE].into_iter().find(holds)
    }

    pub fn was_dropped(&self, message: &Arc<Message>) -> bool {
        self.dropped.iter().any(|dropped| Arc::ptr_eq(dropped, message))
    }

    pub fn ends_with_a_reply(&self) -> bool {
        self.since_last_reply() == self.history.messages().len()
    }

    /// The ids of the last reply's calls that have no result yet.
    pub fn open_calls(&self) -> Vec<String> {
        self.open.iter().filter(|call| call.result.is_none()).map(|call| call.id.clone()).collect()
    }

    fn follow(&mut self, message: &Arc<Message>) {
        self.close_calls();
        self.views.end_scripts();
        if let Message::Assistant { calls, .. } = &**message {
            let open =
                calls.iter().map(|call| OpenCall { id: call.id.clone(), started: false, result: None });
            self.open = open.collect();
        }
        self.push(message.clone());
    }

    fn answer(&mut self, message: &Arc<Message>, seen: &[View]) {
        let Message::Tool { call_id, .. } = &**message else { return };
        let call = self.open.iter_mut().find(|call| call.id == *call_id);
        self.views.add(call.is_some().then_some(message), seen);
        if let Some(call) = call {
            call.result = Some(message.clone());
        }
        if self.open.iter().all(|call| call.result.is_some()) {
            self.close_calls();
        }
    }

    /// Answers the calls that a crash left open.
    pub fn close_calls(&mut self) {
        for OpenCall { id, started, result } in std::mem::take(&mut self.open) {
            let text = if started { INTERRUPTED } else { NEVER_RAN };
            let missing = || Arc::new(Message::Tool { call_id: id, text: text.into(), pictures: Vec::new() });
            self.push(result.unwrap_or_else(missing));
        }
    }

    fn push(&mut self, message: Arc<Message>) {
        self.tokens += estimate_tokens(&message);
        self.history.push(message);
    }

    fn replace(&mut self, messages: Vec<Arc<Message>>) {
        let mut notes = std::mem::take(&mut self.notes);
        notes.retain(|_, note| messages.iter().any(|message| Arc::ptr_eq(message, note)));
        let mut views = std::mem::take(&mut self.views);
        views.keep_only(&messages);
        *self = Self { notes, views, dropped: std::mem::take(&mut self.dropped), ..self.cleared() };
        messages.into_iter().for_each(|message| self.push(message));
    }
}

fn stand_in(refused: &Message) -> Arc<Message> {
    let (text, pictures) = (REFUSED.to_owned(), Vec::new());
    Arc::new(match refused {
        Message::Tool { call_id, .. } => Message::Tool { call_id: call_id.clone(), text, pictures },
        _ => Message::User { text, pictures },
    })
}
