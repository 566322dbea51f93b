//! The MCP client: discovery, supervision and calls, over stdio and Streamable HTTP.
//!
//! This crate never repeats a call that may have run, never puts a time limit on one, never lets
//! one server wait for another, and never leaves a server's processes behind.
//!
//! From the top: `registry` holds the configured servers, `server` supervises one of them, and
//! `connection` is one attempt at it, over `child` (stdio) or `http`. `listing` and `call` make the
//! requests. A reply is collected by `buffer`, taken past rmcp by `decoder`, and made into text for
//! the model by `render`. What a server asks of a person is read by `form`. `sandbox` confines a
//! server's process, and `pins` notices when its tools change.

mod buffer;
mod call;
mod call_state;
mod catalogue;
mod child;
mod client;
mod config;
mod connection;
mod decoder;
mod environment;
mod error;
mod excerpt;
mod exchange;
mod fault;
mod files;
mod form;
mod http;
mod identity;
mod list_age;
mod listing;
mod message;
mod names;
mod oauth;
mod observer;
mod pending;
mod pins;
mod pipes;
pub mod probe;
mod reason;
mod registry;
mod render;
mod repair;
mod reply;
mod request;
mod sandbox;
mod schema;
mod selection;
mod server;
mod server_file;
mod server_log;
mod signals;
mod sse;
mod stdin;
mod stdout;
mod unreadable;

pub use crate::config::{ServerConfig, Transport};
pub use crate::environment::CERTIFICATE_VARIABLES;
pub use crate::oauth::{Login, LoginError, OAuthSettings};
pub use crate::pins::{Difference, PinAccess, ServerDifferences, ToolChange};
pub use crate::reason::Reason;
pub use crate::registry::{Changes, Servers};
pub use crate::sandbox::helper::{COMMAND as CONFINE_COMMAND, run as confine};
pub use crate::sandbox::{Protected, Sandbox};
pub use names::prefixes;

/// The most that one message from a server may hold.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A line on stdout that grows past this may never end, and no other reply can pass it.
const ENDLESS_LINE_BYTES: usize = 2 * MAX_MESSAGE_BYTES;
/// The most calls that one server may have open, counting those still being cancelled.
const MAX_OPEN_CALLS: usize = 8192;
/// The most that is kept of a failure's reason, which may quote the server.
const MAX_REASON_CHARS: usize = 1000;
