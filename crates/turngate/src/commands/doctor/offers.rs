//! Sends each model the tools that its turns would, since a provider may refuse their number or a schema.

use std::sync::Arc;

use turngate_gateway::types::{BUILT_IN, Settings, Tool, USUAL_MAX_TOOLS};
use turngate_gateway::{Offer, widest_offer};
use turngate_model::probe;

use super::models::{self, Configured};
use super::{Checking, DoctorContext};
use crate::support::finding::Finding;
use crate::support::text::counted;

const NARROW: &str = "set tool_search to auto, or leave tools out with include or exclude";

/// For the models that have answered, once the servers have listed their tools.
pub(super) fn checks<'a>(context: &'a DoctorContext<'_>) -> Vec<(String, Checking<'a>)> {
    let config = context.config;
    let mut checks = Vec::new();
    for model in
        models::all(config).into_iter().filter(|it| context.answering.borrow().contains(&it.key))
    {
        // An agent without a `model` of its own has the top level's.
        let agents = config.settings.agents.iter().zip(&config.agent_models);
        let sharing = agents.filter(|(_, own)| own.is_none() && model.key.starts_with("model"));
        let all: Vec<&Settings> =
            [model.settings].into_iter().chain(sharing.map(|(it, _)| &*it.settings)).collect();
        let mut lists = Vec::new();
        for Offer { tools, deferred, .. } in
            all.into_iter().map(|it| widest_offer(&context.catalogue.borrow(), it))
        {
            let has_servers = deferred > 0 || tools.iter().any(|tool| tool.server != BUILT_IN);
            if has_servers && !lists.contains(&tools) {
                lists.push(tools);
            }
        }
        if !lists.is_empty() {
            checks.push((
                format!("{} tools", model.title),
                context.stoppable(check(context, model, lists)),
            ));
        }
    }
    checks
}

async fn check(
    context: &DoctorContext<'_>,
    model: Configured<'_>,
    lists: Vec<Vec<Arc<Tool>>>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for tools in lists {
        let count = counted(tools.len(), "tool");
        findings.push(
            match probe::offer(&context.http, model.endpoint, &tools, context.limit).await {
                Ok(None) if tools.len() > USUAL_MAX_TOOLS => Finding::warn(
                    format!("it takes the {count}, but many providers take only {USUAL_MAX_TOOLS}"),
                    NARROW,
                ),
                Ok(None) => Finding::ok(format!("it takes the {count} that a turn offers")),
                Ok(Some(change)) => Finding::warn(
                    format!("it refuses the {count} as they are, so {change}"),
                    NARROW,
                ),
                Err(failure) => {
                    models::failed(model.level, &model.key, &model.model.name, &failure)
                }
            },
        );
    }
    findings
}
