//! The project as it was, to lie under an overlay that lives long. Over the project itself, the user's next
//! checkout or build would show through.

use std::fs;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::plain::{copy_all, keep_time, walk};
use super::{PrivateCopy, held};
use crate::protocol::error::Result;
use crate::protocol::{Text, text};
use crate::settings::is_generated_name;
use crate::workspace::watch::{self, Kind, Nanos, Stamp};

const WHOLE: &str = "snapshot";
const UNFINISHED: &str = "snapshot.new";
/// A tool's larger files are shared through hard links. Tools replace those, but rewrite their small ones.
const SHARED_BYTES: u64 = 64 << 10;
/// More files than this take long enough to say so.
const MANY: usize = 20_000;

/// What lies under the layer with this index, if that is not the user's folder.
pub fn under(copy: &PrivateCopy, layer: usize) -> Option<PathBuf> {
    Some(copy.folder.join(WHOLE).join(layer.to_string())).filter(|folder| folder.exists())
}

/// Returns a time after which every change to a user's file is the user's: a new link counts as one.
pub fn take(copy: &PrivateCopy, say: &dyn Fn(Text), cancel: &CancellationToken) -> Result<Nanos> {
    let unfinished = copy.folder.join(UNFINISHED);
    held::remove_tree(&unfinished)?;
    fs::create_dir(&unfinished)?;
    let mut entries = Vec::new();
    for (index, layer) in copy.layers().iter().enumerate() {
        let top = unfinished.join(index.to_string());
        for (path, stamp) in
            [(layer.real.clone(), Stamp::at(&layer.real)?)].into_iter().chain(walk(&layer.real, &[])?)
        {
            let inside = path.strip_prefix(&layer.real)?;
            let is_object = copy.is_git_data(&path) && inside.iter().any(|name| name == "objects");
            let is_made = stamp.size >= SHARED_BYTES && inside.parent().is_some_and(is_among_output);
            entries.push((path.clone(), stamp, top.join(inside), is_object || is_made));
        }
    }
    let count = entries.len();
    if count > MANY {
        say(text!("Copying {count} files…", "正在复制 {count} 个文件……"));
    }
    let (folders, mut files): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|it| it.1.kind == Kind::Folder);
    folders.iter().try_for_each(|(_, _, own, _)| fs::create_dir(own))?;
    files.retain(|(path, _, own, is_shared)| !is_shared || fs::hard_link(path, own).is_err());
    fs::write(unfinished.join("linked"), "")?;
    let linked = Stamp::at(&unfinished.join("linked"))?.changed;
    copy_all(
        &files,
        |(path, ..)| path,
        cancel,
        |(path, stamp, own, _)| {
            match stamp.kind {
                Kind::Link => watch::create_link(&fs::read_link(path)?, own),
                _ => fs::copy(path, own).and_then(|_| keep_time(own, stamp)),
            }
            .map(|()| watch::set_owner(own, watch::owner(path)))
        },
    )?;
    for (path, stamp, own, _) in folders.iter().rev() {
        watch::set_owner(own, watch::owner(path));
        watch::set_mode(own, stamp.mode)?;
    }
    fs::rename(unfinished, copy.folder.join(WHOLE))?;
    Ok(linked)
}

fn is_among_output(folder: &Path) -> bool {
    folder.iter().any(is_generated_name)
}
