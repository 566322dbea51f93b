//! The statements for jobs, reports and zones.

use jiff::Timestamp;
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use tracing::error;
use turngate_gateway::ports::{JobChange, JobSummary, Position, WhichJobs};
use turngate_gateway::types::{Entry, Event, Job, Recalled, Report, Requester, SessionId};

use crate::tables::{limit, to_json};

/// Keeps these tables in step with the entry that has just been stored as `seq`.
pub(crate) fn note_entry(
    db: &Connection,
    session: &SessionId,
    entry: &Entry,
    seq: i64,
) -> Result<()> {
    for audience in entry.event.report().into_iter().flat_map(|report| &report.audiences) {
        db.prepare_cached("INSERT OR IGNORE INTO reports VALUES (?, ?)")?
            .execute(params![audience, seq])?;
    }
    if let Event::ZoneChosen { person, zone } = &entry.event {
        db.prepare_cached("INSERT OR REPLACE INTO zones VALUES (?, ?, ?)")?.execute([
            person,
            zone,
            session.as_str(),
        ])?;
    }
    if Job::is_changed_by(&entry.event)
        && let Some(job) = of_session(db, session)?
    {
        let name = job.name.clone();
        replace(db, &name, job.apply(entry).as_ref())?;
    }
    Ok(())
}

/// The job whose runs `session` has. A later job of the same name may have another session.
pub(crate) fn of_session(db: &Connection, session: &SessionId) -> Result<Option<Job>> {
    let Some(name) = session.job() else { return Ok(None) };
    Ok(find(db, name)?.filter(|job| job.session() == *session))
}

pub(crate) fn find(db: &Connection, name: &str) -> Result<Option<Job>> {
    let mut query = db.prepare_cached("SELECT name, job FROM jobs WHERE name = ?")?;
    Ok(query.query_one([name], job).optional()?.flatten())
}

/// Returns what the job was.
pub(crate) fn change(db: &Connection, name: &str, change: &JobChange) -> Result<Option<Job>> {
    let was = find(db, name)?;
    let changed = change(was.clone());
    if was.is_some() || changed.is_some() {
        replace(db, name, changed.as_ref())?;
    }
    Ok(was)
}

/// Returns whether there was a row.
pub(crate) fn remove(db: &Connection, name: &str) -> Result<bool> {
    Ok(db.prepare_cached("DELETE FROM jobs WHERE name = ?")?.execute([name])? > 0)
}

fn replace(db: &Connection, name: &str, job: Option<&Job>) -> Result<()> {
    let Some(job) = job else { return remove(db, name).map(drop) };
    let maker = job.maker.as_ref();
    db.prepare_cached("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?)")?
        .execute(params![
            name,
            job.due().map(Timestamp::as_millisecond),
            job.is_paused,
            job.scheduled_at.as_millisecond(),
            maker.map(|maker| maker.person.key()),
            maker.map(|maker| maker.conversation.as_str()),
            to_json(job)?,
        ])
        .map(drop)
}

pub(crate) fn list(db: &Connection, which: WhichJobs, max_count: usize) -> Result<Vec<Job>> {
    let (choice, value): (_, Value) = match which {
        WhichJobs::DueBy(moment) => ("due <= ? ORDER BY due", moment.as_millisecond().into()),
        WhichJobs::MadeBy(person) => ("maker = ? ORDER BY name", person.into()),
        WhichJobs::InFile => ("maker IS ? ORDER BY name", Value::Null),
        WhichJobs::ScheduledAfter(moment) => {
            ("scheduled_at > ? ORDER BY scheduled_at", moment.as_millisecond().into())
        }
        WhichJobs::NamedAfter(name) => ("name > ? ORDER BY name", name.into()),
    };
    let mut query = db.prepare_cached(&format!("SELECT name, job FROM jobs WHERE {choice}"))?;
    let mut rows = query.query([value])?;
    let (mut found, mut unreadable) = (Vec::new(), Vec::<String>::new());
    while found.len() < max_count
        && let Some(row) = rows.next()?
    {
        match job(row)? {
            Some(job) => found.push(job),
            None => unreadable.push(row.get(0)?),
        }
    }
    drop(rows);
    for name in unreadable {
        // It would be due for ever. If the disk takes no write now, the next listing tries again.
        _ = db.execute("UPDATE jobs SET due = NULL, is_paused = 1 WHERE name = ?", [name]);
    }
    Ok(found)
}

/// None for a row that makes no sense: one bad job must not stop the others.
fn job(row: &Row<'_>) -> Result<Option<Job>> {
    let name: String = row.get(0)?;
    let parsed = serde_json::from_slice(row.get_ref(1)?.as_bytes().unwrap_or_default());
    Ok(parsed
        .inspect_err(|error| {
            error!(name, "a job cannot be read; `turngate jobs remove` removes it: {error}");
        })
        .ok())
}

pub(crate) fn summary(db: &Connection) -> Result<JobSummary> {
    let sql = "SELECT (SELECT min(due) FROM jobs WHERE due IS NOT NULL),
                      (SELECT count(*) FROM jobs WHERE is_paused)";
    db.prepare_cached(sql)?.query_one([], |row| {
        let (due, paused): (Option<i64>, u32) = row.try_into()?;
        let next_due = due.and_then(|due| Timestamp::from_millisecond(due).ok());
        Ok(JobSummary { next_due, paused: paused as usize })
    })
}

pub(crate) fn reports(
    db: &Connection,
    audiences: &[String],
    after: Option<Position>,
    max_count: usize,
) -> Result<Vec<(Position, Recalled)>> {
    let mut query = db.prepare_cached(
        "SELECT seq, at, event FROM reports JOIN events USING (seq)
         WHERE audience = ? AND reports.seq > ? AND NOT EXISTS (
             SELECT 1 FROM forgets WHERE forgets.session = events.session AND until >= events.seq)
         ORDER BY reports.seq DESC LIMIT ?",
    )?;
    let after = after.map_or(0, |position| position.0);
    let mut found = Vec::new();
    for audience in audiences {
        for report in query.query_map(params![audience, after, limit(max_count)], report)? {
            found.extend(report?);
        }
    }
    found.sort_by_key(|(position, _)| *position);
    found.dedup_by_key(|(position, _)| *position);
    Ok(found.split_off(found.len().saturating_sub(max_count)))
}

/// None for an event that is being erased.
fn report(row: &Row<'_>) -> Result<Option<(Position, Recalled)>> {
    let position = Position(row.get(0)?);
    let at = Timestamp::from_millisecond(row.get(1)?).unwrap_or_default();
    let event =
        serde_json::from_slice::<Event>(row.get_ref(2)?.as_bytes().unwrap_or_default()).ok();
    let report = event.as_ref().and_then(Event::report);
    Ok(report
        .cloned()
        .map(|Report { source, text, taint, .. }| (position, Recalled { source, at, text, taint })))
}

pub(crate) fn last_report(db: &Connection) -> Result<Option<Position>> {
    let mut query = db.prepare_cached("SELECT max(seq) FROM reports")?;
    Ok(query.query_one([], |row| row.get::<_, Option<i64>>(0))?.map(Position))
}

pub(crate) fn zones(db: &Connection) -> Result<Vec<(String, String)>> {
    db.prepare("SELECT person, zone FROM zones")?.query_map([], |row| row.try_into())?.collect()
}

/// The sessions of the runs of all the jobs that were ever made in `conversation`.
pub(crate) fn run_sessions(db: &Connection, conversation: &SessionId) -> Result<Vec<SessionId>> {
    let mut query = db.prepare_cached(
        "SELECT session FROM sessions
         WHERE session GLOB 'job:*@*' AND substr(session, instr(session, '@') + 1) = ?",
    )?;
    let name = |row: &Row<'_>| row.get::<_, String>(0).map(SessionId::new);
    query.query_map([conversation.as_str()], name)?.collect()
}

/// Removes what was made or chosen in a session that is being forgotten.
pub(crate) fn forget(db: &Connection, session: &SessionId) -> Result<()> {
    db.execute("DELETE FROM jobs WHERE conversation = ?", [session.as_str()])?;
    db.execute("DELETE FROM zones WHERE session = ?", [session.as_str()]).map(drop)
}

/// A forgotten session loses its place among the reports, and would be told again of those that are
/// for it alone.
pub(crate) fn forget_reports_for(db: &Connection, session: &SessionId) -> Result<()> {
    // A conversation has a message among its first events. A job's many events have none.
    let sql = r#"SELECT event FROM events
                 WHERE seq IN (SELECT seq FROM events WHERE session = ? ORDER BY seq LIMIT 256)
                 AND octet_length(event) < 65536 AND event LIKE '{"received":%' LIMIT 1"#;
    let read = |row: &Row<'_>| {
        Ok(serde_json::from_slice(row.get_ref(0)?.as_bytes().unwrap_or_default()).ok())
    };
    let mut audiences = vec![session.to_string()];
    if let Some(Event::Received { message, membership, .. }) =
        db.query_one(sql, [session.as_str()], read).optional()?.flatten()
        && message.is_dm
    {
        audiences.extend(Requester::of(&message, membership).addresses());
    }
    for audience in audiences {
        db.execute("DELETE FROM reports WHERE audience = ?", [audience])?;
    }
    Ok(())
}
