//! Folders in the earlier formats.

use super::said::*;
use super::scheduled::*;
use super::*;

/// Each table and index, as it was defined.
async fn definitions(store: &Store) -> String {
    let sql = "SELECT group_concat(sql, ';' ORDER BY name) FROM sqlite_schema";
    store.query(move |db| db.query_one(sql, [], |row| row.get(0))).await.unwrap()
}

/// With one message of [`session`].
fn in_format(version: usize) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let db = Connection::open(folder.path().join("journal.db")).unwrap();
    let migrations = [
        include_str!("../migrations/1.sql"),
        include_str!("../migrations/2.sql"),
        include_str!("../migrations/3.sql"),
        include_str!("../migrations/4.sql"),
    ];
    db.execute_batch(&migrations[..version].concat()).unwrap();
    db.execute_batch(&format!("PRAGMA user_version = {version}")).unwrap();
    tables::Appender::default().append(&db, &session(), &received(1)).unwrap();
    folder
}

#[tokio::test]
async fn each_is_read_as_it_is_and_migrates_whole() {
    for version in [1, 2, 3, 4] {
        let folder = in_format(version);
        let before = contents(folder.path());
        let reader = Reader::open(folder.path()).unwrap();
        assert_eq!(reader.sessions_of(Some("chat"), "1").unwrap(), [session()]);
        assert_eq!(reader.belongings(&session()).unwrap(), Belongings::default());
        assert_eq!(reader.turns_among(&(TurnId(1)..=TurnId(1)), 1).unwrap().len(), 1);
        assert!(inspect(folder.path()).unwrap().is_some());
        drop(reader);
        assert!(contents(folder.path()) == before);

        let store = Store::open(folder.path()).unwrap();
        assert_eq!(number(&store, "PRAGMA user_version").await, 5);
        assert_eq!(definitions(&store).await, definitions(&Store::in_memory().unwrap()).await);
        assert_eq!(loaded(&store, &session()).await, [received(1)]);
        assert_eq!(store.accept(&session(), vec![received(1)]).await, Accepted::Duplicate);
        store.keep_index(true);
        assert_eq!(found(&store, "chat:1", "dropped tables").await.len(), 1);
        put(&store, &job("a")).await;
        assert_eq!(start(&store, &job("a"), 60).await, Accepted::New);
    }
}

#[tokio::test]
async fn each_can_be_forgotten_before_any_gateway_has_started_on_it() {
    for version in [1, 2, 3, 4] {
        let folder = in_format(version);
        let store = Store::open_to_forget(folder.path()).unwrap();
        assert_eq!(store.forget(&session()).await.unwrap(), 1);
        assert_eq!(store.run_sessions(&session()).await.unwrap(), []);
        assert!(!holds(folder.path(), "DROP TABLE"));
    }
}
