//! Which paths the project's ignore files leave out, with or without git.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// Left out unless an ignore file says otherwise: they are large and can be made again.
const GENERATED: [&str; 3] = ["node_modules", ".venv", "__pycache__"];
const MAX_RULE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Ignores {
    folders: HashMap<PathBuf, Rules>,
    global: Option<Gitignore>,
}

struct Rules {
    patterns: Gitignore,
    /// Outer rules do not reach into a repository.
    repository: bool,
}

impl Ignores {
    pub fn forget(&mut self, folder: &Path) {
        self.folders.remove(folder);
    }

    pub fn ignores(&mut self, root: &Path, path: &Path, is_folder: bool) -> bool {
        for folder in path.ancestors().skip(1) {
            if !self.folders.contains_key(folder) {
                self.folders.insert(folder.to_owned(), Rules::read(&root.join(folder)));
            }
            let rules = &self.folders[folder];
            if !rules.patterns.is_empty() {
                let verdict = rules.patterns.matched(path.strip_prefix(folder).unwrap_or(path), is_folder);
                if !verdict.is_none() {
                    return verdict.is_ignore();
                }
            }
            if rules.repository {
                break;
            }
        }
        let global = self.global.get_or_insert_with(|| GitignoreBuilder::new(".").build_global().0);
        global.matched(path, is_folder).is_ignore()
            || is_folder && GENERATED.iter().any(|name| path.ends_with(name))
    }
}

impl Rules {
    fn read(folder: &Path) -> Self {
        let repository = folder.join(".git").exists();
        let files = repository.then_some(".git/info/exclude").into_iter().chain([".gitignore"]);
        let texts: Vec<_> = files.filter_map(|name| rule_text(&folder.join(name))).collect();
        Self { patterns: patterns(texts.iter().flat_map(|text| text.lines())), repository }
    }
}

/// The text of an ignore or attributes file, if it is a plain file of a sane size.
pub fn rule_text(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_RULE_BYTES)?;
    Some(encoding_rs::UTF_8.decode(&std::fs::read(path).ok()?).0.into_owned())
}

/// A matcher for relative paths. Like git, it passes over a line that it cannot read.
pub fn patterns<'a>(lines: impl Iterator<Item = &'a str>) -> Gitignore {
    let mut lines = lines.peekable();
    if lines.peek().is_none() {
        return Gitignore::empty();
    }
    let mut builder = GitignoreBuilder::new(".");
    for line in lines {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
