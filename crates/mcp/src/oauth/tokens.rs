//! A server's access token while we run: on every request, and renewed in time.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::AUTHORIZATION;
use rmcp::transport::auth::AuthError;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;
use tracing::{debug, warn};
use turngate_gateway::util::secrets::Secrets;

use super::grant::{Grant, NotRefreshed};
use super::redact::Redact;
use super::token_store::TokenStore;
use crate::fault::Fault;
use crate::http::Error;
use crate::reason::Reason;
use crate::{ServerConfig, Transport};

/// How old our knowledge of the file may be, and so how soon a new login is noticed.
const RELOAD_EVERY: Duration = Duration::from_secs(1);
/// The least time between a refresh that failed and the next.
const REFRESH_PAUSE: Duration = Duration::from_secs(5);
/// At the end, the time that a refresh under way gets to store its token.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Tokens {
    server: String,
    token_store: TokenStore,
    http: reqwest::Client,
    state: Mutex<TokenState>,
    wants_login: AtomicBool,
    /// A refresh outlives a cancelled call, or the rotated token would be lost.
    refreshes: TaskTracker,
}

/// `grant` is the one in use. The file replaces it only when the file differs from `stored`, that
/// is, when another process has written it. A refresh holds this state's lock and the file's lock,
/// and reads the file again under both, so that no refresh token is spent twice.
#[derive(Default)]
struct TokenState {
    grant: Option<Grant>,
    /// What the file last held. It lags behind `grant` if it could not be written.
    stored: Option<Grant>,
    unreadable: Option<String>,
    loaded_at: Option<Instant>,
    failed: Option<(Instant, String)>,
    never_renews: bool,
}

impl TokenState {
    fn token(&self) -> Option<String> {
        self.grant.as_ref().map(|grant| grant.access_token.clone())
    }
}

impl Tokens {
    /// `None` for a child process, and for a server whose credentials are written down.
    pub(crate) fn of(
        config: &ServerConfig,
        data_dir: &Path,
        http: &reqwest::Client,
    ) -> Option<Arc<Self>> {
        let Transport::Http { url, headers } = &config.transport else { return None };
        let written = headers.contains_key(AUTHORIZATION) || url.authority().contains('@');
        if written {
            return None;
        }
        Some(Arc::new(Self {
            server: config.name.clone(),
            token_store: TokenStore::new(data_dir, &config.name, url),
            http: http.clone(),
            state: Mutex::default(),
            wants_login: AtomicBool::new(false),
            refreshes: TaskTracker::new(),
        }))
    }

    /// Makes a request with the token, if there is one. A request that is refused with 401 never
    /// ran, so it goes once more with a new token.
    pub(crate) async fn send<T: Redact, F: Future<Output = Result<T, Error>>>(
        self: &Arc<Self>,
        request: impl Fn(Option<String>) -> F,
    ) -> Result<T, Error> {
        let is_401 = |outcome: &Result<T, Error>| {
            outcome.as_ref().is_err_and(|error| Fault::of_http(error) == Fault::Status(401))
        };
        let first = self.current().await;
        let mut outcome = request(first.clone()).await;
        let mut second = None;
        if is_401(&outcome) {
            second = self.replace(first.clone()).await?;
            if second.is_some() && second != first {
                outcome = request(second.clone()).await;
            }
        }
        self.wants_login.store(is_401(&outcome), Ordering::Relaxed);
        if is_401(&outcome) {
            return Err(unauthorized(self.login_reason().await));
        }
        if first.is_none() && second.is_none() {
            return outcome;
        }
        let secrets = Secrets::new(first.into_iter().chain(second));
        match outcome {
            Ok(reply) => Ok(reply.redact(secrets)),
            Err(Error::InsufficientScope(lack)) => {
                let scope = lack.required_scope.as_deref().unwrap_or("that it needs");
                let cause = format!("the login lacks the scope {}", secrets.redact(scope));
                let fix = format!("add it to oauth.scopes and run `{}`", self.command());
                Err(unauthorized(Reason::new(cause, fix)))
            }
            Err(error) => Err(error.redact(secrets)),
        }
    }

    /// Returns once a login that the server was waiting for has been made.
    pub(crate) async fn logged_in(&self) {
        while self.wants_login.load(Ordering::Relaxed) {
            sleep(RELOAD_EVERY).await;
            if self.reload(&mut *self.state.lock().await).await {
                return;
            }
        }
        std::future::pending::<()>().await;
    }

    /// Leaves the refresh token unspent, and its lock alone.
    pub(crate) async fn never_renew(&self) {
        self.state.lock().await.never_renews = true;
    }

    pub(crate) async fn finish_refreshes(&self) {
        self.refreshes.close();
        let _ = timeout(SHUTDOWN_WAIT, self.refreshes.wait()).await;
    }

    async fn current(self: &Arc<Self>) -> Option<String> {
        let mut state = self.state.lock().await;
        if state.loaded_at.is_none_or(|at| at.elapsed() >= RELOAD_EVERY) {
            self.reload(&mut state).await;
        }
        let token = state.token();
        let is_due = state.grant.as_ref().is_some_and(Grant::is_due);
        drop(state);
        // If it cannot be renewed, the old one may have some life left.
        if is_due { self.replace(token.clone()).await.unwrap_or(token) } else { token }
    }

    /// The token to use in place of `old_token`, which is `old_token` again if only a login can
    /// help.
    async fn replace(self: &Arc<Self>, old_token: Option<String>) -> Result<Option<String>, Error> {
        let this = self.clone();
        let renewal = self.refreshes.spawn(async move {
            let mut state = this.state.lock().await;
            this.reload(&mut state).await;
            let can_refresh = state.grant.as_ref().is_some_and(|old| old.refresh_token.is_some());
            if state.token() == old_token && can_refresh {
                if state.never_renews {
                    // It passes through rmcp in this form, to become `Fault::RenewalDeclined`.
                    return Err(Error::Auth(AuthError::TokenExpired));
                }
                let recent = state.failed.as_ref().filter(|(at, _)| at.elapsed() < REFRESH_PAUSE);
                if let Some((_, reason)) = recent {
                    return Err(unauthorized(reason.clone()));
                }
                if let Err(cause) = this.refresh(&mut state).await {
                    let reason = format!("its login cannot be renewed just now ({cause})");
                    state.failed = Some((Instant::now(), reason.clone()));
                    return Err(unauthorized(reason));
                }
            }
            Ok(state.token())
        });
        renewal.await.map_err(|_| unauthorized("the renewal of its login was cut off"))?
    }

    async fn refresh(&self, state: &mut TokenState) -> Result<(), String> {
        let server = &self.server;
        let path = self.token_store.path.display();
        let _lock =
            self.token_store.lock().await.map_err(|error| format!("locking {path}: {error}"))?;
        // Another process may have done it while we waited.
        if self.reload(state).await {
            return Ok(());
        }
        let Some(old) = state.grant.clone() else { return Ok(()) };
        let grant = match old.refresh(&self.http).await {
            Ok(grant) => grant,
            Err(NotRefreshed::Failed(cause)) => return Err(cause),
            Err(NotRefreshed::Refused) => {
                state.grant = Some(Grant { refresh_token: None, ..old });
                return Ok(());
            }
        };
        debug!(server, "MCP server's login renewed");
        match self.token_store.save(&grant).await {
            Ok(()) => state.stored = Some(grant.clone()),
            Err(error) => warn!(server, %error, "cannot write {path}; a restart may need a login"),
        }
        state.grant = Some(grant);
        Ok(())
    }

    /// Takes up the file's grant if someone else has changed it, and returns whether it did.
    async fn reload(&self, state: &mut TokenState) -> bool {
        let found = self.token_store.load().await;
        state.loaded_at = Some(Instant::now());
        state.unreadable = found.as_ref().err().map(ToString::to_string);
        let Some(found) = found.ok().filter(|found| *found != state.stored) else { return false };
        state.grant.clone_from(&found);
        state.stored = found;
        state.failed = None;
        true
    }

    async fn login_reason(&self) -> Reason {
        let state = self.state.lock().await;
        let fix = format!("run `{}`", self.command());
        let path = self.token_store.path.display();
        match (&state.unreadable, &state.grant) {
            (Some(cause), _) => {
                Reason::new(format!("it needs a login, as {path} cannot be read ({cause})"), fix)
            }
            (None, Some(_)) => Reason::new("it needs a login, as the last has ended", fix),
            (None, None) => Reason::new(
                "it needs a login (HTTP 401)",
                format!("{fix}, or give it a token in its headers, as Authorization"),
            ),
        }
    }

    fn command(&self) -> String {
        if self.server.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
            format!("turngate login {}", self.server)
        } else {
            format!("turngate login '{}'", self.server.replace('\'', r"'\''"))
        }
    }
}

/// The form in which a reason passes through rmcp, to become [`Fault::Unauthorized`].
/// No other variant can carry a type of ours.
fn unauthorized(reason: impl Into<Reason>) -> Error {
    Error::Io(io::Error::other(reason.into()))
}
