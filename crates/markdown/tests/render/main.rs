//! The crate's promises, checked on what each platform would show.

mod examples;
mod properties;
mod prose;
mod reader;
mod splitting;
