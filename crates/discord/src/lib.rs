//! Discord as a chat platform.
//!
//! Messages come in over a WebSocket, on a thread of its own, and go out over
//! REST on the caller's runtime. This crate works without any privileged intent, never caches
//! messages, never delays a send or repeats one that may have arrived, and never shows the token
//! to any host but `api_url` and the gateway that `api_url` names.
//!
//! The modules are layers. Each imports only those that are listed before it:
//!
//! 1. `snowflake`: the time within an id.
//! 2. `rest`: single requests, rate limits and downloads.
//! 3. `incoming`: Discord's events, and which of them are addressed to the bot.
//! 4. `gateway`: the WebSocket, and all that rests on serenity's internals.
//! 5. `catch_up`: the messages that were written while no session was listening.
//! 6. `commands`: slash commands and buttons.
//! 7. `dispatch`: hands live and missed messages over, in each chat's order.
//! 8. `outgoing`: posts, edits, deletions and typing.
//! 9. `places`: a channel's history, and threads.
//! 10. `probe`: the questions that `init` and `doctor` ask.

mod catch_up;
mod commands;
mod dispatch;
mod gateway;
mod incoming;
mod outgoing;
mod places;
pub mod probe;
mod rest;
mod snowflake;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use secrecy::SecretString;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use turngate_gateway::ports::{
    Capabilities, Chat, HistoryQuery, Intake, Outgoing, ROOM_FOR_MARK, Rate, Rejected, Sent,
};
use turngate_gateway::types::{Attachment, Id, Line, Membership, Place, ReplyTo, VoiceNote};
use url::Url;

use crate::commands::{InteractionHandler, MAX_INTERACTIONS, menu};
pub use crate::gateway::CONTENT_INTENT_CURE;
use crate::gateway::{ContentIntent, Queues};
use crate::incoming::Directory;
use crate::outgoing::Sender;
use crate::places::Places;
pub use crate::rest::SetupError;
use crate::rest::{Rest, download};

/// The platform's key in the configuration file.
pub const NAME: &str = "discord";

const MESSAGE_LIMIT: usize = 2000;
/// Of the fifty requests a second that a bot gets, ten are left for catching up. The extra time keeps
/// two bursts from arriving within one second if the first is delayed.
const RATE: Rate = Rate { requests: 40, per: Duration::from_millis(1100) };
/// Discord publishes no figure, but its headers say five in five seconds. Those are obeyed too, and this
/// keeps the sessions of one channel from all asking at once.
const RATE_IN_CHANNEL: Rate = Rate { requests: 5, per: Duration::from_millis(5200) };
/// This leaves one of the five for an answer.
const UNASKED_GAP_IN_CHANNEL: Duration = Duration::from_millis(1250);

/// Events that may wait for the journal. Beyond that the socket is not read, so Discord holds them.
const MAX_WAITING_EVENTS: usize = 4096;

/// At shutdown, how long the interactions that are being acknowledged may still take.
const LAST_ACKNOWLEDGEMENTS: Duration = Duration::from_secs(1);
/// How long [`Discord::close`] may take, including its wait for those acknowledgements.
const CLOSING_TIME: Duration = Duration::from_secs(2);
const MAX_CLOSED_AT_ONCE: usize = 32;

pub struct Discord {
    rest: Rest,
    sender: Sender,
    content: ContentIntent,
    directory: watch::Sender<Directory>,
}

impl Discord {
    /// Connects to nothing.
    pub fn new(token: &SecretString, api_url: &Url) -> Result<Self, SetupError> {
        let rest = Rest::new(token, api_url)?;
        Ok(Self {
            sender: Sender::new(rest.clone()),
            rest,
            content: ContentIntent::default(),
            directory: watch::Sender::default(),
        })
    }

    /// Hands `intake` every message that it has a use for, in order, and reconnects for ever.
    /// What a lost session missed is fetched after the next has begun.
    /// Returns when `stop` is cancelled, or when Discord refuses the bot permanently.
    pub async fn listen(
        &self,
        intake: Arc<dyn Intake>,
        stop: CancellationToken,
    ) -> Result<(), Rejected> {
        let (events, inbox) = mpsc::channel(MAX_WAITING_EVENTS);
        let (interactions, pending) = mpsc::channel(MAX_INTERACTIONS);
        let asked = Arc::clone(&intake);
        let queues =
            &Queues { events, interactions, overhears: Arc::new(move || asked.overhears(NAME)) };
        let directory = &self.directory;
        let rest = &self.rest;
        let intake = &*intake;
        let handler = InteractionHandler {
            rest,
            deferred_responses: &self.sender.deferred_responses,
            intake,
            directory,
            events: &queues.events,
        };
        let mut serving = Box::pin(handler.serve(pending, &stop));
        let work = futures::future::join(
            dispatch::hand_over_all(inbox, rest, intake, directory),
            menu::keep_current(rest, directory.subscribe(), intake.commands()),
        );
        tokio::select! {
            biased;
            () = stop.cancelled() => {}
            () = &mut serving => return Ok(()),
            _ = Box::pin(work) => return Ok(()),
            rejected = gateway::keep_connected(rest, &self.content, queues, intake) => return Err(rejected),
        }
        // An acknowledgement that is under way must arrive before its response is closed.
        _ = timeout(LAST_ACKNOWLEDGEMENTS, serving).await;
        Ok(())
    }

    /// Leaves no slash command "thinking", since the next process will not have its token.
    /// For when [`Self::listen`] has been told to stop, and the gateway sends no more.
    pub async fn close(&self) {
        let unfilled = self.sender.deferred_responses.unfilled();
        let mut commands = unfilled.len();
        let mut attempts = stream::iter(unfilled)
            .map(|command| async move { self.sender.close_response(&command).await })
            .buffer_unordered(MAX_CLOSED_AT_ONCE);
        let deadline = Instant::now() + CLOSING_TIME;
        while let Ok(Some(done)) = timeout_at(deadline, attempts.next()).await {
            if done {
                commands -= 1;
            }
        }
        if commands > 0 {
            tracing::warn!(commands, "some slash commands may still show as thinking");
        }
    }

    fn places(&self) -> Places<'_> {
        Places { rest: &self.rest, content: &self.content, directory: &self.directory }
    }
}

#[async_trait]
impl Chat for Discord {
    fn render(&self, markdown: &str) -> Vec<String> {
        turngate_markdown::for_discord(markdown, MESSAGE_LIMIT - ROOM_FOR_MARK)
    }

    async fn send(&self, outgoing: Outgoing<'_>) -> Sent {
        self.sender.post(outgoing).await
    }

    async fn send_voice(&self, place: &Place, note: &VoiceNote, nonce: &str) -> Sent {
        self.sender.post_voice(place, note, nonce).await
    }

    async fn edit(&self, place: &Place, message: &Id, text: &str) -> Sent {
        self.sender.edit(place, message, text).await
    }

    async fn delete(&self, place: &Place, message: &Id) -> Sent {
        self.sender.delete(place, message).await
    }

    async fn download(&self, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, String> {
        download::fetch(&self.rest, &attachment.source, max_bytes).await
    }

    async fn dismiss(&self, _: &Place, message: &Id) {
        self.sender.dismiss(message).await;
    }

    async fn roles(&self, guild: &Id, user: &Id) -> Result<Vec<Id>, String> {
        catch_up::source::roles(&self.rest, guild, user).await
    }

    async fn history(
        &self,
        place: &Place,
        query: HistoryQuery<'_>,
    ) -> Result<Vec<(Line, Membership)>, String> {
        self.places().history(place, query).await
    }

    async fn first_post(&self, thread: &Place) -> Result<Option<(Line, Membership)>, String> {
        self.places().first_post(thread).await
    }

    async fn open_thread(
        &self,
        place: &Place,
        message: &Id,
        title: &str,
    ) -> Result<Option<Id>, String> {
        self.places().open_thread(place, message, title).await
    }

    fn locate(&self, place: &Place) -> Membership {
        self.places().locate(place)
    }

    fn answers_privately(&self, message: &ReplyTo) -> bool {
        !message.is_dm && incoming::is_private_command(&message.id)
    }

    async fn typing(&self, place: &Place) {
        self.sender.show_typing(place).await;
    }

    fn capabilities(&self) -> Capabilities {
        // Typing lapses after ten seconds, and a nonce is remembered for "a few minutes".
        // An unasked post takes two requests if it has to open a DM, so 26 a second at most.
        Capabilities {
            rate: Some(RATE),
            is_rate_strict: true,
            typing_every: Duration::from_secs(7),
            cosmetic_per_second: 20,
            unasked_gap: Duration::from_millis(80),
            has_previews: true,
            has_voice_notes: true,
            has_history: true,
            group_edit_every: Duration::from_secs(2),
            long_answer_as_file: true,
            nonce_memory: Duration::from_mins(2),
        }
    }

    fn rates_in(&self, _: &Place) -> &'static [Rate] {
        &[RATE_IN_CHANNEL]
    }

    fn unasked_gap(&self, _: &Place) -> Duration {
        UNASKED_GAP_IN_CHANNEL
    }
}
