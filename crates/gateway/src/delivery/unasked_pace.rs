//! The pace of posts that nobody has asked for. They wait in lines of their own, before they ask
//! for a permit, so that a thousand reminders hold up no answer.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Mutex as Line;
use tokio::time::{Instant, sleep, sleep_until};

use super::chat_queues::ChatQueues;
use crate::types::Id;
use crate::util::cooldowns::Cooldowns;

pub(super) struct UnaskedPace {
    /// When the next post may go, in any chat.
    next: Line<Instant>,
    /// Only the first post in a chat's line joins that for all chats, so a busy chat delays no other.
    chats: ChatQueues,
    gaps: Mutex<Cooldowns<Id>>,
}

impl UnaskedPace {
    pub(super) fn new() -> Self {
        Self {
            next: Line::new(Instant::now()),
            chats: ChatQueues::default(),
            gaps: Mutex::default(),
        }
    }

    /// Returns when a post to `chat` may go, in the order of asking.
    pub(super) async fn wait(
        &self,
        chat: &Id,
        gap_in_chat: Duration,
        gap: Duration,
        can_send: impl Future<Output = ()>,
    ) {
        let _first_in_chat = self.chats.reach_front(chat).await;
        let left = self.gaps.lock().left(chat);
        if let Some(left) = left {
            sleep(left).await;
        }
        let mut next = self.next.lock().await;
        if *next > Instant::now() {
            sleep_until(*next).await;
        }
        can_send.await;
        *next = Instant::now() + gap;
        self.gaps.lock().start(chat.clone(), gap_in_chat);
    }
}
