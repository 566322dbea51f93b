//! The requests that put something in a chat, each with its topic, and with no ping but the one
//! that is asked for.

use std::time::Duration;

use teloxide::payloads::{EditMessageText, SendDocument, SendMessage, SendPhoto, SendVoice};
use teloxide::types::{
    ChatId, InlineKeyboardButton, InputFile, LinkPreviewOptions, MessageEntity, MessageId,
    ParseMode, ReplyMarkup, ReplyParameters, ThreadId,
};
use turngate_gateway::ports::{Button, Outgoing};
use turngate_gateway::types::{Id, Place, Requester};
use turngate_markdown::telegram_plain;

use crate::mention::Mention;
use crate::pings;

const NO_LINK_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub chat: ChatId,
    pub topic: Option<ThreadId>,
}

/// A text, and how Telegram is to read it.
pub(crate) struct Text {
    content: String,
    parse_mode: Option<ParseMode>,
    entities: Option<Vec<MessageEntity>>,
}

impl Target {
    pub(crate) fn of(place: &Place) -> Option<Self> {
        let topic = place.topic.as_ref().map(|id| id.as_str().parse()).transpose().ok()?;
        Some(Self {
            chat: ChatId(place.chat.as_str().parse().ok()?),
            topic: topic.map(|id| ThreadId(MessageId(id))),
        })
    }

    pub(crate) fn is_group(self) -> bool {
        self.chat.0 < 0
    }

    /// A DM has no bystanders to ping, so names stay clickable there.
    pub(crate) fn formatted(self, html: &str, ping: Option<&Requester>) -> Text {
        // The mention goes in first, since muting has to count it among the spans.
        let html =
            ping.and_then(Mention::of).map_or_else(|| html.into(), |it| it.before_html(html));
        let content = if self.is_group() { pings::mute_html(&html) } else { html };
        Text { content, parse_mode: Some(ParseMode::Html), entities: None }
    }

    pub(crate) fn plain(self, html: &str, ping: Option<&Requester>) -> Text {
        let text = telegram_plain(html);
        let text = if self.is_group() { pings::mute_plain(&text) } else { text };
        let Some(mention) = ping.and_then(Mention::of) else {
            return Text { content: text, parse_mode: None, entities: None };
        };
        let (content, entity) = mention.before_plain(&text);
        Text { content, parse_mode: None, entities: Some(vec![entity]) }
    }

    pub(crate) fn message(self, text: Text, outgoing: Outgoing<'_>) -> SendMessage {
        SendMessage {
            parse_mode: text.parse_mode,
            entities: text.entities,
            message_thread_id: self.topic,
            link_preview_options: Some(NO_LINK_PREVIEW),
            reply_parameters: reply(outgoing),
            reply_markup: keyboard(outgoing),
            ..SendMessage::new(self.chat, text.content)
        }
    }

    pub(crate) fn edit(self, text: Text, message: MessageId) -> EditMessageText {
        EditMessageText {
            parse_mode: text.parse_mode,
            link_preview_options: Some(NO_LINK_PREVIEW),
            ..EditMessageText::new(self.chat, message, text.content)
        }
    }

    pub(crate) fn photo(self, file: InputFile, outgoing: Outgoing<'_>) -> SendPhoto {
        let (caption, caption_entities) = self.caption(outgoing);
        SendPhoto {
            caption,
            caption_entities,
            message_thread_id: self.topic,
            reply_parameters: reply(outgoing),
            reply_markup: keyboard(outgoing),
            ..SendPhoto::new(self.chat, file)
        }
    }

    pub(crate) fn document(self, file: InputFile, outgoing: Outgoing<'_>) -> SendDocument {
        let (caption, caption_entities) = self.caption(outgoing);
        SendDocument {
            caption,
            caption_entities,
            message_thread_id: self.topic,
            reply_parameters: reply(outgoing),
            reply_markup: keyboard(outgoing),
            ..SendDocument::new(self.chat, file)
        }
    }

    pub(crate) fn voice(self, file: InputFile, duration: Option<Duration>) -> SendVoice {
        SendVoice {
            duration: duration.and_then(|it| it.as_secs().max(1).try_into().ok()),
            message_thread_id: self.topic,
            ..SendVoice::new(self.chat, file)
        }
    }

    /// A reply lands in the topic of its original, or fails if that is gone.
    pub(crate) fn reply_without_topic(
        self,
        text: Text,
        outgoing: Outgoing<'_>,
        to: MessageId,
    ) -> SendMessage {
        let reply_parameters = Some(ReplyParameters::new(to));
        SendMessage { message_thread_id: None, reply_parameters, ..self.message(text, outgoing) }
    }

    /// Plain, so that no fault of markup can cost an upload.
    fn caption(self, outgoing: Outgoing<'_>) -> (Option<String>, Option<Vec<MessageEntity>>) {
        let Text { content, entities, .. } = self.plain(outgoing.text, outgoing.ping);
        (if content.is_empty() { None } else { Some(content) }, entities)
    }
}

pub(crate) fn message_id(id: &Id) -> Option<MessageId> {
    id.as_str().parse().ok().map(MessageId)
}

fn reply(outgoing: Outgoing<'_>) -> Option<ReplyParameters> {
    let original = outgoing.reply_to.filter(|original| !original.is_dm)?;
    Some(ReplyParameters::new(message_id(&original.id)?).allow_sending_without_reply())
}

fn keyboard(Outgoing { buttons, .. }: Outgoing<'_>) -> Option<ReplyMarkup> {
    // Telegram cuts the labels of a row that is too narrow for them.
    const BUTTONS_IN_A_ROW: usize = 2;
    let button = |it: &Button| InlineKeyboardButton::callback(&it.label, &it.data);
    let rows = buttons.chunks(BUTTONS_IN_A_ROW).map(|row| row.iter().map(button));
    if buttons.is_empty() { None } else { Some(ReplyMarkup::inline_kb(rows)) }
}
