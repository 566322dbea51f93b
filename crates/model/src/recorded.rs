//! A response read from memory, which lets the fuzz targets choose where its chunks end.

use bytes::Bytes;
use futures::stream;
use serde_json::Value;
use turngate_gateway::ports::OnStream;
use turngate_gateway::types::{Failure, ProviderData, Reply};

use crate::body::Body;
use crate::draft::Draft;
use crate::{Format, anthropic, blocks, completions, responses};

/// Reads a successful response's body as a client of `format` would.
pub async fn read_recorded(
    format: Format,
    chunks: Vec<Bytes>,
    on_stream: OnStream<'_>,
) -> Result<Reply, Failure> {
    let body = Body::open(stream::iter(chunks.into_iter().map(Ok))).await?;
    let mut draft = Draft::new(on_stream);
    let finish = match format {
        Format::Chat => return completions::decode(body, "", on_stream).await,
        Format::Responses => blocks::read(body, responses::Events::default(), &mut draft).await?,
        Format::Anthropic => blocks::read(body, anthropic::Events::default(), &mut draft).await?,
    };
    draft.into_reply(finish, |blocks| {
        Some(ProviderData { origin: String::new(), json: Value::from(blocks).to_string() })
    })
}
