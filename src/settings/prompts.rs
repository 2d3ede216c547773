//! Prompts are compiled in; a file of the same name under `~/.deepcode/prompts/` replaces one.

use super::{Dirs, is_absent, read_text};

/// `prompt!(dirs, "system.md")` is the text of `prompts/system.md`, or the user's version of it.
macro_rules! prompt {
    ($dirs:expr, $name:literal) => {
        $dirs.prompt($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/prompts/", $name)))
    };
}
pub(crate) use prompt;

impl Dirs {
    pub(crate) fn prompt(&self, name: &str, bundled: &str) -> anyhow::Result<String> {
        let path = self.config.join("prompts").join(name);
        match read_text(&path) {
            Ok(text) => Ok(text.trim().to_owned()),
            Err(error) if is_absent(&error) => Ok(bundled.trim().to_owned()),
            Err(error) => anyhow::bail!("cannot use the prompt {}: {error}", path.display()),
        }
    }
}
