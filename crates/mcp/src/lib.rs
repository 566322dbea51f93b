//! The MCP client: discovery, supervision and calls, over stdio and Streamable HTTP.
//!
//! This crate never repeats a call that may have run, never puts a time limit on one, never lets one
//! server wait for another, and never leaves a server's processes behind.

mod call;
mod child;
mod config;
mod connection;
mod environment;
mod events;
mod excerpt;
mod exchange;
mod fault;
mod files;
mod gather;
mod http;
mod intake;
mod listing;
mod mend;
mod names;
mod oauth;
mod output;
mod pipes;
pub mod probe;
mod render;
mod server;
mod servers;
mod shelf;
mod stdin;
mod stdout;
mod unreadable;
mod wire;

pub use crate::config::{ServerConfig, Transport};
pub use crate::oauth::{Login, LoginError, OAuthSettings};
pub use crate::servers::{Changes, Servers};

/// The most that one message from a server may hold.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A line on stdout that grows past this may never end, and no other reply can pass it.
const ENDLESS_LINE_BYTES: usize = 2 * MAX_MESSAGE_BYTES;
/// The most calls that one server may have open, counting those still being cancelled.
const MAX_OPEN_CALLS: usize = 8192;
/// A failure's reason may quote the server.
const MAX_REASON_CHARS: usize = 1000;
