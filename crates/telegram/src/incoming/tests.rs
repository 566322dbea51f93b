use serde_json::json;
use turngate_gateway::types::Line;
use turngate_gateway::types::command::TABLE;

use super::*;
use crate::topics::TopicNames;

const BOT: i64 = 42;

/// What the gateway gets of a message from Ada in a group, with `fields` laid over it.
fn received(fields: &Value) -> Option<Message> {
    received_after(&mut RecentParts::default(), fields)
}

fn update(fields: &Value) -> Update {
    let mut message = json!({
        "message_id": 9,
        "date": 1_800_000_000,
        "chat": { "id": -100, "type": "supergroup", "title": "Team" },
        "from": { "id": 7, "is_bot": false, "first_name": "Ada", "last_name": "L" },
    });
    message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    Update { id: 1, message: Some(message), edited_message: None, callback_query: None }
}

fn me() -> Me {
    Me { id: BOT, username: "Our_bot".into(), can_read_all_group_messages: true }
}

fn received_after(recent: &mut RecentParts, fields: &Value) -> Option<Message> {
    let (message, part) = read(&update(fields), &[], &me(), &TABLE, recent)?;
    recent.remember(part);
    Some(message)
}

fn text_received(fields: &Value) -> Option<String> {
    received(fields).map(|message| message.text)
}

/// A text in which every `@name` is a mention.
fn typed(text: &str) -> Value {
    let mentions = text.match_indices('@').filter(|(at, _)| !text[..*at].ends_with(is_in_name));
    let entities = mentions.map(|(at, _)| {
        let length = 1 + text[at + 1..].chars().take_while(|c| is_in_name(*c)).count();
        json!({ "type": "mention", "offset": text[..at].encode_utf16().count(), "length": length })
    });
    json!({ "text": text, "entities": entities.collect::<Value>() })
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn direct(mut fields: Value) -> Value {
    fields["chat"] = json!({ "id": 7, "type": "private", "first_name": "Ada" });
    fields
}

fn replying_to(user: i64, mut fields: Value) -> Value {
    fields["reply_to_message"] = json!({ "message_id": 3, "from": { "id": user }, "text": "x" });
    fields
}

#[test]
fn a_dm_arrives_whole() {
    let expected = Message {
        id: Id::new(9),
        place: Place { platform: NAME.into(), chat: Id::new(7), topic: None },
        author: Id::new(7),
        author_name: "Ada L".into(),
        is_dm: true,
        text: "are you @our_bot?".into(),
        sent_at: Timestamp::from_second(1_800_000_000).unwrap(),
        extras: Extras::default(),
        place_info: PlaceInfo::default(),
    };
    assert_eq!(received(&direct(typed("are you @our_bot?"))), Some(expected));
}

#[test]
fn a_group_addresses_the_bot_through_mentions_and_commands() {
    for (said, expected) in [
        ("hello", None),
        ("@our_bot_two hello", None),
        ("mail@our_bot", None),
        ("@our_bot", Some("")),
        ("@OUR_BOT, hello", Some("hello")),
        ("😀é @our_bot ask @bob", Some("😀é ask @bob")),
        ("what now, @our_bot", Some("what now,")),
        ("@our_bot a\n  b", Some("a\n  b")),
        ("/stop", Some("/stop")),
        ("/stop@our_BOT now", Some("/stop now")),
        ("@our_bot /new@our_bot", Some("/new")),
        ("/stop@other_bot", None),
        ("/ban", None),
        ("/ban@our_bot", Some("/ban")),
        ("@our_bot /ban", Some("/ban")),
        ("/start", None),
        ("/stop/watch", None),
        ("try /stop@our_bot", None),
    ] {
        assert_eq!(text_received(&typed(said)).as_deref(), expected, "{said}");
    }
}

#[test]
fn a_dm_is_always_received() {
    for (said, expected) in [
        ("@our_bot hello", "hello"),
        ("/stop@our_bot", "/stop"),
        ("/start ref42", "/start ref42"),
        ("/etc/hosts?", "/etc/hosts?"),
        ("/ban@other_bot", "/ban@other_bot"),
    ] {
        assert_eq!(text_received(&direct(typed(said))).as_deref(), Some(expected));
    }
}

#[test]
fn a_mention_by_id_counts_and_a_name_in_code_does_not() {
    let by_id = |id| {
        let entity =
            json!({ "type": "text_mention", "offset": 0, "length": 5, "user": { "id": id } });
        text_received(&json!({ "text": "Botty hi", "entities": [entity] }))
    };
    assert_eq!(by_id(BOT).as_deref(), Some("hi"));
    assert_eq!(by_id(8), None);
    let code = json!({ "type": "code", "offset": 0, "length": 8 });
    assert_eq!(received(&json!({ "text": "@our_bot", "entities": [code] })), None);
}

#[test]
fn entities_off_the_text_are_overlooked() {
    for (offset, length) in [(1, 9), (2, 99), (99, 1), (2, u64::MAX)] {
        let entity = json!({ "type": "mention", "offset": offset, "length": length });
        let message = direct(json!({ "text": "😀@our_bot", "entities": [entity] }));
        assert_eq!(text_received(&message).as_deref(), Some("😀@our_bot"));
    }
}

#[test]
fn a_reply_is_received_if_it_is_to_the_bot() {
    assert_eq!(text_received(&replying_to(BOT, typed("why?"))).as_deref(), Some("why?"));
    assert_eq!(received(&replying_to(8, typed("why?"))), None);
    assert_eq!(received(&replying_to(BOT, typed("/ban"))), None);
    assert_eq!(received(&replying_to(BOT, typed("/stop@other_bot"))), None);

    let mut in_our_topic = replying_to(BOT, typed("chatter"));
    in_our_topic["reply_to_message"]["forum_topic_created"] = json!({ "name": "Ideas" });
    assert_eq!(received(&in_our_topic), None);
}

#[test]
fn newer_parts_do_not_cost_the_text() {
    let message = json!({
        "text": "on 2030-01-02",
        "entities": [{ "type": "date_time", "offset": 3, "length": 10, "unix_time": 1 }],
        "reply_to_message": { "from": { "id": BOT }, "hologram": {}, "entities": 5 },
        "external_reply": { "origin": { "type": "from_the_future" } },
        "mood": ["new"],
    });
    assert_eq!(text_received(&message).as_deref(), Some("on 2030-01-02"));
}

#[test]
fn captions_are_text_and_attachments_need_none() {
    let mention = json!({ "type": "mention", "offset": 0, "length": 8 });
    let photo = json!({ "photo": [], "caption": "@our_bot look", "caption_entities": [mention] });
    assert_eq!(text_received(&photo).as_deref(), Some("look"));
    assert_eq!(text_received(&direct(json!({ "sticker": {} }))).as_deref(), Some(""));
    assert_eq!(text_received(&replying_to(BOT, json!({ "voice": {} }))).as_deref(), Some(""));
    assert_eq!(received(&json!({ "sticker": {} })), None);
}

#[test]
fn only_messages_of_people_are_received() {
    let channel = json!({ "id": -200, "type": "channel", "title": "News" });
    for fields in [
        direct(json!({ "pinned_message": { "text": "x" } })),
        replying_to(BOT, json!({ "new_chat_members": [] })),
        json!({ "text": "/stop", "from": { "id": 8, "is_bot": true } }),
        json!({ "text": "/stop", "from": null }),
        json!({ "text": "/stop", "sender_chat": channel, "is_automatic_forward": true }),
        json!({ "text": "/stop", "chat": "unreadable" }),
    ] {
        assert_eq!(received(&fields), None, "{fields}");
    }
}

#[test]
fn an_anonymous_sender_is_its_chat() {
    let message = received(&json!({
        "text": "/status",
        "from": { "id": 1_087_968_824, "is_bot": true, "first_name": "Group" },
        "sender_chat": { "id": -100, "type": "supergroup", "title": "Team" },
    }));
    let message = message.unwrap();
    assert_eq!((message.author, message.author_name.as_str()), (Id::new(-100), "Team"));
}

#[test]
fn only_a_real_topic_is_a_place() {
    for (thread, marked, topic) in [(5, true, Some(Id::new(5))), (5, false, None), (1, true, None)]
    {
        let fields =
            json!({ "text": "/new", "message_thread_id": thread, "is_topic_message": marked });
        assert_eq!(received(&fields).unwrap().place.topic, topic);
    }
}

#[test]
fn files_are_chosen_and_named_for_their_readers() {
    let size = |width: u64| json!({ "file_id": width.to_string(), "width": width, "file_size": width * 3000 });
    let audio = |name, mime| json!({ "file_id": "f", "file_name": name, "mime_type": mime });
    for (fields, expected) in [
        (json!({ "photo": [size(90), size(1280), size(2560)] }), ("photo.jpg", "1280")),
        (json!({ "voice": { "file_id": "f" } }), ("voice.ogg", "f")),
        (json!({ "audio": audio("a.mp3", "audio/mpeg") }), ("a.mp3", "f")),
        (json!({ "document": audio("a.opus", "audio/opus") }), ("a.opus.ogg", "f")),
        (json!({ "animation": {}, "document": { "file_id": "f" } }), ("animation", "")),
    ] {
        let files = received(&direct(fields)).unwrap().extras.attachments;
        assert_eq!(files.iter().map(|it| (&*it.name, &*it.source)).collect::<Vec<_>>(), [expected]);
    }
}

#[test]
fn places_people_and_polls_become_words() {
    let poll = json!({ "question": "Tea?", "options": [{ "text": "yes" }, { "text": "no" }] });
    for (fields, expected) in [
        (json!({ "location": { "latitude": 1.5, "longitude": 2.5 } }), "(location) 1.5, 2.5"),
        (json!({ "contact": { "first_name": "Bo", "phone_number": "+1" } }), "(contact) Bo, +1"),
        (json!({ "poll": poll }), "(poll) Tea?\n- yes\n- no"),
    ] {
        assert_eq!(text_received(&direct(fields)).as_deref(), Some(expected));
    }
}

#[test]
fn a_paste_continues_only_at_once_and_until_a_short_part() {
    let long = typed(&format!("@our_bot {}", "a".repeat(4000)));
    let recent = &mut RecentParts::default();
    assert!(received_after(recent, &long).unwrap().extras.more_follows);
    assert_eq!(received_after(recent, &json!({ "text": "late", "date": 1_800_000_009 })), None);
    assert!(!received_after(recent, &typed("the rest")).unwrap().extras.more_follows);
    assert_eq!(received_after(recent, &typed("chatter")), None);
}

#[test]
fn a_forwarded_mention_addresses_nobody() {
    let mut forward = typed("@our_bot /new");
    forward["forward_origin"] = json!({ "type": "channel", "chat": { "title": "News" } });
    assert_eq!(received(&forward), None);
    let message = received(&direct(forward)).unwrap();
    assert_eq!((&*message.text, &*message.extras.quote.unwrap().author), ("", "News"));
}

#[test]
fn an_album_is_received_whole_whichever_item_mentions_us() {
    let photo = json!([{ "file_id": "f", "width": 1, "height": 1 }]);
    let first = update(&json!({ "media_group_id": "a", "photo": photo }));
    for (album, is_received) in [("a", true), ("b", false)] {
        let entities = typed("@our_bot")["entities"].clone();
        let captioned = update(&json!({
            "media_group_id": album, "photo": photo, "caption": "@our_bot", "caption_entities": entities,
        }));
        assert_eq!(
            read(&first, &[captioned], &me(), &TABLE, &RecentParts::default()).is_some(),
            is_received
        );
    }
}

#[test]
fn the_name_of_a_person_without_a_username_is_marked_as_a_mention() {
    let named = |offset, length, id: i64| json!({ "type": "text_mention", "offset": offset, "length": length, "user": { "id": id } });
    let entities = [named(3, 2, 8), named(6, 3, BOT), named(14, 2, 9)];
    let mut fields = json!({ "text": "🙂 Bo Bot ask Cy", "entities": entities });
    fields["reply_to_message"] = json!({ "caption": "Bo?", "caption_entities": [named(0, 2, 8)] });
    let message = received(&fields).unwrap();
    assert_eq!(message.text, "🙂 @Bo ask @Cy");
    assert_eq!(message.extras.quote.unwrap().text, "@Bo?");

    let call = json!({ "text": "/tool x \"Bo\"", "entities": [named(9, 2, 8)] });
    assert_eq!(text_received(&call).unwrap(), "/tool x \"Bo\"");
}

#[test]
fn talk_is_overheard_but_no_notice_and_no_other_bots_command() {
    let overheard = |fields: Value| {
        assert_eq!(received(&fields), None);
        overhear(&update(&fields), &[], &me())
            .map(|(it, is_by_bot)| (Line::of(&it, is_by_bot).text, is_by_bot))
    };
    let channel = json!({ "id": -5, "type": "channel", "title": "News" });
    let origin = json!({ "type": "channel", "chat": channel });
    for (fields, text, is_by_bot) in [
        (typed("ask @ada_l about /etc/hosts"), "ask @ada_l about /etc/hosts", false),
        (json!({ "text": "/ban", "forward_origin": origin }), "(forwarded from News: /ban)", false),
        (json!({ "text": "up", "from": { "id": 8, "is_bot": true } }), "up", true),
        (
            json!({
                "text": "v2", "is_automatic_forward": true, "sender_chat": channel,
                "forward_origin": origin,
            }),
            "v2",
            true,
        ),
    ] {
        assert_eq!(overheard(fields), Some((text.into(), is_by_bot)));
    }
    for fields in [
        typed("/stop@other_bot"),
        typed("/ban"),
        json!({ "new_chat_members": [] }),
        json!({ "text": "ours", "from": { "id": BOT, "is_bot": true } }),
    ] {
        assert_eq!(overheard(fields), None);
    }
}

#[test]
fn a_topic_keeps_its_latest_name_through_replies() {
    let mut topics = TopicNames::default();
    let in_topic = |replied_to: Value| {
        json!({
            "text": "/status", "message_thread_id": 5, "is_topic_message": true,
            "reply_to_message": replied_to,
        })
    };
    let plain = in_topic(json!({ "forum_topic_created": { "name": "Ideas" } }));
    let reply = in_topic(json!({ "text": "x" }));
    let renamed = json!({ "message_thread_id": 5, "forum_topic_edited": { "name": "Plans" } });
    for (notice, fields, name) in [
        (&plain, &reply, ""),
        (&plain, &plain, "Ideas"),
        (&plain, &reply, "Ideas"),
        (&renamed, &plain, "Plans"),
    ] {
        topics.note(&update(notice).message.unwrap());
        let mut message = received(fields).unwrap();
        topics.complete(&mut message);
        let expected =
            PlaceInfo { kind: PlaceKind::Topic, name: name.into(), within: "Team".into() };
        assert_eq!(message.place_info, expected);
    }
    let group = PlaceInfo { kind: PlaceKind::Group, name: "Team".into(), within: String::new() };
    assert_eq!(received(&typed("/status")).unwrap().place_info, group);
}

#[test]
fn a_mention_is_found_in_a_rich_message_and_behind_formatting() {
    let mention = json!({ "type": "mention", "text": "@our_bot", "username": "our_bot" });
    let blocks = json!([{ "type": "heading", "size": 1, "text": "😀" }, { "type": "paragraph", "text": ["ask ", mention] }]);
    assert_eq!(
        text_received(&json!({ "rich_message": { "blocks": blocks } })).unwrap(),
        "# 😀\nask"
    );

    let mut linked = typed("this @our_bot ok");
    let link = json!({ "type": "text_link", "offset": 0, "length": 4, "url": "https://a" });
    linked["entities"].as_array_mut().unwrap().insert(0, link);
    assert_eq!(text_received(&linked).unwrap(), "[this](https://a) ok");
}

#[test]
fn an_edit_is_received_with_its_time_unless_it_moves_a_live_location() {
    let edited = |mut fields: Value| {
        fields["edit_date"] = 1_800_000_060.into();
        let update =
            Update { edited_message: update(&fields).message, message: None, ..update(&fields) };
        read(&update, &[], &me(), &TABLE, &RecentParts::default()).map(|(message, _)| message)
    };
    let message = edited(typed("@our_bot hi")).unwrap();
    assert_eq!(
        (message.sent_at.as_second(), message.written_at().as_second()),
        (1_800_000_000, 1_800_000_060)
    );
    assert_eq!(edited(typed("chatter")), None);
    assert_eq!(edited(direct(json!({ "location": { "live_period": 900 } }))), None);
}

#[test]
fn a_quote_is_a_persons_only_if_they_wrote_it_in_this_chat() {
    let channel = json!({ "id": -5, "type": "channel", "title": "News" });
    let origin = json!({ "type": "channel", "chat": channel, "date": 1 });
    for (fields, writer) in [
        (json!({}), Writer::Person(Id::new(7))),
        (json!({ "message_id": 3, "from": { "id": BOT, "is_bot": true } }), Writer::Us(Id::new(3))),
        (json!({ "from": { "id": 8, "is_bot": true } }), Writer::Outsider),
        (json!({ "via_bot": { "id": 8, "is_bot": true } }), Writer::Outsider),
        (json!({ "forward_origin": origin }), Writer::Outsider),
        (json!({ "is_automatic_forward": true, "sender_chat": channel }), Writer::Outsider),
    ] {
        let mut quoted = update(&fields).message.unwrap();
        quoted["text"] = "words".into();
        let mut reply = typed("@Our_bot look");
        reply["reply_to_message"] = quoted;
        assert_eq!(received(&reply).unwrap().extras.quote.unwrap().writer, writer, "{fields}");
        (reply["external_reply"], reply["quote"]) =
            (json!({ "origin": origin }), json!({ "text": "x" }));
        assert_eq!(received(&reply).unwrap().extras.quote.unwrap().writer, Writer::Outsider);
    }
}
