//! The waits that Discord has asked for and that are not yet over.

use std::collections::HashMap;

use serenity::model::id::{ChannelId, GuildId, InteractionId};
use tokio::time::Instant;

use crate::rest::Hold;

/// Discord limits each kind of request in each channel or guild apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bucket {
    Post(ChannelId),
    Edit(ChannelId),
    Delete(ChannelId),
    /// Held by us alone, where the bot may post but not reply.
    Reply(ChannelId),
    Response(InteractionId),
    Commands,
    Typing(ChannelId),
    History(ChannelId),
    Member(GuildId),
    OpenDm,
}

/// A bucket with room in it takes no memory.
#[derive(Default)]
pub(crate) struct Holds {
    everywhere: Option<Instant>,
    buckets: HashMap<Bucket, Instant>,
    /// Twice what the last sweep left, which bounds the map at a constant cost per hold.
    sweep_at: usize,
}

impl Holds {
    /// What remains of the wait that stands in the way of this request.
    pub(crate) fn on(&self, bucket: Bucket) -> Option<Hold> {
        let now = Instant::now();
        let remaining = |until: Option<Instant>, everywhere| {
            until.filter(|until| *until > now).map(|until| Hold { time: until - now, everywhere })
        };
        remaining(self.everywhere, true).or(remaining(self.buckets.get(&bucket).copied(), false))
    }

    /// Responses come in any order, so a hold is only ever lengthened.
    pub(crate) fn add(&mut self, bucket: Bucket, hold: Hold) {
        let now = Instant::now();
        if self.buckets.len() >= self.sweep_at {
            self.buckets.retain(|_, until| *until > now);
            self.sweep_at = 2 * self.buckets.len();
        }
        let until = if hold.everywhere {
            self.everywhere.get_or_insert(now)
        } else {
            self.buckets.entry(bucket).or_insert(now)
        };
        *until = (now + hold.time).max(*until);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::advance;

    use super::*;

    const HERE: ChannelId = ChannelId::new(1);
    const THERE: ChannelId = ChannelId::new(2);

    fn hold(seconds: u64, everywhere: bool) -> Hold {
        Hold { time: Duration::from_secs(seconds), everywhere }
    }

    #[tokio::test(start_paused = true)]
    async fn a_hold_covers_its_own_bucket_until_it_is_over() {
        let mut holds = Holds::default();
        holds.add(Bucket::Post(HERE), hold(5, false));
        holds.add(Bucket::Post(HERE), hold(1, false));
        advance(Duration::from_secs(2)).await;
        assert_eq!(holds.on(Bucket::Post(HERE)), Some(hold(3, false)));
        assert_eq!(holds.on(Bucket::Typing(HERE)), None);
        assert_eq!(holds.on(Bucket::Post(THERE)), None);
        advance(Duration::from_secs(3)).await;
        assert_eq!(holds.on(Bucket::Post(HERE)), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_global_hold_covers_every_bucket() {
        let mut holds = Holds::default();
        holds.add(Bucket::Post(HERE), hold(5, true));
        assert_eq!(holds.on(Bucket::Typing(THERE)), Some(hold(5, true)));
    }

    #[tokio::test(start_paused = true)]
    async fn holds_that_are_over_are_forgotten() {
        let mut holds = Holds::default();
        for channel in 1..=10_000 {
            holds.add(Bucket::Post(ChannelId::new(channel)), hold(10, false));
            advance(Duration::from_secs(1)).await;
            assert!(holds.buckets.len() <= 20);
        }
    }
}
