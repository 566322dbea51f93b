//! The journal, in SQLite.
//!
//! One thread owns the connection, so nothing here blocks the runtime. This crate never decides
//! what an event means: it stores events in order, and keeps the indexes that find them again.

mod folder;
mod schema;
mod tables;
#[cfg(test)]
mod tests;
mod writer;

use std::path::Path;
use std::sync::mpsc;

use async_trait::async_trait;
use rusqlite::Connection;
use tokio::sync::oneshot;
use turngate_gateway::Day;
use turngate_gateway::budget::Cost;
use turngate_gateway::journal::{Entry, Hazard, Journal, Novelty, SessionId, Unreadable};

pub use folder::OpenError;
use writer::{Job, Write};

pub struct Store {
    jobs: mpsc::Sender<Job>,
}

impl Store {
    /// Opens the journal in `data_dir`, creating or migrating it, and keeps other gateways out.
    /// It blocks.
    pub fn open(data_dir: &Path) -> Result<Self, OpenError> {
        let (connection, lock) = folder::open(data_dir)?;
        Self::start(connection, Some(lock))
    }

    /// A journal that lasts as long as the process.
    pub fn in_memory() -> Result<Self, OpenError> {
        Self::start(folder::in_memory()?, None)
    }

    fn start(connection: Connection, lock: Option<std::fs::File>) -> Result<Self, OpenError> {
        let (jobs, queue) = mpsc::channel();
        let thread = std::thread::Builder::new().name("journal".into());
        thread.spawn(move || writer::run(connection, lock, &queue)).map_err(OpenError::Thread)?;
        Ok(Self { jobs })
    }

    /// Stores what is queued, closes the database and releases the folder.
    pub async fn close(&self) {
        let (done, closed) = oneshot::channel();
        _ = self.jobs.send(Job::Close(done));
        _ = closed.await;
    }

    /// After [`Store::close`] nothing is stored, so this never returns.
    async fn write<T>(&self, write: impl FnOnce(oneshot::Sender<T>) -> Write) -> T {
        let (reply, stored) = oneshot::channel();
        _ = self.jobs.send(Job::Write(write(reply)));
        match stored.await {
            Ok(answer) => answer,
            Err(_) => std::future::pending().await,
        }
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Unreadable> {
        let (reply, answer) = oneshot::channel();
        _ = self.jobs.send(Job::Read(Box::new(move |db| drop(reply.send(query(db))))));
        let answer = answer.await.map_err(|_| Unreadable("it is closed".into()))?;
        answer.map_err(|error| Unreadable(error.to_string()))
    }
}

#[async_trait]
impl Journal for Store {
    async fn accept(&self, session: &SessionId, entry: Entry) -> Novelty {
        self.write(|reply| Write::Accept(session.clone(), entry, reply)).await
    }

    fn append(&self, session: &SessionId, entry: Entry) {
        _ = self.jobs.send(Job::Write(Write::Append(session.clone(), entry)));
    }

    async fn secure(&self, against: Hazard) {
        self.write(|reply| Write::Secure(against, reply)).await;
    }

    async fn load(&self, session: &SessionId) -> Result<Vec<Entry>, Unreadable> {
        let session = session.clone();
        self.read(move |db| tables::load(db, &session)).await
    }

    async fn unfinished(&self) -> Result<Vec<SessionId>, Unreadable> {
        self.read(tables::unfinished).await
    }

    async fn recent_sessions(&self, most: usize) -> Result<Vec<SessionId>, Unreadable> {
        self.read(move |db| tables::recent_sessions(db, most)).await
    }

    async fn spent_on(&self, day: Day) -> Result<Vec<(String, Cost)>, Unreadable> {
        self.read(move |db| tables::spent_on(db, day)).await
    }
}
