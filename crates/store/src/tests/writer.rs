//! A disk that fails, hangs or is full.

use super::*;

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
        _ = health.changed() => assert!(matches!(store.health(), Health::Down(_))),
    }
    drop(rival);
    assert_eq!(accepted.await, Accepted::New);
    assert_eq!(store.health(), Health::Up);
}

#[tokio::test]
async fn a_writer_that_hangs_is_down_until_it_goes_on() {
    let store = Store::in_memory().unwrap();
    let much_later = || store.health.borrow().health(Instant::now() + Duration::from_mins(1));
    let ((began, has_begun), (release, released)) = (oneshot::channel(), mpsc::channel::<()>());
    let hang = store.query(move |_| Ok((began.send(()), released.recv())));
    _ = tokio::join!(hang, async {
        has_begun.await.unwrap();
        assert!(matches!(much_later(), Health::Down(cause) if cause.contains("check the disk")));
        drop(release);
    });
    let began = Instant::now();
    while much_later() != Health::Up {
        assert!(began.elapsed() < Duration::from_mins(1), "it stays down");
        tokio::task::yield_now().await;
    }
}

/// From now on the database can only use its pages again.
async fn fill_disk(store: &Store) {
    number(store, "PRAGMA max_page_count = 1").await;
}

#[tokio::test]
async fn erasing_passes_a_write_that_waits_for_room_and_makes_that_room() {
    for forgets in [false, true] {
        let store = Store::in_memory().unwrap();
        store.append(&session(), text("old", 2 << 20));
        store.append(&session(), checkpoint(None));
        let until = if forgets { store.begin_forget(&session()).await.ok() } else { None };
        fill_disk(&store).await;
        let mut health = store.health.clone();
        store.append(&other(), dated(9, text("new", 1 << 20)));
        store.flush();
        health.wait_for(|now| matches!(now, Condition::Failing(_))).await.unwrap();
        match until {
            Some(until) => assert_eq!(store.finish_forget(&session(), until).await.unwrap(), 2),
            None => erase_before(&store, 1).await,
        }
        assert_eq!(loaded(&store, &other()).await.len(), 1);
        assert_eq!(store.health(), Health::Up);
    }
}

#[tokio::test]
async fn a_file_or_a_snapshot_that_finds_no_room_holds_up_no_text_and_no_forget() {
    let store = Store::in_memory().unwrap();
    let other = other();
    loaded(&store, &session()).await;
    store.append(&session(), text("old", 2 << 20));
    fill_disk(&store).await;
    store.save_snapshot(&session(), filled("state", 1 << 20));
    let beside = async {
        while store.health() == Health::Up {
            store.commit().await;
        }
        assert_eq!(store.accept(&other, vec![received(1)]).await, Accepted::New);
        store.forget(&session()).await.unwrap();
    };
    let (file, ()) = tokio::join!(stored(&store, &other, "new", 1 << 20), beside);
    assert!(bytes_of(&store, &file).await.is_some());
    assert_eq!(store.health(), Health::Up);
}
