use turngate_gateway::types::FailureKind;

use super::*;
use crate::{Format, fake};

/// What the transcriber returned, and what the server received.
async fn exchange(
    (name, mime): (&str, &str),
    status: u16,
    reply: &str,
) -> (Result<Transcription, Failure>, String) {
    let (listener, endpoint) = fake::listen(Format::Chat, "/v1").await;
    let client = transcriber(fake::http(), Endpoint { name: "whisper".into(), ..endpoint });
    let serve = async {
        let mut connection = listener.accept().await.unwrap().0;
        let (head, body) = fake::read_request(&mut connection).await;
        fake::write_response(&mut connection, status, reply).await;
        head + &body
    };
    tokio::join!(client.transcribe(name, mime, "OggS".into()), serve)
}

#[tokio::test]
async fn the_audio_goes_as_a_form_whose_headers_no_label_can_break() {
    for (labels, part) in [
        (("a.ogg", "audio/ogg"), "filename=\"a.ogg\"\r\ncontent-type: audio/ogg\r\n\r\nOggS\r\n"),
        (("é\"\r\nx: /.ogg", "audio/ogg\r\nx: y"), "filename=\"____x___.ogg\"\r\n\r\nOggS\r\n"),
    ] {
        let (transcript, request) = exchange(
            labels,
            200,
            r#"{"text": " Hello.\n", "usage": {"type": "duration", "seconds": 7}}"#,
        )
        .await;
        assert_eq!(
            transcript.unwrap(),
            Transcription { text: "Hello.".into(), seconds: Some(7.0), cost: None }
        );
        for piece in ["POST /v1/audio/transcriptions ", "Bearer sk-1", "l\"\r\n\r\nwhisper", part] {
            assert!(request.contains(piece), "{piece:?} in {request}");
        }
    }
}

#[tokio::test]
async fn what_is_no_transcript_is_a_failure_with_its_cause() {
    let endless = format!("{{{}", " ".repeat(crate::body::MAX_EVENT_BYTES));
    for (status, reply, kind, words) in [
        (401, "", FailureKind::Unauthorized, "transcription.api_key"),
        (404, "", FailureKind::Permanent, "transcription.name and transcription.base_url"),
        (413, "too large", FailureKind::Overflow, "too large"),
        (503, "busy", FailureKind::Transient, "busy"),
        (200, r#"{"error": "bad audio"}"#, FailureKind::Transient, "bad audio"),
        (200, "<html>", FailureKind::Transient, "transcription.base_url"),
        (200, "hello", FailureKind::Transient, "not JSON"),
        (200, &endless, FailureKind::Oversized, "over 4 MiB"),
    ] {
        let failure = exchange(("a.ogg", "audio/ogg"), status, reply).await.0.unwrap_err();
        let told = failure.to_string();
        assert!(failure.kind == kind && told.contains(words), "{failure:?}");
        assert!(!told.contains("model."), "a chat model's setting in: {told}");
    }
}
