//! What one turn has used so far.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::event::{CallIntent, Event, Limit, Millis, OutcomeKind};
use crate::model::Usage;
use crate::text::Span;
use crate::tools::Effect;

#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    /// Replies that asked for tools.
    pub(crate) rounds: usize,
    /// Calls that were sent, or found invalid, or refused.
    pub(crate) calls: usize,
    pub(crate) failed_attempts: usize,
    pub(crate) tokens_in: u64,
    pub(crate) tokens_out: u64,
    pub(crate) model_time: Duration,
    pub(crate) by_tool: ByTool,
    pub(crate) concluding: Option<Limit>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ByTool(BTreeMap<String, ToolUse>);

#[derive(Clone, Debug, Default)]
pub(crate) struct ToolUse {
    pub(crate) server: String,
    pub(crate) calls: usize,
    pub(crate) time: Duration,
    /// A call that may write has an unknown outcome.
    pub(crate) in_doubt: bool,
}

impl Tally {
    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::Replied { reply, took } => {
                self.rounds += usize::from(!reply.calls.is_empty());
                self.count_attempt(reply.usage, *took);
            }
            Event::AttemptFailed { usage, took, .. } => {
                self.failed_attempts += 1;
                self.count_attempt(*usage, *took);
            }
            Event::CallSent { intent, .. } => {
                self.calls += 1;
                let tool = self.by_tool.0.entry(intent.tool.clone()).or_default();
                tool.server.clone_from(&intent.server);
                tool.calls += 1;
            }
            Event::Concluding(limit) => self.concluding = Some(*limit),
            _ => {}
        }
    }

    fn count_attempt(&mut self, usage: Option<Usage>, took: Millis) {
        let usage = usage.unwrap_or_default();
        self.tokens_in = self.tokens_in.saturating_add(usage.input);
        self.tokens_out = self.tokens_out.saturating_add(usage.output);
        self.model_time += took.into();
    }

    pub(super) fn count_call(
        &mut self,
        sent: Option<&CallIntent>,
        kind: OutcomeKind,
        took: Millis,
    ) {
        let Some(intent) = sent else {
            self.calls += 1;
            return;
        };
        if let Some(tool) = self.by_tool.0.get_mut(&intent.tool) {
            tool.time += took.into();
            tool.in_doubt |= kind == OutcomeKind::Unknown && intent.effect != Effect::Reads;
        }
    }
}

impl ByTool {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &ToolUse)> {
        self.0.iter().map(|(name, used)| (name.as_str(), used))
    }

    pub(crate) fn slowest(&self) -> Option<(&str, &ToolUse)> {
        self.iter().max_by_key(|(_, used)| used.time)
    }
}

impl fmt::Display for ByTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, used)) in self.iter().enumerate() {
            let comma = if index == 0 { "" } else { ", " };
            write!(f, "{comma}{name} x{} in {}", used.calls, Span(used.time))?;
        }
        Ok(())
    }
}
