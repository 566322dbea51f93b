//! One POST to a provider, whatever its wire format.

use std::time::Duration;

use futures::TryStreamExt;
use reqwest::header::HeaderMap;
use reqwest::{RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use turngate_gateway::types::{Failure, FailureKind, Fix};
use turngate_gateway::util::body::read_into;
use turngate_gateway::util::text::with_causes;
use url::Url;

use crate::body::Body;
use crate::{Endpoint, Format, anthropic, failure};

const MAX_ERROR_BYTES: usize = 64 << 10;
/// The status has already decided the attempt, so its explanation is not awaited for long.
const ERROR_BODY_WAIT: Duration = Duration::from_secs(2);

/// `path` below `base`, whose query stays.
pub(crate) fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

/// A provider, with what each request to it carries.
pub(crate) struct Api {
    http: reqwest::Client,
    format: Format,
    key: Option<SecretString>,
    headers: HeaderMap,
}

impl Api {
    pub(crate) fn new(http: reqwest::Client, endpoint: &Endpoint) -> Self {
        let Endpoint { format, api_key, headers, .. } = endpoint;
        Self { http, format: *format, key: api_key.clone(), headers: headers.clone() }
    }

    pub(crate) fn get(&self, url: Url) -> RequestBuilder {
        self.with_headers(self.http.get(url))
    }

    pub(crate) fn post(&self, url: Url) -> RequestBuilder {
        self.with_headers(self.http.post(url))
    }

    fn with_headers(&self, mut request: RequestBuilder) -> RequestBuilder {
        let key = self.key.as_ref().map(ExposeSecret::expose_secret).filter(|key| !key.is_empty());
        if self.format == Format::Anthropic {
            request = anthropic::with_headers(request, key);
        } else if let Some(key) = key {
            request = request.bearer_auth(key);
        }
        request.headers(self.headers.clone())
    }
}

pub(crate) async fn send(request: RequestBuilder) -> Result<Body, Failure> {
    open(request.send().await).await
}

/// The body of a response that is a success.
pub(crate) async fn open(response: reqwest::Result<Response>) -> Result<Body, Failure> {
    Body::open(successful(response).await?.bytes_stream().map_err(broken)).await
}

pub(crate) async fn successful(response: reqwest::Result<Response>) -> Result<Response, Failure> {
    let mut response = response.map_err(unanswered)?;
    if !response.status().is_success() {
        let address = address(response.url());
        let status = response.status();
        let headers = std::mem::take(response.headers_mut());
        let body = error_body(response).await;
        return Err(failure::refused(&address, status, &headers, &body));
    }
    Ok(response)
}

pub(crate) fn broken(error: reqwest::Error) -> Failure {
    failure::broken(with_causes(&error.without_url()))
}

/// The shared fixes are written for a chat model. One that needs a key which the section for audio
/// lacks would not help there.
pub(crate) fn in_audio_section(failure: Failure, section: &str) -> Failure {
    let fix = failure.fix.filter(|fix| fix.names_only(&["api_key", "base_url", "name"]));
    Failure { fix: fix.map(|fix| fix.in_section(section)), ..failure }
}

fn unanswered(error: reqwest::Error) -> Failure {
    let address = error.url().map_or_else(|| "the model".into(), address);
    let error = error.without_url();
    let cause = with_causes(&error);
    if error.is_builder() || error.is_redirect() {
        let fix = Fix::new("check ")
            .setting("base_url")
            .words(", and that ")
            .setting("api_key")
            .words(" is one line of plain text");
        Failure::new(FailureKind::Permanent, format!("cannot ask {address}: {cause}")).with_fix(fix)
    } else {
        Failure::new(FailureKind::Transient, format!("no response from {address}: {cause}"))
    }
}

async fn error_body(response: Response) -> Vec<u8> {
    let mut body = Vec::new();
    let read = read_into(&mut body, response.bytes_stream(), MAX_ERROR_BYTES);
    let _ = tokio::time::timeout(ERROR_BODY_WAIT, read).await;
    body
}

/// The URL without its password and query, where keys are often put.
pub(crate) fn address(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

pub(crate) fn is_at(url: &Url, domain: &str) -> bool {
    url.host_str()
        .and_then(|host| host.strip_suffix(domain))
        .is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
}

/// Marks what one provider sent, so that it goes back to no other. It is journalled.
pub(crate) fn origin(format: &str, base_url: &Url, model: &str) -> String {
    format!("{format} {} {model}", address(base_url).trim_end_matches('/'))
}
