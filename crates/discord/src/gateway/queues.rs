//! Passes events from the connection's thread to the queues that the rest of the crate reads.

use std::sync::Arc;

use tokio::sync::mpsc;
use turngate_gateway::NOT_ALLOWED;

use crate::incoming::{Event, Interaction};

/// Where events go. Interactions cannot wait behind the rest.
#[derive(Clone)]
pub(crate) struct Queues {
    pub(crate) events: mpsc::Sender<Event>,
    pub(crate) interactions: mpsc::Sender<Box<Interaction>>,
    /// Whether messages that cannot address the bot are of use.
    pub(crate) overhears: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl Queues {
    /// Waits for room, and so holds up the socket, only for what may concern the bot.
    pub(super) async fn push(&self, event: Event) {
        match event {
            Event::InteractionCreate(interaction) => {
                if self.interactions.try_send(interaction).is_err() {
                    tracing::warn!(name: NOT_ALLOWED, "too many Discord interactions at once; one is left to fail");
                }
            }
            Event::MessageCreate(ref post) if post.is_by_bot_user() => {}
            Event::MessageCreate(ref post) if !post.may_be_for_us() => {
                // Half of the queue is left to what may address the bot.
                let (chat, events) = (post.channel_id, &self.events);
                if (self.overhears)()
                    && (events.capacity() <= events.max_capacity() / 2
                        || events.try_send(event).is_err())
                {
                    tracing::warn!(name: NOT_ALLOWED, %chat, "too many events wait, so a message that does not mention the bot is skipped");
                }
            }
            event => _ = self.events.send(event).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn what_is_overheard_takes_half_of_the_queue_and_the_rest_waits_for_room() {
        let (events, inbox) = mpsc::channel(8);
        let queues =
            Queues { events, interactions: mpsc::channel(1).0, overhears: Arc::new(|| true) };
        let talk = json!({
            "id": "1", "channel_id": "2", "guild_id": "3", "author": { "id": "4" }, "type": 0,
            "content": "talk", "timestamp": "2027-01-01T00:00:00Z",
        });
        for _ in 0..100 {
            queues.push(Event::from_json("MESSAGE_CREATE", talk.clone()).unwrap()).await;
        }
        assert_eq!(inbox.len(), 4);
        let accepted = (0..100).filter_map(|_| queues.push(Event::Resumed {}).now_or_never());
        assert_eq!((accepted.count(), inbox.len()), (4, 8));
    }
}
