//! A copy in a folder of its own. Its files are clones where the file system has them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use tokio_util::sync::CancellationToken;

use super::{Change, Layer, PrivateCopy, python};
use crate::protocol::error::{Context, Result, ensure};
use crate::protocol::{Text, text};
use crate::settings::git_folder;
use crate::workspace::parallel::map_in_parallel;
use crate::workspace::watch::{self, Kind, Stamp};

/// How each path was when the copy had been made.
const STAMPS: &str = "stamps";

pub fn fill(copy: &PrivateCopy, store: &Path, say: &dyn Fn(Text), cancel: &CancellationToken) -> Result<()> {
    let mut entries = Vec::new();
    for Layer { real, own } in copy.layers() {
        fs::create_dir_all(own)?;
        entries.extend(walk(&real, &[store, &copy.project])?);
    }
    let (folders, files): (Vec<_>, Vec<_>) = entries.into_iter().partition(|(_, it)| it.kind == Kind::Folder);
    let sample = files.iter().find(|(_, it)| it.kind == Kind::File && it.size > 0);
    if sample.is_some_and(|(path, _)| !can_clone(path, &copy.folder)) {
        let megabytes = files.iter().map(|(_, it)| it.size).sum::<u64>() as f64 / 1e6;
        let count = files.len();
        say(text!(
            "No overlay or clone can be had here, so each private copy is a plain one: {count} files, {megabytes:.1} MB.",
            "这里无法使用叠加或克隆，因此每个私有副本都是普通复制：{count} 个文件，{megabytes:.1} MB。"
        ));
    }
    folders.iter().try_for_each(|(path, _)| fs::create_dir(copy.inside(path)))?;
    copy_all(&files, |(path, _)| path, cancel, |(path, stamp)| copy_one(copy, path, stamp))?;
    folders.iter().rev().try_for_each(|(path, stamp)| watch::set_mode(&copy.inside(path), stamp.mode))?;
    point_at_own_repository(copy)?;
    let stamps: Vec<(OsString, Stamp)> =
        own_stamps(copy)?.into_iter().map(|(path, it)| (path.into(), it)).collect();
    Ok(fs::write(copy.folder.join(STAMPS), postcard::to_stdvec(&stamps)?)?)
}

pub fn copy_all<T: Sync>(
    files: &[T],
    path: fn(&T) -> &PathBuf,
    cancel: &CancellationToken,
    copy: impl Fn(&T) -> io::Result<()> + Sync,
) -> Result<()> {
    let copied = map_in_parallel(files, |file| {
        (!cancel.is_cancelled()).then(|| match copy(file) {
            // What has gone meanwhile, or is closed to us, would be so in the project too.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(()),
            copied => copied.with_context(|| Text::of(path(file).display())),
        })
    });
    copied.into_iter().flatten().collect::<Result<()>>()?;
    ensure!(!cancel.is_cancelled(), "interrupted", "已中断");
    Ok(())
}

/// Parents first.
pub fn walk(top: &Path, left_out: &[&Path]) -> io::Result<Vec<(PathBuf, Stamp)>> {
    let (mut found, mut folders) = (Vec::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        let listing = match watch::list(&folder, None) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => continue,
            listing => listing?,
        };
        for (path, stamp) in listing.into_iter().map(|(name, stamp)| (folder.join(name), stamp)) {
            if stamp.kind != Kind::Special && !left_out.contains(&&*path) {
                folders.extend((stamp.kind == Kind::Folder).then(|| path.clone()));
                found.push((path, stamp));
            }
        }
    }
    Ok(found)
}

fn copy_one(copy: &PrivateCopy, path: &Path, stamp: &Stamp) -> io::Result<()> {
    let own = copy.inside(path);
    if stamp.kind == Kind::Link {
        // A link into the project would let writes out.
        return watch::create_link(&copy.inside(&fs::read_link(path)?), &own);
    }
    // This clones where it can.
    fs::copy(path, &own)?;
    python::repoint(&own, stamp, &copy.project, &copy.root())?;
    keep_time(&own, stamp)
}

/// Build tools go by the time.
pub fn keep_time(own: &Path, stamp: &Stamp) -> io::Result<()> {
    let file = File::options().write(true).open(own).or_else(|_| File::open(own))?;
    file.set_modified(UNIX_EPOCH + Duration::from_nanos(stamp.modified.unsigned_abs()))
}

#[cfg(target_os = "linux")]
fn can_clone(file: &Path, folder: &Path) -> bool {
    let clone =
        || io::Result::Ok(rustix::fs::ioctl_ficlone(tempfile::tempfile_in(folder)?, File::open(file)?)?);
    clone().is_ok()
}

/// Within one volume of APFS.
#[cfg(target_os = "macos")]
fn can_clone(file: &Path, folder: &Path) -> bool {
    let device = |path: &Path| path.metadata().ok().map(|it| std::os::unix::fs::MetadataExt::dev(&it));
    device(file) == device(folder)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn can_clone(_: &Path, _: &Path) -> bool {
    false
}

/// Otherwise git would change the user's branch and index from inside the copy.
fn point_at_own_repository(copy: &PrivateCopy) -> io::Result<()> {
    let link = copy.root().join(".git");
    let Some(git) = git_folder(&copy.project).filter(|_| copy.git.is_some() && link.is_file()) else {
        return Ok(());
    };
    let git = copy.inside(&git);
    fs::write(&link, format!("gitdir: {}\n", git.display()))?;
    if git.join("gitdir").exists() {
        return fs::write(git.join("gitdir"), format!("{}\n", link.display()));
    }
    // A submodule's configuration names its working tree.
    let config = fs::read_to_string(git.join("config"))?;
    let lines = config.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("worktree ="));
    fs::write(git.join("config"), lines.collect::<String>())
}

fn own_stamps(copy: &PrivateCopy) -> io::Result<BTreeMap<PathBuf, Stamp>> {
    let layers: io::Result<Vec<_>> = copy.layers().iter().map(|layer| walk(&layer.own, &[])).collect();
    Ok(layers?.into_iter().flatten().map(|(path, stamp)| (copy.outside(&path), stamp)).collect())
}

pub fn changes(copy: &PrivateCopy) -> Result<Vec<Change>> {
    let before: Vec<(OsString, Stamp)> = postcard::from_bytes(&fs::read(copy.folder.join(STAMPS))?)?;
    let (mut now, mut found) = (own_stamps(copy)?, Vec::new());
    for (real, before) in before.into_iter().map(|(path, stamp)| (PathBuf::from(path), stamp)) {
        match now.get(&real) {
            Some(stamp) if *stamp == before => drop(now.remove(&real)),
            Some(_) => {}
            None => found.push(Change { real, own: None }),
        }
    }
    found.extend(now.into_keys().map(|real| Change { own: Some(copy.inside(&real)), real }));
    found.sort_by(|a, b| a.real.cmp(&b.real));
    Ok(found)
}
