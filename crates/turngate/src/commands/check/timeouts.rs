//! The chain of timeouts that a tool call meets, as `turngate check` explains it.

use std::time::Duration;

use serde::Serialize;
use turngate_gateway::SHUTDOWN_GRACE;
use turngate_gateway::types::{
    Approval, DEFAULT_ALLOWANCE, Millis, ServerSettings, Settings, ToolRules, TurnSettings,
};
use turngate_gateway::util::text::HumanDuration;

use crate::config::{self, Config, Warning};
use crate::support::text::table;

/// The timeouts for the calls to one server, or to one of its tools.
pub(crate) struct Chain<'a> {
    subject: String,
    connect: Duration,
    /// The written timeout, and where it is written.
    call: Option<(Duration, &'static str)>,
    background_after: Option<Duration>,
    read_only: Option<bool>,
    approval: Option<Approval>,
    turn: &'a TurnSettings,
    /// Where `turn` is written: nothing, or an agent's section.
    section: String,
}

/// The top level's chains, and those of each agent whose turns have other times.
pub(crate) fn chains(settings: &Settings) -> Vec<Chain<'_>> {
    let times = |of: &Settings| (of.turn.timeout, of.turn.approval_timeout);
    let mut chains = chains_of(settings, "");
    for (section, own) in config::sections(settings).filter(|(_, it)| times(it) != times(settings))
    {
        chains.extend(chains_of(own, &section));
    }
    chains
}

/// One chain for each server, and one for each name or pattern under its `tools` that sets a time or
/// an approval.
fn chains_of<'a>(settings: &'a Settings, section: &str) -> Vec<Chain<'a>> {
    let agent = if section.is_empty() { String::new() } else { format!(", under {section}") };
    let mut chains = Vec::new();
    // The top level's times also bind `/mcp` clients and watches, which `tools` does not.
    let is_in_use = |name: &str| section.is_empty() || settings.may_use_server(name);
    for (name, server) in settings.servers.iter().filter(|(name, _)| is_in_use(name)) {
        let chain = |subject, rules: ToolRules, source| Chain {
            subject,
            connect: server.connect_timeout,
            call: rules.timeout.map(|timeout| (timeout, source)),
            background_after: rules.background_after,
            read_only: rules.read_only,
            approval: rules.approval,
            turn: &settings.turn,
            section: section.to_owned(),
        };
        chains.push(chain(format!("server {name}{agent}"), server.rules, "the server's timeout"));
        for (tool, own) in &server.tools {
            if own.timeout.is_none() && own.approval.is_none() && own.background_after.is_none() {
                continue;
            }
            let rules = server.rules_for(tool);
            let source = match own.timeout {
                Some(_) => "the tool's timeout",
                None if rules.timeout == server.rules.timeout => "the server's timeout",
                None => "a pattern's timeout",
            };
            chains.push(chain(format!("server {name}, tool {tool}{agent}"), rules, source));
        }
    }
    chains
}

/// The loader's warnings, and those about timeouts, which only `check` and `doctor` give.
pub(crate) fn all_warnings(config: &Config) -> Vec<Warning> {
    let chains = chains(&config.settings);
    config.warnings.iter().cloned().chain(chains.iter().filter_map(Chain::warning)).collect()
}

/// A chain in words.
#[derive(Serialize)]
pub(crate) struct ChainReport {
    subject: String,
    #[serde(rename = "links")]
    stages: Vec<Stage>,
}

#[derive(Serialize)]
struct Stage {
    name: &'static str,
    time_ms: Millis,
    why: String,
}

impl ChainReport {
    pub(crate) fn lines(&self) -> Vec<String> {
        let rows = self.stages.iter().map(|Stage { name, time_ms, why }| {
            [format!("  {name}"), HumanDuration((*time_ms).into()).to_string(), why.clone()]
        });
        [format!("Timeouts for {}:", self.subject)].into_iter().chain(table(rows)).collect()
    }
}

impl Chain<'_> {
    pub(crate) fn report(&self) -> ChainReport {
        let default = ServerSettings::default().connect_timeout;
        let connect = ("connect", self.connect, origin("connect_timeout", self.connect == default));
        let background = self.background_after.map(|after| {
            (
                "background",
                after,
                "background_after; then a person's turn goes on without it".to_owned(),
            )
        });
        let rest = [
            self.call(),
            self.turn(),
            ("shutdown", SHUTDOWN_GRACE, "fixed; then the call is cancelled".to_owned()),
        ];
        let stages = self.approval().into_iter().chain([connect]).chain(background).chain(rest);
        let stages = stages.map(|(name, time, why)| Stage { name, time_ms: time.into(), why });
        ChainReport { subject: self.subject.clone(), stages: stages.collect() }
    }

    fn warning(&self) -> Option<Warning> {
        if let Some(after) = self.background_after {
            let (_, timeout, _) = self.call();
            if self.call.is_none() && after < timeout {
                let text = format!(
                    "{}: has background_after and no timeout, so a call that reports no progress is \
                     given up after {}",
                    self.subject,
                    HumanDuration(timeout * if self.read_only == Some(true) { 1 } else { 2 })
                );
                return Some(Warning::new(text, "write a timeout that its longest call fits in"));
            }
            return (after >= timeout).then(|| {
                let (after, timeout) = (HumanDuration(after), HumanDuration(timeout));
                let subject = &self.subject;
                let text = format!(
                    "{subject}: a call times out after {timeout}, before background_after ({after})"
                );
                Warning::new(text, "write a longer timeout, or lower background_after")
            });
        }
        let (timeout, _) = self.call?;
        if timeout < self.tool_cutoff() {
            return None;
        }
        let text = format!(
            "{}: timeout {} is 80% or more of turn.timeout ({}), so a call that needs that long is \
             its turn's last",
            self.subject,
            HumanDuration(timeout),
            HumanDuration(self.turn.timeout)
        );
        let key = config::join_keys(&self.section, "turn.timeout");
        Some(Warning::new(text, format!("raise {key} if other calls must follow it")))
    }

    fn approval(&self) -> Option<(&'static str, Duration, String)> {
        let unless = match (self.approval?, self.read_only) {
            (Approval::Never, _) | (Approval::Writes, Some(true)) => return None,
            (Approval::Writes, None) => ", unless the tool reads",
            (Approval::Writes, Some(false)) | (Approval::Always, _) => "",
        };
        let wait = self.turn.approval_timeout;
        let source =
            origin("turn.approval_timeout", wait == TurnSettings::default().approval_timeout);
        Some((
            "approval",
            wait,
            format!("{source}{unless}; then it is denied. The wait extends the turn"),
        ))
    }

    fn call(&self) -> (&'static str, Duration, String) {
        let Some((timeout, source)) = self.call else {
            let tool_cutoff = self.tool_cutoff();
            let why = if self.background_after.is_some() && tool_cutoff > DEFAULT_ALLOWANCE {
                "the default; in the background, progress renews it for up to an hour".into()
            } else if tool_cutoff > DEFAULT_ALLOWANCE {
                format!(
                    "the default; progress renews it until {} into the turn",
                    HumanDuration(tool_cutoff)
                )
            } else {
                format!(
                    "80% of turn.timeout, which cuts the default of {}",
                    HumanDuration(DEFAULT_ALLOWANCE)
                )
            };
            return ("call", DEFAULT_ALLOWANCE.min(tool_cutoff), why);
        };
        let then = match self.read_only {
            Some(true) => "then it is cancelled".to_owned(),
            Some(false) => format!("then it is left running for {} more", HumanDuration(timeout)),
            None => format!(
                "then, unless it reads, it is left running for {} more",
                HumanDuration(timeout)
            ),
        };
        ("call", timeout, format!("{source}; {then}"))
    }

    fn turn(&self) -> (&'static str, Duration, String) {
        let timeout = self.turn.timeout;
        let source = origin("turn.timeout", timeout == TurnSettings::default().timeout);
        let why = match self.call {
            None => source,
            // A call that starts at the 80% mark, waits for its server, and leaves the other 20%.
            Some((call, _)) => {
                let longest = HumanDuration(timeout + self.connect + call);
                format!("{source}; a late call extends it to at most {longest} (+ connect + call)")
            }
        };
        ("turn", timeout, why)
    }

    fn tool_cutoff(&self) -> Duration {
        self.turn.timeout.saturating_sub(self.turn.reserve())
    }
}

fn origin(key: &str, is_default: bool) -> String {
    if is_default { format!("the default of {key}") } else { key.to_owned() }
}
