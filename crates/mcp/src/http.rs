//! Streamable HTTP: rmcp's transport with its recovery left to us.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use reqwest::header::{ACCEPT, HeaderMap};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, ExponentialBackoff};
use rmcp::transport::common::http_header::HEADER_LAST_EVENT_ID;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse as Posted,
};
use url::Url;

use crate::MAX_OPEN_CALLS;
use crate::call_state::CallState;
use crate::decoder::Decoder;
use crate::exchange::{self, Headers};
use crate::fault::Fault;
use crate::oauth::{Redact, Tokens};
use crate::signals::Signals;

/// The waits before a broken event stream is taken up again.
const MIN_RESUME_WAIT: Duration = Duration::from_millis(250);
const MAX_RESUME_WAIT: Duration = Duration::from_secs(15);

pub(crate) type Error = StreamableHttpError<reqwest::Error>;

/// The means of reaching one remote server.
#[derive(Clone)]
pub(crate) struct HttpContext {
    pub client: reqwest::Client,
    pub tokens: Option<Arc<Tokens>>,
}

pub(crate) fn transport(
    http: HttpContext,
    url: &Url,
    headers: &HeaderMap,
    signals: Arc<Signals>,
    decoder: Decoder,
) -> StreamableHttpClientTransport<Client> {
    // Pasted blocks often set `Accept`, which rmcp sets itself and would refuse.
    let headers = headers.iter().filter(|(name, _)| **name != ACCEPT);
    let mut resume = ExponentialBackoff::default();
    resume.base_duration = MIN_RESUME_WAIT;
    resume.max_delay = Some(MAX_RESUME_WAIT);
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers.map(|(name, value)| (name.clone(), value.clone())).collect())
        .max_concurrent_requests(MAX_OPEN_CALLS)
        .reinit_on_expired_session(false);
    config.retry_config = Arc::new(resume);
    let client = Client { http, signals, decoder, has_streamed: Arc::default() };
    StreamableHttpClientTransport::with_client(client, config)
}

/// Stands between rmcp and reqwest to notice a lost server, to keep URLs out of errors, and to end
/// a handshake that nobody waits for, which rmcp would keep open for ever.
#[derive(Clone)]
pub(crate) struct Client {
    http: HttpContext,
    signals: Arc<Signals>,
    decoder: Decoder,
    has_streamed: Arc<AtomicBool>,
}

impl Client {
    /// `request` is given the login's token, if there is one.
    async fn attempt<T: Redact, F: Future<Output = Result<T, Error>>>(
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
        let call_state = CallState::of(&message);
        let post = |token| {
            if let Some(call_state) = &call_state {
                call_state.begin();
            }
            let request = self.http.client.post(&*url).json(&message);
            exchange::send(request, session.as_deref(), token, &headers)
        };
        let posting = async { self.attempt(post).await?.posted(&self.decoder, id).await };
        let dropped = &self.signals.dropped;
        // Dropping the request keeps it from going out if it still waits for a token or a socket.
        let posted = tokio::select! {
            biased;
            () = CallState::wait_abandoned(call_state.as_deref()) => None,
            posted = dropped.run_until_cancelled(posting) => posted,
        };
        match posted {
            Some(Ok(Posted::Sse(events, session))) => {
                let dropped = dropped.clone().cancelled_owned();
                Ok(Posted::Sse(events.take_until(dropped).boxed(), session))
            }
            Some(posted) => posted,
            None => {
                // It may be out, and a failure would pass for its reply. Its cancellation ends this.
                if call_state.is_some_and(|call_state| call_state.has_begun()) {
                    dropped.cancelled().await;
                }
                Err(Error::TransportChannelClosed)
            }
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
            let mut request = self.http.client.get(&*url);
            if let Some(last_event) = &last_event {
                request = request.header(HEADER_LAST_EVENT_ID, last_event);
            }
            exchange::send(request, session.as_deref(), token, &headers)
        };
        let error = match self.attempt(opening).await.and_then(|it| it.stream(&self.decoder)) {
            Ok(events) => {
                self.has_streamed.store(true, Ordering::Relaxed);
                return Ok(events);
            }
            Err(error) => error,
        };
        let has_streamed = self.has_streamed.load(Ordering::Relaxed);
        match Fault::of_http(&error) {
            fault @ Fault::Unreachable(_) => self.signals.lose(fault.with_fix()),
            Fault::Expired if has_streamed => self.signals.lose(Fault::Expired.with_fix()),
            // From a server that has never streamed, these only say that it does not. Another may
            // refuse a stream for as long as it takes the last to be open.
            Fault::Expired | Fault::Status(400) if !has_streamed => {}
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
