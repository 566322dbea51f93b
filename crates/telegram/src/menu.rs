//! Registers the menu of commands. It runs beside polling, and never holds that up.

use std::time::Duration;

use serde::de::IgnoredAny;
use teloxide::payloads::SetMyCommands;
use teloxide::types::BotCommand;
use tokio::time::sleep;
use turngate_gateway::types::command;
use turngate_gateway::util::backoff::Backoff;

use crate::api::{Api, Failure, FailureKind, within};

const TIME_LIMIT: Duration = Duration::from_secs(15);
const MENU_RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(10));

/// Tries until Telegram has taken the menu, or has refused it.
pub(crate) async fn register(api: &Api) {
    let menu = command::TABLE.map(|entry| BotCommand::new(entry.name, entry.purpose));
    let mut backoff = MENU_RETRY;
    loop {
        let outcome = within(TIME_LIMIT, api.call(SetMyCommands::new(menu.clone()))).await;
        let asked = match outcome {
            // Polling reports a bad token.
            Ok(IgnoredAny) | Err(Failure { kind: FailureKind::BadToken, .. }) => return,
            Err(Failure { kind: FailureKind::Refused, reason }) => {
                return tracing::warn!(reason, "Telegram refused the menu; typed commands work");
            }
            Err(Failure { kind: FailureKind::Flood(time), .. }) => time,
            Err(Failure { reason, .. }) => {
                tracing::debug!(reason, "the command menu is not set yet");
                Duration::ZERO
            }
        };
        sleep(backoff.next_wait().max(asked)).await;
    }
}
