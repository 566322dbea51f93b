//! Watches the messages that pass between rmcp and a server. rmcp drops a late reply and a stray
//! one alike, and hands notifications to different places in different revisions; here all are seen.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, GetExtensions, GetMeta, JsonRpcMessage,
    NumberOrString, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::transport::Transport;
use tokio::sync::{Notify, SetOnce};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use turngate_gateway::ports::Admitted;
use turngate_gateway::types::Tool;
use turngate_gateway::util::text::shorten;

use crate::fault::Fault;
use crate::intake::{Intake, Slot};

/// How many cancelled calls are remembered, so that their late replies can be named.
const MAX_CANCELLED: usize = 1024;
const MAX_ID_CHARS: usize = 64;

/// What the parts of one connection tell each other.
#[derive(Default)]
pub(crate) struct Signals {
    lost: SetOnce<String>,
    /// Why we stopped reading its stdout.
    pub(crate) given_up: SetOnce<Fault>,
    pub(crate) tools_changed: Notify,
    /// Nobody waits for anything on this connection any more.
    pub(crate) dropped: CancellationToken,
}

impl Signals {
    /// The first reason stands.
    pub(crate) fn lose(&self, reason: impl Into<String>) {
        let _ = self.lost.set(reason.into());
    }

    pub(crate) async fn lost(&self) -> &str {
        self.lost.wait().await
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.lost.initialized()
    }
}

/// Rides in a call's extensions, and tells the wire whose it is.
pub(crate) struct Ticket {
    tool: Arc<Tool>,
    turn: String,
    progress: Arc<Notify>,
    pub(crate) delivered: SetOnce<()>,
    /// Its first byte may have gone out.
    begun: AtomicBool,
    abandoned: CancellationToken,
}

impl Ticket {
    pub(crate) fn new(call: &Admitted) -> Self {
        Self {
            tool: call.tool.clone(),
            turn: call.context.turn.to_string(),
            progress: call.progress.clone(),
            delivered: SetOnce::new(),
            begun: AtomicBool::new(false),
            abandoned: CancellationToken::new(),
        }
    }

    /// That of `message`, if it is a call.
    pub(crate) fn of(message: &ClientJsonRpcMessage) -> Option<Arc<Self>> {
        let JsonRpcMessage::Request(sent) = message else { return None };
        sent.request.extensions().get().cloned()
    }

    pub(crate) fn begin(&self) {
        self.begun.store(true, Ordering::Relaxed);
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.begun.load(Ordering::Relaxed)
    }

    pub(crate) fn abandon(&self) {
        self.abandoned.cancel();
    }

    /// Waits until the call is abandoned. Other messages never are.
    pub(crate) async fn abandonment(ticket: Option<&Self>) {
        match ticket {
            Some(ticket) => ticket.abandoned.cancelled().await,
            None => std::future::pending().await,
        }
    }
}

pub(crate) struct Wire<T> {
    inner: T,
    intake: Intake,
    signals: Arc<Signals>,
}

impl<T> Wire<T> {
    pub(crate) fn new(inner: T, signals: Arc<Signals>, intake: Intake) -> Self {
        Self { inner, intake, signals }
    }

    fn observe(&self, message: &ServerJsonRpcMessage) {
        match message {
            JsonRpcMessage::Response(reply) => self.observe_reply(&reply.id),
            JsonRpcMessage::Error(reply) => reply.id.iter().for_each(|id| self.observe_reply(id)),
            JsonRpcMessage::Notification(note) => match &note.notification {
                ServerNotification::ProgressNotification(progress) => {
                    self.intake.ledger.lock().progress(&progress.params.progress_token.0);
                }
                ServerNotification::ToolListChangedNotification(_) => {
                    self.signals.tools_changed.notify_one();
                }
                _ => {}
            },
            JsonRpcMessage::Request(_) => {}
        }
    }

    fn observe_reply(&self, id: &NumberOrString) {
        let server = self.intake.log.server();
        let mut ledger = self.intake.ledger.lock();
        let Some(id) = number(id).filter(|id| (0..ledger.next_id).contains(id)) else {
            if self.intake.log.has_room() {
                let id = shorten(&id.to_string(), MAX_ID_CHARS).into_owned();
                warn!(server, id, "reply to an id that was never sent");
            }
            return;
        };
        if let Some(call) = ledger.settle(id).filter(|call| call.abandoned.is_cancelled()) {
            let (tool, turn) = (&call.tool.name, &call.turn);
            info!(server, id, tool, turn, "late reply to a cancelled call, as expected");
        }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Wire<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let request = self.intake.ledger.lock().record(&message);
        let ticket = Ticket::of(&message);
        let ledger = self.intake.ledger.clone();
        let sending = self.inner.send(message);
        async move {
            let sent = sending.await;
            if let Some(ticket) = ticket {
                let _ = ticket.delivered.set(());
            }
            if let Some(id) = request.filter(|_| sent.is_err()) {
                ledger.lock().settle(id);
            }
            sent
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.inner.receive().await;
        match &message {
            Some(message) => self.observe(message),
            None => self.signals.lose("it broke off the exchange; check that it speaks MCP"),
        }
        message
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}

/// The calls that may still get a reply. rmcp numbers requests and progress tokens from zero.
#[derive(Default)]
pub(crate) struct Ledger {
    next_id: i64,
    /// By id, each with its progress token.
    open: HashMap<i64, (Arc<Ticket>, i64)>,
    /// By progress token.
    progress: HashMap<i64, Arc<Notify>>,
    cancelled: VecDeque<(i64, Arc<Ticket>)>,
    /// By id. Listings have one too.
    slots: HashMap<i64, Weak<Slot>>,
}

impl Ledger {
    pub(crate) fn has_call_under_way(&self) -> bool {
        self.open.values().any(|(call, _)| call.has_begun() && !call.abandoned.is_cancelled())
    }

    /// A reply's id as we wrote it, and the slot of whoever still waits for that reply.
    pub(crate) fn asker(
        &mut self,
        id: Option<NumberOrString>,
    ) -> (Option<NumberOrString>, Option<Arc<Slot>>) {
        match id.as_ref().and_then(number).and_then(|id| self.slots.remove_entry(&id)) {
            Some((id, slot)) => (Some(NumberOrString::Number(id)), slot.upgrade()),
            None => (id, None),
        }
    }

    /// Returns the id of a request.
    fn record(&mut self, message: &ClientJsonRpcMessage) -> Option<i64> {
        match message {
            JsonRpcMessage::Request(sent) => {
                let id = number(&sent.id)?;
                self.next_id = self.next_id.max(id + 1);
                self.slots.extend(sent.request.extensions().get().cloned().map(|slot| (id, slot)));
                if let Some(ticket) = Ticket::of(message) {
                    let token = number(&sent.request.get_meta().get_progress_token()?.0)?;
                    self.progress.insert(token, ticket.progress.clone());
                    self.open.insert(id, (ticket, token));
                }
                Some(id)
            }
            JsonRpcMessage::Notification(sent) => {
                if let ClientNotification::CancelledNotification(cancel) = &sent.notification {
                    self.cancel(number(cancel.params.request_id.as_ref()?)?);
                }
                None
            }
            _ => None,
        }
    }

    fn cancel(&mut self, id: i64) {
        let Some(ticket) = self.settle(id) else { return };
        if self.cancelled.len() == MAX_CANCELLED {
            self.cancelled.pop_front();
        }
        self.cancelled.push_back((id, ticket));
    }

    fn settle(&mut self, id: i64) -> Option<Arc<Ticket>> {
        self.slots.remove(&id);
        if let Some((ticket, token)) = self.open.remove(&id) {
            self.progress.remove(&token);
            return Some(ticket);
        }
        let place = self.cancelled.iter().position(|(cancelled, _)| *cancelled == id)?;
        self.cancelled.remove(place).map(|(_, ticket)| ticket)
    }

    fn progress(&self, token: &NumberOrString) {
        if let Some(progress) = number(token).and_then(|token| self.progress.get(&token)) {
            progress.notify_one();
        }
    }
}

/// Some servers hand our numbers back as text.
fn number(id: &NumberOrString) -> Option<i64> {
    match id {
        NumberOrString::Number(number) => Some(*number),
        NumberOrString::String(text) => text.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;
    use turngate_gateway::types::Effect;

    use super::*;

    /// Records a call whose progress token is its id plus 100, and returns where progress goes.
    fn call(ledger: &mut Ledger, id: i64) -> Arc<Notify> {
        let tool = Tool {
            name: "kit__slow".into(),
            server: "kit".into(),
            remote_name: "slow".into(),
            description: String::new(),
            schema: Arc::default(),
            hint: Effect::Reads,
        };
        let progress = Arc::new(Notify::new());
        let ticket = Ticket {
            tool: Arc::new(tool),
            turn: "1".into(),
            progress: progress.clone(),
            delivered: SetOnce::new(),
            begun: AtomicBool::new(false),
            abandoned: CancellationToken::new(),
        };
        let params = json!({"name": "slow", "_meta": {"progressToken": id + 100}});
        let message = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        let mut message: ClientJsonRpcMessage = serde_json::from_value(message).unwrap();
        message.insert_extension(Arc::new(ticket));
        ledger.record(&message).unwrap();
        progress
    }

    #[test]
    fn progress_reaches_its_own_call_and_only_while_that_is_open() {
        let mut ledger = Ledger::default();
        let calls = [1, 2, 3].map(|id| call(&mut ledger, id));
        ledger.settle(3);
        ledger.progress(&NumberOrString::String("102".into()));
        ledger.progress(&NumberOrString::Number(103));
        assert_eq!(calls.map(|call| call.notified().now_or_never()), [None, Some(()), None]);
    }

    #[test]
    fn only_the_latest_cancelled_calls_are_remembered() {
        let mut ledger = Ledger::default();
        for id in 0..3000 {
            call(&mut ledger, id);
            ledger.cancel(id);
        }
        let held = (ledger.open.len(), ledger.progress.len(), ledger.cancelled.len());
        assert_eq!(held, (0, 0, MAX_CANCELLED));
        assert!(ledger.settle(2999).is_some() && ledger.settle(0).is_none());
    }
}
