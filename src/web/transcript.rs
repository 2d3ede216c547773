//! A conversation's feed, and how much of it a page has been sent.

use std::ops::Range;
use std::path::PathBuf;

use maud::{Markup, html};

use super::html::entry::{self, Place};
use super::html::{self, markdown};
use super::patch::Patch;
use crate::present::feed::agents::{Agents, is_about_agent};
use crate::present::feed::{Feed, Unprinted};
use crate::protocol::Event;

const KEPT_BYTES: usize = 16 << 20;
/// A page starts with this many entries, and is given as many again on request.
const SHOWN_ENTRIES: usize = 60;
/// What is under way is cut and wrapped to this many cells.
const LIVE_WIDTH: usize = 100;

#[derive(Default)]
pub struct Transcript {
    cwd: PathBuf,
    feed: Feed,
    agents: Agents,
    /// The entries that the page holds; `None` before its first update.
    sent: Option<Range<usize>>,
    /// Each with the number of the entry that it follows.
    pictures: Vec<(usize, PathBuf)>,
    pictures_sent: usize,
    /// The answer that is coming.
    answer: markdown::Stream,
    /// The subagent in the panel, and how many entries it had when it was drawn.
    watched: Option<(String, Option<usize>)>,
    /// The undos that this page has seen since the last prompt, and that stand.
    undos: usize,
}

impl Transcript {
    pub fn new(cwd: PathBuf, history: Vec<Event>) -> Self {
        let mut transcript = Self { cwd, feed: Feed::new(KEPT_BYTES), ..Self::default() };
        history.into_iter().for_each(|event| transcript.follow(event));
        transcript
    }

    pub fn follow(&mut self, event: Event) {
        match event {
            Event::Undone { .. } => self.undos += 1,
            Event::Redone { .. } => self.undos = self.undos.saturating_sub(1),
            Event::Prompted { .. } => self.undos = 0,
            _ => {}
        }
        match event {
            Event::Pictures(files) => {
                let last = self.feed.range().end.saturating_sub(1);
                self.pictures.extend(files.into_iter().map(|file| (last, file)));
            }
            event if is_about_agent(&event) => self.feed.extend(self.agents.follow(event)),
            event => self.feed.follow(event),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.feed.is_busy()
    }

    pub fn is_moving(&self) -> bool {
        self.feed.is_busy() || self.agents.any_running()
    }

    pub fn last_answer(&self) -> Option<String> {
        self.feed.last_answer().map(str::to_owned)
    }

    pub fn picture(&self, number: usize) -> Option<PathBuf> {
        self.pictures.get(number).map(|(_, file)| file.clone())
    }

    /// The entries, and the finished parts of the answer, that the page does not have yet.
    pub fn additions(&mut self) -> Vec<Patch> {
        let (kept, mut patches) = (self.feed.range(), Vec::new());
        let unprinted = self.feed.take_unprinted();
        let ended = unprinted.iter().rposition(|it| matches!(it, Unprinted::End | Unprinted::Void));
        if ended.is_some() || self.sent.is_none() {
            self.answer = Default::default();
            patches.push(Patch::set("answered", Markup::default()));
        }
        let pieces = unprinted[ended.unwrap_or(0)..].iter().filter_map(|it| match it {
            Unprinted::Text(text) => Some(text.as_str()),
            _ => None,
        });
        let finished = self.answer.push(&pieces.collect::<String>());
        patches.extend((!finished.0.is_empty()).then(|| Patch::append("answered", finished)));

        match self.sent.clone().filter(|sent| sent.end >= kept.start) {
            Some(sent) => {
                let late = self.pictures_after(sent.end.saturating_sub(1), self.pictures_sent);
                let added = html! { @if sent.end > 0 { (late) } (self.entries(sent.end..kept.end)) };
                patches.extend((!added.0.is_empty()).then(|| Patch::append("entries", added)));
                self.sent = Some(sent.start..kept.end);
            }
            None => {
                patches.push(Patch::set("entries", self.entries(last_page(kept.clone()))));
                self.sent = Some(last_page(kept));
            }
        }
        self.pictures_sent = self.pictures.len();
        patches.extend(self.watched_entries());
        patches
    }

    /// The regions that are drawn whole whenever they change. `askers` are the subagents that wait for an answer.
    pub fn regions(&self, askers: &[&str]) -> Vec<(&'static str, Markup)> {
        let mut agents = self.agents.rows(askers);
        // The last names a terminal's keys.
        agents.pop();
        let doing = self.feed.activity(LIVE_WIDTH, self.agents.any_running());
        let activity = html! {
            (entry::rows(&doing))
            @if let Some(call) = self.feed.running_command() { (html::conversation::background(call)) }
            @if self.undos > 0 { (html::conversation::redo()) }
        };
        let watched = self.watched.as_ref().and_then(|(id, _)| self.feed_of(Some(id)));
        let is_cut = self.sent.as_ref().is_some_and(|sent| sent.start > 0);
        let has_more = self.sent.as_ref().is_some_and(|sent| sent.start > self.feed.range().start);
        vec![
            ("earlier", html::conversation::earlier(is_cut, has_more)),
            ("answering", self.answer.preview()),
            ("activity", activity),
            ("plan", entry::rows(&[agents, self.feed.plan(LIVE_WIDTH)].concat())),
            ("agents", html::conversation::agents(self.agents.all())),
            (
                "agent-activity",
                entry::rows(&watched.map(|it| it.activity(LIVE_WIDTH, false)).unwrap_or_default()),
            ),
        ]
    }

    pub fn earlier(&mut self) -> Vec<Patch> {
        let Some(sent) = &mut self.sent else { return Vec::new() };
        let more = last_page(self.feed.range().start.min(sent.start)..sent.start);
        sent.start = more.start;
        vec![Patch::Prepend { id: "entries".into(), html: self.entries(more).0 }]
    }

    pub fn unfold(&self, agent: Option<&str>, number: usize) -> Vec<Patch> {
        let place = Place { agent, number, cwd: &self.cwd };
        let item = self.feed_of(agent).and_then(|feed| feed.entry(number));
        Vec::from_iter(item.map(|item| Patch::set(place.id(), entry::unfolded(item, place))))
    }

    pub fn watch(&mut self, id: String) -> Vec<Patch> {
        let agent = self.agents.all().iter().find(|agent| agent.id == id);
        let panel = agent.map(|agent| Patch::panel(html::conversation::agent(&agent.title)));
        self.watched = Some((id, None));
        panel.into_iter().chain(self.watched_entries()).collect()
    }

    fn watched_entries(&mut self) -> Option<Patch> {
        let (id, drawn) = self.watched.as_mut()?;
        let feed = &self.agents.all().iter().find(|agent| agent.id == *id)?.feed;
        let item = |number| {
            Some(entry::folded(feed.entry(number)?, Place { agent: Some(id), number, cwd: &self.cwd }))
        };
        let from = drawn.replace(feed.range().end);
        let added =
            html! { @for entry in (from.unwrap_or(0)..feed.range().end).filter_map(item) { (entry) } };
        match from {
            None => Some(Patch::set("agent-entries", added)),
            Some(_) => (!added.0.is_empty()).then(|| Patch::append("agent-entries", added)),
        }
    }

    fn feed_of(&self, agent: Option<&str>) -> Option<&Feed> {
        let Some(id) = agent else { return Some(&self.feed) };
        self.agents.all().iter().find(|agent| agent.id == id).map(|agent| &agent.feed)
    }

    fn entries(&self, numbers: Range<usize>) -> Markup {
        html! {
            @for number in numbers {
                @if let Some(item) = self.feed.entry(number) {
                    (entry::folded(item, Place { agent: None, number, cwd: &self.cwd }))
                    (self.pictures_after(number, 0))
                }
            }
        }
    }

    fn pictures_after(&self, entry: usize, skipped: usize) -> Markup {
        let own = self.pictures.iter().enumerate().skip(skipped).filter(|(_, (after, _))| *after == entry);
        entry::pictures(&own.map(|(number, _)| number).collect::<Vec<_>>())
    }
}

fn last_page(numbers: Range<usize>) -> Range<usize> {
    numbers.end.saturating_sub(SHOWN_ENTRIES).max(numbers.start)..numbers.end
}
