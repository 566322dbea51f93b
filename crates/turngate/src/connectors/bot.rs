//! One bot's token and address, as its platform's configuration section gives them.

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::Connector;

#[derive(Clone)]
pub(crate) struct BotConfig {
    pub connector: &'static dyn Connector,
    pub token: SecretString,
    pub api_url: Url,
}

impl BotConfig {
    /// Refuses a token that could not travel in a header or in a URL's path.
    pub(crate) fn new(
        connector: &'static dyn Connector,
        written_token: &str,
        api_url: Url,
    ) -> Result<Self, &'static str> {
        let token = written_token.strip_prefix("Bot ").unwrap_or(written_token);
        if !token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:".contains(&byte)) {
            return Err(
                "holds a space, a quote or another character that no bot token has; copy it again",
            );
        }
        Ok(Self { connector, token: token.into(), api_url })
    }

    pub(crate) fn platform(&self) -> &'static str {
        self.connector.info().name
    }

    /// The keys of a platform's section that have changed, and that a reload cannot apply.
    /// `None` stands for a platform that is off.
    pub(crate) fn keys_needing_restart(
        old: Option<&Self>,
        new: Option<&Self>,
    ) -> Vec<&'static str> {
        let (old, new) = match (old, new) {
            (Some(old), Some(new)) => (old, new),
            (None, None) => return Vec::new(),
            _ => return vec!["token"],
        };
        let mut keys = Vec::new();
        if old.token.expose_secret() != new.token.expose_secret() {
            keys.push("token");
        }
        if old.api_url != new.api_url {
            keys.push("api_url");
        }
        keys
    }
}
