//! Overwriting a value that is too long for one step. SQLite would do it in one commit, which takes
//! as much room in the log as the value does.

use rusqlite::blob::Blob;
use rusqlite::{Connection, MAIN_DB, Result};

/// A column of JSON, in one row.
#[derive(Clone, Copy)]
pub(crate) struct LongText {
    table: &'static str,
    column: &'static str,
    row: i64,
}

impl LongText {
    pub(crate) fn event(seq: i64) -> Self {
        Self { table: "events", column: "event", row: seq }
    }

    pub(crate) fn snapshot(row: i64) -> Self {
        Self { table: "snapshots", column: "state", row }
    }

    pub(crate) fn reader(self, db: &Connection) -> Result<Blob<'_>> {
        db.blob_open(MAIN_DB, self.table, self.column, self.row, true)
    }

    /// Overwrites the next `max_bytes` bytes with zeros. Once all are, it empties the value and
    /// says so.
    pub(crate) fn wipe_some(self, db: &Connection, max_bytes: usize) -> Result<bool> {
        let mut text = db.blob_open(MAIN_DB, self.table, self.column, self.row, false)?;
        let wiped = leading_zeros(&text)?;
        let left = text.len() - wiped;
        if left > 0 {
            text.write_all_at(&vec![0; left.min(max_bytes)], wiped)?;
            return text.close().map(|()| false);
        }
        text.close()?;
        // FAST frees the pages without writing them again. Deleting the row under it could free
        // other rows' pages in that way too, which making it shorter does not.
        db.pragma_update(None, "secure_delete", "FAST")?;
        let Self { table, column, row } = self;
        let emptied =
            db.execute(&format!("UPDATE {table} SET {column} = '' WHERE rowid = ?"), [row]);
        db.pragma_update(None, "secure_delete", "ON")?;
        emptied.map(|_| true)
    }
}

/// JSON has no zero byte, so the value itself shows how far the work has come, also after a crash.
fn leading_zeros(text: &Blob<'_>) -> Result<usize> {
    let mut unknown = 0..text.len();
    while !unknown.is_empty() {
        let middle = unknown.start.midpoint(unknown.end);
        let mut byte = [0];
        text.read_at_exact(&mut byte, middle)?;
        if byte == [0] {
            unknown.start = middle + 1;
        } else {
            unknown.end = middle;
        }
    }
    Ok(unknown.start)
}
