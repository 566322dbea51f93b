//! What a request is charged, and the requests that are not worth paying for twice.

use turngate_gateway::types::{
    Attachment, Cost, Event, Failure, FailureKind, ModelSettings, Price, Usage,
};

use crate::world::{ALICE, READ, Script, Seen, World, pass, rounds, secs};

/// A token of input costs 1, a cached one 0.1, one that is written to the cache 1.25, and output 5.
fn priced() -> World {
    let mut world = World::new();
    let each = |price: f64| Cost::from(price * 1e6);
    world.settings.model.price = Some(Price {
        input: each(1.0),
        output: each(5.0),
        cached: Some(each(0.1)),
        cache_write: Some(each(1.25)),
    });
    world
}

fn charges(world: &World) -> Vec<f64> {
    world.seen.pick(|_, seen| match seen {
        Seen::Recorded(_, entry) if let Event::Charged { cost, .. } = entry.event => {
            Some(cost.into())
        }
        _ => None,
    })
}

#[test]
fn each_part_of_the_input_has_its_price_and_usage_shows_the_share() {
    let usage = Usage { input: 1000, output: 10, cached: 800, cache_written: 100, cost: None };
    for (has_cache_prices, cost) in [(true, 100.0 + 80.0 + 125.0 + 50.0), (false, 1050.0)] {
        let mut world = priced();
        if let Some(price) = world.settings.model.price.as_mut().filter(|_| !has_cache_prices) {
            (price.cached, price.cache_write) = (None, None);
        }
        world.model.play([Script::text("hello").using(usage)]);
        world.run(async |life| {
            life.ask("hi").await;
            life.ask("/usage").await;
        });
        assert_eq!(charges(&world), [cost]);
        assert!(world.seen.posts()[1].contains("1010 (80% of the input was cached)"));
    }
}

#[test]
fn a_reply_that_spends_its_output_on_nothing_is_not_asked_for_again() {
    for has_fallback in [false, true] {
        let mut world = priced();
        world.settings.fallbacks.extend(
            has_fallback
                .then(|| ModelSettings { name: "spare".into(), ..ModelSettings::default() }),
        );
        let mut cut = Script::text("");
        cut.result.as_mut().unwrap().cut_short = true;
        world
            .model
            .script(move |asked| if asked.model == 0 { cut.clone() } else { asked.answer() });
        world.run(async |life| life.say("hi").await);
        assert_eq!(world.seen.requests().iter().filter(|it| it.model == 0).count(), 1);
        assert!(world.seen.posts()[0].contains(if has_fallback {
            "answer to hi"
        } else {
            "`max_tokens`"
        }));
    }
}

#[test]
fn a_refusal_within_an_open_stream_is_free_and_a_broken_stream_is_not() {
    for (retry_after, charged) in [(Some(secs(2)), 1), (None, 2)] {
        let world = priced();
        let failure = Failure { retry_after, ..Failure::new(FailureKind::Transient, "no") };
        world.model.play([Script { result: Err(failure), opens_stream: true, ..Script::text("") }]);
        world.run(async |life| life.say("hi").await);
        assert_eq!(charges(&world).len(), charged);
    }
}

#[test]
fn a_cancelled_request_pays_for_the_reasoning_that_its_model_does_not_stream() {
    let world = priced();
    let thoughtful =
        Script::text("so").using(Usage { input: 1, output: 6000, ..Usage::default() }).taking(60);
    world.model.play([thoughtful.clone(), thoughtful]);
    world.run(async |life| {
        life.ask("hi").await;
        life.say("and now?").await;
        pass(30).await;
        life.say("/stop").await;
    });
    assert!((15_000.0..16_000.0).contains(&charges(&world)[1]), "{:?}", charges(&world));
}

#[test]
fn a_recording_is_charged_by_its_length() {
    let mut world = World::new();
    world.settings.transcription_price = 0.006.into();
    let mut message = world.message(ALICE, "");
    message.extras.attachments = vec![Attachment {
        name: "a.ogg".into(),
        mime: "audio/ogg".into(),
        size: 5,
        source: "hello".into(),
    }];
    world.run(async |life| life.hand_over(message).await);
    assert_eq!(charges(&world), [0.003]);
}

#[test]
fn a_provider_that_rejects_a_forbidden_call_is_asked_without_tools() {
    let mut world = World::new();
    world.settings.turn.max_rounds = 1;
    world
        .model
        .play(rounds(&[&[(READ, "a")]]).into_iter().chain([Script::fail(FailureKind::NoAnswer)]));
    world.run(async |life| life.say("hi").await);
    assert_eq!(
        (world.seen.last_request().tools, world.seen.posts()),
        (0, vec!["answer to hi".into()])
    );
}
