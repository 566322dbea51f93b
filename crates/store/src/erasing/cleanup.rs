//! Erasing that nobody waits for, which the journal's thread does when it has nothing else to do:
//! files that no event came to name, and each forget that was cut off.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rusqlite::Result;
use tracing::{info, warn};
use turngate_gateway::ports::Position;
use turngate_gateway::types::SessionId;

use super::forget::{self, end_forget, erase_events};
use super::{Progress, clear_log, erase_some};
use crate::database::Database;
use crate::{files, folder};

const RETRY_AFTER: Duration = Duration::from_mins(1);
/// A reader may be one of our own searches, which is soon over.
const RETRY_AFTER_READER: Duration = Duration::from_secs(1);

/// Work is left exactly while `due` is set. Each step erases discarded files first, and then events
/// of the last of `forgets`. A forget leaves the list, and `due` is cleared, only once the log no
/// longer holds what was erased. A failure or a reader moves `due` back.
#[derive(Default)]
pub(crate) struct Cleanup {
    /// When to take the next step. None if nothing is left.
    pub(crate) due: Option<Instant>,
    forgets: Vec<(SessionId, Position)>,
    /// Something has been erased that the log still holds.
    log_holds_erased: bool,
    /// The sessions that have stored a file since their last checkpoint.
    with_files: HashSet<SessionId>,
}

impl Cleanup {
    pub(crate) fn note_file(&mut self, session: &SessionId) {
        self.with_files.insert(session.clone());
    }

    pub(crate) fn may_have_files_of(&self, session: &SessionId) -> bool {
        self.with_files.contains(session)
    }

    /// Call this once the checkpoint is committed.
    pub(crate) fn note_checkpoint(&mut self, session: &SessionId) {
        if self.with_files.remove(session) {
            self.due = Some(Instant::now());
        }
    }

    pub(super) fn retry_clearing_log(&mut self) {
        self.log_holds_erased = true;
        self.due.get_or_insert(Instant::now() + RETRY_AFTER);
    }

    pub(super) fn retry_forget(&mut self, session: SessionId, until: Position) {
        self.forgets.retain(|(other, _)| *other != session);
        self.forgets.push((session, until));
        self.due.get_or_insert(Instant::now() + RETRY_AFTER);
    }
}

/// Takes up what the last run left.
pub(crate) fn find_work(database: &mut Database) -> Result<()> {
    let has_files = files::discard_all_unnamed(&database.connection)?;
    database.cleanup.forgets = forget::unfinished(&database.connection)?;
    for (session, _) in &database.cleanup.forgets {
        warn!(%session, "`turngate forget` was cut off, and goes on now");
    }
    let has_work = has_files || !database.cleanup.forgets.is_empty();
    database.cleanup.due = if has_work { Some(Instant::now()) } else { None };
    Ok(())
}

pub(crate) fn run_step(database: &mut Database) -> Result<()> {
    let outcome = try_step(database);
    if let Err(error) = &outcome
        && !folder::is_damage(error)
    {
        warn!("what is left to erase has to wait: {error}; check the disk under data_dir");
        _ = clear_log(database);
    }
    match outcome {
        Ok(true) => {}
        Ok(false) => database.cleanup.due = Some(Instant::now() + RETRY_AFTER_READER),
        Err(_) => database.cleanup.due = Some(Instant::now() + RETRY_AFTER),
    }
    outcome.map(drop)
}

/// False if a reader is in the way.
fn try_step(database: &mut Database) -> Result<bool> {
    let forget = database.cleanup.forgets.last().cloned();
    let progress = erase_some(database, |step| match &forget {
        Some((session, until)) => erase_events(step, session, *until),
        None => Ok(()),
    })?;
    match (progress, forget) {
        (Progress::BlockedByReader, _) => return Ok(false),
        (Progress::Erased(_), _) => database.cleanup.log_holds_erased = true,
        (Progress::Done, Some((session, until))) => {
            if !end_forget(database, &session, until)? {
                return Ok(false);
            }
            info!(%session, "finished the `turngate forget` that was cut off");
            database.cleanup.forgets.pop();
            database.cleanup.log_holds_erased = false;
        }
        (Progress::Done, None) => {
            if database.cleanup.log_holds_erased && !clear_log(database)? {
                return Ok(false);
            }
            database.cleanup.log_holds_erased = false;
            database.cleanup.due = None;
        }
    }
    Ok(true)
}
