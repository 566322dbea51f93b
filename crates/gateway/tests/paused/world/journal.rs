//! A journal in memory. Entries pass through JSON, as they do on disk.

use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;
use parking_lot::Mutex;
use turngate_gateway::Day;
use turngate_gateway::budget::Cost;
use turngate_gateway::chat::{Id, Place};
use turngate_gateway::event::Event;
use turngate_gateway::journal::{Entry, Hazard, Journal, Novelty, SessionId, Unreadable};

use super::Transcript;

pub(crate) struct FakeJournal {
    seen: Transcript,
    sessions: Mutex<BTreeMap<SessionId, Vec<Entry>>>,
    messages: Mutex<HashSet<(Place, Id)>>,
}

impl FakeJournal {
    pub(super) fn new(seen: &Transcript) -> Self {
        Self { seen: seen.clone(), sessions: Mutex::default(), messages: Mutex::default() }
    }
}

#[async_trait]
impl Journal for FakeJournal {
    async fn accept(&self, session: &SessionId, entry: Entry) -> Novelty {
        let Event::Received { message, .. } = &entry.event else {
            panic!("not a message: {entry:?}")
        };
        if !self.messages.lock().insert((message.place.clone(), message.id.clone())) {
            return Novelty::Seen;
        }
        self.append(session, entry);
        tokio::task::yield_now().await;
        Novelty::New
    }

    fn append(&self, session: &SessionId, mut entry: Entry) {
        if self.seen.is_alive() {
            let json = serde_json::to_string(&entry.event).unwrap();
            entry.event = serde_json::from_str(&json).unwrap();
            self.sessions.lock().entry(session.clone()).or_default().push(entry);
        }
    }

    async fn secure(&self, _: Hazard) {
        tokio::task::yield_now().await;
    }

    async fn load(&self, session: &SessionId) -> Result<Vec<Entry>, Unreadable> {
        let mut entries = self.sessions.lock().get(session).cloned().unwrap_or_default();
        let from = entries.iter().enumerate().rev().find_map(|(at, entry)| match entry.event {
            Event::Rested { keep_from: None, .. } => Some(at),
            Event::Rested { keep_from, .. } => entries.iter().position(|e| e.turn == keep_from),
            _ => None,
        });
        Ok(entries.split_off(from.unwrap_or(0)))
    }

    async fn unfinished(&self) -> Result<Vec<SessionId>, Unreadable> {
        let rests = |entry: &Entry| matches!(entry.event, Event::Rested { .. });
        let sessions = self.sessions.lock();
        let open = sessions.iter().filter(|(_, entries)| !entries.last().is_some_and(rests));
        Ok(open.map(|(id, _)| id.clone()).collect())
    }

    async fn recent_sessions(&self, most: usize) -> Result<Vec<SessionId>, Unreadable> {
        Ok(self.sessions.lock().keys().take(most).cloned().collect())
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
}
