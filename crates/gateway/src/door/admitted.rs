//! The proof that a call has passed the door.

use std::sync::Arc;

use super::Questions;
use crate::ports::CallProgress;
use crate::toolset::Toolset;
use crate::types::{Arguments, Place, Principal, SessionId, Settings, Taint, Tool, TurnId};

/// A call that has been counted and journalled.
#[derive(Debug)]
#[expect(clippy::manual_non_exhaustive, reason = "that would bind other crates only")]
pub struct Admitted {
    pub tool: Arc<Tool>,
    pub arguments: Arguments,
    pub context: CallContext,
    /// To be told of each progress notification.
    pub progress: Arc<CallProgress>,
    /// For what the server wants to ask the person.
    pub questions: Questions,
    /// How much of the result's text will be read.
    pub max_chars: usize,
    /// Only the door can fill this in, so only the door can make a call.
    pub(super) _seal: (),
}

/// Who makes a call, and where. It comes from the trigger, so the model has no say in it.
#[derive(Clone, Debug)]
pub struct CallContext {
    pub session: SessionId,
    pub turn: TurnId,
    pub principal: Principal,
    /// None for an `/mcp` client, which has no chat.
    pub place: Option<Place>,
    /// The channel where the turn was asked for, if `place` is a thread that was opened for it.
    pub(crate) opened_from: Option<Place>,
    /// Those of the agent, as the turn began with them.
    pub(crate) settings: Arc<Settings>,
    /// The caller's tools, as the turn began with them.
    pub(crate) tools: Arc<Toolset>,
    /// The mark for what the call stores, if a model that has read untrusted text makes it.
    pub(crate) taint: Option<Taint>,
}

impl Admitted {
    /// Whether an `/mcp` client waits for the server's own result.
    pub fn wants_raw(&self) -> bool {
        matches!(self.context.principal, Principal::Client(_))
    }
}
