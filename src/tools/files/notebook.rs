//! Jupyter notebooks: shown as cells, and edited as they were shown.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::matching::{self, Matched, Miss, Request};
use crate::workspace::diff::Splice;

const MAX_OUTPUT_BYTES: usize = 2_000;
/// Joins the cells' sources, so that a match is unique among them all and spans no two.
const BETWEEN_CELLS: &str = "\n\0\n";

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(borrow)]
    cells: Vec<Cell<'a>>,
}

#[derive(Deserialize)]
struct Cell<'a> {
    cell_type: String,
    #[serde(borrow)]
    source: &'a RawValue,
    #[serde(default)]
    outputs: Vec<Value>,
}

impl Cell<'_> {
    fn source(&self) -> String {
        joined(&serde_json::from_str(self.source.get()).unwrap_or_default())
    }
}

pub fn is_notebook(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

/// Text is stored as a string or as a list of lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

/// `None` if `json` is not a notebook.
pub fn render(json: &str) -> Option<String> {
    let mut text = String::new();
    for (index, cell) in serde_json::from_str::<Notebook>(json).ok()?.cells.iter().enumerate() {
        text +=
            &format!("[cell {}: {}]\n{}\n", index + 1, cell.cell_type, cell.source().trim_end_matches('\n'));
        for output in cell.outputs.iter().map(render_output) {
            let end = output.floor_char_boundary(MAX_OUTPUT_BYTES);
            let cut = if end < output.len() { "... (output truncated)" } else { "" };
            text += &format!("[output]\n{}{cut}\n", output[..end].trim_end());
        }
    }
    Some(text)
}

fn render_output(output: &Value) -> String {
    if let Some(data) = output["data"].as_object() {
        let others =
            data.keys().filter(|kind| *kind != "text/plain").map(|kind| format!("({kind} not shown)\n"));
        others.collect::<String>() + &joined(&output["data"]["text/plain"])
    } else if let Some(error) = output["ename"].as_str() {
        format!("{error}: {}", joined(&output["evalue"]))
    } else {
        joined(&output["text"])
    }
}

/// Matches in the cells' sources, else in the JSON itself, which must stay valid.
pub fn edit(json: &str, request: Request) -> Result<Matched> {
    let Ok(Notebook { cells }) = serde_json::from_str(json) else {
        return Ok(matching::find(json, request)?);
    };
    let sources: Vec<_> = cells.iter().map(Cell::source).collect();
    let all = sources.join(BETWEEN_CELLS);
    let matched = match matching::find(&all, request) {
        Ok(matched) => matched,
        Err(Miss::Absent(_)) if json.contains(request.old) => {
            let matched = matching::find(json, request)?;
            let is_valid = serde_json::from_str::<IgnoredAny>(&Splice::apply(json, &matched.splices)).is_ok();
            ensure!(is_valid, "the notebook would no longer be valid JSON; check new_string");
            return Ok(matched);
        }
        Err(miss) => bail!("{}", miss.to_string().replace('\0', "[next cell]")),
    };
    let edited = Splice::apply(&all, &matched.splices);
    let edited: Vec<_> = edited.split(BETWEEN_CELLS).collect();
    let keeps_cells = edited.len() == cells.len() && !edited.iter().any(|source| source.contains('\0'));
    ensure!(keeps_cells, "old_string runs past the edge of a cell; leave out the line break around it");
    let changed = cells.iter().zip(&sources).zip(edited).filter(|((_, old), new)| old != new);
    let splices = changed.map(|((cell, _), new)| {
        let raw = cell.source.get();
        let start = raw.as_ptr().addr() - json.as_ptr().addr();
        Splice { range: start..start + raw.len(), text: store_like(raw, new) }
    });
    Ok(Matched { splices: splices.collect(), ..matched })
}

/// `source` as JSON, laid out like `raw`.
fn store_like(raw: &str, source: &str) -> String {
    let Some(inside) = raw.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else {
        return Value::from(source).to_string();
    };
    let lead = &inside[..inside.len() - inside.trim_start().len()];
    let tail = &inside[inside.trim_end().len()..];
    let lines: Vec<_> =
        source.split_inclusive('\n').map(|line| format!("{lead}{}", Value::from(line))).collect();
    format!("[{}{tail}]", lines.join(","))
}
