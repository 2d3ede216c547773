//! Earlier prompts, kept across conversations in `store/history.jsonl`.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};

use serde::{Deserialize, Serialize};

use crate::settings::{Dirs, Secret, Settings};

const VERSION: u32 = 1;
/// How much of the file's end is searched and walked.
const RECALLED_BYTES: u64 = 2 << 20;
const MAX_PROMPT_BYTES: usize = 100_000;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    text: String,
}

#[derive(Default)]
pub struct History {
    dirs: Dirs,
    keys: Vec<Secret>,
    /// `None` keeps no file.
    max_bytes: Option<u64>,
    /// Oldest first. Read on first use.
    prompts: Option<Vec<String>>,
    /// The prompt that is recalled, and the draft that it displaced.
    walk: Option<(usize, String)>,
}

impl History {
    pub fn new(settings: &Settings, max_bytes: Option<u64>) -> Self {
        let (dirs, keys) = (settings.dirs.clone(), settings.secrets.clone());
        Self { dirs, keys, max_bytes, prompts: max_bytes.is_none().then(Vec::new), walk: None }
    }

    pub fn add(&mut self, text: &str) -> io::Result<()> {
        self.walk = None;
        if text.trim().is_empty() || text.len() > MAX_PROMPT_BYTES {
            return Ok(());
        }
        if let Some(prompts) = &mut self.prompts {
            prompts.retain(|earlier| earlier != text);
            prompts.push(text.to_owned());
        }
        let Some(max_bytes) = self.max_bytes.filter(|_| !self.holds_secret(text)) else { return Ok(()) };
        let mut file = self.open()?;
        let record = serde_json::to_string(&Record { version: VERSION, text: text.to_owned() })?;
        file.seek(SeekFrom::End(0))?;
        file.write_all(format!("{record}\n").as_bytes())?;
        if file.metadata()?.len() > max_bytes {
            let kept = whole_lines_at_end(&mut file, max_bytes / 4 * 3)?;
            file.rewind()?;
            file.write_all(&kept)?;
            file.set_len(kept.len() as u64)?;
        }
        Ok(())
    }

    /// Oldest first, each once.
    pub fn prompts(&mut self) -> &[String] {
        if self.prompts.is_none() {
            let bytes = self
                .open()
                .and_then(|mut file| whole_lines_at_end(&mut file, RECALLED_BYTES))
                .unwrap_or_default();
            let records = bytes
                .rsplit(|byte| *byte == b'\n')
                .filter_map(|line| serde_json::from_slice::<Record>(line).ok());
            let mut seen = std::collections::HashSet::new();
            let mut prompts: Vec<_> =
                records.map(|record| record.text).filter(|text| seen.insert(text.clone())).collect();
            prompts.reverse();
            self.prompts = Some(prompts);
        }
        self.prompts.as_deref().unwrap_or_default()
    }

    pub fn older(&mut self, draft: String) -> Option<String> {
        let place = self.walk.as_ref().map(|walk| walk.0);
        let index = place.unwrap_or(self.prompts().len()).checked_sub(1)?;
        self.walk.get_or_insert((index, draft)).0 = index;
        self.prompts().get(index).cloned()
    }

    pub fn newer(&mut self) -> Option<String> {
        let (index, draft) = self.walk.take()?;
        let Some(prompt) = self.prompts().get(index + 1).cloned() else { return Some(draft) };
        self.walk = Some((index + 1, draft));
        Some(prompt)
    }

    /// One of our keys, a word that has the form of one, or a setting, whose value may be any secret.
    fn holds_secret(&self, text: &str) -> bool {
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
        text.starts_with("/config ")
            || words.any(|word| word.starts_with("sk-") && word.len() > 20)
            || self.keys.iter().any(|key| text.contains(key.expose()))
    }

    /// Locked, since every running deepcode shares it.
    fn open(&self) -> io::Result<File> {
        self.dirs.create_store()?;
        let path = self.dirs.store.join("history.jsonl");
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path)?;
        file.lock()?;
        Ok(file)
    }
}

fn whole_lines_at_end(file: &mut File, bytes: u64) -> io::Result<Vec<u8>> {
    let start = file.metadata()?.len().saturating_sub(bytes);
    file.seek(SeekFrom::Start(start))?;
    let mut end = Vec::new();
    file.take(bytes).read_to_end(&mut end)?;
    if start > 0 {
        end.drain(..end.iter().position(|byte| *byte == b'\n').map_or(end.len(), |at| at + 1));
    }
    Ok(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_keeps_the_newest_prompts_and_no_key() {
        let folder = tempfile::tempdir().unwrap();
        let dirs =
            Dirs { config: folder.path().into(), store: folder.path().join("store"), ..Dirs::default() };
        let settings =
            Settings { dirs: dirs.clone(), secrets: vec![Secret::new("our-key")], ..Settings::default() };
        let mut history = History::new(&settings, Some(400));
        (0..50).for_each(|number| history.add(&format!("line\n{number}")).unwrap());
        history.add("use our-key").and(history.add("/auth sk-0123456789abcdef0123456789")).unwrap();
        history.add("/config env.SLACK_WEBHOOK_URL https://hooks.test/a").unwrap();
        assert!(dirs.store.join("history.jsonl").metadata().unwrap().len() <= 400);

        let mut history = History::new(&settings, Some(400));
        assert_eq!(history.older("draft".into()).unwrap(), "line\n49");
        assert_eq!(history.older("line\n49".into()).unwrap(), "line\n48");
        assert_eq!(history.newer().unwrap(), "line\n49");
        assert_eq!(history.newer().unwrap(), "draft");
    }
}
