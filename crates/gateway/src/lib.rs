//! Sessions, turns and budgets.
//!
//! This crate knows no SDK, HTTP or SQL, and never tests a platform's name. It meets the world
//! through the traits in [`ports`].
//!
//! Each folder is a layer, and imports only those before it in this list:
//!
//! | Layer | Holds |
//! |---|---|
//! | [`util`] | Helpers that know nothing of chats |
//! | [`types`] | Messages, triggers, settings, and the journal's events |
//! | [`ports`] | The traits that the adapters implement |
//! | `state` | A session's state, as a fold over its events |
//! | `runtime` | The one writer of that state, deadlines, and the owners of tasks |
//! | `policy` | Access, agents and budgets |
//! | `toolset` | The tools that a turn has, and the search among them |
//! | `delivery` | Everything that is posted |
//! | `door` | Every tool call |
//! | `jobs` | Stored jobs |
//! | `chat_lines` | What was said in a group |
//! | `built_in` | The built-in tools |
//! | `turn` | The loop between the model and the tools |
//! | `session` | The task that owns a conversation |
//! | `gateway` | What the rest of the program calls |
//!
//! To follow one message, read `gateway/intake.rs`, `session/task.rs`, `session/queue.rs`,
//! `turn/mod.rs`, `door/mod.rs`, `session/ending.rs` and `delivery/worker.rs`, in that order.

pub mod ports;
pub mod types;
pub mod util;

mod built_in;
mod chat_lines;
mod delivery;
mod door;
mod gateway;
mod jobs;
mod policy;
mod runtime;
mod session;
mod state;
mod toolset;
mod turn;

pub use built_in::widest_offer;
pub use gateway::{Gateway, HookReceipt, JobAction, NOT_ALLOWED, Status};
pub use policy::Setup;
pub use runtime::{IDLE_STATE_BYTES, SHUTDOWN_GRACE};
pub use session::{ClientCallResult, EpisodeView, FailedSession, Parts, RunningCall, RunningTurn};
pub use toolset::Offer;
