//! The running process. `serve` is the entry point: it starts the `engine`, the platforms and the
//! listeners, and stops them in order.

pub(crate) mod converter;
pub(crate) mod engine;
pub(crate) mod logging;
mod open_files;
mod pins;
mod platforms;
mod reload;
mod serve;
pub(crate) mod systemd;

pub(crate) use self::serve::{AllRejected, serve};
