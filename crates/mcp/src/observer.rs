//! Watches the messages that pass between rmcp and a server. rmcp drops a late reply and a stray
//! one alike, and hands notifications to different places in different revisions; here all are seen.

use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, GetExtensions, GetMeta, JsonRpcMessage, NumberOrString,
    RequestMetaObject, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::transport::Transport;
use tracing::{info, warn};
use turngate_gateway::util::text::shorten;

use crate::call_state::CallState;
use crate::decoder::Decoder;
use crate::pending::number;
use crate::reason::Reason;
use crate::signals::Signals;

const MAX_ID_CHARS: usize = 64;

pub(crate) struct Observer<T> {
    inner: T,
    decoder: Decoder,
    signals: Arc<Signals>,
}

impl<T> Observer<T> {
    pub(crate) fn new(inner: T, signals: Arc<Signals>, decoder: Decoder) -> Self {
        Self { inner, decoder, signals }
    }

    fn observe(&self, message: &ServerJsonRpcMessage) {
        match message {
            JsonRpcMessage::Response(reply) => self.observe_reply(&reply.id),
            JsonRpcMessage::Error(reply) => {
                if let Some(id) = &reply.id {
                    self.observe_reply(id);
                }
            }
            JsonRpcMessage::Notification(note) => match &note.notification {
                ServerNotification::ProgressNotification(progress) => {
                    let text = progress.params.message.as_deref();
                    self.decoder.pending.lock().progress(&progress.params.progress_token.0, text);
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
        let server = self.decoder.log.server();
        let mut pending = self.decoder.pending.lock();
        let Some(id) = number(id).filter(|id| pending.was_sent(*id)) else {
            if self.decoder.log.has_room() {
                let id = shorten(&id.to_string(), MAX_ID_CHARS).into_owned();
                warn!(server, id, "reply to an id that was never sent");
            }
            return;
        };
        if let Some(call) = pending.finish(id).filter(|call| call.abandoned.is_cancelled()) {
            let tool = &call.tool.name;
            let turn = &call.turn;
            info!(server, id, tool, turn, "late reply to a cancelled call, as expected");
        }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Observer<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        drop_token_of_listing(&mut message);
        let request = self.decoder.pending.lock().record(&message);
        let state = CallState::of(&message);
        let pending = self.decoder.pending.clone();
        let sending = self.inner.send(message);
        async move {
            let sent = sending.await;
            if let Some(state) = state {
                let _ = state.delivered.set(());
            }
            if let Some(id) = request
                && sent.is_err()
            {
                pending.lock().finish(id);
            }
            sent
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.inner.receive().await;
        match &message {
            Some(message) => self.observe(message),
            None => self
                .signals
                .lose(Reason::new("it broke off the exchange", "check that it speaks MCP")),
        }
        message
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}

/// rmcp asks for the progress of every request, and some servers refuse a listing that does.
fn drop_token_of_listing(message: &mut ClientJsonRpcMessage) {
    if let JsonRpcMessage::Request(sent) = message
        && matches!(sent.request, ClientRequest::ListToolsRequest(_))
    {
        sent.request.get_meta_mut().remove("progressToken");
        if sent.request.get_meta().is_empty() {
            sent.request.extensions_mut().remove::<RequestMetaObject>();
        }
    }
}
