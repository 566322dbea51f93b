//! The last lines of the groups whose platform has no history to read.

use jiff::Timestamp;
use rusqlite::{Connection, Result, params};
use turngate_gateway::types::{Id, Line, MAX_LINES, Outside, Place, SessionId};

use crate::marks;
use crate::tables::limit;

/// More lines than this wait to be stored only while the disk takes no writes.
pub(crate) const MAX_QUEUED: usize = 2048;
/// Takes what [`place_and_person`] gives.
const OF_SESSION: &str = "FROM lines WHERE place = ?1 AND (?2 IS NULL OR author = ?2)";

pub(crate) fn keep(db: &Connection, place: &Place, line: &Line) -> Result<()> {
    let place = place.to_string();
    let Line { id, author, author_name, text, sent_at, outside } = line;
    let outside = marks::write(outside.as_ref());
    let sent_at = sent_at.as_millisecond();
    // The same id again is an edit.
    db.prepare_cached(
        "INSERT INTO lines VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET text = ?6",
    )?
    .execute(params![
        place,
        id.as_str(),
        author.as_str(),
        author_name,
        sent_at,
        text,
        outside
    ])?;
    db.prepare_cached(
        "DELETE FROM lines WHERE rowid IN (SELECT rowid FROM lines WHERE place = ?
             ORDER BY sent_at DESC, rowid DESC LIMIT -1 OFFSET ?)",
    )?
    .execute(params![place, limit(MAX_LINES)])
    .map(drop)
}

pub(crate) fn of_place(db: &Connection, place: &Place) -> Result<Vec<Line>> {
    let mut query = db.prepare_cached(
        "SELECT id, author, author_name, text, sent_at, outside FROM lines WHERE place = ?
         ORDER BY sent_at, rowid",
    )?;
    let lines = query.query_map([place.to_string()], |row| {
        let (id, author, author_name, text, sent_at, outside): (String, String, _, _, _, _) =
            row.try_into()?;
        let sent_at = Timestamp::from_millisecond(sent_at).unwrap_or_default();
        let outside = marks::read(outside, Outside::Other);
        Ok(Line { id: Id::new(id), author: Id::new(author), author_name, text, sent_at, outside })
    })?;
    lines.collect()
}

/// How many lines [`forget`] would erase.
pub(crate) fn count_of(db: &Connection, session: &SessionId) -> Result<usize> {
    let sql = format!("SELECT count(*) {OF_SESSION}");
    db.query_one(&sql, place_and_person(session), |row| row.get(0)).map(|count: u32| count as usize)
}

/// Erases the lines of the session's place: its person's if it is one person's, or else all.
pub(crate) fn forget(db: &Connection, session: &SessionId) -> Result<()> {
    db.execute(&format!("DELETE {OF_SESSION}"), place_and_person(session)).map(drop)
}

fn place_and_person(session: &SessionId) -> (&str, Option<&str>) {
    match session.as_str().rsplit_once(':') {
        Some((place, person)) if place.contains(':') => (place, Some(person)),
        _ => (session.as_str(), None),
    }
}
