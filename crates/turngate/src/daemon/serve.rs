//! Serves the configured platforms and clients until a signal says stop.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use futures::future::{OptionFuture, join3};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::sync::CancellationToken;
use tracing::info;
use turngate_api::control;
use turngate_api::http::{AppState, Listener};
use turngate_gateway::ports::Tools;
use turngate_mcp::PinAccess;
use turngate_store::Store;

use super::engine::Engine;
use super::logging::Verbosity;
use super::pins::ServerPins;
use super::platforms::Platforms;
use super::reload::{Reloader, StartupSettings};
use super::{open_files, systemd};
use crate::config::Config;
use crate::support::signals::Signals;

/// The process has no way left to receive a message, and a restart would not give it one.
#[derive(Debug, thiserror::Error)]
#[error("every configured platform refuses this bot; the log says why, and what to change")]
pub(crate) struct AllRejected;

pub(crate) async fn serve(config: Config, verbosity: Verbosity) -> Result<()> {
    // Without a handler, a reload during start-up would end the process.
    let hangups = signal(SignalKind::hangup())?;
    let certificates = spawn_blocking(turngate_tls::read_certificates);
    let store = open_store(config.data_dir.clone()).await?;
    certificates.await?;
    info!(version = env!("CARGO_PKG_VERSION"), data_dir = %config.data_dir.display(), "starting");
    let mut signals = Signals::listen()?;
    open_files::raise_limit(&config.settings);
    let platforms = Platforms::new(&config)?;
    let control = control::Listener::bind(&config.data_dir)?;
    let http = OptionFuture::from(config.http.listen.map(Listener::bind)).await.transpose()?;
    let startup = StartupSettings::of(&config);
    let secrets = config.settings.secrets.clone();
    let credentials = watch::Sender::new(config.http.credentials.clone());
    let mut engine = Engine::start(config, store, PinAccess::ReadWrite, platforms.chats())?;
    engine.resume().await?;
    let stop = CancellationToken::new();
    let mut listeners = platforms.listen(&engine.gateway, &stop);
    // The HTTP listener keeps the process alive after every platform has given up only if it has
    // `/mcp` clients. Otherwise it runs in this set, which nothing waits for.
    let mut monitoring_only = JoinSet::new();
    if let Some(http) = http {
        let owner = if credentials.borrow().clients.is_empty() {
            &mut monitoring_only
        } else {
            &mut listeners
        };
        let state = AppState {
            gateway: engine.gateway.clone(),
            metrics: Arc::clone(&engine.metrics),
            catalogue: engine.servers.catalogue(),
            secrets: secrets.clone(),
            memory: engine.memory.clone(),
            credentials: credentials.subscribe(),
        };
        owner.spawn(http.serve(state, stop.clone()));
    }
    let gateway = engine.gateway.clone();
    let reloader = Arc::new(Reloader {
        startup,
        engine: engine.handle(),
        verbosity,
        credentials: credentials.into(),
    });
    let pins = Box::new(ServerPins(Arc::clone(&engine.servers)));
    let handler =
        control::Handler { gateway: gateway.clone(), reloader: reloader.clone(), pins, secrets };
    systemd::ready();

    let outcome = tokio::select! {
        () = signals.next() => Ok(()),
        outcome = wait_for_listeners(&mut listeners) => outcome,
        error = engine.supervise() => Err(error),
        never = gateway.run_scheduler() => match never {},
        never = reloader.reload_on_each(hangups) => match never {},
        never = systemd::show_status(&gateway) => match never {},
        // The socket is removed with this branch, while the store still holds the folder's lock.
        never = control.serve(handler) => match never {},
    };
    info!("stopping");
    systemd::stopping();
    stop.cancel();
    let stopped =
        join3(engine.stop(), wait_for_listeners(&mut listeners), platforms.close(&gateway));
    tokio::select! {
        _ = stopped => {}
        () = signals.next() => info!("stopping at once, on a second signal"),
    }
    outcome
}

async fn open_store(data_dir: PathBuf) -> Result<Store> {
    // Once SIGXFSZ has a handler, a write past the file size limit fails as on a full disk.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    Ok(spawn_blocking(move || Store::open_with_progress(&data_dir, systemd::start_extender()))
        .await??)
}

/// Waits until no listener is left. One that panics takes the process with it, to be restarted.
async fn wait_for_listeners(listeners: &mut JoinSet<()>) -> Result<()> {
    while let Some(ended) = listeners.join_next().await {
        ended?;
    }
    Err(AllRejected.into())
}
