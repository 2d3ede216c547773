//! Finds the workspace's files of secrets, and notices new and changed ones with a few `stat` calls.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::startup;
use crate::settings::{Dirs, is_env_file, is_secret_file, read_text};

const MAX_DEPTH: usize = 3;
const MAX_FOLDERS: usize = 128;
const MAX_ENTRIES_PER_FOLDER: usize = 2000;
const MAX_ENTRIES: usize = 200_000;
const MAX_MENTIONS: usize = 256;
/// A larger one is a program, such as nvm.
const MAX_STARTUP_BYTES: u64 = 128 << 10;
/// How often the folders below the top are looked at again.
const PATIENCE: Duration = Duration::from_secs(2);
const SKIPPED: [&str; 7] = ["node_modules", "target", "vendor", "venv", "dist", "build", "__pycache__"];
/// These may be read unasked, being mostly settings, but often hold a token.
const MIXED: [&str; 4] = [".npmrc", ".yarnrc.yml", ".envrc", ".flaskenv"];
pub const GIT_CONFIG: &str = ".git/config";

type Stamp = Option<(SystemTime, u64)>;

pub struct SecretFiles {
    project: PathBuf,
    cwd: PathBuf,
    /// Each watched folder, with its depth below the project or the working directory.
    folders: BTreeMap<PathBuf, (usize, Stamp)>,
    files: BTreeMap<PathBuf, Stamp>,
    home: PathBuf,
    /// The shell's start-up files, and those that they read.
    startup: BTreeMap<PathBuf, Stamp>,
    looked_at_startup: Option<Instant>,
    looked_deep: Option<Instant>,
    has_searched_history: bool,
    searched: Option<Instant>,
    /// The workspace is too large to search, or on another machine.
    pub may_miss_some: bool,
}

impl SecretFiles {
    pub fn new(dirs: &Dirs) -> Self {
        let folders = [&dirs.project, &dirs.cwd].map(|top| (top.clone(), (0, None))).into();
        let files = [(dirs.project.join(GIT_CONFIG), None)].into();
        let (project, cwd) = (dirs.project.clone(), dirs.cwd.clone());
        let startup = startup::FILES.split(' ').map(|name| (dirs.home.join(name), None)).collect();
        Self {
            project,
            cwd,
            folders,
            files,
            home: dirs.home.clone(),
            startup,
            looked_at_startup: None,
            looked_deep: None,
            has_searched_history: false,
            searched: None,
            may_miss_some: false,
        }
    }

    /// The content of each start-up file that is new or changed.
    pub fn changed_startup(&mut self) -> Vec<String> {
        if self.looked_at_startup.is_some_and(|at| at.elapsed() < PATIENCE) {
            return Vec::new();
        }
        self.looked_at_startup = Some(Instant::now());
        let (mut scripts, mut due): (Vec<String>, Vec<_>) =
            (Vec::new(), self.startup.keys().cloned().collect());
        while let Some(path) = due.pop() {
            let seen = self.startup.entry(path.clone()).or_default();
            if renew(seen, &path)
                && seen.is_some_and(|(_, bytes)| bytes < MAX_STARTUP_BYTES)
                && let Some(script) = read_damaged(&path)
            {
                due.extend(startup::sourced(&script, &self.home));
                scripts.push(script);
            }
        }
        scripts
    }

    /// The repository whose history to search, the first time only.
    pub fn history_to_search(&mut self) -> Option<PathBuf> {
        (!std::mem::replace(&mut self.has_searched_history, true)).then(|| self.project.clone())
    }

    pub fn add_folder(&mut self, top: &Path) {
        self.folders.insert(top.to_owned(), (0, None));
        self.looked_deep = None;
    }

    /// Each file that is new or changed since the last call, with its content. `text` may name more files.
    pub fn changed(&mut self, text: &str) -> Vec<(&Path, String)> {
        let deep = self.looked_deep.is_none_or(|at| at.elapsed() > PATIENCE);
        if deep {
            self.looked_deep = Some(Instant::now());
        }
        self.look_in_folders(deep);
        self.note_mentions(text);
        let due = self.files.iter_mut().filter(|(path, seen)| deep || seen.is_none() || is_env(path));
        let changed = due.filter_map(|(path, seen)| renew(seen, path).then_some(path.as_path()));
        changed
            .filter_map(|path| Some((path, read_text(path).ok().or_else(|| read_damaged(path))?)))
            .collect()
    }

    /// The folder to `search`, unless that was just done.
    pub fn due_for_search(&self) -> Option<PathBuf> {
        (!self.may_miss_some && self.searched.is_none_or(|at| at.elapsed() > PATIENCE))
            .then(|| self.project.clone())
    }

    pub fn watch(&mut self, found: Vec<PathBuf>) {
        self.searched = Some(Instant::now());
        for path in found {
            self.files.entry(path).or_default();
        }
    }

    fn look_in_folders(&mut self, deep: bool) {
        let due = self.folders.iter().filter(|(_, (depth, _))| deep || *depth == 0);
        let mut queue: VecDeque<_> = due.map(|(folder, (depth, _))| (folder.clone(), *depth)).collect();
        while let Some((folder, depth)) = queue.pop_front() {
            if !self.folders.get_mut(&folder).is_some_and(|(_, seen)| renew(seen, &folder)) {
                continue;
            }
            for entry in folder.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES_PER_FOLDER) {
                let name = entry.file_name();
                let name = name.to_string_lossy();
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    if holds_secrets(&name) {
                        self.files.entry(entry.path()).or_default();
                    }
                } else if depth < MAX_DEPTH
                    && self.folders.len() < MAX_FOLDERS
                    && !name.starts_with('.')
                    && !SKIPPED.contains(&&*name)
                    && !self.folders.contains_key(&entry.path())
                {
                    self.folders.insert(entry.path(), (depth + 1, None));
                    queue.push_back((entry.path(), depth + 1));
                }
            }
        }
    }

    /// A search prints a file's path beside its lines, which finds files at any depth.
    fn note_mentions(&mut self, text: &str) {
        let ends_path = |c: char| c.is_whitespace() || ":\"'<>()=,".contains(c);
        let mut done = 0;
        for at in memchr::memmem::find_iter(text.as_bytes(), "/.env").take(MAX_MENTIONS) {
            if at < done {
                continue;
            }
            let before = text[done..at].rsplit(ends_path).next().unwrap_or_default();
            let name = text[at + 1..].split(ends_path).next().unwrap_or_default();
            done = at + 1 + name.len();
            let path = self.cwd.join(&text[at - before.len()..done]);
            if is_env_file(name) && !self.files.contains_key(&path) && path.is_file() {
                self.files.insert(path, None);
            }
        }
    }
}

/// Such files below `root`, however deep, and whether that is all of them. Blocks.
pub fn search(root: &Path) -> (Vec<PathBuf>, bool) {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false).filter_entry(|entry| {
        ![".git", ".venv"].iter().chain(&SKIPPED).any(|name| entry.file_name() == *name)
    });
    let mut entries = walk.build().flatten();
    let found =
        entries.by_ref().take(MAX_ENTRIES).filter(|it| holds_secrets(&it.file_name().to_string_lossy()));
    (found.map(|entry| entry.into_path()).collect(), entries.next().is_none())
}

pub fn holds_secrets(name: &str) -> bool {
    is_secret_file(name) || MIXED.contains(&name)
}

pub fn is_env(path: &Path) -> bool {
    is_env_file(&path.file_name().unwrap_or_default().to_string_lossy())
}

/// Stores the path's present stamp, and says whether it is a new one.
fn renew(seen: &mut Stamp, path: &Path) -> bool {
    let now = path.metadata().ok().and_then(|data| Some((data.modified().ok()?, data.len())));
    std::mem::replace(seen, now) != now && now.is_some()
}

/// A comment in a legacy encoding must not leave the file's secrets unmasked.
fn read_damaged(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|data| data.is_file() && data.len() < 1 << 20)?;
    let bytes = std::fs::read(path).ok().filter(|bytes| !bytes.contains(&0))?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
