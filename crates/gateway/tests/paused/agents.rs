//! Agents: which one takes a trigger, and what it then works with.

use serde_json::json;
use turngate_gateway::ports::Intake;
use turngate_gateway::types::{
    Allow, Approval, Id, Listen, Membership, Message, OnNewMessage, Place, PlaceInfo, PlaceKind,
    Quote, Rank, Rule, SCHEDULE, ScheduleSettings, Settings,
};

use crate::world::{
    ALICE, BOB, GROUP, PLATFORM, READ, Script, Seen, WRITE, World, in_chat, named, pass, place,
    thread_of,
};

fn prompted(prompt: &str) -> impl FnOnce(&mut Settings) {
    move |settings| settings.system_prompt = prompt.into()
}

#[test]
fn the_first_agent_whose_whole_rule_holds_takes_the_turn_and_a_thread_follows_its_channel() {
    let mut world = World::new();
    world.settings.system_prompt = "top".into();
    world.add_agent("bobs", Rule { people: Some(named(BOB)), ..in_chat(GROUP) }, prompted("bobs"));
    world.add_agent("desk", in_chat(GROUP), prompted("desk"));
    world.run(async |life| {
        let elsewhere = Message { place: place(51), ..world.group_message(BOB, "hi") };
        for message in [
            world.group_message(BOB, "hi"),
            world.group_message(ALICE, "hi"),
            world.message(BOB, "hi"),
            elsewhere,
        ] {
            life.reply_to(message).await;
        }
        let in_thread = Message { place: place(52), ..world.group_message(ALICE, "hi") };
        world.seen.add(Seen::Offered(in_thread.clone().into()));
        let membership = Membership { parents: vec![Id::new(GROUP)], ..Membership::default() };
        life.gateway.receive(in_thread, membership).await.unwrap();
        life.settle().await;
        assert!(
            life.reply_to(world.group_message(ALICE, "/status"))
                .await
                .contains("**Agent:** `desk`")
        );
        assert!(
            life.reply_to(world.message(ALICE, "/status")).await.contains("**Agent:** `default`")
        );
    });
    let prompts: Vec<_> = world.seen.requests().iter().map(|it| it.system.clone()).collect();
    assert_eq!(prompts, ["bobs", "desk", "top", "top", "desk"]);
}

#[test]
fn where_admits_nobody_and_a_denied_place_nobody_at_all() {
    let mut world = World::new();
    world.add_agent("desk", in_chat(GROUP), |_| {});
    world.access().admins = named(ALICE);
    world.access().deny_places = in_chat(51).places.unwrap();
    world.run(async |life| {
        let denied = Message { place: place(51), ..world.group_message(ALICE, "hi") };
        for message in [world.group_message(5000, "hi"), denied] {
            life.gateway.receive(message, Membership::default()).await.unwrap();
        }
        life.reply_to(world.group_message(ALICE, "heard")).await;
    });
    assert_eq!(world.seen.posts(), ["answer to heard"]);
}

#[test]
fn a_tool_outside_the_agents_list_cannot_be_called_by_any_way_in() {
    let mut world = World::new();
    world.add_hook("alert", GROUP, Some("look")).tools = vec!["*".into()];
    world.add_agent("desk", in_chat(GROUP), |desk| desk.tools = Some(vec!["kit__re*".into()]));
    world.run(async |life| {
        let write = || json!({ "query": "w" });
        assert!(
            life.call_in_turn(world.group_message(ALICE, "go"), WRITE, write())
                .await
                .contains("invalid")
        );
        assert_eq!(world.seen.last_request().tools, 1);
        let direct =
            life.reply_to(world.group_message(ALICE, &format!("/tool {WRITE} {}", write()))).await;
        assert!(direct.starts_with("There is no tool of that name."), "{direct}");
        world.model.play([Script::calls([(WRITE, write())])]);
        life.hook("alert", None, "body").await;
        life.settle().await;
        life.call_in_turn(world.group_message(ALICE, "go"), READ, json!({ "query": "allowed" }))
            .await;
        life.call_in_turn(world.message(ALICE, "go"), WRITE, json!({ "query": "in a DM" })).await;
    });
    assert_eq!(world.seen.calls(), ["allowed", "in a DM"]);
}

#[test]
fn a_hook_goes_to_the_agent_that_it_names_or_else_to_that_of_its_chat() {
    for (written, expected) in [(None, "desk"), (Some("ops"), "ops"), (Some("default"), "")] {
        let mut world = World::new();
        world.add_hook("alert", GROUP, Some("look")).agent = written.map(String::from);
        world.add_agent("desk", in_chat(GROUP), prompted("desk"));
        world.add_agent("ops", in_chat(51), prompted("ops"));
        world.run(async |life| _ = life.hook("alert", None, "body").await);
        assert_eq!(world.seen.last_request().system, expected);
    }
}

#[test]
fn a_turn_that_a_crash_cut_off_keeps_its_agent_though_the_rules_have_changed() {
    let mut world = World::new();
    world.add_agent("desk", in_chat(GROUP), prompted("desk"));
    world.model.play([Script::text("never").taking(60)]);
    world.run_until_killed(async |life| {
        life.hand_over(world.group_message(ALICE, "one")).await;
        pass(1).await;
    });
    world.settings.agents[0].rules.clear();
    world.run(async |life| {
        life.settle().await;
        life.reply_to(world.group_message(ALICE, "two")).await;
    });
    let prompts: Vec<_> = world.seen.requests().iter().map(|it| it.system.clone()).collect();
    assert_eq!(prompts, ["desk", "desk", ""]);
}

#[test]
fn an_agent_has_its_own_schedules_memory_and_way_with_new_messages() {
    let mut world = World::new();
    world.add_agent("desk", in_chat(GROUP), |desk| {
        desk.schedules = Some(ScheduleSettings::for_rank(Rank::Member));
        desk.memory.notes = true;
        desk.turn.on_new_message = OnNewMessage::Queue;
    });
    world.run(async |life| {
        let reminder = json!({ "action": "add", "in": "1m", "say": "Stretch" });
        life.call_in_turn(world.group_message(ALICE, "remind me"), SCHEDULE, reminder).await;
        assert_eq!(world.seen.last_request().built_in, ["schedule", "remember", "forget_note"]);
        pass(90).await;
        assert_eq!(life.reply_to(world.message(ALICE, "/memory")).await, "answer to /memory");
        assert_eq!(world.seen.last_request().built_in, [""; 0]);
        world.model.script(|asked| asked.answer().taking(5));
        for text in ["one", "two"] {
            life.hand_over(world.group_message(ALICE, text)).await;
            pass(1).await;
        }
    });
    assert_eq!(
        world.seen.posts()[1..],
        ["Stretch", "answer to /memory", "answer to one", "answer to two"]
    );
}

#[test]
fn listening_to_all_answers_those_who_are_allowed_and_no_bot() {
    let mut world = World::new();
    world.add_agent("desk", in_chat(GROUP), |desk| desk.listen = Listen::All);
    world.run(async |life| {
        assert!(life.gateway.overhears(PLATFORM) && !life.gateway.overhears("another"));
        let may_answer = |it: &Message| life.gateway.may_answer(it, &Membership::default());
        let mut forward = world.group_message(5000, "");
        assert!(!may_answer(&forward));
        forward.extras.quote = Some(Quote {
            author: "Ann".into(),
            text: "look".into(),
            forwarded: true,
            sent_at: None,
            ..Quote::default()
        });
        assert!(may_answer(&forward) && !may_answer(&Message { place: place(51), ..forward }));
        life.overhear(world.group_message(5000, "a stranger")).await;
        life.overhear(world.group_message(ALICE, "")).await;
        life.overhear(Message { place: place(51), ..world.group_message(ALICE, "elsewhere") })
            .await;
        life.gateway
            .overhear(world.group_message(BOB, "beep"), Membership::default(), true)
            .await
            .unwrap();
        life.ask_without_mention(world.group_message(ALICE, "anyone?")).await;
        life.reload(|settings| settings.agents.clear());
        assert!(!life.gateway.overhears(PLATFORM));
    });
    assert_eq!(world.seen.posts(), ["answer to anyone?"]);
}

#[test]
fn a_question_in_a_channel_is_answered_once_in_a_thread_where_the_talk_goes_on_without_mentions() {
    let mut world = World::new();
    world.settings.threads = true;
    let of_kind = |kind, message| Message {
        place_info: PlaceInfo { kind, name: "help".into(), within: String::new() },
        ..message
    };
    let question = of_kind(PlaceKind::Channel, world.group_message(ALICE, "It is broken"));
    let thread = Place { chat: thread_of(&question.id), ..place(GROUP) };
    world.run(async |life| {
        life.reply_to(question.clone()).await;
        assert!(
            world
                .seen
                .last_request()
                .input()
                .ends_with("in the thread \"It is broken\" of \"help\" on Fake]")
        );
        let more = Message { place: thread.clone(), ..world.group_message(ALICE, "Still") };
        life.ask_without_mention(of_kind(PlaceKind::OwnThread, more)).await;
        assert_eq!(world.seen.last_request().said(), ["It is broken", "Still"]);
        let others = Message { place: place(52), ..world.group_message(ALICE, "Not for you") };
        life.overhear(of_kind(PlaceKind::Thread, others)).await;
        life.reply_to(of_kind(PlaceKind::Channel, world.group_message(ALICE, "/stop"))).await;

        *world.chat.refuses.lock() = Some("no permission");
        life.reply_to(question).await;
        life.reply_to(of_kind(PlaceKind::Channel, world.group_message(BOB, "Mine too"))).await;
    });
    let chats = world.seen.pick(|_, seen| match seen {
        Seen::Posted { chat, .. } => Some(chat.clone()),
        _ => None,
    });
    assert_eq!(chats, [thread.chat.clone(), thread.chat, Id::new(GROUP), Id::new(GROUP)]);
}

#[test]
fn a_tools_own_name_wins_over_a_pattern_and_a_longer_pattern_over_a_shorter() {
    let mut world = World::new();
    world.access().allow = Allow::Everyone;
    world.rules("*").admins_only = Some(true);
    world.rules("r*").admins_only = Some(false);
    world.rules("r*n*").approval = Some(Approval::Always);
    world.rules("run").approval = Some(Approval::Never);
    world.run(async |life| {
        assert_eq!(
            life.reply_to(world.message(ALICE, "/tools")).await,
            "\n- `kit__read`\n- `kit__run`"
        );
        assert!(life.gateway.tools(None).await.iter().all(|(_, policy)| !policy.needs_approval));
    });
}
