//! Tries an endpoint out, for `init` and `doctor`. Everything here ends within a stated time.

mod survey;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Map, json};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use turngate_gateway::ports::{Model, ModelRequest, Streamed};
use turngate_gateway::types::{Effect, Failure, FailureKind, Fix, Item, Tool};
use turngate_gateway::util::text::HumanDuration;

pub use self::survey::{Server, Window, is_same_model, models, window};
use crate::Endpoint;

const TOOL: &str = "clock__now";
const TOOL_QUESTION: &str = "What time is it in Paris? Call the tool clock__now to find out.";
const PLAIN_QUESTION: &str = "Reply with the word OK.";
/// A model that has written this much text is not about to call anything, and is not paid to go on.
const MAX_TEXT_BYTES: usize = 1000;

/// A model has answered.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub took: Duration,
    pub tools: ToolUse,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ToolUse {
    Calls,
    /// It answered in words, though it was told to call a tool.
    Ignores,
    /// The server takes a request only without tools. This is what it said to one with them.
    Refuses(Failure),
    /// It was still writing when the time was up.
    Unknown,
}

/// Makes one small request as a turn would, and a second, without tools, if that is refused.
pub async fn ask(
    http: &reqwest::Client,
    endpoint: &Endpoint,
    limit: Duration,
) -> Result<Answer, Failure> {
    let model = crate::client(http.clone(), endpoint.clone());
    let began = Instant::now();
    let tools = match attempt(&*model, TOOL_QUESTION, &[clock()], began, limit).await {
        Err(refusal) if refusal.kind == FailureKind::Permanent => {
            attempt(&*model, PLAIN_QUESTION, &[], began, limit).await?;
            ToolUse::Refuses(refusal)
        }
        Ok(ToolUse::Ignores) if let Some(change) = model.refused_tools() => {
            ToolUse::Refuses(Failure::new(FailureKind::Permanent, change))
        }
        outcome => outcome?,
    };
    Ok(Answer { took: began.elapsed(), tools })
}

/// Asks for one word, with the tools that a turn would offer. Says what had to be done to them.
pub async fn offer(
    http: &reqwest::Client,
    endpoint: &Endpoint,
    tools: &[Arc<Tool>],
    limit: Duration,
) -> Result<Option<String>, Failure> {
    let model = crate::client(http.clone(), endpoint.clone());
    attempt(&*model, PLAIN_QUESTION, tools, Instant::now(), limit).await?;
    Ok(model.refused_tools())
}

async fn attempt(
    model: &dyn Model,
    question: &str,
    tools: &[Arc<Tool>],
    began: Instant,
    limit: Duration,
) -> Result<ToolUse, Failure> {
    let text = AtomicUsize::new(0);
    let hidden = AtomicUsize::new(0);
    let enough = Notify::new();
    let count = |piece: Streamed<'_>| {
        match piece {
            Streamed::Text(piece) => text.fetch_add(piece.len(), Ordering::Relaxed),
            Streamed::Hidden(bytes) => hidden.fetch_add(bytes, Ordering::Relaxed),
        };
        if text.load(Ordering::Relaxed) > MAX_TEXT_BYTES {
            enough.notify_one();
        }
    };
    let history = &[Item::User(question.into())];
    let request = ModelRequest {
        system: "",
        history,
        tools,
        may_call: true,
        // The operator wants the refusal, and not an answer without tools.
        has_fallback: true,
        upload: None,
    };
    let outcome = tokio::select! {
        biased;
        outcome = timeout_at(began + limit, model.attempt(request, &count)) => outcome,
        () = enough.notified() => return Ok(ToolUse::Ignores),
    };
    let Ok(reply) = outcome else {
        if text.load(Ordering::Relaxed) + hidden.load(Ordering::Relaxed) > 0 {
            return Ok(ToolUse::Unknown);
        }
        let cause = format!("it wrote nothing within {}", HumanDuration(limit));
        let fix = Fix::new("check ")
            .setting("base_url")
            .words(", or try again if the model is still being loaded");
        return Err(Failure::new(FailureKind::Silent, cause).with_fix(fix));
    };
    let reply = reply?;
    if !reply.calls.is_empty() {
        Ok(ToolUse::Calls)
    } else if !reply.text.trim().is_empty() {
        Ok(ToolUse::Ignores)
    } else if reply.cut_short {
        Err(Failure::of_empty(&reply))
    } else {
        Err(Failure::of_empty(&reply).with_fix(Fix::new("check ").setting("name")))
    }
}

fn clock() -> Arc<Tool> {
    let schema = [
        ("type".into(), "object".into()),
        ("properties".into(), json!({ "city": { "type": "string" } })),
        ("required".into(), json!(["city"])),
    ];
    Arc::new(Tool {
        name: TOOL.into(),
        server: "clock".into(),
        remote_name: "now".into(),
        description: "Tells the current time in a city.".into(),
        schema: Arc::new(Map::from_iter(schema)),
        hint: Effect::Reads,
        is_open_world: None,
    })
}

#[cfg(test)]
mod tests;
