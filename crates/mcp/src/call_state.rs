//! How far one call has come, shared between its caller and the transport.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::model::{ClientJsonRpcMessage, GetExtensions, JsonRpcMessage};
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;
use turngate_gateway::ports::{Admitted, CallProgress, Questions};
use turngate_gateway::types::Tool;

/// Travels in a call's extensions, so that the transport knows whose request it is sending.
///
/// `begun`, `delivered` and `abandoned` are each set once and never cleared. A call that is
/// abandoned before it has begun is withdrawn, and certainly did not run. Once it has begun it may
/// have run, so it is never sent again unless the server's refusal proves that it did not.
pub(crate) struct CallState {
    pub(crate) tool: Arc<Tool>,
    pub(crate) turn: String,
    /// The session and the principal.
    pub(crate) caller: String,
    pub(crate) questions: Questions,
    pub(crate) progress: Arc<CallProgress>,
    pub(crate) delivered: SetOnce<()>,
    /// The call's first byte may have gone out.
    pub(crate) begun: AtomicBool,
    pub(crate) abandoned: CancellationToken,
}

impl CallState {
    pub(crate) fn new(call: &Admitted) -> Self {
        Self {
            tool: call.tool.clone(),
            turn: call.context.turn.to_string(),
            caller: format!("{} {}", call.context.session, call.context.principal.payer()),
            questions: call.questions.clone(),
            progress: call.progress.clone(),
            delivered: SetOnce::new(),
            begun: AtomicBool::new(false),
            abandoned: CancellationToken::new(),
        }
    }

    /// The state of `message`, if it is a call.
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
    pub(crate) async fn wait_abandoned(state: Option<&Self>) {
        match state {
            Some(state) => state.abandoned.cancelled().await,
            None => std::future::pending().await,
        }
    }
}
