//! Putting messages into the index, and taking them out.
//!
//! A message's id is its session's number and then its seq, so a session is one range of ids. Its
//! terms are stored with it, so erasing does not depend on how a later release splits words.

use std::fmt::Write;

use rusqlite::{Connection, OptionalExtension, Result, params};
use turngate_gateway::types::SessionId;

use super::words::{self, Term};
use crate::tables::{self, MAX_EVENT_BYTES, limit};

/// The index `said_by_time` has this number too.
pub(super) const SEQ_BITS: u32 = 36;
pub(super) const MAX_SEQ: i64 = (1 << SEQ_BITS) - 1;
/// A step ends once it has this many terms, or has read this many bytes.
const STEP_TERMS: usize = 512;
const STEP_BYTES: usize = 1 << 20;

const CREATE: &str = "
    CREATE VIRTUAL TABLE said_terms
    USING fts5(terms, content = '', detail = none, columnsize = 0, tokenize = ascii);
    INSERT INTO said_terms (said_terms, rank) VALUES ('secure-delete', 1)";
/// An event's size, and whether it may have been said.
const SIZE_AND_KIND: &str = r#"
    SELECT octet_length(event), CASE WHEN octet_length(event) > ?2 THEN 0
        ELSE event GLOB '{"received":*' OR event GLOB '{"replied":*' END
    FROM events WHERE seq = ?1"#;
/// Gives an event, unless it is forgotten or indexed.
const UNINDEXED: &str = "
    SELECT seq, turn, at, event, session FROM events WHERE seq = ?1
    AND NOT EXISTS (SELECT 1 FROM forgets WHERE forgets.session = events.session AND until >= ?1)
    AND NOT EXISTS (SELECT 1 FROM said_sessions JOIN said ON id = number << 36 | ?1
                    WHERE said_sessions.session = events.session)";

/// What a session's words are hashed with. The topics of one chat have terms that no other chat has,
/// so that one look finds a word in all of them.
pub(super) fn prefix_of(session: &str) -> &str {
    session.find('/').map_or("", |slash| &session[..=slash])
}

/// Indexes as many of these events as make one step, and returns how many that were.
pub(super) fn add_some(db: &Connection, seqs: &[i64]) -> Result<usize> {
    let mut added = Vec::new();
    let (mut taken, mut term_count, mut bytes) = (0, 0, 0);
    let mut query = db.prepare_cached(UNINDEXED)?;
    let mut size_and_kind = db.prepare_cached(SIZE_AND_KIND)?;
    while let Some(&seq) = seqs.get(taken).filter(|_| term_count < STEP_TERMS && bytes < STEP_BYTES)
    {
        taken += 1;
        let kind = size_and_kind.query_one([seq, limit(MAX_EVENT_BYTES)], |row| row.try_into());
        let (size, may_be_said): (u32, bool) = kind.optional()?.unwrap_or_default();
        // Every event is read to tell its kind.
        bytes += size as usize;
        if !may_be_said {
            continue;
        }
        let found = query.query_one([seq], |row| {
            Ok((tables::entry(row)?, SessionId::new(row.get::<_, String>(4)?)))
        });
        let Some((Some(entry), session)) = found.optional()? else { continue };
        let Some((speaker, text)) = entry.event.said().filter(|_| is_conversation(&session)) else {
            continue;
        };
        let terms = terms_of(&session, speaker.into_iter().chain([text]));
        term_count += terms.len();
        let id = count_message(db, &session)? << SEQ_BITS | seq;
        db.prepare_cached("INSERT INTO said VALUES (?, ?, ?)")?.execute(params![
            id,
            entry.at.as_millisecond(),
            stored(&terms)
        ])?;
        added.push((id, terms));
    }
    if !added.is_empty() && !db.table_exists(None, "said_terms")? {
        db.execute_batch(CREATE)?;
    }
    // FTS5 begins a new segment whenever an id is lower than the last.
    added.sort_unstable_by_key(|(id, _)| *id);
    for (id, terms) in added {
        insert_terms(db, id, &terms)?;
    }
    Ok(taken)
}

fn is_conversation(session: &SessionId) -> bool {
    !session.is_unattended() && !session.as_str().starts_with("mcp:")
}

/// In order, and each once.
fn terms_of<'a>(session: &SessionId, texts: impl Iterator<Item = &'a str>) -> Vec<Term> {
    let prefix = prefix_of(session.as_str());
    let mut terms = Vec::new();
    for text in texts {
        words::visit(text, |_, word| terms.push(Term::of(prefix, word)));
    }
    terms.sort_unstable();
    terms.dedup();
    terms
}

/// Returns the session's number.
fn count_message(db: &Connection, session: &SessionId) -> Result<i64> {
    db.prepare_cached(
        "INSERT INTO said_sessions (session, messages) VALUES (?, 1)
         ON CONFLICT DO UPDATE SET messages = messages + 1 RETURNING number",
    )?
    .query_one([session.as_str()], |row| row.get(0))
}

fn insert_terms(db: &Connection, id: i64, terms: &[Term]) -> Result<()> {
    db.prepare_cached("INSERT INTO said_terms (rowid, terms) VALUES (?, ?)")?
        .execute(params![id, tokens(terms)])
        .map(drop)
}

fn stored(terms: &[Term]) -> Vec<u8> {
    terms.iter().flat_map(|term| term.0).collect()
}

/// As a query, this asks for all of them.
pub(super) fn tokens(terms: &[Term]) -> String {
    terms.iter().fold(String::new(), |mut text, term| {
        _ = write!(text, "{term} ");
        text
    })
}

/// What the index has of one event.
pub(crate) struct Indexed {
    id: i64,
    terms: Vec<Term>,
}

impl Indexed {
    pub(crate) fn find(db: &Connection, session: &SessionId, seq: i64) -> Result<Option<Self>> {
        db.prepare_cached(
            "SELECT id, terms FROM said_sessions JOIN said ON id = number << 36 | ? WHERE session = ?",
        )?
        .query_one(params![seq, session.as_str()], |row| {
            Ok(Self { id: row.get(0)?, terms: Term::all_in(row.get_ref(1)?.as_blob()?) })
        })
        .optional()
    }

    pub(crate) fn term_count(&self) -> usize {
        self.terms.len()
    }

    /// Takes `count` of its terms out. With the last of them it goes itself, and says so.
    pub(crate) fn remove_terms(self, db: &Connection, count: usize) -> Result<bool> {
        let Self { id, terms } = self;
        let (left, removed) = terms.split_at(terms.len().saturating_sub(count));
        db.prepare_cached(
            "INSERT INTO said_terms (said_terms, rowid, terms) VALUES ('delete', ?, ?)",
        )?
        .execute(params![id, tokens(removed)])?;
        if !left.is_empty() {
            // FTS5 has counted a row less, and would take the next deletion for damage.
            insert_terms(db, id, &[])?;
            db.execute("UPDATE said SET terms = ? WHERE id = ?", params![stored(left), id])?;
            return Ok(false);
        }
        let number = id >> SEQ_BITS;
        db.prepare_cached("DELETE FROM said WHERE id = ?")?.execute([id])?;
        db.prepare_cached("UPDATE said_sessions SET messages = messages - 1 WHERE number = ?")?
            .execute([number])?;
        db.prepare_cached("DELETE FROM said_sessions WHERE number = ? AND messages = 0")?
            .execute([number])?;
        Ok(true)
    }
}
