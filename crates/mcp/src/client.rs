//! What we tell a server of ourselves, and our answers to its requests: `ping`, and the forms that it
//! sends in revisions before 2026-07-28.

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{
    ClientCapabilities, ClientConfig, CustomRequest, CustomResult, ElicitationCapability,
    ErrorCode, ErrorData, FormElicitationCapability, Implementation, ProtocolVersion, RequestId,
};
use rmcp::service::RequestContext;
use rmcp::{ClientHandler, RoleClient};
use serde_json::json;
use serde_json::value::RawValue;
use tracing::info;
use turngate_gateway::types::FormAnswer;

use crate::call_state::CallState;
use crate::form;
use crate::pending::{PendingRequests, number};

const WRAPPED_FORM: &str = "turngate/form";

pub(crate) struct Client(pub(crate) Arc<Mutex<PendingRequests>>);

/// A form as a request that rmcp passes on unread. It would refuse a schema that is not just so, and
/// lose the order of the fields. `call` is the request in whose response the form came.
pub(crate) fn wrap_form(
    id: Option<&RequestId>,
    params: Option<&RawValue>,
    call: Option<&RequestId>,
) -> String {
    let params = json!({ "form": params.map(RawValue::get), "call": call.and_then(number) });
    json!({ "jsonrpc": "2.0", "id": id, "method": WRAPPED_FORM, "params": params }).to_string()
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        capabilities.elicitation =
            Some(ElicitationCapability::new().with_form(FormElicitationCapability::new()));
        let client = Implementation::new("turngate", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(capabilities, client).with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn on_custom_request(
        &self,
        CustomRequest { method, params, .. }: CustomRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<CustomResult, ErrorData> {
        let Some(params) = params.filter(|_| method == WRAPPED_FORM) else {
            return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method, None));
        };
        let calls = self.0.lock().may_ask(params["call"].as_i64());
        let json =
            params["form"].as_str().and_then(|json| serde_json::from_str::<&RawValue>(json).ok());
        let asking = ask(&calls, json.map_or("", RawValue::get));
        let answer = context.ct.run_until_cancelled(asking).await.unwrap_or(FormAnswer::Cancelled);
        Ok(CustomResult::new(form::result(answer)))
    }
}

/// Asks through one of the `calls` that the form may belong to, and through the next if that one ends.
async fn ask(calls: &[Arc<CallState>], params: &str) -> FormAnswer {
    if calls.is_empty() {
        info!("declined a server's question, since nothing tells whom it is for");
        return FormAnswer::Declined;
    }
    let _paused: Vec<_> = calls.iter().map(|it| it.progress.pause()).collect();
    let mut answer = FormAnswer::Declined;
    for call in calls.iter().filter(|call| call.questions.is_open()) {
        answer = form::ask(&call.questions, &call.tool, params).await;
        if answer != FormAnswer::Cancelled || call.questions.is_open() {
            break;
        }
    }
    answer
}
