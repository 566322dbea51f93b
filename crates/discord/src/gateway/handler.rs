//! Passes events from the connection's thread to the queues that the rest of the crate reads.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serenity::client::{Context, RawEventHandler};
use serenity::model::event::Event as SerenityEvent;
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::TrySendError;
use turngate_gateway::NOT_ALLOWED;

use super::events;
use super::thread_state::ThreadState;
use crate::incoming::{Event, Interaction};

const WHILE_QUEUE_IS_FULL: Duration = Duration::from_millis(5);

/// Where events go. Interactions cannot wait behind the rest.
#[derive(Clone)]
pub(crate) struct Queues {
    pub(crate) events: mpsc::Sender<Event>,
    pub(crate) interactions: mpsc::Sender<Box<Interaction>>,
}

pub(super) struct Handler {
    pub(super) queues: Queues,
    pub(super) state: Arc<ThreadState>,
}

#[async_trait]
impl RawEventHandler for Handler {
    async fn raw_event(&self, _: Context, event: SerenityEvent) {
        let Some(mut event) = events::convert(event) else { return };
        if let Event::MessageCreate(post) = &mut event
            && *self.state.liveness.live.borrow()
        {
            post.arrived_live = Some(Instant::now());
        }
        if matches!(event, Event::Ready { .. } | Event::Resumed {}) {
            self.state.liveness.live.send_replace(true);
        }
        match event {
            Event::InteractionCreate(interaction) => {
                if self.queues.interactions.try_send(interaction).is_err() {
                    tracing::warn!(name: NOT_ALLOWED, "too many Discord interactions at once; one is left to fail");
                }
            }
            event => self.push(event),
        }
    }
}

impl Handler {
    /// Blocks rather than awaits. Tasks that awaited room could pass each other, and the runner
    /// would go on reading and spawning more of them, without bound.
    fn push(&self, mut event: Event) {
        while let Err(TrySendError::Full(returned)) = self.queues.events.try_send(event) {
            event = returned;
            self.state.liveness.note_progress();
            thread::sleep(WHILE_QUEUE_IS_FULL);
        }
    }
}

#[cfg(test)]
mod tests {
    use serenity::model::id::GuildId;

    use super::*;

    #[test]
    fn a_full_queue_loses_nothing_and_holds_the_thread_only_while_it_has_a_reader() {
        let (events, mut inbox) = mpsc::channel(2);
        let handler = Handler {
            queues: Queues { events, interactions: mpsc::channel(1).0 },
            state: Arc::default(),
        };
        let state = Arc::clone(&handler.state);
        let writer = thread::spawn(move || {
            (1..=100).for_each(|id| handler.push(Event::GuildDelete { id: GuildId::new(id) }));
        });
        while !state.liveness.take_progress() {
            thread::yield_now();
        }
        for expected in 1..=20 {
            let event = inbox.blocking_recv();
            assert!(matches!(event, Some(Event::GuildDelete { id }) if id == expected));
        }
        drop(inbox);
        writer.join().unwrap();
    }
}
