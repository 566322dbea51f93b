//! Anthropic's Messages API.

mod events;
mod messages;
mod request;

use async_trait::async_trait;
use reqwest::RequestBuilder;
use reqwest::header::HeaderValue;
use turngate_gateway::ports::{Model, ModelRequest, OnStream};
use turngate_gateway::types::{Failure, Reply};
use url::Url;

pub(crate) use self::events::Events;
use self::request::Template;
pub(crate) use self::request::takes;
use crate::draft::Draft;
use crate::finish::Finish;
use crate::{Endpoint, blocks, http, upload};

/// Its successor refuses `temperature`, `top_p` and `top_k`, which operators put in `params`.
const VERSION: &str = "2023-06-01";
/// How often a paused reply is sent back to be continued, before it counts as cut short.
const MAX_PAUSES: usize = 4;

pub(crate) struct Anthropic {
    api: http::Api,
    url: Url,
    template: Template,
}

impl Anthropic {
    pub(crate) fn new(api: http::Api, endpoint: Endpoint) -> Self {
        let origin = http::origin("anthropic", &endpoint.base_url, &endpoint.name);
        Self {
            api,
            url: url(&endpoint.base_url, "messages"),
            template: Template::new(origin, endpoint.name, endpoint.params),
        }
    }
}

/// Operators write `base_url` both with the version and without.
pub(crate) fn url(base: &Url, path: &str) -> Url {
    let has_version = base.path().trim_end_matches('/').ends_with("/v1");
    http::below(base, &format!("{}{path}", if has_version { "" } else { "v1/" }))
}

pub(crate) fn with_headers(request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
    let request = request.header("anthropic-version", VERSION);
    let Some(key) = key else { return request };
    match HeaderValue::from_str(key) {
        Ok(mut key) => {
            key.set_sensitive(true);
            request.header("x-api-key", key)
        }
        // Fails when sent, with the same advice as in any other format.
        Err(_) => request.header("x-api-key", key),
    }
}

#[async_trait]
impl Model for Anthropic {
    async fn attempt(
        &self,
        request: ModelRequest<'_>,
        on_stream: OnStream<'_>,
    ) -> Result<Reply, Failure> {
        let mut draft = Draft::new(on_stream);
        let (mut pauses, mut max_tokens) = (0, self.template.max_tokens());
        loop {
            let mut prefix = 0;
            let body = || {
                let (body, hash) = self.template.fill(request, &draft.blocks, max_tokens);
                prefix = hash;
                body
            };
            let body = match upload::send(&self.api, &self.url, request, body).await {
                Ok(body) => body,
                Err(failure) => {
                    max_tokens = Some(
                        max_tokens
                            .and_then(|it| self.template.lower(it, &failure))
                            .ok_or(failure)?,
                    );
                    continue;
                }
            };
            let finish = blocks::read(body, Events::default(), &mut draft).await?;
            if finish != Finish::Paused || pauses == MAX_PAUSES {
                return draft.into_reply(finish, |blocks| self.template.keep(blocks, prefix));
            }
            pauses += 1;
        }
    }

    fn refused_tools(&self) -> Option<String> {
        self.template.left_out()
    }
}

#[cfg(test)]
mod tests;
