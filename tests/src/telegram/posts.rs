//! The bot's own messages, and what Telegram refuses in them.

use serde_json::{Value, json};

use super::methods::{bad, room};
use super::{FakeTelegram, Fault, Shared, visible};
use crate::form::Upload;
use crate::{Room, Shown};

const MAX_MESSAGE: usize = 4096;

pub(super) struct Post {
    /// A `Message`, as it was first posted.
    pub(super) message: Value,
    room: Room,
    /// In its markup. `None` once it is deleted.
    text: Option<String>,
}

impl Shared {
    pub(super) fn send_message(&self, params: &Value) -> Result<Value, Fault> {
        let (room, (sent, text)) = (room(params)?, text(params)?);
        let mut message = self.message(&FakeTelegram::bot(), room, &text);
        message["reply_markup"] = params["reply_markup"].clone();
        let mut posts = self.posts.lock();
        posts.push(Post { message: message.clone(), room, text: Some(sent.into()) });
        self.shown.push(Shown::Post { room, text: sent.into() });
        Ok(message)
    }

    pub(super) fn edit_message(&self, params: &Value) -> Result<Value, Fault> {
        let (sent, _) = text(params)?;
        let mut posts = self.posts.lock();
        let (found, post) = find(&mut posts, params).ok_or(bad("message to edit not found"))?;
        if found.text.replace(sent.into()).is_some_and(|old| old == sent) {
            return Err(bad(
                "message is not modified: specified new message content and reply markup are \
                 exactly the same as a current content and reply markup of the message",
            ));
        }
        self.shown.push(Shown::Edit { room: found.room, post, text: sent.into() });
        Ok(found.message.clone())
    }

    pub(super) fn delete_message(&self, params: &Value) -> Result<Value, Fault> {
        let mut posts = self.posts.lock();
        let (found, post) = find(&mut posts, params).ok_or(bad("message to delete not found"))?;
        found.text = None;
        self.shown.push(Shown::Delete { room: found.room, post });
        Ok(true.into())
    }

    pub(super) fn send_file(&self, params: &Value, file: Option<Upload>) -> Result<Value, Fault> {
        let (room, file) = (room(params)?, file.ok_or(bad("there is no file in the request"))?);
        self.uploads.push((room, file));
        Ok(json!({ "message_id": self.message(&FakeTelegram::bot(), room, "")["message_id"] }))
    }
}

/// A message that still stands, and its number among those of its room.
fn find<'a>(posts: &'a mut [Post], params: &Value) -> Option<(&'a mut Post, usize)> {
    let at = posts.iter().position(|Post { message, text, .. }| {
        message["message_id"] == params["message_id"]
            && message["chat"]["id"] == params["chat_id"]
            && text.is_some()
    })?;
    let number = posts[..at].iter().filter(|post| post.room == posts[at].room).count();
    Some((&mut posts[at], number))
}

/// As it was sent, and as it is seen.
fn text(params: &Value) -> Result<(&str, String), Fault> {
    let sent = params["text"].as_str().unwrap_or_default();
    let text = match params["parse_mode"].as_str() {
        None => sent.into(),
        Some("HTML") => {
            visible(sent).map_err(|why| bad(&format!("can't parse entities: {why}")))?
        }
        Some(_) => return Err(bad("unsupported parse_mode")),
    };
    match text.trim().chars().count() {
        0 => Err(bad("message text is empty")),
        1..=MAX_MESSAGE => Ok((sent, text)),
        _ => Err(bad("message is too long")),
    }
}
