//! The long-polling loop: fetch, hand over, and only then confirm.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use teloxide::payloads::{AnswerCallbackQuery, GetMe};
use teloxide::requests::Payload;
use teloxide::types::CallbackQueryId;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use turngate_gateway::NOT_ALLOWED;
use turngate_gateway::ports::{Intake, NotAccepted, Rejected};
use turngate_gateway::types::{Health, Membership, Message};
use turngate_gateway::util::backoff::Backoff;

use crate::api::{Api, Failure, FailureKind, within};
use crate::forums::Forums;
use crate::multipart::RecentParts;
use crate::topics::TopicNames;
use crate::wire::{Me, Update};
use crate::{NAME, incoming};

/// How long Telegram may hold a poll when there is nothing new.
pub(crate) const LONG_POLL: Duration = Duration::from_secs(30);
/// How much longer we wait for its answer. It covers teloxide's pause after a 5xx.
pub(crate) const MARGIN: Duration = Duration::from_secs(15);
/// The least time between empty long polls, should a server not hold them.
pub(crate) const EMPTY_POLL_GAP: Duration = Duration::from_secs(1);
/// The most that Telegram answers one poll with.
const MAX_UPDATES: usize = 100;
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));

/// Polls until the token is refused. What to tell those who press a button goes to `answers`.
pub(crate) async fn run(
    source: &impl Source,
    intake: &dyn Intake,
    answers: mpsc::Sender<AnswerCallbackQuery>,
    forums: &Forums,
) -> Rejected {
    intake.report(NAME, Health::Connecting);
    let mut poller = Poller {
        source,
        intake,
        answers,
        forums,
        recent: RecentParts::default(),
        topics: TopicNames::default(),
        offset: None,
        poll_timeout: Duration::ZERO,
        backoff: BACKOFF,
        caught_up: None,
    };
    let mut me = None;
    loop {
        let outcome = match &me {
            Some(me) => poller.poll(me).await,
            None => match identify(source).await {
                Ok(found) => {
                    me = Some(found);
                    continue;
                }
                Err(failure) => Err(failure),
            },
        };
        match outcome {
            Ok(()) => {}
            Err(Failure { kind: FailureKind::BadToken, reason }) => {
                return Rejected(format!(
                    "Telegram refused the token ({reason}): set telegram.token to the one that \
                     @BotFather shows under /mybots, and check telegram.api_url if you have set it"
                ));
            }
            Err(failure) => poller.wait_out(failure).await,
        }
    }
}

/// The two requests that polling makes.
pub(crate) trait Source {
    async fn me(&self) -> Result<Me, Failure>;
    async fn updates(&self, request: GetUpdates) -> Result<Vec<Update>, Failure>;
}

impl Source for Api {
    async fn me(&self) -> Result<Me, Failure> {
        self.call(GetMe::new()).await
    }

    async fn updates(&self, request: GetUpdates) -> Result<Vec<Update>, Failure> {
        self.call(request).await
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct GetUpdates {
    /// Confirms every update with a lower id, permanently.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
    timeout: u64,
    /// Left out, it would stay as the last program with this token had it.
    allowed_updates: &'static [&'static str],
}

impl Payload for GetUpdates {
    type Output = Vec<Update>;
    const NAME: &'static str = "getUpdates";
}

async fn identify(source: &impl Source) -> Result<Me, Failure> {
    let me = within(MARGIN, source.me()).await?;
    if !me.can_read_all_group_messages {
        tracing::info!(
            "@{} is in privacy mode, so Telegram may withhold mentions in groups: make it an admin \
             there, or turn off /setprivacy with @BotFather and add it again",
            me.username
        );
    }
    Ok(me)
}

/// Telegram keeps an update until a poll's offset confirms it. `offset` moves past an update only
/// after the gateway has accepted it or it has been skipped, so a crash or a failing journal loses
/// nothing. A failed poll keeps the offset for the next; an answered one clears it.
struct Poller<'a, S> {
    source: &'a S,
    intake: &'a dyn Intake,
    answers: mpsc::Sender<AnswerCallbackQuery>,
    forums: &'a Forums,
    recent: RecentParts,
    topics: TopicNames,
    /// What the next poll has to confirm.
    offset: Option<i64>,
    /// How long the next poll may be held; zero while we want to learn whether Telegram answers.
    poll_timeout: Duration,
    backoff: Backoff,
    /// When Telegram last had nothing more for us. What comes after that was written since.
    caught_up: Option<Instant>,
}

impl<S: Source> Poller<'_, S> {
    async fn poll(&mut self, me: &Me) -> Result<(), Failure> {
        let began = Instant::now();
        let poll_timeout = self.poll_timeout;
        let request = GetUpdates {
            offset: self.offset,
            timeout: poll_timeout.as_secs(),
            allowed_updates: &["message", "edited_message", "callback_query"],
        };
        let updates = within(poll_timeout + MARGIN, self.source.updates(request)).await?;
        self.intake.report(NAME, Health::Up);
        self.poll_timeout = LONG_POLL;
        // The offset has confirmed its updates. After an idle week ids start anew at random, and an
        // offset that we had kept could confirm them unseen.
        self.offset = None;

        let empty = updates.is_empty();
        let answered = Instant::now();
        let handed_over = self.hand_over(&updates, me).await;
        if handed_over.is_ok() && updates.len() < MAX_UPDATES {
            self.caught_up = Some(answered);
        }
        if let Err(error) = handed_over {
            tracing::warn!(%error, "a message stays with Telegram for now");
            sleep(self.backoff.next_wait()).await;
        } else if !poll_timeout.is_zero() {
            // A short poll proves too little: it also works on a network that drops every long one.
            self.backoff.reset();
            if empty {
                sleep_until(began + EMPTY_POLL_GAP).await;
            } else {
                // The turns that have just begun send their requests first.
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    /// What does not address the bot goes last, unless a later message in its chat does.
    async fn hand_over(&mut self, mut updates: &[Update], me: &Me) -> Result<(), NotAccepted> {
        let commands = self.intake.commands().borrow().clone();
        let end = updates.last().map(|update| update.id.saturating_add(1));
        let mut overheard: Vec<(Message, bool)> = Vec::new();
        while let Some(update) = updates.split_off_first() {
            if let Some(message) = &update.message {
                self.topics.note(message);
                self.forums.note(&message["chat"]);
                incoming::note_migration(message);
            }
            if let Some(query) = &update.callback_query {
                self.press(query);
            } else if let Some((mut message, part)) =
                incoming::read(update, updates, me, &commands, &self.recent)
            {
                self.note_arrival(&mut message);
                let earlier = overheard.extract_if(.., |(it, _)| it.place == message.place);
                self.overhear_all(earlier.collect()).await?;
                let membership = incoming::membership(&message);
                self.intake.receive(message, membership).await?;
                if update.message.is_some() {
                    self.recent.remember(part);
                }
            } else if self.intake.overhears(NAME)
                && let Some((mut message, is_by_bot)) = incoming::overhear(update, updates, me)
            {
                self.note_arrival(&mut message);
                overheard.push((message, is_by_bot));
            }
            if overheard.is_empty() {
                self.offset = Some(update.id.saturating_add(1));
            }
        }
        self.overhear_all(overheard).await?;
        self.offset = end;
        Ok(())
    }

    async fn overhear_all(&self, messages: Vec<(Message, bool)>) -> Result<(), NotAccepted> {
        for (message, is_by_bot) in messages {
            let membership = incoming::membership(&message);
            self.intake.overhear(message, membership, is_by_bot).await?;
        }
        Ok(())
    }

    fn note_arrival(&mut self, message: &mut Message) {
        self.topics.complete(message);
        let is_live = self.caught_up.is_some_and(|then| then.elapsed() <= LONG_POLL + MARGIN);
        if is_live && message.extras.edited_at.is_none() {
            self.intake.received_live(NAME, message.sent_at);
        }
    }

    /// The presser's client spins until it has an answer, so even an unreadable press gets one.
    fn press(&self, query: &Value) {
        let Some(id) = query["id"].as_str() else { return };
        let line = incoming::press(query).map(|it| self.intake.press(&it, &Membership::default()));
        let mut answer = AnswerCallbackQuery::new(CallbackQueryId(id.into()));
        answer.text = line.map(str::to_owned);
        if self.answers.try_send(answer).is_err() {
            tracing::debug!(name: NOT_ALLOWED, "too many presses of buttons wait for their answers");
        }
    }

    async fn wait_out(&mut self, Failure { kind, reason }: Failure) {
        let conflict = kind == FailureKind::Conflict;
        let reason = if conflict { explain_conflict(&reason) } else { reason };
        self.intake.report(NAME, Health::Down(reason));
        // A short poll would miss the other poller, and report the platform as up.
        self.poll_timeout = if conflict { LONG_POLL } else { Duration::ZERO };
        let asked = if let FailureKind::Flood(wait) = kind { wait } else { Duration::ZERO };
        sleep(self.backoff.next_wait().max(asked)).await;
    }
}

/// `reason` is Telegram's own description, which alone tells its two kinds of 409 apart.
fn explain_conflict(reason: &str) -> String {
    let explanation = if reason.contains("webhook") {
        "a webhook takes this bot's messages (409): remove it with the Bot API's deleteWebhook"
    } else {
        "another program is polling with this bot's token (409): stop it"
    };
    format!("{explanation}, or give turngate a bot of its own")
}

#[cfg(test)]
mod tests;
