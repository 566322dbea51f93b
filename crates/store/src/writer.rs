//! The journal's thread. Whatever queued up during one commit goes into the next.

use std::fs::File;
use std::sync::mpsc;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;
use tracing::{error, info};
use turngate_gateway::backoff::Backoff;
use turngate_gateway::journal::{Entry, Hazard, Novelty, SessionId};

use crate::tables;

const MOST_PER_COMMIT: usize = 1024;
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

pub(crate) enum Job {
    Write(Write),
    Read(Box<dyn FnOnce(&Connection) + Send>),
    /// Dropped once the database is closed.
    Close(oneshot::Sender<()>),
}

pub(crate) enum Write {
    Accept(SessionId, Entry, oneshot::Sender<Novelty>),
    Append(SessionId, Entry),
    Secure(Hazard, oneshot::Sender<()>),
}

pub(crate) fn run(db: Connection, lock: Option<File>, queue: &mpsc::Receiver<Job>) {
    let mut writer = Writer { db, batch: Vec::new(), unsynced: false };
    let closed = writer.serve(queue);
    drop((writer, lock, closed));
}

struct Writer {
    db: Connection,
    batch: Vec<Write>,
    /// Something is committed that a power cut could still undo.
    unsynced: bool,
}

impl Writer {
    fn serve(&mut self, queue: &mpsc::Receiver<Job>) -> Option<oneshot::Sender<()>> {
        while let Ok(first) = queue.recv() {
            for job in std::iter::once(first).chain(queue.try_iter().take(MOST_PER_COMMIT)) {
                match job {
                    Job::Write(write) => self.batch.push(write),
                    Job::Read(query) => {
                        self.store_batch();
                        query(&self.db);
                    }
                    Job::Close(closed) => {
                        self.store_batch();
                        return Some(closed);
                    }
                }
            }
            self.store_batch();
        }
        None
    }

    /// Commits the batch, however many tries that takes, and only then tells those who wait.
    fn store_batch(&mut self) {
        let (mut backoff, mut failing) = (RETRY, false);
        let novelties = loop {
            match self.commit() {
                Ok(novelties) => break novelties,
                Err(error) if !failing => {
                    failing = true;
                    error!("the journal cannot be written, so no message is taken in: {error}");
                }
                Err(_) => std::thread::sleep(backoff.next_wait()),
            }
        };
        if failing {
            info!("the journal can be written again");
        }
        let mut novelties = novelties.into_iter();
        for write in self.batch.drain(..) {
            match write {
                Write::Accept(.., reply) => _ = novelties.next().map(|novelty| reply.send(novelty)),
                Write::Secure(_, reply) => _ = reply.send(()),
                Write::Append(..) => {}
            }
        }
    }

    fn commit(&mut self) -> rusqlite::Result<Vec<Novelty>> {
        let has_entries = self.batch.iter().any(|write| !matches!(write, Write::Secure(..)));
        let wants_sync = self.batch.iter().any(|w| matches!(w, Write::Secure(Hazard::PowerCut, _)));
        let sync = wants_sync && (has_entries || self.unsynced);
        if !has_entries && !sync {
            return Ok(Vec::new());
        }
        self.db.pragma_update(None, "synchronous", if sync { "FULL" } else { "NORMAL" })?;
        let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut novelties = Vec::new();
        for write in &self.batch {
            match write {
                Write::Accept(session, entry, _) => {
                    novelties.push(tables::accept(&transaction, session, entry)?);
                }
                Write::Append(session, entry) => tables::append(&transaction, session, entry)?,
                Write::Secure(..) => {}
            }
        }
        if sync {
            // SQLite syncs the log, earlier commits included, only for a commit that writes.
            transaction.pragma_update(None, "user_version", crate::schema::VERSION)?;
        }
        transaction.commit()?;
        self.unsynced = !sync;
        Ok(novelties)
    }
}
