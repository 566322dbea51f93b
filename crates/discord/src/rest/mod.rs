//! Discord's REST API: single attempts, and the rate limits that their responses announce.

mod client;
pub(crate) mod codes;
pub(crate) mod download;
mod rate_limits;
mod response;

pub use self::client::SetupError;
pub(crate) use self::client::{HANDSHAKE_LIMIT, Rest, TransportError, open_dm};
pub(crate) use self::rate_limits::{Bucket, RateLimit, RateLimits};
pub(crate) use self::response::Response;
