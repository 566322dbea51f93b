//! A running turn's preview: one message, posted at most once and then edited.
//!
//! `PreviewBegun` is stored before the post, so a turn that resumes after a crash never posts a
//! second one. A post that may have arrived is not tried again for the same reason.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::platform::SendPermit;
use super::send_result::SendResult;
use super::{Delivery, wording};
use crate::ports::Outgoing;
use crate::runtime::Progress;
use crate::state::OpenTurn;
use crate::types::{Event, SendOutcome, Trigger, TurnId};

pub(super) struct Preview {
    pub(super) turn: TurnId,
    trigger: Arc<Trigger>,
    progress: Arc<Progress>,
    /// When the preview may next change.
    pub(super) due_at: Instant,
    shown: String,
    /// The Markdown that `shown` is as much of as fits one message.
    markdown: String,
    /// The preview is certainly not posted so far, and so is free to be.
    may_post: bool,
    /// A request has an unknown outcome, and could still land on top of the ending.
    pub(super) is_in_doubt: bool,
    /// The message or its chat is gone.
    is_given_up: bool,
}

impl Preview {
    pub(super) fn new(turn: &OpenTurn, progress: Arc<Progress>) -> Self {
        Self {
            turn: turn.id,
            trigger: Arc::clone(&turn.trigger),
            progress,
            due_at: Instant::now(),
            shown: String::new(),
            markdown: String::new(),
            may_post: !turn.previewed,
            is_in_doubt: false,
            is_given_up: false,
        }
    }

    pub(super) fn is_wanted(&self, delivery: &Delivery) -> bool {
        !self.is_given_up
            && !delivery.halt.is_cancelled()
            && delivery.log.read(|state| state.turn(self.turn).is_some())
    }

    /// Brings the preview up to date, if that is allowed now, and sets when to do so next.
    pub(super) async fn refresh(mut self, delivery: &Delivery) -> Self {
        let platform = delivery.platform(&self.trigger.place);
        let mut wait = platform.capabilities.edit_every(self.trigger.is_dm);
        // The pacing is asked first, since in a crowd it mostly says no, and rendering is the cost.
        if platform.may_preview(&self.trigger.place)
            && self.has_right_of_way(delivery)
            && let Some(asked_wait) = Box::pin(self.show_changes(delivery)).await
        {
            wait = wait.max(asked_wait);
        }
        self.due_at = Instant::now() + wait;
        self
    }

    /// Whether the turn is still open, and no ending waits to be delivered.
    fn has_right_of_way(&self, delivery: &Delivery) -> bool {
        delivery.log.read(|state| state.outbox.front().is_none() && state.turn(self.turn).is_some())
    }

    /// Posts or edits the preview if its text has changed. Returns the wait that the platform asks for.
    async fn show_changes(&mut self, delivery: &Delivery) -> Option<Duration> {
        let place = &self.trigger.place;
        let platform = delivery.platform(place);
        let posted = delivery.log.read(|state| Some(state.temporary.of(self.turn)?.id.clone()));
        let markdown = self.current_markdown(delivery, posted.is_some())?;
        if markdown == self.markdown || (posted.is_none() && !self.may_post) {
            return None;
        }
        let permit = platform.preview_permit(place, self.trigger.is_dm)?;
        let text = delivery.composer(place).first_message(markdown.clone()).await;
        let Some(text) = text.filter(|text| *text != self.shown) else {
            self.markdown = markdown;
            return None;
        };
        // The turn may have ended while a long text was rendered.
        if !self.has_right_of_way(delivery) {
            return None;
        }
        let result = match &posted {
            Some(id) => platform.edit(place, id, &text, permit).await,
            None => self.post(delivery, &text, permit).await,
        };
        match result.outcome {
            SendOutcome::Posted => {
                self.shown = text;
                self.markdown = markdown;
                self.may_post = false;
            }
            SendOutcome::Lost | SendOutcome::ServerError => {
                self.may_post = false;
                self.is_in_doubt = true;
            }
            SendOutcome::Abandoned | SendOutcome::Moved(_) => self.is_given_up = true,
            _ => {}
        }
        result.asked_wait
    }

    fn current_markdown(&self, delivery: &Delivery, is_posted: bool) -> Option<String> {
        let progress = &self.progress;
        let secrets = &delivery.services.settings.get().secrets;
        let draft = secrets.redact_unfinished(&progress.draft());
        let call_text = progress.call_text().map(|text| secrets.redact_unfinished(&text));
        let age = progress.time_in_phase();
        wording::preview(&draft, &progress.phase(), call_text.as_deref(), age, is_posted)
    }

    async fn post(&self, delivery: &Delivery, text: &str, permit: SendPermit<'_>) -> SendResult {
        let log = &delivery.log;
        if log.read(|state| state.turn(self.turn).is_some_and(|turn| !turn.previewed)) {
            log.record(self.turn, Event::PreviewBegun);
            log.commit().await;
        }
        let Trigger { place, reply_to, .. } = &*self.trigger;
        let nonce = format!("{}-p", self.turn);
        let plain = Outgoing::plain(place, text, &nonce);
        let outgoing = Outgoing { reply_to: reply_to.as_ref(), ..plain };
        let mut result = delivery.platform(place).send(outgoing, permit).await;
        if let Some(id) = result.message.take() {
            log.record(
                self.turn,
                Event::TemporaryPosted { place: place.clone(), id, has_buttons: false },
            );
        }
        if result.outcome == SendOutcome::Posted {
            // A message from the bot clears its typing.
            self.progress.typing_due.notify_one();
        }
        result
    }
}
