//! The debug log: our own `tracing` events, with every key masked.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::sync::Mutex;

use anyhow::{Context, Result};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::settings::Settings;
use crate::workspace::secrets::Secrets;

const MAX_BYTES: u64 = 16 << 20;

pub fn start(settings: &Settings) -> Result<()> {
    let path = settings.dirs.store.join("debug.log");
    settings.dirs.create_store()?;
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_BYTES) {
        std::fs::rename(&path, path.with_extension("log.1"))?;
    }
    let file = OpenOptions::new().append(true).create(true).open(&path);
    let writer = Masked {
        file: file.with_context(|| format!("cannot open {}", path.display()))?,
        secrets: Secrets::new(settings),
    };
    // Other crates' events could hold a header.
    let ours = Targets::new().with_target("deepcode", tracing::Level::DEBUG);
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::DEBUG)
        .with_writer(Mutex::new(writer))
        .finish();
    // A reload finds the log already started.
    let _ = tracing::subscriber::set_global_default(subscriber.with(ours));
    Ok(())
}

struct Masked {
    file: File,
    secrets: Secrets,
}

impl Write for Masked {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.file.write_all(self.secrets.mask(String::from_utf8_lossy(event).into_owned()).as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
