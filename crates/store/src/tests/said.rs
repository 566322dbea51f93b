//! Messages, answers and searches, for the tests of each subject that has any.

use std::sync::atomic::{AtomicI64, Ordering};

pub(super) use turngate_gateway::ports::{MemoryStore, Search};
pub(super) use turngate_gateway::types::MemoryScope;
use turngate_gateway::types::{Millis, Reply};

use super::*;

/// A message of Ann's, in a turn of its own.
pub(super) fn message(text: &str) -> Entry {
    static NEXT_TURN: AtomicI64 = AtomicI64::new(1000);
    let mut entry = received(NEXT_TURN.fetch_add(1, Ordering::Relaxed));
    if let Event::Received { message, .. } = &mut entry.event {
        Arc::make_mut(message).text = text.into();
    }
    entry
}

pub(super) fn replied(turn: i64, model: &str, reply: Reply) -> Entry {
    entry(
        turn,
        Event::Replied {
            model: model.into(),
            reply: reply.into(),
            took: Millis::default(),
            taint: None,
        },
    )
}

pub(super) fn answer(text: &str) -> Entry {
    replied(1, "a", Reply { text: text.into(), ..Reply::default() })
}

pub(super) fn say(store: &Store, session: &str, text: &str) {
    store.append(&SessionId::new(session), message(text));
}

/// That of a DM.
pub(super) fn scope(name: &str) -> MemoryScope {
    MemoryScope { name: name.into(), has_topics: true }
}

pub(super) fn asking(name: &str, query: &str) -> Search {
    Search { scope: scope(name), query: query.into(), since: None, until: None, except: TurnId(0) }
}

/// The texts of each hit, from an index that is complete.
pub(super) async fn hits(store: &Store, search: Search) -> Vec<Vec<String>> {
    let found = store.search(search).await.unwrap();
    assert!(!found.is_partial);
    found.hits.into_iter().map(|hit| hit.into_iter().map(|said| said.text).collect()).collect()
}

pub(super) async fn found(store: &Store, name: &str, query: &str) -> Vec<String> {
    hits(store, asking(name, query)).await.concat()
}

pub(super) fn indexing() -> (tempfile::TempDir, Store) {
    let (folder, store) = on_disk();
    store.keep_index(true);
    (folder, store)
}

/// Waits for the indexing that nobody asked for.
pub(super) async fn index_finished(store: &Store) {
    store.keep_index(true);
    let began = Instant::now();
    while store.run(crate::Job::Query, |db| Ok(db.indexing.due.is_some())).await.unwrap() {
        assert!(began.elapsed() < Duration::from_mins(1), "some are left");
        sleep(Duration::from_millis(5)).await;
    }
}
