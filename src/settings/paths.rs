//! The ways in which one path can be written. Windows has `C:\x`, Git Bash's `/c/x` and its own `\\?\C:\x`.

use std::io;
use std::path::{Path, PathBuf};

/// A path as a user typed it: from `~`, from `base`, or absolute.
pub fn typed_path(home: &Path, base: &Path, typed: impl AsRef<Path>) -> PathBuf {
    let typed = typed.as_ref();
    typed.strip_prefix("~").map_or_else(|_| path_from(base, typed), |rest| home.join(rest))
}

/// Where `written` leads for a shell in `folder`. On Windows that shell is Git Bash.
pub fn path_from(folder: &Path, written: impl AsRef<Path>) -> PathBuf {
    let written = written.as_ref();
    let native = || from_git_bash(written.to_str()?, std::env::temp_dir);
    cfg!(windows).then(native).flatten().unwrap_or_else(|| folder.join(written))
}

/// With forward slashes, and `/c` for the drive `C:`, as shells and rules write it.
pub fn posix_path(path: &Path) -> PathBuf {
    path.to_str().filter(|_| cfg!(windows)).map_or_else(|| path.into(), |it| to_git_bash(it).into())
}

/// For text that may end up in a command: with forward slashes on Windows too, since bash drops a backslash.
pub fn with_slashes(path: &Path) -> String {
    let text = path.to_string_lossy();
    if cfg!(windows) { text.replace('\\', "/") } else { text.into_owned() }
}

/// Resolves symlinks. Windows answers in a form that git and shells refuse, and that equals no other path.
pub fn real(path: &Path) -> io::Result<PathBuf> {
    // Most paths are real already. One call proves that, where `canonicalize` makes one for each level.
    #[cfg(target_os = "linux")]
    if path.is_absolute() && path.iter().all(|name| name != "..") {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        match openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Ok(_) => return Ok(path.components().collect()),
            Err(absent @ rustix::io::Errno::NOENT) => return Err(absent.into()),
            Err(_) => {}
        }
    }
    let path = path.canonicalize()?;
    Ok(path.to_str().and_then(without_verbatim_mark).map(PathBuf::from).unwrap_or(path))
}

fn without_verbatim_mark(path: &str) -> Option<String> {
    let rest = path.strip_prefix(r"\\?\")?;
    match rest.strip_prefix(r"UNC\") {
        Some(share) => Some(format!(r"\\{share}")),
        None => (rest.get(1..2) == Some(":")).then(|| rest.to_owned()),
    }
}

/// Windows itself would read `/c/x` as `C:\c\x`, and `/tmp/x` as `C:\tmp\x`.
fn from_git_bash(written: &str, temp: impl FnOnce() -> PathBuf) -> Option<PathBuf> {
    // `//server/share` means the same to both.
    let rest = written.strip_prefix('/').filter(|rest| !rest.starts_with('/') || rest.starts_with("//"))?;
    let mut names = Vec::new();
    for name in rest.split(['/', '\\']).filter(|name| !matches!(*name, "" | ".")) {
        if name == ".." { _ = names.pop() } else { names.push(name) }
    }
    let (mut path, rest) = match names.strip_prefix(&["proc", "cygdrive"]).unwrap_or(&names) {
        [name, rest @ ..] if name.eq_ignore_ascii_case("tmp") => (temp(), rest),
        [drive, rest @ ..] if matches!(drive.as_bytes(), [letter] if letter.is_ascii_alphabetic()) => {
            (format!("{}:{}", drive.to_uppercase(), std::path::MAIN_SEPARATOR).into(), rest)
        }
        _ => return None,
    };
    path.extend(rest);
    Some(path)
}

fn to_git_bash(path: &str) -> String {
    let path = path.replace('\\', "/");
    match path.split_once(':') {
        Some((drive, rest)) if drive.len() == 1 => format!("/{}{rest}", drive.to_lowercase()),
        _ => path,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_bash_has_its_own_names_for_drives_and_the_temp_folder() {
        for (written, meant) in [
            ("/c/Users/a b", Some("C:/Users/a b")),
            ("/d", Some("D:/")),
            ("///./c//a", Some("C:/a")),
            ("/usr/../d/a", Some("D:/a")),
            ("/c/../d/a", Some("D:/a")),
            ("/proc/cygdrive/c/a", Some("C:/a")),
            ("/tmp/a", Some("T:/Temp/a")),
            ("//s/share", None),
            ("/usr/bin", None),
            ("c/a", None),
        ] {
            assert_eq!(from_git_bash(written, || "T:/Temp".into()), meant.map(PathBuf::from), "{written}");
        }
        assert_eq!(to_git_bash(r"C:\Users\a"), "/c/Users/a");
        assert_eq!(to_git_bash(r"\\server\share\a"), "//server/share/a");
    }

    #[test]
    fn a_real_path_is_written_as_people_write_it() {
        assert_eq!(without_verbatim_mark(r"\\?\C:\a").as_deref(), Some(r"C:\a"));
        assert_eq!(without_verbatim_mark(r"\\?\UNC\server\share").as_deref(), Some(r"\\server\share"));
        assert_eq!(without_verbatim_mark(r"\\?\Volume{1}\a"), None);
    }
}
