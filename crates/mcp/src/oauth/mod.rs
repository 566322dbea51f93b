//! OAuth for remote servers: a `login` obtains a `grant`, the `token_store` keeps it, and `tokens`
//! puts it on requests and renews it.

mod grant;
mod login;
mod redact;
mod token_store;
mod tokens;

pub use self::login::{Login, LoginError, OAuthSettings};
pub(crate) use self::redact::Redact;
pub(crate) use self::tokens::Tokens;
