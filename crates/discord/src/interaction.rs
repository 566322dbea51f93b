//! Slash commands, autocomplete and button presses, each of which Discord wants answered in 3 s.
//!
//! They have a queue of their own, and nothing here waits for the journal or a catch-up.

use std::time::Duration;

use futures::{StreamExt, stream};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use serenity::http::{LightMethod, Request, Route};
use serenity::model::id::{ApplicationId, ChannelId, GuildId, InteractionId};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use turngate_gateway::NOT_ALLOWED;
use turngate_gateway::ports::Intake;
use turngate_gateway::types::{Extras, Id, Membership, Message, command};

use crate::deferred::{COMMAND_MARK, Deferrals};
use crate::directory::Directory;
use crate::handover::Handover;
use crate::incoming::{Heard, membership, place};
use crate::notice::{Channel, Member, Notice, User};
use crate::rest::Rest;
use crate::snowflake;

/// Interactions that are being answered, and as many again that wait.
pub(crate) const MAX_AT_ONCE: usize = 256;
const ANSWER_LIMIT: Duration = Duration::from_secs(3);
const MAX_CHOICES: usize = 25;
const MAX_CHOICE: usize = 100;

const REFUSAL: &str = "You are not allowed to use this bot here.";
const UNKNOWN_COMMAND: &str = "I do not have that command. /help lists mine.";
const TOO_BUSY: &str = "I am too busy to take that now. Please try again in a moment.";

#[derive(Debug, Deserialize)]
pub(crate) struct Interaction {
    id: InteractionId,
    application_id: ApplicationId,
    #[serde(rename = "type")]
    kind: u8,
    #[serde(deserialize_with = "secret")]
    token: SecretString,
    channel_id: ChannelId,
    channel: Option<Channel>,
    guild_id: Option<GuildId>,
    member: Option<Member>,
    /// In a guild it is the member's.
    user: Option<User>,
    data: Data,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Data {
    name: String,
    options: Vec<Argument>,
    custom_id: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Argument {
    name: String,
    value: Option<String>,
    focused: Option<bool>,
}

pub(crate) struct Desk<'a> {
    pub(crate) rest: &'a Rest,
    pub(crate) deferrals: &'a Deferrals,
    pub(crate) intake: &'a dyn Intake,
    pub(crate) directory: &'a watch::Sender<Directory>,
    /// Commands go to the journal in line with messages.
    pub(crate) notices: &'a mpsc::Sender<Notice>,
}

impl Desk<'_> {
    /// After `stop`, finishes what it has begun. Discord itself tells the rest that they failed.
    pub(crate) async fn serve(
        &self,
        mut queue: mpsc::Receiver<Box<Interaction>>,
        stop: &CancellationToken,
    ) {
        let all = stream::poll_fn(|context| queue.poll_recv(context)).take_until(stop.cancelled());
        all.for_each_concurrent(MAX_AT_ONCE, |next| async move { self.attend(&next).await }).await;
    }

    async fn attend(&self, interaction: &Interaction) {
        const COMMAND: u8 = 2;
        const PRESS: u8 = 3;
        const AUTOCOMPLETE: u8 = 4;
        let Some((message, membership)) = interaction.read(&self.directory.borrow()) else {
            return;
        };
        let response = match interaction.kind {
            PRESS => private(self.intake.press(&message, &membership)),
            AUTOCOMPLETE => choices(&self.intake.suggest(&message, &membership)),
            COMMAND if !self.intake.allows(&message, &membership) => {
                let (user, chat) = (&message.author, &message.place.chat);
                tracing::warn!(name: NOT_ALLOWED, %user, %chat, "refused a command: see discord.allow and discord.deny");
                private(REFUSAL)
            }
            COMMAND if !command::exists(&interaction.data.name) => private(UNKNOWN_COMMAND),
            COMMAND => return self.take_command(interaction, message, membership).await,
            _ => return,
        };
        self.respond(interaction, &response).await;
    }

    async fn take_command(
        &self,
        interaction: &Interaction,
        message: Message,
        membership: Membership,
    ) {
        const DEFER: u8 = 5;
        let Ok(room) = self.notices.try_reserve() else {
            return self.respond(interaction, &private(TOO_BUSY)).await;
        };
        let Interaction { id, application_id, channel_id, token, .. } = interaction;
        let handover = Handover::default();
        let acknowledging =
            self.deferrals.open(*id, *application_id, token.clone(), handover.clone());
        let Some(_acknowledging) = acknowledging else {
            return;
        };
        let heard = Heard { id: id.get().into(), message, membership, handover: Some(handover) };
        room.send(Notice::Command(*channel_id, Box::new(heard)));
        self.respond(interaction, &json!({"type": DEFER})).await;
    }

    /// No hold applies: Discord exempts these from the bot's limits, and they cannot wait.
    async fn respond(&self, interaction: &Interaction, response: &Value) {
        let (interaction_id, token) = (interaction.id, interaction.token.expose_secret());
        let route = Route::InteractionResponse { interaction_id, token };
        let request =
            Request::new(route, LightMethod::Post).body(Some(response.to_string().into()));
        let reason = match timeout(ANSWER_LIMIT, self.rest.call(request)).await {
            Ok(Ok(response)) if response.status.is_success() => return,
            Ok(Ok(response)) => response.summary(),
            Ok(Err(silence)) => silence.to_string(),
            Err(_) => "Discord did not answer in time".into(),
        };
        tracing::warn!(name: NOT_ALLOWED, id = %interaction_id, "an interaction was not acknowledged: {reason}");
    }
}

impl Interaction {
    fn read(&self, directory: &Directory) -> Option<(Message, Membership)> {
        let member = self.member.as_ref();
        let user = member.and_then(|it| it.user.as_ref()).or(self.user.as_ref())?;
        let message = Message {
            id: Id::new(format_args!("{COMMAND_MARK}{}", self.id)),
            place: place(self.channel_id),
            author: Id::new(user.id),
            author_name: user.name_as(member),
            is_dm: self.guild_id.is_none(),
            text: self.data.custom_id.clone().unwrap_or_else(|| self.data.typed()),
            // By Discord's clock, as a message's is, since the two are compared.
            sent_at: snowflake::time_of(self.id.get()),
            extras: Extras::default(),
        };
        let mut membership = membership(self.guild_id, self.channel_id, member, directory);
        // The directory may be behind, and knows no archived thread.
        let parent = self.channel.as_ref().and_then(|channel| channel.parent_id);
        if let Some((guild, parent)) = self.guild_id.zip(parent) {
            let above = directory.parents(guild, parent);
            membership.parents = [parent].into_iter().chain(above).map(Id::new).collect();
        }
        Some((message, membership))
    }
}

impl Data {
    /// The command as it would be typed. Of a draft, only the argument under the cursor counts.
    fn typed(&self) -> String {
        let focused = self.options.iter().find(|it| it.focused == Some(true));
        let entry = command::TABLE.iter().find(|entry| entry.name == self.name);
        let arguments = (entry.into_iter().flat_map(|entry| entry.parameters))
            .filter(|parameter| focused.is_none_or(|it| it.name == parameter.name))
            .filter_map(|parameter| self.options.iter().find(|it| it.name == parameter.name))
            .filter_map(|argument| argument.value.as_deref());
        arguments.fold(format!("/{}", self.name), |text, value| text + " " + value)
    }
}

fn private(line: &str) -> Value {
    const MESSAGE: u8 = 4;
    const EPHEMERAL: u8 = 1 << 6;
    let data = json!({"content": line, "flags": EPHEMERAL, "allowed_mentions": {"parse": []}});
    json!({"type": MESSAGE, "data": data})
}

fn choices(names: &[String]) -> Value {
    const CHOICES: u8 = 8;
    let fitting = names.iter().filter(|name| name.chars().count() <= MAX_CHOICE);
    let choices: Value =
        fitting.take(MAX_CHOICES).map(|name| json!({"name": name, "value": name})).collect();
    json!({"type": CHOICES, "data": {"choices": choices}})
}

fn secret<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SecretString, D::Error> {
    String::deserialize(deserializer).map(SecretString::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_typed_in_the_tables_order_and_a_draft_keeps_the_focused_one() {
        for (focused, expected) in [(false, "/tool sea {}"), (true, "/tool sea")] {
            let name = json!({"name": "name", "value": "sea", "focused": focused});
            let options = json!([{"name": "arguments", "value": "{}"}, name]);
            let data = Data::deserialize(json!({"name": "tool", "options": options})).unwrap();
            assert_eq!(data.typed(), expected);
        }
    }

    #[test]
    fn a_command_is_dated_by_its_id() {
        let event = json!({
            "id": "175928847299117063", "application_id": "1", "type": 2, "token": "t",
            "channel_id": "2", "user": {"id": "3", "username": "ann"}, "data": {"name": "help"},
        });
        let interaction = Interaction::deserialize(event).unwrap();
        let (message, _) = interaction.read(&Directory::default()).unwrap();
        assert_eq!(message.sent_at.to_string(), "2016-04-30T11:18:25.796Z");
    }

    #[test]
    fn choices_stay_within_what_discord_takes() {
        let names: Vec<_> = (1..=130).rev().map(|length| "x".repeat(length)).collect();
        let offered = choices(&names)["data"]["choices"].take();
        assert_eq!(offered.as_array().unwrap().len(), MAX_CHOICES);
        assert_eq!(offered[0]["value"], "x".repeat(MAX_CHOICE));
    }
}
