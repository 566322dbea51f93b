//! Slash commands, autocomplete and button presses, each of which Discord wants answered in 3 s.
//!
//! They have a queue of their own, and nothing here waits for the journal or a catch-up.

use std::time::Duration;

use futures::{StreamExt, stream};

use secrecy::ExposeSecret;
use serde_json::{Value, json};
use serenity::http::{LightMethod, Request, Route};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use turngate_gateway::NOT_ALLOWED;
use turngate_gateway::ports::Intake;
use turngate_gateway::types::{Membership, Message};

use super::DeferredResponses;
use crate::incoming::{Directory, Event, Handover, Incoming, Interaction, is_private_command};
use crate::rest::Rest;

/// Interactions that are being answered, and as many again that wait.
pub(crate) const MAX_INTERACTIONS: usize = 256;
const ANSWER_LIMIT: Duration = Duration::from_secs(3);
const MAX_CHOICES: usize = 25;
const MAX_CHOICE_CHARS: usize = 100;

/// The flag of a message that only the user of an interaction sees.
pub(crate) const EPHEMERAL: u32 = 1 << 6;

const REFUSAL: &str = "You are not allowed to use this bot here.";
const UNKNOWN_COMMAND: &str = "I do not have that command. /help lists mine.";
const TOO_BUSY: &str = "I am too busy to take that now. Please try again in a moment.";

pub(crate) struct InteractionHandler<'a> {
    pub(crate) rest: &'a Rest,
    pub(crate) deferred_responses: &'a DeferredResponses,
    pub(crate) intake: &'a dyn Intake,
    pub(crate) directory: &'a watch::Sender<Directory>,
    /// Commands go to the journal in line with messages.
    pub(crate) events: &'a mpsc::Sender<Event>,
}

impl InteractionHandler<'_> {
    /// After `stop`, finishes what it has begun. Discord itself tells the rest that they failed.
    pub(crate) async fn serve(
        &self,
        mut queue: mpsc::Receiver<Box<Interaction>>,
        stop: &CancellationToken,
    ) {
        let all = stream::poll_fn(|context| queue.poll_recv(context)).take_until(stop.cancelled());
        all.for_each_concurrent(MAX_INTERACTIONS, |next| async move { self.handle(&next).await })
            .await;
    }

    async fn handle(&self, interaction: &Interaction) {
        const COMMAND: u8 = 2;
        const PRESS: u8 = 3;
        const AUTOCOMPLETE: u8 = 4;
        let Some((message, membership)) = interaction.read(&self.directory.borrow()) else {
            return;
        };
        let response = match interaction.kind {
            PRESS => ephemeral(self.intake.press(&message, &membership)),
            AUTOCOMPLETE => choices(&self.intake.suggest(&message, &membership)),
            COMMAND if !self.intake.allows(&message, &membership) => {
                let user = &message.author;
                let chat = &message.place.chat;
                tracing::warn!(name: NOT_ALLOWED, %user, %chat, "refused a command: see discord.allow and discord.deny");
                ephemeral(REFUSAL)
            }
            COMMAND if !self.has_command(interaction.command_name()) => ephemeral(UNKNOWN_COMMAND),
            COMMAND => return self.take_command(interaction, message, membership).await,
            _ => return,
        };
        self.respond(interaction, &response).await;
    }

    /// A client may still offer a command that a reload has taken away.
    fn has_command(&self, name: &str) -> bool {
        self.intake.commands().borrow().iter().any(|command| command.name == name)
    }

    async fn take_command(
        &self,
        interaction: &Interaction,
        message: Message,
        membership: Membership,
    ) {
        const DEFER: u8 = 5;
        let Ok(room) = self.events.try_reserve() else {
            return self.respond(interaction, &ephemeral(TOO_BUSY)).await;
        };
        let Interaction { id, application_id, channel_id, token, .. } = interaction;
        let handover = Handover::default();
        let acknowledging =
            self.deferred_responses.open(*id, *application_id, token.clone(), handover.clone());
        let Some(_acknowledging) = acknowledging else {
            return;
        };
        let mut deferral = json!({"type": DEFER});
        if is_private_command(&message.id) {
            deferral["data"] = json!({"flags": EPHEMERAL});
        }
        let (id, handover) = (id.get().into(), Some(handover));
        let incoming = Incoming { id, message, membership, is_addressed: true, handover };
        room.send(Event::Command(*channel_id, Box::new(incoming)));
        self.respond(interaction, &deferral).await;
    }

    /// No rate limit applies: Discord exempts these from the bot's limits, and they cannot wait.
    async fn respond(&self, interaction: &Interaction, response: &Value) {
        let interaction_id = interaction.id;
        let token = interaction.token.expose_secret();
        let route = Route::InteractionResponse { interaction_id, token };
        let request =
            Request::new(route, LightMethod::Post).body(Some(response.to_string().into()));
        let reason = match timeout(ANSWER_LIMIT, self.rest.call(request)).await {
            Ok(Ok(response)) if response.status.is_success() => return,
            Ok(Ok(response)) => response.summary(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "Discord did not answer in time".into(),
        };
        tracing::warn!(name: NOT_ALLOWED, id = %interaction_id, "an interaction was not acknowledged: {reason}");
    }
}

fn ephemeral(line: &str) -> Value {
    const MESSAGE: u8 = 4;
    let data = json!({"content": line, "flags": EPHEMERAL, "allowed_mentions": {"parse": []}});
    json!({"type": MESSAGE, "data": data})
}

fn choices(names: &[String]) -> Value {
    const CHOICES: u8 = 8;
    let fitting = names.iter().filter(|name| name.chars().count() <= MAX_CHOICE_CHARS);
    let choices: Value =
        fitting.take(MAX_CHOICES).map(|name| json!({"name": name, "value": name})).collect();
    json!({"type": CHOICES, "data": {"choices": choices}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn choices_stay_within_what_discord_takes() {
        let names: Vec<_> = (1..=130).rev().map(|length| "x".repeat(length)).collect();
        let offered = choices(&names)["data"]["choices"].take();
        assert_eq!(offered.as_array().unwrap().len(), MAX_CHOICES);
        assert_eq!(offered[0]["value"], "x".repeat(MAX_CHOICE_CHARS));
    }
}
