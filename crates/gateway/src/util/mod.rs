//! Helpers that know nothing of chats, models or tools. The other crates use them too.

pub mod backoff;
pub mod body;
pub mod clock;
pub mod cooldowns;
pub mod globs;
pub mod json_depth;
pub mod memory;
pub mod raw_json;
pub mod secrets;
pub mod text;
pub mod words;
