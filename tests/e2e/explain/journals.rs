//! Finding turns: by filter, by id, and in whatever folder there is.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use rusqlite::Connection;
use serde_json::{Value, json};
use tokio::process::Command;
use turngate_tests::journal::restore_format_1;
use turngate_tests::process::has;
use turngate_tests::{Answer, BOB, FakeChat, FakeModel, Room, Turngate};

use super::{Scene, explains, refusal};

const NOBODY: u32 = 65_534;

/// Alice is answered, Bob's turn fails, and Alice asks for help. Then the gateway stops.
async fn three_turns() -> Turngate {
    let model = FakeModel::start(|asked| match asked.last_said() {
        "fail" => Answer::Error(400, "no".into()),
        _ => Answer::text("done"),
    });
    let mut scene = Scene::start(model, json!({})).await;
    assert!(scene.gateway.shown("turns").await.contains("no turns"));
    scene.ask("hello").await;
    scene.chat.ask(BOB, Room::Direct(BOB), "fail").await;
    scene.ask("/help").await;
    scene.gateway.stop().await;
    scene.gateway
}

fn journal(gateway: &Turngate) -> PathBuf {
    gateway.folder().join("data/journal.db")
}

fn alter(gateway: &Turngate, sql: &str) {
    Connection::open(journal(gateway)).and_then(|db| db.execute_batch(sql)).expect("a change");
}

async fn column(gateway: &Turngate, line: &str, key: &str) -> Vec<String> {
    let text = |turn: &Value| turn[key].as_str().expect("text").to_owned();
    gateway.data(line).await.as_array().expect("a list").iter().map(text).collect()
}

#[tokio::test]
async fn filters_select_among_the_turns_of_a_stopped_gateway() {
    let gateway = three_turns().await;
    alter(
        &gateway,
        "UPDATE events SET at = at - 7200000 WHERE turn = (SELECT turn FROM events ORDER BY seq)",
    );
    for (filter, texts) in [
        ("--session telegram", &["/help", "fail", "hello"][..]),
        ("--session telegram:710001", &["/help", "hello"]),
        ("--ending failed,answered", &["fail", "hello"]),
        ("--since 1h", &["/help", "fail"]),
        ("--ending answered --since 1h", &[]),
        ("-n 1", &["/help"]),
    ] {
        assert_eq!(column(&gateway, &format!("turns {filter}"), "text").await, texts, "{filter}");
    }
    assert_eq!(gateway.data("explain").await["text"], "/help");
    assert_eq!(gateway.data("explain --ending failed").await["text"], "fail");
    assert!(refusal(&gateway, "turns --session telegram:7").await.contains("no session"));
    assert!(refusal(&gateway, "turns --since soon").await.contains("such as"));
}

#[tokio::test]
async fn an_id_may_be_cut_short_unless_that_leaves_it_ambiguous() {
    let gateway = three_turns().await;
    let ids = ["00abc00000001", "00abc00000002", "00abd00000000"];
    for (old, new) in column(&gateway, "turns", "id").await.iter().zip(ids) {
        alter(&gateway, &format!("UPDATE events SET turn = 0x{new} WHERE turn = 0x{old}"));
    }
    for typed in ["00abd", "00ABD000", "00abd00000000", "turn=00abd000", "00abd000)"] {
        assert_eq!(gateway.data(&format!("explain {typed}")).await["text"], "hello", "{typed}");
    }
    for typed in ["00abc", "00abc000"] {
        let error = refusal(&gateway, &format!("explain {typed}")).await;
        assert!(["ambiguous", ids[0], ids[1]].iter().all(|it| error.contains(it)), "{error}");
    }
    assert!(refusal(&gateway, "explain abd").await.contains("no turn's id begins"));
    for typed in ["telegram:710001", "00abd000000000", "語"] {
        assert!(refusal(&gateway, &format!("explain {typed}")).await.contains("hexadecimal"));
    }
}

#[tokio::test]
async fn every_turn_of_a_format_1_journal_is_explained() {
    let gateway = three_turns().await;
    std::fs::remove_file(journal(&gateway)).unwrap();
    assert!(refusal(&gateway, "turns").await.contains("there is no journal"));
    assert!(!journal(&gateway).exists());

    restore_format_1(&gateway.folder().join("data"));
    let endings = column(&gateway, "turns -n 100", "ending").await;
    for ending in ["answered", "command", "called", "unfinished"] {
        assert!(endings.iter().any(|it| it == ending), "{endings:?}");
    }
    for (id, ending) in column(&gateway, "turns -n 100", "id").await.iter().zip(endings) {
        explains(&gateway, &format!("explain {id}"), &[&format!("{id}: {ending}")]).await;
    }
}

#[tokio::test]
async fn someone_who_may_not_read_the_journal_is_told_the_fix() {
    let gateway = three_turns().await;
    let set_mode = |path: &str, mode| {
        let permissions = PermissionsExt::from_mode(mode);
        std::fs::set_permissions(gateway.folder().join(path), permissions).unwrap();
    };
    set_mode(".", 0o755);
    set_mode("config.yaml", 0o644);
    // Root may read anything, so it asks as nobody, with a binary that nobody can reach.
    let binary = gateway.folder().join("turngate");
    // A file that this process writes would be "busy" while another test's child still holds it.
    let copy = Command::new("cp").arg(turngate_tests::process::binary()).arg(&binary).status();
    assert!(copy.await.unwrap().success());
    for closed in ["data", "data/journal.db"] {
        set_mode(closed, 0);
        let mut command = Command::new(&binary);
        command.args(["turns", "--config"]).arg(gateway.folder().join("config.yaml"));
        if gateway.folder().metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        let error = String::from_utf8(command.output().await.unwrap().stderr).unwrap();
        assert!(has(&error, "Run this with sudo"), "{error}");
        set_mode(closed, 0o755);
    }
}
