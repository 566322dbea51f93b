//! The journal's thread. Whatever queued up during one commit goes into the next.
//!
//! Jobs are done in the order in which they were queued. Writes collect in a batch, which is
//! committed before any query or close that follows, and nobody is told of a write before its
//! commit. A batch that fails is tried again for as long as it takes. Meanwhile only steps of long
//! work and the cleanup may pass it, since they may make the room that it needs. Damage to the
//! database ends the thread, and nothing more is written.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};
use tracing::{error, info};
use turngate_gateway::ports::{Accepted, JobChange, NewNote, NoteAdded};
use turngate_gateway::types::{
    self, Entry, Event, Health, Id, Line, MemoryScope, PairedUser, Place, SessionId,
};
use turngate_gateway::util::backoff::Backoff;
use turngate_gateway::util::text::HumanDuration;

use crate::database::Database;
use crate::erasing::cleanup;
use crate::{files, folder, jobs, lines, marks, notes, schema, search, snapshots, tables, wal};

const MAX_PER_COMMIT: usize = 1024;
/// The log is written back to the database after about this many entries, once no job has come for
/// [`IDLE_TIME`]. SQLite would do it within a commit, and make a reply wait for two syncs.
const WRITE_BACK_AFTER: usize = 512;
const IDLE_TIME: Duration = Duration::from_millis(5);
/// A step of indexing waits for [`IDLE_TIME`] too, so that it comes between turns, but no longer than this.
const MAX_WAIT_FOR_LULL: Duration = Duration::from_millis(20);
/// A write that takes this long is reported, since a disk that hangs gives no error.
const STALLED: Duration = Duration::from_secs(10);
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

/// Returns the damage that it came upon, if any.
pub(crate) type Query = Box<dyn FnOnce(&mut Database) -> Result<(), Damage> + Send>;

#[expect(clippy::large_enum_variant, reason = "nearly every job is a write")]
pub(crate) enum Job {
    Write(Write),
    Query(Query),
    /// A step of long work. It does not wait for writes that keep failing, since it may be what
    /// makes room for them.
    Step(Query),
    /// Dropped once the database is closed.
    Close(oneshot::Sender<()>),
}

pub(crate) enum Write {
    Accept(SessionId, Vec<Entry>, oneshot::Sender<Accepted>),
    Append(SessionId, Entry),
    Snapshot(SessionId, String),
    Pair(PairedUser, bool),
    /// It is synced, and answered with what the scheduled job was.
    Job(String, JobChange, oneshot::Sender<Option<types::Job>>),
    /// It is synced, and answered with whether there was such a job.
    RemoveJob(String, oneshot::Sender<bool>),
    /// With the most characters that its scope's notes may have.
    Note(NewNote, usize, oneshot::Sender<NoteAdded>),
    RemoveNote(MemoryScope, String, oneshot::Sender<bool>),
    Line {
        place: Place,
        line: Line,
        _room: OwnedSemaphorePermit,
    },
    CleanPost(Place, Id, Timestamp),
    Commit(oneshot::Sender<()>),
    Sync(oneshot::Sender<()>),
}

impl Write {
    fn entries(&self) -> &[Entry] {
        match self {
            Self::Accept(_, entries, _) => entries,
            Self::Append(_, entry) => std::slice::from_ref(entry),
            _ => &[],
        }
    }
}

/// What a batch's writes are answered with, each kind in their order.
#[derive(Default)]
struct Answers {
    accepted: Vec<Accepted>,
    jobs: Vec<Option<types::Job>>,
    removed: Vec<bool>,
    notes: Vec<NoteAdded>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Condition {
    Idle,
    /// At work, on what it took up at this moment.
    Busy(Instant),
    /// Writes fail for now, for this reason.
    Failing(String),
    /// The writer has stopped permanently.
    Damaged(String),
}

impl Condition {
    pub(crate) fn health(&self, now: Instant) -> Health {
        match self {
            Self::Busy(since) if now.duration_since(*since) > STALLED => Health::Down(format!(
                "a write has taken over {}; check the disk under data_dir",
                HumanDuration(STALLED)
            )),
            Self::Idle | Self::Busy(_) => Health::Up,
            Self::Failing(cause) | Self::Damaged(cause) => Health::Down(cause.clone()),
        }
    }
}

/// Damage to the database, in SQLite's words.
pub(crate) struct Damage(String);

impl Damage {
    pub(crate) fn check(error: &rusqlite::Error) -> Result<(), Self> {
        if folder::is_damage(error) { Err(Self(error.to_string())) } else { Ok(()) }
    }
}

pub(crate) fn run(
    db: Database,
    lock: Option<File>,
    queue: mpsc::Receiver<Vec<Job>>,
    health: watch::Sender<Condition>,
) {
    let mut writer = Writer {
        db,
        health,
        queue,
        taken: VecDeque::new(),
        batch: Vec::new(),
        unsynced: false,
        writes_in_log: 0,
    };
    let closed = writer.serve().unwrap_or_else(|Damage(fault)| {
        _ = folder::leave_untouched(&writer.db.connection, true);
        writer.health.send_replace(Condition::Damaged(fault));
        None
    });
    drop((writer, lock, closed));
}

struct Writer {
    db: Database,
    health: watch::Sender<Condition>,
    queue: mpsc::Receiver<Vec<Job>>,
    /// Taken from the queue, and yet to be done.
    taken: VecDeque<Job>,
    batch: Vec<Write>,
    /// Something is committed that a power cut could still undo.
    unsynced: bool,
    /// Writes since the log was last written back in an idle moment.
    writes_in_log: usize,
}

impl Writer {
    fn serve(&mut self) -> Result<Option<oneshot::Sender<()>>, Damage> {
        while let Some(first) = self.next_jobs()? {
            self.note(Condition::Busy(Instant::now()));
            self.taken.extend(first);
            self.taken.extend(self.queue.try_iter().take(MAX_PER_COMMIT).flatten());
            while let Some(job) = self.taken.pop_front() {
                match job {
                    Job::Write(write) => {
                        self.batch.push(write);
                        if self.batch.len() == MAX_PER_COMMIT {
                            self.store_batch()?;
                        }
                    }
                    Job::Query(query) => {
                        self.store_batch()?;
                        self.run(query)?;
                    }
                    Job::Step(step) => {
                        // While the batch fails, its wait takes this step.
                        self.taken.push_front(Job::Step(step));
                        self.store_batch()?;
                        if let Some(Job::Step(step)) =
                            self.taken.pop_front_if(|job| matches!(job, Job::Step(_)))
                        {
                            self.run(step)?;
                        }
                    }
                    Job::Close(closed) => return self.store_batch().map(|()| Some(closed)),
                }
            }
            self.store_batch()?;
        }
        Ok(None)
    }

    fn run(&mut self, query: Query) -> Result<(), Damage> {
        query(&mut self.db)?;
        self.note(Condition::Busy(Instant::now()));
        Ok(())
    }

    /// Waits for the next jobs. None once the store is gone.
    fn next_jobs(&mut self) -> Result<Option<Vec<Job>>, Damage> {
        // A batch that had to wait may have taken some.
        if !self.taken.is_empty() {
            return Ok(Some(Vec::new()));
        }
        if self.writes_in_log >= WRITE_BACK_AFTER {
            if let Ok(jobs) = self.queue.recv_timeout(IDLE_TIME) {
                return Ok(Some(jobs));
            }
            self.writes_in_log = 0;
            // Any other failure is met, and reported, by the next commit.
            self.write_back_log().or_else(|error| Damage::check(&error))?;
        }
        let lull = Instant::now() + IDLE_TIME;
        loop {
            self.note(Condition::Idle);
            let indexing = self.db.indexing.due.map(|due| lull.clamp(due, due + MAX_WAIT_FOR_LULL));
            let Some(due) = self.db.cleanup.due.into_iter().chain(indexing).min() else {
                return Ok(self.queue.recv().ok());
            };
            match self.queue.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Timeout) => self.note(Condition::Busy(Instant::now())),
                jobs => return Ok(jobs.ok()),
            }
            let is_cleanup = self.db.cleanup.due.is_some_and(|due| due <= Instant::now());
            let step = if is_cleanup { cleanup::run_step } else { search::run_step };
            step(&mut self.db).or_else(|error| Damage::check(&error))?;
        }
    }

    fn write_back_log(&self) -> rusqlite::Result<()> {
        wal::write_back(&self.db.connection)?;
        // The first write to an emptied log syncs its header, so that too is done now.
        schema::touch(&self.db.connection)
    }

    /// Between two tries of a failing batch. It ends early after anything that may have made room.
    fn wait_for_room(&mut self, wait: Duration) -> Result<(), Damage> {
        let until = Instant::now() + wait;
        loop {
            let step = self.taken.iter().position(|job| matches!(job, Job::Step(_)));
            if let Some(Job::Step(step)) = step.and_then(|at| self.taken.remove(at)) {
                return step(&mut self.db);
            }
            if self.db.cleanup.due.is_some_and(|due| due <= Instant::now()) {
                return cleanup::run_step(&mut self.db).or_else(|error| Damage::check(&error));
            }
            let left = until.saturating_duration_since(Instant::now());
            match self.queue.recv_timeout(left) {
                Ok(jobs) => self.taken.extend(jobs),
                Err(RecvTimeoutError::Timeout) => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => {
                    std::thread::sleep(left);
                    return Ok(());
                }
            }
        }
    }

    /// Wakes nobody, since only damage is waited for.
    fn note(&self, health: Condition) {
        self.health.send_if_modified(|current| {
            *current = health;
            false
        });
    }

    /// Commits the batch, however many tries that takes, and only then tells those who wait.
    fn store_batch(&mut self) -> Result<(), Damage> {
        let mut backoff = RETRY;
        let mut failing = false;
        let results = loop {
            let error = match self.commit().or_else(|error| self.commit_in_less_room(error)) {
                Ok(results) => break results,
                Err(error) => error,
            };
            Damage::check(&error)?;
            if !failing {
                failing = true;
                let cause = format!("{error}; free some space, or check the disk under data_dir");
                error!("the journal cannot be written, so no message is taken in: {cause}");
                self.health.send_replace(Condition::Failing(cause));
            }
            self.wait_for_room(backoff.next_wait())?;
        };
        if failing {
            info!("the journal can be written again");
            self.health.send_replace(Condition::Idle);
        }
        self.writes_in_log += self.batch.len();
        let (mut accepted, mut jobs) = (results.accepted.into_iter(), results.jobs.into_iter());
        let (mut removed, mut notes) = (results.removed.into_iter(), results.notes.into_iter());
        self.db.indexing.note_entries(self.batch.iter().flat_map(Write::entries));
        for write in self.batch.drain(..) {
            match write {
                Write::Accept(.., reply) => {
                    if let Some(accepted) = accepted.next() {
                        _ = reply.send(accepted);
                    }
                }
                Write::Job(.., reply) => _ = reply.send(jobs.next().flatten()),
                Write::RemoveJob(_, reply) | Write::RemoveNote(.., reply) => {
                    _ = reply.send(removed.next() == Some(true));
                }
                Write::Note(.., reply) => {
                    if let Some(added) = notes.next() {
                        _ = reply.send(added);
                    }
                }
                Write::Commit(reply) | Write::Sync(reply) => _ = reply.send(()),
                Write::Append(session, Entry { event: Event::Checkpoint { .. }, .. }) => {
                    self.db.cleanup.note_checkpoint(&session);
                }
                Write::Append(..)
                | Write::Snapshot(..)
                | Write::Pair(..)
                | Write::Line { .. }
                | Write::CleanPost(..) => {}
            }
        }
        Ok(())
    }

    /// The log may have taken the disk's last room, while the database has pages to spare.
    fn commit_in_less_room(&mut self, error: rusqlite::Error) -> rusqlite::Result<Answers> {
        if !folder::may_lack_room(&error) {
            return Err(error);
        }
        self.batch.retain(|write| !matches!(write, Write::Snapshot(..)));
        wal::write_back(&self.db.connection)?;
        self.commit()
    }

    fn commit(&mut self) -> rusqlite::Result<Answers> {
        let has_entries =
            self.batch.iter().any(|write| !matches!(write, Write::Commit(_) | Write::Sync(_)));
        let wants_sync =
            |write: &Write| matches!(write, Write::Sync(_) | Write::Job(..) | Write::RemoveJob(..));
        let sync = self.batch.iter().any(wants_sync) && (has_entries || self.unsynced);
        if !has_entries && !sync {
            return Ok(Answers::default());
        }
        if sync {
            self.db.connection.pragma_update(None, "synchronous", "FULL")?;
        }
        let stored = self.transact(sync);
        if !self.db.connection.is_autocommit() {
            self.db.connection.execute_batch("ROLLBACK")?;
        }
        if sync {
            // It has been stored or not by now, and a needless sync later does no harm.
            _ = self.db.connection.pragma_update(None, "synchronous", "NORMAL");
        }
        self.unsynced = !sync || stored.is_err();
        stored
    }

    /// With cached statements, which rusqlite's transactions would parse anew each time.
    fn transact(&self, sync: bool) -> rusqlite::Result<Answers> {
        let Database { connection: db, intact, pending_files, cleanup, .. } = &self.db;
        db.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let mut results = Answers::default();
        let mut appender = tables::Appender::default();
        for write in &self.batch {
            match write {
                Write::Accept(session, entries, _) => {
                    results.accepted.push(tables::accept(db, session, entries)?);
                }
                Write::Append(session, entry) => {
                    appender.append(db, session, entry)?;
                    if matches!(entry.event, Event::Checkpoint { .. })
                        && cleanup.may_have_files_of(session)
                    {
                        files::discard_unnamed(db, session, pending_files)?;
                    }
                }
                Write::Snapshot(session, state) if intact.contains(session) => {
                    if self.db.has_room_for_files()? {
                        snapshots::save(db, session, state)?;
                    }
                }
                Write::Job(name, change, _) => results.jobs.push(jobs::change(db, name, change)?),
                Write::RemoveJob(name, _) => results.removed.push(jobs::remove(db, name)?),
                Write::Note(note, max_chars, _) => {
                    results.notes.push(notes::add(db, note, *max_chars)?);
                }
                Write::RemoveNote(scope, text, _) => {
                    results.removed.push(notes::remove(db, scope, text)?);
                }
                Write::Line { place, line, .. } => lines::keep(db, place, line)?,
                Write::CleanPost(place, id, at) => marks::keep_clean_post(db, place, id, *at)?,
                Write::Pair(person, paired) => tables::set_paired(db, person, *paired)?,
                Write::Snapshot(..) | Write::Commit(_) | Write::Sync(_) => {}
            }
        }
        if sync {
            // SQLite syncs the log, earlier commits included, only for a commit that writes.
            schema::touch(db)?;
        }
        db.prepare_cached("COMMIT")?.execute([])?;
        Ok(results)
    }
}
