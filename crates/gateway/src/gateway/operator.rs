//! How the gateway stands, for `turngate status`, `/healthz` and the metrics.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::ports::JobSummary;
use crate::session::{FailedSession, RunningCall, RunningTurn, Services};
use crate::types::{Catalogue, Cost, Day, Health};

#[derive(Clone, Debug)]
pub struct Status {
    pub uptime: Duration,
    pub model: String,
    /// That model and its fallbacks.
    pub models: Vec<String>,
    /// Each model whose provider has refused tools, with what was done about that.
    pub refused_tools: BTreeSet<(String, String)>,
    /// The journal is down while nothing can be stored, and so no message is taken in.
    pub journal: Health,
    pub platforms: Vec<(String, Health)>,
    pub catalogue: Arc<Catalogue>,
    /// Sessions with work of any kind.
    pub busy_sessions: usize,
    /// The running turns, oldest first.
    pub turns: Vec<RunningTurn>,
    /// The calls that go on without a turn, oldest first.
    pub calls: Vec<RunningCall>,
    /// Messages that wait, behind their session's turn or for a slot. The latter are in `turns` too.
    pub queued: usize,
    pub spent_today: Cost,
    /// When the next job is due, and how many are paused.
    pub jobs: JobSummary,
    /// For how long that job has been due, with no run stored.
    pub job_overdue: Duration,
    /// The jobs and the hooks in the file.
    pub job_names: Vec<String>,
    pub hook_names: Vec<String>,
    /// Sessions that have failed and not worked since. The others are not affected.
    pub failed_sessions: Vec<FailedSession>,
    /// How far our clock seems to be ahead of a platform's, if notably.
    pub clock_lead: Option<Duration>,
}

impl Status {
    pub(super) fn of(services: &Services) -> Self {
        let registry = &services.registry;
        let settings = services.settings.get();
        let platforms = || services.platforms.iter();
        let mut turns = registry.running_turns();
        turns.sort_by_key(|turn| Reverse(turn.age));
        let mut calls = registry.detached_calls();
        calls.sort_by_key(|call| Reverse(call.age));
        let jobs = *services.jobs.summary.lock();
        let agents = services.agents.all();
        let refused_tools = (agents.iter().flat_map(|agent| &agent.models))
            .filter_map(|it| Some((it.settings.name.clone(), it.client.refused_tools()?)));
        Self {
            refused_tools: refused_tools.collect(),
            uptime: services.started.elapsed(),
            model: settings.model.name.clone(),
            models: settings.models().map(|model| model.name.clone()).collect(),
            journal: services.journal.health(),
            platforms: platforms()
                .map(|(name, it)| (name.clone(), it.health.lock().clone()))
                .collect(),
            catalogue: services.router.catalogue(),
            busy_sessions: services.tasks.count(),
            turns,
            calls,
            queued: registry.queued(),
            spent_today: services.ledger.lock().total(Day::of(services.clock.now())),
            jobs,
            job_overdue: jobs.next_due.map(|due| services.clock.since(due)).unwrap_or_default(),
            job_names: settings.jobs.keys().cloned().collect(),
            hook_names: settings.hooks.keys().cloned().collect(),
            failed_sessions: services.failures.list(),
            clock_lead: platforms().filter_map(|(_, it)| it.clock_lead()).max(),
        }
    }

    /// Whether messages can come in and be stored. No MCP server has a say in it.
    pub fn is_healthy(&self) -> bool {
        self.journal == Health::Up && self.platforms.iter().all(|(_, health)| *health == Health::Up)
    }
}
