//! A planned change to one file. `write` and `edit` plan; previewing and saving are the same for both.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use parking_lot::Mutex;
use serde_json::Value;

use super::{Desk, MAX_FILE_BYTES};
use crate::tools::{Context, Detail, Output};
use crate::workspace::FileDiff;
use crate::workspace::files::{Document, Splice};

pub struct Change {
    /// `None` if the file is new.
    pub before: Option<Document>,
    pub splices: Vec<Splice>,
    /// Whether the model will know all that the file then holds.
    pub known: bool,
    pub report: String,
}

/// Its errors are causes, to follow the file's name.
pub type Plan = fn(&Desk, &Path, &Value) -> Result<Change>;

/// Subagents work side by side; none may save over what another changed after it looked.
static SAVING: Mutex<()> = Mutex::new(());

impl Change {
    fn outcome(&self, shown: PathBuf) -> Result<(Vec<u8>, FileDiff)> {
        let old = self.before.as_ref().map_or("", Document::text);
        let new = Splice::apply(old, &self.splices);
        let diff = FileDiff::between(shown, old, &new);
        match &self.before {
            Some(document) => Ok((document.bytes_after(&self.splices)?, diff)),
            None => Ok((new.into_bytes(), diff)),
        }
    }
}

impl Desk {
    /// `None` if there is no such file.
    pub(super) fn document(&self, path: &Path) -> Result<Option<Document>> {
        match self.files.read(path, MAX_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(Document::new(bytes?).context("it is a binary file; use bash")?)),
        }
    }

    pub(super) async fn preview(&self, verb: &'static str, plan: Plan, arguments: Value) -> Result<FileDiff> {
        self.blocking(move |desk| {
            let path = desk.file(&arguments)?;
            let outcome =
                plan(desk, &path, &arguments).and_then(|c| c.outcome(desk.place.show(&path).into()));
            Ok(outcome.map_err(|cause| desk.cannot(verb, &path, cause))?.1)
        })
        .await
    }

    pub(super) async fn save(
        &self,
        verb: &'static str,
        plan: Plan,
        arguments: Value,
        context: &Context,
    ) -> Result<Output> {
        let cancel = context.cancel.clone();
        self.blocking(move |desk| {
            let path = desk.file(&arguments)?;
            let save = || {
                let _alone = SAVING.lock();
                let change = plan(desk, &path, &arguments)?;
                let (bytes, diff) = change.outcome(desk.place.show(&path).into())?;
                ensure!(!cancel.is_cancelled(), "interrupted; the file is unchanged");
                if change.before.is_none_or(|before| before.bytes() != bytes) {
                    desk.files.write(&path, &bytes)?;
                }
                if change.known {
                    desk.seen.record(&*desk.files, &path, blake3::hash(&bytes));
                }
                Ok(Output::text(change.report).with(Detail::Diff(diff)))
            };
            save().map_err(|cause| desk.cannot(verb, &path, cause))
        })
        .await
    }
}
