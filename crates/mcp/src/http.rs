//! Streamable HTTP: rmcp's transport with its recovery left to us.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use reqwest::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, ErrorData, JsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, ExponentialBackoff};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse as Posted,
};
use url::Url;

use crate::fault::Fault;
use crate::oauth::{Scrub, Tokens};
use crate::wire::Signals;
use crate::{MAX_OPEN_CALLS, unreadable};

/// The waits before a broken event stream is taken up again.
const FIRST_RESUME: Duration = Duration::from_millis(250);
const SLOWEST_RESUME: Duration = Duration::from_secs(15);

pub(crate) type Error = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

/// The means of reaching one remote server.
#[derive(Clone)]
pub(crate) struct Web {
    pub client: reqwest::Client,
    pub tokens: Option<Arc<Tokens>>,
}

pub(crate) fn transport(
    http: Web,
    url: &Url,
    headers: &HeaderMap,
    signals: Arc<Signals>,
) -> StreamableHttpClientTransport<Client> {
    // Pasted blocks often set `Accept`, which rmcp sets itself and would refuse.
    let headers = headers.iter().filter(|(name, _)| **name != ACCEPT);
    let mut resume = ExponentialBackoff::default();
    resume.base_duration = FIRST_RESUME;
    resume.max_delay = Some(SLOWEST_RESUME);
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers.map(|(name, value)| (name.clone(), value.clone())).collect())
        .max_concurrent_requests(MAX_OPEN_CALLS)
        .reinit_on_expired_session(false);
    config.retry_config = Arc::new(resume);
    let client = Client { http, signals, has_streamed: Arc::default() };
    StreamableHttpClientTransport::with_client(client, config)
}

/// Stands between rmcp and reqwest to notice a lost server, to keep URLs out of errors, and to end
/// a handshake that nobody waits for, which rmcp would keep open for ever.
#[derive(Clone)]
pub(crate) struct Client {
    http: Web,
    signals: Arc<Signals>,
    has_streamed: Arc<AtomicBool>,
}

impl Client {
    /// `request` is given the login's token, if there is one.
    async fn attempt<T: Scrub, F: Future<Output = Result<T, Error>>>(
        &self,
        request: impl Fn(Option<String>) -> F,
    ) -> Result<T, Error> {
        let work = async {
            match &self.http.tokens {
                Some(tokens) => tokens.send(request).await,
                None => request(None).await,
            }
        };
        match self.signals.dropped.run_until_cancelled(work).await {
            Some(Err(Error::Client(error))) => Err(Error::Client(error.without_url())),
            Some(outcome) => outcome,
            None => Err(Error::TransportChannelClosed),
        }
    }
}

impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _auth: Option<String>,
        headers: Headers,
    ) -> Result<Posted, Error> {
        let id =
            if let JsonRpcMessage::Request(sent) = &message { Some(sent.id.clone()) } else { None };
        let in_session = session.is_some();
        let post = |token| {
            let (url, message, session) = (url.clone(), message.clone(), session.clone());
            self.http.client.post_message(url, message, session, token, headers.clone())
        };
        match self.attempt(post).await? {
            Posted::Json(JsonRpcMessage::Error(reply), _)
                if in_session && disowns_session(&reply.error) =>
            {
                Err(Error::SessionExpired)
            }
            // A refusal often lacks the request's id, without which the request would wait on.
            Posted::Json(JsonRpcMessage::Error(reply), session) => {
                Ok(Posted::Json(JsonRpcMessage::error(reply.error, id), session))
            }
            Posted::Sse(events, session) => {
                let dropped = self.signals.dropped.clone().cancelled_owned();
                Ok(Posted::Sse(unreadable::among(events, id).take_until(dropped).boxed(), session))
            }
            posted => Ok(posted),
        }
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _auth: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, Error> {
        let opening = |token| {
            let (url, session, last_event) = (url.clone(), session.clone(), last_event.clone());
            self.http.client.get_stream(url, session, last_event, token, headers.clone())
        };
        let error = match self.attempt(opening).await {
            Ok(events) => {
                self.has_streamed.store(true, Ordering::Relaxed);
                return Ok(unreadable::among(events, None));
            }
            Err(error) => error,
        };
        match Fault::of_http(&error) {
            fault @ Fault::Unreachable(_) => self.signals.lose(fault.with_cure()),
            // From a server that has never streamed, these only say that it does not.
            Fault::Expired | Fault::Status(400) => {
                if self.has_streamed.load(Ordering::Relaxed) {
                    self.signals.lose(Fault::Expired.with_cure());
                }
            }
            _ => return Err(error),
        }
        // With this rmcp gives the stream up. It would pass an expired session off as the server's
        // own reply to the call.
        Err(Error::ServerDoesNotSupportSse)
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        _auth: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        let client = &self.http.client;
        let end =
            |token| client.delete_session(url.clone(), session.clone(), token, headers.clone());
        self.attempt(end).await
    }
}

/// Servers modelled on the TypeScript SDK's examples answer a forgotten session with 400, not 404.
fn disowns_session(error: &ErrorData) -> bool {
    error.code.0 == -32000 && error.message.starts_with("Bad Request: No valid session ID")
}
