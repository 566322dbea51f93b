//! The statements for files, which are stored in parts.

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, Result, params};
use turngate_gateway::event::Event;
use turngate_gateway::files::{FileId, PART_BYTES};
use turngate_gateway::journal::SessionId;

/// Some whole parts of a file, or its end.
pub(crate) struct Parts {
    pub(crate) session: SessionId,
    pub(crate) file: FileId,
    pub(crate) first: usize,
    pub(crate) bytes: Bytes,
}

pub(crate) fn store(db: &Connection, parts: &Parts) -> Result<()> {
    db.prepare_cached("INSERT OR IGNORE INTO files VALUES (?, ?, NULL)")?
        .execute(params![parts.file.0, parts.session.as_str()])?;
    let mut insert = db.prepare_cached("INSERT OR REPLACE INTO file_parts VALUES (?, ?, ?)")?;
    for (number, part) in (parts.first..).zip(parts.bytes.chunks(PART_BYTES)) {
        insert.execute(params![parts.file.0, integer(number), part])?;
    }
    Ok(())
}

/// Keeps the event's files for as long as the event, which is stored as `seq`.
pub(crate) fn note_named(db: &Connection, event: &Event, seq: i64) -> Result<()> {
    for file in event.files() {
        db.prepare_cached("UPDATE files SET last_named = ? WHERE id = ?")?
            .execute([seq, file.id.0])?;
    }
    Ok(())
}

pub(crate) fn read_part(db: &Connection, file: FileId, number: usize) -> Result<Option<Vec<u8>>> {
    db.prepare_cached("SELECT bytes FROM file_parts WHERE file = ? AND number = ?")?
        .query_one([file.0, integer(number)], |row| row.get(0))
        .optional()
}

fn integer(number: usize) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
