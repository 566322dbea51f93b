//! The models and transcription. Neither a fallback nor transcription can fail the run.

use std::time::Duration;

use turngate_gateway::ports::AudioFormat;
use turngate_gateway::types::{Failure, FailureKind, ModelSettings, Settings};
use turngate_gateway::util::text::HumanDuration;
use turngate_model::Endpoint;
use turngate_model::probe::{self, ToolUse, Window};

use super::DoctorContext;
use super::report::some_of;
use crate::config::{Config, Speech, Transcription};
use crate::support::finding::{Finding, Level};
use crate::support::text::{address, elapsed, nearest_first};

pub(super) struct Configured<'a> {
    pub title: String,
    pub key: String,
    pub level: Level,
    pub endpoint: &'a Endpoint,
    pub model: &'a ModelSettings,
    /// The top level's, or its agent's.
    pub settings: &'a Settings,
}

/// The top level's models, and those that agents have of their own.
pub(super) fn all(config: &Config) -> Vec<Configured<'_>> {
    let mut sections = vec![(String::new(), "model".to_owned(), &config.settings, &config.models)];
    for (agent, endpoints) in config.settings.agents.iter().zip(&config.agent_models) {
        let (title, key) = (format!("{} ", agent.name), format!("agents.{}.model", agent.name));
        sections.extend(endpoints.as_ref().map(|it| (title, key, &*agent.settings, it)));
    }
    let mut all = Vec::new();
    for (title, key, settings, endpoints) in sections {
        for (index, (endpoint, model)) in endpoints.iter().zip(settings.models()).enumerate() {
            let (title, key, level) = match index.checked_sub(1) {
                None => (format!("{title}model"), key.clone(), Level::Fail),
                Some(at) => (
                    format!("{title}fallback {index}"),
                    format!("{key}.fallbacks[{at}]"),
                    Level::Warn,
                ),
            };
            all.push(Configured { title, key, level, endpoint, model, settings });
        }
    }
    all
}

pub(super) async fn check(
    context: &DoctorContext<'_>,
    Configured { key, level, endpoint, model, settings, .. }: Configured<'_>,
) -> Vec<Finding> {
    let subject = format!("{} at {}", model.name, address(&endpoint.base_url));
    let answer = match probe::ask(&context.http, endpoint, context.limit).await {
        Ok(answer) => answer,
        Err(failure) => {
            let mut findings = vec![failed(level, &key, &model.name, &failure)];
            if failure.kind == FailureKind::Permanent {
                findings.extend(unlisted(context, endpoint, &key).await);
            }
            return findings;
        }
    };
    let mut findings = vec![match answer.tools {
        ToolUse::Unknown => Finding::warn(
            format!("{subject} was still writing after {}", HumanDuration(context.limit)),
            "choose a faster model, or raise --timeout to learn whether it calls tools",
        ),
        _ => Finding::ok(format!("{subject} answered in {}", elapsed(answer.took.into()))),
    }];
    if !matches!(answer.tools, ToolUse::Refuses(_) | ToolUse::Unknown) {
        context.answering.borrow_mut().insert(key.clone());
    }
    findings.extend(tool_use(answer.tools, &key, level, offers_tools(settings)));
    findings.extend(slowness(answer.took, settings));
    let window = probe::window(&context.http, endpoint).await;
    context.windows.borrow_mut().extend(window.map(|window| (key.clone(), window.tokens)));
    findings.push(window_fit(window, model.context_tokens, &key));
    findings
}

pub(super) async fn transcription(
    context: &DoctorContext<'_>,
    config: &Transcription,
) -> Vec<Finding> {
    let Endpoint { base_url, name, .. } = &config.endpoint;
    let client = turngate_model::transcriber(context.http.clone(), config.endpoint.clone());
    vec![match client.transcribe("silence.wav", "audio/wav", silence().into()).await {
        Ok(_) => Finding::ok(format!("{name} at {} takes a recording", address(base_url))),
        Err(failure) => failed(Level::Warn, "transcription", name, &failure),
    }]
}

pub(super) async fn speech(context: &DoctorContext<'_>, config: &Speech) -> Vec<Finding> {
    let Endpoint { base_url, name, .. } = &config.endpoint;
    let client = turngate_model::speaker(
        context.http.clone(),
        config.endpoint.clone(),
        config.voice.clone(),
    );
    let spoken = match client.speak("Hello.", AudioFormat::Opus).await {
        Ok(note) if note.is_playable() => Ok(note),
        opus => client.speak("Hello.", AudioFormat::Mp3).await.or(opus),
    };
    let subject = format!("{name} at {}", address(base_url));
    vec![match spoken {
        Ok(note) if note.outline.is_some() => Finding::ok(format!("{subject} speaks")),
        Ok(note) => Finding::warn(
            format!(
                "{subject} speaks only in {}, which may arrive as a file and not as a voice note",
                note.audio.mime
            ),
            "use a server that has Opus",
        ),
        Err(failure) => failed(Level::Warn, "speech", name, &failure),
    }]
}

pub(super) fn failed(level: Level, key: &str, name: &str, failure: &Failure) -> Finding {
    let default_fix = match failure.kind {
        FailureKind::Quota => "add credit or raise the quota at the provider".into(),
        FailureKind::Transient => {
            format!("check {key}.base_url, and that its server is up; then try again")
        }
        _ if key == "speech" => "check speech.name, speech.voice and speech.base_url".into(),
        _ if key == "transcription" => "check transcription.name and transcription.base_url".into(),
        _ => format!("check {key}.name and {key}.base_url, and any provider or params beside them"),
    };
    let cause = &failure.cause;
    match failure.fix.clone().map(|fix| fix.in_section(key)) {
        // So much in reply to so small a request suggests the wrong server, not a missing cap.
        Some(fix) if failure.kind == FailureKind::Oversized => {
            Finding::new(level, format!("{name}: {cause}; {fix}"), default_fix)
        }
        Some(fix) => Finding::new(level, format!("{name}: {cause}"), fix.to_string()),
        None => Finding::new(level, format!("{name}: {cause}"), default_fix),
    }
}

/// Checks the server's list of models. Call this only after a refusal, since servers also answer
/// to names that they do not list.
async fn unlisted(context: &DoctorContext<'_>, endpoint: &Endpoint, key: &str) -> Option<Finding> {
    let names = probe::models(&context.http, endpoint).await.ok()?;
    if names.iter().any(|name| probe::is_same_model(name, &endpoint.name)) {
        return None;
    }
    let names = nearest_first(&endpoint.name, names);
    let fix = match names[..] {
        [] => "it lists none at all; download or load the model there".into(),
        _ => format!("set {key}.name to one that it does: {}", some_of(names)),
    };
    Some(Finding::warn(format!("the server does not list {}", endpoint.name), fix))
}

fn offers_tools(settings: &Settings) -> bool {
    settings.servers.keys().any(|server| settings.may_use_server(server))
        || settings.schedules.is_some()
        || settings.memory.is_on()
        || !settings.skills.is_empty()
        || settings.channel_history.is_some()
}

/// Where tools are set up, a model that refuses them all cannot do its job.
fn tool_use(tools: ToolUse, key: &str, refusal: Level, has_tools: bool) -> Option<Finding> {
    const FIX: &str = "choose a model that is trained for tools; llama.cpp also needs --jinja, and \
                        vLLM --enable-auto-tool-choice and --tool-call-parser";
    Some(match tools {
        ToolUse::Unknown => return None,
        ToolUse::Calls => Finding::ok("it calls tools"),
        ToolUse::Ignores => Finding::warn("it was told to call a tool, and answered in words", FIX),
        ToolUse::Refuses(Failure { cause, fix, .. }) => Finding::new(
            if has_tools { refusal } else { Level::Warn },
            format!("it refuses every request that offers tools: {cause}"),
            fix.map_or(FIX.into(), |fix| fix.in_section(key).to_string()),
        ),
    })
}

/// Warns of a slow model. A turn with one call makes two requests, each larger than ours.
fn slowness(took: Duration, settings: &Settings) -> Option<Finding> {
    let timeout = settings.turn.timeout;
    if took <= timeout / 2 {
        return None;
    }
    let text =
        format!("that small request took over half of turn.timeout ({})", HumanDuration(timeout));
    Some(Finding::warn(text, "raise turn.timeout, unless the model only had to be loaded first"))
}

fn window_fit(window: Option<Window>, written: usize, key: &str) -> Finding {
    let Some(Window { tokens, server }) = window else {
        return Finding::ok(format!("its server tells no window; context_tokens is {written}"));
    };
    let reported = format!("{} gives it a window of {tokens} tokens", server.name());
    if written <= tokens {
        return Finding::ok(format!("{reported}; context_tokens is {written}"));
    }
    let widen = server.how_to_widen().map(|how| format!(", or {how}")).unwrap_or_default();
    Finding::warn(
        format!("{reported}, but context_tokens is {written}, so a long conversation will not fit"),
        format!("set {key}.context_tokens to {tokens}{widen}"),
    )
}

/// One second of silence, as a WAV file of 16-bit mono samples.
fn silence() -> Vec<u8> {
    const RATE: u32 = 16_000;
    const BYTES: u32 = RATE * 2;
    [
        &b"RIFF"[..],
        &(BYTES + 36).to_le_bytes(),
        // The format's length, PCM and one channel.
        b"WAVEfmt \x10\0\0\0\x01\0\x01\0",
        &RATE.to_le_bytes(),
        &BYTES.to_le_bytes(),
        // Bytes and bits in a sample.
        b"\x02\0\x10\0data",
        &BYTES.to_le_bytes(),
        &vec![0; BYTES as usize],
    ]
    .concat()
}
