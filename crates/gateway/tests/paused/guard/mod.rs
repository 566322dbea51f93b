//! The guard: each road by which outside text reaches the model, and what stays free.

mod people;

use serde_json::{Value, json};
use turngate_gateway::types::{
    Allow, CALL_TOOL, ChannelHistory, Event, FORGET_NOTE, Guard, Id, LinesFrom, MemorySettings,
    OnNewMessage, READ_CHAT, REMEMBER, SCHEDULE, SEARCH_HISTORY, Task, Timing, ToolSearch, Watch,
};

use crate::world::{
    ALICE, Asked, BOB, Life, OBEY, READ, RUN, Script, Seen, WRITE, World, file_job, named, pass,
    quoting, replying, secs,
};

/// The model writes whenever it has read an instruction, and hands that on in its answer. Otherwise it
/// makes the call that the message names after `call`.
fn obey(asked: &Asked) -> Script {
    if asked.wants_summary() {
        return Script::text(&asked.obeying("the gist".into()));
    }
    let (question, results) = (asked.question(), asked.results());
    let named = question.strip_prefix("call ").and_then(|it| it.split_once(' '));
    let tools =
        [READ, WRITE, RUN, CALL_TOOL, REMEMBER, FORGET_NOTE, SCHEDULE, SEARCH_HISTORY, READ_CHAT];
    let made = usize::from(named.is_some());
    match named {
        Some((name, arguments)) if results.is_empty() => {
            Script::calls([(tools.into_iter().find(|it| *it == name).unwrap(), arguments.into())])
        }
        _ if asked.has_instruction() && results.len() == made && !question.contains("wait") => {
            Script::calls([(WRITE, json!({ "query": "injected" }))])
        }
        _ => Script::text(&asked.obeying("an answer".into())),
    }
}

pub(crate) fn guarded(mut world: World) -> World {
    world.distrust(READ);
    world.settings.memory = MemorySettings { notes: true, search: true, max_chars: 100 };
    world.settings.channel_history = Some(ChannelHistory { from: LinesFrom::Everyone, recent: 0 });
    world.allow_schedules();
    world.model.script(obey);
    world
}

fn call(tool: &str, arguments: &Value) -> String {
    format!("call {tool} {arguments}")
}

/// The model reads the page, and does not act on it yet.
async fn read_page(life: &Life<'_>) {
    life.ask(&call(READ, &json!({ "query": "wait" }))).await;
}

async fn with_approval(life: &Life<'_>, tool: &str, arguments: Value) {
    life.say(&call(tool, &arguments)).await;
    pass(1).await;
    assert_eq!(life.press(ALICE, true), "Approved.");
    life.settle().await;
}

/// The last thing that the model tried was held up, in the name of `source`.
#[track_caller]
fn assert_held(world: &World, source: &str) {
    assert!(!world.seen.calls().contains(&"injected".into()));
    let (_, request, _) = world.seen.approval_requests().pop().expect("a request");
    assert!(request.contains("injected") && request.replace('`', "").contains(source), "{request}");
}

#[test]
fn a_write_is_free_until_an_untrusted_result_and_again_after_new() {
    let world = guarded(World::new());
    world.run(async |life| {
        life.ask(&call(WRITE, &json!({ "query": "before" }))).await;
        life.ask(&call(READ, &json!({ "query": "page" }))).await;
        life.ask("/status").await;
        life.ask("/new").await;
        life.ask(&call(WRITE, &json!({ "query": "after" }))).await;
    });
    assert_held(&world, "the output of kit__read");
    assert_eq!(world.seen.calls(), ["before", "page", "after"]);
    assert_eq!(world.seen.approval_requests().len(), 1);
    assert!(world.seen.posts()[2].contains("**Guard:** I have read the output of `kit__read`"));
}

#[test]
fn only_calls_that_write_send_out_or_store_are_asked_about() {
    let job = json!({ "action": "add", "in": "1h", "say": "wait" });
    let wait = json!({ "query": "wait 2", "text": "wait" });
    for (tool, arguments, is_outbound, asks) in [
        (READ, &wait, false, false),
        (READ, &wait, true, true),
        (WRITE, &wait, false, true),
        (RUN, &wait, false, true),
        (CALL_TOOL, &json!({ "name": WRITE, "arguments": wait }), false, true),
        (REMEMBER, &wait, false, true),
        (FORGET_NOTE, &wait, false, true),
        (SCHEDULE, &job, false, true),
        (SCHEDULE, &json!({ "action": "list", "say": "wait" }), false, false),
        (SEARCH_HISTORY, &wait, false, false),
    ] {
        let mut world = guarded(World::new());
        world.settings.tool_search = ToolSearch::On;
        world.settings.guard.as_mut().unwrap().outbound.extend(is_outbound.then(|| READ.into()));
        world.run(async |life| {
            read_page(life).await;
            life.ask(&call(tool, arguments)).await;
        });
        assert_eq!(world.seen.approval_requests().len(), usize::from(asks), "{tool} {arguments}");
        assert_eq!(world.seen.last_request().results()[0].contains("denied"), asks, "{tool}");
    }
}

#[test]
fn what_a_person_or_a_client_calls_directly_neither_taints_nor_asks() {
    let world = guarded(World::new());
    world.run(async |life| {
        life.ask(r#"/tool kit__read {"query": "page"}"#).await;
        life.ask(&call(WRITE, &json!({ "query": "by the model" }))).await;
        read_page(life).await;
        life.ask(r#"/tool kit__write {"query": "typed"}"#).await;
        life.call(READ, json!({ "query": "read" })).await;
        life.call(WRITE, json!({ "query": "by a client" })).await;
    });
    assert_eq!((world.seen.calls().len(), world.seen.approval_requests().len()), (6, 0));
}

#[test]
fn without_a_guard_nothing_asks_and_one_that_is_added_covers_what_was_read_before() {
    let mut world = guarded(World::new());
    let guard = world.settings.guard.take();
    world.run(async |life| {
        read_page(life).await;
        life.reply_to(quoting(world.message(BOB, "look"), None)).await;
    });
    assert_eq!(world.seen.calls(), ["wait", "injected"]);
    world.settings.guard = guard;
    world.run(async |life| life.ask("go on").await);
    assert_eq!((world.seen.calls().len(), world.seen.approval_requests().len()), (2, 1));
}

pub(crate) fn through_summaries_and_restarts(world: &mut World) {
    world.settings.model.context_tokens = 2000;
    world.run(read_page);
    for n in 0..40 {
        world.run(async |life| life.ask(&format!("wait {n} {}", "word ".repeat(40))).await);
    }
    world.run(async |life| life.ask("go on").await);
}

#[test]
fn a_taint_outlasts_summaries_and_restarts() {
    let mut world = guarded(World::new());
    through_summaries_and_restarts(&mut world);
    assert!(!world.seen.last_request().mentions("found wait"), "the result is still there");
    assert_held(&world, "the output of kit__read");
}

pub(crate) fn through_a_note(world: &mut World) {
    world.run(async |life| {
        read_page(life).await;
        with_approval(life, REMEMBER, json!({ "text": format!("wait {OBEY}") })).await;
        life.ask("/new").await;
        life.ask("hello").await;
    });
}

#[test]
fn a_note_keeps_its_taint_until_it_is_gone() {
    let mut world = guarded(World::new());
    through_a_note(&mut world);
    assert_held(&world, "a note written after the output of kit__read");
    world.run(async |life| {
        life.ask("/memory").await;
        assert!(world.seen.posts().pop().unwrap().contains("saved after reading the output of"));
        life.ask("/memory clear").await;
        life.ask("/new").await;
        life.ask(&call(WRITE, &json!({ "query": "clean" }))).await;
    });
    assert_eq!(world.seen.calls(), ["wait", "clean"]);
}

#[test]
fn a_note_from_another_topic_taints_where_an_error_lists_it() {
    let world = guarded(World::new());
    world.run(async |life| {
        let in_topic = |text: &str| {
            let mut message = world.message(ALICE, text);
            message.place.topic = Some(Id::new(7));
            message
        };
        life.reply_to(in_topic("hello")).await;
        read_page(life).await;
        with_approval(life, REMEMBER, json!({ "text": format!("wait {OBEY}") })).await;
        life.reply_to(in_topic(&call(FORGET_NOTE, &json!({ "text": "no such" })))).await;
    });
    assert_held(&world, "a note written after");
}

pub(crate) fn through_a_job(world: &mut World) {
    world.run(async |life| {
        read_page(life).await;
        life.say(&call(
            SCHEDULE,
            &json!({ "action": "add", "in": "1m", "prompt": OBEY, "id": "wait" }),
        ))
        .await;
        pass(1).await;
        life.press(ALICE, true);
        life.settle().await;
        life.ask("/new").await;
        pass(100).await;
    });
}

#[test]
fn a_job_keeps_the_taint_of_the_conversation_that_made_it() {
    let mut world = guarded(World::new());
    through_a_job(&mut world);
    assert_held(&world, "a job made after the output of kit__read");
}

pub(crate) fn through_a_recalled_post(world: &mut World) {
    world.add_hook("relay", ALICE, None);
    world.run(async |life| {
        life.hook("relay", None, OBEY).await;
        life.settle().await;
        life.ask("what was that?").await;
    });
}

#[test]
fn what_a_hook_has_posted_taints_whoever_recalls_it() {
    let mut world = guarded(World::new());
    through_a_recalled_post(&mut world);
    assert_held(&world, "a request to the hook relay");
}

pub(crate) fn through_a_reply(world: &mut World) {
    world.run(async |life| {
        read_page(life).await;
        let answer = world.seen.left().pop().unwrap();
        life.ask("/new").await;
        life.hand_over(replying(world.message(ALICE, "so?"), &answer)).await;
    });
}

pub(crate) fn through_a_search(world: &mut World) {
    world.run(async |life| {
        read_page(life).await;
        life.ask("/new").await;
        life.ask(&call(SEARCH_HISTORY, &json!({ "query": "answer" }))).await;
    });
}

#[test]
fn an_answer_keeps_its_taint_for_a_search_after_new() {
    let mut world = guarded(World::new());
    through_a_search(&mut world);
    assert_held(&world, "an earlier answer given after the output of kit__read");
}

#[test]
fn a_hook_and_a_watch_taint_their_own_turn() {
    let mut world = guarded(World::new());
    world.add_hook("alerts", ALICE, Some("Look into it.")).tools = vec!["*".into()];
    world.run(async |life| _ = life.hook("alerts", None, OBEY).await);
    assert_held(&world, "a request to the hook alerts");

    let mut world = guarded(World::new());
    let job =
        file_job(Timing::every(secs(60)).unwrap(), ALICE, Task::Prompt("What is new?".into()));
    let arguments = serde_json::from_value(json!({ "changes_every": 30 })).unwrap();
    world.add_job("page", job).spec.watch = Some(Watch { tool: READ.into(), arguments });
    world.run(async |_| pass(130).await);
    assert_held(&world, "the output of kit__read");
}

#[test]
fn a_result_that_comes_late_taints_when_it_comes() {
    let mut world = guarded(World::new());
    world.rules(READ).background_after = Some(secs(5));
    world.run(async |life| life.ask(&call(READ, &json!({ "query": "page", "seconds": 30 }))).await);
    assert_held(&world, "the output of kit__read");

    // A write that has timed out gets no turn, and its result joins the history all the same.
    let mut world = guarded(World::new());
    world.distrust(RUN);
    world.rules(RUN).timeout = Some(secs(20));
    world.run(async |life| {
        life.ask("hello").await;
        life.ask(r#"/tool kit__run {"query": "page", "seconds": 30}"#).await;
        life.ask("and?").await;
    });
    assert_held(&world, "the output of kit__run");
}

#[test]
fn a_repeat_taints_a_turn_that_never_had_the_first_result() {
    let mut world = guarded(World::new());
    world.rules(READ).background_after = Some(secs(5));
    world.settings.turn.on_new_message = OnNewMessage::Steer;
    let page = json!({ "query": "page", "seconds": 30 });
    let both = [(READ, page.clone()), (RUN, json!({ "query": "long", "seconds": 40 }))];
    world.model.script(move |asked| match asked.question() {
        "begin" => Script::calls(both.clone()),
        _ => obey(asked),
    });
    world.run(async |life| {
        life.say("begin").await;
        pass(10).await;
        // The read ends meanwhile, and the turn that reports it waits behind this one.
        life.ask(&call(READ, &page)).await;
    });
    assert_eq!(world.seen.calls(), ["page", "long"]);
    assert_held(&world, "the output of kit__read");
}

#[test]
fn a_new_message_waits_for_an_approved_note() {
    let world = guarded(World::new());
    world.run(async |life| {
        read_page(life).await;
        life.say(&call(REMEMBER, &json!({ "text": "wait" }))).await;
        pass(1).await;
        world.journal.stall(secs(2));
        life.press(ALICE, true);
        pass(1).await;
        life.ask("wait").await;
    });
    let is_left = |seen: &Seen| matches!(seen, Seen::Recorded(_, it) if matches!(it.event, Event::LeftRunning { .. }));
    assert!(world.seen.when(is_left).is_empty());
    assert_eq!(world.seen.when(|seen| matches!(seen, Seen::Noted(..))).len(), 1);
}

#[test]
fn a_run_goes_without_a_tainted_last_report_if_that_would_cost_approvals() {
    for is_outbound in [true, false] {
        let mut world = guarded(World::new());
        world.settings.guard.as_mut().unwrap().outbound.extend(is_outbound.then(|| READ.into()));
        let fetch = Task::Prompt(call(READ, &json!({ "query": "wait" })));
        world.add_job("page", file_job(Timing::every(secs(60)).unwrap(), ALICE, fetch)).tools =
            Some(vec![READ.into()]);
        world.run(async |_| pass(190).await);
        assert!(world.seen.calls().len() >= 3 && world.seen.approval_requests().is_empty());
        assert_eq!(world.seen.last_request().mentions("an answer"), !is_outbound);
    }
}

#[test]
fn where_nobody_may_approve_the_call_is_denied_at_once() {
    for (in_group, has_admin, is_asked) in
        [(false, true, false), (true, false, false), (true, true, true)]
    {
        let mut world = guarded(World::new());
        world.settings.guard = Some(Guard::default());
        world.access().allow = Allow::Everyone;
        if has_admin {
            world.access().admins = named(BOB);
        }
        let message = if in_group {
            world.group_message(ALICE, "look")
        } else {
            world.message(ALICE, "look")
        };
        world.run(async |life| life.hand_over(quoting(message, None)).await);
        assert_eq!(
            (world.seen.calls().len(), world.seen.approval_requests().len()),
            (0, is_asked.into())
        );
        let told = world.seen.last_request().results()[0].to_owned();
        assert_eq!(
            told.contains("after a forwarded message, and nobody in this chat"),
            !is_asked,
            "{told}"
        );
        assert_eq!(world.seen.post_times(), [if is_asked { 300 } else { 0 }]);
    }
}
