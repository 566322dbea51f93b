//! A journal in memory. Entries pass through JSON, as they do in the store.

use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;
use parking_lot::Mutex;
use turngate_gateway::Day;
use turngate_gateway::budget::Cost;
use turngate_gateway::chat::{Id, KnownChat, Link, Place};
use turngate_gateway::event::Event;
use turngate_gateway::journal::{
    Entry, Expiry, Hazard, Journal, NotErased, Novelty, SessionId, Unreadable,
};
use turngate_gateway::pairing::Person;

#[derive(Default)]
pub(super) struct Memory {
    sessions: Mutex<BTreeMap<SessionId, Vec<Entry>>>,
    messages: Mutex<HashSet<(Place, Id)>>,
}

#[async_trait]
impl Journal for Memory {
    async fn accept(&self, session: &SessionId, entries: Vec<Entry>) -> Novelty {
        let Event::Received { message, .. } = &entries[0].event else { panic!("{entries:?}") };
        if !self.messages.lock().insert((message.place.clone(), message.id.clone())) {
            return Novelty::Seen;
        }
        for entry in entries {
            self.append(session, entry);
        }
        Novelty::New
    }

    fn append(&self, session: &SessionId, mut entry: Entry) {
        entry.event = serde_json::from_str(&serde_json::to_string(&entry.event).unwrap()).unwrap();
        self.sessions.lock().entry(session.clone()).or_default().push(entry);
    }

    fn flush(&self) {}

    async fn secure(&self, _: Hazard) {}

    async fn load(&self, session: &SessionId) -> Result<Vec<Entry>, Unreadable> {
        let mut entries = self.sessions.lock().get(session).cloned().unwrap_or_default();
        let from = entries.iter().enumerate().rev().find_map(|(at, entry)| match entry.event {
            Event::Rested { keep_from: None, .. } => Some(at),
            Event::Rested { keep_from, .. } => entries.iter().position(|e| e.turn == keep_from),
            _ => None,
        });
        let mut entries = entries.split_off(from.unwrap_or(0));
        let is_rest = |entry: &Entry| matches!(entry.event, Event::Rested { .. });
        let recent = entries.split_off(entries.iter().rposition(is_rest).unwrap_or(0));
        entries.retain(|it| {
            !is_rest(it) && !matches!(it.event, Event::Sending { .. } | Event::SendEnded { .. })
        });
        Ok([entries, recent].concat())
    }

    async fn unfinished(&self) -> Result<Vec<SessionId>, Unreadable> {
        let rests = |entry: &Entry| matches!(entry.event, Event::Rested { .. });
        let sessions = self.sessions.lock();
        let open = sessions.iter().filter(|(_, entries)| !entries.last().is_some_and(rests));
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

    async fn forget(&self, session: &SessionId) -> Result<usize, NotErased> {
        Ok(self.sessions.lock().remove(session).map_or(0, |entries| entries.len()))
    }

    async fn paired(&self) -> Result<Vec<Person>, Unreadable> {
        Ok(Vec::new())
    }

    async fn set_paired(&self, _: &Person, _: bool) {
        unreachable!("only the real store is asked for this")
    }

    fn health(&self) -> Link {
        Link::Up
    }
}
