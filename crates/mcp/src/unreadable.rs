//! Replies that cannot be read. Their requests would wait out their time, so each is replaced by
//! an error that says what was wrong.

use rmcp::model::{ErrorCode, ErrorData, RequestId, ServerJsonRpcMessage};
use serde_json::json;

use crate::fault::Fault;

/// Tells these errors from a server's own. It lies outside the range that JSON-RPC reserves.
pub(crate) const CODE: ErrorCode = ErrorCode(-1_953_853_294);

pub(crate) fn placeholder(id: Option<RequestId>, fault: &Fault) -> String {
    let error = ErrorData::new(CODE, fault.to_string(), None);
    json!(ServerJsonRpcMessage::error(error, id)).to_string()
}
