//! An MCP server with one tool, `whoami`, and the authorization server that guards it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use crate::Server;

type Shared = Arc<Mutex<Books>>;
type Fields = HashMap<String, String>;

/// Consents at once. Each refresh token works once, and `whoami` repeats the access token.
pub struct FakeOAuth {
    books: Shared,
    server: Server,
}

/// What the servers know, for a test to read and to change.
#[derive(Default)]
pub struct Books {
    /// Refuses to register, and knows only [`FakeOAuth::CLIENT`].
    pub is_closed: bool,
    /// The token endpoint answers 503.
    pub is_down: bool,
    /// The life that new access tokens are said to have, in seconds.
    pub expires_in: Option<u64>,
    pub access_tokens: HashSet<String>,
    pub refresh_tokens: HashSet<String>,
    /// The `grant_type` of each token request that was granted.
    pub grants: Vec<String>,
    /// The latest request for consent.
    pub consent: Fields,
    pub calls_run: usize,
    pub calls_refused: usize,
    origin: String,
}

impl FakeOAuth {
    /// The id and secret of a client that was registered by hand.
    pub const CLIENT: (&str, &str) = ("by-hand", "client-secret-5d1e");
    /// How every token begins.
    pub const MARK: &str = "oauth-token-";

    pub fn start() -> Self {
        let books = Shared::default();
        let router = Router::new()
            .route("/.well-known/oauth-protected-resource", get(resource))
            .route("/.well-known/oauth-authorization-server", get(metadata))
            .route("/register", post(register))
            .route("/authorize", get(authorize))
            .route("/token", post(token))
            .route("/mcp", post(mcp));
        let server = Server::start(router.with_state(books.clone()));
        books.lock().origin = server.url();
        Self { books, server }
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.server.url())
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock()
    }
}

/// The resource is the bare origin, which a client must repeat without adding a slash.
async fn resource(State(books): State<Shared>) -> Json<Value> {
    let origin = &books.lock().origin;
    Json(json!({ "resource": origin, "authorization_servers": [origin] }))
}

async fn metadata(State(books): State<Shared>) -> Json<Value> {
    let Books { origin, is_closed, .. } = &*books.lock();
    Json(json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/authorize"),
        "token_endpoint": format!("{origin}/token"),
        "registration_endpoint": (!is_closed).then(|| format!("{origin}/register")),
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
    }))
}

async fn register(Json(mut client): Json<Value>) -> Json<Value> {
    client["client_id"] = "registered".into();
    Json(client)
}

async fn authorize(State(books): State<Shared>, Query(asked): Query<Fields>) -> Redirect {
    let answer = [("code", "the-code"), ("state", &asked["state"])];
    let back = Url::parse_with_params(&asked["redirect_uri"], answer).expect("a redirect URI");
    books.lock().consent = asked;
    Redirect::to(back.as_str())
}

async fn token(State(books): State<Shared>, headers: HeaderMap, body: String) -> Response {
    let mut books = books.lock();
    if books.is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let form: Fields = url::form_urlencoded::parse(body.as_bytes()).into_owned().collect();
    if !books.knows_client(&headers, &form) || !books.redeem(&form) {
        let refusal = Json(json!({ "error": "invalid_grant" }));
        return (StatusCode::BAD_REQUEST, refusal).into_response();
    }
    books.grants.push(form["grant_type"].clone());
    let [access, refresh] = ["access", "refresh"]
        .map(|kind| format!("{}{kind}-{}", FakeOAuth::MARK, books.grants.len()));
    books.access_tokens.insert(access.clone());
    books.refresh_tokens.insert(refresh.clone());
    let issued = json!({
        "token_type": "Bearer",
        "access_token": access,
        "refresh_token": refresh,
        "expires_in": books.expires_in,
    });
    Json(issued).into_response()
}

impl Books {
    fn knows_client(&self, headers: &HeaderMap, form: &Fields) -> bool {
        if !self.is_closed {
            return form["client_id"] == "registered";
        }
        let (id, secret) = FakeOAuth::CLIENT;
        credentials(headers, "Basic ") == BASE64_STANDARD.encode(format!("{id}:{secret}"))
    }

    fn redeem(&mut self, form: &Fields) -> bool {
        if form["resource"] != self.origin {
            return false;
        }
        if form["grant_type"] == "refresh_token" {
            return self.refresh_tokens.remove(&form["refresh_token"]);
        }
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
        form["code"] == "the-code"
            && form["redirect_uri"] == self.consent["redirect_uri"]
            && self.consent.remove("code_challenge") == Some(challenge)
    }
}

async fn mcp(State(books): State<Shared>, headers: HeaderMap, Json(sent): Json<Value>) -> Response {
    let mut books = books.lock();
    let token = credentials(&headers, "Bearer ");
    if !books.access_tokens.contains(token) {
        books.calls_refused += usize::from(sent["method"] == "tools/call");
        let challenge = format!(
            r#"Bearer resource_metadata="{}/.well-known/oauth-protected-resource", error="{token}""#,
            books.origin
        );
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, challenge)]).into_response();
    }
    let result = match sent["method"].as_str() {
        Some("initialize") => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "guarded", "version": "1" },
        }),
        Some("tools/list") => {
            json!({ "tools": [{ "name": "whoami", "inputSchema": { "type": "object" } }] })
        }
        Some("tools/call") => {
            books.calls_run += 1;
            json!({ "content": [{ "type": "text", "text": format!("you are {token}") }] })
        }
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    Json(json!({ "jsonrpc": "2.0", "id": sent["id"], "result": result })).into_response()
}

fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> &'a str {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    value.and_then(|value| value.strip_prefix(scheme)).unwrap_or_default()
}
