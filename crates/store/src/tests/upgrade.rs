//! The migration from format 1.

use std::ops::ControlFlow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

/// Its length is a multiple of three, so its base64 repeats too.
const WORD: &str = "a private file.";

fn inline(bytes: &str) -> String {
    format!(r#"{{"name":"a","mime":"a/b","base64":"{}"}}"#, BASE64_STANDARD.encode(bytes))
}

fn outcome(files: &str) -> String {
    format!(r#"{{"kind":"done","text":"private, \"base64\":\"","media":[{files}]}}"#)
}

fn call_ended(files: &str) -> String {
    format!(r#"{{"call_ended":{{"call":0,"outcome":{},"took":0}}}}"#, outcome(files))
}

fn ended(files: &str) -> String {
    let text = filled("private ", 10_000);
    format!(r#"{{"ended":{{"ending":"answered","limit":null,"parts":["{text}",{files}]}}}}"#)
}

/// One turn of [`session`], which these events follow.
fn format_1(events: &[String]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let db = Connection::open(folder.path().join("journal.db")).unwrap();
    db.execute_batch("PRAGMA secure_delete = ON").unwrap();
    db.execute_batch(include_str!("../migrations/1.sql")).unwrap();
    db.execute_batch("PRAGMA user_version = 1; INSERT INTO sessions VALUES ('chat:1', 0, 1, 0)")
        .unwrap();
    for event in [json!(received(1).event).to_string()].iter().chain(events) {
        db.execute("INSERT INTO events VALUES (NULL, 'chat:1', 1, 0, ?)", [event]).unwrap();
    }
    folder
}

/// The bytes of each file that each loaded event names.
async fn files(store: &Store) -> Vec<Vec<Option<String>>> {
    let mut all = Vec::new();
    for entry in loaded(store, &session()).await {
        let mut files = Vec::new();
        for file in entry.event.files() {
            let bytes = bytes_of(store, file).await;
            assert!(bytes.as_ref().is_none_or(|bytes| bytes.len() == file.size));
            files.push(bytes.map(|bytes| String::from_utf8(bytes).unwrap()));
        }
        all.push(files);
    }
    all
}

/// The sizes of the files in each event that a [`Reader`] finds.
fn sizes_read(folder: &Path) -> Vec<Vec<usize>> {
    let before = contents(folder);
    let reader = Reader::open(folder).unwrap();
    let sizes = |turn: &StoredTurn| -> Vec<Vec<_>> {
        turn.entries().map(|it| it.event.files().iter().map(|it| it.size).collect()).collect()
    };
    let found = sizes(&reader.turns_among(&(TurnId(1)..=TurnId(1)), 1).unwrap()[0]);
    let mut visited = Vec::new();
    let visit = |turn| {
        visited = sizes(&turn);
        ControlFlow::Continue(())
    };
    reader.visit_turns(None, second(0), visit).unwrap();
    assert_eq!(visited, found);
    assert_eq!(reader.sessions_of(None, "1").unwrap(), [session()]);
    assert!(inspect(folder).unwrap().is_some());
    drop(reader);
    assert!(contents(folder) == before);
    found
}

/// What a `kill -9` would leave now.
fn image(folder: &Path) -> TempDir {
    let image = tempfile::tempdir().unwrap();
    for (name, bytes) in ["journal.db", "journal.db-wal"].iter().zip(contents(folder)) {
        std::fs::write(image.path().join(name), bytes.unwrap()).unwrap();
    }
    image
}

fn holds_any(folder: &Path) -> bool {
    holds(folder, "private") || holds(folder, &BASE64_STANDARD.encode(WORD))
}

#[tokio::test]
async fn every_kind_of_event_gives_up_its_files_and_nothing_else() {
    let file = inline("x");
    let arguments = format!(r#"{{"a":{file},"b":{{"c":0,"base64":"AA\n\"A"}}}}"#);
    let intent = format!(
        r#"{{"tool":"t","server":"s","arguments":{arguments},"effect":"reads","allowance":1,"cost":0}}"#
    );
    let late = format!(r#""outcome":{},"took":0,"joined":false"#, outcome(&inline("late")));
    let doubt = format!(
        r#"{{"call":{{"tool":"t","arguments":"{{}}"}},"until":"{}","outcome":{}}}"#,
        second(0),
        outcome(&inline("doubt"))
    );
    let rest = json!(checkpoint(Some(1)).event).to_string();
    let place = r#"{"platform":"chat","chat":"1"}"#;
    let folder = format_1(&[
        format!(r#"{{"read":{{"of":1,"name":"a","reading":{{"media":{}}}}}}}"#, inline("r")),
        format!(r#"{{"call_sent":{{"call":0,"intent":{intent}}}}}"#),
        call_ended(&[inline("c1"), inline(""), inline("c33")].join(",")),
        format!(r#"{{"late_outcome":{{"call":0,"intent":{intent},{late}}}}}"#),
        ended(&[inline("c33"), inline("c33")].join(",")),
        format!(r#"{{"announced":{{"place":{place},"parts":[{}]}}}}"#, inline("n")),
        rest.replace(r#""keep_from""#, &format!(r#""doubts":[{doubt}],"keep_from""#)),
    ]);
    let store = Store::open(folder.path()).unwrap();
    let expected =
        json!([[], ["r"], [], ["c1", "", "c33"], ["late"], ["c33", "c33"], ["n"], ["doubt"]]);
    assert_eq!(json!(files(&store).await), expected);
    assert_eq!(number(&store, "SELECT count(*) FROM file_parts").await, 6);
    for entry in loaded(&store, &session()).await {
        if let Event::CallSent { intent, .. } | Event::LateOutcome { intent, .. } = entry.event {
            assert_eq!(json!(intent.arguments), serde_json::from_str::<Value>(&arguments).unwrap());
        }
    }
}

#[tokio::test]
async fn it_needs_a_short_log_and_room_for_one_event() {
    let sizes = [0, 1, 2, 3, 4, 5].map(|more| (2 << 20) + more);
    let files = sizes.map(|size| inline(&filled(WORD, size)));
    let mut events = files.each_ref().map(|file| call_ended(file)).to_vec();
    events.push(ended(&files.join(",")));
    let folder = format_1(&events);
    let before = size_of(folder.path(), "journal.db");
    let mut longest = 0;
    let measure = || longest = longest.max(size_of(folder.path(), "journal.db-wal"));
    let store = Store::open_with_progress(folder.path(), measure).unwrap();
    assert!((1..MAX_LOG_BYTES).contains(&longest), "{longest}");
    assert!(size_of(folder.path(), "journal.db") < before + (5 << 19));
    let stored = number(&store, "SELECT sum(length(bytes)) FROM file_parts").await;
    assert_eq!(usize::try_from(stored), Ok(sizes.iter().sum()));
    assert!(!holds(folder.path(), &BASE64_STANDARD.encode(WORD)));
}

#[tokio::test]
async fn after_a_kill_at_any_step_it_can_be_read_finished_or_forgotten() {
    let (large, small) = (filled(WORD, 1_100_000), filled(WORD, 100));
    let both = [inline(&large), inline(&small)].join(",");
    let folder = format_1(&[call_ended(&both), ended(&both)]);
    let sizes = [vec![], vec![1_100_000, 100], vec![1_100_000, 100]];
    assert_eq!(sizes_read(folder.path()), sizes);
    let mut images = Vec::new();
    Store::open_with_progress(folder.path(), || images.push(image(folder.path()))).unwrap();
    assert!(images.len() > 10);

    let whole = vec![Some(large), Some(small)];
    for killed in images {
        let (read, forgotten) = (image(killed.path()), image(killed.path()));
        assert_eq!(sizes_read(read.path()), sizes);
        let version = schema::version(&Connection::open(read.path().join("journal.db")).unwrap());
        assert_eq!(version, Ok(5), "the older release would open it");

        let store = Store::open(killed.path()).unwrap();
        cleanup_finished(&store).await;
        assert!(files(&store).await == [vec![], whole.clone(), whole.clone()]);
        assert_eq!(number(&store, "SELECT sum(length(bytes)) FROM file_parts").await, 1_100_100);
        store.forget(&session()).await.unwrap();
        assert!(!holds_any(killed.path()));

        let store = Store::open_to_forget(forgotten.path()).unwrap();
        assert_eq!(store.forget(&session()).await.unwrap(), 3);
        assert!(!holds_any(forgotten.path()));
        store.close().await;
        let store = Store::open(forgotten.path()).unwrap();
        assert_eq!(number(&store, "SELECT count(*) FROM upgrade").await, 0);
    }
}

#[tokio::test]
async fn one_that_a_release_with_format_2_left_half_done_is_finished() {
    let large = filled(WORD, 1_100_000);
    let folder = format_1(&[call_ended(&inline(&large)), call_ended(&inline("x"))]);
    let db = Connection::open(folder.path().join("journal.db")).unwrap();
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON").unwrap();
    db.execute_batch(concat!(include_str!("../migrations/2.sql"), "PRAGMA user_version = 2"))
        .unwrap();
    let mut images = Vec::new();
    crate::upgrade::finish(&db, &mut || images.push(image(folder.path()))).unwrap();
    assert!(images.len() > 5);
    for killed in images {
        assert_eq!(sizes_read(image(killed.path()).path()), [vec![], vec![1_100_000], vec![1]]);
        let store = Store::open(killed.path()).unwrap();
        assert!(files(&store).await == [vec![], vec![Some(large.clone())], vec![Some("x".into())]]);
        assert_eq!(number(&store, "SELECT count(*) FROM jobs").await, 0);
    }
}

#[tokio::test]
async fn a_row_or_a_file_that_cannot_be_read_costs_no_other() {
    let whole = call_ended(&inline(&filled(WORD, 300_000)));
    let spoilt = r#"{"name":"a","mime":"a/b","base64":"private!"}"#;
    let folder = format_1(&[
        whole[..whole.len() / 2].into(),
        r#","base64":""#.into(),
        call_ended(&inline("a\n").replace('=', r"\u003d")),
        ended(&[spoilt.into(), inline("beside")].join(",")),
        call_ended(&inline("after")),
    ]);
    let store = Store::open(folder.path()).unwrap();
    assert_eq!(json!(files(&store).await), json!([[], [null, "beside"], ["after"]]));
    assert_eq!(store.forget(&session()).await.unwrap(), 6);
    assert!(!holds_any(folder.path()));
}

#[tokio::test]
async fn the_same_bytes_in_two_sessions_are_erased_apart() {
    let folder = format_1(&[call_ended(&inline("same")), call_ended(&inline("same"))]);
    let db = Connection::open(folder.path().join("journal.db")).unwrap();
    db.execute("UPDATE events SET session = 'chat:2' WHERE seq = 2", []).unwrap();
    drop(db);
    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.forget(&other()).await.unwrap(), 1);
    assert_eq!(json!(files(&store).await), json!([[], ["same"]]));
}
