//! Finding turns. No index names them, since every write would pay for it; instead the journal is
//! read from its end, where the turns that anyone asks about lie.

use std::collections::{HashMap, HashSet};
use std::io::Cursor;
use std::iter::repeat;
use std::ops::{ControlFlow, RangeInclusive};

use jiff::Timestamp;
use memchr::memmem;
use rusqlite::{Connection, Result, Row, params};
use turngate_gateway::types::{EndingKind, Entry, Event, FileId, SessionId, TurnId};

use crate::upgrade::inline::{self, Inline};

/// An id as long as a short one is looked for among this many of the newest events first.
const RECENT_EVENTS: i64 = 100_000;
const OPENS_A_TURN: &str = r#"(event GLOB '{"received":*' OR event GLOB '{"requested":*'
    OR event GLOB '{"triggered":*')"#;
/// `?1` is a session's name, or the platform, the chat or the job that its name begins with.
const IS_SELECTED: &str = "(session = ?1 OR instr(session, ?1 || ':') = 1
    OR instr(session, ?1 || '/') = 1 OR instr(session, ?1 || '@') = 1)";

/// A trigger or an `/mcp` client's call, and all that followed from it.
pub struct StoredTurn {
    pub id: TurnId,
    pub session: SessionId,
    /// Its session has had a checkpoint since, so nothing more will come of it.
    pub settled: bool,
    /// Oldest first.
    events: Vec<Unparsed>,
}

struct Unparsed {
    at: Timestamp,
    turn: Option<TurnId>,
    json: String,
}

impl Unparsed {
    fn of(row: &Row<'_>) -> Result<Self> {
        let json = row.get_ref("event")?.as_bytes().unwrap_or_default();
        Ok(Self {
            at: Timestamp::from_millisecond(row.get("at")?).unwrap_or_default(),
            turn: row.get::<_, Option<i64>>("turn")?.map(TurnId),
            json: from_format_1(json).unwrap_or_else(|| String::from_utf8_lossy(json).into()),
        })
    }

    fn name(&self) -> &str {
        self.json.split('"').nth(1).unwrap_or_default()
    }

    fn parse(&self) -> Option<Entry> {
        Some(Entry { at: self.at, turn: self.turn, event: serde_json::from_str(&self.json).ok()? })
    }
}

/// Today's form of an event that has its files inline. A reader has no use for their ids.
fn from_format_1(json: &[u8]) -> Option<String> {
    memmem::find(json, inline::KEY.as_bytes())?;
    Inline::read(json).ok()??.rewrite(Cursor::new(json), repeat(FileId(0))).ok()
}

impl StoredTurn {
    /// The turn's entries, oldest first, without any that cannot be read.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.events.iter().filter_map(Unparsed::parse)
    }

    /// Whether any call of its got as far as an entry. This is far cheaper than reading them.
    pub fn has_calls(&self) -> bool {
        self.events
            .iter()
            .any(|it| it.name().starts_with("call_") || it.name() == "approval_wanted")
    }

    /// How the turn ended. This is far cheaper than reading its entries.
    pub fn ending(&self) -> Option<EndingKind> {
        match self.events.iter().rfind(|it| it.name() == "ended")?.parse()?.event {
            Event::Ended { ending, .. } => Some(ending),
            _ => None,
        }
    }
}

pub(super) fn sessions_named(db: &Connection, name: &str) -> Result<Vec<SessionId>> {
    let mut query = db.prepare(&format!("SELECT session FROM sessions WHERE {IS_SELECTED}"))?;
    query.query_map([name], |row| row.get::<_, String>(0).map(SessionId::new))?.collect()
}

pub(super) fn visit(
    db: &Connection,
    session: Option<&str>,
    since: Timestamp,
    mut visit: impl FnMut(StoredTurn) -> ControlFlow<()>,
) -> Result<()> {
    let named = session.map(|name| sessions_named(db, name)).transpose()?;
    let (condition, name) = match named.as_deref() {
        None => ("?1 IS NULL", None),
        Some([]) => return Ok(()),
        Some([only]) => ("session = ?1", Some(only.as_str())),
        Some(_) => (IS_SELECTED, session),
    };
    let sql = format!("SELECT * FROM events WHERE {condition} ORDER BY seq DESC");
    let mut query = db.prepare(&sql)?;
    let mut rows = query.query([name])?;
    let mut later_events = HashMap::<_, Vec<_>>::new();
    let mut checkpointed = HashSet::new();
    while let Some(row) = rows.next()? {
        let event = Unparsed::of(row)?;
        match (event.turn, event.name()) {
            _ if event.at < since => break,
            // The stored name of a checkpoint.
            (_, "rested") => _ = checkpointed.insert(row.get::<_, String>("session")?),
            // Temporary messages have ids of their own, which name no turn.
            (None, _) | (_, "placard_up" | "placard_down") => {}
            (Some(id), "announced") => _ = later_events.remove(&id),
            (Some(id), "received" | "requested" | "triggered") => {
                let mut events = later_events.remove(&id).unwrap_or_default();
                events.push(event);
                events.reverse();
                let session: String = row.get("session")?;
                let settled = checkpointed.contains(&session);
                let session = SessionId::new(session);
                if visit(StoredTurn { id, session, settled, events }).is_break() {
                    break;
                }
            }
            (Some(id), _) => later_events.entry(id).or_default().push(event),
        }
    }
    Ok(())
}

pub(super) fn among(
    db: &Connection,
    ids: &RangeInclusive<TurnId>,
    max_count: u32,
) -> Result<Vec<StoredTurn>> {
    let max_count = if ids.start() == ids.end() { 1 } else { max_count };
    let mut query = db.prepare(&format!(
        "SELECT seq, session, turn FROM events
                 WHERE seq > (SELECT max(seq) FROM events) - ?1 AND turn BETWEEN ?2 AND ?3
                 AND {OPENS_A_TURN} ORDER BY seq DESC LIMIT ?4"
    ))?;
    let mut among_newest = |events: i64| -> Result<Vec<(i64, String, i64)>> {
        let bounds = params![events, ids.start().0, ids.end().0, max_count];
        query.query_map(bounds, |row| row.try_into())?.collect()
    };
    let is_specific = ids.start().short() == ids.end().short();
    let mut found = if is_specific { among_newest(RECENT_EVENTS)? } else { Vec::new() };
    if found.is_empty() {
        found = among_newest(i64::MAX)?;
    }
    let load = |(seq, session, id)| load(db, seq, SessionId::new(session), TurnId(id));
    found.into_iter().map(load).collect()
}

fn load(db: &Connection, first: i64, session: SessionId, id: TurnId) -> Result<StoredTurn> {
    let mut query = db.prepare_cached(
        "SELECT * FROM events WHERE session = ? AND seq >= ? AND (turn = ? OR turn IS NULL)
         ORDER BY seq",
    )?;
    let rows = query.query_map(params![session.as_str(), first, id.0], Unparsed::of)?;
    let mut turn = StoredTurn { id, session, settled: false, events: Vec::new() };
    for event in rows {
        let event = event?;
        turn.settled = event.name() == "rested";
        if turn.settled {
            break;
        }
        if event.turn.is_some() || event.name() == "episode_ended" {
            turn.events.push(event);
        }
    }
    Ok(turn)
}
