//! Erasing one session.

use super::*;
use crate::space::RESERVE;

#[tokio::test]
async fn it_writes_little_at_a_time_whatever_shape_the_session_has() {
    let (folder, store) = on_disk();
    let file = stored(&store, &session(), "private", 8 << 20).await;
    store.append(&session(), naming(&file));
    for (count, size) in [(1, 8 << 20), (30, 200_000), (2000, 200)] {
        for _ in 0..count {
            store.append(&session(), text("private", size));
            store.append(&other(), text("kept", 1000));
        }
    }
    let forget = async { assert_eq!(store.forget(&session()).await.unwrap(), 2032) };
    let sizes = log_sizes_during(&store, folder.path(), forget).await;
    assert!(sizes.len() >= 15 && sizes.iter().all(|size| *size < MAX_LOG_BYTES), "{sizes:?}");
    assert!(!holds(folder.path(), "private"));
    assert_eq!(loaded(&store, &other()).await.len(), 2031);
    assert_eq!(store.recent_sessions(9).await.unwrap(), [other()]);

    store.forget(&other()).await.unwrap();
    assert!(!holds(folder.path(), "keptkept"));
}

#[tokio::test]
async fn it_leaves_alone_what_the_session_has_stored_since_it_began() {
    let (folder, store) = on_disk();
    let old = stored(&store, &session(), "earlier", 1000).await;
    stored(&store, &session(), "earlier", 1000).await;
    store.append(&session(), naming(&old));
    let until = store.begin_forget(&session()).await.unwrap();
    assert_eq!(loaded(&store, &session()).await, []);

    let named = stored(&store, &session(), "later", 1000).await;
    store.append(&session(), naming(&named));
    store.save_snapshot(&session(), "later".into());
    let unnamed = stored(&store, &session(), "later", 1000).await;
    assert_eq!(store.finish_forget(&session(), until).await.unwrap(), 1);

    assert!(!holds(folder.path(), "earlier"));
    let page = store.load(&session(), LoadFrom::Snapshot).await.unwrap();
    assert_eq!(page.snapshot.as_deref(), Some("later"));
    assert_eq!(loaded(&store, &session()).await, [naming(&named)]);
    assert!(bytes_of(&store, &named).await.is_some() && bytes_of(&store, &unnamed).await.is_some());
    assert_eq!(store.unfinished().await.unwrap(), [session()]);
}

#[tokio::test]
async fn one_that_was_cut_off_at_any_step_is_finished_at_the_next_start() {
    for steps in 0..9 {
        let (folder, store) = on_disk();
        let file = stored(&store, &session(), "private", 2 << 20).await;
        store.append(&session(), naming(&file));
        store.append(&session(), text("private", 2 << 20));
        let session = session();
        let until = store.begin_forget(&session).await.unwrap();
        store.append(&session, received(2));
        let mut finish = store.finish_forget(&session, until);
        for _ in 0..steps {
            store.commit().await;
            tokio::select! {
                biased;
                _ = &mut finish => break,
                () = async {} => {}
            }
        }
        drop(finish);
        store.close().await;

        let store = Store::open(folder.path()).unwrap();
        cleanup_finished(&store).await;
        assert!(!holds(folder.path(), "private"), "after {steps} steps");
        assert_eq!(loaded(&store, &session).await, [received(2)]);
        assert_eq!(number(&store, "SELECT count(*) FROM forgets").await, 0);
    }
}

#[tokio::test]
async fn a_reader_cannot_make_it_fill_the_disk_with_its_log() {
    let (folder, store) = on_disk();
    let file = stored(&store, &session(), "private", 20 << 20).await;
    store.append(&session(), naming(&file));
    empty_log(&store).await;
    let reader = Connection::open(folder.path().join("journal.db")).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM events").unwrap();
    let refusal = store.forget(&session()).await.unwrap_err().0;
    assert!(refusal.contains("another program is reading"), "{refusal}");
    assert!(size_of(folder.path(), "journal.db-wal") < 10 << 20);

    reader.execute_batch("COMMIT").unwrap();
    store.forget(&session()).await.unwrap();
    assert!(!holds(folder.path(), "private"));
}

#[tokio::test]
async fn one_that_was_cut_off_goes_on_soon_after_a_reader_has_left() {
    // A short text meets the reader when the log is cleared, and a long one while it is erased.
    for size in [100, 20 << 20] {
        let (folder, store) = on_disk();
        let file = stored(&store, &session(), "private", size).await;
        store.append(&session(), naming(&file));
        store.begin_forget(&session()).await.unwrap();
        let reader = Connection::open(folder.path().join("journal.db")).unwrap();
        reader.execute_batch("BEGIN; SELECT count(*) FROM events").unwrap();
        store.close().await;

        let store = Store::open(folder.path()).unwrap();
        let wait = loop {
            let due = store.run(Job::Query, |db| Ok(db.cleanup.due)).await.unwrap().unwrap();
            match due.checked_duration_since(Instant::now()) {
                Some(wait) => break wait,
                None => sleep(Duration::from_millis(5)).await,
            }
        };
        assert!(wait <= Duration::from_secs(1), "{wait:?}");
        drop(reader);
        cleanup_finished(&store).await;
        assert!(!holds(folder.path(), "private"));
    }
}

#[tokio::test]
async fn one_that_fails_says_so_and_leaves_the_log_empty_and_the_reserve_full() {
    let (folder, store) = on_disk();
    let reserve = size_of(folder.path(), RESERVE);
    for turn in 1..=600 {
        store.append(&session(), received(turn));
    }
    let fault = "CREATE TEMP TRIGGER fault BEFORE DELETE ON events WHEN old.turn = 500
                 BEGIN SELECT RAISE(ABORT, 'a fault'); END";
    execute(&store, fault).await;
    let refusal = store.forget(&session()).await.unwrap_err().0;
    assert!(refusal.contains("a fault") && refusal.contains("forget chat:1` again"), "{refusal}");
    assert_eq!(size_of(folder.path(), "journal.db-wal"), 0);
    assert!(reserve > 0 && size_of(folder.path(), RESERVE) == reserve);
    assert_eq!(loaded(&store, &session()).await, []);
}
