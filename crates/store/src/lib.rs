//! The journal, in SQLite.
//!
//! One thread owns the connection, so nothing here blocks the runtime. This crate never decides
//! what an event means: it stores events in order, and keeps the indexes that find them again.

mod files;
mod folder;
mod inspect;
mod reader;
mod retention;
mod schema;
mod tables;
#[cfg(test)]
mod tests;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{oneshot, watch};
use tracing::warn;
use turngate_gateway::Day;
use turngate_gateway::budget::Cost;
use turngate_gateway::chat::{KnownChat, Link};
use turngate_gateway::files::{FileId, FileReader, PART_BYTES};
use turngate_gateway::journal::{
    Entry, Expiry, Hazard, Journal, LoadFrom, NotErased, Novelty, Page, Position, SessionId,
    Unreadable,
};
use turngate_gateway::pairing::Person;

pub use folder::OpenError;
pub use inspect::inspect;
pub use reader::{ReadError, Reader, StoredTurn};
use writer::{Damage, Health, Job, Write};

/// Each waits a quarter of a second for readers to leave.
const SCRUB_TRIES: usize = 20;
const FILE_PARTS_PER_COMMIT: usize = 4;

pub struct Store {
    jobs: mpsc::Sender<Vec<Job>>,
    /// Appends that go with the next job. Waking the thread costs more than storing an entry.
    held: Mutex<Vec<Job>>,
    health: watch::Receiver<Health>,
    path: PathBuf,
}

impl Store {
    /// Opens the journal in `data_dir`, creating or migrating it, and keeps other gateways out.
    /// It blocks.
    pub fn open(data_dir: &Path) -> Result<Self, OpenError> {
        let (connection, lock) = folder::open(data_dir)?;
        Self::start(connection, Some(lock), data_dir.join(folder::DATABASE))
    }

    /// A journal that lasts as long as the process.
    pub fn in_memory() -> Result<Self, OpenError> {
        Self::start(folder::in_memory()?, None, PathBuf::new())
    }

    fn start(
        connection: Connection,
        lock: Option<std::fs::File>,
        path: PathBuf,
    ) -> Result<Self, OpenError> {
        let (jobs, queue) = mpsc::channel();
        let (reporter, health) = watch::channel(Health::Sound);
        let thread = std::thread::Builder::new().name("journal".into());
        thread
            .spawn(move || writer::run(connection, lock, &queue, reporter))
            .map_err(OpenError::Thread)?;
        Ok(Self { jobs, held: Mutex::default(), health, path })
    }

    /// Returns once the journal has stopped for good, after which no write ever finishes.
    pub async fn broken(&self) -> OpenError {
        let mut health = self.health.clone();
        match health.wait_for(|now| matches!(now, Health::Damaged(_))).await.as_deref() {
            Ok(Health::Damaged(fault)) => OpenError::Damaged(self.path.clone(), fault.clone()),
            _ => OpenError::Thread(std::io::Error::other("it has ended")),
        }
    }

    /// Stores what is queued, closes the database and releases the folder.
    pub async fn close(&self) {
        let (done, closed) = oneshot::channel();
        self.submit(Job::Close(done));
        _ = closed.await;
    }

    fn submit(&self, job: Job) {
        self.held.lock().push(job);
        self.flush();
    }

    /// After [`Store::close`] nothing is stored, so this never returns.
    async fn write<T>(&self, write: impl FnOnce(oneshot::Sender<T>) -> Write) -> T {
        let (reply, stored) = oneshot::channel();
        self.submit(Job::Write(write(reply)));
        match stored.await {
            Ok(answer) => answer,
            Err(_) => std::future::pending().await,
        }
    }

    async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Unreadable> {
        let (reply, answer) = oneshot::channel();
        self.submit(Job::Query(Box::new(move |db| {
            let result = query(db);
            let damage = result.as_ref().err().map_or(Ok(()), Damage::check);
            _ = reply.send(result);
            damage
        })));
        let answer = answer.await.map_err(|_| Unreadable("it is closed".into()))?;
        answer.map_err(|error| Unreadable(error.to_string()))
    }
}

#[async_trait]
impl FileReader for Store {
    async fn read_part(&self, file: FileId, number: usize) -> Result<Bytes, Unreadable> {
        let part = self.query(move |db| files::read_part(db, file, number)).await?;
        part.map(Bytes::from).ok_or_else(|| Unreadable("the file has been erased".into()))
    }
}

#[async_trait]
impl Journal for Store {
    async fn accept(&self, session: &SessionId, entries: Vec<Entry>) -> Novelty {
        self.write(|reply| Write::Accept(session.clone(), entries, reply)).await
    }

    fn append(&self, session: &SessionId, entry: Entry) {
        self.held.lock().push(Job::Write(Write::Append(session.clone(), entry)));
    }

    fn flush(&self) {
        let mut held = self.held.lock();
        if !held.is_empty() {
            _ = self.jobs.send(std::mem::take(&mut held));
        }
    }

    async fn secure(&self, against: Hazard) {
        self.write(|reply| Write::Secure(against, reply)).await;
    }

    async fn store_file(&self, session: &SessionId, file: FileId, mut rest: Bytes) {
        let mut first = 0;
        while !rest.is_empty() {
            let bytes = rest.split_to(rest.len().min(FILE_PARTS_PER_COMMIT * PART_BYTES));
            let parts = files::Parts { session: session.clone(), file, first, bytes };
            self.held.lock().push(Job::Write(Write::File(parts)));
            self.secure(Hazard::Crash).await;
            first += FILE_PARTS_PER_COMMIT;
        }
    }

    async fn load(&self, session: &SessionId, from: LoadFrom) -> Result<Page, Unreadable> {
        let session = session.clone();
        self.query(move |db| tables::load(db, &session, from)).await
    }

    fn save_snapshot(&self, session: &SessionId, json: String) {
        self.held.lock().push(Job::Write(Write::Snapshot(session.clone(), json)));
    }

    async fn unfinished(&self) -> Result<Vec<SessionId>, Unreadable> {
        self.query(tables::unfinished).await
    }

    async fn recent_sessions(&self, most: usize) -> Result<Vec<SessionId>, Unreadable> {
        self.query(move |db| tables::recent_sessions(db, most)).await
    }

    async fn spent_on(&self, day: Day) -> Result<Vec<(String, Cost)>, Unreadable> {
        self.query(move |db| tables::spent_on(db, day)).await
    }

    async fn recent_chats(
        &self,
        platform: &str,
        most: usize,
    ) -> Result<Vec<KnownChat>, Unreadable> {
        let platform = platform.to_owned();
        self.query(move |db| tables::recent_chats(db, &platform, most)).await
    }

    async fn erase(&self, expiry: Expiry) {
        let sweep = async {
            while self.query(move |db| retention::erase_some(db, expiry)).await? > 0 {}
            self.query(retention::scrub).await
        };
        if let Err(Unreadable(cause)) = sweep.await {
            warn!("expired conversations could not be erased this time: {cause}");
        }
    }

    async fn begin_forget(&self, session: &SessionId) -> Result<Position, NotErased> {
        let session = session.clone();
        Ok(self.query(move |db| retention::begin_forget(db, &session)).await?)
    }

    async fn finish_forget(
        &self,
        session: &SessionId,
        until: Position,
    ) -> Result<usize, NotErased> {
        let mut entries = 0;
        loop {
            let session = session.clone();
            match self.query(move |db| retention::forget_some(db, &session, until)).await? {
                0 => break,
                erased => entries += erased,
            }
        }
        for _ in 0..SCRUB_TRIES {
            if self.query(retention::scrub).await? {
                return Ok(entries);
            }
        }
        Err(NotErased(format!(
            "another program is reading the journal, which keeps the erased text in its log. When \
             that has ended, run `turngate forget {session}`, which clears the log even though it \
             then finds nothing stored"
        )))
    }

    async fn paired(&self) -> Result<Vec<Person>, Unreadable> {
        self.query(tables::paired).await
    }

    async fn set_paired(&self, person: &Person, paired: bool) {
        self.submit(Job::Write(Write::Pair(person.clone(), paired)));
        self.secure(Hazard::PowerCut).await;
    }

    fn health(&self) -> Link {
        self.health.borrow().link(Instant::now())
    }
}
