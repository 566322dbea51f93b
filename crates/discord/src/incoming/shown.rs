//! Words for what a message shows beside its text: embeds, components and a poll.
//!
//! These are read field by field, so that one of an unknown shape costs nothing but itself.

use serde_json::Value;
use turngate_gateway::types::Attachment;

/// Those that show nothing but other components, or nothing at all: a row, a section, a separator and
/// a container. Menus that Discord fills by itself are among them.
const LAYOUT: [u64; 8] = [1, 5, 6, 7, 8, 9, 14, 17];

#[derive(Default)]
pub(super) struct Shown {
    pub(super) lines: Vec<String>,
    pub(super) files: Vec<Attachment>,
}

impl Shown {
    pub(super) fn line(&mut self, line: impl Into<String>) {
        self.lines.extend(Some(line.into()).filter(|it| !it.is_empty()));
    }

    pub(super) fn embed(&mut self, embed: &Value) {
        self.line(text(&embed["provider"]["name"]));
        self.line(linked(&embed["author"]["name"], &embed["author"]["url"]));
        self.line(linked(&embed["title"], &embed["url"]));
        self.line(text(&embed["description"]));
        for field in items(&embed["fields"]) {
            self.line(format!("{}: {}", text(&field["name"]), text(&field["value"])));
        }
        for kind in ["image", "thumbnail", "video", "audio"] {
            if let Some(url) = embed[kind]["url"].as_str() {
                self.line(format!("({kind}) {url}"));
            }
        }
        self.components(&embed["components"]);
        self.line(text(&embed["footer"]["text"]));
        self.line(text(&embed["timestamp"]));
    }

    /// JSON's own limit on nesting bounds the recursion.
    pub(super) fn components(&mut self, components: &Value) {
        items(components).for_each(|component| self.component(component));
    }

    /// Goes by the fields and not by the type, and so also reads a type that is newer than this code.
    fn component(&mut self, component: &Value) {
        let before = (self.lines.len(), self.files.len());
        self.line(text(&component["content"]));
        let label = component.get("label").or(component.get("placeholder"));
        if let Some(label) = label.or(component["emoji"].get("name")) {
            self.line(format!("(choice) {}", linked(label, &component["url"])));
        }
        self.line(text(&component["description"]));
        if let Some(media) = component.get("media").or(component.get("file")) {
            self.media(media, component);
        }
        for key in ["components", "items", "options", "groups"] {
            self.components(&component[key]);
        }
        if let Some(accessory) = component.get("accessory") {
            self.component(accessory);
        }
        if let Some(kind) = component["type"].as_u64().filter(|kind| !LAYOUT.contains(kind))
            && before == (self.lines.len(), self.files.len())
        {
            self.files.push(Attachment::unreadable(format!("component of type {kind}")));
        }
    }

    /// Only an upload lies on Discord's own hosts.
    fn media(&mut self, media: &Value, component: &Value) {
        let url = text(&media["url"]);
        if media["attachment_id"].is_null() {
            return self.line(format!("(image) {url}"));
        }
        self.files.push(Attachment {
            name: component["name"].as_str().unwrap_or("image").into(),
            mime: text(&media["content_type"]).into(),
            size: component["size"].as_u64().unwrap_or(0),
            source: url.into(),
        });
    }

    pub(super) fn poll(&mut self, poll: &Value) {
        self.line(format!("(poll) {}", text(&poll["question"]["text"])));
        for answer in items(&poll["answers"]) {
            let media = &answer["poll_media"];
            let label = format!("- {} {}", text(&media["text"]), text(&media["emoji"]["name"]));
            let count =
                items(&poll["results"]["answer_counts"]).find(|it| it["id"] == answer["answer_id"]);
            let votes = count.map(|it| format!(" (votes: {})", it["count"])).unwrap_or_default();
            self.line(format!("{}{votes}", label.trim_end()));
        }
    }
}

fn linked(label: &Value, url: &Value) -> String {
    match (text(label), text(url)) {
        ("", only) | (only, "") => only.into(),
        (label, url) => format!("[{label}]({url})"),
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
