//! Each platform: what its connector finds, and whether the running service is connected to it.

use turngate_api::control::State;

use super::Case;
use crate::connectors::{BotConfig, DiagnoseOptions};
use crate::support::finding::Finding;

pub(super) async fn check(case: &Case<'_>, bot: &BotConfig) -> Vec<Finding> {
    let options =
        DiagnoseOptions { gateway_is_stopped: case.service.is_stopped(), time_limit: case.limit };
    let mut findings = Vec::new();
    if let Err(failure) = bot.connector.diagnose(bot, options, &mut findings).await {
        findings.push(failure);
    }
    findings.extend(in_service(case, bot.platform()));
    findings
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
