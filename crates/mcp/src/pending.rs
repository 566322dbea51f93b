//! The requests of one connection that have not been answered yet.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, GetExtensions, GetMeta, JsonRpcMessage,
    NumberOrString,
};
use tokio::time::Instant;
use turngate_gateway::ports::CallProgress;

use crate::call_state::CallState;
use crate::reply::ReplySlot;

/// How many cancelled calls are remembered, so that their late replies can be named.
const MAX_CANCELLED: usize = 1024;
/// For this long, a cancelled call may still be the one that asks something.
const MAY_STILL_ASK: Duration = Duration::from_mins(1);

/// The calls that may still get a reply. rmcp numbers requests and progress tokens from zero.
///
/// A call is in `open` and `progress` from when it is sent until it is answered, fails to go out or
/// is cancelled. A cancelled call moves to `cancelled`, so that its late reply can be named. A slot
/// goes with the first reply, or when its request leaves `open`.
#[derive(Default)]
pub(crate) struct PendingRequests {
    next_id: i64,
    /// By id, each with its progress token.
    open: HashMap<i64, (Arc<CallState>, i64)>,
    /// By progress token.
    progress: HashMap<i64, Arc<CallProgress>>,
    cancelled: VecDeque<(i64, Arc<CallState>, Instant)>,
    /// By id. Listings have one too.
    slots: HashMap<i64, Weak<ReplySlot>>,
    /// The requests that have no slot, such as the handshake.
    others: HashSet<i64>,
}

impl PendingRequests {
    pub(crate) fn was_sent(&self, id: i64) -> bool {
        (0..self.next_id).contains(&id)
    }

    /// Whether a reply with this id is still to come.
    pub(crate) fn awaits(&self, id: &NumberOrString) -> bool {
        number(id).is_some_and(|id| self.slots.contains_key(&id) || self.others.contains(&id))
    }

    pub(crate) fn only_call(&self) -> Option<NumberOrString> {
        self.open
            .keys()
            .next()
            .filter(|_| self.open.len() == 1)
            .map(|id| NumberOrString::Number(*id))
    }

    /// The calls that a server's question may belong to, the latest first. Only HTTP tells the `call`.
    /// Otherwise there are none unless all are one person's, so that it never reaches another.
    pub(crate) fn may_ask(&self, call: Option<i64>) -> Vec<Arc<CallState>> {
        let mut open: Vec<_> =
            self.open.iter().filter(|(id, _)| call.is_none_or(|call| call == **id)).collect();
        open.sort_by_key(|(id, _)| std::cmp::Reverse(**id));
        let open: Vec<_> = open.into_iter().map(|(_, (state, _))| Arc::clone(state)).collect();
        let recent =
            self.cancelled.iter().filter(|it| call.is_none() && it.2.elapsed() < MAY_STILL_ASK);
        let mut all = open.iter().chain(recent.map(|it| &it.1));
        if all.all(|it| open.first().is_some_and(|first| first.caller == it.caller)) {
            open
        } else {
            Vec::new()
        }
    }

    pub(crate) fn has_call_under_way(&self) -> bool {
        self.open.values().any(|(call, _)| call.has_begun() && !call.abandoned.is_cancelled())
    }

    /// A reply's id as we wrote it, and the slot of whoever still waits for that reply.
    pub(crate) fn take_slot(
        &mut self,
        id: Option<NumberOrString>,
    ) -> (Option<NumberOrString>, Option<Arc<ReplySlot>>) {
        match id.as_ref().and_then(number).and_then(|id| self.slots.remove_entry(&id)) {
            Some((id, slot)) => (Some(NumberOrString::Number(id)), slot.upgrade()),
            None => (id, None),
        }
    }

    /// Notes a message that is going out. Returns its id, if it is a request.
    pub(crate) fn record(&mut self, message: &ClientJsonRpcMessage) -> Option<i64> {
        match message {
            JsonRpcMessage::Request(sent) => {
                let id = number(&sent.id)?;
                self.next_id = self.next_id.max(id + 1);
                if let Some(slot) = sent.request.extensions().get::<Weak<ReplySlot>>() {
                    self.slots.insert(id, slot.clone());
                } else {
                    self.others.insert(id);
                }
                if let Some(state) = CallState::of(message) {
                    let token = number(&sent.request.get_meta().get_progress_token()?.0)?;
                    self.progress.insert(token, state.progress.clone());
                    self.open.insert(id, (state, token));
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
        let Some(state) = self.finish(id) else { return };
        if self.cancelled.len() == MAX_CANCELLED {
            self.cancelled.pop_front();
        }
        self.cancelled.push_back((id, state, Instant::now()));
    }

    pub(crate) fn finish(&mut self, id: i64) -> Option<Arc<CallState>> {
        self.slots.remove(&id);
        self.others.remove(&id);
        if let Some((state, token)) = self.open.remove(&id) {
            self.progress.remove(&token);
            return Some(state);
        }
        let index = self.cancelled.iter().position(|(cancelled, ..)| *cancelled == id)?;
        self.cancelled.remove(index).map(|(_, state, _)| state)
    }

    pub(crate) fn progress(&self, token: &NumberOrString, text: Option<&str>) {
        if let Some(progress) = number(token).and_then(|token| self.progress.get(&token)) {
            progress.report(text);
        }
    }
}

/// Some servers hand our numbers back as text.
pub(crate) fn number(id: &NumberOrString) -> Option<i64> {
    match id {
        NumberOrString::Number(number) => Some(*number),
        NumberOrString::String(text) => text.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use futures::FutureExt;
    use serde_json::json;
    use tokio::sync::SetOnce;
    use tokio_util::sync::CancellationToken;
    use turngate_gateway::ports::Questions;
    use turngate_gateway::types::{Effect, Tool};

    use super::*;

    /// Records a call whose progress token is its id plus 100, and returns where progress goes.
    fn call(pending: &mut PendingRequests, id: i64) -> Arc<CallProgress> {
        let tool = Tool {
            name: "kit__slow".into(),
            server: "kit".into(),
            remote_name: "slow".into(),
            description: String::new(),
            schema: Arc::default(),
            hint: Effect::Reads,
            is_open_world: None,
        };
        let progress = Arc::new(CallProgress::default());
        let state = CallState {
            tool: Arc::new(tool),
            turn: "1".into(),
            caller: "sam".into(),
            questions: Questions::default(),
            progress: progress.clone(),
            delivered: SetOnce::new(),
            begun: AtomicBool::new(false),
            abandoned: CancellationToken::new(),
        };
        let params = json!({"name": "slow", "_meta": {"progressToken": id + 100}});
        let message = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        let mut message: ClientJsonRpcMessage = serde_json::from_value(message).unwrap();
        message.insert_extension(Arc::new(state));
        pending.record(&message).unwrap();
        progress
    }

    #[test]
    fn progress_reaches_its_own_call_and_only_while_that_is_open() {
        let mut pending = PendingRequests::default();
        let calls = [1, 2, 3].map(|id| call(&mut pending, id));
        pending.finish(3);
        pending.progress(&NumberOrString::String("102".into()), None);
        pending.progress(&NumberOrString::Number(103), None);
        assert_eq!(calls.map(|call| call.reported().now_or_never()), [None, Some(()), None]);
    }

    #[test]
    fn only_the_latest_cancelled_calls_are_remembered() {
        let mut pending = PendingRequests::default();
        for id in 0..3000 {
            call(&mut pending, id);
            pending.cancel(id);
        }
        let held = (pending.open.len(), pending.progress.len(), pending.cancelled.len());
        assert_eq!(held, (0, 0, MAX_CANCELLED));
        assert!(pending.finish(2999).is_some() && pending.finish(0).is_none());
    }
}
