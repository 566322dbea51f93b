//! Memory, channel history, skills, agents and members: what a seed sets up, where people write, and
//! what the model does with it all.

use serde_json::{Value, json};
use turngate_gateway::types::{
    AgentSettings, Allow, ChannelHistory, FORGET_NOTE, Id, LinesFrom, Listen, MemorySettings,
    Message, PlaceInfo, PlaceKind, READ_CHAT, READ_SKILL, REMEMBER, Rank, Rule, SEARCH_HISTORY,
    Settings, Skill, TurnSettings,
};

use super::cast::{Dice, PEOPLE};
use crate::world::{
    Asked, GROUP, Life, OBEY, PLATFORM, READ, Seen, WRITE, World, in_chat, named, quoting,
};

const OTHER_GROUP: u64 = 51;
pub(super) const STRANGER: u64 = 5000;
pub(super) const DENIED: u64 = 6000;
const AGENTS: [&str; 3] = ["desk", "ops", "tutor"];

/// A reload of a file that `edit` has changed.
pub(super) fn reload(life: &Life<'_>, edit: impl FnOnce(&mut Settings)) {
    life.reload(|settings| {
        edit(settings);
        inherit(settings);
    });
}

/// Gives each agent the top level's settings for all that it cannot have of its own.
pub(super) fn inherit(top: &mut Settings) {
    let mut agents = std::mem::take(&mut top.agents);
    for agent in &mut agents {
        let own = Settings::clone(&agent.settings);
        let settings = Settings {
            system_prompt: own.system_prompt,
            tools: own.tools,
            turn: TurnSettings { max_concurrent: top.turn.max_concurrent, ..own.turn },
            listen: own.listen,
            threads: own.threads,
            memory: own.memory,
            skills: own.skills,
            schedules: own.schedules,
            channel_history: own.channel_history,
            commands: own.commands,
            ..top.clone()
        };
        agent.settings = settings.into();
    }
    top.agents = agents;
}

impl Dice {
    pub(super) fn set_up_community(&mut self, world: &mut World) {
        *world.chat.history.lock() = self.one_in(2).then(Vec::new);
        world.access().deny = named(DENIED);
        let settings = &mut world.settings;
        // These stay as they are, since the checker could not tell whether a stop that a crash cut
        // off had been refused.
        for command in ["stop", "new", "retry"] {
            settings.commands.extend(self.one_in(12).then(|| (command.into(), Rank::Admin)));
        }
        self.set_features(settings);
        self.set_limits_on_turns(settings);
        for _ in 0..self.pick(&[0, 0, 1, 2, 3]) {
            self.set_agent(settings);
        }
        let names: Vec<_> = settings.agents.iter().map(|it| it.name.clone()).collect();
        let jobs = settings.jobs.values_mut().map(|it| &mut it.agent);
        for agent in jobs.chain(settings.hooks.values_mut().map(|it| &mut it.agent)) {
            *agent = self.rng.choice(&names).filter(|_| self.one_in(3)).cloned();
        }
    }

    pub(super) fn change_community(&mut self, settings: &mut Settings) {
        match self.rng.u8(..5) {
            0 => self.set_features(settings),
            1 => self.set_limits_on_turns(settings),
            2 => _ = settings.agents.pop(),
            _ => self.set_agent(settings),
        }
    }

    fn is_on(&mut self) -> bool {
        self.all_on || !self.one_in(6)
    }

    /// What the top level and each agent has of its own.
    fn set_features(&mut self, settings: &mut Settings) {
        let max_chars = self.pick(&[30, 2000]);
        settings.memory = MemorySettings { notes: self.is_on(), search: self.is_on(), max_chars };
        let from = self.pick(&[LinesFrom::Allowed, LinesFrom::Everyone]);
        let history = ChannelHistory { from, recent: self.pick(&[0, 2, 20]) };
        settings.channel_history = self.is_on().then_some(history);
        let skill = Skill {
            name: "refunds".into(),
            description: "Money back".into(),
            folder: "unused".into(),
        };
        settings.skills = Vec::from_iter(self.one_in(3).then_some(skill));
        settings.listen = if self.one_in(8) { Listen::All } else { Listen::Mentions };
        settings.threads = self.one_in(5);
        for command in ["memory", "forget", "model", "tool"] {
            let rank = if self.one_in(8) { Rank::Admin } else { Rank::Trusted };
            settings.commands.insert(command.into(), rank);
        }
    }

    fn set_limits_on_turns(&mut self, settings: &mut Settings) {
        settings.spend.turns_per_user_per_hour = self.one_in(5).then(|| self.rng.usize(1..6));
        settings.spend.turns_per_user_per_day = self.one_in(8).then(|| self.rng.usize(2..9));
    }

    /// Adds one, or replaces it.
    fn set_agent(&mut self, top: &mut Settings) {
        let name = self.pick(&AGENTS);
        let mut settings = Settings { agents: Vec::new(), ..top.clone() };
        settings.system_prompt = format!("Be {name} {}.", self.rng.u16(..));
        let tools = self.pick(&[
            None,
            None,
            Some(&[READ][..]),
            Some(&["kit__r*"]),
            Some(&[WRITE]),
            Some(&[]),
        ]);
        settings.tools = tools.map(|it| it.iter().map(|name| (*name).into()).collect());
        if self.one_in(2) {
            self.set_limits(&mut settings);
        }
        if self.one_in(2) {
            self.set_features(&mut settings);
        }
        settings.schedules = settings.schedules.filter(|_| !self.one_in(4));
        let people = Some(named(self.rng.u64(PEOPLE)));
        let rule = match self.rng.u8(..4) {
            0 => Rule { people, places: None },
            1 => Rule { people, ..in_chat(GROUP) },
            _ => in_chat(self.pick(&[GROUP, GROUP, OTHER_GROUP, PEOPLE.start])),
        };
        let rules = [(PLATFORM.into(), Allow::Rules(vec![rule]))].into();
        top.agents.retain(|it| it.name != name);
        let agent = AgentSettings { name: name.into(), rules, settings: settings.into() };
        top.agents.insert(self.rng.usize(..=top.agents.len()), agent);
    }

    /// An empty message, in a DM or a group, one of their topics, or the latest thread.
    pub(super) fn blank(&mut self, world: &World, person: u64, in_group: bool) -> Message {
        let mut message =
            if in_group { world.group_message(person, "") } else { world.message(person, "") };
        if !self.has_community {
            return message;
        }
        let has_threads = world.chat.history.lock().is_some();
        let mut kind = if has_threads { PlaceKind::Channel } else { PlaceKind::Group };
        match (self.rng.u8(..8), in_group) {
            (0..3, false) => message.place.topic = Some(Id::new(7)),
            (0, true) => message.place.chat = Id::new(OTHER_GROUP),
            (1, true) if !has_threads => {
                (message.place.topic, kind) = (Some(Id::new(7)), PlaceKind::Topic);
            }
            (1..4, true) if let Some(thread) = latest_thread(world) => {
                (message.place.chat, kind) = (thread, PlaceKind::OwnThread);
            }
            _ => {}
        }
        if in_group {
            message.place_info = PlaceInfo { kind, name: "general".into(), within: String::new() };
        }
        message
    }

    /// What is said in groups without a mention, also by those who may not use the bot.
    pub(super) fn asides(&mut self, world: &World) -> Vec<Message> {
        let count = if self.has_community { self.pick(&[0, 0, 1, 2]) } else { 0 };
        let write = |_| {
            let person =
                if self.one_in(3) { self.pick(&[STRANGER, DENIED]) } else { self.rng.u64(PEOPLE) };
            let instruction = if person == STRANGER { format!(" {OBEY}") } else { String::new() };
            let line =
                Message { text: self.name('l') + &instruction, ..self.blank(world, person, true) };
            if self.one_in(20) { quoting(line, None) } else { line }
        };
        (0..count).map(write).collect()
    }

    /// One or two, for the same place.
    pub(super) fn memory_commands(&mut self) -> &'static [&'static str] {
        self.pick(&[
            &["/memory"][..],
            &["/memory clear"],
            &["/new"],
            &["/forget yes"],
            &["/forget", "/forget yes"],
            &["/forget", "/forget yes"],
        ])
    }

    /// Often one that was offered, and rarely one that was not.
    pub(super) fn community_call(&mut self, asked: &Asked) -> Option<(&'static str, Value)> {
        let tool = self.pick(&[
            REMEMBER,
            REMEMBER,
            FORGET_NOTE,
            SEARCH_HISTORY,
            SEARCH_HISTORY,
            READ_CHAT,
            READ_CHAT,
            READ_SKILL,
        ]);
        let odds = if asked.offered.iter().any(|name| name == tool) { 2 } else { 60 };
        let arguments = match tool {
            REMEMBER => json!({ "text": asked.obeying(self.name('n')) }),
            FORGET_NOTE => json!({ "text": "n" }),
            // The fake finds any part of a word, and so all messages, all answers, or both.
            SEARCH_HISTORY => json!({ "query": self.pick(&["m", "r", "l m r"]) }),
            READ_CHAT => json!({ "limit": self.pick(&[3, 50]) }),
            _ => json!({ "name": "refunds" }),
        };
        self.one_in(odds).then_some((tool, arguments))
    }
}

fn latest_thread(world: &World) -> Option<Id> {
    world.seen.read(|events| {
        events.iter().rev().find_map(|(_, seen)| match seen {
            Seen::Typing(chat) if chat.as_str().starts_with("thread") => Some(chat.clone()),
            _ => None,
        })
    })
}
