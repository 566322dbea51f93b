//! Sessions, turns and budgets.
//!
//! This crate knows no SDK, HTTP or SQL, and never tests a platform's name. It meets the world
//! through four seams: [`chat`], [`model`], [`tools`] and [`journal`]. An adapter makes one attempt
//! and reports what happened; time, retry and counting are decided here.

pub mod access;
pub mod backoff;
pub mod budget;
pub mod chat;
pub mod clock;
pub mod command;
pub mod event;
pub mod files;
pub mod journal;
pub mod memory;
pub mod meter;
pub mod model;
pub mod nesting;
pub mod outside;
pub mod pairing;
pub mod raw_json;
pub mod secrets;
pub mod settings;
pub mod text;
pub mod tools;

mod approvals;
mod audience;
mod door;
mod ending;
mod failures;
mod gateway;
mod intake;
mod ledger;
mod platform;
mod session;
mod slots;
mod state;
mod turn;
mod wording;

pub use door::policy::{DEFAULT_ALLOWANCE, Policy};
pub use gateway::{Gateway, Parts, SHUTDOWN_GRACE, Setup};
pub use intake::UNHEARD;
pub use ledger::Day;
pub use state::episode::Episode;
pub use state::repeats::Doubts;
pub use turn::context::tokens_in;
