//! Keeps secrets and hostile text out of what the model and the log see.

mod defuse;
mod env_files;
mod values;

use std::collections::BTreeMap;

pub use defuse::defuse;
use env_files::EnvFiles;
use parking_lot::{Mutex, MutexGuard};

use crate::settings::Settings;

const MASK_OPENING: &str = "[masked:";

/// Our keys, and the real-looking values of the workspace's `.env` files.
pub struct Secrets(Mutex<Known>);

struct Known {
    files: EnvFiles,
    /// Value to mask. A value stays after its file changes, since copies of it may remain.
    masks: BTreeMap<String, String>,
}

impl Secrets {
    pub fn new(settings: &Settings) -> Self {
        let keys =
            settings.secrets.iter().map(|key| key.expose()).filter(|key| key.len() >= values::SHORTEST);
        let masks = keys.map(|key| (key.to_owned(), mask_for("API_KEY"))).collect();
        Self(Mutex::new(Known { files: EnvFiles::new(&settings.dirs), masks }))
    }

    /// Replaces each known secret with `[masked:NAME]`.
    pub fn mask(&self, text: String) -> String {
        let known = self.refreshed(&text);
        let mut found = Vec::new();
        for (value, mask) in &known.masks {
            let starts = memchr::memmem::find_iter(text.as_bytes(), value);
            found.extend(starts.map(|start| (start, start + value.len(), mask)));
        }
        if found.is_empty() {
            return text;
        }
        found.sort_by_key(|&(start, end, _)| (start, std::cmp::Reverse(end)));
        let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
        for (start, end, mask) in found {
            if start >= done {
                masked.push_str(&text[done..start]);
                masked.push_str(mask);
            }
            done = done.max(end);
        }
        masked + &text[done..]
    }

    /// Whether writing this text would store one of our stand-ins, from `mask` or `defuse`, in place of the real thing.
    pub fn holds_mask(&self, text: &str) -> bool {
        defuse::holds_mark(text)
            || (text.contains(MASK_OPENING)
                && self.refreshed("").masks.values().any(|mask| text.contains(mask)))
    }

    fn refreshed(&self, text: &str) -> MutexGuard<'_, Known> {
        let mut known = self.0.lock();
        for content in known.files.changed(text) {
            for (name, value) in values::secrets_in(&content) {
                known.masks.entry(value.to_owned()).or_insert_with(|| mask_for(name));
            }
        }
        known
    }
}

fn mask_for(name: &str) -> String {
    format!("{MASK_OPENING}{name}]")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{Dirs, Secret};

    fn secrets(root: &std::path::Path) -> Secrets {
        let dirs = Dirs { project: root.into(), cwd: root.into(), ..Dirs::default() };
        let secrets = vec![Secret::new("sk-0123456789abcdef"), Secret::new("none")];
        Secrets::new(&Settings { dirs, secrets, ..Settings::default() })
    }

    #[test]
    fn keys_and_new_or_changed_env_files_are_masked() {
        let root = tempfile::tempdir().unwrap();
        let secrets = secrets(root.path());
        assert_eq!(secrets.mask("none sk-0123456789abcdef é".into()), "none [masked:API_KEY] é");

        std::fs::write(root.path().join(".env"), "TOKEN=a1b2c3d4e5\nPORT=8080\n").unwrap();
        assert_eq!(secrets.mask("a1b2c3d4e5 8080".into()), "[masked:TOKEN] 8080");

        std::fs::write(root.path().join(".env"), "LONG_TOKEN=a1b2c3d4e5f6g7\n").unwrap();
        assert_eq!(secrets.mask("a1b2c3d4e5f6g7 a1b2c3d4e5".into()), "[masked:LONG_TOKEN] [masked:TOKEN]");
        assert!(secrets.holds_mask("x = [masked:TOKEN]"));
        assert!(!secrets.holds_mask("the form is [masked:NAME]"));
    }

    #[test]
    fn nested_env_files_are_found_by_walking_or_by_mention() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("a/b/c/d/e/f")).unwrap();
        std::fs::write(root.path().join("a/b/.env.local"), "SECRET=near1234near").unwrap();
        std::fs::write(root.path().join("a/b/c/d/e/f/.env"), "SECRET=deep1234deep").unwrap();
        let secrets = secrets(root.path());
        assert_eq!(secrets.mask("near1234near".into()), "[masked:SECRET]");
        let hit = "./a/b/c/d/e/f/.env:1:SECRET=";
        assert_eq!(secrets.mask(format!("{hit}deep1234deep")), format!("{hit}[masked:SECRET]"));
    }
}
