//! Small helpers that know nothing of the configuration, the platforms or the commands.

pub(crate) mod allocator;
pub(crate) mod disk;
pub(crate) mod finding;
pub(crate) mod http_client;
pub(crate) mod output;
pub(crate) mod runtime;
pub(crate) mod signals;
pub(crate) mod text;
