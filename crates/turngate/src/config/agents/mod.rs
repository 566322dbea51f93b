//! The `agents` section, and `agent` under a job or a hook.

mod reach;
mod review;
mod tools;

use std::collections::BTreeMap;
use std::sync::Arc;

use config::{Value, ValueKind};
use serde::Deserialize;
use turngate_gateway::types::{AgentSettings, Allow, DEFAULT_AGENT, Settings};
use turngate_model::Endpoint;

pub(super) use self::review::review;
pub(crate) use self::tools::{own_patterns, servers_matching};
use super::error::{Problem, Within, join, without_value};
use super::model::{self, Models};
use super::values::{self, Flag, Text, written};
use super::{Purpose, access, features, platform, section, turn};
use crate::connectors::{self, Connector};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    #[serde(deserialize_with = "written")]
    r#where: Option<Value>,
    system_prompt: Option<Text>,
    model: Value,
    turn: Value,
    #[serde(deserialize_with = "written")]
    tools: Option<Value>,
    tool_search: Option<Text>,
    listen: Option<Text>,
    threads: Option<Flag>,
    memory: Value,
    #[serde(deserialize_with = "written")]
    skills: Option<Value>,
    #[serde(deserialize_with = "written")]
    schedules: Option<Value>,
    #[serde(deserialize_with = "written")]
    channel_history: Option<Value>,
    commands: Value,
}

/// What an agent inherits.
pub(super) struct TopLevel<'a> {
    pub settings: &'a Settings,
    pub models: &'a Models,
    /// As written, since some of its defaults depend on the model.
    pub turn: &'a Value,
}

/// An agent's endpoints, if it has a `model` of its own.
pub(crate) type OwnModels = Option<Vec<Endpoint>>;

/// The agents in the order in which they are written.
pub(super) fn read(
    value: Value,
    top: &TopLevel,
    purpose: Purpose,
    context: &mut features::Context,
) -> Result<(Vec<AgentSettings>, Vec<OwnModels>), Problem> {
    let read = |(name, value): (String, Value)| {
        let agent = check_name(&name).and_then(|()| agent(&name, value, top, purpose, context));
        agent.within(&without_value(&name))
    };
    section::entries(value, "agents by name")?.into_iter().map(read).collect()
}

fn check_name(name: &str) -> Result<(), Problem> {
    if name.eq_ignore_ascii_case(DEFAULT_AGENT) {
        return Err("is the top level's name; write its keys there, or choose another".into());
    }
    values::check_name(name)
}

fn agent(
    name: &str,
    value: Value,
    top: &TopLevel,
    purpose: Purpose,
    context: &mut features::Context,
) -> Result<(AgentSettings, OwnModels), Problem> {
    let section = join("agents", name);
    let keys: Keys = section::read(value)?;
    let rules = match keys.r#where {
        Some(value) if purpose == Purpose::Serve => rules(value).within("where")?,
        _ => BTreeMap::new(),
    };
    let mut settings = top.settings.clone();
    if let Some(Text(prompt)) = keys.system_prompt {
        prompt.trim().clone_into(&mut settings.system_prompt);
    }
    let turn = turn::laid_over(top.turn, keys.turn).within("turn")?;
    let mut endpoints = None;
    if keys.model.kind != ValueKind::Nil {
        let key = join(&section, "model");
        let has_timeout = turn::has_timeout(&turn);
        let models = model::read(keys.model, &key, Some(top.models), has_timeout, context.warnings)
            .within("model")?;
        (settings.model, settings.fallbacks) = (models.first, models.fallbacks);
        endpoints = Some(models.endpoints);
    }
    settings.turn = turn::read(turn, settings.model.context_tokens).within("turn")?;
    let features = features::Keys {
        tools: keys.tools,
        tool_search: keys.tool_search,
        listen: keys.listen,
        threads: keys.threads,
        memory: keys.memory,
        skills: keys.skills,
        schedules: keys.schedules,
        channel_history: keys.channel_history,
        commands: keys.commands,
    };
    features::apply(features, &section, &mut settings, context)?;
    Ok((AgentSettings { name: name.to_owned(), rules, settings: Arc::new(settings) }, endpoints))
}

/// A `where` that came to nothing would hand its chats to the default agent, and so is refused.
fn rules(value: Value) -> Result<BTreeMap<String, Allow>, Problem> {
    let names = platform::names();
    if let ValueKind::Table(table) = &value.kind
        && let Some(key) = table.keys().find(|key| access::is_rule_key(key))
    {
        let message =
            format!("belongs under a platform; put it under one of {}", section::list(&names));
        return Err(Problem::at(key, message));
    }
    let mut written = section::known_entries(value, &names)?;
    let mut rules = BTreeMap::new();
    for info in connectors::sorted_by_name().into_iter().map(Connector::info) {
        if let Some(value) = written.shift_remove(info.name) {
            let rule = access::filled_allow(value, info.has_guilds).within(info.name)?;
            rules.insert(info.name.to_owned(), rule);
        }
    }
    if rules.is_empty() {
        return Err(format!("is empty; {}", where_example()).into());
    }
    Ok(rules)
}

fn where_example() -> String {
    let platforms = platform::names().join(" or ");
    format!("write the agent's chats as {{ PLATFORM: {{ chats: [123] }} }}, with {platforms}")
}

/// Each `agent` of a job or a hook must name one, and each agent must have a way to be chosen.
pub(super) fn check_choices(settings: &Settings) -> Result<(), Problem> {
    let of_jobs = settings.jobs.iter().map(|(name, job)| (join("jobs", name), &job.agent));
    let of_hooks = settings.hooks.iter().map(|(name, it)| (join("http.hooks", name), &it.agent));
    let chosen: Vec<_> =
        of_jobs.chain(of_hooks).filter_map(|(key, agent)| Some((key, agent.as_deref()?))).collect();
    let names = settings.agents.iter().map(|agent| agent.name.as_str());
    let names: Vec<_> = names.chain([DEFAULT_AGENT]).collect();
    if let Some((key, name)) = chosen.iter().find(|(_, name)| !names.contains(name)) {
        let fix = super::hints::for_unknown_name(name, &names);
        return Err(Problem::at(&join(key, "agent"), format!("names no agent; {fix}")));
    }
    let is_chosen = |agent: &AgentSettings| chosen.iter().any(|(_, name)| *name == agent.name);
    match settings.agents.iter().find(|agent| agent.rules.is_empty() && !is_chosen(agent)) {
        Some(agent) => Err(Problem::at(
            &format!("agents.{}.where", agent.name),
            format!("is missing, and no job or hook names this agent; {}", where_example()),
        )),
        None => Ok(()),
    }
}

/// The top level's settings and then each agent's, with the section that holds its keys.
pub(crate) fn sections(settings: &Settings) -> impl Iterator<Item = (String, &Settings)> {
    let agents = settings.agents.iter().map(|it| (join("agents", &it.name), &*it.settings));
    [(String::new(), settings)].into_iter().chain(agents)
}
