//! OpenAI's Responses API, used without state at the provider.

mod events;
mod request;

use async_trait::async_trait;
use secrecy::SecretString;
use turngate_gateway::ports::{Model, ModelRequest, OnStream};
use turngate_gateway::types::{Failure, Reply};
use url::Url;

pub(crate) use self::events::Events;
use self::request::Template;
use crate::draft::Draft;
use crate::{Endpoint, blocks, http, upload};

pub(crate) struct Responses {
    http: reqwest::Client,
    url: Url,
    api_key: Option<SecretString>,
    template: Template,
}

impl Responses {
    pub(crate) fn new(http: reqwest::Client, endpoint: Endpoint) -> Self {
        let origin = http::origin("responses", &endpoint.base_url, &endpoint.name);
        Self {
            http,
            url: http::below(&endpoint.base_url, "responses"),
            api_key: endpoint.api_key,
            template: Template::new(origin, endpoint.name, endpoint.params),
        }
    }
}

#[async_trait]
impl Model for Responses {
    async fn attempt(
        &self,
        request: ModelRequest<'_>,
        on_stream: OnStream<'_>,
    ) -> Result<Reply, Failure> {
        let post = |url| http::with_bearer(self.http.post(url), self.api_key.as_ref());
        let body = upload::send(&self.url, request, post, || self.template.fill(request)).await?;
        let mut draft = Draft::new(on_stream);
        let finish = blocks::read(body, Events::default(), &mut draft).await?;
        draft.into_reply(finish, |items| self.template.keep(items))
    }
}

#[cfg(test)]
mod tests;
