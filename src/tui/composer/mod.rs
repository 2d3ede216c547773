//! The draft: its text, pictures, skills, completion and history.

mod completion;
pub mod field;
mod history;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use completion::Completion;
use field::Field;
use field::vim::Vim;
pub use history::History;
use tokio::task::JoinSet;

use super::screen::{Frame, Key};
use crate::images;
use crate::present::language::t;
use crate::present::text::{Line, gap, hang, line};
use crate::present::theme::Role;
use crate::protocol::{Attachment, McpMenu, Prompt};
use crate::settings::Dirs;
use crate::workspace::clipboard::{self, Pasted};

/// An Enter this soon after a paste has failed was meant to send the picture too.
const UNSEEN: Duration = Duration::from_millis(400);
const PROMPT: &str = "» ";

/// What a thread brought back for the draft.
enum Fetched {
    Pictures(Vec<Attachment>),
    Text(String),
}

pub struct Composer {
    field: Field,
    vim: Option<Vim>,
    pictures: Vec<Attachment>,
    skills: Vec<String>,
    completion: Completion,
    history: History,
    fetching: JoinSet<Result<Fetched>>,
    /// Enter was pressed before a picture had arrived.
    send_when_ready: bool,
    /// When a paste last failed.
    failed: Option<Instant>,
    /// The prompt that an undo gave back, until the next key.
    offered: Option<String>,
    dirs: Dirs,
}

impl Composer {
    pub fn new(dirs: Dirs) -> Self {
        Self {
            field: Field::default(),
            vim: None,
            pictures: Vec::new(),
            skills: Vec::new(),
            completion: Completion::default(),
            history: History::default(),
            fetching: JoinSet::new(),
            send_when_ready: false,
            failed: None,
            offered: None,
            dirs,
        }
    }

    pub fn keep_history(&mut self, history: History) {
        self.history = history;
    }

    pub fn use_vim_keys(&mut self, on: bool) {
        self.vim = on.then(|| self.vim.take().unwrap_or_default());
    }

    /// Carries out a vim command. Gives the key that is left for the rest of the interface, if any.
    pub fn vim_key(&mut self, key: Key) -> Option<Key> {
        let Some(vim) = &mut self.vim else { return Some(key) };
        let passed = vim.key(&mut self.field, key);
        if vim.is_normal {
            self.completion.update(&self.field, &self.dirs);
            self.completion.close();
        }
        passed
    }

    pub fn is_empty(&self) -> bool {
        self.field.is_empty() && self.pictures.is_empty() && self.fetching.is_empty()
    }

    pub fn text(&self) -> String {
        self.field.text()
    }

    pub fn skills(&self) -> &[(String, String)] {
        &self.completion.skills
    }

    pub fn offer_skills(&mut self, skills: Vec<(String, String)>) {
        self.completion.skills = skills;
    }

    pub fn offer_mcp(&mut self, menu: McpMenu) {
        self.completion.mcp = menu;
    }

    /// Loads the skill with the next prompt, or no longer does.
    pub fn toggle_skill(&mut self, name: String) {
        match self.skills.iter().position(|known| *known == name) {
            Some(index) => drop(self.skills.remove(index)),
            None => self.skills.push(name),
        }
    }

    pub fn earlier_prompts(&mut self) -> &[String] {
        self.history.prompts()
    }

    /// Text that was not typed opens no list.
    pub fn set(&mut self, text: &str) {
        self.field.set(text);
        self.completion.update(&self.field, &self.dirs);
        self.completion.close();
    }

    /// Puts a prompt back, before whatever is in the draft.
    pub fn restore(&mut self, prompt: Prompt) {
        let draft = self.text();
        self.set(&if draft.is_empty() { prompt.text } else { format!("{}\n{draft}", prompt.text) });
        self.pictures.splice(0..0, prompt.pictures);
        self.skills.extend(prompt.skills);
    }

    /// As `restore`, but a command such as `/redo` that is typed next takes its place.
    pub fn offer(&mut self, text: String, pictures: Vec<PathBuf>) {
        self.offered = Some(text.clone());
        self.restore(text.into());
        self.attach(pictures);
    }

    /// One task reads them all, so that they keep their order.
    fn attach(&mut self, paths: Vec<PathBuf>) {
        if !paths.is_empty() {
            self.fetching.spawn_blocking(move || {
                paths
                    .iter()
                    .map(|path| Attachment::from_file(path))
                    .collect::<Result<_>>()
                    .map(Fetched::Pictures)
            });
        }
    }

    pub fn clear(&mut self) {
        self.set("");
        self.vim.iter_mut().for_each(Vim::start_over);
        self.drop_attachments();
    }

    /// Whether there were any.
    pub fn drop_attachments(&mut self) -> bool {
        let any = !self.pictures.is_empty() || !self.skills.is_empty() || !self.fetching.is_empty();
        (self.pictures, self.skills, self.fetching) = Default::default();
        any
    }

    /// Empties the text and remembers it.
    pub fn take_text(&mut self) -> std::io::Result<()> {
        let text = std::mem::take(&mut self.field).text();
        self.vim.iter_mut().for_each(Vim::start_over);
        self.completion.update(&self.field, &self.dirs);
        self.history.add(text.trim())
    }

    /// Takes the pictures and skills with it.
    pub fn prompt(&mut self) -> Prompt {
        let text = self.text().trim().to_owned();
        let (pictures, skills) = (std::mem::take(&mut self.pictures), std::mem::take(&mut self.skills));
        Prompt { text, pictures, skills, ..Prompt::default() }
    }

    /// False while a paste is on its way; `changed` then says when to send.
    pub fn is_ready(&mut self) -> bool {
        self.send_when_ready = !self.fetching.is_empty();
        !self.send_when_ready && self.failed.is_none_or(|failed| failed.elapsed() > UNSEEN)
    }

    pub fn insert(&mut self, text: &str) {
        self.field.insert(text);
    }

    pub fn paste(&mut self, text: &str) {
        let is_picture = |path: &PathBuf| images::is_picture_name(path);
        let in_prompt = !self.field.before_caret().starts_with(['!', '/']);
        let dropped = in_prompt.then(|| clipboard::dropped_paths(text, &self.dirs.cwd)).flatten();
        match dropped.filter(|paths| paths.iter().all(is_picture)) {
            Some(paths) => self.attach(paths),
            // Some terminals send an empty paste when the clipboard holds a picture.
            None if text.is_empty() => self.read_clipboard(),
            None => self.field.paste(text),
        }
        self.completion.update(&self.field, &self.dirs);
    }

    fn read_clipboard(&mut self) {
        let name = format!("clipboard-{}", self.pictures.len() + self.fetching.len() + 1);
        self.fetching.spawn_blocking(move || match clipboard::paste()? {
            Pasted::Picture(bytes) => Attachment::new(name, bytes).map(|it| Fetched::Pictures(vec![it])),
            Pasted::Text(text) => Ok(Fetched::Text(text)),
        });
    }

    /// Resolves when work on another thread has changed the draft, or failed. True if the draft is now
    /// to be sent. Cancel safe.
    pub async fn changed(&mut self) -> Result<bool> {
        let fetched = tokio::select! {
            () = self.completion.changed() => return Ok(false),
            Some(fetched) = self.fetching.join_next() => fetched,
        };
        let send = std::mem::take(&mut self.send_when_ready);
        match fetched?.inspect_err(|_| self.failed = Some(Instant::now()))? {
            Fetched::Pictures(pictures) => self.pictures.extend(pictures),
            Fetched::Text(text) => {
                if !text.is_empty() {
                    self.paste(&text);
                }
                // Text that the user has not seen is never sent.
                return Ok(false);
            }
        }
        Ok(send && self.is_ready())
    }

    /// Whether the key was used. Enter is, where it only completes a word; Up and Down are not, at the edges.
    pub fn key(&mut self, key: Key, width: usize) -> bool {
        self.send_when_ready = false;
        if self.offered.take().is_some_and(|offered| key == Key::Char('/') && offered == self.text()) {
            self.set("");
            self.drop_attachments();
        }
        let listing = self.completion.is_open();
        let used = match key {
            Key::ESC if listing => {
                self.completion.close();
                true
            }
            Key::TAB | Key::ENTER if listing => !self.completion.accept(&mut self.field) || key == Key::TAB,
            Key::UP | Key::DOWN if listing => self.completion.list.key(key),
            Key::UP => self.field.move_row(-1, Field::room(2, width)),
            Key::DOWN => self.field.move_row(1, Field::room(2, width)),
            Key::Ctrl('o') => self.field.unfold(),
            Key::Ctrl('v') | Key::Alt('v') => {
                self.read_clipboard();
                true
            }
            key => self.field.key(key),
        };
        self.completion.update(&self.field, &self.dirs);
        used
    }

    pub fn recall(&mut self, key: Key) {
        let recalled =
            if key == Key::UP { self.history.older(self.field.text()) } else { self.history.newer() };
        recalled.into_iter().for_each(|text| self.set(&text));
    }

    pub fn draw(&self, hint: &str, width: usize, height: usize) -> Frame {
        let role = if self.field.before_caret().starts_with('!') { Role::Attention } else { Role::You };
        let mut draft = self.field.draw(role.bold(PROMPT), width, height);
        if let Some(row) = draft.rows.first_mut().filter(|_| self.field.is_empty()) {
            row.spans.push(Role::Detail.span(hint));
        }
        let mut frame = Frame::from([vec![self.edge(width)], self.chips(width)].concat());
        frame.append(draft);
        frame
    }

    /// The list that takes the footer's place, if one is open.
    pub fn list(&self, width: usize, height: usize) -> Option<Vec<Line>> {
        let indent = |row: Line| [gap(2)].into_iter().chain(row.spans).collect();
        self.completion
            .is_open()
            .then(|| self.completion.rows(width.saturating_sub(2), height).into_iter().map(indent).collect())
    }

    /// Parts the draft from the transcript, and names vim's mode.
    fn edge(&self, width: usize) -> Line {
        let mode = match &self.vim {
            Some(vim) if vim.is_normal => Role::Attention.span(t!(" NORMAL ", " 普通 ")),
            Some(_) => Role::Detail.span(t!(" INSERT ", " 插入 ")),
            None => gap(0),
        };
        let rule = |cells| Role::Detail.span("─".repeat(cells));
        // The last column stays free, or some terminals would join the next row to this one.
        let rest = rule(width.saturating_sub(mode.width() + 3));
        line([rule(2), mode, rest])
    }

    fn chips(&self, width: usize) -> Vec<Line> {
        let picture = |picture: &Attachment| {
            let (width, height) = picture.prepared.original;
            let name = picture.name.rsplit(['/', '\\']).next().unwrap_or_default();
            format!("[{name} {width}x{height} {} KB] ", picture.prepared.bytes.len().div_ceil(1_000))
        };
        let chips = self
            .pictures
            .iter()
            .map(picture)
            .chain(self.skills.iter().map(|name| t!("[skill {}] ", "[技能 {}] ", name)));
        let mut spans: Vec<_> = chips.map(|chip| Role::You.span(chip)).collect();
        spans.extend(
            (!self.fetching.is_empty()).then(|| Role::Detail.span(t!("[pasting…] ", "[正在粘贴…] "))),
        );
        if spans.is_empty() {
            return Vec::new();
        }
        spans.push(Role::Detail.span(t!("Ctrl+X drop", "Ctrl+X 移除")));
        hang(vec![gap(2)], spans, width)
    }
}
