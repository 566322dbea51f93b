//! What the process serves to operators and to outside agents.
//!
//! This crate never calls a tool or counts a step itself: it asks the gateway, and says what the
//! gateway answered.

pub mod control;
pub mod http;
pub mod metrics;
