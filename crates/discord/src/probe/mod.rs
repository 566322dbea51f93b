//! Questions about a bot, for setting it up and for finding out why it is silent.
//!
//! Each makes one attempt, and all are safe beside a running gateway: Discord gives every session
//! its own copy of an event. Only [`Probe::first_dm`] uses up a session start.

mod address;

use std::sync::Arc;

use reqwest012::StatusCode;
use secrecy::SecretString;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serenity::http::Route;
use serenity::model::application::ApplicationFlags;
use serenity::model::gateway::ShardInfo;
use serenity::model::id::{ApplicationId, ShardId};
use serenity::model::permissions::Permissions;
use tokio::sync::mpsc;
use turngate_gateway::ports::ProbeError;
use turngate_gateway::types::{Health, Id, Message};
use url::Url;

use crate::MAX_WAITING_EVENTS;
use crate::gateway::{Connection, Disconnect, GatewayInfo, Queues, dial, grants_content};
use crate::incoming::{Directory, Event, User, addressing};
use crate::rest::{Response, Rest, SetupError};

const PERMISSIONS: Permissions = Permissions::VIEW_CHANNEL
    .union(Permissions::SEND_MESSAGES)
    .union(Permissions::SEND_MESSAGES_IN_THREADS)
    .union(Permissions::CREATE_PUBLIC_THREADS)
    .union(Permissions::EMBED_LINKS)
    .union(Permissions::ATTACH_FILES)
    .union(Permissions::SEND_VOICE_MESSAGES)
    .union(Permissions::READ_MESSAGE_HISTORY);

const CHECK_API: &str = "check the network, and discord.api_url if you have set it";
const CHECK_SOCKET: &str = "check that the network lets a WebSocket through";

pub struct Probe {
    rest: Rest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bot {
    pub id: Id,
    pub name: String,
    pub application: Id,
    /// The portal's switch for the privileged intent, which shows it all that is said in a channel.
    pub message_content: bool,
    /// It is in at least one server. Until then nobody can write to it, even in a DM.
    pub invited: bool,
}

/// A gateway that accepted a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gateway {
    pub shards: u32,
    /// Of the 1000 that Discord allows a day.
    pub starts_left: u32,
}

impl Bot {
    /// Adds the bot to a server, with its commands and the permissions that turngate uses.
    pub fn invite_link(&self) -> String {
        format!(
            "https://discord.com/oauth2/authorize?client_id={}\
             &scope=bot+applications.commands&permissions={}",
            self.application,
            PERMISSIONS.bits()
        )
    }
}

impl Probe {
    /// Connects to nothing.
    pub fn new(token: &SecretString, api_url: &Url) -> Result<Self, SetupError> {
        Ok(Self { rest: Rest::new(token, api_url)? })
    }

    pub async fn bot(&self) -> Result<Bot, ProbeError> {
        #[derive(Deserialize)]
        struct Application {
            id: ApplicationId,
            flags: Option<ApplicationFlags>,
        }
        // Alone, so that a bad token is sent only once.
        let user: User = self.get(Route::UserMe).await?;
        let (application, guilds): (Application, Vec<IgnoredAny>) = tokio::try_join!(
            self.get(Route::Oauth2ApplicationCurrent),
            self.get(Route::UserMeGuilds)
        )?;
        Ok(Bot {
            id: Id::new(user.id),
            name: user.name().to_owned(),
            application: Id::new(application.id),
            message_content: grants_content(application.flags),
            invited: !guilds.is_empty(),
        })
    }

    /// Opens the WebSocket, and closes it without logging in.
    pub async fn gateway(&self) -> Result<Gateway, ProbeError> {
        let advice = self.advice().await?;
        let socket = Box::pin(dial(&self.rest, &advice.url)).await;
        socket.map_err(|cause| ProbeError { cause, fix: CHECK_SOCKET })?;
        Ok(Gateway { shards: advice.shards(), starts_left: advice.session_start_limit.remaining })
    }

    /// Waits, without a limit, for a DM from anyone but `passed_over`. Only one that is written
    /// after `listening` has been called counts.
    pub async fn first_dm(
        &self,
        passed_over: &[Id],
        listening: impl Fn(),
    ) -> Result<Message, ProbeError> {
        let advice = self.advice().await?;
        let (events, mut inbox) = mpsc::channel(MAX_WAITING_EVENTS);
        let queues =
            Queues { events, interactions: mpsc::channel(1).0, overhears: Arc::new(|| false) };
        let rest = self.rest.clone();
        // DMs come on the first shard.
        let shard = ShardInfo { id: ShardId(0), total: advice.shards() };
        let connection =
            Connection { rest, url: advice.url, shard, queues, asks_for_content: false };
        let session = connection.run(|health| {
            if health == Health::Up {
                listening();
            }
        });
        let dm = async {
            let mut directory = Directory::default();
            loop {
                match inbox.recv().await? {
                    Event::MessageCreate(post) if post.guild_id.is_none() => {
                        let message = addressing::addressed(&post, &directory)
                            .map(|incoming| incoming.message);
                        if message.as_ref().is_some_and(|it| !passed_over.contains(&it.author)) {
                            return message;
                        }
                    }
                    ready @ Event::Ready { .. } => directory.note(&ready),
                    _ => {}
                }
            }
        };
        tokio::select! {
            biased;
            ended = session => Err(match ended {
                Disconnect::Unreachable(cause) => ProbeError { cause, fix: CHECK_SOCKET },
                Disconnect::Lost(cause) => ProbeError { cause, fix: "try again" },
                Disconnect::ContentRefused => ProbeError { cause: "Discord refused an intent".into(), fix: "try again" },
                Disconnect::Rejected(why) => ProbeError { cause: why.0, fix: "then try again" },
            }),
            Some(message) = dm => Ok(message),
        }
    }

    async fn advice(&self) -> Result<GatewayInfo, ProbeError> {
        let advice: GatewayInfo = self.get(Route::GatewayBot).await?;
        if advice.is_used_up() {
            return Err(ProbeError {
                cause: "the bot has used up today's session starts".into(),
                fix: "look for another program that uses this token",
            });
        }
        Ok(advice)
    }

    async fn get<T: DeserializeOwned>(&self, route: Route<'_>) -> Result<T, ProbeError> {
        read(self.rest.ask(route).await)
    }
}

fn read<T: DeserializeOwned>(response: Result<Response, String>) -> Result<T, ProbeError> {
    let response = response.map_err(|cause| ProbeError { cause, fix: CHECK_API })?;
    let (cause, fix) = match response.status {
        StatusCode::UNAUTHORIZED => (
            "Discord refused the token".into(),
            "take a new one from Reset Token, on the Bot page of the Discord developer portal",
        ),
        StatusCode::TOO_MANY_REQUESTS => (response.summary(), "try again later"),
        status if status.is_success() => match serde_json::from_slice(&response.body) {
            Ok(answer) => return Ok(answer),
            Err(_) => ("the response is not Discord's".into(), CHECK_API),
        },
        _ => (response.summary(), CHECK_API),
    };
    Err(ProbeError { cause, fix })
}
