//! Searching a million generated messages, in the store itself and with no gateway around it.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use jiff::Timestamp;
use rusqlite::Connection;
use turngate_gateway::ports::{Journal, MemoryStore, Search};
use turngate_gateway::types::{
    Circumstances, Entry, Event, Extras, Id, MemoryScope, Message, Millis, Place, PlaceInfo, Reply,
    SessionId, TurnId,
};
use turngate_store::Store;

use crate::cost::percentile;

const MESSAGES: u64 = 1_000_000;
/// Messages are a minute apart.
const FIRST_SECOND: u64 = 1_700_000_000;
const VOCABULARY: f64 = 50_000.0;
const STOP_WORDS: [&str; 10] = ["the", "and", "I", "you", "to", "a", "that", "with", "it", "have"];
const SEARCHES: u64 = 100;

/// A label, how many words a query has, the greatest rank among them, and whether it has dates.
const QUERIES: [(&str, usize, f64, bool); 6] = [
    ("5 words, as they occur", 5, VOCABULARY, false),
    ("the commonest word", 1, 1.0, false),
    ("3 of the 10 commonest", 3, 10.0, false),
    ("30 of the 100 commonest", 30, 100.0, false),
    ("5 words, in one week", 5, VOCABULARY, true),
    ("no words, in one week", 0, 0.0, true),
];

pub(crate) async fn run() {
    measure("10,000 conversations", 10_000, |n| format!("telegram:{n}")).await;
    measure("one conversation", 1, |_| "telegram:0".into()).await;
    measure("100 topics of one DM", 100, |n| format!("telegram:0/{n}")).await;
}

async fn measure(label: &str, sessions: u64, name: fn(u64) -> String) {
    println!("\nsearch, {MESSAGES} messages in {label}");
    let folder = tempfile::tempdir().expect("a folder");
    let store = Store::open(folder.path()).expect("a journal");
    let mut rng = Rng::with_seed(1);
    let text_bytes = fill(&store, &mut rng, |n| SessionId::new(name(n % sessions))).await;
    let (idle, ()) = commits_during(&store, tokio::time::sleep(Duration::from_secs(2))).await;
    store.keep_index(true);
    let began = Instant::now();
    let (building, ()) = commits_during(&store, index_built(folder.path())).await;
    let share = 100 * index_bytes(folder.path()) / text_bytes;
    println!(
        "  the index took {:.0?}, and is {share}% of the {} MB of text",
        began.elapsed(),
        text_bytes / 1_000_000
    );
    println!("  {:<40}  p50, ms  p99, ms  most, ms", "");
    let scope = |n| {
        let name = name(n % sessions).split('/').next().unwrap_or_default().to_owned();
        MemoryScope { name, has_topics: true }
    };
    let (searching, ()) = commits_during(&store, search_all(&store, &mut rng, scope)).await;
    print_row("a commit, with nothing else to do", idle);
    print_row("a commit, while the index is built", building);
    print_row("a commit, during the searches", searching);
    if sessions > 1 {
        let (session, began) = (SessionId::new(name(0)), Instant::now());
        let (forgetting, erased) = commits_during(&store, store.forget(&session)).await;
        print_row("a commit, during a forget", forgetting);
        println!("  forgetting {} messages took {:.1?}", erased.expect("room"), began.elapsed());
    }
    store.close().await;
}

/// Returns the bytes of text. A message has 20 words on average, half of them stop words.
async fn fill(store: &Store, rng: &mut Rng, session_of: impl Fn(u64) -> SessionId) -> usize {
    let mut bytes = 0;
    for number in 0..MESSAGES {
        let words: Vec<_> = (0..rng.usize(2..=18))
            .flat_map(|_| [STOP_WORDS[rng.usize(..STOP_WORDS.len())].into(), word(rng, VOCABULARY)])
            .collect();
        let text = words.join(" ");
        bytes += text.len();
        store.append(&session_of(number / 2), entry(number, text));
        if number % 1000 == 999 {
            store.commit().await;
        }
    }
    bytes
}

/// By Zipf's law. The commonest word is in nearly half of the messages, and rarer ones are longer.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is a small rank")]
pub(crate) fn word(rng: &mut Rng, max_rank: f64) -> String {
    let rank = (max_rank + 1.0).powf(rng.f64()) as u64;
    let mut letters = Rng::with_seed(rank);
    (0..4 + rank.ilog10()).map(|_| letters.lowercase()).collect()
}

fn time_of(number: u64) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_secs(FIRST_SECOND + 60 * number)
}

/// Questions and answers take turns.
fn entry(number: u64, text: String) -> Entry {
    let at = time_of(number);
    let event = if number.is_multiple_of(2) {
        let message = Message {
            id: Id::new(number),
            place: Place { platform: "telegram".into(), chat: Id::new(0), topic: None },
            author: Id::new(0),
            author_name: "Ann".into(),
            is_dm: true,
            text,
            sent_at: at,
            extras: Extras::default(),
            place_info: PlaceInfo::default(),
        };
        let (membership, circumstances) = (Arc::default(), Circumstances::default());
        Event::Received { message: message.into(), membership, circumstances }
    } else {
        let reply = Reply { text, ..Reply::default() }.into();
        Event::Replied { model: "model".into(), reply, took: Millis::default(), taint: None }
    };
    Entry { at, turn: Some(TurnId((number / 2).cast_signed())), event }
}

async fn search_all(store: &Store, rng: &mut Rng, scope: impl Fn(u64) -> MemoryScope) {
    for (label, count, max_rank, has_dates) in QUERIES {
        let mut times = Vec::new();
        for _ in 0..SEARCHES {
            let query = (0..count).map(|_| word(rng, max_rank)).collect::<Vec<_>>().join(" ");
            let turn = rng.u64(..MESSAGES / 2);
            let since = has_dates.then(|| time_of(2 * turn));
            let until = since.map(|since| since + Duration::from_hours(7 * 24));
            let search = Search { scope: scope(turn), query, since, until, except: TurnId(-1) };
            let began = Instant::now();
            let found = store.search(search).await.expect("a search");
            times.push(began.elapsed());
            assert!(!found.is_partial && (max_rank > 100.0 || !found.hits.is_empty()), "{label}");
        }
        print_row(label, times);
    }
}

/// How long commits take, at about 100 a second, for as long as `work` does.
async fn commits_during<T>(store: &Store, work: impl Future<Output = T>) -> (Vec<Duration>, T) {
    let mut times = Vec::new();
    let commit = async {
        loop {
            let began = Instant::now();
            let entry = Entry { at: Timestamp::now(), turn: None, event: Event::Started };
            store.append(&SessionId::new("discord:1"), entry);
            store.commit().await;
            times.push(began.elapsed());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let result = tokio::select! {
        result = work => result,
        never = commit => never,
    };
    (times, result)
}

async fn index_built(folder: &Path) {
    while number(folder, "SELECT indexed_until FROM counters") < MESSAGES.cast_signed() {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// The pages of all the tables that search has, and of their indexes.
fn index_bytes(folder: &Path) -> usize {
    let sql = "SELECT sum(pgsize) FROM dbstat WHERE name GLOB '*said*'";
    number(folder, sql).try_into().expect("a size")
}

fn number(folder: &Path, sql: &str) -> i64 {
    let db = Connection::open(folder.join("journal.db")).expect("a journal");
    db.query_one(sql, [], |row| row.get(0)).expect("a number")
}

fn print_row(label: &str, mut times: Vec<Duration>) {
    let [half, nearly_all, all] = [50, 99, 100].map(|share| percentile(&mut times, share));
    println!("  {label:<40}  {half:>7.2}  {nearly_all:>7.2}  {all:>8.2}");
}
