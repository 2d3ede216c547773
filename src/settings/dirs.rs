//! Finds where things live.

use std::io;
use std::path::{Path, PathBuf};

use super::project::main_checkout;
use super::{Dirs, real, repository_of, typed_path};
use crate::protocol::error::{Context, Result, ensure};
use crate::protocol::text;

impl Dirs {
    pub fn find(cwd: Option<&Path>) -> Result<Dirs> {
        let cwd = cwd.unwrap_or(Path::new("."));
        let cwd = real(cwd).with_context(|| text!("cannot work in {}", "无法在 {} 中工作", cwd.display()))?;
        ensure!(
            cwd.is_dir(),
            "cannot work in {}: it is not a folder",
            "无法在 {} 中工作：它不是目录",
            cwd.display()
        );
        let home = std::env::home_dir()
            .filter(|home| home.is_absolute())
            .context(text!("cannot find your home folder; set HOME", "找不到主目录；请设置 HOME"))?;
        let home = real(&home).unwrap_or(home);
        let folder = |variable: &str, name: &str| {
            let path = match std::env::var_os(variable).filter(|value| !value.is_empty()) {
                Some(value) => typed_path(&home, &cwd, value),
                None => home.join(name),
            };
            real(&path).unwrap_or(path)
        };
        let config = folder("DEEPCODE_HOME", ".deepcode");
        let deepagents = folder("DEEPAGENTS_HOME", ".deepagents");
        let project = repository_of(&cwd, &home).unwrap_or(&cwd).to_owned();
        Ok(Dirs { store: config.join("store"), config, deepagents, project, home, cwd })
    }

    /// Sockets and secrets that give control of a conversation. No tool or sandboxed command may reach it.
    pub fn private(&self) -> PathBuf {
        self.store.join("run")
    }

    /// Creates the store, which only its owner may enter. A sandbox can hide only what exists, so that includes
    /// the private folder.
    pub fn create_store(&self) -> io::Result<()> {
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(self.private())
    }

    pub fn settings_file(&self) -> PathBuf {
        self.config.join("settings.json")
    }

    /// Whether a setting's source is the user's own file, which every other source overrides.
    pub fn is_settings_file(&self, source: &str) -> bool {
        source.starts_with(&self.settings_file().display().to_string())
    }

    /// Where `name` may be in this project: the root, then the working directory.
    /// In the home folder such a path is the user's own file, and is left out.
    pub fn project_files(&self, name: &str) -> Vec<PathBuf> {
        let mut files = vec![self.project.join(name), self.cwd.join(name)];
        files.dedup();
        files.retain(|file| {
            let folder = file.parent().and_then(|folder| real(folder).ok());
            folder.is_some_and(|folder| folder != self.config && folder != self.deepagents)
        });
        files
    }

    /// How the user's file names this project.
    pub fn project_key(&self) -> String {
        self.project.to_string_lossy().into_owned()
    }

    /// The same for its repository, whose worktrees share trust and rules.
    pub(super) fn repository_key(&self) -> String {
        let project = self.original();
        main_checkout(&project).unwrap_or(project).to_string_lossy().into_owned()
    }

    /// The project, or that of which it is a private copy at another path.
    fn original(&self) -> PathBuf {
        let folder =
            self.project.ancestors().nth(2).filter(|it| it.parent() == Some(&self.store.join("copies")));
        let record = folder
            .and_then(|folder| super::read_json::<serde_json::Value>(&folder.join("copy.json")).ok()?);
        record
            .and_then(|it| it["project"].as_str().map(PathBuf::from))
            .unwrap_or_else(|| self.project.clone())
    }

    /// The repository's key, and a worktree's own.
    pub(super) fn project_keys(&self) -> Vec<String> {
        let mut keys =
            vec![self.repository_key(), self.original().to_string_lossy().into_owned(), self.project_key()];
        keys.dedup();
        keys
    }

    /// A folder that the user names for the workspace, with its links resolved.
    pub fn existing_folder(&self, typed: &Path) -> Result<PathBuf> {
        let cannot = || text!("cannot add {} to the workspace", "无法把 {} 加入工作区", typed.display());
        let folder = real(&typed_path(&self.home, &self.cwd, typed)).with_context(cannot)?;
        ensure!(folder.is_dir(), "{}: it is not a folder", "{}：它不是目录", cannot());
        Ok(folder)
    }
}
