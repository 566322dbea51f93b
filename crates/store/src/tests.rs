use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use turngate_gateway::Doubts;
use turngate_gateway::chat::{Extras, Id, Message, Place};
use turngate_gateway::event::Event;
use turngate_gateway::journal::TurnId;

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
        direct: true,
        text: "'); DROP TABLE events; --\0 語".into(),
        sent_at: Timestamp::UNIX_EPOCH,
        extras: Extras::default(),
    };
    entry(
        turn,
        Event::Received { message: Arc::new(message), standing: Arc::default(), clock_lead: None },
    )
}

fn rested(keep_from: Option<i64>) -> Entry {
    entry(
        None,
        Event::Rested {
            keep_from: keep_from.map(TurnId),
            episode: Box::default(),
            doubts: Doubts::default(),
            model: None,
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

#[tokio::test]
async fn entries_and_seen_messages_outlive_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.accept(&session(), vec![received(1)]).await, Novelty::New);
    store.append(&session(), entry(1, Event::Started));
    store.secure(Hazard::PowerCut).await;
    store.close().await;

    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.accept(&session(), vec![received(1)]).await, Novelty::Seen);
    assert_eq!(loaded(&store, &session()).await, [received(1), entry(1, Event::Started)]);
    assert_eq!(loaded(&store, &SessionId::new("chat:2")).await, []);
}

#[tokio::test]
async fn resting_finishes_a_session_and_bounds_what_is_loaded() {
    let store = Store::in_memory().unwrap();
    for turn in 1..=3 {
        store.accept(&session(), vec![received(turn)]).await;
    }
    assert_eq!(store.unfinished().await.unwrap(), [session()]);
    store.append(&session(), rested(Some(2)));
    assert_eq!(store.unfinished().await.unwrap(), []);
    assert_eq!(loaded(&store, &session()).await, [received(2), received(3), rested(Some(2))]);
    store.append(&session(), rested(None));
    store.accept(&session(), vec![received(4)]).await;
    assert_eq!(loaded(&store, &session()).await, [rested(None), received(4)]);
    assert_eq!(store.unfinished().await.unwrap(), [session()]);
}

#[tokio::test]
async fn a_seen_message_starts_nothing() {
    let store = Store::in_memory().unwrap();
    let entries = [received(1), entry(1, Event::Started)];
    for _ in 0..2 {
        store.accept(&session(), entries.to_vec()).await;
    }
    assert_eq!(loaded(&store, &session()).await, entries);
}

#[tokio::test]
async fn a_second_gateway_is_refused_and_a_reader_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    store.accept(&session(), vec![received(1)]).await;
    assert!(matches!(Store::open(folder.path()), Err(OpenError::InUse(_))));
    let reader = Connection::open(folder.path().join("journal.db")).unwrap();
    assert_eq!(reader.query_one("SELECT count(*) FROM events", [], |row| row.get(0)), Ok(1));
}

#[tokio::test]
async fn only_the_owner_can_read_the_conversations() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("state/turngate");
    let store = Store::open(&folder).unwrap();
    store.accept(&session(), vec![received(1)]).await;
    let files = folder.read_dir().unwrap().map(|file| file.unwrap().path());
    for path in files.chain([folder.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[tokio::test]
async fn one_unreadable_entry_costs_no_others() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    store.accept(&session(), vec![received(1)]).await;
    store.accept(&session(), vec![received(2)]).await;
    let vandal = Connection::open(folder.path().join("journal.db")).unwrap();
    vandal.execute("UPDATE events SET event = CAST(x'7bff' AS TEXT) WHERE turn = 1", []).unwrap();
    assert_eq!(loaded(&store, &session()).await, [received(2)]);
}

#[tokio::test]
async fn spend_is_summed_by_day_and_payer_and_never_overflows() {
    let store = Store::in_memory().unwrap();
    for (second, payer, cost) in
        [(0, "a", 5), (86_399, "a", -2), (86_400, "a", 7), (0, "b", i64::MAX), (0, "b", 9)]
    {
        let charged = entry(1, Event::Charged { payer: payer.into(), cost: Cost(cost) });
        store.append(&session(), Entry { at: Timestamp::from_second(second).unwrap(), ..charged });
    }
    let first_day = [("a".into(), Cost(3)), ("b".into(), Cost(i64::MAX))];
    assert_eq!(store.spent_on(Day(0)).await.unwrap(), first_day);
    assert_eq!(store.spent_on(Day(1)).await.unwrap(), [("a".into(), Cost(7))]);
}

/// Everything in the folder that holds data.
fn contents(folder: &Path) -> [Option<Vec<u8>>; 2] {
    ["journal.db", "journal.db-wal"].map(|name| std::fs::read(folder.join(name)).ok())
}

async fn filled_folder(messages: i64) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    (1..=messages).for_each(|turn| store.append(&session(), received(turn)));
    store.close().await;
    folder
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched_even_after_a_crash() {
    for crashed in [false, true] {
        let folder = filled_folder(1).await;
        let newer = Connection::open(folder.path().join("journal.db")).unwrap();
        newer.pragma_update(None, "user_version", schema::VERSION + 1).unwrap();
        folder::leave_untouched(&newer, crashed).unwrap();
        drop(newer);
        let before = contents(folder.path());
        assert!(matches!(Store::open(folder.path()), Err(OpenError::Newer(..))));
        assert!(contents(folder.path()) == before);
    }
}

#[tokio::test]
async fn damage_is_reported_and_never_overwritten() {
    type Harm = fn(&mut Vec<u8>);
    let harms: [Harm; 4] = [
        |file| file[..100].fill(7),
        |file| file.truncate(file.len() / 2),
        |file| file[4096 * 20..4096 * 22].fill(0),
        |file| file[60..64].fill(0),
    ];
    for harm in harms {
        let folder = filled_folder(500).await;
        let path = folder.path().join("journal.db");
        let mut file = std::fs::read(&path).unwrap();
        harm(&mut file);
        std::fs::write(&path, &file).unwrap();
        assert!(matches!(Store::open(folder.path()), Err(OpenError::Damaged(..))));
        assert!(contents(folder.path()) == [Some(file), None]);
    }
}

#[tokio::test]
async fn damage_that_shows_later_stops_the_writer() {
    let folder = filled_folder(500).await;
    let store = Store::open(folder.path()).unwrap();
    let path = folder.path().join("journal.db");
    let mut file = std::fs::read(&path).unwrap();
    file[4096..].fill(7);
    std::fs::write(&path, &file).unwrap();
    // Another writer makes the store drop the pages that it has cached.
    Connection::open(&path).unwrap().pragma_update(None, "user_version", schema::VERSION).unwrap();
    assert!(store.load(&session(), LoadFrom::Snapshot).await.is_err());
    assert!(matches!(store.broken().await, OpenError::Damaged(..)));
    store.append(&session(), received(501));
    store.close().await;
    assert!(std::fs::read(&path).unwrap() == file);
}

#[tokio::test]
async fn a_failing_write_acknowledges_nothing_and_then_recovers() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let rival = Connection::open(folder.path().join("journal.db")).unwrap();
    rival.execute_batch("BEGIN IMMEDIATE").unwrap();
    let (session, mut health) = (session(), store.health.clone());
    let mut accepted = store.accept(&session, vec![received(1)]);
    tokio::select! {
        _ = &mut accepted => panic!("acknowledged without being stored"),
        _ = health.changed() => assert!(matches!(store.health(), Link::Down(_))),
    }
    drop(rival);
    assert_eq!(accepted.await, Novelty::New);
    assert_eq!(store.health(), Link::Up);
}

#[tokio::test]
async fn retention_leaves_no_trace_of_the_text_and_keeps_the_guards() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let at = |second| Timestamp::from_second(second).unwrap();
    let unfinished = SessionId::new("chat:2");
    (1..=1200).for_each(|turn| store.append(&session(), received(turn)));
    store.append(&session(), rested(Some(1)));
    store.append(&unfinished, entry(0, Event::Started));
    store.append(&SessionId::new("chat:3"), Entry { at: at(20), ..rested(None) });

    store.erase(Expiry { content: at(10), guards: at(0) }).await;
    assert_eq!(loaded(&store, &session()).await, []);
    assert_eq!(
        store.recent_sessions(9).await.unwrap(),
        [SessionId::new("chat:3"), unfinished.clone()]
    );
    assert_eq!(loaded(&store, &unfinished).await.len(), 1);
    let stored = contents(folder.path()).into_iter().flatten().flatten().collect::<Vec<_>>();
    assert!(!String::from_utf8_lossy(&stored).contains("DROP TABLE"));
    assert_eq!(store.accept(&session(), vec![received(1)]).await, Novelty::Seen);
    assert_eq!(store.recent_chats("chat", 9).await.unwrap()[0].last_message, Id::new(1200));

    store.erase(Expiry { content: at(10), guards: at(10) }).await;
    assert_eq!(store.unfinished().await.unwrap(), []);
    assert_eq!(store.recent_chats("chat", 9).await.unwrap(), []);
}

#[tokio::test]
async fn a_writer_that_hangs_is_down_until_it_goes_on() {
    let store = Store::in_memory().unwrap();
    let much_later = || store.health.borrow().link(Instant::now() + Duration::from_mins(1));
    let ((began, has_begun), (release, released)) = (oneshot::channel(), mpsc::channel::<()>());
    let hang = store.query(move |_| Ok((began.send(()), released.recv())));
    _ = tokio::join!(hang, async {
        has_begun.await.unwrap();
        assert!(matches!(much_later(), Link::Down(cause) if cause.contains("check the disk")));
        drop(release);
    });
    let began = Instant::now();
    while much_later() != Link::Up {
        assert!(began.elapsed() < Duration::from_mins(1), "it stays down");
        tokio::task::yield_now().await;
    }
}
