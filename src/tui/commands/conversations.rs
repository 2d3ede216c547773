//! Moving within and between conversations: resume, undo and the transcript.

use anyhow::Result;
use crossterm::event::KeyCode::Delete;
use futures_util::future::OptionFuture;

use crate::present::feed::FeedItem;
use crate::present::language::{local, t};
use crate::present::text::{age, paragraphs};
use crate::present::theme::Role;
use crate::protocol::{Adjust, Level, Listed, Listing, Opening, UndoScope, short_count};
use crate::tui::composer::field::Field;
use crate::tui::dialogs::hint;
use crate::tui::dialogs::list::Item;
use crate::tui::dialogs::picker::{Picked, Picker};
use crate::tui::dialogs::transcript::{Action, Transcript};
use crate::tui::dialogs::undo::{Decision, UndoDialog};
use crate::tui::interface::{Interface, View};
use crate::tui::screen::{Frame, Input, Key, Size};

impl Interface {
    /// `typed` is an id, or words to search for.
    pub async fn resume(&mut self, typed: &str) -> Result<()> {
        let is_meant = |listed: &Listed| listed.id.starts_with(&typed.to_ascii_lowercase());
        let is_id = !typed.is_empty()
            && typed.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
            && (typed.len() >= 8 || self.engine.list(false).await?.conversations.iter().any(is_meant));
        let id = if is_id { Some(typed.to_owned()) } else { self.pick_conversation(typed).await? };
        match id {
            Some(id) => self.switch(Opening::Resume(Some(id))).await,
            None => Ok(()),
        }
    }

    pub(super) async fn switch(&mut self, opening: Opening) -> Result<()> {
        self.while_drawing(async |engine| engine.open(opening).await).await
    }

    async fn pick_conversation(&mut self, words: &str) -> Result<Option<String>> {
        let (engine, current) = (self.engine.clone(), self.footer.conversation());
        let search = async |words: String| {
            let mut listing = engine.search(false, &words).await?;
            listing.conversations.retain(|listed| Some(&listed.id) != current.as_ref());
            anyhow::Ok((words, listing))
        };
        let (mut searched, Listing { mut conversations, faults }) = search(words.to_owned()).await?;
        self.feed.extend(faults.iter().map(|fault| FeedItem::Notice(Level::Warning, local(fault))));
        let mut picker =
            Picker::of_results(t!("Resume", "恢复对话"), words, conversations.iter().map(item).collect());
        let keys = t!(
            "Enter resume · Ctrl+R rename · Del delete · Esc close",
            "Enter 恢复 · Ctrl+R 重命名 · Del 删除 · Esc 关闭"
        );
        // One search runs at a time, while typing goes on.
        let mut running = None;
        while !(conversations.is_empty() && searched.trim().is_empty()) {
            if running.is_none() && picker.words() != searched {
                running = Some(Box::pin(search(picker.words())));
            }
            let draw = |size| picker.draw(&keys, size);
            let input = tokio::select! {
                input = self.wait(View::Dialog(&draw)) => Some(input?),
                Some(found) = OptionFuture::from(running.as_mut()) => {
                    (searched, Listing { conversations, .. }) = found?;
                    None
                }
            };
            let Some(input) = input else {
                running = None;
                picker.replace(conversations.iter().map(item).collect());
                continue;
            };
            // A key acts on what was typed before it.
            let acts = matches!(
                input,
                Input::Key(Key::ENTER | Key::Ctrl('r') | Key::Named(Delete) | Key::UP | Key::DOWN)
            );
            if acts && picker.words() != searched {
                running = None;
                (searched, Listing { conversations, .. }) = search(picker.words()).await?;
                picker.replace(conversations.iter().map(item).collect());
            }
            match (&input, picker.list.index()) {
                (Input::Key(Key::Ctrl('r')), Some(index)) => {
                    let Some(title) = self.ask_title(&conversations[index].title).await? else { continue };
                    self.engine.rename(&conversations[index].id, &title).await?;
                    conversations[index].title = title;
                    picker.replace(conversations.iter().map(item).collect());
                    picker.list.choose(|item| item.label == conversations[index].title);
                }
                (Input::Key(Key::Named(Delete)), Some(index))
                    if self.confirm_deletion(&conversations[index].title).await? =>
                {
                    self.engine.delete(&conversations.remove(index).id).await?;
                    picker.replace(conversations.iter().map(item).collect());
                }
                _ => match picker.take(&input) {
                    Some(Picked::Item(index)) => return Ok(Some(conversations.swap_remove(index).id)),
                    Some(Picked::Nothing) => return Ok(None),
                    None => {}
                },
            }
        }
        self.feed.say(t!("This project has no other conversation.", "此项目没有其他对话。"));
        Ok(None)
    }

    async fn ask_title(&mut self, title: &str) -> Result<Option<String>> {
        let mut field = Field::default();
        field.set(title);
        loop {
            let draw = |Size { width, .. }| {
                let mut frame = field.draw(Role::You.bold(t!("Title » ", "标题 » ")), width, 3);
                frame.rows.extend(hint(&t!("Enter save · Esc back", "Enter 保存 · Esc 返回"), width));
                frame
            };
            match self.wait(View::Dialog(&draw)).await? {
                Input::Key(Key::ESC | Key::Ctrl('c')) => return Ok(None),
                Input::Key(Key::ENTER) => {
                    return Ok(Some(field.text().trim().to_owned()).filter(|title| !title.is_empty()));
                }
                input => drop(field.take_line(&input)),
            }
        }
    }

    async fn confirm_deletion(&mut self, title: &str) -> Result<bool> {
        let draw = |Size { width, .. }| {
            let question = paragraphs(
                vec![Role::Attention.bold("? ")],
                &t!("Delete \"{}\" for good?", "永久删除“{}”？", title),
                Role::Strong,
                width,
            );
            Frame::from(
                [question, hint(&t!("Enter delete · Esc keep", "Enter 删除 · Esc 保留"), width)].concat(),
            )
        };
        loop {
            if let Input::Key(key) = self.wait(View::Dialog(&draw)).await? {
                return Ok(key == Key::ENTER);
            }
        }
    }

    pub async fn undo(&mut self) -> Result<()> {
        let (engine, points) = (self.engine.clone(), self.engine.undo_points().await?);
        if points.is_empty() {
            self.feed.say(t!("There is nothing to undo.", "没有可撤销的内容。"));
            return Ok(());
        }
        let mut dialog = UndoDialog::new(points, self.settings.dirs.cwd.clone());
        let (point, scope, selection) = loop {
            let engine = &engine;
            let preview = OptionFuture::from(
                dialog.wanted().map(|turn| async move { (turn, engine.undo_preview(turn).await) }),
            );
            let draw = |size| dialog.draw(size);
            tokio::select! {
                input = self.wait(View::Dialog(&draw)) => match dialog.take(&input?) {
                    Some(Decision::Undo(point, scope, selection)) => break (point, scope, selection),
                    Some(Decision::Closed) => return Ok(()),
                    None => {}
                },
                Some((turn, preview)) = preview => dialog.show(turn, preview),
            }
        };
        self.while_drawing(async |engine| engine.undo(point.turn, scope, selection).await).await?;
        if scope != UndoScope::Code {
            self.composer.offer(point.prompt, point.pictures);
        }
        Ok(())
    }

    pub async fn transcript(&mut self) -> Result<()> {
        let mut transcript =
            if self.questions.is_open() { Transcript::at_live(&self.feed) } else { Transcript::default() };
        loop {
            let input = self.wait(View::Transcript(&mut transcript)).await?;
            let pages = self.pages(&transcript, self.screen.size());
            let running = pages.feed.running_command().map(str::to_owned);
            match (transcript.take(&input, &pages), running) {
                (Some(Action::Leave), _) => return Ok(()),
                (Some(Action::Copy(text)), _) => {
                    self.copy(text);
                    transcript.note = Some(t!("Copied.", "已复制。"));
                }
                (Some(Action::Adjust(adjust)), Some(call)) => {
                    self.engine.adjust(&call, adjust);
                    transcript.note = Some(match adjust {
                        Adjust::MoreTime => t!("The command has more time.", "已延长命令的时限。"),
                        Adjust::LessTime => t!("The command has less time.", "已缩短命令的时限。"),
                        Adjust::Background => {
                            t!("The command goes on in the background.", "命令已转入后台。")
                        }
                    });
                }
                (Some(Action::Switch(by)), _) => {
                    let ids: Vec<_> = [None]
                        .into_iter()
                        .chain(self.agents.all().iter().map(|a| Some(a.id.clone())))
                        .collect();
                    let here = ids.iter().position(|id| *id == transcript.agent).unwrap_or(0);
                    transcript = Transcript::of_agent(
                        ids[(here + ids.len()).saturating_add_signed(by) % ids.len()].clone(),
                    );
                }
                (Some(Action::Adjust(_)) | None, _) => {}
            }
        }
    }
}

/// With its age, and what a search found or else the price of the next request if the cache has expired.
fn item(listed: &Listed) -> Item {
    if let Some(excerpt) = &listed.excerpt {
        return Item::new(&listed.title, format!("{} · {excerpt}", age(listed.updated)));
    }
    let price = match listed.cold_price {
        Some(price) => t!("{} to go on", "继续需 {}", price),
        None => t!("{} tokens", "{} token", short_count(listed.context_tokens)),
    };
    let branch = listed.branch.as_ref().map(|branch| format!(" · {branch}")).unwrap_or_default();
    Item::new(&listed.title, format!("{} · {price}{branch}", age(listed.updated)))
}
