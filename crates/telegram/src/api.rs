//! One request to the Bot API, and what its failure means.

use std::marker::PhantomData;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use teloxide::requests::{JsonRequest, Payload};
use teloxide::{ApiError, Bot, RequestError};
use turngate_gateway::secrets::Secrets;
use turngate_gateway::text::{shorten, with_causes};
use url::Url;

/// The client's only limit. It passes before a request has left, so an unreachable Telegram counts
/// as "not sent" rather than "maybe sent".
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// An unreadable response may be a whole web page.
const MAX_REASON_CHARS: usize = 300;
/// The refusals that the same text without its markup escapes.
const MARKUP_FAULTS: [&str; 3] = ["can't parse entities", "text is too long", "ENTITIES_TOO_LONG"];

/// What a front end says when it could not pass the request on. Were these "maybe sent", two of
/// them would use up an ending's one repeat, and a short outage would lose it.
const OUTAGE_PAGES: [&str; 3] =
    ["Bad Gateway", "Service Unavailable", "Service Temporarily Unavailable"];

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("telegram.api_url must begin with https:// or http://")]
    NotHttp,
    #[error("cannot set up the HTTP client for Telegram")]
    Client(#[from] reqwest012::Error),
}

/// Not `Debug`, because teloxide's `Bot` would print the token.
pub(crate) struct Api {
    bot: Bot,
    token: Secrets,
}

impl Api {
    pub(crate) fn new(token: &SecretString, api_url: &Url) -> Result<Self, SetupError> {
        if !matches!(api_url.scheme(), "http" | "https") {
            return Err(SetupError::NotHttp);
        }
        let mut url = api_url.clone();
        // teloxide would double a trailing slash.
        url.set_path(api_url.path().trim_end_matches('/'));
        let client = reqwest012::Client::builder()
            .connect_timeout(CONNECT_LIMIT)
            // Under HTTP/2 a dead connection would outlive the request that gave up on it.
            .http1_only()
            .redirect(reqwest012::redirect::Policy::none())
            .build()?;
        let token = token.expose_secret();
        // A server that quotes our URL may escape the colon, so look for what follows it.
        let secret = token.split_once(':').map_or(token, |(_, secret)| secret);
        Ok(Self {
            bot: Bot::with_client(token, client).set_api_url(url),
            token: Secrets::new([secret.to_owned()]),
        })
    }

    /// Makes one request and reads its result as `T`. teloxide holds back any 5xx for ten seconds.
    pub(crate) async fn call<T, P>(&self, payload: P) -> Result<T, Failure>
    where
        T: DeserializeOwned + 'static,
        P: Payload + Serialize + 'static,
    {
        let request = JsonRequest::new(self.bot.clone(), ReadAs(payload, PhantomData::<fn() -> T>));
        request.await.map_err(|error| {
            let (kind, reason) = classify(error);
            Failure { kind, reason: shorten(&self.token.redact(&reason), MAX_REASON_CHARS).into() }
        })
    }
}

/// A request with another type for its result, since teloxide's own types fail on newer fields.
#[derive(Serialize)]
#[serde(transparent)]
struct ReadAs<P, T>(P, #[serde(skip)] PhantomData<fn() -> T>);

impl<P: Payload, T> Payload for ReadAs<P, T> {
    type Output = T;
    const NAME: &'static str = P::NAME;
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub kind: FailureKind,
    /// For the log: short, and without the token.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureKind {
    /// No connection, or Telegram said that it could not serve the request now.
    Unavailable,
    /// The request may have arrived, but no readable response did.
    Unanswered,
    Flood(Duration),
    /// The group has become a supergroup with this id.
    Migrated(i64),
    BadToken,
    /// Something else takes this bot's updates.
    Conflict,
    BadMarkup,
    /// The same request would be refused again.
    Refused,
}

fn classify(error: RequestError) -> (FailureKind, String) {
    match error {
        RequestError::RetryAfter(wait) => {
            (FailureKind::Flood(wait.duration()), format!("Telegram asks us to wait {wait}"))
        }
        RequestError::MigrateToChatId(chat) => (FailureKind::Migrated(chat.0), error.to_string()),
        RequestError::Api(ApiError::InvalidToken) => {
            (FailureKind::BadToken, "invalid bot token".into())
        }
        RequestError::Api(ApiError::Unknown(description)) => (kind_of(&description), description),
        RequestError::Api(known) => (kind_of(&known.to_string()), known.to_string()),
        RequestError::Network(error) if error.is_connect() => {
            (FailureKind::Unavailable, with_causes(&*error))
        }
        RequestError::Network(error) => (FailureKind::Unanswered, with_causes(&*error)),
        RequestError::InvalidJson { raw, .. }
            if OUTAGE_PAGES.iter().any(|title| raw.contains(title)) =>
        {
            (FailureKind::Unavailable, format!("Telegram is unavailable: {raw:?}"))
        }
        RequestError::InvalidJson { raw, .. } => {
            (FailureKind::Unanswered, format!("the response is not the Bot API's: {raw:?}"))
        }
        RequestError::Io(error) => (FailureKind::Unavailable, error.to_string()),
    }
}

/// teloxide drops the status code, but Telegram begins each description with the status's name.
fn kind_of(description: &str) -> FailureKind {
    let (status, detail) = description.split_once(": ").unwrap_or((description, ""));
    match status {
        _ if MARKUP_FAULTS.iter().any(|fault| detail.starts_with(fault)) => FailureKind::BadMarkup,
        // "Unauthorized: bot was kicked …" is about one chat.
        "Unauthorized" if !detail.starts_with("bot ") => FailureKind::BadToken,
        "Bad Request" | "Unauthorized" | "Forbidden" => FailureKind::Refused,
        "Conflict" => FailureKind::Conflict,
        _ => FailureKind::Unavailable,
    }
}
