//! What the gateway replies to each request.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tracing::info;
use turngate_gateway::ports::NotAccepted;
use turngate_gateway::types::{Callers, EpisodeReport, Health, Rank, SessionId, ToolPolicy};
use turngate_gateway::util::secrets::Secrets;
use turngate_gateway::{EpisodeView, Gateway, types};

use super::{
    BackgroundCall, ChangedTool, Connection, ConnectionState, Episode, FailedSession, Forgotten,
    Limits, ListedSession, PairedUser, PairingRequest, Pairings, RefusedTools, Reloaded, Reply,
    Request, Reset, ServerChanges, Status, Tool, Turn, jobs,
};

/// How many recent sessions are listed. The configured clients are listed in addition.
const MAX_LISTED_SESSIONS: usize = 20;

pub struct Handler {
    pub gateway: Gateway,
    pub reloader: Arc<dyn Reload>,
    pub pins: Box<dyn Pins>,
    pub secrets: Secrets,
}

/// Reads the configuration again. After an error, which is for the operator, nothing has changed.
#[async_trait]
pub trait Reload: Send + Sync {
    async fn reload(&self) -> Result<Reloaded, String>;
}

/// The tools that differ from their pins. An error is for the operator.
#[async_trait]
pub trait Pins: Send + Sync {
    fn changed(&self) -> Vec<ChangedTool>;
    async fn differences(&self, server: Option<&str>) -> Result<Vec<ServerChanges>, String>;
    async fn accept(&self, server: &str, version: &str) -> Result<(), String>;
}

impl Handler {
    pub(super) async fn handle(&self, request: Request) -> Result<Reply, String> {
        Ok(match request {
            Request::Status => Reply::Status(self.status()),
            Request::Tools => Reply::Tools(tools(self.gateway.tools(None).await)),
            Request::SearchTools { query } => {
                Reply::Tools(tools(self.gateway.search_tools(&query).await))
            }
            Request::ToolChanges { server } => {
                Reply::ToolChanges(self.pins.differences(server.as_deref()).await?)
            }
            Request::AcceptTools { server, version } => {
                self.pins.accept(&server, &version).await?;
                Reply::ToolsAccepted(server)
            }
            Request::Sessions => Reply::Sessions(self.sessions().await?),
            Request::Episode { session } => Reply::Episode(self.episode(session).await?),
            Request::Reset { session } => Reply::Reset(self.reset(session).await?),
            Request::Pair { code } => Reply::Paired(self.pair(&code).await?),
            Request::Pairings => Reply::Pairings(self.pairings()),
            Request::Revoke { who } => Reply::Revoked(self.revoke(&who).await?),
            Request::Reload => match self.reloader.reload().await {
                Ok(reloaded) => Reply::Reloaded(reloaded),
                Err(why) => Reply::NotReloaded(why),
            },
            Request::Forget { session } => Reply::Forgotten(self.forget(session).await?),
            Request::Jobs { after } => Reply::Jobs(jobs::list(&self.gateway, &after).await?),
            Request::Job { name, action } => {
                Reply::JobChanged(jobs::act(&self.gateway, name, action).await?)
            }
            Request::Send { to, text } => {
                let stored = self.gateway.send(to, text).await;
                Reply::Stored(
                    stored.map_err(|NotAccepted(why)| format!("nothing was sent: {why}"))?,
                )
            }
        })
    }

    /// Redaction is the gateway's job, since a command runs without the secrets' variables.
    pub(super) fn without_secrets(
        &self,
        reply: &Result<Reply, String>,
    ) -> serde_json::Result<Value> {
        let mut reply = serde_json::to_value(reply)?;
        self.redact(&mut reply);
        Ok(reply)
    }

    fn redact(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.secrets.redact(text).into_owned(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact(item)),
            Value::Object(fields) => fields.values_mut().for_each(|item| self.redact(item)),
            _ => {}
        }
    }

    fn status(&self) -> Status {
        let status = self.gateway.status();
        let healthy = status.is_healthy();
        let turns = status.turns.into_iter().map(|turn| Turn {
            session: turn.session.to_string(),
            id: turn.turn.to_string(),
            phase: turn.phase,
            age_ms: turn.age.into(),
        });
        let calls = status.calls.into_iter().map(|call| BackgroundCall {
            session: call.session.to_string(),
            tool: call.tool,
            age_ms: call.age.into(),
        });
        let failed = status
            .failed_sessions
            .into_iter()
            .map(|it| FailedSession { session: it.session.to_string(), cause: it.cause });
        let refused =
            status.refused_tools.into_iter().map(|(model, detail)| RefusedTools { model, detail });
        Status {
            healthy,
            refused_tools: refused.collect(),
            changed_tools: self.pins.changed(),
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_ms: status.uptime.into(),
            model: status.model,
            journal: connection(&("journal".into(), status.journal)),
            platforms: status.platforms.iter().map(connection).collect(),
            servers: status.catalogue.servers.iter().map(connection).collect(),
            busy_sessions: status.busy_sessions,
            turns: turns.collect(),
            background_calls: calls.collect(),
            spent_today: status.spent_today,
            failed_sessions: failed.collect(),
            paused_jobs: status.jobs.paused,
            clock_ahead_ms: status.clock_lead.map(Into::into),
        }
    }

    async fn sessions(&self) -> Result<Vec<ListedSession>, String> {
        let recent = self.gateway.sessions(MAX_LISTED_SESSIONS).await;
        let mut sessions = recent.map_err(|error| error.to_string())?;
        for client in self.gateway.settings().clients.keys().map(|name| SessionId::of_client(name))
        {
            if !sessions.contains(&client) {
                sessions.push(client);
            }
        }
        let mut listed = Vec::new();
        for session in sessions {
            let view = self.gateway.episode(&session).await.ok().flatten();
            listed.push(ListedSession {
                session: session.to_string(),
                report: view.map(|it| it.report),
            });
        }
        Ok(listed)
    }

    async fn episode(&self, session: String) -> Result<Episode, String> {
        let id = SessionId::new(&session);
        let EpisodeView { report, previous, limits } = found(&id, self.gateway.episode(&id).await)?;
        let limits = Limits {
            steps: limits.max_steps,
            time_ms: limits.max_duration.map(Into::into),
            tokens: limits.max_tokens,
            cost: limits.max_cost,
        };
        Ok(Episode { session, report, limits, previous })
    }

    async fn reset(&self, session: String) -> Result<Reset, String> {
        let id = SessionId::new(&session);
        let before = found(&id, self.gateway.episode(&id).await)?;
        let after = found(&id, self.gateway.reset(&id).await)?;
        // Where no episode had begun, `previous` is still that of an earlier reset.
        let had_begun =
            before.report != EpisodeReport::default() || after.previous != before.previous;
        let report = if had_begun { after.previous } else { None };
        Ok(Reset { session, report })
    }

    async fn forget(&self, session: String) -> Result<Forgotten, String> {
        let entries = self.gateway.forget(&SessionId::new(&session)).await;
        let entries =
            entries.map_err(|NotAccepted(why)| format!("cannot erase {session}: {why}"))?;
        info!(session, entries, "erased at the operator's request");
        Ok(Forgotten { session, entries })
    }

    async fn pair(&self, code: &str) -> Result<PairedUser, String> {
        self.gateway.pair(code).await.map(person).ok_or_else(|| {
            format!(
                "nobody waits with the code {code}; it may have expired. `turngate pair --list` \
                 shows who waits, and a new DM gets a new code"
            )
        })
    }

    fn pairings(&self) -> Pairings {
        let (paired, waiting) = self.gateway.pairings();
        let waiting =
            waiting.into_iter().map(|(code, who)| PairingRequest { code, person: person(who) });
        Pairings { paired: paired.into_iter().map(person).collect(), waiting: waiting.collect() }
    }

    async fn revoke(&self, who: &str) -> Result<Vec<PairedUser>, String> {
        let revoked = self.gateway.revoke(who).await;
        if revoked.is_empty() {
            return Err(format!("{who} is not paired. `turngate pair --list` shows who is"));
        }
        Ok(revoked.into_iter().map(person).collect())
    }
}

fn tools(tools: Vec<(Arc<types::Tool>, ToolPolicy)>) -> Vec<Tool> {
    let tools = tools.into_iter().map(|(tool, policy)| Tool {
        name: tool.name.clone(),
        effect: policy.effect,
        timeout_ms: policy.timeout.map(Into::into),
        needs_approval: policy.needs_approval,
        admins_only: policy.admins_only,
        callers: callers(policy.callers).map(String::from),
        description: tool.description.clone(),
    });
    tools.collect()
}

fn callers(callers: Callers) -> Option<&'static str> {
    Some(match callers {
        Callers::Any => return None,
        Callers::People(Rank::Admin) => "admins",
        Callers::People(Rank::Trusted) => "trusted",
        Callers::People(Rank::Member) | Callers::InChats | Callers::WithModel => "everyone",
        Callers::InGroups => "groups",
        Callers::Unattended => "runs",
    })
}

fn person(types::PairedUser { platform, user, name }: types::PairedUser) -> PairedUser {
    PairedUser { platform, user: user.to_string(), name }
}

fn found(
    id: &SessionId,
    view: Result<Option<EpisodeView>, NotAccepted>,
) -> Result<EpisodeView, String> {
    const FIX: &str = "`turngate episode show` lists the sessions";
    view.map_err(|NotAccepted(reason)| format!("cannot open the session {id}: {reason}. {FIX}"))?
        .ok_or_else(|| format!("there is no session {id}. {FIX}"))
}

fn connection((name, health): &(String, Health)) -> Connection {
    let (state, cause) = match health {
        Health::Connecting => (ConnectionState::Connecting, None),
        Health::Up => (ConnectionState::Up, None),
        Health::Down(cause) => (ConnectionState::Down, Some(cause.clone())),
    };
    Connection { name: name.clone(), state, cause }
}
