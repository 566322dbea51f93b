//! Erasing what has expired.

use super::*;

#[tokio::test]
async fn retention_leaves_no_trace_of_the_text_and_keeps_the_guards() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let at = |second| Timestamp::from_second(second).unwrap();
    let unfinished = SessionId::new("chat:2");
    (1..=1200).for_each(|turn| store.append(&session(), received(turn)));
    store.append(&session(), checkpoint(Some(1)));
    store.append(&unfinished, entry(0, Event::Started));
    store.append(&SessionId::new("chat:3"), Entry { at: at(20), ..checkpoint(None) });

    store.erase(Expiry { content: at(10), guards: at(0) }).await;
    assert_eq!(loaded(&store, &session()).await, []);
    assert_eq!(
        store.recent_sessions(9).await.unwrap(),
        [SessionId::new("chat:3"), unfinished.clone()]
    );
    assert_eq!(loaded(&store, &unfinished).await.len(), 1);
    let stored = contents(folder.path()).into_iter().flatten().flatten().collect::<Vec<_>>();
    assert!(!String::from_utf8_lossy(&stored).contains("DROP TABLE"));
    assert_eq!(store.accept(&session(), vec![received(1)]).await, Accepted::Duplicate);
    assert_eq!(store.recent_chats("chat", 9).await.unwrap()[0].last_message, Id::new(1200));

    store.erase(Expiry { content: at(10), guards: at(10) }).await;
    assert_eq!(store.unfinished().await.unwrap(), []);
    assert_eq!(store.recent_chats("chat", 9).await.unwrap(), []);
}

#[tokio::test]
async fn rows_that_cannot_be_erased_yet_keep_no_others() {
    let store = Store::in_memory().unwrap();
    let (running, later) = (SessionId::new("chat:3"), SessionId::new("chat:4"));
    for _ in 0..1500 {
        store.append(&running, dated(1, entry(1, Event::Started)));
        store.append(&other(), dated(50, checkpoint(None)));
    }
    for session in [session(), other()] {
        store.append(&session, dated(1, checkpoint(None)));
    }
    store.append(&later, dated(20, checkpoint(None)));
    erase_before(&store, 10).await;
    assert_eq!(number(&store, "SELECT count(*) FROM events").await, 3001);

    store.append(&running, dated(40, checkpoint(None)));
    erase_before(&store, 30).await;
    assert_eq!(number(&store, "SELECT count(*) FROM events").await, 1501);
    assert_eq!(store.recent_sessions(9).await.unwrap(), [running, other()]);
}

#[tokio::test]
async fn a_row_dated_a_year_ahead_expires_with_the_next_one() {
    let store = Store::in_memory().unwrap();
    let ahead = Timestamp::now().as_second() + 365 * 86_400;
    store.append(&other(), dated(ahead, checkpoint(None)));
    store.append(&session(), dated(20, checkpoint(None)));
    store.append(&other(), dated(ahead, checkpoint(None)));
    for (before, left) in [(10, 3), (30, 1)] {
        erase_before(&store, before).await;
        assert_eq!(number(&store, "SELECT count(*) FROM events").await, left);
    }
    assert_eq!(number(&store, "SELECT seq FROM events").await, 3);
}

#[tokio::test]
async fn a_sweep_does_not_read_again_what_has_not_expired() {
    let store = Store::in_memory().unwrap();
    for at in 1..=5000 {
        store.append(&session(), dated(at, checkpoint(None)));
    }
    erase_before(&store, 1).await;
    // Only a sweep that read these again would find them expired.
    execute(&store, "UPDATE events SET at = 0 WHERE seq BETWEEN 2500 AND 3500").await;
    erase_before(&store, 101).await;
    assert_eq!(number(&store, "SELECT count(*) FROM events").await, 4900);
}

#[tokio::test]
async fn it_writes_little_at_a_time() {
    let (folder, store) = on_disk();
    for size in [6 << 20, 900_000, 900_000, 900_000] {
        let file = stored(&store, &session(), "private", size).await;
        store.append(&session(), naming(&file));
        store.append(&session(), text("private", size));
    }
    store.append(&session(), checkpoint(None));
    let sizes = log_sizes_during(&store, folder.path(), erase_before(&store, 1)).await;
    assert!(sizes.len() >= 10 && sizes.iter().all(|size| *size < MAX_LOG_BYTES), "{sizes:?}");
    assert!(!holds(folder.path(), "private"));
}
