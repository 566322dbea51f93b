//! Room on the disk. Erasing writes before it frees anything, so a file keeps some room for it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::process::{Resource, getrlimit};
use tracing::debug;

pub(crate) const RESERVE: &str = "journal.reserve";
/// Enough to write the longest log back into the database, and then take a step.
const MAX_RESERVE_BYTES: u64 = 12 << 20;

/// None where the file system does not say.
pub(crate) fn free_bytes(data_dir: &Path) -> Option<u64> {
    let disk = statvfs(data_dir).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Gives up the room that is kept for erasing. The journal takes it back after its next erasure.
pub fn release_reserve(data_dir: &Path) {
    _ = fs::remove_file(data_dir.join(RESERVE));
}

/// Takes at most half of the room that there is.
pub(crate) fn fill_reserve(data_dir: &Path) {
    let path = data_dir.join(RESERVE);
    let held = path.metadata().map_or(0, |file| file.len());
    let room = free_bytes(data_dir).unwrap_or(0).saturating_add(held);
    let allowed = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    let wanted = MAX_RESERVE_BYTES.min(room / 2).min(allowed);
    if wanted > held {
        // It may be root's, after a `sudo turngate forget`.
        release_reserve(data_dir);
        if let Err(error) = allocate(&path, wanted) {
            debug!("no room is kept for erasing on a full disk: {error}");
            release_reserve(data_dir);
        }
    }
}

fn allocate(path: &Path, bytes: u64) -> io::Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    Ok(fallocate(file, FallocateFlags::empty(), 0, bytes)?)
}
