//! Posting and typing.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use teloxide::payloads::{SendChatAction, SendMessage};
use teloxide::types::{ChatAction, ChatId, LinkPreviewOptions, MessageId, ParseMode, ThreadId};
use tokio::time::Instant;
use turngate_gateway::chat::{Chat, Habits, Id, Outgoing, Place, ROOM_FOR_MARK, Sent};
use turngate_markdown::{for_telegram, telegram_plain};

use crate::api::{Failure, FailureKind};
use crate::{Telegram, pings};

/// In UTF-16 units, without the markup.
const MAX_MESSAGE: usize = 4096;
/// Past this many chats in a flood wait at once, further ones are not remembered.
const MAX_FLOOD_WAITS: usize = 4096;

const NO_LINK_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

#[async_trait]
impl Chat for Telegram {
    fn render(&self, markdown: &str) -> Vec<String> {
        for_telegram(markdown, MAX_MESSAGE - ROOM_FOR_MARK)
    }

    async fn send(&self, outgoing: Outgoing<'_>) -> Sent {
        let Some(target) = Target::of(outgoing.place) else {
            return Sent::Never(format!("{:?} is no place on Telegram", outgoing.place));
        };
        if let Some(time) = self.flood_waits.left(target.chat) {
            return Sent::Wait { time, everywhere: false };
        }
        let Err(Failure { kind, reason }) = self.post(target, outgoing.text).await else {
            return Sent::Yes;
        };
        match kind {
            FailureKind::Flood(time) => {
                self.flood_waits.begin(target.chat, time);
                // Telegram does not say which limit was met, and those of one chat are the tightest.
                Sent::Wait { time, everywhere: false }
            }
            FailureKind::Migrated(chat) => Sent::Moved(Id::new(chat)),
            FailureKind::Unanswered => Sent::Maybe(reason),
            FailureKind::Refused | FailureKind::BadMarkup => Sent::Never(reason),
            FailureKind::Unavailable | FailureKind::BadToken | FailureKind::Conflict => {
                Sent::No(reason)
            }
        }
    }

    async fn typing(&self, place: &Place) {
        let Some(target) = Target::of(place).filter(|to| self.flood_waits.left(to.chat).is_none())
        else {
            return;
        };
        let mut action = SendChatAction::new(target.chat, ChatAction::Typing);
        action.message_thread_id = target.topic;
        match self.sends.call(action).await {
            Ok(IgnoredAny) => {}
            Err(Failure { kind: FailureKind::Flood(time), .. }) => {
                self.flood_waits.begin(target.chat, time);
            }
            Err(Failure { reason, .. }) => {
                tracing::debug!(chat = %place.chat, reason, "Telegram did not show typing");
            }
        }
    }

    fn habits(&self) -> Habits {
        // Typing lapses after five seconds, and a bot may send about 30 messages a second.
        Habits {
            typing_every: Duration::from_secs(4),
            typing_per_second: 15,
            nonce_memory: Duration::ZERO,
        }
    }
}

impl Telegram {
    async fn post(&self, target: Target, html: &str) -> Result<IgnoredAny, Failure> {
        match self.sends.call(target.formatted(html)).await {
            Err(Failure { kind: FailureKind::BadMarkup, reason }) => {
                tracing::warn!(
                    reason,
                    "Telegram refused a message's markup, so it goes as plain text"
                );
                self.sends.call(target.plain(html)).await
            }
            outcome => outcome,
        }
    }
}

#[derive(Clone, Copy)]
struct Target {
    chat: ChatId,
    topic: Option<ThreadId>,
}

impl Target {
    fn of(place: &Place) -> Option<Self> {
        let topic = place.topic.as_ref().map(|id| id.as_str().parse()).transpose().ok()?;
        Some(Self {
            chat: ChatId(place.chat.as_str().parse().ok()?),
            topic: topic.map(|id| ThreadId(MessageId(id))),
        })
    }

    /// A DM has no bystanders to ping, so names stay clickable there.
    fn is_group(self) -> bool {
        self.chat.0 < 0
    }

    fn formatted(self, html: &str) -> SendMessage {
        let html = if self.is_group() { pings::mute_html(html) } else { html.into() };
        SendMessage { parse_mode: Some(ParseMode::Html), ..self.message(html) }
    }

    fn plain(self, html: &str) -> SendMessage {
        let text = telegram_plain(html);
        self.message(if self.is_group() { pings::mute_plain(&text) } else { text })
    }

    fn message(self, text: String) -> SendMessage {
        SendMessage {
            message_thread_id: self.topic,
            link_preview_options: Some(NO_LINK_PREVIEW),
            ..SendMessage::new(self.chat, text)
        }
    }
}

/// Until when Telegram has asked us to leave each chat alone.
#[derive(Default)]
pub(crate) struct FloodWaits(Mutex<HashMap<ChatId, Instant>>);

impl FloodWaits {
    fn begin(&self, chat: ChatId, time: Duration) {
        let now = Instant::now();
        let mut waits = self.0.lock();
        waits.retain(|_, until| *until > now);
        if waits.len() < MAX_FLOOD_WAITS {
            let until = waits.entry(chat).or_insert(now);
            *until = (*until).max(now + time);
        }
    }

    fn left(&self, chat: ChatId) -> Option<Duration> {
        let left = self.0.lock().get(&chat)?.saturating_duration_since(Instant::now());
        (!left.is_zero()).then_some(left)
    }
}
