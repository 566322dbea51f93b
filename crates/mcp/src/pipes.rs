//! A child's stdin and stdout as a transport. rmcp's own cannot withdraw a call that waits its turn.

use std::io;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;

use crate::stdin::Stdin;

pub(crate) struct Pipes {
    /// None once closed.
    pub(crate) stdin: Option<Arc<Stdin>>,
    pub(crate) messages: BoxStream<'static, ServerJsonRpcMessage>,
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let stdin = self.stdin.clone();
        async move { stdin.ok_or(io::ErrorKind::NotConnected)?.send(message).await }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.messages.next().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.stdin = None;
        Ok(())
    }
}
