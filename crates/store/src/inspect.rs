//! Whether a gateway could open the journal, found out without its lock and without a write.

use std::io::ErrorKind;
use std::path::Path;

use crate::folder::{self, DATABASE, LOG};
use crate::{OpenError, reader};

/// The journal's size in bytes, or `None` before the first start. It blocks.
pub fn inspect(data_dir: &Path) -> Result<Option<u64>, OpenError> {
    let unusable = |error| OpenError::Folder(data_dir.into(), error);
    let path = match data_dir.join(DATABASE).canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        found => found.map_err(unusable)?,
    };
    let bytes = path.metadata().map_err(unusable)?.len();
    let logged = path.with_file_name(LOG).metadata().map_or(0, |log| log.len());
    folder::refuse_lone_log(&path, bytes, logged > 0)?;
    let db = reader::connect(&path).map_err(|error| OpenError::of(&path, error))?;
    folder::validate(&db, &path, bytes)?;
    Ok(Some(bytes + logged))
}
