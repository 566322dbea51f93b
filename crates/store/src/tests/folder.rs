//! Opening a folder: its lock, its mode, its format, and damage.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::folder;

#[tokio::test]
async fn a_second_gateway_is_refused_and_a_reader_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    store.accept(&session(), vec![received(1)]).await;
    assert!(matches!(Store::open(folder.path()), Err(OpenError::InUse(_))));
    let reader = Connection::open(folder.path().join("journal.db")).unwrap();
    assert_eq!(reader.query_one("SELECT count(*) FROM events", [], |row| row.get(0)), Ok(1));
}

#[tokio::test]
async fn only_the_owner_can_read_the_conversations() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("state/turngate");
    let store = Store::open(&folder).unwrap();
    store.accept(&session(), vec![received(1)]).await;
    let files = folder.read_dir().unwrap().map(|file| file.unwrap().path());
    for path in files.chain([folder.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

async fn filled_folder(messages: i64) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    (1..=messages).for_each(|turn| store.append(&session(), received(turn)));
    store.close().await;
    folder
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched_even_after_a_crash() {
    for crashed in [false, true] {
        let folder = filled_folder(1).await;
        let newer = Connection::open(folder.path().join("journal.db")).unwrap();
        newer.pragma_update(None, "user_version", schema::VERSION + 1).unwrap();
        folder::leave_untouched(&newer, crashed).unwrap();
        drop(newer);
        let before = contents(folder.path());
        assert!(matches!(Store::open(folder.path()), Err(OpenError::Newer(..))));
        assert!(contents(folder.path()) == before);
    }
}

#[tokio::test]
async fn damage_is_reported_and_never_overwritten() {
    type Harm = fn(&mut Vec<u8>);
    let harms: [Harm; 4] = [
        |file| file[..100].fill(7),
        |file| file.truncate(file.len() / 2),
        |file| file[4096 * 20..4096 * 22].fill(0),
        |file| file[60..64].fill(0),
    ];
    for harm in harms {
        let folder = filled_folder(500).await;
        let path = folder.path().join("journal.db");
        let mut file = std::fs::read(&path).unwrap();
        harm(&mut file);
        std::fs::write(&path, &file).unwrap();
        assert!(matches!(Store::open(folder.path()), Err(OpenError::Damaged(..))));
        assert!(contents(folder.path()) == [Some(file), None]);
    }
}

#[tokio::test]
async fn damage_that_shows_later_stops_the_writer() {
    let folder = filled_folder(500).await;
    let store = Store::open(folder.path()).unwrap();
    let path = folder.path().join("journal.db");
    let mut file = std::fs::read(&path).unwrap();
    file[4096..].fill(7);
    std::fs::write(&path, &file).unwrap();
    // Another writer makes the store drop the pages that it has cached.
    Connection::open(&path).unwrap().pragma_update(None, "user_version", schema::VERSION).unwrap();
    assert!(store.load(&session(), LoadFrom::Snapshot).await.is_err());
    assert!(matches!(store.broken().await, OpenError::Damaged(..)));
    store.append(&session(), received(501));
    store.close().await;
    assert!(std::fs::read(&path).unwrap() == file);
}
