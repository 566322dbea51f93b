//! The voice note that follows an answer, as each platform receives it.

use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use ogg::{PacketWriteEndInfo, PacketWriter};
use serde_json::{Value, json};
use turngate_tests::discord::{Fault, Route};
use turngate_tests::telegram::Method;
use turngate_tests::{Answer, FakeChat, FakeDiscord, FakeModel, FakeTelegram, Log, Scene, Server};

const MP3: &[u8] = b"ID3\x04\0 sound";

/// Two seconds.
fn opus() -> Vec<u8> {
    let mut writer = PacketWriter::new(Vec::new());
    for (packet, samples) in [(&b"OpusHead"[..], 0), (b"OpusTags", 0), (b"sound", 96_000)] {
        writer.write_packet(packet, 1, PacketWriteEndInfo::EndPage, samples).expect("a page");
    }
    writer.into_inner()
}

/// Also gives the requests that the speech server has had.
async fn speaking<C: FakeChat>(has_opus: bool) -> (Scene<C>, Log<Value>, Server) {
    let requests = Log::default();
    let log = requests.clone();
    let speak = async move |Json(body): Json<Value>| {
        log.push(body.clone());
        match body["response_format"].as_str() {
            Some("opus") if has_opus => Ok(opus()),
            Some("mp3") => Ok(MP3.to_vec()),
            _ => Err((StatusCode::BAD_REQUEST, "unsupported format")),
        }
    };
    let server = Server::start(Router::new().route("/audio/speech", post(speak)));
    let speech =
        json!({ "name": "tts", "voice": "ann", "when": "always", "base_url": server.url() });
    let model = FakeModel::start(|_| Answer::text("It is **sunny**."));
    (Scene::start(model, json!({ "speech": speech })).await, requests, server)
}

#[tokio::test]
async fn telegram_gets_a_voice_note_in_either_format() {
    for (has_opus, bytes, duration) in
        [(true, opus(), json!(2)), (false, MP3.to_vec(), Value::Null)]
    {
        let (scene, requests, _server) = speaking::<FakeTelegram>(has_opus).await;
        assert_eq!(scene.ask("weather?").await, "It is <b>sunny</b>.");
        assert_eq!(scene.chat.uploads().nth(0).await.1.bytes, bytes);
        assert_eq!(scene.chat.called(Method::SendVoice, 1).await[0]["duration"], duration);
        let asked = json!({ "model": "tts", "voice": "ann", "input": "It is sunny.", "response_format": "opus" });
        assert_eq!(requests.nth(0).await, asked);
    }
}

#[tokio::test]
async fn discord_gets_a_voice_message_or_else_a_file() {
    let (scene, _, _server) = speaking::<FakeDiscord>(true).await;
    scene.chat.fail(Route::Post, Fault::Exhaust(std::time::Duration::ZERO));
    scene.chat.fail(Route::Post, Fault::Refuse(403, 50013));
    scene.say("weather?");
    let calls = scene.chat.called(Route::Post, 3).await;
    let (voice, file) = (&calls[1].body, &calls[2].body);
    let described =
        json!([{ "id": 0, "filename": "voice.ogg", "duration_secs": 2.0, "waveform": "/w==" }]);
    assert_eq!(
        [&voice["flags"], &voice["content"], &voice["attachments"]],
        [&json!(8192), &Value::Null, &described]
    );
    assert_eq!([&file["flags"], &file["upload"]["bytes"]], [&json!(4), &json!(opus())]);
}

#[tokio::test]
async fn doctor_tries_the_speech_server() {
    for (has_opus, said) in [(true, "speaks\n"), (false, "speaks only in audio/mpeg")] {
        let (scene, _, _server) = speaking::<FakeTelegram>(has_opus).await;
        let report = String::from_utf8(scene.gateway.output("doctor").await.stdout).unwrap();
        assert!(report.contains(said), "{report}");
    }
}
