//! Conversations as Markdown or JSON.

pub enum Format {
    Markdown,
    Json,
}

pub fn export(_: &crate::settings::Dirs, _: &str, _: Format) -> anyhow::Result<String> {
    anyhow::bail!("not built yet")
}
