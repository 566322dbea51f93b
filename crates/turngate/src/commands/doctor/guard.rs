//! Where outside text could steer a call that nobody approves, and the `guard` that would prevent it.
//!
//! The servers' hints only make proposals here. Few tools have any, so the door never goes by them.

use std::collections::BTreeSet;

use serde_json::Value;
use turngate_gateway::types::{
    Catalogue, DEFAULT_AGENT, Effect, Guard, LinesFrom, REMEMBER, SCHEDULE, Settings, Tool,
    ToolPolicy,
};
use turngate_gateway::util::globs::matches_any;

use super::report::{Check, some_of};
use crate::support::finding::Finding;
use crate::support::text::counted;

/// A server with more tools to list than this is proposed whole.
const MAX_PROPOSED: usize = 8;

type Listed<'a> = (&'a Tool, ToolPolicy);

/// None if there is no guard, and nothing speaks for one.
pub(super) fn check(settings: &Settings, catalogue: &Catalogue) -> Option<Check> {
    let with_policy =
        catalogue.tools.iter().filter_map(|it| Some((&**it, ToolPolicy::of(it, settings)?)));
    let tools: Vec<Listed<'_>> = with_policy.collect();
    let proposal = proposal(settings, &tools);
    let mut findings: Vec<_> = settings.guard.iter().map(|guard| coverage(guard, &tools)).collect();
    let fix = match (&proposal, &settings.guard) {
        (Some(lists), Some(_)) => format!("add to the guard's lists: {lists}"),
        (Some(lists), None) => format!("add `guard: {{ {lists} }}`"),
        (None, _) => "add `guard: on`".into(),
    };
    let agents = settings.agents.iter().map(|agent| (agent.name.as_str(), &*agent.settings));
    let risks = [(DEFAULT_AGENT, settings)].into_iter().chain(agents).filter_map(|(name, own)| {
        let who =
            if settings.agents.is_empty() { "the bot".into() } else { format!("the agent {name}") };
        Some(Finding::warn(format!("{who} {}", risk(name, own, &tools)?), fix.clone()))
    });
    let risks: Vec<_> = risks.collect();
    if let Some(lists) = proposal.filter(|_| risks.is_empty()) {
        findings.push(match settings.guard {
            Some(_) => Finding::warn("it lacks tools that say that they reach outside", fix),
            None => Finding::ok(format!("the servers' hints propose for `guard`: {lists}")),
        });
    }
    findings.extend(risks);
    findings.extend(without_hints(settings, &tools));
    (!findings.is_empty()).then(|| Check::new("guard", findings))
}

fn coverage(guard: &Guard, tools: &[Listed<'_>]) -> Finding {
    let untrusted = tools.iter().filter(|(tool, _)| guard.is_untrusted(&tool.name)).count();
    let guarded = tools.iter().filter(|(_, policy)| policy.is_guarded()).count();
    Finding::ok(format!(
        "distrusts hooks, forwards, strangers and {untrusted} of {}; after any of those, notes, jobs and {} need approval",
        counted(tools.len(), "tool"),
        counted(guarded, "tool")
    ))
}

/// Most tools have no hints, so silence would pass for safety.
fn without_hints(settings: &Settings, tools: &[Listed<'_>]) -> Option<Finding> {
    let is_unjudged = |tool: &Tool| {
        tool.is_open_world.is_none()
            && !settings.guard.as_ref().is_some_and(|it| it.is_untrusted(&tool.name))
    };
    let servers: BTreeSet<_> =
        tools.iter().filter(|it| is_unjudged(it.0)).map(|it| &it.0.server).collect();
    let has_writes = !unasked_writes(settings, tools.iter()).is_empty();
    (has_writes && !servers.is_empty()).then(|| {
        Finding::ok(format!(
            "no hint says who writes the results of {}; if outsiders can, list those tools in guard.untrusted",
            some_of(servers)
        ))
    })
}

fn unasked_writes<'a>(
    settings: &Settings,
    tools: impl Iterator<Item = &'a Listed<'a>>,
) -> Vec<&'a str> {
    let writes =
        tools.filter(|(_, policy)| policy.effect != Effect::Reads && !policy.needs_approval);
    let built_in = [(settings.memory.notes, REMEMBER), (settings.schedules.is_some(), SCHEDULE)];
    let built_in = built_in.into_iter().filter_map(|(is_on, name)| is_on.then_some(name));
    writes.map(|(tool, _)| tool.name.as_str()).chain(built_in).collect()
}

/// What the agent reads unguarded and may write unasked, if it does both.
fn risk(agent: &str, settings: &Settings, tools: &[Listed<'_>]) -> Option<String> {
    let is_own = |(tool, _): &&Listed<'_>| {
        let patterns = settings.tools.as_ref();
        patterns.is_none_or(|all| matches_any(all, &tool.name))
    };
    let own = || tools.iter().filter(is_own);
    let unguarded = own().filter(|(tool, _)| lacks_distrust(tool, settings));
    let mut inputs: Vec<_> = unguarded.map(|(tool, _)| tool.name.clone()).collect();
    if settings.guard.is_none() {
        // What a hook posts is recalled by the conversations in its chat.
        let hooks = settings
            .hooks
            .iter()
            .filter(|(_, it)| it.agent.as_deref().is_none_or(|it| it == agent));
        inputs.extend(hooks.map(|(name, _)| format!("the hook {name}")));
        if settings.channel_history.is_some_and(|it| it.from == LinesFrom::Everyone) {
            inputs.push("strangers' lines".into());
        }
    }
    let writes = unasked_writes(settings, own());
    (!inputs.is_empty() && !writes.is_empty()).then(|| {
        format!(
            "reads what anyone may have written ({}), and then may write without approval ({})",
            some_of(inputs),
            some_of(writes)
        )
    })
}

fn lacks_distrust(tool: &Tool, settings: &Settings) -> bool {
    tool.is_open_world == Some(true)
        && !settings.guard.as_ref().is_some_and(|it| it.is_untrusted(&tool.name))
}

/// The lists that the hints call for and the guard lacks, in YAML.
fn proposal(settings: &Settings, tools: &[Listed<'_>]) -> Option<String> {
    let untrusted = patterns(settings, tools, |(tool, _)| lacks_distrust(tool, settings));
    let outbound = patterns(settings, tools, |(tool, policy)| {
        tool.is_open_world == Some(true) && !policy.is_guarded()
    });
    let lists = [("untrusted", untrusted), ("outbound", outbound)];
    let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
    let lists: Vec<_> = lists.map(|(key, list)| format!("{key}: [{}]", list.join(", "))).collect();
    (!lists.is_empty()).then(|| lists.join(", "))
}

/// The chosen tools' names in quotes, or their server's pattern where that says as much.
fn patterns(
    settings: &Settings,
    tools: &[Listed<'_>],
    is_chosen: impl Fn(&Listed<'_>) -> bool,
) -> Vec<String> {
    let mut patterns = Vec::new();
    for server in settings.servers.keys() {
        let own = || tools.iter().filter(|(tool, _)| tool.server == *server);
        let chosen: Vec<_> =
            own().filter(|it| is_chosen(it)).map(|(tool, _)| tool.name.clone()).collect();
        if chosen.len() > MAX_PROPOSED || (chosen.len() > 1 && chosen.len() == own().count()) {
            patterns.push(settings.pattern_of_server(server));
        } else {
            patterns.extend(chosen);
        }
    }
    patterns.into_iter().map(|pattern| Value::from(pattern).to_string()).collect()
}
