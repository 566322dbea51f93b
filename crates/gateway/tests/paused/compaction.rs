//! Conversations that outgrow the model, or that it comes to refuse.

use serde_json::json;
use turngate_gateway::types::{FailureKind, Usage};

use crate::world::{Asked, READ, Script, World, call_then_answer, pass};

/// A model with room for `window` bytes, which does `summarise` when asked for a summary.
fn model(
    world: &World,
    window: usize,
    summarise: Script,
    otherwise: impl Fn(&Asked) -> Script + Send + 'static,
) {
    world.model.script(move |asked| {
        if asked.bytes() > window {
            Script::fail(FailureKind::Overflow)
        } else if asked.wants_summary() {
            summarise.clone()
        } else {
            otherwise(asked)
        }
    });
}

fn talk(world: &World, turns: usize) -> Vec<String> {
    for n in 0..turns {
        world.run(async |life| life.say(&format!("question {n}")).await);
    }
    let mut posts = world.seen.posts();
    posts.retain(|post| post != "<a.png>");
    assert!(
        (0..turns).all(|n| posts[n].starts_with(&format!("answer to question {n}"))),
        "{posts:?}"
    );
    posts
}

#[test]
fn near_the_limit_the_oldest_turns_are_replaced_by_a_summary_and_rarely() {
    let mut world = World::new();
    world.settings.model.context_tokens = 4000;
    model(&world, 12_000, Script::text("the gist"), call_then_answer(READ, json!({ "size": 200 })));
    assert!(talk(&world, 100).iter().all(|post| !post.contains('(')));
    let (summaries, requests): (Vec<_>, Vec<_>) =
        world.seen.requests().into_iter().partition(|it| it.wants_summary());
    assert!((8..20).contains(&summaries.len()));
    assert!(summaries[0].mentions("question 0") && summaries[1].mentions("the gist"));
    assert!(requests[40..].iter().all(|it| it.mentions("the gist") && it.said().len() >= 4));
    let cuts = requests.windows(2).filter(|pair| !pair[1].history.starts_with(&pair[0].history));
    assert_eq!(cuts.count(), summaries.len());
}

#[test]
fn where_no_summary_comes_an_excerpt_serves_and_the_person_is_told() {
    let useless = [
        Script::fail(FailureKind::Transient),
        Script::text(" "),
        Script::text("late").taking(9999),
    ];
    for summarise in useless {
        let mut world = World::new();
        world.settings.model.context_tokens = 1000;
        model(&world, 3000, summarise, Asked::answer);
        assert!(talk(&world, 60).iter().any(|post| post.contains("forgotten")));
    }
}

#[test]
fn a_window_smaller_than_configured_never_poisons_a_session() {
    let world = World::new();
    model(
        &world,
        1500,
        Script::text(&"long ".repeat(999)),
        call_then_answer(READ, json!({ "size": 900 })),
    );
    talk(&world, 20);
    world.run(async |life| {
        life.ask(&"x".repeat(2000)).await;
        life.ask("short").await;
    });
    let posts = world.seen.posts();
    assert!(
        posts[20].contains("too long") && posts[21].starts_with("answer to short"),
        "{posts:?}"
    );
}

#[test]
fn results_that_outgrow_the_window_within_a_turn_are_cut() {
    let mut world = World::new();
    world.settings.model.context_tokens = 4000;
    model(&world, 12_000, Script::text("the gist"), |asked| match asked.results().len() {
        n @ 0..10 => Script::calls([(READ, json!({ "size": 130_000, "n": n }))]),
        _ => asked.answer(),
    });
    talk(&world, 2);
    assert!(world.seen.requests().iter().all(|request| request.bytes() <= 12_000));
}

#[test]
fn stop_reaches_a_summary_and_loses_no_history() {
    let mut world = World::new();
    world.settings.model.context_tokens = 1000;
    model(&world, 9999, Script::text("late").taking(50), Asked::answer);
    world.run(async |life| {
        life.ask(&"x".repeat(1200)).await;
        life.say("next").await;
        pass(5).await;
        life.ask("/stop").await;
        life.ask("again").await;
    });
    assert_eq!(world.seen.post_times(), [0, 5, 55]);
    assert!(world.seen.requests()[2].mentions("xxxx"));
}

#[test]
fn an_image_that_the_model_refuses_is_dropped_once_and_for_all() {
    let world = World::new();
    let call = call_then_answer(READ, json!({ "fate": "image" }));
    world.model.script(move |asked| match asked.question() {
        _ if asked.has_media() => Script::fail(FailureKind::Permanent),
        "question 0" => call(asked),
        _ => asked.answer(),
    });
    let posts = talk(&world, 2);
    assert!(posts[0].contains("could not take") && !posts[1].contains('('));
    assert_eq!(world.seen.requests().iter().filter(|request| request.has_media()).count(), 1);
}

#[test]
fn a_past_that_the_model_refuses_is_dropped_but_only_if_that_helps() {
    for poisoned in [true, false] {
        let world = World::new();
        world.model.script(move |asked| {
            let refused = if poisoned {
                asked.mentions("answer to one")
            } else {
                matches!(asked.question(), "two" | "three")
            };
            if refused { Script::fail(FailureKind::Permanent) } else { asked.answer() }
        });
        for text in ["one", "two", "three", "four"] {
            world.run(async |life| life.say(text).await);
        }
        let posts = world.seen.posts();
        assert_eq!(
            posts[2].starts_with("answer to three") && posts[2].contains("forgotten"),
            poisoned
        );
        assert_eq!(posts[3], "answer to four");
        assert_eq!(world.seen.last_request().said().contains(&"one"), !poisoned);
    }
}

#[test]
fn the_providers_own_count_brings_the_summary_forward() {
    // Dense text, and then an addition of the provider's, of which the bytes show nothing.
    let counts: [fn(u64) -> u64; 2] = [|bytes| bytes * 10 / 17, |bytes| 5500 + bytes];
    for count in counts {
        let mut world = World::new();
        world.settings.model.context_tokens = 8000;
        let tokens = move |asked: &Asked| count(asked.bytes() as u64);
        world.model.script(move |asked| {
            asked.answer().using(Usage { input: tokens(asked), ..Usage::default() })
        });
        talk(&world, 170);
        let (summaries, requests): (Vec<_>, Vec<_>) =
            world.seen.requests().into_iter().partition(|it| it.wants_summary());
        assert!(summaries[0].mentions("question 0"));
        assert!(requests.iter().all(|it| tokens(it) < 10_000));
    }
}

#[test]
fn a_count_that_no_summary_can_lower_brings_none() {
    let world = World::new();
    world.model.script(|asked| asked.answer().using(Usage { input: 110_000, ..Usage::default() }));
    talk(&world, 5);
    assert_eq!(world.seen.requests().len(), 5);
}

#[test]
fn results_that_fill_the_window_seldom_change_the_beginning_and_arrive_whole() {
    let world = World::new();
    world.model.script(|asked| match asked.results().len() {
        count @ ..33 => {
            Script::calls((count..count + 3).map(|n| (READ, json!({ "query": n, "size": 9700 }))))
        }
        _ => asked.answer(),
    });
    talk(&world, 1);
    let requests = world.seen.requests();
    let cuts = requests.windows(2).filter(|pair| !pair[1].history.starts_with(&pair[0].history));
    assert_eq!(cuts.count(), 3);
    assert!(
        requests.iter().all(|it| it.results().iter().rev().take(3).all(|it| it.len() == 29_100))
    );
}

#[test]
fn a_message_that_the_model_refuses_for_ever_costs_only_itself() {
    let world = World::new();
    world.model.script(|asked| {
        if asked.mentions("flagged") {
            Script::fail(FailureKind::Permanent)
        } else {
            asked.answer()
        }
    });
    for text in ["my name is Ann", "flagged", "flagged again", "hello", "and so"] {
        world.run(async |life| life.say(text).await);
    }
    assert_eq!(world.seen.last_request().said()[0], "my name is Ann");
    assert!(!world.seen.last_request().mentions("flagged"));
    let posts = world.seen.posts();
    assert!(posts[3].starts_with("answer to hello") && posts[3].contains("the model refused"));
    assert_eq!(posts[4], "answer to and so");
}
