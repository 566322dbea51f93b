//! Jobs that people make in chat: the tool `schedule`, and `/jobs`.

use serde_json::{Value, json};
use turngate_gateway::types::{Id, Rank, SCHEDULE, SessionId};

use crate::world::{ALICE, BOB, GROUP, Life, PLATFORM, READ, Script, World, pass, secs};

pub(crate) fn scheduling() -> World {
    let mut world = World::new();
    world.allow_schedules();
    world
}

/// Has the model call `schedule` in Alice's DM, and returns the result.
pub(crate) async fn schedule(world: &World, life: &Life<'_>, arguments: Value) -> String {
    world.model.play([Script::calls([(SCHEDULE, arguments)])]);
    life.ask("please").await;
    world.seen.last_request().results()[0].into()
}

/// Has the model call `schedule` for `person` in the group.
async fn schedule_in_group(
    world: &World,
    life: &Life<'_>,
    person: u64,
    arguments: Value,
) -> String {
    world.model.play([Script::calls([(SCHEDULE, arguments)])]);
    life.hand_over(world.group_message(person, "please")).await;
    life.settle().await;
    world.seen.last_request().results()[0].into()
}

fn reminder(text: &str) -> Value {
    json!({ "action": "add", "in": "10m", "say": text, "at": null, "prompt": "" })
}

#[test]
fn without_the_key_there_is_no_tool_and_no_command() {
    let world = World::new();
    world.run(async |life| {
        life.ask("/jobs").await;
        life.ask("/help").await;
    });
    assert!(world.seen.last_request().built_in.is_empty());
    let [jobs, help] = world.seen.posts().try_into().unwrap();
    assert_eq!(jobs, "answer to /jobs");
    assert!(!help.contains("/jobs"));
}

#[test]
fn a_reminder_is_posted_as_it_is_and_no_model_takes_it_for_a_request() {
    let world = scheduling();
    let text = "/new: remind me to remind me";
    world.run_until_killed(async |life| {
        assert!(schedule(&world, life, reminder(text)).await.contains("1970-01-01 00:10 UTC"));
        world.journal.store_queued();
    });
    world.run(async |_| pass(7200).await);
    assert_eq!(world.seen.posts(), ["answer to please", text]);
    assert_eq!(world.seen.post_times()[1], 600);
    assert_eq!(world.seen.requests().len(), 2);
    assert!(world.jobs().is_empty() && world.seen.pings().is_empty());
}

#[test]
fn a_run_cannot_schedule() {
    let world = scheduling();
    world.run(async |life| {
        schedule(&world, life, json!({ "action": "add", "in": "1m", "prompt": "look" })).await;
        world.model.play([Script::calls([(SCHEDULE, reminder("again"))])]);
        pass(61).await;
    });
    assert!(world.seen.last_request().results()[0].contains("no tool of that name"));
    assert!(world.jobs().is_empty());
}

#[test]
fn only_a_reminder_in_a_group_pings_and_a_long_one_pings_once() {
    let world = scheduling();
    world.run(async |life| {
        schedule_in_group(&world, life, ALICE, reminder("kettle")).await;
        schedule_in_group(&world, life, BOB, reminder(&"long ".repeat(700))).await;
        let prompt = json!({ "action": "add", "in": "10m", "prompt": "look" });
        schedule_in_group(&world, life, ALICE, prompt).await;
        pass(700).await;
    });
    let mut pings = world.seen.pings();
    pings.sort();
    assert_eq!(pings, [(Id::new(ALICE), "kettle".into()), (Id::new(BOB), "A reminder:".into())]);
}

#[test]
fn a_run_has_its_makers_rights_as_they_are_then() {
    let mut world = scheduling();
    world.rules(READ).admins_only = Some(true);
    world.settings.access.get_mut(PLATFORM).unwrap().admins.users.insert(Id::new(ALICE));
    world.run(async |life| {
        schedule(&world, life, json!({ "action": "add", "every": "10m", "prompt": "look" })).await;
        world.model.script(crate::world::call_then_answer(READ, json!({ "query": "mail" })));
        pass(601).await;
        life.reload(|it| it.access.get_mut(PLATFORM).unwrap().admins.users.clear());
        pass(600).await;
        let asked = world.seen.requests().len();
        life.reload(|it| it.schedules.as_mut().unwrap().who = Rank::Admin);
        pass(6000).await;
        assert_eq!(world.seen.requests().len(), asked);
    });
    assert_eq!(world.seen.calls(), ["mail"]);
    let posts = world.seen.posts();
    assert_eq!(posts.len(), 5, "{posts:?}");
    assert!(posts[3].contains("may no longer have jobs") && posts[4].contains("/jobs resume"));
}

#[test]
fn what_cannot_be_meant_is_refused_with_the_cure() {
    let mut world = scheduling();
    world.allow_schedules().min_interval = secs(300);
    let add = |mut keys: Value| {
        keys["action"] = "add".into();
        keys
    };
    world.run(async |life| {
        pass(60).await;
        for (arguments, cure) in [
            (json!({}), "add, list or remove"),
            (json!({ "action": "remove" }), "`id`"),
            (add(json!({ "say": "x" })), "exactly one of `in`"),
            (add(json!({ "in": "1h", "cron": "@daily", "say": "x" })), "exactly one of `in`"),
            (add(json!({ "in": "1h" })), "exactly one of `say`"),
            (add(json!({ "in": "soon", "say": "x" })), "such as 90s"),
            (add(json!({ "in": "-1h", "say": "x" })), "such as 90s"),
            (add(json!({ "in": 60, "say": "x" })), "with its unit"),
            (add(json!({ "in": { "hours": 1 }, "say": "x" })), "must be a string"),
            (add(json!({ "in": "7000000d", "say": "x" })), "too far away"),
            (
                add(json!({ "at": "1970-01-01T00:00", "say": "x" })),
                "it is now Thu 1970-01-01 00:01",
            ),
            (add(json!({ "cron": "0 9 31 4 *", "say": "x" })), "never comes"),
            (add(json!({ "every": "4m", "prompt": "x" })), "at most once in 5m"),
            (add(json!({ "cron": "0,1 9 1 1 *", "prompt": "x" })), "at most once in 5m"),
            (add(json!({ "in": "1h", "say": "x", "to": "fake:2" })), "no argument \"to\""),
            (add(json!({ "in": "1h", "say": "x".repeat(4001) })), "too long"),
        ] {
            let result = schedule(&world, life, arguments).await;
            assert!(result.contains("error") && result.contains(cure), "{result}");
        }
    });
    assert!(world.jobs().is_empty());
}

#[test]
fn calls_of_one_round_do_not_pass_the_limit_together() {
    let mut world = scheduling();
    world.allow_schedules().per_person = 2;
    world.model.play([Script::calls(["a", "b", "c"].map(|text| (SCHEDULE, reminder(text))))]);
    world.run(async |life| life.ask("please").await);
    assert_eq!(world.jobs().len(), 2);
    assert!(world.seen.last_request().results()[2].contains("2 jobs at most"));
}

#[test]
fn a_jobs_text_stays_where_it_was_made_and_only_its_maker_removes_it() {
    let world = scheduling();
    world.run(async |life| {
        schedule(&world, life, reminder("see the doctor")).await;
        let id = world.jobs()[0].name.clone();
        let listed = schedule_in_group(&world, life, ALICE, json!({ "action": "list" })).await;
        assert!(listed.starts_with("- 1 made in other") && !listed.contains(&id), "{listed}");
        let remove = json!({ "action": "remove", "id": id });
        assert!(schedule_in_group(&world, life, BOB, remove).await.contains("no job with that id"));

        let reply = async |message| {
            life.hand_over(message).await;
            life.settle().await;
            world.seen.posts().pop().unwrap()
        };
        let in_group = reply(world.group_message(ALICE, "/jobs")).await;
        assert!(in_group.starts_with("- 1 made in other") && !in_group.contains(&id), "{in_group}");
        assert!(reply(world.message(ALICE, "/jobs")).await.contains("see the doctor"));
        assert!(reply(world.message(BOB, "/jobs")).await.contains("no reminders"));
        let command = format!("/jobs remove `{id}`");
        assert!(reply(world.message(BOB, &command)).await.contains("no job with that id"));
        assert!(reply(world.message(ALICE, &command)).await.starts_with("Removed"));
        pass(700).await;
    });
    assert!(!world.seen.posts().contains(&"see the doctor".into()));
}

#[test]
fn a_job_outlives_new_and_goes_with_forget() {
    let world = scheduling();
    world.run(async |life| {
        schedule(&world, life, reminder("kept")).await;
        life.ask("/new").await;
        schedule_in_group(&world, life, ALICE, reminder("erased")).await;
        life.gateway.forget(&SessionId::new(format!("{PLATFORM}:{GROUP}:{ALICE}"))).await.unwrap();
        pass(700).await;
    });
    let posts = world.seen.posts();
    assert!(posts.contains(&"kept".into()) && !posts.contains(&"erased".into()), "{posts:?}");
}

#[test]
fn a_look_at_the_list_lets_no_add_be_repeated_and_shows_it() {
    let world = scheduling();
    let list = || Script::calls([(SCHEDULE, json!({ "action": "list" }))]);
    let add = || Script::calls([(SCHEDULE, reminder("kettle"))]);
    world.model.play([list(), add(), list(), add()]);
    world.run(async |life| life.ask("please").await);
    assert_eq!(world.jobs().len(), 1);
    assert!(world.seen.last_request().results()[2].contains("kettle"));
}

#[test]
fn a_maker_cannot_undo_the_operators_pause() {
    let world = scheduling();
    world.run(async |life| {
        schedule(&world, life, reminder("kettle")).await;
        let id = world.jobs()[0].name.clone();
        life.gateway.change_job(&id, turngate_gateway::JobAction::Pause).await.unwrap();
        life.ask(&format!("/jobs resume {id}")).await;
        pass(700).await;
    });
    assert!(world.seen.posts().pop().unwrap().starts_with("You can resume only"));
}
