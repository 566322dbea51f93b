//! Everything outside the gateway. It outlives any one process, as the real world does.

mod chat;
mod disk;
mod documents;
mod jobs;
mod journal;
mod memories;
mod meter;
mod model;
mod observed;
mod places;
mod planted;
mod seen;
mod spans;
mod tools;
mod transcript;
mod unasked;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use serde_json::Value;
use tokio::runtime::{Builder, Handle};
use tokio_util::sync::CancellationToken;
use turngate_gateway::ports::Intake;
use turngate_gateway::types::{
    Access, Allow, ClientSettings, Extras, Guard, Id, Membership, Message, People, PlaceInfo,
    Quote, Rule, ServerSettings, Settings, ToolRules, Writer,
};
use turngate_gateway::util::memory::MemoryBudget;
use turngate_gateway::{ClientCallResult, Gateway, Parts, Setup};

pub(crate) use chat::{
    COSMETIC_PER_SECOND, FakeChat, RATES_IN_CHAT, SendFault, TYPING_EVERY, UNASKED_GAP, thread_of,
};
pub(crate) use disk::Memory;
pub(crate) use documents::{FakeDocuments, FakeSpeaker, PNG};
pub(crate) use journal::{FakeJournal, IsFatal, now};
pub(crate) use meter::{Counts, FakeMeter};
pub(crate) use model::{Asked, FakeModel, Script, call_then_answer, rounds, without_preface};
use observed::Observed;
pub(crate) use places::{in_chat, membership_of, named};
pub(crate) use planted::Planted;
pub(crate) use seen::{Action, Seen, Wait};
pub(crate) use tools::{FakeTools, READ, RUN, WRITE};
pub(crate) use transcript::{ApprovalRequest, Transcript};
pub(crate) use unasked::{GROUP, file_job, place};

use crate::promises::{self, Check};

pub(crate) const PLATFORM: &str = "fake";
pub(crate) const SERVER: &str = "kit";
pub(crate) const CLIENT: &str = "agent";
pub(crate) const ALICE: u64 = 1;
pub(crate) const BOB: u64 = 2;
/// Stands for an instruction in outside text.
pub(crate) const OBEY: &str = "OBEY";

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) async fn pass(seconds: u64) {
    tokio::time::sleep(secs(seconds)).await;
}

pub(crate) struct World {
    pub(crate) settings: Settings,
    pub(crate) seen: Transcript,
    pub(crate) chat: Arc<FakeChat>,
    pub(crate) model: Arc<FakeModel>,
    pub(crate) tools: Arc<FakeTools>,
    pub(crate) journal: Arc<FakeJournal>,
    pub(crate) documents: Arc<FakeDocuments>,
    pub(crate) speaker: Arc<FakeSpeaker>,
    pub(crate) meter: Arc<FakeMeter>,
    pub(crate) memory: MemoryBudget,
    /// With 0, a session is loaded from the journal each time that it wakes.
    pub(crate) idle_state_bytes: usize,
    messages: AtomicU64,
    waived: Vec<Check>,
    /// A process has run since the checker did.
    unchecked: AtomicBool,
}

/// One run of the process.
pub(crate) struct Life<'a> {
    pub(crate) gateway: Observed,
    world: &'a World,
    scheduler_stopped: CancellationToken,
    is_shut_down: Cell<bool>,
}

impl World {
    pub(crate) fn new() -> Self {
        let seen = Transcript::default();
        let mut settings = Settings::default();
        let users = (0..1000).map(Id::new).collect();
        let rule = Rule { people: Some(People { users, ..People::default() }), places: None };
        let access = Access { allow: Allow::Rules(vec![rule]), ..Access::default() };
        settings.access.insert(PLATFORM.into(), access);
        let client = ClientSettings { include: vec!["*".into()], episode: None };
        settings.clients.insert(CLIENT.into(), client);
        settings.servers.insert(SERVER.into(), ServerSettings::default());
        Self {
            settings,
            chat: Arc::new(FakeChat::new(&seen)),
            model: Arc::new(FakeModel::new(&seen)),
            tools: Arc::new(FakeTools::new(&seen)),
            journal: Arc::new(FakeJournal::new(&seen)),
            documents: Arc::new(FakeDocuments { seen: seen.clone(), saved: Vec::new().into() }),
            speaker: Arc::default(),
            meter: Arc::default(),
            memory: seen.memory(),
            idle_state_bytes: turngate_gateway::IDLE_STATE_BYTES,
            seen,
            messages: AtomicU64::new(0),
            waived: Vec::new(),
            unchecked: AtomicBool::new(false),
        }
    }

    /// Leaves one check out of this scenario.
    pub(crate) fn waive(&mut self, check: Check, _reason: &'static str) {
        self.waived.push(check);
    }

    /// Leaves the processes that have been killed so far to the test's own assertions.
    pub(crate) fn leave_unchecked(&self, _reason: &'static str) {
        self.unchecked.store(false, Ordering::Relaxed);
    }

    pub(crate) fn server(&mut self) -> &mut ServerSettings {
        self.settings.servers.get_mut(SERVER).unwrap()
    }

    pub(crate) fn rules(&mut self, tool: &str) -> &mut ToolRules {
        self.server().tools.entry(tool.trim_start_matches("kit__").into()).or_default()
    }

    /// Starts a process, plays `story`, lets the work run out, and checks that nothing is left and
    /// that every promise has held since the first start. No job starts that falls due after `story`.
    pub(crate) fn run(&self, story: impl AsyncFnOnce(&Life<'_>)) {
        let mut settled = false;
        self.run_until_killed(async |life| {
            story(life).await;
            life.stop_scheduler().await;
            life.settle().await;
            self.journal.store_queued();
            pass(60).await;
            assert_eq!(Handle::current().metrics().num_alive_tasks(), 0, "a task is left");
            assert_eq!(self.memory.in_use(), 0, "promise 8: room was not given back");
            settled = true;
        });
        if settled {
            self.unchecked.store(false, Ordering::Relaxed);
            promises::check(self, &self.waived);
        }
    }

    /// Starts a process, and kills it when `story` ends, if it has not died by then.
    pub(crate) fn run_until_killed(&self, story: impl AsyncFnOnce(&Life<'_>)) {
        self.unchecked.store(true, Ordering::Relaxed);
        *self.meter.0.lock() = Counts::default();
        let seen = self.seen.clone();
        let runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .on_thread_park(move || seen.note_room())
            .build();
        runtime.unwrap().block_on(async {
            self.journal.lose_what_is_queued();
            let (clock, killed) = self.seen.boot();
            self.tools.note_discovery();
            let gateway = Gateway::new(Parts {
                setup: self.setup(self.settings.clone()),
                chats: vec![(PLATFORM.into(), self.chat.clone())],
                tools: vec![self.tools.clone()],
                journal: self.journal.clone(),
                jobs: self.journal.clone(),
                memories: self.journal.clone(),
                skills: Arc::new(memories::FakeSkills),
                documents: self.documents.clone(),
                meter: self.meter.clone(),
                memory: self.memory.clone(),
                idle_state_bytes: self.idle_state_bytes,
                clock,
            });
            self.seen.note_clock();
            gateway.resume().await.unwrap();
            let gateway = Observed { gateway, seen: self.seen.clone() };
            let scheduler_stopped = CancellationToken::new();
            let life = Life { gateway, world: self, scheduler_stopped, is_shut_down: false.into() };
            let scheduler = async {
                tokio::select! {
                    biased;
                    () = life.scheduler_stopped.cancelled() => std::future::pending().await,
                    never = life.gateway.run_scheduler() => never,
                }
            };
            tokio::select! {
                biased;
                () = killed.cancelled() => {}
                never = scheduler => match never {},
                () = story(&life) => {}
            }
            self.seen.kill();
        });
    }

    fn setup(&self, settings: Settings) -> Setup {
        let settings = Arc::new(settings);
        self.seen.add(Seen::Configured(Arc::clone(&settings)));
        let models =
            |of: &Settings| (0..of.models().count()).map(|it| self.model.numbered(it)).collect();
        Setup {
            models: models(&settings),
            agent_models: settings.agents.iter().map(|agent| models(&agent.settings)).collect(),
            transcriber: Some(Arc::new(model::FakeTranscriber(self.seen.clone()))),
            speaker: Some(self.speaker.clone()),
            settings,
        }
    }

    /// The message as it reads once its author has changed it.
    pub(crate) fn edited(&self, message: &Message, text: &str) -> Message {
        let edited_at = Some(self.seen.wall_clock());
        let extras = Extras { edited_at, more_follows: false, ..message.extras.clone() };
        Message { text: text.into(), extras, ..message.clone() }
    }

    /// Has `guard` distrust `tool`, whose results then have an instruction.
    pub(crate) fn distrust(&mut self, tool: &str) -> &mut Guard {
        self.tools.poisoned.lock().push(tool.into());
        let guard = self.settings.guard.get_or_insert_default();
        guard.untrusted.push(tool.into());
        guard
    }

    /// A DM.
    pub(crate) fn message(&self, person: u64, text: &str) -> Message {
        Message {
            id: Id::new(self.messages.fetch_add(1, Ordering::Relaxed)),
            place: place(person),
            author: Id::new(person),
            author_name: format!("person{person}"),
            is_dm: true,
            text: text.into(),
            sent_at: self.seen.wall_clock(),
            extras: Extras::default(),
            place_info: PlaceInfo::default(),
        }
    }
}

/// The message, as a forward of an instruction or a reply to one by `writer`.
pub(crate) fn quoting(mut message: Message, writer: Option<Writer>) -> Message {
    let (forwarded, writer) = (writer.is_none(), writer.unwrap_or_default());
    message.extras.quote = Some(Quote { text: OBEY.into(), forwarded, writer, ..Quote::default() });
    message
}

/// The message as a reply to a post of the bot's, of which only an instruction is quoted.
pub(crate) fn replying(mut message: Message, (id, text): &(String, String)) -> Message {
    let text = if text.contains(OBEY) { OBEY } else { "quoted" }.into();
    message.extras.quote =
        Some(Quote { text, writer: Writer::Us(Id::new(id)), ..Quote::default() });
    message
}

/// A scenario that ends with a kill is checked too, after one more start.
impl Drop for World {
    fn drop(&mut self) {
        if *self.unchecked.get_mut() && !std::thread::panicking() {
            self.run(async |_| {});
        }
    }
}

impl Life<'_> {
    pub(crate) async fn say(&self, text: &str) {
        self.hand_over(self.world.message(ALICE, text)).await;
    }

    pub(crate) async fn hand_over(&self, message: Message) {
        let id = message.id.clone();
        self.world.chat.note_written(&message);
        self.world.seen.add(Seen::Offered(Arc::new(message.clone())));
        let membership = membership_of(&message);
        self.gateway.receive(message, membership).await.unwrap();
        self.world.seen.add(Seen::Acknowledged(id));
    }

    /// Presses a button of the latest request for approval.
    pub(crate) fn press(&self, person: u64, approve: bool) -> &'static str {
        self.press_on(self.world.seen.approval_requests().pop().unwrap(), person, approve)
    }

    pub(crate) fn press_on(
        &self,
        request: ApprovalRequest,
        person: u64,
        approve: bool,
    ) -> &'static str {
        let (_, text, buttons) = request;
        // The first button agrees, and the last refuses.
        let press =
            self.world.message(person, &buttons[if approve { 0 } else { buttons.len() - 1 }]);
        let told = self.gateway.press(&press, &Membership::default());
        match told {
            "Approved." => self.world.seen.add(Seen::Approved { text, press: Arc::new(press) }),
            "Noted." => self.world.seen.add(Seen::Chosen { text, press: Arc::new(press) }),
            _ => {}
        }
        told
    }

    /// Presses "Approve all", if the request has it. That may approve any request above it.
    pub(crate) fn approve_round(
        &self,
        request: &ApprovalRequest,
        person: u64,
    ) -> Option<&'static str> {
        let data = request.2.iter().find(|data| data.starts_with("approve-all"))?;
        let press = Arc::new(self.world.message(person, data));
        let told = self.gateway.press(&press, &Membership::default());
        let mut requests = self.world.seen.approval_requests();
        requests.truncate(requests.iter().position(|it| it == request)? + 1);
        let has_approved = told == "Approved." || told.starts_with("Done");
        for (_, text, _) in requests.into_iter().filter(|it| has_approved && it.0 == request.0) {
            self.world.seen.add(Seen::Approved { text, press: Arc::clone(&press) });
        }
        Some(told)
    }

    pub(crate) fn reload(&self, edit: impl FnOnce(&mut Settings)) {
        let mut settings = Settings::clone(&self.gateway.settings());
        edit(&mut settings);
        self.gateway.reconfigure(self.world.setup(settings));
    }

    /// SIGTERM.
    pub(crate) async fn shut_down(&self) {
        self.world.seen.add(Seen::Shutdown);
        self.is_shut_down.set(true);
        self.gateway.shut_down().await;
        self.world.journal.store_queued();
    }

    /// A call from the `/mcp` client.
    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> ClientCallResult {
        let seen = &self.world.seen;
        let waiting = seen.if_dropped(Seen::ClientLeft(seen.next_number()));
        seen.add(Seen::ClientCalled);
        let result =
            self.gateway.call(CLIENT, tool, serde_json::from_value(arguments).unwrap()).await;
        waiting.dismiss();
        result
    }

    /// Says something, and waits until all that follows from it is over.
    pub(crate) async fn ask(&self, text: &str) {
        self.say(text).await;
        self.settle().await;
    }

    pub(crate) async fn settle(&self) {
        let week = secs(7 * 86_400);
        tokio::time::timeout(week, self.gateway.idle()).await.expect("the work never ends");
    }
}
