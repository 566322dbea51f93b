//! The write-ahead log, which long work keeps short, and erasing leaves empty.

use std::time::Duration;

use rusqlite::{Connection, Result};

use crate::folder::BUSY_WAIT;

/// About what one step of long work writes. The journal's thread does nothing else meanwhile.
pub(crate) const MAX_STEP_BYTES: usize = 1 << 20;
/// Between looks at whether a reader has left.
pub(crate) const READER_PAUSE: Duration = Duration::from_millis(250);
/// Pages have 4 KiB.
const FOLD_AFTER_PAGES: i64 = 200;
/// How far long work may grow a log that a reader keeps from being folded.
const MAX_UNFOLDED_PAGES: i64 = 2000;

/// Copies the log into the database, after which it is written from its start again.
pub(crate) fn fold(db: &Connection) -> Result<()> {
    unfolded_after(db, "PRAGMA wal_checkpoint(PASSIVE)").map(drop)
}

/// Comes before each step of long work. SQLite would fold only a far longer log, and within
/// whoever's commit came next. False if a reader is in the way, and the log has grown long.
pub(crate) fn keep_short(db: &Connection) -> Result<bool> {
    Ok(unfolded_after(db, "PRAGMA wal_checkpoint(NOOP)")? < FOLD_AFTER_PAGES
        || unfolded_after(db, "PRAGMA wal_checkpoint(PASSIVE)")? < MAX_UNFOLDED_PAGES)
}

/// Empties the log, which still holds erased text. False if a reader is in the way.
pub(crate) fn scrub(db: &Connection) -> Result<bool> {
    // Everyone would wait for that reader too.
    db.busy_timeout(Duration::ZERO)?;
    let busy = db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    db.busy_timeout(BUSY_WAIT)?;
    busy.map(|busy: bool| !busy)
}

fn unfolded_after(db: &Connection, checkpoint: &str) -> Result<i64> {
    db.query_one(checkpoint, [], |row| Ok(row.get::<_, i64>(1)? - row.get::<_, i64>(2)?))
}
