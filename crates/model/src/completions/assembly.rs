//! A reply, put together from its deltas.
//!
//! Chunks are read as loose JSON, because servers differ in what they omit, null or retype.

use serde_json::Value;
use turngate_gateway::model::{Failure, FailureKind, OnStream, Reply, Streamed, Usage};

use super::calls::{Calls, Delta};
use super::kept::Kept;
use crate::failure;
use crate::visible::{self, Filter, Finished};

/// Text and calls together: about twice what the largest models can write at once.
pub(crate) const MAX_REPLY_BYTES: usize = 1 << 20;
/// Some servers send the same reasoning in three fields.
const MAX_REASONING_BYTES: usize = 4 << 20;

pub(super) struct Assembly<'a> {
    on_stream: OnStream<'a>,
    text: Filter,
    kept: Kept,
    calls: Calls,
    written: usize,
    reasoned: usize,
    usage: Option<Usage>,
    finish: Option<Finish>,
}

#[derive(Clone, Copy, PartialEq)]
enum Finish {
    Complete,
    OutputLimit,
    Filtered,
}

impl<'a> Assembly<'a> {
    pub(super) fn new(on_stream: OnStream<'a>) -> Self {
        let (text, kept, calls) = (Filter::default(), Kept::default(), Calls::default());
        Self { on_stream, text, kept, calls, written: 0, reasoned: 0, usage: None, finish: None }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.finish.is_some()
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
            self.add_call(&Delta::read(call, Some(index)))?;
        }
        self.finish.get_or_insert(Finish::Complete);
        Ok(())
    }

    pub(super) fn into_reply(mut self, origin: &str) -> Result<Reply, Failure> {
        let finish = self.finish.ok_or_else(|| failure::broken("it has no finish reason"))?;
        let cut_short = finish != Finish::Complete;
        let (calls, extras): (Vec<_>, _) = self.calls.finish(cut_short).into_iter().unzip();
        self.kept.calls = extras;
        let Finished { rest, text, leaked } = self.text.finish();
        if leaked && calls.is_empty() {
            return Err(visible::leaked_call());
        }
        if !rest.is_empty() {
            (self.on_stream)(Streamed::Text(&rest));
        }
        if finish == Finish::Filtered && text.trim().is_empty() && calls.is_empty() {
            let detail = "the provider's content filter withheld the reply";
            return Err(Failure::new(FailureKind::Permanent, detail));
        }
        Ok(Reply { provider: self.kept.store(origin), text, calls, cut_short, usage: self.usage })
    }

    fn add_chunk(&mut self, chunk: &Value) -> Result<(), Failure> {
        let choice = first_choice(chunk);
        if let Some(error) = failure::error_in(chunk).or_else(|| failure::error_in(choice)) {
            return Err(failure::reported(error));
        }
        self.usage = usage(&chunk["usage"]).or(self.usage);
        self.add_prose(&choice["delta"])?;
        for call in list(&choice["delta"]["tool_calls"]) {
            self.add_call(&Delta::read(call, call["index"].as_u64()))?;
        }
        let finish = match text(&choice["finish_reason"]) {
            "" => return Ok(()),
            reason @ ("error" | "abort" | "insufficient_system_resource") => {
                return Err(failure::broken(format_args!("its finish reason is {reason}")));
            }
            "length" | "model_length" => Finish::OutputLimit,
            "content_filter" => Finish::Filtered,
            _ => Finish::Complete,
        };
        // Proxies repeat a plain "stop" with the usage, which must not hide a cut.
        self.finish = self.finish.filter(|earlier| *earlier != Finish::Complete).or(Some(finish));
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
        self.hide(if plain > 0 { plain } else { kept });
        for part in list(&delta["content"]) {
            if part["type"] == "text" {
                self.add_text(text(&part["text"]))?;
            } else {
                self.hide(part.to_string().len());
            }
        }
        self.add_text(text(&delta["content"]))?;
        self.add_text(text(&delta["refusal"]))
    }

    fn add_text(&mut self, piece: &str) -> Result<(), Failure> {
        if !piece.is_empty() {
            self.count(piece.len())?;
            let shown = self.text.push(piece);
            self.hide(piece.len().saturating_sub(shown.len()));
            if !shown.is_empty() {
                (self.on_stream)(Streamed::Text(&shown));
            }
        }
        Ok(())
    }

    fn add_call(&mut self, delta: &Delta<'_>) -> Result<(), Failure> {
        let kept = self.calls.add(delta);
        self.hide(delta.arguments.len());
        self.count(kept)
    }

    fn hide(&self, bytes: usize) {
        if bytes > 0 {
            (self.on_stream)(Streamed::Hidden(bytes));
        }
    }

    fn count(&mut self, bytes: usize) -> Result<(), Failure> {
        self.written += bytes;
        if self.written > MAX_REPLY_BYTES {
            return Err(failure::too_large("the reply", MAX_REPLY_BYTES));
        }
        Ok(())
    }
}

/// The others, which `n` in `params` asks for, would be mixed into it.
fn first_choice(chunk: &Value) -> &Value {
    let is_first = |choice: &&Value| choice["index"].as_u64().unwrap_or(0) == 0;
    list(&chunk["choices"]).iter().find(is_first).unwrap_or(&Value::Null)
}

fn usage(usage: &Value) -> Option<Usage> {
    let input = usage["prompt_tokens"].as_u64().unwrap_or(0);
    let output = usage["completion_tokens"].as_u64().unwrap_or(0);
    let cost = usage["cost"].as_f64().filter(|cost| *cost >= 0.0);
    // All zeros is how some servers say that they did not count.
    (input > 0 || output > 0 || cost.is_some()).then_some(Usage { input, output, cost })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
