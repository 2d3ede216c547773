//! The `/undo` picker. Its preview follows the cursor and shows what undoing will do.

use std::path::PathBuf;

use anyhow::Result;
use unicode_width::UnicodeWidthStr;

use super::hint;
use super::list::{Item, List};
use super::picker::{Picked, Picker};
use crate::present::feed::relative;
use crate::present::language::{local, t};
use crate::present::text::{Line, age, count_files, diff, gap, line, pad, paragraphs, wrap};
use crate::present::theme::Role;
use crate::present::undo::{SCOPES, can_restore, note, scope_name, verb};
use crate::protocol::{Doubt, FilePreview, Preview, Selection, Text, UndoPoint, UndoScope};
use crate::tui::screen::{Frame, Input, Key, Size};

const PROMPT_ROWS: usize = 5;
const FILE_ROWS: usize = 6;

pub struct UndoDialog {
    /// Newest first.
    points: Vec<UndoPoint>,
    picker: Picker,
    cwd: PathBuf,
    scope: usize,
    /// The turn that was previewed, and how that went.
    preview: Option<(u64, Result<Preview>)>,
    ticked: Vec<bool>,
    /// The file at the cursor, while the files have the keyboard.
    file: Option<usize>,
    /// What to do with the files in doubt, while that is being asked.
    question: Option<List>,
}

pub enum Decision {
    Undo(UndoPoint, UndoScope, Selection),
    Closed,
}

impl UndoDialog {
    /// `points` come oldest first.
    pub fn new(mut points: Vec<UndoPoint>, cwd: PathBuf) -> Self {
        let item = |(index, point): (usize, &UndoPoint)| {
            let detail = format!("{} · {}", age(point.at), count_files(point.files.len()));
            Item::new(format!("{}  {}", index + 1, point.prompt), detail)
        };
        let picker = Picker::new(
            t!("Go back to before", "回到哪条消息之前"),
            points.iter().enumerate().rev().map(item).collect(),
        );
        points.reverse();
        Self { points, picker, cwd, scope: 0, preview: None, ticked: Vec::new(), file: None, question: None }
    }

    /// The turn at the cursor, if its preview is still to come.
    pub fn wanted(&self) -> Option<u64> {
        let turn = self.points[self.picker.list.index()?].turn;
        self.preview.as_ref().is_none_or(|(shown, _)| *shown != turn).then_some(turn)
    }

    pub fn show(&mut self, turn: u64, preview: Result<Preview>) {
        self.ticked =
            preview.iter().flat_map(|preview| &preview.files).map(|file| file.doubt.is_none()).collect();
        (self.preview, self.file) = (Some((turn, preview)), None);
    }

    fn current(&self) -> Option<&Result<Preview>> {
        self.picker.list.index().filter(|_| self.wanted().is_none())?;
        self.preview.as_ref().map(|(_, preview)| preview)
    }

    fn files(&self) -> &[FilePreview] {
        match self.current() {
            Some(Ok(preview)) if SCOPES[self.scope] != UndoScope::Conversation => &preview.files,
            _ => &[],
        }
    }

    pub fn take(&mut self, input: &Input) -> Option<Decision> {
        if self.question.is_some() {
            return self.answer(input);
        }
        let count = self.files().len();
        self.file = self.file.filter(|file| *file < count);
        match (input, self.file) {
            (Input::Key(Key::LEFT), _) => self.scope = (self.scope + SCOPES.len() - 1) % SCOPES.len(),
            (Input::Key(Key::RIGHT), _) => self.scope = (self.scope + 1) % SCOPES.len(),
            (Input::Key(Key::TAB), file) => self.file = (file.is_none() && count > 0).then_some(0),
            (Input::Key(Key::UP), Some(file)) => self.file = Some((file + count - 1) % count),
            (Input::Key(Key::DOWN), Some(file)) => self.file = Some((file + 1) % count),
            (Input::Key(Key::Char(' ')), Some(file)) => self.ticked[file] ^= can_restore(&self.files()[file]),
            _ => match self.picker.take(input)? {
                Picked::Nothing => return Some(Decision::Closed),
                // Files are restored only as a preview showed them.
                Picked::Item(_)
                    if matches!(self.current(), Some(Ok(_)))
                        || SCOPES[self.scope] == UndoScope::Conversation =>
                {
                    if self.in_doubt().next().is_none() {
                        return self.decide();
                    }
                    let mut options = vec![
                        t!("Change nothing", "不做任何改动"),
                        t!("Leave these, and undo the rest", "保留这些，撤销其余的"),
                    ];
                    options.extend(
                        self.in_doubt().any(can_restore).then(|| t!("Restore these too", "这些也恢复")),
                    );
                    self.question =
                        Some(List::new(options.into_iter().map(|label| Item::new(label, "")).collect()));
                }
                Picked::Item(_) => {}
            },
        }
        None
    }

    /// The files in doubt that the user has not ticked.
    fn in_doubt(&self) -> impl Iterator<Item = &FilePreview> {
        let files = self.files().iter().zip(&self.ticked);
        files.filter(|(file, ticked)| file.doubt.is_some() && !**ticked).map(|(file, _)| file)
    }

    fn answer(&mut self, input: &Input) -> Option<Decision> {
        let (question, Input::Key(key)) = (self.question.as_mut()?, input) else { return None };
        match (*key, question.index()?) {
            (Key::ENTER, 0) | (Key::Ctrl('c'), _) => return Some(Decision::Closed),
            (Key::ENTER, 1) => return self.decide(),
            (Key::ENTER, _) => {
                let files = self.files().iter().zip(&self.ticked);
                self.ticked = files
                    .map(|(file, ticked)| *ticked || file.doubt.is_some() && can_restore(file))
                    .collect();
                return self.decide();
            }
            (Key::ESC, _) => self.question = None,
            (key, _) => _ = question.key(key),
        }
        None
    }

    fn decide(&self) -> Option<Decision> {
        let files = || self.files().iter().zip(&self.ticked);
        // Left as offered, a file that the user edits while the picker is open is still spared.
        let selection = match files().all(|(file, ticked)| *ticked == file.doubt.is_none()) {
            true if self.in_doubt().next().is_none() => Selection::Whole,
            true => Selection::Certain,
            false => Selection::Only(
                files().filter(|(_, ticked)| **ticked).map(|(file, _)| file.path.clone()).collect(),
            ),
        };
        Some(Decision::Undo(self.points[self.picker.list.index()?].clone(), SCOPES[self.scope], selection))
    }

    pub fn draw(&self, Size { width, height }: Size) -> Frame {
        if let Some(question) = &self.question {
            return self.draw_question(question, Size { width, height });
        }
        let mut frame = self.picker.head(width, (height / 5).clamp(1, PROMPT_ROWS));
        frame.rows.push(Line::default());
        match self.current() {
            _ if SCOPES[self.scope] == UndoScope::Conversation => {
                frame.rows.extend(hint(&t!("Files stay as they are.", "文件保持不变。"), width))
            }
            None => frame.rows.extend(hint("…", width)),
            Some(Err(error)) => {
                frame.rows.extend(paragraphs(vec![gap(2)], &format!("✗ {error:#}"), Role::Failed, width))
            }
            Some(Ok(preview)) => frame.rows.extend(self.file_rows(preview, (height / 4).clamp(1, FILE_ROWS))),
        }
        let names = SCOPES.map(scope_name);
        let scope = |(index, name): (usize, &String)| match index == self.scope {
            true => Role::Attention.span(format!(" [{name}]")),
            false => Role::Plain.span(format!("  {name} ")),
        };
        let mut below = vec![Line::default()];
        below.extend(wrap(names.iter().enumerate().map(scope).collect(), width));
        below.extend(hint(
            &t!(
                "Left/Right scope · Tab files · Space tick · Enter undo · Esc close",
                "左右键选范围 · Tab 文件 · 空格勾选 · Enter 撤销 · Esc 关闭"
            ),
            width,
        ));

        let room = height.saturating_sub(frame.rows.len() + below.len() + 4).min(12);
        let file = self.files().get(self.file.unwrap_or(0));
        if let Some((file, change)) =
            file.and_then(|file| Some((file, file.diff.as_ref()?))).filter(|_| room > 0)
        {
            frame.rows.extend([
                Line::default(),
                line([gap(2), Role::Strong.span(relative(&file.path, &self.cwd))]),
            ]);
            let mut rows = diff::render(change, 2, width, room);
            if rows.len() > room {
                rows.splice(room.., hint("…", width));
            }
            frame.rows.extend(rows);
        }
        frame.rows.extend(below);
        frame
    }

    fn draw_question(&self, question: &List, Size { width, height }: Size) -> Frame {
        let title =
            t!("These files are in doubt. Nothing has changed yet.", "这些文件存疑。目前还没有做任何改动。");
        let mut rows = paragraphs(Vec::new(), &title, Role::Strong, width);
        let mut files = self.in_doubt();
        let advice = self.in_doubt().find_map(|file| file.doubt?.advice());
        let advice =
            advice.map(|it| paragraphs(Vec::new(), &local(&it), Role::Detail, width)).unwrap_or_default();
        for file in files.by_ref().take((height.saturating_sub(8 + advice.len()) / 3).max(1)) {
            rows.push(line([
                gap(2),
                Role::Attention.span(relative(&file.path, &self.cwd)),
                gap(2),
                Role::Plain.span(local(&file.cause)),
            ]));
            let reason = file.doubt.map(Doubt::reason).unwrap_or_default();
            rows.push(line([gap(4), Role::Detail.span(local(&reason))]));
        }
        let more = files.count();
        rows.extend(
            (more > 0).then(|| line([gap(2), Role::Detail.span(t!("and {more} more", "另有 {more} 个"))])),
        );
        rows.extend(advice);
        rows.push(Line::default());
        rows.extend(question.rows(width, 3));
        rows.extend(hint(
            &t!("Enter choose · Esc back to the files", "Enter 选择 · Esc 返回文件列表"),
            width,
        ));
        Frame { rows, ..Frame::default() }
    }

    fn file_rows(&self, preview: &Preview, height: usize) -> Vec<Line> {
        let first = (self.file.unwrap_or(0) + 1).saturating_sub(height);
        let visible = || preview.files.iter().enumerate().skip(first).take(height);
        let column = visible().map(|(_, file)| relative(&file.path, &self.cwd).width()).max().unwrap_or(0);
        let row = |(index, file): (usize, &FilePreview)| {
            let (sign, role) = if self.file == Some(index) { ('»', Role::You) } else { (' ', Role::Plain) };
            let (step, note) = (verb(file), note(file));
            let (tick, path) = (if self.ticked[index] { 'x' } else { ' ' }, relative(&file.path, &self.cwd));
            let start = role.span(format!("{sign} [{tick}] {} {}  ", pad(&step, 8), pad(&path, column)));
            line([start].into_iter().chain(note))
        };
        let note = |role: Role, text: String| line([gap(6), role.span(text)]);
        let more = |all: usize| {
            (all > height).then(|| note(Role::Detail, t!("and {} more", "另有 {} 个", all - height)))
        };
        let mut rows: Vec<Line> = visible().map(row).chain(more(preview.files.len())).collect();
        let stays = |what: &Text| {
            note(Role::Attention, format!("{} {}", pad(&t!("stays", "不可撤销"), 8), local(what)))
        };
        rows.extend(
            preview.irreversible.iter().take(height).map(stays).chain(more(preview.irreversible.len())),
        );
        if rows.is_empty() {
            rows.push(line([gap(2), Role::Detail.span(t!("No file was changed.", "没有文件被改动。"))]));
        }
        let stops = |jobs| note(Role::Attention, format!("{} {jobs}", pad(&t!("stops", "将停止"), 8)));
        rows.extend(preview.jobs.as_ref().map(stops));
        rows
    }
}
