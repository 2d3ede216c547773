//! Reads git's objects, also after a command has deleted them.
//!
//! Git runs against an empty repository of ours that is pointed at the objects. It never reads the
//! project's config, so it can neither run a program named there nor write to `.git`.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::workspace::parallel::{THREADS, in_parallel};
use crate::workspace::watch::{create_private_folder, open_plain};

pub type ObjectId = [u8; 20];

/// Each takes two of the 256 open files that macOS allows.
const MAX_HELD_PACKS: usize = 32;
/// Fewer objects are not worth a second git.
const MANY: usize = 8_000;
/// Holds the temporary copies of packs. Whoever has one there shares the lock.
const TEMPORARY: &str = "packs.tmp";
const TEMPORARY_LOCK: &str = "packs.lock";

/// Takes an object's id and length, and the stream that goes on with its content if that was asked for.
type Found<'a> = dyn FnMut(ObjectId, u64, &mut dyn Read) -> io::Result<()> + 'a;

pub struct Objects {
    folder: PathBuf,
    empty_repository: PathBuf,
}

/// A repository's packs, held open: their bytes then outlast `rm -rf .git` and `git gc`.
#[derive(Default)]
pub struct Packs(Vec<(OsString, File)>);

impl Objects {
    pub fn at(folder: PathBuf, undo_folder: &Path) -> io::Result<Self> {
        let empty_repository = undo_folder.join("empty.git");
        let head = empty_repository.join("HEAD");
        if !head.metadata().is_ok_and(|file| file.len() > 0) {
            create_private_folder(&empty_repository.join("refs"))?;
            fs::write(head, "ref: refs/heads/main\n")?;
        }
        Ok(Self { folder, empty_repository })
    }

    /// The largest first.
    fn packs(&self) -> Vec<PathBuf> {
        let mut packs: Vec<_> = files_in(&self.folder.join("pack")).collect();
        packs.retain(|file| file.path().extension().is_some_and(|end| end == "pack"));
        packs
            .sort_by_cached_key(|file| (Reverse(file.metadata().map_or(0, |it| it.len())), file.file_name()));
        packs.iter().map(fs::DirEntry::path).collect()
    }

    pub fn hold_packs(&self) -> Packs {
        let largest = self.packs().into_iter().take(MAX_HELD_PACKS);
        let open = |path: PathBuf| Some((path.file_name()?.to_owned(), open_plain(&path).ok()?));
        Packs(largest.flat_map(|pack| [pack.with_extension("idx"), pack]).filter_map(open).collect())
    }

    /// The objects that `hold_packs` does not keep: those in a file of their own, or in a small pack.
    pub fn unheld(&self) -> HashSet<ObjectId> {
        let in_folder = |first: u8| {
            let id =
                move |file: fs::DirEntry| parse_id(&format!("{first:02x}{}", file.file_name().to_str()?));
            files_in(&self.folder.join(format!("{first:02x}"))).filter_map(id)
        };
        let small = self.packs().into_iter().skip(MAX_HELD_PACKS);
        let packed = small.filter_map(|pack| listed_ids(&fs::read(pack.with_extension("idx")).ok()?));
        (0..=u8::MAX).flat_map(in_folder).chain(packed.flatten()).collect()
    }

    /// The lengths of those objects that git has.
    pub fn sizes(&self, ids: Vec<ObjectId>) -> HashMap<ObjectId, u64> {
        let ids = distinct(ids);
        let measure = |_, ids: &[ObjectId]| {
            let mut sizes = Vec::with_capacity(ids.len());
            let _ = self.cat("--batch-check", ids, &mut |id, size, _| {
                sizes.push((id, size));
                Ok(())
            });
            sizes
        };
        in_parallel(*THREADS, ids.chunks(MANY), measure).into_iter().flatten().collect()
    }

    /// Gives each object to `keep`. Those that git no longer has are left out.
    pub fn fetch<T>(
        &self,
        ids: Vec<ObjectId>,
        keep: impl Fn(&[u8]) -> io::Result<T>,
    ) -> HashMap<ObjectId, T> {
        let mut blobs = HashMap::new();
        let _ = self.cat("--batch", &distinct(ids), &mut |id, size, output| {
            let mut bytes = vec![0; size as usize + 1];
            output.read_exact(&mut bytes)?;
            blobs.insert(id, keep(&bytes[..size as usize])?);
            Ok(())
        });
        blobs
    }

    fn cat(&self, mode: &str, ids: &[ObjectId], found: &mut Found) -> io::Result<()> {
        let mut git = Command::new(crate::settings::git_program())
            .args(["--git-dir=.", "cat-file", mode, "--buffer"])
            .current_dir(&self.empty_repository)
            .env_clear()
            .envs(["PATH", "SYSTEMROOT"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_OBJECT_DIRECTORY", &self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (mut input, output) = git.stdin.take().zip(git.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let result = std::thread::scope(|scope| {
            scope.spawn(move || input.write_all(&request(ids)));
            let mut output = BufReader::new(output);
            let mut line = String::new();
            for id in ids {
                line.clear();
                output.read_line(&mut line)?;
                if let Some(size) = line.split_once(" blob ").and_then(|(_, size)| size.trim().parse().ok()) {
                    found(*id, size, &mut output)?;
                }
            }
            Ok(())
        });
        git.wait()?;
        result
    }
}

impl Packs {
    /// As [`Objects::fetch`], from a temporary copy of the packs.
    pub fn fetch<T>(
        &self,
        ids: Vec<ObjectId>,
        keep: impl Fn(&[u8]) -> io::Result<T>,
        undo_folder: &Path,
    ) -> io::Result<HashMap<ObjectId, T>> {
        if self.0.is_empty() || ids.is_empty() {
            return Ok(HashMap::new());
        }
        let lock = File::create(undo_folder.join(TEMPORARY_LOCK))?;
        lock.lock_shared()?;
        create_private_folder(&undo_folder.join(TEMPORARY))?;
        let copy = tempfile::tempdir_in(undo_folder.join(TEMPORARY))?;
        fs::create_dir(copy.path().join("pack"))?;
        for (name, file) in &self.0 {
            let mut file = file;
            file.rewind()?;
            io::copy(&mut file, &mut File::create_new(copy.path().join("pack").join(name))?)?;
        }
        Ok(Objects::at(copy.path().to_owned(), undo_folder)?.fetch(ids, keep))
    }

    /// Removes what a killed process left of its temporary copy, which may be as large as a repository.
    pub fn clear_leftovers(undo_folder: &Path) {
        let copies = undo_folder.join(TEMPORARY);
        if copies.exists()
            && let Ok(lock) = File::create(undo_folder.join(TEMPORARY_LOCK))
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(copies);
        }
    }
}

pub fn parse_id(hex: &str) -> Option<ObjectId> {
    let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
    bytes.collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// A pack's index has 8 bytes of header and 256 running totals, and then as many ids as the last of them says.
fn listed_ids(index: &[u8]) -> Option<Vec<ObjectId>> {
    let (count, ids) = index.get(8 + 255 * 4..)?.split_first_chunk()?;
    Some(ids.as_chunks().0.get(..u32::from_be_bytes(*count) as usize)?.to_vec())
}

fn files_in(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
}

/// Sorted, which is also the order of git's own tables.
fn distinct(mut ids: Vec<ObjectId>) -> Vec<ObjectId> {
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn request(ids: &[ObjectId]) -> Vec<u8> {
    let mut lines = Vec::with_capacity(ids.len() * 41);
    for id in ids {
        for byte in id {
            lines.extend([byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
        }
        lines.push(b'\n');
    }
    lines
}
