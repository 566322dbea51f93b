//! Loopback fakes, and a harness that runs the real binary against them.
//!
//! Nothing here reaches beyond loopback, or links to the code under test.

pub mod agent;
pub mod bulk;
pub mod chat;
mod client;
pub mod discord;
pub mod form;
pub mod journal;
pub mod limits;
pub mod log;
pub mod mcp;
pub mod model;
pub mod network;
pub mod oauth;
pub mod probe;
pub mod process;
pub mod scene;
pub mod server;
mod status;
pub mod telegram;

pub use chat::{ALICE, BOB, FakeChat, Person, Room, STRANGER, Shown};
pub use client::client;
pub use discord::FakeDiscord;
pub use log::Log;
pub use model::{Answer, Asked, FakeModel};
pub use probe::Probe;
pub use process::Turngate;
pub use rustix::process::Signal;
pub use scene::Scene;
pub use server::Server;
pub use telegram::FakeTelegram;

#[track_caller]
pub fn assert_holds(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{text:?} lacks one of {words:?}");
}
