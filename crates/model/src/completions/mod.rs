//! Chat Completions, as OpenAI and the servers that imitate it speak it.

mod assembly;
mod dialect;
mod kept;
mod messages;
mod request;

use std::time::Duration;

use async_trait::async_trait;
use secrecy::SecretString;
use turngate_gateway::ports::{Model, ModelRequest, OnStream, Streamed};
use turngate_gateway::types::{Failure, FailureKind, Reply};
use url::Url;

use self::assembly::Assembly;
use self::dialect::Dialect;
use self::request::Template;
use crate::body::{Body, Events};
use crate::{Endpoint, http, upload};

/// After the finish reason only the usage is still to come, and a reply is not held up for that.
const USAGE_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Completions {
    http: reqwest::Client,
    url: Url,
    api_key: Option<SecretString>,
    template: Template,
    dialect: Dialect,
}

impl Completions {
    pub(crate) fn new(http: reqwest::Client, endpoint: Endpoint) -> Self {
        Self {
            http,
            dialect: Dialect::of(&endpoint.base_url, &endpoint.name),
            url: http::below(&endpoint.base_url, "chat/completions"),
            api_key: endpoint.api_key,
            template: Template::new(endpoint.name, endpoint.params),
        }
    }
}

#[async_trait]
impl Model for Completions {
    async fn attempt(
        &self,
        request: ModelRequest<'_>,
        on_stream: OnStream<'_>,
    ) -> Result<Reply, Failure> {
        let demands = self.dialect.demands();
        let post = |url| http::with_bearer(self.http.post(url), self.api_key.as_ref());
        let body = || self.template.fill(request, &self.dialect);
        let body = upload::send(&self.url, request, post, body).await;
        let body = body.map_err(|failure| self.dialect.learn(demands, failure))?;
        on_stream(Streamed::Hidden(0));
        decode(body, &self.dialect.origin, on_stream).await
    }
}

pub(crate) async fn decode(
    body: Body,
    origin: &str,
    on_stream: OnStream<'_>,
) -> Result<Reply, Failure> {
    let mut assembly = Assembly::new(on_stream);
    match body {
        Body::Whole(json) => assembly.add_whole(&String::from_utf8_lossy(&json))?,
        Body::Events(mut events) => follow(&mut events, &mut assembly).await?,
    }
    assembly.into_reply(origin)
}

async fn follow(events: &mut Events, assembly: &mut Assembly<'_>) -> Result<(), Failure> {
    loop {
        let event = if assembly.is_finished() {
            match tokio::time::timeout(USAGE_WAIT, events.next()).await {
                Ok(Err(Failure { kind: FailureKind::Transient, .. })) | Err(_) => None,
                Ok(event) => event?,
            }
        } else {
            events.next().await?
        };
        let Some(event) = event else { return Ok(()) };
        let data = event.data.as_deref().unwrap_or_default().trim();
        if data == "[DONE]" {
            events.drain().await;
            return Ok(());
        }
        assembly.add_event(event.event.as_deref(), data)?;
    }
}

#[cfg(test)]
mod provider_tests;
#[cfg(test)]
mod tests;
