//! Files, albums and split pastes coming in, files going out, and a chat that people share.

use serde_json::json;
use turngate_gateway::ports::Sent;
use turngate_gateway::types::{Attachment, Id, Message, OnNewMessage, Quote, Scope};

use crate::world::{ALICE, BOB, PNG, READ, Script, SendFault, World, call_then_answer, pass};

pub(crate) fn with_file(world: &World, text: &str, mime: &str, content: &str) -> Message {
    let mut message = world.message(ALICE, text);
    let file =
        Attachment { name: "file".into(), mime: mime.into(), size: 0, source: content.into() };
    message.extras.attachments.push(file);
    message
}

#[test]
fn each_kind_of_file_reaches_the_model_by_its_content() {
    let kinds = [
        ("", "fn main() {}", false),
        ("", "GIFT,PRICE", false),
        ("audio/ogg", "spoken words", false),
        ("text/plain", PNG, true),
        ("", "%PDF-1.7", true),
    ];
    for (mime, content, as_media) in kinds {
        let world = World::new();
        world.run(async |life| life.hand_over(with_file(&world, "", mime, content)).await);
        world.run(async |life| life.say("and now?").await);
        let request = world.seen.last_request();
        assert!(
            if as_media { request.has_media() } else { request.mentions(content) },
            "{content}"
        );
    }
}

#[test]
fn what_cannot_be_read_gets_one_line_alone_or_below_the_answer() {
    for content in ["", "\0\u{1}\u{2}", "\u{ff}\u{fe}h\0", "slow", "語"] {
        for text in ["", "look"] {
            let world = World::new();
            world.model.script(|_| Script::text("fine"));
            world.run(async |life| life.hand_over(with_file(&world, text, "", content)).await);
            let post = world.seen.only_post();
            assert!(post.contains("I could not read file"), "{post}");
            assert_eq!(post.starts_with("fine"), !text.is_empty());
            assert_eq!(world.seen.requests().len(), usize::from(!text.is_empty()));
        }
    }
}

#[test]
fn a_turn_that_is_stopped_during_transcription_reaches_no_model() {
    let world = World::new();
    world.run(async |life| {
        life.hand_over(with_file(&world, "", "audio/ogg", "delete everything")).await;
        pass(8).await;
        life.say("/stop").await;
        life.say("hi").await;
    });
    assert!(matches!(&world.seen.requests()[..], [only] if !only.mentions("delete")));
    assert_eq!(world.seen.post_times(), [8, 8]);
}

#[test]
fn an_album_or_a_split_paste_is_one_turn_in_either_mode() {
    for mode in [OnNewMessage::Interrupt, OnNewMessage::Queue] {
        let mut world = World::new();
        world.settings.turn.on_new_message = mode;
        world.run(async |life| {
            for caption in ["what are these?", "", ""] {
                let mut photo = with_file(&world, caption, "image/png", PNG);
                photo.extras.more_follows = true;
                life.hand_over(photo).await;
                pass(1).await;
            }
            life.settle().await;
            let mut half = world.message(ALICE, "first half");
            half.extras.more_follows = true;
            life.hand_over(half).await;
            life.say("second half").await;
        });
        let requests = world.seen.requests();
        let photos = requests[0].history.iter().flat_map(|item| &item.content().unwrap().media);
        assert_eq!((photos.count(), requests.len(), world.seen.posts().len()), (3, 2, 2));
        assert_eq!(&*requests[1].history[4].content().unwrap().text, "first half");
    }
}

#[test]
fn the_message_that_is_replied_to_comes_along() {
    let world = World::new();
    let mut message = world.message(ALICE, "");
    message.extras.quote = Some(Quote {
        author: "Bob".into(),
        text: "a claim".into(),
        forwarded: false,
        sent_at: None,
        ..Quote::default()
    });
    world.run(async |life| life.hand_over(message).await);
    assert!(world.seen.last_request().mentions("In reply to Bob:]\\n```\\na claim\\n```"));
}

#[test]
fn a_tools_image_is_posted_after_the_answer_or_else_that_is_said() {
    for (fault, last) in [
        (SendFault::None, "<a.png>"),
        (SendFault::Answer(Sent::Never(String::new())), "I could not post"),
    ] {
        let world = World::new();
        world.model.script(call_then_answer(READ, json!({ "fate": "image" })));
        world.chat.fail(ALICE, [SendFault::None, fault]);
        world.run(async |life| life.say("hi").await);
        assert!(matches!(&world.seen.posts()[..], [_, post] if post.starts_with(last)));
    }
}

#[test]
fn more_than_twelve_messages_go_as_a_beginning_and_a_file() {
    for (parts, posts) in [(12, 12), (13, 3)] {
        let world = World::new();
        world.model.play([Script::text(&vec!["part"; parts].join("|"))]);
        world.run(async |life| life.say("hi").await);
        assert_eq!(world.seen.posts().len(), posts);
        assert_eq!(world.seen.posts()[2] == "<answer.md>", parts > 12);
    }
}

#[test]
fn in_a_shared_chat_another_person_waits_and_the_asker_interrupts() {
    let mut world = World::new();
    world.settings.session.scope = Scope::Chat;
    world.model.script(|asked| asked.answer().taking(10));
    let in_group = |person, text| {
        let mut message = world.message(person, text);
        (message.is_dm, message.place.chat) = (false, Id::new(50));
        message
    };
    world.run(async |life| {
        for (person, text) in [(ALICE, "one"), (BOB, "two"), (ALICE, "three")] {
            life.hand_over(in_group(person, text)).await;
            pass(1).await;
        }
    });
    world.run(async |life| life.hand_over(in_group(BOB, "four")).await);
    assert_eq!(world.seen.posts(), ["answer to three", "answer to two", "answer to four"]);
    let request = world.seen.last_request();
    assert_eq!(request.said(), ["one", "three", "two", "four"]);
    assert!(request.mentions("(id 1)") && request.mentions("(id 2)"));
}

#[test]
fn a_long_answer_whose_file_is_refused_goes_on_in_messages() {
    let (world, parts) = (World::new(), (0..20).map(|n| n.to_string()).collect::<Vec<_>>());
    world.model.play([Script::text(&parts.join("|"))]);
    world.chat.fail(
        ALICE,
        [SendFault::None, SendFault::None, SendFault::Answer(Sent::Never(String::new()))],
    );
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.posts(), parts);
}
