//! Fills in a skill's arguments and variables, and finds its `` !`command` ``s.
//!
//! Invariant: what is filled in is never read again, so an argument cannot add a command. Inside one,
//! it is quoted for the shell.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

/// A ```` ```! ```` block, or `` !`command` `` at the start of a word.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[ \t]*```![ \t]*\n((?s:.*?))\n[ \t]*```[ \t]*$|(?:^|[ \t])(!`[^`\n]+`)").expect("valid")
});
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\\*)\$(?:\{([A-Z_]+)\}|ARGUMENTS\[([0-9]+)\]|([A-Za-z0-9_]+(?:[-.,][A-Za-z0-9_]+)*))")
        .expect("valid")
});

#[derive(Debug, PartialEq)]
pub enum Piece {
    Text(String),
    /// Stands for its output.
    Command(String),
}

pub struct Template<'a> {
    pub body: &'a str,
    /// The front matter's names for the first arguments.
    pub names: &'a [String],
    /// A Claude Code command, which may be older than `$0`.
    pub is_command: bool,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

struct Filler<'a> {
    template: &'a Template<'a>,
    arguments: &'a str,
    words: Vec<String>,
    used: Vec<bool>,
    /// Without this sign that numbers mean arguments, a `$1` in code is the code's own.
    has_zero: bool,
    in_fence: bool,
}

impl Template<'_> {
    /// Arguments that no placeholder takes are added at the end.
    pub fn fill(&self, arguments: &str) -> Vec<Piece> {
        let body = self.body;
        let words = split(arguments);
        let has_zero = body.contains("$ARGUMENTS[")
            || PLACEHOLDER
                .captures_iter(body)
                .filter_map(|found| found.get(4))
                .any(|word| number(word.as_str()) == Some((0, 1)) && !is_in_awk(&body[..word.start()]));
        let used = vec![false; words.len()];
        let mut filler = Filler { template: self, arguments, words, used, has_zero, in_fence: false };
        let (mut pieces, mut done) = (Vec::new(), 0);
        let examples = examples(body);
        for found in COMMAND.captures_iter(body) {
            let (span, script) = match (found.get(1), found.get(2)) {
                (Some(block), _) => (found.get_match().range(), block.as_str()),
                (_, Some(inline)) => (inline.range(), &body[inline.start() + 2..inline.end() - 1]),
                _ => continue,
            };
            if examples.iter().any(|example| example.contains(&span.start)) {
                continue;
            }
            pieces.push(Piece::Text(filler.prose(&body[done..span.start])));
            pieces.push(Piece::Command(filler.fill(script, true)));
            done = span.end;
        }
        let mut last = filler.prose(&body[done..]);
        if filler.used.contains(&false) {
            last += &format!("\n\nThe user's request: {arguments}");
        }
        pieces.push(Piece::Text(last));
        pieces
    }
}

impl Filler<'_> {
    fn prose(&mut self, text: &str) -> String {
        let line = |line: &str| {
            self.in_fence ^= line.trim_start().starts_with("```");
            self.fill(line, false)
        };
        text.split_inclusive('\n').map(line).collect()
    }

    fn fill(&mut self, text: &str, is_script: bool) -> String {
        let (mut filled, mut done) = (String::new(), 0);
        for found in PLACEHOLDER.captures_iter(text) {
            let (whole, slashes) = (found.get_match(), found[1].len());
            let dollar = whole.start() + slashes;
            filled += &text[done..dollar];
            done = dollar;
            let quote = if is_script { open_quote(&filled) } else { None };
            let in_code = if is_script { quote == Some('\'') } else { self.in_fence };
            let (taken, end) = match (found.get(2), found.get(3), found.get(4)) {
                (Some(name), ..) => {
                    let Some(value) = (self.template.variable)(name.as_str()) else { continue };
                    filled += &if is_script { quoted(&value, quote) } else { value };
                    done = whole.end();
                    continue;
                }
                (_, Some(index), _) => (Some(index.as_str().parse().unwrap_or(usize::MAX)), whole.end()),
                (.., Some(word)) if number(word.as_str()).is_some() && is_in_awk(&filled) => continue,
                (.., Some(word)) => match self.meaning(word.as_str(), in_code) {
                    Some((taken, length)) => (taken, word.start() + length),
                    None if slashes == 1
                        && !is_script
                        && word.as_str().starts_with(|c: char| c.is_ascii_digit())
                        && !in_code =>
                    {
                        filled.pop();
                        continue;
                    }
                    None => continue,
                },
                _ => continue,
            };
            if slashes == 1 {
                filled.pop();
                continue;
            }
            let range = taken.map_or(0..self.words.len(), |index| index..index.saturating_add(1));
            let words = self.words.get(range.clone()).unwrap_or_default();
            filled += &match (taken, is_script, quote) {
                (None, false, _) => self.arguments.to_owned(),
                (None, true, Some(_)) => quoted(self.arguments, quote),
                (Some(_), false, _) => words.concat(),
                (_, true, _) => words.iter().map(|word| quoted(word, quote)).collect::<Vec<_>>().join(" "),
            };
            self.used.get_mut(range).unwrap_or_default().fill(true);
            done = end;
        }
        filled + &text[done..]
    }

    /// The argument that the start of `$word` stands for (`None` is all of them), and that start's length.
    fn meaning(&self, word: &str, in_code: bool) -> Option<(Option<usize>, usize)> {
        let Template { names, is_command, .. } = self.template;
        let starts = |name: &str| word.strip_prefix(name).is_some_and(|rest| !rest.starts_with(is_word));
        let named = names.iter().enumerate().filter(|(_, name)| starts(name));
        if let Some((index, name)) = named.max_by_key(|(_, name)| name.len()) {
            return Some((Some(index), name.len()));
        }
        if word.starts_with("ARGUMENTS") {
            return Some((None, "ARGUMENTS".len()));
        }
        let (number, length) = number(word).filter(|_| self.has_zero || !in_code)?;
        let first = usize::from(*is_command && !self.has_zero && names.is_empty());
        let index = number.checked_sub(first).filter(|index| *index < self.words.len())?;
        Some((Some(index), length))
    }
}

/// Inline code and blocks of Markdown, where a skill shows how to write a command and does not mean it.
fn examples(body: &str) -> Vec<Range<usize>> {
    let is_example = |event: &Event| match event {
        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
            matches!(&**language, "markdown" | "md")
        }
        event => matches!(event, Event::Code(_)),
    };
    Parser::new(body)
        .into_offset_iter()
        .filter(|(event, _)| is_example(event))
        .map(|(_, span)| span)
        .collect()
}

/// Quotes group words, but a backslash in a path is no escape, and `#12` is no comment.
fn split(arguments: &str) -> Vec<String> {
    match shlex::split(&arguments.replace('\\', "\u{1}").replace('#', "\u{2}")) {
        Some(words) => words.iter().map(|word| word.replace('\u{1}', "\\").replace('\u{2}', "#")).collect(),
        None => arguments.split_whitespace().map(Into::into).collect(),
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The number that `word` starts with and its length, unless it is a price such as `1.50` or `2M`.
fn number(word: &str) -> Option<(usize, usize)> {
    let rest = word.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_price = rest.starts_with(is_word)
        || rest.strip_prefix(['.', ',']).is_some_and(|cents| cents.starts_with(|c: char| c.is_ascii_digit()));
    let length = word.len() - rest.len();
    Some((word[..length].parse().ok().filter(|_| !is_price)?, length))
}

/// Whether this ends inside a program for awk, to which `$0` and `$1` mean its own fields.
fn is_in_awk(before: &str) -> bool {
    let line = before.rsplit('\n').next().unwrap_or(before);
    line.rsplit_once("awk ").is_some_and(|(_, rest)| open_quote(rest) == Some('\''))
}

/// The quotation mark that is open at the end of a shell script.
fn open_quote(script: &str) -> Option<char> {
    let (mut open, mut before, mut chars) = (Vec::new(), ' ', script.chars());
    while let Some(c) = chars.next() {
        match (open.last(), c) {
            (Some('\''), '\'') | (Some('"'), '"') | (Some('('), ')') => drop(open.pop()),
            (Some('\''), _) => {}
            (_, '\\') => drop(chars.next()),
            (Some('"'), '(') if before == '$' => open.push(c),
            (Some('"'), _) => {}
            (_, '\'' | '"' | '(') => open.push(c),
            (_, '#') if before.is_whitespace() => {
                before = chars.find(|c| *c == '\n').unwrap_or(c);
                continue;
            }
            _ => {}
        }
        before = c;
    }
    open.pop().filter(|c| *c != '(')
}

/// `value` as one piece of text, for a place in a script where `quote` is open.
fn quoted(value: &str, quote: Option<char>) -> String {
    let word = shlex::try_quote(value).unwrap_or_default();
    match quote.filter(|_| word != value) {
        Some(quote) => format!("{quote}{word}{quote}"),
        None => word.into_owned(),
    }
}
