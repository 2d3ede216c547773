//! Where each tool keeps what it downloads and builds.
#![cfg_attr(not(unix), allow(dead_code, reason = "no sandbox, so nothing is shared"))]

pub struct Cache {
    /// Moves it.
    pub variable: &'static str,
    /// Our folder for it.
    pub name: &'static str,
    /// Where it is unless the variable is set.
    pub under: Under,
    /// What gets a link in our folder. A name may end in `*`, and `**` is every file below.
    pub shared: &'static [&'static str],
    /// A large cache is shared only with a command that names this program, or runs under one of these files.
    pub only_for: Option<(&'static str, &'static [&'static str])>,
}

#[derive(Clone, Copy)]
pub enum Under {
    Home(&'static str),
    XdgCache(&'static str),
    XdgData(&'static str),
    /// As `XdgCache`, but `~/Library/Caches` on macOS.
    SystemCache(&'static str),
}

use Under::{Home, SystemCache, XdgCache, XdgData};

const fn cache(variable: &'static str, name: &'static str, under: Under) -> Cache {
    Cache { variable, name, under, shared: &[], only_for: None }
}

impl Cache {
    const fn sharing(self, shared: &'static [&'static str]) -> Self {
        Self { shared, ..self }
    }

    const fn only_for(self, program: &'static str, files: &'static [&'static str]) -> Self {
        Self { only_for: Some((program, files)), ..self }
    }
}

pub static CACHES: [Cache; 26] = [
    cache("XDG_CACHE_HOME", "xdg", XdgCache("")).sharing(&[
        "node-gyp/*",
        "electron/*",
        "prisma/*/*",
        "bazelisk/downloads/*/*",
        "whisper/*",
    ]),
    cache("CARGO_HOME", "cargo", Home(".cargo"))
        .sharing(&[
            "env",
            "bin/*",
            "registry/cache/*/*",
            "registry/index/index.*/**",
            "git/db/*",
            "git/checkouts/*/*",
        ])
        .only_for("cargo", &["Cargo.lock", "Cargo.toml"]),
    // Go keeps the state of its checksum database under the first and its modules under the second.
    cache("GOPATH", "go-path", Home("go")).sharing(&["bin/*"]),
    cache("GOMODCACHE", "go-modules", Home("go/pkg/mod"))
        .sharing(&["cache/download/**"])
        .only_for("go", &["go.sum", "go.mod"]),
    cache("GOCACHE", "go", SystemCache("go-build")),
    cache("npm_config_cache", "npm", Home(".npm")).sharing(&["_prebuilds/*"]),
    // npm 11 warns of the older name, `npm_config_devdir`, at every command.
    cache("npm_package_config_node_gyp_devdir", "node-gyp", SystemCache("node-gyp")).sharing(&["*"]),
    cache("YARN_CACHE_FOLDER", "yarn", SystemCache("yarn")),
    cache("BUN_INSTALL_CACHE_DIR", "bun", Home(".bun/install/cache")),
    cache("COREPACK_HOME", "corepack", XdgCache("node/corepack")).sharing(&["lastKnownGood.json", "v1/*/*"]),
    cache("DENO_DIR", "deno", SystemCache("deno"))
        .sharing(&["remote/**", "deps/**", "npm/*/*/*"])
        .only_for("deno", &["deno.lock", "deno.json"]),
    cache("PLAYWRIGHT_BROWSERS_PATH", "playwright", SystemCache("ms-playwright")).sharing(&["*"]),
    cache("PUPPETEER_CACHE_DIR", "puppeteer", Home(".cache/puppeteer")).sharing(&["*/*"]),
    cache("CYPRESS_CACHE_FOLDER", "cypress", SystemCache("Cypress")).sharing(&["*"]),
    cache("PIP_CACHE_DIR", "pip", SystemCache("pip")).sharing(&["wheels/**"]).only_for("pip", &[]),
    // uv does not install from a linked folder.
    cache("UV_CACHE_DIR", "uv", XdgCache("uv")),
    cache("UV_TOOL_DIR", "uv-tools", XdgData("uv/tools")).sharing(&["*"]),
    cache("POETRY_CACHE_DIR", "poetry", SystemCache("pypoetry")).sharing(&["virtualenvs/*"]),
    cache("VIRTUALENV_OVERRIDE_APP_DATA", "virtualenv", XdgData("virtualenv")),
    cache("HF_HOME", "huggingface", XdgCache("huggingface")).sharing(&["hub/*", "datasets/*"]),
    cache("TORCH_HOME", "torch", XdgCache("torch")).sharing(&["hub/checkpoints/*"]),
    cache("CCACHE_DIR", "ccache", SystemCache("ccache")),
    cache("CCACHE_TEMPDIR", "ccache-temp", SystemCache("ccache/tmp")),
    cache("SCCACHE_DIR", "sccache", SystemCache("sccache")),
    cache("CLANG_MODULE_CACHE_PATH", "clang", SystemCache("clang")),
    cache("ZIG_GLOBAL_CACHE_DIR", "zig", XdgCache("zig")).sharing(&["p/*"]),
];

/// Spares what is bound to fail here, and checks for updates that would ask about a host.
pub const QUIET: [(&str, &str); 4] = [
    ("UV_LINK_MODE", "copy"),
    ("npm_config_update_notifier", "false"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("PYENV_REHASH_TIMEOUT", "0"),
];

/// Scripts that stand before a tool on `PATH`, where moving its cache is not enough.
pub const WRAPPERS: [(&str, &str); 3] = [
    ("cargo", include_str!("wrappers/cargo.sh")),
    ("pnpm", include_str!("wrappers/pnpm.sh")),
    ("poetry", include_str!("wrappers/poetry.sh")),
];

/// The settings of npm and pnpm that hold no secret and decide what an install does.
const NPM_SETTINGS: [&str; 19] = [
    "registry",
    "mirror",
    "disturl",
    "cafile",
    "strict-ssl",
    "ignore-scripts",
    "before",
    "min-release-age",
    "minimum-release-age",
    "audit",
    "fund",
    "save-exact",
    "save-prefix",
    "package-lock",
    "legacy-peer-deps",
    "engine-strict",
    "node-linker",
    "shamefully-hoist",
    "auto-install-peers",
];

/// The lines of an `.npmrc` that a sandboxed command may see.
pub fn public_npm_settings(npmrc: &str) -> String {
    let is_public = |line: &&str| {
        let Some((key, value)) = line.split_once('=') else { return false };
        let key = key.trim();
        // As in `@scope:registry` and `electron_mirror`.
        let kind = key.rsplit([':', '_']).next().unwrap_or(key);
        // An address may carry a password before its host, or a token in its query.
        NPM_SETTINGS.contains(&kind) && !key.starts_with(['/', ';', '#']) && !value.contains(['@', '?'])
    };
    npmrc.lines().filter(is_public).flat_map(|line| [line, "\n"]).collect()
}
