//! One client's MCP sessions, which the revisions before 2026-07-28 have.
//!
//! rmcp keeps any number of them, and lets a closed one's calls run on for five seconds. These are
//! bounded in number instead of in time, and their calls end with them.
//!
//! Every open session has one `Lease`. Each message and stream of the session holds a clone of it,
//! and a session with a clone outstanding is never evicted. At the bound, a new session replaces
//! the idle one that was used longest ago, or is refused if none is idle. Closing a session cancels
//! its lease, which ends its calls.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_server::session::local::{
    LocalSessionManager, LocalSessionManagerError, SessionTransport,
};
use rmcp::transport::streamable_http_server::session::{
    ServerSseMessage, SessionId, SessionManager,
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const MAX_SESSIONS: usize = 256;

pub(super) struct Sessions {
    inner: LocalSessionManager,
    /// Each open session's lease, and the time of its last use.
    open: Mutex<HashMap<SessionId, (Lease, Instant)>>,
    stop: CancellationToken,
}

/// A session is in use for as long as someone holds a clone of its lease.
#[derive(Clone, Default)]
pub(super) struct Lease(Arc<CancellationToken>);

impl Lease {
    /// A token that is cancelled when the session ends.
    pub(super) fn ended(&self) -> CancellationToken {
        CancellationToken::clone(&self.0)
    }

    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Keeps the lease for as long as `stream` lives. The closure exists only to own it.
    fn held_by<S: Stream>(self, stream: S) -> impl Stream<Item = S::Item> {
        stream.inspect(move |_| {
            let _held = &self;
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("this client has {MAX_SESSIONS} sessions in use; close one, or share one")]
    Full,
    #[error(transparent)]
    Inner(#[from] LocalSessionManagerError),
}

impl Sessions {
    pub(super) fn new(stop: CancellationToken) -> Self {
        let mut inner = LocalSessionManager::default();
        // rmcp's default of five minutes would cut short a call whose client has lost the
        // stream and will resume.
        inner.session_config.keep_alive = None;
        Self { inner, open: Mutex::default(), stop }
    }

    fn lease(&self, id: &SessionId) -> Result<Lease, LocalSessionManagerError> {
        let mut open = self.open.lock();
        let gone = || LocalSessionManagerError::SessionNotFound(id.clone());
        let (lease, used) = open.get_mut(id).ok_or_else(gone)?;
        *used = Instant::now();
        Ok(lease.clone())
    }

    /// The session that a new one must replace, if the bound is reached.
    fn to_evict(&self) -> Result<Option<SessionId>, Error> {
        let open = self.open.lock();
        if open.len() < MAX_SESSIONS {
            return Ok(None);
        }
        let idle = open.iter().filter(|(_, (lease, _))| !lease.is_in_use());
        let (oldest, _) = idle.min_by_key(|(_, (_, used))| *used).ok_or(Error::Full)?;
        Ok(Some(oldest.clone()))
    }
}

impl SessionManager for Sessions {
    type Error = Error;
    type Transport = SessionTransport;

    async fn create_session(&self) -> Result<(SessionId, SessionTransport), Error> {
        while let Some(to_evict) = self.to_evict()? {
            self.close_session(&to_evict).await?;
        }
        let (id, transport) = self.inner.create_session().await?;
        self.open.lock().insert(id.clone(), (Lease::default(), Instant::now()));
        Ok((id, transport))
    }

    async fn initialize_session(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<ServerJsonRpcMessage, Error> {
        Ok(self.inner.initialize_session(id, message).await?)
    }

    async fn has_session(&self, id: &SessionId) -> Result<bool, Error> {
        Ok(self.inner.has_session(id).await?)
    }

    async fn close_session(&self, id: &SessionId) -> Result<(), Error> {
        if let Some((lease, _)) = self.open.lock().remove(id) {
            lease.ended().cancel();
        }
        Ok(self.inner.close_session(id).await?)
    }

    async fn create_stream(
        &self,
        id: &SessionId,
        mut message: ClientJsonRpcMessage,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, Error> {
        message.insert_extension(self.lease(id)?);
        Ok(self.inner.create_stream(id, message).await?)
    }

    async fn accept_message(
        &self,
        id: &SessionId,
        mut message: ClientJsonRpcMessage,
    ) -> Result<(), Error> {
        message.insert_extension(self.lease(id)?);
        Ok(self.inner.accept_message(id, message).await?)
    }

    async fn create_standalone_stream(
        &self,
        id: &SessionId,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, Error> {
        let lease = self.lease(id)?;
        let notifications = self.inner.create_standalone_stream(id).await?;
        Ok(lease.held_by(notifications.take_until(self.stop.clone().cancelled_owned())))
    }

    async fn resume(
        &self,
        id: &SessionId,
        last_event_id: String,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, Error> {
        let lease = self.lease(id)?;
        Ok(lease.held_by(self.inner.resume(id, last_event_id).await?))
    }
}
