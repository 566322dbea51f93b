//! What a seed decides beforehand: the settings, and how the model and the platform behave.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use turngate_gateway::ports::Sent;
use turngate_gateway::types::{
    Allow, Approval, Approvers, CALL_TOOL, FIND_TOOLS, FailureKind, Guard, Id, Item, ModelSettings,
    NOTHING_TO_REPORT, OnNewMessage, People, Price, Rule, SCHEDULE, Scope, Settings, SpeakWhen,
    SpeechSettings, ToolCall, ToolSearch, Usage,
};

use super::community::inherit;
use crate::world::{
    Asked, GROUP, PLATFORM, RATES_IN_CHAT, READ, RUN, Script, SendFault, WRITE, World, secs,
};

pub(super) const PEOPLE: Range<u64> = 1..4;
pub(super) const ADMIN: u64 = 9;

/// The first of January 2027, so that a clock can be set back.
const BEGINNING: u64 = 1_798_761_600;

pub(super) struct Dice {
    pub(super) rng: Rng,
    /// Whether the seed has memory, channel history, agents, and more places than a DM each and a group.
    pub(super) has_community: bool,
    pub(super) has_guard: bool,
    /// Nothing is off through which a word could reach another conversation.
    pub(super) all_on: bool,
}

impl Dice {
    pub(super) fn new(seed: u64, all_on: bool) -> Self {
        let mut rng = Rng::with_seed(seed).fork();
        Self {
            has_community: rng.bool() || all_on,
            has_guard: rng.u8(..3) == 0 || all_on,
            all_on,
            rng,
        }
    }

    pub(super) fn fork(&mut self) -> Self {
        Self { rng: self.rng.fork(), ..*self }
    }

    pub(super) fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub(super) fn pause(&mut self) -> Duration {
        let longest = self.pick(&[0, 10, 500, 5000, 30_000, 90_000]);
        Duration::from_millis(self.rng.u64(0..=longest))
    }

    /// A word that the checker follows from one conversation to another. `kind` is from `g` to `z`.
    pub(super) fn name(&mut self, kind: char) -> String {
        format!("{kind}{:012x}", self.rng.u64(..1 << 48))
    }

    pub(super) fn set_up(&mut self, world: &mut World) {
        world.seen.stay_down(secs(BEGINNING - self.rng.u64(..200)));
        self.set_limits(&mut world.settings);
        self.set_models_and_people(&mut world.settings);
        if self.all_on || self.one_in(2) {
            self.set_up_jobs_and_hooks(world);
        }
        for tool in [READ, WRITE, RUN] {
            let rules = world.rules(tool);
            rules.timeout = self.pick(&[None, None, Some(3), Some(20), Some(100)]).map(secs);
            rules.interruptible = Some(!self.one_in(5));
            rules.repeatable = Some(self.one_in(4));
            rules.background_after = self.one_in(4).then(|| secs(self.pick(&[2, 10])));
            rules.defer = self.pick(&[None, None, None, None, Some(true), Some(false)]);
            rules.cost = self.one_in(3).then(|| 0.05.into());
        }
        world.rules(WRITE).approval = self.one_in(3).then_some(Approval::Always);
        world.rules(RUN).approval = self.one_in(8).then_some(Approval::Writes);
        world.rules(WRITE).approvers = self.one_in(6).then_some(Approvers::Admins);
        if self.has_guard {
            self.set_up_guard(world);
        }
        if self.one_in(2) {
            world.tools.add_dead_server();
        }
        *world.tools.start_takes.lock() = secs(self.pick(&[0, 0, 0, 4, 99]));
        *world.journal.commit_takes.lock() = Duration::from_millis(self.pick(&[0, 1, 20]));
        *world.chat.nonce_memory.lock() = secs(self.pick(&[0, 120]));
        if self.one_in(4) {
            *world.chat.rates_in_chat.lock() = &RATES_IN_CHAT;
        }
        let when = self.pick(&[None, None, Some(SpeakWhen::Voice), Some(SpeakWhen::Always)]);
        world.settings.speech =
            when.map(|when| SpeechSettings { when, price_per_million_chars: 500.0.into() });
        world.settings.save_attachments_to = self.one_in(4).then(|| "/inbox".into());
        for chat in PEOPLE.chain([GROUP]) {
            world.chat.fail(chat, self.send_faults());
        }
        let mut dice = self.fork();
        // Such a model follows each input with a background call, for as long as it is let.
        let is_restless = self.one_in(50);
        if is_restless {
            world.rules(READ).background_after = Some(secs(1));
        }
        if self.has_community {
            self.set_up_community(world);
        }
        inherit(&mut world.settings);
        world.model.script(move |asked| match asked.history.last() {
            Some(Item::User(_)) if is_restless && asked.may_call => {
                Script::calls([(READ, json!({ "query": dice.name('q'), "seconds": 2 }))])
            }
            _ => dice.reply(asked),
        });
    }

    /// It stays as it is, since a note or a job from before a guard has no mark for a tool's result.
    fn set_up_guard(&mut self, world: &mut World) {
        let outbound = Vec::from_iter(self.one_in(3).then(|| READ.into()));
        world.settings.guard = Some(Guard { untrusted: Vec::new(), outbound });
        if let Some(tool) = self.pick(&[None, Some(READ), Some(READ), Some(RUN)]) {
            world.distrust(tool);
        }
    }

    /// What a reload can change.
    pub(super) fn set_limits(&mut self, settings: &mut Settings) {
        settings.turn.timeout = secs(self.pick(&[10, 60, 300]));
        settings.turn.max_rounds = self.pick(&[1, 3, 12]);
        settings.turn.max_tool_calls = self.pick(&[2, 40, 40]);
        settings.turn.max_concurrent = self.pick(&[1, 2, 1024, 1024, 1024]);
        settings.turn.on_new_message =
            self.pick(&[OnNewMessage::Interrupt, OnNewMessage::Queue, OnNewMessage::Steer]);
        settings.tool_search = self.pick(&[ToolSearch::Auto, ToolSearch::On, ToolSearch::Off]);
        settings.turn.stream = !self.one_in(3);
        settings.turn.approval_timeout = secs(self.pick(&[15, 40]));
        settings.model.idle_timeout = self.one_in(4).then(|| secs(8));
        settings.episode.max_steps = self.one_in(3).then(|| self.rng.u64(1..8));
        settings.episode.max_duration = self.one_in(4).then(|| secs(self.rng.u64(5..200)));
        settings.episode.max_cost = self.one_in(6).then(|| 0.2.into());
        settings.spend.per_day = self.one_in(8).then(|| 0.5.into());
        settings.session.idle_reset_dm = self.one_in(4).then(|| secs(150));
    }

    fn set_models_and_people(&mut self, settings: &mut Settings) {
        settings.model.context_tokens = self.pick(&[500, 128_000]);
        let (input, cached) = (100.0.into(), self.one_in(2).then(|| 10.0.into()));
        settings.model.price = Some(Price { input, output: input, cached, ..Price::default() });
        if self.one_in(3) {
            settings
                .fallbacks
                .push(ModelSettings { name: "spare".into(), ..settings.model.clone() });
        }
        settings.session.scope = self.pick(&[Scope::UserInChat, Scope::Chat]);
        let access = settings.access.get_mut(PLATFORM).unwrap();
        access.admins.users.insert(Id::new(ADMIN));
        // Each reload copies the list, and so would spend its time on a long one.
        let people = People { users: PEOPLE.map(Id::new).collect(), ..People::default() };
        access.allow = Allow::Rules(vec![Rule { people: Some(people), places: None }]);
    }

    fn send_faults(&mut self) -> Vec<SendFault> {
        let wait = |everywhere| Sent::Wait { time: secs(3), everywhere };
        let fault = |dice: &mut Self| match dice.rng.u8(..21) {
            0..6 => SendFault::None,
            6 | 7 => SendFault::LoseResponse,
            8 | 9 => SendFault::Hang,
            10 | 11 => SendFault::Answer(Sent::No(String::new())),
            12 | 13 => SendFault::Answer(Sent::ServerError(String::new())),
            14 | 15 => SendFault::Answer(Sent::Maybe(String::new())),
            16 | 17 => SendFault::Answer(wait(dice.one_in(3))),
            18 => SendFault::Answer(Sent::Never(String::new())),
            19 => SendFault::Answer(Sent::Filtered(String::new())),
            _ => SendFault::Answer(Sent::Moved(Id::new(dice.rng.u64(900..1000)))),
        };
        // Healthy requests come first now and then, so that faults meet later turns too.
        let mut faults = vec![SendFault::None; self.pick(&[0, 0, 5, 20])];
        faults.extend((0..self.rng.usize(0..7)).map(|_| fault(self)));
        faults
    }

    pub(super) fn call(&mut self) -> (&'static str, Value) {
        let mut arguments = json!({
            "query": self.name('q'),
            "seconds": self.pick(&[0, 0, 1, 5, 25, 70, 999]),
            "progress": self.pick(&[20, 9999]),
            "fate": self.pick(&["", "", "", "", "", "image", "error", "lost", "unsent"]),
        });
        if self.one_in(8) {
            arguments["asks"] = self.pick(&["confirmation", "colour"]).into();
        }
        if self.one_in(20) {
            // A request for approval shows it as a file.
            arguments["body"] = "x".repeat(601).into();
        }
        if self.one_in(6) {
            arguments["room"] = self.pick(&[500_000, 30 << 20, 64 << 20]).into();
            // Enough to need room when it is posted. A larger one would be read on another thread, and
            // a seed would no longer replay exactly.
            arguments["bytes"] = 30_000.into();
        }
        (self.pick(&[READ, WRITE, RUN]), arguments)
    }

    fn reply(&mut self, asked: &Asked) -> Script {
        let mut script = match self.rng.u8(..20) {
            0 | 1 => Script::fail(FailureKind::Transient),
            2 => Script::fail(self.pick(&[
                FailureKind::Permanent,
                FailureKind::ProxyGaveUp,
                FailureKind::Quota,
                FailureKind::OutputLimit,
            ])),
            3 => Script::text(""),
            4 => Script::calls([("kit__nonesuch", json!("{"))]),
            // Now and then it calls tools although it may not.
            5..15 if asked.may_call || self.one_in(4) => self.calls(asked),
            _ => Script::text(&asked.obeying(
                (0..self.rng.u8(1..4)).map(|_| self.name('r')).collect::<Vec<_>>().join("|"),
            )),
        };
        if let Ok(reply) = &mut script.result
            && self.one_in(4)
        {
            let (input, cached) = self.pick(&[(100, 60), (400, 0), (3000, 2900)]);
            reply.usage = Some(Usage { input, cached, output: 10, ..Usage::default() });
        }
        Script {
            takes: if self.one_in(25) { secs(9999) } else { self.pause() / 4 },
            streams: self.pick(&["", "word "]),
            ..script
        }
    }

    /// Now and then a built-in tool, and rarely one that was not offered.
    fn any_call(&mut self, asked: &Asked) -> (&'static str, Value) {
        if self.has_community
            && let Some(call) = self.community_call(asked)
        {
            return call;
        }
        let tool = self.pick(&[SCHEDULE, NOTHING_TO_REPORT]);
        let odds = if asked.built_in.iter().any(|name| name == tool) { 2 } else { 40 };
        match (self.one_in(odds), tool) {
            (true, SCHEDULE) => (tool, self.schedule(asked)),
            (true, _) => (tool, json!({})),
            (false, _) => self.searched_call(asked),
        }
    }

    /// Where tools are deferred, it may search, go through `call_tool`, or use a name that it knows.
    fn searched_call(&mut self, asked: &Asked) -> (&'static str, Value) {
        let (name, arguments) = self.call();
        let can_search = asked.built_in.iter().any(|name| name == FIND_TOOLS);
        match self.rng.u8(..if can_search { 6 } else { 100 }) {
            0 => (FIND_TOOLS, json!({ "query": self.pick(&["read", "kit", "nothing"]) })),
            1 | 2 => (CALL_TOOL, json!({ "name": name, "arguments": arguments })),
            3 => (CALL_TOOL, json!({ "name": name, "arguments": arguments.to_string() })),
            _ => (name, arguments),
        }
    }

    fn calls(&mut self, asked: &Asked) -> Script {
        let mut script = Script::calls((0..self.rng.usize(1..4)).map(|_| self.any_call(asked)));
        let calls = &mut script.result.as_mut().unwrap().calls;
        let earlier: Vec<_> = calls_so_far(asked).take(6).chain(&*calls).cloned().collect();
        if self.one_in(2) {
            calls.truncate(self.rng.usize(0..3));
            calls.push(ToolCall { id: "again".into(), ..self.pick(&earlier) });
        }
        script
    }
}

/// The latest first, also those of earlier turns.
fn calls_so_far(asked: &Asked) -> impl Iterator<Item = &ToolCall> {
    asked.history.iter().rev().flat_map(|item| match item {
        Item::Assistant(reply) => &reply.calls[..],
        _ => &[],
    })
}
