//! Any batch of Telegram updates.

use serde_json::{Value, json};
use turngate_gateway::types::Message;
use turngate_gateway::types::command::TABLE;

use crate::telegram::incoming;
use crate::telegram::multipart::RecentParts;
use crate::telegram::wire::{Me, Update};

const BOT_ID: i64 = 9;
const BOT_NAME: &str = "bot";
const LISTS: [&str; 4] = ["entities", "caption_entities", "photo", "options"];
const MAX_DEPTH: usize = 8;

/// Each paragraph is a message, and each line sets a field of it, as in `chat.id=5`. Mutated JSON
/// would rarely still be JSON.
pub(crate) fn check(input: &[u8]) {
    let batch: Vec<_> = String::from_utf8_lossy(input).split("\n\n").map(message).collect();
    let taken = take_in(&batch);
    for (index, (raw, message)) in batch.iter().zip(&taken).enumerate() {
        check_press(raw);
        let Some(message) = message else {
            check_overheard(raw);
            continue;
        };
        check_place(raw, message);
        let sender = if raw["sender_chat"].is_null() { &raw["from"] } else { &raw["sender_chat"] };
        assert_eq!(message.author.as_str(), sender["id"].to_string());
        assert!(
            raw["from"]["is_bot"] != true || !raw["sender_chat"].is_null(),
            "a bot's message is taken"
        );
        if raw.get("forward_origin").is_some() {
            assert_eq!(message.text, "", "another's words pass as the sender's");
        }
        let mut earlier = taken[..index].iter().flatten();
        let is_continuation =
            earlier.any(|it| it.place == message.place && it.author == message.author);
        let is_album = raw["media_group_id"].is_string();
        assert!(
            message.is_dm || is_continuation || is_album || may_call_us(raw),
            "not addressed to us: {raw}"
        );
    }

    let in_first_chat = |raw: &Value| raw["chat"]["id"] == batch[0]["chat"]["id"];
    let (alone, expected): (Vec<_>, Vec<_>) =
        batch.iter().cloned().zip(taken).filter(|(raw, _)| in_first_chat(raw)).unzip();
    assert_eq!(take_in(&alone), expected, "one chat affects another");
}

fn check_overheard(raw: &Value) {
    let Some((message, is_by_bot)) = incoming::overhear(&update(raw), &[], &me()) else { return };
    check_place(raw, &message);
    assert!(!message.is_dm && raw["from"]["id"] != BOT_ID, "not another's talk: {raw}");
    assert!(is_by_bot || raw["from"]["is_bot"] != true || !raw["sender_chat"].is_null());
    if raw.get("forward_origin").is_some() && !is_by_bot {
        assert_eq!(message.text, "", "another's words pass as the sender's");
    }
}

fn check_press(raw: &Value) {
    let query = json!({ "message": raw, "from": { "id": 77 }, "data": "yes" });
    if let Some(press) = incoming::press(&query) {
        check_place(raw, &press);
        assert_eq!((press.author.as_str(), &*press.text), ("77", "yes"));
    }
}

fn check_place(raw: &Value, message: &Message) {
    assert_eq!(message.id.as_str(), raw["message_id"].to_string());
    assert_eq!(message.place.chat.as_str(), raw["chat"]["id"].to_string());
    assert_eq!(message.is_dm, raw["chat"]["type"] == "private");
    if let Some(topic) = &message.place.topic {
        assert_eq!(topic.as_str(), raw["message_thread_id"].to_string());
    }
}

fn may_call_us(raw: &Value) -> bool {
    let text = raw["text"].as_str().or(raw["caption"].as_str()).unwrap_or_default();
    let entities = raw.get("entities").unwrap_or(&raw["caption_entities"]);
    text.starts_with('/')
        || raw["reply_to_message"]["from"]["id"] == BOT_ID
        || entities[0]["user"]["id"] == BOT_ID
        || (entities[0]["type"] == "mention" && text.to_ascii_lowercase().contains(BOT_NAME))
}

fn me() -> Me {
    Me { id: BOT_ID, username: BOT_NAME.into(), can_read_all_group_messages: true }
}

fn update(raw: &Value) -> Update {
    Update { id: 1, message: Some(raw.clone()), edited_message: None, callback_query: None }
}

/// As the polling loop does.
fn take_in(batch: &[Value]) -> Vec<Option<Message>> {
    let me = me();
    let updates: Vec<_> = batch.iter().map(update).collect();
    let mut recent = RecentParts::default();
    let read = |at: usize| {
        let (message, part) =
            incoming::read(&updates[at], &updates[at + 1..], &me, &TABLE, &recent)?;
        recent.remember(part);
        // An impossible date is replaced by the time of reading.
        Some(Message { sent_at: jiff::Timestamp::UNIX_EPOCH, ..message })
    };
    (0..updates.len()).map(read).collect()
}

fn message(lines: &str) -> Value {
    let mut message = json!({
        "message_id": 1, "date": 1, "chat": { "id": -1, "type": "group" }, "from": { "id": 1 },
    });
    for (path, written) in lines.lines().filter_map(|line| line.split_once('=')) {
        let field = path.splitn(MAX_DEPTH, '.').fold(&mut message, |parent, key| {
            if !parent.is_object() {
                *parent = json!({});
            }
            if !LISTS.contains(&key) {
                return &mut parent[key];
            }
            if !parent[key].is_array() {
                parent[key] = json!([null]);
            }
            &mut parent[key][0]
        });
        let scalar = serde_json::from_str(written).ok().filter(|_| !written.contains(['[', '{']));
        // A `…` is a paste long enough for a client to split.
        *field = scalar.unwrap_or_else(|| written.replacen('…', &"a".repeat(3000), 1).into());
    }
    message
}
