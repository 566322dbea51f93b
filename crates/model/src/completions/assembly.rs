//! A reply, put together from its deltas.

use serde_json::Value;
use turngate_gateway::ports::OnStream;
use turngate_gateway::types::{Failure, Reply, Usage};

use super::kept::Kept;
use crate::calls::Delta;
use crate::draft::Draft;
use crate::finish::Finish;
use crate::json::{list, text};
use crate::{failure, usage};

/// Some servers send the same reasoning in three fields.
const MAX_REASONING_BYTES: usize = 4 << 20;

pub(super) struct Assembly<'a> {
    draft: Draft<'a>,
    kept: Kept,
    reasoned: usize,
    /// The latest count, which includes the earlier ones.
    usage: Usage,
    /// The latest chunk had the usage, and no choice.
    has_closing_usage: bool,
    finish: Option<Finish>,
    /// The usage has a field of Claude's, whatever name a proxy gives the model.
    pub(super) is_from_claude: bool,
}

impl<'a> Assembly<'a> {
    pub(super) fn new(on_stream: OnStream<'a>) -> Self {
        Self {
            draft: Draft::new(on_stream),
            kept: Kept::default(),
            reasoned: 0,
            usage: Usage::default(),
            has_closing_usage: false,
            finish: None,
            is_from_claude: false,
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.finish.is_some()
    }

    /// Takes the stream's `[DONE]`. Snowflake ends with that and the usage alone, and so only the
    /// usage tells whether the reply met our `max_output`.
    pub(super) fn add_done(&mut self, max_output: Option<u64>) {
        if self.has_closing_usage {
            let is_cut = max_output.is_some_and(|max| self.usage.output >= max);
            self.finish.get_or_insert(if is_cut { Finish::Cut } else { Finish::Complete });
        }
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
        self.finish.get_or_insert(Finish::Complete);
        Ok(())
    }

    pub(super) fn into_reply(mut self, origin: &str) -> Result<Reply, Failure> {
        let finish = self.finish.ok_or_else(|| failure::broken("it has no finish reason"))?;
        self.draft.add_usage(self.usage);
        let (reply, extras) = self.draft.finish(finish)?;
        self.kept.calls = extras;
        Ok(Reply { provider: self.kept.store(origin), ..reply })
    }

    fn add_chunk(&mut self, chunk: &Value) -> Result<(), Failure> {
        let choice = first_choice(chunk);
        if let Some(error) = failure::error_in(chunk).or_else(|| failure::error_in(choice)) {
            return Err(failure::reported(error));
        }
        let places = [&chunk["usage"], &chunk["x_groq"]["usage"], &choice["usage"]];
        let counted = places.into_iter().find(|it| it.is_object()).unwrap_or(&Value::Null);
        self.has_closing_usage = counted.is_object() && choice.is_null();
        if counted.is_object() {
            self.is_from_claude |= counted["cache_creation_input_tokens"].is_u64();
            self.usage = Some(usage::read(counted))
                .filter(|it| *it != Usage::default())
                .unwrap_or(self.usage);
        }
        self.add_prose(&choice["delta"])?;
        for call in list(&choice["delta"]["tool_calls"]) {
            self.draft.add_call_delta(&Delta::read(call, call["index"].as_u64()))?;
        }
        let finish = match text(&choice["finish_reason"]) {
            "" | "null" | "none" => return Ok(()),
            reason => Finish::of(reason)?,
        };
        // Proxies repeat a plain "stop" with the usage, which must not hide a cut.
        if matches!(self.finish, None | Some(Finish::Complete)) {
            self.finish = Some(finish);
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
