//! Reads what was said in the past: paced, so that endings keep their share of the global limit.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use serenity::http::{LightMethod, Request, Route};
use serenity::model::id::{ChannelId, GuildId, UserId};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use turngate_gateway::util::backoff::Backoff;
use turngate_gateway::util::json_depth;
use turngate_gateway::util::text::HumanDuration;

use crate::holds::Bucket;
use crate::rest::{BLOCKED_BY_CLOUDFLARE, Response, Rest};

/// The most that Discord gives at once.
pub(crate) const PAGE: usize = 100;
/// A fifth of the global limit.
const BETWEEN_REQUESTS: Duration = Duration::from_millis(100);
const REQUEST_LIMIT: Duration = Duration::from_secs(10);
const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// The longest wait between attempts while a live message is waiting.
const URGENT_RETRY: Duration = Duration::from_secs(1);
/// For catching up on one chat.
const MAX_TRY: Duration = Duration::from_mins(15);
/// For a live message behind the catch-up of its chat.
const MAX_DELAY: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Query {
    /// The [`PAGE`] messages that follow this id, in no promised order.
    After(ChannelId, u64),
    /// Null for someone who has left.
    Member(GuildId, UserId),
    /// The DM channel with this person, which they do not see until something is said in it.
    Dm(UserId),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Miss {
    Wait(Duration),
    Passing(String),
    Lasting(String),
}

/// One attempt at a query, and none while Discord asks us to wait.
pub(crate) trait Archive {
    async fn look_up(&self, query: Query) -> Result<Value, Miss>;
}

pub(crate) struct History<'a, A> {
    archive: &'a A,
    /// Lets one request that nobody waits for into the line for `next_request`.
    unhurried: Mutex<()>,
    next_request: Mutex<Instant>,
}

impl<'a, A: Archive> History<'a, A> {
    pub(crate) fn new(archive: &'a A) -> Self {
        Self { archive, unhurried: Mutex::default(), next_request: Mutex::new(Instant::now()) }
    }

    /// Tries until Discord gives an answer, or a reason why it never will.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        query: Query,
        patience: &Patience,
    ) -> Result<T, String> {
        let mut backoff = RETRY;
        loop {
            self.take_turn(patience).await;
            let reason = match timeout(REQUEST_LIMIT, self.archive.look_up(query)).await {
                Ok(Ok(answer)) => return serde_json::from_value(answer).map_err(|e| e.to_string()),
                Ok(Err(Miss::Lasting(reason))) => return Err(reason),
                Ok(Err(Miss::Wait(time))) => {
                    sleep(time).await;
                    continue;
                }
                Ok(Err(Miss::Passing(reason))) => reason,
                Err(_) => format!("no answer in {}", HumanDuration(REQUEST_LIMIT)),
            };
            tracing::debug!(?query, reason, "Discord will be asked again");
            let hurried = async {
                patience.waited_on().await;
                sleep(URGENT_RETRY).await;
            };
            _ = timeout(backoff.next_wait(), hurried).await;
        }
    }

    async fn take_turn(&self, patience: &Patience) {
        let _place = tokio::select! {
            biased;
            _ = patience.waited_on() => None,
            place = self.unhurried.lock() => Some(place),
        };
        let mut next = self.next_request.lock().await;
        sleep_until(*next).await;
        *next = Instant::now() + BETWEEN_REQUESTS;
    }
}

/// How long one chat's catch-up may still take.
pub(crate) struct Patience {
    began: Instant,
    waited_on_since: watch::Sender<Option<Instant>>,
}

impl Patience {
    pub(crate) fn new() -> Self {
        Self { began: Instant::now(), waited_on_since: watch::Sender::default() }
    }

    /// A live message is waiting, so this chat goes first and has little time left.
    pub(crate) fn hurry(&self) {
        self.waited_on_since.send_modify(|since| _ = since.get_or_insert_with(Instant::now));
    }

    pub(crate) async fn bound<T>(&self, work: impl Future<Output = T>) -> Result<T, String> {
        let overdue = async { sleep_until(self.waited_on().await + MAX_DELAY).await };
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = overdue => Err(format!("a new message has waited for {}", HumanDuration(MAX_DELAY))),
            () = sleep_until(self.began + MAX_TRY) => {
                Err(format!("Discord did not supply them within {}", HumanDuration(MAX_TRY)))
            }
        }
    }

    async fn waited_on(&self) -> Instant {
        let mut since = self.waited_on_since.subscribe();
        let since = since.wait_for(Option::is_some).await.ok().and_then(|since| *since);
        since.unwrap_or(self.began)
    }
}

impl Archive for Rest {
    async fn look_up(&self, query: Query) -> Result<Value, Miss> {
        let get = |route| Request::new(route, LightMethod::Get);
        let (bucket, request) = match query {
            Query::After(channel_id, id) => {
                let params = vec![("after", id.to_string()), ("limit", PAGE.to_string())];
                let request = get(Route::ChannelMessages { channel_id }).params(Some(params));
                (Bucket::History(channel_id), request)
            }
            Query::Member(guild_id, user_id) => {
                (Bucket::Member(guild_id), get(Route::GuildMember { guild_id, user_id }))
            }
            Query::Dm(user) => {
                let body = json!({"recipient_id": user}).to_string();
                let request = Request::new(Route::UserMeDmChannels, LightMethod::Post);
                (Bucket::OpenDm, request.body(Some(body.into())))
            }
        };
        if let Some(hold) = self.holds.lock().on(bucket) {
            return Err(Miss::Wait(hold.time));
        }
        let response = self.call_in(bucket, request).await;
        read(&response.map_err(|silence| Miss::Passing(silence.to_string()))?)
    }
}

fn read(response: &Response) -> Result<Value, Miss> {
    const UNKNOWN_MEMBER: u32 = 10007;
    const UNKNOWN_USER: u32 = 10013;
    match (response.status.as_u16(), response.code(), response.hold()) {
        (200..300, ..) => {
            // One message that is nested too deeply must not cost its page.
            let body = String::from_utf8_lossy(&response.body);
            serde_json::from_str(&json_depth::prune(&body, json_depth::PORTABLE))
                .map_err(|error| Miss::Passing(format!("the answer cannot be read: {error}")))
        }
        (404, Some(UNKNOWN_MEMBER | UNKNOWN_USER), _) => Ok(Value::Null),
        (429, _, Some(hold)) => Err(Miss::Wait(hold.time)),
        (403, Some(BLOCKED_BY_CLOUDFLARE), _) => Err(Miss::Passing(response.summary())),
        (403, ..) => Err(Miss::Lasting(format!(
            "{}: give the bot View Channel and Read Message History there",
            response.summary()
        ))),
        (400 | 401 | 404, ..) => Err(Miss::Lasting(response.summary())),
        _ => Err(Miss::Passing(response.summary())),
    }
}
