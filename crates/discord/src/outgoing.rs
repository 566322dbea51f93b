//! Posts and typing: one attempt each, and none while Discord asks us to wait.

use std::time::Duration;

use reqwest012::StatusCode;
use serde_json::json;
use serenity::http::{LightMethod, Request, Route};
use serenity::model::id::ChannelId;
use turngate_gateway::chat::{Outgoing, Place, Sent};

use crate::holds::Bucket;
use crate::rest::{BLOCKED_BY_CLOUDFLARE, Hold, Response, Rest, Silence};

/// Typing rests this long where it was refused, since refusals count towards a ban.
const AFTER_REFUSED_TYPING: Hold = Hold { time: Duration::from_mins(1), everywhere: false };

pub(crate) struct Sender {
    rest: Rest,
}

impl Sender {
    pub(crate) fn new(rest: Rest) -> Self {
        Self { rest }
    }

    pub(crate) async fn post(&self, outgoing: Outgoing<'_>) -> Sent {
        let Some(channel_id) = channel(outgoing.place) else {
            return Sent::Never(format!("{} is not a Discord channel", outgoing.place.chat));
        };
        let bucket = Bucket::Post(channel_id);
        if let Some(hold) = self.rest.holds.lock().on(bucket) {
            return hold.into();
        }
        let body = json!({
            "content": outgoing.text,
            "allowed_mentions": { "parse": [] },
            "nonce": outgoing.nonce,
            "enforce_nonce": true,
        });
        let request = Request::new(Route::ChannelMessages { channel_id }, LightMethod::Post);
        match self.rest.call_in(bucket, request.body(Some(body.to_string().into()))).await {
            Ok(response) => outcome(&response),
            Err(silence @ Silence::NotSent(_)) => Sent::No(silence.to_string()),
            Err(silence @ Silence::Lost(_)) => Sent::Maybe(silence.to_string()),
        }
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
                    self.rest.holds.lock().add(bucket, AFTER_REFUSED_TYPING);
                }
                response.summary()
            }
            Err(silence) => silence.to_string(),
        };
        tracing::debug!(channel = %channel_id, reason, "typing was not shown");
    }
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
        return Sent::Yes;
    }
    if response.status == StatusCode::TOO_MANY_REQUESTS
        && let Some(hold) = response.hold()
    {
        return hold.into();
    }
    let summary = response.summary();
    match (response.status.as_u16(), response.code()) {
        (500.., _) => Sent::Faltered(summary),
        (401, _) => Sent::No(format!("{summary}: discord.token is no longer valid")),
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
        50013 => "give the bot Send Messages there, or Send Messages in Threads if it is a thread",
        50007 | 50278 => "this person has blocked the bot or takes no DMs from it",
        50083 | 160_005 => "the thread is closed; unlock it, or give the bot Manage Threads",
        200_000 | 240_000 => "the server's filter blocked the text; exempt the bot from AutoMod",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;
    use turngate_gateway::chat::Id;

    use super::*;

    fn refused(status: u16, code: u32) -> Sent {
        outcome(&Response::of(status, &[], &json!({"code": code, "message": "No"}).to_string()))
    }

    #[test]
    fn only_discords_own_refusal_is_final() {
        for (status, code) in [(404, 10003), (403, 50001), (403, 50007), (400, 50035)] {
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
            assert!(matches!(refused(status, 0), Sent::Faltered(_)), "{status}");
        }
    }

    #[tokio::test]
    async fn a_post_is_not_made_without_a_connection_or_during_a_hold() {
        let not_listening = TcpSocket::new_v4().unwrap();
        not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let api_url = format!("http://{}", not_listening.local_addr().unwrap());
        let sender = Sender::new(Rest::new(&"a.b.c".into(), &api_url.parse().unwrap()).unwrap());
        let place = Place { platform: crate::NAME.into(), chat: Id::new(7), topic: None };
        let outgoing = Outgoing { place: &place, text: "hello", nonce: "1" };
        assert!(matches!(sender.post(outgoing).await, Sent::No(_)));

        let hold = Hold { time: Duration::from_hours(1), everywhere: false };
        sender.rest.holds.lock().add(Bucket::Post(ChannelId::new(7)), hold);
        assert!(matches!(sender.post(outgoing).await, Sent::Wait { everywhere: false, .. }));
    }
}
