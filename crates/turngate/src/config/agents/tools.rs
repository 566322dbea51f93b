//! The patterns under `tools` that can match no tool, as far as the file alone shows it.

use turngate_gateway::types::{Allow, DEFAULT_AGENT, Place, Settings};
use turngate_gateway::util::globs::overlap;

use super::sections;
use crate::config::Warning;
use crate::config::error::join;
use crate::connectors;

/// Each pattern of the top level's and the agents' `tools`, with its key. One that an agent
/// inherits comes once.
pub(crate) fn own_patterns(settings: &Settings) -> Vec<(String, &String)> {
    let own = sections(settings).filter(|(key, it)| key.is_empty() || it.tools != settings.tools);
    let lists = own.map(|(section, it)| (join(&section, "tools"), it.tools.iter().flatten()));
    lists.flat_map(|(key, patterns)| patterns.map(move |it| (key.clone(), it))).collect()
}

/// The servers that may have a tool that `pattern` matches.
pub(crate) fn servers_matching<'a>(pattern: &str, settings: &'a Settings) -> Vec<&'a String> {
    settings.servers.keys().filter(|it| overlap(&settings.pattern_of_server(it), pattern)).collect()
}

fn patterns_of_servers(settings: &Settings) -> Vec<String> {
    settings.servers.keys().map(|server| settings.pattern_of_server(server)).collect()
}

pub(super) fn review(settings: &Settings) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for (key, pattern) in own_patterns(settings) {
        if servers_matching(pattern, settings).is_empty() && pattern != "*" {
            let fix = match &patterns_of_servers(settings)[..] {
                [] => "add the server under mcp_servers".into(),
                _ if settings.servers.contains_key(pattern) => {
                    format!("write {} for all of its tools", settings.pattern_of_server(pattern))
                }
                all => format!("write SERVER__TOOL or a pattern, within {}", all.join(" or ")),
            };
            warnings.push(Warning::new(
                format!("{key}: has {pattern}, which names no configured server's tool"),
                format!("{fix}. Built-in tools are not listed, and have keys of their own"),
            ));
        }
    }
    for (name, job) in &settings.jobs {
        let agent = job.agent.as_deref().or_else(|| agent_at(&job.spec.to, settings));
        for pattern in job.tools.iter().flatten() {
            warnings.extend(outside(&format!("jobs.{name}.tools"), pattern, agent, settings));
        }
    }
    for (name, hook) in &settings.hooks {
        let agent = hook.agent.as_deref().or_else(|| agent_at(&hook.to, settings));
        for pattern in &hook.tools {
            warnings.extend(outside(&format!("http.hooks.{name}.tools"), pattern, agent, settings));
        }
    }
    warnings
}

fn outside(key: &str, pattern: &str, agent: Option<&str>, settings: &Settings) -> Option<Warning> {
    let agent = agent?;
    let own = settings.agents.iter().find(|it| it.name == agent);
    let allowed = own.map_or(settings, |it| &it.settings).tools.as_ref()?;
    let is_built_in = !pattern.contains("__") && !pattern.contains(['*', '?']);
    if is_built_in || allowed.iter().any(|it| overlap(it, pattern)) {
        return None;
    }
    let list = own.map_or("the top level's `tools`".into(), |_| format!("agents.{agent}.tools"));
    Some(Warning::new(
        format!("{key}: has {pattern}, which its agent, {agent}, may not call"),
        format!("add it to {list}, or choose another `agent`"),
    ))
}

/// The agent that takes an address. None if only the platform could tell.
fn agent_at<'a>(place: &Place, settings: &'a Settings) -> Option<&'a str> {
    let mut platforms = connectors::ALL.iter().map(|connector| connector.info());
    let is_nested = platforms.any(|info| info.name == place.platform && info.has_guilds);
    for agent in &settings.agents {
        let rules = match agent.rules.get(place.platform.as_str()) {
            None => continue,
            Some(Allow::Everyone) => return Some(&agent.name),
            Some(Allow::Rules(rules)) => rules,
        };
        let for_anyone = rules.iter().filter(|rule| rule.people.is_none());
        if for_anyone.flat_map(|rule| &rule.places).any(|it| it.chats.contains(&place.chat)) {
            return Some(&agent.name);
        }
        if is_nested || rules.iter().any(|rule| rule.people.is_some()) {
            return None;
        }
    }
    Some(DEFAULT_AGENT)
}
