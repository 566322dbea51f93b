//! A session's calls in flight, so that an identical call can share one.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared, join_all};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use super::CallResult;
use crate::ports::CallProgress;
use crate::types::{CallIntent, CallKey, TurnId};

pub(super) type CallId = (TurnId, usize);
type Work = BoxFuture<'static, CallResult>;

#[derive(Default)]
pub(crate) struct InFlight(Mutex<Vec<Listed>>);

struct Listed {
    id: CallId,
    key: CallKey,
    work: WeakShared<Work>,
    /// Each handle holds a clone, which counts them.
    handles: Arc<()>,
    is_out: watch::Receiver<bool>,
    detached: Option<DetachedCall>,
}

/// A detached call, as people are told of it.
pub(crate) struct DetachedView {
    pub(crate) tool: String,
    pub(crate) age: Duration,
    /// What its server last said of its progress.
    pub(crate) text: Option<String>,
}

/// A call that goes on without its turn.
pub(super) struct DetachedCall {
    pub(super) intent: Arc<CallIntent>,
    /// False for a write that has timed out.
    pub(super) is_in_background: bool,
    pub(super) sent_at: Instant,
    pub(super) progress: Arc<CallProgress>,
    /// Cancels the call, and says whether the chat is still to be told.
    pub(super) stop: oneshot::Sender<bool>,
}

/// One caller's share in a call. Any handle drives the call, and dropping the last cancels it.
pub(super) struct CallHandle {
    work: Shared<Work>,
    is_out: watch::Receiver<bool>,
    _counted: Arc<()>,
}

impl CallHandle {
    /// True while the call is at its server, and false while it waits for the disk.
    pub(super) fn is_out(&self) -> watch::Receiver<bool> {
        self.is_out.clone()
    }
}

impl Future for CallHandle {
    type Output = CallResult;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<CallResult> {
        self.work.poll_unpin(context)
    }
}

impl InFlight {
    /// Lists `work`, in place of any earlier stage of that call, and returns its first handle.
    pub(super) fn list(
        &self,
        id: CallId,
        key: CallKey,
        is_out: watch::Receiver<bool>,
        detached: Option<DetachedCall>,
        work: Work,
    ) -> CallHandle {
        self.unlist(id);
        let work = work.shared();
        let handles = Arc::new(());
        if let Some(work) = work.downgrade() {
            let handles = Arc::clone(&handles);
            self.0.lock().push(Listed { id, key, work, handles, is_out: is_out.clone(), detached });
        }
        CallHandle { work, is_out, _counted: handles }
    }

    /// Returns how many handles the call has.
    pub(super) fn unlist(&self, id: CallId) -> usize {
        let mut calls = self.0.lock();
        let Some(position) = calls.iter().position(|listed| listed.id == id) else { return 0 };
        Arc::strong_count(&calls.remove(position).handles) - 1
    }

    /// A handle on the identical call. A repeatable call shares only one that is detached, since
    /// that one's outcome is unknown.
    pub(super) fn join(&self, key: &CallKey, repeatable: bool) -> Option<CallHandle> {
        let calls = self.0.lock();
        let shares =
            |listed: &&Listed| listed.key == *key && (listed.detached.is_some() || !repeatable);
        let listed = calls.iter().find(shares)?;
        Some(CallHandle {
            work: listed.work.upgrade()?,
            is_out: listed.is_out.clone(),
            _counted: Arc::clone(&listed.handles),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(super) fn is_in_background(&self, key: &CallKey) -> bool {
        let is_in_background =
            |it: &Listed| it.detached.as_ref().is_some_and(|it| it.is_in_background);
        self.0.lock().iter().any(|listed| listed.key == *key && is_in_background(listed))
    }

    pub(super) fn detached_count(&self) -> usize {
        self.0.lock().iter().filter(|listed| listed.detached.is_some()).count()
    }

    pub(crate) fn detached(&self) -> Vec<DetachedView> {
        let view = |call: &DetachedCall| DetachedView {
            tool: call.intent.tool.clone(),
            age: call.sent_at.elapsed(),
            text: call.progress.text(),
        };
        self.0.lock().iter().filter_map(|listed| listed.detached.as_ref().map(view)).collect()
    }

    /// Cancels the detached calls, and returns them with a wait until their ends are recorded. With
    /// `tells_chat`, each posts a line.
    pub(crate) fn stop_detached(
        &self,
        tells_chat: bool,
    ) -> (Vec<Arc<CallIntent>>, impl Future + use<>) {
        let cancelled: Vec<_> =
            self.0.lock().extract_if(.., |listed| listed.detached.is_some()).collect();
        let (mut intents, mut ends) = (Vec::new(), Vec::new());
        for Listed { work, detached, .. } in cancelled {
            let Some(DetachedCall { intent, stop, .. }) = detached else { continue };
            _ = stop.send(tells_chat);
            intents.push(intent);
            ends.extend(work.upgrade());
        }
        (intents, join_all(ends))
    }
}
