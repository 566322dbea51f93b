//! One server through all of its connections: retries, its state and its part of the catalogue.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};
use turngate_gateway::backoff::Backoff;
use turngate_gateway::chat::Link;
use turngate_gateway::secrets::Secrets;
use turngate_gateway::text::{Span, printable, shorten};
use turngate_gateway::tools::{Admitted, Called, Catalogue, Tool};

use crate::ServerConfig;
use crate::call::{Caller, SessionExpired};
use crate::connection::Connection;
use crate::http::Web;
use crate::listing;
use crate::oauth::Tokens;
use crate::output::ServerLog;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(15);
/// A connection must last this long before its server's earlier failures are forgotten.
const STEADY: Duration = Duration::from_secs(30);
/// The least time between two listings, however often the server announces a change.
const RELIST_PAUSE: Duration = Duration::from_secs(1);
/// How long a failing server goes without another warning, if the cause is new and if it is not.
const QUIET_IF_NEW: Duration = Duration::from_mins(1);
const QUIET_IF_SAME: Duration = Duration::from_mins(10);
const MAX_REASON_CHARS: usize = 1000;
const MAX_INSTRUCTIONS_CHARS: usize = 4000;

pub(crate) struct Server {
    config: ServerConfig,
    prefix: String,
    http: Web,
    secrets: Secrets,
    log: Arc<ServerLog>,
    state: watch::Sender<State>,
    /// Cuts a wait between attempts short, because a call needs the server.
    wanted: Notify,
    catalogue: watch::Sender<Arc<Catalogue>>,
}

#[derive(Clone)]
enum State {
    Starting,
    Up { caller: Arc<Caller>, since: Instant },
    Down { reason: String, since: Instant },
    Stopped,
}

/// What a connected server puts into the catalogue.
struct Offer {
    tools: Vec<Tool>,
    instructions: Option<String>,
}

impl Server {
    pub(crate) fn new(
        config: ServerConfig,
        prefix: String,
        http: Web,
        catalogue: watch::Sender<Arc<Catalogue>>,
    ) -> Self {
        Self {
            secrets: config.transport.secrets(),
            log: Arc::new(ServerLog::new(config.name.clone())),
            state: watch::Sender::new(State::Starting),
            wanted: Notify::new(),
            config,
            prefix,
            http,
            catalogue,
        }
    }

    pub(crate) async fn supervise(&self, stop: &CancellationToken) {
        let mut outage = Outage::new();
        while !stop.is_cancelled() {
            let began = Instant::now();
            let mut connection = Connection::new(self.log.clone());
            let serving = self.serve(&mut connection);
            if let Some(reason) = stop.run_until_cancelled(serving).await {
                self.record_failure(&reason, began, &mut outage);
            }
            connection.close().await;
            stop.run_until_cancelled(self.pause(outage.backoff.next_wait())).await;
        }
        self.state.send_replace(State::Stopped);
        if let Some(tokens) = &self.http.tokens {
            tokens.settle().await;
        }
    }

    pub(crate) async fn ready(&self) -> Result<Arc<Caller>, String> {
        let mut states = self.state.subscribe();
        let mut prompted = false;
        loop {
            let state = states.borrow_and_update().clone();
            match state {
                State::Up { caller, .. } if caller.is_open() => return Ok(caller),
                State::Up { .. } | State::Starting => drop(states.changed().await),
                State::Down { reason, since } => {
                    if !std::mem::replace(&mut prompted, true) {
                        self.wanted.notify_one();
                    }
                    let give_up = since + self.config.connect_timeout;
                    if timeout_at(give_up, states.changed()).await.is_err() {
                        return Err(format!("the server is down: {reason}"));
                    }
                }
                State::Stopped => return Err("turngate is stopping".into()),
            }
        }
    }

    pub(crate) async fn call(&self, call: &Admitted) -> Called {
        // A server that has forgotten our session runs nothing, so a new session may carry the call.
        for _session in 0..2 {
            let sent = match self.ready().await {
                Ok(caller) => caller.call(call).await,
                Err(reason) => return Called::NotSent(reason),
            };
            match sent {
                Ok(Called::NotSent(reason)) => return Called::NotSent(self.presentable(&reason)),
                Ok(Called::Unknown(reason)) => return Called::Unknown(self.presentable(&reason)),
                Ok(done) => return done,
                Err(SessionExpired) => {}
            }
        }
        Called::NotSent("the server keeps forgetting its sessions".into())
    }

    /// Connects, lists and serves. Returns why that ended.
    async fn serve(&self, connection: &mut Connection) -> String {
        let limit = self.config.connect_timeout;
        let (caller, tools) = match timeout(limit, self.discover(connection)).await {
            Ok(Ok(found)) => found,
            Ok(Err(reason)) => return reason,
            Err(_) => {
                let (limit, words) = (Span(limit), connection.last_words());
                return format!(
                    "it was not ready within {limit}; if it is only slow, raise its \
                     connect_timeout{words}"
                );
            }
        };
        info!(server = self.config.name, tools = tools.len(), "MCP server connected");
        self.state.send_replace(State::Up { caller: caller.clone(), since: Instant::now() });
        self.publish(Link::Up, Some(self.offer(&caller, tools)));
        tokio::select! {
            biased;
            reason = connection.ended() => reason,
            never = self.follow_changes(&caller) => match never {},
        }
    }

    async fn discover(
        &self,
        connection: &mut Connection,
    ) -> Result<(Arc<Caller>, Vec<Tool>), String> {
        let caller = connection.open(&self.config.transport, &self.http).await?;
        let tools =
            connection.attend(listing::list(caller.peer(), &self.config, &self.prefix)).await?;
        Ok((caller, tools.map_err(|reason| format!("it could not list its tools: {reason}"))?))
    }

    async fn follow_changes(&self, caller: &Caller) -> Infallible {
        let server = &self.config.name;
        loop {
            caller.tools_changed().await;
            match listing::list(caller.peer(), &self.config, &self.prefix).await {
                Ok(tools) => {
                    info!(server, tools = tools.len(), "MCP server's tools have changed");
                    self.publish(Link::Up, Some(self.offer(caller, tools)));
                }
                Err(reason) => warn!(server, reason, "cannot list changed tools; keeping the old"),
            }
            sleep(RELIST_PAUSE).await;
        }
    }

    fn record_failure(&self, reason: &str, attempt_began: Instant, outage: &mut Outage) {
        let reason = self.presentable(reason);
        let since = match &*self.state.borrow() {
            State::Up { since, .. } => {
                if since.elapsed() >= STEADY {
                    *outage = Outage::new();
                }
                Instant::now()
            }
            State::Down { since, .. } => *since,
            State::Starting | State::Stopped => attempt_began,
        };
        let server = &self.config.name;
        if outage.worth_telling(&reason) {
            warn!(server, reason, "MCP server is down; retrying in the background");
        } else {
            debug!(server, reason, "MCP server is still failing");
        }
        self.state.send_replace(State::Down { reason: reason.clone(), since });
        self.publish(Link::Down(reason), None);
    }

    /// Even a crowd of waiting calls cannot restart a server faster than the first retry does.
    async fn pause(&self, wait: Duration) {
        let login = OptionFuture::from(self.http.tokens.as_deref().map(Tokens::logged_in));
        let prompt = async {
            tokio::select! {
                () = self.wanted.notified() => {}
                Some(()) = login => {}
            }
        };
        let _ = tokio::join!(sleep(FIRST_RETRY), timeout(wait, prompt));
    }

    fn offer(&self, caller: &Caller, tools: Vec<Tool>) -> Offer {
        let said = caller.peer().peer_info().and_then(|server| server.instructions.clone());
        let instructions = said.filter(|text| !text.trim().is_empty()).map(|text| {
            shorten(self.secrets.redact(&text).trim(), MAX_INSTRUCTIONS_CHARS).into_owned()
        });
        Offer { tools, instructions }
    }

    fn publish(&self, link: Link, offer: Option<Offer>) {
        let name = &self.config.name;
        self.catalogue.send_if_modified(|current| {
            let mut next = Catalogue::clone(current);
            if let Some(entry) = next.servers.iter_mut().find(|(server, _)| server == name) {
                entry.1 = link;
            }
            if let Some(Offer { tools, instructions }) = offer {
                next.instructions.remove(name);
                next.instructions.extend(instructions.map(|text| (name.clone(), text)));
                next.tools.retain(|tool| tool.server != *name);
                next.tools.extend(tools.into_iter().map(Arc::new));
                next.tools.sort_by(|a, b| a.server.cmp(&b.server));
            }
            let changed = next.servers != current.servers
                || next.tools != current.tools
                || next.instructions != current.instructions;
            if changed {
                *current = Arc::new(next);
            }
            changed
        });
    }

    /// A reason may quote the server, and goes to a chat or to the model.
    fn presentable(&self, reason: &str) -> String {
        printable(&shorten(&self.secrets.redact(reason), MAX_REASON_CHARS), &[])
    }
}

/// A run of failures, which brief connections in between do not end.
struct Outage {
    backoff: Backoff,
    told: Option<(String, Instant)>,
}

impl Outage {
    fn new() -> Self {
        Self { backoff: Backoff::new(FIRST_RETRY, SLOWEST_RETRY), told: None }
    }

    fn worth_telling(&mut self, reason: &str) -> bool {
        let due = self.told.as_ref().is_none_or(|(told, at)| {
            at.elapsed() >= if told == reason { QUIET_IF_SAME } else { QUIET_IF_NEW }
        });
        if due {
            self.told = Some((reason.to_owned(), Instant::now()));
        }
        due
    }
}
