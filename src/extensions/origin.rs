//! Who wrote a file, and so what it may bring into the prompt.
//!
//! Invariant: a project's file never leads, by a link or an import, outside the project or to anything
//! but a document. These files reach the model before any permission is asked.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::settings::Dirs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Project,
    User,
    Bundled,
}

impl Origin {
    /// Where the file really is, if it may be read unasked.
    pub fn admit(self, dirs: &Dirs, path: &Path) -> io::Result<PathBuf> {
        let real = path.canonicalize()?;
        if self == Self::Project {
            let project = dirs.project.canonicalize()?;
            let inside =
                real.strip_prefix(project).map_err(|_| io::Error::other("it leads outside the project"))?;
            if !is_document(inside) {
                return Err(io::Error::other(format!(
                    "it leads to {}, which is not Markdown",
                    inside.display()
                )));
            }
        }
        Ok(real)
    }
}

/// A list of what is known to be prose, since no list of secret files is complete.
pub fn is_document(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let prose = [".md", ".mdc", ".mdx", ".markdown"].iter().any(|ending| name.ends_with(ending))
        || ["readme", ".cursorrules", ".windsurfrules", ".clinerules"].contains(&name.as_str());
    prose && !path.iter().any(|part| part.eq_ignore_ascii_case(".git"))
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
