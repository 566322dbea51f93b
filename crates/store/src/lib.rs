//! The journal, in SQLite.
//!
//! One thread owns the connection, so nothing here blocks the runtime. This crate stores
//! events in order, and never works out a session's state from them. It does look into a few, to
//! keep its indexes: triggers for duplicates and each chat's position, `Checkpoint` for where a
//! load begins, `Charged` for the day's spend, any event for the files that it names, and those that
//! change a job, hold a report, choose a zone, count a turn or name a version of the notes. Search
//! knows which events were said, and usage which ones cost something. The [`Reader`] also knows which
//! events begin and end a turn, and the migration where format 1 kept its files.

mod counted;
mod database;
mod erasing;
mod files;
mod folder;
mod inspect;
mod job_store;
mod jobs;
mod lines;
mod long_text;
mod marks;
mod memory_store;
mod notes;
mod reader;
mod schema;
mod search;
mod second_connection;
mod snapshots;
mod space;
mod tables;
#[cfg(test)]
mod tests;
mod upgrade;
mod usage;
mod wal;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::sleep;
use tracing::error;
use turngate_gateway::ports::{
    Accepted, Expiry, FileReader, Journal, KnownChat, LoadFrom, NotErased, Page, Position,
    Unreadable,
};
use turngate_gateway::types::{
    Cost, Day, Entry, FILE_PART_BYTES, FileId, Health, PairedUser, SessionId,
};

use database::Database;
use erasing::retention::{self, Dates};
use erasing::{cleanup, forget};
use files::{PARTS_PER_STEP, PendingFiles};
pub use folder::OpenError;
pub use inspect::inspect;
pub use reader::{Belongings, ReadError, Reader, StoredTurn};
use second_connection::SecondConnection;
use snapshots::MAX_SNAPSHOT_BYTES;
pub use space::release_reserve;
use writer::{Condition, Damage, Job, Query, Write};

const FILE_RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Store {
    /// Dropped first, since only the last connection to close removes the log.
    second: SecondConnection,
    jobs: mpsc::Sender<Vec<Job>>,
    /// Appends that go with the next job. Waking the thread costs more than storing an entry.
    buffered: Mutex<Vec<Job>>,
    /// Held while a step of long work is queued, so that nobody else waits for more than one.
    stepping: tokio::sync::Mutex<()>,
    pending_files: PendingFiles,
    /// Bounds the lines in the queue, since nobody waits for them.
    room_for_lines: Arc<Semaphore>,
    dates: tokio::sync::Mutex<Dates>,
    health: watch::Receiver<Condition>,
    path: PathBuf,
}

impl Store {
    /// Opens the journal in `data_dir`, creating or migrating it, and keeps other gateways out.
    /// It blocks.
    pub fn open(data_dir: &Path) -> Result<Self, OpenError> {
        Self::open_with_progress(data_dir, || {})
    }

    /// The same, and calls `on_progress` before each short step of a migration.
    pub fn open_with_progress(
        data_dir: &Path,
        mut on_progress: impl FnMut(),
    ) -> Result<Self, OpenError> {
        let (connection, lock) = folder::open(data_dir)?;
        let mut db = Database::new(connection, Some(data_dir.into()));
        // Both steps lead to more room, so they may use the reserve.
        let prepared = db.with_reserve(|db, _| {
            upgrade::finish(&db.connection, &mut on_progress).and_then(|()| cleanup::find_work(db))
        });
        if let Err(error) = prepared {
            _ = folder::leave_untouched(&db.connection, folder::is_damage(&error));
            return Err(OpenError::of(&data_dir.join(folder::DATABASE), error));
        }
        db.fill_reserve();
        Self::start(db, Some(lock))
    }

    /// Only for [`Journal::forget`], which may be what makes room on a full disk. So it may take
    /// the reserve, and leaves the long part of a migration to the next start. It blocks.
    pub fn open_to_forget(data_dir: &Path) -> Result<Self, OpenError> {
        let (connection, lock) = match folder::open(data_dir) {
            Err(OpenError::Database(..)) => {
                release_reserve(data_dir);
                folder::open(data_dir)?
            }
            opened => opened?,
        };
        Self::start(Database::new(connection, Some(data_dir.into())), Some(lock))
    }

    /// A journal that lasts as long as the process.
    pub fn in_memory() -> Result<Self, OpenError> {
        Self::start(Database::new(folder::in_memory()?, None), None)
    }

    fn start(db: Database, lock: Option<std::fs::File>) -> Result<Self, OpenError> {
        let (jobs, queue) = mpsc::channel();
        let (reporter, health) = watch::channel(Condition::Idle);
        let store = Self {
            second: SecondConnection::default(),
            jobs,
            buffered: Mutex::default(),
            stepping: tokio::sync::Mutex::default(),
            pending_files: db.pending_files.clone(),
            room_for_lines: Arc::new(Semaphore::new(lines::MAX_QUEUED)),
            dates: tokio::sync::Mutex::default(),
            health,
            path: db.data_dir.as_ref().map(|it| it.join(folder::DATABASE)).unwrap_or_default(),
        };
        let thread = std::thread::Builder::new().name("journal".into());
        thread.spawn(move || writer::run(db, lock, queue, reporter)).map_err(OpenError::Thread)?;
        Ok(store)
    }

    /// Returns once the journal has stopped permanently, after which no write ever finishes.
    pub async fn broken(&self) -> OpenError {
        let mut health = self.health.clone();
        match health.wait_for(|now| matches!(now, Condition::Damaged(_))).await.as_deref() {
            Ok(Condition::Damaged(fault)) => OpenError::Damaged(self.path.clone(), fault.clone()),
            _ => OpenError::Thread(std::io::Error::other("it has ended")),
        }
    }

    /// Stores what is queued, closes the database and releases the folder.
    pub async fn close(&self) {
        self.second.close().await;
        let (done, closed) = oneshot::channel();
        self.submit(Job::Close(done));
        _ = closed.await;
    }

    fn submit(&self, job: Job) {
        self.buffered.lock().push(job);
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
        self.run(Job::Query, |db| query(&db.connection)).await
    }

    /// A read that may take long. It sees what is committed, and holds up no commit on a disk.
    async fn read_aside<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Unreadable> {
        if self.path.as_os_str().is_empty() {
            // A journal in memory can have no second connection.
            return self.query(read).await;
        }
        self.second.read(&self.path, read).await
    }

    async fn step<T: Send + 'static>(
        &self,
        step: impl FnOnce(&mut Database) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Unreadable> {
        let _stepping = self.stepping.lock().await;
        self.run(Job::Step, step).await
    }

    async fn run<T: Send + 'static>(
        &self,
        job: fn(Query) -> Job,
        work: impl FnOnce(&mut Database) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Unreadable> {
        let (reply, answer) = oneshot::channel();
        self.submit(job(Box::new(move |db| {
            let result = work(db);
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
    async fn accept(&self, session: &SessionId, entries: Vec<Entry>) -> Accepted {
        self.write(|reply| Write::Accept(session.clone(), entries, reply)).await
    }

    fn append(&self, session: &SessionId, entry: Entry) {
        self.buffered.lock().push(Job::Write(Write::Append(session.clone(), entry)));
    }

    fn flush(&self) {
        let mut buffered = self.buffered.lock();
        if !buffered.is_empty() {
            _ = self.jobs.send(std::mem::take(&mut buffered));
        }
    }

    async fn commit(&self) {
        self.write(Write::Commit).await;
    }

    async fn sync(&self) {
        self.write(Write::Sync).await;
    }

    /// A file that finds no room waits by itself, and everyone's text goes on being stored.
    async fn store_file(&self, session: &SessionId, file: FileId, bytes: Bytes) {
        let pending = self.pending_files.begin(file);
        let mut first = 0;
        while let Some(rest) = bytes.get(first * FILE_PART_BYTES..).filter(|rest| !rest.is_empty())
        {
            let parts = bytes.slice_ref(&rest[..rest.len().min(PARTS_PER_STEP * FILE_PART_BYTES)]);
            let name = session.clone();
            let cause = match self.step(move |db| db.store_parts(&name, file, first, &parts)).await
            {
                Ok(true) => {
                    pending.set_blocked_by(None);
                    first += PARTS_PER_STEP;
                    continue;
                }
                Ok(false) => "the disk is nearly full".into(),
                Err(Unreadable(cause)) => cause,
            };
            let cause = format!("{cause}; free some space, or check the disk under data_dir");
            if self.pending_files.blocked_by().is_none() {
                error!(%session, "a file cannot be stored, so its turn waits: {cause}");
            }
            pending.set_blocked_by(Some(cause));
            sleep(FILE_RETRY_AFTER).await;
        }
    }

    async fn load(&self, session: &SessionId, from: LoadFrom) -> Result<Page, Unreadable> {
        let session = session.clone();
        let load = move |db: &mut Database| {
            let page = tables::load(&db.connection, &session, from);
            if !matches!(from, LoadFrom::After(_)) {
                db.intact.note_load(session);
            }
            page
        };
        self.run(Job::Query, load).await
    }

    fn save_snapshot(&self, session: &SessionId, json: String) {
        if json.len() <= MAX_SNAPSHOT_BYTES {
            self.buffered.lock().push(Job::Write(Write::Snapshot(session.clone(), json)));
        }
    }

    async fn unfinished(&self) -> Result<Vec<SessionId>, Unreadable> {
        self.query(tables::unfinished).await
    }

    async fn recent_sessions(&self, max_count: usize) -> Result<Vec<SessionId>, Unreadable> {
        self.query(move |db| tables::recent_sessions(db, max_count)).await
    }

    async fn spent_on(&self, day: Day) -> Result<Vec<(String, Cost)>, Unreadable> {
        self.query(move |db| tables::spent_on(db, day)).await
    }

    async fn recent_chats(
        &self,
        platform: &str,
        max_count: usize,
    ) -> Result<Vec<KnownChat>, Unreadable> {
        let platform = platform.to_owned();
        self.query(move |db| tables::recent_chats(db, &platform, max_count)).await
    }

    async fn erase(&self, expiry: Expiry) {
        retention::erase_expired(self, expiry).await;
    }

    async fn begin_forget(&self, session: &SessionId) -> Result<Position, NotErased> {
        let session = session.clone();
        Ok(self.run(Job::Query, move |db| forget::begin_forget(db, &session)).await?)
    }

    async fn finish_forget(
        &self,
        session: &SessionId,
        until: Position,
    ) -> Result<usize, NotErased> {
        forget::erase_forgotten(self, session, until).await
    }

    async fn paired(&self) -> Result<Vec<PairedUser>, Unreadable> {
        self.query(tables::paired).await
    }

    async fn set_paired(&self, person: &PairedUser, paired: bool) {
        self.submit(Job::Write(Write::Pair(person.clone(), paired)));
        self.sync().await;
    }

    fn health(&self) -> Health {
        let health = self.health.borrow().health(Instant::now());
        match self.pending_files.blocked_by() {
            Some(cause) if health == Health::Up => Health::Down(cause),
            _ => health,
        }
    }

    fn has_stopped(&self) -> bool {
        self.health.has_changed().is_err() || matches!(*self.health.borrow(), Condition::Damaged(_))
    }
}
