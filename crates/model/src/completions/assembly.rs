//! A reply, put together from its deltas.

use serde_json::Value;
use turngate_gateway::ports::OnStream;
use turngate_gateway::types::{Failure, FailureKind, Reply, Usage};

use super::kept::Kept;
use crate::calls::Delta;
use crate::draft::{Draft, Finish};
use crate::failure;
use crate::json::{list, text};

/// Some servers send the same reasoning in three fields.
const MAX_REASONING_BYTES: usize = 4 << 20;

pub(super) struct Assembly<'a> {
    draft: Draft<'a>,
    kept: Kept,
    reasoned: usize,
    /// The latest count, which includes the earlier ones.
    usage: Usage,
    stop: Option<Stop>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Complete,
    OutputLimit,
    Filtered,
}

impl<'a> Assembly<'a> {
    pub(super) fn new(on_stream: OnStream<'a>) -> Self {
        Self {
            draft: Draft::new(on_stream),
            kept: Kept::default(),
            reasoned: 0,
            usage: Usage::default(),
            stop: None,
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.stop.is_some()
    }

    pub(super) fn add_event(&mut self, name: Option<&str>, data: &str) -> Result<(), Failure> {
        let chunk = serde_json::from_str::<Value>(data);
        if name == Some("error") {
            let chunk = chunk.unwrap_or_else(|_| data.into());
            return Err(failure::reported(failure::error_in(&chunk).unwrap_or(&chunk)));
        }
        match chunk {
            Ok(chunk) => self.add_chunk(&chunk),
            // Skipping a damaged chunk would leave a hole in the answer that nobody could see.
            Err(error) if data.starts_with('{') && !self.is_finished() => {
                Err(failure::broken(format_args!("an event is not valid JSON ({error})")))
            }
            Err(_keep_alive) => Ok(()),
        }
    }

    /// Takes the whole response of a server that did not stream.
    pub(super) fn add_whole(&mut self, body: &str) -> Result<(), Failure> {
        let response = serde_json::from_str(body).unwrap_or(Value::Null);
        self.add_chunk(&response)?;
        let message = &first_choice(&response)["message"];
        if !message.is_object() {
            return Err(failure::unreadable(body));
        }
        self.add_prose(message)?;
        for (index, call) in (0..).zip(list(&message["tool_calls"])) {
            self.draft.add_call_delta(&Delta::read(call, Some(index)))?;
        }
        self.stop.get_or_insert(Stop::Complete);
        Ok(())
    }

    pub(super) fn into_reply(mut self, origin: &str) -> Result<Reply, Failure> {
        let stop = self.stop.ok_or_else(|| failure::broken("it has no finish reason"))?;
        self.draft.add_usage(self.usage);
        let finish = if stop == Stop::Complete { Finish::Complete } else { Finish::Cut };
        let (reply, extras) = self.draft.finish(finish)?;
        if stop == Stop::Filtered && reply.text.trim().is_empty() && reply.calls.is_empty() {
            return Err(Failure::new(FailureKind::Permanent, failure::FILTERED));
        }
        self.kept.calls = extras;
        Ok(Reply { provider: self.kept.store(origin), ..reply })
    }

    fn add_chunk(&mut self, chunk: &Value) -> Result<(), Failure> {
        let choice = first_choice(chunk);
        if let Some(error) = failure::error_in(chunk).or_else(|| failure::error_in(choice)) {
            return Err(failure::reported(error));
        }
        self.usage = usage(&chunk["usage"]).unwrap_or(self.usage);
        self.add_prose(&choice["delta"])?;
        for call in list(&choice["delta"]["tool_calls"]) {
            self.draft.add_call_delta(&Delta::read(call, call["index"].as_u64()))?;
        }
        let stop = match text(&choice["finish_reason"]) {
            "" => return Ok(()),
            reason @ ("error" | "abort" | "insufficient_system_resource") => {
                return Err(failure::broken(format_args!("its finish reason is {reason}")));
            }
            "length" | "model_length" => Stop::OutputLimit,
            "content_filter" => Stop::Filtered,
            _ => Stop::Complete,
        };
        // Proxies repeat a plain "stop" with the usage, which must not hide a cut.
        if matches!(self.stop, None | Some(Stop::Complete)) {
            self.stop = Some(stop);
        }
        Ok(())
    }

    fn add_prose(&mut self, delta: &Value) -> Result<(), Failure> {
        let kept = self.kept.add(delta);
        self.reasoned += kept;
        if self.reasoned > MAX_REASONING_BYTES {
            return Err(failure::too_large("the reasoning", MAX_REASONING_BYTES));
        }
        // Some servers send the same reasoning under both names.
        let plain = text(&delta["reasoning_content"]).len().max(text(&delta["reasoning"]).len());
        self.draft.hide(if plain > 0 { plain } else { kept });
        for part in list(&delta["content"]) {
            if part["type"] == "text" {
                self.add_text(text(&part["text"]))?;
            } else {
                self.draft.hide(part.to_string().len());
            }
        }
        self.add_text(text(&delta["content"]))?;
        self.add_text(text(&delta["refusal"]))
    }

    fn add_text(&mut self, piece: &str) -> Result<(), Failure> {
        if !piece.is_empty() {
            self.draft.count(piece.len())?;
            self.draft.add_text(piece);
        }
        Ok(())
    }
}

/// Other choices, which `n` in `params` asks for, would be mixed into the reply.
fn first_choice(chunk: &Value) -> &Value {
    let is_first = |choice: &&Value| choice["index"].as_u64().unwrap_or(0) == 0;
    list(&chunk["choices"]).iter().find(is_first).unwrap_or(&Value::Null)
}

fn usage(usage: &Value) -> Option<Usage> {
    let input = usage["prompt_tokens"].as_u64().unwrap_or(0);
    let output = usage["completion_tokens"].as_u64().unwrap_or(0);
    let cost = usage["cost"].as_f64().filter(|cost| *cost >= 0.0);
    // All zeros is how some servers say that they did not count.
    if input > 0 || output > 0 || cost.is_some() {
        Some(Usage { input, output, cost })
    } else {
        None
    }
}
