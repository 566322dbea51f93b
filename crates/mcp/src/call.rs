//! One call: sent once, cancelled when dropped, and honestly reported.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{GetExtensions, ServerResult};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::transport::DynamicTransportError;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::TaskTracker;
use turngate_gateway::ports::{Admitted, Called, ToolOutput};
use turngate_gateway::types::FormAnswer;
use turngate_gateway::util::backoff::Backoff;
use turngate_gateway::util::secrets::Secrets;
use turngate_gateway::util::text::{first_bytes, shorten};

use crate::buffer::Quota;
use crate::call_state::CallState;
use crate::fault::Fault;
use crate::list_age::ListAge;
use crate::render::{self, Deferral, Step};
use crate::reply::{ReplySlot, RequestKind};
use crate::request::{Request, Target};
use crate::signals::Signals;
use crate::{MAX_OPEN_CALLS, form, identity, unreadable};

/// A cancellation that overtakes its call cancels nothing, so it waits until the call is delivered.
/// Some HTTP servers confirm that only with the result; a cancellation waits for this long at most.
const DELIVERY_WAIT: Duration = Duration::from_millis(250);
/// How long a call still on its way waits to be refused, once its connection is lost.
const REFUSAL_WAIT: Duration = Duration::from_millis(250);
/// How often a server may defer a call with a state to come back with, and the waits in between.
const MAX_CONTINUATIONS: usize = 32;
const MIN_CONTINUATION_WAIT: Duration = Duration::from_millis(10);
const MAX_CONTINUATION_WAIT: Duration = Duration::from_secs(2);
const MAX_INSTRUCTIONS_CHARS: usize = 4000;
const CUT_OFF: &str = "the connection to the server ended before its reply came";

/// Why this connection did not carry a call that the next one may.
pub(crate) struct NotTaken(pub(crate) &'static str);

/// The side of a connection that calls share.
pub(crate) struct Caller {
    peer: Peer<RoleClient>,
    signals: Arc<Signals>,
    quota: Quota,
    pub(crate) list_age: ListAge,
    /// Open calls, and the cancellations of dropped ones.
    open: TaskTracker,
    /// The calls that somebody still waits for.
    awaited: TaskTracker,
}

impl Caller {
    pub(crate) fn new(
        peer: Peer<RoleClient>,
        signals: Arc<Signals>,
        quota: Quota,
        list_age: ListAge,
    ) -> Self {
        Self {
            peer,
            signals,
            quota,
            list_age,
            open: TaskTracker::new(),
            awaited: TaskTracker::new(),
        }
    }

    pub(crate) async fn call(
        &self,
        call: &Admitted,
        target: Target<'_>,
        identify: bool,
    ) -> Result<Called, NotTaken> {
        if self.open.len() >= MAX_OPEN_CALLS {
            return Ok(Called::NotSent(format!("the server has {MAX_OPEN_CALLS} calls open")));
        }
        let _counted = (self.open.token(), self.awaited.token());
        let request = Request { call, target, identify, state: None, answers: None };
        let called = match self.step(&request).await? {
            Step::Ended(called) => called,
            Step::Deferred(deferral) => Box::pin(self.continue_call(request, deferral)).await,
        };
        if matches!((target, &called), (Target::Tool, Called::Done(output)) if misses_its_tool(output))
        {
            self.signals.tools_changed.notify_one();
        }
        Ok(called)
    }

    /// The tool has begun, so no failure from here on means that it did not run.
    async fn continue_call(&self, mut request: Request<'_>, mut deferral: Deferral) -> Called {
        let mut backoff = Backoff::new(MIN_CONTINUATION_WAIT, MAX_CONTINUATION_WAIT);
        let Admitted { questions, tool, .. } = request.call;
        let mut was_refused = false;
        for _ in 0..MAX_CONTINUATIONS {
            if deferral.forms.is_empty() {
                sleep(backoff.next_wait()).await;
            } else if was_refused {
                return render::input_not_given();
            }
            (request.state, request.answers) = (deferral.state, None);
            for (key, params) in deferral.forms {
                let answer = form::ask(questions, tool, &params).await;
                was_refused |= !matches!(answer, FormAnswer::Accepted(_));
                request.answers.get_or_insert_default().insert(key, form::result(answer));
            }
            match self.step(&request).await {
                Ok(Step::Deferred(next)) => deferral = next,
                Ok(Step::Ended(Called::NotSent(reason))) => return Called::Unknown(reason),
                Ok(Step::Ended(called)) => return called,
                Err(NotTaken(_)) => return Called::Unknown(CUT_OFF.into()),
            }
        }
        Called::Unknown(format!("the server put off its result over {MAX_CONTINUATIONS} times"))
    }

    async fn step(&self, request: &Request<'_>) -> Result<Step, NotTaken> {
        let call = request.call;
        let Ok(mut sent) = self.send(request).await else {
            let reason = "the connection to the server has just ended";
            return Ok(Step::Ended(Called::NotSent(reason.into())));
        };
        let placeholder = tokio::select! {
            biased;
            placeholder = sent.reply() => placeholder,
            _ = self.signals.lost() => sent.refusal().await,
        };
        let reply = sent.slot.take();
        let has_begun = sent.call_state.has_begun();
        drop(sent);
        Ok(Step::Ended(match (placeholder, reply) {
            (Err(ServiceError::TransportSend(error)), _) => self.undelivered(&error)?,
            (_, Some(reply)) => {
                let max_chars = call.max_chars;
                let wants_raw = call.wants_raw();
                let bytes = reply.text.len();
                let rendering = move || render::reply(reply, max_chars, wants_raw);
                return Ok(self.quota.work(bytes, rendering).await);
            }
            (Err(ServiceError::McpError(error)), None) if error.code == unreadable::CODE => {
                if error.message == Fault::Expired.to_string() {
                    self.signals.lose(Fault::Expired.with_fix());
                }
                Called::Unknown(error.message.into())
            }
            _ if !has_begun => {
                return Err(NotTaken(
                    "the connection to the server ended before the call went out",
                ));
            }
            _ => Called::Unknown(
                self.signals.read_fault.get().map_or(CUT_OFF.into(), Fault::to_string),
            ),
        }))
    }

    /// rmcp's `call_tool_once` would hide the request's id, and let a cancellation overtake it.
    async fn send(&self, own: &Request<'_>) -> Result<SentCall<'_>, ServiceError> {
        let Request { call, identify, .. } = *own;
        let call_state = Arc::new(CallState::new(call));
        let slot = ReplySlot::new(RequestKind::Call);
        let mut request = own.for_rmcp();
        request.extensions_mut().insert(call_state.clone());
        request.extensions_mut().insert(Arc::downgrade(&slot));
        let mut options = PeerRequestOptions::no_options();
        if identify {
            options.meta = Some(identity::of(&call.context));
        }
        let handle = self.peer.send_cancellable_request(request, options).await?;
        Ok(SentCall { caller: self, handle: Some(handle), call_state, slot, at: Instant::now() })
    }

    fn undelivered(&self, error: &DynamicTransportError) -> Result<Called, NotTaken> {
        let fault = Fault::of(error);
        let ends_connection = match fault {
            Fault::Expired | Fault::BrokenPipe => true,
            // Calls that are under way have sockets of their own, and may well finish.
            Fault::Unreachable(_)
            | Fault::Unauthorized(_)
            | Fault::RenewalDeclined
            | Fault::Status(401 | 404) => self.open.len() == 1,
            _ => false,
        };
        if ends_connection {
            self.signals.lose(fault.with_fix());
        }
        match fault {
            Fault::Expired => Err(NotTaken("the server keeps forgetting its sessions")),
            _ if fault.ran_nothing() => Ok(Called::NotSent(fault.to_string())),
            _ => Ok(Called::Unknown(fault.to_string())),
        }
    }

    pub(crate) fn peer(&self) -> &Peer<RoleClient> {
        &self.peer
    }

    /// What the server says of its use.
    pub(crate) fn instructions(&self, secrets: &Secrets) -> Option<String> {
        let text =
            self.peer.peer_info()?.instructions.clone().filter(|it| !it.trim().is_empty())?;
        Some(shorten(secrets.redact(&text).trim(), MAX_INSTRUCTIONS_CHARS).into_owned())
    }

    pub(crate) fn quota(&self) -> &Quota {
        &self.quota
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.signals.is_lost()
    }

    pub(crate) fn renew_old_list(&self) {
        if self.list_age.take_if_old() {
            self.signals.tools_changed.notify_one();
        }
    }

    pub(crate) async fn tools_changed(&self) {
        self.signals.tools_changed.notified().await;
    }

    /// Waits until nobody waits for a call, which their allowances bound. Cancellations do not
    /// count: one to a server that has stopped reading never goes out.
    pub(crate) async fn drained(&self) {
        self.awaited.close();
        while !self.awaited.is_empty() {
            self.awaited.wait().await;
        }
    }

    /// Waits until no call is open and every cancellation has gone out.
    pub(crate) async fn flushed(&self) {
        self.open.close();
        self.open.wait().await;
    }
}

/// Whether the server says, in its SDK's words, that it has no such tool.
fn misses_its_tool(output: &ToolOutput) -> bool {
    let words = first_bytes(&output.text, 200).to_lowercase();
    output.is_error
        && words.contains("tool")
        && ["unknown", "not found", "no such"].iter().any(|it| words.contains(it))
}

/// A call that is withdrawn if it is dropped before it goes out, and cancelled if before its reply.
struct SentCall<'a> {
    caller: &'a Caller,
    handle: Option<RequestHandle<RoleClient>>,
    call_state: Arc<CallState>,
    slot: Arc<ReplySlot>,
    at: Instant,
}

impl SentCall<'_> {
    async fn reply(&mut self) -> Result<ServerResult, ServiceError> {
        let handle = self.handle.as_mut().ok_or(ServiceError::TransportClosed)?;
        let reply = (&mut handle.rx).await.unwrap_or(Err(ServiceError::TransportClosed));
        self.handle = None;
        reply
    }

    /// Calls that go out together are turned away together, and the first refusal ends the
    /// connection. The others are worth a moment, since only a refusal proves that nothing ran.
    async fn refusal(&mut self) -> Result<ServerResult, ServiceError> {
        let wait =
            if self.call_state.delivered.initialized() { Duration::ZERO } else { REFUSAL_WAIT };
        timeout(wait, self.reply()).await.unwrap_or(Err(ServiceError::TransportClosed))
    }
}

impl Drop for SentCall<'_> {
    fn drop(&mut self) {
        // Also after the connection has failed: its writer may live on for a moment, and the call
        // goes to the next connection.
        if !self.call_state.has_begun() {
            return self.call_state.abandon();
        }
        let Some(mut handle) = self.handle.take() else { return };
        let call_state = self.call_state.clone();
        let delivery_deadline = self.at + DELIVERY_WAIT;
        call_state.abandon();
        // On a task, because a full pipe must not hold up the turn that is being stopped.
        self.caller.open.spawn(async move {
            let _ = timeout_at(delivery_deadline, call_state.delivered.wait()).await;
            if handle.rx.try_recv().is_err() {
                let _ = handle.cancel(Some("the caller stopped waiting".into())).await;
            }
        });
    }
}
