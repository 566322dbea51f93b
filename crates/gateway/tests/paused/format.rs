//! Data that a release has stored opens whole in every later one.

use std::sync::Arc;

use serde_json::{Value, json};
use turngate_gateway::ports::FileReader;
use turngate_gateway::types::{EndReason, Event, Id, Outcome};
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

#[test]
fn what_has_another_name_in_the_code_keeps_its_stored_spelling() {
    let place = json!({ "platform": "fake", "chat": "1" });
    let message = json!({
        "id": "7", "place": place, "author": "1", "author_name": "Ann", "direct": true,
        "text": "hi", "sent_at": "2026-01-01T00:00:00Z",
    });
    let standing = json!({ "roles": ["2"], "parents": [], "guild": null });
    let used = json!({ "reason": null, "steps": 0, "time_ms": 0, "tokens": 0, "tokens_in": 0, "tokens_cached": 0, "cost": 0.0, "tools": {} });
    let doubt = json!({
        "call": { "tool": "a__b", "arguments": "{}" },
        "until": "2026-01-01T00:00:00Z",
        "outcome": { "kind": "unknown", "text": "" },
    });
    let episode = json!({ "began": null, "used": used, "untold": true });
    for stored in [
        json!({ "received": { "message": message, "standing": standing } }),
        json!({ "hindered": { "discovery": 1, "slot": 2, "unconnected": [] } }),
        json!({ "placard_up": { "place": place, "id": "8" } }),
        json!({ "placard_down": { "id": "8" } }),
        json!({ "send_ended": { "part": 0, "fate": "faltered" } }),
        json!({ "attempt_failed": { "model": "m", "kind": "passing", "detail": "", "usage": null, "took": 1 } }),
        json!({ "rested": { "keep_from": null, "episode": episode, "doubts": [doubt] } }),
    ] {
        let event: Event = serde_json::from_value(stored.clone())
            .unwrap_or_else(|error| panic!("{stored}: {error}"));
        assert_eq!(json!(event), stored);
    }
}

#[test]
fn a_call_that_a_restart_cut_off_is_known_by_its_field_or_by_the_words_of_format_1() {
    let outcome = |message: &str, restarted: bool| {
        let form = json!({ "kind": "unknown", "tool": "a__b", "spent": "0ms", "limit": null, "message": message });
        let stored = json!({ "kind": "unknown", "text": form.to_string(), "restarted": restarted });
        serde_json::from_value::<Outcome>(stored).unwrap().is_cut_off_by_restart()
    };
    assert!(outcome("Any words at all.", true));
    assert!(outcome(
        "Outcome unknown: the gateway restarted. The call may have taken effect.",
        false
    ));
    assert!(!outcome("Outcome unknown: the server says that the gateway restarted.", false));
}
