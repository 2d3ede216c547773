//! Points build tools at caches that they may write. The user's own stay read-only, because what a
//! sandboxed command left there would later run outside the sandbox.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Policy;

/// Most tools follow the first. The others ignore it, or do so on macOS.
const REDIRECTED: [(&str, &str); 10] = [
    ("XDG_CACHE_HOME", "xdg"),
    ("GOCACHE", "go"),
    ("npm_config_cache", "npm"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("CCACHE_DIR", "ccache"),
    ("CCACHE_TEMPDIR", "ccache-temp"),
    ("SCCACHE_DIR", "sccache"),
    ("CLANG_MODULE_CACHE_PATH", "clang"),
    ("ZIG_GLOBAL_CACHE_DIR", "zig"),
];

/// Downloads in the user's cache folder, which could not be fetched again: tools keep reading them there.
const DOWNLOADS: [(&str, &str); 6] = [
    ("PLAYWRIGHT_BROWSERS_PATH", "ms-playwright"),
    ("CYPRESS_CACHE_FOLDER", "Cypress"),
    ("COREPACK_HOME", "node/corepack"),
    ("DENO_DIR", "deno"),
    ("HF_HOME", "huggingface"),
    ("TORCH_HOME", "torch"),
];

/// Use what is on disk, or fail at once, instead of retrying a network that is not there.
const OFFLINE: [(&str, &str); 4] = [
    ("CARGO_NET_OFFLINE", "true"),
    ("npm_config_offline", "true"),
    ("UV_OFFLINE", "1"),
    ("PIP_RETRIES", "0"),
];

pub fn variables(
    folder: &Path,
    policy: &Policy,
    current: impl Fn(&str) -> Option<OsString>,
) -> Vec<(&'static str, OsString)> {
    let may_write = |path: &Path| policy.writable.iter().any(|writable| path.starts_with(writable));
    let mut variables: Vec<(_, OsString)> = Vec::new();
    let home = PathBuf::from(current("HOME").unwrap_or_default());
    let user_cache = current("XDG_CACHE_HOME").map_or_else(|| home.join(".cache"), PathBuf::from);
    if !may_write(&home) {
        variables.extend(REDIRECTED.map(|(name, part)| (name, folder.join(part).into())));
        let downloads = DOWNLOADS.into_iter().map(|(name, part)| (name, user_cache.join(part)));
        let present = downloads.filter(|(name, path)| current(name).is_none() && path.is_dir());
        variables.extend(present.map(|(name, path)| (name, path.into())));
    }
    let temp = PathBuf::from(current("TMPDIR").unwrap_or("/tmp".into()));
    if !may_write(&temp) && !temp.canonicalize().is_ok_and(|temp| may_write(&temp)) {
        variables.push(("TMPDIR", folder.into()));
    }
    if !policy.network {
        variables.extend(OFFLINE.map(|(name, value)| (name, value.into())));
        // A proxy is out of reach, and must not be asked for the private loopback.
        variables.extend(["NO_PROXY", "no_proxy"].map(|name| (name, "*".into())));
    }
    variables
}
