//! Any body of a model's response, cut into chunks anywhere.

use std::collections::HashSet;

use bytes::Bytes;
use fastrand::Rng;
use parking_lot::Mutex;
use turngate_gateway::ports::Streamed;
use turngate_gateway::types::{Failure, Reply};
use turngate_model::{Format, read_recorded};

pub(crate) const FORMATS: [Format; 3] = [Format::Chat, Format::Responses, Format::Anthropic];

#[derive(Debug, PartialEq)]
pub(crate) struct Outcome {
    pub reply: Result<Reply, Failure>,
    /// What a preview would have shown.
    pub shown: String,
}

/// The first byte picks the format, and the second the cuts.
pub(crate) fn check(input: &[u8]) {
    let [format, cuts, body @ ..] = input else { return };
    let format = FORMATS[usize::from(*format) % FORMATS.len()];
    let mut rest = Bytes::copy_from_slice(body);
    let whole = read(format, vec![rest.clone()]);

    let (mut rng, longest) = (Rng::with_seed((*cuts).into()), 1 + usize::from(cuts % 32));
    let mut chunks = Vec::new();
    while !rest.is_empty() {
        chunks.push(rest.split_to(rng.usize(..=longest).min(rest.len())));
    }
    assert_eq!(read(format, chunks), whole, "the cuts matter");

    let Ok(reply) = whole.reply else { return };
    assert!(whole.shown.ends_with(&reply.text), "{:?} was not streamed", reply.text);
    let mut ids = HashSet::new();
    for call in &reply.calls {
        assert!(!call.id.is_empty() && ids.insert(&call.id), "no result could name {call:?}");
        assert_ne!(call.arguments.trim(), "");
        let is_whole = serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
        assert!(is_whole || !reply.cut_short, "half a call would run: {call:?}");
    }
    let cost = reply.usage.and_then(|usage| usage.cost).unwrap_or(0.0);
    assert!(cost.is_finite() && cost >= 0.0, "a cost of {cost}");
}

pub(crate) fn read(format: Format, chunks: Vec<Bytes>) -> Outcome {
    // A call without an id is given a random one.
    fastrand::seed(0);
    let shown = Mutex::new(String::new());
    let show = |streamed: Streamed<'_>| {
        if let Streamed::Text(text) = streamed {
            shown.lock().push_str(text);
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let reply = runtime.expect("a runtime").block_on(read_recorded(format, chunks, &show));
    Outcome { reply, shown: shown.into_inner() }
}
