//! The DM channels of the people who are addressed as `@<user>`.

use std::collections::HashMap;

use parking_lot::Mutex;
use serenity::model::id::{ChannelId, UserId};
use tokio::time::timeout;
use turngate_gateway::ports::Sent;

use super::outcome::to_sent;
use crate::rest::{Bucket, HANDSHAKE_LIMIT, Rest, open_dm};

/// With more people than this, all are forgotten, and their DMs are opened again as needed.
const MAX_REMEMBERED: usize = 4096;

#[derive(Default)]
pub(super) struct Dms(Mutex<HashMap<UserId, ChannelId>>);

impl Dms {
    fn known(&self, user: UserId) -> Option<ChannelId> {
        self.0.lock().get(&user).copied()
    }

    /// Opening a DM posts nothing, so no failure here leaves a post in doubt. That is why it has a
    /// time limit of its own: the gateway's would count as a lost response.
    pub(super) async fn open(&self, rest: &Rest, user: UserId) -> Result<ChannelId, Sent> {
        if let Some(channel) = self.known(user) {
            return Ok(channel);
        }
        if let Some(limit) = rest.rate_limits.lock().remaining(Bucket::OpenDm) {
            return Err(limit.into());
        }
        let failed = |reason: &str| format!("the DM with {user} could not be opened: {reason}");
        let sent = match timeout(HANDSHAKE_LIMIT, rest.call_in(Bucket::OpenDm, open_dm(user))).await
        {
            Ok(Ok(response)) => to_sent(Ok(response)),
            Ok(Err(error)) => Sent::No(error.to_string()),
            Err(_) => Sent::No("Discord did not answer in time".into()),
        };
        match sent {
            Sent::Yes(id) => {
                let channel = id.and_then(|id| id.as_str().parse().ok());
                let channel =
                    channel.ok_or_else(|| Sent::No(failed("the response names no channel")))?;
                self.remember(user, channel);
                Ok(channel)
            }
            Sent::No(reason) | Sent::Maybe(reason) | Sent::ServerError(reason) => {
                Err(Sent::No(failed(&reason)))
            }
            Sent::Never(reason) | Sent::Filtered(reason) => Err(Sent::Never(failed(&reason))),
            Sent::Wait { .. } | Sent::Moved(_) => Err(sent),
        }
    }

    fn remember(&self, user: UserId, channel: ChannelId) {
        let mut channels = self.0.lock();
        if channels.len() >= MAX_REMEMBERED {
            channels.clear();
        }
        channels.insert(user, channel);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_dm_is_remembered_within_the_bound() {
        let dms = Dms::default();
        for id in 1..=3 * MAX_REMEMBERED as u64 {
            dms.remember(UserId::new(id), ChannelId::new(id + 1));
            assert_eq!(dms.known(UserId::new(id)), Some(ChannelId::new(id + 1)));
            assert!(dms.0.lock().len() <= MAX_REMEMBERED);
        }
    }
}
