//! Discord and Telegram: the token, and whatever else would keep messages from arriving.

use std::time::Duration;

use turngate_api::control::State;
use turngate_gateway::ports::ProbeError;
use turngate_telegram::probe::Rival;

use super::Case;
use super::report::Finding;
use crate::config::Platform;
use crate::support::text::counted;

/// How long our poll waits for another to end it.
const RIVAL_WAIT: Duration = Duration::from_secs(3);
/// Of Discord's 1000 a day. Fewer are left only if something keeps logging in.
const FEW_STARTS: u32 = 500;

pub(super) async fn check(case: &Case<'_>, name: &str, platform: &Platform) -> Vec<Finding> {
    let mut findings = Vec::new();
    let asked = match name {
        turngate_discord::NAME => ask_discord(case, platform, &mut findings).await,
        _ => ask_telegram(case, platform, &mut findings).await,
    };
    findings.extend(asked.err());
    findings.extend(in_service(case, name));
    findings
}

/// Never logs in, so it uses up no session start.
async fn ask_discord(
    case: &Case<'_>,
    platform: &Platform,
    findings: &mut Vec<Finding>,
) -> Result<(), Finding> {
    use turngate_discord::probe::Probe;
    let failed = |ProbeError { cause, cure }| Finding::fail(cause, cure);
    let probe = Probe::new(&platform.token, &platform.api_url).map_err(|error| {
        Finding::fail(error.to_string(), "check discord.token and discord.api_url")
    })?;
    let bot = probe.bot().await.map_err(failed)?;
    findings.push(Finding::ok(format!("the token is that of {} ({})", bot.name, bot.id)));
    if !bot.invited {
        let cure = format!("invite it with {}", bot.invite_link());
        findings.push(Finding::warn("it is in no server, so nobody can write to it", cure));
    }
    if !case.service.is_stopped() {
        return Ok(());
    }
    let starts = probe.gateway().await.map_err(failed)?.starts_left;
    findings.push(if starts < FEW_STARTS {
        Finding::warn(
            format!("only {starts} of today's session starts are left"),
            "look for a restart loop, or for another program that uses this token",
        )
    } else {
        Finding::ok("Discord's gateway takes a connection")
    });
    Ok(())
}

async fn ask_telegram(
    case: &Case<'_>,
    platform: &Platform,
    findings: &mut Vec<Finding>,
) -> Result<(), Finding> {
    use turngate_telegram::probe::Probe;
    let failed = |ProbeError { cause, cure }| Finding::fail(cause, cure);
    let probe = Probe::new(&platform.token, &platform.api_url).map_err(|error| {
        Finding::fail(error.to_string(), "check telegram.token and telegram.api_url")
    })?;
    let bot = probe.bot().await.map_err(failed)?;
    findings.push(Finding::ok(format!("the token is that of @{} ({})", bot.username, bot.id)));
    if bot.privacy_mode {
        findings.push(Finding::warn(
            "privacy mode is on: DMs work, but in a group Telegram may withhold mentions",
            "make the bot an admin of the group, or turn off /setprivacy at @BotFather and add it \
             again",
        ));
    }
    let delivery = probe.delivery().await.map_err(failed)?;
    if let Some(host) = delivery.webhook {
        return Err(Finding::fail(
            format!("a webhook at {host} takes this bot's messages"),
            "remove it with the Bot API's deleteWebhook, or give turngate a bot of its own",
        ));
    }
    // A poll of ours would end the service's, which itself tells of any rival.
    if !case.service.is_stopped() {
        return Ok(());
    }
    findings.push(match probe.rival(RIVAL_WAIT.min(case.limit / 2)).await.map_err(failed)? {
        Rival::NotSeen => Finding::ok("no webhook, and no other program is polling"),
        Rival::Unknown => Finding::ok(format!(
            "no webhook; Telegram holds {} for the gateway",
            counted(delivery.waiting.max(1), "update")
        )),
        Rival::Found => Finding::fail(
            "another program is polling with this bot's token, and takes its messages",
            "stop it, or give turngate a bot of its own; if it is a turngate with another file, \
             name that file with --config",
        ),
    });
    Ok(())
}

fn in_service(case: &Case<'_>, platform: &str) -> Option<Finding> {
    let link = case.service.platform(platform)?;
    Some(match link.state {
        State::Up => Finding::ok("the service is connected"),
        State::Connecting => {
            Finding::warn("the service is still connecting", "run this again in a moment")
        }
        State::Down => Finding::fail(
            format!("the service is not connected: {}", link.cause.as_deref().unwrap_or_default()),
            "mend that; a new token or api_url needs a restart of the service",
        ),
    })
}
