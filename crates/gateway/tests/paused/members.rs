//! People who are heard but not trusted: their limits, their commands, and the words that they get.

use serde_json::json;
use turngate_gateway::types::{Allow, Cost, FailureKind, Price, Rank, SessionId, Settings};

use crate::world::{ALICE, BOB, READ, Script, World, named, pass, secs};

fn community() -> World {
    let mut world = World::new();
    world.access().allow = Allow::Everyone;
    world.access().admins = named(BOB);
    world
}

#[test]
fn a_limit_on_turns_holds_across_places_erasure_and_restarts_until_its_time_is_over() {
    let mut world = community();
    world.settings.spend.turns_per_user_per_hour = Some(2);
    world.settings.spend.turns_per_user_per_day = Some(3);
    world.run(async |life| {
        world.seen.set_clock("2027-01-05T20:00:00Z".parse().unwrap());
        life.ask("one").await;
        pass(600).await;
        life.reply_to(world.group_message(ALICE, "two")).await;
        life.ask("/new").await;
        life.gateway.forget(&SessionId::new("fake:1")).await.unwrap();
    });
    world.run(async |life| {
        let ask = async |text| life.reply_to(world.message(ALICE, text)).await;
        let refusal = ask("refused").await;
        assert!(
            refusal.contains("your limit") && refusal.contains("Try again in 49 minutes"),
            "{refusal}"
        );
        assert!(ask("/usage").await.contains("turns in the last hour:** 2 of 2"));
        pass(49 * 60).await;
        assert_eq!(ask("three").await, "answer to three");
        pass(3600).await;
        assert!(ask("refused").await.contains("Try again in 2 hours"));
        pass(2 * 3600).await;
        assert_eq!(ask("four").await, "answer to four");
        for _ in 0..5 {
            assert_eq!(life.reply_to(world.message(BOB, "admin")).await, "answer to admin");
        }
    });
    assert_eq!(world.seen.requests().len(), 9);
}

#[test]
fn a_flood_costs_no_more_requests_than_the_limit_and_a_crash_counts_no_turn_twice() {
    let mut world = community();
    world.settings.spend.turns_per_user_per_hour = Some(3);
    world.model.script(|asked| asked.answer().taking(10));
    world.run_until_killed(async |life| {
        life.say("cut off").await;
        pass(1).await;
    });
    world.run(async |life| {
        life.settle().await;
        for n in 0..60 {
            life.say(&format!("flood {n}")).await;
            tokio::time::sleep(secs(1) / 12).await;
        }
    });
    assert_eq!(world.seen.requests().len(), 1 + 3);
}

#[test]
fn a_command_is_refused_to_those_below_its_rank_and_does_nothing() {
    let mut world = community();
    let written = [
        ("model", Rank::Admin),
        ("new", Rank::Trusted),
        ("retry", Rank::Admin),
        ("tool", Rank::Member),
    ];
    world.settings.commands = written.map(|(name, rank)| (name.into(), rank)).into();
    world.run(async |life| {
        let ask = async |person, text: &str| life.reply_to(world.message(person, text)).await;
        ask(ALICE, "one").await;
        assert_eq!(ask(ALICE, "/model 1").await, "`/model` is for admins here.");
        assert_eq!(ask(ALICE, "/NEW").await, "`/new` is for admins and trusted people here.");
        assert_eq!(ask(ALICE, "/retry").await, "`/retry` is for admins here.");
        let help = ask(ALICE, "/help").await;
        assert!(help.contains("`/tool`") && !help.contains("`/model`"), "{help}");
        ask(ALICE, &format!("/tool {READ} {}", json!({ "query": "q" }))).await;
        assert!(ask(ALICE, "/usage person").await.contains("Only admins"));
        assert!(ask(BOB, "/model 1").await.contains("now uses"));
        ask(ALICE, "two").await;
    });
    assert_eq!((world.seen.requests().len(), world.seen.calls().len()), (2, 1));
    assert_eq!(world.seen.last_request().said(), ["one", "two"]);
}

#[test]
fn a_member_is_never_told_of_a_setting_or_an_episode_and_an_admin_is() {
    type Edit = fn(&mut Settings);
    let plain: Edit = |_| {};
    let call = || Script::calls([(READ, json!({ "query": "q" }))]);
    let cases: [(Edit, Script); 10] = [
        (plain, Script::fail(FailureKind::Unauthorized)),
        (plain, Script::fail(FailureKind::Overflow)),
        (plain, Script::fail(FailureKind::Silent)),
        (plain, Script::text("late").taking(3600)),
        (plain, call()),
        (|it| it.episode.max_steps = Some(1), call()),
        (|it| it.episode.max_tokens = Some(1), Script::text("hi")),
        (|it| it.episode.max_duration = Some(secs(5)), Script::text("late").taking(60)),
        (|it| it.spend.per_user_per_day = Some(Cost(1)), Script::text("hi")),
        (|it| it.spend.per_day = Some(Cost(1)), Script::text("hi")),
    ];
    for (number, (edit, script)) in cases.into_iter().enumerate() {
        for person in [ALICE, BOB] {
            let mut world = community();
            world.settings.model.price = Some(Price {
                input: Cost(1_000_000_000),
                output: Cost(1_000_000_000),
                ..Price::default()
            });
            edit(&mut world.settings);
            let script = script.clone();
            world.model.script(move |_| script.clone());
            world.run(async |life| {
                for text in ["one", "two", "/usage", "/status", "/new"] {
                    life.reply_to(world.message(person, text)).await;
                }
            });
            let said = world.seen.posts().join("\n").to_lowercase();
            let names = ["episode", "`turn.", "`model.", "`spend.", "`repeatable"];
            assert_eq!(names.iter().any(|it| said.contains(it)), person == BOB, "{number}: {said}");
            assert!(said.contains("(turn "), "{number}: {said}");
        }
    }
}

#[test]
fn a_message_over_the_limit_leaves_the_last_turn_alone() {
    let mut world = community();
    world.settings.spend.turns_per_user_per_hour = Some(1);
    world.model.script(|asked| asked.answer().taking(10));
    world.run(async |life| {
        life.say("the last").await;
        pass(1).await;
        life.say("and in French").await;
    });
    let posts = world.seen.posts();
    assert!(posts[0].contains("your limit") && posts[1] == "answer to the last", "{posts:?}");
}
