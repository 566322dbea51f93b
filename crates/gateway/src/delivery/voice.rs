//! Reading an answer aloud, once its text has arrived. The text is the ending, so a voice note is
//! neither journalled nor taken up after a restart, and its failure is only logged.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::warn;

use super::Delivery;
use crate::policy::Budgets;
use crate::ports::{AudioFormat, Speaker};
use crate::types::{Cost, FailureKind, Reply, SendOutcome, Trigger, TurnId, VoiceNote};
use crate::util::text::{HumanDuration, first_bytes, first_chars};

/// Over all sessions. Each is held in memory, outside the budget.
pub(crate) const MAX_VOICE_NOTES: usize = 4;
/// OpenAI takes no more.
const MAX_SPOKEN_CHARS: usize = 4096;
/// No more of an answer's Markdown is looked at.
const MAX_MARKDOWN_BYTES: usize = 16 << 10;
/// From the text's arrival, with every wait.
const TIME_LIMIT: Duration = Duration::from_mins(2);
/// A platform that asks for a longer wait gets no voice note, which would hold its slot meanwhile.
const MAX_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct VoiceOrder {
    pub(crate) turn: TurnId,
    pub(crate) trigger: Arc<Trigger>,
    pub(crate) reply: Arc<Reply>,
    pub(crate) speaker: Arc<dyn Speaker>,
    pub(crate) price_per_million_chars: Cost,
    pub(crate) budgets: Arc<Budgets>,
}

pub(super) async fn speak(delivery: &Delivery, order: VoiceOrder) {
    let too_slow = |_| Err(format!("it took over {}", HumanDuration(TIME_LIMIT)));
    let spoken = timeout(TIME_LIMIT, record_and_post(delivery, &order)).await;
    if let Err(why) = spoken.unwrap_or_else(too_slow) {
        warn!(session = %delivery.log.id, turn = %order.turn, "an answer goes without its voice note: {why}");
    }
}

async fn record_and_post(delivery: &Delivery, order: &VoiceOrder) -> Result<(), String> {
    let secrets = &delivery.services.settings.get().secrets;
    // The second cut removes any secret that the first has halved.
    let markdown = secrets.redact(first_bytes(&order.reply.text, 2 * MAX_MARKDOWN_BYTES));
    let words = turngate_markdown::for_speech(first_bytes(&markdown, MAX_MARKDOWN_BYTES));
    let words = first_chars(&words, MAX_SPOKEN_CHARS);
    if words.is_empty() {
        return Ok(());
    }
    let (place, nonce) = (&order.trigger.place, format!("{}-v", order.turn));
    // A busy chat takes one slot, however many people are answered there.
    let _first_in_chat = delivery.platform(place).voice_queues.reach_front(&place.chat).await;
    let _slot = delivery.services.voice_slots.acquire().await;
    let note = record(order, words).await?;
    loop {
        let result = delivery.platform(place).send_voice(place, &note, &nonce).await;
        match result.asked_wait {
            Some(wait) if wait <= MAX_WAIT => sleep(wait.max(Duration::from_secs(1))).await,
            _ if result.outcome == SendOutcome::Posted => return Ok(()),
            _ => return Err(result.reason().into()),
        }
    }
}

/// Some servers refuse Opus, and some answer in a format of their own whatever is asked.
async fn record(order: &VoiceOrder, words: &str) -> Result<VoiceNote, String> {
    match request(order, words, AudioFormat::Opus).await {
        Ok(note) if note.is_playable() => Ok(note),
        Ok(note) => Ok(request(order, words, AudioFormat::Mp3).await.unwrap_or(note)),
        Err(Unspoken { may_be_the_format: true, .. }) => {
            request(order, words, AudioFormat::Mp3).await.map_err(|it| it.why)
        }
        Err(Unspoken { why, .. }) => Err(why),
    }
}

struct Unspoken {
    why: String,
    may_be_the_format: bool,
}

/// A request that is cut off is billed all the same, and so is audio that we cannot use. A refusal or an
/// outage takes the charge back.
async fn request(
    order: &VoiceOrder,
    words: &str,
    format: AudioFormat,
) -> Result<VoiceNote, Unspoken> {
    let VoiceOrder { turn, budgets, .. } = order;
    let payer = order.trigger.principal.payer();
    if let Some(limit) = budgets.limit_on_requests(&payer) {
        return Err(Unspoken {
            why: format!("{} is reached", limit.label()),
            may_be_the_format: false,
        });
    }
    let chars = u32::try_from(words.chars().count()).unwrap_or(u32::MAX);
    let cost = Cost::from(f64::from(order.price_per_million_chars) * f64::from(chars) / 1e6);
    budgets.charge(*turn, &payer, cost);
    order.speaker.speak(words, format).await.map_err(|failure| {
        if failure.status.is_some() || failure.kind == FailureKind::Transient {
            budgets.charge(*turn, &payer, Cost(-cost.0));
        }
        // A server that lacks an encoder may answer with any of these.
        let may_be_the_format = matches!(failure.status, Some(400 | 415 | 422 | 500 | 501));
        Unspoken { why: failure.to_string(), may_be_the_format }
    })
}
