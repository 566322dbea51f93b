//! Takes the access token out of what a server sends back. The log's sink knows only the secrets
//! of the configuration, so this one has to go before rmcp or anyone else sees the reply.

use rmcp::transport::streamable_http_client::HttpStatusError;
use turngate_gateway::util::secrets::Secrets;

use crate::exchange::Answer;
use crate::fault::Fault;
use crate::http::Error;

pub(crate) trait Scrub {
    fn scrub(self, secrets: Secrets) -> Self;
}

impl Scrub for () {
    fn scrub(self, _: Secrets) {}
}

impl Scrub for Answer {
    fn scrub(mut self, secrets: Secrets) -> Self {
        self.secrets = Some(secrets);
        self
    }
}

impl Scrub for Error {
    fn scrub(self, secrets: Secrets) -> Self {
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
