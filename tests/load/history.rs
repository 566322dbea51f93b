//! Whether a turn, or a start, costs more for what has gone before it, or for the tools on offer.

use std::ops::Range;

use serde_json::{Value, json};
use turngate_tests::mcp::{FakeMcp, Mode, Over};
use turngate_tests::{Answer, FakeModel, FakeTelegram};

use crate::cost::{millis, percentile};
use crate::stage::answer;

type Stage = crate::stage::Stage<FakeTelegram>;

const STORED: u64 = 100_000;
const PAST_TURNS: u64 = 10_000;
const SAMPLE: u64 = 1000;
const STARTS: usize = 11;
/// Their turn waits for the tools.
const FIRST_TO_ASK: u64 = 1_000_000;

pub(crate) async fn run() {
    println!(
        "\n{:<44}  CPU, ms  p50, ms  request, kB  start to reply, ms",
        "history, telegram: a turn"
    );
    stored_sessions().await;
    long_session().await;
    for tools in [5, 500] {
        many_tools(tools).await;
    }
}

async fn stored_sessions() {
    let mut stage = Stage::start(FakeModel::start(answer), json!({})).await;
    stage.ask_all(1..=10, 10).await;
    measure(&mut stage, "of a newcomer, after 10 sessions", 11..11 + SAMPLE, |n| n).await;
    stage.ask_all(11 + SAMPLE..=STORED, 200).await;
    let label = format!("of a newcomer, after {STORED} sessions");
    measure(&mut stage, &label, STORED + 1..STORED + 1 + SAMPLE, |n| n).await;
    stage.end().await;
}

/// The window is small, so that both samples span several rounds of filling and summarising it.
async fn long_session() {
    let settings = json!({ "model": { "context_tokens": 8000 } });
    let model = FakeModel::start(|asked| match asked.last_said() {
        said if said.ends_with('q') => answer(asked),
        _ => Answer::text("the gist"),
    });
    let mut stage = Stage::start(model, settings).await;
    let mut turns = 0;
    for past in [SAMPLE, PAST_TURNS] {
        stage.ask_all((turns..past).map(|_| 1), 1).await;
        measure(&mut stage, &format!("in 8,000 tokens, after {past} turns"), 0..SAMPLE, |_| 1)
            .await;
        turns = past + SAMPLE;
    }
    stage.end().await;
}

async fn many_tools(count: usize) {
    let kit = FakeMcp::start(Mode::default());
    kit.set_tools((0..count).map(tool).collect());
    let settings =
        json!({ "tool_search": "off", "mcp_servers": { "kit": kit.config(Over::Stdio) } });
    let mut stage = Stage::start(FakeModel::start(answer), settings).await;
    measure(&mut stage, &format!("with {count} tools"), 2..2 + SAMPLE, |n| n).await;
    stage.end().await;
}

fn tool(number: usize) -> Value {
    let text = json!({ "type": "string", "description": "One of the things that it needs." });
    json!({
        "name": format!("tool_{number}"),
        "description": "Looks something up in one of many places, and says what it found there.",
        "inputSchema": {
            "type": "object",
            "properties": { "query": text, "place": text, "language": text },
            "required": ["query"],
        },
    })
}

/// Prints a row for the time from a start to the first reply, and then for these turns.
async fn measure(stage: &mut Stage, label: &str, turns: Range<u64>, person: fn(u64) -> u64) {
    let mut starts = Vec::new();
    for _ in 0..STARTS {
        starts.push(stage.restart().await + stage.ask(FIRST_TO_ASK, "hello").await);
    }
    let (cpu_before, bytes_before) = (stage.process().cpu(), stage.scene.model.bytes_received());
    let mut replies = Vec::new();
    for turn in turns {
        replies.push(stage.ask(person(turn), "hello").await);
    }
    let cpu = millis(stage.process().cpu().saturating_sub(cpu_before));
    #[expect(clippy::cast_precision_loss, reason = "they are far below 2^53")]
    let (count, bytes) =
        (replies.len() as f64, (stage.scene.model.bytes_received() - bytes_before) as f64);
    let (reply, start) = (percentile(&mut replies, 50), percentile(&mut starts, 50));
    let (cpu, request) = (cpu / count, bytes / count / 1e3);
    println!("  {label:<42}  {cpu:>7.2}  {reply:>7.2}  {request:>11.1}  {start:>18.1}");
}
