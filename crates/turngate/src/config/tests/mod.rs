//! The file's rules, each tried on a small file and an environment of its own.

mod access;
mod agents;
mod audio;
mod budget;
mod env_file;
mod errors;
mod features;
mod foreign;
mod forms;
mod guard;
mod jobs;
mod models;
mod permission;
mod sandbox;
mod secrets;
mod session;
mod values;

use std::env::VarError;
use std::path::Path;

use super::{Config, Purpose, parse};

const FILE: &str = "/srv/bot/config.yaml";
const MODEL: &str = "model: { name: m, base_url: 'http://127.0.0.1:1/v1' }\n";
const PLATFORM: &str = "telegram: { token: '1:a', allow: everyone }\n";

type Variables<'a> = &'a [(&'a str, &'a str)];

fn load_at(file: &Path, text: &str, purpose: Purpose, env: Variables) -> Result<Config, String> {
    let lookup = |wanted: &str| {
        let found = env.iter().find(|(name, _)| *name == wanted);
        found.map(|(_, value)| (*value).to_owned()).ok_or(VarError::NotPresent)
    };
    parse(file, text, purpose, &lookup).map_err(|error| error.to_string())
}

/// `text`, followed by whichever of the required sections it lacks.
fn complete(text: &str) -> String {
    // An address in quotes is no section, nor is an agent's `where`.
    let keys = text.replace("'telegram:", "").replace("{ telegram:", "");
    let unless = |section, filler| if keys.contains(section) { "" } else { filler };
    format!("{text}\n{}{}", unless("model:", MODEL), unless("telegram:", PLATFORM))
}

fn load(text: &str, env: Variables) -> Result<Config, String> {
    load_at(Path::new(FILE), &complete(text), Purpose::Serve, env)
}

#[track_caller]
fn good(text: &str) -> Config {
    load(text, &[]).unwrap()
}

/// Asserts that the error names the file and has each of `parts`.
#[track_caller]
fn refused(text: &str, env: Variables, parts: &[&str]) -> String {
    let Err(error) = load(text, env) else { panic!("accepted: {text}") };
    assert!(error.starts_with(FILE), "{error}");
    for part in parts {
        assert!(error.contains(part), "{text}\ngave: {error}\nwithout: {part}");
    }
    error
}

/// The warnings as they are shown.
fn warnings_of(config: &Config) -> Vec<String> {
    config.warnings.iter().map(ToString::to_string).collect()
}

/// A file with one MCP server, `s`, that has these keys.
fn server(keys: &str) -> String {
    format!("mcp_servers: {{ s: {{ {keys} }} }}")
}
