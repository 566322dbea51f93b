//! The authorization code flow, from discovery to the stored grant.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::redirect::Policy;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, OAuthClientConfig,
};
use serde_json::json;
use url::Url;

use super::grant::{Client, Grant};
use super::token_store::TokenStore;

const CHALLENGE_WAIT: Duration = Duration::from_secs(10);

/// What the operator says under a server's `oauth`. Not `Debug`, since it holds a secret.
#[derive(Default)]
pub struct OAuthSettings {
    /// Without one, a client is registered.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// Without any, those that the server asks for.
    pub scopes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error("cannot find its authorization server; check its url")]
    Discovery(#[source] AuthError),
    #[error(
        "cannot register with its authorization server; register a client by hand and set \
         oauth.client_id, or give the server a token in its headers, as Authorization"
    )]
    Registration(#[source] AuthError),
    /// The only error after which the login can go on.
    #[error("that address is not the answer to this login: its `state` is missing or different")]
    WrongState,
    #[error("the authorization server refused the login ({0})")]
    Denied(String),
    #[error(transparent)]
    Flow(#[from] AuthError),
    #[error("the authorization server's reply is faulty")]
    Faulty,
    #[error("cannot write {0}; run this as the owner of data_dir, or with sudo")]
    Storage(PathBuf, #[source] io::Error),
}

/// A login that waits for the operator's consent.
pub struct Login {
    manager: AuthorizationManager,
    authorization_url: Url,
    client: Client,
    token_store: TokenStore,
}

impl Login {
    pub async fn begin(
        server: &str,
        url: &Url,
        settings: OAuthSettings,
        data_dir: &Path,
        redirect: &Url,
    ) -> Result<Self, LoginError> {
        let token_store = TokenStore::new(data_dir, server, url);
        // A folder that cannot be written should be found before the trip to the browser.
        drop(
            token_store
                .lock()
                .await
                .map_err(|error| LoginError::Storage(token_store.path.clone(), error))?,
        );
        let mut manager = AuthorizationManager::new(url.clone()).await?;
        let challenge = challenge(url).await;
        let resolving = manager.resolve_metadata_from_challenge(challenge.as_deref());
        let metadata = resolving.await.map_err(LoginError::Discovery)?.metadata;
        manager.set_metadata(metadata.clone());
        let mut scopes = settings.scopes;
        if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
        }
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        let config = if let Some(id) = settings.client_id {
            let mut config = OAuthClientConfig::new(id, redirect.as_str());
            config.client_secret = settings.client_secret;
            manager.configure_client(config.clone())?;
            config
        } else {
            let registering = manager.register_client("turngate", redirect.as_str(), &scopes);
            registering.await.map_err(LoginError::Registration)?
        };
        let authorization_url = manager.get_authorization_url(&scopes).await?;
        let authorization_url = Url::parse(&authorization_url).map_err(AuthError::from)?;
        let client = Client {
            id: config.client_id,
            secret: config.client_secret,
            secret_in_body: wants_secret_in_body(&metadata),
            token_endpoint: metadata.token_endpoint,
            resource: parameter(&authorization_url, "resource").ok_or(LoginError::Faulty)?,
        };
        Ok(Self { manager, authorization_url, client, token_store })
    }

    /// Where the operator gives their consent.
    pub fn authorization_url(&self) -> &Url {
        &self.authorization_url
    }

    /// Takes the address to which the browser was sent back, and stores the tokens that it earns.
    pub async fn finish(&self, answer: &Url) -> Result<(), LoginError> {
        let state = parameter(answer, "state")
            .filter(|state| Some(state) == parameter(&self.authorization_url, "state").as_ref())
            .ok_or(LoginError::WrongState)?;
        if let Some(error) = parameter(answer, "error") {
            return Err(LoginError::Denied(error));
        }
        let code = parameter(answer, "code").ok_or(LoginError::Faulty)?;
        let issuer = parameter(answer, "iss");
        let exchange =
            self.manager.exchange_code_for_token_with_issuer(&code, &state, issuer.as_deref());
        let reply = serde_json::to_value(exchange.await?).and_then(serde_json::from_value);
        let tokens = reply.map_err(|_| LoginError::Faulty)?;
        let grant = Grant::new(self.token_store.url.clone(), self.client.clone(), tokens);
        let unwritable = |error| LoginError::Storage(self.token_store.path.clone(), error);
        let _lock = self.token_store.lock().await.map_err(unwritable)?;
        self.token_store.save(&grant).await.map_err(unwritable)
    }
}

/// Where the server's metadata is and which scopes it wants. rmcp would ask with GET, which many
/// servers turn away before they look for a token.
async fn challenge(url: &Url) -> Option<String> {
    let http = reqwest::Client::builder().redirect(Policy::none()).timeout(CHALLENGE_WAIT);
    let request = (http.build().ok()?.post(url.clone()))
        .header(ACCEPT, "application/json, text/event-stream")
        .json(&json!({ "jsonrpc": "2.0", "id": 0, "method": "tools/list" }));
    let response = request.send().await.ok()?;
    Some(response.headers().get(WWW_AUTHENTICATE)?.to_str().ok()?.to_owned())
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// The same choice as rmcp makes for the first exchange.
fn wants_secret_in_body(metadata: &AuthorizationMetadata) -> bool {
    let methods = metadata.additional_fields.get("token_endpoint_auth_methods_supported");
    let methods = methods.and_then(|methods| methods.as_array());
    let offers = |name: &str| methods.is_some_and(|all| all.iter().any(|method| method == name));
    offers("client_secret_post") && !offers("client_secret_basic")
}
