//! A snapshot is loaded only where it is right, and never keeps erased text.

use super::*;

async fn snapshot(store: &Store) -> Option<String> {
    store.load(&session(), LoadFrom::Snapshot).await.unwrap().snapshot
}

/// A session that has loaded, and then had a checkpoint after one turn.
async fn checkpoint_once(store: &Store) {
    loaded(store, &session()).await;
    store.append(&session(), dated(1, received(1)));
    store.append(&session(), dated(9, checkpoint(Some(1))));
}

#[tokio::test]
async fn it_stands_in_for_the_entries_before_it() {
    let store = Store::in_memory().unwrap();
    checkpoint_once(&store).await;
    store.save_snapshot(&session(), "state".into());
    store.append(&session(), received(2));
    let page = store.load(&session(), LoadFrom::Snapshot).await.unwrap();
    assert_eq!((page.snapshot.as_deref(), page.entries), (Some("state"), vec![received(2)]));
    assert_eq!(loaded(&store, &session()).await.len(), 3);
}

#[tokio::test]
async fn it_is_ignored_once_a_checkpoint_needs_none_of_them() {
    for keep_from in [None, Some(2)] {
        let store = Store::in_memory().unwrap();
        checkpoint_once(&store).await;
        store.save_snapshot(&session(), "state".into());
        for entry in [entry(None, Event::Reset), received(2), checkpoint(keep_from)] {
            store.append(&session(), entry);
        }
        assert_eq!(snapshot(&store).await, None);
    }
}

#[tokio::test]
async fn it_neither_outlives_an_erased_entry_nor_is_saved_after_it() {
    for (forgets, saved_before) in [(false, false), (false, true), (true, false), (true, true)] {
        let (folder, store) = on_disk();
        checkpoint_once(&store).await;
        if saved_before {
            store.save_snapshot(&session(), filled("remembered", 3 << 20));
        }
        if forgets {
            store.forget(&session()).await.unwrap();
        } else {
            erase_before(&store, 2).await;
        }
        store.append(&session(), dated(9, checkpoint(Some(1))));
        store.save_snapshot(&session(), "remembered".into());
        assert_eq!(snapshot(&store).await, None);
        assert!(!holds(folder.path(), "remembered"));

        store.save_snapshot(&session(), "loaded since".into());
        assert_eq!(snapshot(&store).await.as_deref(), Some("loaded since"));
    }
}

#[tokio::test]
async fn one_that_cannot_be_read_or_is_too_large_leaves_the_entries_to_be_loaded() {
    let store = Store::in_memory().unwrap();
    checkpoint_once(&store).await;
    store.save_snapshot(&session(), filled("x", MAX_SNAPSHOT_BYTES + 1));
    assert_eq!(snapshot(&store).await, None);
    store.save_snapshot(&session(), "state".into());
    execute(&store, "UPDATE snapshots SET state = CAST(x'7bff' AS TEXT)").await;
    let page = store.load(&session(), LoadFrom::Snapshot).await.unwrap();
    assert_eq!((page.snapshot, page.entries.len()), (None, 2));
}
