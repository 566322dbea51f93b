//! OAuth for remote servers: a `login` obtains a `grant`, the `vault` keeps it, and `tokens` puts
//! it on requests and renews it.

mod grant;
mod login;
mod scrub;
mod tokens;
mod vault;

pub use self::login::{Login, LoginError, OAuthSettings};
pub(crate) use self::scrub::Scrub;
pub(crate) use self::tokens::{NOT_OURS_TO_RENEW, Tokens};
