//! Long answers for many people at once, on a platform that keeps its published limits.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use turngate_tests::{FakeChat, FakeModel};

use crate::stage::{Stage, answer};

const PEOPLE: u64 = 200;
/// Long enough for typing and previews to take their share.
const STREAMS_FOR: Duration = Duration::from_secs(8);

pub(crate) async fn run<C: FakeChat>() {
    let (release, beginning) = (CancellationToken::new(), "All work and no play.\n\n".repeat(380));
    let released = release.clone();
    let model =
        FakeModel::start(move |asked| answer(asked).after(&released).preceded_by(&beginning));
    let stage = Stage::<C>::start(model, json!({ "turn": { "max_concurrent": PEOPLE } })).await;
    let (limits, began) = (stage.scene.chat.limits(), Instant::now());
    limits.turn_on();
    let finish_streams = async {
        sleep(STREAMS_FOR).await;
        release.cancel();
    };
    tokio::join!(stage.ask_all(1..=PEOPLE, usize::MAX), finish_streams);
    let ((requests, refusals), wall) = (limits.counts(), began.elapsed().as_secs_f64());
    println!("\nlimits, {}: {PEOPLE} answers of 8,700 characters at once", C::PLATFORM);
    println!("  all answered in {wall:.1} s, with {refusals} of {requests} requests refused");
    stage.end().await;
}
