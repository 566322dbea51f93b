//! Fallbacks, `/model`, `/retry` and long conversations.

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use turngate_tests::mcp::{FakeMcp, Mode, Over, Seen};
use turngate_tests::{Answer, Asked, FakeModel, FakeTelegram, Log, Scene, Server};

async fn start(model: FakeModel, settings: Value) -> Scene<FakeTelegram> {
    Scene::start(model, settings).await
}

async fn start_with_tools(
    model: FakeModel,
    kit: &FakeMcp,
    mut settings: Value,
) -> Scene<FakeTelegram> {
    settings["mcp_servers"] = json!({ "kit": kit.config(Over::Stdio) });
    let scene = start(model, settings).await;
    scene.gateway.logged(&["MCP server connected"]).await;
    scene
}

fn falling_back_to(spare: &FakeModel) -> Value {
    let mut entry = spare.config();
    entry["name"] = "spare".into();
    json!({ "model": { "fallbacks": [entry] } })
}

/// Writes once, and then answers with `then`.
fn writer(then: impl Fn(&Asked) -> Answer + Send + Sync + 'static) -> FakeModel {
    FakeModel::start(move |asked| match asked.results()[..] {
        [] => Answer::call("kit__write", json!({ "query": "order" })),
        _ => then(asked),
    })
}

#[tokio::test]
async fn a_fallback_continues_from_the_results_so_far() {
    let kit = FakeMcp::start(Mode::default());
    let first = writer(|_| Answer::Error(429, "insufficient_quota".into()));
    let spare = writer(|_| Answer::text("ordered"));
    let scene = start_with_tools(first, &kit, falling_back_to(&spare)).await;

    assert_eq!(scene.ask("Order it").await, "ordered");
    assert_eq!((scene.model.requests.count(), spare.requests.count()), (2, 1));
    let (refused, taken_up) = (scene.model.requests.nth(1).await, spare.requests.nth(0).await);
    assert_eq!(taken_up.body["messages"], refused.body["messages"]);
    assert_eq!(taken_up.body["model"], "spare");
    assert_eq!(kit.count(&Seen::call("write", "order")), 1);
}

#[tokio::test]
async fn a_key_goes_only_to_its_own_address() {
    const OTHER_KEY: &str = "other-key-7d21c0";
    let heard = Log::<String>::default();
    let log = heard.clone();
    let stranger = Server::start(Router::new().fallback(move |headers: HeaderMap| {
        let values = headers.values().filter_map(|value| value.to_str().ok());
        log.push(values.collect::<Vec<_>>().join(" "));
        async { StatusCode::UNAUTHORIZED }
    }));
    let model = FakeModel::start(|asked| match asked.body["model"].as_str() {
        Some("sibling") => Answer::text(format!("I know {OTHER_KEY}")),
        _ => Answer::Error(404, "no such model".into()),
    });
    let fallbacks = json!([
        { "base_url": stranger.url() },
        { "base_url": stranger.url(), "provider": "anthropic" },
        { "base_url": stranger.url(), "provider": "openai-responses", "api_key": OTHER_KEY },
        { "name": "sibling" },
    ]);
    let scene = start(model, json!({ "model": { "fallbacks": fallbacks } })).await;

    // The fake answers only to its own key, so the sibling has inherited it.
    let answer = scene.ask("Hello").await;
    assert!(answer.starts_with("I know") && !answer.contains(OTHER_KEY), "{answer}");
    let keys = |headers: &String| (headers.contains(FakeModel::KEY), headers.contains(OTHER_KEY));
    let sent: Vec<_> = heard.all().iter().map(keys).collect();
    assert_eq!(sent, [(false, false), (false, false), (false, true)]);
}

#[tokio::test]
async fn a_silent_model_is_left_after_idle_timeout() {
    let spare = FakeModel::echo();
    let mut settings = falling_back_to(&spare);
    settings["model"]["idle_timeout"] = "300ms".into();
    settings["model"]["fallbacks"][0]["idle_timeout"] = "never".into();
    settings["turn"] = json!({ "max_attempts": 1 });
    let scene = start(FakeModel::start(|_| Answer::hang()), settings).await;

    assert_eq!(scene.ask("Hello").await, "heard Hello");
    scene.gateway.logged(&["silent for 300ms"]).await;
}

#[tokio::test]
async fn model_lists_the_models_and_switches_with_the_history() {
    let spare = FakeModel::start(|_| Answer::text("from the spare"));
    let scene = start(FakeModel::echo(), falling_back_to(&spare)).await;

    assert_eq!(scene.ask("one").await, "heard one");
    let listed = scene.ask("/model").await;
    assert!(listed.contains(FakeModel::NAME) && listed.contains("spare"), "{listed}");
    assert!(scene.ask("/model spare").await.contains("now uses"));
    assert_eq!(scene.ask("two").await, "from the spare");
    assert_eq!(spare.requests.nth(0).await.texts("user"), ["one", "two"]);
    assert!(scene.ask("/model 1").await.contains(FakeModel::NAME));
    assert_eq!(scene.ask("three").await, "heard three");
}

#[tokio::test]
async fn retry_asks_again_and_keeps_the_results() {
    let kit = FakeMcp::start(Mode::default());
    let model = writer(|asked| Answer::text(format!("answer {}", asked.number)));
    let scene = start_with_tools(model, &kit, json!({})).await;

    assert!(scene.ask("/retry").await.contains("nothing to retry"));
    assert_eq!(scene.ask("Order it").await, "answer 1");
    assert_eq!(scene.ask("/retry").await, "answer 2");
    let asked = scene.model.requests.all();
    assert_eq!(asked[2].body["messages"], asked[1].body["messages"]);
    assert_eq!(kit.count(&Seen::call("write", "order")), 1);
}

#[tokio::test]
async fn an_overflow_puts_a_summary_in_place_of_old_turns() {
    const MAX_MESSAGES: usize = 4;
    let model = FakeModel::start(|asked| match asked.texts("user").len() {
        _ if asked.mentions("Summarise the conversation") => Answer::text("They counted."),
        ..=MAX_MESSAGES => Answer::text("noted"),
        _ => Answer::Error(400, "This model's maximum context length is 500 tokens".into()),
    });
    let scene = start(model, json!({})).await;

    for number in 0..=MAX_MESSAGES {
        assert_eq!(scene.ask(&format!("note{number} {}", "word ".repeat(80))).await, "noted");
    }
    let last = scene.model.requests.all().pop().expect("a request");
    assert!(last.mentions("They counted.") && last.mentions("note4"), "{last:?}");
    assert!(!last.mentions("note0"), "{last:?}");
}

#[tokio::test]
async fn each_request_begins_with_the_one_before() {
    let kit =
        FakeMcp::start(Mode { instructions: Some("Search first.".into()), ..Mode::default() });
    let settings = json!({ "system_prompt": "Be brief." });
    let scene = start_with_tools(FakeModel::echo(), &kit, settings).await;

    scene.ask("one").await;
    scene.ask("two").await;
    let asked = scene.model.requests.all();
    let system = asked[0].texts("system").concat();
    assert!(system.starts_with("Be brief.") && system.ends_with("Search first."), "{system}");
    assert!(!system.contains(|letter: char| letter.is_ascii_digit()), "a clock in {system}");
    let messages = |at: usize| asked[at].body["messages"].as_array().expect("a list");
    assert!(messages(1).starts_with(messages(0)));
    assert_eq!(asked[1].body["tools"], asked[0].body["tools"]);
}
