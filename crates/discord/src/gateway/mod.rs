//! Discord's gateway: the WebSocket over which events arrive.
//!
//! serenity speaks the protocol: it identifies, beats and resumes. But it dials for itself, with no
//! proxy and no time limit, drops the fields of an event that it does not know, and mishandles several
//! close codes. So it connects to a relay of ours on loopback, which holds the real socket.
//!
//! All that rests on serenity's internals is in this folder. Read it against serenity's source before
//! changing the version that `Cargo.toml` pins.

mod connection;
mod content_intent;
mod dial;
mod disconnect;
mod queues;
mod relay;
mod shards;

pub(crate) use self::connection::Connection;
pub use self::content_intent::CONTENT_INTENT_CURE;
pub(crate) use self::content_intent::{ContentIntent, grants_content};
pub(crate) use self::dial::dial;
pub(crate) use self::disconnect::Disconnect;
pub(crate) use self::queues::Queues;
pub(crate) use self::shards::{GatewayInfo, keep_connected};
