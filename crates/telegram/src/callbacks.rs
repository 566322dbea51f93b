//! Answers the presses of buttons. It runs beside polling, and never holds that up.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde::de::IgnoredAny;
use teloxide::payloads::AnswerCallbackQuery;
use tokio::sync::mpsc;
use turngate_gateway::NOT_ALLOWED;

use crate::api::{Api, within};

/// Past this many, a press still counts but gets no answer.
pub(crate) const MAX_WAITING_ANSWERS: usize = 256;
/// Further answers wait their turn, up to [`MAX_WAITING_ANSWERS`].
const MAX_ANSWERS_AT_ONCE: usize = 16;
/// An answer that takes longer is given up. Its press still counts.
const TIME_LIMIT: Duration = Duration::from_secs(15);

/// One attempt each, since Telegram soon stops taking an answer.
pub(crate) async fn answer_presses(api: &Api, mut answers: mpsc::Receiver<AnswerCallbackQuery>) {
    let answer = |answer| async move {
        if let Err(failure) = within::<IgnoredAny>(TIME_LIMIT, api.call(answer)).await {
            tracing::debug!(name: NOT_ALLOWED, reason = failure.reason, "a press of a button got no answer");
        }
    };
    let answers = stream::poll_fn(|context| answers.poll_recv(context));
    answers.for_each_concurrent(MAX_ANSWERS_AT_ONCE, answer).await;
}
