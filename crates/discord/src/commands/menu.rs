//! Registers the slash commands, unless Discord has them as they are.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serenity::http::{LightMethod, Request, Route};
use serenity::model::id::ApplicationId;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use turngate_gateway::types::command::{CommandSpec, Parameter};
use turngate_gateway::util::backoff::Backoff;

use crate::incoming::Directory;
use crate::rest::{Bucket, Rest};

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(30));
const REQUEST_LIMIT: Duration = Duration::from_secs(30);

/// A command or one of its options, without the fields that Discord adds.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Item {
    #[serde(rename = "type")]
    kind: u8,
    name: String,
    description: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    options: Vec<Item>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    required: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    autocomplete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    contexts: Option<Vec<u8>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    integration_types: Option<Vec<u8>>,
}

/// Registers the commands now, and again whenever they change. Typed commands work meanwhile.
pub(crate) async fn keep_current(
    rest: &Rest,
    mut directory: watch::Receiver<Directory>,
    mut commands: watch::Receiver<Vec<CommandSpec>>,
) {
    let known = directory.wait_for(|it| it.application().is_some()).await;
    let Some(application) = known.ok().and_then(|it| it.application()) else { return };
    register(rest, application, &mut commands).await;
    while commands.changed().await.is_ok() {
        register(rest, application, &mut commands).await;
    }
}

/// Returns once the latest commands are in place.
async fn register(
    rest: &Rest,
    application: ApplicationId,
    commands: &mut watch::Receiver<Vec<CommandSpec>>,
) {
    let mut backoff = RETRY;
    let mut warned = false;
    loop {
        let wanted: Vec<_> = commands.borrow_and_update().iter().map(command).collect();
        let Err(reason) = bring_up_to_date(rest, application, &wanted).await else { return };
        if !warned {
            warned = true;
            tracing::warn!("the slash commands are not registered yet; typed ones work: {reason}");
        }
        sleep(backoff.next_wait()).await;
    }
}

async fn bring_up_to_date(
    rest: &Rest,
    application_id: ApplicationId,
    wanted: &[Item],
) -> Result<(), String> {
    let request = |method| Request::new(Route::Commands { application_id }, method);
    let present = call(rest, request(LightMethod::Get)).await?;
    let present: Vec<Item> = serde_json::from_slice(&present).unwrap_or_default();
    if present.len() != wanted.len() || !wanted.iter().all(|item| present.contains(item)) {
        call(rest, request(LightMethod::Put).body(Some(json!(wanted).to_string().into()))).await?;
        tracing::info!("registered the slash commands");
    }
    Ok(())
}

async fn call(rest: &Rest, request: Request<'_>) -> Result<Vec<u8>, String> {
    let limit = rest.rate_limits.lock().remaining(Bucket::Commands);
    sleep(limit.map(|limit| limit.time).unwrap_or_default()).await;
    match timeout(REQUEST_LIMIT, rest.call_in(Bucket::Commands, request)).await {
        Ok(Ok(response)) if response.status.is_success() => Ok(response.body),
        Ok(Ok(response)) => Err(response.summary()),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("Discord did not answer in time".into()),
    }
}

fn command(entry: &CommandSpec) -> Item {
    const CHAT_INPUT: u8 = 1;
    const IN_GUILDS: u8 = 0;
    const IN_OWN_DMS: u8 = 1;
    const INSTALLED_IN_GUILD: u8 = 0;
    Item {
        kind: CHAT_INPUT,
        name: entry.name.into(),
        description: entry.purpose.into(),
        options: entry.parameters.iter().map(option).collect(),
        // Installed for a person, the commands would show in chats where the bot cannot post.
        contexts: Some(vec![IN_GUILDS, IN_OWN_DMS]),
        integration_types: Some(vec![INSTALLED_IN_GUILD]),
        ..Item::default()
    }
}

fn option(parameter: &Parameter) -> Item {
    const STRING: u8 = 3;
    Item {
        kind: STRING,
        name: parameter.name.into(),
        description: parameter.purpose.into(),
        required: parameter.required,
        autocomplete: parameter.suggested,
        ..Item::default()
    }
}
