//! Notes, in versions. Each change makes a version, and a removed note stays for the earlier ones.

use rusqlite::{Connection, Result, named_params, params};
use turngate_gateway::ports::{NewNote, NoteAdded};
use turngate_gateway::types::{MemoryScope, Note, NotesVersion, Outside, SessionId};

use crate::marks;
use crate::tables::limit;

/// So many of a scope's removed notes are kept, beside those that are in a session's prompt.
pub(crate) const MAX_REMOVED: usize = 64;

pub(crate) fn read(
    db: &Connection,
    scope: &str,
    version: Option<NotesVersion>,
) -> Result<(Vec<Note>, NotesVersion)> {
    let newest = "SELECT coalesce(max(coalesce(removed, added)), 0) FROM notes WHERE scope = ?";
    let version = match version {
        Some(version) => version,
        None => NotesVersion(db.prepare_cached(newest)?.query_one([scope], |row| row.get(0))?),
    };
    let mut query = db.prepare_cached(
        "SELECT text, taint FROM notes
         WHERE scope = ?1 AND added <= ?2 AND (removed IS NULL OR removed > ?2) ORDER BY added",
    )?;
    let notes = query.query_map(params![scope, version.0], |row| {
        let (text, taint) = row.try_into()?;
        Ok(Note { text, taint: marks::read(taint, Outside::Other.into()) })
    })?;
    Ok((notes.collect::<Result<_>>()?, version))
}

pub(crate) fn add(db: &Connection, note: &NewNote, max_chars: usize) -> Result<NoteAdded> {
    let NewNote { scope, session, at, text, taint } = note;
    // For retention, a note that is saved again is as old as its last saving.
    let renewed = db.execute(
        "UPDATE notes SET at = ?, seq = (SELECT coalesce(max(seq), 0) FROM events)
         WHERE scope = ? AND removed IS NULL AND text = ?",
        params![at.as_millisecond(), scope.name, text],
    )?;
    if renewed > 0 {
        return Ok(NoteAdded::Yes);
    }
    let (standing, _) = read(db, &scope.name, None)?;
    let used = standing.iter().map(|it| it.text.chars().count()).sum();
    if used + text.chars().count() > max_chars {
        return Ok(NoteAdded::NoRoom { used });
    }
    db.execute(
        "INSERT INTO notes VALUES (?, NULL, ?, ?, ?, (SELECT coalesce(max(seq), 0) FROM events), ?, ?)",
        params![next_version(db)?, scope.name, session.as_str(), at.as_millisecond(), text, marks::write(taint.as_ref())],
    )?;
    Ok(NoteAdded::Yes)
}

pub(crate) fn remove(db: &Connection, scope: &MemoryScope, text: &str) -> Result<bool> {
    let removed = db.execute(
        "UPDATE notes SET removed = ? WHERE scope = ? AND removed IS NULL AND text = ?",
        params![next_version(db)?, scope.name, text],
    )?;
    // `0` is the character after `/`, so the range has the scope's topics.
    db.execute(
        "DELETE FROM notes WHERE added IN (
             SELECT added FROM notes WHERE scope = :scope AND removed IS NOT NULL
             ORDER BY removed DESC LIMIT -1 OFFSET :kept)
         AND NOT EXISTS (
             SELECT 1 FROM held_notes AS held
             WHERE (held.session = :scope
                 OR held.session > :scope || '/' AND held.session < :scope || '0')
             AND version >= added AND version < removed)",
        named_params! { ":scope": scope.name, ":kept": limit(MAX_REMOVED) },
    )?;
    Ok(removed > 0)
}

fn next_version(db: &Connection) -> Result<i64> {
    let sql = "UPDATE counters SET notes_version = notes_version + 1 RETURNING notes_version";
    db.query_one(sql, [], |row| row.get(0))
}

/// Keeps `version` whole, until the session's prompt takes another.
pub(crate) fn hold(db: &Connection, session: &SessionId, version: NotesVersion) -> Result<()> {
    db.prepare_cached("INSERT OR REPLACE INTO held_notes VALUES (?, ?)")?
        .execute(params![session.as_str(), version.0])
        .map(drop)
}

/// For a session that has no events left.
pub(crate) fn release(db: &Connection, session: &SessionId) -> Result<()> {
    db.prepare_cached("DELETE FROM held_notes WHERE session = ?")?
        .execute([session.as_str()])
        .map(drop)
}

/// Deletes the notes of every version, and returns how many stood.
pub(crate) fn delete_all(db: &Connection, scope: &str) -> Result<usize> {
    let (standing, _) = read(db, scope, None)?;
    db.execute("DELETE FROM notes WHERE scope = ?", [scope]).map(|_| standing.len())
}

/// How many notes [`forget`] would erase.
pub(crate) fn count_of(db: &Connection, session: &SessionId) -> Result<usize> {
    let sql = "SELECT count(*) FROM notes WHERE session = ?";
    db.query_one(sql, [session.as_str()], |row| row.get(0)).map(|count: u32| count as usize)
}

pub(crate) fn forget(db: &Connection, session: &SessionId) -> Result<()> {
    db.execute("DELETE FROM notes WHERE session = ?", [session.as_str()]).map(drop)
}
