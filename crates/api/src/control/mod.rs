//! The control socket, on which the operator's commands reach a running gateway.
//!
//! A connection carries one line of JSON each way: a [`Request`], then a [`Reply`]. Whoever may open
//! the socket may ask anything, so only its owner can.

mod answers;
mod client;
mod messages;
mod server;
mod socket;

pub use answers::{Answers, Reload};
pub use client::{AskError, ask, ask_briefly, ask_without_limit, status};
pub use messages::{
    Connection, Episode, FailedSession, Forgotten, Limits, Listed, Pairings, Person, Reloaded,
    Reply, Request, Reset, State, Status, Stranger, Tool, Turn,
};
pub use server::{BindError, Listener};
