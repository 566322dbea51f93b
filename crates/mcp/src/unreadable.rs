//! Replies that rmcp cannot read. It would drop most unannounced, and leave the request to wait out
//! its time; so each gives way to an error that says what was wrong.

use futures::StreamExt;
use rmcp::model::{ErrorCode, ErrorData, RequestId, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use turngate_gateway::nesting;

use crate::MAX_MESSAGE_BYTES;
use crate::fault::Fault;

/// Tells these errors from a server's own. It lies outside the range that JSON-RPC reserves.
pub(crate) const CODE: ErrorCode = ErrorCode(-1_953_853_294);

/// What stands in for `message`, if it is a reply that is too long or nested too deeply.
pub(crate) fn stand_in(message: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Envelope {
        id: RequestId,
        method: Option<IgnoredAny>,
    }
    let fault = if message.len() > MAX_MESSAGE_BYTES {
        Fault::TooLarge
    } else {
        nesting::exceeds(message, nesting::READABLE).then_some(Fault::TooDeep)?
    };
    let Envelope { id, method } = serde_json::from_str(message).ok()?;
    method.is_none().then(|| error(id, &fault))
}

/// `request` is the one that these events answer, if that is known.
pub(crate) fn among(events: BoxedSseResponse, request: Option<RequestId>) -> BoxedSseResponse {
    let events = events.map(move |event| {
        let replacement = match &event {
            Ok(event) => event.data.as_deref().and_then(stand_in),
            // rmcp keeps this error's type to itself.
            Err(cause) if cause.to_string().contains("exceeded the maximum size") => {
                request.clone().map(|id| error(id, &Fault::TooLarge))
            }
            Err(_) => None,
        };
        let Some(replacement) = replacement else { return event };
        let mut event = event.unwrap_or_default();
        event.data = Some(replacement);
        Ok(event)
    });
    events.boxed()
}

fn error(id: RequestId, fault: &Fault) -> String {
    let error = ErrorData::new(CODE, fault.to_string(), None);
    format!("{}\n", json!(ServerJsonRpcMessage::error(error, Some(id))))
}
