//! The requests that run beside polling, and must never hold it up.

use std::future::pending;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde::de::IgnoredAny;
use teloxide::payloads::{AnswerCallbackQuery, SetMyCommands};
use teloxide::types::BotCommand;
use tokio::sync::mpsc;
use tokio::time::sleep;
use turngate_gateway::NOT_ALLOWED;
use turngate_gateway::types::command;
use turngate_gateway::util::backoff::Backoff;

use crate::api::{Api, Failure, FailureKind, within};

/// Past this many, a press still counts but gets no answer.
pub(crate) const MAX_WAITING_ANSWERS: usize = 256;
const MAX_ANSWERS_AT_ONCE: usize = 16;
const TIME_LIMIT: Duration = Duration::from_secs(15);
const MENU_RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(10));

pub(crate) async fn run<Never>(api: &Api, answers: mpsc::Receiver<AnswerCallbackQuery>) -> Never {
    tokio::join!(set_menu(api), answer_presses(api, answers));
    pending().await
}

async fn set_menu(api: &Api) {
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

/// One attempt each, since Telegram soon stops taking an answer.
async fn answer_presses(api: &Api, mut answers: mpsc::Receiver<AnswerCallbackQuery>) {
    let answer = |answer| async move {
        if let Err(failure) = within::<IgnoredAny>(TIME_LIMIT, api.call(answer)).await {
            tracing::debug!(name: NOT_ALLOWED, reason = failure.reason, "a press of a button got no answer");
        }
    };
    let answers = stream::poll_fn(|context| answers.poll_recv(context));
    answers.for_each_concurrent(MAX_ANSWERS_AT_ONCE, answer).await;
}
