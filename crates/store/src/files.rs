//! Files, which are stored in parts, and kept for as long as an event names them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Result, params};
use turngate_gateway::types::{FILE_PART_BYTES, FileId, SessionId};

use crate::wal::MAX_STEP_BYTES;

pub(crate) const PARTS_PER_STEP: usize = MAX_STEP_BYTES / FILE_PART_BYTES;

/// The files that are being stored, each with what it waits for, if anything.
#[derive(Clone, Default)]
pub(crate) struct PendingFiles(Arc<Mutex<HashMap<FileId, Option<String>>>>);

/// A file is among the [`PendingFiles`] until this is dropped.
pub(crate) struct PendingFile<'a>(&'a PendingFiles, FileId);

impl PendingFiles {
    pub(crate) fn begin(&self, file: FileId) -> PendingFile<'_> {
        self.0.lock().insert(file, None);
        PendingFile(self, file)
    }

    pub(crate) fn blocked_by(&self) -> Option<String> {
        self.0.lock().values().flatten().next().cloned()
    }

    fn files(&self) -> HashSet<FileId> {
        self.0.lock().keys().copied().collect()
    }
}

impl PendingFile<'_> {
    pub(crate) fn set_blocked_by(&self, cause: Option<String>) {
        self.0.0.lock().insert(self.1, cause);
    }
}

impl Drop for PendingFile<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

/// `bytes` are whole parts from the number `first` on, or the file's end.
pub(crate) fn store(
    db: &Connection,
    session: &SessionId,
    file: FileId,
    first: usize,
    bytes: &[u8],
) -> Result<()> {
    db.prepare_cached("INSERT OR REPLACE INTO unnamed_files VALUES (?, ?, 0)")?
        .execute(params![file.0, session.as_str()])?;
    let mut insert = db.prepare_cached("INSERT OR REPLACE INTO file_parts VALUES (?, ?, ?)")?;
    for (number, part) in (first..).zip(bytes.chunks(FILE_PART_BYTES)) {
        insert.execute(params![file.0, integer(number), part])?;
    }
    Ok(())
}

pub(crate) fn read_part(db: &Connection, file: FileId, number: usize) -> Result<Option<Vec<u8>>> {
    db.prepare_cached("SELECT bytes FROM file_parts WHERE file = ? AND number = ?")?
        .query_one([file.0, integer(number)], |row| row.get(0))
        .optional()
}

/// Keeps the file for as long as the event `seq`.
pub(crate) fn note_use(db: &Connection, file: FileId, seq: i64) -> Result<()> {
    db.prepare_cached("INSERT OR IGNORE INTO file_uses VALUES (?, ?)")?.execute([seq, file.0])?;
    db.prepare_cached("DELETE FROM unnamed_files WHERE file = ?")?.execute([file.0]).map(drop)
}

pub(crate) fn is_named(db: &Connection, file: FileId) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM file_uses WHERE file = ?")?.exists([file.0])
}

/// Call this for an event that is being erased. It discards the files that no other event names.
pub(crate) fn drop_uses(db: &Connection, seq: i64) -> Result<()> {
    db.prepare_cached(
        "INSERT OR REPLACE INTO unnamed_files
         SELECT file, session, 1 FROM file_uses AS own JOIN events USING (seq) WHERE seq = ?1
         AND NOT EXISTS (SELECT 1 FROM file_uses WHERE file = own.file AND seq != ?1)",
    )?
    .execute([seq])?;
    db.prepare_cached("DELETE FROM file_uses WHERE seq = ?")?.execute([seq]).map(drop)
}

/// Discards the files of a session whose work has ended, since no event will come to name them.
pub(crate) fn discard_unnamed(
    db: &Connection,
    session: &SessionId,
    pending_files: &PendingFiles,
) -> Result<()> {
    let pending = pending_files.files();
    let unnamed: Vec<_> = db
        .prepare_cached("SELECT file FROM unnamed_files WHERE session = ?")?
        .query_map([session.as_str()], |row| row.get(0).map(FileId))?
        .collect::<Result<_>>()?;
    for file in unnamed.iter().filter(|file| !pending.contains(file)) {
        db.prepare_cached("UPDATE unnamed_files SET discarded = 1 WHERE file = ?")?
            .execute([file.0])?;
    }
    Ok(())
}

/// Discards every unnamed file at start-up, when none is being stored. True if there are any.
pub(crate) fn discard_all_unnamed(db: &Connection) -> Result<bool> {
    Ok(db.prepare("SELECT 1 FROM unnamed_files")?.exists([])?
        && db.execute("UPDATE unnamed_files SET discarded = 1", [])? > 0)
}

fn integer(number: usize) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
