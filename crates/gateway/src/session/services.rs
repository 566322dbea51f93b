//! What all sessions have in common. No layer beneath this one sees it whole.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::failures::Failures;
use crate::delivery::{DeliveryServices, Notices, Platforms};
use crate::door::{DoorServices, ToolRouter};
use crate::policy::{Agents, Approvals, Ledger, Pairing, Permissions, Setup};
use crate::ports::{Chat, Journal, Meter, Tools};
use crate::runtime::{CurrentSettings, GatewayTasks, Slots};
use crate::util::clock::Clock;
use crate::util::memory::MemoryBudget;

/// What a gateway is made of.
pub struct Parts {
    pub setup: Setup,
    /// Each after its platform's name.
    pub chats: Vec<(String, Arc<dyn Chat>)>,
    /// The sources of tools, in the order in which their tools are listed.
    pub tools: Vec<Arc<dyn Tools>>,
    pub journal: Arc<dyn Journal>,
    pub meter: Arc<dyn Meter>,
    /// Shared with the tools, which reserve room for their results.
    pub memory: MemoryBudget,
    pub clock: Clock,
}

pub(crate) struct Services {
    pub(crate) journal: Arc<dyn Journal>,
    pub(crate) meter: Arc<dyn Meter>,
    pub(crate) memory: MemoryBudget,
    pub(crate) clock: Clock,
    /// When this run of the process began.
    pub(crate) started: Instant,

    pub(crate) settings: CurrentSettings,
    pub(crate) tasks: Arc<GatewayTasks>,
    pub(crate) slots: Arc<Slots>,

    pub(crate) agents: Agents,
    pub(crate) permissions: Permissions,
    pub(crate) pairing: Arc<Pairing>,
    pub(crate) approvals: Arc<Approvals>,
    pub(crate) ledger: Arc<Mutex<Ledger>>,

    pub(crate) platforms: Arc<Platforms>,
    pub(crate) notices: Notices,
    pub(crate) router: Arc<ToolRouter>,
    pub(crate) failures: Failures,
}

impl Services {
    pub(crate) fn new(Parts { setup, chats, tools, journal, meter, memory, clock }: Parts) -> Self {
        let settings = CurrentSettings::new(Arc::clone(&setup.settings));
        let tasks = Arc::new(GatewayTasks::new());
        let pairing = Arc::new(Pairing::new(Arc::clone(&journal)));
        let platforms = Arc::new(Platforms::new(chats));
        Self {
            journal,
            meter,
            memory,
            clock,
            started: Instant::now(),
            slots: Slots::new(setup.settings.turn.max_concurrent).into(),
            agents: Agents::new(setup),
            permissions: Permissions::new(settings.clone(), Arc::clone(&pairing)),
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
        self.settings.replace(Arc::clone(&setup.settings));
        self.agents.replace(setup);
    }

    pub(super) fn for_delivery(&self) -> DeliveryServices {
        DeliveryServices {
            platforms: Arc::clone(&self.platforms),
            approvals: Arc::clone(&self.approvals),
            settings: self.settings.clone(),
            memory: self.memory.clone(),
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
