//! The installed plugins: an index, a copy of each, and a folder for each one's data.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::manifest::{Parts, check_name};
use super::{Candidate, Plugin, Source};
use crate::protocol::error::{Context, Result, ensure};
use crate::protocol::text;
use crate::settings::{Dirs, is_absent, persist, read_text};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Index<T> {
    version: u32,
    plugins: T,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    /// What was given to `plugin add`: the plugin itself, or its marketplace.
    pub source: Source,
    /// How many it came with, by which an update that only deletes is seen.
    pub files: usize,
    #[serde(flatten)]
    pub parts: Parts,
}

pub(super) fn folder(dirs: &Dirs) -> PathBuf {
    dirs.config.join("plugins")
}

fn index(dirs: &Dirs) -> PathBuf {
    folder(dirs).join("installed.json")
}

impl Record {
    pub fn root(&self, dirs: &Dirs) -> PathBuf {
        folder(dirs).join("files").join(&self.name)
    }

    fn data(&self, dirs: &Dirs) -> PathBuf {
        folder(dirs).join("data").join(&self.name)
    }

    pub(super) fn into_plugin(self, dirs: &Dirs) -> Plugin {
        let (root, data) = (self.root(dirs), self.data(dirs));
        let Parts { commands, agents, skills, hooks, servers, options, .. } = self.parts;
        let [commands, agents, skills] = [commands, agents, skills]
            .map(|paths| paths.iter().map(|path| root.join(path).components().collect()).collect());
        Plugin { name: self.name, root, data, commands, agents, skills, hooks, servers, options }
    }
}

pub fn records(dirs: &Dirs) -> Result<Vec<Record>> {
    let file = index(dirs);
    let text = match read_text(&file) {
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        text => text.with_context(|| text!("cannot read {}", "无法读取 {}", file.display()))?,
    };
    let damaged = || {
        text!(
            "{} is damaged; delete it and add your plugins again",
            "{} 已损坏；请删除它并重新添加插件",
            file.display()
        )
    };
    let index: Index<&serde_json::value::RawValue> = serde_json::from_str(&text).with_context(damaged)?;
    ensure!(
        index.version <= VERSION,
        "{} is from a newer deepcode; run `deepcode update`",
        "{} 来自更新版本的 deepcode；请运行 `deepcode update`",
        file.display()
    );
    let records: Vec<Record> = serde_json::from_str(index.plugins.get()).with_context(damaged)?;
    records.iter().try_for_each(|record| check_name(&record.name)).with_context(damaged)?;
    Ok(records)
}

/// Replaces a plugin of the same name. The folder keeps its path, which running conversations know.
pub fn install(dirs: &Dirs, candidate: &Candidate) -> Result<()> {
    let Candidate { record, files } = candidate;
    let root = record.root(dirs);
    change(dirs, |records| {
        fs::create_dir_all(folder(dirs).join("files"))?;
        fs::create_dir_all(record.data(dirs))?;
        let old = files.path().join("old");
        if root.exists() {
            fs::rename(&root, &old)?;
        }
        fs::rename(candidate.root(), &root).inspect_err(|_| drop(fs::rename(&old, &root)))?;
        records.retain(|other| other.name != record.name);
        records.push(record.clone());
        records.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(())
    })
    .with_context(|| text!("cannot install {}", "无法安装 {}", record.name))
}

/// Gives its data folder if that holds anything, since that is kept.
pub fn remove(dirs: &Dirs, record: &Record) -> Result<Option<PathBuf>> {
    change(dirs, |records| {
        records.retain(|other| other.name != record.name);
        Ok(())
    })?;
    let (root, data) = (record.root(dirs), record.data(dirs));
    if root.exists() {
        fs::remove_dir_all(&root)
            .with_context(|| text!("cannot delete {}", "无法删除 {}", root.display()))?;
    }
    Ok((fs::remove_dir(&data).is_err() && data.exists()).then_some(data))
}

fn change(dirs: &Dirs, edit: impl FnOnce(&mut Vec<Record>) -> Result<()>) -> Result<()> {
    let lock = File::create(folder(dirs).join("lock"))?;
    lock.lock()?;
    let mut plugins = records(dirs)?;
    edit(&mut plugins)?;
    let mut fresh = tempfile::NamedTempFile::new_in(folder(dirs))?;
    fresh.write_all(&serde_json::to_vec(&Index { version: VERSION, plugins })?)?;
    fresh.as_file().sync_all()?;
    persist(fresh.into_temp_path(), &index(dirs))?;
    Ok(())
}

/// On the store's file system, so that installing is a rename.
pub(super) fn scratch(dirs: &Dirs) -> Result<tempfile::TempDir> {
    let make = |folder: &Path| {
        dirs.create_store()?;
        fs::create_dir_all(folder)?;
        tempfile::tempdir_in(folder)
    };
    make(&folder(dirs)).with_context(|| text!("cannot write in {}", "无法写入 {}", folder(dirs).display()))
}
