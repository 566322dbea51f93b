//! OpenAI's Responses API, used without state at the provider.

mod events;
mod request;

use async_trait::async_trait;
use turngate_gateway::ports::{Model, ModelRequest, OnStream};
use turngate_gateway::types::{Failure, Reply};
use url::Url;

pub(crate) use self::events::Events;
use self::request::Template;
use crate::draft::Draft;
use crate::{Endpoint, blocks, cache_marks, http, upload};

pub(crate) struct Responses {
    api: http::Api,
    url: Url,
    template: Template,
}

impl Responses {
    pub(crate) fn new(api: http::Api, mut endpoint: Endpoint) -> Self {
        if cache_marks::is_claude_at_openrouter(&endpoint.base_url, &endpoint.name) {
            endpoint.params.entry("cache_control").or_insert_with(cache_marks::mark);
        }
        let origin = http::origin("responses", &endpoint.base_url, &endpoint.name);
        Self {
            api,
            url: http::below(&endpoint.base_url, "responses"),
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
        let body =
            upload::send(&self.api, &self.url, request, || self.template.fill(request)).await?;
        let mut draft = Draft::new(on_stream);
        let finish = blocks::read(body, Events::default(), &mut draft).await?;
        draft.into_reply(finish, |items| self.template.keep(items))
    }
}

#[cfg(test)]
mod tests;
