//! One request to the REST API, and what came back.
//!
//! serenity builds the request but does not send it: its rate limiter would ignore `api_url`, and
//! without the limiter a 429 loses its delay.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest012::{Client, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use serenity::http::{LightMethod, Request, Route};
use serenity::model::id::UserId;
use tokio::time::timeout;
use turngate_gateway::util::body::read_into;
use turngate_gateway::util::text::{HumanDuration, with_causes};
use url::Url;

use super::{Bucket, RateLimits, Response};

/// For each step towards a session: finding the gateway, reaching it, and READY or RESUMED.
pub(crate) const HANDSHAKE_LIMIT: Duration = Duration::from_secs(15);
/// Shorter than a send's limit, so that a network that swallows packets counts as "not sent".
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// No more of a response is read than this. It holds a page of the longest messages.
const MAX_BODY: usize = 8 * 1024 * 1024;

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
    pub(crate) rate_limits: Arc<Mutex<RateLimits>>,
    pub(crate) api_url: Url,
}

/// Why a request has no response.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TransportError {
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
                .use_preconfigured_tls(turngate_tls::system_and_public())
                .connect_timeout(CONNECT_LIMIT)
                .redirect(redirect::Policy::none())
                .build()?,
            authorization: format!("Bot {token}").into(),
            rate_limits: Arc::default(),
            api_url: api_url.clone(),
        })
    }

    /// Makes one attempt, and notes any wait that its response asks for.
    pub(crate) async fn call_in(
        &self,
        bucket: Bucket,
        request: Request<'_>,
    ) -> Result<Response, TransportError> {
        let response = self.call(request).await?;
        if let Some(limit) = response.rate_limit() {
            self.rate_limits.lock().add(bucket, limit);
        }
        Ok(response)
    }

    /// One attempt at a question that is part of connecting.
    pub(crate) async fn ask(&self, route: Route<'_>) -> Result<Response, String> {
        self.ask_with(Request::new(route, LightMethod::Get)).await
    }

    pub(crate) async fn ask_with(&self, request: Request<'_>) -> Result<Response, String> {
        timeout(HANDSHAKE_LIMIT, self.call(request))
            .await
            .map_err(|_| {
                format!("Discord's API gave no answer in {}", HumanDuration(HANDSHAKE_LIMIT))
            })?
            .map_err(|error| error.to_string())
    }

    /// Makes one attempt, with no time limit.
    pub(crate) async fn call(&self, request: Request<'_>) -> Result<Response, TransportError> {
        let request = request
            .build(&self.client, self.authorization.expose_secret(), Some(self.api_url.as_str()))
            .map_err(|error| TransportError::NotSent(with_causes(&error)))?;
        let mut response = request.send().await.map_err(|error| {
            let was_not_sent = error.is_connect();
            // The address may hold an interaction's token.
            let cause = with_causes(&error.without_url());
            if was_not_sent { TransportError::NotSent(cause) } else { TransportError::Lost(cause) }
        })?;
        let status = response.status();
        let headers = std::mem::take(response.headers_mut());
        let mut body = Vec::new();
        // The status has already said what happened, so a body that breaks off is no failure.
        _ = read_into(&mut body, response.bytes_stream(), MAX_BODY).await;
        Ok(Response { status, headers, body })
    }
}

/// Gives the DM channel with this person, which they do not see until something is said in it.
pub(crate) fn open_dm(user: UserId) -> Request<'static> {
    let body = json!({"recipient_id": user}).to_string();
    Request::new(Route::UserMeDmChannels, LightMethod::Post).body(Some(body.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_is_never_made_has_sent_nothing() {
        let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let api_url = format!("https://{}", mute.local_addr().unwrap()).parse().unwrap();
        let rest = Rest::new(&"a.b.c".into(), &api_url).unwrap();
        let request = Request::new(Route::GatewayBot, LightMethod::Get);
        let result = tokio::time::timeout(CONNECT_LIMIT * 2, rest.call(request)).await;
        assert!(matches!(result, Ok(Err(TransportError::NotSent(_)))));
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
