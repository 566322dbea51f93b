//! One step of erasing: one transaction, which writes no more than it is allowed.

use rusqlite::{Connection, OptionalExtension, Params, Result, params};
use turngate_gateway::types::SessionId;

use super::copies;
use crate::long_text::LongText;
use crate::snapshots::IntactSessions;
use crate::{files, notes, search};

/// What erasing a row writes besides its text: the page that it shares with others.
pub(super) const ROW_BYTES: usize = 4096;

#[derive(Clone, Copy, Default)]
pub(super) struct Erased {
    pub(super) events: usize,
    /// The seq of the newest erased event, or 0.
    pub(super) newest: i64,
}

pub(super) struct Step<'a> {
    pub(super) db: &'a Connection,
    pub(super) intact: &'a mut IntactSessions,
    pub(super) allowed: usize,
    pub(super) written: usize,
    pub(super) erased: Erased,
}

/// The methods that return a `bool` give false when the step is full, and its work must end.
impl Step<'_> {
    pub(super) fn max_rows(&self) -> i64 {
        (self.allowed / ROW_BYTES).try_into().unwrap_or(i64::MAX)
    }

    /// A step always has room for its first row.
    fn take_room(&mut self, bytes: usize) -> bool {
        let fits = self.written == 0 || self.written + bytes <= self.allowed;
        if fits {
            self.written += bytes + ROW_BYTES;
        }
        fits
    }

    /// Whether the row that holds `text` can now be deleted within this step.
    fn make_deletable(&mut self, text: LongText, bytes: u32) -> Result<bool> {
        let bytes = bytes as usize;
        Ok(self.take_room(bytes)
            && (bytes <= self.allowed || text.wipe_some(self.db, self.allowed)?))
    }

    pub(super) fn discarded_files(&mut self) -> Result<bool> {
        let db = self.db;
        let mut next = db.prepare_cached(
            "SELECT file, file_parts.rowid, length(bytes)
             FROM unnamed_files LEFT JOIN file_parts USING (file) WHERE discarded LIMIT 1",
        )?;
        while let Some(found) = next.query_one([], |row| row.try_into()).optional()? {
            let (file, part, bytes): (i64, Option<i64>, Option<u32>) = found;
            if !self.take_room(bytes.unwrap_or(0) as usize) {
                return Ok(false);
            }
            let (sql, key) = match part {
                Some(part) => ("DELETE FROM file_parts WHERE rowid = ?", part),
                None => ("DELETE FROM unnamed_files WHERE file = ?", file),
            };
            db.prepare_cached(sql)?.execute([key])?;
        }
        Ok(true)
    }

    /// Erases the events whose `seq`, `session` and length in bytes the `query` gives.
    pub(super) fn events(&mut self, query: &str, parameters: impl Params) -> Result<()> {
        let found: Vec<_> = (self.db.prepare_cached(query)?)
            .query_map(parameters, |row| {
                let name = String::from_utf8_lossy(row.get_ref(1)?.as_bytes().unwrap_or_default());
                Ok((row.get(0)?, SessionId::new(name), row.get(2)?))
            })?
            .collect::<Result<_>>()?;
        for (seq, session, bytes) in found {
            if !self.event(seq, &session, bytes)? {
                break;
            }
        }
        Ok(())
    }

    fn event(&mut self, seq: i64, session: &SessionId, bytes: u32) -> Result<bool> {
        copies::remove(self.db, seq, bytes)?;
        if !(self.snapshot_of(session, seq)?
            && self.terms_of(session, seq)?
            && self.make_deletable(LongText::event(seq), bytes)?)
        {
            return Ok(false);
        }
        let db = self.db;
        files::drop_uses(db, seq)?;
        db.prepare_cached("DELETE FROM reports WHERE seq = ?")?.execute([seq])?;
        db.prepare_cached("DELETE FROM events WHERE seq = ?")?.execute([seq])?;
        db.prepare_cached("UPDATE upgrade SET event = NULL WHERE seq = ?")?.execute([seq])?;
        let ended = db
            .prepare_cached(
                "DELETE FROM sessions WHERE session = ?1
             AND NOT EXISTS (SELECT 1 FROM events WHERE session = ?1)",
            )?
            .execute([session.as_str()])?;
        if ended > 0 {
            notes::release(db, session)?;
        }
        self.erased = Erased { events: self.erased.events + 1, newest: seq };
        Ok(true)
    }

    /// Takes the event out of the search index, where each of its terms is on a page of its own.
    fn terms_of(&mut self, session: &SessionId, seq: i64) -> Result<bool> {
        let Some(indexed) = search::Indexed::find(self.db, session, seq)? else { return Ok(true) };
        let count = indexed.term_count().min(self.allowed / ROW_BYTES);
        Ok(self.take_room(count * ROW_BYTES) && indexed.remove_terms(self.db, count)?)
    }

    /// Deletes the rows whose rowid and length in bytes the `query` gives.
    pub(super) fn rows(&mut self, table: &str, query: &str, parameters: impl Params) -> Result<()> {
        let found: Vec<(i64, u32)> = (self.db.prepare(query)?)
            .query_map(parameters, |row| row.try_into())?
            .collect::<Result<_>>()?;
        let mut delete = self.db.prepare(&format!("DELETE FROM {table} WHERE rowid = ?"))?;
        for (row, bytes) in found {
            if !self.take_room(bytes as usize) {
                break;
            }
            delete.execute([row])?;
        }
        Ok(())
    }

    /// Makes sure that no snapshot covers the event `seq`, now or later.
    fn snapshot_of(&mut self, session: &SessionId, seq: i64) -> Result<bool> {
        let db = self.db;
        let mut query =
            db.prepare_cached("SELECT until FROM forgets WHERE session = ? AND until >= ?")?;
        let forgotten = query.query_one(params![session.as_str(), seq], |row| row.get(0));
        // A load since the forget began has seen nothing of the event.
        if let Some(until) = forgotten.optional()? {
            return self.snapshot_within(session, 0, until);
        }
        self.intact.note_erasure(session);
        self.snapshot_within(session, seq, i64::MAX)
    }

    fn snapshot_within(&mut self, session: &SessionId, first: i64, last: i64) -> Result<bool> {
        let db = self.db;
        let mut query = db.prepare_cached(
            "SELECT rowid, octet_length(state) FROM snapshots
             WHERE session = ? AND seq BETWEEN ? AND ?",
        )?;
        let found = query.query_one(params![session.as_str(), first, last], |row| row.try_into());
        let Some((row, bytes)) = found.optional()? else { return Ok(true) };
        let deletable = self.make_deletable(LongText::snapshot(row), bytes)?;
        if deletable {
            db.prepare_cached("DELETE FROM snapshots WHERE rowid = ?")?.execute([row])?;
        }
        Ok(deletable)
    }
}
