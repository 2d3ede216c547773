//! Reads git's index: versions 2 to 4, with SHA-1 ids.

use crate::workspace::watch::{Nanos, SECOND};

pub type ObjectId = [u8; 20];

/// A file as git last saw it.
pub struct Indexed<'a> {
    pub name: &'a [u8],
    pub id: ObjectId,
    pub changed: Nanos,
    pub modified: Nanos,
    pub size: u32,
    /// A regular file that is not assumed unchanged, sparse, merely announced or in conflict.
    pub is_plain: bool,
}

/// `None` if the index is damaged or of another kind, in which case what was visited means nothing.
pub fn read(bytes: &[u8], visit: &mut dyn FnMut(Indexed)) -> Option<()> {
    let word = |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
    let time = |at: usize| Some(Nanos::from(word(at)?) * SECOND + Nanos::from(word(at + 4)?));
    let version = word(4).filter(|version| bytes.starts_with(b"DIRC") && (2..=4).contains(version))?;
    let mut name = Vec::new();
    let mut start = 12;
    for _ in 0..word(8)? {
        let flags = word(start + 58)? & 0xFFFF;
        let mut at = start + if flags & 0x4000 == 0 { 62 } else { 64 };
        let mut dropped = name.len();
        if version == 4 {
            dropped = usize::from(*bytes.get(at)? & 127);
            while *bytes.get(at)? >= 128 {
                at += 1;
                dropped = dropped.checked_add(1)?.checked_mul(128)? | usize::from(*bytes.get(at)? & 127);
            }
            at += 1;
        }
        let end = at + memchr::memchr(0, bytes.get(at..)?)?;
        name.truncate(name.len().checked_sub(dropped)?);
        name.extend_from_slice(&bytes[at..end]);
        visit(Indexed {
            name: &name,
            id: *bytes.get(start + 40..)?.first_chunk()?,
            changed: time(start)?,
            modified: time(start + 8)?,
            size: word(start + 36)?,
            is_plain: flags & 0xF000 == 0 && word(start + 24)? >> 12 == 0o10,
        });
        start = if version == 4 { end + 1 } else { start + (end - start + 8) / 8 * 8 };
    }
    Some(())
}
