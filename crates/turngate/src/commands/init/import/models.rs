//! A model of the other gateway's, and the providers that both know by a short name.

use serde_json::Value;
use url::Url;

use super::variables::Variables;
use crate::commands::init::draft::Entry;
use crate::config::provider;

const ANTHROPIC: &str = "anthropic";
/// A subscription's token, which the API does not take for a key.
const ANTHROPIC_LOGIN: &str = "sk-ant-oat";

/// Their names for each, its address, and the variables that may hold its key.
const PROVIDERS: &[Provider] = &[
    Provider(&["anthropic", "claude"], provider::ANTHROPIC, &["ANTHROPIC_API_KEY"]),
    Provider(&["openai", "openai-api"], provider::OPENAI, &["OPENAI_API_KEY"]),
    Provider(&["openrouter"], provider::OPENROUTER, &["OPENROUTER_API_KEY"]),
    Provider(
        &["gemini", "google"],
        "https://generativelanguage.googleapis.com/v1beta/openai",
        &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
    ),
    Provider(&["deepseek"], "https://api.deepseek.com/v1", &["DEEPSEEK_API_KEY"]),
    Provider(&["xai", "x-ai", "grok"], "https://api.x.ai/v1", &["XAI_API_KEY"]),
    Provider(&["groq"], "https://api.groq.com/openai/v1", &["GROQ_API_KEY"]),
    Provider(&["mistral"], "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"]),
    Provider(&["together"], "https://api.together.xyz/v1", &["TOGETHER_API_KEY"]),
    Provider(&["cerebras"], "https://api.cerebras.ai/v1", &["CEREBRAS_API_KEY"]),
    Provider(&["fireworks"], "https://api.fireworks.ai/inference/v1", &["FIREWORKS_API_KEY"]),
    Provider(&["deepinfra"], "https://api.deepinfra.com/v1/openai", &["DEEPINFRA_API_KEY"]),
    Provider(&["nvidia"], "https://integrate.api.nvidia.com/v1", &["NVIDIA_API_KEY"]),
    Provider(&["huggingface", "hf"], "https://router.huggingface.co/v1", &["HF_TOKEN"]),
    Provider(
        &["zai", "z-ai", "glm"],
        "https://api.z.ai/api/paas/v4",
        &["GLM_API_KEY", "ZAI_API_KEY"],
    ),
    Provider(&["moonshot"], "https://api.moonshot.ai/v1", &["MOONSHOT_API_KEY", "KIMI_API_KEY"]),
    Provider(&["minimax"], "https://api.minimax.io/anthropic", &["MINIMAX_API_KEY"]),
    Provider(&["ollama-cloud"], "https://ollama.com/v1", &["OLLAMA_API_KEY"]),
    Provider(&["ollama"], provider::OLLAMA, &[]),
    Provider(&["vllm"], "http://127.0.0.1:8000/v1", &["VLLM_API_KEY"]),
    Provider(&["lmstudio"], "http://127.0.0.1:1234/v1", &["LM_API_KEY"]),
];

pub(super) struct Provider(&'static [&'static str], &'static str, &'static [&'static str]);

pub(in crate::commands::init) struct Model {
    pub provider: &'static str,
    pub base_url: String,
    pub key: Option<String>,
    pub name: String,
    pub context_tokens: Option<usize>,
}

impl Provider {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|it| it.0.contains(&name))
    }

    pub(super) fn at(address: &str) -> Option<&'static Self> {
        let origin = |address| Url::parse(address).ok().map(|url| url.origin());
        PROVIDERS.iter().find(|it| origin(it.1) == origin(address))
    }

    pub(super) fn unknown(name: &str) -> String {
        format!("turngate does not know the provider `{name}`, or it takes no API key")
    }

    /// The first that has a key.
    pub(super) fn any_with_key(variables: &mut Variables) -> Option<&'static Self> {
        PROVIDERS.iter().find(|it| it.key(variables).is_some())
    }

    pub(super) fn name(&self) -> &'static str {
        self.0[0]
    }

    pub(super) fn address(&self) -> String {
        self.1.into()
    }

    pub(super) fn key(&self, variables: &mut Variables) -> Option<String> {
        self.2.iter().find_map(|name| variables.get(name))
    }

    /// The address in a variable such as `OPENAI_BASE_URL`.
    pub(super) fn other_address(&self, variables: &mut Variables) -> Option<String> {
        self.2
            .iter()
            .find_map(|key| variables.get(&format!("{}_BASE_URL", key.strip_suffix("_API_KEY")?)))
    }
}

impl Model {
    /// `api` is their name for the API at `address`, if they have written one.
    pub(super) fn new(
        name: String,
        address: &str,
        api: Option<&str>,
        key: Option<String>,
        window: &Value,
    ) -> Result<Self, String> {
        let mut base_url = address.trim_end_matches('/').to_owned();
        let known = Provider::at(address);
        let is_anthropics =
            known.is_some_and(|it| it.name() == ANTHROPIC) || base_url.contains("/anthropic");
        let provider = match api.unwrap_or_default().replace('_', "-").as_str() {
            "" if is_anthropics => ANTHROPIC,
            "anthropic-messages" => ANTHROPIC,
            "" | "ollama" | "google-generative-ai" => "openai",
            "chat-completions" | "openai-completions" => "openai-chat",
            "codex-responses" | "openai-responses" => "openai-responses",
            other => return Err(format!("turngate does not speak the API `{other}`")),
        };
        // These have our API below the address that they are known by.
        if let Some(known) = known.filter(|it| it.1.starts_with(&base_url)) {
            base_url = known.address();
        }
        if (provider == ANTHROPIC || api == Some("ollama")) && !base_url.ends_with("/v1") {
            base_url.push_str("/v1");
        }
        let key = key.filter(|key| !key.starts_with(ANTHROPIC_LOGIN));
        if key.is_none() && known.is_some_and(|it| it.1.starts_with("https")) {
            return Err(
                "no API key was found, and a subscription's login cannot be carried over".into()
            );
        }
        let context_tokens = window.as_u64().and_then(|it| it.try_into().ok()).filter(|it| *it > 0);
        Ok(Self { provider, base_url, key, name, context_tokens })
    }

    pub(super) fn as_fallback(&self, number: usize) -> Entry {
        let mut entry = Entry::fallback();
        entry.set("provider", self.provider.into());
        let address = entry.guarded(&format!("FALLBACK_{number}_BASE_URL"), "", &self.base_url);
        entry.set("base_url", address.into());
        // An empty key keeps it from inheriting the first model's.
        let variable = format!("FALLBACK_{number}_API_KEY");
        let key = self.key.as_ref().map(|key| entry.secret(&variable, key));
        entry.set("api_key", key.unwrap_or_default().into());
        entry.set_text("name", &self.name);
        if let Some(tokens) = self.context_tokens {
            entry.set("context_tokens", tokens.into());
        }
        entry
    }
}
