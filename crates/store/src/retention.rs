//! Erasing what has expired, or is to be forgotten.

use rusqlite::{Connection, Result, named_params, params};
use turngate_gateway::Day;
use turngate_gateway::journal::{Expiry, Position, SessionId};

/// Rows of each table in one go, which keeps the writer away for a few milliseconds.
const AT_ONCE: i64 = 500;

/// Entries are in order of time, so only the oldest need a look.
const EVENTS: &str = "
    DELETE FROM events WHERE seq IN (
        SELECT seq FROM (SELECT seq, session, at FROM events ORDER BY seq LIMIT :most)
        LEFT JOIN sessions USING (session)
        WHERE at < :content AND (at < :guards OR resting IS NOT 0 OR seq < load_from))";
const SESSIONS: &str = "
    DELETE FROM sessions WHERE session IN (
        SELECT session FROM sessions WHERE active < :content
        AND NOT EXISTS (SELECT 1 FROM events WHERE events.session = sessions.session) LIMIT :most)";
const MESSAGES: &str = "
    DELETE FROM messages WHERE (platform, chat, id) IN (
        SELECT platform, chat, id FROM messages WHERE at < :guards LIMIT :most)";

/// Returns how many rows went; more may be left unless that is zero.
pub(crate) fn erase_some(db: &Connection, expiry: Expiry) -> Result<usize> {
    let (content, guards) = (expiry.content.as_millisecond(), expiry.guards.as_millisecond());
    let db = db.unchecked_transaction()?;
    let erased = db.execute(
        EVENTS,
        named_params! { ":content": content, ":guards": guards, ":most": AT_ONCE },
    )? + db
        .execute(SESSIONS, named_params! { ":content": content, ":most": AT_ONCE })?
        + db.execute(MESSAGES, named_params! { ":guards": guards, ":most": AT_ONCE })?;
    if erased == 0 {
        db.execute("DELETE FROM chats WHERE sent_at < ?", [guards])?;
        db.execute("DELETE FROM spend WHERE day < ?", [Day::of(expiry.guards).0])?;
    }
    db.commit().map(|()| erased)
}

pub(crate) fn begin_forget(db: &Connection, session: &SessionId) -> Result<Position> {
    let db = db.unchecked_transaction()?;
    let last = db.query_one("SELECT coalesce(max(seq), 0) FROM events", [], |row| row.get(0))?;
    db.execute("DELETE FROM snapshots WHERE session = ?", [session.as_str()])?;
    db.execute(
        "UPDATE sessions SET load_from = ? + 1, resting = 1 WHERE session = ?",
        params![last, session.as_str()],
    )?;
    db.commit().map(|()| Position(last))
}

pub(crate) fn forget_some(db: &Connection, session: &SessionId, until: Position) -> Result<usize> {
    let erased = db.execute(
        "DELETE FROM events WHERE seq IN (
             SELECT seq FROM events WHERE session = ? AND seq <= ? ORDER BY seq LIMIT ?)",
        params![session.as_str(), until.0, AT_ONCE],
    )?;
    if erased == 0 {
        db.execute(
            "DELETE FROM sessions WHERE session = ?1
             AND NOT EXISTS (SELECT 1 FROM events WHERE session = ?1)",
            [session.as_str()],
        )?;
    }
    Ok(erased)
}

/// Empties the write-ahead log, which still holds erased text. False if a reader is in the way.
pub(crate) fn scrub(db: &Connection) -> Result<bool> {
    db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0).map(|busy: bool| !busy))
}
