//! Many sessions at once. The model answers none until it holds a request from each.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use serde_json::json;
use tokio_util::sync::CancellationToken;
use turngate_tests::{Answer, FakeChat, FakeModel};

use crate::cost::millis;
use crate::stage::{Stage, answer};

const FLOOD: usize = 1000;

pub(crate) async fn run<C: FakeChat>(sizes: &[u32]) {
    println!("\ncrowd, {}: all in a turn at once, each answered once", C::PLATFORM);
    println!("  sessions  wall, s  CPU each, ms  peak RSS, MB  above idle, kB each");
    for &sessions in sizes {
        let (all_in, arrived) = (CancellationToken::new(), AtomicU32::new(0));
        let model = FakeModel::start(move |asked| {
            if arrived.fetch_add(1, Ordering::Relaxed) + 1 == sessions {
                all_in.cancel();
            }
            answer(asked).after(&all_in)
        });
        let stage =
            Stage::<C>::start(model, json!({ "turn": { "max_concurrent": sessions } })).await;
        let (process, began) = (stage.process(), Instant::now());
        let (idle, cpu_before) = (process.rss_mb(), process.cpu());
        stage.ask_all(1..=sessions.into(), usize::MAX).await;

        let (wall, peak) = (began.elapsed().as_secs_f64(), process.peak_rss_mb());
        let cpu = millis(process.cpu().saturating_sub(cpu_before) / sessions);
        let each = (peak - idle) * 1e3 / f64::from(sessions);
        println!("  {sessions:>8}  {wall:>7.2}  {cpu:>12.2}  {peak:>12.1}  {each:>19.1}");
        stage.end().await;
    }
    flood::<C>().await;
}

async fn flood<C: FakeChat>() {
    let model = FakeModel::start(|asked| match asked.last_said() {
        "again" => Answer::text("enough"),
        _ => answer(asked),
    });
    let stage = Stage::<C>::start(model, json!({})).await;
    for _ in 0..FLOOD {
        stage.say(1, "again");
    }
    let wait = millis(stage.ask(2, "hello").await);
    println!("  a reply behind {FLOOD} messages that one person sent at once: {wait:.0} ms");
    stage.end().await;
}
