//! Reading the file again while the gateway runs, for `turngate reload` and SIGHUP.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;

use async_trait::async_trait;
use tokio::signal::unix::Signal;
use tokio::sync::{Mutex, watch};
use tokio::task::spawn_blocking;
use tracing::{error, info, warn};
use turngate_api::control::{Reload, Reloaded};
use turngate_api::http::Credentials;
use turngate_gateway::types::Scope;
use turngate_gateway::util::secrets::Secrets;
use turngate_mcp::Changes;

use super::engine::EngineHandle;
use super::logging::Verbosity;
use crate::config::{self, Config, LogFormat, Purpose};
use crate::connectors::{self, BotConfig};

pub(crate) struct Reloader {
    pub startup: StartupSettings,
    pub engine: EngineHandle,
    pub verbosity: Verbosity,
    /// Those of `/mcp` clients and hooks. The lock is held for a whole reload, so that the file read last
    /// is the one applied last.
    pub credentials: Mutex<watch::Sender<Credentials>>,
}

/// The settings that the process takes from the file only at its start.
pub(crate) struct StartupSettings {
    path: PathBuf,
    secrets: Secrets,
    data_dir: PathBuf,
    bots: BTreeMap<&'static str, BotConfig>,
    listen: Option<SocketAddr>,
    log_format: LogFormat,
    scope: Scope,
    network_variables: BTreeMap<&'static str, String>,
}

#[async_trait]
impl Reload for Reloader {
    async fn reload(&self) -> Result<Reloaded, String> {
        let credentials = self.credentials.lock().await;
        let mut config = match self.read().await {
            Ok(config) => config,
            Err(error) => {
                error!("the running configuration stays, since the new one is refused: {error}");
                return Err(error);
            }
        };
        // Turns under way may still hold the old secrets, so those stay hidden too.
        self.startup.secrets.learn(&config.settings.secrets);
        config::for_all_agents(&mut config.settings, |it| {
            it.secrets = self.startup.secrets.clone();
        });

        let needs_restart = self.startup.changed_in(&config);
        let warnings = config.warnings.iter().map(ToString::to_string).collect();
        // The scope names the sessions, so a change would cut running turns off from their `/stop`.
        config::for_all_agents(&mut config.settings, |it| it.session.scope = self.startup.scope);
        let new_credentials = std::mem::take(&mut config.http.credentials);
        self.verbosity.set(config.log.level);
        let Changes { added, removed, restarted } = self.engine.apply(config);
        credentials.send_replace(new_credentials);

        info!(?added, ?removed, ?restarted, "reloaded {}", self.startup.path.display());
        for key in &needs_restart {
            warn!("{key} has changed, and takes effect only after a restart");
        }
        let file = self.startup.path.display().to_string();
        Ok(Reloaded { file, added, removed, restarted, needs_restart, warnings })
    }
}

impl Reloader {
    pub(crate) async fn reload_on_each(&self, mut hangups: Signal) -> Infallible {
        while hangups.recv().await.is_some() {
            // The outcome has been logged, and a signal has nobody to answer.
            _ = self.reload().await;
        }
        std::future::pending().await
    }

    async fn read(&self) -> Result<Config, String> {
        let path = self.startup.path.clone();
        let loaded = spawn_blocking(move || config::load(Some(&path), Purpose::Serve)).await;
        loaded.map_err(|panic| panic.to_string())?.map_err(|error| {
            let hint = "\nIf it is set: a running gateway keeps the environment that it started \
                        with, which under systemd includes secrets.env, so restart it";
            format!("{error}{}", if error.lacks_variable() { hint } else { "" })
        })
    }
}

impl StartupSettings {
    pub(crate) fn of(config: &Config) -> Self {
        Self {
            path: config.path.clone(),
            secrets: config.settings.secrets.clone(),
            data_dir: config.data_dir.clone(),
            bots: config.bots.clone(),
            listen: config.http.listen,
            log_format: config.log.format,
            scope: config.settings.session.scope,
            network_variables: config.network_variables.clone(),
        }
    }

    /// The keys to which `config` gives other values.
    fn changed_in(&self, config: &Config) -> Vec<String> {
        let mut keys = Vec::new();
        for (key, has_changed) in [
            ("data_dir", self.data_dir != config.data_dir),
            ("http.listen", self.listen != config.http.listen),
            ("log.format", self.log_format != config.log.format),
            ("session.scope", self.scope != config.settings.session.scope),
        ] {
            if has_changed {
                keys.push(key.to_owned());
            }
        }
        let (old, new) = (&self.network_variables, &config.network_variables);
        let names: BTreeSet<_> = old.keys().chain(new.keys()).copied().collect();
        keys.extend(
            names.into_iter().filter(|name| old.get(name) != new.get(name)).map(String::from),
        );
        for connector in connectors::sorted_by_name() {
            let name = connector.info().name;
            for key in BotConfig::keys_needing_restart(self.bots.get(name), config.bots.get(name)) {
                keys.push(format!("{name}.{key}"));
            }
        }
        keys
    }
}
