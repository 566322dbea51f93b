//! What a server says about its models, beside the API that turns use.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::time::timeout;
use turngate_gateway::types::{Failure, FailureKind, Fix};
use turngate_gateway::util::text::HumanDuration;
use url::Url;

use crate::body::Body;
use crate::{Endpoint, Format, anthropic, failure, http};

/// For each request, with its body.
const LOOKUP_TIME: Duration = Duration::from_secs(5);
/// Anthropic's list comes in pages, of which this is the largest.
const PAGE: &str = "1000";
/// Where an entry of the list holds the window in use. llama.cpp's `meta.n_ctx_train` is left out,
/// since it is only what the model could do.
const LISTED_WINDOWS: [(&str, Server); 7] = [
    ("/meta/n_ctx", Server::LlamaCpp),
    ("/max_model_len", Server::Vllm),
    // OpenRouter
    ("/top_provider/context_length", Server::Other),
    ("/context_length", Server::Other),
    // Anthropic, Groq, Mistral
    ("/max_input_tokens", Server::Other),
    ("/context_window", Server::Other),
    ("/max_context_length", Server::Other),
];

/// The context that a server really gives a model, which may be far less than the model's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub tokens: usize,
    pub server: Server,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    Ollama,
    LlamaCpp,
    Vllm,
    LmStudio,
    Other,
}

impl Server {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ollama => "Ollama",
            Self::LlamaCpp => "llama.cpp",
            Self::Vllm => "vLLM",
            Self::LmStudio => "LM Studio",
            Self::Other => "the provider",
        }
    }

    /// How to get a larger window, where that is in the operator's hands.
    pub fn how_to_widen(self) -> Option<&'static str> {
        match self {
            Self::Ollama => Some("start Ollama with a larger OLLAMA_CONTEXT_LENGTH"),
            Self::LlamaCpp => Some("start llama-server with a larger --ctx-size"),
            Self::Vllm => Some("start vLLM with a larger --max-model-len"),
            Self::LmStudio => Some("load the model in LM Studio with a larger context length"),
            Self::Other => None,
        }
    }
}

/// The names of the server's models, in its order. `endpoint.name` plays no part.
pub async fn models(http: &reqwest::Client, endpoint: &Endpoint) -> Result<Vec<String>, Failure> {
    let entries = Survey::new(http, endpoint).entries().await?;
    Ok(entries.iter().filter_map(|entry| entry["id"].as_str()).map(String::from).collect())
}

/// Call it after [`ask`](super::ask): Ollama and LM Studio know the window once the model is loaded.
pub async fn window(http: &reqwest::Client, endpoint: &Endpoint) -> Option<Window> {
    let survey = Survey::new(http, endpoint);
    if let Some(window) = survey.listed_window().await {
        return Some(window);
    }
    let (ollama, llama_cpp, lm_studio) =
        tokio::join!(survey.ollama(), survey.llama_cpp(), survey.lm_studio());
    let reported =
        [(ollama, Server::Ollama), (llama_cpp, Server::LlamaCpp), (lm_studio, Server::LmStudio)];
    reported.into_iter().find_map(|(tokens, server)| Some(Window { tokens: tokens?, server }))
}

/// Ollama adds a tag to the names that it lists, and Gemini a prefix.
pub fn is_same_model(one: &str, other: &str) -> bool {
    fn bare(name: &str) -> &str {
        let name = name.strip_prefix("models/").unwrap_or(name);
        name.strip_suffix(":latest").unwrap_or(name)
    }
    bare(one).eq_ignore_ascii_case(bare(other))
}

struct Survey<'a> {
    api: http::Api,
    endpoint: &'a Endpoint,
}

impl<'a> Survey<'a> {
    fn new(http: &reqwest::Client, endpoint: &'a Endpoint) -> Self {
        Self { api: http::Api::new(http.clone(), endpoint), endpoint }
    }

    async fn entries(&self) -> Result<Vec<Value>, Failure> {
        let base = &self.endpoint.base_url;
        let url = if self.endpoint.format == Format::Anthropic {
            let mut url = anthropic::url(base, "models");
            url.query_pairs_mut().append_pair("limit", PAGE);
            url
        } else {
            http::below(base, "models")
        };
        let mut list = self.fetch(self.api.get(url)).await?;
        match list.get_mut("data").map(Value::take).unwrap_or(list) {
            Value::Array(entries) => Ok(entries),
            // Ollama, before any model has been pulled.
            Value::Null => Ok(Vec::new()),
            _ => Err(not_a_list()),
        }
    }

    async fn listed_window(&self) -> Option<Window> {
        let entries = self.entries().await.ok()?;
        let entry = self.ours(&entries, "id")?;
        LISTED_WINDOWS.into_iter().find_map(|(field, server)| {
            Some(Window { tokens: count(entry.pointer(field)?)?, server })
        })
    }

    /// `model_info` in the reply to `show` holds the model's maximum, which Ollama does not use.
    async fn ollama(&self) -> Option<usize> {
        let running = self.fetch(self.api.get(self.native("api/ps"))).await.ok()?;
        let loaded = self.ours(running["models"].as_array()?, "name");
        if let Some(tokens) = loaded.and_then(|model| count(&model["context_length"])) {
            return Some(tokens);
        }
        let show = self.api.post(self.native("api/show"));
        let shown = self.fetch(show.json(&json!({ "model": self.endpoint.name }))).await.ok()?;
        let mut parameters = shown["parameters"].as_str()?.lines();
        let tokens = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
        tokens.filter(|tokens| *tokens > 0)
    }

    /// One slot's share of `--ctx-size`.
    async fn llama_cpp(&self) -> Option<usize> {
        let mut url = self.native("props");
        url.query_pairs_mut().append_pair("model", &self.endpoint.name);
        count(&self.fetch(self.api.get(url)).await.ok()?["default_generation_settings"]["n_ctx"])
    }

    async fn lm_studio(&self) -> Option<usize> {
        let list = self.fetch(self.api.get(self.native("api/v0/models"))).await.ok()?;
        count(&self.ours(list["data"].as_array()?, "id")?["loaded_context_length"])
    }

    fn ours<'e>(&self, entries: &'e [Value], key: &str) -> Option<&'e Value> {
        let is_ours = |name| is_same_model(name, &self.endpoint.name);
        entries.iter().find(|entry| entry[key].as_str().is_some_and(is_ours))
    }

    /// A server's own API lies beside `/v1`.
    fn native(&self, path: &str) -> Url {
        let base = &self.endpoint.base_url;
        let mut root = self.endpoint.base_url.clone();
        root.set_path(base.path().trim_end_matches('/').trim_end_matches("/v1"));
        http::below(&root, path)
    }

    async fn fetch(&self, request: RequestBuilder) -> Result<Value, Failure> {
        let body = timeout(LOOKUP_TIME, http::send(request)).await.map_err(|_| {
            let address = http::address(&self.endpoint.base_url);
            let limit = HumanDuration(LOOKUP_TIME);
            Failure::new(FailureKind::Silent, format!("no response from {address} within {limit}"))
        })?;
        let Body::Whole(body) = body? else { return Err(not_a_list()) };
        failure::unless_reported(serde_json::from_slice(&body).map_err(|_| not_a_list())?)
    }
}

fn not_a_list() -> Failure {
    let fix = Fix::new("check ").setting("base_url").words(", which usually ends in /v1");
    Failure::new(FailureKind::Permanent, "the response is no list of models").with_fix(fix)
}

fn count(value: &Value) -> Option<usize> {
    value.as_u64().filter(|count| *count > 0)?.try_into().ok()
}
