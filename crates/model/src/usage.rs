//! What a request used, under each of the names that providers give it.

use serde_json::Value;
use turngate_gateway::types::Usage;

const CACHED: [&str; 6] = [
    "prompt_tokens_details/cached_tokens",
    "input_tokens_details/cached_tokens",
    // DeepSeek, Mistral, Moonshot, and proxies in front of Claude.
    "prompt_cache_hit_tokens",
    "num_cached_tokens",
    "cached_tokens",
    "cache_read_input_tokens",
];
const CACHE_WRITTEN: [&str; 4] = [
    "prompt_tokens_details/cache_write_tokens",
    "input_tokens_details/cache_write_tokens",
    "prompt_tokens_details/cache_creation_tokens",
    "cache_creation_input_tokens",
];

/// The `usage` of Chat Completions or Responses. All zeros if the server did not count.
pub(crate) fn read(usage: &Value) -> Usage {
    // `Value::pointer` would allocate for each step.
    let at = |path: &&str| path.split('/').fold(usage, |value, key| &value[key]).as_u64();
    let count = |paths: &[&str]| paths.iter().filter_map(at).max().unwrap_or(0);
    let cached = count(&CACHED);
    let cache_written = count(&CACHE_WRITTEN);
    let mut input = count(&["prompt_tokens", "input_tokens"]);
    let cache = cached.saturating_add(cache_written);
    let (completion, total) =
        (count(&["completion_tokens", "output_tokens"]), count(&["total_tokens"]));
    let claudes =
        count(&["cache_read_input_tokens"]).saturating_add(count(&["cache_creation_input_tokens"]));
    // Some proxies pass on Claude's count, which leaves the cache's part out.
    if claudes.max(cached).max(cache_written) > input
        || total == input.saturating_add(cache).saturating_add(completion)
    {
        input = input.saturating_add(cache);
    }
    // Gemini reads from a cache in the request that writes it.
    let cache_written = cache_written.min(input.saturating_sub(cached));
    // Gemini's thinking shows only in the total.
    let beyond_input = if input > 0 { total.saturating_sub(input) } else { 0 };
    let output = completion.max(beyond_input);
    Usage { input, output, cached, cache_written, cost: cost(usage) }
}

/// With the operator's own key, `OpenRouter`'s `cost` is only its fee.
pub(crate) fn cost(usage: &Value) -> Option<f64> {
    let amount = |value: &Value| value.as_f64().filter(|cost| *cost >= 0.0);
    let own = amount(&usage["cost"])?;
    if usage["is_byok"] == true {
        Some(own + amount(&usage["cost_details"]["upstream_inference_cost"])?)
    } else {
        Some(own)
    }
}
