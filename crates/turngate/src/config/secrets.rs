//! Which configured values are secrets.
//!
//! The list also redacts chat text, so a harmless value on it does damage too: a path, a user name
//! or a host would vanish from answers.

use std::collections::BTreeMap;
use std::path::Path;

use percent_encoding::percent_decode_str;
use reqwest::header::HeaderMap;
use secrecy::ExposeSecret;
use serde_json::{Map, Value};
use turngate_gateway::types::JobSettings;
use turngate_gateway::util::secrets::{MASK, Secrets, names_a_secret};
use turngate_mcp::{ServerConfig, Transport};
use turngate_model::Endpoint;
use url::Url;

use super::expand::Origins;
use super::http::HttpSettings;
use super::network::Proxy;
use super::platform::Platforms;

pub(super) fn collect<'a>(
    platforms: &Platforms,
    http: &HttpSettings,
    models: impl Iterator<Item = &'a Endpoint>,
    proxies: &[Proxy],
    servers: &[ServerConfig],
    jobs: &BTreeMap<String, JobSettings>,
    origins: &Origins,
) -> Secrets {
    let mut found = Vec::new();
    // The values that are handed on, each with the name that it goes by.
    let mut named = Vec::new();
    for bot in platforms.bots.values() {
        found.push(bot.token.expose_secret().to_owned());
        named.push((String::new(), bot.api_url.to_string()));
    }
    found.extend(http.credentials.clients.values().map(|token| token.expose_secret().to_owned()));
    found.extend(http.credentials.hooks.values().map(|credential| credential.value().to_owned()));
    found.extend(proxies.iter().filter_map(Proxy::url).flat_map(|url| credentials(&url)));
    for watch in jobs.values().filter_map(|job| job.spec.watch.as_ref()) {
        each_text("", &mut watch.arguments.clone().into(), &mut |name, text| {
            named.push((name.to_owned(), text.clone()));
        });
    }
    for model in models {
        named.push((String::new(), model.base_url.to_string()));
        found.extend(model.api_key.iter().map(|key| key.expose_secret().to_owned()));
        named.extend(named_headers(&model.headers));
        each_text("", &mut model.params.clone().into(), &mut |name, text| {
            named.push((name.to_owned(), text.clone()));
        });
    }
    named.extend(servers.iter().flat_map(|server| named_values(&server.transport)));
    for (name, value) in named {
        found.extend(secrets_in(&name, &value));
        let secret_values = origins.secret_values.iter().map(|secret| secret.trim());
        found.extend(secret_values.filter(|secret| value.contains(secret)).map(str::to_owned));
    }
    found.sort();
    found.dedup();
    Secrets::new(found)
}

/// `args` without their secrets, even those that are too short for [`Secrets`].
pub(crate) fn mask_args(args: &[String], known: &Secrets) -> Vec<String> {
    named_args(args).map(|(name, arg)| mask(name, arg, known)).collect()
}

/// `params` without their secrets, even the short ones.
pub(crate) fn mask_params(params: &Map<String, Value>, known: &Secrets) -> Value {
    let mut params = params.clone().into();
    each_text("", &mut params, &mut |name, text| *text = mask(name, text, known));
    params
}

pub(crate) fn holds_secret(name: &str, value: &str) -> bool {
    !secrets_in(name, value).is_empty()
}

fn mask(name: &str, value: &str, known: &Secrets) -> String {
    let redacted = known.redact(value).into_owned();
    secrets_in(name, value).iter().fold(redacted, |value, secret| value.replace(secret, MASK))
}

/// Visits each text within `value`, with the name of the key that has it.
pub(crate) fn each_text(name: &str, value: &mut Value, visit: &mut impl FnMut(&str, &mut String)) {
    match value {
        Value::String(text) => visit(name, text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(name, item, visit)),
        Value::Object(map) => map.iter_mut().for_each(|(name, item)| each_text(name, item, visit)),
        _ => {}
    }
}

fn named_values(transport: &Transport) -> Vec<(String, String)> {
    let own = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
    match transport {
        Transport::Stdio { args, env, .. } => {
            named_args(args).map(own).chain(env.clone()).collect()
        }
        Transport::Http { url, headers } => {
            named_headers(headers).chain([own(("", url.as_str()))]).collect()
        }
    }
}

fn named_headers(headers: &HeaderMap) -> impl Iterator<Item = (String, String)> {
    headers
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_str().unwrap_or_default().into()))
}

/// Each argument with the option that it is the value of, if any.
fn named_args(args: &[String]) -> impl Iterator<Item = (&str, &str)> {
    let previous = std::iter::once("").chain(args.iter().map(String::as_str));
    previous.zip(args).map(|(previous, arg)| {
        let is_value =
            previous.starts_with('-') && !previous.contains('=') && !arg.starts_with("--");
        (if is_value { previous } else { "" }, arg.as_str())
    })
}

/// The value itself if its name gives it away, and the credentials that lie inside it.
fn secrets_in(name: &str, value: &str) -> Vec<String> {
    let mut found = Vec::new();
    // `--token=abc`, `TOKEN=abc` and `X-Api-Key: abc` carry a name of their own.
    let inner = value.split_once(['=', ':']).filter(|(name, _)| !name.contains([' ', '/', '"']));
    for (name, value) in [(name, value)].into_iter().chain(inner) {
        let value = value.trim();
        if is_secret(name, value) {
            found.push(value.to_owned());
        }
        found.extend(Url::parse(value).iter().flat_map(credentials));
    }
    let words: Vec<_> = value.split([' ', '"', '\'', ':', ',']).filter(|w| !w.is_empty()).collect();
    for pair in words.windows(2) {
        if let [scheme, credential] = pair
            && ["bearer", "basic", "token"].contains(&scheme.to_lowercase().as_str())
            && (scheme.eq_ignore_ascii_case("bearer") || !found.is_empty())
        {
            found.push((*credential).to_owned());
        }
    }
    found
}

/// The credentials in `url`, each both percent-encoded and decoded.
fn credentials(url: &Url) -> Vec<String> {
    // A name without a password is a token on the web, and just a name for a database.
    let is_web = url.scheme().starts_with("http");
    let login = match url.password() {
        None if is_web => Some(url.username()),
        password => password,
    };
    let query = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let query = query.filter(|(name, value)| is_secret(name, value)).map(|(_, value)| value);
    (login.into_iter().chain(query))
        .filter(|secret| !secret.is_empty())
        .flat_map(|secret| [secret.into(), percent_decode_str(secret).decode_utf8_lossy().into()])
        .collect()
}

pub(super) fn is_secret(name: &str, value: &str) -> bool {
    let is_private_key = value.contains("PRIVATE KEY-----");
    is_private_key || names_a_secret(name) && !value.is_empty() && !is_path(value)
}

/// Base64 can begin with a slash too, but has no dot and names no file.
fn is_path(value: &str) -> bool {
    ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || value.starts_with('/') && (value.contains('.') || Path::new(value).exists())
}
