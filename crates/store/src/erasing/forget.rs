//! `turngate forget`.

use rusqlite::{Connection, Result, params};
use turngate_gateway::ports::{NotErased, Position};
use turngate_gateway::types::SessionId;

use super::{Progress, Step, Unerased};
use crate::database::Database;
use crate::{Store, files};

impl Store {
    pub(crate) async fn erase_forgotten(
        &self,
        session: &SessionId,
        until: Position,
    ) -> Result<usize, NotErased> {
        let unerased = match self.try_to_forget(session, until).await {
            Ok(events) => return Ok(events),
            Err(unerased) => unerased,
        };
        let name = session.clone();
        let give_up = move |db: &mut Database| {
            db.leftovers.retry_forget(name, until);
            db.scrub()
        };
        _ = self.step(give_up).await;
        Err(NotErased(match unerased {
            Unerased::Reader => format!(
                "{unerased}. When that has ended, run `turngate forget {session}`, which clears \
                 the log even if it then finds nothing stored"
            ),
            Unerased::Disk(_) => format!("{unerased}. Then run `turngate forget {session}` again"),
        }))
    }

    async fn try_to_forget(&self, session: &SessionId, until: Position) -> Result<usize, Unerased> {
        let name = session.clone();
        let erase = move |db: &mut Database| db.erase_some(|step| step.forget(&name, until));
        let erased = self.erase_in_steps(erase).await?;
        let name = session.clone();
        self.erase_in_steps(move |db| db.end_forget(&name, until).map(Progress::done_if)).await?;
        Ok(erased.events)
    }
}

impl Database {
    pub(crate) fn begin_forget(&mut self, session: &SessionId) -> Result<Position> {
        self.intact.note_erasure(session);
        self.with_reserve(|Self { connection, arrivals, .. }, _| {
            let db = connection.transaction()?;
            let sql = "SELECT coalesce(max(seq), 0) FROM events WHERE session = ?";
            let until: i64 = db.query_one(sql, [session.as_str()], |row| row.get(0))?;
            let both = params![session.as_str(), until];
            db.execute("INSERT OR REPLACE INTO forgets VALUES (?1, ?2)", both)?;
            db.execute(
                "UPDATE sessions SET load_from = ?2 + 1, resting = 1 WHERE session = ?1",
                both,
            )?;
            files::discard_unnamed(&db, session, arrivals)?;
            db.commit().map(|()| Position(until))
        })
    }

    /// Once its events are erased. False if a reader keeps their text in the log.
    pub(super) fn end_forget(&mut self, session: &SessionId, until: Position) -> Result<bool> {
        let scrubbed = self.scrub()?;
        if scrubbed {
            self.with_reserve(|db, _| {
                let sql = "DELETE FROM forgets WHERE session = ? AND until <= ?";
                db.connection.execute(sql, params![session.as_str(), until.0])
            })?;
        }
        Ok(scrubbed)
    }
}

impl Step<'_> {
    pub(super) fn forget(&mut self, session: &SessionId, until: Position) -> Result<()> {
        self.events(
            "SELECT seq, session, octet_length(event) FROM events
             WHERE session = ? AND seq <= ? ORDER BY seq LIMIT ?",
            params![session.as_str(), until.0, self.max_rows()],
        )
    }
}

pub(super) fn unfinished(db: &Connection) -> Result<Vec<(SessionId, Position)>> {
    let mut query = db.prepare("SELECT session, until FROM forgets")?;
    let rows = query
        .query_map([], |row| Ok((SessionId::new(row.get::<_, String>(0)?), Position(row.get(1)?))));
    rows?.collect()
}
