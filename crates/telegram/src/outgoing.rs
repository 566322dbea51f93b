//! Posts, edits, deletions and typing: one attempt each, and none while Telegram asks us to wait.

use std::time::Duration;

use async_trait::async_trait;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use teloxide::payloads::{DeleteMessage, SendChatAction};
use teloxide::requests::Payload;
use teloxide::types::{ChatAction, InputFile, MessageId, ThreadId};
use turngate_gateway::ports::{Capabilities, Chat, Outgoing, ROOM_FOR_MARK, Rate, Sent};
use turngate_gateway::types::{Attachment, Id, Media, Place, Requester, VoiceNote};
use turngate_markdown::for_telegram;

use crate::Telegram;
use crate::api::{Failure, FailureKind};
use crate::target::{Target, Text, message_id};
use crate::wire::GENERAL_TOPIC;

/// In UTF-16 units, without the markup.
const MAX_MESSAGE: usize = 4096;

/// As a photo, a GIF would lose its motion.
const PHOTO_TYPES: [&str; 3] = ["image/jpeg", "image/png", "image/webp"];
const MAX_PHOTO_BYTES: usize = 10_000_000;

/// A bot may send about 30 messages a second. Each limit here leaves a margin for uneven delays.
const RATE: Rate = Rate { requests: 28, per: Duration::from_millis(1100) };
/// In any chat. Edits count too.
const EACH_SECOND: Rate = Rate { requests: 1, per: Duration::from_millis(1100) };
/// This is published for groups. Bots that edit faster have been made to wait in DMs too.
const EACH_MINUTE: Rate = Rate { requests: 20, per: Duration::from_secs(61) };

/// A chat takes one message a second, and a short burst when an answer comes between.
const UNASKED_GAP_IN_DM: Duration = Duration::from_secs(1);
/// Fifteen of the 20 messages a minute that a group takes, over all its topics.
const UNASKED_GAP_IN_GROUP: Duration = Duration::from_secs(4);

#[async_trait]
impl Chat for Telegram {
    fn render(&self, markdown: &str) -> Vec<String> {
        for_telegram(markdown, MAX_MESSAGE - ROOM_FOR_MARK)
    }

    async fn send(&self, outgoing: Outgoing<'_>) -> Sent {
        self.attempt(outgoing.place, |to| async move {
            match outgoing.file {
                Some(file) => self.upload(to, file, outgoing).await,
                None => self.post(to, outgoing).await,
            }
        })
        .await
    }

    async fn send_voice(&self, place: &Place, note: &VoiceNote, nonce: &str) -> Sent {
        if !note.is_playable() {
            return self
                .send(Outgoing { file: Some(&note.audio), ..Outgoing::plain(place, "", nonce) })
                .await;
        }
        let duration = note.outline.as_ref().map(|it| it.duration);
        self.attempt(place, |to| self.sends.upload(to.voice(input_file(&note.audio), duration)))
            .await
    }

    async fn edit(&self, place: &Place, message: &Id, html: &str) -> Sent {
        let Some(id) = message_id(message) else { return no_such(message) };
        self.attempt(place, |to| self.write(to, html, None, move |text| to.edit(text, id))).await
    }

    async fn delete(&self, place: &Place, message: &Id) -> Sent {
        let Some(id) = message_id(message) else { return no_such(message) };
        self.attempt(place, |to| self.sends.call(DeleteMessage::new(to.chat, id))).await
    }

    async fn download(&self, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, String> {
        self.sends.download(&attachment.source, max_bytes).await
    }

    async fn typing(&self, place: &Place) {
        let Some(target) = Target::of(place) else { return };
        if [&self.flood_waits, &self.typing_waits]
            .iter()
            .any(|it| it.lock().left(target.chat).is_some())
        {
            return;
        }
        let mut action = SendChatAction::new(target.chat, ChatAction::Typing);
        let general = self.forums.has(target.chat.0).then_some(ThreadId(MessageId(GENERAL_TOPIC)));
        action.message_thread_id = target.topic.or(general);
        match self.sends.call(action).await {
            Ok(IgnoredAny) => {}
            Err(Failure { kind: FailureKind::Flood(time), .. }) => {
                self.typing_waits.lock().begin(target.chat, time);
            }
            Err(Failure { reason, .. }) => {
                tracing::debug!(chat = %place.chat, reason, "Telegram did not show typing");
            }
        }
    }

    fn capabilities(&self) -> Capabilities {
        // Typing lapses after five seconds. Unasked posts get a third of the messages in a second.
        Capabilities {
            rate: Some(RATE),
            is_rate_strict: false,
            typing_every: Duration::from_secs(4),
            cosmetic_per_second: 15,
            unasked_gap: Duration::from_millis(100),
            has_previews: true,
            has_voice_notes: true,
            has_history: false,
            group_edit_every: Duration::from_secs(4),
            long_answer_as_file: true,
            nonce_memory: Duration::ZERO,
        }
    }

    fn rates_in(&self, place: &Place) -> &'static [Rate] {
        if Target::of(place).is_some_and(Target::is_group) {
            &[EACH_SECOND, EACH_MINUTE]
        } else {
            &[EACH_SECOND]
        }
    }

    fn preview_rates_in(&self, _: &Place) -> &'static [Rate] {
        &[EACH_SECOND, EACH_MINUTE]
    }

    fn unasked_gap(&self, place: &Place) -> Duration {
        if Target::of(place).is_some_and(Target::is_group) {
            UNASKED_GAP_IN_GROUP
        } else {
            UNASKED_GAP_IN_DM
        }
    }
}

impl Telegram {
    /// Makes the request, unless Telegram has asked us to leave that chat alone.
    async fn attempt<F>(&self, place: &Place, request: impl FnOnce(Target) -> F) -> Sent
    where
        F: Future<Output = Result<Value, Failure>>,
    {
        let Some(target) = Target::of(place) else { return no_such(place) };
        if let Some(time) = self.flood_waits.lock().left(target.chat) {
            return Sent::Wait { time, everywhere: false };
        }
        let Failure { kind, reason } = match request(target).await {
            Ok(message) => return Sent::Yes(message["message_id"].as_i64().map(Id::new)),
            Err(failure) => failure,
        };
        match kind {
            FailureKind::Unchanged => Sent::Yes(None),
            FailureKind::Flood(time) => {
                self.flood_waits.lock().begin(target.chat, time);
                // Telegram does not say which limit was met, and those of one chat are the tightest.
                Sent::Wait { time, everywhere: false }
            }
            FailureKind::Migrated(chat) => Sent::Moved(Id::new(chat)),
            FailureKind::ServerError => Sent::ServerError(reason),
            FailureKind::Unanswered => Sent::Maybe(reason),
            FailureKind::BadContent | FailureKind::BadMarkup => Sent::Filtered(reason),
            FailureKind::Refused | FailureKind::NoSuchTopic => Sent::Never(reason),
            FailureKind::Unavailable | FailureKind::BadToken | FailureKind::Conflict => {
                Sent::No(reason)
            }
        }
    }

    async fn post(&self, to: Target, outgoing: Outgoing<'_>) -> Result<Value, Failure> {
        let Outgoing { text, ping, reply_to, answers, .. } = outgoing;
        let original = reply_to.or(answers).and_then(|it| message_id(&it.id));
        match (self.write(to, text, ping, |text| to.message(text, outgoing)).await, original) {
            (Err(Failure { kind: FailureKind::NoSuchTopic, .. }), Some(original)) => {
                self.write(to, text, ping, |text| to.reply_without_topic(text, outgoing, original))
                    .await
            }
            (outcome, _) => outcome,
        }
    }

    /// Sends the text with its markup, and again without if Telegram refuses that.
    async fn write<P>(
        &self,
        to: Target,
        html: &str,
        ping: Option<&Requester>,
        request: impl Fn(Text) -> P,
    ) -> Result<Value, Failure>
    where
        P: Payload + Serialize + 'static,
    {
        match self.sends.call(request(to.formatted(html, ping))).await {
            Err(Failure { kind: FailureKind::BadMarkup, reason }) => {
                tracing::warn!(
                    reason,
                    "Telegram refused a message's markup, so it goes as plain text"
                );
                self.sends.call(request(to.plain(html, ping))).await
            }
            outcome => outcome,
        }
    }

    async fn upload(
        &self,
        to: Target,
        media: &Media,
        outgoing: Outgoing<'_>,
    ) -> Result<Value, Failure> {
        let is_photo = PHOTO_TYPES.contains(&&*media.mime) && media.bytes.len() <= MAX_PHOTO_BYTES;
        let file = input_file(media);
        if is_photo {
            match self.sends.upload(to.photo(file.clone(), outgoing)).await {
                Err(Failure { kind: FailureKind::Refused | FailureKind::BadContent, reason }) => {
                    tracing::debug!(reason, "Telegram refused a photo, so it goes as a document");
                }
                outcome => return outcome,
            }
        }
        self.sends.upload(to.document(file, outgoing)).await
    }
}

fn input_file(media: &Media) -> InputFile {
    InputFile::memory(media.bytes.clone()).file_name(media.name.clone())
}

fn no_such(thing: &impl std::fmt::Debug) -> Sent {
    Sent::Never(format!("{thing:?} is nothing that Telegram has"))
}
