//! The few fields that we read of what Telegram sends.
//!
//! teloxide's `Message` silently loses its text when any part of it is newer than teloxide: an
//! entity, the message replied to, the origin of a forward. These types overlook what they do not
//! know.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::content::Content;

/// A forum's first topic. Sending to it by its id fails.
pub(crate) const GENERAL_TOPIC: i32 = 1;

/// The bot itself.
#[derive(Debug, Deserialize)]
pub(crate) struct Me {
    pub id: i64,
    pub username: String,
    #[serde(default)]
    pub can_read_all_group_messages: bool,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Update {
    #[serde(rename = "update_id")]
    pub id: i64,
    /// Read later, so that one unreadable message does not spoil its batch.
    pub message: Option<Value>,
    pub edited_message: Option<Value>,
    pub callback_query: Option<Value>,
}

impl Update {
    /// Its message, new or edited. A live location is edited with each step that its sender takes.
    pub(crate) fn said(&self) -> Option<&Value> {
        let edited = self.edited_message.as_ref().filter(|it| it.get("location").is_none());
        self.message.as_ref().or(edited)
    }
}

#[derive(Deserialize)]
pub(crate) struct Message {
    #[serde(rename = "message_id")]
    pub id: i64,
    pub date: i64,
    pub chat: Chat,
    pub from: Option<User>,
    pub sender_chat: Option<Chat>,
    #[serde(rename = "message_thread_id")]
    thread: Option<i32>,
    #[serde(default, rename = "is_topic_message")]
    in_topic: bool,
    #[serde(default)]
    pub is_automatic_forward: bool,
    #[serde(rename = "reply_to_message")]
    pub replied_to: Option<RepliedTo>,
    pub edit_date: Option<i64>,
    #[serde(skip)]
    pub content: Content,
    #[serde(rename = "media_group_id")]
    pub album: Option<String>,
    pub forward_origin: Option<IgnoredAny>,
}

impl Message {
    pub(crate) fn read(raw: &Value) -> serde_json::Result<Self> {
        Ok(Self { content: Content::of(raw), ..Self::deserialize(raw)? })
    }

    /// Outside forums the thread id marks a mere chain of replies.
    pub(crate) fn topic(&self) -> Option<i32> {
        self.thread.filter(|id| self.in_topic && *id != GENERAL_TOPIC)
    }

    pub(crate) fn is_dm(&self) -> bool {
        self.chat.kind == "private"
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Chat {
    pub id: i64,
    #[serde(default, rename = "type")]
    kind: String,
    #[serde(default)]
    pub title: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Entity {
    #[serde(rename = "type")]
    pub kind: String,
    /// In UTF-16 units, as is `length`.
    pub offset: usize,
    pub length: usize,
    pub user: Option<User>,
    pub url: String,
    pub language: String,
    pub unix_time: i64,
    pub date_time_format: String,
}

#[derive(Debug, Deserialize)]
pub(crate) struct User {
    pub id: i64,
    #[serde(default)]
    pub is_bot: bool,
    #[serde(default)]
    pub first_name: String,
    #[serde(default)]
    pub last_name: String,
}

#[derive(Debug, Deserialize)]
pub(crate) struct RepliedTo {
    pub from: Option<User>,
    pub forum_topic_created: Option<Value>,
}
