//! The sums of what has been used.

use turngate_gateway::types::{
    Arguments, CallIntent, Effect, Millis, Reply, Usage, UsageBy, UsageQuery, UsageRow,
};

use super::said::*;
use super::scheduled::{job, made_by, run_of};
use super::*;

fn charged(turn: i64, payer: &str, cost: f64) -> Entry {
    entry(turn, Event::Charged { payer: payer.into(), cost: cost.into() })
}

/// With 100 tokens in and 10 out.
fn asked(turn: i64, model: &str, cost: Option<f64>) -> Entry {
    let usage = Some(Usage { input: 100, output: 10, cached: 60, cache_written: 0, cost });
    replied(turn, model, Reply { usage, ..Reply::default() })
}

fn called(turn: i64, call: usize, tool: &str, cost: f64) -> Entry {
    let intent = CallIntent {
        tool: tool.into(),
        server: "kit".into(),
        arguments: Arguments::new(),
        effect: Effect::Reads,
        allowance: Millis::default(),
        cost: cost.into(),
    };
    entry(turn, Event::CallSent { call, intent: intent.into() })
}

fn not_sent(turn: i64, call: usize) -> Entry {
    let outcome = serde_json::from_str(r#"{"kind":"not_sent","text":""}"#).unwrap();
    entry(turn, Event::CallEnded { call, outcome, took: Millis::default() })
}

/// Each as its key, name, turns, calls, tokens and cost, which a reader must give too.
async fn rows(store: &Store, folder: &Path, by: UsageBy, since: i64) -> Vec<String> {
    let query = UsageQuery { by, since: second(since) };
    let rows = store.usage(query).await.unwrap();
    assert_eq!(Reader::open(folder).unwrap().usage(query).unwrap(), rows);
    let show =
        |UsageRow { key, name, turns, calls, tokens_in, tokens_cached, tokens_out, cost }| {
            assert_eq!(tokens_cached * 100, tokens_in * 60);
            let name = name.unwrap_or("-".into());
            format!("{key} {name} {turns} {calls} {tokens_in}/{tokens_out} {cost}")
        };
    rows.into_iter().map(show).collect()
}

#[tokio::test]
async fn each_cost_counts_once_in_every_grouping() {
    let (folder, store) = on_disk();
    let routed = entry(1, Event::Routed { agent: "support".into() });
    let in_chat = [
        [received(1), routed, charged(1, "chat:1", 1.0), asked(1, "big", Some(1.0))],
        [
            called(1, 0, "find", 2.0),
            charged(1, "chat:1", 2.0),
            received(2),
            called(1, 1, "find", 2.0),
        ],
        [
            charged(1, "chat:1", 2.0),
            charged(1, "chat:1", -2.0),
            not_sent(1, 1),
            asked(1, "small", None),
        ],
    ];
    in_chat.into_iter().flatten().for_each(|it| store.append(&session(), it));
    for (job, turn) in [(made_by(1, &session(), "a"), 3), (job("digest"), 4)] {
        store.append(&job.session(), dated(86_400, run_of(&job, turn)));
        store.append(&job.session(), dated(86_400, asked(turn, "small", None)));
    }
    let requested = entry(5, Event::Requested { tool: "send".into() });
    for entry in [requested, called(5, 0, "send", 4.0), charged(5, "mcp:ide", 4.0)] {
        store.append(&SessionId::of_client("ide"), dated(86_400, entry));
    }
    let by = async |by| rows(&store, folder.path(), by, 0).await;
    let people = ["mcp:ide - 1 1 0/0 4", "chat:1 Ann 2 2 300/30 3", "job:digest - 1 0 100/10 0"];
    assert_eq!(by(UsageBy::Person).await, people);
    assert_eq!(by(UsageBy::Agent).await, ["default - 3 1 200/20 4", "support - 1 2 200/20 3"]);
    assert_eq!(by(UsageBy::Model).await, ["big - 1 2 100/10 1", "small - 3 0 300/30 0"]);
    assert_eq!(by(UsageBy::Tool).await, ["send - 1 1 0/0 4", "find - 1 2 0/0 2"]);
    assert_eq!(by(UsageBy::Day).await, ["1970-01-01 - 1 2 200/20 3", "1970-01-02 - 3 1 200/20 4"]);
}

#[tokio::test]
async fn a_turn_keeps_its_person_and_agent_across_pages_and_the_start_of_the_period() {
    let (folder, store) = on_disk();
    assert_eq!(rows(&store, folder.path(), UsageBy::Day, 0).await, [""; 0]);
    let group = SessionId::new("chat:-5");
    store.append(&group, received(1));
    store.append(&group, entry(1, Event::Routed { agent: "support".into() }));
    store.append(&group, asked(1, "a", None));
    store.append(&group, dated(10, asked(1, "a", None)));
    for _ in 0..9000 {
        store.append(&other(), dated(10, entry(2, Event::Started)));
    }
    store.append(&group, dated(10, asked(1, "a", None)));
    assert_eq!(rows(&store, folder.path(), UsageBy::Person, 5).await, ["chat:1 Ann 1 0 200/20 0"]);
    assert_eq!(rows(&store, folder.path(), UsageBy::Agent, 5).await, ["support - 1 0 200/20 0"]);
}
