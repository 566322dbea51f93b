//! Words for what is neither text nor a file: a place, a poll, a sticker and the like.

use serde_json::Value;

use super::{name_of, text, with_entities};

/// A venue also poses as a location.
const KINDS: [&str; 11] = [
    "venue",
    "location",
    "contact",
    "poll",
    "checklist",
    "dice",
    "sticker",
    "game",
    "invoice",
    "giveaway",
    "giveaway_winners",
];

pub(super) fn described(holder: &Value) -> Option<String> {
    let (kind, it) = KINDS.into_iter().find_map(|key| Some((key, holder.get(key)?)))?;
    let words = match kind {
        "venue" => {
            format!("{}, {}, at {}", text(&it["title"]), text(&it["address"]), at(&it["location"]))
        }
        "location" => at(it),
        "contact" => lines([
            format!("{}, {}", name_of(it), text(&it["phone_number"])),
            text(&it["vcard"]).into(),
        ]),
        "poll" => poll(it),
        "checklist" => checklist(it),
        "dice" => format!("{} {}", text(&it["emoji"]), it["value"]),
        "sticker" => Some(text(&it["emoji"])).filter(|emoji| !emoji.is_empty())?.into(),
        _ => lines(
            ["title", "description", "text", "prize_description"].map(|key| text(&it[key]).into()),
        ),
    };
    Some(format!("({}) {words}", kind.replace('_', " ")))
}

/// The buttons under a message that another bot wrote.
pub(super) fn buttons(message: &Value) -> Option<String> {
    let labels = items(&message["reply_markup"]["inline_keyboard"]).flat_map(items).map(|it| {
        let label = text(&it["text"]);
        it["url"].as_str().map_or_else(|| label.into(), |url| format!("[{label}]({url})"))
    });
    let labels: Vec<String> = labels.collect();
    (!labels.is_empty()).then(|| format!("(buttons) {}", labels.join(", ")))
}

/// The one task or option of `original` that `reply` answers.
pub(super) fn singled_out(reply: &Value, original: &Value) -> Option<String> {
    let find = |list: &Value, id_key: &str, id: Option<&Value>| {
        let id = id?;
        items(list).find(|it| it[id_key] == *id).map(|it| format!("(about) {}", text(&it["text"])))
    };
    find(&original["checklist"]["tasks"], "id", reply.get("reply_to_checklist_task_id")).or_else(
        || {
            find(
                &original["poll"]["options"],
                "persistent_id",
                reply.get("reply_to_poll_option_id"),
            )
        },
    )
}

fn at(place: &Value) -> String {
    format!("{}, {}", place["latitude"], place["longitude"])
}

fn poll(poll: &Value) -> String {
    let options = items(&poll["options"]).map(|option| match option["voter_count"].as_u64() {
        Some(votes @ 1..) => format!("- {} (votes: {votes})", text(&option["text"])),
        _ => format!("- {}", text(&option["text"])),
    });
    let [question, description, explanation] =
        ["question", "description", "explanation"].map(|key| field(poll, key));
    let media = media_in(poll).filter_map(|it| {
        it["link"]["url"].as_str().map(|url| format!("(link) {url}")).or_else(|| described(it))
    });
    lines([question, description].into_iter().chain(options).chain([explanation]).chain(media))
}

/// Each of these holds a file or a place as a message does, or else a link.
pub(super) fn poll_media(message: &Value) -> impl Iterator<Item = &Value> {
    media_in(&message["poll"])
}

fn media_in(poll: &Value) -> impl Iterator<Item = &Value> {
    let of_options = items(&poll["options"]).filter_map(|option| option.get("media"));
    poll.get("media").into_iter().chain(of_options).chain(poll.get("explanation_media"))
}

fn checklist(checklist: &Value) -> String {
    let tasks = items(&checklist["tasks"]).map(|task| {
        let is_done = task["completion_date"].as_i64().is_some_and(|date| date > 0);
        format!("- [{}] {}", if is_done { 'x' } else { ' ' }, field(task, "text"))
    });
    lines([field(checklist, "title")].into_iter().chain(tasks))
}

/// A text whose entities stand beside it.
fn field(object: &Value, key: &str) -> String {
    with_entities(&object[key], &object[format!("{key}_entities")]).0
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn lines(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
