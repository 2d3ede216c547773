//! Joins the parts: waits for keys and events, and draws when something has changed.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};

use super::Launch;
use super::composer::{Composer, History};
use super::dialogs::questions::Questions;
use super::dialogs::transcript::{Pages, Transcript};
use super::footer::Footer;
use super::preferences::Preferences;
use super::screen::{Ended, Frame, Input, Key, Screen, Size};
use crate::present::Density;
use crate::present::feed::agents::{Agents, is_about_agent};
use crate::present::feed::{Feed, FeedItem, Printer, RenderOptions, relative};
use crate::present::language::t;
use crate::present::text::{Line, age, gap, home_relative};
use crate::present::theme::Role;
use crate::protocol::{Connection, Event, Events, Level, Listed, Opened, PROMPT_CLOSE, Prompt};
use crate::settings::{Load, Settings};

const TRANSCRIPT_BYTES: usize = 8 << 20;
const REPRINTED_TURNS: usize = 3;
const LONG_TURN: Duration = Duration::from_secs(10);
/// The least time between frames: for a stream, for other events, and for the spinner alone.
const STREAM_PACE: Duration = Duration::from_millis(60);
const EVENT_PACE: Duration = Duration::from_millis(8);
const SPINNER_PACE: Duration = Duration::from_millis(100);

pub struct Interface {
    pub screen: Screen,
    pub engine: Connection,
    events: Events,
    pub load: Load,
    pub trace: Option<String>,
    pub settings: Settings,
    pub preferences: Preferences,
    pub feed: Feed,
    printer: Printer,
    pub agents: Agents,
    pub composer: Composer,
    pub questions: Questions,
    /// Set if other clients reach the engine through this process.
    pub host: Option<crate::live::Host>,
    pub footer: Footer,
    engine_stopped: bool,
    /// Slow work whose result goes in the transcript.
    tasks: FuturesUnordered<LocalBoxFuture<'static, Result<Vec<FeedItem>>>>,
}

/// What has the keyboard.
pub enum View<'a> {
    Draft,
    Dialog(&'a dyn Fn(Size) -> Frame),
    Transcript(&'a mut Transcript),
}

impl Interface {
    pub fn new(screen: Screen, preferences: Preferences, launch: Launch) -> Self {
        let Launch { engine, events, settings, load, trace, .. } = launch;
        let mut interface = Self {
            composer: Composer::new(settings.dirs.clone()),
            screen,
            engine,
            events,
            load,
            trace,
            settings,
            preferences,
            feed: Feed::new(TRANSCRIPT_BYTES),
            printer: Printer::default(),
            agents: Agents::default(),
            questions: Questions::default(),
            host: None,
            footer: Footer::default(),
            engine_stopped: false,
            tasks: FuturesUnordered::new(),
        };
        interface.catch_up();
        interface.use_settings();
        interface
    }

    pub async fn run(
        &mut self,
        pick_conversation: bool,
        recall: bool,
        command: Option<String>,
        prompt: Option<Prompt>,
    ) -> Result<()> {
        if pick_conversation {
            let picked = self.resume("").await;
            self.show_error(picked)?;
        } else if prompt.is_none() && recall {
            self.recall_last_visit();
        }
        if let Some(command) = command {
            self.engine.shell(command);
        }
        if let Some(prompt) = prompt {
            let begun = self.begin_with(prompt).await;
            self.show_error(begun)?;
        }
        let mut previous = None;
        loop {
            let input = self.wait(View::Draft).await?;
            let handled = self.handle(input, &mut previous).await;
            self.show_error(handled)?;
        }
    }

    /// Only the end of the interface is passed on; any other error is shown.
    fn show_error(&mut self, result: Result<()>) -> Result<()> {
        match result {
            Err(error) if error.is::<Ended>() => return Err(error),
            Err(error) => self.feed.error(error),
            Ok(()) => {}
        }
        Ok(())
    }

    pub async fn close(mut self, by_signal: bool) {
        match by_signal {
            true => drop(tokio::time::timeout(PROMPT_CLOSE, self.engine.close()).await),
            false => self.engine.close().await,
        }
        self.catch_up();
        if let Some(farewell) = self.footer.farewell() {
            self.feed.push(FeedItem::Columns(vec![(gap(0), vec![Role::Detail.span(farewell)])]));
        }
        let _ = self.flush();
    }

    /// Prints what is finished, and takes the live area away.
    pub fn flush(&mut self) -> Result<()> {
        let size = self.screen.size();
        let finished = self.finished(size.width);
        self.screen.paint(&finished, Frame::default(), size)
    }

    /// Puts in force what `settings` and `preferences` now hold.
    pub fn use_settings(&mut self) {
        self.composer.keep_history(History::new(&self.settings, self.preferences.history_bytes));
        self.composer.use_vim_keys(self.preferences.vim);
        let broken =
            self.footer.load_status_line(&self.settings).err().map(|error| t!("{error:#}", "{error:#}"));
        for warning in self.preferences.warnings.drain(..).chain(broken) {
            self.feed.push(FeedItem::Notice(Level::Warning, warning));
        }
    }

    pub fn later(&mut self, task: impl Future<Output = Result<Vec<FeedItem>>> + 'static) {
        self.tasks.push(task.boxed_local());
    }

    /// Draws, and follows the engine, until there is input. Cancel safe.
    pub async fn wait(&mut self, mut view: View<'_>) -> Result<Input> {
        let mut drawn = Instant::now();
        let mut due = (!self.screen.has_input()).then_some(drawn);
        // One timer for the whole wait: a stream wakes us for every word, but moves the frame's time once.
        let mut timer = std::pin::pin!(sleep_until(drawn));
        loop {
            if self.engine_stopped {
                return Err(Ended(1).into());
            }
            if due.is_some_and(|due| due <= Instant::now()) {
                self.draw(&mut view)?;
                drawn = Instant::now();
                due = self.is_moving().then_some(drawn + SPINNER_PACE);
            }
            if let Some(due) = due.filter(|due| *due != timer.deadline()) {
                timer.as_mut().reset(due);
            }
            let pace = tokio::select! {
                biased;
                input = self.screen.next() => return input,
                () = &mut timer, if due.is_some() => Duration::ZERO,
                changed = self.composer.changed() => {
                    match changed {
                        Ok(true) => self.send_draft(),
                        Ok(false) => {}
                        Err(error) => self.feed.error(error),
                    }
                    Duration::ZERO
                }
                Some(done) = self.tasks.next() => {
                    match done {
                        Ok(entries) => self.feed.extend(entries),
                        Err(error) => self.feed.error(error),
                    }
                    Duration::ZERO
                }
                () = self.footer.changed() => EVENT_PACE,
                Some(event) = self.events.recv() => self.follow(event).min(self.catch_up()),
            };
            due = Some(due.map_or(drawn + pace, |due| due.min(drawn + pace)));
        }
    }

    /// Keeps drawing while the engine does something that may take a while. Keys wait for it.
    pub async fn while_drawing<T>(&mut self, work: impl AsyncFnOnce(&Connection) -> Result<T>) -> Result<T> {
        let engine = self.engine.clone();
        let (mut work, mut early) = (std::pin::pin!(work(&engine)), Vec::new());
        let done = loop {
            tokio::select! {
                biased;
                done = &mut work => break done,
                input = self.wait(View::Draft) => match input? {
                    Input::Key(Key::ESC | Key::Ctrl('c')) => engine.interrupt(),
                    input => early.push(input),
                },
            }
        };
        self.screen.put_back(early);
        self.catch_up();
        done
    }

    fn is_moving(&self) -> bool {
        self.agents.any_running() || (self.feed.is_busy() && !self.questions.is_open())
    }

    /// Follows the events that are here already, and gives how soon they should show.
    fn catch_up(&mut self) -> Duration {
        let mut pace = SPINNER_PACE;
        while let Ok(event) = self.events.try_recv() {
            pace = pace.min(self.follow(event));
        }
        pace
    }

    /// Gives how soon after the last frame the event should show.
    fn follow(&mut self, event: Event) -> Duration {
        self.footer.follow(&event);
        let pace = match &event {
            Event::Text(_) | Event::Reasoning(_) | Event::Calling { .. } => STREAM_PACE,
            Event::ToolOutput { .. } | Event::Subagent { .. } => STREAM_PACE,
            Event::TurnEnded(end) if end.elapsed >= LONG_TURN => {
                self.call(&t!("deepcode has finished", "deepcode 已完成"))
            }
            Event::Asked { .. } => self.call(&t!("deepcode needs you", "deepcode 在等你回答")),
            _ => EVENT_PACE,
        };
        match event {
            Event::Opened(opened) => self.open(*opened),
            Event::Asked { id, asker, question } => {
                self.feed.extend(self.questions.ask(id, asker, question));
            }
            Event::McpMenu(menu) => self.composer.offer_mcp(menu),
            Event::Withdrawn { id } => self.questions.withdraw(id),
            Event::Returned(prompts) => prompts.into_iter().rev().for_each(|it| self.composer.restore(it)),
            Event::Closed => self.engine_stopped = true,
            event if is_about_agent(&event) => self.feed.extend(self.agents.follow(event)),
            event => self.feed.follow(event),
        }
        pace
    }

    fn call(&self, why: &str) -> Duration {
        if self.preferences.notifications {
            self.screen.call(why);
        }
        EVENT_PACE
    }

    fn open(&mut self, opened: Opened) {
        let dirs = &self.settings.dirs;
        let branch = opened.branch.map(|branch| format!(" ({branch})")).unwrap_or_default();
        let mut facts = vec![home_relative(&dirs.cwd, &dirs.home) + &branch];
        let files = opened.instruction_files.iter();
        facts.extend(files.map(|file| home_relative(relative(file, &dirs.cwd).as_ref(), &dirs.home)));
        facts.extend(match opened.skills.len() {
            0 => None,
            1 => Some(t!("1 skill", "1 个技能")),
            count => Some(t!("{} skills", "{} 个技能", count)),
        });
        let is_titled = !opened.history.is_empty() && !opened.title.is_empty();
        facts.extend(is_titled.then(|| format!("\"{}\"", opened.title)));
        let name = Role::Strong.span(concat!("deepcode ", env!("CARGO_PKG_VERSION")));
        let banner = vec![(gap(0), vec![name, Role::Detail.span(format!(" · {}", facts.join(" · ")))])];

        self.composer.offer_skills(opened.skills);
        (self.agents, self.questions) = Default::default();
        self.feed.push(FeedItem::Columns(banner));
        self.feed.start_over(opened.history, REPRINTED_TURNS);
    }

    fn recall_last_visit(&mut self) {
        let engine = self.engine.clone();
        self.later(async move {
            let last = engine.list(false).await?.conversations.into_iter().find(|it| !it.title.is_empty());
            let note = |last: Listed| {
                t!(
                    "Last here {}: \"{}\" (/resume)",
                    "上次对话（{}）：“{}”（/resume）",
                    age(last.updated),
                    last.title
                )
            };
            Ok(last.map(|last| FeedItem::Notice(Level::Info, note(last))).into_iter().collect())
        });
    }

    fn finished(&mut self, width: usize) -> Vec<Line> {
        self.printer.print(self.feed.take_unprinted(), look(&self.preferences, &self.settings, width))
    }

    pub fn pages(&self, transcript: &Transcript, size: Size) -> Pages<'_> {
        let agents = self.agents.all();
        let place = agents.iter().position(|agent| Some(&agent.id) == transcript.agent.as_ref());
        let (mut title, feed) = place.map_or((t!("Transcript", "完整记录"), &self.feed), |at| {
            (agents[at].title.clone(), &agents[at].feed)
        });
        if !agents.is_empty() {
            title += &t!(
                "  {}/{} · Left, Right: subagents",
                "  {}/{} · 左右键切换子代理",
                place.map_or(1, |at| at + 2),
                agents.len() + 1
            );
        }
        let look = look(&self.preferences, &self.settings, size.width.saturating_sub(2).max(1));
        let live = match place.is_none() && self.questions.is_open() {
            true => self.questions.in_full(look.width),
            false => feed.in_full(look.width),
        };
        Pages { title, feed, live, look, height: size.height }
    }

    fn draw(&mut self, view: &mut View) -> Result<()> {
        let size = self.screen.size();
        let hides_question = !matches!(view, View::Draft) && self.questions.is_open();
        if !matches!(view, View::Draft) {
            self.questions.hide();
        }
        let bottom = match view {
            View::Transcript(transcript) => {
                let frame = transcript.draw(&self.pages(transcript, size));
                return self.screen.paint_full(frame, size);
            }
            View::Dialog(draw) => {
                draw(Size { height: size.height.saturating_sub(if hides_question { 3 } else { 1 }), ..size })
            }
            View::Draft => self.draft(size),
        };
        let finished = self.finished(size.width);
        let mut rows = if hides_question {
            vec![
                Role::Attention
                    .span(t!(
                        "! A question waits. Close this to answer it.",
                        "! 有问题等待回答，请先关闭此界面。"
                    ))
                    .into(),
            ]
        } else if self.questions.is_open() {
            Vec::new()
        } else {
            self.feed.activity(size.width, self.agents.any_running())
        };
        rows.extend(self.agents.rows(&self.questions.askers()));
        rows.extend(self.feed.plan(size.width));
        rows.extend(self.feed.queued(size.width));
        let mut frame = Frame::from(
            [self.printer.preview(size.width, !rows.is_empty()), rows, vec![Line::default()]].concat(),
        );
        frame.append(bottom);
        self.screen.paint(&finished, frame, size)
    }

    fn draft(&mut self, size: Size) -> Frame {
        if self.composer.is_empty() {
            self.questions.take_keyboard();
        }
        let hint = match self.preferences.density {
            _ if self.feed.is_busy() || self.questions.is_open() => String::new(),
            Density::RawScrollback => {
                t!("Plain text, for copying. Esc leaves it.", "纯文本模式，便于复制。按 Esc 退出。")
            }
            _ => t!(
                "Describe a task.  / commands  @ files  ! shell  ? keys",
                "描述一个任务。  / 命令  @ 文件  ! shell  ? 按键"
            ),
        };
        let mut draft = self.composer.draw(&hint, size.width, (size.height / 3).max(1));
        let list_rows = size.height.saturating_sub(draft.rows.len() + 2);
        draft.rows.extend(
            self.composer.list(size.width, list_rows).unwrap_or_else(|| self.footer.rows(size.width)),
        );
        if self.questions.has_keyboard() {
            draft.caret = None;
        }
        let mut frame =
            self.questions.draw(Size { height: size.height.saturating_sub(draft.rows.len() + 1), ..size });
        frame.append(draft);
        frame
    }
}

fn look<'a>(preferences: &Preferences, settings: &'a Settings, width: usize) -> RenderOptions<'a> {
    RenderOptions {
        width,
        density: preferences.density,
        timestamps: preferences.timestamps,
        cwd: &settings.dirs.cwd,
    }
}
