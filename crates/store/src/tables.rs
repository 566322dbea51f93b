//! The statements that write and read the tables.

use jiff::Timestamp;
use rusqlite::{Connection, Result, Row, params};
use serde::Serialize;
use tracing::error;
use turngate_gateway::ports::{Accepted, KnownChat, LoadFrom, PAGE_BYTES, Page, Position};
use turngate_gateway::types::{
    Cause, Cost, Day, Entry, Event, Id, Membership, Message, PairedUser, SessionId, TurnId,
};

use crate::erasing::retention::MAX_CLOCK_LEAD;
use crate::{counted, files, jobs, notes, snapshots};

/// A longer event is never read into memory. Only a format-1 event that could not be migrated
/// comes near it.
pub(crate) const MAX_EVENT_BYTES: usize = 32 << 20;

pub(crate) fn accept(db: &Connection, session: &SessionId, entries: &[Entry]) -> Result<Accepted> {
    if let Some(first) = entries.first()
        && !is_new(db, session, &first.event)?
    {
        return Ok(Accepted::Duplicate);
    }
    let mut appender = Appender::default();
    for entry in entries {
        appender.append(db, session, entry)?;
    }
    Ok(Accepted::New)
}

fn is_new(db: &Connection, session: &SessionId, trigger: &Event) -> Result<bool> {
    if let Event::Triggered(occasion) = trigger
        && let Cause::Run(run) = &occasion.cause
    {
        return Ok(jobs::of_session(db, session)?.is_some_and(|job| job.admits(run)));
    }
    let Some([platform, chat, id]) = key_of(trigger) else { return Ok(true) };
    let sql = "SELECT 1 FROM messages WHERE platform = ?1 AND chat = ?2 AND id IN (?3, ?3 || ?4)";
    Ok(!db.prepare_cached(sql)?.exists([platform, chat, id, key_suffix(trigger)])?)
}

/// A blank message leaves its id free, for the edit that fills it in.
fn key_suffix(event: &Event) -> &'static str {
    match event {
        Event::Received { message, .. } if message.is_blank() => " blank",
        _ => "",
    }
}

/// The row of `messages` by which a second copy of this trigger is known.
fn key_of(event: &Event) -> Option<[&str; 3]> {
    match event {
        // An edit has its message's id. Its session knows a second copy by its text.
        Event::Received { message, circumstances, .. } if circumstances.replaces.is_none() => {
            Some([&message.place.platform, message.place.chat.as_str(), message.id.as_str()])
        }
        Event::Triggered(occasion) if let Cause::Hook(call) = &occasion.cause => {
            Some(["hook", &call.hook, call.key.as_deref()?])
        }
        _ => None,
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

/// Appends within one transaction. Entries come in runs, and only the first has to wake its session.
#[derive(Default)]
pub(crate) struct Appender<'a> {
    awake: Option<&'a SessionId>,
}

impl<'a> Appender<'a> {
    pub(crate) fn append(
        &mut self,
        db: &Connection,
        session: &'a SessionId,
        entry: &Entry,
    ) -> Result<()> {
        if self.awake != Some(session) {
            db.prepare_cached(
                "INSERT INTO sessions VALUES (?1, 0, 0, ?2)
                 ON CONFLICT DO UPDATE SET resting = 0, active = ?2 WHERE resting",
            )?
            .execute(params![session.as_str(), entry.at.as_millisecond()])?;
        }
        self.awake = Some(session).filter(|_| !matches!(entry.event, Event::Checkpoint { .. }));
        insert(db, session, entry)
    }
}

fn insert(db: &Connection, session_id: &SessionId, entry: &Entry) -> Result<()> {
    let session = session_id.as_str();
    let at = entry.at.as_millisecond();
    let json = to_json(&entry.event)?;
    let seq = db
        .prepare_cached("INSERT INTO events (session, turn, at, event) VALUES (?, ?, ?, ?)")?
        .insert(params![session, entry.turn.map(|turn| turn.0), at, json])?;

    for file in entry.event.files() {
        files::note_use(db, file.id, seq)?;
    }
    if let Some([platform, chat, id]) = key_of(&entry.event) {
        db.prepare_cached("INSERT INTO messages VALUES (?, ?, ? || ?, ?)")?.execute(params![
            platform,
            chat,
            id,
            key_suffix(&entry.event),
            at
        ])?;
    }
    jobs::note_entry(db, session_id, entry, seq)?;

    match &entry.event {
        Event::Received { message, membership, circumstances } => {
            for chat in [&message.place.chat].into_iter().chain(&circumstances.thread) {
                move_chat_position(db, chat, message, membership, at)?;
            }
        }
        Event::Counted { payer } => counted::add(db, payer, at)?,
        Event::Briefed(briefing) if let Some(version) = briefing.notes => {
            notes::hold(db, session_id, version)?;
        }
        Event::Checkpoint { keep_from: Some(turn), .. } => {
            db.prepare_cached(
                "UPDATE sessions SET resting = 1, active = ?3, load_from = coalesce(
                     (SELECT seq FROM events
                      WHERE session = ?1 AND seq >= load_from AND turn = ?2 ORDER BY seq LIMIT 1),
                     load_from)
                 WHERE session = ?1",
            )?
            .execute(params![session, turn.0, at])?;
        }
        Event::Checkpoint { keep_from: None, .. } => {
            db.prepare_cached(
                "UPDATE sessions SET resting = 1, active = ?, load_from = ? WHERE session = ?",
            )?
            .execute(params![at, seq, session])?;
        }
        Event::Charged { payer, cost } => {
            // A sum that overflows becomes a real, which the cast brings back in range.
            db.prepare_cached(
                "INSERT INTO spend VALUES (?1, ?2, ?3)
                 ON CONFLICT DO UPDATE SET cost = CAST(cost + ?3 AS INTEGER)",
            )?
            .execute(params![Day::of(entry.at).0, payer, cost.0])?;
        }
        _ => {}
    }
    Ok(())
}

fn move_chat_position(
    db: &Connection,
    chat: &Id,
    message: &Message,
    membership: &Membership,
    at: i64,
) -> Result<()> {
    let platform = message.place.platform.as_str();
    let chat = chat.as_str();
    let id = message.id.as_str();
    let guild = membership.guild.as_ref().map(Id::as_str);
    let sent_at = message.sent_at.as_millisecond();
    // A date that a wrong clock gave would otherwise hold the position until that day came.
    let ahead = at.max(sent_at).saturating_add(limit(MAX_CLOCK_LEAD.as_millis()));
    db.prepare_cached(
        "INSERT INTO chats VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT DO UPDATE SET message = ?4, sent_at = ?5 WHERE sent_at <= ?5 OR sent_at > ?6",
    )?
    .execute(params![platform, chat, guild, id, sent_at, ahead])
    .map(drop)
}

pub(crate) fn load(db: &Connection, session: &SessionId, from: LoadFrom) -> Result<Page> {
    let (after, snapshot) = match from {
        LoadFrom::Snapshot => snapshots::load(db, session)?.unzip(),
        LoadFrom::Beginning => (None, None),
        LoadFrom::After(position) => (Some(position.0), None),
    };
    let mut page = Page { snapshot, ..Page::default() };
    let mut query = db.prepare_cached(
        "SELECT seq, turn, at, CASE WHEN octet_length(event) <= ?3 THEN event END FROM events
         WHERE session = ?1
         AND seq >= (SELECT max(load_from, ?2 + 1) FROM sessions WHERE session = ?1)
         ORDER BY seq",
    )?;
    let mut rows =
        query.query(params![session.as_str(), after.unwrap_or(0), limit(MAX_EVENT_BYTES)])?;
    while let Some(row) = rows.next()? {
        page.bytes += row.get_ref(3)?.as_bytes().unwrap_or_default().len();
        page.entries.extend(entry(row)?);
        if page.bytes >= PAGE_BYTES {
            page.more_after = Some(Position(row.get(0)?));
            break;
        }
    }
    Ok(page)
}

/// The row begins with `seq`, `turn`, `at` and `event`.
/// None for a row that makes no sense: one bad row must not make a session unusable.
pub(crate) fn entry(row: &Row<'_>) -> Result<Option<Entry>> {
    let seq: i64 = row.get(0)?;
    let turn: Option<i64> = row.get(1)?;
    let at = Timestamp::from_millisecond(row.get(2)?).unwrap_or_default();
    match serde_json::from_slice(row.get_ref(3)?.as_bytes().unwrap_or_default()) {
        Ok(event) => Ok(Some(Entry { at, turn: turn.map(TurnId), event })),
        Err(error) => {
            error!(seq, "skipped a journal entry that cannot be read: {error}");
            Ok(None)
        }
    }
}

pub(crate) fn unfinished(db: &Connection) -> Result<Vec<SessionId>> {
    let mut query = db.prepare("SELECT session FROM sessions WHERE NOT resting")?;
    query.query_map([], |row| row.get::<_, String>(0).map(SessionId::new))?.collect()
}

pub(crate) fn recent_sessions(db: &Connection, max_count: usize) -> Result<Vec<SessionId>> {
    let mut query = db.prepare("SELECT session FROM sessions ORDER BY active DESC LIMIT ?")?;
    query
        .query_map([limit(max_count)], |row| row.get::<_, String>(0).map(SessionId::new))?
        .collect()
}

pub(crate) fn spent_on(db: &Connection, day: Day) -> Result<Vec<(String, Cost)>> {
    let mut query = db.prepare("SELECT payer, cost FROM spend WHERE day = ?")?;
    query.query_map([day.0], |row| Ok((row.get(0)?, Cost(row.get(1)?))))?.collect()
}

pub(crate) fn recent_chats(
    db: &Connection,
    platform: &str,
    max_count: usize,
) -> Result<Vec<KnownChat>> {
    let mut query = db.prepare(
        "SELECT chat, guild, message FROM chats WHERE platform = ? ORDER BY sent_at DESC LIMIT ?",
    )?;
    let chats = query.query_map(params![platform, limit(max_count)], |row| {
        let (chat, guild, message): (String, Option<String>, String) = row.try_into()?;
        Ok(KnownChat {
            chat: Id::new(chat),
            guild: guild.map(Id::new),
            last_message: Id::new(message),
        })
    })?;
    chats.collect()
}

pub(crate) fn paired(db: &Connection) -> Result<Vec<PairedUser>> {
    let mut query = db.prepare("SELECT platform, user, name FROM paired")?;
    let people = query.query_map([], |row| {
        let (platform, user, name): (_, String, _) = row.try_into()?;
        Ok(PairedUser { platform, user: Id::new(user), name })
    })?;
    people.collect()
}

pub(crate) fn set_paired(db: &Connection, person: &PairedUser, paired: bool) -> Result<()> {
    let platform = &person.platform;
    let user = person.user.as_str();
    db.execute("DELETE FROM paired WHERE platform = ? AND user = ?", [platform, user])?;
    if paired {
        db.execute("INSERT INTO paired VALUES (?, ?, ?)", [platform, user, &person.name])?;
    }
    Ok(())
}

pub(crate) fn limit(max_count: impl TryInto<i64>) -> i64 {
    max_count.try_into().unwrap_or(i64::MAX)
}
