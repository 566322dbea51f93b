//! What has been said, as REST shows it.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::objects;

#[derive(Default)]
pub(super) struct History {
    /// By channel and id.
    messages: BTreeMap<(u64, u64), Value>,
    members: HashMap<u64, Value>,
}

impl History {
    pub(super) fn add(&mut self, message: &Value) {
        let mut message = message.clone();
        let ids = [&message["channel_id"], &message["id"], &message["author"]["id"]].map(id);
        let ([Some(channel), Some(id), Some(author)], Some(fields)) =
            (ids, message.as_object_mut())
        else {
            return;
        };
        fields.remove("guild_id");
        self.members.extend(fields.remove("member").map(|member| (author, member)));
        self.messages.insert((channel, id), message);
    }

    /// The oldest that follow `after`, but the newest of them first.
    pub(super) fn page(&self, channel: u64, after: u64, limit: usize) -> Vec<Value> {
        let later = self.messages.range((channel, after + 1)..(channel + 1, 0));
        let mut page: Vec<_> = later.take(limit).map(|(_, message)| message.clone()).collect();
        page.reverse();
        page
    }

    pub(super) fn member(&self, user: u64) -> Option<Value> {
        self.members.get(&user).cloned()
    }

    /// The guild, with the last message of each of its channels.
    pub(super) fn guild(&self) -> Value {
        let mut guild = objects::guild();
        for channel in guild["channels"].as_array_mut().expect("channels") {
            let all = self.page(id(&channel["id"]).expect("an id"), 0, usize::MAX);
            channel["last_message_id"] = all.first().map(|last| last["id"].clone()).into();
        }
        guild
    }
}

fn id(text: &Value) -> Option<u64> {
    text.as_str()?.parse().ok()
}
