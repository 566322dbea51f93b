//! The gateway's tools and outcomes, in MCP's terms.

use std::ops::Range;
use std::sync::Arc;

use axum::body::Bytes;
use rmcp::model::{self, CallToolResult, ContentBlock, ToolAnnotations};
use serde::Deserialize;
use serde_json::json;
use turngate_gateway::ClientCallResult;
use turngate_gateway::types::{Effect, OutcomeKind, Tool};
use turngate_gateway::util::memory::UNCOUNTED_BYTES;
use turngate_gateway::util::raw_json::{items, members, pare, pick, weight};
use turngate_gateway::util::secrets::Secrets;

use super::backlog::{Backlog, LargeResult, NUMBER_KEY};

/// Where in a result's `_meta` the episode's report goes.
const REPORT_KEY: &str = "turngate/episode";
/// With these keys, a tool's server would speak in the gateway's name.
const OWN_KEYS: [&str; 3] = [REPORT_KEY, NUMBER_KEY, "io.modelcontextprotocol/serverInfo"];
/// A result that would take more than this as a tree is passed on as text.
const MAX_TREE_WEIGHT: usize = 256 << 10;
/// What a client reads if a placeholder's result is gone.
const NOT_KEPT: &str = "The tool ran, but its result was large and was not taken in time, so it is \
                        no longer kept.";

/// A tool as it is listed. It has no output schema, since SDKs would check a refusal against that.
pub(super) fn listed(tool: &Tool, effect: Effect) -> model::Tool {
    let Tool { name, description, schema, .. } = tool;
    let listed = model::Tool::new(name.clone(), description.clone(), Arc::clone(schema));
    match effect {
        Effect::Undeclared => listed,
        _ => listed.annotate(ToolAnnotations::new().read_only(effect == Effect::Reads)),
    }
}

pub(super) async fn answer(
    result: ClientCallResult,
    secrets: &Secrets,
    backlog: &Backlog,
) -> CallToolResult {
    let ClientCallResult { outcome, raw, report } = result;
    let is_error = outcome.kind != OutcomeKind::Done;
    let own = match raw {
        Some(raw) if is_small(&raw) => parse_small(&raw, is_error),
        Some(raw) => match backlog.memory.off_thread(move || locate_parts(&raw)).await {
            Some(large) => {
                let number = backlog.add(large);
                Some(placeholder(number, is_error))
            }
            None => None,
        },
        None => None,
    };
    let mut answer = own.unwrap_or_else(|| text(&secrets.redact(&outcome.text), is_error));
    if let Some(report) = report {
        if outcome.kind == OutcomeKind::Refused {
            answer.structured_content = Some(json!(report));
        }
        answer.meta.get_or_insert_default().0.insert(REPORT_KEY.into(), json!(report));
    }
    answer
}

fn text(text: &str, is_error: bool) -> CallToolResult {
    let mut answer = CallToolResult::success(vec![ContentBlock::text(text)]);
    answer.is_error = Some(is_error);
    answer
}

fn is_small(raw: &[u8]) -> bool {
    raw.len() <= UNCOUNTED_BYTES
        && str::from_utf8(raw).is_ok_and(|json| weight(json) <= MAX_TREE_WEIGHT)
}

/// Parses a result. Returns None if it is not valid MCP.
fn parse_small(raw: &[u8], is_error: bool) -> Option<CallToolResult> {
    let mut answer: CallToolResult = serde_json::from_slice(raw).ok()?;
    answer.is_error = Some(is_error);
    if let Some(meta) = &mut answer.meta {
        meta.0.retain(|key, _| !OWN_KEYS.contains(&key.as_str()));
    }
    Some(answer)
}

/// Finds a result's parts without building its tree. Returns None if it is not valid MCP.
fn locate_parts(raw: &Bytes) -> Option<LargeResult> {
    let json = str::from_utf8(raw).ok()?;
    let [content, structured, meta] = pick(json, ["content", "structuredContent", "_meta"]);
    let is_block = |block| ContentBlock::deserialize(pare(block)).is_ok();
    let is_valid = match content {
        Some(blocks) => blocks.starts_with('[') && items(blocks).all(is_block),
        None => structured.is_some(),
    };
    if !is_valid {
        return None;
    }
    Some(LargeResult {
        json: raw.clone(),
        content: content.map(|content| range_in(content, json)),
        structured: structured.map(|structured| range_in(structured, json)),
        meta: meta.map(|meta| runs_to_pass_on(meta, json)).unwrap_or_default(),
    })
}

/// Where in `json` the members of `meta` lie that have no key of ours.
fn runs_to_pass_on(meta: &str, json: &str) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    let mut last_end = range_in(meta, json).start;
    for (key, value) in members(meta) {
        let end = range_in(value, json).end;
        match runs.last_mut() {
            _ if OWN_KEYS.contains(&&*key) => {}
            Some(run) if run.end == last_end => run.end = end,
            _ => runs.extend(json[last_end..].find('"').map(|key| last_end + key..end)),
        }
        last_end = end;
    }
    runs
}

fn range_in(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

fn placeholder(number: u64, is_error: bool) -> CallToolResult {
    let mut answer = text(NOT_KEPT, true);
    let mark = json!({ "number": number, "isError": is_error });
    answer.meta.get_or_insert_default().0.insert(NUMBER_KEY.into(), mark);
    answer
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use axum::body::{Body, to_bytes};
    use serde_json::Value;
    use tokio::time::timeout;
    use turngate_gateway::util::memory::{MAX_RESERVATION, MemoryBudget};

    use super::*;

    /// The result in the event that a client gets.
    async fn received(backlog: &Arc<Backlog>, answer: &CallToolResult) -> Value {
        let message = json!({ "jsonrpc": "2.0", "id": "a", "result": answer });
        let body = Arc::clone(backlog).fill_in(Body::from(format!("data: {message}\nid: 1\n\n")));
        let event = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
        let data = event.strip_prefix("data: ").unwrap().strip_suffix("\nid: 1\n\n").unwrap();
        assert!(!data.contains(['\r', '\n']));
        serde_json::from_str::<Value>(data).unwrap()["result"].take()
    }

    #[tokio::test]
    async fn a_result_arrives_the_same_by_either_way() {
        let backlog = Arc::new(Backlog::new(MemoryBudget::default()));
        let content = json!([{ "type": "text", "text": "é\n".repeat(50_000) }]);
        let meta = json!({ "a": 1, "b": [2], REPORT_KEY: 3, NUMBER_KEY: 4, "z\"": {} });
        for result in [
            json!({ "content": content }),
            json!({ "structuredContent": { "a": [1, 2] }, "_meta": { REPORT_KEY: 1, "z": 2 } }),
            json!({ "content": content, "structuredContent": content, "_meta": meta }),
        ] {
            let raw = Bytes::from(format!("{result:#}"));
            for is_error in [false, true] {
                let mut expected = json!(parse_small(&raw, is_error).unwrap());
                expected["resultType"] = "complete".into();
                let answer = placeholder(backlog.add(locate_parts(&raw).unwrap()), is_error);
                assert_eq!(received(&backlog, &answer).await, expected);
            }
        }
        for invalid in [r#"{"content":[{"type":"hologram"}]}"#, r#"{"content":"a"}"#, "{}"] {
            assert!(
                parse_small(invalid.as_bytes(), false).is_none()
                    && locate_parts(&invalid.into()).is_none()
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_result_holds_its_room_until_it_is_sent_or_its_room_is_needed() {
        let memory = MemoryBudget::default();
        let backlog = Arc::new(Backlog::new(memory.clone()));
        let add = async || {
            let raw = memory.reserve(2 << 20).await.hold(r#"{"content":[]}"#.into());
            placeholder(backlog.add(locate_parts(&raw).unwrap()), false)
        };
        let taken = add().await;
        let _ = timeout(Duration::from_secs(50), backlog.expire()).await;
        assert_eq!(received(&backlog, &taken).await["isError"], false);
        assert_eq!(memory.in_use(), 0);

        let left = add().await;
        tokio::select! {
            room = timeout(Duration::from_secs(15), memory.reserve(MAX_RESERVATION)) => drop(room.unwrap()),
            never = backlog.expire() => match never {},
        }
        let told = received(&backlog, &left).await;
        assert_eq!(
            (&told["content"][0]["text"], &told["isError"]),
            (&json!(NOT_KEPT), &json!(true))
        );

        add().await;
        let _ = timeout(Duration::from_secs(70), backlog.expire()).await;
        assert_eq!(memory.in_use(), 0);
    }
}
