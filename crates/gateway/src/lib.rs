//! Sessions, turns and budgets.
//!
//! This crate knows no SDK, HTTP or SQL, and never tests a platform's name. It meets the world
//! through four seams: [`chat`], [`model`], [`tools`] and [`journal`]. An adapter makes one attempt
//! and reports what happened; time, retry and counting are decided here.

pub mod ports;
pub mod types;
pub mod util;

mod approvals;
mod audience;
mod door;
mod ending;
mod failures;
mod gateway;
mod intake;
mod ledger;
mod outside;
mod pairing;
mod platform;
mod session;
mod slots;
mod state;
mod turn;
mod wording;

pub use gateway::{Gateway, Parts, SHUTDOWN_GRACE, Setup};
pub use intake::NOT_ALLOWED;
pub use outside::{ClientCallResult, EpisodeView, FailedSession, RunningTurn, Status};
pub use turn::context::tokens_in;
