//! Who may use `/mcp`. Each client has an MCP server to itself, so no session id can cross over.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;

use super::Site;
use super::handler::{Client, Handler};
use super::sessions::Sessions;

const MOST_BODY_BYTES: usize = 4 << 20;
/// Web pages from anywhere else get 403.
const OWN_ORIGINS: [&str; 3] = ["http://localhost:*", "http://127.0.0.1:*", "http://[::1]:*"];

type Server = StreamableHttpService<Handler, Sessions>;

pub(super) struct Clients(Vec<(SecretString, Server)>);

pub(super) async fn answer(State(clients): State<Arc<Clients>>, request: Request) -> Response {
    let Some(token) = bearer_token(request.headers()) else {
        return unauthorized(r#"Bearer realm="turngate""#);
    };
    let Some(server) = clients.find(token) else {
        return unauthorized(r#"Bearer realm="turngate", error="invalid_token""#);
    };
    let ends_session = request.method() == Method::DELETE;
    let response = server.handle(request).await;
    // The Python SDK takes rmcp's 202 for a failure.
    if ends_session && response.status() == StatusCode::ACCEPTED {
        return StatusCode::NO_CONTENT.into_response();
    }
    response.into_response()
}

impl Clients {
    /// `stop` ends the streams that only wait for news, and `ended` everything else.
    pub(super) fn new(site: Site, stop: &CancellationToken, ended: &CancellationToken) -> Self {
        let Site { gateway, catalogue, secrets, tokens, .. } = site;
        // DNS rebinding brings no token, so a check of `Host` would only shut out LANs and proxies.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_allowed_origins(OWN_ORIGINS)
            .with_max_request_body_bytes(MOST_BODY_BYTES)
            .with_cancellation_token(ended.clone());
        let server = |name| {
            let client = Arc::new(Client {
                name,
                gateway: gateway.clone(),
                catalogue: catalogue.clone(),
                secrets: secrets.clone(),
                stop: stop.clone(),
            });
            let handler = move || Ok(Handler::new(Arc::clone(&client)));
            Server::new(handler, Arc::new(Sessions::new(stop.clone())), config.clone())
        };
        Self(tokens.into_iter().map(|(name, token)| (token, server(name))).collect())
    }

    /// The time that this takes does not depend on how much of a token is right.
    fn find(&self, offered: &str) -> Option<&Server> {
        self.0.iter().fold(None, |found, (token, server)| {
            let matches = token.expose_secret().as_bytes().ct_eq(offered.as_bytes());
            if matches.into() { Some(server) } else { found }
        })
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn unauthorized(challenge: &'static str) -> Response {
    let cure = "Send `Authorization: Bearer TOKEN`, with a token from http.mcp_clients.\n";
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, challenge)], cure).into_response()
}
