//! Whether a message speaks to the bot, and what it says once the address is taken off.

use std::ops::Range;

use turngate_gateway::types::command::CommandSpec;

use crate::wire::{Entity, Me, Message};

/// The text for the gateway, or `None` if the message is for somebody else. Only one of
/// `commands` addresses the bot without naming it.
pub(crate) fn text_for(me: &Me, commands: &[CommandSpec], message: &Message) -> Option<String> {
    let is_dm = message.is_dm();
    // A DM needs no address, so there a mention further on is part of what is said.
    let mention = mention_of(me, message).filter(|span| !is_dm || span.start == 0);
    let is_addressed = is_dm || mention.is_some();
    let text = mention
        .map_or_else(|| message.content.text.clone(), |span| without(&message.content.text, span));

    let Some(Command { name, bot, rest }) = Command::leading(&text) else {
        return if is_addressed || replies_to(me, message) { Some(text) } else { None };
    };
    let exists = commands.iter().any(|command| command.name.eq_ignore_ascii_case(name));
    if bot.map_or(exists, |bot| bot.eq_ignore_ascii_case(&me.username)) {
        return Some(format!("/{name}{rest}"));
    }
    // Replying to us does not make another bot's command ours: that is how moderators use theirs.
    if is_addressed { Some(text) } else { None }
}

/// Whether a message that is not for us is a command, and so is meant for another bot.
pub(crate) fn is_command(message: &Message) -> bool {
    Command::leading(&message.content.text).is_some()
}

/// `/name@bot rest`
struct Command<'a> {
    name: &'a str,
    bot: Option<&'a str>,
    rest: &'a str,
}

impl<'a> Command<'a> {
    fn leading(text: &'a str) -> Option<Self> {
        let text = text.strip_prefix('/')?;
        let (word, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
        let (name, bot) = word.split_once('@').map_or((word, None), |(n, bot)| (n, Some(bot)));
        let valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if valid { Some(Self { name, bot, rest }) } else { None }
    }
}

fn replies_to(me: &Me, message: &Message) -> bool {
    // Every message in a topic "replies" to the note of its creation, which may be ours.
    let replied_to = message.replied_to.as_ref().filter(|to| to.forum_topic_created.is_none());
    replied_to.and_then(|to| to.from.as_ref()).is_some_and(|user| user.id == me.id)
}

/// The bytes of the first mention of the bot.
fn mention_of(me: &Me, message: &Message) -> Option<Range<usize>> {
    message.content.entities.iter().find_map(|entity| match entity.kind.as_str() {
        "mention" => span_of(entity, &message.content.text).filter(|span| {
            let name = message.content.text[span.clone()].trim_start_matches('@');
            name.eq_ignore_ascii_case(&me.username)
        }),
        "text_mention" if entity.user.as_ref()?.id == me.id => {
            span_of(entity, &message.content.text)
        }
        _ => None,
    })
}

/// `None` if the entity does not lie on whole characters of `text`.
fn span_of(entity: &Entity, text: &str) -> Option<Range<usize>> {
    let byte_at = |wanted: usize| {
        let mut units = 0;
        for (byte, c) in text.char_indices() {
            if units == wanted {
                return Some(byte);
            }
            units += c.len_utf16();
        }
        if units == wanted { Some(text.len()) } else { None }
    };
    Some(byte_at(entity.offset)?..byte_at(entity.offset.checked_add(entity.length)?)?)
}

fn without(text: &str, mention: Range<usize>) -> String {
    let before = &text[..mention.start];
    let after = &text[mention.end..];
    if before.trim().is_empty() {
        return after.strip_prefix([',', ':']).unwrap_or(after).trim().into();
    }
    format!("{}{after}", before.strip_suffix(' ').unwrap_or(before)).trim().into()
}
