//! Calls that a host leaked into the reply's text in DeepSeek's native markup (DSML).
//!
//! Invariant: only a whole block that ends the reply, outside any quotation, becomes calls.

use serde_json::{Map, Value};

#[derive(Debug, PartialEq)]
pub enum Leak {
    /// The name and JSON arguments of each call.
    Calls(Vec<(String, String)>),
    /// Markup that is cut off, or has text after it.
    Broken,
}

/// Passes streamed text through until markup begins, and holds back what may be its beginning.
#[derive(Default)]
pub struct Filter {
    text: String,
    released: usize,
    quoting: Quoting,
    leaking: bool,
}

impl Filter {
    /// Returns the text that may now be shown.
    pub fn push(&mut self, delta: &str) -> &str {
        self.text.push_str(delta);
        let start = self.released;
        while !self.leaking {
            let rest = &self.text[self.released..];
            let plain = rest.find('<').unwrap_or(rest.len());
            rest[..plain].bytes().for_each(|byte| self.quoting.read(byte));
            self.released += plain;
            if plain == rest.len() {
                break;
            }
            self.quoting.read(b'<');
            match (self.quoting.is_quoted(), opening(&rest[plain..])) {
                (false, Opening::Whole(_)) => self.leaking = true,
                (false, Opening::Partial) => break,
                _ => self.released += 1,
            }
        }
        &self.text[start..self.released]
    }

    pub fn shown(&self) -> &str {
        &self.text[..self.released]
    }

    pub fn held(&self) -> &str {
        &self.text[self.released..]
    }

    /// What the held text turned out to be, once the reply is complete.
    pub fn leak(&self) -> Option<Leak> {
        let cut_in_marker = self.held().contains("DSML");
        (self.leaking || cut_in_marker).then(|| calls(self.held()).map_or(Leak::Broken, Leak::Calls))
    }
}

/// Whether this whole text holds unquoted markup.
pub fn has_markup(text: &str) -> bool {
    let mut filter = Filter::default();
    text.contains("DSML") && {
        filter.push(text);
        filter.leaking
    }
}

/// Follows Markdown far enough to know whether the next character is in code or a quotation.
#[derive(Default)]
struct Quoting {
    fence: Option<(u8, usize)>,
    span: Option<usize>,
    /// The run of backticks or tildes being read, and whether it began its line.
    run: Option<(u8, usize, bool)>,
    quoted_line: bool,
    indent: usize,
    in_line: bool,
}

impl Quoting {
    fn read(&mut self, byte: u8) {
        match &mut self.run {
            Some((mark, length, _)) if *mark == byte => return *length += 1,
            _ => self.end_run(),
        }
        match byte {
            b'\n' => *self = Self { fence: self.fence, ..Self::default() },
            b' ' if !self.in_line => self.indent += 1,
            b'\t' if !self.in_line => self.indent += 4,
            _ => {
                self.quoted_line |= !self.in_line && (byte == b'>' || self.indent >= 4);
                self.run = matches!(byte, b'`' | b'~').then_some((byte, 1, !self.in_line));
                self.in_line = true;
            }
        }
    }

    fn end_run(&mut self) {
        match (self.run.take(), self.fence) {
            (Some((mark, length, true)), Some((open, least))) if mark == open && length >= least => {
                self.fence = None
            }
            (Some((mark, length @ 3.., first)), None) if first || mark == b'`' => {
                self.fence = Some((mark, length))
            }
            (Some((b'`', length, _)), None) if self.span == Some(length) => self.span = None,
            (Some((b'`', length, _)), None) => self.span = self.span.or(Some(length)),
            _ => {}
        }
    }

    fn is_quoted(&self) -> bool {
        self.fence.is_some() || self.span.is_some() || self.quoted_line
    }
}

enum Opening<'a> {
    /// With what follows the marker.
    Whole(&'a str),
    Partial,
    No,
}

/// Reads `<｜DSML｜` or `</｜DSML｜`, with one or two bars of either width.
fn opening(text: &str) -> Opening<'_> {
    let is_bar = |c| matches!(c, '|' | '｜' | ' ');
    let Some(rest) = text.strip_prefix('<') else { return Opening::No };
    let rest = rest.strip_prefix('/').unwrap_or(rest);
    let name = rest.trim_start_matches(is_bar);
    let bars = rest.len() - name.len();
    match name.strip_prefix("DSML") {
        _ if bars > 8 || (bars == 0 && !rest.is_empty()) => Opening::No,
        Some(after) => Opening::Whole(after.trim_start_matches(is_bar)),
        None if "DSML".starts_with(name) => Opening::Partial,
        None => Opening::No,
    }
}

struct Tag<'a> {
    closing: bool,
    name: &'a str,
    attributes: &'a str,
    after: &'a str,
}

impl<'a> Tag<'a> {
    fn at(text: &'a str) -> Option<Self> {
        let text = text.trim_start();
        let Opening::Whole(rest) = opening(text) else { return None };
        let (inside, after) = rest.split_once('>')?;
        let (name, attributes) = inside.split_once(' ').unwrap_or((inside, ""));
        Some(Self { closing: text.starts_with("</"), name, attributes, after })
    }

    fn is(&self, closing: bool, name: &str) -> bool {
        self.closing == closing && self.name.ends_with(name)
    }

    fn attribute(&self, name: &str) -> Option<&'a str> {
        Some(self.attributes.split_once(&format!("{name}=\""))?.1.split_once('"')?.0)
    }
}

fn calls(block: &str) -> Option<Vec<(String, String)>> {
    let mut tag = Tag::at(Tag::at(block).filter(|tag| tag.is(false, "calls"))?.after)?;
    let mut calls = Vec::new();
    while tag.is(false, "invoke") {
        let name = tag.attribute("name")?;
        let mut members = Vec::new();
        tag = Tag::at(tag.after)?;
        while tag.is(false, "parameter") {
            let is_tag = |&(at, _): &(usize, _)| matches!(opening(&tag.after[at..]), Opening::Whole(_));
            let (length, _) = tag.after.match_indices('<').find(is_tag)?;
            let end = Tag::at(&tag.after[length..]).filter(|end| end.is(true, "parameter"))?;
            let text = &tag.after[..length];
            // Like the service, paste a non-string as it stands, so that repair sees what was written.
            let is_json =
                tag.attribute("string") == Some("false") && serde_json::from_str::<Value>(text).is_ok();
            let value = if is_json { text.to_owned() } else { Value::from(text).to_string() };
            members.push(format!("{}: {value}", Value::from(tag.attribute("name")?)));
            tag = Tag::at(end.after)?;
        }
        tag = Tag::at(Some(tag).filter(|tag| tag.is(true, "invoke"))?.after)?;
        calls.push((name.to_owned(), format!("{{{}}}", members.join(", "))));
    }
    let ends_reply = matches!(tag.after.trim(), "" | "<｜end▁of▁sentence｜>");
    (tag.is(true, "calls") && ends_reply && !calls.is_empty()).then_some(calls)
}

/// Whether one of `calls` stands as markup in `source`, from which the model may have copied it.
pub fn is_copied(calls: &[(String, String)], source: &str) -> bool {
    let stands_in_source = |(name, arguments): &(String, String)| {
        let values: Map<String, Value> = serde_json::from_str(arguments).unwrap_or_default();
        let mut lines = values.values().filter_map(Value::as_str).flat_map(str::lines);
        source.contains(&format!("name=\"{name}\"")) && lines.all(|line| source.contains(line.trim()))
    };
    source.contains("DSML") && calls.iter().any(stands_in_source)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::fuzz::stream;
    use super::*;

    const BLOCK: &str = "<｜DSML｜ calls>\n<｜DSML｜ invoke name=\"read\">\n\
        <｜DSML｜ parameter name=\"file_path\" string=\"true\">a<b>.rs</｜DSML｜ parameter>\n\
        <｜DSML｜ parameter name=\"limit\" string=\"false\">40</｜DSML｜ parameter>\n\
        </｜DSML｜ invoke>\n</｜DSML｜ calls>";

    #[test]
    fn every_dialect_is_recovered_and_hidden() {
        let v4 = BLOCK.replace("｜ ", "｜").replace("calls", "tool_calls");
        for block in [BLOCK, &v4, &BLOCK.replace('｜', "|"), &BLOCK.replace('｜', "｜｜")] {
            let call = ("read".to_owned(), r#"{"file_path": "a<b>.rs", "limit": 40}"#.to_owned());
            let expected = ("If `a` < b:\n\n".to_owned(), Some(Leak::Calls(vec![call])));
            assert_eq!(stream(&format!("If `a` < b:\n\n{block}\n"), 1), expected);
        }
    }

    #[test]
    fn quoted_markup_is_an_ordinary_answer() {
        let one_line = BLOCK.replace('\n', "");
        for text in [
            format!("```xml\n{BLOCK}\n```"),
            format!("~~~\n{BLOCK}"),
            format!("````\n```\n{BLOCK}"),
            format!("Like so: ```\n{BLOCK}"),
            format!("It reads `{one_line}`"),
            format!("> {one_line}"),
            format!("So:\n\n    {one_line}"),
        ] {
            assert_eq!(stream(&text, 3), (text, None));
        }
    }

    #[test]
    fn a_cut_off_or_followed_block_never_runs() {
        for (end, _) in BLOCK.char_indices() {
            assert!(!matches!(stream(&BLOCK[..end], 5).1, Some(Leak::Calls(_))));
        }
        assert_eq!(stream(&format!("{BLOCK}\nThat is the format."), 5).1, Some(Leak::Broken));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 1000, ..ProptestConfig::default() })]

        #[test]
        fn chunking_changes_nothing(
            pieces in prop::collection::vec(prop::sample::select(&["<", "</", "｜", "|", "DSML", "`", "```", "\n", " ", ">", "好", BLOCK][..]), 0..12),
            step in 1..9usize,
        ) {
            let text = pieces.concat();
            prop_assert_eq!(stream(&text, step), stream(&text, text.len() + 1));
        }
    }
}
