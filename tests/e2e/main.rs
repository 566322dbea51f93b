//! The real binary, against loopback fakes.

mod control;
mod discord;
mod endpoint;
mod failures;
mod kills;
mod mcp;
mod models;
mod oauth;
mod service;
mod storage;
mod telegram;
mod terminal;
mod turns;
