//! A platform's limits, and what it refuses all the same.

use std::time::Duration;

use serde_json::json;
use turngate_gateway::ports::{Rate, Sent};
use turngate_gateway::types::{Approval, Id, Message, SessionId};

use crate::world::{
    ALICE, RATES_IN_CHAT, READ, Script, Seen, SendFault, WRITE, World, call_then_answer, pass, secs,
};

const RATE: Rate = Rate { requests: 30, per: Duration::from_secs(1) };

fn limited(is_strict: bool) -> World {
    let world = World::new();
    *world.chat.rate.lock() = Some((RATE, is_strict));
    *world.chat.rates_in_chat.lock() = &RATES_IN_CHAT;
    world
}

fn times(world: &World, counts: impl Fn(&Seen) -> bool) -> Vec<Duration> {
    world.seen.pick(|at, seen| counts(seen).then_some(at))
}

fn is_message(seen: &Seen) -> bool {
    matches!(seen, Seen::Posted { .. } | Seen::Previewed { .. } | Seen::Edited { .. })
}

fn keeps(times: &[Duration], rate: Rate) -> bool {
    times.windows(rate.requests + 1).all(|it| it[rate.requests] >= it[0] + rate.per)
}

fn in_topic(world: &World, topic: u64) -> Message {
    let mut message = world.message(ALICE, "hi");
    message.place.topic = Some(Id::new(topic));
    message
}

#[test]
fn long_answers_keep_the_limit_over_all_chats_and_use_it() {
    let world = limited(false);
    world.model.script(|_| Script::text("a|b|c"));
    world.run(async |life| {
        for person in 0..200 {
            life.hand_over(world.message(person, "hi")).await;
        }
    });
    let posts = times(&world, is_message);
    assert!(posts.len() == 600 && keeps(&posts, RATE) && posts[599] <= secs(21));
}

#[test]
fn the_topics_of_a_chat_share_its_limits_and_previews_leave_room_for_the_endings() {
    let world = limited(false);
    world.model.script(|_| Script { streams: "word ", ..Script::text("a|b").taking(100) });
    world.run(async |life| {
        for topic in 0..3 {
            life.hand_over(in_topic(&world, topic)).await;
        }
    });
    let requests = times(&world, is_message);
    assert!(RATES_IN_CHAT.iter().all(|rate| keeps(&requests, *rate)), "{requests:?}");
    let longest_pause = requests.windows(2).map(|it| it[1].abs_diff(it[0])).max();
    assert!(longest_pause <= Some(secs(7)) && requests.last() <= Some(&secs(107)), "{requests:?}");
}

#[test]
fn short_answers_wait_only_for_a_strict_limit_or_after_the_platform_has_complained() {
    for (is_strict, has_complained, last) in [(false, false, 0), (true, false, 3), (false, true, 3)]
    {
        let world = limited(is_strict);
        let wait = Sent::Wait { time: secs(1), everywhere: false };
        world.chat.fail(0, has_complained.then_some(SendFault::Answer(wait)));
        world.run(async |life| {
            for person in 0..100 {
                life.hand_over(world.message(person, "hi")).await;
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        });
        assert_eq!(world.seen.post_times().last(), Some(&last));
    }
}

#[test]
fn people_in_one_place_share_its_typing() {
    let world = World::new();
    world.model.script(|asked| asked.answer().taking(60));
    world.run(async |life| {
        for person in 1..=3 {
            life.hand_over(world.group_message(person, "hi")).await;
            pass(1).await;
        }
    });
    assert!((15..=18).contains(&times(&world, |seen| matches!(seen, Seen::Typing(_))).len()));
}

#[test]
fn a_text_that_is_refused_costs_only_itself_and_one_notice_says_so() {
    let refused = || SendFault::Answer(Sent::Filtered(String::new()));
    for (faults, shown) in [
        (vec![refused()], &["b", "c", "This chat refused"][..]),
        (vec![refused(), SendFault::None, refused()], &["b", "This chat refused"]),
        (vec![refused(); 9], &[]),
    ] {
        let world = World::new();
        world.model.play([Script::text("a|b|c")]);
        world.chat.fail(ALICE, faults);
        world.run(async |life| life.say("hi").await);
        let posts = world.seen.posts();
        assert!(
            posts.len() == shown.len()
                && posts.iter().zip(shown).all(|(it, is)| it.starts_with(is)),
            "{posts:?}"
        );
    }
}

#[test]
fn a_file_that_always_meets_a_server_error_soon_stops_holding_up_the_chat() {
    let world = World::new();
    world.model.script(call_then_answer(READ, json!({ "fate": "image" })));
    let errors = vec![SendFault::Answer(Sent::ServerError(String::new())); 5];
    world.chat.fail(ALICE, [SendFault::None].into_iter().chain(errors));
    world.run(async |life| life.say("hi").await);
    assert!(matches!(&world.seen.posts()[..], [_, line] if line.starts_with("I could not post")));
    assert!(world.seen.post_times()[1] < 15);
}

#[test]
fn the_lines_of_settled_requests_hold_up_no_answer() {
    let mut world = limited(false);
    world.settings.turn.stream = false;
    world.rules(WRITE).approval = Some(Approval::Always);
    let calls = (0..8).map(|number| (WRITE, json!({ "query": format!("q{number}") })));
    world.model.play([Script::calls(calls), Script::text("a|b|c")]);
    world.run(async |life| {
        life.say("hi").await;
        pass(10).await;
        life.approve_round(&world.seen.approval_requests().pop().unwrap(), ALICE);
    });
    assert!(world.seen.post_times()[2] <= 13, "{:?}", world.seen.post_times());
    assert_eq!(world.seen.visible().iter().filter(|it| it.contains("approved by")).count(), 8);
}

#[test]
fn forgetting_a_session_in_a_busy_chat_leaves_no_request_up() {
    let mut world = limited(false);
    world.settings.turn.stream = false;
    world.rules(WRITE).approval = Some(Approval::Always);
    let calls = (0..8).map(|number| (WRITE, json!({ "query": format!("q{number}") })));
    world.model.play([Script::calls(calls), Script::text("a|b|c")]);
    world.run(async |life| {
        life.say("hi").await;
        pass(10).await;
        life.approve_round(&world.seen.approval_requests().pop().unwrap(), ALICE);
        pass(5).await;
        assert!(world.seen.visible().iter().any(|it| it.contains("May I call")));
        life.gateway.forget(&SessionId::new("fake:1")).await.unwrap();
        assert!(world.seen.visible().iter().all(|it| !it.contains("May I call")));
    });
}
