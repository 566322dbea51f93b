//! Erasing that nobody waits for, which the journal's thread does when it has nothing else to do:
//! files that no event came to name, and each forget that was cut off.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rusqlite::Result;
use tracing::{info, warn};
use turngate_gateway::ports::Position;
use turngate_gateway::types::SessionId;

use super::{Progress, forget};
use crate::database::Database;
use crate::{files, folder};

const RETRY_AFTER: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct Leftovers {
    /// When to take the next step. None if nothing is left.
    pub(crate) due: Option<Instant>,
    forgets: Vec<(SessionId, Position)>,
    /// Something has been erased that the log still holds.
    unscrubbed: bool,
    /// The sessions that have stored a file since they last rested.
    with_files: HashSet<SessionId>,
}

impl Leftovers {
    pub(crate) fn note_file(&mut self, session: &SessionId) {
        self.with_files.insert(session.clone());
    }

    pub(crate) fn may_have_files_of(&self, session: &SessionId) -> bool {
        self.with_files.contains(session)
    }

    /// Once the rest is committed.
    pub(crate) fn note_rest(&mut self, session: &SessionId) {
        if self.with_files.remove(session) {
            self.due = Some(Instant::now());
        }
    }

    pub(super) fn retry_forget(&mut self, session: SessionId, until: Position) {
        self.forgets.retain(|(other, _)| *other != session);
        self.forgets.push((session, until));
        self.due.get_or_insert(Instant::now() + RETRY_AFTER);
    }
}

impl Database {
    /// Takes up what the last run left.
    pub(crate) fn find_leftovers(&mut self) -> Result<()> {
        let has_files = files::discard_all_unnamed(&self.connection)?;
        self.leftovers.forgets = forget::unfinished(&self.connection)?;
        for (session, _) in &self.leftovers.forgets {
            warn!(%session, "`turngate forget` was cut off, and goes on now");
        }
        self.leftovers.due = (has_files || !self.leftovers.forgets.is_empty()).then(Instant::now);
        Ok(())
    }

    pub(crate) fn erase_some_leftovers(&mut self) -> Result<()> {
        let outcome = self.next_leftovers();
        if let Err(error) = &outcome
            && !folder::is_damage(error)
        {
            warn!("what is left to erase has to wait: {error}; check the disk under data_dir");
            _ = self.scrub();
        }
        if !matches!(outcome, Ok(true)) {
            self.leftovers.due = Some(Instant::now() + RETRY_AFTER);
        }
        outcome.map(drop)
    }

    /// False if a reader is in the way.
    fn next_leftovers(&mut self) -> Result<bool> {
        let forget = self.leftovers.forgets.last().cloned();
        let progress = self.erase_some(|step| {
            forget.as_ref().map_or(Ok(()), |(session, until)| step.forget(session, *until))
        })?;
        match (progress, forget) {
            (Progress::ReaderInTheWay, _) => return Ok(false),
            (Progress::Erased(_), _) => self.leftovers.unscrubbed = true,
            (Progress::Done, Some((session, until))) => {
                if !self.end_forget(&session, until)? {
                    return Ok(false);
                }
                info!(%session, "finished the `turngate forget` that was cut off");
                self.leftovers.forgets.pop();
                self.leftovers.unscrubbed = false;
            }
            (Progress::Done, None) => {
                if self.leftovers.unscrubbed && !self.scrub()? {
                    return Ok(false);
                }
                self.leftovers.unscrubbed = false;
                self.leftovers.due = None;
            }
        }
        Ok(true)
    }
}
