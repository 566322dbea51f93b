//! Which messages are addressed to the bot, and their way to the gateway.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serenity::model::id::MessageId;
use tokio::sync::{mpsc, watch};
use turngate_gateway::backoff::Backoff;
use turngate_gateway::chat::{Id, Intake, Message, Place, Standing};

use crate::NAME;
use crate::catch_up::Gaps;
use crate::directory::Directory;
use crate::history::Archive;
use crate::notice::{Notice, Post};

/// Between requests that the journal could not serve.
pub(crate) const JOURNAL_RETRY: Backoff =
    Backoff::new(Duration::from_millis(250), Duration::from_secs(10));

/// Takes one message of a chat at a time, so that none overtakes another.
pub(crate) async fn hand_over_all(
    mut inbox: mpsc::Receiver<Notice>,
    archive: &impl Archive,
    intake: &dyn Intake,
) {
    let directory = watch::Sender::<Directory>::default();
    let gaps = Gaps::new(archive, intake, &directory);
    let mut closing = FuturesUnordered::new();
    loop {
        let notice = tokio::select! {
            biased;
            Some(()) = closing.next() => continue,
            Some(notice) = inbox.recv(), if gaps.have_room() => notice,
            else => return,
        };
        if let Notice::MessageCreate(post) = notice {
            let channel = post.channel_id;
            let heard = Heard::of(*post, &directory.borrow());
            if let Some(heard) = heard.and_then(|heard| gaps.let_through(channel, heard)) {
                heard.hand_over(intake).await;
            }
        } else {
            for gap in gaps.open_for(&notice).await {
                closing.push(gaps.close(gap));
            }
            directory.send_modify(|directory| directory.note(&notice));
        }
    }
}

/// A message that is addressed to the bot.
pub(crate) struct Heard {
    pub(crate) id: MessageId,
    message: Message,
    standing: Standing,
}

impl Heard {
    pub(crate) fn of(post: Post, directory: &Directory) -> Option<Self> {
        let id = post.id;
        addressed(post, directory).map(|(message, standing)| Self { id, message, standing })
    }

    pub(crate) async fn hand_over(self, intake: &dyn Intake) {
        let mut backoff = JOURNAL_RETRY;
        while let Err(error) = intake.receive(self.message.clone(), self.standing.clone()).await {
            tracing::warn!(%error, id = %self.id, "a Discord message waits to be offered again");
            tokio::time::sleep(backoff.next_wait()).await;
        }
    }
}

impl Post {
    pub(crate) fn addresses_bot(&self, directory: &Directory) -> bool {
        let Some(guild) = self.guild_id else { return true };
        let replied_to = self.referenced_message.as_ref().and_then(|quoted| quoted.author.as_ref());
        self.mentions.iter().chain(replied_to).any(|user| Some(user.id) == directory.bot())
            || directory.own_role(guild).is_some_and(|role| self.mention_roles.contains(&role))
    }
}

fn addressed(post: Post, directory: &Directory) -> Option<(Message, Standing)> {
    let bot = directory.bot().filter(|_| post.addresses_bot(directory))?;
    let own_role = post.guild_id.and_then(|guild| directory.own_role(guild));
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
mod tests;
