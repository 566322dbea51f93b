//! A model's `provider`, `base_url`, `api_key` and `headers`. They are read together, so that no default
//! and no inherited value sends a key to a host that it was not written for.

use reqwest::header::HeaderMap;
use serde_json::{Map, Value};
use turngate_model::{Endpoint, Format};
use url::Url;

use super::error::{Problem, Within};
use super::values::{Text, address, choose};
use super::{Warning, headers};

pub(crate) const OPENAI: &str = "https://api.openai.com/v1";
pub(crate) const ANTHROPIC: &str = "https://api.anthropic.com/v1";
pub(crate) const OPENROUTER: &str = "https://openrouter.ai/api/v1";
pub(crate) const OLLAMA: &str = "http://127.0.0.1:11434/v1";
const ANTHROPIC_KEY_PREFIX: &str = "sk-ant-";
/// As a `base_url`, the provider's own host. Empty text does not mean that: an unset variable would
/// send a local server's key and chats away.
const OWN_HOST: &str = "default";
const PROVIDERS: &[(&str, Provider)] = &[
    ("openai", Provider::OpenAi),
    ("openai-chat", Provider::OpenAiChat),
    ("openai-responses", Provider::OpenAiResponses),
    ("anthropic", Provider::Anthropic),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Provider {
    OpenAi,
    OpenAiChat,
    OpenAiResponses,
    Anthropic,
}

#[derive(Clone)]
pub(super) struct Destination {
    /// None if the host decides the API.
    provider: Option<Provider>,
    base_url: Url,
    api_key: Option<String>,
    headers: HeaderMap,
}

impl Default for Destination {
    fn default() -> Self {
        Self { provider: None, base_url: own_host(None), api_key: None, headers: HeaderMap::new() }
    }
}

impl Destination {
    /// This destination, with each key that is written replacing the inherited value.
    pub(super) fn overridden(
        &self,
        provider: Option<Text>,
        base_url: Option<&Text>,
        api_key: Option<Text>,
    ) -> Result<Self, Problem> {
        let provider = choose(provider, PROVIDERS).within("provider")?;
        let base_url = match base_url.map(|text| text.0.trim()) {
            None => self.implied_url(provider, api_key.is_some()),
            Some(OWN_HOST) => Ok(own_host(provider.or(self.provider).or(owner(&self.base_url)))),
            Some(written) => written_url(written),
        };
        let base_url = base_url.within("base_url")?;
        let stays = same_address(&base_url, &self.base_url);
        let api_key = match api_key {
            None if stays => self.api_key.clone(),
            None => None,
            written => Text::filled(written),
        };
        if let Some(key) = &api_key {
            review_key(key, &base_url).within("api_key")?;
        }
        let inherited = if stays || owner(&base_url).is_none() { self.provider } else { None };
        let headers = if stays { self.headers.clone() } else { HeaderMap::new() };
        Ok(Self { provider: provider.or(inherited), base_url, api_key, headers })
    }

    /// Written headers replace all the inherited ones.
    pub(super) fn with_headers(mut self, written: config::Value) -> Result<Self, Problem> {
        if written.kind != config::ValueKind::Nil {
            self.headers = headers::read(written, &["content-type"]).within("headers")?;
        }
        Ok(self)
    }

    fn implied_url(&self, provider: Option<Provider>, has_own_key: bool) -> Result<Url, String> {
        if provider.is_none() || provider == self.provider {
            Ok(self.base_url.clone())
        } else if owner(&self.base_url).is_some() {
            Ok(own_host(provider))
        } else if has_own_key {
            Err(format!(
                "is missing, so this api_key could be meant for model.base_url or for the \
                 provider's own host; write the address, or `{OWN_HOST}` for the provider's"
            ))
        } else {
            Ok(self.base_url.clone())
        }
    }

    pub(super) fn warning(&self, key: &str) -> Option<Warning> {
        if self.api_key.is_some() {
            return None;
        }
        let who =
            if owner(&self.base_url)? == Provider::Anthropic { "Anthropic" } else { "OpenAI" };
        Some(Warning::new(
            format!("{key}.api_key: is empty, and {who} needs one"),
            format!("set it, or point {key}.base_url elsewhere"),
        ))
    }

    pub(super) fn endpoint(&self, name: String, params: Map<String, Value>) -> Endpoint {
        let owner = owner(&self.base_url);
        let format = match self.provider.or(owner) {
            Some(Provider::Anthropic) => Format::Anthropic,
            Some(Provider::OpenAiResponses) => Format::Responses,
            Some(Provider::OpenAi) if owner == Some(Provider::OpenAi) => Format::Responses,
            Some(Provider::OpenAi | Provider::OpenAiChat) | None => Format::Chat,
        };
        let api_key = self.api_key.clone().map(Into::into);
        Endpoint {
            format,
            base_url: self.base_url.clone(),
            api_key,
            headers: self.headers.clone(),
            name,
            params,
        }
    }
}

fn own_host(provider: Option<Provider>) -> Url {
    let text = if provider == Some(Provider::Anthropic) { ANTHROPIC } else { OPENAI };
    Url::parse(text).expect("an address")
}

fn owner(url: &Url) -> Option<Provider> {
    let mut owners = [Provider::OpenAi, Provider::Anthropic].into_iter();
    owners.find(|owner| own_host(Some(*owner)).host() == url.host())
}

fn same_address(one: &Url, other: &Url) -> bool {
    one.as_str().trim_end_matches('/') == other.as_str().trim_end_matches('/')
}

fn written_url(text: &str) -> Result<Url, String> {
    let url = address(text)?;
    let mut routes =
        ["/chat/completions", "/responses", "/messages", "/audio/transcriptions"].into_iter();
    match routes.find(|route| url.path().trim_end_matches('/').ends_with(route)) {
        Some(route) => Err(format!("ends in {route}; leave that part off")),
        None => Ok(url),
    }
}

fn review_key(key: &str, base_url: &Url) -> Result<(), &'static str> {
    if !key.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        Err("holds a line break or another character that no key has; copy it again")
    } else if key.starts_with(ANTHROPIC_KEY_PREFIX) && owner(base_url) == Some(Provider::OpenAi) {
        Err("is an Anthropic key, and would be sent to OpenAI; set the provider to `anthropic`")
    } else {
        Ok(())
    }
}
