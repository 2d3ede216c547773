//! JSON as people write it: comments, trailing commas, and errors that give line and column.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use jsonc_parser::common::Ranged;
use jsonc_parser::{ParseOptions, ast};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{keys, read_text};

const MAX_DEPTH: usize = 64;

/// `None` if the file is absent, or holds nothing but comments.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match Document::read(path, |_, name| name)? {
        Some(document) if !document.root.is_null() => document.typed(&[]).map(Some),
        _ => Ok(None),
    }
}

/// Gives the standard spelling of a key, from the path of its parent.
pub(super) type Spelling = for<'a> fn(&[String], &'a str) -> &'a str;

pub(super) struct Document {
    pub path: PathBuf,
    pub text: String,
    pub root: Value,
    line_starts: Vec<usize>,
    /// Where each value near the top is.
    spans: HashMap<Vec<String>, Range<usize>>,
}

impl Document {
    pub fn read_settings(path: &Path) -> Result<Option<Self>> {
        let document = Self::read(path, keys::spelling)?;
        match &document {
            Some(document) if !document.root.is_object() && !document.root.is_null() => {
                bail!("{}: settings must be one object, in {{ }}", document.place(&[]))
            }
            _ => Ok(document),
        }
    }

    fn read(path: &Path, spelling: Spelling) -> Result<Option<Self>> {
        let text = match read_text(path) {
            Ok(text) => text,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            Err(error) => bail!("cannot read {}: {error}", path.display()),
        };
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let (path, spans) = (path.to_owned(), HashMap::new());
        let mut document = Self { path, text: text.clone(), root: Value::Null, line_starts, spans };
        let parsed = jsonc_parser::parse_to_ast(&text, &Default::default(), &options())
            .map_err(|error| document.syntax_error(0, &error))?;
        if let Some(node) = parsed.value {
            document.root = document.convert(node, &mut Vec::new(), spelling)?;
        }
        Ok(Some(document))
    }

    fn convert(&mut self, node: ast::Value, path: &mut Vec<String>, spelling: Spelling) -> Result<Value> {
        if path.len() > MAX_DEPTH {
            bail!("{}: nested more than {MAX_DEPTH} deep", self.place_of(node.start()));
        }
        if path.len() <= 4 {
            self.spans.insert(path.clone(), node.start()..node.end());
        }
        Ok(match node {
            ast::Value::Object(object) => {
                let mut map = Map::new();
                for property in object.properties {
                    let name = spelling(path, property.name.as_str()).to_owned();
                    // Letting the last one win would silently drop a deny list. `"//"` is a comment by custom.
                    if map.contains_key(&name) && !keys::is_remark(&name) {
                        bail!("{}: \"{name}\" is set twice; keep one", self.place_of(property.start()));
                    }
                    path.push(name.clone());
                    map.insert(name, self.convert(property.value, path, spelling)?);
                    path.pop();
                }
                Value::Object(map)
            }
            ast::Value::Array(array) => {
                let mut items = Vec::new();
                for element in array.elements {
                    path.push(items.len().to_string());
                    items.push(self.convert(element, path, spelling)?);
                    path.pop();
                }
                Value::Array(items)
            }
            scalar => scalar.into(),
        })
    }

    pub fn get(&self, path: &[&str]) -> Option<&Value> {
        path.iter().try_fold(&self.root, |value, name| value.get(name)).filter(|value| !value.is_null())
    }

    /// The value at `path`, parsed from its own text so that an error can point into it.
    pub fn typed<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        let span = self.span(path);
        jsonc_parser::parse_to_serde_value(&self.text[span.clone()], &options())
            .map_err(|error| self.syntax_error(span.start, &error))
    }

    /// `file:line:column` of the value at `path`.
    pub fn place(&self, path: &[&str]) -> String {
        self.place_of(self.span(path).start)
    }

    fn span(&self, path: &[&str]) -> Range<usize> {
        let path: Vec<String> = path.iter().map(|name| name.to_string()).collect();
        self.spans.get(&path).cloned().unwrap_or_default()
    }

    fn place_of(&self, offset: usize) -> String {
        let line = self.line_starts.partition_point(|start| *start <= offset);
        let before = self.text.get(self.line_starts[line - 1]..offset).unwrap_or_default();
        format!("{}:{line}:{}", self.path.display(), before.chars().count() + 1)
    }

    fn syntax_error(&self, base: usize, error: &jsonc_parser::errors::ParseError) -> anyhow::Error {
        let offset = base + error.range().start;
        let hint = match self.text.get(offset..).and_then(|rest| rest.chars().next()) {
            Some('“' | '”' | '‘' | '’') => "; use straight quotes",
            Some('，' | '：' | '｛' | '｝') => "; use ASCII punctuation, not full-width",
            Some('\\') => r"; write a backslash as \\",
            Some('#') => "; comments start with //",
            _ => "",
        };
        anyhow!("{}: {}{hint}", self.place_of(offset), error.kind())
    }
}

pub(super) fn options() -> ParseOptions {
    // With JSON5's escapes, "C:\dev" would quietly lose its backslash.
    ParseOptions {
        allow_extended_string_escapes: false,
        allow_missing_commas: false,
        allow_non_finite_numbers: false,
        ..ParseOptions::default()
    }
}
