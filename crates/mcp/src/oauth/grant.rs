//! What a login yields, and its exchange for a fresh one.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use turngate_gateway::util::body::read_capped;
use turngate_gateway::util::text::with_causes;
use url::form_urlencoded::{Serializer, byte_serialize};

/// A token is renewed this long before it expires, or half-way through a shorter life.
const EARLY: Duration = Duration::from_mins(1);
/// A renewal that takes longer fails.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(20);
/// A longer reply from the token endpoint fails the renewal.
const MAX_REPLY_BYTES: usize = 256 << 10;

// Nothing here is `Debug`, since all of it is secret.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(super) struct Grant {
    /// The only address to which the access token may go.
    pub url: String,
    pub client: Client,
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub renew_at: Option<SystemTime>,
}

/// Who we are to the authorization server. It is fixed at the login, so that an MCP server cannot
/// later have the refresh token sent elsewhere.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(super) struct Client {
    pub id: String,
    pub secret: Option<String>,
    pub secret_in_body: bool,
    pub token_endpoint: String,
    pub resource: String,
}

/// The token endpoint's reply.
#[derive(Deserialize)]
pub(super) struct Issued {
    access_token: String,
    refresh_token: Option<String>,
    /// Servers also write it as text or a fraction, and refusing the reply would lose a rotated token.
    #[serde(default)]
    expires_in: serde_json::Value,
}

pub(super) enum NotRefreshed {
    /// Only a new login can help.
    Refused,
    /// It may work later. The reason quotes no reply.
    Failed(String),
}

impl Grant {
    pub(super) fn new(url: String, client: Client, issued: Issued) -> Self {
        let written = &issued.expires_in;
        let seconds = written.as_f64().or_else(|| written.as_str()?.parse().ok());
        let life =
            seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()).filter(|it| !it.is_zero());
        let usable = life.map(|life| life.saturating_sub(EARLY).max(life / 2));
        Self {
            url,
            client,
            access_token: issued.access_token,
            refresh_token: issued.refresh_token,
            renew_at: usable.and_then(|usable| SystemTime::now().checked_add(usable)),
        }
    }

    pub(super) fn is_due(&self) -> bool {
        self.refresh_token.is_some() && self.renew_at.is_some_and(|at| at <= SystemTime::now())
    }

    /// Without a new discovery, rmcp's refresh names another `resource` than the login did.
    pub(super) async fn refresh(&self, http: &reqwest::Client) -> Result<Self, NotRefreshed> {
        let token = self.refresh_token.as_deref().ok_or(NotRefreshed::Refused)?;
        let reply = self.client.request(http, token).send().await?;
        let status = reply.status();
        let body = read_capped(reply.bytes_stream(), None, MAX_REPLY_BYTES).await?;
        if body.len() > MAX_REPLY_BYTES {
            return Err(NotRefreshed::Failed("its reply is too long".into()));
        }
        match (status, serde_json::from_slice::<Issued>(&body)) {
            (status, Ok(mut issued)) if status.is_success() => {
                issued.refresh_token.get_or_insert_with(|| token.to_owned());
                Ok(Self::new(self.url.clone(), self.client.clone(), issued))
            }
            // Some servers send their refusal with 200.
            (StatusCode::OK | StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN, _)
                if is_refusal(&body) =>
            {
                Err(NotRefreshed::Refused)
            }
            (StatusCode::UNAUTHORIZED, _) => Err(NotRefreshed::Refused),
            (status, _) => Err(NotRefreshed::Failed(format!("HTTP {status} without a token"))),
        }
    }
}

fn is_refusal(body: &[u8]) -> bool {
    let reply: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let error = reply["error"].as_str();
    error.is_some_and(|error| !matches!(error, "server_error" | "temporarily_unavailable"))
}

impl Client {
    fn request(&self, http: &reqwest::Client, refresh_token: &str) -> reqwest::RequestBuilder {
        let mut request = http.post(&self.token_endpoint).timeout(REFRESH_TIMEOUT);
        let mut form = Serializer::new(String::new());
        form.append_pair("grant_type", "refresh_token")
            .append_pair("refresh_token", refresh_token)
            .append_pair("resource", &self.resource);
        match &self.secret {
            Some(secret) if !self.secret_in_body => {
                let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encode(&self.id), Some(encode(secret)));
            }
            secret => {
                form.append_pair("client_id", &self.id)
                    .extend_pairs(secret.iter().map(|secret| ("client_secret", secret)));
            }
        }
        request
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form.finish())
    }
}

impl From<reqwest::Error> for NotRefreshed {
    fn from(error: reqwest::Error) -> Self {
        Self::Failed(with_causes(&error.without_url()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_spelling_of_its_lifetime_costs_a_token() {
        for lifetime in [json!(3600), json!(3599.5), json!("3600"), json!(-1), json!("soon")] {
            let reply =
                json!({ "access_token": "a", "refresh_token": "r", "expires_in": lifetime });
            let issued: Issued = serde_json::from_value(reply).unwrap();
            assert_eq!(issued.refresh_token.as_deref(), Some("r"));
        }
    }
}
