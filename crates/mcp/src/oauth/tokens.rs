//! A server's access token while we run: on every request, and renewed in time.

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
use super::scrub::Scrub;
use super::vault::Vault;
use crate::fault::Fault;
use crate::http::Error;
use crate::{ServerConfig, Transport};

/// How old our knowledge of the file may be, and so how soon a new login is noticed.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// The least time between a refresh that failed and the next.
const REFRESH_PAUSE: Duration = Duration::from_secs(5);
/// At the end, the time that a refresh under way gets to store its token.
const SETTLE: Duration = Duration::from_secs(1);
pub(crate) const NOT_OURS_TO_RENEW: &str = "its login is for another process to renew";

pub(crate) struct Tokens {
    server: String,
    vault: Vault,
    http: reqwest::Client,
    held: Mutex<Held>,
    wants_login: AtomicBool,
    /// A refresh outlives a cancelled call, or the rotated token would be lost.
    refreshes: TaskTracker,
}

#[derive(Default)]
struct Held {
    grant: Option<Grant>,
    /// What the file last held. It lags behind `grant` if it could not be written.
    stored: Option<Grant>,
    unreadable: Option<String>,
    looked: Option<Instant>,
    failed: Option<(Instant, String)>,
    never_renews: bool,
}

impl Held {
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
        (!written).then(|| {
            Arc::new(Self {
                server: config.name.clone(),
                vault: Vault::new(data_dir, &config.name, url),
                http: http.clone(),
                held: Mutex::default(),
                wants_login: AtomicBool::new(false),
                refreshes: TaskTracker::new(),
            })
        })
    }

    /// Makes a request with the token, if there is one. A request that is refused with 401 never
    /// ran, so it goes once more with a new token.
    pub(crate) async fn send<T: Scrub, F: Future<Output = Result<T, Error>>>(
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
            second = self.replace(first.clone()).await.map_err(unauthorized)?;
            if second.is_some() && second != first {
                outcome = request(second.clone()).await;
            }
        }
        self.wants_login.store(is_401(&outcome), Ordering::Relaxed);
        if is_401(&outcome) {
            return Err(unauthorized(self.ask_for_login().await));
        }
        if first.is_none() && second.is_none() {
            return outcome;
        }
        let secrets = Secrets::new(first.into_iter().chain(second));
        match outcome {
            Ok(reply) => Ok(reply.scrub(secrets)),
            Err(Error::InsufficientScope(lack)) => {
                let scope = lack.required_scope.as_deref().unwrap_or("that it needs");
                Err(unauthorized(format!(
                    "the login lacks the scope {}; add it to oauth.scopes and run `{}`",
                    secrets.redact(scope),
                    self.command()
                )))
            }
            Err(error) => Err(error.scrub(secrets)),
        }
    }

    /// Returns once a login that the server was waiting for has been made.
    pub(crate) async fn logged_in(&self) {
        while self.wants_login.load(Ordering::Relaxed) {
            sleep(LOOK_AGAIN).await;
            if self.look(&mut *self.held.lock().await).await {
                return;
            }
        }
        std::future::pending::<()>().await;
    }

    /// Leaves the refresh token unspent, and its lock alone.
    pub(crate) async fn never_renew(&self) {
        self.held.lock().await.never_renews = true;
    }

    pub(crate) async fn settle(&self) {
        self.refreshes.close();
        let _ = timeout(SETTLE, self.refreshes.wait()).await;
    }

    async fn current(self: &Arc<Self>) -> Option<String> {
        let mut held = self.held.lock().await;
        if held.looked.is_none_or(|at| at.elapsed() >= LOOK_AGAIN) {
            self.look(&mut held).await;
        }
        let (token, is_due) = (held.token(), held.grant.as_ref().is_some_and(Grant::is_due));
        drop(held);
        // If it cannot be renewed, the old one may have some life left.
        if is_due { self.replace(token.clone()).await.unwrap_or(token) } else { token }
    }

    /// The token to use in place of `stale`, which is `stale` again if only a login can help.
    async fn replace(self: &Arc<Self>, stale: Option<String>) -> Result<Option<String>, String> {
        let this = self.clone();
        let renewal = self.refreshes.spawn(async move {
            let mut held = this.held.lock().await;
            this.look(&mut held).await;
            let can_refresh = held.grant.as_ref().is_some_and(|old| old.refresh_token.is_some());
            if held.token() == stale && can_refresh {
                if held.never_renews {
                    return Err(NOT_OURS_TO_RENEW.into());
                }
                let recent = held.failed.as_ref().filter(|(at, _)| at.elapsed() < REFRESH_PAUSE);
                if let Some((_, reason)) = recent {
                    return Err(reason.clone());
                }
                if let Err(cause) = this.refresh(&mut held).await {
                    let reason = format!("its login cannot be renewed just now ({cause})");
                    held.failed = Some((Instant::now(), reason.clone()));
                    return Err(reason);
                }
            }
            Ok(held.token())
        });
        renewal.await.map_err(|_| "the renewal of its login was cut off".to_owned())?
    }

    async fn refresh(&self, held: &mut Held) -> Result<(), String> {
        let (server, path) = (&self.server, self.vault.path.display());
        let _lock = self.vault.lock().await.map_err(|error| format!("locking {path}: {error}"))?;
        // Another process may have done it while we waited.
        let is_new = self.look(held).await;
        let Some(old) = held.grant.clone().filter(|_| !is_new) else { return Ok(()) };
        let grant = match old.refresh(&self.http).await {
            Ok(grant) => grant,
            Err(NotRefreshed::Failed(cause)) => return Err(cause),
            Err(NotRefreshed::Refused) => {
                held.grant = Some(Grant { refresh_token: None, ..old });
                return Ok(());
            }
        };
        debug!(server, "MCP server's login renewed");
        match self.vault.save(&grant).await {
            Ok(()) => held.stored = Some(grant.clone()),
            Err(error) => warn!(server, %error, "cannot write {path}; a restart may need a login"),
        }
        held.grant = Some(grant);
        Ok(())
    }

    /// Takes up the file's grant if someone else has changed it, and says whether.
    async fn look(&self, held: &mut Held) -> bool {
        let found = self.vault.load().await;
        held.looked = Some(Instant::now());
        held.unreadable = found.as_ref().err().map(ToString::to_string);
        let Some(found) = found.ok().filter(|found| *found != held.stored) else { return false };
        held.grant.clone_from(&found);
        (held.stored, held.failed) = (found, None);
        true
    }

    async fn ask_for_login(&self) -> String {
        let (held, command) = (self.held.lock().await, self.command());
        let path = self.vault.path.display();
        match (&held.unreadable, &held.grant) {
            (Some(cause), _) => {
                format!("it needs a login, as {path} cannot be read ({cause}); run `{command}`")
            }
            (None, Some(_)) => format!("it needs a login, as the last has ended; run `{command}`"),
            (None, None) => format!(
                "it needs a login (HTTP 401); run `{command}`, or give it a token in its \
                 headers, as Authorization"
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
fn unauthorized(reason: String) -> Error {
    Error::Auth(AuthError::OAuthError(reason))
}
