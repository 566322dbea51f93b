//! The control socket, on which the operator's commands reach a running gateway.
//!
//! A connection carries one line of JSON each way: a [`Request`], then a [`Reply`]. Whoever may open
//! the socket may ask anything, so only its owner can.

mod client;
mod handler;
mod jobs;
mod messages;
mod server;
mod socket;

pub use client::{AskError, ask, ask_briefly, ask_without_limit, status};
pub use handler::{Handler, Pins, Reload};
pub use messages::{
    BackgroundCall, ChangedTool, Connection, ConnectionState, Episode, FailedSession, Forgotten,
    Job, JobAction, JobChanged, LastRun, Limits, ListedSession, PairedUser, PairingRequest,
    Pairings, RefusedTools, Reloaded, Reply, Request, Reset, ServerChanges, Status, Tool,
    ToolDifference, Turn,
};
pub use server::{BindError, Listener};
