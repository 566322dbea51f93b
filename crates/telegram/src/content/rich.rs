//! A rich message, which clients send for a formatted paste or a long text, as Markdown.

use serde::Deserialize;
use serde_json::Value;
use turngate_gateway::types::Attachment;

use super::{files, objects, text};
use crate::wire::{Entity, User};

/// Where a block or a span keeps what it shows, in the order in which that is shown.
const INNER: [&str; 11] = [
    "summary",
    "text",
    "alternative_text",
    "expression",
    "button",
    "buttons",
    "blocks",
    "items",
    "cells",
    "caption",
    "credit",
];

#[derive(Default)]
pub(super) struct Flattened {
    pub(super) text: String,
    /// Only those that can address the bot.
    pub(super) mentions: Vec<Entity>,
    pub(super) files: Vec<Attachment>,
    /// The length of `text` in UTF-16 units.
    units: usize,
}

/// JSON's own limit on nesting bounds the recursion.
pub(super) fn flatten(rich_message: &Value) -> Flattened {
    let mut flattened = Flattened::default();
    flattened.blocks(&rich_message["blocks"], "");
    flattened.text.truncate(flattened.text.trim_end().len());
    flattened
}

impl Flattened {
    fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.units += text.encode_utf16().count();
    }

    fn end_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.push("\n");
        }
    }

    /// `indent` stands before the items of a list among them.
    fn blocks(&mut self, blocks: &Value, indent: &str) {
        for block in blocks.as_array().into_iter().flatten() {
            self.block(block, indent);
            self.end_line();
        }
    }

    fn block(&mut self, block: &Value, indent: &str) {
        match text(&block["type"]) {
            "heading" => {
                let size = block["size"].as_u64().and_then(|it| usize::try_from(it).ok());
                self.around(&format!("{} ", "#".repeat(size.unwrap_or(1).clamp(1, 6))), block, "");
            }
            "pre" => self.around(&format!("```{}\n", text(&block["language"])), block, "\n```"),
            "blockquote" | "expandable_blockquote" | "pullquote" => self.around("«", block, "»"),
            "divider" => self.push("---"),
            "list" => self.list(block, indent),
            "table" => self.table(block),
            "anchor" => {}
            kind => {
                let before = (self.units, self.files.len());
                self.files.extend(files::of(block));
                self.push(&objects::described(block).unwrap_or_default());
                self.inner(block);
                if before == (self.units, self.files.len()) && block.get("text").is_none() {
                    self.files.push(Attachment::unreadable(kind.replace('_', " ")));
                }
            }
        }
    }

    fn list(&mut self, list: &Value, indent: &str) {
        for item in list["items"].as_array().into_iter().flatten() {
            let label = Some(text(&item["label"])).filter(|it| !it.is_empty()).unwrap_or("-");
            let checkbox = match (item["has_checkbox"] == true, item["is_checked"] == true) {
                (false, _) => "",
                (true, false) => "[ ] ",
                (true, true) => "[x] ",
            };
            self.end_line();
            self.push(&format!("{indent}{label} {checkbox}"));
            self.blocks(&item["blocks"], &format!("{indent}  "));
        }
    }

    fn table(&mut self, table: &Value) {
        self.span(&table["caption"]);
        for row in table["cells"].as_array().into_iter().flatten() {
            self.end_line();
            for cell in row.as_array().into_iter().flatten() {
                self.around("| ", cell, " ");
            }
            self.push("|");
        }
    }

    fn span(&mut self, span: &Value) {
        let offset = self.units;
        match (span, text(&span["type"])) {
            (Value::String(plain), _) => self.push(plain),
            (Value::Array(spans), _) => spans.iter().for_each(|it| self.span(it)),
            (_, "code") => self.around("`", span, "`"),
            (_, "strikethrough") => self.around("~~", span, "~~"),
            (_, "superscript") => self.around("^(", span, ")"),
            (_, kind @ ("mention" | "text_mention")) => {
                self.around(if kind == "mention" { "" } else { "@" }, span, "");
                let (length, user) = (self.units - offset, User::deserialize(&span["user"]).ok());
                self.mentions.push(Entity {
                    kind: kind.into(),
                    offset,
                    length,
                    user,
                    ..Entity::default()
                });
            }
            _ => {
                let target = ["url", "email_address", "phone_number"].map(|key| &span[key]);
                match target.into_iter().find(|it| it.is_string() && **it != span["text"]) {
                    Some(target) => self.around("[", span, &format!("]({})", text(target))),
                    None => self.inner(span),
                }
            }
        }
    }

    fn around(&mut self, before: &str, node: &Value, after: &str) {
        self.push(before);
        self.inner(node);
        self.push(after);
    }

    /// This also reads a node of a type that is newer than this code.
    fn inner(&mut self, node: &Value) {
        let parts = INNER.into_iter().filter_map(|key| Some((key, node.get(key)?)));
        for (number, (key, part)) in parts.enumerate() {
            if number > 0 {
                self.end_line();
            }
            match key {
                "blocks" | "items" | "buttons" => self.blocks_or_spans(part),
                _ => self.span(part),
            }
        }
    }

    /// Buttons and items have no type of their own.
    fn blocks_or_spans(&mut self, nodes: &Value) {
        for (number, node) in nodes.as_array().into_iter().flatten().enumerate() {
            if number > 0 {
                self.end_line();
            }
            if node["type"].is_string() { self.block(node, "") } else { self.span(node) }
        }
    }
}
