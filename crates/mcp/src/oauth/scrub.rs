//! Takes the access token out of what a server sends back. The log's sink knows only the secrets
//! of the configuration, so this one has to go before rmcp or anyone else sees the reply.

use futures::StreamExt;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::StreamableHttpPostResponse as Posted;
use turngate_gateway::secrets::Secrets;

use crate::fault::Fault;
use crate::http::Error;

pub(crate) trait Scrub {
    fn scrub(self, secrets: Secrets) -> Self;
}

impl Scrub for () {
    fn scrub(self, _: Secrets) {}
}

impl Scrub for BoxedSseResponse {
    fn scrub(self, secrets: Secrets) -> Self {
        let clean = self.map(move |mut event| {
            if let Ok(event) = &mut event {
                event.data = event.data.as_ref().map(|data| secrets.redact(data).into_owned());
            }
            event
        });
        clean.boxed()
    }
}

impl Scrub for Posted {
    fn scrub(self, secrets: Secrets) -> Self {
        match self {
            Self::Sse(events, session) => Self::Sse(events.scrub(secrets), session),
            Self::Json(message, session) => {
                let text = serde_json::to_string(&message).unwrap_or_default();
                let clean = Some(secrets.redact(&text)).filter(|clean| *clean != text);
                let clean = clean.and_then(|clean| serde_json::from_str(&clean).ok());
                Self::Json(clean.unwrap_or(message), session)
            }
            other => other,
        }
    }
}

impl Scrub for Error {
    fn scrub(self, secrets: Secrets) -> Self {
        let text = format!("{self} {self:?}");
        if secrets.redact(&text) == text {
            return self;
        }
        match Fault::of_http(&self) {
            Fault::Status(code) => Self::UnexpectedServerResponse(format!("HTTP {code}").into()),
            _ => Self::UnexpectedContentType(None),
        }
    }
}
