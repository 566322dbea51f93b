//! Storing and loading entries.

use super::*;

#[tokio::test]
async fn entries_and_seen_messages_outlive_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.accept(&session(), vec![received(1)]).await, Accepted::New);
    store.append(&session(), entry(1, Event::Started));
    store.sync().await;
    store.close().await;

    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.accept(&session(), vec![received(1)]).await, Accepted::Duplicate);
    assert_eq!(loaded(&store, &session()).await, [received(1), entry(1, Event::Started)]);
    assert_eq!(loaded(&store, &SessionId::new("chat:2")).await, []);
}

#[tokio::test]
async fn a_checkpoint_finishes_a_session_and_bounds_what_is_loaded() {
    let store = Store::in_memory().unwrap();
    for turn in 1..=3 {
        store.accept(&session(), vec![received(turn)]).await;
    }
    assert_eq!(store.unfinished().await.unwrap(), [session()]);
    store.append(&session(), checkpoint(Some(2)));
    assert_eq!(store.unfinished().await.unwrap(), []);
    assert_eq!(loaded(&store, &session()).await, [received(2), received(3), checkpoint(Some(2))]);
    store.append(&session(), checkpoint(None));
    store.accept(&session(), vec![received(4)]).await;
    assert_eq!(loaded(&store, &session()).await, [checkpoint(None), received(4)]);
    assert_eq!(store.unfinished().await.unwrap(), [session()]);
}

#[tokio::test]
async fn a_duplicate_message_starts_nothing() {
    let store = Store::in_memory().unwrap();
    let entries = [received(1), entry(1, Event::Started)];
    for _ in 0..2 {
        store.accept(&session(), entries.to_vec()).await;
    }
    assert_eq!(loaded(&store, &session()).await, entries);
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

#[tokio::test]
async fn a_long_session_is_loaded_whole_in_pages_of_bounded_size() {
    let store = Store::in_memory().unwrap();
    let entries: Vec<_> = (0..30).map(|number| text(&format!("{number} "), 100_000)).collect();
    for entry in &entries {
        store.append(&session(), entry.clone());
    }
    let page = store.load(&session(), LoadFrom::Beginning).await.unwrap();
    assert!(page.bytes < turngate_gateway::ports::PAGE_BYTES + 101_000);
    assert!(loaded(&store, &session()).await == entries);
}

#[tokio::test]
async fn an_entry_too_long_for_memory_is_not_read() {
    let store = Store::in_memory().unwrap();
    store.append(&session(), received(1));
    store.append(&session(), received(2));
    let sql = "UPDATE events SET event = CAST(zeroblob(34000000) AS TEXT) WHERE turn = 1";
    execute(&store, sql).await;
    let page = store.load(&session(), LoadFrom::Beginning).await.unwrap();
    assert!(page.bytes < 1000);
    assert_eq!(page.entries, [received(2)]);
}

#[tokio::test]
async fn a_chats_position_moves_only_forward_unless_it_is_dated_far_ahead() {
    let store = Store::in_memory().unwrap();
    let year = 365 * 86_400;
    for (id, sent_at, newest) in [(1, 50, 1), (2, 40, 1), (3, year, 3), (4, 60, 4), (5, 55, 4)] {
        let mut entry = dated(100, received(id));
        if let Event::Received { message, .. } = &mut entry.event {
            Arc::make_mut(message).sent_at = second(sent_at);
        }
        store.accept(&session(), vec![entry]).await;
        assert_eq!(store.recent_chats("chat", 1).await.unwrap()[0].last_message, Id::new(newest));
    }
}

#[tokio::test]
async fn a_blank_message_can_be_filled_in_once_and_no_message_can_be_blanked() {
    let saying = |id, text: &str| {
        let turn = Some(TurnId(id * 1000 + text.bytes().map(i64::from).sum::<i64>()));
        let mut entry = Entry { turn, ..received(id) };
        if let Event::Received { message, .. } = &mut entry.event {
            Arc::make_mut(message).text = text.into();
        }
        vec![entry]
    };
    let store = Store::in_memory().unwrap();
    for (id, text, is_new) in [
        (1, "", true),
        (1, " ", false),
        (1, "a", true),
        (1, "b", false),
        (2, "a", true),
        (2, "", false),
    ] {
        let accepted = store.accept(&session(), saying(id, text)).await;
        assert_eq!(accepted == Accepted::New, is_new, "{id} {text:?}");
    }
}
