//! The running gateway as the rest of the program sees it: platforms hand it messages (`intake`),
//! jobs fall due (`scheduler`), hooks are called (`unasked`), `/mcp` clients call tools, and the
//! operator looks at it (`operator`) and controls it.

mod intake;
mod job_control;
mod operator;
mod retention;
mod scheduler;
mod unasked;

use std::convert::Infallible;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::delivery::wording;
use crate::door::CallError;
use crate::policy::{Setup, ToolFilter, TurnCounts};
use crate::ports::{NotAccepted, Unreadable};
use crate::session::{
    ClientCall, ClientCallResult, EpisodeView, Parts, Receipt, Services, SessionRequest,
};
use crate::types::{
    Arguments, BUILT_IN, Day, Event, PairedUser, SessionId, Settings, Tool, ToolPolicy, Trigger,
};
pub use intake::NOT_ALLOWED;
pub use job_control::JobAction;
pub use operator::Status;
pub use unasked::HookReceipt;

/// How often a trigger is put to a session that fails before storing it.
const MAX_OFFERS: usize = 2;
const MAY_BE_STORED: &str =
    "its session broke off, and it may have been stored; `turngate turns` shows if it was";

/// Clones share one gateway. All of it runs on one thread.
#[derive(Clone)]
pub struct Gateway {
    services: Arc<Services>,
}

impl Gateway {
    pub fn new(parts: Parts) -> Self {
        Self { services: Services::new(parts).into() }
    }

    /// Takes up the pairings and zones, the day's spend, and what the last run left unfinished on the
    /// platforms that are still configured. It comes before any message or call.
    pub async fn resume(&self) -> Result<(), Unreadable> {
        let Services { pairing, journal, ledger, clock, jobs, zones, memories, .. } =
            &*self.services;
        pairing.load().await?;
        zones.load(&*jobs.store).await?;
        jobs.load().await?;
        let today = Day::of(clock.now());
        for (payer, cost) in journal.spent_on(today).await? {
            ledger.lock().charge(today, &payer, cost);
        }
        for (payer, at) in memories.counted_turns(clock.ago(TurnCounts::PERIOD)).await? {
            ledger.lock().turns.count(&payer, at);
        }
        for id in journal.unfinished().await? {
            if let Err(error) = self.services.submit(&id, SessionRequest::Wake) {
                warn!(session = %id, "left unfinished: {}", error.0);
            }
        }
        Ok(())
    }

    /// Access and budgets change at once. A running turn keeps its agent and its tools.
    pub fn reconfigure(&self, setup: Setup) {
        self.services.reconfigure(setup);
    }

    /// The current settings. A running turn keeps its own snapshot.
    pub fn settings(&self) -> Arc<Settings> {
        self.services.settings.get()
    }

    /// Applies `session.retention` for as long as it is polled.
    pub async fn run_retention(&self) -> Infallible {
        retention::run(&self.services).await
    }

    pub fn is_idle(&self) -> bool {
        self.services.tasks.count() == 0
    }

    /// Returns once no session has work.
    pub async fn idle(&self) {
        self.services.tasks.idle().await;
    }

    /// Takes no more messages, lets turns finish for [`crate::SHUTDOWN_GRACE`], and cancels the rest.
    pub async fn shut_down(&self) {
        self.services.tasks.shut_down().await;
    }

    pub fn status(&self) -> Status {
        Status::of(&self.services)
    }

    /// The tools with their rules: all of them, or those that `client` may use.
    pub async fn tools(&self, client: Option<&str>) -> Vec<(Arc<Tool>, ToolPolicy)> {
        let router = &self.services.router;
        let settings = self.settings();
        router.wait_for_discovery().await;
        router.renew_old_lists();
        if let Some(client) = client {
            return self.with_policies(
                &router.toolset(ToolFilter::Client(client), &settings).allowed.tools,
            );
        }
        // A built-in tool may be one agent's alone.
        let agents = self.services.agents.all();
        let sets: Vec<_> =
            agents.iter().map(|it| router.toolset(ToolFilter::All, &it.settings)).collect();
        let mut tools = router.catalogue().tools.clone();
        tools.retain(|it| {
            it.server != BUILT_IN || sets.iter().any(|set| set.find(&it.name).is_some())
        });
        self.with_policies(&tools)
    }

    /// What `find_tools` gives for `query` to someone who may call every tool.
    pub async fn search_tools(&self, query: &str) -> Vec<(Arc<Tool>, ToolPolicy)> {
        let Services { router, memory, .. } = &*self.services;
        router.wait_for_discovery().await;
        self.with_policies(
            &router.toolset(ToolFilter::All, &self.settings()).search(query, memory).await,
        )
    }

    fn with_policies(&self, tools: &[Arc<Tool>]) -> Vec<(Arc<Tool>, ToolPolicy)> {
        let settings = self.settings();
        let with_policy = |tool: &Arc<Tool>| {
            let source = self.services.router.source_of(tool)?;
            let policy = settings.of_all_agents().find_map(|it| source.policy(tool, it))?;
            Some((Arc::clone(tool), policy))
        };
        tools.iter().filter_map(with_policy).collect()
    }

    /// Calls a tool in `client`'s session. Dropping the future cancels the call.
    pub async fn call(&self, client: &str, tool: &str, arguments: Arguments) -> ClientCallResult {
        let (reply, result) = oneshot::channel();
        let abandoned = CancellationToken::new();
        let _waiting = abandoned.clone().drop_guard();
        let arguments = Value::Object(arguments).to_string();
        let call =
            ClientCall { client: client.into(), tool: tool.into(), arguments, abandoned, reply };
        if let Err(NotAccepted(reason)) =
            self.services.submit(&SessionId::of_client(client), SessionRequest::Call(call))
        {
            return ClientCallResult::not_sent(tool, &reason);
        }
        let broke_off =
            |_| ClientCallResult::of(&CallError::unknown("the session broke off"), tool);
        result.await.unwrap_or_else(broke_off)
    }

    /// The sessions that have been active most recently, the latest first.
    pub async fn sessions(&self, limit: usize) -> Result<Vec<SessionId>, Unreadable> {
        self.services.journal.recent_sessions(limit).await
    }

    /// None for a session that is neither in the journal nor a configured client's.
    pub async fn episode(&self, session: &SessionId) -> Result<Option<EpisodeView>, NotAccepted> {
        self.services.ask(session, SessionRequest::ShowEpisode).await
    }

    /// Does what `/new` does. The view's `previous` is the report of the episode that it ended.
    pub async fn reset(&self, session: &SessionId) -> Result<Option<EpisodeView>, NotAccepted> {
        self.services.ask(session, SessionRequest::Reset).await
    }

    /// Stops a session's work, and erases all that is stored of it. Returns the number of entries.
    pub async fn forget(&self, session: &SessionId) -> Result<usize, NotAccepted> {
        self.services.forget(session).await
    }

    /// Lets in whoever was given `code`. None if nobody was, or it has expired.
    pub async fn pair(&self, code: &str) -> Option<PairedUser> {
        let (person, place) = self.services.pairing.pair(code).await?;
        self.services.notices.post(place, None, wording::PAIRED);
        Some(person)
    }

    /// The people who are paired, and those who wait with their codes.
    pub fn pairings(&self) -> (Vec<PairedUser>, Vec<(String, PairedUser)>) {
        (self.services.pairing.paired(), self.services.pairing.waiting())
    }

    /// Ends a pairing. `who` is an id, or `<platform>:<id>`. Returns whom that named.
    pub async fn revoke(&self, who: &str) -> Vec<PairedUser> {
        self.services.pairing.revoke(who).await
    }

    /// Returns once the trigger is stored as `event`, or turned away. After an error nothing has
    /// been stored, or a second copy is harmless, or else the error says so.
    async fn submit_trigger(
        &self,
        id: &SessionId,
        trigger: Trigger,
        event: Event,
    ) -> Result<Receipt, NotAccepted> {
        let services = &self.services;
        let has_key = trigger.occasion.as_ref().is_none_or(|it| it.has_key());
        let trigger = Arc::new(trigger);
        for _ in 0..MAX_OFFERS {
            let (stored, receipt) = oneshot::channel();
            let trigger = Arc::clone(&trigger);
            self.services
                .submit(id, SessionRequest::Trigger { trigger, event: event.clone(), stored })?;
            if let Ok(receipt) = receipt.await {
                return Ok(receipt);
            }
            if !has_key {
                return Err(NotAccepted(MAY_BE_STORED.into()));
            }
        }
        services.check_running()?;
        services.failures.tell(&services.notices, id, &trigger);
        Ok(Receipt::Refused)
    }
}
