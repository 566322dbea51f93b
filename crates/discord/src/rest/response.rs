//! A response of the REST API: Discord's error, and the wait that it asks for.

use std::time::Duration;

use reqwest012::StatusCode;
use reqwest012::header::{HeaderMap, HeaderValue};
use serde::Deserialize;
use turngate_gateway::util::text::shorten;

use super::RateLimit;

/// The wait after a 429 that names none.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);
/// A longer wait is taken in steps, so that one garbled header cannot silence the bot permanently.
const MAX_WAIT: Duration = Duration::from_hours(1);

pub(crate) struct Response {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

/// The body of an error. Proxies in front of Discord send none of this.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiError {
    code: Option<u32>,
    message: Option<String>,
    retry_after: Option<f64>,
    global: bool,
}

impl Response {
    /// The wait that a 429 asks for, or that follows the last request that a bucket allows.
    pub(crate) fn rate_limit(&self) -> Option<RateLimit> {
        let reset = self.number("x-ratelimit-reset-after");
        if self.status != StatusCode::TOO_MANY_REQUESTS {
            let exhausted = self.number("x-ratelimit-remaining")? < 1.0;
            if !exhausted {
                return None;
            }
            return Some(RateLimit { time: wait(reset?)?, everywhere: false });
        }
        let api_error = self.api_error();
        let seconds = [api_error.retry_after, self.number("retry-after"), reset];
        // A 429 that knows nothing of buckets is Cloudflare's, and covers the whole address.
        let from_cloudflare = api_error.retry_after.is_none() && reset.is_none();
        Some(RateLimit {
            time: seconds.into_iter().flatten().find_map(wait).unwrap_or(DEFAULT_WAIT),
            everywhere: api_error.global
                || self.headers.contains_key("x-ratelimit-global")
                || from_cloudflare,
        })
    }

    /// Discord's own error code.
    pub(crate) fn code(&self) -> Option<u32> {
        self.api_error().code.filter(|code| *code != 0)
    }

    /// The status and Discord's words, for the log.
    pub(crate) fn summary(&self) -> String {
        let status = self.status;
        match (self.code(), self.api_error().message) {
            (Some(code), Some(message)) => {
                format!("Discord answered {status} with error {code}, {:?}", shorten(&message, 200))
            }
            _ => format!("Discord answered {status}"),
        }
    }

    fn api_error(&self) -> ApiError {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    fn number(&self, header: &str) -> Option<f64> {
        self.headers.get(header).map(HeaderValue::to_str)?.ok()?.parse().ok()
    }
}

fn wait(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().map(|time| time.min(MAX_WAIT))
}

#[cfg(test)]
impl Response {
    pub(crate) fn of(status: u16, headers: &[(&'static str, &str)], body: &str) -> Self {
        let header = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        Self {
            status: StatusCode::from_u16(status).unwrap(),
            headers: headers.iter().map(header).collect(),
            body: body.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(status: u16, headers: &[(&'static str, &str)], body: &str) -> Option<(u128, bool)> {
        let limit = Response::of(status, headers, body).rate_limit()?;
        Some((limit.time.as_millis(), limit.everywhere))
    }

    #[test]
    fn only_the_last_request_of_a_bucket_starts_a_wait() {
        let left = |count| [("x-ratelimit-remaining", count), ("x-ratelimit-reset-after", "1.5")];
        assert_eq!(limit(200, &left("1"), "{}"), None);
        assert_eq!(limit(200, &left("0"), "{}"), Some((1500, false)));
        assert_eq!(limit(200, &[], "{}"), None);
    }

    #[test]
    fn a_429_says_how_long_and_where() {
        let rounded = [("retry-after", "3")];
        assert_eq!(limit(429, &rounded, r#"{"retry_after":2.25}"#), Some((2250, false)));
        assert_eq!(limit(429, &[], r#"{"retry_after":0.5,"global":true}"#), Some((500, true)));
        assert_eq!(limit(429, &rounded, "<html>banned</html>"), Some((3000, true)));
    }

    #[test]
    fn a_wait_that_makes_no_sense_is_replaced() {
        for nonsense in ["-1", "NaN", "inf", "1e300", "soon"] {
            assert_eq!(limit(429, &[("retry-after", nonsense)], ""), Some((5000, true)));
        }
        assert_eq!(limit(429, &[], r#"{"retry_after":1e9}"#), Some((3_600_000, false)));
    }
}
