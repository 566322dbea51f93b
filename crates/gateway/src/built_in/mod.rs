//! The built-in tools, as a source behind the door. Each is listed only where it has a use.
//!
//! None takes a person, a place or a scope from the model: those are in the call's context. One
//! that repeats stored or outside text adds its source to the `taints` that it is given.

mod arguments;
mod definitions;
mod find_tools;
mod notes;
mod read_chat;
mod resources;
mod schedule;
mod schedule_request;
mod search;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;

use crate::chat_lines::ChatLines;
use crate::policy::ToolFilter;
use crate::ports::{Admitted, Called, MemoryStore, SkillFiles, ToolOutput, Tools};
use crate::toolset::{Offer, Toolset};
use crate::types::{
    Arguments, BUILT_IN, CALL_TOOL, Callers, Catalogue, Effect, FIND_TOOLS, FORGET_NOTE,
    NOTHING_TO_REPORT, READ_CHAT, READ_RESOURCE, READ_SKILL, REMEMBER, Rank, SCHEDULE,
    SEARCH_HISTORY, Settings, Taints, Tool, ToolPolicy, ToolSearch,
};
use crate::util::memory::MemoryBudget;
pub(crate) use schedule::ScheduleTool;

pub(crate) struct BuiltIn {
    catalogue: watch::Sender<Arc<Catalogue>>,
    schedule: ScheduleTool,
    memories: Arc<dyn MemoryStore>,
    lines: Arc<ChatLines>,
    skills: Arc<dyn SkillFiles>,
    /// The other sources, whose servers may have resources.
    sources: Vec<Arc<dyn Tools>>,
    memory: MemoryBudget,
}

impl BuiltIn {
    /// It has no tools until it is configured.
    pub(crate) fn new(
        schedule: ScheduleTool,
        lines: Arc<ChatLines>,
        skills: Arc<dyn SkillFiles>,
        sources: Vec<Arc<dyn Tools>>,
        memory: MemoryBudget,
    ) -> Self {
        let memories = Arc::clone(&lines.store);
        Self {
            catalogue: watch::Sender::default(),
            schedule,
            memories,
            lines,
            skills,
            sources,
            memory,
        }
    }

    pub(crate) fn configure(&self, settings: &Settings) {
        let has_use =
            |tool: &Arc<Tool>| settings.of_all_agents().any(|it| policy(tool, it).is_some());
        let tools = definitions::all().into_iter().filter(has_use).collect();
        self.catalogue.send_replace(Arc::new(Catalogue { tools, ..Catalogue::default() }));
        self.memories.keep_index(settings.of_all_agents().any(|it| it.memory.search));
    }

    async fn read_skill(&self, call: &Admitted) -> Result<String, String> {
        let skills = &call.context.settings.skills;
        let name = arguments::required(&call.arguments, "name")?;
        let Some(skill) = skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name)) else {
            let names: Vec<_> = skills.iter().map(|skill| skill.name.as_str()).collect();
            return Err(format!("There is no such skill. You have: {}.", names.join(", ")));
        };
        self.skills.read(skill, arguments::text(&call.arguments, "file")?).await
    }
}

#[async_trait]
impl Tools for BuiltIn {
    fn catalogue(&self) -> watch::Receiver<Arc<Catalogue>> {
        self.catalogue.subscribe()
    }

    fn provides(&self, tool: &Tool) -> bool {
        tool.server == BUILT_IN
    }

    fn policy(&self, tool: &Tool, settings: &Settings) -> Option<ToolPolicy> {
        policy(tool, settings)
    }

    /// As a write, a look at the list would let the model repeat every earlier call.
    fn effect(&self, tool: &Tool, arguments: &Arguments) -> Option<Effect> {
        let is_list =
            tool.name == SCHEDULE && arguments.get("action").is_some_and(|it| it == "list");
        is_list.then_some(Effect::Reads)
    }

    async fn ready(&self, _: &Tool) -> Result<(), String> {
        Ok(())
    }

    async fn call(&self, call: Admitted) -> Called {
        let ScheduleTool { zones, permissions, clock, .. } = &self.schedule;
        let zone = || match call.context.principal.requester() {
            Some(person) => zones.of(person),
            None => call.context.settings.zone.clone(),
        };
        let memories = &*self.memories;
        let mut passed_on = Taints::default();
        let taints = &mut passed_on;
        let result = match call.tool.name.as_str() {
            SCHEDULE => self.schedule.call(&call.context, &call.arguments, taints).await,
            REMEMBER => notes::remember(memories, &call, clock.now(), taints).await,
            FORGET_NOTE => notes::forget(memories, &call, taints).await,
            SEARCH_HISTORY => search::call(memories, permissions, &call, &zone(), taints).await,
            READ_CHAT => {
                read_chat::call(&self.lines, &call, zone().offset_at(clock.now()), taints).await
            }
            READ_SKILL => self.read_skill(&call).await,
            READ_RESOURCE => return resources::call(&self.sources, permissions, &call).await,
            FIND_TOOLS => find_tools::call(&call, &self.memory).await,
            // The turn sees this outcome, and ends.
            _ => Ok("Nothing is posted.".into()),
        };
        let is_error = result.is_err();
        let (Ok(text) | Err(text)) = result;
        let taints = passed_on.iter().cloned().collect();
        Called::Done(ToolOutput { text, is_error, taints, ..ToolOutput::default() })
    }
}

/// What the model of the agent with `settings` is shown for an admin in a group, given the servers' tools.
pub fn widest_offer(servers: &Catalogue, settings: &Settings) -> Offer {
    let mut all = servers.clone();
    all.tools.splice(..0, definitions::all());
    let filter = ToolFilter::Person { rank: Some(Rank::Admin), is_dm: false };
    let admit = |tool: &Tool| {
        let policy = if tool.server == BUILT_IN {
            policy(tool, settings)
        } else {
            ToolPolicy::of(tool, settings)
        };
        filter.admit(tool, policy, settings)
    };
    Toolset::new(&all, Arc::default(), settings, admit).offer
}

fn policy(tool: &Tool, settings: &Settings) -> Option<ToolPolicy> {
    if tool.name == READ_RESOURCE {
        return resources::policy(settings);
    }
    Some(ToolPolicy::built_in(tool.hint, callers(&tool.name, settings)?))
}

/// Whom the agent with `settings` offers the tool. None if it does not have it.
fn callers(tool: &str, settings: &Settings) -> Option<Callers> {
    let people = Callers::People(Rank::Member);
    match tool {
        SCHEDULE => Some(Callers::People(settings.schedules?.who)),
        NOTHING_TO_REPORT => {
            let has_runs = settings.schedules.is_some() || !settings.jobs.is_empty();
            (has_runs || !settings.hooks.is_empty()).then_some(Callers::Unattended)
        }
        REMEMBER | FORGET_NOTE => settings.memory.notes.then_some(people),
        SEARCH_HISTORY => settings.memory.search.then_some(people),
        READ_CHAT => settings.channel_history.map(|_| Callers::InGroups),
        READ_SKILL => (!settings.skills.is_empty()).then_some(Callers::InChats),
        // A toolset drops these two where it defers nothing.
        FIND_TOOLS | CALL_TOOL => (settings.tool_search != ToolSearch::Off
            && !settings.servers.is_empty())
        .then_some(Callers::WithModel),
        _ => None,
    }
}
