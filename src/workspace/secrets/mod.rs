//! Keeps secrets and hostile text out of what the model and the log see.

mod defuse;
mod encoded;
mod files;
mod history;
mod in_place;
mod names;
mod shapes;
mod startup;
mod values;
mod words;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

pub use defuse::defuse;
use encoded::Encoded;
use files::SecretFiles;
pub use files::is_env;
pub use names::names_a_secret;
use parking_lot::{Mutex, MutexGuard};
use shapes::KeyLines;
use values::Secret;
pub(super) use values::secret_in_variable;

use crate::settings::Settings;

const MASK_OPENING: &str = "[masked:";
const KEY_MASK: &str = "[masked:PRIVATE_KEY]";
const URL_MASK: &str = "[masked:URL_TOKEN]";
/// This much of a random value gives it away where a line was cut short.
const TELLING_START: usize = 12;

/// Value to mask.
type Masks = BTreeMap<String, String>;
type Found<'a> = Vec<(Range<usize>, &'a str)>;

/// Our keys, private keys, and the real-looking secrets of the environment and the workspace's files.
pub struct Secrets {
    ours: Masks,
    known: Mutex<Known>,
}

struct Known {
    files: SecretFiles,
    values: Values,
    encoded: Encoded,
    key_lines: KeyLines,
}

/// A value stays after its file changes, since copies of it may remain.
struct Values {
    everywhere: Masks,
    in_place: Masks,
}

impl Values {
    fn add(&mut self, name: &str, secret: Secret) {
        let (masks, value) = match secret {
            Secret::Everywhere(value) => (&mut self.everywhere, value),
            Secret::InPlace(value) => (&mut self.in_place, value),
        };
        masks.entry(value.to_owned()).or_insert_with(|| mask_for(name));
    }

    fn add_file(&mut self, content: &str) {
        values::secrets_in(content).into_iter().for_each(|(name, secret)| self.add(name, secret));
    }

    fn masks(&self) -> impl Iterator<Item = &String> {
        self.everywhere.values().chain(self.in_place.values())
    }
}

impl Secrets {
    pub fn new(settings: &Settings) -> Self {
        let keys =
            settings.secrets.iter().map(|key| key.expose()).filter(|key| key.len() >= values::SHORTEST);
        let ours: Masks = keys.map(|key| (key.to_owned(), mask_for("API_KEY"))).collect();
        let mut values = Values { everywhere: ours.clone(), in_place: Masks::new() };
        let shell = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        for (name, value) in shell.chain(settings.env.clone()) {
            if let Some(secret) = values::secret_in_variable(&name, &value) {
                values.add(&name, secret);
            }
        }
        let (encoded, key_lines) = Default::default();
        let known = Known { files: SecretFiles::new(&settings.dirs), values, encoded, key_lines };
        Self { ours, known: Mutex::new(known) }
    }

    /// Another folder of the workspace.
    pub fn add_folder(&self, folder: &Path) {
        self.known.lock().files.add_folder(folder);
    }

    /// Replaces each known secret with `[masked:NAME]`.
    pub fn mask(&self, text: String) -> String {
        let mut known = self.refreshed(&text);
        let Known { values, encoded, key_lines, .. } = &mut *known;
        key_lines.learn(&text);
        let mut found = occurrences(&text, &values.everywhere);
        found.extend(encoded.find(&text, &values.everywhere));
        found.extend(in_place::find(&text, &values.in_place));
        found.extend(key_lines.find(&text).into_iter().map(|line| (line, KEY_MASK)));
        found.extend(shapes::tokens_in_urls(&text).map(|token| (token, URL_MASK)));
        replace(text, found)
    }

    /// Makes outside text fit for the model: masked, and unable to pass for our own markup.
    pub fn clean(&self, text: String) -> String {
        defuse(self.mask(text))
    }

    /// For what the user says on purpose.
    pub fn mask_our_keys(&self, text: String) -> String {
        let found = occurrences(&text, &self.ours);
        replace(text, found)
    }

    /// Call before `mask`. If a line looks like one of a file of secrets, the whole workspace is searched for
    /// that file. Where that cannot be done, the line is taken for what it looks like.
    pub async fn trace(&self, text: &str) {
        if !text.lines().any(values::looks_secret) {
            return;
        }
        let due = self.known.lock().files.due_for_search();
        if let Some(root) = due {
            let (found, is_all) =
                tokio::task::spawn_blocking(move || files::search(&root)).await.unwrap_or_default();
            let files = &mut self.known.lock().files;
            files.watch(found);
            files.may_miss_some |= !is_all;
        }
        let Known { files, values, .. } = &mut *self.known.lock();
        if files.may_miss_some {
            text.lines()
                .filter_map(values::assigned_secret)
                .for_each(|(name, secret)| values.add(name, secret));
        }
    }

    /// The workspace is on another machine, where only the files near its top are looked at.
    pub fn stop_searching(&self) {
        self.known.lock().files.may_miss_some = true;
    }

    /// Call before `mask`, with what git printed. It may show a line of a deleted file without the file's name.
    pub async fn trace_history(&self, text: &str) {
        if !text
            .lines()
            .any(|line| values::assigned_secret(line.trim_start_matches(['+', '-', '|', ' '])).is_some())
        {
            return;
        }
        let Some(top) = self.known.lock().files.history_to_search() else { return };
        let patch = tokio::task::spawn_blocking(move || history::search(&top)).await.unwrap_or_default();
        drop(self.refreshed(&patch));
    }

    /// Whether writing this text would store one of our stand-ins, from `mask` or `defuse`, in place of the real thing.
    pub fn holds_mask(&self, text: &str) -> bool {
        defuse::holds_mark(text)
            || (text.contains(MASK_OPENING)
                && ([KEY_MASK, URL_MASK].iter().any(|mask| text.contains(mask))
                    || self.refreshed("").values.masks().any(|mask| text.contains(mask))))
    }

    /// Takes in the content of a `.env` file that is not on this machine.
    pub fn learn(&self, content: &str) {
        let mut known = self.known.lock();
        known.key_lines.learn(content);
        known.values.add_file(content);
    }

    fn refreshed(&self, text: &str) -> MutexGuard<'_, Known> {
        let mut known = self.known.lock();
        let Known { files, values, key_lines, .. } = &mut *known;
        for (path, content) in files.changed(text) {
            key_lines.learn(&content);
            values.add_file(&with_values(path, content));
        }
        for script in files.changed_startup() {
            startup::secrets_in(&script).for_each(|(name, secret)| values.add(name, secret));
        }
        for (path, content) in history::files_in(text) {
            values.add_file(&with_values(path, content));
        }
        known
    }
}

/// Whether this variable of our own environment holds one.
pub fn inherits_secret(name: &str) -> bool {
    std::env::var(name).is_ok_and(|value| secret_in_variable(name, &value).is_some())
}

/// The part of a file in which a random word is a secret, as a certificate or a branch's name is not.
fn with_values(path: &Path, content: String) -> String {
    if path.ends_with(files::GIT_CONFIG) {
        let logs_in =
            |line: &&str| (line.contains("://") && line.contains('@')) || line.contains("extraheader");
        content.split_inclusive('\n').filter(logs_in).collect()
    } else if content.contains("-----BEGIN") && !files::is_env(path) {
        String::new()
    } else {
        content
    }
}

fn occurrences<'a>(text: &str, masks: &'a Masks) -> Found<'a> {
    let mut found = Found::new();
    for (value, mask) in masks {
        let telling = if values::is_random(value) { TELLING_START } else { value.len() };
        for start in memchr::memmem::find_iter(text.as_bytes(), &value.as_bytes()[..telling]) {
            let same =
                text[start..].bytes().zip(value.bytes()).take_while(|(one, other)| one == other).count();
            let is_cut = |rest: &str| rest.is_empty() || rest.starts_with(['\n', '\r', '…']);
            if same == value.len() || text.get(start + same..).is_some_and(is_cut) {
                found.push((start..start + same, mask.as_str()));
            }
        }
    }
    found
}

fn replace(text: String, mut found: Found) -> String {
    if found.is_empty() {
        return text;
    }
    found.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for (Range { start, end }, mask) in found {
        if start >= done {
            masked.push_str(&text[done..start]);
            masked.push_str(mask);
        }
        done = done.max(end);
    }
    masked + &text[done..]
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
    fn keys_and_tokens_are_known_by_shape_and_their_look_alikes_are_not() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join(".env"), "TOKEN=a8F3kL9qZ2xW7vB4nM6tY1").unwrap();
        let secrets = secrets(root.path());
        let line = "q7Lm2ZxV9/aB4cD8eF1gH5+jK3nP6rS0tU2wX7yZ";
        let certificate = format!("-----BEGIN CERTIFICATE-----\n{line}\n-----END CERTIFICATE-----");
        for plain in
            [&certificate, "https://JohnSmith@git.test/a", "db://a:${PASSWORD_2}@b", "a8F3kL9qZ2xW 字"]
        {
            assert_eq!(secrets.mask(plain.to_owned()), plain);
        }
        for (text, expected) in [
            (
                r#""-----BEGIN PRIVATE KEY-----\nLINE\n-----END"#,
                r#""-----BEGIN PRIVATE KEY-----\nKEY_MASK\n-----END"#,
            ),
            ("a.pem-3-LINE\n+LINE\nq7Lm2ZxV9/aB4cD8eF1gH5", "a.pem-3-KEY_MASK\n+KEY_MASK\nKEY_MASK"),
            ("https://me:tok_4fj29dk38sl10zmq73@git.test/a", "https://me:[masked:URL_TOKEN]@git.test/a"),
            ("TOKEN=a8F3kL9qZ2xW7v\n", "TOKEN=[masked:TOKEN]\n"),
        ] {
            let masked = secrets.mask(text.replace("LINE", line));
            assert_eq!(masked, expected.replace("KEY_MASK", KEY_MASK));
            assert!(secrets.holds_mask(&masked));
        }
    }

    #[test]
    fn known_values_are_masked_in_base64_and_hex() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join(".env"), "TOKEN=a1b2>>>c3d4???e5").unwrap();
        let secrets = secrets(root.path());
        for (text, expected) in [
            ("YTFiMj4+PmMzZDQ/Pz9lNQ==", "MASKQ=="),
            ("é eGExYjI-Pj5jM2Q0Pz8_ZTU", "é eGMASKU"),
            ("Basic dTphMWIyPj4+YzNk\nND8/P2U1Cg==", "Basic dTpMASKCg=="),
            (" 3d 61 31 62 32 3e 3e 3e 63\n 33 64 34 3f 3f 3f 65 35 0a", " 3d MASK 0a"),
            ("613162323E3E3E633364343F3F3F6535", "MASK"),
            ("YTFiMj4+PmMzZDQ/Pz9mNQ==", "YTFiMj4+PmMzZDQ/Pz9mNQ=="),
        ] {
            assert_eq!(secrets.mask(text.into()), expected.replace("MASK", "[masked:TOKEN]"));
        }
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
