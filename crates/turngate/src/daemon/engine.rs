//! The gateway with its model, tools and journal: what `run` and `chat` both start and stop.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::warn;
use turngate_api::metrics::Metrics;
use turngate_gateway::ports::Chat;
use turngate_gateway::util::clock::Clock;
use turngate_gateway::util::memory::MemoryBudget;
use turngate_gateway::{Gateway, Parts, Setup};
use turngate_mcp::{Changes, PinAccess, Servers};
use turngate_store::Store;

use super::converter::Converter;
use super::open_files;
use crate::config::{Config, OwnModels, Speech, Transcription};
use crate::support::http_client;

/// How long the journal gets to store its last entries.
const CLOSING_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Engine {
    pub gateway: Gateway,
    pub metrics: Arc<Metrics>,
    pub servers: Arc<Servers>,
    pub memory: MemoryBudget,
    http: reqwest::Client,
    store: Arc<Store>,
    discovery: JoinSet<()>,
    stop_servers: CancellationToken,
}

impl Engine {
    pub(crate) fn start(
        mut config: Config,
        store: Store,
        pin_access: PinAccess,
        chats: Vec<(String, Arc<dyn Chat>)>,
    ) -> Result<Self> {
        // MCP servers run as our user, and could otherwise read our environment from /proc.
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let metrics = Arc::new(Metrics::new()?);
        let http = http_client::general()?;
        let memory = MemoryBudget::default();
        let configs = take(&mut config.servers);
        let servers = Arc::new(Servers::new(
            configs,
            http_client::for_mcp()?,
            &config.data_dir,
            pin_access,
            memory.clone(),
        ));
        let store = Arc::new(store);
        let gateway = Gateway::new(Parts {
            setup: setup(config, &http),
            chats,
            tools: vec![servers.clone()],
            journal: store.clone(),
            jobs: store.clone(),
            memories: store.clone(),
            skills: Arc::new(turngate_skills::Files),
            documents: Arc::new(Converter::default()),
            meter: metrics.clone(),
            memory: memory.clone(),
            idle_state_bytes: turngate_gateway::IDLE_STATE_BYTES,
            clock: Clock::System,
        });
        let stop_servers = CancellationToken::new();
        let mut discovery = JoinSet::new();
        discovery.spawn({
            let servers = Arc::clone(&servers);
            let stop = stop_servers.clone();
            async move { servers.run(stop).await }
        });
        Ok(Self { gateway, metrics, servers, memory, http, store, discovery, stop_servers })
    }

    pub(crate) fn handle(&self) -> EngineHandle {
        EngineHandle {
            gateway: self.gateway.clone(),
            servers: Arc::clone(&self.servers),
            http: self.http.clone(),
        }
    }

    /// Takes up what the last run left unfinished.
    pub(crate) async fn resume(&self) -> Result<()> {
        let Err(unreadable) = self.gateway.resume().await else { return Ok(()) };
        // Once it is closed, the store can say whether damage was the cause.
        self.store.close().await;
        let cause = self.store.broken().await;
        Err(if cause.is_about_the_data() { cause.into() } else { unreadable.into() })
    }

    /// Does the housekeeping, and returns only if a part has died that the process cannot do without.
    pub(crate) async fn supervise(&mut self) -> anyhow::Error {
        tokio::select! {
            _ = self.discovery.join_next() => {
                anyhow!("the task that supervises the MCP servers has ended")
            }
            error = self.store.broken() => error.into(),
            never = self.gateway.run_retention() => match never {},
        }
    }

    /// Stops the turns first, since they use the servers, and the journal last, since both write
    /// to it.
    pub(crate) async fn stop(mut self) {
        self.gateway.shut_down().await;
        self.stop_servers.cancel();
        self.discovery.join_next().await;
        if timeout(CLOSING_TIME, self.store.close()).await.is_err() {
            warn!("the journal could not store its last entries");
        }
    }
}

/// Gives a running engine another configuration.
pub(crate) struct EngineHandle {
    gateway: Gateway,
    servers: Arc<Servers>,
    http: reqwest::Client,
}

impl EngineHandle {
    pub(crate) fn apply(&self, mut config: Config) -> Changes {
        open_files::raise_limit(&config.settings);
        let servers = take(&mut config.servers);
        self.gateway.reconfigure(setup(config, &self.http));
        self.servers.reconfigure(servers)
    }
}

fn setup(config: Config, http: &reqwest::Client) -> Setup {
    for warning in &config.warnings {
        warn!("{}: {warning}", config.path.display());
    }
    let client = |endpoint| turngate_model::client(http.clone(), endpoint);
    let transcriber = |it: Transcription| turngate_model::transcriber(http.clone(), it.endpoint);
    let speaker = |it: Speech| turngate_model::speaker(http.clone(), it.endpoint, it.voice);
    let clients = |endpoints: Vec<_>| endpoints.into_iter().map(client).collect::<Vec<_>>();
    let models = clients(config.models);
    let of_agent = |own: OwnModels| own.map_or_else(|| models.clone(), clients);
    Setup {
        settings: config.settings.into(),
        agent_models: config.agent_models.into_iter().map(of_agent).collect(),
        models,
        transcriber: config.transcription.map(transcriber),
        speaker: config.speech.map(speaker),
    }
}
