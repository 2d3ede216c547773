//! The form that takes an API key and, if wanted, another host.

use crate::present::language::{self, Language, t};
use crate::present::text::{Line, gap, line, pad, paragraphs};
use crate::present::theme::Role;
use crate::tui::composer::field::Field;
use crate::tui::screen::{Frame, Input, Key, Size};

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
            Input::Key(Key::TAB) if language::current() == Language::English => {
                language::set(Language::Chinese)
            }
            Input::Key(Key::TAB) => language::set(Language::English),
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
            Some(provider) => say(
                &t!("deepcode needs an API key for {}.", "deepcode 需要 {} 的 API 密钥。", provider),
                Role::Strong,
            ),
            None => [
                say(
                    &t!("deepcode needs a DeepSeek API key.", "deepcode 需要 DeepSeek API 密钥。"),
                    Role::Strong,
                ),
                say(
                    &t!("Create one at {}", "可在 {} 创建", "https://platform.deepseek.com/api_keys"),
                    Role::Plain,
                ),
            ]
            .concat(),
        });
        frame.rows.push(Line::default());
        let prompt = |name: String| Role::You.bold(pad(&name, 4) + " » ");
        if let Some(host) = &self.host {
            frame.append(host.draw(prompt(t!("host", "地址")), width, 2));
        }
        let mut masked = Field::default();
        masked.set(&mask(&self.key()));
        let key = masked.draw(prompt(t!("key", "密钥")), width, 1);
        frame.append(if self.on_host { key.rows.into() } else { key });
        let note =
            |sign: &str, text: &str, role: Role| paragraphs(vec![gap(7), role.span(sign)], text, role, width);
        frame.rows.extend(match &self.state {
            State::Typing => vec![line([])],
            State::Checking => {
                note("", &t!("Checking it, which spends no tokens…", "正在验证，不消耗 token…"), Role::Detail)
            }
            State::Refused(why) => {
                note("✗ ", &format!("{why}\n{}", t!("Paste it again.", "请重新粘贴。")), Role::Failed)
            }
            State::Unchecked(why) => note(
                "! ",
                &format!("{why}\n{}", t!("Enter saves it unchecked.", "再按 Enter 可跳过验证直接保存。")),
                Role::Attention,
            ),
        });
        frame.rows.extend(say(
            &t!(
                "It will be saved for you alone in {}. DEEPCODE_API_KEY works too.",
                "密钥将保存在 {}，仅你可读；也可设置 DEEPCODE_API_KEY。",
                self.settings_file
            ),
            Role::Detail,
        ));
        frame.rows.extend(say(
            &t!(
                "Enter check and save · Ctrl+O another host · Tab 简体中文 · Esc leave",
                "Enter 验证并保存 · Ctrl+O 其他服务地址 · Tab English · Esc 关闭"
            ),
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
