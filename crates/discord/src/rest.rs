//! One request to the REST API, and what came back.
//!
//! serenity builds the request but does not send it: its rate limiter would ignore `api_url`, and
//! without the limiter a 429 loses its delay.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest012::header::{HeaderMap, HeaderValue};
use reqwest012::{Client, StatusCode, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serenity::http::{LightMethod, Request, Route};
use tokio::time::timeout;
use turngate_gateway::util::body::read_into;
use turngate_gateway::util::text::{HumanDuration, shorten, with_causes};
use url::Url;

use crate::holds::{Bucket, Holds};
use crate::watchdog::HANDSHAKE_LIMIT;

/// The code for a request that Cloudflare stopped, which says nothing about the channel.
pub(crate) const BLOCKED_BY_CLOUDFLARE: u32 = 40333;
/// Shorter than a send's limit, so that a network that swallows packets counts as "not sent".
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// No more of a response is read than this. It holds a page of the longest messages.
const MAX_BODY: usize = 8 * 1024 * 1024;
/// The wait after a 429 that names none.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);
/// A longer wait is taken in steps, so that one garbled header cannot silence the bot for good.
const MAX_WAIT: Duration = Duration::from_hours(1);

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(
        "discord.token holds a space or another character that no token has: copy it again from \
         the Bot page of the Discord developer portal"
    )]
    Token,
    #[error("cannot set up the HTTP client for Discord")]
    Client(#[from] reqwest012::Error),
}

#[derive(Clone)]
pub(crate) struct Rest {
    pub(crate) client: Client,
    /// `Bot <token>`, which the WebSocket accepts too.
    pub(crate) authorization: SecretString,
    pub(crate) holds: Arc<Mutex<Holds>>,
    pub(crate) api_url: Url,
}

/// Why a request has no response.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Silence {
    #[error("cannot reach Discord: {0}")]
    NotSent(String),
    #[error("Discord's response was lost: {0}")]
    Lost(String),
}

impl Rest {
    pub(crate) fn new(token: &SecretString, api_url: &Url) -> Result<Self, SetupError> {
        let token = token.expose_secret().trim();
        let token = token.strip_prefix("Bot ").unwrap_or(token);
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(SetupError::Token);
        }
        Ok(Self {
            client: Client::builder()
                .connect_timeout(CONNECT_LIMIT)
                .redirect(redirect::Policy::none())
                .build()?,
            authorization: format!("Bot {token}").into(),
            holds: Arc::default(),
            api_url: api_url.clone(),
        })
    }

    /// Makes one attempt, and notes any wait that its response asks for.
    pub(crate) async fn call_in(
        &self,
        bucket: Bucket,
        request: Request<'_>,
    ) -> Result<Response, Silence> {
        let response = self.call(request).await?;
        if let Some(hold) = response.hold() {
            self.holds.lock().add(bucket, hold);
        }
        Ok(response)
    }

    /// One attempt at a question that is part of connecting.
    pub(crate) async fn ask(&self, route: Route<'_>) -> Result<Response, String> {
        timeout(HANDSHAKE_LIMIT, self.call(Request::new(route, LightMethod::Get)))
            .await
            .map_err(|_| {
                format!("Discord's API gave no answer in {}", HumanDuration(HANDSHAKE_LIMIT))
            })?
            .map_err(|silence| silence.to_string())
    }

    /// Makes one attempt, with no time limit.
    pub(crate) async fn call(&self, request: Request<'_>) -> Result<Response, Silence> {
        let request = request
            .build(&self.client, self.authorization.expose_secret(), Some(self.api_url.as_str()))
            .map_err(|error| Silence::NotSent(with_causes(&error)))?;
        let mut response = request.send().await.map_err(|error| {
            let silence = if error.is_connect() { Silence::NotSent } else { Silence::Lost };
            // The address may hold an interaction's token.
            silence(with_causes(&error.without_url()))
        })?;
        let status = response.status();
        let headers = std::mem::take(response.headers_mut());
        let mut body = Vec::new();
        // The status has already said what happened, so a body that breaks off is no failure.
        _ = read_into(&mut body, response.bytes_stream(), MAX_BODY).await;
        Ok(Response { status, headers, body })
    }
}

pub(crate) struct Response {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

/// Discord's word that nothing more may be sent for a while.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Hold {
    pub(crate) time: Duration,
    pub(crate) everywhere: bool,
}

/// The body of an error. Proxies in front of Discord send none of this.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Complaint {
    code: Option<u32>,
    message: Option<String>,
    retry_after: Option<f64>,
    global: bool,
}

impl Response {
    /// The wait that a 429 asks for, or that follows the last request that a bucket allows.
    pub(crate) fn hold(&self) -> Option<Hold> {
        let reset = self.number("x-ratelimit-reset-after");
        if self.status != StatusCode::TOO_MANY_REQUESTS {
            let exhausted = self.number("x-ratelimit-remaining")? < 1.0;
            return exhausted.then_some(Hold { time: wait(reset?)?, everywhere: false });
        }
        let complaint = self.complaint();
        let seconds = [complaint.retry_after, self.number("retry-after"), reset];
        // A 429 that knows nothing of buckets is Cloudflare's, and covers the whole address.
        let from_cloudflare = complaint.retry_after.is_none() && reset.is_none();
        Some(Hold {
            time: seconds.into_iter().flatten().find_map(wait).unwrap_or(DEFAULT_WAIT),
            everywhere: complaint.global
                || self.headers.contains_key("x-ratelimit-global")
                || from_cloudflare,
        })
    }

    /// Discord's own error code.
    pub(crate) fn code(&self) -> Option<u32> {
        self.complaint().code.filter(|code| *code != 0)
    }

    /// The status and Discord's words, for the log.
    pub(crate) fn summary(&self) -> String {
        let status = self.status;
        match (self.code(), self.complaint().message) {
            (Some(code), Some(message)) => {
                format!("Discord answered {status} with error {code}, {:?}", shorten(&message, 200))
            }
            _ => format!("Discord answered {status}"),
        }
    }

    fn complaint(&self) -> Complaint {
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

    fn hold(status: u16, headers: &[(&'static str, &str)], body: &str) -> Option<(u128, bool)> {
        let hold = Response::of(status, headers, body).hold()?;
        Some((hold.time.as_millis(), hold.everywhere))
    }

    #[test]
    fn only_the_last_request_of_a_bucket_starts_a_hold() {
        let left = |count| [("x-ratelimit-remaining", count), ("x-ratelimit-reset-after", "1.5")];
        assert_eq!(hold(200, &left("1"), "{}"), None);
        assert_eq!(hold(200, &left("0"), "{}"), Some((1500, false)));
        assert_eq!(hold(200, &[], "{}"), None);
    }

    #[test]
    fn a_429_says_how_long_and_where() {
        let rounded = [("retry-after", "3")];
        assert_eq!(hold(429, &rounded, r#"{"retry_after":2.25}"#), Some((2250, false)));
        assert_eq!(hold(429, &[], r#"{"retry_after":0.5,"global":true}"#), Some((500, true)));
        assert_eq!(hold(429, &rounded, "<html>banned</html>"), Some((3000, true)));
    }

    #[test]
    fn a_wait_that_makes_no_sense_is_replaced() {
        for nonsense in ["-1", "NaN", "inf", "1e300", "soon"] {
            assert_eq!(hold(429, &[("retry-after", nonsense)], ""), Some((5000, true)));
        }
        assert_eq!(hold(429, &[], r#"{"retry_after":1e9}"#), Some((3_600_000, false)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_is_never_made_has_sent_nothing() {
        let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let api_url = format!("https://{}", mute.local_addr().unwrap()).parse().unwrap();
        let rest = Rest::new(&"a.b.c".into(), &api_url).unwrap();
        let request = Request::new(Route::GatewayBot, LightMethod::Get);
        let result = tokio::time::timeout(CONNECT_LIMIT * 2, rest.call(request)).await;
        assert!(matches!(result, Ok(Err(Silence::NotSent(_)))));
    }

    #[test]
    fn a_token_is_taken_as_people_paste_it() {
        let api_url = "http://127.0.0.1:1".parse().unwrap();
        for pasted in ["a.b.c", " a.b.c\n", "Bot a.b.c"] {
            let rest = Rest::new(&pasted.into(), &api_url).unwrap();
            assert_eq!(rest.authorization.expose_secret(), "Bot a.b.c");
        }
        for broken in ["a.b\nc", "a b", "“a.b.c”"] {
            assert!(matches!(Rest::new(&broken.into(), &api_url), Err(SetupError::Token)));
        }
    }
}
