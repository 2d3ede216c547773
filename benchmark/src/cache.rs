//! The prefix cache at its best: whatever a model has read or written before hits, in whole blocks.

const BLOCK: u64 = 64;

pub fn tokens(bytes: usize) -> u64 {
    (bytes as u64 * 3).div_ceil(10)
}

#[derive(Default)]
pub struct Cache(Vec<(String, String)>);

impl Cache {
    pub fn hit(&self, model: &str, prompt: &str) -> u64 {
        let texts = self.0.iter().filter(|(owner, _)| owner == model);
        tokens(texts.map(|(_, text)| shared_length(text, prompt)).max().unwrap_or(0)) / BLOCK * BLOCK
    }

    pub fn add(&mut self, model: &str, text: String) {
        self.0.retain(|(owner, old)| owner != model || !text.starts_with(old));
        self.0.push((model.to_owned(), text));
    }
}

pub fn shared_length(a: &str, b: &str) -> usize {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let pages = a.chunks_exact(512).zip(b.chunks_exact(512)).take_while(|(a, b)| a == b).count() * 512;
    pages + a[pages..].iter().zip(&b[pages..]).take_while(|(a, b)| a == b).count()
}
