//! All that a person can see in a message: its text, its files, and the message that it quotes.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use turngate_gateway::types::{Attachment, Extras, Id, Quote, Writer};

use super::Directory;
use super::mentions::Names;
use super::model::User;
use super::shown::{Shown, items};

/// The part that a message, a quoted message and a forwarded one have in common.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Content {
    #[serde(rename = "content")]
    pub(crate) text: String,
    pub(super) mentions: Vec<User>,
    attachments: Vec<File>,
    embeds: Value,
    components: Value,
    poll: Value,
    sticker_items: Vec<Sticker>,
    activity: Option<IgnoredAny>,
    shared_client_theme: Option<IgnoredAny>,
    message_snapshots: Vec<Snapshot>,
}

/// The message that is replied to. Discord leaves it empty unless the bot may read it.
#[derive(Debug, Deserialize)]
pub(crate) struct Quoted {
    id: Option<String>,
    pub(crate) author: Option<User>,
    #[serde(flatten)]
    pub(super) content: Content,
}

#[derive(Debug, Deserialize)]
struct Snapshot {
    message: Forwarded,
}

#[derive(Debug, Deserialize)]
struct Forwarded {
    timestamp: Option<Timestamp>,
    #[serde(flatten)]
    content: Content,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct File {
    filename: String,
    /// The name without its extension, where `filename` has lost its accents.
    title: Option<String>,
    /// What its sender wrote about it for those who cannot see it.
    description: Option<String>,
    content_type: Option<String>,
    size: u64,
    url: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Sticker {
    name: String,
}

impl Content {
    /// As a message looks whose content Discord withholds.
    pub(super) fn is_blank(&self) -> bool {
        let Shown { lines, files } = self.beside_text(true);
        self.text.is_empty()
            && lines.is_empty()
            && files.is_empty()
            && self.forwarded().is_none_or(|it| it.content.is_blank())
    }

    pub(super) fn is_only_a_sticker(&self) -> bool {
        self.text.is_empty() && self.attachments.is_empty() && !self.sticker_items.is_empty()
    }

    /// `text` is the message's own, or what is left of that without the bot's name. A person's embeds
    /// are previews of their links, which whoever owns the page has written.
    pub(super) fn words_after(&self, text: &str, with_embeds: bool) -> String {
        let own = Some(text.to_owned()).filter(|it| !it.is_empty());
        own.into_iter().chain(self.beside_text(with_embeds).lines).collect::<Vec<_>>().join("\n")
    }

    pub(super) fn extras(&self, replied_to: Option<&Quoted>, names: Names<'_>) -> Extras {
        let mut extras = Extras { attachments: self.beside_text(false).files, ..Extras::default() };
        // A forward does not say who wrote the original.
        let forward = self.forwarded().or_else(|| replied_to?.content.forwarded());
        let reply = replied_to.map(|quoted| (&quoted.content, quoted.author.as_ref()));
        let quoted = forward.map(|it| (&it.content, None)).or(reply);
        if let Some((content, author)) = quoted.filter(|(content, _)| !content.is_blank()) {
            extras.quote = Some(Quote {
                author: author.map_or("someone", User::name).to_owned(),
                text: names.put_into(&content.words_after(&content.text, true), &content.mentions),
                forwarded: forward.is_some(),
                sent_at: forward.and_then(|it| it.timestamp),
                writer: replied_to
                    .filter(|_| forward.is_none())
                    .map_or(Writer::Outsider, |quoted| quoted.writer(names.directory)),
            });
            extras.attachments.extend(content.beside_text(true).files);
        }
        extras
    }

    fn forwarded(&self) -> Option<&Forwarded> {
        self.message_snapshots.first().map(|it| &it.message)
    }

    fn beside_text(&self, with_embeds: bool) -> Shown {
        let mut shown = Shown::default();
        for file in &self.attachments {
            shown.files.push(file.attachment());
            if let Some(description) = &file.description {
                shown.line(format!("(about {}) {description}", file.filename));
            }
        }
        for sticker in &self.sticker_items {
            shown.line(format!("(sticker) {}", sticker.name));
        }
        if self.poll.is_object() {
            shown.poll(&self.poll);
        }
        items(&self.embeds).filter(|_| with_embeds).for_each(|embed| shown.embed(embed));
        shown.components(&self.components);
        let invitation = self.activity.map(|_| "invitation to an activity");
        let unreadable = invitation.into_iter().chain(self.shared_client_theme.map(|_| "theme"));
        shown.files.extend(unreadable.map(Attachment::unreadable));
        shown
    }
}

impl Quoted {
    fn writer(&self, directory: &Directory) -> Writer {
        match (&self.author, &self.id) {
            // Whoever owns a page has written its preview.
            _ if items(&self.content.embeds).next().is_some() => Writer::Outsider,
            (Some(user), Some(id)) if Some(user.id) == directory.bot() => Writer::Us(Id::new(id)),
            (Some(user), _) if !user.bot => Writer::Person(Id::new(user.id)),
            _ => Writer::Outsider,
        }
    }
}

impl File {
    fn attachment(&self) -> Attachment {
        let declared = self.content_type.as_deref().and_then(|it| it.split(';').next());
        let name = match (&self.title, self.filename.rsplit_once('.')) {
            (Some(title), Some((_, extension))) => format!("{title}.{extension}"),
            _ => self.filename.clone(),
        };
        let mime = declared.unwrap_or_default().trim().to_ascii_lowercase();
        Attachment { name, mime, size: self.size, source: self.url.clone() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn extras(message: Value, replied_to: Value) -> Extras {
        let replied_to: Option<Quoted> = from_value(replied_to).unwrap();
        let names = Names { directory: &Directory::default(), guild: None, chat: 1.into() };
        from_value::<Content>(message).unwrap().extras(replied_to.as_ref(), names)
    }

    #[test]
    fn a_quote_is_a_persons_only_without_the_previews_of_their_links() {
        let person = json!({ "id": "7", "username": "ann" });
        for (fields, writer) in [
            (json!({}), Writer::Person(Id::new(7))),
            (json!({ "embeds": [{ "description": "the page's words" }] }), Writer::Outsider),
            (json!({ "author": { "id": "8", "username": "bot", "bot": true } }), Writer::Outsider),
            (json!({ "message_snapshots": [{ "message": { "content": "a" } }] }), Writer::Outsider),
        ] {
            let mut quoted = json!({ "id": "1", "author": person, "content": "https://a" });
            quoted.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            assert_eq!(extras(json!({}), quoted).quote.unwrap().writer, writer, "{fields}");
        }
    }

    #[test]
    fn a_file_has_the_name_that_people_see_and_a_bare_type() {
        let file = json!({"filename": "Mrz.csv", "title": "März", "content_type": "text/CSV; charset=utf-8"});
        let read = extras(json!({"attachments": [file]}), Value::Null).attachments.remove(0);
        assert_eq!((&*read.name, &*read.mime), ("März.csv", "text/csv"));
    }

    #[test]
    fn each_kind_of_content_is_read_in_a_quote_in_a_forward_and_in_a_quote_of_a_forward() {
        let embed = json!({
            "author": {"name": "Monitor"}, "title": "Disk full", "url": "https://a", "description": "98%",
            "fields": [{"name": "Host", "value": "db-7"}], "image": {"url": "https://b"}, "footer": {"text": "v2"},
        });
        let button = json!({"type": 2, "label": "Open", "url": "https://a"});
        let section = json!({"type": 9, "components": [{"type": 10, "content": "Failed"}], "accessory": button});
        let upload =
            json!({"type": 13, "name": "log.txt", "file": {"url": "u", "attachment_id": "1"}});
        let menu = json!({"type": 3, "placeholder": "Size", "options": [{"label": "S"}]});
        let poll = json!({
            "question": {"text": "Tea?"}, "answers": [{"answer_id": 1, "poll_media": {"text": "yes"}}],
            "results": {"answer_counts": [{"id": 1, "count": 2}]},
        });
        for (content, words, file) in [
            (
                json!({"embeds": [embed]}),
                "Monitor\n[Disk full](https://a)\n98%\nHost: db-7\n(image) https://b\nv2",
                None,
            ),
            (
                json!({"components": [{"type": 17, "components": [section, {"type": 14}]}]}),
                "Failed\n(choice) [Open](https://a)",
                None,
            ),
            (json!({"components": [upload]}), "", Some("log.txt")),
            (
                json!({"components": [{"type": 1, "components": [menu]}]}),
                "(choice) Size\n(choice) S",
                None,
            ),
            (json!({"components": [{"type": 99, "content": "new"}]}), "new", None),
            (
                json!({"components": [{"type": 99, "hologram": {}}]}),
                "",
                Some("component of type 99"),
            ),
            (json!({"content": "vote", "poll": poll}), "vote\n(poll) Tea?\n- yes (votes: 2)", None),
            (json!({"sticker_items": [{"name": "wave"}]}), "(sticker) wave", None),
            (
                json!({"attachments": [{"filename": "a.png", "description": "a cat"}]}),
                "(about a.png) a cat",
                Some("a.png"),
            ),
            (json!({"activity": {"type": 1}}), "", Some("invitation to an activity")),
        ] {
            let mut original = content.clone();
            original["timestamp"] = "2027-01-01T00:00:00Z".into();
            let forward = json!({"message_snapshots": [{"message": original}]});
            for (read, is_forward) in [
                (extras(json!({}), content), false),
                (extras(forward.clone(), Value::Null), true),
                (extras(json!({}), forward), true),
            ] {
                let quote = read.quote.unwrap();
                assert_eq!(
                    (&*quote.text, quote.forwarded, quote.sent_at.is_some()),
                    (words, is_forward, is_forward)
                );
                assert_eq!(read.attachments.first().map(|it| &*it.name), file);
            }
        }
    }
}
