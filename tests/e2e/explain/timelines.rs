//! What `explain` makes of the ways in which a turn can go.

use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use turngate_tests::mcp::{FakeMcp, Mode, Over, Seen};
use turngate_tests::process::has;
use turngate_tests::telegram::{Fault, Method};
use turngate_tests::{
    ALICE, Answer, BOB, FakeChat, FakeModel, FakeTelegram, Room, Signal, Turngate,
};

use super::{Scene, explains, model_that_calls, query, run, shows, steps};

#[tokio::test]
async fn attempts_backoff_approval_and_delivery_each_have_a_step() {
    let kit = FakeMcp::start(Mode::default());
    let model = FakeModel::start(|asked| match asked.number {
        0 => Answer::Error(503, "overloaded".into()),
        1 => Answer::call("kit__write", query("it")),
        _ => Answer::text("done"),
    });
    let settings = json!({ "mcp_servers": { "kit": { "approval": "always" } } });
    let scene = Scene::with_kit(&kit, model, settings).await;
    scene.ask("Write it down").await;
    scene.chat.fail(Method::SendMessage, Fault::Flood(1));
    scene.chat.press(ALICE, "Approve").await;

    let parts = ["backoff", "overloaded", "asked for a wait of 1s", "s delivered"];
    explains(&scene.gateway, "explain", &parts).await;
    let expected = [
        "model passing",
        "model calls",
        "approval approved",
        "call done",
        "model answer",
        "delivery refused",
        "delivery delivered",
    ];
    assert_eq!(steps(&scene.gateway, "explain").await, expected);
}

#[tokio::test]
async fn a_turn_that_ran_out_of_time_names_what_took_it() {
    let model = FakeModel::start(|_| Answer::hang());
    let scene = Scene::start(model, json!({ "turn": { "timeout": "5s" } })).await;
    scene.ask("Think hard").await;
    let parts = ["failed after", "Raise turn.timeout", "Slowest: model fake-model"];
    explains(&scene.gateway, "explain", &parts).await;
}

#[tokio::test]
async fn an_answer_that_never_arrived_says_why() {
    let scene = Scene::start(FakeModel::echo(), json!({})).await;
    let blocked = Fault::refuse(403, "Forbidden: bot was blocked by the user");
    scene.chat.fail(Method::SendMessage, blocked);
    scene.say("hello");
    explains(&scene.gateway, "explain", &["could not be delivered", "blocked by the user"]).await;
    assert!(has(&scene.gateway.shown("turns").await, "answered, undelivered"));
}

#[tokio::test]
async fn a_turn_is_explained_while_it_runs_after_a_crash_and_once_it_has_resumed() {
    let kit = FakeMcp::start(Mode::default());
    let mut scene =
        Scene::with_kit(&kit, model_that_calls("kit__slow", query("it")), json!({})).await;
    scene.say("Take your time");
    kit.saw(1, &Seen::call("slow", "it")).await;
    explains(&scene.gateway, "explain", &["running for", "call kit__slow"]).await;

    scene.gateway.signal(Signal::STOP);
    explains(&scene.gateway, "explain", &["may be frozen"]).await;
    scene.gateway.signal(Signal::KILL);
    scene.gateway.exited().await;
    explains(&scene.gateway, "explain --ending unfinished", &["gateway is not running"]).await;
    assert_eq!(steps(&scene.gateway, "explain").await, ["model calls", "call cut_off"]);

    scene.gateway.start_again();
    explains(&scene.gateway, "explain", &["answered after", "A crash cut it off"]).await;
    assert_eq!(steps(&scene.gateway, "explain").await[1..3], ["call cut_off", "restart crash"]);
}

#[tokio::test]
async fn a_wait_for_a_slot_names_its_setting() {
    let release = CancellationToken::new();
    let held = Answer::text("done").after(&release);
    let model = FakeModel::start(move |_| held.clone());
    let scene = Scene::start(model, json!({ "turn": { "max_concurrent": 1 } })).await;
    scene.say("first");
    scene.model.requests.nth(0).await;
    scene.chat.say(BOB, Room::Direct(BOB), "second");
    explains(&scene.gateway, "explain", &["bob: second", "waiting for a free slot"]).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    release.cancel();
    let parts = ["wait for a slot", "Raise turn.max_concurrent", "s delivered"];
    explains(&scene.gateway, "explain", &parts).await;
}

#[tokio::test]
async fn a_long_turn_fits_one_screen_and_all_shows_the_rest() {
    let kit = FakeMcp::start(Mode::default());
    let model = FakeModel::start(|asked| {
        let call = |tool: String| (tool, query(&asked.number.to_string()));
        let calls = ["kit__search".into(), format!("made_up_{}", asked.number)].map(call);
        if asked.may_call() { Answer::Calls(calls.into()) } else { Answer::text("Enough") }
    });
    let scene = Scene::with_kit(&kit, model, json!({})).await;
    scene.ask("Search for everything").await;

    let parts = ["12 rounds, 24 calls", "Raise turn.max_rounds", "--all shows it"];
    explains(&scene.gateway, "explain", &parts).await;
    let all = shows(&scene.gateway, "explain --all", &["made_up_11", "s delivered"]).await;
    assert_eq!(all.matches("call kit__search").count(), 12);
}

#[tokio::test]
async fn outside_text_steers_no_terminal_and_shows_no_secret() {
    const SECRET: &str = "correct horse battery";
    let evil = format!("\u{1b}]0;title\u{7}\u{9b}2J\r\n\u{202e}{SECRET}");
    let (kit, chat) = (FakeMcp::start(Mode::default()), FakeTelegram::start());
    let error =
        json!({ "result": { "isError": true, "content": [{ "type": "text", "text": evil }] } });
    let (calls, words) = (
        vec![
            ("\u{1b}[2J".to_owned(), json!({})),
            ("kit__run".into(), json!({ "query": "it", "reply": error })),
        ],
        evil.clone(),
    );
    let model = FakeModel::start(move |asked| match asked.number {
        0 => Answer::Calls(calls.clone()),
        _ => Answer::Error(401, words.clone()),
    });
    let mut server = kit.config(Over::Http);
    server["headers"]["X-Api-Key"] = "${KIT_KEY}".into();
    let config = json!({
        "model": model.config(), "telegram": chat.config(), "mcp_servers": { "kit": server },
    });
    let gateway = Turngate::with_env(config, &[("KIT_KEY", SECRET)]);
    gateway.logged(&["MCP server connected"]).await;
    chat.connected(1).await;
    chat.ask(ALICE, Room::Direct(ALICE), &evil).await;

    explains(&gateway, "explain", &["[redacted]", "Check model.api_key", "s delivered"]).await;
    for line in ["explain", "explain --all", "explain --json", "turns", "turns --json"] {
        let output = run(&gateway, line).await;
        assert!(output.status.success(), "{line}: {output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        let steers = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
        assert!(!text.contains(steers) && !text.contains("horse"), "{text}");
    }
    let turn: Value =
        serde_json::from_slice(&run(&gateway, "explain --json").await.stdout).unwrap();
    let run = turn["steps"].as_array().unwrap().iter().find(|step| step["name"] == "kit__run");
    assert!(run.unwrap()["detail"].as_str().unwrap().ends_with("[redacted]"));
}
