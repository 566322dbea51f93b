//! The gateway, with the operator's orders added to the transcript.

use std::ops::Deref;

use turngate_gateway::ports::NotAccepted;
use turngate_gateway::types::SessionId;
use turngate_gateway::{EpisodeView, Gateway};

use super::{Seen, Transcript};

pub(crate) struct Observed {
    pub(super) gateway: Gateway,
    pub(super) seen: Transcript,
}

impl Observed {
    pub(crate) async fn reset(
        &self,
        session: &SessionId,
    ) -> Result<Option<EpisodeView>, NotAccepted> {
        self.seen.add(Seen::ResetOrdered(session.clone()));
        self.gateway.reset(session).await
    }

    pub(crate) async fn forget(&self, session: &SessionId) -> Result<usize, NotAccepted> {
        self.seen.add(Seen::ForgetOrdered(session.clone()));
        self.gateway.forget(session).await
    }
}

impl Deref for Observed {
    type Target = Gateway;

    fn deref(&self) -> &Gateway {
        &self.gateway
    }
}
