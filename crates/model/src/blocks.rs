//! What Responses and Anthropic Messages share: a reply is a list of typed blocks, streamed as
//! typed events, and it must go back in the order in which it came.
//!
//! Events are read as loose JSON, because new kinds appear and imitations omit fields.

mod draft;
#[cfg(test)]
pub(crate) mod fake;
mod history;

use serde_json::{Map, Value};
use turngate_gateway::model::{Failure, Streamed};

pub(crate) use self::draft::{Draft, Finish};
pub(crate) use self::history::{CallIds, Kept, arguments, origin};
use crate::body::Body;
use crate::failure;

/// Reads one response of one format into a draft.
pub(crate) trait Decoder {
    /// Says how the response finished, if this event is its last.
    fn event(&mut self, event: &Value, draft: &mut Draft<'_>) -> Result<Option<Finish>, Failure>;

    /// Takes the response of a server that did not stream. `None` if it is not of this format.
    fn whole(&mut self, body: &Value, draft: &mut Draft<'_>) -> Result<Option<Finish>, Failure>;
}

pub(crate) async fn read(
    body: Body,
    mut decoder: impl Decoder,
    draft: &mut Draft<'_>,
) -> Result<Finish, Failure> {
    (draft.on_stream)(Streamed::Hidden(0));
    let mut events = match body {
        Body::Events(events) => events,
        Body::Whole(bytes) => {
            let text = String::from_utf8_lossy(&bytes);
            let json = without_error(serde_json::from_str(&text).unwrap_or_default())?;
            return decoder.whole(&json, draft)?.ok_or_else(|| failure::unreadable(&text));
        }
    };
    while let Some(event) = events.next().await? {
        let Some(data) = event.data else { continue };
        (draft.on_stream)(Streamed::Hidden(0));
        let event = parse(event.event.as_deref(), data.trim())?;
        if let Some(finish) = decoder.event(&event, draft)? {
            events.drain().await;
            return Ok(finish);
        }
    }
    Err(failure::broken("its last event is missing"))
}

fn parse(name: Option<&str>, data: &str) -> Result<Value, Failure> {
    let event = match serde_json::from_str(data) {
        Ok(event) => without_error(event)?,
        // Skipping a damaged event would leave a hole in the answer that nobody could see.
        Err(error) if data.starts_with('{') => {
            return Err(failure::broken(format_args!("an event is not valid JSON ({error})")));
        }
        Err(_keep_alive) => data.into(),
    };
    if name == Some("error") || event["type"] == "error" {
        return Err(failure::reported(&event));
    }
    Ok(event)
}

fn without_error(json: Value) -> Result<Value, Failure> {
    match failure::error_in(&json) {
        Some(error) => Err(failure::reported(error)),
        None => Ok(json),
    }
}

/// The operator's `params` over a format's `defaults`, less the fields that each request writes.
pub(crate) fn fixed_fields<const N: usize>(
    defaults: [(&str, Value); N],
    mut params: Map<String, Value>,
    reserved: &[&str],
) -> Map<String, Value> {
    for key in reserved {
        if params.remove(*key).is_some() {
            tracing::warn!("model.params.{key} is ignored: turngate writes that field itself");
        }
    }
    let mut fields = Map::from_iter(defaults.map(|(key, value)| (key.to_owned(), value)));
    fields.extend(params);
    fields.retain(|_, value| !value.is_null());
    fields
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
