//! A conversation whose shell and file tools work in a remote sandbox.
//!
//! Invariant: a call is judged by the sandbox's own links and folders. If they cannot be seen, it does not run.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use parking_lot::Mutex;

use crate::permissions::{Action, Disk, Judgement, Rules};
use crate::protocol::error::bail;
use crate::protocol::{Call, Kind, Text, text};
use crate::settings::Settings;
use crate::workspace::Place;
use crate::workspace::files::Files;
use crate::workspace::process::Launcher;
use crate::workspace::remote::{LocalFolders, PathFacts, Remote, RemoteFiles, RemoteLauncher};
use crate::workspace::secrets::{Secrets, is_env};
use crate::workspace::tasks::blocking;

const MAX_MENTIONS: usize = 256;

pub struct RemoteWorkspace {
    remote: Arc<Remote>,
    pub files: Arc<dyn Files>,
    pub launcher: Arc<dyn Launcher>,
    view: Arc<View>,
    judging: tokio::sync::Mutex<()>,
    secrets: Arc<Secrets>,
    knows_secrets: AtomicBool,
}

impl RemoteWorkspace {
    /// Moves `place` and `rules` into the sandbox.
    pub fn new(
        remote: Arc<Remote>,
        settings: &Settings,
        secrets: Arc<Secrets>,
        place: &mut Place,
        rules: &mut Rules,
    ) -> Self {
        (place.root, place.cwd, place.home) = (remote.root.clone(), remote.root.clone(), remote.home.clone());
        // Where the project has the same path on both machines, its skill folders are the sandbox's.
        let project = settings.dirs.project.clone();
        let is_local = |folder: &&PathBuf| {
            !(project == remote.root && folder.starts_with(&project))
                || folder.starts_with(&settings.dirs.config)
        };
        let readable = rules.readable.iter().chain(&rules.writable).filter(is_local).cloned().collect();
        let kept = LocalFolders { readable, writable: rules.writable.clone(), project: project.clone() };
        let view = Arc::new(View { remote: remote.clone(), known: Mutex::default() });
        secrets.stop_searching();
        rules.move_to(settings, view.clone(), &remote.root, &remote.home);
        Self {
            files: Arc::new(RemoteFiles::new(remote.clone(), kept)),
            launcher: Arc::new(RemoteLauncher::new(remote.clone(), Some(place.spill.clone()))),
            knows_secrets: AtomicBool::new(false),
            judging: tokio::sync::Mutex::new(()),
            remote,
            view,
            secrets,
        }
    }

    /// For the user, before anything is changed.
    pub fn notice(&self) -> Text {
        let Remote { provider, id, root, .. } = &*self.remote;
        let (root, name, no_undo) = (root.display(), &provider.name, no_undo());
        text!(
            "Working in {root} on the {name} sandbox {id}. {no_undo}",
            "正在 {name} 沙箱 {id} 的 {root} 中工作。{no_undo}"
        )
    }

    /// For the model.
    pub fn system(&self) -> String {
        let shell = if self.remote.has_bash { "" } else { " with sh but no bash" };
        format!(
            "{}, a remote sandbox{shell}; only the file tools reach skill and memory folders",
            self.remote.system
        )
    }

    pub(super) fn covers(&self, action: &Action) -> bool {
        matches!(action, Action::Read(_) | Action::Write(_) | Action::Shell { .. })
    }

    /// Runs `judge` off the runtime's thread, on a fresh view of the sandbox's disk.
    pub(super) async fn judge(
        &self,
        judge: impl FnOnce() -> Judgement + Send + 'static,
    ) -> Result<Judgement> {
        let _one_at_a_time = self.judging.lock().await;
        *self.view.known.lock() = Known::default();
        let mut judgement = blocking(move || Ok(judge())).await?;
        if let Some(failure) = self.view.known.lock().failure.clone() {
            bail!("the call was not run: {failure}", "调用未执行：{failure}");
        }
        judgement.parts.iter_mut().for_each(|part| part.undoable &= judgement.read_only);
        // A command's output is shown as it comes.
        if !self.knows_secrets.load(Relaxed) {
            self.learn_secrets(Vec::new()).await?;
        }
        Ok(judgement)
    }

    /// Finds the secrets that a call's `output` may hold. A search names a file beside its lines.
    pub(super) async fn after_call(&self, place: &Place, call: &Call, reads: &[PathBuf], output: &str) {
        if !self.remote.is_connected()
            || !matches!(call.kind, Kind::Read | Kind::Search | Kind::Run | Kind::Edit)
        {
            return;
        }
        let words = output.split(|c: char| c.is_whitespace() || "\0:\"'<>()=,".contains(c));
        let mentioned = words.filter(|word| word.contains(".env")).map(|word| place.resolve(word));
        let named = call.path.iter().chain(reads).cloned().chain(mentioned).filter(|path| is_env(path));
        // What was known before still holds if the connection drops now.
        let _ = self.learn_secrets(named.take(MAX_MENTIONS).collect()).await;
    }

    async fn learn_secrets(&self, named: Vec<PathBuf>) -> Result<()> {
        let remote = self.remote.clone();
        let files = blocking(move || Ok(remote.env_files(&named)?)).await?;
        files.iter().filter(|(path, _)| is_env(path)).for_each(|(_, content)| self.secrets.learn(content));
        self.knows_secrets.store(true, Relaxed);
        Ok(())
    }
}

pub fn no_undo() -> Text {
    text!(
        "Undo and /diff do not cover files in a sandbox; use git there.",
        "撤销和 /diff 不涵盖沙箱中的文件；请在那里使用 git。"
    )
}

/// The sandbox's disk, as the permission rules see it.
struct View {
    remote: Arc<Remote>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    sights: HashMap<PathBuf, PathFacts>,
    names: HashMap<PathBuf, Vec<OsString>>,
    failure: Option<String>,
}

impl View {
    fn path_facts(&self, path: &Path) -> PathFacts {
        if let Some(sight) = self.known.lock().sights.get(path) {
            return sight.clone();
        }
        self.fetch(path.ancestors().map(Path::to_owned).collect()).into_iter().next().unwrap_or_default()
    }

    /// One for each of `paths`, or none.
    fn fetch(&self, paths: Vec<PathBuf>) -> Vec<PathFacts> {
        let can_be = |path: &PathBuf| path.is_absolute() && !path.as_os_str().as_encoded_bytes().contains(&0);
        if !paths.first().is_some_and(can_be) || self.known.lock().failure.is_some() {
            return Vec::new();
        }
        let sights = self.remote.look(&paths).unwrap_or_else(|error| self.fail(&error));
        self.known.lock().sights.extend(paths.into_iter().zip(sights.clone()));
        sights
    }

    fn fail<T>(&self, error: &std::io::Error) -> Vec<T> {
        self.known.lock().failure = Some(error.to_string());
        Vec::new()
    }
}

impl Disk for View {
    fn link(&self, path: &Path) -> Option<PathBuf> {
        self.path_facts(path).link
    }

    fn exists(&self, path: &Path) -> bool {
        self.path_facts(path).exists
    }

    fn is_dir(&self, path: &Path) -> bool {
        self.path_facts(path).is_folder
    }

    fn names(&self, folder: &Path) -> Vec<OsString> {
        if let Some(names) = self.known.lock().names.get(folder) {
            return names.clone();
        }
        let listed = match self.is_dir(folder).then(|| self.remote.names(folder)) {
            Some(Ok(listed)) => listed,
            Some(Err(error)) if error.kind() != std::io::ErrorKind::PermissionDenied => self.fail(&error),
            _ => Vec::new(),
        };
        let names = Vec::from_iter(listed.iter().filter_map(|name| Some(name.file_name()?.to_owned())));
        self.fetch(names.iter().map(|name| folder.join(name)).collect());
        self.known.lock().names.insert(folder.to_owned(), names.clone());
        names
    }

    fn look_ahead(&self, path: &Path) {
        self.path_facts(path);
    }
}
