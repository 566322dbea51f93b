//! Snapshots, which are only a shortcut, and so are refused or ignored wherever there is doubt.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension, Result};
use turngate_gateway::types::SessionId;

/// A snapshot is written and read in one go.
pub(crate) const MAX_SNAPSHOT_BYTES: usize = 8 << 20;
const MAX_INTACT_SESSIONS: usize = 4096;

/// The sessions of which nothing has been erased since they were loaded. Any other may still hold
/// erased text in memory, which its snapshot would bring back.
#[derive(Default)]
pub(crate) struct IntactSessions(HashSet<SessionId>);

impl IntactSessions {
    pub(crate) fn note_load(&mut self, session: SessionId) {
        if self.0.len() == MAX_INTACT_SESSIONS {
            self.0.clear();
        }
        self.0.insert(session);
    }

    pub(crate) fn note_erasure(&mut self, session: &SessionId) {
        self.0.remove(session);
    }

    pub(crate) fn contains(&self, session: &SessionId) -> bool {
        self.0.contains(session)
    }
}

pub(crate) fn save(db: &Connection, session: &SessionId, state: &str) -> Result<()> {
    db.prepare_cached(
        "INSERT OR REPLACE INTO snapshots
         SELECT session, seq, ?2 FROM events WHERE session = ?1 ORDER BY seq DESC LIMIT 1",
    )?
    .execute([session.as_str(), state])
    .map(drop)
}

/// The snapshot, with the seq of the last event that it covers. One from before `load_from` is
/// ignored, since it would not be followed by the events between the two.
pub(crate) fn load(db: &Connection, session: &SessionId) -> Result<Option<(i64, String)>> {
    let mut query = db.prepare_cached(
        "SELECT seq, state FROM snapshots JOIN sessions USING (session)
         WHERE session = ? AND seq >= load_from",
    )?;
    let saved = query.query_one([session.as_str()], |row| {
        // One that is being erased begins with zeros.
        let state = row.get_ref(1)?.as_str().ok().filter(|state| !state.starts_with('\0'));
        Ok(row.get(0).ok().zip(state.map(str::to_owned)))
    });
    saved.optional().map(Option::flatten)
}
