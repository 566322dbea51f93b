//! Data that a release has stored opens whole in every later one.

use std::sync::Arc;

use serde_json::{Value, json};
use turngate_gateway::ports::FileReader;
use turngate_gateway::types::{EndReason, Event, Id};
use turngate_store::Store;
use turngate_tests::journal::{inline_file, restore_format_1, stored_events};

use crate::world::{READ, World, secs};

fn format_1() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    restore_format_1(folder.path());
    folder
}

/// Whether `now` still says all that `then` did.
fn keeps(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().all(|(key, it)| keeps(&now[key], it))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| keeps(now, then))
        }
        _ => now == then,
    }
}

/// Puts each file back into `json`, where format 1 had it.
async fn with_files_inline(store: &Store, event: &Event) -> Value {
    let mut json = json!(event).to_string();
    for file in event.files() {
        let mut bytes = Vec::new();
        for number in 0..file.parts() {
            bytes.extend(store.read_part(file.id, number).await.unwrap());
        }
        let inline = inline_file(&file.name, &file.mime, &bytes);
        json = json.replace(&json!(file).to_string(), &inline);
    }
    serde_json::from_str(&json).unwrap()
}

#[tokio::test]
async fn every_entry_of_format_1_is_read_with_nothing_lost() {
    let folder = format_1();
    let before = stored_events(folder.path());
    let store = Store::open(folder.path()).unwrap();
    let after = stored_events(folder.path());
    assert!(before.len() > 90 && after.len() == before.len());
    for (then, now) in before.iter().zip(after) {
        let event: Event = serde_json::from_str(&now).expect(&now);
        let whole = with_files_inline(&store, &event).await;
        assert!(keeps(&whole, &serde_json::from_str(then).unwrap()), "{then}");
    }
}

#[test]
fn a_gateway_goes_on_from_format_1() {
    let folder = format_1();
    let world = World::new();
    world.seen.stay_down(secs(600));
    world.journal.write_to(Arc::new(Store::open(folder.path()).unwrap()));
    world.run(async |life| {
        life.settle().await;
        assert_eq!(life.gateway.status().spent_today, 1.25.into());
        assert_eq!(life.gateway.pairings().0[0].name, "person5000");
        let refusal = life.call(READ, json!({})).await;
        assert_eq!(refusal.report.unwrap().reason, Some(EndReason::MaxSteps));

        let mut message = world.message(1, "And now?");
        message.id = Id::new(1000);
        life.hand_over(message).await;
    });
    assert!(world.seen.calls().is_empty());
    let mut posts = world.seen.posts();
    posts.sort();
    assert_eq!(posts, ["answer to And now?", "answer to Undelivered", "answer to Unfinished"]);
    assert!(world.seen.last_request().mentions("A picture."));
}
