//! The chats that Telegram has asked us to leave alone for a while.

use std::time::Duration;

use teloxide::types::ChatId;
use turngate_gateway::util::cooldowns::Cooldowns;

/// Past this many chats in a flood wait at once, further ones are not remembered.
const MAX_FLOOD_WAITS: usize = 4096;

#[derive(Default)]
pub(crate) struct FloodWaits {
    waits: Cooldowns<ChatId>,
}

impl FloodWaits {
    pub(crate) fn begin(&mut self, chat: ChatId, time: Duration) {
        if self.waits.waiting() < MAX_FLOOD_WAITS {
            self.waits.start(chat, time);
        }
    }

    pub(crate) fn left(&self, chat: ChatId) -> Option<Duration> {
        self.waits.left(&chat)
    }
}
