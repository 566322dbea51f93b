//! Turns an update into a message for the gateway, if it is one.

use jiff::Timestamp;
use turngate_gateway::chat::{Id, Message, Place};

use crate::wire::{self, Me, Update};
use crate::{NAME, addressing};

/// A forum's first topic. Sending to it by its id fails.
const GENERAL_TOPIC: i32 = 1;

/// `None` for anything but a person's message to the bot.
pub(crate) fn read(update: Update, me: &Me) -> Option<Message> {
    let message: wire::Message = serde_json::from_value(update.message?)
        .inspect_err(|error| {
            tracing::warn!(update = update.id, %error, "skipped an unreadable Telegram message");
        })
        .ok()?;
    if message.is_service() || message.is_automatic_forward {
        return None;
    }
    let (author, author_name) = author(&message)?;
    let text = addressing::text_for(me, &message)?;
    // Outside forums the thread id marks a mere chain of replies.
    let topic = message.thread.filter(|id| message.in_topic && *id != GENERAL_TOPIC);
    Some(Message {
        id: Id::new(message.id),
        place: Place {
            platform: NAME.into(),
            chat: Id::new(message.chat.id),
            topic: topic.map(Id::new),
        },
        author,
        author_name,
        direct: message.is_direct(),
        text,
        sent_at: Timestamp::from_second(message.date).unwrap_or_else(|_| Timestamp::now()),
    })
}

fn author(message: &wire::Message) -> Option<(Id, String)> {
    // For an anonymous admin or a channel, `from` is a stand-in that all such senders share.
    if let Some(chat) = &message.sender_chat {
        return Some((Id::new(chat.id), chat.title.clone()));
    }
    let user = message.from.as_ref().filter(|user| !user.is_bot)?;
    let name = format!("{} {}", user.first_name, user.last_name);
    Some((Id::new(user.id), name.trim().into()))
}

#[cfg(test)]
mod tests;
