//! The model: its server, key and name, a live request, and its window.

mod questions;

use std::time::Duration;

use anyhow::{Result, ensure};
use turngate_gateway::types::{Failure, FailureKind};
use turngate_gateway::util::text::HumanDuration;
use turngate_model::Endpoint;
use turngate_model::probe::{self, Answer, ToolUse, Window};

use self::questions::{ask_address, ask_key, ask_name, ask_server, has_own_server};
use super::draft::{Draft, KEY_VARIABLE};
use super::terminal::{self, Recovery, Terminal};
use super::{InitContext, pasted, secret};
use crate::config;
use crate::support::http_client;

/// A local server may first have to load the model.
const ANSWER_LIMIT: Duration = Duration::from_mins(2);
/// A few tools' schemas and one result fill a window below this.
const SMALL_WINDOW: usize = 16_000;
/// A conversation grows to `context_tokens`, and each message then pays for all of it.
const MAX_CONTEXT_TOKENS: usize = 128_000;
/// Stands in while the server is asked for its models' names.
const NO_NAME: &str = "?";

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Address,
    Server,
    Key,
    Name,
}

struct FailedCheck {
    cause: String,
    /// How the request failed. None if the loader refuses the answers, which then cannot be kept.
    kind: Option<FailureKind>,
    /// The answer that is most likely to be wrong.
    suspect: Part,
}

pub(super) fn configure(context: &InitContext, draft: &mut Draft) -> Result<()> {
    let InitContext { terminal, args, .. } = context;
    let base_url = args.base_url.as_deref().map(pasted::address);
    let is_anthropic = |provider: &str| provider == "anthropic";
    // Its key and its window are not meant for another server.
    let imported = context.imported.model.as_ref().filter(|it| match &base_url {
        Some(url) => *url == it.base_url,
        None => args
            .provider
            .as_ref()
            .is_none_or(|flag| is_anthropic(flag) == is_anthropic(it.provider)),
    });
    if imported.is_none() && context.imported.model.is_some() {
        terminal::info("The flags name another server, so the old one's key is not used.");
    }
    let any_name = context.imported.model.as_ref().map(|it| it.name.clone());
    let name = args.model.as_deref().map(pasted::text).or(any_name);
    ensure!(
        terminal.can_ask || name.is_some(),
        "no model was given, and there is no terminal to ask at; add --model"
    );
    terminal::heading("Model");
    draft.model.provider = args.provider.clone().or_else(|| Some(imported?.provider.into()));
    draft.model.base_url = base_url.or_else(|| Some(imported?.base_url.clone()));
    draft.model.name = name.unwrap_or_else(|| NO_NAME.into());
    if terminal.can_ask && draft.model.provider.is_none() && draft.model.base_url.is_none() {
        ask_server(terminal, draft)?;
    }
    let (flag, file) = (args.api_key.as_deref(), args.api_key_file.as_deref());
    let theirs = imported.and_then(|it| it.key.as_deref());
    if let Some(key) = secret::given(flag, file, theirs, KEY_VARIABLE)? {
        draft.model.key = key;
    } else if let Some(key) = context.files.stored_secret(terminal, KEY_VARIABLE)? {
        draft.model.key = key;
    } else if terminal.can_ask && imported.is_none() {
        ask_key(terminal, draft)?;
    }

    let window = loop {
        let failed = match attempt(context, draft)? {
            Ok(window) => break window,
            Err(failed) => failed,
        };
        match terminal.ask_recovery(&failed.cause, failed.changes(draft), failed.kind.is_some())? {
            Recovery::Change(Part::Address) => {
                let earlier = draft.model.base_url.take().unwrap_or_default();
                draft.model.base_url = Some(ask_address(terminal, &earlier)?);
            }
            Recovery::Change(Part::Server) => {
                ask_server(terminal, draft)?;
                // The old key was not meant for the new host.
                ask_key(terminal, draft)?;
            }
            Recovery::Change(Part::Key) => ask_key(terminal, draft)?,
            Recovery::Change(Part::Name) => draft.model.name = NO_NAME.into(),
            Recovery::Retry => {}
            Recovery::Keep => {
                if draft.model.name == NO_NAME {
                    draft.model.name = ask_name(terminal, &[])?;
                }
                break None;
            }
        }
    };
    let written = args.context_tokens.and_then(|count| count.get().try_into().ok());
    let theirs = imported.filter(|it| it.name == draft.model.name).and_then(|it| it.context_tokens);
    draft.model.window = window.map(|window| window.tokens).or(theirs);
    draft.model.context_tokens =
        written.or(draft.model.window.map(|it| it.min(MAX_CONTEXT_TOKENS)));
    if window.is_some() || theirs.is_none() {
        show_window(window, written);
    }
    Ok(())
}

/// Asks for the name where there is none yet, and then the model for an answer.
fn attempt(
    context: &InitContext,
    draft: &mut Draft,
) -> Result<Result<Option<Window>, FailedCheck>> {
    let terminal = context.terminal;
    let live = !context.args.no_check;
    if draft.model.name == NO_NAME {
        let mut names = Vec::new();
        if live {
            match check(terminal, draft, "Asking for its models", &probe::models) {
                Ok(listed) => names = listed,
                // Not every server has a list.
                Err(FailedCheck { kind: Some(FailureKind::Permanent), .. }) => {}
                Err(failed) => return Ok(Err(failed)),
            }
        }
        draft.model.name = ask_name(terminal, &names)?;
    }
    if !live {
        return Ok(draft.load().map(|_| None).map_err(|error| FailedCheck::of_loader(&error)));
    }
    let ask = async |http: &reqwest::Client, endpoint: &Endpoint| {
        let answer = probe::ask(http, endpoint, ANSWER_LIMIT).await?;
        Ok((answer, probe::window(http, endpoint).await))
    };
    let waiting = format!("Asking {} a first question", draft.model.name);
    match check(terminal, draft, &waiting, &ask) {
        Ok((answer, window)) => {
            show_answer(&draft.model.name, &answer);
            Ok(Ok(window))
        }
        Err(failed) => Ok(Err(failed)),
    }
}

/// Tries the address as it was given, and then with the `/v1` that people leave off.
fn check<T>(
    terminal: &Terminal,
    draft: &mut Draft,
    waiting: &str,
    request: &impl AsyncFn(&reqwest::Client, &Endpoint) -> Result<T, Failure>,
) -> Result<T, FailedCheck> {
    let once = |draft: &Draft| {
        let config = draft.load().map_err(|error| FailedCheck::of_loader(&error))?;
        let outcome = terminal.wait(waiting, async |_| {
            let http = http_client::general().map_err(|error| format!("{error:#}"))?;
            Ok(request(&http, &config.models[0]).await)
        });
        let outcome = outcome.unwrap_or_else(|why| Err(Failure::new(FailureKind::Cancelled, why)));
        outcome.map_err(|failure| {
            let message = failure.to_string();
            FailedCheck::of_request(failure.kind, config.settings.secrets.redact(&message).into())
        })
    };
    let first = once(draft);
    let may_lack_v1 = first
        .as_ref()
        .is_err_and(|it| matches!(it.kind, Some(FailureKind::Permanent | FailureKind::Transient)));
    if !may_lack_v1 {
        return first;
    }
    let Some(longer) = draft.model.base_url.as_deref().and_then(pasted::with_v1) else {
        return first;
    };
    let mut other = draft.clone();
    other.model.base_url = Some(longer);
    let second = once(&other);
    // A refused key shows as well that the API is there.
    if second.as_ref().is_err_and(|it| it.kind != Some(FailureKind::Unauthorized)) {
        return first;
    }
    terminal::success("The server's API is under /v1, so that was added to its address");
    *draft = other;
    second
}

impl FailedCheck {
    fn of_request(kind: FailureKind, cause: String) -> Self {
        let suspect = match kind {
            FailureKind::Unauthorized | FailureKind::Quota => Part::Key,
            FailureKind::Permanent | FailureKind::NoAnswer => Part::Name,
            _ => Part::Address,
        };
        Self { cause, kind: Some(kind), suspect }
    }

    fn of_loader(error: &config::Error) -> Self {
        let suspect = if error.first_key() == "model.api_key" { Part::Key } else { Part::Address };
        Self { cause: error.causes(), kind: None, suspect }
    }

    /// The changes to offer, with the one most likely to help first.
    fn changes(&self, draft: &Draft) -> Vec<(&'static str, Part)> {
        let mut changes = vec![
            ("Type the address again", Part::Address),
            ("Choose another server", Part::Server),
            ("Type the key again", Part::Key),
            ("Choose another model", Part::Name),
        ];
        changes.retain(|(_, part)| match part {
            Part::Address => has_own_server(draft),
            Part::Name => draft.model.name != NO_NAME,
            Part::Server | Part::Key => true,
        });
        changes.sort_by_key(|(_, part)| *part != self.suspect);
        changes
    }
}

fn show_answer(name: &str, answer: &Answer) {
    let answered = format!("{name} answered in {}", HumanDuration(answer.took));
    match answer.tools {
        ToolUse::Calls => terminal::success(&format!("{answered}, and calls tools")),
        ToolUse::Unknown => terminal::success(&answered),
        ToolUse::Ignores => {
            terminal::success(&answered);
            terminal::warn(
                "It did not call the tool that it was told to: it may be fit only for chat",
            );
        }
        ToolUse::Refuses(_) => {
            terminal::success(&answered);
            terminal::warn("Its server refuses requests with tools: `turngate doctor` says why");
        }
    }
}

fn show_window(window: Option<Window>, written: Option<usize>) {
    let Some(Window { tokens, server }) = window else {
        if written.is_none() {
            terminal::warn("Its window is not known: set model.context_tokens if it is not 128000");
        }
        return;
    };
    terminal::success(&format!("Its window is {tokens} tokens, says {}", server.name()));
    if written.is_some_and(|written| written > tokens) {
        terminal::warn("--context-tokens is more than that, so long conversations will suffer");
    } else if tokens < SMALL_WINDOW
        && let Some(how) = server.how_to_widen()
    {
        terminal::warn(&format!("That is little for tools: {how}, and raise model.context_tokens"));
    }
}
