//! All that a person can see in a message: its words, its files, and other people's messages in it.
//!
//! These are read field by field, so that one of an unknown shape costs nothing but itself.

mod entities;
mod fields;
mod files;
mod objects;
mod rich;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use turngate_gateway::NOT_ALLOWED;
use turngate_gateway::types::{Attachment, Quote, Writer, command};
use turngate_gateway::util::text::quoted;

use crate::wire::Entity;

/// What one message shows, apart from any that it quotes.
#[derive(Default)]
pub(crate) struct Content {
    /// Its text or caption.
    pub(crate) text: String,
    pub(crate) entities: Vec<Entity>,
    /// Words for all else that is no file.
    pub(crate) description: String,
    pub(crate) files: Vec<Attachment>,
}

impl Content {
    pub(crate) fn of(message: &Value) -> Self {
        Self::read(message, message.get("forward_origin").is_none())
    }

    fn read(message: &Value, may_be_command: bool) -> Self {
        let mut files = files::of(message);
        files.extend(objects::poll_media(message).flat_map(files::of));
        let (text, entities) = if let Some(rich_message) = message.get("rich_message") {
            let flattened = rich::flatten(rich_message);
            files.extend(flattened.files);
            if flattened.text.is_empty() && files.is_empty() {
                files.push(Attachment::unreadable("rich message"));
            }
            (flattened.text, flattened.mentions)
        } else {
            let (written, entities) = match message.get("caption") {
                Some(caption) => (caption, &message["caption_entities"]),
                None => (&message["text"], &message["entities"]),
            };
            // A command's arguments stay as they were typed.
            if may_be_command && is_command(text(written)) {
                (text(written).into(), entities_in(entities))
            } else {
                with_entities(written, entities)
            }
        };
        // A preview may stay though its address has been taken out of the text.
        let preview = message["link_preview_options"]["url"].as_str();
        let preview = preview.filter(|url| !text.contains(url)).map(|url| format!("(link) {url}"));
        let described = [objects::described(message), preview, objects::buttons(message)];
        let description = objects::lines(described.into_iter().flatten());
        let mut content = Self { text, entities, description, files };
        content.note_unknown(message);
        content
    }

    /// A new field is the message's content if it has no other, and is otherwise taken for a detail.
    fn note_unknown(&mut self, message: &Value) {
        let Some(field) = fields::unknown(message).next() else { return };
        let has_text = message.get("text").is_some() || message.get("rich_message").is_some();
        if has_text
            || !self.files.is_empty()
            || !self.description.is_empty()
            || fields::is_notice(message)
        {
            tracing::info!(name: NOT_ALLOWED, field = %quoted(field), "a Telegram message has a field that this release does not read");
        } else {
            self.files.push(Attachment::unreadable(field.replace('_', " ")));
        }
    }

    /// Such as a note that somebody joined, or pinned a message.
    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty() && self.description.is_empty() && self.files.is_empty()
    }

    /// `text` is the message's own, or what is left of that without the bot's name.
    pub(crate) fn after(&self, text: &str) -> String {
        objects::lines([text.into(), self.description.clone()])
    }

    pub(crate) fn words(&self) -> String {
        self.after(&self.text)
    }
}

pub(crate) fn forwarded(message: &Value, content: &Content) -> Option<Quote> {
    let origin = message.get("forward_origin")?;
    let sent_at = origin["date"].as_i64().and_then(|date| Timestamp::from_second(date).ok());
    let (author, writer) = (origin_name(origin), Writer::Outsider);
    Some(Quote { author, text: content.words(), forwarded: true, sent_at, writer })
}

/// The message replied to, here or in another chat, or as much of it as the person picked out.
pub(crate) fn replied_to(message: &Value, writer: Writer) -> Option<(Quote, Vec<Attachment>)> {
    // Every message in a topic "replies" to the note of its creation.
    let here = message.get("reply_to_message").filter(|it| it.get("forum_topic_created").is_none());
    let other = message.get("external_reply").or(here)?;
    let origin = other.get("origin").or(other.get("forward_origin"));
    let author = origin
        .map_or_else(|| name_of(other.get("sender_chat").unwrap_or(&other["from"])), origin_name);
    let sent_at = origin.and_then(|it| Timestamp::from_second(it["date"].as_i64()?).ok());
    let content = Content::read(other, false);
    let text = match message.get("quote") {
        Some(part) => with_entities(&part["text"], &part["entities"]).0,
        None => objects::lines(
            [content.words()].into_iter().chain(objects::singled_out(message, other)),
        ),
    };
    if text.is_empty() && content.files.is_empty() {
        return None;
    }
    Some((Quote { author, text, forwarded: false, sent_at, writer }, content.files))
}

fn with_entities(written: &Value, entities: &Value) -> (String, Vec<Entity>) {
    let (mut text, mut entities) = (text(written).to_owned(), entities_in(entities));
    entities::spell_out(&mut text, &mut entities);
    (text, entities)
}

fn entities_in(list: &Value) -> Vec<Entity> {
    list.as_array().into_iter().flatten().filter_map(|it| Entity::deserialize(it).ok()).collect()
}

/// The command may follow a mention of the bot.
fn is_command(text: &str) -> bool {
    let first = text.split_whitespace().find(|word| !word.starts_with('@'));
    let name = first.and_then(|word| word.strip_prefix('/')?.split('@').next());
    name.is_some_and(command::exists)
}

fn origin_name(origin: &Value) -> String {
    let known = ["sender_user", "sender_chat", "chat"].into_iter().find_map(|key| origin.get(key));
    known.map_or_else(|| origin["sender_user_name"].as_str().unwrap_or("someone").into(), name_of)
}

/// The name of a user, a contact or a chat.
fn name_of(who: &Value) -> String {
    let first = who.get("title").unwrap_or(&who["first_name"]);
    format!("{} {}", text(first), text(&who["last_name"])).trim().into()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests;
