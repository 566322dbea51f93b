//! How long a provider asks us to wait.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;
use turngate_gateway::types::FailureKind;

use super::header;

/// Longer than any turn, and short enough to add to any clock.
pub(super) const MAX_WAIT: Duration = Duration::from_hours(24);
/// For a rate limit that names no wait. The usual first waits would all fall within it.
pub(super) const RATE_LIMIT_WAIT: Duration = Duration::from_secs(4);
/// What stands before a wait in an error, in lower case. The first is Google's `RetryInfo`.
const BEFORE_WAIT: [&str; 5] =
    ["retrydelay", "try again in ", "retry in ", "retry after ", "try again after "];

pub(super) fn in_headers(headers: &HeaderMap) -> Option<Duration> {
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(header(headers, name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let date = || {
        let date = httpdate::parse_http_date(header(headers, "retry-after")?).ok()?;
        date.duration_since(SystemTime::now()).ok()
    };
    let wait =
        number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(date);
    // LiteLLM renames its provider's headers.
    wait.or_else(|| number("llm_provider-retry-after", 1.0)).map(|wait| wait.min(MAX_WAIT))
}

pub(super) fn in_error(error: &Value, kind: FailureKind, is_rate_limit: bool) -> Option<Duration> {
    if kind != FailureKind::Transient {
        return None;
    }
    let text = error.to_string().to_ascii_lowercase();
    let named = BEFORE_WAIT.iter().find_map(|before| duration(text.split_once(before)?.1));
    named.or(is_rate_limit.then_some(RATE_LIMIT_WAIT))
}

/// What `text` begins with, such as `6.054s`, `1m20s`, `250ms` or `17 seconds`.
fn duration(text: &str) -> Option<Duration> {
    let mut rest = text.trim_start_matches(['"', '\\', ':', ' ']);
    let mut seconds = None;
    while let Some(end @ 1..) = rest.find(|c: char| !c.is_ascii_digit() && c != '.')
        && let Ok(number) = rest[..end].parse::<f64>()
    {
        let unit = rest[end..].trim_start();
        rest = unit.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let size = match &unit[..unit.len() - rest.len()] {
            "ms" | "milliseconds" => 0.001,
            "s" | "sec" | "second" | "seconds" => 1.0,
            "m" | "min" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            _ => break,
        };
        *seconds.get_or_insert(0.0) += number * size;
    }
    Some(Duration::try_from_secs_f64(seconds?).unwrap_or(MAX_WAIT).min(MAX_WAIT))
}
