//! The traits through which the gateway meets the world. An adapter makes one attempt and reports
//! what happened; time, retries and counting are decided in the layers above.

mod call_progress;
mod chat;
mod documents;
mod jobs;
mod journal;
mod memory;
mod meter;
mod model;
mod probe;
mod skills;
mod tools;

pub use call_progress::*;
pub use chat::*;
pub use documents::*;
pub use jobs::*;
pub use journal::*;
pub use memory::*;
pub use meter::*;
pub use model::*;
pub use probe::*;
pub use skills::*;
pub use tools::*;
