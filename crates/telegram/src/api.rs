//! One request to the Bot API, and what its failure means.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use teloxide::payloads::GetFile;
use teloxide::requests::{JsonRequest, MultipartPayload, MultipartRequest, Payload};
use teloxide::types::{FileId, InputFile};
use teloxide::{ApiError, Bot, RequestError};
use tokio::time::timeout;
use turngate_gateway::util::body::read_capped;
use turngate_gateway::util::json_depth;
use turngate_gateway::util::secrets::Secrets;
use turngate_gateway::util::text::{HumanDuration, shorten, with_causes};
use url::Url;

/// The client's only limit. It expires before a request has left, so an unreachable Telegram counts
/// as "not sent" rather than "maybe sent".
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// An unreadable response may be a whole web page.
const MAX_REASON_CHARS: usize = 300;
/// The refusals that can be avoided by sending the same text without its markup.
const MARKUP_FAULTS: [&str; 3] = ["can't parse entities", "text is too long", "ENTITIES_TOO_LONG"];
/// The bad requests that are about the chat, so that no other text would get through either.
const CHAT_FAULTS: [&str; 10] = [
    "chat not found",
    "user not found",
    "rights",
    "deactivated",
    "message to ",
    "can't be",
    "CHANNEL_",
    "CHAT_",
    "PEER_",
    "TOPIC_",
];
/// Said by Telegram, or on the page of a front end.
const TOO_LARGE: &str = "Request Entity Too Large";

const LOCAL_SERVER: &str = "; a local Bot API server serves no files, so put a web server in front of \
                            it that serves them below /file/bot<token>/";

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
            .use_preconfigured_tls(turngate_tls::system_and_public())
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
        request.await.or_else(|error| read_pruned(&error).ok_or_else(|| self.failure(error)))
    }

    /// As [`Api::call`], for a request that carries a file.
    pub(crate) async fn upload<P>(&self, payload: P) -> Result<Value, Failure>
    where
        P: MultipartPayload + Serialize + 'static,
    {
        let request = MultipartRequest::new(self.bot.clone(), ReadAs(payload, PhantomData));
        request.await.map_err(|error| self.failure(error))
    }

    /// Stops once it has more than `max_bytes`.
    pub(crate) async fn download(&self, id: &str, max_bytes: usize) -> Result<Vec<u8>, String> {
        let file: Value =
            self.call(GetFile::new(FileId(id.into()))).await.map_err(|it| it.reason)?;
        let path = file["file_path"].as_str().ok_or("Telegram gave no path for the file")?;
        // teloxide's own download would take a redirect's page for the file.
        let mut url = self.bot.api_url();
        url.path_segments_mut()
            .map_err(|()| SetupError::NotHttp.to_string())?
            .extend(["file", &format!("bot{}", self.bot.token())])
            .extend(path.split('/'));
        let broken = |error: reqwest012::Error| self.reason(&with_causes(&error.without_url()));
        let response = self.bot.client().get(url).send().await.map_err(broken)?;
        if !response.status().is_success() {
            let advice = if path.starts_with('/') { LOCAL_SERVER } else { "" };
            return Err(format!(
                "Telegram answered {} instead of the file{advice}",
                response.status()
            ));
        }
        let announced = response.content_length();
        read_capped(response.bytes_stream(), announced, max_bytes).await.map_err(broken)
    }

    fn failure(&self, error: RequestError) -> Failure {
        let (kind, reason) = classify(error);
        Failure { kind, reason: self.reason(&reason) }
    }

    fn reason(&self, text: &str) -> String {
        shorten(&self.token.redact(text), MAX_REASON_CHARS).into()
    }
}

/// Reads a result without the parts that lie too deep. One such update would otherwise spoil its
/// batch at every poll, and nothing behind it would ever be received.
fn read_pruned<T: DeserializeOwned>(error: &RequestError) -> Option<T> {
    #[derive(Deserialize)]
    struct Success<T> {
        result: T,
    }
    let RequestError::InvalidJson { raw, .. } = error else { return None };
    let Cow::Owned(pruned) = json_depth::prune(raw, json_depth::PORTABLE) else { return None };
    serde_json::from_str(&pruned).ok().map(|Success { result }| result)
}

/// Giving up drops the request, which closes its connection.
pub(crate) async fn within<T>(
    limit: Duration,
    request: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    timeout(limit, request).await.unwrap_or_else(|_| {
        let reason = format!("Telegram did not answer within {}", HumanDuration(limit));
        Err(Failure { kind: FailureKind::Unanswered, reason })
    })
}

/// A request with another type for its result, since teloxide's own types fail on newer fields.
#[derive(Serialize)]
#[serde(transparent)]
struct ReadAs<P, T>(P, #[serde(skip)] PhantomData<fn() -> T>);

impl<P: Payload, T> Payload for ReadAs<P, T> {
    type Output = T;
    const NAME: &'static str = P::NAME;
}

impl<P: MultipartPayload, T> MultipartPayload for ReadAs<P, T> {
    fn copy_files(&self, into: &mut dyn FnMut(InputFile)) {
        self.0.copy_files(into);
    }

    fn move_files(&mut self, into: &mut dyn FnMut(InputFile)) {
        self.0.move_files(into);
    }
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
    /// Telegram answered with a fault that may have come after it acted.
    ServerError,
    /// The request may have arrived, but no readable response did.
    Unanswered,
    Flood(Duration),
    /// The group has become a supergroup with this id.
    Migrated(i64),
    BadToken,
    /// Something else takes this bot's updates.
    Conflict,
    BadMarkup,
    /// The message already reads as the edit would have it.
    Unchanged,
    /// Telegram says this of some topics that exist, too.
    NoSuchTopic,
    /// The same text or file would be refused again.
    BadContent,
    /// The same request would be refused again, whatever it held.
    Refused,
}

/// teloxide gives no status code and has no variant for most errors, so this reads Telegram's text.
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
        RequestError::InvalidJson { raw, .. } if is_server_error(&raw) => {
            (FailureKind::ServerError, format!("Telegram failed: {raw:?}"))
        }
        RequestError::InvalidJson { raw, .. } if raw.contains(TOO_LARGE) => {
            (FailureKind::Refused, TOO_LARGE.into())
        }
        RequestError::InvalidJson { raw, .. } => {
            (FailureKind::Unanswered, format!("the response is not the Bot API's: {raw:?}"))
        }
        RequestError::Io(error) => (FailureKind::Unavailable, error.to_string()),
    }
}

/// 500 or 504, as Telegram and its front ends word them.
fn is_server_error(text: &str) -> bool {
    ["Internal Server Error", "Gateway Timeout", "Gateway Time-out"]
        .iter()
        .any(|it| text.contains(it))
}

/// teloxide drops the status code, but Telegram begins each description with the status's name.
fn kind_of(description: &str) -> FailureKind {
    let (status, detail) = description.split_once(": ").unwrap_or((description, ""));
    match status {
        _ if MARKUP_FAULTS.iter().any(|fault| detail.starts_with(fault)) => FailureKind::BadMarkup,
        _ if detail.starts_with("message is not modified") => FailureKind::Unchanged,
        // "Unauthorized: bot was kicked …" is about one chat.
        "Unauthorized" if !detail.starts_with("bot ") => FailureKind::BadToken,
        _ if detail.starts_with("message thread not found") => FailureKind::NoSuchTopic,
        "Bad Request" if !CHAT_FAULTS.iter().any(|it| detail.contains(it)) => {
            FailureKind::BadContent
        }
        "Bad Request" | "Unauthorized" | "Forbidden" | TOO_LARGE => FailureKind::Refused,
        _ if is_server_error(status) => FailureKind::ServerError,
        "Conflict" => FailureKind::Conflict,
        _ => FailureKind::Unavailable,
    }
}
