//! The form that takes an API key and, if wanted, another host.

use crate::tui::composer::field::Field;
use crate::tui::language::{Language, t};
use crate::tui::screen::{Frame, Input, Key, Size};
use crate::tui::text::{Line, gap, line, pad, paragraphs};
use crate::tui::theme::Role;

pub struct KeyForm {
    /// Whose key it is, unless DeepSeek's.
    provider: Option<String>,
    settings_file: String,
    key: Field,
    host: Option<Field>,
    on_host: bool,
    pub state: State,
}

#[derive(PartialEq)]
pub enum State {
    Typing,
    Checking,
    Refused(String),
    /// The host did not say whether the key is good. Enter now saves it as it is.
    Unchecked(String),
}

pub enum Outcome {
    Submitted,
    Cancelled,
}

impl KeyForm {
    pub fn new(provider: Option<String>, settings_file: String) -> Self {
        Self {
            provider,
            settings_file,
            key: Field::default(),
            host: None,
            on_host: false,
            state: State::Typing,
        }
    }

    pub fn key(&self) -> String {
        self.key.text().trim().trim_matches(['"', '\'']).to_owned()
    }

    pub fn host(&self) -> Option<String> {
        Some(self.host.as_ref()?.text().trim().to_owned()).filter(|host| !host.is_empty())
    }

    pub fn refuse(&mut self, why: String) {
        (self.key, self.state) = (Field::default(), State::Refused(why));
    }

    pub fn take(&mut self, input: &Input) -> Option<Outcome> {
        match input {
            Input::Key(Key::ESC | Key::Ctrl('c' | 'd')) => return Some(Outcome::Cancelled),
            Input::Key(Key::TAB) if Language::current() == Language::English => Language::Chinese.apply(),
            Input::Key(Key::TAB) => Language::English.apply(),
            Input::Key(Key::Ctrl('o')) => {
                (self.on_host, self.state) = (self.host.is_none() || !self.on_host, State::Typing)
            }
            Input::Key(Key::ENTER) if self.on_host => self.on_host = false,
            Input::Key(Key::ENTER) if !self.key().is_empty() => return Some(Outcome::Submitted),
            input => {
                let field = self.host.as_mut().filter(|_| self.on_host).unwrap_or(&mut self.key);
                if field.take_line(input) {
                    self.state = State::Typing;
                }
            }
        }
        if self.on_host {
            self.host.get_or_insert_default();
        }
        None
    }

    pub fn draw(&self, Size { width, .. }: Size) -> Frame {
        let say = |text: &str, role| paragraphs(Vec::new(), text, role, width);
        let mut frame = Frame::from(match self.host().or(self.provider.clone()) {
            Some(provider) => say(&t!("deepcode needs an API key for {}.", provider), Role::Strong),
            None => [
                say(&t!("deepcode needs a DeepSeek API key."), Role::Strong),
                say(&t!("Create one at {}", "https://platform.deepseek.com/api_keys"), Role::Plain),
            ]
            .concat(),
        });
        frame.rows.push(Line::default());
        let prompt = |name: String| Role::You.bold(pad(&name, 4) + " » ");
        if let Some(host) = &self.host {
            frame.append(host.draw(prompt(t!("host")), width, 2));
        }
        let mut masked = Field::default();
        masked.set(&mask(&self.key()));
        let key = masked.draw(prompt(t!("key")), width, 1);
        frame.append(if self.on_host { key.rows.into() } else { key });
        let note =
            |sign: &str, text: &str, role: Role| paragraphs(vec![gap(7), role.span(sign)], text, role, width);
        frame.rows.extend(match &self.state {
            State::Typing => vec![line([])],
            State::Checking => note("", &t!("Checking it, which spends no tokens…"), Role::Detail),
            State::Refused(why) => note("✗ ", &format!("{why}\n{}", t!("Paste it again.")), Role::Failed),
            State::Unchecked(why) => {
                note("! ", &format!("{why}\n{}", t!("Enter saves it unchecked.")), Role::Attention)
            }
        });
        frame.rows.extend(say(
            &t!("Saved for you alone in {}, or set DEEPCODE_API_KEY.", self.settings_file),
            Role::Detail,
        ));
        frame.rows.extend(say(
            &t!("Enter check and save · Ctrl+O another host · Tab 简体中文 · Esc leave"),
            Role::Detail,
        ));
        frame
    }
}

/// Enough to tell keys apart, once there is enough left to hide.
fn mask(key: &str) -> String {
    let characters: Vec<char> = key.chars().collect();
    match characters.len() {
        count @ ..20 => "*".repeat(count),
        count => format!(
            "{}********{}",
            String::from_iter(&characters[..3]),
            String::from_iter(&characters[count - 4..])
        ),
    }
}
