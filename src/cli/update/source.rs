//! Where this copy came from, according to the records that its installer left beside it.
//!
//! Invariant: no command built here looks a package up by name, since others have published under ours.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use url::Url;

use crate::settings::{read_json, read_text, without_login};

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");

const BY_HAND: &str = "Update it the way you installed it. From a checkout of the source, that is \
                       `cargo install --locked --path .` or `uv tool install --reinstall .`";

#[derive(Debug, PartialEq)]
pub struct Source {
    installer: Installer,
    origin: Origin,
}

#[derive(Debug, PartialEq)]
enum Installer {
    Cargo { root: PathBuf, profile: String },
    Pip { python: PathBuf },
    Uv { python: PathBuf },
}

#[derive(Debug, PartialEq)]
enum Origin {
    Folder(PathBuf),
    Git {
        url: String,
        branch: Option<String>,
    },
    /// One file, tag or commit, which never gets newer.
    Fixed(String),
    /// A registry or an index, by name.
    Named,
}

impl Source {
    /// `None` if no record describes `program`, whose links must be resolved.
    pub fn of(program: &Path) -> Result<Option<Source>> {
        let Some(root) = program.ancestors().nth(2) else { return Ok(None) };
        Ok(match from_wheel(program, root)? {
            None => from_cargo(program, root)?,
            found => found,
        })
    }

    /// Whether new versions arrive there with no help from the user.
    pub fn is_repository(&self) -> bool {
        matches!(self.origin, Origin::Git { .. })
    }

    /// The installer's command line, or why there is none and what to do.
    pub fn command(source: Option<&Source>) -> Result<Vec<OsString>> {
        let source =
            source.with_context(|| format!("there is no record of where this copy came from. {BY_HAND}"))?;
        let words = |words: &[&str]| words.iter().map(OsString::from).collect::<Vec<_>>();
        let (for_cargo, for_python): (_, OsString) = match &source.origin {
            Origin::Folder(folder) => {
                ensure!(
                    folder.join("Cargo.toml").is_file(),
                    "this copy was {source}, where the source no longer is. {BY_HAND}"
                );
                (vec!["--path".into(), folder.into()], folder.into())
            }
            Origin::Git { url, branch: None } => (words(&["--git", url, NAME]), format!("git+{url}").into()),
            Origin::Git { url, branch: Some(branch) } => {
                (words(&["--git", url, "--branch", branch, NAME]), format!("git+{url}@{branch}").into())
            }
            Origin::Fixed(_) => {
                bail!("this copy was {source}, which never changes. Install a newer one in the same way")
            }
            Origin::Named => {
                bail!("this copy was {source}, where the name may be another program's. {BY_HAND}")
            }
        };
        Ok(match &source.installer {
            Installer::Cargo { root, profile } => {
                let start = words(&["cargo", "install", "--locked", "--profile", profile, "--root"]);
                [start, vec![root.into()], for_cargo].concat()
            }
            Installer::Pip { python } => {
                let install = words(&["-m", "pip", "install", "--force-reinstall", "--no-deps"]);
                [vec![python.into()], install, vec![for_python]].concat()
            }
            Installer::Uv { python } => {
                let install = words(&["uv", "pip", "install", "--reinstall", "--no-deps", "--python"]);
                [install, vec![python.into(), for_python]].concat()
            }
        })
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let installer = match self.installer {
            Installer::Cargo { .. } => "cargo",
            Installer::Pip { .. } => "pip",
            Installer::Uv { .. } => "uv",
        };
        let origin = match &self.origin {
            Origin::Folder(folder) => folder.display().to_string(),
            Origin::Git { url, branch: None } | Origin::Fixed(url) => url.clone(),
            Origin::Git { url, branch: Some(branch) } => format!("{url} ({branch})"),
            Origin::Named => "a package registry".to_owned(),
        };
        write!(f, "installed by {installer} from {}", without_login(&origin))
    }
}

fn from_cargo(program: &Path, root: &Path) -> Result<Option<Source>> {
    #[derive(Deserialize)]
    struct Records {
        /// By `NAME VERSION (KIND+URL)`.
        installs: BTreeMap<String, Record>,
    }
    #[derive(Deserialize)]
    struct Record {
        bins: Vec<String>,
        profile: String,
    }
    let Some(Records { installs }) = read_json(&root.join(".crates2.json"))? else { return Ok(None) };
    Ok(installs.into_iter().find_map(|(package, Record { bins, profile })| {
        let id = package.strip_prefix(&format!("{NAME} {VERSION} ("))?.strip_suffix(')')?;
        bins.iter().find(|name| root.join("bin").join(name) == program)?;
        Some(Source { installer: Installer::Cargo { root: root.into(), profile }, origin: cargo_origin(id)? })
    }))
}

fn cargo_origin(id: &str) -> Option<Origin> {
    let (kind, url) = id.split_once('+')?;
    let url = url.rsplit_once('#').map_or(url, |(url, _commit)| url);
    // Cargo writes the branch's name as it is, not as a query's value.
    let (repository, reference) = url.split_once('?').unwrap_or((url, ""));
    Some(match (kind, reference.strip_prefix("branch=")) {
        ("path", _) => folder(url)?,
        ("git", None) if !reference.is_empty() => Origin::Fixed(format!("{repository} ({reference})")),
        ("git", branch) => Origin::Git { url: repository.into(), branch: branch.map(Into::into) },
        _ => Origin::Named,
    })
}

/// Python's `direct_url.json`, which installers write for whatever did not come from an index.
#[derive(Deserialize)]
struct DirectUrl {
    url: String,
    vcs_info: Option<Checkout>,
    dir_info: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Checkout {
    commit_id: String,
    requested_revision: Option<String>,
}

/// Only in a virtual environment, which is what `uv tool` and `pipx` make.
fn from_wheel(program: &Path, root: &Path) -> Result<Option<Source>> {
    if !root.join("pyvenv.cfg").is_file() {
        return Ok(None);
    }
    let versioned = root.join("lib").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let records = |library: PathBuf| library.join(format!("site-packages/{NAME}-{VERSION}.dist-info"));
    let Some(records) = versioned.chain([root.join("Lib")]).map(records).find(|path| path.is_dir()) else {
        return Ok(None);
    };
    let python = program.with_file_name("python").with_extension(std::env::consts::EXE_EXTENSION);
    let by_uv = read_text(&records.join("INSTALLER")).is_ok_and(|name| name.trim() == "uv");
    let installer = if by_uv { Installer::Uv { python } } else { Installer::Pip { python } };
    let origin = read_json(&records.join("direct_url.json"))?.map_or(Some(Origin::Named), wheel_origin);
    Ok(origin.map(|origin| Source { installer, origin }))
}

fn wheel_origin(DirectUrl { url, vcs_info, dir_info }: DirectUrl) -> Option<Origin> {
    Some(match vcs_info {
        Some(Checkout { commit_id, requested_revision: Some(asked) }) if commit_id.starts_with(&asked) => {
            Origin::Fixed(format!("{url} (rev={asked})"))
        }
        Some(checkout) => Origin::Git { url, branch: checkout.requested_revision },
        None if dir_info.is_some() => folder(&url)?,
        None => Origin::Fixed(url),
    })
}

fn folder(url: &str) -> Option<Origin> {
    Url::parse(url).ok()?.to_file_path().ok().map(Origin::Folder)
}
