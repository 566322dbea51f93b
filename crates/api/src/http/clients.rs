//! Who may use `/mcp`. Each client has an MCP server to itself, so no session id can cross over.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use turngate_gateway::util::text::HumanDuration;

use super::backlog::Backlog;
use super::connection_limits::{ConnectionPermit, MAX_CLIENT_CONNECTIONS};
use super::mcp_server::{Client, McpServer};
use super::sessions::Sessions;
use super::{AppState, BODY_TIME, bearer};

const MAX_BODY_BYTES: usize = 4 << 20;
/// Web pages from anywhere else get 403.
const OWN_ORIGINS: [&str; 3] = ["http://localhost:*", "http://127.0.0.1:*", "http://[::1]:*"];

#[derive(Clone)]
struct Endpoint {
    service: StreamableHttpService<McpServer, Sessions>,
    permits: Arc<Semaphore>,
}

pub(super) struct Clients {
    state: AppState,
    pub(super) backlog: Arc<Backlog>,
    stop: CancellationToken,
    config: StreamableHttpServerConfig,
    /// Each client's endpoint, by name. It is made at the client's first request.
    endpoints: Mutex<HashMap<String, Endpoint>>,
}

pub(super) async fn answer(State(clients): State<Arc<Clients>>, mut request: Request) -> Response {
    let Some(token) = bearer::offered(request.headers()) else {
        return unauthorized(r#"Bearer realm="turngate""#);
    };
    let Some(endpoint) = clients.find(token) else {
        return unauthorized(r#"Bearer realm="turngate", error="invalid_token""#);
    };
    // The permit is taken out of the request, since rmcp would hold it for as long as a call runs.
    let permit = request.extensions_mut().remove::<ConnectionPermit>();
    let has_room = match permit {
        Some(permit) => permit.move_to(&endpoint.permits),
        None => false,
    };
    if !has_room {
        let fix =
            format!("This client has {MAX_CLIENT_CONNECTIONS} connections open; close some.\n");
        return (StatusCode::TOO_MANY_REQUESTS, [(header::CONNECTION, "close")], fix)
            .into_response();
    }
    let ends_session = request.method() == Method::DELETE;
    let response = match with_whole_body(request).await {
        Ok(request) => endpoint.service.handle(request).await,
        Err(refusal) => return *refusal,
    };
    // The Python SDK takes rmcp's 202 for a failure.
    if ends_session && response.status() == StatusCode::ACCEPTED {
        return StatusCode::NO_CONTENT.into_response();
    }
    if response.status() != StatusCode::OK {
        return response.into_response();
    }
    response.into_response().map(|body| Arc::clone(&clients.backlog).fill_in(body))
}

/// Reads the body within a time limit, since rmcp has none.
async fn with_whole_body(request: Request) -> Result<Request, Box<Response>> {
    let (head, body) = request.into_parts();
    let mut bare = Request::new(body);
    DefaultBodyLimit::max(MAX_BODY_BYTES).apply(&mut bare);
    let (status, reason) = match timeout(BODY_TIME, Bytes::from_request(bare, &())).await {
        Ok(Ok(body)) => return Ok(Request::from_parts(head, body.into())),
        Ok(Err(rejection)) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            (rejection.status(), format!("The body is over {} MiB.", MAX_BODY_BYTES >> 20))
        }
        Ok(Err(rejection)) => (rejection.status(), rejection.body_text()),
        Err(_) => (
            StatusCode::REQUEST_TIMEOUT,
            format!("The body did not arrive in {}.", HumanDuration(BODY_TIME)),
        ),
    };
    Err(Box::new((status, reason + "\n").into_response()))
}

impl Clients {
    /// `stop` ends the streams that only wait for notifications, and `ended` everything else.
    pub(super) fn new(
        state: AppState,
        stop: &CancellationToken,
        ended: &CancellationToken,
    ) -> Self {
        // DNS rebinding brings no token, so a check of `Host` would only shut out LANs and proxies.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_allowed_origins(OWN_ORIGINS)
            .with_max_request_body_bytes(MAX_BODY_BYTES)
            .with_cancellation_token(ended.clone());
        let backlog = Arc::new(Backlog::new(state.memory.clone()));
        Self { state, backlog, stop: stop.clone(), config, endpoints: Mutex::default() }
    }

    /// Finds the client with this token, in a time that does not depend on how much of it is right.
    fn find(&self, offered: &str) -> Option<Endpoint> {
        let credentials = self.state.credentials.borrow();
        let name = credentials.clients.iter().fold(None, |found, (name, token)| {
            if bearer::matches(token, offered) { Some(name) } else { found }
        })?;
        let mut endpoints = self.endpoints.lock();
        Some(endpoints.entry(name.clone()).or_insert_with(|| self.endpoint(name)).clone())
    }

    fn endpoint(&self, name: &str) -> Endpoint {
        let client = Arc::new(Client {
            name: name.into(),
            state: self.state.clone(),
            backlog: Arc::clone(&self.backlog),
            stop: self.stop.clone(),
        });
        let new_server = move || Ok(McpServer::new(Arc::clone(&client)));
        let sessions = Arc::new(Sessions::new(self.stop.clone()));
        Endpoint {
            service: StreamableHttpService::new(new_server, sessions, self.config.clone()),
            permits: Arc::new(Semaphore::new(MAX_CLIENT_CONNECTIONS)),
        }
    }
}

fn unauthorized(challenge: &'static str) -> Response {
    let fix = "Send `Authorization: Bearer TOKEN`, with a token from http.mcp_clients.\n";
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, challenge)], fix).into_response()
}
