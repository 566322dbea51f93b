//! Which messages are addressed to the bot, and their way to the gateway.

use std::time::Duration;

use tokio::sync::mpsc;
use turngate_gateway::backoff::Backoff;
use turngate_gateway::chat::{Id, Intake, Message, Place, Standing};

use crate::NAME;
use crate::directory::Directory;
use crate::notice::{Notice, Post};

/// Between offers of a message that the journal could not take.
const NOT_ACCEPTED: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));

/// Takes one message at a time, so that none overtakes another.
pub(crate) async fn hand_over_all(mut inbox: mpsc::Receiver<Notice>, intake: &dyn Intake) {
    let mut directory = Directory::default();
    while let Some(notice) = inbox.recv().await {
        let Notice::MessageCreate(post) = notice else {
            directory.note(&notice);
            continue;
        };
        let Some((message, standing)) = addressed(*post, &directory) else { continue };
        let mut backoff = NOT_ACCEPTED;
        while let Err(error) = intake.receive(message.clone(), standing.clone()).await {
            tracing::warn!(%error, id = %message.id, "a Discord message waits to be offered again");
            tokio::time::sleep(backoff.next_wait()).await;
        }
    }
}

fn addressed(post: Post, directory: &Directory) -> Option<(Message, Standing)> {
    let bot = directory.bot()?;
    let own_role = post.guild_id.and_then(|guild| directory.own_role(guild));
    let replied_to = post.referenced_message.and_then(|quoted| quoted.author);
    let for_us = post.guild_id.is_none()
        || post.mentions.iter().chain(&replied_to).any(|user| user.id == bot)
        || own_role.is_some_and(|role| post.mention_roles.contains(&role));
    if !for_us {
        return None;
    }

    let mut spellings = vec![format!("<@{bot}>"), format!("<@!{bot}>")];
    spellings.extend(own_role.map(|role| format!("<@&{role}>")));
    let member = post.member.unwrap_or_default();
    let standing = post.guild_id.map(|guild| Standing {
        // The role @everyone has the guild's id, and is never listed.
        roles: member.roles.iter().map(Id::new).chain([Id::new(guild)]).collect(),
        parents: directory.parents(guild, post.channel_id).map(Id::new).collect(),
        guild: Some(Id::new(guild)),
    });
    let message = Message {
        id: Id::new(post.id),
        place: Place { platform: NAME.into(), chat: Id::new(post.channel_id), topic: None },
        author: Id::new(post.author.id),
        author_name: member.nick.or(post.author.global_name).unwrap_or(post.author.username),
        direct: post.guild_id.is_none(),
        text: without_address(&post.content, &spellings),
        sent_at: post.timestamp,
    };
    Some((message, standing.unwrap_or_default()))
}

/// Drops the mentions that the text opens with, or else the first one. Any other is part of what
/// the person says.
fn without_address(text: &str, spellings: &[String]) -> String {
    let whole = text.trim();
    let mut rest = whole;
    while let Some(after) = spellings.iter().find_map(|mention| rest.strip_prefix(mention)) {
        rest = after.trim_start();
    }
    let around = spellings.iter().filter_map(|mention| whole.split_once(mention));
    match around.min_by_key(|(before, _)| before.len()) {
        Some((before, after)) if !before.is_empty() => {
            let before = before.strip_suffix(' ').unwrap_or(before);
            format!("{before}{after}").trim_end().to_owned()
        }
        _ => rest.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use parking_lot::Mutex;
    use serde_json::{Value, json};
    use turngate_gateway::chat::{Link, NotAccepted};

    use super::*;

    #[derive(Default)]
    struct Journal {
        failures_left: Mutex<u32>,
        accepted: Mutex<Vec<(Message, Standing)>>,
    }

    #[async_trait]
    impl Intake for Journal {
        async fn catch_up(&self, _: &str) -> Result<turngate_gateway::chat::CatchUp, NotAccepted> {
            Ok(turngate_gateway::chat::CatchUp::default())
        }

        async fn receive(&self, message: Message, standing: Standing) -> Result<(), NotAccepted> {
            let mut failures_left = self.failures_left.lock();
            if *failures_left > 0 {
                *failures_left -= 1;
                return Err(NotAccepted("the disk is full".into()));
            }
            self.accepted.lock().push((message, standing));
            Ok(())
        }

        fn report(&self, _: &str, _: Link) {}
    }

    /// What bot 1 accepts of messages from person 9, each given by the fields that set it apart.
    async fn accepted(failures: u32, posts: &[Value]) -> Vec<(Message, Standing)> {
        let (notices, inbox) = mpsc::channel(posts.len() + 1);
        let ready = Notice::from_json("READY", json!({"user": {"id": "1"}}));
        notices.try_send(ready.unwrap()).unwrap();
        for fields in posts {
            let mut post = json!({
                "id": "100", "channel_id": "20", "type": 0, "timestamp": "2030-01-02T03:04:05Z",
                "author": {"id": "9", "username": "ada", "global_name": "Ada"},
            });
            post.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            if let Some(notice) = Notice::from_json("MESSAGE_CREATE", post) {
                notices.try_send(notice).unwrap();
            }
        }
        drop(notices);
        let journal = Journal { failures_left: Mutex::new(failures), ..Journal::default() };
        hand_over_all(inbox, &journal).await;
        journal.accepted.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn a_message_that_was_not_accepted_is_offered_again_and_keeps_its_place() {
        let all = accepted(20, &[json!({"content": "one"}), json!({"content": "two"})]).await;
        let texts: Vec<_> = all.iter().map(|(message, _)| &message.text).collect();
        assert_eq!(texts, ["one", "two"]);
    }

    #[tokio::test]
    async fn a_guild_message_comes_with_its_authors_standing() {
        let post = json!({
            "guild_id": "5", "mentions": [{"id": "1"}], "member": {"nick": "A", "roles": ["7"]},
        });
        let (message, standing) = accepted(0, &[post]).await.remove(0);
        assert_eq!((&*message.author_name, &*message.text, message.direct), ("A", "", false));
        assert_eq!(standing.roles, [Id::new(7), Id::new(5)]);
        assert_eq!(standing.guild, Some(Id::new(5)));
    }

    #[test]
    fn only_the_addressing_mention_leaves_the_text() {
        let spellings = ["<@1>", "<@!1>", "<@&3>"].map(String::from);
        for (written, meant) in [
            ("<@1> /stop", "/stop"),
            (" <@!1><@&3>\nhello ", "hello"),
            ("/stop <@1>", "/stop"),
            ("hey <@&3>, is <@1> you?", "hey, is <@1> you?"),
            ("<@1> is <@1> you?", "is <@1> you?"),
            ("<@11> and <@&1> é<@1>ü", "<@11> and <@&1> éü"),
            ("<@1>", ""),
            ("no mention", "no mention"),
        ] {
            assert_eq!(without_address(written, &spellings), meant);
        }
    }
}
