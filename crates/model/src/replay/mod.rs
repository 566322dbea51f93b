//! Reasoning and signatures that a provider no longer takes back, as after a change of key.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use turngate_gateway::ports::{Model, ModelRequest, OnStream};
use turngate_gateway::types::{Failure, FailureKind, Item, Reply};

/// Past this many, the refused data is forgotten, and each history costs one more refusal.
const MAX_REFUSED: usize = 16_384;
/// In lower case, without backticks.
const REFUSALS: [&str; 6] = [
    "invalid_encrypted_content",
    "invalid signature in thinking",
    "invalid thinking signature",
    "invalid data in redacted_thinking",
    "corrupted thought signature",
    "bound to a different conversation",
];

/// Leaves out the provider data of a refused request from then on. Newer data still goes back.
pub(crate) struct Replay<M> {
    model: M,
    refused: Mutex<HashSet<u64>>,
}

#[async_trait]
impl<M: Model> Model for Replay<M> {
    async fn attempt(
        &self,
        request: ModelRequest<'_>,
        on_stream: OnStream<'_>,
    ) -> Result<Reply, Failure> {
        let history = self.without_refused(request.history);
        let outcome =
            self.model.attempt(ModelRequest { history: &history, ..request }, on_stream).await;
        outcome.map_err(|failure| self.learn(&history, failure))
    }

    fn refused_tools(&self) -> Option<String> {
        self.model.refused_tools()
    }
}

impl<M> Replay<M> {
    pub(crate) fn new(model: M) -> Self {
        Self { model, refused: Mutex::default() }
    }

    fn without_refused<'a>(&self, history: &'a [Item]) -> Cow<'a, [Item]> {
        let refused = self.refused.lock();
        let mut kept = Cow::Borrowed(history);
        if refused.is_empty() {
            return kept;
        }
        for (at, item) in history.iter().enumerate() {
            if fingerprint(item).is_some_and(|it| refused.contains(&it))
                && let Item::Assistant(reply) = &mut kept.to_mut()[at]
            {
                Arc::make_mut(reply).provider = None;
            }
        }
        kept
    }

    /// The next attempt is worth making only if this one had something to leave out.
    fn learn(&self, sent: &[Item], mut failure: Failure) -> Failure {
        let detail = failure.to_string().to_ascii_lowercase().replace('`', "");
        if !REFUSALS.iter().any(|phrase| detail.contains(phrase)) {
            return failure;
        }
        let mut refused = self.refused.lock();
        if refused.len() >= MAX_REFUSED {
            refused.clear();
        }
        for data in sent.iter().filter_map(fingerprint) {
            refused.insert(data);
            failure.kind = FailureKind::Transient;
        }
        failure
    }
}

fn fingerprint(item: &Item) -> Option<u64> {
    let Item::Assistant(reply) = item else { return None };
    Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(&reply.provider.as_ref()?.json))
}

#[cfg(test)]
mod tests;
