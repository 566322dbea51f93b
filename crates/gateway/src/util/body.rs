//! Reads a body that arrives in chunks, up to a limit.

use std::pin::pin;

use bytes::Bytes;
use futures::{Stream, StreamExt};

/// Appends to `body` until it holds `max_bytes` or the chunks end. What has been read stays in
/// `body` after an error, and also if the future is dropped.
pub async fn read_into<E>(
    body: &mut Vec<u8>,
    chunks: impl Stream<Item = Result<Bytes, E>>,
    max_bytes: usize,
) -> Result<(), E> {
    let mut chunks = pin!(chunks);
    while body.len() < max_bytes
        && let Some(chunk) = chunks.next().await
    {
        let chunk = chunk?;
        let wanted = chunk.len().min(max_bytes - body.len());
        body.extend_from_slice(&chunk[..wanted]);
    }
    Ok(())
}

/// Reads a whole body, or `max_bytes + 1` bytes of a longer one so that the caller can tell. The
/// length that the sender has `announced` sizes the buffer, but never beyond `max_bytes`.
pub async fn read_capped<E>(
    chunks: impl Stream<Item = Result<Bytes, E>>,
    announced: Option<u64>,
    max_bytes: usize,
) -> Result<Vec<u8>, E> {
    let announced = announced.and_then(|length| length.try_into().ok()).unwrap_or(0);
    let mut body = Vec::with_capacity(max_bytes.min(announced));
    read_into(&mut body, chunks, max_bytes.saturating_add(1)).await?;
    Ok(body)
}

#[cfg(test)]
mod tests {
    use futures::stream;

    use super::*;

    /// Six bytes, and then an error.
    fn breaking() -> impl Stream<Item = Result<Bytes, ()>> {
        stream::iter([Ok("abc".into()), Ok("def".into()), Err(())])
    }

    #[tokio::test]
    async fn reading_stops_at_the_limit_and_keeps_what_came_before_an_error() {
        for (max_bytes, result, read) in
            [(4, Ok(()), "abcd"), (6, Ok(()), "abcdef"), (7, Err(()), "abcdef")]
        {
            let mut body = Vec::new();
            assert_eq!(read_into(&mut body, breaking(), max_bytes).await, result);
            assert_eq!(body, read.as_bytes());
        }
    }

    #[tokio::test]
    async fn a_longer_body_shows_by_one_byte_and_an_announced_length_is_not_trusted() {
        assert_eq!(read_capped(breaking(), None, 3).await, Ok(b"abcd".to_vec()));
        let whole = read_capped(breaking().take(2), Some(1 << 40), 6).await.unwrap();
        assert_eq!((&whole[..], whole.capacity()), (&b"abcdef"[..], 6));
    }
}
