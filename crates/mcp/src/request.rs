//! What a call sends to its server.

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, InputResponses,
    ListResourceTemplatesRequest, ListResourcesRequest, PaginatedRequestParams,
    ReadResourceRequest, ReadResourceRequestParams,
};
use turngate_gateway::ports::Admitted;

#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Tool,
    Resource(&'a str),
    Resources,
    ResourceTemplates,
}

/// One request of a call. A later one has the server's state and the person's answers.
pub(crate) struct Request<'a> {
    pub(crate) call: &'a Admitted,
    pub(crate) target: Target<'a>,
    pub(crate) identify: bool,
    pub(crate) state: Option<String>,
    pub(crate) answers: Option<InputResponses>,
}

impl Request<'_> {
    pub(crate) fn for_rmcp(&self) -> ClientRequest {
        let (state, answers) = (self.state.clone(), self.answers.clone());
        match self.target {
            Target::Tool => {
                let mut params = CallToolRequestParams::new(self.call.tool.remote_name.clone())
                    .with_arguments(self.call.arguments.clone());
                (params.request_state, params.input_responses) = (state, answers);
                CallToolRequest::new(params).into()
            }
            Target::Resource(uri) => {
                let mut params = ReadResourceRequestParams::new(uri);
                (params.request_state, params.input_responses) = (state, answers);
                ReadResourceRequest::new(params).into()
            }
            Target::Resources => {
                ListResourcesRequest::with_param(PaginatedRequestParams::default()).into()
            }
            Target::ResourceTemplates => {
                ListResourceTemplatesRequest::with_param(PaginatedRequestParams::default()).into()
            }
        }
    }
}
