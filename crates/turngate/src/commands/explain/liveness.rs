//! What the journal cannot tell: whether a turn without an ending is still being worked on.

use std::cell::OnceCell;
use std::path::PathBuf;

use jiff::Timestamp;
use turngate_api::control::{self, AskError};

use crate::support::runtime;

pub(super) struct Liveness {
    pub now: Timestamp,
    data_dir: PathBuf,
    gateway: OnceCell<GatewayState>,
}

pub(super) enum GatewayState {
    Running(Vec<control::Turn>),
    Stopped,
    /// The gateway does not answer, for this reason.
    Unresponsive(String),
}

impl Liveness {
    pub(super) fn new(data_dir: PathBuf) -> Self {
        Self { now: Timestamp::now(), data_dir, gateway: OnceCell::new() }
    }

    /// Asks the gateway on the first call, and remembers its answer.
    pub(super) fn gateway(&self) -> &GatewayState {
        self.gateway.get_or_init(|| {
            match runtime::block_on(async { Ok(control::status(&self.data_dir).await?) }) {
                Ok(status) => GatewayState::Running(status.turns),
                Err(error) => match error.downcast_ref() {
                    Some(AskError::NotRunning(_)) => GatewayState::Stopped,
                    _ => GatewayState::Unresponsive(error.to_string()),
                },
            }
        })
    }
}
