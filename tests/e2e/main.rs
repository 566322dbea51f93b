//! The real binary, against loopback fakes.

mod discord;
mod mcp;
mod turns;
mod telegram;
