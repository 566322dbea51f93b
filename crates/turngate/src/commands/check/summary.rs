//! The settings in words.
//!
//! Equivalent files print the same, so everything is shown by its meaning and in a fixed order.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use reqwest::header::HeaderName;
use turngate_gateway::types::{
    Access, Allow, Approval, Approvers, ClientSettings, EpisodeLimits, Guard, Id, ModelSettings,
    OnNewMessage, People, Places, Rule, Scope, ServerSettings, SessionSettings, Settings,
    SpeakWhen, SpendLimits, ToolRules, TurnSettings,
};
use turngate_gateway::util::secrets::Secrets;
use turngate_gateway::util::text::{HumanDuration, shorten};
use turngate_mcp::{Sandbox, ServerConfig, Transport};
use turngate_model::{Endpoint, Format};

use crate::config::{self, Config, LogFormat};
use crate::connectors;
use crate::support::text::{address, command_line};

/// How much of the system prompt is shown.
const PROMPT_CHARS: usize = 40;

pub(super) fn of(config: &Config) -> Vec<String> {
    let settings = &config.settings;
    let mut parts = Vec::new();
    for connector in connectors::sorted_by_name() {
        let name = connector.info().name;
        parts.push(match config.bots.get(name).zip(settings.access.get(name)) {
            Some((bot, rules)) => {
                format!("{name} at {} ({})", address(&bot.api_url), access(rules))
            }
            None => format!("{name} off"),
        });
    }
    parts.extend(models(settings, &config.models));
    parts.extend(config.transcription.as_ref().map(transcription));
    parts.extend(config.speech.as_ref().map(speech));
    let saved = settings.save_attachments_to.as_ref();
    parts.extend(saved.map(|folder| {
        format!("attachments saved to {}", config.paths.as_written(folder).display())
    }));
    parts.push(prompt(settings));
    for (server, rules) in config.servers.iter().zip(settings.servers.values()) {
        parts.push(self::server(config, server, rules));
    }
    if config.servers.is_empty() {
        parts.push("no MCP servers".to_owned());
    }
    parts.extend(settings.guard.as_ref().map(guard));
    parts.extend(config.http.listen.map(|address| format!("http on {address}")));
    parts.extend(settings.clients.iter().map(|(name, rules)| client(name, rules)));
    parts.push(format!("timezone {}", settings.zone.name()));
    parts.extend(super::agents::summary(config));
    parts.extend(super::jobs::summary(config));
    parts.push(session(&settings.session));
    parts.push(turn(&settings.turn));
    parts.push(episode(&settings.episode));
    parts.push(spend(&settings.spend));
    parts.push(format!("data in {}", config.paths.as_written(&config.data_dir).display()));
    let format = match config.log.format {
        LogFormat::Text => "text",
        LogFormat::Json => "json",
    };
    parts.push(format!("log {} as {format}", config.log.level));
    parts.iter().map(|part| settings.secrets.redact(part).into_owned()).collect()
}

fn access(access: &Access) -> String {
    let mut parts = vec![format!("allow {}", allow(&access.allow))];
    parts.extend(people(&access.deny).map(|who| format!("deny {who}")));
    parts.extend(places(&access.deny_places).map(|places| format!("deny {places}")));
    parts.extend(people(&access.admins).map(|who| format!("admins {who}")));
    if access.pairing {
        parts.push("pairing".to_owned());
    }
    parts.join(", ")
}

pub(super) fn allow(allow: &Allow) -> String {
    match allow {
        Allow::Everyone => "everyone".to_owned(),
        Allow::Rules(rules) if rules.is_empty() => "nobody".to_owned(),
        Allow::Rules(rules) => joined(rules.iter().map(rule), " or "),
    }
}

fn rule(rule: &Rule) -> String {
    let who = match (&rule.people, &rule.places) {
        (None, Some(_)) => "anyone".to_owned(),
        (who, _) => who.as_ref().and_then(people).unwrap_or_else(|| "nobody".to_owned()),
    };
    let Some(written) = &rule.places else { return who };
    format!("{who} in {}", places(written).as_deref().unwrap_or("no group"))
}

fn places(places: &Places) -> Option<String> {
    ids([("chats", &places.chats), ("guilds", &places.guilds)])
}

fn people(people: &People) -> Option<String> {
    ids([("users", &people.users), ("roles", &people.roles)])
}

fn ids(lists: [(&str, &BTreeSet<Id>); 2]) -> Option<String> {
    let filled = lists.into_iter().filter(|(_, ids)| !ids.is_empty());
    let text = joined(filled.map(|(label, ids)| format!("{label} {}", list(ids))), " and ");
    if text.is_empty() { None } else { Some(text) }
}

pub(super) fn models(settings: &Settings, endpoints: &[Endpoint]) -> Vec<String> {
    let roles = std::iter::once("model").chain(std::iter::repeat("fallback"));
    let models = roles.zip(endpoints).zip(settings.models());
    models
        .map(|((role, at), own)| format!("{role} {}", model(at, own, &settings.secrets)))
        .collect()
}

fn model(model: &Endpoint, settings: &ModelSettings, secrets: &Secrets) -> String {
    let provider = match model.format {
        Format::Chat => "openai-chat",
        Format::Responses => "openai-responses",
        Format::Anthropic => "anthropic",
    };
    let mut details = vec![
        key(model.api_key.is_some()).to_owned(),
        format!("provider {provider}"),
        format!("context_tokens {}", settings.context_tokens),
    ];
    details.extend(setting("idle_timeout", settings.idle_timeout.map(HumanDuration)));
    if let Some(price) = settings.price {
        details.push(format!("price {} in and {} out", price.input, price.output));
        details.extend(setting("cached", price.cached));
        details.extend(setting("cache_write", price.cache_write));
    }
    if !model.headers.is_empty() {
        let names: Vec<_> = model.headers.keys().map(HeaderName::as_str).collect();
        details.push(format!("headers {}", names.join(" ")));
    }
    if !model.params.is_empty() {
        let mut params = config::mask_params(&model.params, secrets);
        params.sort_all_objects();
        details.push(format!("params {params}"));
    }
    format!("{} at {} ({})", settings.name, address(&model.base_url), details.join(", "))
}

fn transcription(
    config::Transcription { endpoint, price_per_minute }: &config::Transcription,
) -> String {
    let price = setting("price_per_minute", Some(price_per_minute).filter(|it| it.0 > 0));
    let details = [key(endpoint.api_key.is_some()).to_owned()].into_iter().chain(price);
    format!(
        "transcription {} at {} ({})",
        endpoint.name,
        address(&endpoint.base_url),
        joined(details, ", ")
    )
}

fn speech(config::Speech { endpoint, voice, settings }: &config::Speech) -> String {
    let when = if settings.when == SpeakWhen::Always { "always" } else { "for voice notes" };
    let price = Some(settings.price_per_million_chars).filter(|it| it.0 > 0);
    let details = [key(endpoint.api_key.is_some()).into(), format!("voice {voice}"), when.into()];
    let details =
        joined(details.into_iter().chain(setting("price_per_million_chars", price)), ", ");
    format!("speech {} at {} ({details})", endpoint.name, address(&endpoint.base_url))
}

fn key(is_set: bool) -> &'static str {
    if is_set { "with a key" } else { "no key" }
}

pub(super) fn prompt(settings: &Settings) -> String {
    let prompt = settings.secrets.redact(&settings.system_prompt);
    match prompt.chars().count() {
        0 => "no prompt".to_owned(),
        length => format!("prompt {:?} ({length} characters)", shorten(&prompt, PROMPT_CHARS)),
    }
}

fn server(config: &Config, server: &ServerConfig, settings: &ServerSettings) -> String {
    let mut details = Vec::new();
    // Any value in `env` or `headers` may be a secret, so only their names are shown.
    let reached = match &server.transport {
        Transport::Stdio { command, args, env, cwd, sandbox } => {
            if !env.is_empty() {
                details.push(format!("env {}", list(env.keys())));
            }
            let cwd = cwd.as_deref().map(|cwd| config.paths.as_written(cwd));
            details.extend(cwd.map(|cwd| format!("cwd {}", cwd.display())));
            details.extend(sandbox.as_deref().map(|it| confinement(config, it)));
            let args = config::mask_args(args, &config.settings.secrets);
            format!("runs {}", command_line(command, args))
        }
        Transport::Http { url, headers } => {
            let names: BTreeSet<_> = headers.keys().map(ToString::to_string).collect();
            if !names.is_empty() {
                details.push(format!("headers {}", list(names)));
            }
            format!("at {}", address(url))
        }
    };
    if server.include != ["*"] {
        details.push(format!("include {}", list(BTreeSet::from_iter(&server.include))));
    }
    if !server.exclude.is_empty() {
        details.push(format!("exclude {}", list(BTreeSet::from_iter(&server.exclude))));
    }
    if server.identify {
        details.push("identify".into());
    }
    details.extend(server.pin.then(|| "pin".to_owned()));
    details.push(format!("connect_timeout {}", HumanDuration(settings.connect_timeout)));
    details.extend(settings.resources.then(|| "resources".to_owned()));
    details.extend(rules(&settings.rules));
    for (tool, own) in &settings.tools {
        details.extend(rules(own).map(|rule| format!("{tool} {rule}")));
    }
    format!("server {} {reached} ({})", server.name, details.join(", "))
}

fn confinement(config: &Config, sandbox: &Sandbox) -> String {
    let mut parts = Vec::new();
    for (key, paths) in [("read", &sandbox.read), ("write", &sandbox.write)] {
        if !paths.is_empty() {
            let paths =
                paths.iter().map(|path| config.paths.as_written(path).display().to_string());
            parts.push(format!("{key} {}", list(paths)));
        }
    }
    parts.push(format!("network {}", sandbox.network));
    format!("sandbox ({})", parts.join(", "))
}

fn rules(rules: &ToolRules) -> impl Iterator<Item = String> {
    let ToolRules {
        timeout,
        read_only,
        repeatable,
        interruptible,
        cost,
        approval,
        approvers,
        admins_only,
        background_after,
        defer,
    } = *rules;
    let approval = approval.map(|approval| match approval {
        Approval::Never => "never",
        Approval::Writes => "writes",
        Approval::Always => "always",
    });
    let written = [
        setting("timeout", timeout.map(HumanDuration)),
        setting("background_after", background_after.map(HumanDuration)),
        setting("read_only", read_only),
        setting("repeatable", repeatable),
        setting("interruptible", interruptible),
        setting("approval", approval),
        setting(
            "approvers",
            approvers.map(|it| if it == Approvers::Admins { "admins" } else { "asker" }),
        ),
        setting("access", admins_only.map(|only| if only { "admins" } else { "everyone" })),
        setting("cost", cost),
        setting("defer", defer),
    ];
    written.into_iter().flatten()
}

fn guard(Guard { untrusted, outbound }: &Guard) -> String {
    let tools = |all: &[String]| if all.is_empty() { "no tools".into() } else { all.join(" ") };
    format!("guard (untrusted {}, outbound {})", tools(untrusted), tools(outbound))
}

fn client(name: &str, client: &ClientSettings) -> String {
    let include = format!("include {}", list(BTreeSet::from_iter(&client.include)));
    let details = [include].into_iter().chain(client.episode.as_ref().map(episode));
    format!("client {name} ({})", joined(details, ", "))
}

fn episode(limits: &EpisodeLimits) -> String {
    let EpisodeLimits { max_steps, max_duration, max_tokens, max_cost } = *limits;
    let written = [
        setting("max_steps", max_steps),
        setting("max_duration", max_duration.map(HumanDuration)),
        setting("max_tokens", max_tokens),
        setting("max_cost", max_cost),
    ];
    caps("episode", written)
}

fn spend(limits: &SpendLimits) -> String {
    let SpendLimits { per_user_per_day, per_day, turns_per_user_per_hour, turns_per_user_per_day } =
        *limits;
    let written = [
        setting("per_user_per_day", per_user_per_day),
        setting("per_day", per_day),
        setting("turns_per_user_per_hour", turns_per_user_per_hour),
        setting("turns_per_user_per_day", turns_per_user_per_day),
    ];
    caps("spend", written)
}

fn caps(section: &str, written: impl IntoIterator<Item = Option<String>>) -> String {
    match joined(written.into_iter().flatten(), ", ").as_str() {
        "" => format!("{section} unlimited"),
        caps => format!("{section} ({caps})"),
    }
}

fn setting(key: &str, value: Option<impl Display>) -> Option<String> {
    value.map(|value| format!("{key} {value}"))
}

fn session(session: &SessionSettings) -> String {
    let SessionSettings { scope, catch_up, idle_reset_group, idle_reset_dm, retention } = *session;
    let scope = match scope {
        Scope::UserInChat => "user_in_chat",
        Scope::Chat => "chat",
    };
    let time = |time: Option<Duration>, none: &str| {
        time.map_or(none.to_owned(), |time| HumanDuration(time).to_string())
    };
    format!(
        "session (scope {scope}, catch_up {}, idle_reset group {} and direct {}, retention {})",
        HumanDuration(catch_up),
        time(idle_reset_group, "never"),
        time(idle_reset_dm, "never"),
        time(retention, "unlimited"),
    )
}

pub(super) fn turn(turn: &TurnSettings) -> String {
    let TurnSettings {
        timeout,
        max_rounds,
        max_tool_calls,
        max_attempts,
        max_concurrent,
        max_result_chars,
        on_new_message,
        approval_timeout,
        stream,
    } = turn;
    let on_new_message = match on_new_message {
        OnNewMessage::Interrupt => "interrupt",
        OnNewMessage::Queue => "queue",
        OnNewMessage::Steer => "steer",
    };
    format!(
        "turn (timeout {}, max_rounds {max_rounds}, max_tool_calls {max_tool_calls}, \
         max_attempts {max_attempts}, max_concurrent {max_concurrent}, \
         max_result_chars {max_result_chars}, on_new_message {on_new_message}, \
         approval_timeout {}, stream {stream})",
        HumanDuration(*timeout),
        HumanDuration(*approval_timeout)
    )
}

pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", joined(items, ", "))
}

pub(super) fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
