//! What the top level and each agent make of the tools that the servers have listed.

use turngate_gateway::types::{Catalogue, READ_RESOURCE, Settings, Tool, tokens_in};
use turngate_gateway::widest_offer;
use wildmatch::WildMatch;

use super::DoctorContext;
use super::report::Check;
use crate::config;
use crate::support::finding::Finding;
use crate::support::text::nearest_first;

pub(super) fn check(context: &DoctorContext<'_>) -> Vec<Check> {
    let settings = &context.config.settings;
    let catalogue = context.catalogue.borrow();
    let tools: Vec<_> = catalogue.tools.iter().map(|tool| &**tool).collect();
    let mut checks = Vec::new();
    let is_settled = |pattern: &str| {
        let servers = config::servers_matching(pattern, settings);
        !servers.is_empty()
            && servers.into_iter().all(|server| catalogue.servers.iter().any(|it| it.0 == *server))
    };
    // A pattern that names no server, or one that is down, has its finding already.
    let mut guarded = config::guard_patterns(settings);
    // No server lists that tool.
    guarded.retain(|(_, pattern)| !pattern.ends_with(READ_RESOURCE));
    let patterns = config::own_patterns(settings).into_iter().chain(guarded);
    let patterns = patterns.filter(|(_, it)| is_settled(it));
    let idle: Vec<_> = patterns.filter_map(|(key, it)| idle_pattern(&key, it, &tools)).collect();
    if !idle.is_empty() {
        checks.push(Check::new("tools", idle));
    }
    let windows = context.windows.borrow();
    checks.extend(
        overhead(settings, &catalogue, windows.get("model"))
            .map(|it| Check::new("prompt", vec![it])),
    );
    for (agent, endpoints) in settings.agents.iter().zip(&context.config.agent_models) {
        let key =
            endpoints.as_ref().map_or("model".into(), |_| format!("agents.{}.model", agent.name));
        let finding = overhead(&agent.settings, &catalogue, windows.get(&key));
        checks.extend(finding.map(|it| Check::new(format!("{} prompt", agent.name), vec![it])));
    }
    checks
}

fn idle_pattern(key: &str, pattern: &str, tools: &[&Tool]) -> Option<Finding> {
    let glob = WildMatch::new(pattern);
    if tools.iter().any(|tool| glob.matches(&tool.name)) {
        return None;
    }
    let names = tools.iter().map(|tool| tool.name.clone()).collect();
    let nearest = nearest_first(pattern, names).into_iter().next();
    let nearest = nearest.map(|name| format!("; the nearest is {name}")).unwrap_or_default();
    Some(Finding::warn(
        format!("{key} has {pattern}, which matches no tool"),
        format!("use the names that `turngate tools` lists{nearest}"),
    ))
}

/// What the system prompt and the tools take of the window, before anybody has said a word.
fn overhead(settings: &Settings, catalogue: &Catalogue, window: Option<&usize>) -> Option<Finding> {
    let offer = widest_offer(catalogue, settings);
    let tool_bytes = offer.tool_bytes + offer.prompt.len();
    let skill_bytes: usize =
        settings.skills.iter().map(|skill| skill.name.len() + skill.description.len()).sum();
    let note_bytes = if settings.memory.notes { settings.memory.max_chars } else { 0 };
    let tokens = tokens_in(settings.system_prompt.len() + skill_bytes + note_bytes + tool_bytes);
    let room = settings.model.context_tokens.min(window.copied().unwrap_or(usize::MAX));
    let deferred = match offer.deferred {
        0 => String::new(),
        count => format!("; {count} tools are left out, for the model to search"),
    };
    let text = format!(
        "the system prompt and the tools take about {tokens} of {room} tokens in every request{deferred}"
    );
    let fix = "set tool_search to on, leave tools out with include, shorten the prompt, or widen the window";
    match tokens {
        0 => None,
        _ if tokens > room as u64 / 2 => Some(Finding::warn(text, fix)),
        _ => Some(Finding::ok(text)),
    }
}
