//! The TCP listener, and what is served on it.

mod backlog;
mod bearer;
mod clients;
mod connection_limits;
mod connections;
mod hooks;
mod mcp_server;
mod monitoring;
mod results;
mod sessions;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::any;
use secrecy::SecretString;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::info;
use turngate_gateway::Gateway;
use turngate_gateway::types::Catalogue;
use turngate_gateway::util::memory::MemoryBudget;
use turngate_gateway::util::secrets::Secrets;

use self::clients::Clients;
pub use self::hooks::HookCredential;
use crate::metrics::Metrics;

/// How long a request's body may take to arrive.
const BODY_TIME: Duration = Duration::from_secs(20);

/// What the routes share.
#[derive(Clone)]
pub struct AppState {
    pub gateway: Gateway,
    pub metrics: Arc<Metrics>,
    /// The catalogue is only watched for changes. The gateway decides what a client may see of it.
    pub catalogue: watch::Receiver<Arc<Catalogue>>,
    pub secrets: Secrets,
    /// The budget that tools' results count against.
    pub memory: MemoryBudget,
    /// Each reload sends them again.
    pub credentials: watch::Receiver<Credentials>,
}

#[derive(Clone, Debug, Default)]
pub struct Credentials {
    /// Each `/mcp` client's token, by the client's name.
    pub clients: BTreeMap<String, SecretString>,
    /// By the hook's name.
    pub hooks: BTreeMap<String, HookCredential>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}; {}", self.cause(), self.fix())]
pub struct CannotListen {
    address: SocketAddr,
    error: io::Error,
}

impl CannotListen {
    pub fn cause(&self) -> String {
        format!("cannot listen on {}: {}", self.address, self.error)
    }

    pub fn fix(&self) -> &'static str {
        match self.error.kind() {
            io::ErrorKind::AddrInUse => {
                "stop the program that has this port, or change http.listen"
            }
            io::ErrorKind::PermissionDenied => "give http.listen a port above 1023",
            _ => "give http.listen an address of this machine",
        }
    }
}

const NO_SUCH_PATH: &str = "no such path; there are /hooks/NAME, /mcp, /healthz and /metrics\n";

pub struct Listener(TcpListener);

impl Listener {
    pub async fn bind(address: SocketAddr) -> Result<Self, CannotListen> {
        let failed = |error| CannotListen { address, error };
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        info!(address = %listener.local_addr().map_err(failed)?, "listening for HTTP");
        Ok(Self(listener))
    }

    /// Returns after `stop`, once the calls under way have had their grace and their answers.
    pub async fn serve(self, state: AppState, stop: CancellationToken) {
        let ended = CancellationToken::new();
        let _end_sessions = ended.drop_guard_ref();
        let routes = monitoring::routes(&state).merge(hooks::routes(&state));
        let clients = Arc::new(Clients::new(state, &stop, &ended));
        let backlog = Arc::clone(&clients.backlog);
        let routes = routes.route("/mcp", any(clients::answer).with_state(clients));
        let routes = routes.fallback(async || (StatusCode::NOT_FOUND, NO_SUCH_PATH));
        tokio::select! {
            () = connections::serve(self.0, routes, &stop) => {}
            never = backlog.expire() => match never {},
        }
    }
}
