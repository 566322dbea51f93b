//! What Discord's response says about a send: whether it arrived, and whether to try again.

use std::time::Duration;

use reqwest012::StatusCode;
use serde_json::Value;
use turngate_gateway::ports::Sent;
use turngate_gateway::types::Id;

use crate::rest::{RateLimit, Response, codes};

/// Discord does not say for how long.
const AFTER_TOO_MANY_DMS: Duration = Duration::from_secs(5);

/// The error is the outcome of an attempt that got no response.
pub(super) fn to_sent(result: Result<Response, Sent>) -> Sent {
    result.map_or_else(|sent| sent, |response| outcome(&response))
}

impl From<RateLimit> for Sent {
    fn from(RateLimit { time, everywhere }: RateLimit) -> Self {
        Self::Wait { time, everywhere }
    }
}

fn outcome(response: &Response) -> Sent {
    if response.status.is_success() {
        let message: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        return Sent::Yes(message["id"].as_str().map(Id::new));
    }
    if response.status == StatusCode::TOO_MANY_REQUESTS
        && let Some(limit) = response.rate_limit()
    {
        return limit.into();
    }
    let summary = response.summary();
    match (response.status.as_u16(), response.code()) {
        (500.., _) => Sent::ServerError(summary),
        (401, _) => Sent::No(format!("{summary}: discord.token is no longer valid")),
        (413, _) => Sent::Never(format!("{summary}: the file is too large for this chat")),
        // Without a code of Discord's, the refusal is that of something on the way.
        (_, None | Some(codes::BLOCKED_BY_CLOUDFLARE)) => Sent::No(summary),
        (_, Some(codes::OPENING_DMS_TOO_FAST)) => {
            Sent::Wait { time: AFTER_TOO_MANY_DMS, everywhere: false }
        }
        (_, Some(codes::BLOCKED_BY_AUTOMOD | codes::BLOCKED_LINK)) => Sent::Filtered(format!(
            "{summary}: the server's filter blocked the text; exempt the bot from AutoMod"
        )),
        (_, Some(code)) if let Some(advice) = advice(code) => {
            Sent::Never(format!("{summary}: {advice}"))
        }
        (400, Some(_)) => Sent::Filtered(summary),
        (_, Some(_)) => Sent::Never(summary),
    }
}

fn advice(code: u32) -> Option<&'static str> {
    Some(match code {
        codes::UNKNOWN_CHANNEL => "the channel is gone",
        codes::MISSING_ACCESS => {
            "give the bot View Channel there, and Send Messages in Threads if it is a thread"
        }
        codes::MISSING_PERMISSIONS => {
            "give the bot Send Messages (in Threads, if it is one) and Attach Files there"
        }
        codes::CANNOT_MESSAGE_USER | codes::NO_MUTUAL_GUILDS => {
            "this person has blocked the bot or takes no DMs from it"
        }
        codes::UNKNOWN_USER | codes::INVALID_RECIPIENT => {
            "Discord knows no such person; check the id in the address"
        }
        codes::THREAD_ARCHIVED | codes::THREAD_LOCKED => {
            "the thread is closed; unlock it, or give the bot Manage Threads"
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refused(status: u16, code: u32) -> Sent {
        outcome(&Response::of(status, &[], &json!({"code": code, "message": "No"}).to_string()))
    }

    #[test]
    fn only_discords_own_refusal_is_final() {
        for (status, code) in [(404, 10003), (403, 50001), (403, 50007), (413, 0)] {
            assert!(matches!(refused(status, code), Sent::Never(_)), "{code}");
        }
        for (status, code) in [(401, 0), (404, 0), (403, 40333), (307, 0)] {
            assert!(matches!(refused(status, code), Sent::No(_)), "{status}");
        }
        assert!(matches!(outcome(&Response::of(403, &[], "<html>")), Sent::No(_)));
    }

    #[test]
    fn a_refusal_of_the_text_is_told_from_one_of_the_chat() {
        for (status, code) in [(400, 200_000), (403, 240_000), (400, 50035), (400, 999_999)] {
            assert!(matches!(refused(status, code), Sent::Filtered(_)), "{code}");
        }
        assert!(matches!(refused(400, 40003), Sent::Wait { .. }));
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
}
