//! The real binary, against loopback fakes.

mod control;
mod discord;
mod endpoint;
mod failures;
mod mcp;
mod service;
mod telegram;
mod terminal;
mod turns;
