//! What people paste, without what came along with it.

use std::num::NonZeroU64;

use turngate_gateway::types::Id;
use url::{Host, Url};

const QUOTES: [(char, char); 6] =
    [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’'), ('<', '>')];
const INVISIBLE: [char; 4] = ['\u{feff}', '\u{200b}', '\u{200e}', '\u{2060}'];
const ROUTES: [&str; 4] = ["/chat/completions", "/responses", "/messages", "/models"];

pub(super) fn text(pasted: &str) -> String {
    let visible = pasted.replace(INVISIBLE, "");
    let text = visible.trim();
    let inside =
        QUOTES.iter().find_map(|(open, close)| text.strip_prefix(*open)?.strip_suffix(*close));
    inside.unwrap_or(text).trim().to_owned()
}

/// A secret may come as a line of an environment file, or as a header's value.
pub(super) fn secret(pasted: &str, variable: &str) -> String {
    let line = text(pasted);
    let assigned = line.trim_start_matches("export ").strip_prefix(&format!("{variable}="));
    let value = assigned.map_or(line.clone(), text);
    value.trim_start_matches("Bearer ").trim_start_matches("Bot ").trim().to_owned()
}

pub(super) fn id(pasted: &str) -> Result<Id, &'static str> {
    let id = text(pasted).parse::<NonZeroU64>();
    id.map(Id::new).map_err(|_| "an id is a number, such as 123456789, and not a name")
}

/// Adds a missing scheme and removes a route. Text that is no address is left for the loader to
/// refuse.
pub(super) fn address(pasted: &str) -> String {
    let mut text = text(pasted);
    if !text.contains("://")
        && let Ok(url) = Url::parse(&format!("http://{text}"))
    {
        let public = matches!(url.host(), Some(Host::Domain(name)) if name.contains('.'));
        let scheme =
            if public && matches!(url.port(), None | Some(443)) { "https" } else { "http" };
        text = format!("{scheme}://{text}");
    }
    let text = text.trim_end_matches('/');
    ROUTES.iter().find_map(|route| text.strip_suffix(route)).unwrap_or(text).to_owned()
}

/// The address that was probably meant, if this one turns out not to work.
pub(super) fn with_v1(address: &str) -> Option<String> {
    let mut url = Url::parse(address).ok()?;
    let path = url.path().trim_end_matches('/').to_owned();
    if path.contains("/v1") {
        return None;
    }
    url.set_path(&format!("{path}/v1"));
    Some(url.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_loses_its_wrapping_and_nothing_else() {
        let wrapped =
            [" a:b\r\n", "\"a:b\"", "“a:b”", "` a:b `", "\u{feff}a:b", "Bot a:b", "Bearer a:b"];
        for pasted in wrapped.into_iter().chain(["KEY=a:b", "export KEY='a:b'"]) {
            assert_eq!(secret(pasted, "KEY"), "a:b", "{pasted:?}");
        }
        for whole in ["a=b==", "it's", "\"a", "a b"] {
            assert_eq!(secret(whole, "KEY"), whole);
        }
    }

    #[test]
    fn an_address_gains_a_scheme_and_loses_a_route() {
        for (pasted, meant) in [
            ("localhost:11434", "http://localhost:11434"),
            ("10.0.0.2/v1/", "http://10.0.0.2/v1"),
            ("api.example.com/v1", "https://api.example.com/v1"),
            (" 'http://gpu.example.com/v1/chat/completions' ", "http://gpu.example.com/v1"),
        ] {
            assert_eq!(address(pasted), meant);
        }
        assert_eq!(with_v1("http://gpu:1/api").as_deref(), Some("http://gpu:1/api/v1"));
        assert_eq!(with_v1("http://gpu:1/v1beta/openai"), None);
    }
}
