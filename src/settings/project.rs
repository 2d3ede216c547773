//! Decides which git repository, if any, a folder belongs to.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::real;
use super::text::{is_placeholder, read_text};

/// The nearest repository above a folder counts unless it ignores the folder, or holds the home folder
/// as one for dotfiles does.
pub fn repository_of<'a>(folder: &'a Path, home: &Path) -> Option<&'a Path> {
    let is_root = |folder: &&Path| folder.join(".git").exists() && !is_placeholder(&folder.join(".git"));
    let root = folder.ancestors().find(is_root)?;
    (root == folder || !(home.starts_with(root) || ignores(root, folder))).then_some(root)
}

/// Where a checkout's `HEAD` and index are. In a linked worktree or a submodule, `.git` is a file that names
/// that folder.
pub fn git_folder(checkout: &Path) -> Option<PathBuf> {
    let link = checkout.join(".git");
    match link.is_file() {
        true => real(&checkout.join(read_text(&link).ok()?.strip_prefix("gitdir:")?.trim())).ok(),
        false => real(&link).ok(),
    }
}

/// The folder that all of a repository's worktrees share, with its objects and references.
pub fn common_git_folder(checkout: &Path) -> Option<PathBuf> {
    let own = git_folder(checkout)?;
    read_text(&own.join("commondir")).map_or(Some(own.clone()), |named| real(&own.join(named.trim())).ok())
}

/// The main checkout or bare repository of a linked worktree. Any archive can bring a `.git` file, so it
/// counts only if that repository names this folder in return.
pub(super) fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let link = Some(worktree.join(".git")).filter(|link| link.is_file() && !link.is_symlink())?;
    let entry = git_folder(worktree)?;
    let named = real(&entry.join(read_text(&entry.join("gitdir")).ok()?.trim())).ok()?;
    let repository = entry.parent().filter(|it| it.ends_with("worktrees") && named == link)?.parent()?;
    let checkout = if repository.ends_with(".git") { repository.parent()? } else { repository };
    repository.join("HEAD").is_file().then(|| checkout.to_owned())
}

/// As in git, the deepest file's rule wins, and nothing brings back what lies in an ignored folder.
fn ignores(root: &Path, folder: &Path) -> bool {
    let global = ignore::gitignore::gitconfig_excludes_path();
    let files = global.into_iter().chain([root.join(".git/info/exclude")]);
    let mut rules: Vec<_> = files.map(|file| read_rules(root, &file)).collect();
    let mut path = root.to_owned();
    folder.strip_prefix(root).into_iter().flatten().any(|name| {
        rules.push(read_rules(&path, &path.join(".gitignore")));
        path.push(name);
        let mut verdicts = rules.iter().rev().map(|rules| rules.matched(&path, true));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    })
}

fn read_rules(base: &Path, file: &Path) -> Gitignore {
    let mut builder = GitignoreBuilder::new(base);
    for line in read_text(file).unwrap_or_default().lines() {
        // Git too passes over a line that it cannot read.
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
