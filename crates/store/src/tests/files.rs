//! Files: what they cost, and how long they stay.

use std::pin::pin;

use super::*;

#[tokio::test]
async fn a_file_of_any_size_comes_back_as_it_was() {
    let store = Store::in_memory().unwrap();
    let step = PARTS_PER_STEP * FILE_PART_BYTES;
    for size in [0, 1, FILE_PART_BYTES, FILE_PART_BYTES + 1, step - 1, step, 2 * step + 1] {
        let file = stored(&store, &session(), "seven..", size).await;
        assert!(bytes_of(&store, &file).await == Some(filled("seven..", size).into()), "{size}");
        assert!(store.read_part(file.id, file.parts()).await.is_err());
    }
}

#[tokio::test]
async fn what_a_load_reads_does_not_follow_the_files_of_50_turns() {
    let mut loads = Vec::new();
    for size in [100_000, 900_000] {
        let store = Store::in_memory().unwrap();
        for turn in 1..=50 {
            store.append(&session(), received(turn));
            let file = stored(&store, &session(), "photo", size).await;
            store.append(&session(), naming(&file));
            store.append(&session(), checkpoint(Some(1)));
        }
        let page = store.load(&session(), LoadFrom::Snapshot).await.unwrap();
        assert_eq!((page.entries.len(), page.more_after), (150, None));
        loads.push(page.bytes);
    }
    // The ids vary in length.
    assert!(loads[0].abs_diff(loads[1]) < 100 && loads[1] < 50_000, "{loads:?}");
}

#[tokio::test]
async fn large_files_are_stored_in_short_steps_with_others_served_between() {
    let (folder, store) = on_disk();
    let (session, other) = (session(), other());
    let both = async {
        tokio::join!(stored(&store, &session, "a", 12 << 20), stored(&store, &other, "b", 12 << 20))
    };
    let sizes = log_sizes_during(&store, folder.path(), both).await;
    assert!(sizes.len() >= 12 && sizes.iter().all(|size| *size < MAX_LOG_BYTES), "{sizes:?}");
}

#[tokio::test]
async fn a_file_goes_with_the_last_event_that_names_it_in_whichever_order_they_expire() {
    for dates in [[1, 3], [3, 1]] {
        let (folder, store) = on_disk();
        let file = stored(&store, &session(), "private", 500_000).await;
        for at in dates {
            store.append(&session(), dated(at, naming(&file)));
        }
        store.append(&session(), dated(9, checkpoint(Some(1))));
        erase_before(&store, 2).await;
        assert!(bytes_of(&store, &file).await.is_some());
        erase_before(&store, 4).await;
        assert!(bytes_of(&store, &file).await.is_none() && !holds(folder.path(), "private"));
        let rows = "SELECT (SELECT count(*) FROM file_uses) + (SELECT count(*) FROM unnamed_files)";
        assert_eq!(number(&store, rows).await, 0);
    }
}

#[tokio::test]
async fn a_file_that_no_event_came_to_name_goes_at_the_next_checkpoint_or_start() {
    for restarts in [false, true] {
        let (folder, mut store) = on_disk();
        store.append(&session(), received(1));
        stored(&store, &session(), "abandoned", 2 << 20).await;
        let named = stored(&store, &session(), "named", 1000).await;
        store.append(&session(), naming(&named));
        if restarts {
            store.close().await;
            store = Store::open(folder.path()).unwrap();
        } else {
            store.append(&session(), checkpoint(Some(1)));
        }
        cleanup_finished(&store).await;
        assert!(!holds(folder.path(), "abandoned"));
        assert!(bytes_of(&store, &named).await.is_some());
    }
}

#[tokio::test]
async fn a_file_that_is_being_stored_or_about_to_be_named_outlasts_every_erasure() {
    let store = Store::in_memory().unwrap();
    let session = session();
    let waiting = stored(&store, &other(), "waiting", 1000).await;
    let mut storing = pin!(stored(&store, &session, "arriving", 8 << 20));
    while number(&store, "SELECT count(*) FROM file_parts").await < 2 {
        tokio::select! {
            biased;
            _ = &mut storing => panic!("stored in one go"),
            () = async {} => {}
        }
    }
    store.append(&session, checkpoint(None));
    let erase = async {
        store.forget(&session).await.unwrap();
        erase_before(&store, 10).await;
        cleanup_finished(&store).await;
    };
    let ((), arrived) = tokio::join!(biased; erase, storing);
    assert!(bytes_of(&store, &arrived).await.is_some());
    assert!(bytes_of(&store, &waiting).await.is_some());
}
