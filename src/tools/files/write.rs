//! The `write` tool.

use std::path::Path;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::Value;

use super::change::Change;
use super::seen::Knowledge;
use super::{Desk, counted, elision, matching, text};
use crate::deepseek::ToolSpec;
use crate::permissions::Action;
use crate::tools::{Context, Intent, Kind, Output, Tool, spec};
use crate::workspace::FileDiff;
use crate::workspace::diff::Splice;
use crate::workspace::files::Document;

pub struct Write(pub Desk);

#[async_trait]
impl Tool for Write {
    fn spec(&self) -> &ToolSpec {
        spec!("write")
    }

    fn intent(&self, arguments: &Value) -> Result<Intent> {
        self.0.intent(arguments, Kind::Edit, Action::Write)
    }

    async fn preview(&self, arguments: &Value) -> Result<Option<FileDiff>> {
        self.0.preview("write", plan, arguments.clone()).await.map(Some)
    }

    async fn run(&self, arguments: Value, context: &Context) -> Result<Output> {
        self.0.save("write", plan, arguments, context).await
    }
}

fn plan(desk: &Desk, path: &Path, arguments: &Value) -> Result<Change> {
    whole_file(desk, path, desk.document(path)?, text(arguments, "content")?)
}

pub fn whole_file(desk: &Desk, path: &Path, before: Option<Document>, mut content: &str) -> Result<Change> {
    let old = before.as_ref().map_or("", Document::text);
    if let Some(document) = &before
        && !old.is_empty()
    {
        match desk.seen.knowledge(&*desk.files, path, document.bytes()) {
            Knowledge::Unread => bail!("it exists and you have not read it; read it, then retry"),
            Knowledge::Stale => bail!("it has changed since you read it; read it again, then retry"),
            Knowledge::Current => elision::refuse(old, content)?,
        }
        // The file keeps its own byte-order mark, or lack of one.
        content = content.trim_start_matches('\u{feff}');
    }
    let splice = Splice { range: 0..old.len(), text: matching::in_line_ends_of(old, content) };
    let verb = if before.is_some() { "Updated" } else { "Created" };
    let lines = counted(content.lines().count(), "line", "lines");
    let kept = if splice.text == content { "" } else { " It keeps its CRLF line ends." };
    let report = format!("{verb} file {} ({lines}).{kept}", desk.place.show(path));
    Ok(Change { before, splices: vec![splice], known: true, report })
}
