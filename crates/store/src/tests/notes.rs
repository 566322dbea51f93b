//! Notes and their versions.

use turngate_gateway::ports::{NewNote, NoteAdded};
use turngate_gateway::types::{Briefing, NotesVersion, Outside, Taint};

use super::said::*;
use super::scheduled::{place, reopened};
use super::*;
use crate::notes::MAX_REMOVED;

fn note(session: &str, text: &str) -> NewNote {
    let scope = scope(session.split('/').next().unwrap());
    NewNote {
        scope,
        session: SessionId::new(session),
        at: second(0),
        text: text.into(),
        taint: None,
    }
}

async fn add(store: &Store, session: &str, text: &str) {
    assert_eq!(store.add_note(note(session, text), 1 << 20).await, NoteAdded::Yes);
}

async fn standing(store: &Store, name: &str) -> (Vec<String>, NotesVersion) {
    let (notes, version) = store.notes(&scope(name), None).await.unwrap();
    (notes.into_iter().map(|note| note.text).collect(), version)
}

async fn as_of(store: &Store, version: NotesVersion) -> Vec<String> {
    let (notes, _) = store.notes(&scope("chat:1"), Some(version)).await.unwrap();
    notes.into_iter().map(|note| note.text).collect()
}

#[tokio::test]
async fn the_guards_marks_outlast_a_restart() {
    let (folder, store) = on_disk();
    let taint = Some(Taint::from(Outside::Tool("web__fetch".into())));
    store.add_note(NewNote { taint: taint.clone(), ..note("chat:1", "tea") }, 100).await;
    store.keep_clean_post(&place(), &Id::new(1), second(0));
    let store = reopened(folder.path(), store).await;
    assert_eq!(store.notes(&scope("chat:1"), None).await.unwrap().0[0].taint, taint);
    let elsewhere = Place { chat: Id::new("other"), ..place() };
    for (place, id, is_clean) in [(place(), 1, true), (place(), 2, false), (elsewhere, 1, false)] {
        assert_eq!(store.is_clean_post(&place, &Id::new(id)).await.unwrap(), is_clean);
    }
    assert_eq!(store.accept(&session(), vec![received(1)]).await, Accepted::New);
}

#[tokio::test]
async fn a_version_gives_the_same_notes_until_they_are_erased() {
    let (folder, store) = on_disk();
    let (_, empty) = standing(&store, "chat:1").await;
    add(&store, "chat:1", "likes tea").await;
    add(&store, "chat:1/5", "has a cat").await;
    let (_, first) = standing(&store, "chat:1").await;
    add(&store, "chat:2", "another's").await;
    assert_eq!(standing(&store, "chat:1").await.1, first);
    assert!(!store.remove_note(&scope("chat:1"), "another's").await);
    assert!(store.remove_note(&scope("chat:1"), "likes tea").await);
    assert!(!store.remove_note(&scope("chat:1"), "likes tea").await);
    let (_, removed) = standing(&store, "chat:1").await;
    add(&store, "chat:1", "likes tea").await;

    let store = reopened(folder.path(), store).await;
    assert_eq!(as_of(&store, empty).await, [""; 0]);
    assert_eq!(as_of(&store, first).await, ["likes tea", "has a cat"]);
    assert_eq!(as_of(&store, removed).await, ["has a cat"]);
    assert_eq!(standing(&store, "chat:1").await.0, ["has a cat", "likes tea"]);

    assert_eq!(store.erase_notes(&scope("chat:1")).await.unwrap(), 2);
    assert!(!holds(folder.path(), "likes tea") && !holds(folder.path(), "has a cat"));
    add(&store, "chat:1", "new").await;
    assert_eq!(as_of(&store, first).await, [""; 0]);
    assert_eq!(standing(&store, "chat:2").await.0, ["another's"]);
}

#[tokio::test]
async fn two_at_once_cannot_pass_the_limit_which_counts_characters() {
    let store = Store::in_memory().unwrap();
    let add = |text| store.add_note(note("chat:1", text), 5);
    let added = tokio::join!(add("語語語"), add("abc"), add("語語語"), add("\0b"));
    let full = NoteAdded::NoRoom { used: 3 };
    assert_eq!(added, (NoteAdded::Yes, full, NoteAdded::Yes, NoteAdded::Yes));
    assert_eq!(standing(&store, "chat:1").await.0, ["語語語", "\0b"]);
}

#[tokio::test]
async fn removed_ones_are_bounded_but_for_those_in_a_prompt() {
    let store = Store::in_memory().unwrap();
    add(&store, "chat:1", "shown").await;
    let (_, shown) = standing(&store, "chat:1").await;
    let briefing = Briefing { notes: Some(shown), ..Briefing::default() };
    let topic = SessionId::new("chat:1/5");
    store.append(&topic, entry(1, Event::Briefed(briefing.into())));
    store.remove_note(&scope("chat:1"), "shown").await;
    for _ in 0..3 * MAX_REMOVED {
        add(&store, "chat:1", "passing").await;
        store.remove_note(&scope("chat:1"), "passing").await;
    }
    assert_eq!(as_of(&store, shown).await, ["shown"]);
    assert_eq!(number(&store, "SELECT count(*) FROM notes").await, tables::limit(MAX_REMOVED + 1));
    store.forget(&topic).await.unwrap();
    assert_eq!(number(&store, "SELECT count(*) FROM held_notes").await, 0);
}

#[tokio::test]
async fn they_go_with_the_session_that_wrote_them_and_with_age() {
    let (folder, store) = on_disk();
    for (session, text) in
        [("chat:1/5", "private a"), ("chat:1/5", "private b"), ("chat:1", "old a")]
    {
        add(&store, session, text).await;
    }
    add(&store, "chat:1", "old b").await;
    store.add_note(NewNote { at: second(9), ..note("chat:1", "recent") }, 99).await;
    store.remove_note(&scope("chat:1"), "private b").await;
    store.remove_note(&scope("chat:1"), "old b").await;
    let (reader, topic) = (Reader::open(folder.path()).unwrap(), SessionId::new("chat:1/5"));
    assert_eq!(reader.sessions_of(Some("chat"), "1").unwrap(), [session(), topic.clone()]);
    assert_eq!(reader.belongings(&topic).unwrap().notes, 2);

    store.forget(&topic).await.unwrap();
    assert!(!holds(folder.path(), "private"));
    assert_eq!(standing(&store, "chat:1").await.0, ["old a", "recent"]);
    erase_before(&store, 5).await;
    assert!(!holds(folder.path(), "old a") && !holds(folder.path(), "old b"));
    assert_eq!(standing(&store, "chat:1").await.0, ["recent"]);
}

#[tokio::test]
async fn one_that_is_saved_again_is_kept_from_then_on() {
    let store = Store::in_memory().unwrap();
    add(&store, "chat:1", "a").await;
    store.append(&other(), dated(1, checkpoint(None)));
    store.add_note(NewNote { at: second(7), ..note("chat:1", "a") }, 1).await;
    erase_before(&store, 5).await;
    assert_eq!(standing(&store, "chat:1").await.0, ["a"]);
}

#[tokio::test]
async fn one_that_a_wrong_clock_dated_expires_with_what_came_after_it() {
    let store = Store::in_memory().unwrap();
    store.add_note(NewNote { at: second(9_000_000_000), ..note("chat:1", "a") }, 9).await;
    store.append(&other(), dated(7, checkpoint(None)));
    erase_before(&store, 5).await;
    assert_eq!(standing(&store, "chat:1").await.0, ["a"]);
    erase_before(&store, 8).await;
    assert_eq!(standing(&store, "chat:1").await.0, [""; 0]);
}

#[tokio::test]
async fn no_copy_stays_behind_however_they_were_moved_between_pages() {
    for seed in 0..4 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (folder, store) = on_disk();
        let mut all = Vec::new();
        for number in 0..600 {
            let owner = rng.usize(..12);
            let text = format!("{number}{}", format!("<{owner}>").repeat(rng.usize(5..90)));
            add(&store, &format!("chat:{owner}"), &text).await;
            all.push((owner, text));
            if rng.bool() {
                let (owner, text) = all.swap_remove(rng.usize(..all.len()));
                store.remove_note(&scope(&format!("chat:{owner}")), &text).await;
            }
        }
        for owner in 0..12 {
            store.forget(&SessionId::new(format!("chat:{owner}"))).await.unwrap();
            assert!(!holds(folder.path(), &format!("<{owner}><{owner}>")), "{owner}, seed {seed}");
        }
    }
}
