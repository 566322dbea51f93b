//! Starting on a folder in format 1.

use std::path::PathBuf;

use serde_json::{Value, json};
use tokio::net::UnixDatagram;
use turngate_tests::journal::{
    add_event, inline_file, restore_format_1, stored_events, stored_file,
};
use turngate_tests::{FakeModel, FakeTelegram, Signal};

use crate::forget::is_on_disk;
use crate::service::hear;
use crate::storage::eventually;

type Scene = turngate_tests::Scene<FakeTelegram>;

/// With the gateway stopped.
async fn in_format_1() -> (Scene, PathBuf) {
    let mut scene = Scene::start(FakeModel::echo(), json!({})).await;
    scene.gateway.stop().await;
    let data = scene.gateway.folder().join("data");
    std::fs::remove_dir_all(&data).expect("a removed folder");
    std::fs::create_dir(&data).expect("an empty folder");
    restore_format_1(&data);
    (scene, data)
}

#[tokio::test]
async fn an_event_larger_than_memory_is_migrated_across_a_kill_with_systemd_kept_waiting() {
    let (mut scene, data) = in_format_1().await;
    let files: Vec<_> = (0..8).map(|number| vec![number; 5 << 20]).collect();
    let parts: Vec<_> = files.iter().map(|file| inline_file("a.zip", "a/b", file)).collect();
    let ended = format!(r#"{{"ended":{{"ending":"answered","parts":[{}]}}}}"#, parts.join(","));
    add_event(&data, "fake:9", &ended);
    let size = || data.join("journal.db").metadata().unwrap().len();
    let (events, before) = (stored_events(&data).len(), size());

    let path = scene.gateway.folder().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    let memory = ended.len() >> 10;
    let limited = format!("ulimit -d {memory} && export NOTIFY_SOCKET={}", path.display());
    scene.gateway.start_again_after(&limited);
    hear(&socket, "EXTEND_TIMEOUT_USEC=90000000").await;
    scene.gateway.logged(&["migrating the journal"]).await;
    eventually("a file to be half moved", async || size() > before + (2 << 20)).await;
    scene.gateway.signal(Signal::KILL);
    scene.gateway.exited().await;
    scene.gateway.start_again_after(&limited);
    hear(&socket, "READY=1").await;
    drop(socket);

    let stored = stored_events(&data);
    assert_eq!(stored.len(), events);
    let event: Value = serde_json::from_str(&stored[events - 1]).unwrap();
    let named = event["ended"]["parts"].as_array().unwrap().iter();
    assert!(named.map(|file| stored_file(&data, file["id"].as_i64().unwrap())).eq(files));
    assert_eq!(scene.ask("hello").await, "heard hello");
}

#[tokio::test]
async fn commands_read_and_erase_a_folder_that_no_gateway_has_migrated() {
    let (mut scene, data) = in_format_1().await;
    let before = std::fs::read(data.join("journal.db")).unwrap();
    let turns = scene.gateway.data("turns").await;
    assert!(std::fs::read(data.join("journal.db")).unwrap() == before);

    assert!(is_on_disk(&scene.gateway, "A picture."));
    assert_eq!(scene.gateway.data("forget --user 1").await[0]["session"], "fake:1");
    assert!(!is_on_disk(&scene.gateway, "A picture."));
    let mut kept = turns.as_array().unwrap().clone();
    kept.retain(|turn| turn["session"] != "fake:1");
    assert!(!kept.is_empty());
    assert_eq!(scene.gateway.data("turns").await, json!(kept));
    scene.gateway.start_again();
    assert_eq!(scene.ask("hello").await, "heard hello");
}
