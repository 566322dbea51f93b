//! A journal in memory. Entries pass through JSON, as they do in the store.

use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use turngate_gateway::ports::{
    Accepted, Expiry, FileReader, JobStore, Journal, KnownChat, LoadFrom, MemoryStore, NotErased,
    Page, Position, Unreadable,
};
use turngate_gateway::types::{
    Cost, Day, Entry, Event, FILE_PART_BYTES, FileId, Health, Id, PairedUser, Place, SessionId,
};

use super::Planted;
use super::jobs::JobTables;
use super::memories::MemoryTables;

/// [`Memory`], or the real store.
pub(crate) trait Disk: Journal + JobStore + MemoryStore {}

impl<T: Journal + JobStore + MemoryStore> Disk for T {}

#[derive(Default)]
pub(crate) struct Memory {
    planted: Mutex<Option<Planted>>,
    pub(super) job_tables: Mutex<JobTables>,
    pub(super) notes_and_lines: Mutex<MemoryTables>,
    pub(super) sessions: Mutex<BTreeMap<SessionId, Vec<Entry>>>,
    messages: Mutex<HashSet<(Place, Id)>>,
    files: Mutex<BTreeMap<FileId, (SessionId, Vec<u8>)>>,
    /// Each with the number of entries that it stands in for.
    snapshots: Mutex<BTreeMap<SessionId, (usize, String)>>,
}

impl Memory {
    pub(crate) fn with(fault: Planted) -> Self {
        Self { planted: Some(fault).into(), ..Self::default() }
    }

    pub(super) fn has(&self, fault: Planted) -> bool {
        *self.planted.lock() == Some(fault)
    }

    /// True at most once.
    fn strikes(&self, fault: Planted) -> bool {
        self.planted.lock().take_if(|it| *it == fault).is_some()
    }
}

/// Few, so that most loads take several pages.
const PAGE_ENTRIES: usize = 50;

#[async_trait]
impl FileReader for Memory {
    async fn read_part(&self, file: FileId, number: usize) -> Result<Bytes, Unreadable> {
        let files = self.files.lock();
        let part =
            files.get(&file).and_then(|(_, bytes)| bytes.chunks(FILE_PART_BYTES).nth(number));
        part.map(Bytes::copy_from_slice).ok_or_else(|| Unreadable("no such part".into()))
    }
}

#[async_trait]
impl Journal for Memory {
    async fn accept(&self, session: &SessionId, entries: Vec<Entry>) -> Accepted {
        let is_new = match &entries[0].event {
            Event::Received { circumstances, .. } if circumstances.replaces.is_some() => true,
            Event::Received { message, .. } => {
                self.messages.lock().insert((message.place.clone(), message.id.clone()))
            }
            Event::Triggered(occasion) => self.job_tables.lock().admits(&occasion.cause),
            other => panic!("{other:?}"),
        };
        if !is_new && !self.strikes(Planted::KeysAreForgotten) {
            return Accepted::Duplicate;
        }
        if self.strikes(Planted::FirstRunOnlyMovesItsJob) {
            self.job_tables.lock().note(session, &entries[0]);
            return Accepted::Duplicate;
        }
        for entry in entries {
            self.append(session, entry);
        }
        Accepted::New
    }

    fn append(&self, session: &SessionId, mut entry: Entry) {
        entry.event = serde_json::from_str(&serde_json::to_string(&entry.event).unwrap()).unwrap();
        if let Some(fault) = *self.planted.lock() {
            fault.spoil(&mut entry.event);
        }
        if let Event::Checkpoint { keep_from: None, .. } = entry.event {
            self.snapshots.lock().remove(session);
        }
        if !self.strikes(Planted::FirstRunLeavesItsJobDue) {
            self.job_tables.lock().note(session, &entry);
        }
        self.notes_and_lines.lock().note(&entry);
        self.sessions.lock().entry(session.clone()).or_default().push(entry);
    }

    fn flush(&self) {}

    async fn commit(&self) {}

    async fn sync(&self) {}

    async fn store_file(&self, session: &SessionId, file: FileId, bytes: Bytes) {
        self.files.lock().insert(file, (session.clone(), bytes.to_vec()));
    }

    async fn load(&self, session: &SessionId, from: LoadFrom) -> Result<Page, Unreadable> {
        let sessions = self.sessions.lock();
        let all = sessions.get(session).map_or(&[][..], Vec::as_slice);
        let needed = all.iter().enumerate().rev().find_map(|(at, entry)| match entry.event {
            Event::Checkpoint { keep_from: None, .. } => Some(at),
            Event::Checkpoint { keep_from, .. } => all.iter().position(|e| e.turn == keep_from),
            _ => None,
        });
        let (first, snapshot) = match (from, self.snapshots.lock().get(session).cloned()) {
            (LoadFrom::After(Position(count)), _) => (count.try_into().unwrap(), None),
            (LoadFrom::Snapshot, Some((count, json))) => (count, Some(json)),
            _ => (needed.unwrap_or(0), None),
        };
        let end = all.len().min(first + PAGE_ENTRIES);
        let mut entries = all[first..end].to_vec();
        if let Some(fault) = *self.planted.lock() {
            entries.retain(|entry| !fault.hides(entry));
        }
        let bytes = entries.iter().map(|it| serde_json::to_vec(&it.event).unwrap().len()).sum();
        let more_after = (end < all.len()).then(|| Position(end.try_into().unwrap()));
        Ok(Page { snapshot, entries, bytes, more_after })
    }

    fn save_snapshot(&self, session: &SessionId, json: String) {
        let count = self.sessions.lock()[session].len();
        self.snapshots.lock().insert(session.clone(), (count, json));
    }

    async fn unfinished(&self) -> Result<Vec<SessionId>, Unreadable> {
        let is_checkpoint = |entry: &Entry| matches!(entry.event, Event::Checkpoint { .. });
        let sessions = self.sessions.lock();
        let open =
            sessions.iter().filter(|(_, entries)| !entries.last().is_some_and(is_checkpoint));
        Ok(open.map(|(id, _)| id.clone()).collect())
    }

    async fn spent_on(&self, day: Day) -> Result<Vec<(String, Cost)>, Unreadable> {
        let sessions = self.sessions.lock();
        let entries = sessions.values().flatten().filter(|entry| Day::of(entry.at) == day);
        let charges = entries.filter_map(|entry| match &entry.event {
            Event::Charged { payer, cost } => Some((payer.clone(), *cost)),
            _ => None,
        });
        Ok(charges.collect())
    }

    async fn recent_sessions(&self, _: usize) -> Result<Vec<SessionId>, Unreadable> {
        unreachable!("only the real store is asked for this")
    }

    async fn recent_chats(&self, _: &str, _: usize) -> Result<Vec<KnownChat>, Unreadable> {
        unreachable!("only the real store is asked for this")
    }

    async fn erase(&self, _: Expiry) {
        unreachable!("only the real store is asked for this")
    }

    /// Erases at once, and passes the count on as the position.
    async fn begin_forget(&self, session: &SessionId) -> Result<Position, NotErased> {
        let has_events = self.sessions.lock().contains_key(session);
        self.job_tables.lock().forget(session, has_events);
        if !self.has(Planted::ForgetKeepsNotesAndLines) {
            self.notes_and_lines.lock().forget(session);
        }
        self.files.lock().retain(|_, (owner, _)| owner != session);
        self.snapshots.lock().remove(session);
        let count = self.sessions.lock().remove(session).map_or(0, |entries| entries.len());
        Ok(Position(count.try_into().unwrap()))
    }

    async fn finish_forget(&self, _: &SessionId, until: Position) -> Result<usize, NotErased> {
        Ok(until.0.try_into().unwrap())
    }

    async fn paired(&self) -> Result<Vec<PairedUser>, Unreadable> {
        Ok(Vec::new())
    }

    async fn set_paired(&self, _: &PairedUser, _: bool) {
        unreachable!("only the real store is asked for this")
    }

    fn health(&self) -> Health {
        Health::Up
    }

    fn has_stopped(&self) -> bool {
        false
    }
}
