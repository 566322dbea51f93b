//! The `headers` of a model or an MCP server.

use config::Value;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::error::{Problem, Within, without_value};
use super::section;
use super::values::Text;

const FRAMING: &[&str] = &["content-length", "transfer-encoding"];

/// `reserved` are those that turngate writes itself, beside the ones of any request.
pub(super) fn read(value: Value, reserved: &[&str]) -> Result<HeaderMap, Problem> {
    let mut headers = HeaderMap::new();
    for (key, value) in section::entries(value, "headers by name")? {
        let (name, value) = header(&key, value, reserved).within(&without_value(&key))?;
        match headers.try_insert(name, value) {
            Ok(None) => {}
            Ok(Some(_)) => return Err(Problem::at(&key, "is there twice, case aside; remove one")),
            Err(_) => return Err("has more headers than a request can carry; remove some".into()),
        }
    }
    Ok(headers)
}

fn header(
    name: &str,
    value: Value,
    reserved: &[&str],
) -> Result<(HeaderName, HeaderValue), &'static str> {
    let name = HeaderName::try_from(name)
        .map_err(|_| "is not a header's name; write `Name: value`, with a space after the colon")?;
    if FRAMING.iter().chain(reserved).any(|reserved| name == *reserved) {
        return Err("is set by turngate itself; remove it");
    }
    let Text(value) = value.try_into()?;
    let mut value =
        HeaderValue::try_from(value.trim()).ok().filter(|value| value.to_str().is_ok()).ok_or(
            "holds a line break or a character outside ASCII, which cannot be sent; remove it",
        )?;
    value.set_sensitive(true);
    Ok((name, value))
}
