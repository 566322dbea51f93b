//! Who may do what, with which models and tools, and at what cost.

mod agent;
mod approvals;
mod budgets;
mod ledger;
mod pairing;
mod permissions;
mod question;
mod tool_filter;
mod turn_counts;
mod zones;

pub use agent::Setup;
pub(crate) use agent::{Agent, AgentModel, Agents};
pub(crate) use approvals::{ApprovalId, Approvals, Decision, Posting, Wanted};
pub(crate) use budgets::{Budgets, CallToAdmit};
pub(crate) use ledger::Ledger;
pub(crate) use pairing::{CODE_LIFE, Pairing};
pub(crate) use permissions::Permissions;
pub(crate) use question::{Answer, Question, SKIP};
pub(crate) use tool_filter::{Audience, ToolFilter, listed_tools};
pub(crate) use turn_counts::TurnCounts;
pub(crate) use zones::Zones;
