//! The names of what tools make, and can make again.

use std::ffi::OsStr;
use std::sync::LazyLock;

const NAMES: &str = "build build-* *-build cmake-build-* _build dist dist-* out target bin obj gen generated tmp temp \
                     node_modules vendor pods deps venv .venv .tox .nox *.egg-info *cache* coverage .coverage htmlcov \
                     .nyc_output test-results playwright-report .next .nuxt .output .svelte-kit .turbo .vite .gradle \
                     .build .dart_tool _site zig-out *.pyc *.o *.a *.so *.class *.tsbuildinfo *.log .ds_store";

/// Nobody keeps a file of their own in these, as people do in `build` or `tmp`.
const TOOL_FOLDERS: &str = ".git node_modules site-packages venv .venv .tox .nox pods __pycache__ .cache *_cache *-cache cmakefiles \
                            *.egg-info htmlcov .nyc_output .next .nuxt .svelte-kit .turbo .vite .gradle .dart_tool";
/// What compilers and bundlers write.
const PRODUCTS: &str = "*.pyc *.o *.obj *.a *.so *.dll *.dylib *.exe *.pdb *.d *.rlib *.rmeta *.class *.jar *.wasm \
                        *.js *.mjs *.cjs *.css *.map *.d.ts *.tsbuildinfo *.cmake .ninja_* .coverage .ds_store";

pub fn is_generated_name(name: &OsStr) -> bool {
    static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns::of(NAMES));
    PATTERNS.cover(name)
}

pub fn is_tool_folder(name: &OsStr) -> bool {
    static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns::of(TOOL_FOLDERS));
    PATTERNS.cover(name)
}

pub fn is_build_product(name: &OsStr) -> bool {
    static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns::of(PRODUCTS));
    PATTERNS.cover(name)
}

/// Each text with whether anything may come before it, and after it.
struct Patterns(Vec<(bool, &'static str, bool)>);

impl Patterns {
    fn of(list: &'static str) -> Self {
        Self(
            list.split(' ')
                .map(|it| (it.starts_with('*'), it.trim_matches('*'), it.ends_with('*')))
                .collect(),
        )
    }

    fn cover(&self, name: &OsStr) -> bool {
        let name = name.to_string_lossy().to_ascii_lowercase();
        self.0.iter().any(|pattern| match *pattern {
            (true, text, true) => name.contains(text),
            (true, text, false) => name.ends_with(text),
            (false, text, true) => name.starts_with(text),
            (false, text, false) => name == text,
        })
    }
}
