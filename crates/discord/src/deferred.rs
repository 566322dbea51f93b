//! The responses to slash commands, which show as "thinking" until they are filled in.
//!
//! The tokens that reach them are kept here alone, and only for as long as they work.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use secrecy::{ExposeSecret, SecretString};
use serenity::http::Route;
use serenity::model::id::{ApplicationId, InteractionId};
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use turngate_gateway::types::Id;

use crate::handover::Handover;
use crate::holds::Bucket;

/// Stands before an interaction's id, so that even after a restart it is not taken for a message's.
pub(crate) const COMMAND_MARK: char = '/';
/// A little under Discord's fifteen minutes.
const TOKEN_LIFE: Duration = Duration::from_secs(14 * 60 + 30);
/// Beyond that the oldest is forgotten, and its answer goes as an ordinary message.
const MAX_TOKENS: usize = 1024;

#[derive(Default)]
pub(crate) struct Deferrals(Mutex<VecDeque<Arc<Deferred>>>);

pub(crate) struct Deferred {
    id: InteractionId,
    application: ApplicationId,
    token: SecretString,
    expires: Instant,
    /// Fires once the attempt to acknowledge is over.
    acknowledged: CancellationToken,
    /// Held by the one request that is trying to fill it in.
    claim: Arc<tokio::sync::Mutex<()>>,
    filling: Mutex<Filling>,
    pub(crate) handover: Handover,
}

#[derive(PartialEq)]
pub(crate) enum Filling {
    /// Also after a request that was not confirmed, since the next one overwrites it.
    Open,
    Message(Id),
    /// Deleted, or out of the token's reach.
    Gone,
}

impl Deferrals {
    /// The response is left alone until the guard is dropped. None if it is known already.
    pub(crate) fn open(
        &self,
        id: InteractionId,
        application: ApplicationId,
        token: SecretString,
        handover: Handover,
    ) -> Option<DropGuard> {
        if self.find(|known| known.id == id).is_some() {
            return None;
        }
        let acknowledged = CancellationToken::new();
        let guard = acknowledged.clone().drop_guard();
        let (expires, filling) = (Instant::now() + TOKEN_LIFE, Mutex::new(Filling::Open));
        let mut all = self.0.lock();
        if all.len() == MAX_TOKENS {
            all.pop_front();
        }
        all.push_back(Arc::new(Deferred {
            id,
            application,
            token,
            expires,
            acknowledged,
            claim: Arc::default(),
            filling,
            handover,
        }));
        Some(guard)
    }

    /// The response to this command, unless it is known to be filled in. A request that is under
    /// way is waited for, or it could land on top of ours.
    pub(crate) async fn claim(&self, command: &Id) -> Option<(Arc<Deferred>, OwnedMutexGuard<()>)> {
        let id: InteractionId = command.as_str().strip_prefix(COMMAND_MARK)?.parse().ok()?;
        let deferred = self.find(|known| known.id == id)?;
        deferred.acknowledged.cancelled().await;
        let claim = Arc::clone(&deferred.claim).lock_owned().await;
        let is_open = *deferred.filling.lock() == Filling::Open;
        is_open.then_some((deferred, claim))
    }

    /// The commands whose responses may still show as "thinking".
    pub(crate) fn unfilled(&self) -> Vec<Id> {
        let all = self.unexpired();
        let open = all.iter().filter(|known| *known.filling.lock() == Filling::Open);
        open.map(|known| Id::new(format_args!("{COMMAND_MARK}{}", known.id))).collect()
    }

    pub(crate) fn filled_with(&self, message: &Id) -> Option<Arc<Deferred>> {
        self.find(|known| matches!(&*known.filling.lock(), Filling::Message(id) if id == message))
    }

    fn find(&self, wanted: impl Fn(&Deferred) -> bool) -> Option<Arc<Deferred>> {
        self.unexpired().iter().find(|known| wanted(known)).cloned()
    }

    fn unexpired(&self) -> MutexGuard<'_, VecDeque<Arc<Deferred>>> {
        let (mut all, now) = (self.0.lock(), Instant::now());
        while all.pop_front_if(|oldest| oldest.expires <= now).is_some() {}
        all
    }
}

impl Deferred {
    pub(crate) fn address(&self) -> (Bucket, Route<'_>) {
        let (application_id, token) = (self.application, self.token.expose_secret());
        let route = Route::WebhookOriginalInteractionResponse { application_id, token };
        (Bucket::Response(self.id), route)
    }

    pub(crate) fn set(&self, filling: Filling) {
        *self.filling.lock() = filling;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opened(count: u64) -> Deferrals {
        let all = Deferrals::default();
        for id in 1..=count {
            all.open(
                InteractionId::new(id),
                ApplicationId::new(1),
                "token".into(),
                Handover::default(),
            );
        }
        all
    }

    #[tokio::test]
    async fn a_response_is_claimed_by_one_request_at_a_time_until_one_is_confirmed() {
        let (all, command) = (opened(1), Id::new("/1"));
        assert!(all.claim(&Id::new(1)).await.is_none());
        let unconfirmed = all.claim(&command).await.unwrap();
        assert!(futures::FutureExt::now_or_never(all.claim(&command)).is_none());
        drop(unconfirmed);
        all.claim(&command).await.unwrap().0.set(Filling::Message(Id::new(7)));
        assert!(all.claim(&command).await.is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn tokens_are_bounded_in_number_and_age() {
        let all = opened(MAX_TOKENS as u64 + 1);
        assert!(all.claim(&Id::new("/1")).await.is_none());
        assert!(all.claim(&Id::new("/2")).await.is_some());
        tokio::time::advance(TOKEN_LIFE).await;
        assert!(all.claim(&Id::new("/3")).await.is_none());
        assert!(all.0.lock().is_empty());
    }
}
