//! A request's tokens, as a provider counts them and as we estimate them.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// All of the request, with the two parts below.
    pub input: u64,
    /// With any reasoning.
    pub output: u64,
    /// The input that the provider read from its cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cached: u64,
    /// The input that it wrote to its cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_written: u64,
    /// What the provider says that the request cost. In the journal, what was charged for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cached = self.cached.saturating_add(more.cached);
        self.cache_written = self.cache_written.saturating_add(more.cache_written);
        self.cost = [self.cost, more.cost].into_iter().flatten().reduce(|a, b| a + b);
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// This is low for English and about right for code and CJK, so estimates err on the safe side.
pub(crate) const BYTES_PER_TOKEN: usize = 3;

/// An estimate, for text that no provider has counted.
pub fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}
