//! A task's folder: `prompt.md`, the files at the `start`, a reference `solution` and the `hidden` tests.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use deepcode_benchmark::Stage;

use crate::process::{Log, Process, tail};

const GRADING_LIMIT: Duration = Duration::from_secs(120);

pub struct Task {
    pub name: String,
    pub prompt: String,
    folder: PathBuf,
}

impl Task {
    /// All of the suite, unless some are named.
    pub fn load(suite: &Path, only: &[String]) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for folder in entries(&std::path::absolute(suite)?)?.into_iter().filter(|entry| entry.is_dir()) {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let prompt = fs::read_to_string(folder.join("prompt.md"))
                .with_context(|| format!("cannot read {name}/prompt.md"))?;
            tasks.push(Task { name, prompt, folder });
        }
        let names: Vec<_> = tasks.iter().map(|task| task.name.as_str()).collect();
        if let Some(unknown) = only.iter().find(|name| !names.contains(&name.as_str())) {
            bail!("no task is called {unknown}; choose from {}", names.join(", "));
        }
        tasks.retain(|task| only.is_empty() || only.contains(&task.name));
        ensure!(!tasks.is_empty(), "{} holds no task", suite.display());
        Ok(tasks)
    }

    /// A new repository that holds only the starting files, beside an empty home folder.
    pub fn fresh_copy(&self) -> Result<Stage> {
        let stage = Stage::new("");
        // With the home folder moved, rustup would not find its compilers.
        let rustup =
            std::env::var_os("RUSTUP_HOME").or_else(|| Some(std::env::home_dir()?.join(".rustup").into()));
        stage.env("RUSTUP_HOME", rustup.unwrap_or_default());
        self.lay("start", &stage, &stage.work())?;
        stage.git_commit();
        Ok(stage)
    }

    /// The files that the reference solution adds or replaces.
    pub fn solution(&self) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        files(&self.folder.join("solution"), Path::new(""))
    }

    /// Runs the hidden tests, which reach the stage only now. Gives why they failed, if they did.
    pub fn grade(&self, stage: &Stage) -> Result<Option<String>> {
        let (hidden, log) = (tempfile::tempdir_in(stage.home())?, Log::new()?);
        self.lay("hidden", stage, hidden.path())?;
        let mut command = stage.program("sh");
        command
            .arg("-e")
            .arg(hidden.path().join("check.sh"))
            .env("HIDDEN", hidden.path())
            .env("PYTHONPATH", ".")
            .env("PYTHONDONTWRITEBYTECODE", "1");
        Ok(match Process::spawn(command.stdout(log.writer()?).stderr(log.writer()?))?.wait(GRADING_LIMIT) {
            Some(0) => None,
            // No fault of the agent's, so it must not count against it.
            Some(127) => bail!("its tests need a program that is missing: {}", tail(&log.text())),
            Some(_) => Some(tail(&log.text())),
            None => Some("the tests did not end".into()),
        })
    }

    pub fn verify(&self) -> Result<()> {
        let stage = self.fresh_copy()?;
        ensure!(self.grade(&stage)?.is_some(), "ITS TESTS PASS WITH NO CHANGE");
        self.lay("solution", &stage, &stage.work())?;
        self.grade(&stage)?.map_or(Ok(()), |failure| bail!("ITS SOLUTION FAILS: {failure}"))
    }

    fn lay(&self, part: &str, stage: &Stage, place: &Path) -> Result<()> {
        for (name, bytes) in files(&self.folder.join(part), place)? {
            stage.put(name, bytes);
        }
        Ok(())
    }
}

/// In order of their names, so capitals come first.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = listed.with_context(|| format!("cannot read {}", folder.display()))?;
    paths.sort();
    Ok(paths)
}

/// Every file below `folder`, with the path that it would have below `place`.
fn files(folder: &Path, place: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut found = Vec::new();
    for path in entries(folder)? {
        let name = place.join(path.file_name().unwrap_or_default());
        if path.is_dir() {
            found.extend(files(&path, &name)?);
        } else {
            found.push((name, fs::read(&path)?));
        }
    }
    Ok(found)
}
