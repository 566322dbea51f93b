//! From the events of a message to its blocks.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use turngate_gateway::types::{Failure, Usage};

use crate::blocks::Decoder;
use crate::draft::Draft;
use crate::finish::Finish;
use crate::json::{list, text};
use crate::{failure, usage};

const COUNTERS: [&str; 4] =
    ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];

#[derive(Default)]
pub(crate) struct Events {
    /// By index, since some servers keep several open at once.
    blocks: BTreeMap<u64, Block>,
    counts: [u64; COUNTERS.len()],
    /// What the provider's own steps used, such as its compaction. The counts leave that out.
    used_beside: Usage,
    cost: Option<f64>,
    stop_reason: String,
}

struct Block {
    fields: Map<String, Value>,
    partial_json: String,
}

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft<'_>) -> Result<Option<Finish>, Failure> {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "message_start" => self.note_usage(&event["message"]["usage"]),
            "content_block_start" => self.start(index, &event["content_block"], draft)?,
            "content_block_delta" => self.extend(index, &event["delta"], draft)?,
            "message_delta" => {
                self.note_usage(&event["usage"]);
                if let Some(reason) = event["delta"]["stop_reason"].as_str() {
                    self.stop_reason = reason.into();
                }
            }
            "message_stop" => return self.finish(draft).map(Some),
            _ => {}
        }
        Ok(None)
    }

    fn whole(&mut self, body: &Value, draft: &mut Draft<'_>) -> Result<Option<Finish>, Failure> {
        if !body["content"].is_array() {
            return Ok(None);
        }
        for (index, block) in (0..).zip(list(&body["content"])) {
            self.start(index, block, draft)?;
        }
        self.note_usage(&body["usage"]);
        self.stop_reason = body["stop_reason"].as_str().unwrap_or("end_turn").into();
        self.finish(draft).map(Some)
    }
}

impl Events {
    fn start(&mut self, index: u64, block: &Value, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let Some(fields) = block.as_object().cloned() else { return Ok(()) };
        draft.count(block.to_string().len())?;
        if block["type"] == "text" {
            // Neighbouring text blocks are one passage, split at its citations.
            let last = self.blocks.values().next_back().and_then(|it| it.fields.get("type"));
            if last.is_none_or(|kind| kind != "text") {
                draft.begin_paragraph();
            }
            draft.add_text(text(&block["text"]));
        }
        self.blocks.insert(index, Block { fields, partial_json: String::new() });
        Ok(())
    }

    fn extend(&mut self, index: u64, delta: &Value, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let field = match text(&delta["type"]) {
            "text_delta" => "text",
            "thinking_delta" => "thinking",
            "signature_delta" => "signature",
            "input_json_delta" => "partial_json",
            _ => return Ok(()),
        };
        let block = self.blocks.get_mut(&index);
        let block = block.ok_or_else(|| failure::broken("a block's start is missing"))?;
        let piece = text(&delta[field]);
        draft.count(piece.len())?;
        match field {
            "text" => draft.add_text(piece),
            "signature" => {}
            _ => draft.hide(piece.len()),
        }
        if field == "partial_json" {
            block.partial_json.push_str(piece);
        } else if let Some(Value::String(so_far)) = block.fields.get_mut(field) {
            so_far.push_str(piece);
        } else {
            block.fields.insert(field.into(), piece.into());
        }
        Ok(())
    }

    /// Each count is a total so far, and an event may leave any of them out.
    fn note_usage(&mut self, usage: &Value) {
        let steps = usage["iterations"].as_array();
        // The counts beside the steps are final, and a zero among them is meant.
        let is_final = steps.is_some_and(|steps| !steps.is_empty());
        for (count, name) in self.counts.iter_mut().zip(COUNTERS) {
            *count = usage[name].as_u64().filter(|new| *new > 0 || is_final).unwrap_or(*count);
        }
        self.cost = usage::cost(usage).or(self.cost);
        if let Some(steps) = steps {
            self.used_beside = Usage::default();
            for step in steps.iter().filter(|step| step["type"] != "message") {
                self.used_beside += used(COUNTERS.map(|name| step[name].as_u64().unwrap_or(0)));
            }
        }
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<Finish, Failure> {
        let finish = match self.stop_reason.as_str() {
            "" => return Err(failure::broken("it has no stop reason")),
            "pause_turn" => Finish::Paused,
            reason => Finish::of(reason)?,
        };
        let mut blocks = std::mem::take(&mut self.blocks).into_values().peekable();
        while let Some(Block { fields, partial_json }) = blocks.next() {
            let mut block = Value::Object(fields);
            // A block starts with an empty input, which says nothing if the cut came next.
            let is_whole =
                !matches!(finish, Finish::Cut | Finish::Unknown) || blocks.peek().is_some();
            let arguments = match &block["input"] {
                _ if !partial_json.is_empty() || !is_whole => partial_json,
                Value::Null => "{}".into(),
                input => input.to_string(),
            };
            if block["type"] == "tool_use" {
                draft.add_call(text(&block["id"]), text(&block["name"]), &arguments);
            }
            if text(&block["type"]).ends_with("tool_use") {
                block["input"] = serde_json::from_str(&arguments).unwrap_or(Map::new().into());
            }
            draft.blocks.push(block);
        }
        draft.add_usage(Usage { cost: self.cost, ..used(self.counts) });
        draft.add_usage(self.used_beside);
        Ok(finish)
    }
}

fn used([plain, cached, cache_written, output]: [u64; COUNTERS.len()]) -> Usage {
    let input = plain.saturating_add(cached).saturating_add(cache_written);
    Usage { input, output, cached, cache_written, cost: None }
}
