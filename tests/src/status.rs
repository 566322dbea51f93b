//! What `turngate status` says of a platform.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::Turngate;
use crate::log::PATIENCE;

impl Turngate {
    /// Waits until the only platform is shown in `state`, and returns the cause that is given.
    pub async fn shows_link(&self, state: &str) -> String {
        let began = Instant::now();
        loop {
            let mut command = self.command("status");
            let output = tokio::task::spawn_blocking(move || command.arg("--json").output());
            let output = output.await.expect("a thread").expect("a process");
            let status: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
            let link = &status["platforms"][0];
            if link["state"] == state {
                return link["cause"].as_str().unwrap_or_default().into();
            }
            assert!(began.elapsed() < PATIENCE, "waited in vain for {state}; saw {output:?}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
