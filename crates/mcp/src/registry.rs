//! Which servers there are, as the configuration changes, and the task that runs them.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use turngate_gateway::ports::{Admitted, Called, Tools};
use turngate_gateway::types::{Catalogue, Health, Settings, Tool, ToolPolicy};
use turngate_gateway::util::memory::MemoryBudget;

use crate::call::{Caller, NotTaken};
use crate::catalogue::CatalogueEntry;
use crate::http::HttpContext;
use crate::oauth::Tokens;
use crate::pins::{PinAccess, PinKeeper, ServerDifferences, ToolChange};
use crate::request::Target;
use crate::selection::ToolSelection;
use crate::server::Server;
use crate::{ServerConfig, names};

const WITHHELD: &str =
    "its definition has changed, and it is withheld until the operator accepts that";

/// Every configured server.
pub struct Servers {
    configured: watch::Sender<BTreeMap<String, Arc<Server>>>,
    /// One server for each name: a successor starts only once its predecessor's processes are gone.
    running: Mutex<HashMap<String, Arc<Server>>>,
    catalogue: watch::Sender<Arc<Catalogue>>,
    http: reqwest::Client,
    data_dir: PathBuf,
    pin_access: PinAccess,
    memory: MemoryBudget,
}

/// What a new configuration does to the servers, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub restarted: Vec<String>,
}

impl Servers {
    /// Connects to nothing. `http` must have no time limit of its own, or it would cut calls short.
    /// Logins and pins are kept in `data_dir`, and replies are read within `memory`.
    pub fn new(
        configs: Vec<ServerConfig>,
        http: reqwest::Client,
        data_dir: &Path,
        pin_access: PinAccess,
        memory: MemoryBudget,
    ) -> Self {
        let servers = Self {
            configured: watch::Sender::default(),
            running: Mutex::default(),
            catalogue: watch::Sender::default(),
            http,
            data_dir: data_dir.into(),
            pin_access,
            memory,
        };
        servers.reconfigure(configs);
        servers
    }

    /// Changes the catalogue at once, and leaves the rest to [`Servers::run`]. A server that is
    /// removed, or whose transport has changed, takes no new call, and stops after its last.
    pub fn reconfigure(&self, configs: Vec<ServerConfig>) -> Changes {
        let prefixes = names::prefixes(configs.iter().map(|config| config.name.as_str()));
        let mut changes = Changes::default();
        self.configured.send_modify(|servers| {
            let mut before = std::mem::take(servers);
            for (config, prefix) in std::iter::zip(configs, prefixes) {
                let name = config.name.clone();
                let selection = ToolSelection::new(&config, prefix);
                let server = match before.remove(&name) {
                    Some(same) if same.transport == config.transport => {
                        *same.connect_timeout.lock() = config.connect_timeout;
                        *same.identify.lock() = config.identify;
                        same.entry.set_selection(selection);
                        same
                    }
                    Some(old) => {
                        changes.restarted.push(name.clone());
                        old.retired.cancel();
                        old.entry.set_selection(selection);
                        self.prepare(config, Arc::clone(&old.entry))
                    }
                    None => {
                        changes.added.push(name.clone());
                        let keeper = PinKeeper::new(&self.data_dir, &name, self.pin_access);
                        let empty = CatalogueEntry::new(
                            name.clone(),
                            selection,
                            keeper,
                            self.catalogue.clone(),
                        );
                        self.prepare(config, Arc::new(empty))
                    }
                };
                servers.insert(name, server);
            }
            for (name, old) in before {
                changes.removed.push(name);
                old.retired.cancel();
                old.entry.remove();
            }
        });
        changes
    }

    /// What differs from the pins, by server.
    pub fn tool_changes(&self) -> Vec<ToolChange> {
        self.configured.borrow().values().flat_map(|server| server.entry.changes()).collect()
    }

    /// How it differs, for the server of this name or for all.
    pub async fn tool_differences(
        &self,
        name: Option<&str>,
    ) -> Result<Vec<ServerDifferences>, String> {
        let servers = match name {
            Some(name) => vec![self.named(name)?],
            None => self.configured.borrow().values().cloned().collect(),
        };
        let mut all = Vec::new();
        for server in servers {
            all.extend(server.entry.differences().await?);
        }
        Ok(all)
    }

    /// Pins the changes that [`Self::tool_differences`] gave as `version`, and offers their tools.
    pub async fn accept_tools(&self, name: &str, version: &str) -> Result<(), String> {
        self.named(name)?.entry.accept(version).await
    }

    fn named(&self, name: &str) -> Result<Arc<Server>, String> {
        let server = self.configured.borrow().get(name).cloned();
        server.ok_or_else(|| format!("there is no server {name}. `turngate status` lists them"))
    }

    fn prepare(&self, config: ServerConfig, entry: Arc<CatalogueEntry>) -> Arc<Server> {
        let tokens = Tokens::of(&config, &self.data_dir, &self.http);
        entry.set_health(Health::Connecting);
        Arc::new(Server::new(config, HttpContext { client: self.http.clone(), tokens }, entry))
    }

    /// Keeps every server connected until `stop`. Then it cancels their calls, and returns once
    /// their processes are gone, which takes two seconds at most.
    pub async fn run(&self, stop: CancellationToken) {
        let mut configured = self.configured.subscribe();
        let mut supervised = FuturesUnordered::new();
        while !stop.is_cancelled() {
            for (name, server) in configured.borrow_and_update().iter() {
                if let Entry::Vacant(free) = self.running.lock().entry(name.clone()) {
                    free.insert(Arc::clone(server));
                    supervised.push(self.supervise(Arc::clone(server), &stop));
                }
            }
            tokio::select! {
                Some(()) = supervised.next() => {}
                _ = configured.changed() => {}
                () = stop.cancelled() => {}
            }
        }
        while supervised.next().await.is_some() {}
        for server in self.configured.borrow().values() {
            server.mark_stopped();
        }
    }

    async fn supervise(&self, server: Arc<Server>, stop: &CancellationToken) {
        server.supervise(&self.memory, stop).await;
        self.running.lock().remove(&server.name);
    }

    /// Waits for the server that the newest configuration gives this name.
    async fn connected(&self, name: &str) -> Result<(Arc<Server>, Arc<Caller>), String> {
        loop {
            let server = self.configured.borrow().get(name).cloned();
            let server = server.ok_or("its server has been removed from the configuration")?;
            tokio::select! {
                biased;
                () = server.retired.cancelled() => {}
                caller = server.ready() => return Ok((Arc::clone(&server), caller?)),
            }
        }
    }

    async fn send(&self, name: &str, call: &Admitted, target: Target<'_>) -> Called {
        let mut refusal = "";
        for _connection in 0..2 {
            let (server, caller) = match self.connection_for(name).await {
                Ok(found) => found,
                Err(reason) => return Called::NotSent(reason),
            };
            // A turn keeps the tools that it began with, so the catalogue alone does not stop this.
            if matches!(target, Target::Tool) && server.entry.withholds(&call.tool) {
                return Called::NotSent(WITHHELD.into());
            }
            let identify = *server.identify.lock();
            match caller.call(call, target, identify).await {
                Ok(Called::NotSent(reason)) => return Called::NotSent(server.for_display(&reason)),
                Ok(Called::Unknown(reason)) => return Called::Unknown(server.for_display(&reason)),
                Ok(done) => return done,
                Err(NotTaken(reason)) => refusal = reason,
            }
        }
        Called::NotSent(refusal.into())
    }

    /// A call that was admitted just before a reload is under way too, and its allowance is
    /// running: it goes to the old server for as long as that is open.
    async fn connection_for(&self, name: &str) -> Result<(Arc<Server>, Arc<Caller>), String> {
        let running = self.running.lock().get(name).cloned();
        match running.and_then(|server| server.caller().map(|caller| (server, caller))) {
            Some(open) => Ok(open),
            None => self.connected(name).await,
        }
    }
}

#[async_trait]
impl Tools for Servers {
    fn catalogue(&self) -> watch::Receiver<Arc<Catalogue>> {
        self.catalogue.subscribe()
    }

    fn provides(&self, tool: &Tool) -> bool {
        self.configured.borrow().contains_key(&tool.server)
    }

    fn policy(&self, tool: &Tool, settings: &Settings) -> Option<ToolPolicy> {
        ToolPolicy::of(tool, settings)
    }

    async fn ready(&self, tool: &Tool) -> Result<(), String> {
        let (server, _) = self.connected(&tool.server).await?;
        if server.entry.withholds(tool) { Err(WITHHELD.into()) } else { Ok(()) }
    }

    async fn call(&self, call: Admitted) -> Called {
        self.send(&call.tool.server, &call, Target::Tool).await
    }

    async fn read_resource(
        &self,
        server: &str,
        uri: Option<&str>,
        call: &Admitted,
    ) -> Option<Called> {
        if !self.configured.borrow().contains_key(server) {
            return None;
        }
        if let Some(uri) = uri {
            return Some(self.send(server, call, Target::Resource(uri)).await);
        }
        let mut listed = self.send(server, call, Target::Resources).await;
        if let Called::Done(list) = &mut listed
            && let Called::Done(templates) =
                self.send(server, call, Target::ResourceTemplates).await
            && !templates.is_error
        {
            list.text = format!("{}\n{}", list.text, templates.text).trim().into();
            list.is_error = false;
        }
        Some(listed)
    }

    fn renew_old_lists(&self) {
        self.configured
            .borrow()
            .values()
            .filter_map(|server| server.caller())
            .for_each(|it| it.renew_old_list());
    }
}
