//! The last step of an atomic save.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use tempfile::TempPath;

const ACCESS_DENIED: i32 = 5;
const SHARING_VIOLATION: i32 = 32;

/// Windows may refuse to replace a file that is open, as one is for a moment in a virus scanner or in another
/// deepcode. This waits for that to pass.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let deadline = Instant::now() + Duration::from_secs(1);
    let is_busy = |error: &io::Error| matches!(error.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION));
    loop {
        match fs::rename(from, to) {
            Err(error) if cfg!(windows) && is_busy(&error) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(10));
            }
            result => return result,
        }
    }
}

pub fn persist(temporary: TempPath, target: &Path) -> io::Result<()> {
    let path = temporary.keep()?;
    rename(&path, target).inspect_err(|_| drop(fs::remove_file(&path)))
}
