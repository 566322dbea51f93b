//! What all sessions have in common. No layer beneath this one sees it whole.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use super::Registry;
use super::failures::Failures;
use crate::built_in::{BuiltIn, ScheduleTool};
use crate::chat_lines::ChatLines;
use crate::delivery::wording::Reader;
use crate::delivery::{DeliveryServices, MAX_VOICE_NOTES, Notices, Platforms};
use crate::door::{DoorServices, ToolRouter};
use crate::jobs::Jobs;
use crate::policy::{Agent, Agents, Approvals, Ledger, Pairing, Permissions, Setup, Zones};
use crate::ports::{Chat, Documents, JobStore, Journal, MemoryStore, Meter, SkillFiles, Tools};
use crate::runtime::{CurrentSettings, GatewayTasks, IdleStates, Slots};
use crate::types::command::{self, CommandSpec};
use crate::types::{
    DEFAULT_AGENT, Place, Principal, Rank, Requester, SessionId, Settings, TurnError,
};
use crate::util::clock::Clock;
use crate::util::cooldowns::Cooldowns;
use crate::util::memory::MemoryBudget;

/// What a gateway is made of.
pub struct Parts {
    pub setup: Setup,
    /// Each after its platform's name.
    pub chats: Vec<(String, Arc<dyn Chat>)>,
    /// The sources of tools, in the order in which their tools are listed, after the built-in ones.
    pub tools: Vec<Arc<dyn Tools>>,
    pub journal: Arc<dyn Journal>,
    /// In the same database as the journal.
    pub jobs: Arc<dyn JobStore>,
    /// In the same database too.
    pub memories: Arc<dyn MemoryStore>,
    pub skills: Arc<dyn SkillFiles>,
    pub documents: Arc<dyn Documents>,
    pub meter: Arc<dyn Meter>,
    /// Shared with the tools, which reserve room for their results.
    pub memory: MemoryBudget,
    /// For the states of idle sessions; usually [`crate::IDLE_STATE_BYTES`].
    pub idle_state_bytes: usize,
    pub clock: Clock,
}

pub(crate) struct Services {
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) documents: Arc<dyn Documents>,
    pub(crate) meter: Arc<dyn Meter>,
    pub(crate) memory: MemoryBudget,
    pub(crate) clock: Clock,
    /// When this run of the process began.
    pub(crate) started: Instant,

    pub(crate) settings: CurrentSettings,
    pub(crate) tasks: Arc<GatewayTasks>,
    pub(crate) slots: Arc<Slots>,
    pub(crate) unattended_slots: Arc<Slots>,
    voice_slots: Arc<Semaphore>,
    pub(crate) commands: watch::Sender<Vec<CommandSpec>>,

    pub(crate) agents: Arc<Agents>,
    pub(crate) permissions: Permissions,
    pub(crate) pairing: Arc<Pairing>,
    pub(crate) approvals: Arc<Approvals>,
    pub(crate) ledger: Arc<Mutex<Ledger>>,
    pub(crate) zones: Arc<Zones>,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) memories: Arc<dyn MemoryStore>,
    pub(crate) lines: Arc<ChatLines>,

    pub(crate) platforms: Arc<Platforms>,
    pub(crate) notices: Notices,
    pub(crate) router: Arc<ToolRouter>,
    built_in: Arc<BuiltIn>,

    pub(crate) registry: Arc<Registry>,
    pub(crate) idle_states: IdleStates,
    pub(crate) failures: Failures,
    /// The sessions whose `/forget` waits for its confirmation.
    pub(super) asked_to_confirm: Mutex<Cooldowns<SessionId>>,
    /// Those that are being erased for a `/forget`.
    pub(super) being_erased: Mutex<HashSet<SessionId>>,
}

impl Services {
    pub(crate) fn new(parts: Parts) -> Self {
        let Parts {
            setup,
            chats,
            mut tools,
            journal,
            jobs,
            memories,
            skills,
            documents,
            meter,
            memory,
            idle_state_bytes,
            clock,
        } = parts;
        let settings = CurrentSettings::new(Arc::clone(&setup.settings));
        let tasks = Arc::new(GatewayTasks::new());
        let pairing = Arc::new(Pairing::new(Arc::clone(&journal)));
        let platforms = Arc::new(Platforms::new(chats));
        let permissions = Permissions::new(settings.clone(), Arc::clone(&pairing));
        let zones = Arc::new(Zones::new(settings.clone()));
        let jobs = Arc::new(Jobs::new(jobs));
        let lines = Arc::new(ChatLines {
            platforms: Arc::clone(&platforms),
            store: Arc::clone(&memories),
            permissions: permissions.clone(),
            places: Mutex::default(),
        });
        let schedule = ScheduleTool {
            jobs: Arc::clone(&jobs),
            zones: Arc::clone(&zones),
            permissions: permissions.clone(),
            clock: clock.clone(),
            adding: tokio::sync::Mutex::default(),
        };
        let built_in = Arc::new(BuiltIn::new(
            schedule,
            Arc::clone(&lines),
            skills,
            tools.clone(),
            memory.clone(),
        ));
        built_in.configure(&setup.settings);
        tools.insert(0, built_in.clone());
        Self {
            journal,
            documents,
            meter,
            memory,
            clock,
            started: Instant::now(),
            slots: Slots::new(setup.settings.turn.max_concurrent).into(),
            unattended_slots: Slots::new(unattended_slots(&setup.settings)).into(),
            voice_slots: Semaphore::new(MAX_VOICE_NOTES).into(),
            commands: watch::Sender::new(command::offered(&setup.settings)),
            agents: Agents::new(setup).into(),
            permissions,
            zones,
            jobs,
            memories,
            lines,
            built_in,
            registry: Arc::default(),
            idle_states: IdleStates::new(idle_state_bytes),
            being_erased: Mutex::default(),
            asked_to_confirm: Mutex::default(),
            approvals: Arc::default(),
            ledger: Arc::default(),
            notices: Notices { platforms: Arc::clone(&platforms), tasks: Arc::clone(&tasks) },
            router: ToolRouter::new(tools).into(),
            failures: Failures::default(),
            settings,
            tasks,
            pairing,
            platforms,
        }
    }

    pub(crate) fn reconfigure(&self, setup: Setup) {
        self.slots.resize(setup.settings.turn.max_concurrent);
        self.unattended_slots.resize(unattended_slots(&setup.settings));
        self.built_in.configure(&setup.settings);
        let offered = command::offered(&setup.settings);
        if *self.commands.borrow() != offered {
            self.commands.send_replace(offered);
        }
        self.settings.replace(Arc::clone(&setup.settings));
        self.agents.replace(setup);
    }

    /// The agent that takes a trigger of this principal's in this place.
    pub(crate) fn agent_for(&self, principal: &Principal, place: &Place) -> Arc<Agent> {
        let settings = self.settings.get();
        let written = match principal {
            Principal::Job(name) => settings.jobs.get(&**name).and_then(|job| job.agent.as_deref()),
            Principal::Hook(name) => settings.hooks.get(&**name).and_then(|it| it.agent.as_deref()),
            Principal::Operator => Some(DEFAULT_AGENT),
            Principal::Person(_) | Principal::JobOf(_) | Principal::Client(_) => None,
        };
        written.and_then(|name| self.agents.named(name)).unwrap_or_else(|| {
            match principal.requester() {
                Some(person) => self.agents.for_person(person),
                None => self
                    .agents
                    .for_person(&Requester::at(place, self.platforms.of(place).locate(place))),
            }
        })
    }

    /// The limit on turns that would refuse this principal one now.
    pub(crate) fn turn_limit(&self, principal: &Principal) -> Option<TurnError> {
        let limits = self.settings.get().spend;
        let (limit, wait) =
            self.ledger.lock().turns.limit(&principal.payer(), self.clock.now(), &limits)?;
        (self.permissions.rank(principal) != Some(Rank::Admin))
            .then_some(TurnError::TooManyTurns(limit, wait))
    }

    /// Whom the endings of this principal's turns are worded for.
    pub(super) fn reader(&self, principal: &Principal) -> Reader {
        let is_member =
            |person: &Arc<Requester>| self.permissions.judge(person).rank() < Some(Rank::Trusted);
        if principal.requester().is_some_and(is_member) { Reader::Member } else { Reader::Trusted }
    }

    pub(super) fn for_delivery(&self) -> DeliveryServices {
        DeliveryServices {
            platforms: Arc::clone(&self.platforms),
            approvals: Arc::clone(&self.approvals),
            settings: self.settings.clone(),
            memory: self.memory.clone(),
            memories: Arc::clone(&self.memories),
            voice_slots: Arc::clone(&self.voice_slots),
            started: self.started,
        }
    }

    pub(super) fn for_door(&self) -> DoorServices {
        DoorServices {
            router: Arc::clone(&self.router),
            permissions: self.permissions.clone(),
            approvals: Arc::clone(&self.approvals),
            settings: self.settings.clone(),
        }
    }

    /// When this run of the process began, by the time of day.
    pub(super) fn started_at(&self) -> jiff::Timestamp {
        self.clock.ago(self.started.elapsed())
    }
}

/// Runs and hooks together may take half of the slots.
fn unattended_slots(settings: &Settings) -> usize {
    (settings.turn.max_concurrent / 2).max(1)
}
