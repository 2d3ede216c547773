//! Asks git which files it holds the exact bytes of, so that a large repository need not be copied.

mod changes;
mod objects;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use self::changes::changes_since;
pub use self::objects::{ObjectId, Packs};
use self::objects::{Objects, parse_id};
use crate::workspace::watch::{Nanos, SECOND, Stamp};

pub struct Repository {
    root: PathBuf,
    index: PathBuf,
    pub objects: Objects,
}

/// A file as git last saw it.
pub struct Indexed {
    pub id: ObjectId,
    /// The times of its last change and write, and its size.
    seen: (Nanos, Nanos, u64),
}

impl Repository {
    pub fn at(root: &Path, undo_folder: &Path) -> Option<Self> {
        let ask = ["rev-parse", "--git-path", "index", "--git-path", "objects"];
        let answer = String::from_utf8(git(root, &ask)?).ok()?;
        let (index, objects) = answer.trim_end().split_once('\n')?;
        let objects = Objects::at(root.join(objects), undo_folder).ok()?;
        Some(Self { root: root.to_owned(), index: root.join(index), objects })
    }

    /// The files of the index that no filter or encoding applies to, by name.
    pub fn unfiltered_files(&self) -> HashMap<Vec<u8>, Indexed> {
        let ask = ["ls-files", "-z", "--stage", "--debug", "--", ":(attr:!filter !working-tree-encoding)"];
        let listing = git(&self.root, &ask).unwrap_or_default();
        // A name ends in NUL, and is followed by five lines of its `stat`.
        let mut rest = &listing[..];
        let files = std::iter::from_fn(|| {
            let (head, after) = rest.split_at(memchr::memchr(0, rest)?);
            let (stat, after) = after.split_at(memchr::memchr_iter(b'\n', after).nth(4)? + 1);
            rest = after;
            Some(parse(head, str::from_utf8(stat).ok()?))
        });
        files.flatten().collect()
    }

    /// For each file, the object that holds its exact bytes, if any.
    ///
    /// The index proves that a file is as git last saw it. Line-end conversion, `ident` and LFS all
    /// change its length; what can keep the length is ruled out by its attribute. Objects that would
    /// be lost with `.git` are passed over, as long as their files fit in `room` bytes.
    pub fn blob_ids(&self, files: &[(&Path, &Stamp)], mut room: u64) -> Vec<Option<ObjectId>> {
        let written = Stamp::at(&self.index).map_or(0, |index| index.modified);
        let index = self.unfiltered_files();
        let unchanged = |(path, stamp): &(&Path, &Stamp)| {
            let file = index.get(path.as_os_str().as_encoded_bytes())?;
            // One written in the index's own clock tick may have changed unseen.
            (stamp.changed < written && file.seen == (stamp.changed, stamp.modified, stamp.size))
                .then_some(file.id)
        };
        let mut ids: Vec<_> = files.iter().map(unchanged).collect();
        let unheld = self.objects.unheld();
        for (id, (_, stamp)) in ids.iter_mut().zip(files) {
            if id.take_if(|id| unheld.contains(id) && stamp.size <= room).is_some() {
                room -= stamp.size;
            }
        }
        let sizes = self.objects.sizes(ids.iter().flatten().copied().collect());
        for (id, (_, stamp)) in ids.iter_mut().zip(files) {
            id.take_if(|id| sizes.get(id) != Some(&stamp.size));
        }
        ids
    }
}

/// The names in a repository's index, in its order, which is that of their bytes.
pub struct Tracked(Vec<Vec<u8>>);

impl Tracked {
    pub fn read(repository: &Path) -> Self {
        let names = git(repository, &["ls-files", "-z"]).unwrap_or_default();
        Self(names.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(Vec::from).collect())
    }

    /// Whether this relative path is tracked, or is a folder above one that is.
    pub fn holds(&self, path: &Path) -> bool {
        let parts: Vec<_> = path.iter().map(|part| part.as_encoded_bytes()).collect();
        let name = parts.join(&b'/');
        let folder = [&name[..], b"/"].concat();
        let next = self.0.get(self.0.partition_point(|known| *known < folder));
        self.0.binary_search(&name).is_ok() || next.is_some_and(|known| known.starts_with(&folder))
    }
}

/// The changed and untracked paths. `None` if the repository itself defines a filter, which git would run.
pub fn uncommitted(root: &Path) -> Option<Vec<String>> {
    let keys = String::from_utf8(git(root, &["config", "--list", "--show-scope", "--name-only"])?).ok()?;
    let is_own_filter =
        |line: &str| line.starts_with("local\tfilter.") || line.starts_with("worktree\tfilter.");
    if keys.lines().any(is_own_filter) {
        return None;
    }
    let ask = "--no-optional-locks --work-tree=. status --porcelain -z --no-renames --ignore-submodules=all";
    let listing = git(root, &Vec::from_iter(ask.split(' ')))?;
    let paths = listing.split(|byte| *byte == 0).filter_map(|entry| entry.get(3..));
    Some(paths.map(|path| String::from_utf8_lossy(path).into_owned()).collect())
}

/// `None` unless it is a regular file that is not assumed unchanged, sparse, merely announced or in conflict.
fn parse(head: &[u8], stat: &str) -> Option<(Vec<u8>, Indexed)> {
    let (head, name) = head.split_at(memchr::memchr(b'\t', head)? + 1);
    let id = str::from_utf8(head).ok()?.strip_prefix("100")?.strip_suffix(" 0\t")?.split_once(' ')?.1;
    let field = |label: &str| stat.split_once(label)?.1.split_whitespace().next();
    let time = |label| {
        let (seconds, nanos) = field(label)?.split_once(':')?;
        Some(Nanos::from(seconds.parse::<u32>().ok()?) * SECOND + Nanos::from(nanos.parse::<u32>().ok()?))
    };
    let seen = (time("ctime:")?, time("mtime:")?, field("size:")?.parse().ok()?);
    (field("flags:")? == "0").then_some((name.to_owned(), Indexed { id: parse_id(id)?, seen }))
}

/// Only for commands that run none of the repository's filters.
fn git(root: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    root.join(".git").exists().then_some(())?;
    let ran = command(root).args(arguments).output().ok()?;
    ran.status.success().then_some(ran.stdout)
}

fn command(root: &Path) -> Command {
    let mut git = Command::new(crate::settings::git_program());
    git.args(["--git-dir=.git", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never"]);
    git.env("GIT_NO_LAZY_FETCH", "1").env_remove("GIT_INDEX_FILE").env_remove("GIT_WORK_TREE");
    git.current_dir(root).stdin(Stdio::null());
    git
}
