//! Chat Completions, as OpenAI and the servers that imitate it speak it.

mod assembly;
mod dialect;
mod kept;
mod messages;
mod parts;
mod request;

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use turngate_gateway::ports::{Model, ModelRequest, OnStream, Streamed};
use turngate_gateway::types::{Failure, FailureKind, Reply};
use url::Url;

use self::assembly::Assembly;
use self::dialect::Dialect;
use self::request::Template;
use crate::body::{Body, Events};
use crate::{Endpoint, cache_marks, http, upload};

/// After the finish reason only the usage is still to come, and a reply is not held up for that.
const USAGE_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Completions {
    api: http::Api,
    url: Url,
    template: Template,
    dialect: Dialect,
}

impl Completions {
    pub(crate) fn new(api: http::Api, endpoint: Endpoint) -> Self {
        let Endpoint { base_url, name, mut params, .. } = endpoint;
        let dialect = Dialect::of(&base_url, &name);
        match params.get("cache_control") {
            Some(Value::Null) => dialect.leave_messages_unmarked(),
            None if cache_marks::is_claude_at_openrouter(&base_url, &name) => {
                params.insert("cache_control".into(), cache_marks::mark());
                dialect.leave_messages_unmarked();
            }
            _ => {}
        }
        let url = http::below(&base_url, "chat/completions");
        Self { api, url, template: Template::new(name, params), dialect }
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
        let body = || self.template.fill(request, &self.dialect);
        let body = upload::send(&self.api, &self.url, request, body).await;
        let body = body.map_err(|failure| self.dialect.learn(demands, failure))?;
        on_stream(Streamed::Hidden(0));
        let assembly = assemble(body, self.template.max_output(), on_stream).await?;
        if assembly.is_from_claude {
            self.dialect.note_claude();
        }
        assembly.into_reply(&self.dialect.origin)
    }
}

pub(crate) async fn decode(
    body: Body,
    origin: &str,
    on_stream: OnStream<'_>,
) -> Result<Reply, Failure> {
    assemble(body, None, on_stream).await?.into_reply(origin)
}

async fn assemble(
    body: Body,
    max_output: Option<u64>,
    on_stream: OnStream<'_>,
) -> Result<Assembly<'_>, Failure> {
    let mut assembly = Assembly::new(on_stream);
    match body {
        Body::Whole(json) => assembly.add_whole(&String::from_utf8_lossy(&json))?,
        Body::Events(mut events) => follow(&mut events, &mut assembly, max_output).await?,
    }
    Ok(assembly)
}

async fn follow(
    events: &mut Events,
    assembly: &mut Assembly<'_>,
    max_output: Option<u64>,
) -> Result<(), Failure> {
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
            assembly.add_done(max_output);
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
