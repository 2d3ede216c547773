//! Compressed file contents, shared by all conversations.
//!
//! Each process appends to a pack of its own and a [`Blob`] says where its bytes lie, so there is no
//! index and no lock. Pruning deletes whole files; whoever relied on one finds it gone and copies anew.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};

use super::node::FileState;
use crate::workspace::watch::create_private_folder;

pub const CAP_BYTES: u64 = 1 << 30;
const DAY: Duration = Duration::from_secs(24 * 3600);
const MAX_AGE: Duration = DAY.saturating_mul(30);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Blob {
    hash: [u8; 16],
    pub size: u32,
    pub pack: u64,
    offset: u32,
    length: u32,
}

impl Blob {
    /// `None` if empty, since empty files are alike by chance.
    pub fn identity(&self) -> Option<[u8; 16]> {
        (self.size > 0).then_some(self.hash)
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

#[derive(Default)]
pub struct Store {
    pub folder: PathBuf,
    cap: u64,
    /// The upper half of the ids of this project's packs.
    owner: u32,
    writer: Mutex<Writer>,
    /// The pack that was last read or found, until `close_pack`. Neighbouring files are mostly in one.
    reader: Mutex<Option<(u64, File)>>,
    /// By path, since a restore looks at each file three times. An equal stamp proves that it still holds.
    pub looked: Mutex<HashMap<OsString, FileState>>,
}

#[derive(Default)]
struct Writer {
    pack: Option<Pack>,
    written: HashMap<[u8; 16], Blob>,
    /// A pack was begun since the last pruning.
    grown: bool,
}

struct Pack {
    id: u64,
    file: File,
    length: u32,
}

pub fn pack_name(pack: u64) -> String {
    format!("{pack:016x}.pack")
}

fn hash(bytes: &[u8]) -> [u8; 16] {
    let mut hash = [0; 16];
    hash.copy_from_slice(&blake3::hash(bytes).as_bytes()[..16]);
    hash
}

// For a small file, making a context takes longer than using it.
thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|compressor| {
        // An edit waits for the copy, so a large file trades some of its ratio for speed.
        compressor.set_compression_level(if bytes.len() > 1 << 20 { -5 } else { 1 })?;
        compressor.compress(bytes)
    })
}

fn decompress(packed: &[u8], size: usize) -> io::Result<Vec<u8>> {
    DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(packed, size))
}

impl Store {
    pub fn new(folder: PathBuf, cap: u64, project: &str) -> Self {
        let owner = project.get(..8).and_then(|start| u32::from_str_radix(start, 16).ok()).unwrap_or(0);
        Self { folder, cap, owner, ..Self::default() }
    }

    pub fn has(&self, blob: &Blob) -> bool {
        self.with_pack(blob.pack, |_| Some(())).is_some()
    }

    fn with_pack<T>(&self, pack: u64, read: impl FnOnce(&mut File) -> Option<T>) -> Option<T> {
        let mut reader = self.reader.lock();
        if reader.as_ref().is_none_or(|(open, _)| *open != pack) {
            *reader = Some((pack, File::open(self.folder.join(pack_name(pack))).ok()?));
        }
        read(&mut reader.as_mut()?.1)
    }

    /// After each piece of work, since another process may then prune it.
    pub fn close_pack(&self) {
        *self.reader.lock() = None;
    }

    /// Stores `bytes`, unless `earlier` or something that we wrote already holds them.
    pub fn put(&self, bytes: &[u8], earlier: Option<Blob>) -> io::Result<Blob> {
        let hash = hash(bytes);
        let written = self.writer.lock().written.get(&hash).copied();
        if let Some(same) =
            earlier.into_iter().chain(written).find(|blob| blob.hash == hash && self.has(blob))
        {
            return Ok(same);
        }
        let size = u32::try_from(bytes.len()).map_err(io::Error::other)?;
        let packed = compress(bytes)?;
        let mut writer = self.writer.lock();
        let mut pack = match writer.pack.take().filter(|pack| u64::from(pack.length) < self.cap / 32) {
            Some(pack) => pack,
            None => {
                create_private_folder(&self.folder)?;
                let id = u64::from(self.owner) << 32 | u64::from(fastrand::u32(..));
                writer.grown = true;
                Pack { id, file: File::create_new(self.folder.join(pack_name(id)))?, length: 0 }
            }
        };
        // The conversation needs the room that half a copy would take.
        pack.file.write_all(&packed).inspect_err(|_| drop(pack.file.set_len(pack.length.into())))?;
        let blob = Blob { hash, size, pack: pack.id, offset: pack.length, length: packed.len() as u32 };
        pack.length += blob.length;
        writer.pack = Some(pack);
        writer.written.insert(hash, blob);
        Ok(blob)
    }

    /// `None` if pruned or damaged.
    pub fn get(&self, blob: &Blob) -> Option<Vec<u8>> {
        let mut packed = vec![0; blob.length as usize];
        self.with_pack(blob.pack, |file| {
            file.seek(SeekFrom::Start(blob.offset.into())).and_then(|_| file.read_exact(&mut packed)).ok()
        })?;
        decompress(&packed, blob.size as usize).ok().filter(|bytes| hash(bytes) == blob.hash)
    }

    /// Stops writing to a pack that another process has pruned.
    pub fn check_pack(&self) {
        self.writer.lock().pack.take_if(|pack| !self.folder.join(pack_name(pack.id)).exists());
    }

    fn open(&self, name: &str) -> io::Result<File> {
        File::options().write(true).open(self.folder.join(name))
    }

    /// Makes a pack survive a power cut.
    pub fn sync(&self, pack: u64) -> io::Result<()> {
        self.open(&pack_name(pack))?.sync_data()
    }

    /// Puts a file last in line for pruning.
    pub fn touch(&self, name: &str) {
        let _ = self.open(name).and_then(|file| file.set_modified(SystemTime::now()));
    }

    pub fn names(&self) -> HashSet<String> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    /// If the store has grown, deletes files until it fits: first those over a day old, and then the oldest
    /// of whichever project holds the most. Those `in_use` go last.
    pub fn prune(&self, in_use: impl FnOnce() -> HashSet<String>) {
        let mut writer = self.writer.lock();
        if !std::mem::take(&mut writer.grown) {
            return;
        }
        self.close_pack();
        let mut in_use = in_use();
        in_use.extend(writer.pack.as_ref().map(|pack| pack_name(pack.id)));
        let describe = |name: String| {
            let metadata = fs::metadata(self.folder.join(&name)).ok()?;
            Some((
                !in_use.contains(&name),
                metadata.modified().ok()?.elapsed().unwrap_or_default(),
                metadata.len(),
                name,
            ))
        };
        let mut files: Vec<_> = self.names().into_iter().filter_map(describe).collect();
        files.sort();
        // A file's name begins with its project's. It weighs as much as that project's files up to it.
        let mut held = HashMap::<String, u64>::new();
        let weigh = |(unused, age, size, name): (bool, Duration, u64, String)| {
            let weight = held.entry(name.chars().take(8).collect()).or_default();
            *weight += size;
            ((unused && age > DAY).then_some(age), *weight, size, name)
        };
        let mut files: Vec<_> = files.into_iter().map(weigh).collect();
        files.sort();
        // Leaves room for the open pack to fill.
        let mut total = self.cap / 32 + held.values().sum::<u64>();
        for (age, _, size, name) in files.into_iter().rev() {
            if (age > Some(MAX_AGE) || total > self.cap) && fs::remove_file(self.folder.join(name)).is_ok() {
                total -= size;
            }
        }
    }
}
