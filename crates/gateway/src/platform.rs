//! One chat platform, paced so that a crowd cannot earn the bot a ban.

use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::chat::{Chat, Habits, Link, Outgoing, Place, Sent};
use crate::text::Span;
use async_trait::async_trait;

const SENDS_IN_FLIGHT: usize = 32;
/// A send that takes longer gives up its place, so that a stuck chat holds up no other.
const SLOW_SEND: Duration = Duration::from_secs(2);
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// An answer that comes sooner needs no typing, and cannot be overtaken by it.
const TYPING_AFTER: Duration = Duration::from_millis(200);

pub(crate) struct Platform {
    chat: Arc<dyn Chat>,
    pub(crate) habits: Habits,
    pub(crate) link: Mutex<Link>,
    sends: Semaphore,
    /// The platform asked us to send nothing, anywhere, before this.
    paused_until: Mutex<Instant>,
    /// When the current second began, and the typing requests made in it.
    typed: Mutex<(Instant, u32)>,
}

impl Platform {
    pub(crate) fn new(chat: Arc<dyn Chat>) -> Self {
        Self {
            habits: chat.habits(),
            chat,
            link: Mutex::new(Link::Connecting),
            sends: Semaphore::new(SENDS_IN_FLIGHT),
            paused_until: Mutex::new(Instant::now()),
            typed: Mutex::new((Instant::now(), 0)),
        }
    }

    /// None if there is nothing to show, or the renderer panicked on this text.
    pub(crate) fn render(&self, markdown: &str) -> Option<Vec<String>> {
        let parts = catch_unwind(AssertUnwindSafe(|| self.chat.render(markdown)));
        parts.ok().filter(|parts| !parts.is_empty())
    }

    /// Waits until one more send may go out.
    pub(crate) async fn clearance(&self) -> Option<SemaphorePermit<'_>> {
        let permit = self.sends.acquire().await.ok();
        while let Some(until) = self.pause() {
            sleep_until(until).await;
        }
        permit
    }

    fn pause(&self) -> Option<Instant> {
        Some(*self.paused_until.lock()).filter(|until| *until > Instant::now())
    }

    pub(crate) async fn send(
        &self,
        outgoing: Outgoing<'_>,
        clearance: Option<SemaphorePermit<'_>>,
    ) -> Sent {
        let mut request = pin!(timeout(SEND_TIMEOUT, self.chat.send(outgoing)));
        let prompt = timeout(SLOW_SEND, &mut request).await;
        drop(clearance);
        let sent = match prompt {
            Ok(sent) => sent,
            Err(_) => request.await,
        };
        if let Ok(Sent::Wait { time, everywhere: true }) = sent
            && let Some(until) = Instant::now().checked_add(time)
        {
            let mut paused_until = self.paused_until.lock();
            *paused_until = until.max(*paused_until);
        }
        sent.unwrap_or_else(|_| Sent::Maybe(format!("no response in {}", Span(SEND_TIMEOUT))))
    }

    /// Shows typing until dropped.
    pub(crate) async fn keep_typing(&self, place: &Place) -> Infallible {
        sleep(TYPING_AFTER).await;
        loop {
            let renewal = Instant::now() + self.habits.typing_every;
            if self.may_type() {
                // A request that hangs gives way to the next.
                _ = timeout(self.habits.typing_every, self.chat.typing(place)).await;
            }
            sleep_until(renewal).await;
        }
    }

    fn may_type(&self) -> bool {
        if self.pause().is_some() || self.sends.available_permits() == 0 {
            return false;
        }
        let (second, requests) = &mut *self.typed.lock();
        if second.elapsed() >= Duration::from_secs(1) {
            (*second, *requests) = (Instant::now(), 0);
        }
        *requests += 1;
        *requests <= self.habits.typing_per_second
    }
}

/// Stands in for the platform of an `/mcp` client's session, which has no chat to say anything in.
pub(crate) struct NoChat;

#[async_trait]
impl Chat for NoChat {
    fn render(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    async fn send(&self, _: Outgoing<'_>) -> Sent {
        Sent::Never("this session has no chat".into())
    }

    async fn typing(&self, _: &Place) {}

    fn habits(&self) -> Habits {
        Habits::default()
    }
}
