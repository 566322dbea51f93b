//! A stored turn's calls, each with who made it and who allowed it. These types are the JSON that
//! `audit` prints.

use std::collections::BTreeMap;
use std::mem::take;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use turngate_gateway::types::{
    CallIntent, Cause, DEFAULT_AGENT, Entry, Event, Id, Millis, Outcome, OutcomeKind, Taint,
    ToolCall, command,
};
use turngate_gateway::util::secrets::Secrets;
use turngate_store::StoredTurn;

#[derive(Clone, Serialize)]
pub(crate) struct Call {
    /// When it was sent, or turned away.
    pub at: Timestamp,
    pub turn: String,
    #[serde(skip)]
    pub short_turn: String,
    /// Counts the turn's calls from 0.
    pub number: usize,
    pub session: String,
    /// Whose rights it had: `<platform>:<user>`, or the session of a job in the file, a hook or a client.
    pub person: String,
    /// None unless that is a person.
    pub name: Option<String>,
    pub agent: String,
    pub tool: String,
    /// A string if they were no JSON. None for an `/mcp` client's call that was turned away.
    pub arguments: Option<Value>,
    /// None if it needed none.
    pub approval: Option<Approval>,
    /// None while it waits for approval. `running` stays for one that a crash cut off, until the next start.
    pub outcome: Option<OutcomeKind>,
    /// It got an identical call's outcome, and was not sent itself.
    pub repeat: bool,
    pub took_ms: Option<Millis>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Approval {
    pub approved: bool,
    /// The id of whoever decided, on the asker's platform. None if nobody did.
    pub by: Option<String>,
    pub name: Option<String>,
    /// The untrusted text for which the guard asked.
    pub after: Vec<String>,
}

impl Approval {
    /// Such as `Alice (123)`.
    pub(crate) fn approver(&self) -> Option<String> {
        let id = self.by.as_ref()?;
        Some(self.name.as_ref().map_or_else(|| id.clone(), |name| format!("{name} ({id})")))
    }
}

/// By their numbers. One that was dropped before it was sent or asked about has done nothing, and is left out.
pub(crate) fn of(turn: &StoredTurn, secrets: &Secrets) -> Vec<Call> {
    let mut fold = Fold {
        turn,
        secrets,
        person: None,
        agent: DEFAULT_AGENT.into(),
        asked: Vec::new(),
        watch: None,
        redacted: BTreeMap::new(),
        unnumbered: Vec::new(),
        calls: BTreeMap::new(),
    };
    for entry in turn.entries() {
        fold.apply(entry);
    }
    fold.calls.into_values().collect()
}

/// A tool's name, and its arguments as they were written.
type Asked = (String, Option<String>);

struct Fold<'a> {
    turn: &'a StoredTurn,
    secrets: &'a Secrets,
    /// Their key and their name.
    person: Option<(String, String)>,
    agent: String,
    /// By the call's number.
    asked: Vec<Asked>,
    /// A run's watch, until its read is made. That read has no number of its own.
    watch: Option<Asked>,
    redacted: BTreeMap<usize, String>,
    /// Before format 5 a decision named its tool, and not its call.
    unnumbered: Vec<(String, Approval)>,
    calls: BTreeMap<(bool, usize), Call>,
}

impl Fold<'_> {
    fn apply(&mut self, Entry { at, event, .. }: Entry) {
        if let Some(author) = event.author() {
            self.person = Some((author.key(), author.name));
        }
        match event {
            Event::Received { message, .. } => {
                let typed = command::typed_call(&message);
                self.asked
                    .extend(typed.map(|(tool, arguments)| (tool.into(), Some(arguments.into()))));
            }
            Event::Triggered(occasion) => {
                self.person = occasion.person().map(|it| (it.key(), it.name.clone()));
                if let Cause::Run(run) = &occasion.cause {
                    self.watch = run
                        .watch
                        .clone()
                        .map(|it| (it.tool, Some(Value::Object(it.arguments).to_string())));
                }
            }
            Event::Watched { .. } => {
                self.watch = None;
                self.redacted.clear();
            }
            Event::Requested { tool } => self.asked.push((tool, None)),
            Event::Routed { agent } => self.agent = agent,
            Event::Replied { reply, .. } => {
                let calls = reply.calls.iter().cloned().map(ToolCall::unwrapped);
                self.asked.extend(calls.map(|call| (call.name, Some(call.arguments))));
            }
            Event::ArgumentsRedacted { call, text } => _ = self.redacted.insert(call, text),
            Event::ApprovalWanted { call, taints } => {
                let after = taints.iter().map(Taint::to_string).collect();
                self.call(call, at, None).approval =
                    Some(Approval { after, ..Approval::default() });
            }
            Event::Decided { tool, approved, by, settled, .. } => {
                let decided = Approval {
                    approved,
                    by: by.as_ref().map(Id::to_string),
                    ..Approval::default()
                };
                let Some(settled) = settled else { return self.unnumbered.push((tool, decided)) };
                let name = settled.by_name.map(|name| self.secrets.redact(&name).into());
                let approval = self.call(settled.call, at, None).approval.get_or_insert_default();
                *approval = Approval { name, after: take(&mut approval.after), ..decided };
            }
            // Those that still waited for approval were dropped with their turn.
            Event::Ended { .. } => {
                for call in self.calls.values_mut() {
                    call.outcome.get_or_insert(OutcomeKind::NotSent);
                }
            }
            Event::CallSent { call, intent } | Event::CallJoined { call, intent } => {
                let sent = self.call(call, at, Some(&intent));
                (sent.at, sent.outcome) = (at, Some(OutcomeKind::Running));
                self.claim_decision(call, at, true);
            }
            Event::CallEnded { call, outcome, took } => {
                if outcome.kind == OutcomeKind::Denied {
                    self.claim_decision(call, at, false);
                }
                end(self.call(call, at, None), &outcome, took);
            }
            Event::LateOutcome { call, outcome, took, .. } => {
                let call = self.call(call, at, None);
                let took = Millis(call.took_ms.unwrap_or_default().0.saturating_add(took.0));
                end(call, &outcome, took);
            }
            _ => {}
        }
    }

    fn claim_decision(&mut self, number: usize, at: Timestamp, is_sent: bool) {
        let tool = self.call(number, at, None).tool.clone();
        let fits =
            |(its, approval): &(String, Approval)| *its == tool && approval.approved == is_sent;
        if let Some(place) = self.unnumbered.iter().position(fits) {
            let (_, approval) = self.unnumbered.remove(place);
            self.call(number, at, None).approval = Some(approval);
        }
    }

    /// `intent` is what was sent, which may differ a little from what the model wrote.
    fn call(&mut self, number: usize, at: Timestamp, intent: Option<&CallIntent>) -> &mut Call {
        let redact = |text: &str| self.secrets.redact(text).into_owned();
        let arguments = |written: Option<String>| {
            let text = redact(self.redacted.get(&number).or(written.as_ref())?);
            let text = if text.trim().is_empty() { "{}".into() } else { text };
            Some(serde_json::from_str(&text).unwrap_or(Value::String(text)))
        };
        let call = self.calls.entry((self.watch.is_none(), number)).or_insert_with(|| {
            let (tool, written) =
                self.watch.as_ref().or(self.asked.get(number)).cloned().unwrap_or_default();
            let session = self.turn.session.to_string();
            let (person, name) = self.person.clone().unzip();
            Call {
                at,
                turn: self.turn.id.to_string(),
                short_turn: self.turn.id.short(),
                number,
                person: person.unwrap_or_else(|| session.clone()),
                name: name.as_deref().map(redact),
                session,
                agent: self.agent.clone(),
                tool: redact(&tool),
                arguments: arguments(written),
                approval: None,
                outcome: None,
                repeat: false,
                took_ms: None,
            }
        });
        if let Some(intent) = intent {
            call.tool.clone_from(&intent.tool);
            call.arguments = arguments(Some(Value::Object(intent.arguments.clone()).to_string()));
        }
        call
    }
}

fn end(call: &mut Call, outcome: &Outcome, took: Millis) {
    (call.outcome, call.repeat, call.took_ms) = (Some(outcome.kind), outcome.repeat, Some(took));
}
