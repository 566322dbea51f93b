//! The configuration file, from its text to the values that the other crates take.
//!
//! It is parsed (`yaml`), its `${…}` forms are filled in (`expand`), and each section is read by
//! the module of its name. Nothing here connects to anything, and no error quotes a value, since
//! any value may be a misplaced secret.
//!
//! A new key is a field of its section's `Keys` struct, and the line that uses it.

mod access;
mod address;
mod agents;
mod attachments;
mod audio;
mod budget;
mod data_dir;
mod env_file;
mod error;
mod expand;
mod features;
mod forms;
mod guard;
mod headers;
mod hints;
mod hooks;
mod http;
mod jobs;
mod json;
mod log;
mod login;
mod model;
mod network;
mod oauth;
mod paths;
mod platform;
pub(crate) mod provider;
mod secrets;
mod section;
mod servers;
mod session;
mod system_reads;
#[cfg(test)]
mod tests;
mod top_level;
mod turn;
mod values;
mod warning;
mod yaml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ::config::Value;
use turngate_gateway::types::{Cost, Settings, Zone};
use turngate_gateway::util::secrets::Secrets;
use turngate_mcp::ServerConfig;
use turngate_model::Endpoint;

pub(crate) use self::address::parse as parse_address;
pub(crate) use self::agents::{OwnModels, own_patterns, sections, servers_matching};
pub(crate) use self::audio::{Speech, Transcription};
pub(crate) use self::data_dir::{check_for_system, data_dir, written_data_dir};
pub(crate) use self::env_file::EnvFile;
pub(crate) use self::error::{Error, join as join_keys};
use self::error::{Problem, Within};
use self::expand::{Environment, Expander, Origins};
pub(crate) use self::features::MAX_NOTE_CHARS;
pub(crate) use self::guard::patterns as guard_patterns;
use self::http::{Callers, HttpSettings};
pub(crate) use self::log::{LogFormat, LogSettings};
pub(crate) use self::login::{LoginTarget, login_target};
pub(crate) use self::network::{Proxy, missing_variables};
pub(crate) use self::paths::{Paths, SYSTEM_DATA, SYSTEM_FILE, locate, place_for_new};
pub(crate) use self::secrets::{each_text, holds_secret, mask_args, mask_params};
use self::servers::Gathered;
pub(crate) use self::servers::{Dialect, read_text, translate as translate_server};
pub(crate) use self::system_reads::SystemReads;
use self::values::Text;
pub(crate) use self::values::duration;
pub(crate) use self::warning::Warning;
use crate::connectors::BotConfig;

pub(crate) struct Config {
    /// The file that was read.
    pub path: PathBuf,
    pub data_dir: PathBuf,
    pub settings: Settings,
    /// Each model's endpoint, in the order of [`Settings::models`].
    pub models: Vec<Endpoint>,
    /// The same for each of [`Settings::agents`]. None for one that has the top level's models.
    pub agent_models: Vec<OwnModels>,
    pub transcription: Option<Transcription>,
    pub speech: Option<Speech>,
    pub proxies: Vec<Proxy>,
    /// What `secrets.env` says of proxies and certificates.
    pub network_variables: BTreeMap<&'static str, String>,
    /// The platforms that have a token, by name. Always empty for [`Purpose::Terminal`].
    pub bots: BTreeMap<&'static str, BotConfig>,
    /// The enabled MCP servers, in the order of their names.
    pub servers: Vec<ServerConfig>,
    pub http: HttpSettings,
    pub log: LogSettings,
    pub warnings: Vec<Warning>,
    pub paths: Paths,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Serve,
    /// Needs no platform, nor the variables and files that the platforms, `where`, `jobs` and `http` name. It
    /// has no jobs or hooks, since there would be no chat for them to post in.
    Terminal,
}

/// Reads the file at `path`, or else the one in its usual place.
pub(crate) fn load(path: Option<&Path>, purpose: Purpose) -> Result<Config, Error> {
    let path = paths::locate(path)?;
    let text = yaml::read(&path).map_err(|problem| Error::new(&path, vec![problem]))?;
    parse(&path, &text, purpose, &|name| std::env::var(name))
}

/// Reads `text` as if it were the file at `path`.
pub(crate) fn parse(
    path: &Path,
    text: &str,
    purpose: Purpose,
    env: Environment,
) -> Result<Config, Error> {
    let fail = |problems| Error::new(path, problems);
    let top = yaml::parse(text).and_then(|tree| section::entries(tree, "keys"));
    let mut top = top.map_err(|problem| fail(vec![problem]))?;
    let paths = Paths::new(path, env("HOME").ok());
    let mut gathered = servers::gather(&mut top, &paths, env).map_err(fail)?;
    let mut tree = Value::from(top);
    let mut expander = Expander::new(&paths, purpose, env);
    expander.walk("", &mut tree);
    gathered.fill_in(&mut expander);
    let built = expander.finish().and_then(|mut origins| {
        // They hold secrets, and whoever can write them chooses the commands that run.
        origins.files.extend_from_slice(&gathered.files);
        build(path, (tree, &gathered), paths, purpose, &origins, network::proxies(env))
            .map_err(|problems| problems.into_iter().map(|one| origins.annotate(one)).collect())
    });
    built.map_err(|problems| fail(problems.into_iter().map(|one| gathered.advise(one)).collect()))
}

/// The keys of another gateway's file, which is YAML or JSON5 as its name says.
pub(crate) fn read_foreign(path: &Path) -> Result<serde_json::Value, Error> {
    let read = || -> Result<_, Problem> {
        Ok(Value::from(servers::read_file(path)?).try_deserialize().map_err(|it| it.to_string())?)
    };
    read().map_err(|problem| Error::new(path, vec![problem]))
}

fn build(
    path: &Path,
    (tree, gathered): (Value, &Gathered),
    mut paths: Paths,
    purpose: Purpose,
    origins: &Origins,
    proxies: Vec<Proxy>,
) -> Result<Config, Vec<Problem>> {
    let mut keys = top_level::read(tree)?;
    let features = keys.take_features();
    let mut warnings = Vec::new();
    let platforms = platform::read(&keys.platforms)?;
    let (http, Callers { clients, mut hooks }) = match purpose {
        Purpose::Serve => http::read(keys.http, &platforms.access, &mut warnings).within("http")?,
        // The clients' tokens may be unset here, and matter only as secrets.
        Purpose::Terminal => {
            http::read(keys.http, &platforms.access, &mut Vec::new()).unwrap_or_default()
        }
    };
    let reachable = match purpose {
        Purpose::Serve => platforms.review(!clients.is_empty(), origins, &mut warnings),
        Purpose::Terminal => Ok(()),
    };
    let models =
        model::read(keys.model, "model", None, turn::has_timeout(&keys.turn), &mut warnings);
    // A first run lacks both a model and a platform, so both problems are reported together.
    let models = match (models, reachable) {
        (Ok(models), Ok(())) => models,
        (model, reachable) => {
            return Err(model.within("model").err().into_iter().chain(reachable.err()).collect());
        }
    };
    let transcription =
        audio::transcription(keys.transcription, &models.destination, &mut warnings)
            .within("transcription")?;
    let speech = audio::speech(keys.speech, &models.destination, &mut warnings).within("speech")?;
    let turn = turn::read(keys.turn.clone(), models.first.context_tokens).within("turn")?;
    let (mut servers, server_settings) = servers::read(gathered, &mut paths, &mut warnings)?;
    let zone = jobs::zone(keys.timezone).within("timezone")?.unwrap_or_else(Zone::of_host);
    let jobs = match purpose {
        Purpose::Serve => jobs::read(keys.jobs, &zone, &platforms.access).within("jobs")?,
        Purpose::Terminal => {
            hooks.clear();
            BTreeMap::new()
        }
    };
    let log = log::read(keys.log).within("log")?;
    let data_dir = paths.data_dir(Text::filled(keys.data_dir)).within("data_dir")?;
    servers::sandbox::complete(&mut servers, path, &data_dir, &paths, &origins.files);
    let mut settings = Settings {
        session: session::read(keys.session).within("session")?,
        system_prompt: Text::filled(keys.system_prompt).unwrap_or_default(),
        model: models.first.clone(),
        fallbacks: models.fallbacks.clone(),
        transcription_price: transcription.as_ref().map_or(Cost::ZERO, |it| it.price_per_minute),
        speech: speech.as_ref().map(|it| it.settings),
        save_attachments_to: attachments::save_to(keys.attachments, &mut paths)
            .within("attachments")?,
        turn,
        episode: budget::episode(keys.episode).within("episode")?,
        spend: budget::spend(keys.spend).within("spend")?,
        access: if purpose == Purpose::Serve { platforms.access.clone() } else { BTreeMap::new() },
        servers: server_settings,
        guard: guard::read(keys.guard).within("guard")?,
        clients,
        zone,
        jobs,
        hooks,
        ..Settings::default()
    };
    let mut context = features::Context { paths: &paths, warnings: &mut warnings };
    features::apply(features, "", &mut settings, &mut context)?;
    let top = agents::TopLevel { settings: &settings, models: &models, turn: &keys.turn };
    let agent_models;
    (settings.agents, agent_models) =
        agents::read(keys.agents, &top, purpose, &mut context).within("agents")?;
    let secrets = secrets::collect(
        &platforms,
        &http,
        (models.endpoints.iter().chain(agent_models.iter().flatten().flatten()))
            .chain(transcription.iter().map(|it| &it.endpoint))
            .chain(speech.iter().map(|it| &it.endpoint)),
        &proxies,
        &servers,
        &settings.jobs,
        origins,
    );
    servers::sandbox::review(&servers, &secrets, &mut warnings);
    complete_agents(&mut settings, &secrets, purpose);
    review(&settings, purpose, &paths, &mut warnings)?;
    let env_file = paths.env_file();
    network::review(&proxies, &env_file, &mut warnings);
    Ok(Config {
        path: path.to_owned(),
        data_dir,
        settings,
        models: models.endpoints,
        agent_models,
        transcription,
        speech,
        proxies,
        network_variables: network::in_file(&env_file),
        bots: if purpose == Purpose::Serve { platforms.bots } else { BTreeMap::new() },
        servers,
        http,
        log,
        warnings,
        paths,
    })
}

/// What only the sections together can show.
fn review(
    settings: &Settings,
    purpose: Purpose,
    paths: &Paths,
    warnings: &mut Vec<Warning>,
) -> Result<(), Problem> {
    budget::review(settings, warnings)?;
    guard::review(settings, warnings);
    if purpose == Purpose::Serve {
        agents::check_choices(settings)?;
        servers::review(settings, warnings);
        agents::review(settings, warnings);
        jobs::review(settings, warnings);
        warnings.extend(paths.env_file().ignored_by_systemd());
    }
    Ok(())
}

/// Gives each agent what is known only once all of the file has been read.
fn complete_agents(settings: &mut Settings, secrets: &Secrets, purpose: Purpose) {
    for_all_agents(settings, |it| it.secrets = secrets.clone());
    if purpose == Purpose::Terminal {
        for_all_agents(settings, |it| it.schedules = None);
    }
}

/// Changes what all agents share, of which each has a copy.
pub(crate) fn for_all_agents(settings: &mut Settings, change: impl Fn(&mut Settings)) {
    change(settings);
    for agent in &mut settings.agents {
        change(Arc::make_mut(&mut agent.settings));
    }
}
