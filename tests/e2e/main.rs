//! The real binary, against loopback fakes.

mod discord;
mod mcp;
mod service;
mod telegram;
mod terminal;
mod turns;
