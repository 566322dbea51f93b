//! What thousands of tools add to a turn, and what it costs to search them.

use fastrand::Rng;
use serde_json::{Map, Value, json};
use turngate_tests::mcp::{FakeMcp, Mode, Over};
use turngate_tests::{Answer, Asked, FakeModel, FakeTelegram};

use crate::cost::millis;
use crate::search::word;
use crate::stage::{Stage, answer, question};

const VOCABULARY: f64 = 20_000.0;
const TURNS: u32 = 200;
const ROUNDS: u32 = 10;
const SEARCHES_PER_TURN: u32 = 20;

pub(crate) async fn run() {
    println!("\ntools");
    let (few, _few_servers) = with_tools(1, 5).await;
    let (many, _many_servers) = with_tools(10, 300).await;
    // They take turns, so that whatever else the machine does meets both.
    let (mut with_few, mut with_many) = (0.0, 0.0);
    for round in 0..ROUNDS {
        with_few += cpu_per_turn(&few, round, "hello").await / f64::from(ROUNDS);
        with_many += cpu_per_turn(&many, round, "hello").await / f64::from(ROUNDS);
    }
    let ratio = with_many / with_few;
    println!(
        "  CPU per plain turn: {with_few:.2} ms with 5 tools, {with_many:.2} ms with 3,000 ({ratio:.2} times)"
    );

    let before = many.process().heap_mb();
    let first = millis(many.ask(u64::MAX >> 32, "search").await);
    let grown = many.process().heap_mb() - before;
    println!(
        "  the first turn that searches builds the index: {first:.0} ms, and {grown:.1} MB more heap"
    );
    let searching = cpu_per_turn(&many, ROUNDS, "search").await;
    let each = (searching - with_many) / f64::from(SEARCHES_PER_TURN);
    println!("  CPU per search, with its entries in the journal and its result: {each:.2} ms");
    few.end().await;
    many.end().await;
}

/// Each turn is a new person's first.
async fn cpu_per_turn(stage: &Stage<FakeTelegram>, round: u32, text: &str) -> f64 {
    let before = stage.process().cpu();
    for turn in 0..TURNS {
        stage.ask((1000 + round * TURNS + turn).into(), text).await;
    }
    millis(stage.process().cpu().saturating_sub(before) / TURNS)
}

async fn with_tools(servers: u64, each: usize) -> (Stage<FakeTelegram>, Vec<FakeMcp>) {
    let (mut kits, mut entries) = (Vec::new(), Map::new());
    for number in 0..servers {
        let (kit, mut rng) = (FakeMcp::start(Mode::default()), Rng::with_seed(number));
        kit.set_tools((0..each).map(|number| tool(&mut rng, number)).collect());
        entries.insert(format!("kit{number}"), kit.config(Over::Http));
        kits.push(kit);
    }
    let stage =
        Stage::start(FakeModel::start(search_or_answer), json!({ "mcp_servers": entries })).await;
    for name in entries.keys() {
        stage.scene.gateway.logged(&["MCP server connected", name]).await;
    }
    stage.ask_all(1..50, 1).await;
    (stage, kits)
}

/// It has a description of 50 words, and four parameters.
fn tool(rng: &mut Rng, number: usize) -> Value {
    let parameter =
        |_| (words(rng, 2, "_"), json!({ "type": "string", "description": words(rng, 10, " ") }));
    let schema =
        json!({ "type": "object", "properties": (0..4).map(parameter).collect::<Map<_, _>>() });
    let name = format!("{}_{number}", words(rng, 2, "_"));
    json!({ "name": name, "description": words(rng, 50, " "), "inputSchema": schema })
}

fn words(rng: &mut Rng, count: usize, between: &str) -> String {
    (0..count).map(|_| word(rng, VOCABULARY)).collect::<Vec<_>>().join(between)
}

fn search_or_answer(asked: &Asked) -> Answer {
    if !asked.results().is_empty() || question(asked).is_none_or(|it| !it.starts_with("search")) {
        return answer(asked);
    }
    let mut rng = Rng::with_seed(asked.number as u64);
    let search = |_| ("find_tools".into(), json!({ "query": words(&mut rng, 8, " ") }));
    Answer::Calls((0..SEARCHES_PER_TURN).map(search).collect())
}
