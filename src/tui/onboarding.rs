//! The two questions that may come before work: trust in the project, and an API key.

use anyhow::Result;

use super::Launch;
use super::dialogs::choices::{Choices, Pressed};
use super::dialogs::hint;
use super::dialogs::key_form::{KeyForm, Outcome, State};
use super::dialogs::list::Item;
use super::language::{Language, phrase, t};
use super::screen::{Ended, INTERRUPTED, Input, Key, Screen};
use super::text::{home_relative, paragraphs};
use super::theme::Role;
use crate::deepseek::{Client, Failure, Model, providers};
use crate::settings::{self, Secret, Settings, trust};

/// Whether the settings changed.
pub async fn prepare(screen: &mut Screen, settings: &mut Settings, launch: &Launch) -> Result<bool> {
    let trusted = ask_trust(screen, settings).await?;
    if trusted {
        *settings = (launch.load)()?;
    }
    let model = launch.options.model.clone().unwrap_or(settings.model.clone());
    if Model::resolve(settings, &model)?.require_key().is_ok() {
        return Ok(trusted);
    }
    if !ask_key(screen, settings, &model).await? {
        return Err(Ended(INTERRUPTED).into());
    }
    *settings = (launch.load)()?;
    Ok(true)
}

/// Whether trust was granted just now.
pub async fn ask_trust(screen: &mut Screen, settings: &Settings) -> Result<bool> {
    let dirs = &settings.dirs;
    let review = if settings.trust.project { None } else { trust::review(dirs)? };
    let Some(review) = review else { return Ok(false) };
    // The list is printed, so that none of it can be out of view.
    let width = screen.size().width;
    let title = t!("The files of {} ask for this:", home_relative(&dirs.project, &dirs.home));
    let mut list = paragraphs(vec![Role::Attention.bold("? ")], &title, Role::Strong, width);
    list.extend(
        review
            .items
            .iter()
            .flat_map(|item| paragraphs(vec![Role::Plain.span("  - ")], &phrase(item), Role::Plain, width)),
    );
    let labels = [t!("Trust this project"), t!("Go on without it")];
    let mut choices = Choices::new(labels.map(|label| Item::new(label, "")).into(), 1, 0);
    let trusted = loop {
        let size = screen.size();
        let keys = hint(&t!("number or arrows, then Enter · Esc refuse"), size.width);
        screen.paint(
            &std::mem::take(&mut list),
            [choices.rows(true, size.width, 2), keys].concat().into(),
            size,
        )?;
        match screen.next().await? {
            Input::Key(Key::Ctrl('c' | 'd')) => return Err(Ended(INTERRUPTED).into()),
            Input::Key(Key::ESC) => break false,
            Input::Key(key) => match choices.press(key) {
                Pressed::Confirmed => break choices.cursor == 0,
                Pressed::Used => {}
                // Someone typing a prompt has not read the question.
                Pressed::Other => choices.cursor = 1,
            },
            _ => {}
        }
    };
    if trusted {
        trust::grant(dirs, &review)?;
    }
    let outcome = if trusted { t!("Trusted, until those files change.") } else { t!("Not trusted.") };
    screen.paint(&[hint(&outcome, width), hint("", width)].concat(), Default::default(), screen.size())?;
    Ok(trusted)
}

/// Whether a key for `model` was saved.
pub async fn ask_key(screen: &mut Screen, settings: &Settings, model: &str) -> Result<bool> {
    let (dirs, language) = (&settings.dirs, Language::current());
    let model = Model::resolve(settings, model)?;
    let prefix = model.name.strip_suffix(&model.id).and_then(|prefix| prefix.strip_suffix(':'));
    let provider = providers(settings)?.into_iter().find(|provider| Some(&*provider.name) == prefix);
    let base_url = provider.as_ref().map(|provider| provider.base_url.clone()).or(settings.base_url.clone());
    let whose = prefix.map(str::to_owned).or(base_url.clone());
    let mut form = KeyForm::new(whose, home_relative(&dirs.settings_file(), &dirs.home));
    loop {
        screen.paint(&[], form.draw(screen.size()), screen.size())?;
        match form.take(&screen.next().await?) {
            None => continue,
            Some(Outcome::Cancelled) => return Ok(false),
            Some(Outcome::Submitted) if matches!(form.state, State::Unchecked(_)) => break,
            Some(Outcome::Submitted) => form.state = State::Checking,
        }
        let (api_key, base_url) = (Some(Secret::new(form.key())), form.host().or(base_url.clone()));
        let trial = Settings { api_key, base_url, ..settings.clone() };
        let tried = match Model::resolve(&trial, &model.id) {
            Ok(model) => model,
            Err(error) => {
                form.refuse(format!("{error:#}"));
                continue;
            }
        };
        screen.paint(&[], form.draw(screen.size()), screen.size())?;
        let client = Client::new(&trial);
        tokio::select! {
            checked = client.check_key(&tried) => match checked {
                Ok(()) => break,
                Err(Failure::BadKey(_)) => form.refuse(t!("The host refused this key.")),
                Err(failure) => form.state = State::Unchecked(failure.to_string()),
            },
            escaped = escape(screen) => form.state = escaped.map(|()| State::Typing)?,
        }
    }
    // A key belongs to the host that it was checked against.
    if let Some(host) = form.host() {
        settings::save(dirs, &["env", "BASE_URL"], Some(host.into()))?;
    }
    settings::save_key(dirs, prefix.filter(|_| form.host().is_none()), &Secret::new(form.key()))?;
    if Language::current() != language {
        let tag = if language == Language::English { "zh-CN" } else { "en" };
        settings::save(dirs, &["ui", "language"], Some(tag.into()))?;
    }
    Ok(true)
}

async fn escape(screen: &mut Screen) -> Result<()> {
    while !matches!(screen.next().await?, Input::Key(Key::ESC | Key::Ctrl('c'))) {}
    Ok(())
}
