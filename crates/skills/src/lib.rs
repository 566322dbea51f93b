//! Skills in the public form of <https://agentskills.io>: a folder with a `SKILL.md`, whose front
//! matter names and describes it.
//!
//! [`Search`] finds them when the configuration is read, and [`Files`] reads one when the model asks.
//! Nothing here runs or writes anything.

mod files;
mod folder;
mod front_matter;
mod search;
#[cfg(test)]
mod tests;

pub use files::Files;
pub use folder::{INSTRUCTIONS, MAX_FILE_BYTES};
pub use search::{Fault, Search};
