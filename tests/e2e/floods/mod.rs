//! Too much, too deep and too slow. The gateway runs under a cap on memory, past which it dies, and
//! the harness's patience is the cap on time.

mod clients;
mod files;
mod messages;
mod photos;
mod streams;
mod tools;

use rustix::process::Resource;
use serde_json::{Value, json};
use turngate_tests::{FakeChat, FakeModel, Scene, Turngate, assert_holds};

/// Heap and stacks together.
const MEMORY: u64 = 160 << 20;
/// More than any parser's stack would take.
const ABYSS: usize = 100_000;

fn cap(gateway: &Turngate) {
    gateway.limit(Resource::Data, MEMORY, MEMORY);
}

async fn capped<C: FakeChat>(model: FakeModel, settings: Value) -> Scene<C> {
    let scene = Scene::start(model, settings).await;
    cap(&scene.gateway);
    scene
}

/// This many arrays, one inside the other.
fn nested(levels: usize) -> Value {
    (1..levels).fold(json!([]), |inner, _| Value::Array(vec![inner]))
}
