//! What is kept for one server in the data folder: its tokens, its pins and its sandbox's home. The
//! functions that touch the disk block.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use url::form_urlencoded::byte_serialize;

/// A server's name as part of a file's name.
pub(crate) fn escaped(server: &str) -> String {
    byte_serialize(server.as_bytes()).collect()
}

pub(crate) fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// None if there is no such file. A longer one is read only that far, so it counts as damaged.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path, max_bytes: u64) -> io::Result<Option<T>> {
    let mut bytes = Vec::new();
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?.take(max_bytes).read_to_end(&mut bytes)?,
    };
    // serde's own words could quote a token.
    serde_json::from_slice(&bytes).map(Some).map_err(|_| damaged())
}

/// Writes a temporary file whose name begins with `prefix`, so that a crash leaves the old file or
/// the new one.
pub(crate) fn replace(
    path: &Path,
    prefix: &str,
    write: impl FnOnce(&mut NamedTempFile) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    let mut file = tempfile::Builder::new().prefix(prefix).tempfile_in(folder)?;
    write(&mut file)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

pub(crate) fn damaged() -> io::Error {
    io::Error::other("it is damaged")
}
