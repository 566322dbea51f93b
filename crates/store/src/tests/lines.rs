//! The kept lines of groups, counted turns, and the threads that the bot opened.

use turngate_gateway::types::{Line, MAX_LINES};

use super::said::*;
use super::*;

fn group(topic: Option<u32>) -> Place {
    Place { platform: "chat".into(), chat: Id::new(-5), topic: topic.map(Id::new) }
}

fn line(at: i64, author: usize, text: &str) -> Line {
    let (id, author) = (Id::new(at), Id::new(author));
    Line {
        id,
        author,
        author_name: "Bob".into(),
        text: text.into(),
        sent_at: second(at),
        outside: None,
    }
}

#[tokio::test]
async fn the_last_of_each_place_are_kept_once_and_in_order() {
    let store = Store::in_memory().unwrap();
    store.keep_line(&group(Some(2)), line(0, 7, "in a topic"));
    for at in (0..250).rev().chain(240..300) {
        store.keep_line(&group(None), line(at, 7, "a"));
    }
    let lines = store.lines(&group(None)).await.unwrap();
    assert_eq!(lines.len(), MAX_LINES);
    assert_eq!(lines, (100..300).map(|at| line(at, 7, "a")).collect::<Vec<_>>());
    assert_eq!(store.lines(&group(Some(2))).await.unwrap(), [line(0, 7, "in a topic")]);
}

#[tokio::test]
async fn they_go_with_their_person_their_group_or_their_age() {
    let (folder, store) = on_disk();
    store.keep_line(&group(None), line(10, 7, "by-seven"));
    store.keep_line(&group(Some(2)), line(11, 7, "by-seven"));
    store.keep_line(&group(None), line(12, 8, "by-eight"));
    store.keep_line(&group(Some(2)), line(1, 8, "too-old"));
    store.keep_line(&group(Some(2)), line(13, 8, "stays"));
    store.commit().await;
    let reader = Reader::open(folder.path()).unwrap();
    assert_eq!(reader.sessions_of(Some("other"), "7").unwrap(), []);
    let sessions = reader.sessions_of(Some("chat"), "7").unwrap();
    assert_eq!(sessions, ["chat:-5/2:7", "chat:-5:7"].map(SessionId::new));
    for session in sessions {
        assert_eq!(reader.belongings(&session).unwrap().lines, 1);
        store.forget(&session).await.unwrap();
    }
    assert!(!holds(folder.path(), "by-seven") && holds(folder.path(), "by-eight"));
    store.forget(&SessionId::new("chat:-5")).await.unwrap();
    assert!(!holds(folder.path(), "by-eight") && holds(folder.path(), "too-old"));
    erase_before(&store, 5).await;
    assert!(!holds(folder.path(), "too-old"));
    assert_eq!(store.lines(&group(Some(2))).await.unwrap(), [line(13, 8, "stays")]);
}

#[tokio::test]
async fn no_copy_stays_behind_however_they_were_moved_between_pages() {
    for seed in 0..4 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (folder, store) = on_disk();
        for at in 0..1500 {
            let author = rng.usize(..12);
            let text = format!("<{author}>").repeat(rng.usize(5..90));
            store.keep_line(&group([None, None, Some(2)][rng.usize(..3)]), line(at, author, &text));
        }
        for author in 0..12 {
            for place in [group(None), group(Some(2))] {
                store.forget(&SessionId::new(format!("{place}:{author}"))).await.unwrap();
            }
            assert!(
                !holds(folder.path(), &format!("<{author}><{author}>")),
                "{author}, seed {seed}"
            );
        }
    }
}

#[tokio::test]
async fn a_counted_turn_outlasts_any_erasure_but_not_25_hours() {
    let store = Store::in_memory().unwrap();
    let count = |at, payer: &str| {
        store.append(&session(), dated(at, entry(1, Event::Counted { payer: payer.into() })));
    };
    count(10, "chat:1");
    count(20, "chat:2");
    store.forget(&session()).await.unwrap();
    store.erase(Expiry { content: second(99), guards: second(99) }).await;
    let turn = |at, payer: &str| (payer.to_owned(), second(at));
    assert_eq!(
        store.counted_turns(second(0)).await.unwrap(),
        [turn(10, "chat:1"), turn(20, "chat:2")]
    );
    assert_eq!(store.counted_turns(second(11)).await.unwrap(), [turn(20, "chat:2")]);
    count(90_015, "chat:3");
    let left = [turn(20, "chat:2"), turn(90_015, "chat:3")];
    assert_eq!(store.counted_turns(second(0)).await.unwrap(), left);
}

#[tokio::test]
async fn a_thread_that_was_opened_from_a_message_is_caught_up_from_it() {
    let store = Store::in_memory().unwrap();
    let mut opening = received(5);
    if let Event::Received { circumstances, .. } = &mut opening.event {
        circumstances.thread = Some(Id::new(77));
    }
    store.accept(&session(), vec![opening]).await;
    let chats = store.recent_chats("chat", 9).await.unwrap();
    let mut positions: Vec<_> = chats.into_iter().map(|it| (it.chat, it.last_message)).collect();
    positions.sort();
    assert_eq!(positions, [(Id::new(1), Id::new(5)), (Id::new(77), Id::new(5))]);
}
