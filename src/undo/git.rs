//! Borrows file contents from git, so that a large repository need not be copied.
//!
//! Git runs against an empty repository of ours that is pointed at the project's objects. It never
//! reads the project's config, so it can neither run a program named there nor write to `.git`.

use std::collections::HashMap;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ignore::gitignore::Gitignore;

use super::ignores::{patterns, rule_text};
use super::store::{Blob, Store};
use crate::workspace::watch::{Kind, Nanos, SECOND, Stamp, create_private_folder};

pub type ObjectId = [u8; 20];

pub struct Repository {
    root: PathBuf,
    index: PathBuf,
    /// Holds the objects; for a worktree it is the main `.git`.
    common: PathBuf,
    stand_in: PathBuf,
}

/// A file as git last saw it.
pub struct Indexed {
    pub id: ObjectId,
    changed: Nanos,
    modified: Nanos,
    size: u32,
}

impl Repository {
    pub fn at(root: &Path, undo_folder: &Path) -> Option<Self> {
        let mut own = root.join(".git");
        if let Some(pointer) = rule_text(&own) {
            own = root.join(pointer.strip_prefix("gitdir:")?.trim());
        }
        let common =
            rule_text(&own.join("commondir")).map_or_else(|| own.clone(), |path| own.join(path.trim()));
        let (index, stand_in) = (own.join("index"), undo_folder.join("empty.git"));
        common.join("objects").is_dir().then(|| Self { root: root.to_owned(), index, common, stand_in })
    }

    /// The regular files of the index. One written in the index's own clock tick may have changed unseen.
    pub fn index(&self) -> HashMap<PathBuf, Indexed> {
        let read = || {
            let stamp = Stamp::at(&self.index).ok().filter(|stamp| stamp.kind == Kind::File)?;
            let mut files = parse_index(&fs::read(&self.index).ok()?)?;
            files.retain(|_, file| file.changed < stamp.modified);
            Some(files)
        };
        read().unwrap_or_default()
    }

    /// For each file, the object that holds its exact bytes, if any.
    ///
    /// The index proves that a file is as git last saw it. Line-end conversion, `ident` and LFS all
    /// change its length; what can keep the length is ruled out by its attribute.
    pub fn lend(&self, files: &[(&Path, &Stamp)]) -> Vec<Option<ObjectId>> {
        let index = self.index();
        let filtered = self.filtered(&index);
        let candidate = |(path, stamp): &(&Path, &Stamp)| {
            let file = index.get(*path)?;
            let seen = (file.changed, file.modified, u64::from(file.size));
            let is_filtered = |(folder, rules): &(PathBuf, Gitignore)| {
                path.strip_prefix(folder).is_ok_and(|rest| rules.matched(rest, false).is_ignore())
            };
            (seen == (stamp.changed, stamp.modified, stamp.size) && !filtered.iter().any(is_filtered))
                .then_some(file.id)
        };
        let candidates: Vec<_> = files.iter().map(candidate).collect();
        let ids: Vec<_> = candidates.iter().flatten().copied().collect();
        let mut sizes = HashMap::new();
        let _ = self.cat("--batch-check", &ids, |id, size, _| {
            sizes.insert(id, size);
            Ok(())
        });
        let exact = |(id, file): (Option<ObjectId>, &(&Path, &Stamp))| {
            id.filter(|id| sizes.get(id) == Some(&file.1.size))
        };
        candidates.into_iter().zip(files).map(exact).collect()
    }

    /// The patterns of each attributes file that name a filter or an encoding, with their folder.
    fn filtered(&self, index: &HashMap<PathBuf, Indexed>) -> Vec<(PathBuf, Gitignore)> {
        let nested = index.keys().filter(|path| path.ends_with(".gitattributes"));
        let nested = nested.map(|path| (path.parent().unwrap_or(path).to_owned(), self.root.join(path)));
        let user = std::env::home_dir().unwrap_or_default().join(".config/git/attributes");
        let outer = [self.root.join(".gitattributes"), self.common.join("info/attributes"), user];
        let rules = |(folder, file): (PathBuf, PathBuf)| {
            let rules = patterns(rule_text(&file)?.lines().filter_map(filtered_pattern));
            (!rules.is_empty()).then_some((folder, rules))
        };
        nested.chain(outer.map(|file| (PathBuf::new(), file))).filter_map(rules).collect()
    }

    /// Copies objects into the store. Those that git no longer has are left out.
    pub fn fetch(&self, ids: &[ObjectId], store: &Store) -> HashMap<ObjectId, Blob> {
        let mut blobs = HashMap::new();
        let _ = self.cat("--batch", ids, |id, size, output| {
            let mut bytes = vec![0; size as usize + 1];
            output.read_exact(&mut bytes)?;
            blobs.insert(id, store.put(&bytes[..size as usize], None)?);
            Ok(())
        });
        blobs
    }

    fn cat(
        &self,
        mode: &str,
        ids: &[ObjectId],
        mut found: impl FnMut(ObjectId, u64, &mut dyn Read) -> io::Result<()>,
    ) -> io::Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let head = self.stand_in.join("HEAD");
        if !head.metadata().is_ok_and(|file| file.len() > 0) {
            create_private_folder(&self.stand_in.join("refs"))?;
            fs::write(head, "ref: refs/heads/main\n")?;
        }
        let mut git = Command::new("git")
            .args(["--git-dir=.", "cat-file", mode, "--buffer"])
            .current_dir(&self.stand_in)
            .env_clear()
            .envs(["PATH", "SYSTEMROOT"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_OBJECT_DIRECTORY", self.common.join("objects"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (mut input, output) = git.stdin.take().zip(git.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let result = std::thread::scope(|scope| {
            scope.spawn(move || input.write_all(&request(ids)));
            let mut output = BufReader::new(output);
            let mut line = String::new();
            for id in ids {
                line.clear();
                output.read_line(&mut line)?;
                if let Some(size) = line.split_once(" blob ").and_then(|(_, size)| size.trim().parse().ok()) {
                    found(*id, size, &mut output)?;
                }
            }
            Ok(())
        });
        git.wait()?;
        result
    }
}

fn request(ids: &[ObjectId]) -> Vec<u8> {
    let digits = |byte: &u8| [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
    ids.iter().flat_map(|id| id.iter().flat_map(digits).chain([b'\n'])).collect()
}

fn filtered_pattern(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace();
    let pattern = words.next()?;
    let converts =
        words.any(|word| word.starts_with("filter=") || word.starts_with("working-tree-encoding="));
    // A macro or a quoted pattern could mean any file.
    converts.then_some(if pattern.starts_with("[attr]") || pattern.starts_with('"') { "*" } else { pattern })
}

/// Reads versions 2 to 4 of the index, with SHA-1 ids.
fn parse_index(bytes: &[u8]) -> Option<HashMap<PathBuf, Indexed>> {
    let word = |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
    let time = |at: usize| Some(Nanos::from(word(at)?) * SECOND + Nanos::from(word(at + 4)?));
    let version = word(4).filter(|version| bytes.starts_with(b"DIRC") && (2..=4).contains(version))?;
    let mut files = HashMap::new();
    let mut name = Vec::new();
    let mut start = 12;
    for _ in 0..word(8)? {
        let flags = word(start + 58)? & 0xFFFF;
        let mut at = start + if flags & 0x4000 == 0 { 62 } else { 64 };
        let mut dropped = name.len();
        if version == 4 {
            dropped = usize::from(*bytes.get(at)? & 127);
            while *bytes.get(at)? >= 128 {
                at += 1;
                dropped = dropped.checked_add(1)?.checked_mul(128)? | usize::from(*bytes.get(at)? & 127);
            }
            at += 1;
        }
        let end = at + memchr::memchr(0, bytes.get(at..)?)?;
        name.truncate(name.len().checked_sub(dropped)?);
        name.extend_from_slice(&bytes[at..end]);
        // No flag but the name's length: not assumed unchanged, sparse, merely announced or in conflict.
        let plain = flags & 0xF000 == 0 && word(start + 24)? >> 12 == 0o10;
        if let (true, Ok(path)) = (plain, str::from_utf8(&name)) {
            let id = *bytes.get(start + 40..)?.first_chunk()?;
            let file =
                Indexed { id, changed: time(start)?, modified: time(start + 8)?, size: word(start + 36)? };
            files.insert(path.into(), file);
        }
        start = if version == 4 { end + 1 } else { start + (end - start + 8) / 8 * 8 };
    }
    Some(files)
}
