//! The gateway's tools and outcomes, in MCP's terms.

use std::sync::Arc;

use rmcp::model::{self, CallToolResult, ContentBlock, ToolAnnotations};
use serde_json::json;
use turngate_gateway::event::OutcomeKind;
use turngate_gateway::outside::CallResult;
use turngate_gateway::secrets::Secrets;
use turngate_gateway::tools::{Effect, Tool};

/// Where in a result's `_meta` the episode's report goes.
const REPORT_KEY: &str = "turngate/episode";
/// With these keys, a tool's server would speak in the gateway's name.
const OWN_KEYS: [&str; 2] = [REPORT_KEY, "io.modelcontextprotocol/serverInfo"];

/// Without an output schema, which SDKs would hold a refusal's report to.
pub(super) fn listed(tool: &Tool, effect: Effect) -> model::Tool {
    let Tool { name, description, schema, .. } = tool;
    let listed = model::Tool::new(name.clone(), description.clone(), Arc::clone(schema));
    match effect {
        Effect::Undeclared => listed,
        _ => listed.annotate(ToolAnnotations::new().read_only(effect == Effect::Reads)),
    }
}

pub(super) fn answer(result: &CallResult, secrets: &Secrets) -> CallToolResult {
    let CallResult { outcome, raw, report } = result;
    let own = raw.as_deref().and_then(|raw| serde_json::from_slice::<CallToolResult>(raw).ok());
    let mut answer = own.unwrap_or_else(|| {
        CallToolResult::success(vec![ContentBlock::text(secrets.redact(&outcome.text))])
    });
    answer.is_error = Some(outcome.kind != OutcomeKind::Done);
    if let Some(meta) = &mut answer.meta {
        meta.0.retain(|key, _| !OWN_KEYS.contains(&key.as_str()));
    }
    if let Some(report) = report {
        if outcome.kind == OutcomeKind::Refused {
            answer.structured_content = Some(json!(report));
        }
        answer.meta.get_or_insert_default().0.insert(REPORT_KEY.into(), json!(report));
    }
    answer
}
