//! The write-ahead log, which long work keeps short, and erasing leaves empty.

use std::time::Duration;

use rusqlite::{Connection, Result};

use crate::folder::BUSY_WAIT;

/// About what one step of long work writes. The journal's thread does nothing else meanwhile.
pub(crate) const MAX_STEP_BYTES: usize = 1 << 20;
/// The pause between checks of whether a reader has left.
pub(crate) const READER_PAUSE: Duration = Duration::from_millis(250);
/// Pages have 4 KiB.
const WRITE_BACK_AFTER_PAGES: i64 = 200;
/// How far long work may grow a log that a reader keeps from being written back.
const MAX_LOG_PAGES: i64 = 2000;

/// Copies the log into the database, after which it is written from its start again.
pub(crate) fn write_back(db: &Connection) -> Result<()> {
    pages_left_after(db, "PRAGMA wal_checkpoint(PASSIVE)").map(drop)
}

/// Comes before each step of long work. SQLite would write back only a far longer log, and
/// within whoever's commit came next. False if a reader is in the way, and the log has grown long.
pub(crate) fn keep_short(db: &Connection) -> Result<bool> {
    Ok(pages_left_after(db, "PRAGMA wal_checkpoint(NOOP)")? < WRITE_BACK_AFTER_PAGES
        || pages_left_after(db, "PRAGMA wal_checkpoint(PASSIVE)")? < MAX_LOG_PAGES)
}

/// Empties the log, which still holds erased text. False if a reader is in the way.
pub(crate) fn truncate(db: &Connection) -> Result<bool> {
    // Everyone would wait for that reader too.
    db.busy_timeout(Duration::ZERO)?;
    let busy = db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    db.busy_timeout(BUSY_WAIT)?;
    busy.map(|busy: bool| !busy)
}

fn pages_left_after(db: &Connection, checkpoint: &str) -> Result<i64> {
    db.query_one(checkpoint, [], |row| Ok(row.get::<_, i64>(1)? - row.get::<_, i64>(2)?))
}
