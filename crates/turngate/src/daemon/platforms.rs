//! The adapters of the configured platforms.

use std::sync::Arc;

use anyhow::Result;
use futures::future::join_all;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::error;
use turngate_gateway::Gateway;
use turngate_gateway::ports::{Chat, Intake, Rejected};
use turngate_gateway::types::Health;

use crate::config::Config;
use crate::connectors::Adapter;

/// Each adapter with its platform's name.
pub(super) struct Platforms(Vec<(&'static str, Arc<dyn Adapter>)>);

impl Platforms {
    pub(super) fn new(config: &Config) -> Result<Self> {
        let mut adapters = Vec::new();
        for bot in config.bots.values() {
            adapters.push((bot.platform(), bot.connector.adapter(bot)?));
        }
        Ok(Self(adapters))
    }

    pub(super) fn chats(&self) -> Vec<(String, Arc<dyn Chat>)> {
        self.0.iter().map(|(name, adapter)| ((*name).into(), Arc::clone(adapter) as _)).collect()
    }

    /// Starts one task for each platform. It ends on `stop`, or when its platform rejects the bot.
    pub(super) fn listen(&self, gateway: &Gateway, stop: &CancellationToken) -> JoinSet<()> {
        let mut listeners = JoinSet::new();
        for (platform, adapter) in self.0.clone() {
            let intake: Arc<dyn Intake> = Arc::new(gateway.clone());
            let stop = stop.clone();
            listeners.spawn(async move {
                if let Err(Rejected(reason)) = adapter.listen(Arc::clone(&intake), stop).await {
                    intake.report(platform, Health::Down(reason));
                    error!(platform, "gave up on this platform until the next start");
                }
            });
        }
        listeners
    }

    /// Closes the adapters after the last turn, while the engine stops its servers and its store.
    pub(super) async fn close(&self, gateway: &Gateway) {
        gateway.shut_down().await;
        join_all(self.0.iter().map(|(_, adapter)| adapter.close())).await;
    }
}
