//! Keeping the chat going when a provider refuses a request over its tools.
//!
//! Such a refusal is free and comes at once, so the same attempt goes on with a changed list. A change
//! is kept for later requests only once it has been accepted, so that one odd conversation cannot take
//! tools from all the others. After an hour the tools are tried as they are again, in case the refusal
//! was an outage in disguise.

mod complaint;
mod repairs;

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::warn;
use turngate_gateway::ports::{Model, ModelRequest, OnStream, Streamed};
use turngate_gateway::types::{Failure, Item, Reply, Tool};
use turngate_gateway::util::text::first_chars;

use self::complaint::Complaint;
use self::repairs::Repairs;
use crate::schema;

/// The most requests that one attempt makes.
const MAX_REQUESTS: usize = 32;
/// How many accepted lists, and plain copies of tools, are remembered.
const MAX_REMEMBERED: usize = 4096;
const REPAIRS_LAST: Duration = Duration::from_hours(1);
/// The most that Azure takes.
const MAX_PLAIN_DESCRIPTION_CHARS: usize = 1024;

pub(crate) struct RefusedTools {
    model: Box<dyn Model>,
    name: String,
    /// Whether the format sends a tool at all. A refusal counts only those that it does.
    is_sent: fn(&Tool) -> bool,
    repairs: Mutex<Repairs>,
    /// When an attempt last began without any.
    began_afresh: Mutex<Instant>,
    accepted_lists: Mutex<HashSet<u64>>,
    /// By name, each after its original. A list that is made of the same copies is written only once.
    plain_copies: Mutex<HashMap<String, [Arc<Tool>; 2]>>,
}

#[async_trait]
impl Model for RefusedTools {
    async fn attempt(
        &self,
        request: ModelRequest<'_>,
        on_stream: OnStream<'_>,
    ) -> Result<Reply, Failure> {
        if request.tools.is_empty() {
            return self.model.attempt(request, on_stream).await;
        }
        let has_written = AtomicBool::new(false);
        let on_stream = |piece: Streamed<'_>| {
            has_written.fetch_or(!matches!(piece, Streamed::Hidden(0)), Ordering::Relaxed);
            on_stream(piece);
        };
        // A refusal in unclear words may be about a file, so such a request tries nothing out.
        let has_files =
            request.history.iter().filter_map(Item::content).any(|it| !it.media.is_empty());
        let before = self.repairs.lock().clone();
        let mut repairs = if !has_files && self.begins_afresh(&before) {
            Repairs::default()
        } else {
            before.clone()
        };
        repairs.try_next_suspects();
        let mut requests = 1;
        loop {
            let mut chosen = repairs.choose(request.tools);
            let tools: Vec<_> = chosen.iter().map(|tool| self.as_sent(tool, &repairs)).collect();
            let list = fingerprint(&tools);
            let failure = match self
                .model
                .attempt(ModelRequest { tools: &tools, ..request }, &on_stream)
                .await
            {
                Ok(reply) => {
                    self.note_accepted(list);
                    // Without tools the history's calls may be written differently too.
                    let is_proof = !tools.is_empty() || !has_calls(request.history);
                    self.keep(&before, repairs.accepted(&before, is_proof));
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            if tools.is_empty() || has_written.load(Ordering::Relaxed) {
                return Err(failure);
            }
            chosen.retain(|tool| (self.is_sent)(tool));
            let complaint = match Complaint::of(&failure, &chosen, request.may_call) {
                Some(Complaint::Unclear) if has_files => return Err(failure),
                Some(Complaint::TakesNone) if request.has_fallback => return Err(failure),
                Some(Complaint::Unclear | Complaint::Unnamed)
                    if self.accepted_lists.lock().contains(&list) =>
                {
                    return Err(failure);
                }
                complaint => complaint.ok_or_else(|| failure.clone())?,
            };
            requests += 1;
            if requests < MAX_REQUESTS {
                repairs.answer(complaint, &chosen, &failure);
            } else {
                repairs.offer_none_once();
            }
        }
    }

    fn refused_tools(&self) -> Option<String> {
        let notes = [self.repairs.lock().describe(), self.model.refused_tools()];
        notes.into_iter().flatten().reduce(|one, other| format!("{one}. Also, {other}"))
    }
}

impl RefusedTools {
    pub(crate) fn new(model: Box<dyn Model>, name: String, is_sent: fn(&Tool) -> bool) -> Self {
        Self {
            model,
            name,
            is_sent,
            repairs: Mutex::default(),
            began_afresh: Instant::now().into(),
            accepted_lists: Mutex::default(),
            plain_copies: Mutex::default(),
        }
    }

    fn begins_afresh(&self, kept: &Repairs) -> bool {
        let mut began = self.began_afresh.lock();
        let is_due = *kept == Repairs::default() || began.elapsed() >= REPAIRS_LAST;
        if is_due {
            *began = Instant::now();
        }
        is_due
    }

    fn as_sent(&self, tool: &Arc<Tool>, repairs: &Repairs) -> Arc<Tool> {
        if !repairs.is_plain(tool) {
            return Arc::clone(tool);
        }
        let mut copies = self.plain_copies.lock();
        if let Some([_, copy]) = copies.get(&tool.name).filter(|[of, _]| Arc::ptr_eq(of, tool)) {
            return Arc::clone(copy);
        }
        if copies.len() >= MAX_REMEMBERED {
            copies.clear();
        }
        let copy = Arc::new(plain(tool));
        copies.insert(tool.name.clone(), [Arc::clone(tool), Arc::clone(&copy)]);
        copy
    }

    fn note_accepted(&self, list: u64) {
        let mut lists = self.accepted_lists.lock();
        if lists.len() >= MAX_REMEMBERED {
            lists.clear();
        }
        lists.insert(list);
    }

    fn keep(&self, before: &Repairs, repairs: Repairs) {
        let mut kept = self.repairs.lock();
        // Another request may have learnt the same, or more, meanwhile.
        if repairs == *before || *kept != *before {
            return;
        }
        if let Some(change) = repairs.describe().filter(|_| repairs.is_news_after(before)) {
            warn!(model = self.name, "the provider refuses tools, so {change}");
        }
        *kept = repairs;
    }
}

/// The tool in the form that the most providers take.
fn plain(tool: &Tool) -> Tool {
    let description = match tool.description.trim() {
        // Bedrock refuses an empty one.
        "" => &tool.remote_name,
        text => first_chars(text, MAX_PLAIN_DESCRIPTION_CHARS),
    };
    Tool {
        description: description.into(),
        schema: schema::plain(&tool.schema).into(),
        ..tool.clone()
    }
}

/// A catalogue keeps a tool at one address for as long as it does not change.
fn fingerprint(tools: &[Arc<Tool>]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for tool in tools {
        (Arc::as_ptr(tool).addr(), &tool.name).hash(&mut hasher);
    }
    hasher.finish()
}

fn has_calls(history: &[Item]) -> bool {
    history.iter().any(|item| matches!(item, Item::Result { .. }))
}

#[cfg(test)]
mod tests;
