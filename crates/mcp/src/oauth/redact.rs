//! Takes the access token out of what a server sends back. The log's sink knows only the secrets
//! of the configuration, so this one has to go before rmcp or anyone else sees the reply.

use rmcp::transport::streamable_http_client::HttpStatusError;
use turngate_gateway::util::secrets::Secrets;

use crate::exchange::HttpResponse;
use crate::fault::Fault;
use crate::http::Error;

pub(crate) trait Redact {
    fn redact(self, secrets: Secrets) -> Self;
}

impl Redact for () {
    fn redact(self, _: Secrets) {}
}

impl Redact for HttpResponse {
    fn redact(mut self, secrets: Secrets) -> Self {
        self.secrets = Some(secrets);
        self
    }
}

impl Redact for Error {
    fn redact(self, secrets: Secrets) -> Self {
        let text = format!("{self} {self:?}");
        if secrets.redact(&text) == text {
            return self;
        }
        match Fault::of_http(&self) {
            Fault::Status(code) => HttpStatusError::new(code, None).into(),
            _ => Self::UnexpectedContentType(None),
        }
    }
}
