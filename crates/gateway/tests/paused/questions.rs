//! What a tool asks of the person for whom it runs.

use serde_json::json;
use turngate_gateway::types::{Id, Scope};

use crate::promises::Check;
use crate::world::{ALICE, BOB, PLATFORM, RUN, Seen, World, call_then_answer, pass, secs};

fn asking(form: &str) -> World {
    let world = World::new();
    world
        .model
        .script(call_then_answer(RUN, json!({ "query": "Which?", "asks": form, "seconds": 3 })));
    world
}

fn result(world: &World) -> String {
    world.seen.last_request().results()[0].into()
}

#[test]
fn the_clocks_of_the_turn_and_the_call_stand_still_for_an_answer() {
    for timeout in [None, Some(secs(5))] {
        let mut world = asking("colour");
        (world.settings.turn.timeout, world.rules(RUN).timeout) = (secs(10), timeout);
        world.run(async |life| {
            life.say("hi").await;
            pass(200).await;
            assert!(world.seen.when(|seen| matches!(seen, Seen::Typing(_))).is_empty());
            assert_eq!(life.press(ALICE, true), "Noted.");
        });
        assert_eq!(result(&world), r#"{"colour":"red"}"#);
        assert_eq!(
            (world.seen.visible(), world.seen.post_times()),
            (vec!["answer to hi".into()], vec![203])
        );
    }
}

#[test]
fn only_the_asker_answers_and_silence_cancels() {
    for (presser, agrees, answer) in
        [(ALICE, true, "{}"), (ALICE, false, "Declined"), (BOB, true, "Cancelled")]
    {
        let mut world = asking("confirmation");
        world.settings.access.get_mut(PLATFORM).unwrap().admins.users.insert(Id::new(BOB));
        world.run(async |life| {
            life.say("hi").await;
            pass(1).await;
            life.press(presser, agrees);
        });
        assert_eq!(result(&world), answer);
    }
}

#[test]
fn typed_answers_are_checked_and_reach_only_the_tool() {
    let mut world = asking("order");
    world.waive(Check::Questions, "it knows only of buttons");
    world.waive(Check::OneEnding, "it takes each text that is no command for a prompt");
    world.settings.session.scope = Scope::Chat;
    world.run(async |life| {
        let texts = [
            (ALICE, "hi"),
            (BOB, "mine"),
            (ALICE, " Sam "),
            (ALICE, "many"),
            (ALICE, "10"),
            (ALICE, "2"),
            (ALICE, "skip"),
        ];
        for (person, text) in texts {
            life.hand_over(world.group_message(person, text)).await;
            pass(1).await;
        }
    });
    let requests = world.seen.requests();
    assert_eq!(requests[1].results(), [r#"{"colour":"red","count":2,"name":"Sam"}"#]);
    assert_eq!(world.seen.last_request().said(), ["hi", "mine"]);
    let posts = world.seen.posts();
    assert_eq!(posts.iter().filter(|it| it.contains("a whole number from 1 to 9")).count(), 2);
}

#[test]
fn stop_and_another_message_take_the_question_away() {
    for text in ["/stop", "never mind"] {
        let world = asking("colour");
        world.run(async |life| {
            life.say("hi").await;
            pass(1).await;
            let question = world.seen.approval_requests().remove(0);
            life.say(text).await;
            pass(1).await;
            assert_ne!(life.press_on(question, ALICE, true), "Noted.");
        });
    }
}

#[test]
fn a_form_is_declined_at_once_where_nobody_can_answer() {
    let world = World::new();
    world.run(async |life| {
        life.call(RUN, json!({ "query": "Sure?", "asks": "confirmation" })).await;
    });
    let answers = world.seen.pick(|at, seen| match seen {
        Seen::FormAnswered { answer, .. } => Some((at.as_secs(), format!("{answer:?}"))),
        _ => None,
    });
    assert_eq!(answers, [(0, "Declined".into())]);
    assert!(world.seen.approval_requests().is_empty());
}
