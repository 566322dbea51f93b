//! The keys that an agent can have for itself, in words.

use std::collections::BTreeSet;

use turngate_gateway::types::{LinesFrom, Listen, Rank, Settings, ToolSearch};
use turngate_gateway::util::text::HumanDuration;

use super::jobs::tool_list;
use super::summary::{self, joined, list};
use crate::config::Config;

/// What is on at the top level, and for each agent, what it has otherwise.
pub(super) fn summary(config: &Config) -> Vec<String> {
    let top = &config.settings;
    let mut parts: Vec<_> = differing(features(top), features(&Settings::default())).collect();
    for (agent, endpoints) in top.agents.iter().zip(&config.agent_models) {
        let own = &*agent.settings;
        let rules = agent.rules.iter().map(|(name, it)| format!("{name} {}", summary::allow(it)));
        let mut details = vec![match joined(rules, " or ").as_str() {
            "" => "for jobs and hooks".into(),
            rules => format!("where {rules}"),
        }];
        details.extend(endpoints.iter().flat_map(|it| summary::models(own, it)));
        if own.system_prompt != top.system_prompt {
            details.push(summary::prompt(own));
        }
        details.extend(differing(features(own), features(top)));
        details.extend(differing([summary::turn(&own.turn)], [summary::turn(&top.turn)]));
        parts.push(format!("agent {} ({})", agent.name, details.join(", ")));
    }
    parts
}

fn differing<const N: usize>(own: [String; N], above: [String; N]) -> impl Iterator<Item = String> {
    own.into_iter().zip(above).filter(|(own, above)| own != above).map(|(own, _)| own)
}

fn features(settings: &Settings) -> [String; 9] {
    let Settings { tools, listen, threads, memory, skills, channel_history, commands, .. } =
        settings;
    let listen = match listen {
        Listen::Mentions => "mentions",
        Listen::All => "all",
    };
    let tool_search = match settings.tool_search {
        ToolSearch::Auto => "auto",
        ToolSearch::On => "on",
        ToolSearch::Off => "off",
    };
    let schedules = settings.schedules.map(|it| {
        let min_interval = HumanDuration(it.min_interval);
        format!("who {}, per_person {}, min_interval {min_interval}", rank(it.who), it.per_person)
    });
    let notes = memory.notes.then(|| format!("notes, max_chars {}", memory.max_chars));
    let memory = joined(notes.into_iter().chain(memory.search.then(|| "search".into())), ", ");
    let history = channel_history.map(|it| {
        let from = match it.from {
            LinesFrom::Allowed => "allowed",
            LinesFrom::Everyone => "everyone",
        };
        format!("from {from}, recent {}", it.recent)
    });
    let commands = commands.iter().map(|(name, least)| format!("{name} {}", rank(*least)));
    [
        section("schedules", &schedules.unwrap_or_default()),
        tool_list(tools.as_deref()),
        format!("tool_search {tool_search}"),
        format!("listen {listen}"),
        format!("threads {threads}"),
        section("memory", &memory),
        format!("skills {}", list(skills.iter().map(|it| &it.name).collect::<BTreeSet<_>>())),
        section("channel_history", &history.unwrap_or_default()),
        section("commands", &joined(commands, ", ")),
    ]
}

fn section(key: &str, details: &str) -> String {
    if details.is_empty() { format!("{key} off") } else { format!("{key} ({details})") }
}

fn rank(rank: Rank) -> &'static str {
    match rank {
        Rank::Member => "everyone",
        Rank::Trusted => "trusted",
        Rank::Admin => "admins",
    }
}
