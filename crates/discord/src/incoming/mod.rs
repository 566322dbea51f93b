//! Which messages are addressed to the bot, and their way to the gateway.

mod lanes;

use std::future::ready;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serenity::model::id::{ChannelId, GuildId, MessageId};
use tokio::sync::{mpsc, watch};
use turngate_gateway::ports::{Intake, NotAccepted};
use turngate_gateway::types::{Id, Membership, Message, Place};
use turngate_gateway::util::backoff::Backoff;

use self::lanes::Lanes;
use crate::NAME;
use crate::catch_up::Gaps;
use crate::directory::Directory;
use crate::handover::{Handover, Stage};
use crate::history::Archive;
use crate::notice::{Member, Notice, Post};

/// Between requests that the journal could not serve.
pub(crate) const JOURNAL_RETRY: Backoff =
    Backoff::new(Duration::from_millis(250), Duration::from_secs(10));

/// A message that has waited for longer says nothing about the clock.
const MAX_LIVE_WAIT: Duration = Duration::from_secs(10);

/// Takes one message of a chat at a time, so that none overtakes another.
pub(crate) async fn hand_over_all(
    mut inbox: mpsc::Receiver<Notice>,
    archive: &impl Archive,
    intake: &dyn Intake,
    directory: &watch::Sender<Directory>,
) {
    let gaps = Gaps::new(archive, intake, directory);
    let mut closing = FuturesUnordered::new();
    let mut searching = FuturesUnordered::new();
    let mut lanes = Lanes::default();
    loop {
        let notice = tokio::select! {
            biased;
            Some(()) = closing.next() => continue,
            Some(found) = searching.next() => {
                if let Some(gap) = found {
                    closing.push(gaps.close(gap));
                    searching.push(gaps.open_first_dm());
                }
                continue;
            }
            Some(notice) = inbox.recv(), if gaps.have_room() && lanes.have_room() => notice,
            () = ready(()), if !lanes.is_empty() => {
                if let Some(heard) = lanes.pop() {
                    heard.hand_over(intake).await;
                }
                continue;
            }
            else => return,
        };
        let (channel, heard) = match notice {
            Notice::MessageCreate(post) => {
                if post.arrived_live.is_some_and(|then| then.elapsed() <= MAX_LIVE_WAIT) {
                    intake.received_live(NAME, post.timestamp);
                }
                (post.channel_id, Heard::of(&post, &directory.borrow()))
            }
            Notice::Command(channel, heard) => (channel, Some(*heard)),
            notice => {
                // A gap begins where the journal ends.
                if matches!(notice, Notice::Ready { .. } | Notice::GuildCreate(_)) {
                    drain(&mut lanes, intake).await;
                }
                for gap in gaps.open_for(&notice).await {
                    closing.push(gaps.close(gap));
                }
                if matches!(notice, Notice::Ready { .. }) && searching.is_empty() {
                    searching.push(gaps.open_first_dm());
                }
                directory.send_modify(|directory| directory.note(&notice));
                continue;
            }
        };
        let Some(heard) = heard else { continue };
        closing.extend(gaps.open_before(channel, &heard).map(|gap| gaps.close(gap)));
        let passed = gaps.let_through(channel, heard);
        // A `/stop` has passed a gap, whose closing must not overtake it.
        let urgent = !passed.is_empty() && gaps.is_open(channel);
        for heard in passed {
            lanes.push(channel, heard);
        }
        if urgent {
            drain(&mut lanes, intake).await;
        }
    }
}

async fn drain(lanes: &mut Lanes, intake: &dyn Intake) {
    while let Some(heard) = lanes.pop() {
        heard.hand_over(intake).await;
    }
}

/// A message that is addressed to the bot.
#[derive(Debug)]
pub(crate) struct Heard {
    pub(crate) id: MessageId,
    pub(crate) message: Message,
    pub(crate) membership: Membership,
    /// A slash command has one.
    pub(crate) handover: Option<Handover>,
}

impl Heard {
    pub(crate) fn of(post: &Post, directory: &Directory) -> Option<Self> {
        let id = post.id;
        addressed(post, directory).map(|(message, membership)| Self {
            id,
            message,
            membership,
            handover: None,
        })
    }

    pub(crate) fn is_stop(&self) -> bool {
        let first_word = self.message.text.split_whitespace().next();
        first_word.is_some_and(|word| word.eq_ignore_ascii_case("/stop"))
    }

    pub(crate) async fn hand_over(self, intake: &dyn Intake) {
        let mut backoff = JOURNAL_RETRY;
        while let Err(error) = self.offer(intake).await {
            tracing::warn!(%error, id = %self.id, "a Discord message waits to be offered again");
            tokio::time::sleep(backoff.next_wait()).await;
        }
    }

    async fn offer(&self, intake: &dyn Intake) -> Result<(), NotAccepted> {
        let reach = |stage| self.handover.iter().for_each(|handover| handover.set(stage));
        reach(Stage::Offered);
        intake.receive(self.message.clone(), self.membership.clone()).await?;
        reach(Stage::Taken);
        Ok(())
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

fn addressed(post: &Post, directory: &Directory) -> Option<(Message, Membership)> {
    let bot = directory.bot().filter(|_| post.addresses_bot(directory))?;
    let own_role = post.guild_id.and_then(|guild| directory.own_role(guild));
    let mut spellings = vec![format!("<@{bot}>"), format!("<@!{bot}>")];
    spellings.extend(own_role.map(|role| format!("<@&{role}>")));
    let member = post.member.as_ref();
    let message = Message {
        id: Id::new(post.id),
        place: place(post.channel_id),
        author: Id::new(post.author.id),
        author_name: post.author.name_as(member),
        is_dm: post.guild_id.is_none(),
        text: without_address(&post.content.text, &spellings),
        sent_at: post.timestamp,
        extras: post.content.extras(post.referenced_message.as_ref()),
    };
    Some((message, membership(post.guild_id, post.channel_id, member, directory)))
}

pub(crate) fn place(channel: ChannelId) -> Place {
    Place { platform: NAME.into(), chat: Id::new(channel), topic: None }
}

pub(crate) fn membership(
    guild: Option<GuildId>,
    channel: ChannelId,
    member: Option<&Member>,
    directory: &Directory,
) -> Membership {
    let Some(guild) = guild else { return Membership::default() };
    let roles = member.into_iter().flat_map(|member| &member.roles);
    Membership {
        // The role @everyone has the guild's id, and is never listed.
        roles: roles.map(Id::new).chain([Id::new(guild)]).collect(),
        roles_unknown: member.is_none(),
        parents: directory.parents(guild, channel).map(Id::new).collect(),
        guild: Some(Id::new(guild)),
    }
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
