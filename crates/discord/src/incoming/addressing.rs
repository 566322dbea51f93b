//! Whom a message addresses, and how it reads to the gateway.

use serenity::model::id::{ChannelId, GuildId};
use turngate_gateway::ports::Intake;
use turngate_gateway::types::{Extras, Id, Line, Membership, Message, Outside, Place, Withheld};

use super::content::Quoted;
use super::directory::Directory;
use super::mentions::Names;
use super::message::Incoming;
use super::model::Member;
use super::post::Post;
use crate::NAME;

fn is_for_bot(post: &Post, directory: &Directory) -> bool {
    let Some(guild) = post.guild_id else { return true };
    let replied_to = post.referenced_message.as_ref().and_then(|quoted| quoted.author.as_ref());
    post.content.mentions.iter().chain(replied_to).any(|user| Some(user.id) == directory.bot())
        || directory.own_role(guild).is_some_and(|role| post.mention_roles.contains(&role))
}

fn is_for_another_bot(post: &Post, directory: &Directory) -> bool {
    let text = post.content.text.trim_start();
    let bots =
        post.content.mentions.iter().filter(|user| user.bot && Some(user.id) != directory.bot());
    bots.flat_map(|bot| [format!("<@{}>", bot.id), format!("<@!{}>", bot.id)])
        .any(|mention| text.starts_with(&mention))
}

/// None for a post that neither addresses the bot nor may be answered without that.
pub(crate) fn read(post: &Post, directory: &Directory, intake: &dyn Intake) -> Option<Incoming> {
    addressed(post, directory).or_else(|| overheard(post, directory, intake))
}

/// None unless a person addresses the bot.
pub(crate) fn addressed(post: &Post, directory: &Directory) -> Option<Incoming> {
    let bot = directory.bot()?;
    if !is_by_person(post, directory) || !is_for_bot(post, directory) {
        return None;
    }
    let own_role = post.guild_id.and_then(|guild| directory.own_role(guild));
    let mut mentions = vec![format!("<@{bot}>"), format!("<@!{bot}>")];
    mentions.extend(own_role.map(|role| format!("<@&{role}>")));
    let text = without_address(&post.content.text, &mentions);
    let text = if text.starts_with('/') { text } else { post.content.words_after(&text, false) };
    let mut incoming = incoming(post, text, directory);
    // Discord shows a guild's message only if it mentions the bot itself, or with a privileged intent.
    let is_named = post.content.mentions.iter().any(|user| user.id == bot);
    if post.guild_id.is_some() && !is_named && post.is_blank() {
        let withheld = Some(Withheld::Text);
        incoming.message.extras =
            Extras { withheld, edited_at: post.edited_at, ..Extras::default() };
    }
    Some(incoming)
}

fn overheard(post: &Post, directory: &Directory, intake: &dyn Intake) -> Option<Incoming> {
    let guild = post.guild_id.filter(|_| intake.overhears(NAME))?;
    let asks_nothing = post.is_blank() || post.content.is_only_a_sticker();
    if !is_by_person(post, directory) || asks_nothing || is_for_another_bot(post, directory) {
        return None;
    }
    let talk = Incoming { is_addressed: false, ..incoming(post, whole_text(post), directory) };
    // A channel's agent is not known until Discord has described it.
    let is_unknown = directory.kind(guild, post.channel_id).is_none();
    let Incoming { message, membership, .. } = &talk;
    let may_be_allowed = || membership.roles_unknown || intake.allows(message, membership);
    (is_unknown || (intake.may_answer(message, membership) && may_be_allowed())).then_some(talk)
}

fn is_by_person(post: &Post, directory: &Directory) -> bool {
    !post.is_by_bot() && directory.bot().is_some_and(|bot| bot != post.author.id)
}

fn incoming(post: &Post, text: String, directory: &Directory) -> Incoming {
    let message = message(post, text, post.referenced_message.as_ref(), directory);
    let membership = membership(post.guild_id, post.channel_id, post.member.as_ref(), directory);
    Incoming { id: post.id, message, membership, is_addressed: true, handover: None }
}

/// The post as a line of its chat's history. None if it has nothing to read.
pub(crate) fn line(post: &Post, directory: &Directory) -> Option<(Line, Membership)> {
    let mut line = Line::of(&message(post, whole_text(post), None, directory), post.is_by_bot());
    if Some(post.author.id) == directory.bot() {
        line.outside = Some(Outside::OwnPost);
    }
    let membership = membership(post.guild_id, post.channel_id, post.member.as_ref(), directory);
    (!line.text.is_empty()).then_some((line, membership))
}

/// Says anew where a message was written, once the directory has learned of that channel.
pub(crate) fn relocate(
    incoming: &mut Incoming,
    guild: GuildId,
    channel: ChannelId,
    directory: &Directory,
) {
    if let Some(place_info) = directory.place_info(guild, channel) {
        incoming.message.place_info = place_info;
        incoming.membership.parents = directory.parents(guild, channel).map(Id::new).collect();
    }
}

fn whole_text(post: &Post) -> String {
    post.content.words_after(post.content.text.trim(), post.is_by_bot())
}

fn message(post: &Post, text: String, quoted: Option<&Quoted>, directory: &Directory) -> Message {
    let names = Names { directory, guild: post.guild_id, chat: post.channel_id };
    // A tool is to get its arguments as they were typed.
    let is_tool_call =
        text.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("/tool"));
    let place_info = post.guild_id.and_then(|guild| directory.place_info(guild, post.channel_id));
    let is_quote_withheld =
        post.guild_id.is_some() && quoted.is_some_and(|it| it.content.is_blank());
    let extras = Extras {
        edited_at: post.edited_at,
        withheld: is_quote_withheld.then_some(Withheld::Quote),
        ..post.content.extras(quoted, names)
    };
    Message {
        id: Id::new(post.id),
        place: place(post.channel_id),
        author: Id::new(post.author.id),
        author_name: post.author.name_as(post.member.as_ref()),
        is_dm: post.guild_id.is_none(),
        text: if is_tool_call { text } else { names.put_into(&text, &post.content.mentions) },
        sent_at: post.timestamp,
        extras,
        place_info: place_info.unwrap_or_default(),
    }
}

pub(super) fn place(channel: ChannelId) -> Place {
    Place { platform: NAME.into(), chat: Id::new(channel), topic: None }
}

pub(super) fn membership(
    guild: Option<GuildId>,
    channel: ChannelId,
    member: Option<&Member>,
    directory: &Directory,
) -> Membership {
    let Some(guild) = guild else { return Membership::default() };
    let roles = member.into_iter().flat_map(|member| &member.roles);
    Membership {
        roles: held_roles(guild, roles.map(Id::new)),
        roles_unknown: member.is_none(),
        parents: directory.parents(guild, channel).map(Id::new).collect(),
        guild: Some(Id::new(guild)),
        is_anonymous: false,
    }
}

/// A member also has the role @everyone, which has the guild's id and is never listed.
pub(crate) fn held_roles(guild: GuildId, listed: impl Iterator<Item = Id>) -> Vec<Id> {
    listed.chain([Id::new(guild)]).collect()
}

/// Drops the mentions that the text opens with, or else the first one. Any other is part of what
/// the person says.
fn without_address(text: &str, mentions: &[String]) -> String {
    let whole = text.trim();
    let mut rest = whole;
    while let Some(after) = mentions.iter().find_map(|mention| rest.strip_prefix(mention)) {
        rest = after.trim_start();
    }
    let around = mentions.iter().filter_map(|mention| whole.split_once(mention));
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
    use super::*;

    #[test]
    fn only_the_addressing_mention_leaves_the_text() {
        let mentions = ["<@1>", "<@!1>", "<@&3>"].map(String::from);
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
            assert_eq!(without_address(written, &mentions), meant);
        }
    }
}
