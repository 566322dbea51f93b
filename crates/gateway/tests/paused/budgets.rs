//! Episodes and daily spend.

use futures::future::join_all;
use serde_json::json;
use turngate_gateway::types::{
    Cost, EndReason, EpisodeReport, FailureKind, OutcomeKind, Price, SessionId,
};

use crate::world::{BOB, CLIENT, Life, READ, Script, WRITE, World, pass, rounds, secs};

/// Alice's episode.
async fn report(life: &Life<'_>) -> EpisodeReport {
    life.gateway.episode(&SessionId::new("fake:1")).await.unwrap().unwrap().report
}

/// An ordinary reply, of 100 tokens in and 10 out, costs 0.2.
fn priced() -> World {
    let mut world = World::new();
    world.settings.model.price =
        Some(Price { input: 1000.0.into(), output: 10_000.0.into(), ..Price::default() });
    world
}

#[test]
fn fifty_parallel_calls_on_a_budget_of_ten_send_ten() {
    let mut world = World::new();
    world.settings.episode.max_steps = Some(10);
    *world.tools.start_takes.lock() = secs(1);
    let arguments = |n: u64| json!({ "query": n.to_string(), "seconds": n });
    let mut closing = None;
    world.run(async |life| {
        let results = join_all((0..50).map(|n| life.call(READ, arguments(n)))).await;
        let (done, refused): (Vec<_>, Vec<_>) =
            results.iter().partition(|it| it.outcome.is_reply());
        assert!(refused.iter().all(|it| it.report.as_ref().unwrap().steps == 10));
        let [report] =
            done.iter().filter_map(|it| it.report.clone()).collect::<Vec<_>>().try_into().unwrap();
        assert_eq!((report.reason, report.tools[READ].calls), (Some(EndReason::MaxSteps), 10));
        closing = Some(report);
    });
    world.run(async |life| {
        let refusal = life.call(READ, arguments(0)).await;
        assert_eq!((refusal.outcome.kind, &refusal.report), (OutcomeKind::Refused, &closing));
        let view = life.gateway.reset(&SessionId::of_client(CLIENT)).await.unwrap().unwrap();
        assert_eq!((view.report.steps, &view.previous), (0, &closing));
        assert_eq!(world.seen.calls().len(), 10);
        assert!(life.call(READ, arguments(0)).await.outcome.is_reply());
    });
}

#[test]
fn the_ending_that_closes_an_episode_carries_its_report_and_chat_goes_on_without_tools() {
    let mut world = World::new();
    world.settings.episode.max_steps = Some(3);
    world.model.play(rounds(&[&[(READ, "a"), (READ, "a")], &[(READ, "b"), (READ, "c")]]));
    world.run(async |life| {
        for text in ["/tool kit__read", "one", "two", "/tool kit__read", "/new", "three"] {
            life.ask(text).await;
        }
    });
    assert_eq!(world.seen.calls(), ["", "a", "b"]);
    let posts = world.seen.posts();
    let report = posts[1].strip_prefix("answer to one").unwrap();
    assert!(report.contains("episode.max_steps") && report.contains("3 steps"), "{report}");
    assert_eq!(posts[2], "answer to two");
    assert!(posts[3].ends_with(report));
    let offered: Vec<_> = world.seen.requests().iter().map(|asked| asked.may_call).collect();
    assert_eq!(offered, [true, true, false, false, true]);
}

#[test]
fn a_call_that_was_never_sent_costs_nothing() {
    let mut world = World::new();
    world.settings.episode.max_steps = Some(1);
    world.rules(READ).cost = Some(1.0.into());
    world.run(async |life| {
        life.ask(r#"/tool kit__read {"fate": "unsent"}"#).await;
        let report = report(life).await;
        assert_eq!((report.reason, report.steps, report.cost), (None, 0, Cost::ZERO));
    });
}

#[test]
fn the_time_limit_cancels_all_live_work() {
    let mut world = World::new();
    world.settings.episode.max_duration = Some(secs(30));
    world.rules(WRITE).timeout = Some(secs(20));
    world.rules(READ).interruptible = Some(false);
    let slow = |query| json!({ "query": query, "seconds": 999 });
    world.model.play([Script::calls([(WRITE, slow("left")), (READ, slow("model"))])]);
    world.run(async |life| {
        life.say("hi").await;
        life.say(&format!("/tool {READ} {}", slow("own"))).await;
        let cancelled = life.call(READ, slow("agent")).await;
        assert_eq!(cancelled.outcome.kind, OutcomeKind::Unknown);
        assert_eq!(cancelled.report.unwrap().reason, Some(EndReason::MaxDuration));
        life.ask("again").await;
    });
    let cancellations = world.seen.cancellations();
    assert_eq!(cancellations.iter().map(|(at, _)| *at).collect::<Vec<_>>(), [30; 4]);
    let posts = world.seen.posts();
    assert!(posts[..2].iter().all(|post| post.contains("episode.max_duration")), "{posts:?}");
    assert!(posts[2].contains(WRITE) && posts[2].contains("without a result"), "{posts:?}");
    assert_eq!(posts[3..], ["answer to again"]);
}

#[test]
fn an_idle_episode_runs_out_too() {
    let mut world = World::new();
    world.settings.episode.max_duration = Some(secs(30));
    world.run(async |life| {
        life.ask("one").await;
        pass(100).await;
        life.ask("two").await;
        assert_eq!(report(life).await.time_ms, secs(30).into());
    });
    assert_eq!(world.seen.last_request().tools, 0);
    assert!(world.seen.posts()[1].contains("episode.max_duration"));
}

#[test]
fn a_spent_cap_concludes_the_turn_and_the_next_asks_no_model() {
    type Cap = fn(&mut World);
    let caps: [(Cap, &str); 4] = [
        (|world| world.settings.episode.max_tokens = Some(200), "/new"),
        (|world| world.settings.episode.max_cost = Some(0.3.into()), "/new"),
        (|world| world.settings.spend.per_user_per_day = Some(0.3.into()), "00:00 UTC"),
        (|world| world.settings.spend.per_day = Some(0.3.into()), "00:00 UTC"),
    ];
    for (cap, fix) in caps {
        let mut world = priced();
        cap(&mut world);
        world.model.play(rounds(&[&[(READ, "a")], &[(READ, "b")]]));
        world.run(async |life| life.say("one").await);
        world.run(async |life| life.say("two").await);
        assert_eq!((world.seen.calls().len(), world.seen.requests().len()), (1, 3));
        let posts = world.seen.posts();
        assert!(posts[0].starts_with("answer to one") && posts[1].contains(fix), "{posts:?}");
    }
}

#[test]
fn daily_spend_survives_new_is_kept_per_person_and_ends_at_midnight() {
    let mut world = priced();
    world.settings.spend.per_user_per_day = Some(0.2.into());
    world.run(async |life| {
        for text in ["one", "/new", "two"] {
            life.ask(text).await;
        }
        life.hand_over(world.message(BOB, "bob")).await;
        pass(86_400).await;
        life.ask("three").await;
    });
    let asked: Vec<_> = world.seen.requests().iter().map(|it| it.question().to_owned()).collect();
    assert_eq!(asked, ["one", "bob", "three"]);
}

#[test]
fn tool_costs_never_pass_a_cap_even_in_parallel() {
    for (cost, daily, sent) in [(0.1, true, 10), (0.4, true, 2), (0.1, false, 10), (0.4, false, 2)]
    {
        let mut world = World::new();
        let settings = &mut world.settings;
        *(if daily { &mut settings.spend.per_day } else { &mut settings.episode.max_cost }) =
            Some(1.0.into());
        world.rules(READ).cost = Some(cost.into());
        world.run(async |life| {
            join_all((0..20).map(|n| life.call(READ, json!({ "n": n, "seconds": 1 })))).await;
        });
        assert_eq!(world.seen.calls().len(), sent);
    }
}

#[test]
fn a_cost_that_the_provider_reports_wins() {
    let world = priced();
    let mut script = Script::text("dear");
    script.result.as_mut().unwrap().usage.as_mut().unwrap().cost = Some(3.0);
    world.model.play([script]);
    world.run(async |life| {
        life.ask("one").await;
        life.ask("two").await;
        life.ask("/usage").await;
    });
    let usage = world.seen.posts().pop().unwrap();
    assert!(usage.contains("**Cost:** 3.2\n") && usage.contains("**Tokens:** 220"), "{usage}");
}

#[test]
fn a_request_without_usage_is_charged_an_estimate_unless_it_was_turned_away() {
    let mut silent = Script::text("no usage");
    silent.result.as_mut().unwrap().usage = None;
    let refused = Script::fail(FailureKind::Permanent);
    let broken = Script { streams: "half an ans", ..refused.clone() };
    let stopped = Script::text("slow").taking(99);
    for (script, charged) in [(silent, true), (broken, true), (stopped, true), (refused, false)] {
        let world = priced();
        world.model.play([script]);
        world.run(async |life| {
            life.say("hi").await;
            pass(1).await;
            life.ask("/stop").await;
            assert_eq!(report(life).await.cost > Cost::ZERO, charged);
        });
    }
}

#[test]
fn the_count_survives_trimmed_history_and_a_crash() {
    let mut world = World::new();
    world.settings.model.context_tokens = 200;
    world.run_until_killed(async |life| {
        for _ in 0..20 {
            life.ask(&"x".repeat(100)).await;
            life.ask("/tool kit__read").await;
        }
        life.say(r#"/tool kit__write {"seconds": 9}"#).await;
        pass(1).await;
    });
    world.run(async |life| {
        let report = report(life).await;
        assert_eq!((report.steps, report.tokens), (21, 110 * world.seen.requests().len() as u64));
    });
    assert_eq!(world.seen.calls().len(), 21);
    assert!(world.seen.posts().pop().unwrap().contains("Outcome unknown"));
}

#[test]
fn the_operators_reset_gives_the_turn_it_stops_an_ending() {
    let world = World::new();
    world.model.play([Script::text("slow").taking(99)]);
    world.run(async |life| {
        assert!(life.gateway.reset(&SessionId::new("fake:1")).await.unwrap().is_none());
        life.say("hi").await;
        pass(1).await;
        let view = life.gateway.reset(&SessionId::new("fake:1")).await.unwrap().unwrap();
        assert_eq!(view.previous.unwrap().reason, Some(EndReason::Reset));
    });
    assert!(world.seen.only_post().contains("operator"));
}

#[test]
fn a_refusal_ends_the_episode_also_while_earlier_calls_run() {
    let mut world = World::new();
    world.settings.episode.max_cost = Some(1.0.into());
    world.rules(READ).cost = Some(0.4.into());
    world.run(async |life| {
        let results = join_all((1..=3).map(|n| life.call(READ, json!({ "seconds": n })))).await;
        let last = &results.iter().rfind(|it| it.outcome.is_reply()).unwrap().report;
        assert_eq!(last.as_ref().unwrap().reason, Some(EndReason::MaxCost));
        assert_eq!(&life.call(WRITE, json!({})).await.report, last);
    });
    assert_eq!(world.seen.calls().len(), 2);
}
