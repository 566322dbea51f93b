//! What the gateway offers beyond chat: calls for `/mcp` clients, and state for the operator.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::audience::Audience;
use crate::door::Mishap;
use crate::gateway::Gateway;
use crate::ports::{NotAccepted, Unreadable};
use crate::session::{ClientCall, Request};
use crate::types::{
    Arguments, Catalogue, Cost, Day, EpisodeLimits, EpisodeReport, Health, Outcome, Rank,
    SessionId, Tool, ToolPolicy, TurnId,
};

#[derive(Clone, Debug)]
pub struct ClientCallResult {
    pub outcome: Outcome,
    /// The JSON of the server's own result, uncut, if it has just given one.
    pub raw: Option<Bytes>,
    /// If the episode has ended, with this call or before it, or its limit refused the call.
    pub report: Option<EpisodeReport>,
}

impl ClientCallResult {
    pub(crate) fn unsent(tool: &str, reason: &str) -> Self {
        Self::of(&Mishap::not_sent(reason.trim_end_matches('.')), tool)
    }

    fn of(mishap: &Mishap, tool: &str) -> Self {
        Self { outcome: mishap.outcome(tool, Duration::ZERO), raw: None, report: None }
    }
}

#[derive(Clone, Debug)]
pub struct EpisodeView {
    /// The stored report if the episode has ended, or else the figures so far.
    pub report: EpisodeReport,
    /// That of the episode before the last reset.
    pub previous: Option<EpisodeReport>,
    pub limits: EpisodeLimits,
}

#[derive(Clone, Debug)]
pub struct Status {
    pub uptime: Duration,
    pub model: String,
    /// That model and its fallbacks.
    pub models: Vec<String>,
    /// Down while nothing can be stored, and so no message is taken in.
    pub journal: Health,
    pub platforms: Vec<(String, Health)>,
    pub catalogue: Arc<Catalogue>,
    /// Sessions with work of any kind.
    pub busy_sessions: usize,
    /// The oldest first.
    pub turns: Vec<RunningTurn>,
    /// Messages that wait, behind their session's turn or for a slot. The latter are in `turns` too.
    pub queued: usize,
    pub spent_today: Cost,
    /// Sessions that have failed and not worked since. The others are not affected.
    pub failed_sessions: Vec<FailedSession>,
    /// How far our clock seems to be ahead of a platform's, if notably.
    pub clock_lead: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct FailedSession {
    pub session: SessionId,
    pub cause: String,
}

impl Status {
    /// Whether messages can come in and be stored. No MCP server has a say in it.
    pub fn is_healthy(&self) -> bool {
        self.journal == Health::Up && self.platforms.iter().all(|(_, link)| *link == Health::Up)
    }
}

#[derive(Clone, Debug)]
pub struct RunningTurn {
    pub session: SessionId,
    pub turn: TurnId,
    pub phase: String,
    pub age: Duration,
}

impl Gateway {
    /// The tools on offer with their rules: all of them, or those that `client` may use.
    pub async fn tools(&self, client: Option<&str>) -> Vec<(Arc<Tool>, ToolPolicy)> {
        let settings = self.0.settings();
        let catalogue = client
            .map_or(Audience::Person(Some(Rank::Admin)), Audience::Client)
            .view_of(self.0.discovered().await, &settings);
        catalogue
            .tools
            .iter()
            .map(|tool| (Arc::clone(tool), ToolPolicy::of(tool, &settings)))
            .collect()
    }

    /// Calls a tool in `client`'s session. Dropping the future cancels the call.
    pub async fn call(&self, client: &str, tool: &str, arguments: Arguments) -> ClientCallResult {
        let (abandoned, (reply, result)) = (CancellationToken::new(), oneshot::channel());
        let _waiting = abandoned.clone().drop_guard();
        let arguments = Value::Object(arguments).to_string();
        let call = ClientCall { tool: tool.into(), arguments, abandoned, reply };
        if let Err(NotAccepted(reason)) =
            self.0.submit(&SessionId::of_client(client), Request::Call(call))
        {
            return ClientCallResult::unsent(tool, &reason);
        }
        result.await.unwrap_or_else(|_| {
            ClientCallResult::of(&Mishap::unknown("the session broke off"), tool)
        })
    }

    /// The sessions that have been active most recently, the latest first.
    pub async fn sessions(&self, most: usize) -> Result<Vec<SessionId>, Unreadable> {
        self.0.journal.recent_sessions(most).await
    }

    /// None for a session that is neither in the journal nor a configured client's.
    pub async fn episode(&self, session: &SessionId) -> Result<Option<EpisodeView>, NotAccepted> {
        self.inquire(session, Request::ShowEpisode).await
    }

    /// Does what `/new` does. The view's `previous` is the report of the episode that it ended.
    pub async fn reset(&self, session: &SessionId) -> Result<Option<EpisodeView>, NotAccepted> {
        self.inquire(session, Request::Reset).await
    }

    /// Stops a session's work, and erases all that is stored of it. Returns the number of entries.
    pub async fn forget(&self, session: &SessionId) -> Result<usize, NotAccepted> {
        let erased =
            if session.client().is_some() || self.0.platforms.contains_key(session.platform()) {
                self.inquire(session, Request::Forget).await?
            } else {
                self.0.journal.forget(session).await
            };
        erased.map_err(|error| NotAccepted(error.to_string()))
    }

    async fn inquire<T>(
        &self,
        session: &SessionId,
        request: impl FnOnce(oneshot::Sender<T>) -> Request,
    ) -> Result<T, NotAccepted> {
        let (reply, answer) = oneshot::channel();
        self.0.submit(session, request(reply))?;
        answer
            .await
            .map_err(|_| NotAccepted("the session has failed; `turngate status` says why".into()))
    }

    pub fn status(&self) -> Status {
        let shared = &self.0;
        let links =
            shared.platforms.iter().map(|(name, it)| (name.clone(), it.link.lock().clone()));
        let (busy_sessions, mut turns) = shared.running_turns();
        turns.sort_by_key(|turn| std::cmp::Reverse(turn.age));
        Status {
            uptime: shared.started.elapsed(),
            model: shared.settings().model.name.clone(),
            models: shared.settings().models().map(|model| model.name.clone()).collect(),
            journal: shared.journal.health(),
            platforms: links.collect(),
            catalogue: shared.tools.catalogue().borrow().clone(),
            busy_sessions,
            turns,
            queued: shared.queued(),
            failed_sessions: shared.failures.list(),
            clock_lead: shared.platforms.values().filter_map(|it| it.clock_lead()).max(),
            spent_today: shared.ledger.lock().total(Day::of(shared.clock.now())),
        }
    }
}
