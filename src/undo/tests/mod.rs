//! Undo against real folders. What needs the engine is in `tests/undo.rs`.

mod cases;
mod git;
#[cfg(target_os = "linux")]
mod observed;
mod properties;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::project::Limits;
use super::store::{CAP_BYTES, Store};
use super::*;

const NOTHING: [&str; 0] = [];

/// Each path with its mode, kind included, and its bytes or link target.
type Picture = BTreeMap<PathBuf, (u32, Vec<u8>)>;

struct Bench {
    folder: tempfile::TempDir,
    root: PathBuf,
    limits: Limits,
    cap: u64,
    undo: Undo,
}

impl Bench {
    fn new(setup: &str) -> Self {
        Self::with(setup, |_| {})
    }

    fn with(setup: &str, adjust: impl FnOnce(&mut Self)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("project");
        fs::create_dir(&root).unwrap();
        let limits = Limits::default();
        let mut bench = Self { undo: Undo::open(&root, &root, &root), folder, root, limits, cap: CAP_BYTES };
        adjust(&mut bench);
        if !setup.is_empty() {
            bench.sh(setup);
        }
        bench.restart();
        bench
    }

    fn store(&self) -> PathBuf {
        self.folder.path().join("store")
    }

    /// Forgets all that is in memory, as a kill does.
    fn restart(&mut self) {
        self.undo = Undo::open(&self.store(), &self.root, &self.folder.path().join("conversation"));
        let mut project = Project::new(&self.store(), &self.root);
        (project.limits, project.store) =
            (self.limits, Store::new(project.store.folder.clone(), self.cap, &project.name));
        *self.undo.0.recorder.lock() = Some(Recorder::open(project, &self.undo.0.journal).unwrap());
    }

    #[track_caller]
    fn sh(&self, script: &str) {
        let git = "git() { command git -c user.name=t -c user.email=t@example.com -c maintenance.auto=false \"$@\"; }";
        let output = Command::new("sh")
            .args(["-ec", &format!("{git}; {script}")])
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Opens a call whose writes are found by comparing.
    fn begin(&self, turn: u64, label: &str, named: &[&str], is_command: bool) -> Arc<Recording> {
        let named: Vec<_> = named.iter().map(|name| self.root.join(name)).collect();
        let writer = if is_command { Writer::External } else { Writer::FileTool };
        let change =
            Change { turn, label: label.into(), deleted: named.clone(), named, writer, ..Change::default() };
        self.undo.before(change, Box::new(|_| true)).unwrap()
    }

    fn restore(&self, turns: &[u64], selection: &Selection) -> Result<Restored> {
        self.undo.restore(turns, selection, || Ok(()))
    }

    fn redo(&self) -> Result<Restored> {
        self.undo.redo(|| Ok(()))
    }

    #[track_caller]
    fn command(&self, turn: u64, script: &str) -> Vec<String> {
        let call = self.begin(turn, script, &[], true);
        self.sh(script);
        self.names(self.undo.after(call).unwrap())
    }

    #[track_caller]
    fn edit(&self, turn: u64, name: &str, script: &str) {
        let call = self.begin(turn, script, &[name], false);
        self.sh(script);
        self.undo.after(call).unwrap();
    }

    fn names(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
        paths
            .into_iter()
            .map(|path| path.strip_prefix(&self.root).unwrap_or(&path).display().to_string())
            .collect()
    }

    /// Restores all but what has another doubt than its writer, and returns what was left.
    fn back(&self, turns: &[u64]) -> Vec<String> {
        let files = self.undo.preview(turns).unwrap().files.into_iter();
        let chosen = files.filter(|file| matches!(file.doubt, None | Some(Doubt::UnknownWriter)));
        let done = self.restore(turns, &Selection::Only(chosen.map(|file| file.path).collect())).unwrap();
        self.names(done.left.into_iter().map(|(path, _)| path))
    }

    fn preview(&self, turns: &[u64]) -> Vec<String> {
        let Preview { files, irreversible, .. } = self.undo.preview(turns).unwrap();
        let line = |file: FilePreview| {
            let doubt = file.doubt.map(|doubt| format!(" {doubt:?}")).unwrap_or_default();
            format!("{:?} {}{doubt}", file.step, self.names([file.path])[0])
        };
        files.into_iter().map(line).chain(irreversible.iter().map(Text::to_string)).collect()
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    fn picture(&self) -> Picture {
        let mut picture = Picture::new();
        let mut folders = vec![self.root.clone()];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|state| state.unwrap().path()) {
                let metadata = path.symlink_metadata().unwrap();
                let bytes = match path.read_link() {
                    Ok(target) => target.into_os_string().into_encoded_bytes(),
                    Err(_) if metadata.is_file() => fs::read(&path).unwrap(),
                    Err(_) => Vec::new(),
                };
                folders.extend(metadata.is_dir().then(|| path.clone()));
                picture.insert(
                    path.strip_prefix(&self.root).unwrap().into(),
                    (metadata.permissions().mode(), bytes),
                );
            }
        }
        picture
    }

    fn stored_bytes(&self) -> u64 {
        let files = fs::read_dir(self.store().join("undo/copies")).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().len()).sum()
    }
}
