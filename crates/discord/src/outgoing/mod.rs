//! Posts, edits, deletions and typing: one attempt each, and none while Discord asks us to wait.

mod body;
mod destination;
mod dms;
mod outcome;

use std::time::Duration;

use serde_json::{Value, json};
use serenity::http::{LightMethod, Request, Route};
use serenity::model::id::{ChannelId, MessageId};
use turngate_gateway::ports::{Outgoing, Sent};
use turngate_gateway::types::{Id, Media, Place, VoiceNote};

use self::body::{SUPPRESS_EMBEDS, body, body_of_post, body_of_voice, with_body};
pub(crate) use self::destination::Destination;
use self::dms::Dms;
use self::outcome::to_sent;
use crate::commands::{DeferredResponse, DeferredResponses, EPHEMERAL, ResponseState};
use crate::incoming::{Stage, is_private_command};
use crate::rest::{Bucket, RateLimit, Response, Rest, TransportError};

/// Typing and replying pause this long where they were refused, since refusals count towards a ban.
const AFTER_REFUSAL: RateLimit = RateLimit { time: Duration::from_mins(1), everywhere: false };
const REPLY_NEEDS_HISTORY: u32 = 160_002;

const NOT_TAKEN: &str = "I am shutting down, and did not take that command. Send it again later.";
const PERHAPS_TAKEN: &str = "I was shutting down as that command came. If I do not answer it once I am back, send it again.";
const NOT_SHOWN: &str = "My reply to a command was for its sender alone, and Discord no longer lets me show it that way. Please send the command again.";

pub(crate) struct Sender {
    rest: Rest,
    dms: Dms,
    pub(crate) deferred_responses: DeferredResponses,
}

/// A request without its address.
#[derive(Clone, Copy)]
enum Action<'a> {
    Post(&'a Value, Option<&'a Media>),
    Edit(&'a Value, Option<&'a Media>),
    Delete,
}

impl Sender {
    pub(crate) fn new(rest: Rest) -> Self {
        Self { rest, dms: Dms::default(), deferred_responses: DeferredResponses::default() }
    }

    pub(crate) async fn post(&self, mut outgoing: Outgoing<'_>) -> Sent {
        let private_command =
            outgoing.reply_to.or(outgoing.answers).filter(|it| is_private_command(&it.id));
        let channel_id = match self.channel(outgoing.place).await {
            Ok(channel_id) => channel_id,
            Err(sent) => return sent,
        };
        let mut body = body_of_post(outgoing);
        if let Some(sent) = self.fill_in(outgoing, &body).await {
            return sent;
        }
        if let Some(command) = private_command {
            if let Some(sent) = Box::pin(self.follow_up(&command.id, &body, outgoing.file)).await {
                return sent;
            }
            // In a group, one line stands for all that can no longer be shown privately.
            if !command.is_dm {
                if outgoing.reply_to.is_none() {
                    return Sent::Never("Discord takes no more of this private reply".into());
                }
                outgoing = Outgoing::plain(outgoing.place, NOT_SHOWN, outgoing.nonce);
                body = body_of_post(outgoing);
            }
        }
        body["nonce"] = outgoing.nonce.into();
        body["enforce_nonce"] = true.into();
        let address = (Bucket::Post(channel_id), Route::ChannelMessages { channel_id });
        if let Some(original) = self.reply_to(outgoing, channel_id) {
            let mut reply = body.clone();
            reply["message_reference"] =
                json!({"message_id": original, "fail_if_not_exists": false});
            match self.attempt(address, Action::Post(&reply, outgoing.file)).await {
                Ok(response) if response.code() == Some(REPLY_NEEDS_HISTORY) => {
                    self.rest.rate_limits.lock().add(Bucket::Reply(channel_id), AFTER_REFUSAL);
                }
                result => return to_sent(result),
            }
        }
        to_sent(self.attempt(address, Action::Post(&body, outgoing.file)).await)
    }

    /// Clients play only Opus as a voice message, and a guild may forbid those. It then goes as a file.
    pub(crate) async fn post_voice(&self, place: &Place, note: &VoiceNote, nonce: &str) -> Sent {
        if let (Some(outline), Ok(channel_id)) = (&note.outline, self.channel(place).await) {
            let address = (Bucket::Post(channel_id), Route::ChannelMessages { channel_id });
            let body = body_of_voice(outline);
            match to_sent(self.attempt(address, Action::Post(&body, Some(&note.audio))).await) {
                Sent::Never(reason) | Sent::Filtered(reason) => {
                    tracing::debug!(
                        reason,
                        "Discord refused a voice message, so it goes as a file"
                    );
                }
                sent => return sent,
            }
        }
        self.post(Outgoing { file: Some(&note.audio), ..Outgoing::plain(place, "", nonce) }).await
    }

    pub(crate) async fn edit(&self, place: &Place, message: &Id, text: &str) -> Sent {
        let mut body = body(text, &[]);
        // An edit leaves what it does not name.
        body["components"] = Value::Array(Vec::new());
        self.change(place, message, Bucket::Edit, Action::Edit(&body, None)).await
    }

    pub(crate) async fn delete(&self, place: &Place, message: &Id) -> Sent {
        self.change(place, message, Bucket::Delete, Action::Delete).await
    }

    pub(crate) async fn dismiss(&self, command: &Id) {
        if let Some((deferred, _claim)) = self.deferred_responses.claim(command).await {
            let sent = self.through_token(&deferred, Action::Delete).await;
            tracing::debug!(%command, ?sent, "dismissed a slash command");
            if let Some(Sent::Yes(_)) = sent {
                deferred.set(ResponseState::Gone);
            }
        }
    }

    /// Deletes the unfilled response to a command that the journal has, which will be answered in
    /// an ordinary message. The response to any other command says that it was not taken, or may
    /// not have been. False if the response may still show as "thinking".
    pub(crate) async fn close_response(&self, command: &Id) -> bool {
        let Some((deferred, _claim)) = self.deferred_responses.claim(command).await else {
            return true;
        };
        let words = match deferred.handover.stage() {
            Stage::Waiting => Some(body(NOT_TAKEN, &[])),
            Stage::Offered => Some(body(PERHAPS_TAKEN, &[])),
            Stage::Taken => None,
        };
        let action = words.as_ref().map_or(Action::Delete, |words| Action::Edit(words, None));
        matches!(self.through_token(&deferred, action).await, None | Some(Sent::Yes(_)))
    }

    pub(crate) async fn show_typing(&self, place: &Place) {
        let Ok(channel_id) = self.channel(place).await else { return };
        let bucket = Bucket::Typing(channel_id);
        if self.rest.rate_limits.lock().remaining(bucket).is_some() {
            return;
        }
        let request = Request::new(Route::ChannelTyping { channel_id }, LightMethod::Post);
        let reason = match self.rest.call_in(bucket, request).await {
            Ok(response) if response.status.is_success() => return,
            Ok(response) => {
                if matches!(response.status.as_u16(), 401 | 403 | 404) {
                    self.rest.rate_limits.lock().add(bucket, AFTER_REFUSAL);
                }
                response.summary()
            }
            Err(error) => error.to_string(),
        };
        tracing::debug!(channel = %channel_id, reason, "typing was not shown");
    }

    async fn channel(&self, place: &Place) -> Result<ChannelId, Sent> {
        match Destination::of(place) {
            Some(Destination::Channel(channel_id)) => Ok(channel_id),
            Some(Destination::Person(user)) => Box::pin(self.dms.open(&self.rest, user)).await,
            None => Err(Sent::Never(format!("{} is not a Discord channel", place.chat))),
        }
    }

    /// None unless this part is the one to fill in a slash command's response, and still can.
    async fn fill_in(&self, outgoing: Outgoing<'_>, body: &Value) -> Option<Sent> {
        let (deferred, _claim) = self.deferred_responses.claim(&outgoing.reply_to?.id).await?;
        let sent = self.through_token(&deferred, Action::Edit(body, outgoing.file)).await?;
        if let Sent::Yes(Some(id)) = &sent {
            deferred.set(ResponseState::Message(id.clone()));
        }
        Some(sent)
    }

    /// Posts a further part for the asker alone. None if the command's token no longer works.
    async fn follow_up(&self, command: &Id, body: &Value, file: Option<&Media>) -> Option<Sent> {
        let deferred = self.deferred_responses.filled(command)?;
        let mut body = body.clone();
        body["flags"] = (EPHEMERAL | SUPPRESS_EMBEDS).into();
        match self.attempt(deferred.follow_up_address(), Action::Post(&body, file)).await {
            Ok(response) if matches!(response.status.as_u16(), 401 | 403 | 404) => None,
            result => Some(to_sent(result)),
        }
    }

    /// A slash command's id does not parse, and so is never replied to.
    fn reply_to(&self, outgoing: Outgoing<'_>, channel: ChannelId) -> Option<MessageId> {
        let original = outgoing.reply_to?;
        if original.is_dm
            || self.rest.rate_limits.lock().remaining(Bucket::Reply(channel)).is_some()
        {
            return None;
        }
        original.id.as_str().parse().ok()
    }

    async fn change(
        &self,
        place: &Place,
        message: &Id,
        bucket: fn(ChannelId) -> Bucket,
        action: Action<'_>,
    ) -> Sent {
        if let Some(deferred) = self.deferred_responses.filled_with(message)
            && let Some(sent) = self.through_token(&deferred, action).await
        {
            return sent;
        }
        let Ok(message_id) = message.as_str().parse() else {
            return Sent::Never(format!("{message} in {} is not a Discord message", place.chat));
        };
        let channel_id = match self.channel(place).await {
            Ok(channel_id) => channel_id,
            Err(sent) => return sent,
        };
        let route = Route::ChannelMessage { channel_id, message_id };
        to_sent(self.attempt((bucket(channel_id), route), action).await)
    }

    /// None if the token no longer reaches the response.
    async fn through_token(&self, deferred: &DeferredResponse, action: Action<'_>) -> Option<Sent> {
        match self.attempt(deferred.address(), action).await {
            Ok(response) if matches!(response.status.as_u16(), 401 | 403 | 404) => {
                deferred.set(ResponseState::Gone);
                None
            }
            result => Some(to_sent(result)),
        }
    }

    async fn attempt(
        &self,
        (bucket, route): (Bucket, Route<'_>),
        action: Action<'_>,
    ) -> Result<Response, Sent> {
        if let Some(limit) = self.rest.rate_limits.lock().remaining(bucket) {
            return Err(limit.into());
        }
        let request = match action {
            Action::Post(body, file) => {
                with_body(Request::new(route, LightMethod::Post), body, file)
            }
            Action::Edit(body, file) => {
                with_body(Request::new(route, LightMethod::Patch), body, file)
            }
            Action::Delete => Request::new(route, LightMethod::Delete),
        };
        self.rest.call_in(bucket, request).await.map_err(|error| match error {
            TransportError::NotSent(_) => Sent::No(error.to_string()),
            TransportError::Lost(_) => Sent::Maybe(error.to_string()),
        })
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;

    use super::*;

    #[tokio::test]
    async fn a_post_is_not_made_without_a_connection_or_during_a_rate_limit() {
        let not_listening = TcpSocket::new_v4().unwrap();
        not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let api_url = format!("http://{}", not_listening.local_addr().unwrap());
        let sender = Sender::new(Rest::new(&"a.b.c".into(), &api_url.parse().unwrap()).unwrap());
        let place = Place { platform: crate::NAME.into(), chat: Id::new(7), topic: None };
        let outgoing = Outgoing::plain(&place, "hello", "1");
        assert!(matches!(sender.post(outgoing).await, Sent::No(_)));

        let limit = RateLimit { time: Duration::from_hours(1), everywhere: false };
        sender.rest.rate_limits.lock().add(Bucket::Post(ChannelId::new(7)), limit);
        assert!(matches!(sender.post(outgoing).await, Sent::Wait { everywhere: false, .. }));
    }
}
