//! One HTTP request to a server, and what its response means. rmcp's client would read and parse
//! the body before we could make room for it.

use std::collections::HashMap;

use futures::StreamExt;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{RequestBuilder, Response, StatusCode};
use rmcp::model::{ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::auth::WWWAuthenticateParams;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::common::http_header::{
    EVENT_STREAM_MIME_TYPE as EVENTS, HEADER_LAST_EVENT_ID, HEADER_SESSION_ID,
    JSON_MIME_TYPE as JSON,
};
use rmcp::transport::streamable_http_client::{
    HttpStatusError, InsufficientScopeError, StreamableHttpPostResponse as Posted,
};
use turngate_gateway::util::secrets::Secrets;

use crate::decoder::{Decoder, Source};
use crate::http::Error;
use crate::{MAX_MESSAGE_BYTES, sse, unreadable};

pub(crate) type Headers = HashMap<HeaderName, HeaderValue>;

/// A response whose body is yet to be read.
pub(crate) struct HttpResponse {
    response: Response,
    in_session: bool,
    /// The login's tokens, to be taken out of the body.
    pub(crate) secrets: Option<Secrets>,
}

/// Fails if the server turns away the login or the session.
pub(crate) async fn send(
    mut request: RequestBuilder,
    session: Option<&str>,
    token: Option<String>,
    headers: &Headers,
) -> Result<HttpResponse, Error> {
    request = request.header(ACCEPT, format!("{EVENTS}, {JSON}"));
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    for (name, value) in headers {
        let reserved = [ACCEPT.as_str(), HEADER_SESSION_ID, HEADER_LAST_EVENT_ID];
        if reserved.iter().any(|reserved| name.as_str().eq_ignore_ascii_case(reserved)) {
            return Err(Error::ReservedHeaderConflict(name.to_string()));
        }
        request = request.header(name, value);
    }
    if let Some(session) = session {
        request = request.header(HEADER_SESSION_ID, session);
    }
    let response = request.send().await?;
    let answer = HttpResponse { response, in_session: session.is_some(), secrets: None };
    match (answer.response.status(), answer.header(WWW_AUTHENTICATE.as_str())) {
        (StatusCode::FORBIDDEN, Some(challenge)) => {
            let scope = WWWAuthenticateParams::parse(challenge, answer.response.url()).scope;
            Err(Error::InsufficientScope(InsufficientScopeError::new(challenge.into(), scope)))
        }
        (status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), _) => Err(refused(status)),
        (StatusCode::NOT_FOUND, _) if answer.in_session => Err(Error::SessionExpired),
        _ => Ok(answer),
    }
}

impl HttpResponse {
    /// The answer to a GET.
    pub(crate) fn stream(self, decoder: &Decoder) -> Result<BoxedSseResponse, Error> {
        match self.response.status() {
            StatusCode::METHOD_NOT_ALLOWED => Err(Error::ServerDoesNotSupportSse),
            status if !status.is_success() => Err(refused(status)),
            _ if self.is(EVENTS) || self.is(JSON) => Ok(self.events(decoder, None)),
            _ => Err(Error::UnexpectedContentType(None)),
        }
    }

    /// The answer to a POST. `request` is the id of what was posted, if that awaits a reply.
    pub(crate) async fn posted(
        self,
        decoder: &Decoder,
        request: Option<RequestId>,
    ) -> Result<Posted, Error> {
        let status = self.response.status();
        let session = self.header(HEADER_SESSION_ID).map(str::to_owned);
        if matches!(status, StatusCode::ACCEPTED | StatusCode::NO_CONTENT) {
            return Ok(Posted::Accepted);
        }
        if status.is_success() && self.is(EVENTS) {
            return Ok(Posted::Sse(self.events(decoder, request), session));
        }
        let in_session = self.in_session;
        let awaits_reply = request.is_some();
        // A reply may be labelled as plain text, or not at all.
        let message = if (self.is(JSON) || (awaits_reply && status.is_success()))
            && status != StatusCode::TOO_MANY_REQUESTS
        {
            self.message(decoder, request).await
        } else {
            Ok(None)
        };
        match message {
            Ok(Some(JsonRpcMessage::Error(reply)))
                if in_session && is_unknown_session(&reply.error) =>
            {
                Err(Error::SessionExpired)
            }
            // Whatever the status, the server's own words say more.
            Ok(Some(JsonRpcMessage::Error(reply))) if reply.error.code != unreadable::CODE => {
                Ok(Posted::Json(JsonRpcMessage::Error(reply), session))
            }
            _ if !status.is_success() => Err(refused(status)),
            Ok(Some(message)) => Ok(Posted::Json(message, session)),
            Ok(None) if awaits_reply => Err(Error::UnexpectedContentType(None)),
            Ok(None) => Ok(Posted::Accepted),
            Err(error) => Err(Error::Client(error.without_url())),
        }
    }

    /// None if the body is not MCP.
    async fn message(
        self,
        decoder: &Decoder,
        request: Option<RequestId>,
    ) -> reqwest::Result<Option<ServerJsonRpcMessage>> {
        let length = self.response.content_length();
        let mut pieces = self.response.bytes_stream();
        let mut body = decoder.quota.buffer(MAX_MESSAGE_BYTES);
        let reading = async {
            if let Some(length) = length {
                body.expect(length.try_into().unwrap_or(usize::MAX)).await?;
            }
            while let Some(piece) = body.next(pieces.next()).await? {
                match piece {
                    Ok(piece) => body.push(&piece).await?,
                    Err(error) => return Ok(Err(error)),
                }
            }
            Ok(Ok(body.take()))
        };
        let messages = match reading.await {
            Ok(body) => {
                decoder
                    .decode(body?, Source::Http { answers: request, secrets: self.secrets })
                    .await
            }
            Err(fault) => vec![unreadable::placeholder(request, &fault)],
        };
        let is_reply = |it: &ServerJsonRpcMessage| {
            matches!(it, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))
        };
        Ok(messages.iter().filter_map(|text| serde_json::from_str(text).ok()).find(is_reply))
    }

    fn events(self, decoder: &Decoder, request: Option<RequestId>) -> BoxedSseResponse {
        sse::read(self.response.bytes_stream(), decoder.clone(), request, self.secrets)
    }

    fn is(&self, media_type: &str) -> bool {
        let essence = self.header(CONTENT_TYPE.as_str()).and_then(|it| it.split(';').next());
        essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case(media_type))
    }

    fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.response.headers().get(name)?.as_bytes()).ok()
    }
}

fn refused(status: StatusCode) -> Error {
    HttpStatusError::new(status.as_u16(), None).into()
}

/// Servers modelled on the TypeScript SDK's examples answer a forgotten session with 400, not 404.
/// The code is a generic one, so only the server's text tells this case.
fn is_unknown_session(error: &ErrorData) -> bool {
    error.code.0 == -32000 && error.message.starts_with("Bad Request: No valid session ID")
}
