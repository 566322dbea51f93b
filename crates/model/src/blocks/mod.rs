//! What Responses and Anthropic Messages share: a reply is a list of typed blocks, streamed as
//! typed events, and it must go back in the order in which it came.

mod history;

use serde_json::Value;
use turngate_gateway::types::Failure;

pub(crate) use self::history::{CallIds, Kept};
use crate::body::Body;
use crate::draft::Draft;
use crate::failure;
use crate::finish::Finish;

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
    draft.report_activity();
    let mut events = match body {
        Body::Events(events) => events,
        Body::Whole(bytes) => {
            let text = String::from_utf8_lossy(&bytes);
            let json = failure::unless_reported(serde_json::from_str(&text).unwrap_or_default())?;
            return decoder.whole(&json, draft)?.ok_or_else(|| failure::unreadable(&text));
        }
    };
    while let Some(event) = events.next().await? {
        let Some(data) = event.data else { continue };
        draft.report_activity();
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
        Ok(event) => failure::unless_reported(event)?,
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
