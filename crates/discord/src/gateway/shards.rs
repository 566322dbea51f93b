//! Keeps every shard connected, without ever using up the bot's session starts.
//!
//! Discord allows 1000 IDENTIFY a day, and resets the token of a bot that sends more.

use std::num::NonZeroU32;
use std::time::Duration;

use futures::future::select_all;
use parking_lot::Mutex;
use reqwest012::StatusCode;
use serde::Deserialize;
use serenity::http::Route;
use serenity::model::gateway::ShardInfo;
use serenity::model::id::ShardId;
use tokio::time::{Instant, sleep, sleep_until};
use turngate_gateway::ports::{Intake, Rejected};
use turngate_gateway::types::Health;
use turngate_gateway::util::backoff::Backoff;

use super::connection::Connection;
use super::content_intent::ContentIntent;
use super::disconnect::Disconnect;
use super::queues::Queues;
use crate::NAME;
use crate::rest::Rest;

/// Between attempts that never got as far as an IDENTIFY.
const WHILE_UNREACHABLE: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
/// From the start of one session of a shard to the start of its next.
const BETWEEN_SESSIONS: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_mins(5));
/// A session that lasted this long starts those waits afresh.
const STABLE_SESSION: Duration = Duration::from_mins(30);
/// Discord's limit, over all shards.
const BETWEEN_IDENTIFIES: Duration = Duration::from_secs(5);
/// Each shard has a thread. This many carry over half a million guilds.
const MAX_SHARDS: u32 = 256;

const CONTENT_REFUSED: &str =
    "Discord refused the Message Content intent, so the next session goes without it";
const CONTENT_GRANTED: &str =
    "the bot now has the Message Content intent, which takes a new session";

pub(crate) async fn keep_connected(
    rest: &Rest,
    content: &ContentIntent,
    queues: &Queues,
    intake: &dyn Intake,
) -> Rejected {
    intake.report(NAME, Health::Connecting);
    let shards = Shards {
        rest,
        content,
        queues,
        intake,
        health: Mutex::default(),
        next_identify: tokio::sync::Mutex::new(Instant::now()),
    };
    let mut total = 1;
    loop {
        *shards.health.lock() = (0..total).map(|_| Health::Connecting).collect();
        let all = (0..total).map(|id| Box::pin(shards.run_shard(id, total)));
        match select_all(all).await.0 {
            StopReason::Rejected(rejected) => return rejected,
            StopReason::Reshard(advised) => total = advised,
        }
        tracing::info!(shards = total, "Discord advises another number of shards");
    }
}

struct Shards<'a> {
    rest: &'a Rest,
    content: &'a ContentIntent,
    queues: &'a Queues,
    intake: &'a dyn Intake,
    /// Each shard's health, by its number.
    health: Mutex<Vec<Health>>,
    /// When the next shard may identify.
    next_identify: tokio::sync::Mutex<Instant>,
}

/// Why all shards must stop.
enum StopReason {
    Rejected(Rejected),
    Reshard(u32),
}

/// Discord's answer to `GET /gateway/bot`.
#[derive(Deserialize)]
pub(crate) struct GatewayInfo {
    pub(crate) url: String,
    shards: NonZeroU32,
    pub(crate) session_start_limit: SessionStarts,
}

#[derive(Deserialize)]
pub(crate) struct SessionStarts {
    pub(crate) remaining: u32,
    /// In milliseconds.
    reset_after: u64,
}

impl Shards<'_> {
    /// Connects one shard again and again, until all must stop.
    ///
    /// Shards pass through `next_identify` one at a time. While it holds that lock, a shard waits
    /// out the gap between IDENTIFYs and asks how many starts are left. It releases the lock before
    /// it connects, so that one slow shard holds up no other.
    async fn run_shard(&self, id: u32, total: u32) -> StopReason {
        let mut waits = Waits::default();
        loop {
            let mut next_identify = self.next_identify.lock().await;
            sleep_until(*next_identify).await;
            let (info, asks_for_content) = tokio::join!(
                self.fetch_info(&mut next_identify),
                self.content.is_for_next_session(self.rest)
            );
            let started = Instant::now();
            let ended = match info {
                Ok(info) if info.shards() > total => return StopReason::Reshard(info.shards()),
                Ok(info) => {
                    *next_identify = (started + BETWEEN_IDENTIFIES).max(*next_identify);
                    drop(next_identify);
                    self.connect(info.url, ShardInfo { id: ShardId(id), total }, asks_for_content)
                        .await
                }
                Err(ended) => {
                    drop(next_identify);
                    ended
                }
            };
            let (reason, wait) = match ended {
                Disconnect::Rejected(rejected) => return StopReason::Rejected(rejected),
                Disconnect::Unreachable(reason) => (reason, waits.unreachable.next_wait()),
                Disconnect::ContentRefused => {
                    self.content.note_refusal();
                    (CONTENT_REFUSED.into(), waits.after_session(started.elapsed()))
                }
                Disconnect::Lost(reason) => (reason, waits.after_session(started.elapsed())),
            };
            self.report(id, Health::Down(reason));
            sleep(wait).await;
        }
    }

    /// Asked before every session. The count of starts is Discord's, so it also covers restarts of
    /// this process and other programs with the same token.
    async fn fetch_info(&self, next_identify: &mut Instant) -> Result<GatewayInfo, Disconnect> {
        let response = self.rest.ask(Route::GatewayBot).await.map_err(Disconnect::Unreachable)?;
        if let Some(limit) = response.rate_limit() {
            *next_identify = Instant::now() + limit.time;
        }
        if response.status == StatusCode::UNAUTHORIZED {
            return Err(Disconnect::bad_token());
        }
        let info: GatewayInfo = serde_json::from_slice(&response.body).map_err(|_| {
            let summary = response.summary();
            Disconnect::Unreachable(format!(
                "{summary}, and named no gateway: if this lasts, check discord.api_url"
            ))
        })?;
        if info.is_used_up() {
            return Err(Disconnect::Unreachable(format!(
                "the bot has used up today's session starts, and connects when Discord renews them \
                 within {}h: look for another program that uses this token",
                info.session_start_limit.reset_after.div_ceil(3_600_000),
            )));
        }
        Ok(info)
    }

    async fn connect(&self, url: String, shard: ShardInfo, asks_for_content: bool) -> Disconnect {
        let (rest, queues) = (self.rest.clone(), self.queues.clone());
        let connection = Connection { rest, url, shard, queues, asks_for_content };
        tokio::select! {
            biased;
            ended = connection.run(|health| self.report(shard.id.0, health)) => ended,
            () = self.content.until_needed_and_granted(self.rest, self.intake), if !asks_for_content => {
                Disconnect::Lost(CONTENT_GRANTED.into())
            }
        }
    }

    /// Reports the health of the worst shard as the platform's.
    fn report(&self, id: u32, health: Health) {
        let mut all = self.health.lock();
        if let Some(own) = all.get_mut(id as usize) {
            *own = health;
        }
        let worst = all.iter().max_by_key(|health| match health {
            Health::Up => 0,
            Health::Connecting => 1,
            Health::Down(_) => 2,
        });
        if let Some(worst) = worst {
            self.intake.report(NAME, worst.clone());
        }
    }
}

impl GatewayInfo {
    pub(crate) fn shards(&self) -> u32 {
        self.shards.get().min(MAX_SHARDS)
    }

    pub(crate) fn is_used_up(&self) -> bool {
        self.session_start_limit.remaining <= self.shards()
    }
}

struct Waits {
    unreachable: Backoff,
    sessions: Backoff,
}

impl Default for Waits {
    fn default() -> Self {
        Self { unreachable: WHILE_UNREACHABLE, sessions: BETWEEN_SESSIONS }
    }
}

impl Waits {
    /// The time that the session lasted counts as waited, so a rare loss causes no wait.
    fn after_session(&mut self, lasted: Duration) -> Duration {
        self.unreachable.reset();
        if lasted >= STABLE_SESSION {
            self.sessions.reset();
        }
        self.sessions.next_wait().saturating_sub(lasted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_pattern_of_losses_comes_near_the_daily_limit() {
        let short = [0, 1, 20, 200, 300].map(Duration::from_secs);
        for (short, run) in short.into_iter().flat_map(|short| (1..30).map(move |n| (short, n))) {
            // A steady session earns short waits again, which a run of brief ones then spends.
            let sessions = std::iter::repeat_n(short, run).chain([STABLE_SESSION]).cycle();
            let (mut waits, mut clock) = (Waits::default(), Duration::ZERO);
            let in_a_day = sessions.take_while(|lasted| {
                clock += *lasted + waits.after_session(*lasted);
                clock < Duration::from_hours(24)
            });
            assert!(in_a_day.count() < 420, "runs of {run} sessions of {short:?}");
        }
    }

    #[test]
    fn a_session_that_lasted_is_followed_by_the_next_at_once() {
        let mut waits = Waits::default();
        for _ in 0..20 {
            assert_eq!(waits.after_session(Duration::from_mins(5)), Duration::ZERO);
        }
    }
}
