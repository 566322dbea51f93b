//! What is asked about the model.

use anyhow::Result;

use crate::commands::init::draft::{Draft, KEY_VARIABLE};
use crate::commands::init::pasted;
use crate::commands::init::terminal::Terminal;
use crate::config::provider::{OLLAMA, OPENROUTER};

/// A longer list is searched before it is shown.
const SHORT_LIST: usize = 12;

pub(super) fn ask_server(terminal: &Terminal, draft: &mut Draft) -> Result<()> {
    enum Address {
        Own,
        Known(&'static str),
        Asked(String),
    }
    let earlier = draft.model.base_url.clone().unwrap_or_default();
    let servers = vec![
        ("OpenAI", (None, Address::Own)),
        ("Anthropic", (Some("anthropic"), Address::Own)),
        ("OpenRouter", (None, Address::Known(OPENROUTER))),
        ("Ollama", (None, Address::Asked(OLLAMA.into()))),
        ("Another server with OpenAI's API (llama.cpp, vLLM, …)", (None, Address::Asked(earlier))),
    ];
    let (provider, address) = terminal.choose("Who serves the model?", servers)?;
    draft.model.provider = provider.map(String::from);
    draft.model.base_url = match address {
        Address::Own => None,
        Address::Known(url) => Some(url.into()),
        Address::Asked(default) => Some(ask_address(terminal, &default)?),
    };
    Ok(())
}

pub(super) fn ask_address(terminal: &Terminal, default: &str) -> Result<String> {
    // The default is shown, so it must hold no password.
    let default = if default.contains(['@', '?']) { "" } else { default };
    terminal.text("Its address", default, |text| Ok(pasted::address(text)))
}

pub(super) fn has_own_server(draft: &Draft) -> bool {
    draft.model.base_url.as_deref().is_some_and(|url| url != OPENROUTER)
}

pub(super) fn ask_key(terminal: &Terminal, draft: &mut Draft) -> Result<()> {
    let optional = has_own_server(draft);
    let question = if optional { "API key (Enter for none)" } else { "API key" };
    draft.model.key = pasted::secret(&terminal.secret(question, optional)?, KEY_VARIABLE);
    Ok(())
}

pub(super) fn ask_name(terminal: &Terminal, names: &[String]) -> Result<String> {
    let typed = |question: &str| {
        terminal.text(question, "", |text| {
            let name = pasted::text(text);
            if name.is_empty() { Err("type a name") } else { Ok(name) }
        })
    };
    let mut names: Vec<_> = names.iter().map(String::as_str).collect();
    if names.len() > SHORT_LIST {
        let wanted = typed(&format!("The model's name, or a part of it ({} models)", names.len()))?;
        names.retain(|name| name.to_lowercase().contains(&wanted.to_lowercase()));
        if names.is_empty() || names.contains(&wanted.as_str()) {
            return Ok(wanted);
        }
    }
    if !names.is_empty() {
        let listed = names.into_iter().map(|name| (name, Some(name)));
        let choices = listed.chain([("One that is not listed", None)]).collect();
        if let Some(name) = terminal.choose("Which model?", choices)? {
            return Ok(name.to_owned());
        }
    }
    typed("The model's name")
}
