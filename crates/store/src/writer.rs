//! The journal's thread. Whatever queued up during one commit goes into the next.

use std::fs::File;
use std::iter::once;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::{oneshot, watch};
use tracing::{error, info};
use turngate_gateway::backoff::Backoff;
use turngate_gateway::chat::Link;
use turngate_gateway::journal::{Entry, Hazard, Novelty, SessionId};
use turngate_gateway::pairing::Person;
use turngate_gateway::text::Span;

use crate::{files, folder, schema, tables};

const MOST_PER_COMMIT: usize = 1024;
/// The log is folded into the database after about this many entries, once no job has come for
/// [`LULL`]. SQLite would do it within a commit, and make a reply wait for two syncs.
const FOLD_AFTER: usize = 256;
const LULL: Duration = Duration::from_millis(5);
/// A disk that hangs gives no error.
const STALLED: Duration = Duration::from_secs(10);
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

/// Returns the damage that it came upon, if any.
type Query = Box<dyn FnOnce(&Connection) -> Result<(), Damage> + Send>;

pub(crate) enum Job {
    Write(Write),
    Query(Query),
    /// Dropped once the database is closed.
    Close(oneshot::Sender<()>),
}

pub(crate) enum Write {
    Accept(SessionId, Vec<Entry>, oneshot::Sender<Novelty>),
    Append(SessionId, Entry),
    File(files::Parts),
    Snapshot(SessionId, String),
    Pair(Person, bool),
    Secure(Hazard, oneshot::Sender<()>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Health {
    Sound,
    /// At work, on what it took up at this moment.
    Busy(Instant),
    /// Writes fail for now, for this reason.
    Failing(String),
    /// The writer has stopped for good.
    Damaged(String),
}

impl Health {
    pub(crate) fn link(&self, now: Instant) -> Link {
        match self {
            Self::Busy(since) if now.duration_since(*since) > STALLED => Link::Down(format!(
                "a write has taken over {}; check the disk under data_dir",
                Span(STALLED)
            )),
            Self::Sound | Self::Busy(_) => Link::Up,
            Self::Failing(cause) | Self::Damaged(cause) => Link::Down(cause.clone()),
        }
    }
}

/// SQLite's words for it.
pub(crate) struct Damage(String);

impl Damage {
    pub(crate) fn check(error: &rusqlite::Error) -> Result<(), Self> {
        if folder::is_damage(error) { Err(Self(error.to_string())) } else { Ok(()) }
    }
}

pub(crate) fn run(
    db: Connection,
    lock: Option<File>,
    queue: &mpsc::Receiver<Vec<Job>>,
    health: watch::Sender<Health>,
) {
    let mut writer = Writer { db, health, batch: Vec::new(), unsynced: false, unfolded: 0 };
    let closed = writer.serve(queue).unwrap_or_else(|Damage(fault)| {
        _ = folder::leave_untouched(&writer.db, true);
        writer.health.send_replace(Health::Damaged(fault));
        None
    });
    drop((writer, lock, closed));
}

struct Writer {
    db: Connection,
    health: watch::Sender<Health>,
    batch: Vec<Write>,
    /// Something is committed that a power cut could still undo.
    unsynced: bool,
    /// Writes since the log was last folded in a lull.
    unfolded: usize,
}

impl Writer {
    fn serve(
        &mut self,
        queue: &mpsc::Receiver<Vec<Job>>,
    ) -> Result<Option<oneshot::Sender<()>>, Damage> {
        while let Some(first) = self.rest(queue)? {
            self.note(Health::Busy(Instant::now()));
            for job in once(first).chain(queue.try_iter().take(MOST_PER_COMMIT)).flatten() {
                match job {
                    Job::Write(write) => {
                        self.batch.push(write);
                        if self.batch.len() == MOST_PER_COMMIT {
                            self.store_batch()?;
                        }
                    }
                    Job::Query(query) => {
                        self.store_batch()?;
                        query(&self.db)?;
                        self.note(Health::Busy(Instant::now()));
                    }
                    Job::Close(closed) => return self.store_batch().map(|()| Some(closed)),
                }
            }
            self.store_batch()?;
        }
        Ok(None)
    }

    /// Waits for the next jobs. None once the store is gone.
    fn rest(&mut self, queue: &mpsc::Receiver<Vec<Job>>) -> Result<Option<Vec<Job>>, Damage> {
        if self.unfolded >= FOLD_AFTER {
            if let Ok(jobs) = queue.recv_timeout(LULL) {
                return Ok(Some(jobs));
            }
            self.unfolded = 0;
            // Any other failure is met, and reported, by the next commit.
            self.fold_log().or_else(|error| Damage::check(&error))?;
        }
        self.note(Health::Sound);
        Ok(queue.recv().ok())
    }

    fn fold_log(&self) -> rusqlite::Result<()> {
        self.db.query_one("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?;
        // The first write to an emptied log syncs its header, so that too is done now.
        schema::touch(&self.db)
    }

    /// Wakes nobody, since only damage is waited for.
    fn note(&self, health: Health) {
        self.health.send_if_modified(|current| {
            *current = health;
            false
        });
    }

    /// Commits the batch, however many tries that takes, and only then tells those who wait.
    fn store_batch(&mut self) -> Result<(), Damage> {
        let (mut backoff, mut failing) = (RETRY, false);
        let novelties = loop {
            let error = match self.commit() {
                Ok(novelties) => break novelties,
                Err(error) => error,
            };
            Damage::check(&error)?;
            if !std::mem::replace(&mut failing, true) {
                let cause = format!("{error}; free some space, or check the disk under data_dir");
                error!("the journal cannot be written, so no message is taken in: {cause}");
                self.health.send_replace(Health::Failing(cause));
            }
            std::thread::sleep(backoff.next_wait());
        };
        if failing {
            info!("the journal can be written again");
            self.health.send_replace(Health::Sound);
        }
        self.unfolded += self.batch.len();
        let mut novelties = novelties.into_iter();
        for write in self.batch.drain(..) {
            match write {
                Write::Accept(.., reply) => _ = novelties.next().map(|novelty| reply.send(novelty)),
                Write::Secure(_, reply) => _ = reply.send(()),
                Write::Append(..) | Write::File(_) | Write::Snapshot(..) | Write::Pair(..) => {}
            }
        }
        Ok(())
    }

    fn commit(&mut self) -> rusqlite::Result<Vec<Novelty>> {
        let has_entries = self.batch.iter().any(|write| !matches!(write, Write::Secure(..)));
        let wants_sync = self.batch.iter().any(|w| matches!(w, Write::Secure(Hazard::PowerCut, _)));
        let sync = wants_sync && (has_entries || self.unsynced);
        if !has_entries && !sync {
            return Ok(Vec::new());
        }
        if sync {
            self.db.pragma_update(None, "synchronous", "FULL")?;
        }
        let stored = self.transact(sync);
        if !self.db.is_autocommit() {
            self.db.execute_batch("ROLLBACK")?;
        }
        if sync {
            // It has been stored or not by now, and a needless sync later does no harm.
            _ = self.db.pragma_update(None, "synchronous", "NORMAL");
        }
        self.unsynced = !sync || stored.is_err();
        stored
    }

    /// With cached statements, which rusqlite's transactions would parse anew each time.
    fn transact(&self, sync: bool) -> rusqlite::Result<Vec<Novelty>> {
        let db = &self.db;
        db.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let mut novelties = Vec::new();
        for write in &self.batch {
            match write {
                Write::Accept(session, entries, _) => {
                    novelties.push(tables::accept(db, session, entries)?);
                }
                Write::Append(session, entry) => tables::append(db, session, entry)?,
                Write::File(parts) => files::store(db, parts)?,
                Write::Snapshot(session, state) => tables::save_snapshot(db, session, state)?,
                Write::Pair(person, paired) => tables::set_paired(db, person, *paired)?,
                Write::Secure(..) => {}
            }
        }
        if sync {
            // SQLite syncs the log, earlier commits included, only for a commit that writes.
            schema::touch(db)?;
        }
        db.prepare_cached("COMMIT")?.execute([])?;
        Ok(novelties)
    }
}
