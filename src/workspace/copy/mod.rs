//! Private copies of the workspace: an overlay at the same path where Linux allows one, else a folder of
//! clones or plain copies.
//!
//! Invariant: a copy is used only under its lock, so one whose lock is free belongs to nobody.

mod held;
#[cfg(target_os = "linux")]
mod overlay;
mod plain;
mod python;
#[cfg(target_os = "linux")]
mod snapshot;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use self::held::lock;
pub use self::held::{Held, clear};
use super::watch::{self, Nanos, Stamp};
use crate::protocol::error::{Context, Result, bail, ensure};
use crate::protocol::{Text, text};
use crate::settings::{Dirs, common_git_folder, git_folder, real, rename};

const VERSION: u32 = 1;
const RECORD: &str = "copy.json";
const LONGEST_NAME: usize = 64;
/// Holds the folder of the copy that a process works in.
const INSIDE: &str = "DEEPCODE_COPY";
/// Tools fill these as they run, wherever they lie.
const CACHES: [&str; 7] =
    ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".cache", ".vite", ".vite-temp"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Attempt,
    Subagent,
    User,
}

/// This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PrivateCopy {
    version: u32,
    #[serde(skip)]
    pub folder: PathBuf,
    pub name: String,
    pub purpose: Purpose,
    /// The user has been told that its work is here.
    pub is_kept: bool,
    /// What it is a copy of.
    pub project: PathBuf,
    /// The repository's data, where a linked worktree or a submodule has it outside the project.
    git: Option<PathBuf>,
    /// The copy that `project` lies in.
    pub outer: Option<PathBuf>,
    pub is_overlay: bool,
    /// By the clock of files.
    pub created: Nanos,
}

/// A path that the copy may have changed.
pub struct Change {
    pub real: PathBuf,
    /// Where the copy's version is, unless it was deleted.
    pub own: Option<PathBuf>,
}

/// One of the user's folders, and where the copy has its own files for it.
struct Layer {
    real: PathBuf,
    own: PathBuf,
}

/// The copy that this process works in.
pub fn current() -> Option<PrivateCopy> {
    PrivateCopy::read(std::env::var_os(INSIDE)?.as_ref())
}

/// The same, if `root` is its project. A command in a copy may well run deepcode on another.
pub fn at(root: &Path) -> Option<PrivateCopy> {
    current().filter(|copy| copy.root() == root)
}

pub fn is_cache(relative: &Path) -> bool {
    relative.iter().any(|name| CACHES.iter().any(|cache| name == *cache))
}

/// Those of every project, oldest first, and the folders that a kill left half made or half removed.
pub fn stored(dirs: &Dirs) -> (Vec<PrivateCopy>, Vec<PathBuf>) {
    let (mut copies, mut broken) = (Vec::new(), Vec::new());
    let Ok(all) = real(&dirs.store.join("copies")) else { return (copies, broken) };
    for folder in fs::read_dir(all).into_iter().flatten().flatten().map(|entry| entry.path()) {
        match PrivateCopy::read(&folder) {
            Some(copy) => copies.push(copy),
            None if !folder.join(RECORD).exists() => broken.push(folder),
            None => {}
        }
    }
    copies.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
    (copies, broken)
}

impl PrivateCopy {
    /// Blocks. `say` is told the size of a plain copy before it is made.
    pub fn create(
        dirs: &Dirs,
        project: &Path,
        name: &str,
        purpose: Purpose,
        say: &dyn Fn(Text),
        cancel: &CancellationToken,
    ) -> Result<Held> {
        let is_plain = |c: char| c.is_alphanumeric() || "-_".contains(c);
        ensure!(
            (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(is_plain) && !name.starts_with('-'),
            "{name:?} cannot name a copy; use up to {LONGEST_NAME} letters, digits, - and _",
            "{name:?} 不能作副本名；请用不超过 {LONGEST_NAME} 个字母、数字、- 和 _"
        );
        ensure!(
            !dirs.home.starts_with(project),
            "{} is too large to copy; start in a project's folder",
            "{} 太大，无法复制；请在项目文件夹中启动",
            project.display()
        );
        let outer = at(project).map(|outer| outer.folder);
        let source = outer.as_deref().unwrap_or(project).as_os_str().as_encoded_bytes();
        let made = || {
            let (store, all) = (dirs.create_store().and_then(|()| real(&dirs.store))?, "copies");
            let folder = store.join(all).join(format!("{:.12}-{name}", blake3::hash(source).to_hex()));
            watch::create_private_folder(&store.join(all))?;
            if folder.exists() && !folder.join(RECORD).exists() {
                clear(&folder);
            }
            fs::create_dir(&folder)?;
            let lock = lock(&folder)?;
            let copy = Self {
                version: VERSION,
                name: name.to_owned(),
                purpose,
                is_kept: false,
                project: project.to_owned(),
                git: git_data_elsewhere(project),
                outer: outer.clone(),
                is_overlay: false,
                created: Stamp::at(&folder.join("lock"))?.changed,
                folder,
            };
            let mut held = Held { copy, lock };
            match held.copy.fill(&store, say, cancel) {
                Ok(()) => anyhow::Ok(held),
                Err(error) => Err(error).inspect_err(|_| drop(held.remove())),
            }
        };
        made().with_context(|| text!("cannot copy {}", "无法复制 {}", project.display()))
    }

    fn fill(&mut self, store: &Path, say: &dyn Fn(Text), cancel: &CancellationToken) -> Result<()> {
        #[cfg(target_os = "linux")]
        if !store.starts_with(&self.project) {
            self.is_overlay = overlay::prepare(self);
            if self.is_overlay && self.purpose == Purpose::User {
                self.created = snapshot::take(self, say, cancel)?;
            }
        }
        if !self.is_overlay {
            plain::fill(self, store, say, cancel)?;
        }
        self.save()
    }

    fn read(folder: &Path) -> Option<Self> {
        let copy: Self = serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()?;
        (copy.version <= VERSION).then(|| Self { folder: folder.to_owned(), ..copy })
    }

    fn save(&self) -> Result<()> {
        let unfinished = self.folder.join("copy.new");
        fs::write(&unfinished, serde_json::to_vec(self)?)?;
        Ok(rename(&unfinished, &self.folder.join(RECORD))?)
    }

    /// Whether it is a copy of `root` as this process sees it.
    pub fn is_of(&self, root: &Path) -> bool {
        self.project == root && self.outer == at(root).map(|outer| outer.folder)
    }

    pub fn hold(self) -> Result<Held> {
        match lock(&self.folder) {
            // Its last holder may have kept it since it was read.
            Ok(lock) => Ok(Held { copy: Self::read(&self.folder).unwrap_or(self), lock }),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => bail!(
                "the copy {} is in use by a deepcode that still runs",
                "副本 {} 正被仍在运行的 deepcode 使用",
                self.name
            ),
            Err(error) => Err(error.into()),
        }
    }

    fn layers(&self) -> Vec<Layer> {
        let own = self.folder.join("files").join(self.project.file_name().unwrap_or_default());
        let git = self.git.clone().map(|real| Layer { real, own: self.folder.join("git") });
        git.into_iter().chain([Layer { real: self.project.clone(), own }]).collect()
    }

    /// The project, for a process that works in the copy.
    pub fn root(&self) -> PathBuf {
        self.inside(&self.project)
    }

    /// What stands for one of the user's paths in the copy.
    pub fn inside(&self, path: &Path) -> PathBuf {
        let moved =
            |Layer { real, own }| Some(own.join(path.strip_prefix(real).ok()?).components().collect());
        self.layers().into_iter().rev().find_map(moved).filter(|_| !self.is_overlay).unwrap_or(path.into())
    }

    /// The reverse of [`inside`](Self::inside).
    pub fn outside(&self, path: &Path) -> PathBuf {
        let moved =
            |Layer { real, own }| Some(real.join(path.strip_prefix(own).ok()?).components().collect());
        self.layers().into_iter().find_map(moved).unwrap_or(path.into())
    }

    /// An attempt's own. It is short, since the path of a socket must be.
    fn temp(&self) -> Option<PathBuf> {
        let name = blake3::hash(format!("{}{}", self.folder.display(), self.created).as_bytes()).to_hex();
        (self.purpose == Purpose::Attempt).then(|| std::env::temp_dir().join(format!("deepcode-{name:.12}")))
    }

    /// Parents first.
    pub fn changes(&self) -> Result<Vec<Change>> {
        #[cfg(target_os = "linux")]
        if self.is_overlay {
            return Ok(overlay::changes(self)?);
        }
        plain::changes(self)
    }

    /// Whether anything was written but caches, and the index that `git status` refreshes.
    pub fn is_changed(&self) -> bool {
        let counts = |Change { real, own }: &Change| {
            let is_index = real.ends_with("index") && self.is_git_data(real);
            let is_folder =
                own.as_ref().is_some_and(|own| own.symlink_metadata().is_ok_and(|it| it.is_dir()));
            !(is_index || is_folder || is_cache(real.strip_prefix(&self.project).unwrap_or("".as_ref())))
        };
        self.changes().map_or(true, |changes| changes.iter().any(counts))
    }

    /// Whether it has changed, or holds a copy of its own, which would go with it.
    pub fn holds_work(&self) -> bool {
        let all = self.folder.parent().and_then(|all| fs::read_dir(all).ok()).into_iter().flatten().flatten();
        let mut others = all.filter_map(|entry| Self::read(&entry.path()));
        self.is_changed() || others.any(|other| other.is_kept && other.outer.as_ref() == Some(&self.folder))
    }

    pub fn is_git_data(&self, real: &Path) -> bool {
        real.strip_prefix(&self.project).map_or(true, |inside| inside.iter().any(|name| name == ".git"))
    }

    /// Notes the undo folder of a conversation that works here. Its journal knows what files were like before.
    pub fn add_journal(&self, folder: &Path) -> Result<()> {
        if self.journals().last().is_none_or(|last| last != folder) {
            let mut list = File::options().create(true).append(true).open(self.folder.join("journals"))?;
            list.write_all(format!("{}\n", serde_json::to_string(folder)?).as_bytes())?;
        }
        Ok(())
    }

    /// Oldest first. One may come more than once.
    pub fn journals(&self) -> Vec<PathBuf> {
        let list = fs::read_to_string(self.folder.join("journals")).unwrap_or_default();
        list.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// `cwd` as the copy has it, or else its root.
    pub fn cwd(&self, cwd: &Path) -> PathBuf {
        Some(self.inside(cwd)).filter(|it| it.starts_with(self.root()) && it.is_dir()).unwrap_or(self.root())
    }
}

/// The name of the user's copy in which the conversation with this id has worked.
pub fn of_conversation(dirs: &Dirs, id: &str) -> Option<String> {
    let is_its = |journal: &PathBuf| journal.parent().is_some_and(|folder| folder.ends_with(id));
    let mut copies = stored(dirs).0.into_iter().filter(|copy| matches!(copy.purpose, Purpose::User));
    copies.find(|copy| copy.journals().iter().any(is_its)).map(|copy| copy.name)
}

fn git_data_elsewhere(project: &Path) -> Option<PathBuf> {
    let (own, common) = (git_folder(project)?, common_git_folder(project)?);
    (common.join("objects").is_dir() && own.starts_with(&common) && !common.starts_with(project))
        .then_some(common)
}
