//! One server through all of its connections, until it is stopped or a reload retires it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};
use turngate_gateway::types::Health;
use turngate_gateway::util::backoff::Backoff;
use turngate_gateway::util::memory::MemoryBudget;
use turngate_gateway::util::secrets::Secrets;
use turngate_gateway::util::text::{HumanDuration, printable, shorten};

use crate::call::Caller;
use crate::catalogue::{CatalogueEntry, ServerTools};
use crate::connection::Connection;
use crate::error::ConnectionError;
use crate::fault::Fault;
use crate::http::HttpContext;
use crate::listing::ToolList;
use crate::oauth::Tokens;
use crate::server_log::ServerLog;
use crate::{MAX_REASON_CHARS, ServerConfig, Transport, listing};

const MIN_RETRY_WAIT: Duration = Duration::from_millis(250);
const MAX_RETRY_WAIT: Duration = Duration::from_secs(15);
/// A connection must last this long before its server's earlier failures are forgotten.
const STABLE_CONNECTION: Duration = Duration::from_secs(30);
/// The least time between two listings, however often the server announces a change.
const RELIST_PAUSE: Duration = Duration::from_secs(1);
/// How long a failing server goes without another warning, if the cause is new and if it is not.
const QUIET_IF_NEW: Duration = Duration::from_mins(1);
const QUIET_IF_SAME: Duration = Duration::from_mins(10);

pub(crate) struct Server {
    pub name: String,
    pub transport: Transport,
    pub connect_timeout: Mutex<Duration>,
    pub identify: Mutex<bool>,
    /// A successor takes the entry over, so a retired server leaves it alone.
    pub entry: Arc<CatalogueEntry>,
    /// Cancelled once the configuration no longer has this server.
    pub retired: CancellationToken,
    http: HttpContext,
    secrets: Secrets,
    log: Arc<ServerLog>,
    state: watch::Sender<State>,
    /// Cuts a wait between attempts short, because a call needs the server.
    wanted: Notify,
}

/// A server starts in `Starting`, moves between `Up` and `Down` with each connection, and ends in
/// `Stopped`. Only its supervision changes the state, except that the registry stops one that never
/// ran. `Up` may briefly hold a caller whose connection is lost, so readers ask `is_open`.
/// `Down::since` is the start of the outage, not of the latest attempt: a call waits only until
/// `connect_timeout` after it.
#[derive(Clone)]
enum State {
    Starting,
    Up { caller: Arc<Caller>, since: Instant },
    Down { reason: String, since: Instant },
    Stopped,
}

impl Server {
    pub(crate) fn new(config: ServerConfig, http: HttpContext, entry: Arc<CatalogueEntry>) -> Self {
        Self {
            secrets: config.transport.secrets(),
            log: Arc::new(ServerLog::new(config.name.clone())),
            state: watch::Sender::new(State::Starting),
            wanted: Notify::new(),
            retired: CancellationToken::new(),
            name: config.name,
            transport: config.transport,
            connect_timeout: Mutex::new(config.connect_timeout),
            identify: Mutex::new(config.identify),
            entry,
            http,
        }
    }

    pub(crate) async fn supervise(&self, memory: &MemoryBudget, stop: &CancellationToken) {
        let mut outage = Outage::new();
        while !stop.is_cancelled() && !self.retired.is_cancelled() {
            let began = Instant::now();
            let mut connection = Connection::new(memory.clone(), self.log.clone());
            if let Some(reason) = self.while_needed(stop, self.serve(&mut connection)).await {
                self.record_failure(&reason, began, &mut outage);
            }
            connection.close().await;
            self.while_needed(stop, self.pause(outage.backoff.next_wait())).await;
        }
        self.mark_stopped();
        if let Some(tokens) = &self.http.tokens {
            tokens.finish_refreshes().await;
        }
        if self.retired.is_cancelled() {
            info!(server = self.name, "MCP server stopped after a reload");
        }
    }

    /// Does `work` until `stop`, or until the server is retired and its calls have finished.
    async fn while_needed<T>(
        &self,
        stop: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let drained = async {
            self.retired.cancelled().await;
            if let Some(caller) = self.caller() {
                caller.drained().await;
            }
        };
        tokio::select! {
            biased;
            () = stop.cancelled() => None,
            () = drained => None,
            done = work => Some(done),
        }
    }

    pub(crate) fn mark_stopped(&self) {
        self.state.send_replace(State::Stopped);
    }

    /// None unless the server can take a call right now.
    pub(crate) fn caller(&self) -> Option<Arc<Caller>> {
        match &*self.state.borrow() {
            State::Up { caller, .. } if caller.is_open() => Some(Arc::clone(caller)),
            _ => None,
        }
    }

    fn limit(&self) -> Duration {
        *self.connect_timeout.lock()
    }

    pub(crate) async fn ready(&self) -> Result<Arc<Caller>, String> {
        let mut states = self.state.subscribe();
        let mut notified = false;
        loop {
            let state = states.borrow_and_update().clone();
            match state {
                State::Up { caller, .. } if caller.is_open() => return Ok(caller),
                State::Up { .. } | State::Starting => drop(states.changed().await),
                State::Down { reason, since } => {
                    if !notified {
                        notified = true;
                        self.wanted.notify_one();
                    }
                    let give_up = since + self.limit();
                    if timeout_at(give_up, states.changed()).await.is_err() {
                        return Err(format!("the server is down: {reason}"));
                    }
                }
                State::Stopped => return Err("turngate is stopping".into()),
            }
        }
    }

    /// Connects, lists and serves. Returns why that ended.
    async fn serve(&self, connection: &mut Connection) -> String {
        let limit = self.limit();
        let (caller, tools) = match timeout(limit, self.discover(connection)).await {
            Ok(Ok(found)) => found,
            Ok(Err(error)) => return error.reason.to_string(),
            Err(_) => {
                let limit = HumanDuration(limit);
                let stderr = connection.stderr_clause();
                return format!(
                    "it was not ready within {limit}; if it is only slow, raise its \
                     connect_timeout{stderr}"
                );
            }
        };
        // A call that waits for the server must find the pins checked once it is up.
        let listed = self.with_pins(&caller, tools).await;
        self.state.send_replace(State::Up { caller: caller.clone(), since: Instant::now() });
        self.publish(listed);
        info!(server = self.name, tools = self.entry.tool_count(), "MCP server connected");
        let stalled = connection.stalled(|is_stalled| self.show_stall(is_stalled));
        tokio::select! {
            biased;
            error = connection.ended() => error.reason.to_string(),
            () = stalled => Fault::Unread.with_fix().to_string(),
            never = self.follow_changes(&caller) => match never {},
        }
    }

    /// Calls still wait for a stalled server, since it may only be busy.
    fn show_stall(&self, is_stalled: bool) {
        let Some(entry) = self.own_entry() else { return };
        let server = &self.name;
        if is_stalled {
            let reason = Fault::Unread.with_fix().to_string();
            warn!(server, reason, "MCP server is down, or busy with a call");
            entry.set_health(Health::Down(reason));
        } else {
            info!(server, "MCP server reads its input again");
            entry.set_health(Health::Up);
        }
    }

    async fn discover(
        &self,
        connection: &mut Connection,
    ) -> Result<(Arc<Caller>, ToolList), ConnectionError> {
        let caller = connection.open(&self.transport, &self.http).await?;
        let tools = connection.list_tools(&caller, self.limit()).await?;
        Ok((caller, tools))
    }

    async fn follow_changes(&self, caller: &Caller) -> Infallible {
        let server = &self.name;
        loop {
            caller.tools_changed().await;
            match listing::list(caller, server, self.limit()).await {
                Ok(tools) => {
                    if self.publish(self.with_pins(caller, tools).await) {
                        info!(
                            server,
                            tools = self.entry.tool_count(),
                            "MCP server's tools have changed"
                        );
                    }
                }
                Err(ConnectionError { reason, .. }) => {
                    let reason = reason.to_string();
                    warn!(server, reason, "cannot list changed tools; keeping the old");
                }
            }
            sleep(RELIST_PAUSE).await;
        }
    }

    fn record_failure(&self, reason: &str, attempt_began: Instant, outage: &mut Outage) {
        let Some(entry) = self.own_entry() else { return };
        let reason = self.for_display(reason);
        let since = match &*self.state.borrow() {
            State::Up { since, .. } => {
                if since.elapsed() >= STABLE_CONNECTION {
                    *outage = Outage::new();
                }
                Instant::now()
            }
            State::Down { since, .. } => *since,
            State::Starting | State::Stopped => attempt_began,
        };
        let server = &self.name;
        if outage.should_warn(&reason) {
            warn!(server, reason, "MCP server is down; retrying in the background");
        } else {
            debug!(server, reason, "MCP server is still failing");
        }
        self.state.send_replace(State::Down { reason: reason.clone(), since });
        entry.set_health(Health::Down(reason));
    }

    /// Even a crowd of waiting calls cannot restart a server faster than the first retry does.
    async fn pause(&self, wait: Duration) {
        let login = OptionFuture::from(self.http.tokens.as_deref().map(Tokens::logged_in));
        let wake_up = async {
            tokio::select! {
                () = self.wanted.notified() => {}
                Some(()) = login => {}
            }
        };
        let _ = tokio::join!(sleep(MIN_RETRY_WAIT), timeout(wait, wake_up));
    }

    async fn with_pins(&self, caller: &Caller, list: ToolList) -> Arc<ServerTools> {
        let listed =
            Arc::new(ServerTools { list, instructions: caller.instructions(&self.secrets) });
        if let Some(entry) = self.own_entry() {
            entry.prepare_pins(&listed).await;
        }
        listed
    }

    /// False if nothing has changed.
    fn publish(&self, listed: Arc<ServerTools>) -> bool {
        let Some(entry) = self.own_entry() else { return false };
        let has_changed = entry.set_tools(listed);
        entry.set_health(Health::Up);
        has_changed
    }

    fn own_entry(&self) -> Option<&CatalogueEntry> {
        if self.retired.is_cancelled() { None } else { Some(&self.entry) }
    }

    /// A reason may quote the server, and goes to a chat or to the model.
    pub(crate) fn for_display(&self, reason: &str) -> String {
        printable(&shorten(&self.secrets.redact(reason), MAX_REASON_CHARS), &[])
    }
}

/// A run of failures, which brief connections in between do not end.
struct Outage {
    backoff: Backoff,
    warned: Option<(String, Instant)>,
}

impl Outage {
    fn new() -> Self {
        Self { backoff: Backoff::new(MIN_RETRY_WAIT, MAX_RETRY_WAIT), warned: None }
    }

    fn should_warn(&mut self, reason: &str) -> bool {
        let due = self.warned.as_ref().is_none_or(|(warned, at)| {
            at.elapsed() >= if warned == reason { QUIET_IF_SAME } else { QUIET_IF_NEW }
        });
        if due {
            self.warned = Some((reason.to_owned(), Instant::now()));
        }
        due
    }
}
