//! Opening the data folder: its lock, its database, and what to say when that fails.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode};

use crate::schema;

const DATABASE: &str = "journal.db";
const LOCK: &str = "gateway.lock";

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot use {0}: {1}. Set data_dir to a folder that this user can write to")]
    Folder(PathBuf, io::Error),
    #[error("another turngate is running on {0}. Stop it, or give this one its own data_dir")]
    InUse(PathBuf),
    #[error(
        "{0} is in format {1}, and this turngate knows formats up to {current}. It was left \
         untouched: run the newer release, or restore a backup",
        current = schema::VERSION
    )]
    Newer(PathBuf, u32),
    #[error(
        "{0} is damaged ({1}). It was left untouched: restore a backup, or move it away to start \
         with no history"
    )]
    Damaged(PathBuf, String),
    #[error("cannot open {0}: {1}")]
    Database(PathBuf, rusqlite::Error),
    #[error("cannot start the journal's thread: {0}")]
    Thread(io::Error),
}

/// The database, and the lock that keeps a second gateway out. Readers need no lock.
pub(crate) fn open(folder: &Path) -> Result<(Connection, File), OpenError> {
    let unusable = |error| OpenError::Folder(folder.into(), error);
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unusable)?;
    let lock = private_file(&folder.join(LOCK)).map_err(unusable)?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => OpenError::InUse(folder.into()),
        TryLockError::Error(error) => unusable(error),
    })?;
    let path = folder.join(DATABASE);
    // SQLite would make it readable by all, and gives its side files the same mode.
    private_file(&path).map_err(unusable)?;
    Ok((connect(&path)?, lock))
}

pub(crate) fn in_memory() -> Result<Connection, OpenError> {
    connect(Path::new(":memory:"))
}

fn private_file(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

fn connect(path: &Path) -> Result<Connection, OpenError> {
    let explain = |error: rusqlite::Error| match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            OpenError::Damaged(path.into(), error.to_string())
        }
        _ => OpenError::Database(path.into(), error),
    };
    let mut connection = Connection::open(path).map_err(explain)?;
    let version = schema::version(&connection).map_err(explain)?;
    if version > schema::VERSION {
        return Err(OpenError::Newer(path.into(), version));
    }
    schema::prepare(&mut connection, version).map_err(explain)?;
    Ok(connection)
}
