//! One connection to a server, from its handshake to its end.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ErrorCode, ProtocolVersion, SubscriptionFilter};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use turngate_gateway::util::backoff::Backoff;
use turngate_gateway::util::memory::MemoryBudget;

use crate::call::Caller;
use crate::child::Child;
use crate::client::Client;
use crate::decoder::Decoder;
use crate::error::ConnectionError;
use crate::fault::Fault;
use crate::list_age::ListAge;
use crate::listing::ToolList;
use crate::observer::Observer;
use crate::reason::Reason;
use crate::server_log::ServerLog;
use crate::signals::Signals;
use crate::{Transport, http, listing, unreadable};

/// The time that a dying server's last reply, last lines and exit status get to reach us.
const EXIT_WAIT: Duration = Duration::from_millis(250);
/// At the end, the time allowed for cancellations to go out, and then for the transport to close.
const FLUSH_WAIT: Duration = Duration::from_millis(500);
/// How long a remote server may take to say that it speaks the newer revision.
const NEWER_WAIT: Duration = Duration::from_secs(5);
const MIN_RELISTEN_WAIT: Duration = Duration::from_secs(1);
const MAX_RELISTEN_WAIT: Duration = Duration::from_secs(15);

type Service = RunningService<RoleClient, Client>;

/// Holds whatever `open` has started, so that `close` can end it wherever `open` was dropped.
///
/// A connection is opened once, and is lost once: the first reason in `signals` stands. `close`
/// must follow in every case, since only it waits for the processes. A second handshake closes the
/// connection and begins with new signals, so that nothing of the first can end it.
pub(crate) struct Connection {
    memory: MemoryBudget,
    decoder: Decoder,
    signals: Arc<Signals>,
    child: Option<Child>,
    session: Option<(Service, Arc<Caller>)>,
    listener: JoinSet<()>,
}

impl Connection {
    pub(crate) fn new(memory: MemoryBudget, log: Arc<ServerLog>) -> Self {
        Self {
            decoder: Decoder::new(memory.clone(), log),
            memory,
            signals: Arc::default(),
            child: None,
            session: None,
            listener: JoinSet::new(),
        }
    }

    pub(crate) async fn open(
        &mut self,
        transport: &Transport,
        http: &http::HttpContext,
    ) -> Result<Arc<Caller>, ConnectionError> {
        let service = match self.try_newer(transport, http).await {
            Some(service) => service,
            None => self.initialize(transport, http).await?,
        };
        if must_listen(&service) {
            self.listener.spawn(listen(service.peer().clone(), self.signals.clone()));
        }
        let quota = self.decoder.quota.clone();
        let age = ListAge::new(matches!(transport, Transport::Http { .. }));
        let caller =
            Arc::new(Caller::new(service.peer().clone(), self.signals.clone(), quota, age));
        self.session = Some((service, caller.clone()));
        Ok(caller)
    }

    /// Asks a remote server for the newer revision. A program is not asked, since an older one may
    /// stay silent or exit, and would have to be started twice.
    async fn try_newer(
        &mut self,
        transport: &Transport,
        http: &http::HttpContext,
    ) -> Option<Service> {
        if matches!(transport, Transport::Stdio { .. }) {
            return None;
        }
        if let Ok(Ok(Ok(service))) =
            timeout(NEWER_WAIT, self.handshake(transport, http, discover())).await
        {
            return Some(service);
        }
        self.start_over().await;
        None
    }

    /// Offers the older revision, and then the newer to a server whose refusal suggests it.
    async fn initialize(
        &mut self,
        transport: &Transport,
        http: &http::HttpContext,
    ) -> Result<Service, ConnectionError> {
        match self.handshake(transport, http, ClientLifecycleMode::Initialize).await? {
            Ok(service) => Ok(service),
            Err(refusal) if may_be_newer(&refusal) => {
                self.start_over().await;
                let second = self.handshake(transport, http, discover()).await?;
                second.map_err(|error| explain(if is_newer(&refusal) { &error } else { &refusal }))
            }
            Err(error) => Err(explain(&error)),
        }
    }

    async fn start_over(&mut self) {
        self.close().await;
        *self = Self::new(self.memory.clone(), self.decoder.log.clone());
    }

    /// The outer error is the loss of the server, the inner one its refusal.
    async fn handshake(
        &mut self,
        transport: &Transport,
        http: &http::HttpContext,
        mode: ClientLifecycleMode,
    ) -> Result<Result<Service, ClientInitializeError>, ConnectionError> {
        let signals = self.signals.clone();
        let decoder = self.decoder.clone();
        let client = Client(decoder.pending.clone());
        match transport {
            Transport::Stdio { command, args, env, cwd, sandbox } => {
                let (cwd, sandbox) = (cwd.as_deref(), sandbox.as_deref());
                let (child, pipes) =
                    Child::spawn(command, args, env, cwd, sandbox, &decoder, &signals)?;
                self.child = Some(child);
                let observer = Observer::new(pipes, signals, decoder);
                match self
                    .unless_lost(Box::pin(client.serve_with_lifecycle(observer, mode)))
                    .await?
                {
                    // A pipe breaks when its process ends, and how that ended says more.
                    Err(ClientInitializeError::TransportError { .. }) => {
                        Err(self.explain_exit().await)
                    }
                    outcome => Ok(outcome),
                }
            }
            Transport::Http { url, headers } => {
                let transport =
                    http::transport(http.clone(), url, headers, signals.clone(), decoder.clone());
                let observer = Observer::new(transport, signals, decoder);
                self.unless_lost(Box::pin(client.serve_with_lifecycle(observer, mode))).await
            }
        }
    }

    /// The first listing. `limit` is for each page.
    pub(crate) async fn list_tools(
        &mut self,
        caller: &Caller,
        limit: Duration,
    ) -> Result<ToolList, ConnectionError> {
        let log = self.decoder.log.clone();
        let listed = self.unless_lost(listing::list(caller, log.server(), limit)).await?;
        listed.map_err(|mut error| {
            error.reason.cause.insert_str(0, "it could not list its tools: ");
            error
        })
    }

    /// Does `work`, unless the server is lost first.
    async fn unless_lost<T, E>(
        &mut self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<Result<T, E>, ConnectionError> {
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            reason = self.ended() => return Err(reason),
        };
        if outcome.is_err() && self.signals.is_lost() {
            return Err(self.ended().await);
        }
        Ok(outcome)
    }

    /// Waits until the server is lost, and says how.
    pub(crate) async fn ended(&mut self) -> ConnectionError {
        let Some(child) = &mut self.child else { return self.signals.lost().await.clone().into() };
        // A grandchild can hold the pipes open, so their end is not the only sign of death.
        tokio::select! {
            biased;
            () = child.exited() => {}
            _ = self.signals.lost() => {}
        }
        self.explain_exit().await
    }

    /// Tells `show` whether a program has stopped taking its input, and returns once it should be
    /// restarted for that.
    pub(crate) fn stalled<F: Fn(bool)>(&self, show: F) -> impl Future<Output = ()> + use<F> {
        let stdin = self.child.as_ref().and_then(|child| child.stdin.upgrade());
        let decoder = self.decoder.clone();
        async move {
            match stdin {
                Some(stdin) => stdin.watch(&decoder, show).await,
                None => std::future::pending().await,
            }
        }
    }

    async fn explain_exit(&mut self) -> ConnectionError {
        if let Some(fault) = self.signals.read_fault.get() {
            return fault.to_string().into();
        }
        let mut status = None;
        if let Some(child) = &mut self.child {
            let _ =
                timeout(EXIT_WAIT, futures::future::join(child.gone(), self.signals.lost())).await;
            if let Some(refusal) = child.refusal() {
                return refusal.into();
            }
            status = child.status();
        }
        let stderr = self.stderr_clause();
        let reason = match status {
            Some(status) => format!("its process ended ({status}){stderr}"),
            None => format!("its process closed its standard input or output{stderr}"),
        };
        reason.into()
    }

    /// The end of a child's stderr as a clause to append, or nothing.
    pub(crate) fn stderr_clause(&self) -> String {
        let lines = self.child.as_ref().map(Child::last_lines).filter(|lines| !lines.is_empty());
        lines.map(|lines| format!("; it last wrote: {lines}")).unwrap_or_default()
    }

    /// Fails and cancels the open calls, ends the session, and waits until the processes are gone.
    pub(crate) async fn close(&mut self) {
        self.signals.lose("the connection was closed");
        self.listener.shutdown().await;
        if let Some((mut service, caller)) = self.session.take() {
            let _ = timeout(FLUSH_WAIT, caller.flushed()).await;
            service.cancellation_token().cancel();
            if self.child.is_none() {
                let _ = timeout(FLUSH_WAIT, service.close()).await;
            }
        }
        if let Some(child) = &mut self.child {
            child.stop().await;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.signals.lose("the connection was closed");
        self.signals.dropped.cancel();
    }
}

fn discover() -> ClientLifecycleMode {
    ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] }
}

fn is_newer(refusal: &ClientInitializeError) -> bool {
    matches!(refusal, ClientInitializeError::JsonRpcError(error)
        if error.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION)
}

/// A server without `initialize` ought to name its revision, but may just find the request odd.
fn may_be_newer(refusal: &ClientInitializeError) -> bool {
    match refusal {
        ClientInitializeError::JsonRpcError(_) => true,
        ClientInitializeError::TransportError { error, .. } => {
            Fault::of(error) == Fault::Status(400)
        }
        _ => false,
    }
}

fn explain(error: &ClientInitializeError) -> ConnectionError {
    let reason = match error {
        ClientInitializeError::TransportError { error, .. } => return Fault::of(error).into(),
        ClientInitializeError::JsonRpcError(error) if error.code == unreadable::CODE => {
            error.message.to_string()
        }
        ClientInitializeError::JsonRpcError(error) => {
            format!("it refused the handshake: {}", error.message)
        }
        ClientInitializeError::NoCompatibleProtocolVersion { server_supported, .. } => {
            let versions: Vec<_> = server_supported.iter().map(ProtocolVersion::as_str).collect();
            let cause = format!("it speaks only MCP {}", versions.join(", "));
            return Reason::new(cause, "upgrade it or turngate").into();
        }
        ClientInitializeError::ResponseDecode { .. } => format!("its handshake is faulty: {error}"),
        _ => "it did not answer the handshake as an MCP server does".into(),
    };
    reason.into()
}

/// From 2026-07-28 on, a server announces changes only to those who subscribe.
fn must_listen(peer: &Peer<RoleClient>) -> bool {
    peer.peer_info().is_some_and(|server| {
        let announces = server.capabilities.tools.as_ref().and_then(|tools| tools.list_changed);
        !server.protocol_version.has_initialize() && announces == Some(true)
    })
}

/// Only keeps a subscription open: the observer sees what arrives on it.
async fn listen(peer: Peer<RoleClient>, signals: Arc<Signals>) {
    let mut backoff = Backoff::new(MIN_RELISTEN_WAIT, MAX_RELISTEN_WAIT);
    let mut had_gap = false;
    loop {
        match peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await {
            Ok(mut subscription) => {
                if had_gap {
                    signals.tools_changed.notify_one();
                }
                while let Ok(Some(_)) = subscription.next().await {}
            }
            Err(ServiceError::McpError(_)) => return,
            Err(ServiceError::TransportSend(error)) => {
                if let fault @ Fault::Unreachable(_) = Fault::of(&error) {
                    return signals.lose(fault.with_fix());
                }
            }
            Err(_) => {}
        }
        had_gap = true;
        sleep(backoff.next_wait()).await;
    }
}
