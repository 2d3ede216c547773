//! The last step of an atomic save.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use tempfile::TempPath;

const ACCESS_DENIED: i32 = 5;
const SHARING_VIOLATION: i32 = 32;

/// Renames `temporary` over `target`. Windows refuses that while the target is open, as it is for a moment in
/// a virus scanner or another deepcode.
pub fn persist(mut temporary: TempPath, target: &Path) -> io::Result<()> {
    let deadline = Instant::now() + Duration::from_secs(1);
    while let Err(failed) = temporary.persist(target) {
        let is_busy = matches!(failed.error.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION));
        if !(cfg!(windows) && is_busy) || Instant::now() > deadline {
            return Err(failed.error);
        }
        temporary = failed.path;
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
