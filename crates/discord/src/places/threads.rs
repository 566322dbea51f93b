//! Opens a thread, and finds the post that one began with. A thread has that post's id.

use serde_json::{Value, json};
use serenity::http::{LightMethod, Request, Route};
use serenity::model::id::MessageId;
use turngate_gateway::types::{Id, Line, Membership, Place};
use turngate_gateway::util::text::on_one_line;

use super::{Places, channel_of};
use crate::catch_up::source::Query;
use crate::incoming::{ChannelKind, post_from_history};
use crate::rest::{Bucket, codes};

/// Discord's limit is in characters. In UTF-16 units it holds however those are counted.
const MAX_TITLE_UNITS: usize = 100;
const UNTITLED: &str = "Conversation";

impl Places<'_> {
    pub(crate) async fn first_post(
        self,
        place: &Place,
    ) -> Result<Option<(Line, Membership)>, String> {
        let thread = channel_of(place)?;
        let Some(guild) = self.guild_of(thread).await? else { return Ok(None) };
        let holder = {
            let directory = self.directory.borrow();
            let parent = directory.parents(guild, thread).next();
            // A private thread begins with no post.
            let (Some(ChannelKind::PublicThread), Some(parent)) =
                (directory.kind(guild, thread), parent)
            else {
                return Ok(None);
            };
            if directory.kind(guild, parent) == Some(ChannelKind::Forum) { thread } else { parent }
        };
        let post: Value = self.ask(Query::Message(holder, MessageId::new(thread.get()))).await?;
        let Some(post) = post_from_history(post, Some(guild)).filter(|it| !it.is_blank()) else {
            return Ok(None);
        };
        let mut posts = [post];
        if let Err(why) = self.add_members(guild, &mut posts, true).await {
            tracing::debug!(%thread, "a first post goes without its author's roles: {why}");
        }
        // Its author's standing is wanted in the thread, wherever the post itself lies.
        posts[0].channel_id = thread;
        Ok(self.line(&posts[0]))
    }

    pub(crate) async fn open_thread(
        self,
        place: &Place,
        message: &Id,
        title: &str,
    ) -> Result<Option<Id>, String> {
        let channel_id = channel_of(place)?;
        // A slash command's id does not parse.
        let Ok(message_id) = message.as_str().parse() else { return Ok(None) };
        let kind = {
            let directory = self.directory.borrow();
            directory.guild_of(channel_id).and_then(|guild| directory.kind(guild, channel_id))
        };
        if kind.is_some_and(|kind| kind != ChannelKind::Text) {
            return Ok(None);
        }
        let bucket = Bucket::OpenThread(channel_id);
        if self.rest.rate_limits.lock().remaining(bucket).is_some() {
            return Err("Discord asks us to wait before opening another thread".into());
        }
        let route = Route::ChannelMessageThreads { channel_id, message_id };
        let body = json!({"name": fitting(title)}).to_string();
        let request = Request::new(route, LightMethod::Post).body(Some(body.into()));
        let response = self.rest.call_in(bucket, request).await.map_err(|it| it.to_string())?;
        match response.code() {
            _ if response.status.is_success() => {
                // The event that announces it may come after the gateway asks about it.
                if let Ok(thread) = serde_json::from_slice(&response.body) {
                    self.learn(&thread);
                }
                Ok(Some(message.clone()))
            }
            Some(codes::HAS_THREAD) => Ok(Some(message.clone())),
            Some(
                codes::UNKNOWN_MESSAGE | codes::WRONG_CHANNEL_TYPE | codes::WRONG_MESSAGE_TYPE,
            ) => Ok(None),
            Some(codes::MISSING_ACCESS | codes::MISSING_PERMISSIONS) => Err(format!(
                "{}: give the bot Create Public Threads and Read Message History there",
                response.summary()
            )),
            _ => Err(response.summary()),
        }
    }
}

/// The title on one line, neither empty nor too long.
fn fitting(title: &str) -> String {
    let line = on_one_line(&title.replace(char::is_control, " "));
    if line.is_empty() {
        return UNTITLED.into();
    }
    if line.encode_utf16().count() <= MAX_TITLE_UNITS {
        return line;
    }
    let mut units = 0;
    let fits = |it: &char| {
        units += it.len_utf16();
        units < MAX_TITLE_UNITS
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_one_line_within_discords_limits() {
        assert_eq!(fitting(" two\n\0lines "), "two lines");
        assert_eq!(fitting(" \n"), UNTITLED);
        assert_eq!(fitting(&"a".repeat(100)), "a".repeat(100));
        assert_eq!(fitting(&"a".repeat(101)), "a".repeat(99) + "…");
        assert_eq!(fitting(&"🙂".repeat(60)), "🙂".repeat(49) + "…");
    }
}
