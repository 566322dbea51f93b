//! OpenAI's `/audio/transcriptions`, and its imitations.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::multipart::{Form, Part};
use turngate_gateway::ports::{Transcriber, Transcription};
use turngate_gateway::types::Failure;
use url::Url;

use crate::body::Body;
use crate::{Endpoint, failure, http, usage};

const MAX_NAME_CHARS: usize = 100;

/// `http` must have no timeouts of its own: the gateway limits the wait.
pub fn transcriber(http: reqwest::Client, endpoint: Endpoint) -> Arc<dyn Transcriber> {
    let url = http::below(&endpoint.base_url, "audio/transcriptions");
    Arc::new(Transcriptions { api: http::Api::new(http, &endpoint), url, name: endpoint.name })
}

struct Transcriptions {
    api: http::Api,
    url: Url,
    name: String,
}

#[async_trait]
impl Transcriber for Transcriptions {
    async fn transcribe(
        &self,
        name: &str,
        mime: &str,
        audio: Bytes,
    ) -> Result<Transcription, Failure> {
        let form =
            Form::new().text("model", self.name.clone()).part("file", file(name, mime, audio));
        let request = self.api.post(self.url.clone()).multipart(form);
        let heard = http::send(request).await.and_then(transcript);
        heard.map_err(|failure| http::in_audio_section(failure, "transcription"))
    }
}

/// Both labels come from a user, and go into headers.
fn file(name: &str, mime: &str, audio: Bytes) -> Part {
    let plain = |c: char| if c.is_ascii_alphanumeric() || ".-".contains(c) { c } else { '_' };
    // The end is kept, because providers tell the format by the extension.
    let excess = name.chars().count().saturating_sub(MAX_NAME_CHARS);
    let name: String = name.chars().skip(excess).map(plain).collect();
    let headers = HeaderValue::from_str(mime).map(|mime| (CONTENT_TYPE, mime));
    let length = audio.len() as u64;
    Part::stream_with_length(audio, length).file_name(name).headers(headers.into_iter().collect())
}

fn transcript(body: Body) -> Result<Transcription, Failure> {
    let Body::Whole(body) = body else { return Err(failure::unreadable("it is not JSON")) };
    let json = failure::unless_reported(serde_json::from_slice(&body).unwrap_or_default())?;
    let text = json["text"].as_str().map(|text| text.trim().to_owned());
    let text = text.ok_or_else(|| failure::unreadable(&String::from_utf8_lossy(&body)))?;
    let seconds = json["usage"]["seconds"].as_f64().or(json["duration"].as_f64());
    Ok(Transcription { text, seconds, cost: usage::cost(&json["usage"]) })
}

#[cfg(test)]
mod tests;
