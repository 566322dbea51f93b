use serde_json::json;

use super::*;

fn seen(message: &Value) -> (String, Vec<String>) {
    let content = Content::of(message);
    (content.words(), content.files.into_iter().map(|file| file.name).collect())
}

fn entity(kind: &str, offset: usize, length: usize, mut more: Value) -> Value {
    (more["type"], more["offset"], more["length"]) = (kind.into(), offset.into(), length.into());
    more
}

#[test]
fn what_entities_add_to_the_meaning_is_written_out() {
    let link =
        |offset, length| entity("text_link", offset, length, json!({ "url": "https://a.example" }));
    let plain = |kind, offset, length| entity(kind, offset, length, json!({}));
    let date = json!({ "unix_time": 1_800_000_000, "date_time_format": "r" });
    for (text, entities, read) in [
        ("😀 this page", vec![link(3, 9)], "😀 [this page](https://a.example)"),
        ("ab", vec![link(0, 1), link(1, 1)], "[a](https://a.example)[b](https://a.example)"),
        ("run ls", vec![link(4, 2), plain("code", 4, 2)], "run [`ls`](https://a.example)"),
        ("https://a.example", vec![link(0, 17)], "https://a.example"),
        ("x = 1", vec![entity("pre", 0, 5, json!({ "language": "py" }))], "```py\nx = 1\n```"),
        (
            "not 5 but 6",
            vec![plain("strikethrough", 4, 1), plain("bold", 10, 1)],
            "not ~~5~~ but 6",
        ),
        ("said so", vec![plain("blockquote", 0, 4)], "«said» so"),
        ("soon", vec![entity("date_time", 0, 4, date)], "soon (2027-01-15T08:00:00Z)"),
        ("😀", vec![link(1, 1), link(0, 9), link(0, 0), json!(5)], "😀"),
        ("/model a-b", vec![plain("code", 7, 3)], "/model a-b"),
        ("@b /model a", vec![plain("code", 10, 1)], "@b /model a"),
        ("is /new here", vec![link(8, 4)], "is /new [here](https://a.example)"),
    ] {
        assert_eq!(seen(&json!({ "text": text, "entities": entities })).0, read);
        assert_eq!(seen(&json!({ "caption": text, "caption_entities": entities })).0, read);
    }
}

#[test]
fn every_block_of_a_rich_message_is_read() {
    let paragraph = |text: Value| json!({ "type": "paragraph", "text": text });
    let inner = json!({ "type": "list", "items": [{ "label": "a.", "blocks": [paragraph("pegs".into())] }] });
    let item = json!({ "label": "•", "has_checkbox": true, "is_checked": true, "blocks": [paragraph("tent".into()), inner] });
    let link = json!({ "type": "url", "text": { "type": "bold", "text": "map" }, "url": "https://a.example" });
    let emoji = json!({ "type": "custom_emoji", "alternative_text": "⛺" });
    let photo = json!({ "type": "photo", "photo": [{ "file_id": "f" }], "caption": { "text": "view", "credit": "Bo" } });
    for (block, read, files) in [
        (json!({ "type": "heading", "size": 2, "text": "Trip" }), "## Trip", vec![]),
        (paragraph(json!(["see ", link, " ", emoji])), "see [map](https://a.example) ⛺", vec![]),
        (json!({ "type": "list", "items": [item] }), "• [x] tent\n  a. pegs", vec![]),
        (json!({ "type": "pre", "text": "ls", "language": "sh" }), "```sh\nls\n```", vec![]),
        (
            json!({ "type": "table", "cells": [[{ "text": "a" }, {}], [{ "text": "1" }]] }),
            "| a |  |\n| 1 |",
            vec![],
        ),
        (
            json!({ "type": "details", "summary": "More", "blocks": [paragraph("here".into())] }),
            "More\nhere",
            vec![],
        ),
        (
            json!({ "type": "blockquote", "blocks": [paragraph("go".into())], "credit": "Al" }),
            "«go\nAl»",
            vec![],
        ),
        (json!({ "type": "mathematical_expression", "expression": "x^2" }), "x^2", vec![]),
        (
            json!({ "type": "map", "location": { "latitude": 1, "longitude": 2 } }),
            "(location) 1, 2",
            vec![],
        ),
        (
            json!({ "type": "buttons", "buttons": [{ "text": "Go", "url": "https://b" }] }),
            "[Go](https://b)",
            vec![],
        ),
        (json!({ "type": "collage", "blocks": [photo] }), "view\nBo", vec!["photo.jpg"]),
        (json!({ "type": "sidebar", "blocks": [paragraph("new".into())] }), "new", vec![]),
        (json!({ "type": "spinning_globe", "speed": 3 }), "", vec!["spinning globe"]),
    ] {
        let message = json!({ "rich_message": { "blocks": [block] } });
        assert_eq!(seen(&message), (read.into(), files.into_iter().map(String::from).collect()));
    }
}

#[test]
fn each_kind_of_message_gives_words_or_names_what_is_unread_also_as_a_quote_and_a_forward() {
    let tasks = json!([{ "text": "tea", "completion_date": 5 }, { "text": "jam" }]);
    let options = json!([{ "text": "yes", "voter_count": 2 }]);
    let keyboard = json!({ "inline_keyboard": [[{ "text": "Open", "url": "https://a" }, { "text": "Mute" }]] });
    for (message, words, file) in [
        (json!({ "sticker": { "emoji": "👍" } }), "(sticker) 👍", None),
        (json!({ "sticker": {} }), "", Some("sticker")),
        (
            json!({ "checklist": { "title": "Buy", "tasks": tasks } }),
            "(checklist) Buy\n- [x] tea\n- [ ] jam",
            None,
        ),
        (
            json!({ "poll": { "question": "Tea?", "options": options } }),
            "(poll) Tea?\n- yes (votes: 2)",
            None,
        ),
        (
            json!({ "invoice": { "title": "Hat", "description": "Red" } }),
            "(invoice) Hat\nRed",
            None,
        ),
        (
            json!({ "text": "Down", "reply_markup": keyboard }),
            "Down\n(buttons) [Open](https://a), Mute",
            None,
        ),
        (
            json!({ "text": "so", "link_preview_options": { "url": "https://a" } }),
            "so\n(link) https://a",
            None,
        ),
        (json!({ "live_photo": { "photo": [{ "file_id": "f" }] } }), "", Some("photo.jpg")),
        (json!({ "story": {} }), "", Some("story")),
        (json!({ "rich_message": { "pages": [] } }), "", Some("rich message")),
        (json!({ "caption": "look", "smell_sample": {} }), "look", Some("smell sample")),
        (json!({ "text": "hi", "mood": "new" }), "hi", None),
    ] {
        let expected = (words.to_owned(), file.into_iter().map(String::from).collect::<Vec<_>>());
        assert_eq!(seen(&message), expected);
        let (quote, files) =
            replied_to(&json!({ "reply_to_message": message }), Writer::Outsider).unwrap();
        assert_eq!((quote.text, files.into_iter().map(|it| it.name).collect()), expected);
        let mut forward = message;
        forward["forward_origin"] = json!({ "sender_user_name": "Bo", "date": 1_800_000_000 });
        let quote = forwarded(&forward, &Content::of(&forward)).unwrap();
        assert_eq!(
            (&*quote.text, quote.sent_at.map(Timestamp::as_second)),
            (words, Some(1_800_000_000))
        );
    }
}

#[test]
fn a_notice_has_no_content_even_with_a_new_field() {
    assert!(Content::of(&json!({ "new_chat_members": [], "invited_by": {} })).is_empty());
}

#[test]
fn other_peoples_words_keep_their_links_though_they_begin_like_a_command() {
    let link = entity("text_link", 5, 5, json!({ "url": "https://a.example" }));
    let mut message = json!({ "text": "/new rules", "entities": [link] });
    let (quote, _) = replied_to(&json!({ "reply_to_message": message }), Writer::Outsider).unwrap();
    message["forward_origin"] = json!({});
    assert_eq!([quote.text, seen(&message).0], ["/new [rules](https://a.example)"; 2]);
}

#[test]
fn the_media_of_a_poll_and_of_its_options_are_read() {
    let photo = json!({ "photo": [{ "file_id": "p" }] });
    let poll = json!({
        "question": "Which?",
        "media": photo,
        "options": [
            { "text": "A", "media": { "link": { "url": "https://a.example" } } },
            { "text": "B", "media": photo },
        ],
        "explanation_media": { "location": { "latitude": 1, "longitude": 2 } },
    });
    let (words, files) = seen(&json!({ "poll": poll }));
    assert_eq!(words, "(poll) Which?\n- A\n- B\n(link) https://a.example\n(location) 1, 2");
    assert_eq!(files, ["photo.jpg"; 2]);
}
