//! What a seed decides: the settings, what people say, and how the model and the platform behave.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use turngate_gateway::budget::Price;
use turngate_gateway::chat::Sent;
use turngate_gateway::model::{FailureKind, Item, ToolCall};
use turngate_gateway::settings::{Approval, ModelSettings, OnNewMessage};

use crate::world::{Asked, READ, RUN, Script, SendFault, WRITE, World, secs};

pub(super) const PEOPLE: Range<u64> = 1..4;

pub(super) struct Dice {
    pub(super) rng: Rng,
}

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed).fork() }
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

    fn name(&mut self, kind: char) -> String {
        format!("{kind}{:012x}", self.rng.u64(..1 << 48))
    }

    pub(super) fn set_up(&mut self, world: &mut World) {
        self.set_limits(world);
        for tool in [READ, WRITE, RUN] {
            let rules = world.rules(tool);
            rules.timeout = self.pick(&[None, None, Some(3), Some(20), Some(100)]).map(secs);
            rules.interruptible = Some(!self.one_in(5));
            rules.cost = self.one_in(3).then(|| 0.05.into());
        }
        // A wait for approval keeps its slot, and counts twice if a written timeout ends during it.
        if world.settings.turn.max_concurrent > 1 && self.one_in(3) {
            world.rules(WRITE).approval = Some(Approval::Always);
            for tool in [READ, WRITE, RUN] {
                world.rules(tool).timeout = None;
            }
        }
        if self.one_in(2) {
            world.tools.add_dead_server();
        }
        *world.tools.start_takes.lock() = secs(self.pick(&[0, 0, 0, 4, 99]));
        *world.journal.commit_takes.lock() = Duration::from_millis(self.pick(&[0, 1, 20]));
        *world.chat.nonce_memory.lock() = secs(self.pick(&[0, 120]));
        for person in PEOPLE {
            world.chat.fail(person, self.send_faults());
        }
        let mut dice = Self { rng: self.rng.fork() };
        world.model.script(move |asked| dice.reply(asked));
    }

    fn set_limits(&mut self, world: &mut World) {
        let settings = &mut world.settings;
        settings.turn.timeout = secs(self.pick(&[10, 60, 300]));
        settings.turn.max_rounds = self.pick(&[1, 3, 12]);
        settings.turn.max_tool_calls = self.pick(&[2, 40, 40]);
        settings.turn.max_concurrent = self.pick(&[1, 1024, 1024, 1024]);
        settings.turn.on_new_message = self.pick(&[OnNewMessage::Interrupt, OnNewMessage::Queue]);
        settings.turn.stream = !self.one_in(3);
        settings.turn.approval_timeout = secs(40);
        settings.model.context_tokens = self.pick(&[500, 128_000]);
        settings.model.price = Some(Price { input: 100.0.into(), output: 100.0.into() });
        settings.model.idle_timeout = self.one_in(4).then(|| secs(8));
        settings.fallbacks.extend(
            self.one_in(3)
                .then(|| ModelSettings { name: "spare".into(), ..settings.model.clone() }),
        );
        settings.episode.max_steps = self.one_in(3).then(|| self.rng.u64(1..8));
        settings.episode.max_duration = self.one_in(4).then(|| secs(self.rng.u64(5..200)));
        settings.episode.max_cost = self.one_in(6).then(|| 0.2.into());
        settings.spend.per_day = self.one_in(8).then(|| 0.5.into());
        settings.session.idle_reset_direct = self.one_in(4).then(|| secs(150));
    }

    /// Never for good, and only one send is lost without being posted: two would lose a part.
    fn send_faults(&mut self) -> Vec<SendFault> {
        let refusals = [
            Sent::No(String::new()),
            Sent::Faltered(String::new()),
            Sent::Wait { time: secs(3), everywhere: false },
        ];
        let mut faults =
            vec![SendFault::None, SendFault::None, SendFault::LoseResponse, SendFault::Hang];
        faults.extend(refusals.map(SendFault::Answer));
        let mut chosen: Vec<_> = (0..self.rng.usize(0..6)).map(|_| self.pick(&faults)).collect();
        let unposted = SendFault::Answer(Sent::Maybe(String::new()));
        chosen.extend(self.one_in(3).then_some(unposted));
        self.rng.shuffle(&mut chosen);
        chosen
    }

    pub(super) fn text(&mut self) -> String {
        match self.rng.u8(..20) {
            0 | 1 => "/stop".into(),
            2 => "/new".into(),
            3 => self.pick(&["/status", "/usage", "/help", "/model 2", ""]).into(),
            4 | 5 => {
                let (tool, arguments) = self.call();
                format!("/tool {tool} {arguments}")
            }
            _ => self.name('m'),
        }
    }

    pub(super) fn call(&mut self) -> (&'static str, Value) {
        let arguments = json!({
            "query": self.name('q'),
            "seconds": self.pick(&[0, 0, 1, 5, 25, 70, 999]),
            "progress": self.pick(&[20, 9999]),
            "fate": self.pick(&["", "", "", "", "", "image", "error", "lost", "unsent"]),
        });
        (self.pick(&[READ, WRITE, RUN]), arguments)
    }

    fn reply(&mut self, asked: &Asked) -> Script {
        let script = match self.rng.u8(..20) {
            0 | 1 => Script::fail(FailureKind::Passing),
            2 => Script::fail(self.pick(&[
                FailureKind::Permanent,
                FailureKind::ProxyGaveUp,
                FailureKind::Quota,
            ])),
            3 => Script::text(""),
            4 => Script::calls([("kit__nonesuch", json!("{"))]),
            // Now and then it calls tools although it may not.
            5..15 if asked.may_call || self.one_in(4) => self.calls(asked),
            _ => Script::text(
                &(0..self.rng.u8(1..4)).map(|_| self.name('a')).collect::<Vec<_>>().join("|"),
            ),
        };
        Script {
            takes: if self.one_in(25) { secs(9999) } else { self.pause() / 4 },
            streams: self.pick(&["", "word "]),
            ..script
        }
    }

    fn calls(&mut self, asked: &Asked) -> Script {
        let mut script = Script::calls((0..self.rng.usize(1..4)).map(|_| self.call()));
        let calls = &mut script.result.as_mut().unwrap().calls;
        let earlier: Vec<_> = calls_so_far(asked).chain(&*calls).cloned().collect();
        if self.one_in(2) {
            calls.truncate(self.rng.usize(0..3));
            calls.push(ToolCall { id: "again".into(), ..self.pick(&earlier) });
        }
        script
    }
}

/// The calls of this turn, and of those that it took over.
fn calls_so_far(asked: &Asked) -> impl Iterator<Item = &ToolCall> {
    let open = asked.history.iter().rev().take_while(|item| match item {
        Item::Assistant(reply) => !reply.calls.is_empty(),
        Item::User(content) => !content.text.contains("hat request"),
        Item::Result { .. } => true,
    });
    open.flat_map(|item| match item {
        Item::Assistant(reply) => &reply.calls[..],
        _ => &[],
    })
}
