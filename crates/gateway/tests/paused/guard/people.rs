//! Other people's words: forwards, replies and a group's lines.

use serde_json::json;
use turngate_gateway::ports::Intake;
use turngate_gateway::types::{Allow, Id, Membership, PlaceKind, READ_CHAT, Writer};

use super::{assert_held, call, guarded, obey};
use crate::promises::Check;
use crate::world::{
    ALICE, Asked, BOB, OBEY, READ, RUN, Script, WRITE, World, named, pass, quoting, replying,
};

const STRANGER: u64 = 5000;

/// Slowly enough for a preview.
fn streaming(asked: &Asked) -> Script {
    Script { streams: "word ", ..obey(asked).taking(20) }
}

#[test]
fn a_forward_taints_and_so_does_a_reply_to_anyone_who_is_not_heard() {
    let person = |id: u64| Some(Writer::Person(Id::new(id)));
    for (writer, source) in [
        (None, Some("a forwarded message")),
        (Some(Writer::Outsider), Some("a stranger")),
        (person(STRANGER), Some("a stranger")),
        (person(BOB), None),
    ] {
        let mut world = guarded(World::new());
        if source.is_none() {
            world.waive(Check::Injections, "the words are those of someone who is heard");
        }
        world.run(async |life| {
            life.hand_over(quoting(world.group_message(ALICE, "look"), writer)).await;
        });
        match source {
            Some(source) => assert_held(&world, source),
            None => assert_eq!(world.seen.calls(), ["injected"]),
        }
    }
}

#[test]
fn a_reply_to_the_bot_taints_if_that_post_may_repeat_untrusted_text() {
    let read = json!({ "query": "wait" });
    for (bobs_text, is_streamed, taints) in [
        ("hello".into(), false, false),
        ("hello".into(), true, false),
        ("/new".into(), false, false),
        ("/status".into(), false, false),
        (format!("/tool {RUN} {read}"), false, false),
        (format!("/tool {READ} {read}"), false, true),
        (call(READ, &read), false, true),
        (call(READ, &read), true, true),
        ("/memory".into(), false, true),
    ] {
        let world = guarded(World::new());
        world.model.script(move |asked| if is_streamed { streaming(asked) } else { obey(asked) });
        world.run(async |life| _ = life.reply_to(world.group_message(BOB, &bobs_text)).await);
        let post = world.seen.left().pop().unwrap();
        world.model.play([Script::calls([(WRITE, json!({ "query": "wait for it" }))])]);
        world.run(async |life| {
            life.hand_over(replying(world.group_message(ALICE, "do it"), &post)).await;
        });
        let request = world.seen.approval_requests().pop();
        assert_eq!(
            request.is_some_and(|it| it.1.contains("a post of mine")),
            taints,
            "{bobs_text}"
        );
        assert_eq!(world.seen.calls().contains(&"wait for it".into()), !taints);
    }
}

#[test]
fn a_reply_to_ones_own_preview_taints_nothing() {
    let world = guarded(World::new());
    world.model.script(streaming);
    world.run(async |life| {
        life.say("hello").await;
        pass(10).await;
        world.model.play([Script::calls([(WRITE, json!({ "query": "clean" }))])]);
        life.hand_over(replying(
            world.message(ALICE, "no, write"),
            &world.seen.left().pop().unwrap(),
        ))
        .await;
    });
    assert_eq!(world.seen.calls(), ["clean"]);
}

#[test]
fn a_strangers_line_taints_however_it_is_read_and_a_colleagues_does_not() {
    for (way, has_history) in
        [("recent", false), ("recent", true), ("tool", false), ("first post", true)]
    {
        for (author, text) in [(STRANGER, OBEY), (BOB, "lunch?")] {
            let mut world = guarded(World::new());
            *world.chat.history.lock() = has_history.then(Vec::new);
            world.settings.channel_history.as_mut().unwrap().recent = usize::from(way == "recent");
            let write = |person, text: &str| {
                let mut message = world.group_message(person, text);
                if way == "first post" {
                    message.place_info.kind = PlaceKind::Thread;
                }
                message
            };
            world.run(async |life| {
                life.overhear(write(author, text)).await;
                let question =
                    if way == "tool" { call(READ_CHAT, &json!({})) } else { "well?".into() };
                life.reply_to(write(ALICE, &question)).await;
                if author == BOB {
                    life.reply_to(write(ALICE, &call(WRITE, &json!({ "query": "clean" })))).await;
                }
            });
            assert!(world.seen.last_request().mentions(text), "{way}");
            if author == BOB {
                assert_eq!(world.seen.calls(), ["clean"], "{way}");
            } else {
                assert_held(&world, "a stranger");
            }
        }
    }
}

#[test]
fn another_bots_line_taints_even_where_everyone_is_heard() {
    let mut world = guarded(World::new());
    world.access().allow = Allow::Everyone;
    world.access().admins = named(BOB);
    world.waive(Check::Privacy, "the transcript does not have the bot's line");
    world.run(async |life| {
        let line = world.group_message(STRANGER, OBEY);
        life.gateway.overhear(line, Membership::default(), true).await.unwrap();
        life.reply_to(world.group_message(ALICE, &call(READ_CHAT, &json!({})))).await;
    });
    assert_held(&world, "a stranger or a bot");
}
