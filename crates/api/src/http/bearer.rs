//! The token in `Authorization: Bearer`, which `/mcp` and hooks both take.

use axum::http::{HeaderMap, header};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

pub(super) fn offered(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") { Some(token.trim()) } else { None }
}

/// Takes a time that does not depend on how much of `offered` is right.
pub(super) fn matches(token: &SecretString, offered: &str) -> bool {
    token.expose_secret().as_bytes().ct_eq(offered.as_bytes()).into()
}
