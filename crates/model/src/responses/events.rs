//! From the events of a response to its items.

use serde_json::Value;
use turngate_gateway::types::Failure;

use crate::blocks::Decoder;
use crate::draft::Draft;
use crate::finish::Finish;
use crate::json::{list, text};
use crate::{failure, usage};

#[derive(Default)]
pub(crate) struct Events {
    /// Bytes of text streamed since the last message was done.
    streamed: usize,
}

impl Decoder for Events {
    fn event(&mut self, event: &Value, draft: &mut Draft<'_>) -> Result<Option<Finish>, Failure> {
        match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.add_text(text(&event["delta"]), draft)?;
            }
            "response.output_item.done" => self.add_item(&event["item"], draft)?,
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let response = &event["response"];
                let status = response["status"].as_str().or(kind.strip_prefix("response."));
                return self.finish(response, status, draft).map(Some);
            }
            _ => draft.hide(text(&event["delta"]).len()),
        }
        Ok(None)
    }

    fn whole(&mut self, body: &Value, draft: &mut Draft<'_>) -> Result<Option<Finish>, Failure> {
        if !body["output"].is_array() {
            return Ok(None);
        }
        self.finish(body, body["status"].as_str(), draft).map(Some)
    }
}

impl Events {
    fn add_text(&mut self, piece: &str, draft: &mut Draft<'_>) -> Result<(), Failure> {
        draft.count(piece.len())?;
        if self.streamed == 0 && !piece.is_empty() {
            draft.begin_paragraph();
        }
        self.streamed += piece.len();
        draft.add_text(piece);
        Ok(())
    }

    fn add_item(&mut self, item: &Value, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let mut counted = 0;
        match text(&item["type"]) {
            "message" => {
                if self.streamed == 0 {
                    for part in list(&item["content"]) {
                        let words = part["text"].as_str().unwrap_or(text(&part["refusal"]));
                        self.add_text(words, draft)?;
                    }
                }
                counted = std::mem::take(&mut self.streamed);
            }
            "function_call" if item["status"] != "incomplete" => {
                let arguments = match &item["arguments"] {
                    parsed @ Value::Object(_) => &parsed.to_string(),
                    written => text(written),
                };
                draft.add_call(text(&item["call_id"]), text(&item["name"]), arguments);
            }
            "reasoning" => {}
            _ => return Ok(()),
        }
        draft.count(item.to_string().len().saturating_sub(counted))?;
        draft.blocks.push(item.clone());
        Ok(())
    }

    fn finish(
        &mut self,
        response: &Value,
        status: Option<&str>,
        draft: &mut Draft<'_>,
    ) -> Result<Finish, Failure> {
        if let Some(error) = failure::error_in(response) {
            return Err(failure::reported(error));
        }
        let finish = match status {
            Some("incomplete") => match text(&response["incomplete_details"]["reason"]) {
                "" => Finish::Cut,
                reason => Some(Finish::of(reason)?)
                    .filter(|it| *it != Finish::Complete)
                    .unwrap_or(Finish::Cut),
            },
            Some("completed") | None => Finish::Complete,
            Some(_) => return Err(failure::broken("the provider did not complete it")),
        };
        // Some servers give their items only here.
        if draft.blocks.is_empty() {
            list(&response["output"]).iter().try_for_each(|item| self.add_item(item, draft))?;
        }
        draft.add_usage(usage::read(&response["usage"]));
        Ok(finish)
    }
}
