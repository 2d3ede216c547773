//! The questions that may come before work: Claude Code's settings, trust in the project, and an API key.

use anyhow::Result;

use super::dialogs::choices::{Choices, Pressed};
use super::dialogs::hint;
use super::dialogs::key_form::{KeyForm, Outcome, State};
use super::dialogs::list::Item;
use super::screen::{Ended, INTERRUPTED, Input, Key, Screen};
use crate::present::language::{self, Language, local, t};
use crate::present::text::{home_relative, paragraphs};
use crate::present::theme::Role;
use crate::protocol::{Connection, Consent, KeyCheck, Text};
use crate::settings::{self, Dirs};

/// Whether the settings changed.
pub async fn prepare(screen: &mut Screen, engine: &Connection, dirs: &Dirs) -> Result<bool> {
    // First, since accepting may bring hooks that need trust.
    let changed = ask_about_claude_code(screen, engine).await? | ask_trust(screen, engine, dirs).await?;
    if engine.key_status().await?.missing.is_none() {
        return Ok(changed);
    }
    ask_key(screen, engine, dirs).await?.then_some(true).ok_or(Ended(INTERRUPTED).into())
}

/// Whether trust was granted just now.
pub async fn ask_trust(screen: &mut Screen, engine: &Connection, dirs: &Dirs) -> Result<bool> {
    let items = engine.review(Consent::Trust).await?;
    if items.is_empty() {
        return Ok(false);
    }
    let title = t!(
        "The files of {} ask for this:",
        "{} 中的文件请求以下权限：",
        home_relative(&dirs.project, &dirs.home)
    );
    let labels = vec![t!("Trust this project", "信任此项目"), t!("Go on without it", "不信任并继续")];
    let trusted = choose(screen, &title, &items, labels).await? == 0;
    if trusted {
        engine.decide(Consent::Trust, true).await?;
    }
    conclude(
        screen,
        &if trusted {
            t!("Trusted, until those files change.", "已信任，这些文件变动后会再次询问。")
        } else {
            t!("Not trusted.", "未信任。")
        },
    )?;
    Ok(trusted)
}

/// Whether an answer was saved just now.
async fn ask_about_claude_code(screen: &mut Screen, engine: &Connection) -> Result<bool> {
    let items = engine.review(Consent::ClaudeSettings).await?;
    if items.is_empty() {
        return Ok(false);
    }
    let title = t!(
        "Claude Code's settings have rules or hooks. Use them here too, in every project?",
        "Claude Code 的设置中有规则或钩子。是否在所有项目中沿用？"
    );
    let labels =
        vec![t!("Use them", "沿用"), t!("Never use them", "不沿用"), t!("Ask me next time", "下次再问")];
    let answer = [true, false].get(choose(screen, &title, &items, labels).await?).copied();
    if let Some(answer) = answer {
        engine.decide(Consent::ClaudeSettings, answer).await?;
    }
    let outcome = match answer {
        Some(_) => t!("Saved as the setting claudeSettings.", "已保存到设置 claudeSettings。"),
        None => t!(
            "Until you choose, the rules hold and the hooks do not run.",
            "在你选择之前，规则生效，钩子不运行。"
        ),
    };
    conclude(screen, &outcome)?;
    Ok(answer.is_some())
}

/// The index of the label that was chosen. The last is the one that changes nothing.
async fn choose(screen: &mut Screen, title: &str, items: &[Text], labels: Vec<String>) -> Result<usize> {
    // The list is printed, so that none of it can be out of view.
    let (width, count) = (screen.size().width, labels.len());
    let mut list = paragraphs(vec![Role::Attention.bold("? ")], title, Role::Strong, width);
    list.extend(
        items
            .iter()
            .flat_map(|item| paragraphs(vec![Role::Plain.span("  - ")], &local(item), Role::Plain, width)),
    );
    let mut choices =
        Choices::new(labels.into_iter().map(|label| Item::new(label, "")).collect(), count - 1, 0);
    loop {
        let size = screen.size();
        let keys = hint(
            &t!("number or arrows, then Enter · Esc refuse", "数字或方向键选择，Enter 确认 · Esc 拒绝"),
            size.width,
        );
        let rows = [choices.rows(true, size.width, count), keys].concat();
        screen.paint(&std::mem::take(&mut list), rows.into(), size)?;
        match screen.next().await? {
            Input::Key(Key::Ctrl('c' | 'd')) => return Err(Ended(INTERRUPTED).into()),
            Input::Key(Key::ESC) => return Ok(count - 1),
            Input::Key(key) => match choices.press(key) {
                Pressed::Confirmed => return Ok(choices.cursor),
                Pressed::Used => {}
                // Someone typing a prompt has not read the question.
                Pressed::Other => choices.cursor = count - 1,
            },
            _ => {}
        }
    }
}

fn conclude(screen: &mut Screen, outcome: &str) -> Result<()> {
    let size = screen.size();
    screen.paint(&[hint(outcome, size.width), hint("", size.width)].concat(), Default::default(), size)?;
    Ok(())
}

/// Whether a key was saved.
pub async fn ask_key(screen: &mut Screen, engine: &Connection, dirs: &Dirs) -> Result<bool> {
    let (status, before) = (engine.key_status().await?, language::current());
    let mut form = KeyForm::new(status.host, home_relative(&dirs.settings_file(), &dirs.home));
    loop {
        screen.paint(&[], form.draw(screen.size()), screen.size())?;
        match form.take(&screen.next().await?) {
            None => continue,
            Some(Outcome::Cancelled) => return Ok(false),
            Some(Outcome::Submitted) => {}
        }
        let checked = if matches!(form.state, State::Unchecked(_)) {
            Ok(KeyCheck::Accepted)
        } else {
            form.state = State::Checking;
            screen.paint(&[], form.draw(screen.size()), screen.size())?;
            tokio::select! {
                checked = engine.check_key(form.key(), form.host()) => checked,
                escaped = escape(screen) => {
                    form.state = escaped.map(|()| State::Typing)?;
                    continue;
                }
            }
        };
        // No error closes the form, since the next paste of the key would be sent as a prompt.
        match checked {
            Ok(KeyCheck::Accepted) => match engine.save_key(form.key(), form.host()).await {
                Ok(()) => break,
                Err(error) => form.refuse(local(&error.into())),
            },
            Ok(KeyCheck::Refused(why)) => form.refuse(local(&why)),
            Ok(KeyCheck::Unknown(why)) => form.state = State::Unchecked(local(&why)),
            Err(error) => form.refuse(local(&error.into())),
        }
    }
    if language::current() != before {
        let tag = if before == Language::English { "zh-CN" } else { "en" };
        settings::save(dirs, &["ui", "language"], Some(tag.into()))?;
    }
    Ok(true)
}

async fn escape(screen: &mut Screen) -> Result<()> {
    while !matches!(screen.next().await?, Input::Key(Key::ESC | Key::Ctrl('c'))) {}
    Ok(())
}
