//! The manual: the pages of `docs/`, compiled in.

use include_dir::{Dir, include_dir};

pub static DOCS: Dir = include_dir!("$CARGO_MANIFEST_DIR/docs");

/// Each page's name, such as `hooks` or `contributing/hooks`, and its Markdown.
pub fn pages() -> impl Iterator<Item = (&'static str, &'static str)> {
    let files = DOCS.files().chain(DOCS.dirs().flat_map(Dir::files));
    files.filter_map(|file| Some((file.path().to_str()?.strip_suffix(".md")?, file.contents_utf8()?)))
}
