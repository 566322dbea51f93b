//! One turn at a time: what the gateway adds to a model that answers at once.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::time::sleep;
use turngate_tests::mcp::{FakeMcp, Mode, Over};
use turngate_tests::{Answer, FakeChat, FakeModel};

use crate::cost::{millis, percentile};
use crate::stage::{Stage, answer};

const TURNS: u32 = 1000;
const PEOPLE: u32 = 40;
const STARTS: usize = 11;
const INTERRUPTS: usize = 21;
/// Between turns, so that each meets an idle gateway, and Discord's limit is not met.
const LULL: Duration = Duration::from_millis(30);

pub(crate) async fn run<C: FakeChat>() {
    let kit = FakeMcp::start(Mode::default());
    let model = FakeModel::start(|asked| match asked.last_said() {
        "hang" => Answer::hang(),
        _ => answer(asked),
    });
    let settings = json!({
        "mcp_servers": { "kit": kit.config(Over::Stdio) },
        "schedules": { "who": "everyone" },
        "memory": { "notes": true, "search": true },
        "guard": { "untrusted": ["*"] },
        "tool_search": "on",
    });
    let mut stage = Stage::<C>::start(model, settings).await;
    let mut starts = Vec::new();
    for _ in 0..STARTS {
        starts.push(stage.restart().await);
    }
    sleep(Duration::from_secs(3)).await;
    let (idle, cpu_before) = (stage.process().rss_mb(), stage.process().cpu());

    let mut replies = Vec::new();
    for turn in 0..TURNS {
        replies.push(stage.ask((1 + turn % PEOPLE).into(), "hello").await);
        sleep(LULL).await;
    }
    let cpu = stage.process().cpu().saturating_sub(cpu_before) / TURNS;
    let mut interrupts = Vec::new();
    for number in 0..INTERRUPTS {
        interrupts.push(interrupt(&stage, number).await);
    }

    let (p50, p99) = (percentile(&mut replies, 50), percentile(&mut replies, 99));
    println!("\nspeed, {}: {TURNS} turns among {PEOPLE} people, one MCP server", C::PLATFORM);
    println!("  message to reply, p50 / p99   {p50:.2} / {p99:.2} ms");
    println!("  CPU per turn                  {:.2} ms", millis(cpu));
    println!("  start to ready, median        {:.1} ms", percentile(&mut starts, 50));
    println!("  interrupt to hang-up, median  {:.2} ms", percentile(&mut interrupts, 50));
    println!("  idle RSS                      {idle:.1} MB");
    stage.end().await;
}

/// The time from a second message to the closing of the first one's connection to the model.
async fn interrupt<C: FakeChat>(stage: &Stage<C>, number: usize) -> Duration {
    stage.say(1, "hang");
    stage.scene.model.requests.nth(0).await;
    sleep(LULL).await;
    let began = Instant::now();
    let hung_up = async {
        stage.scene.model.disconnects.nth(number).await;
        began.elapsed()
    };
    tokio::join!(stage.ask(1, "never mind"), hung_up).1
}
