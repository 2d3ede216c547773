//! What may need the user before work begins: consent to settings, and an API key.

use crate::deepseek::{Client, Failure, Model, providers};
use crate::permissions::Rules;
use crate::protocol::error::{Result, ensure};
use crate::protocol::{Consent, KeyCheck, KeyStatus, Text, text};
use crate::settings::trust::{self, Review};
use crate::settings::{self, Dirs, Secret, Settings};
use crate::workspace::strings::with_tilde;

/// A review of trust is kept in `reviewed`.
pub fn review(settings: &Settings, consent: Consent, reviewed: &mut Option<Review>) -> Result<Vec<Text>> {
    let mut items = Vec::new();
    match consent {
        Consent::Trust if !settings.trust.project => {
            *reviewed = trust::review(&settings.dirs)?;
            items.extend(reviewed.iter().flat_map(|review| review.items.clone()));
        }
        Consent::ClaudeSettings if settings.claude_code.awaits_answer() => {
            for file in &settings.claude_code.files {
                let (name, count) = (with_tilde(&settings.dirs, &file.path), file.rules);
                items.extend((count > 0).then(|| {
                    text!("{name}: deny and ask rules ({count})", "{name}：deny 和 ask 规则（{count} 条）")
                }));
                let events = file.hooks.iter().filter_map(|hooks| hooks.as_object()).flatten();
                items.extend(events.map(|(event, groups)| {
                    text!(
                        "{name}: runs the hook {} {groups}",
                        "{name}：运行钩子 {} {groups}",
                        event.escape_debug()
                    )
                }));
            }
            items.extend(Rules::widened(settings).into_iter().chain(settings.claude_code.lost.clone()));
        }
        _ => {}
    }
    Ok(items)
}

pub fn decide(dirs: &Dirs, consent: Consent, given: bool, reviewed: Option<Review>) -> Result<()> {
    match consent {
        Consent::Trust => reviewed.filter(|_| given).map_or(Ok(()), |review| trust::grant(dirs, &review)),
        Consent::ClaudeSettings => settings::save(dirs, &["claudeSettings"], Some(given.into())),
    }
}

pub fn key_status(settings: &Settings, model: Option<String>) -> Result<KeyStatus> {
    let model = resolve(settings, model)?;
    let host = provider_of(&model).map(str::to_owned).or(settings.base_url.clone());
    Ok(KeyStatus { missing: model.require_key().err().map(Text::of), host })
}

pub async fn check_key(
    settings: &Settings,
    model: Option<String>,
    key: String,
    host: Option<String>,
) -> Result<KeyCheck> {
    let model = resolve(settings, model)?;
    if host.is_some() {
        require_no_override(settings)?;
    }
    let provider = providers(settings)?.into_iter().find(|it| Some(&*it.name) == provider_of(&model));
    let base_url = host.or(provider.map(|provider| provider.base_url)).or(settings.base_url.clone());
    let trial = Settings { api_key: Some(settings::parse_key(&key)?), base_url, ..settings.clone() };
    let tried = Model::resolve(&trial, &model.id)?;
    Ok(match Client::new(&trial).check_key(&tried).await {
        Ok(()) => KeyCheck::Accepted,
        Err(Failure::BadKey(_)) => {
            KeyCheck::Refused(text!("The host refused this key.", "服务方拒绝了这个密钥。"))
        }
        Err(failure) => KeyCheck::Unknown(Text::of(failure)),
    })
}

/// A key belongs to the host that it was checked against.
pub fn save_key(settings: &Settings, model: Option<String>, key: String, host: Option<String>) -> Result<()> {
    let model = resolve(settings, model)?;
    let provider = provider_of(&model).filter(|_| host.is_none());
    if let Some(host) = host {
        require_no_override(settings)?;
        settings::save(&settings.dirs, &["env", "BASE_URL"], Some(host.into()))?;
    }
    settings::save_key(&settings.dirs, provider, &Secret::new(key))
}

/// If only one of a saved host and key took effect, a key would go to the wrong host.
fn require_no_override(settings: &Settings) -> Result<()> {
    for entry in settings.sources.in_force() {
        ensure!(
            !matches!(entry.setting.name, "env.BASE_URL" | "env.API_KEY")
                || settings.dirs.is_settings_file(&entry.source),
            "{} overrides your settings, so a key would go to the wrong host; remove it first",
            "{} 会覆盖你的设置，密钥会发往错误的地址；请先移除它",
            entry.source
        );
    }
    Ok(())
}

fn resolve(settings: &Settings, model: Option<String>) -> Result<Model> {
    Model::resolve(settings, model.as_ref().unwrap_or(&settings.model))
}

/// The provider that its name starts with.
fn provider_of(model: &Model) -> Option<&str> {
    model.name.strip_suffix(&model.id)?.strip_suffix(':')
}
