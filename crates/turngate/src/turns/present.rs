//! What the journal cannot tell: whether a turn without an ending is still being worked on.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use turngate_api::control::{self, AskError, Reply, Request};
use turngate_gateway::secrets::Secrets;

use crate::engine;

/// A frozen gateway is one of the things to explain, so it must not hold the explanation up.
const REPLY_TIME: Duration = Duration::from_secs(5);

pub(super) struct Present {
    pub now: Timestamp,
    pub secrets: Secrets,
    data_dir: PathBuf,
    gateway: OnceCell<Gateway>,
}

pub(super) enum Gateway {
    Running(Vec<control::Turn>),
    Stopped,
    /// With the reason.
    Unresponsive(String),
}

impl Present {
    pub(super) fn new(data_dir: PathBuf, secrets: Secrets) -> Self {
        Self { now: Timestamp::now(), secrets, data_dir, gateway: OnceCell::new() }
    }

    /// Asks it the first time only.
    pub(super) fn gateway(&self) -> &Gateway {
        self.gateway.get_or_init(|| {
            let reply = engine::block_on(async {
                let ask = control::ask(&self.data_dir, &Request::Status);
                Ok(tokio::time::timeout(REPLY_TIME, ask).await??)
            });
            match reply {
                Ok(Reply::Status(status)) => Gateway::Running(status.turns),
                Ok(_) => Gateway::Unresponsive("its reply is no status".into()),
                Err(error) => match error.downcast_ref() {
                    Some(AskError::NotRunning(_)) => Gateway::Stopped,
                    Some(error) => Gateway::Unresponsive(error.to_string()),
                    None => Gateway::Unresponsive("it may be frozen".into()),
                },
            }
        })
    }
}
