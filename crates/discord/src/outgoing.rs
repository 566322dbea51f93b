//! Posts, edits, deletions and typing: one attempt each, and none while Discord asks us to wait.

use std::time::Duration;

use reqwest012::StatusCode;
use serde_json::{Value, json};
use serenity::builder::CreateAttachment;
use serenity::http::{LightMethod, Multipart, MultipartUpload, Request, Route};
use serenity::model::id::{ChannelId, MessageId};
use turngate_gateway::ports::{Button, Outgoing, Sent};
use turngate_gateway::types::{Id, Media, Place};

use crate::deferred::{Deferrals, Deferred, Filling};
use crate::handover::Stage;
use crate::holds::Bucket;
use crate::rest::{BLOCKED_BY_CLOUDFLARE, Hold, Response, Rest, Silence};

/// Typing and replying rest this long where they were refused, since refusals count towards a ban.
const AFTER_REFUSAL: Hold = Hold { time: Duration::from_mins(1), everywhere: false };
const REPLY_NEEDS_HISTORY: u32 = 160_002;

const NOT_TAKEN: &str = "I am shutting down, and did not take that command. Send it again later.";
const PERHAPS_TAKEN: &str = "I was shutting down as that command came. If I do not answer it once I am back, send it again.";

pub(crate) struct Sender {
    rest: Rest,
    pub(crate) deferrals: Deferrals,
}

/// A request, but for its address.
#[derive(Clone, Copy)]
enum Act<'a> {
    Post(&'a Value, Option<&'a Media>),
    Edit(&'a Value, Option<&'a Media>),
    Delete,
}

impl Sender {
    pub(crate) fn new(rest: Rest) -> Self {
        Self { rest, deferrals: Deferrals::default() }
    }

    pub(crate) async fn post(&self, outgoing: Outgoing<'_>) -> Sent {
        let Some(channel_id) = channel(outgoing.place) else {
            return Sent::Never(format!("{} is not a Discord channel", outgoing.place.chat));
        };
        let mut body = body(outgoing.text, outgoing.buttons);
        if let Some(sent) = self.fill_in(outgoing, &body).await {
            return sent;
        }
        body["nonce"] = outgoing.nonce.into();
        body["enforce_nonce"] = true.into();
        let address = (Bucket::Post(channel_id), Route::ChannelMessages { channel_id });
        if let Some(question) = self.reply_to(outgoing, channel_id) {
            let mut reply = body.clone();
            reply["message_reference"] =
                json!({"message_id": question, "fail_if_not_exists": false});
            match self.attempt(address, Act::Post(&reply, outgoing.file)).await {
                Ok(response) if response.code() == Some(REPLY_NEEDS_HISTORY) => {
                    self.rest.holds.lock().add(Bucket::Reply(channel_id), AFTER_REFUSAL);
                }
                result => return settle(result),
            }
        }
        settle(self.attempt(address, Act::Post(&body, outgoing.file)).await)
    }

    pub(crate) async fn edit(&self, place: &Place, message: &Id, text: &str) -> Sent {
        self.change(place, message, Bucket::Edit, Act::Edit(&body(text, &[]), None)).await
    }

    pub(crate) async fn delete(&self, place: &Place, message: &Id) -> Sent {
        self.change(place, message, Bucket::Delete, Act::Delete).await
    }

    pub(crate) async fn dismiss(&self, command: &Id) {
        if let Some((deferred, _claim)) = self.deferrals.claim(command).await {
            let sent = self.through_token(&deferred, Act::Delete).await;
            tracing::debug!(%command, ?sent, "dismissed a slash command");
            if let Some(Sent::Yes(_)) = sent {
                deferred.set(Filling::Gone);
            }
        }
    }

    /// Deletes the unfilled response to a command that the journal has, which will be answered in
    /// an ordinary message. Any other command is told its fate. False if it may still be up.
    pub(crate) async fn take_down(&self, command: &Id) -> bool {
        let Some((deferred, _claim)) = self.deferrals.claim(command).await else { return true };
        let words = match deferred.handover.stage() {
            Stage::Waiting => Some(body(NOT_TAKEN, &[])),
            Stage::Offered => Some(body(PERHAPS_TAKEN, &[])),
            Stage::Taken => None,
        };
        let act = words.as_ref().map_or(Act::Delete, |words| Act::Edit(words, None));
        matches!(self.through_token(&deferred, act).await, None | Some(Sent::Yes(_)))
    }

    pub(crate) async fn show_typing(&self, place: &Place) {
        let Some(channel_id) = channel(place) else { return };
        let bucket = Bucket::Typing(channel_id);
        if self.rest.holds.lock().on(bucket).is_some() {
            return;
        }
        let request = Request::new(Route::ChannelTyping { channel_id }, LightMethod::Post);
        let reason = match self.rest.call_in(bucket, request).await {
            Ok(response) if response.status.is_success() => return,
            Ok(response) => {
                if matches!(response.status.as_u16(), 401 | 403 | 404) {
                    self.rest.holds.lock().add(bucket, AFTER_REFUSAL);
                }
                response.summary()
            }
            Err(silence) => silence.to_string(),
        };
        tracing::debug!(channel = %channel_id, reason, "typing was not shown");
    }

    /// None unless this part is the one to fill in a slash command's response, and still can.
    async fn fill_in(&self, outgoing: Outgoing<'_>, body: &Value) -> Option<Sent> {
        let (deferred, _claim) = self.deferrals.claim(&outgoing.reply_to?.id).await?;
        let sent = self.through_token(&deferred, Act::Edit(body, outgoing.file)).await?;
        if let Sent::Yes(Some(id)) = &sent {
            deferred.set(Filling::Message(id.clone()));
        }
        Some(sent)
    }

    /// A slash command's id does not parse, and so is never replied to.
    fn reply_to(&self, outgoing: Outgoing<'_>, channel: ChannelId) -> Option<MessageId> {
        let question = outgoing.reply_to.filter(|question| !question.is_dm)?;
        let refused = self.rest.holds.lock().on(Bucket::Reply(channel)).is_some();
        question.id.as_str().parse().ok().filter(|_| !refused)
    }

    async fn change(
        &self,
        place: &Place,
        message: &Id,
        bucket: fn(ChannelId) -> Bucket,
        act: Act<'_>,
    ) -> Sent {
        if let Some(deferred) = self.deferrals.filled_with(message)
            && let Some(sent) = self.through_token(&deferred, act).await
        {
            return sent;
        }
        let Some((channel_id, message_id)) = channel(place).zip(message.as_str().parse().ok())
        else {
            return Sent::Never(format!("{message} in {} is not a Discord message", place.chat));
        };
        let route = Route::ChannelMessage { channel_id, message_id };
        settle(self.attempt((bucket(channel_id), route), act).await)
    }

    /// None if the token no longer reaches the response.
    async fn through_token(&self, deferred: &Deferred, act: Act<'_>) -> Option<Sent> {
        match self.attempt(deferred.address(), act).await {
            Ok(response) if matches!(response.status.as_u16(), 401 | 403 | 404) => {
                deferred.set(Filling::Gone);
                None
            }
            result => Some(settle(result)),
        }
    }

    async fn attempt(
        &self,
        (bucket, route): (Bucket, Route<'_>),
        act: Act<'_>,
    ) -> Result<Response, Sent> {
        if let Some(hold) = self.rest.holds.lock().on(bucket) {
            return Err(hold.into());
        }
        let request = match act {
            Act::Post(body, file) => carrying(Request::new(route, LightMethod::Post), body, file),
            Act::Edit(body, file) => carrying(Request::new(route, LightMethod::Patch), body, file),
            Act::Delete => Request::new(route, LightMethod::Delete),
        };
        self.rest.call_in(bucket, request).await.map_err(|silence| match silence {
            Silence::NotSent(_) => Sent::No(silence.to_string()),
            Silence::Lost(_) => Sent::Maybe(silence.to_string()),
        })
    }
}

/// An edit does not inherit `allowed_mentions`, so every body has them.
fn body(text: &str, buttons: &[Button]) -> Value {
    const ROW: u8 = 1;
    const BUTTON: u8 = 2;
    const GREEN: u8 = 3;
    const RED: u8 = 4;
    let mut body = json!({"content": text, "allowed_mentions": {"parse": []}});
    if !buttons.is_empty() {
        let button = |it: &Button| {
            let style = if it.assents { GREEN } else { RED };
            json!({"type": BUTTON, "style": style, "label": it.label, "custom_id": it.data})
        };
        let buttons: Value = buttons.iter().map(button).collect();
        body["components"] = json!([{"type": ROW, "components": buttons}]);
    }
    body
}

fn carrying<'a>(request: Request<'a>, body: &Value, file: Option<&Media>) -> Request<'a> {
    let Some(file) = file else { return request.body(Some(body.to_string().into())) };
    let bytes = file.bytes.to_vec();
    // The name goes into a header.
    let name = file.name.replace(|it: char| !it.is_alphanumeric() && !".-".contains(it), "_");
    let mut body = body.clone();
    body["attachments"] = json!([{"id": 0, "filename": name}]);
    request.multipart(Some(Multipart {
        upload: MultipartUpload::Attachments(vec![CreateAttachment::bytes(bytes, name)]),
        fields: Vec::new(),
        payload_json: Some(body.to_string()),
    }))
}

fn settle(result: Result<Response, Sent>) -> Sent {
    result.map_or_else(|sent| sent, |response| outcome(&response))
}

impl From<Hold> for Sent {
    fn from(Hold { time, everywhere }: Hold) -> Self {
        Self::Wait { time, everywhere }
    }
}

fn channel(place: &Place) -> Option<ChannelId> {
    place.chat.as_str().parse().ok()
}

fn outcome(response: &Response) -> Sent {
    if response.status.is_success() {
        let message: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        return Sent::Yes(message["id"].as_str().map(Id::new));
    }
    if response.status == StatusCode::TOO_MANY_REQUESTS
        && let Some(hold) = response.hold()
    {
        return hold.into();
    }
    let summary = response.summary();
    match (response.status.as_u16(), response.code()) {
        (500.., _) => Sent::ServerError(summary),
        (401, _) => Sent::No(format!("{summary}: discord.token is no longer valid")),
        (413, _) => Sent::Never(format!("{summary}: the file is too large for this chat")),
        // Without a code of Discord's, the refusal is that of something on the way.
        (_, None | Some(BLOCKED_BY_CLOUDFLARE)) => Sent::No(summary),
        (_, Some(code)) => Sent::Never(match advice(code) {
            Some(advice) => format!("{summary}: {advice}"),
            None => summary,
        }),
    }
}

fn advice(code: u32) -> Option<&'static str> {
    Some(match code {
        10003 => "the channel is gone",
        50001 => "give the bot View Channel there, and Send Messages in Threads if it is a thread",
        50013 => "give the bot Send Messages (in Threads, if it is one) and Attach Files there",
        50007 | 50278 => "this person has blocked the bot or takes no DMs from it",
        50083 | 160_005 => "the thread is closed; unlock it, or give the bot Manage Threads",
        200_000 | 240_000 => "the server's filter blocked the text; exempt the bot from AutoMod",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;

    use super::*;

    fn refused(status: u16, code: u32) -> Sent {
        outcome(&Response::of(status, &[], &json!({"code": code, "message": "No"}).to_string()))
    }

    #[test]
    fn only_discords_own_refusal_is_final() {
        for (status, code) in [(404, 10003), (403, 50001), (403, 50007), (400, 50035), (413, 0)] {
            assert!(matches!(refused(status, code), Sent::Never(_)), "{code}");
        }
        for (status, code) in [(401, 0), (404, 0), (403, 40333), (307, 0)] {
            assert!(matches!(refused(status, code), Sent::No(_)), "{status}");
        }
        assert!(matches!(outcome(&Response::of(403, &[], "<html>")), Sent::No(_)));
    }

    #[test]
    fn a_missing_permission_is_named() {
        assert!(matches!(refused(403, 50013), Sent::Never(why) if why.contains("Send Messages")));
        assert!(matches!(refused(403, 50001), Sent::Never(why) if why.contains("View Channel")));
    }

    #[test]
    fn a_server_error_may_have_posted() {
        for status in [500, 502, 503, 504, 522] {
            assert!(matches!(refused(status, 0), Sent::ServerError(_)), "{status}");
        }
    }

    #[tokio::test]
    async fn a_post_is_not_made_without_a_connection_or_during_a_hold() {
        let not_listening = TcpSocket::new_v4().unwrap();
        not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let api_url = format!("http://{}", not_listening.local_addr().unwrap());
        let sender = Sender::new(Rest::new(&"a.b.c".into(), &api_url.parse().unwrap()).unwrap());
        let place = Place { platform: crate::NAME.into(), chat: Id::new(7), topic: None };
        let outgoing = Outgoing::plain(&place, "hello", "1");
        assert!(matches!(sender.post(outgoing).await, Sent::No(_)));

        let hold = Hold { time: Duration::from_hours(1), everywhere: false };
        sender.rest.holds.lock().add(Bucket::Post(ChannelId::new(7)), hold);
        assert!(matches!(sender.post(outgoing).await, Sent::Wait { everywhere: false, .. }));
    }
}
