//! What the tests of each subject share.

mod entries;
mod files;
mod folder;
mod forget;
mod formats;
mod jobs;
mod jobs_erased;
mod lines;
mod notes;
mod reports;
mod retention;
mod said;
mod scheduled;
mod search;
mod search_erased;
mod snapshots;
mod upgrade;
mod usage;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use turngate_gateway::types::{
    Circumstances, Event, Extras, Id, Message, Place, PlaceInfo, Reading, StoredFile, TurnId,
    UnknownOutcomes,
};

use super::*;

fn entry(turn: impl Into<Option<i64>>, event: Event) -> Entry {
    Entry { at: Timestamp::UNIX_EPOCH, turn: turn.into().map(TurnId), event }
}

fn received(turn: i64) -> Entry {
    let message = Message {
        id: Id::new(turn),
        place: Place { platform: "chat".into(), chat: Id::new(1), topic: None },
        author: Id::new(1),
        author_name: "Ann".into(),
        is_dm: true,
        text: "'); DROP TABLE events; --\0 語".into(),
        sent_at: Timestamp::UNIX_EPOCH,
        extras: Extras::default(),
        place_info: PlaceInfo::default(),
    };
    entry(
        turn,
        Event::Received {
            message: Arc::new(message),
            membership: Arc::default(),
            circumstances: Circumstances::default(),
        },
    )
}

fn checkpoint(keep_from: Option<i64>) -> Entry {
    entry(
        None,
        Event::Checkpoint {
            keep_from: keep_from.map(TurnId),
            episode: Box::default(),
            unknown_outcomes: UnknownOutcomes::default(),
            model: None,
            recalled_until: None,
            lines_until: None,
            taints: turngate_gateway::types::Taints::default(),
        },
    )
}

async fn loaded(store: &Store, session: &SessionId) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut from = LoadFrom::Beginning;
    loop {
        let page = store.load(session, from).await.unwrap();
        entries.extend(page.entries);
        let Some(position) = page.more_after else { return entries };
        from = LoadFrom::After(position);
    }
}

fn session() -> SessionId {
    SessionId::new("chat:1")
}

/// Everything in the folder that holds data.
fn contents(folder: &Path) -> [Option<Vec<u8>>; 2] {
    ["journal.db", "journal.db-wal"].map(|name| std::fs::read(folder.join(name)).ok())
}

/// A step, what was too little to write back before it, and the pages that index both.
const MAX_LOG_BYTES: u64 = 5 << 19;

fn other() -> SessionId {
    SessionId::new("chat:2")
}

fn on_disk() -> (tempfile::TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    (folder, store)
}

fn second(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn dated(at: i64, entry: Entry) -> Entry {
    Entry { at: second(at), ..entry }
}

async fn erase_before(store: &Store, at: i64) {
    store.erase(Expiry { content: second(at), guards: second(0) }).await;
}

/// `size` bytes of `word` over and over, so that any page of them can be found.
fn filled(word: &str, size: usize) -> String {
    word.repeat(size.div_ceil(word.len()))[..size].into()
}

fn read(reading: Reading) -> Entry {
    entry(1, Event::Read { of: TurnId(1), name: "a".into(), reading, caveat: None, saved: None })
}

fn text(word: &str, size: usize) -> Entry {
    read(Reading::Text(filled(word, size)))
}

fn naming(file: &StoredFile) -> Entry {
    read(Reading::Media(file.clone()))
}

async fn stored(store: &Store, session: &SessionId, word: &str, size: usize) -> StoredFile {
    let file =
        StoredFile { name: "a".into(), mime: "a/b".into(), id: FileId::random(), size, text: None };
    store.store_file(session, file.id, filled(word, size).into()).await;
    file
}

async fn bytes_of(store: &Store, file: &StoredFile) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for number in 0..file.parts() {
        bytes.extend_from_slice(&store.read_part(file.id, number).await.ok()?);
    }
    Some(bytes)
}

fn holds(folder: &Path, word: &str) -> bool {
    let mut files = contents(folder).into_iter().flatten();
    files.any(|bytes| memchr::memmem::find(&bytes, word.as_bytes()).is_some())
}

fn size_of(folder: &Path, name: &str) -> u64 {
    folder.join(name).metadata().map_or(0, |file| file.len())
}

async fn number(store: &Store, sql: &str) -> i64 {
    let sql = sql.to_owned();
    store.query(move |db| db.query_one(&sql, [], |row| row.get(0))).await.unwrap()
}

async fn execute(store: &Store, sql: &'static str) {
    store.query(|db| db.execute_batch(sql)).await.unwrap();
}

async fn empty_log(store: &Store) {
    assert!(store.query(crate::wal::truncate).await.unwrap());
}

/// Waits for the erasing that nobody asked for.
async fn cleanup_finished(store: &Store) {
    let began = Instant::now();
    while store.run(Job::Query, |db| Ok(db.cleanup.due.is_some())).await.unwrap() {
        assert!(began.elapsed() < Duration::from_mins(1), "some are left");
        sleep(Duration::from_millis(5)).await;
    }
}

/// Runs `work` beside someone who keeps asking. Gives the log's size at each of their answers.
async fn log_sizes_during(store: &Store, folder: &Path, work: impl Future) -> Vec<u64> {
    empty_log(store).await;
    let mut sizes = Vec::new();
    let ask = async {
        loop {
            let folder = folder.to_owned();
            sizes.push(store.query(move |_| Ok(size_of(&folder, "journal.db-wal"))).await.unwrap());
        }
    };
    tokio::select! {
        _ = work => {}
        () = ask => {}
    }
    sizes
}
