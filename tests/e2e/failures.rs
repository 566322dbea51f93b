//! The four failures that turngate exists to prevent.

use std::future::pending;
use std::time::Duration;

use axum::Router;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;
use turngate_tests::agent::{Agent, Revision, report, text};
use turngate_tests::discord::Greeting;
use turngate_tests::mcp::{Dialect, FakeMcp, Mode, Over, Seen};
use turngate_tests::{
    ALICE, Answer, FakeChat, FakeDiscord, FakeModel, FakeTelegram, Log, Room, Scene, Server, Shown,
    Turngate,
};

const TOKEN: &str = "agent-token-3c9b1d70";
const SEARCHES: [&str; 3] = ["flights", "trains", "ferries"];
/// Longer than Telegram's typing goes without renewal.
const TYPING_LAPSE: Duration = Duration::from_secs(5);
/// Far more than a loaded machine delays one by.
const LATE_HEARTBEAT: Duration = Duration::from_secs(10);

/// `kit` with these keys, and one `/mcp` client. `episode` holds for the client and for chats.
fn settings(kit: &FakeMcp, keys: &Value, episode: &Value) -> Value {
    let mut entry = kit.config(Over::Stdio);
    entry.as_object_mut().expect("an entry").extend(keys.as_object().expect("keys").clone());
    let http = Agent::config(&json!({ "agent": { "token": TOKEN } }));
    json!({ "mcp_servers": { "kit": entry }, "episode": episode, "http": http })
}

async fn start(model: FakeModel, settings: Value) -> (Scene<FakeTelegram>, Agent) {
    let scene = Scene::start(model, settings).await;
    scene.gateway.logged(&["MCP server connected"]).await;
    let agent = Agent::connect(&scene.gateway, TOKEN, Revision::Sessions).await;
    (scene, agent)
}

/// Makes the calls that a person lists in JSON, and then says what came of them.
fn obedient_model() -> FakeModel {
    FakeModel::start(|asked| match serde_json::from_str(asked.last_said()) {
        Ok(calls) if asked.results().is_empty() && asked.may_call() => Answer::Calls(calls),
        _ => Answer::text(format!("got {}", asked.texts("tool").join(", "))),
    })
}

fn calls(kit: &FakeMcp) -> usize {
    kit.seen.all().iter().filter(|seen| matches!(seen, Seen::Call { .. })).count()
}

#[tokio::test]
async fn endless_turn() {
    let kit = FakeMcp::start(Mode::default());
    let model = FakeModel::start(|asked| match asked.number {
        _ if asked.last_said().starts_with("502") => Answer::Error(502, asked.last_said().into()),
        2 => Answer::hang(),
        ..7 if asked.may_call() => Answer::Calls(
            SEARCHES.map(|query| ("kit__search".into(), json!({ "query": query }))).into(),
        ),
        _ if asked.may_call() => Answer::text("I was let run for seven rounds"),
        _ => Answer::text("Take the ferry"),
    });
    let (scene, _) = start(model, settings(&kit, &json!({}), &json!({}))).await;
    let shown = scene.chat.shown();

    scene.say("How do I get there?");
    scene.model.requests.nth(2).await;
    shown.find("typing", |it| matches!(it, Shown::Typing { .. })).await;
    assert_eq!(scene.ask("Any luck?").await, "Take the ferry");
    let at_the_answer = shown.count();
    sleep(TYPING_LAPSE).await;
    assert_eq!(shown.count(), at_the_answer, "{:?}", shown.all());
    assert_eq!(scene.posts(1).await.len(), 1);
    assert_eq!(SEARCHES.map(|query| kit.count(&Seen::call("search", query))), [1; 3]);

    // The last is Go's text for any timeout, and so is retried as any 502 is.
    for (words, attempts) in [
        ("managed tool budget exhausted", 1),
        ("mediation timed out", 1),
        ("context deadline exceeded", 3),
    ] {
        let before = scene.model.requests.count();
        scene.ask(&format!("502 {words}")).await;
        assert_eq!(scene.model.requests.count(), before + attempts, "{words}");
    }
    assert_eq!(calls(&kit), 3);
}

#[tokio::test]
async fn frozen_heartbeat() {
    let accepted = Log::default();
    let note = accepted.clone();
    let mute = Server::start(Router::new().fallback(move || {
        note.push(());
        pending::<()>()
    }));
    let (model, chat) = (FakeModel::echo(), FakeDiscord::start());
    chat.ask_for_heartbeats_every(Duration::from_secs(2));
    let _gateway = Turngate::start(json!({
        "model": model.config(),
        "discord": chat.config(),
        "mcp_servers": { "mute": { "url": mute.url(), "connect_timeout": "1h" } },
    }));
    chat.connected(1).await;
    accepted.nth(0).await;

    // Whatever waited for the server would wait an hour.
    assert_eq!(chat.ask(ALICE, Room::Direct(ALICE), "hello").await, "heard hello");
    let beats = chat.heartbeats();
    beats.nth(beats.count() + 1).await;
    let gaps: Vec<_> = beats.all().windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(gaps.iter().all(|gap| *gap < LATE_HEARTBEAT), "{gaps:?}");
    let greetings = chat.greetings().all();
    assert!(
        matches!(greetings[..], [Greeting::Connect, Greeting::Identify { .. }]),
        "{greetings:?}"
    );
}

/// A written timeout is the only limit: the call outlasts the whole of `turn.timeout`.
#[tokio::test]
async fn timeout_that_lied() {
    let kit = FakeMcp::start(Mode::default());
    let mut settings = settings(&kit, &json!({ "timeout": "30s" }), &json!({}));
    settings["turn"] = json!({ "timeout": "8s" });
    let (scene, agent) = start(obedient_model(), settings).await;

    let work = |query| json!({ "query": query, "seconds": 8.5 });
    let order = json!([["kit__write", work("one")]]).to_string();
    let (answer, result) = tokio::join!(scene.ask(&order), agent.call("kit__write", work("two")));
    assert_eq!((answer.as_str(), text(&result)), ("got found one", "found two"));
    assert_eq!(calls(&kit), 2);
}

/// SDKs and HTTP clients tend to give up after 30 s, whether they wait for headers or for a body.
#[tokio::test]
async fn timeout_that_lied_in_a_library() {
    let ways = [
        (Over::Stdio, Dialect::Sessions),
        (Over::Http, Dialect::Sessions),
        (Over::Http, Dialect::Plain),
        (Over::Http, Dialect::Stateless),
    ];
    join_all(ways.map(async |(over, dialect)| {
        let kit = FakeMcp::start(Mode { dialect, ..Mode::default() });
        let mut settings = settings(&kit, &json!({}), &json!({}));
        settings["mcp_servers"]["kit"] = kit.config(over);
        settings["mcp_servers"]["kit"]["timeout"] = "2m".into();
        let (scene, agent) = start(obedient_model(), settings).await;

        let work = |query| json!({ "query": query, "seconds": 35 });
        let order = json!([["kit__write", work("one")]]).to_string();
        let (answer, result) =
            tokio::join!(scene.ask(&order), agent.call("kit__write", work("two")));
        assert_eq!(
            (answer.as_str(), text(&result)),
            ("got found one", "found two"),
            "{over:?} {dialect:?}"
        );
        assert_eq!(calls(&kit), 2);
    }))
    .await;
}

#[tokio::test]
async fn side_door() {
    tokio::join!(each_way_costs_one_step(), a_crowd_gets_only_the_budget(), time_ends_live_work());
}

async fn each_way_costs_one_step() {
    let kit = FakeMcp::start(Mode::default());
    let (scene, agent) =
        start(obedient_model(), settings(&kit, &json!({}), &json!({ "max_steps": 2 }))).await;
    let by_model = |query| json!([["kit__search", { "query": query }]]).to_string();
    let by_hand = |query| format!("/tool kit__search {}", json!({ "query": query }));

    assert_eq!(scene.ask(&by_model("model")).await, "got found model");
    let closing = scene.ask(&by_hand("hand")).await;
    assert!(closing.contains("found hand") && closing.contains("2 steps"), "{closing}");
    let refusal = scene.ask(&by_hand("late")).await;
    assert!(
        refusal.starts_with("The tool did not run") && refusal.contains("2 steps"),
        "{refusal}"
    );
    scene.ask(&by_model("late")).await;

    let search = async |query| agent.call("kit__search", json!({ "query": query })).await;
    assert_eq!(report(&search("first").await), &Value::Null);
    let (closing, refusal) = (search("second").await, search("late").await);
    assert_eq!((text(&closing), &report(&closing)["steps"]), ("found second", &json!(2)));
    assert_eq!(&refusal["structuredContent"], report(&closing));
    assert_eq!(calls(&kit), 4);
}

/// The step limit lets admitted calls finish, and ends the turn that would go on.
async fn a_crowd_gets_only_the_budget() {
    let kit = FakeMcp::start(Mode::default());
    let crowd = |who: String| (0..50).map(move |n| json!({ "query": format!("{who} {n}") }));
    let insatiable = FakeModel::start(move |asked| {
        let round = crowd(asked.number.to_string()).map(|it| ("kit__search".into(), it));
        if asked.may_call() { Answer::Calls(round.collect()) } else { Answer::text("Enough") }
    });
    let (scene, agent) =
        start(insatiable, settings(&kit, &json!({}), &json!({ "max_steps": 10 }))).await;

    let results = join_all(crowd("agent".into()).map(|it| agent.call("kit__search", it))).await;
    let refusals: Vec<_> = results.iter().filter(|result| result["isError"] == true).collect();
    assert_eq!((calls(&kit), refusals.len()), (10, 40));
    assert!(refusals.iter().all(|refusal| refusal["structuredContent"]["steps"] == 10));

    let ending = scene.ask("Search for everything").await;
    assert!(ending.starts_with("Enough") && ending.contains("10 steps"), "{ending}");
    assert_eq!((calls(&kit), scene.model.requests.count()), (20, 2));
}

async fn time_ends_live_work() {
    let kit = FakeMcp::start(Mode::default());
    let settings = settings(&kit, &json!({ "timeout": "1h" }), &json!({ "max_duration": "4s" }));
    let (scene, agent) = start(obedient_model(), settings).await;

    scene.say(&json!([["kit__slow", { "query": "model" }]]).to_string());
    scene.say(r#"/tool kit__slow {"query": "hand"}"#);
    let cut_off = agent.call("kit__slow", json!({ "query": "agent" })).await;
    assert_eq!(report(&cut_off)["reason"], "max_duration");
    for query in ["model", "hand", "agent"] {
        kit.saw(1, &Seen::cancelled(query)).await;
    }
    assert!(scene.posts(2).await.concat().contains("episode.max_duration"));
    let refusal = agent.call("kit__search", json!({ "query": "late" })).await;
    assert_eq!(&refusal["structuredContent"], report(&cut_off));
    assert_eq!(calls(&kit), 3);
}
