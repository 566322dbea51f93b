//! A long run with everything going wrong, and what the process holds after each tenth of it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;
use turngate_tests::discord::Kick;
use turngate_tests::mcp::{FakeMcp, Mode, Over, Seen};
use turngate_tests::telegram::{Fault, Method};
use turngate_tests::{
    ALICE, Answer, Asked, FakeChat, FakeDiscord, FakeModel, FakeTelegram, Person, Probe, Room,
    client,
};

use crate::stage::{Stage, answer};

const PEOPLE: u64 = 200;
/// Longer than a pause before a retry, a restart of the server and a call that times out.
const TURN_TIMEOUT: &str = "3s";
/// For calls that were left running to end, and the server to be back.
const SETTLING: Duration = Duration::from_secs(2);

const HOOK_TOKEN: &str = "soak-hook-token-0123456789";
/// Of each, in each tenth of the run.
const HOOKS_AND_FILES: u64 = 20;

pub(crate) trait Flaky: FakeChat {
    fn drop_connection(&self);
}

impl Flaky for FakeTelegram {
    fn drop_connection(&self) {
        self.fail(Method::GetUpdates, Fault::CutResponse);
    }
}

impl Flaky for FakeDiscord {
    fn drop_connection(&self) {
        self.kick(Kick::Reconnect);
    }
}

pub(crate) async fn run<C: Flaky>(turns: u64) {
    let share = turns / 10 / PEOPLE;
    let kit = FakeMcp::start(Mode::default());
    let mut server = kit.config(Over::Stdio);
    (server["timeout"], server["connect_timeout"]) = ("200ms".into(), "1s".into());
    let to =
        |number| format!("{}:{}", C::PLATFORM, C::chat_id(Room::Direct(Person(PEOPLE + number))));
    let settings = json!({
        "model": { "context_tokens": 4000 },
        "turn": { "timeout": TURN_TIMEOUT },
        "mcp_servers": { "kit": server },
        "memory": { "notes": true, "search": true },
        "schedules": { "who": "everyone" },
        "jobs": {
            "tick": { "every": "2s", "to": to(2), "say": "tick" },
            "report": { "every": "2s", "to": to(3), "prompt": "report" },
        },
        "http": {
            "listen": "127.0.0.1:0",
            "hooks": { "alerts": { "token": HOOK_TOKEN, "to": to(4), "prompt": "report" } },
        },
    });
    let faltered = Mutex::default();
    let model = FakeModel::start(move |asked| script(asked, &faltered));
    let stage = Stage::<C>::start(model, settings).await;
    println!("\nsoak, {}: {PEOPLE} people", C::PLATFORM);
    println!(
        "   turns  seconds  server starts  RSS, MB  heap, MB  descriptors  tasks  children  WAL, MB"
    );
    let began = Instant::now();
    for tenth in 1..=10 {
        let trouble = async {
            sleep(Duration::from_secs(1)).await;
            stage.scene.chat.drop_connection();
            stage.ask(PEOPLE + 1, "crash").await;
        };
        let people = join_all((1..=PEOPLE).map(|person| converse(&stage, person, tenth, share)));
        tokio::join!(trouble, people, call_hooks_and_send_files(&stage));
        sleep(SETTLING).await;

        let (gateway, process) = (&stage.scene.gateway, stage.process());
        let metrics = Probe::of(gateway).await.metrics().await;
        let wal = gateway.folder().join("data/journal.db-wal").metadata().expect("a log").len();
        println!(
            "  {:>6}  {:>7}  {:>13}  {:>7.1}  {:>8.1}  {:>11}  {:>5}  {:>8}  {:>7.1}",
            tenth * PEOPLE * share,
            began.elapsed().as_secs(),
            kit.count(&Seen::Handshake),
            process.rss_mb(),
            process.heap_mb(),
            metrics["open_fds"],
            metrics["tasks"],
            process.children(),
            f64::from(u32::try_from(wal).unwrap_or(u32::MAX)) / 1e6,
        );
    }
    stage.end().await;
}

async fn call_hooks_and_send_files<C: Flaky>(stage: &Stage<C>) {
    let (chat, sender) = (&stage.scene.chat, client().build().expect("a client"));
    let url = format!("http://{}/hooks/alerts", Probe::of(&stage.scene.gateway).await.address);
    let host = chat.config()["api_url"].as_str().expect("an address").to_owned();
    let table = "day;amount\nMonday;12\n".repeat(5000);
    for _ in 0..HOOKS_AND_FILES {
        let response =
            sender.post(&url).bearer_auth(HOOK_TOKEN).body("x".repeat(2000)).send().await;
        // Its posts give way to the people's answers, so its queue can fill.
        let status = response.expect("a response").status();
        assert!(status == 202 || status == 429, "{status}");
        let send = |text: &str| chat.send_file(&host, text, "table.csv", table.as_bytes());
        stage.ask_by(ALICE.0, "read", send).await;
        sleep(Duration::from_secs(1)).await;
    }
}

/// Of 1,000 turns, 200 call a tool, 50 search the conversation, 5 set a reminder, 50 are interrupted,
/// 20 meet a failing model, 10 a call that times out, and 2 the turn's own timeout.
async fn converse<C: Flaky>(stage: &Stage<C>, person: u64, tenth: u64, turns: u64) {
    let mut dice = fastrand::Rng::with_seed(tenth * PEOPLE + person);
    for _ in 0..turns {
        match dice.u32(..1000) {
            0..2 => stage.say_and_expect(person, "hang", "finish this in time".into()).await,
            2..7 => stage.ask(person, "slow").await,
            7..12 => stage.ask(person, "write").await,
            12..32 => stage.ask(person, "falter").await,
            32..82 => {
                stage.say(person, "hang");
                sleep(Duration::from_millis(dice.u64(..100))).await;
                stage.ask(person, "never mind").await
            }
            82..282 => stage.ask(person, "search").await,
            282..332 => stage.ask(person, "recall").await,
            332..337 => stage.ask(person, "remind").await,
            _ => stage.ask(person, "hello").await,
        };
    }
}

/// `faltered` has the questions whose first attempt it has broken off.
fn script(asked: &Asked, faltered: &Mutex<HashSet<String>>) -> Answer {
    // A reminder that was posted stands before the next message.
    let mut lines = asked.texts("user").into_iter().flat_map(str::lines);
    let said = lines.rfind(|line| *line == "hang" || line.ends_with('q')).unwrap_or_default();
    let may_call = asked.may_call() && asked.results().is_empty();
    match said.split(' ').next().unwrap_or_default() {
        _ if asked.mentions("Summarise the conversation") => Answer::text("the gist"),
        "hang" => Answer::hang(),
        "falter" if faltered.lock().insert(said.into()) => Answer::Broken("half of".into()),
        tool @ ("slow" | "write") if may_call => {
            Answer::call(&format!("kit__{tool}"), json!({ "query": said, "seconds": 60 }))
        }
        tool @ ("search" | "crash") if may_call => {
            Answer::call(&format!("kit__{tool}"), json!({ "query": said }))
        }
        "recall" if may_call => Answer::call("search_history", json!({ "query": "hello" })),
        "remind" if may_call => {
            Answer::call("schedule", json!({ "action": "add", "in": "1s", "say": "now" }))
        }
        _ if asked.tools().contains(&"nothing_to_report") => Answer::text("all is well"),
        _ => answer(asked),
    }
}
