//! How a hook's sender proves who it is: a bearer token, GitHub's signature, or that of Standard
//! Webhooks.

use axum::http::HeaderMap;
use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use jiff::Timestamp;
use ring::hmac;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use crate::http::bearer;

const GITHUB_SIGNATURE: &str = "x-hub-signature-256";
const STANDARD_SIGNATURE: &str = "webhook-signature";
const STANDARD_ID: &str = "webhook-id";
const STANDARD_TIME: &str = "webhook-timestamp";
/// The headers that may name a request, in the order in which they count.
const ID_HEADERS: [&str; 3] = ["idempotency-key", "x-github-delivery", STANDARD_ID];
/// How far a signed time may be from ours, in seconds. Standard Webhooks' libraries allow as much.
const MAX_AGE: u64 = 300;
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

const NO_TOKEN: &str = "Send `Authorization: Bearer TOKEN`, with this hook's token.";
const NO_SIGNATURE: &str = "Sign the body with this hook's secret, in X-Hub-Signature-256 as GitHub \
                            does, or in webhook-signature as Standard Webhooks says.";
const WRONG_SIGNATURE: &str = "The signature is not that of this body and this hook's secret.";
const NO_ID_OR_TIME: &str = "webhook-signature needs webhook-id, and webhook-timestamp in seconds.";
const WRONG_TIME: &str = "webhook-timestamp is over five minutes from our time; check both clocks.";

#[derive(Clone, Debug)]
pub enum HookCredential {
    Token(SecretString),
    Secret(SecretString),
}

/// Why a sender is refused, in words for it.
pub(super) type Refusal = &'static str;

impl HookCredential {
    pub fn value(&self) -> &str {
        let (Self::Token(value) | Self::Secret(value)) = self;
        value.expose_secret()
    }

    /// What can be told before the body is read. True if that is proof enough.
    pub(super) fn check_headers(&self, headers: &HeaderMap) -> Result<bool, Refusal> {
        match self {
            Self::Token(token) => {
                let offered = bearer::offered(headers).ok_or(NO_TOKEN)?;
                if bearer::matches(token, offered) { Ok(true) } else { Err(NO_TOKEN) }
            }
            Self::Secret(_)
                if [STANDARD_SIGNATURE, GITHUB_SIGNATURE]
                    .iter()
                    .any(|it| headers.contains_key(*it)) =>
            {
                Ok(false)
            }
            Self::Secret(_) => Err(NO_SIGNATURE),
        }
    }

    /// For a request that has passed [`Self::check_headers`]. Returns its id, if it has one.
    pub(super) fn check_body<'a>(
        &self,
        headers: &'a HeaderMap,
        body: &[u8],
        now: Timestamp,
    ) -> Result<Option<&'a [u8]>, Refusal> {
        let id = ID_HEADERS.iter().find_map(|name| filled(headers, name));
        match self {
            Self::Token(_) => Ok(id),
            // Only this id is signed, so no other may stand in for it.
            Self::Secret(secret) if headers.contains_key(STANDARD_SIGNATURE) => {
                check_standard(secret.expose_secret(), headers, body, now).map(Some)
            }
            Self::Secret(secret) => {
                let signature = filled(headers, GITHUB_SIGNATURE).ok_or(NO_SIGNATURE)?;
                let tag = signature.strip_prefix(b"sha256=").and_then(|it| hex::decode(it).ok());
                let key = hmac::Key::new(hmac::HMAC_SHA256, secret.expose_secret().as_bytes());
                hmac::verify(&key, body, &tag.ok_or(WRONG_SIGNATURE)?)
                    .map_err(|_| WRONG_SIGNATURE)?;
                // This signature has no time in it, so a request without an id is known by it.
                Ok(id.or(Some(signature)))
            }
        }
    }
}

fn check_standard<'a>(
    secret: &str,
    headers: &'a HeaderMap,
    body: &[u8],
    now: Timestamp,
) -> Result<&'a [u8], Refusal> {
    let (id, time) =
        filled(headers, STANDARD_ID).zip(filled(headers, STANDARD_TIME)).ok_or(NO_ID_OR_TIME)?;
    let second: i64 =
        str::from_utf8(time).ok().and_then(|it| it.parse().ok()).ok_or(NO_ID_OR_TIME)?;
    // The standard's secrets are in base64. Senders that are given any other text use it as it is.
    let decoded = BASE64.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
    let keys =
        decoded.as_deref().filter(|key| !key.is_empty()).into_iter().chain([secret.as_bytes()]);
    let tags: Vec<_> = keys.map(|key| sign(key, &[id, b".", time, b".", body])).collect();
    // While a secret is being changed, a sender signs with the old and the new.
    let offered =
        filled(headers, STANDARD_SIGNATURE).unwrap_or_default().split(|byte| *byte == b' ');
    let mut offered = offered.filter_map(|it| BASE64.decode(it.strip_prefix(b"v1,")?).ok());
    if !offered.any(|offered| tags.iter().any(|tag| tag.as_ref().ct_eq(&offered).into())) {
        return Err(WRONG_SIGNATURE);
    }
    if second.abs_diff(now.as_second()) > MAX_AGE { Err(WRONG_TIME) } else { Ok(id) }
}

fn sign(key: &[u8], parts: &[&[u8]]) -> hmac::Tag {
    let mut context = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
    for part in parts {
        context.update(part);
    }
    context.sign()
}

fn filled<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a [u8]> {
    Some(headers.get(name)?.as_bytes()).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &[u8] = br#"{"disk": "full"}"#;
    const SECRET: &str = "whsec_dHVybmdhdGUncyBvd24gdGVzdCBrZXk=";
    const SIGNED_AT: i64 = 1_800_000_000;
    /// Made by the Python package `standardwebhooks`, for the id `msg_1`.
    const STANDARD: &str = "v1,ey9/JuqlnjMUVlAQZ3mYyD2bnvc4GmEXAfRe3uxhHtE=";
    /// Made by `openssl dgst -sha256 -hmac`.
    const GITHUB: &str = "sha256=dd0f7be00c02e019fecc5bd017139b592a7c40ef413699503f2681426be852c9";

    fn check(headers: &[(&'static str, &str)], body: &[u8], late: i64) -> Result<String, Refusal> {
        let credential = HookCredential::Secret(SECRET.into());
        let header = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        let headers = headers.iter().map(header).collect();
        assert!(!credential.check_headers(&headers)?);
        let now = Timestamp::from_second(SIGNED_AT + late).unwrap();
        let id = credential.check_body(&headers, body, now)?;
        Ok(String::from_utf8(id.unwrap().to_vec()).unwrap())
    }

    fn standard<'a>(
        id: &'a str,
        time: &'a str,
        signature: &'a str,
    ) -> [(&'static str, &'a str); 4] {
        [
            (STANDARD_ID, id),
            (STANDARD_TIME, time),
            (STANDARD_SIGNATURE, signature),
            ("idempotency-key", "unsigned"),
        ]
    }

    #[test]
    fn a_standard_signature_covers_the_id_the_time_and_the_body() {
        let time = SIGNED_AT.to_string();
        let good = standard("msg_1", &time, STANDARD);
        assert_eq!(check(&good, BODY, 0).unwrap(), "msg_1");
        let several = format!("v1,b2xk v1a,bmV3 {STANDARD}");
        assert_eq!(check(&standard("msg_1", &time, &several), BODY, -300).unwrap(), "msg_1");

        assert_eq!(check(&good, b"{}", 0), Err(WRONG_SIGNATURE));
        assert_eq!(check(&standard("msg_2", &time, STANDARD), BODY, 0), Err(WRONG_SIGNATURE));
        assert_eq!(
            check(&standard("msg_1", "1800000001", STANDARD), BODY, 0),
            Err(WRONG_SIGNATURE)
        );
        for empty in ["", "v1,", "v1"] {
            assert_eq!(check(&standard("msg_1", &time, empty), BODY, 0), Err(WRONG_SIGNATURE));
        }
        assert_eq!(check(&good[1..], BODY, 0), Err(NO_ID_OR_TIME));
        assert_eq!(check(&good, BODY, 301), Err(WRONG_TIME));
        assert_eq!(check(&good, BODY, -301), Err(WRONG_TIME));
    }

    #[test]
    fn a_github_signature_covers_the_body_and_stands_in_for_a_missing_id() {
        let good = [(GITHUB_SIGNATURE, GITHUB), ("x-github-delivery", "d-1")];
        assert_eq!(check(&good, BODY, 0).unwrap(), "d-1");
        assert_eq!(check(&good[..1], BODY, 0).unwrap(), GITHUB);

        assert_eq!(check(&good, b"{}", 0), Err(WRONG_SIGNATURE));
        for cut in [&GITHUB[..GITHUB.len() - 2], &GITHUB[7..], "sha256="] {
            assert_eq!(check(&[(GITHUB_SIGNATURE, cut)], BODY, 0), Err(WRONG_SIGNATURE));
        }
        let as_token = format!("Bearer {SECRET}");
        assert_eq!(check(&[("authorization", &as_token)], BODY, 0), Err(NO_SIGNATURE));
    }
}
