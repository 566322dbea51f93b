//! Turns an update into a message for the gateway, if it is one.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use turngate_gateway::NOT_ALLOWED;
use turngate_gateway::types::command::CommandSpec;
use turngate_gateway::types::{
    Attachment, Extras, Id, Membership, Message, Place, PlaceInfo, PlaceKind, Writer,
};

use crate::multipart::{Part, RecentParts};
use crate::wire::{self, Me, Update, User};
use crate::{NAME, addressing, content};

/// `None` for anything but a person's message to the bot. `later` is the rest of its batch.
pub(crate) fn read(
    update: &Update,
    later: &[Update],
    me: &Me,
    commands: &[CommandSpec],
    recent: &RecentParts,
) -> Option<(Message, Part)> {
    let raw = update.said()?;
    let message = match wire::Message::read(raw) {
        Ok(message) => message,
        Err(error) => {
            tracing::warn!(name: NOT_ALLOWED, update = update.id, %error, "skipped an unreadable Telegram message");
            return None;
        }
    };
    if message.content.is_empty() || is_by_bot(&message) {
        return None;
    }
    let author = author(&message)?;
    let part = Part::of(&message);
    let edited_at = edited_at(update, &message);
    let is_continuation = edited_at.is_none() && recent.is_continued_by(&part);
    let mut extras = Extras {
        attachments: message.content.files.clone(),
        quote: content::forwarded(raw, &message.content),
        more_follows: edited_at.is_none() && part.expects_more(next_from(&message, later).as_ref()),
        edited_at,
        withheld: None,
    };
    let text = if extras.quote.is_some() {
        // The words are somebody else's, so they neither address the bot nor command it.
        if !message.is_dm() && !is_continuation {
            return None;
        }
        String::new()
    } else {
        let text = match addressing::text_for(me, commands, &message) {
            Some(text) => text,
            None if is_continuation || album_addresses_bot(&message, later, me, commands) => {
                message.content.text.clone()
            }
            None => return None,
        };
        // Each part replies to the same message, which is worth reading once.
        if !is_continuation {
            add_replied_to(raw, me, &mut extras);
        }
        if text.starts_with('/') { text } else { message.content.after(&text) }
    };
    Some((Message { extras, ..to_message(&message, author, text) }, part))
}

/// For an update that [`read`] passes over: what was said in a group, and whether a bot said it.
pub(crate) fn overhear(update: &Update, later: &[Update], me: &Me) -> Option<(Message, bool)> {
    let raw = update.said()?;
    let message = wire::Message::read(raw).ok()?;
    let is_own = message.from.as_ref().is_some_and(|user| user.id == me.id);
    if message.is_dm() || is_own || message.content.is_empty() {
        return None;
    }
    let edited_at = edited_at(update, &message);
    let more_follows = Part::of(&message).expects_more(next_from(&message, later).as_ref());
    let mut extras = Extras {
        attachments: message.content.files.clone(),
        // A channel's post in its own group is the channel's own words.
        quote: content::forwarded(raw, &message.content).filter(|_| !message.is_automatic_forward),
        more_follows: edited_at.is_none() && more_follows,
        edited_at,
        withheld: None,
    };
    let text = if extras.quote.is_some() {
        String::new()
    } else if addressing::is_command(&message) {
        return None;
    } else if let Some(emoji) = raw["sticker"]["emoji"].as_str() {
        // As words, a sticker would be answered where no mention is needed.
        extras.attachments.push(Attachment::unreadable(format!("sticker {emoji}")));
        String::new()
    } else {
        add_replied_to(raw, me, &mut extras);
        message.content.words()
    };
    let overheard = Message { extras, ..to_message(&message, author(&message)?, text) };
    Some((overheard, is_by_bot(&message)))
}

/// A group that gets its first topic, or many members, gets a new id too.
pub(crate) fn note_migration(message: &Value) {
    if let Some(new) = message["migrate_to_chat_id"].as_i64() {
        let old = &message["chat"]["id"];
        tracing::warn!(
            name: NOT_ALLOWED,
            "the Telegram group {old} has become the supergroup {new}; put the new id wherever the \
             configuration has the old one"
        );
    }
}

fn add_replied_to(raw: &Value, me: &Me, extras: &mut Extras) {
    let writer = writer_of_quote(raw, me).unwrap_or(Writer::Outsider);
    if let Some((quote, files)) = content::replied_to(raw, writer) {
        extras.quote = Some(quote);
        extras.attachments.extend(files);
    }
}

/// None unless the message that is replied to was first written in this chat, by us or by a person.
fn writer_of_quote(raw: &Value, me: &Me) -> Option<Writer> {
    let quoted = raw.get("reply_to_message").filter(|_| raw.get("external_reply").is_none())?;
    if quoted.get("forward_origin").is_some() || quoted.get("via_bot").is_some() {
        return None;
    }
    let quoted = wire::Message::deserialize(quoted).ok()?;
    if quoted.from.as_ref().is_some_and(|user| user.id == me.id) {
        return Some(Writer::Us(Id::new(quoted.id)));
    }
    author(&quoted).filter(|_| !is_by_bot(&quoted)).map(|(id, _)| Writer::Person(id))
}

fn edited_at(update: &Update, message: &wire::Message) -> Option<Timestamp> {
    update.edited_message.as_ref()?;
    Timestamp::from_second(message.edit_date.unwrap_or(message.date)).ok()
}

/// Also for a channel's post that Telegram has copied into its group.
fn is_by_bot(message: &wire::Message) -> bool {
    let is_from_bot = message.from.as_ref().is_some_and(|user| user.is_bot);
    message.is_automatic_forward || is_from_bot && message.sender_chat.is_none()
}

/// A press of a button, as a message from the presser. `None` if its message is not one of a chat.
pub(crate) fn press(query: &Value) -> Option<Message> {
    let under = wire::Message::deserialize(&query["message"]).ok()?;
    let presser = person(&User::deserialize(&query["from"]).ok()?);
    Some(to_message(&under, presser, query["data"].as_str()?.into()))
}

fn to_message(
    message: &wire::Message,
    (author, author_name): (Id, String),
    text: String,
) -> Message {
    Message {
        id: Id::new(message.id),
        place: Place {
            platform: NAME.into(),
            chat: Id::new(message.chat.id),
            topic: message.topic().map(Id::new),
        },
        author,
        author_name,
        is_dm: message.is_dm(),
        text,
        sent_at: Timestamp::from_second(message.date).unwrap_or_else(|_| Timestamp::now()),
        extras: Extras::default(),
        place_info: place_info(message),
    }
}

fn place_info(message: &wire::Message) -> PlaceInfo {
    let title = message.chat.title.clone();
    if message.is_dm() {
        return PlaceInfo::default();
    }
    if message.topic().is_none() {
        return PlaceInfo { kind: PlaceKind::Group, name: title, within: String::new() };
    }
    let created = message.replied_to.as_ref().and_then(|it| it.forum_topic_created.as_ref());
    let name = created.and_then(|it| it["name"].as_str()).unwrap_or_default().into();
    PlaceInfo { kind: PlaceKind::Topic, name, within: title }
}

/// The next message from the same person in the same chat.
fn next_from(message: &wire::Message, later: &[Update]) -> Option<Part> {
    let person = message.from.as_ref()?.id;
    let mut later = later.iter().filter_map(|update| update.message.as_ref());
    let next =
        later.find(|it| it["chat"]["id"] == message.chat.id && it["from"]["id"] == person)?;
    Some(Part::of(&wire::Message::deserialize(next).ok()?))
}

/// An album's caption may be on any of its items.
fn album_addresses_bot(
    message: &wire::Message,
    later: &[Update],
    me: &Me,
    commands: &[CommandSpec],
) -> bool {
    let Some(album) = &message.album else { return false };
    let later = later.iter().filter_map(|update| update.message.as_ref());
    let items =
        later.filter(|it| it["media_group_id"] == *album && it["chat"]["id"] == message.chat.id);
    items.flat_map(wire::Message::read).any(|it| addressing::text_for(me, commands, &it).is_some())
}

fn author(message: &wire::Message) -> Option<(Id, String)> {
    // For an anonymous admin or a channel, `from` is a stand-in that all such senders share.
    if let Some(chat) = &message.sender_chat {
        return Some((Id::new(chat.id), chat.title.clone()));
    }
    message.from.as_ref().map(person)
}

/// Only a group or a channel has a negative id.
pub(crate) fn membership(message: &Message) -> Membership {
    Membership { is_anonymous: message.author.as_str().starts_with('-'), ..Membership::default() }
}

fn person(user: &User) -> (Id, String) {
    let name = format!("{} {}", user.first_name, user.last_name);
    (Id::new(user.id), name.trim().into())
}

#[cfg(test)]
mod tests;
