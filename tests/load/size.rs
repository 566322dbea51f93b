//! What one person's large inputs cost the process and everyone else, with its data limited.

use std::path::Path;
use std::time::Duration;

use futures::future::join_all;
use rustix::process::Resource;
use serde_json::{Value, json};
use tokio::time::sleep;
use turngate_tests::mcp::{FakeMcp, Mode, Over};
use turngate_tests::{Answer, Asked, FakeModel, FakeTelegram, Person, Room};

use crate::cost::{millis, percentile};
use crate::stage::{answer, question};

type Stage = crate::stage::Stage<FakeTelegram>;

const DATA_LIMIT: u64 = 256_000_000;
const SENDER: u64 = 1;
/// The first of those who only say hello, each once.
const BYSTANDERS: u64 = 1000;
const BYSTANDER_GAP: Duration = Duration::from_millis(50);
/// For the last uploads to end and the sessions to rest.
const SETTLING: Duration = Duration::from_secs(2);

pub(crate) async fn run() {
    println!("\n{:<52}  others, ms: p50  worst   RSS, MB: idle  peak  after", "size, telegram");
    photos_to_a_text_model().await;
    albums().await;
    for over in [Over::Stdio, Over::Http] {
        results(over, "10 rounds of 8 results of 3.7 MB", 8, json!({ "values": 3_700_000 })).await;
        results(over, "10 results of 11 MB", 1, json!({ "values": 11_000_000 })).await;
        archives(over).await;
    }
    long_answers().await;
}

async fn photos_to_a_text_model() {
    let model = FakeModel::start(|asked| match asked.images() {
        0 => answer(asked),
        _ => Answer::Error(400, "image input is not supported".into()),
    });
    let stage = Stage::start(model, json!({})).await;
    let photo = photo(&stage, 4_000_000);
    measure(&stage, "470 photos of 4 MB, to a model without vision", async {
        for _ in 0..470 {
            send_photos(&stage, SENDER, &photo, 1).await;
        }
    })
    .await;
    stage.end().await;
}

async fn albums() {
    let model = FakeModel::start(|asked| match asked.images() {
        0 if asked.mentions("Summarise") => Answer::text("the gist"),
        0 if !question(asked).unwrap_or_default().starts_with("hello") => {
            Answer::text("the photos are missing")
        }
        0 | 10.. => answer(asked),
        some => Answer::text(format!("only {some} photos came")),
    });
    let stage = Stage::start(model, json!({})).await;
    let photo = photo(&stage, 4_900_000);
    measure(&stage, "4 people, 10 albums each of 10 photos of 4.9 MB", async {
        for _ in 0..10 {
            join_all((1..=4).map(|person| send_photos(&stage, person, &photo, 10))).await;
        }
    })
    .await;
    stage.end().await;
}

async fn results(over: Over, label: &str, calls: usize, arguments: Value) {
    let kit = FakeMcp::start(Mode::default());
    let stage = with_tool(&kit, over, calls, arguments).await;
    measure(&stage, &format!("{label}, {over:?}"), async {
        for _ in 0..10 {
            stage.ask(SENDER, "call").await;
        }
    })
    .await;
    stage.end().await;
}

async fn archives(over: Over) {
    let kit = FakeMcp::start(Mode::default());
    let stage = with_tool(&kit, over, 1, json!({ "zip": 4_000_000 })).await;
    measure(&stage, &format!("300 archives of 4 MB from a tool, {over:?}"), async {
        for _ in 0..300 {
            stage.ask(SENDER, "call").await;
            while stage.scene.chat.uploads().take_next().await.is_empty() {}
        }
    })
    .await;
    if matches!(over, Over::Http) {
        forget(&stage).await;
    }
    stage.end().await;
}

async fn forget(stage: &Stage) {
    let folder = stage.scene.gateway.folder().join("data");
    let before = megabytes_in(&folder);
    let mut peak = before;
    let watch = async {
        loop {
            peak = peak.max(megabytes_in(&folder));
            sleep(Duration::from_millis(5)).await;
        }
    };
    let command = format!("forget telegram:{SENDER}");
    measure(stage, &format!("forgetting those {before} MB"), async {
        tokio::select! { _ = stage.scene.gateway.shown(&command) => {} () = watch => {} }
    })
    .await;
    println!("    the folder grew by at most {} MB meanwhile", peak - before);
}

async fn long_answers() {
    let nested = "> - **a** `b` [c](https://example.org)\n>   1. | x | y |\n".repeat(3500);
    let model = FakeModel::start(move |asked| match answer(asked) {
        Answer::Text(text) if question(asked).unwrap_or_default().starts_with("long") => {
            Answer::Text(format!("{text}\n\n{nested}"))
        }
        other => other,
    });
    let stage = Stage::start(model, json!({ "model": { "context_tokens": 10_000_000 } })).await;
    measure(&stage, "20 answers of 200 kB of nested Markdown", async {
        for person in 1..=20 {
            stage.ask(person, "long").await;
        }
    })
    .await;
    stage.end().await;
}

/// The model answers "call" with that many calls at once.
async fn with_tool(kit: &FakeMcp, over: Over, calls: usize, arguments: Value) -> Stage {
    let script = move |asked: &Asked| {
        if asked.mentions("Summarise") {
            return Answer::text("the gist");
        }
        let results = asked.results();
        if !question(asked).unwrap_or_default().starts_with("call") || !results.is_empty() {
            let all_came = results.iter().all(|result| result.starts_with("found"));
            return if all_came { answer(asked) } else { Answer::text("a result is missing") };
        }
        let call = |number| {
            let mut arguments = arguments.clone();
            arguments["query"] = format!("{}-{number}", asked.number).into();
            ("kit__search".into(), arguments)
        };
        Answer::Calls((0..calls).map(call).collect())
    };
    let settings = json!({ "mcp_servers": { "kit": kit.config(over) } });
    let stage = Stage::start(FakeModel::start(script), settings).await;
    stage.scene.gateway.logged(&["MCP server connected"]).await;
    stage
}

fn photo(stage: &Stage, size: usize) -> Value {
    let mut bytes = b"\xff\xd8\xff\xe0".to_vec();
    bytes.resize(size, 0);
    json!([stage.scene.chat.file(&bytes, json!({ "width": 4000, "height": 3000 }))])
}

/// As one album, if they are several. Returns once they are answered.
async fn send_photos(stage: &Stage, person: u64, photo: &Value, count: usize) {
    let (chat, person) = (&stage.scene.chat, Person(person));
    let send = |question: &str| {
        chat.deliver_all((1..=count).map(|number| {
            let mut message = chat.message(person, Room::Direct(person), "");
            message.as_object_mut().expect("a message").remove("text");
            message["photo"] = photo.clone();
            if number == count {
                message["caption"] = question.into();
            }
            if count > 1 {
                message["media_group_id"] = question.into();
            }
            message
        }));
    };
    stage.ask_by(person.0, "look", send).await;
}

/// Prints a row for `load`, during which others keep saying hello.
async fn measure(stage: &Stage, label: &str, load: impl Future<Output = ()>) {
    stage.scene.gateway.limit(Resource::Data, DATA_LIMIT, DATA_LIMIT);
    stage.ask(BYSTANDERS, "hello").await;
    let idle = stage.process().rss_mb();
    stage.process().reset_peak();
    let mut replies = Vec::new();
    let is_over = std::cell::Cell::new(false);
    let others = async {
        while !is_over.get() {
            replies.push(stage.ask(BYSTANDERS + 1 + replies.len() as u64, "hello").await);
            sleep(BYSTANDER_GAP).await;
        }
    };
    tokio::join!(others, async {
        load.await;
        is_over.set(true);
    });
    sleep(SETTLING).await;
    let usual = percentile(&mut replies, 50);
    let worst = millis(replies.iter().copied().max().unwrap_or_default());
    let (peak, after) = (stage.process().peak_rss_mb(), stage.process().rss_mb());
    println!("  {label:<50}  {usual:>15.1}  {worst:>5.0}  {idle:>14.0}  {peak:>4.0}  {after:>5.0}");
}

fn megabytes_in(folder: &Path) -> u64 {
    let files = folder.read_dir().expect("the data folder").filter_map(Result::ok);
    files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum::<u64>() / 1_000_000
}
